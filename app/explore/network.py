"""The co-enrolment network: courses, linked by the students that they share."""

from dataclasses import dataclass, replace
from io import BytesIO
from typing import Self

import networkx as nx
import numpy as np
import polars as pl

from rulefeed.advising.catalogue import Catalogue
from rulefeed.engine.errors import SettingsError
from rulefeed.results.display import printable

STRENGTHS = {"strong": 0.5, "medium": 0.25, "weak": 0.1}
"""The least share, of the students who took either of two courses, that took both."""

CLUSTERED_LINKS = 6
"""Clusters are found among each course's strongest links. The many weak links of a course that several programmes
require would otherwise merge those programmes."""

_ENDS = ("source", "target")


@dataclass(frozen=True)
class Network:
    courses: pl.DataFrame  # course, students, isolated, clusters (its own comes first); the most taken first
    links: pl.DataFrame  # source, target, count, weight, strength; the strongest first
    clusters: pl.DataFrame  # cluster, courses, count
    isolated: pl.DataFrame  # course, students; always those of the whole network
    centre: str | None = None  # the course to whose neighbours the network has been narrowed

    @classmethod
    def of(cls, catalogue: Catalogue) -> Self:
        links, shown = _links(catalogue), list(catalogue.numbers.values())
        courses = pl.DataFrame({"course": catalogue.names.gather(shown), "students": catalogue.takers[shown]})
        courses = courses.sort(-pl.col("students"), "course")
        members = _memberships(links).group_by("course").agg(clusters="cluster")
        courses = courses.join(members, on="course", how="left", maintain_order="left").select(
            "course", "students", isolated=pl.col("clusters").is_null(), clusters=pl.col("clusters").fill_null([])
        )
        return cls(courses, links, _clusters(courses, links), courses.filter("isolated").select("course", "students"))

    def narrowed(self, strength: str = "weak", course: str | None = None, cluster: int | None = None) -> Self:
        """With no link under a `strength`; and with only a course and its neighbours, or only one cluster.

        A course's own links then come first, and only its own clusters are left.
        """
        if strength not in STRENGTHS:
            raise SettingsError(f"--strength is one of {', '.join(STRENGTHS)}, not {strength!r}.")
        courses, links, clusters = (
            self.courses,
            self.links.filter(pl.col("weight") >= STRENGTHS[strength]),
            self.clusters,
        )
        if course is not None:
            is_own = pl.any_horizontal(pl.col(_ENDS) == course)
            near = dict.fromkeys([course, *(end for ends in links.filter(is_own).select(_ENDS).rows() for end in ends)])
            courses = pl.DataFrame({"course": list(near)}).join(courses, on="course", maintain_order="left")
            links = links.sort(~is_own, maintain_order=True)
            clusters = clusters.filter(pl.col("courses").list.contains(course))
        if cluster is not None:
            if not 1 <= cluster <= len(self.clusters):
                raise SettingsError(f"There is no cluster {cluster}. This network has {len(self.clusters)}.")
            courses = courses.filter(pl.col("clusters").list.contains(cluster))
            clusters = self.clusters.filter(cluster=cluster)
        return replace(self, courses=courses, links=among(links, courses["course"]), clusters=clusters, centre=course)

    def graphml(self) -> bytes:
        graph: nx.Graph[str] = nx.Graph()
        for course, students, isolated, clusters in self.courses.iter_rows():
            numbers = {"clusters": " ".join(map(str, sorted(clusters)))} if clusters else {}
            graph.add_node(xml_text(course), label=xml_text(course), students=students, isolated=isolated, **numbers)
        for source, target, count, weight, strength in self.links.iter_rows():
            graph.add_edge(xml_text(source), xml_text(target), count=count, weight=weight, strength=strength)
        nx.write_graphml(graph, file := BytesIO(), named_key_ids=True)
        return file.getvalue()


def among(links: pl.DataFrame, courses: pl.Series) -> pl.DataFrame:
    """The links that have both ends among these courses."""
    return links.filter(pl.all_horizontal(pl.col(_ENDS).is_in(courses.implode())))


def strongest(links: pl.DataFrame, each: int) -> pl.DataFrame:
    """The links that are among the first so many of either of their courses."""
    ends = links.with_row_index().unpivot(list(_ENDS), index="index").sort("index")
    return links[ends.group_by("value").head(each)["index"].unique().sort()]


def graph_of(links: pl.DataFrame) -> "nx.Graph[str]":
    graph: nx.Graph[str] = nx.Graph()
    graph.add_weighted_edges_from(links.select(*_ENDS, "weight").iter_rows())
    return graph


def xml_text(text: str) -> str:
    """Without the characters that XML cannot hold."""
    return printable(text).translate({0xFFFE: 0xFFFD, 0xFFFF: 0xFFFD})


def _links(catalogue: Catalogue) -> pl.DataFrame:
    (one, other, sums), takers, names = catalogue.pairs, catalogue.takers, catalogue.names
    count = sums["both"].astype(np.int64)
    weights = count / (takers[one] + takers[other] - count)
    rows = np.flatnonzero((weights >= STRENGTHS["weak"]) & (one != other))
    pairs = {"one": names.gather(one[rows]), "other": names.gather(other[rows])}
    weight, ends = pl.col("weight"), pl.col("one", "other")
    strength = pl.coalesce(pl.when(weight >= least).then(pl.lit(name)) for name, least in STRENGTHS.items())
    return (
        pl.DataFrame({**pairs, "count": count[rows], "weight": weights[rows]})
        .select(pl.min_horizontal(ends).alias("source"), pl.max_horizontal(ends).alias("target"), "count", "weight")
        .with_columns(strength=strength)
        .sort(-weight, *_ENDS)
    )


def _memberships(links: pl.DataFrame) -> pl.DataFrame:
    """A row for each linked `course` and each `cluster` that it is in. The largest cluster is 1.

    A course's first is its community by the Louvain method. It also joins any other community with over half of whose
    courses it has a medium or strong link, as a course that several programmes require may.
    """
    found = nx.community.louvain_communities(graph_of(strongest(links, CLUSTERED_LINKS)), threshold=1e-3, seed=0)
    communities = sorted(found, key=lambda courses: (-len(courses), min(courses)))
    rows = [(course, number, len(courses)) for number, courses in enumerate(communities, 1) for course in courses]
    homes = pl.DataFrame(rows, {"course": pl.String, "cluster": pl.Int64, "size": pl.Int64}, orient="row")
    close = links.filter(pl.col("weight") >= STRENGTHS["medium"])
    both_ways = pl.concat(close.select(course=one, other=other) for one, other in (_ENDS, _ENDS[::-1]))
    reach = both_ways.join(homes, left_on="other", right_on="course").group_by("course", "cluster", "size").len()
    joined = reach.filter(2 * pl.col("len") > pl.col("size")).drop("len").sort("cluster")
    return pl.concat([homes, joined]).drop("size").unique(maintain_order=True)


def _clusters(courses: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Each cluster's courses, the most taken first, and the median `count` of the links within its community."""
    members = courses.filter(~pl.col("isolated")).select("course", cluster="clusters")
    homes = members.with_columns(pl.col("cluster").list.first())
    within = links.join(homes.rename({"course": "source"}), on="source")
    within = within.join(homes.rename({"course": "target"}), on=["target", "cluster"])
    counts = within.group_by("cluster").agg(pl.col("count").median().cast(pl.Int64))
    clusters = members.explode("cluster").group_by("cluster").agg(courses="course")
    return clusters.join(counts, on="cluster", how="left").sort("cluster")
