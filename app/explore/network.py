"""The co-enrolment network: courses, linked by the students that they share."""

from dataclasses import dataclass
from itertools import combinations
from math import comb
from typing import Self
from xml.etree.ElementTree import Element, SubElement, indent, tostring

import numpy as np
import polars as pl

from rulefeed.engine.errors import LimitError, SettingsError
from rulefeed.engine.scratch import mine_itemsets, source_of
from rulefeed.engine.views.plain import Courses
from rulefeed.engine.vocabulary import Vocabulary
from rulefeed.explore.catalogue import Catalogue
from rulefeed.results.display import printable
from rulefeed.results.tables import ItemsetTable

STRENGTHS = {"strong": 0.5, "medium": 0.25, "weak": 0.1}
"""The least share, of the students who took either of two courses, that took both."""

CLUSTER_SUPPORT = 0.01
MOST_CLUSTERS = 30
_CANDIDATES, _MOST_ITEMSETS = 5000, 500_000
_GRAPHML = {
    "node": {"label": "string", "students": "int", "isolated": "boolean", "clusters": "string"},
    "edge": {"count": "int", "weight": "double", "strength": "string"},
}


@dataclass(frozen=True)
class Network:
    courses: pl.DataFrame  # course, students, isolated, clusters; the most taken first
    links: pl.DataFrame  # source, target, count, weight, strength; the strongest first
    clusters: pl.DataFrame  # cluster, courses, count

    @classmethod
    def of(cls, catalogue: Catalogue) -> Self:
        """A link or a cluster needs `min_count` students. An isolated course has no link."""
        plain = {"taxonomy": "", "subjects": False, "attributes": "", "antecedents": "", "consequents": ""}
        settings = catalogue.settings.changed(plain)
        source = source_of(Courses(settings, catalogue.transcripts, Vocabulary()))

        def mined(kind: str, support: float, **limits: int) -> ItemsetTable:
            thresholds = Courses.thresholds(settings.changed({"min_support": support, **limits}), rules=False)
            return ItemsetTable(mine_itemsets(source, thresholds, kind)[0])

        def maximal(support: float) -> ItemsetTable:
            try:
                return mined("maximal", support, max_length=0, max_itemsets=_MOST_ITEMSETS)
            except LimitError:
                return maximal(min(2 * support, 1)) if support < 1 else mined("all", 1, max_length=1)

        links = _links(mined("all", 0, max_length=2))
        clusters = _clusters(maximal(CLUSTER_SUPPORT), links)
        memberships = clusters.explode("courses").group_by(course="courses").agg(clusters="cluster")
        courses = (
            catalogue.listing()
            .select("course", "students", isolated=~pl.col("course").is_in(_ends(links).implode()))
            .join(memberships, on="course", how="left", maintain_order="left")
            .with_columns(pl.col("clusters").fill_null([]))
        )
        return cls(courses, links, clusters)

    @property
    def isolated(self) -> pl.DataFrame:
        return self.courses.filter("isolated").select("course", "students")

    def narrowed(self, strength: str = "weak", course: str | None = None, cluster: int | None = None) -> "Network":
        """With no link under a `strength`; and with only a course and its neighbours, or only one cluster."""
        if strength not in STRENGTHS:
            raise SettingsError(f"--strength is one of {', '.join(STRENGTHS)}, not {strength!r}.")
        courses, links = self.courses, self.links.filter(pl.col("weight") >= STRENGTHS[strength])
        if course is not None:
            if course not in courses["course"]:
                raise SettingsError(unknown_course(course))
            near = _ends(links.filter((pl.col("source") == course) | (pl.col("target") == course)))
            is_own = pl.col("course") == course
            courses = courses.filter(is_own | pl.col("course").is_in(near.implode())).sort(~is_own, maintain_order=True)
        if cluster is not None:
            if not 1 <= cluster <= len(self.clusters):
                raise SettingsError(f"There is no cluster {cluster}. This network has {len(self.clusters)}.")
            courses = courses.filter(pl.col("clusters").list.contains(cluster))
        return Network(courses, among(links, courses["course"]), self.clusters)

    def graphml(self) -> bytes:
        root = Element("graphml", xmlns="http://graphml.graphdrawing.org/xmlns")
        for owner, keys in _GRAPHML.items():
            for key, kind in keys.items():
                SubElement(root, "key", {"id": key, "for": owner, "attr.name": key, "attr.type": kind})
        graph = SubElement(root, "graph", edgedefault="undirected")
        nodes = self.courses.with_columns(pl.col("clusters").cast(pl.List(pl.String)).list.join(" "), label="course")
        for owner, frame, ends in (
            ("node", nodes, {"id": "course"}),
            ("edge", self.links, {"source": "source", "target": "target"}),
        ):
            for row in frame.with_columns(pl.all().cast(pl.String)).iter_rows(named=True):
                element = SubElement(graph, owner, {end: xml_text(row[column]) for end, column in ends.items()})
                for key in _GRAPHML[owner]:
                    if row[key]:
                        SubElement(element, "data", key=key).text = xml_text(row[key])
        indent(root)
        return tostring(root, "utf-8", xml_declaration=True)  # type: ignore[no-any-return]


