"""`courses` and `grades`: one basket per student, with one item per course."""

import numpy as np

from rulefeed.engine.baskets import Baskets
from rulefeed.engine.kernels.arrays import Ints
from rulefeed.engine.records.attempts import RETAKES, Attempts, AttemptTable
from rulefeed.engine.roles import Roles
from rulefeed.engine.views.base import BasketView
from rulefeed.engine.views.layers import with_extras
from rulefeed.engine.views.taxonomy import Hierarchy, Results
from rulefeed.engine.vocabulary import Vocabulary


class WholeTranscript(BasketView[Baskets]):
    """A view with no regard to the order of terms. Its nodes include the taxonomy's.

    A student has `layers` baskets in a row, and one with any item has one in the first.
    """

    layers = 1

    def __init__(self, table: AttemptTable, items: Vocabulary) -> None:
        super().__init__(table, items)
        self.hierarchy, self.slots = Hierarchy(self.settings, self.nodes), len(self.bands)

    def mark(self) -> int:
        return RETAKES[self.settings.retakes]

    def results(self, attempts: Attempts) -> Results:
        """Each student's results in the attempts that count, and in the nodes above them."""
        cells, rows = self.chosen(attempts, len(self.bands))
        course, band = np.divmod(cells.items, len(self.bands))
        taken = cells._replace(items=course)
        value = self.table.values.take(attempts.grade.take(rows)) if self.graded else np.full(len(rows), np.nan)
        if not self.hierarchy.taxonomy:
            return Results(taken, band, value, course[:0])
        results = self.hierarchy.extended(taken, band, value)
        if self.graded:
            results.band[results.pooled] = self.table.grading.places(results.value[results.pooled])
        return results

    def fill(self, students: Ints, attempts: Attempts) -> Baskets:
        """The items of their results, and the latest attributes of each student who has any of those."""
        baskets, profiles = self.result_items(attempts), self.table.transcripts.profiles
        values = [self.items_of_values(profiles.latest(name, students, self.table.ranks)) for name in self.attributes]
        return with_extras(baskets, np.column_stack(values), self.layers) if values else baskets

    def result_items(self, attempts: Attempts) -> Baskets:
        if not self.hierarchy.taxonomy:
            return self.chosen(attempts, self.slots)[0]
        nodes, band, _, _ = self.results(attempts)
        return nodes._replace(items=nodes.items * self.slots + band)

    def roles_of(self, shown: Ints) -> Roles:
        if self.hierarchy.taxonomy:
            return self.hierarchy.roles(shown, self.items)
        return Roles(shown, np.zeros((len(shown), 0), np.int32))


class Courses(WholeTranscript):
    """What is taken together: `MATH101`, for every attempt that is enrolled or graded."""

    name = "courses"
    title = "Courses that go together"
    graded = False
    rule_length = 2

    def mark(self) -> int:
        return 0


class Grades(WholeTranscript):
    """Which results go together: `MATH101=B`."""

    name = "grades"
    title = "Results that go together"
