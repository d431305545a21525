"""What the page and the report ask of a state after one batch."""

from functools import cached_property

import numpy as np
import polars as pl

from rulefeed.advising.adviser import Adviser
from rulefeed.advising.catalogue import Catalogue
from rulefeed.advising.courses import bottlenecks
from rulefeed.advising.risks import Forecaster
from rulefeed.engine.records.courses import folded
from rulefeed.engine.results import Checkpoint
from rulefeed.explore.network import Network
from rulefeed.results.tables import RuleTable


class Answers:
    """It never changes, so any number of requests may read it. Each part is worked out when it is first asked for."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @cached_property
    def rules(self) -> RuleTable:
        return self.catalogue.rules(*self.catalogue.now.views)

    @cached_property
    def courses(self) -> pl.DataFrame:
        return bottlenecks(self.catalogue).with_columns(expected_rate=pl.col("expected") / pl.col("graded"))

    @cached_property
    def network(self) -> Network:
        return Network.of(self.catalogue)

    @cached_property
    def adviser(self) -> Adviser:
        return Adviser(Forecaster(self.catalogue))

    def search(self, text: str) -> RuleTable:
        """The rules that have an item holding the text, as `math 101` does, or else one for each of its words."""
        whole, parts = folded(text), self.rules.parts
        if not whole:
            return self.rules
        terms = [whole] if self._item_names.str.contains(whole, literal=True).any() else map(folded, text.split())
        for term in dict.fromkeys(terms):
            is_wanted = self._item_names.str.contains(term, literal=True).to_numpy()
            parts = [part.take(np.flatnonzero(is_wanted[np.abs(part.sides)].any(axis=1))) for part in parts]
        return RuleTable(parts)

    def discreet(self, checkpoint: Checkpoint) -> Checkpoint:
        """The checkpoint, without its term if fewer than `min_count` students hold that."""
        return checkpoint if checkpoint.term in self.catalogue.terms else checkpoint._replace(term=None)

    @cached_property
    def _item_names(self) -> pl.Series:
        return pl.Series(list(map(folded, self.rules.parts[0].items.names)))