def unknown_course(typed: str) -> str:
    """The one answer for a course that is absent and for one that too few hold, so that neither can be told."""
    return f"The records have no course {typed!r}, or too few took it for it to be shown. Check its spelling."


def among(links: pl.DataFrame, courses: pl.Series) -> pl.DataFrame:
    """The links that have both ends among these courses."""
    return links.filter(pl.all_horizontal(pl.col("source", "target").is_in(courses.implode())))


def xml_text(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return printable(text).translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})


def _ends(links: pl.DataFrame) -> pl.Series:
    return pl.concat([links["source"], links["target"]])


def _links(table: ItemsetTable) -> pl.DataFrame:
    itemsets, names = table.itemsets, pl.Series(table.itemsets.items.names)
    members = np.sort(np.pad(itemsets.members, ((0, 0), (2, 0))), axis=1)[:, -2:]
    is_pair, takers = members[:, 0] > 0, np.zeros(len(names), np.int64)
    takers[members[~is_pair, 1]] = itemsets.count[~is_pair]
    (one, other), count = members[is_pair].T, itemsets.count[is_pair].astype(np.int64)
    weight = count / (takers[one] + takers[other] - count)
    strength = pl.coalesce(pl.when(pl.col("weight") >= least).then(pl.lit(name)) for name, least in STRENGTHS.items())
    ends = pl.col("one", "other")
    return (
        pl.DataFrame({"one": names.gather(one), "other": names.gather(other), "count": count, "weight": weight})
        .select(pl.min_horizontal(ends).alias("source"), pl.max_horizontal(ends).alias("target"), "count", "weight")
        .with_columns(strength=strength)
        .drop_nulls("strength")
        .sort(-pl.col("weight"), "source", "target")
    )


def _clusters(maximal: ItemsetTable, links: pl.DataFrame) -> pl.DataFrame:
    """The maximal itemsets that cover the most enrolments, without near repeats and chance company.

    At most half of a cluster's courses are in any earlier one, and half of its pairs or more have a medium link.
    """
    close = set(links.filter(pl.col("weight") >= STRENGTHS["medium"]).select("source", "target").iter_rows())
    size = pl.col("items").list.len()
    largest = maximal.to_polars().filter(size > 1).sort(size * pl.col("count"), descending=True, maintain_order=True)
    chosen: list[tuple[int, list[str], int]] = []
    for courses, count in largest.head(_CANDIDATES).select("items", "count").iter_rows():
        is_new = all(2 * len(set(courses).intersection(earlier)) <= len(courses) for _, earlier, _ in chosen)
        if is_new and 2 * len(close.intersection(combinations(courses, 2))) >= comb(len(courses), 2):
            chosen.append((len(chosen) + 1, courses, count))
            if len(chosen) == MOST_CLUSTERS:
                break
    return pl.DataFrame(chosen, {"cluster": pl.Int64, "courses": pl.List(pl.String), "count": pl.Int64}, orient="row")
