"""`network`: which courses share their students."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from rulefeed.advising.catalogue import Catalogue
from rulefeed.cli.options import Named, takes
from rulefeed.cli.output import SCREEN_ROWS, Output, spare
from rulefeed.cli.parameters import State
from rulefeed.cli.terminal import notice, progress, say
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.options import Options, option
from rulefeed.explore import drawing
from rulefeed.explore.network import STRENGTHS, Network
from rulefeed.results import exports
from rulefeed.results.display import counted, percent


@dataclass(frozen=True)
class Linking(Options):
    strength: str = option("weak", "The weakest links to keep.", choices=tuple(STRENGTHS))


@takes(links=Linking)
def network(
    *,
    state: State,
    output: Annotated[
        Path | None,
        Parameter(help=f"Write a picture (.svg), the graph (.graphml), or the links (.{', .'.join(exports.WRITERS)})."),
    ] = None,
    format: Annotated[str | None, Parameter(help="Print a table, or the links as jsonl, json or csv.")] = None,
    course: Annotated[str | None, Parameter(help="Only this course and its neighbours.")] = None,
    cluster: Annotated[int | None, Parameter(help="Only the cluster with this number.")] = None,
    top: Annotated[int, Parameter(help="Courses in the picture, the most taken first.")] = drawing.DRAWN,
    links: Named,
) -> None:
    spare(output, state)
    kind = output.suffix.lower() if output else ""
    if output and kind[1:] not in ("svg", "graphml", *exports.WRITERS):
        raise SettingsError(f"The name {output.name!r} gives no format. End it in .svg, .graphml or .csv.")
    is_drawn = kind in (".svg", ".graphml")
    destination, strength = Output(format, None if is_drawn else output), Linking(**links).strength
    with progress("Reading"):
        catalogue = Catalogue.of(state)
        graph = Network.of(catalogue).narrowed(strength, course and catalogue.found(course), cluster)
    if output and is_drawn:
        content = drawing.svg(graph, top).encode() if kind == ".svg" else graph.graphml()
        with exports.replacing(output) as file:
            file.write(content)
    elif not destination.is_table:
        destination.write([graph.links])
    if destination.is_table and not output:
        _show(graph)
    else:
        notice(_sizes(graph))


def _sizes(graph: Network) -> str:
    links = ", ".join(f"{(graph.links['strength'] == name).sum():,} {name}" for name in STRENGTHS)
    return f"{counted(len(graph.courses), 'course')}, {graph.courses['isolated'].sum():,} isolated. Links: {links}."


def _show(graph: Network) -> None:
    say(_sizes(graph), "", style="bold")
    if len(graph.links):
        say("The strongest links, by the share of those who took either course that took both", style="bold")
        for source, target, count, weight, strength in graph.links.head(SCREEN_ROWS).iter_rows():
            say(f"  {source} & {target}: {strength}, {percent(weight)}, {counted(count, 'student')}")
        say()
    if len(graph.clusters):
        say("Clusters: courses that are linked more to each other than to the rest", style="bold")
        for number, courses, count in graph.clusters.iter_rows():
            say(f"  {number}. {', '.join(courses)}: about {counted(count, 'student')} on each link")
        say()
    if graph.courses["isolated"].any():
        say("Isolated courses", style="bold")
        say("  " + ", ".join(graph.isolated["course"].sort()), "")
    say("--output FILE.svg draws it, and .graphml or .csv holds every link.", style="dim")
