"""The manual's examples run, its links lead somewhere, and its reference says what the code declares."""

import inspect
import re
from dataclasses import fields

import manual
import pytest
from manual import PAGES, ROOT

import rulefeed
from rulefeed.cli import application
from rulefeed.cli.terminal import flag
from rulefeed.connectors.kafka.options import Connection, Running
from rulefeed.connectors.reading import Reading
from rulefeed.engine.rules.measures import MEASURES
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import VIEWS

DOCS = ROOT / "docs"
SHARED = (  # where the options are that several commands take
    "inputs.md#reading-options",
    "results.md#choose-and-sort",
    "results.md#filters-and-order",
    "results.md#formats",
    "service.md#connecting",
    "commands.md#settings",
)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text("utf-8"))


def sections(page):
    """By anchor, each with its subsections."""
    found = re.findall(r"(?ms)^(?=(#+) ([^\n]*)(.*?)(?:^(?!\1#)#+ |\Z))", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-"): text for _, heading, text in found}


def linked(link):
    name, _, anchor = link.partition("#")
    page = DOCS / (name or "commands.md")
    return sections(page)[anchor] if anchor else prose(page)


def rows(link):
    """For each name in the first cell of a table's row, as Python spells it, the second cell."""
    cells = re.findall(r"(?m)^\| (.*?) \|(.*?)\|", linked(link))
    names = [(name, second) for first, second in cells for name in re.findall(r"`-*([\w-]+)", first)]
    return {name.replace("-", "_"): second.strip() for name, second in names}


def options_in(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*[a-z]", text))


@pytest.fixture(scope="module")
def options():
    """Those of each command."""
    app = application()
    arguments = {name: app[name].assemble_argument_collection() for name in app if not name.startswith("-")}
    return {name: options_in(" ".join(each.name for each in given)) for name, given in arguments.items()}


@pytest.mark.parametrize("page", manual.with_examples(broker=False), ids=lambda page: page.name)
def test_examples(page, request):
    manual.Reader(request).follow(page)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("```sh\nrulefeed mine missing.csv\n```", "missing.csv"),
        ("```python\nprint(12)\n```\n```text\n1\n```", "Expected"),
        ("```sh\necho 1\n```\n```sh\necho 2\n```\n```text\n1\n```", "Expected"),
        ("```console\n$ rulefeed demo\n```", "unchecked"),
    ],
)
def test_a_wrong_example_is_noticed(text, complaint, request, tmp_path):
    (page := tmp_path / "wrong.md").write_text(text)
    with pytest.raises(AssertionError, match=complaint):
        manual.Reader(request).follow(page)


@each_page
def test_links(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in sections(target), f"{name}#{anchor}"
    for path in re.findall(r"`((?:app|engine|state|connectors|tests|deploy|benchmarks)/[\w/.-]*)`", prose(page)):
        assert (ROOT / path).exists(), path


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w.]+)\)", sections(ROOT / "README.md")["manual"])
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def test_the_map_has_every_package():
    packages = {
        path.parent for name in ("app", "connectors", "engine", "state") for path in (ROOT / name).rglob("*.py")
    }
    mapped = re.findall(r"(?m)^\| `(.*?)`", linked("architecture.md#the-map"))
    assert {ROOT / folder for folder in mapped} == packages


@pytest.mark.parametrize(
    ("declaration", "link", "others"),
    [
        (Settings, "commands.md#settings", {"view"}),
        (Connection, "service.md#connecting", set()),
        (Running, "service.md#options", {"state", "until_caught_up", "retry_dead_letters", "resync", "accept_loss"}),
    ],
)
def test_settings_and_their_defaults(declaration, link, others):
    shown = rows(link)
    assert shown.keys() == {each.name for each in fields(declaration)} | others
    for each in fields(declaration):
        if each.default not in (None, "", ()):
            spelling = f"{each.default:,.10g}" if type(each.default) in (int, float) else str(each.default)
            assert shown[each.name].strip("`").lower() == spelling.lower(), each.name


def test_the_defaults_that_depend_on_the_view():
    shown = rows("commands.md#settings")
    for name, default in {"min_support": "support", "min_confidence": "confidence", "max_length": "length"}.items():
        usual, other = re.findall(r"[\d.]+", shown[name])
        for view, kind in VIEWS.items():
            if view == "findings":  # It has none of these thresholds.
                continue
            expected = other if f"`{view}`" in shown[name] else usual
            assert float(getattr(kind.thresholds(Settings()), default)) == float(expected), (name, view)


def test_reading_options_views_and_measures():
    assert rows("inputs.md#reading-options").keys() == {each.name for each in fields(Reading)}
    assert rows("views.md").keys() >= VIEWS.keys()
    assert rows("results.md#formulas").keys() == MEASURES.keys()


def test_each_command_leads_to_all_its_options(options):
    links = dict(re.findall(r"(?m)^\| \[`([\w-]+).*?\]\((.*?)\)", linked("commands.md")))
    assert links.keys() == options.keys()
    shared = {name for link in SHARED for name in options_in(linked(link)) | set(map(flag, rows(link)))}
    for command, link in links.items():
        usage = re.search(rf"\[`{command}\b.*?\]", linked("commands.md"))[0]
        assert not options[command] - shared - options_in(usage + linked(link)), command


@pytest.mark.parametrize("page", [page for page in PAGES if page.name not in manual.EXEMPT_PAGES], ids=lambda p: p.name)
def test_every_option_that_is_named_exists(page, options):
    others = {"--help", "--version", "--completion", "--no-all-rules", "--build-arg"}  # The last is Docker's.
    named = " ".join(re.findall("`[^`]+`", prose(page)))
    assert not options_in(named) - others - set().union(*options.values()) - {"--no"}


def test_every_public_name_with_its_parameters():
    page = linked("python.md")
    for name in rulefeed.__all__:
        public = getattr(rulefeed, name)
        if not name.endswith("Error"):
            parameters = inspect.signature(public).parameters.values()
            name += f"({', '.join('**' * (each.kind == each.VAR_KEYWORD) + each.name for each in parameters)})"
        assert f"`{name}`" in page
