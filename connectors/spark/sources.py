"""A Spark DataFrame, or files that Spark reads, as the sources that a mine from scratch takes."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import polars as pl
from pyspark.sql import DataFrame
from pyspark.sql.types import ArrayType

from rulefeed.connectors.formats import baskets
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.spark import chunks, paths, scans, shards
from rulefeed.connectors.spark.pool import Held, SparkPool, Tally, held
from rulefeed.connectors.spark.session import session
from rulefeed.connectors.spark.stages import Batches, stage
from rulefeed.engine.errors import SettingsError
from rulefeed.engine.scratch import AnySource, Source, plain_source
from rulefeed.engine.settings import Settings
from rulefeed.engine.views import DEFAULT_VIEWS

_BASKETS = 200_000  # in a shard


@contextmanager
def sources(
    source: Any, master: Any, views: tuple[str, ...] | None, until: str | None, settings: Settings, reading: Reading
) -> Iterator[Iterable[AnySource]]:
    """What they cache on the executors is deleted on leaving."""
    is_frame = isinstance(source, DataFrame)
    if is_frame and master not in (None, source.sparkSession):
        raise SettingsError("A Spark DataFrame is mined in its own session. Leave out spark=.")
    with session(source.sparkSession if is_frame else master) as spark, ExitStack() as kept:
        if is_frame and [type(field.dataType) for field in source.schema] == [ArrayType]:
            baskets.check_options(reading, views, until)
            yield [_plain(source, settings, kept)]
            return
        if is_frame:
            found = [scans.of_frame(source, reading, settings.attributes)]
        else:
            found = paths.scans_of(spark, source, reading, settings.attributes, kept)
        yield shards.sources(chunks.read(found, settings, reading, kept), views or DEFAULT_VIEWS, until, settings)


def _plain(frame: DataFrame, settings: Settings, kept: ExitStack) -> Source:
    """A frame of one column of lists, as MLlib takes it."""
    parts = stage([(frame, partial(_baskets, settings))], kept)
    names = sorted({name for tally in parts.notes for name in tally.nodes[1:]})
    source = plain_source(np.zeros(1, np.int64), np.zeros(0, np.int32), names, settings)
    return source._replace(pool=SparkPool(parts, source, source.items))


def _baskets(settings: Settings, batches: Batches) -> Iterator[tuple[Held, Tally]]:
    for rows in scans.chunked(map(pl.DataFrame, batches), _BASKETS):
        source = plain_source(*baskets.from_series(rows.to_series()), settings)
        yield held(source, source.items)
