"""`courses` and `grades`: one basket per student, with one item per course."""

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.records.transcripts import Transcripts
from rulefeed.engine.roles import Roles
from rulefeed.engine.settings import Settings
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.views.taxonomy import Hierarchy, Results
from rulefeed.engine.vocabulary import Vocabulary


class WholeTranscript(BasketView):
    """A view with no regard to the order of terms. Its nodes include the taxonomy's."""

    def __init__(self, settings: Settings, transcripts: Transcripts, items: Vocabulary) -> None:
        super().__init__(settings, transcripts, items)
        self.hierarchy, self.slots = Hierarchy(settings, self.nodes), len(self.choice.bands)

    def results(self, students: Ints) -> Results:
        """Each student's results in the attempts that count, and in the nodes above them."""
        cells, rows = self.choice(students)
        course, band = np.divmod(cells.items, len(self.choice.bands))
        taken, value = cells._replace(items=course), self.choice.values(rows)
        if not self.hierarchy.taxonomy:
            return Results(taken, band, value, course[:0])
        results = self.hierarchy.extended(taken, band, value)
        if self.choice.grading:
            results.band[results.pooled] = self.choice.grading.places(results.value[results.pooled])
        return results

    def fill(self, students: Ints) -> Baskets:
        if not self.hierarchy.taxonomy:
            return self.choice(students).cells
        nodes, band, _, _ = self.results(students)
        return nodes._replace(items=nodes.items * self.slots + band)

    def cast(self, shown: Ints) -> Roles:
        if self.hierarchy.taxonomy:
            return self.hierarchy.roles(shown, self.items)
        return Roles(shown, np.zeros((len(shown), 0), np.int32))


class Courses(WholeTranscript):
    """What is taken together: `MATH101`, for every attempt that is enrolled or graded."""

    name = "courses"
    title = "Courses that go together"
    graded = False
    rule_length = 2

    def retakes(self) -> str:
        return "any"


class Grades(WholeTranscript):
    """Which results go together: `MATH101=B`."""

    name = "grades"
    title = "Results that go together"
