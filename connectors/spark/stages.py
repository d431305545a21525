"""Steps of work on the executors, with Python values between them. They travel as compressed cells, through Arrow."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial, reduce
from importlib.metadata import version
from typing import Any, Generic, TypeVar

import pyarrow as pa
from pyspark import StorageLevel
from pyspark.sql import DataFrame

from rulefeed.engine.errors import RulefeedError, SettingsError

Load = TypeVar("Load")
Note = TypeVar("Note")
NewLoad = TypeVar("NewLoad")
NewNote = TypeVar("NewNote")
Piece = TypeVar("Piece")

Batches = Iterable[pa.RecordBatch]
_RESULTS, _PIECES = "load binary, note binary", "key long, load binary"
_VERSION = version("rulefeed")
_SPREAD = 3  # partitions for each key, so that few keys share one


class Stage(Generic[Load, Note]):
    """The results of one step, each a load and a note. Loads stay on the executors' disks until `held` closes.

    `notes` come to the driver, in no order. So does a refusal, which is raised there.
    """

    def __init__(self, results: DataFrame, held: ExitStack) -> None:
        self._results, self._held = results.persist(StorageLevel.DISK_ONLY), held
        held.callback(results.unpersist)
        self.notes: list[Note] = [_unpacked(note) for (note,) in results.select("note").collect()]
        for note in self.notes:
            if isinstance(note, RulefeedError):
                raise note

    def each(self, work: Callable[[Load], tuple[NewLoad, NewNote]]) -> "Stage[NewLoad, NewNote]":
        return stage([(self._results.select("load"), lambda batches: map(work, _loads(batches)))], self._held)

    def regrouped(
        self,
        keys: int,
        split: Callable[[Load], Iterable[Piece]],
        work: Callable[[int, list[Piece]], tuple[NewLoad, NewNote]],
    ) -> "Stage[NewLoad, NewNote]":
        """`split` gives a load's piece for each key in turn. `work` takes a key, and all its pieces in no order."""

        def send(batches: Batches) -> Iterator[pa.RecordBatch]:
            for load in _loads(batches):
                for key, piece in enumerate(split(load)):
                    yield pa.record_batch({"key": [key], "load": [_packed(piece)]})

        def receive(pieces: pa.Table) -> pa.Table:
            key = pieces["key"][0].as_py()
            results = _run(lambda batches: [work(key, list(_loads(batches)))], pieces.to_batches())
            return pa.Table.from_batches(results)

        pieces = self._results.select("load").mapInArrow(send, _PIECES).repartition(_SPREAD * keys, "key")
        return Stage(pieces.groupBy("key").applyInArrow(receive, _RESULTS), self._held)

    def loads(self) -> Iterator[Load]:
        """Fetch them to the driver, a few at a time."""
        return (_unpacked(load) for (load,) in self._results.select("load").toLocalIterator())

    def table(self, names: Sequence[str], rows: Callable[[Load], Iterable[Sequence[str]]]) -> DataFrame:
        """Rows of text from the loads. They too stay on the executors."""

        def written(batches: Batches) -> Iterator[pa.RecordBatch]:
            for load in _loads(batches):
                if columns := list(zip(*rows(load), strict=True)):
                    yield pa.record_batch(columns, names)

        return self._results.select("load").mapInArrow(written, ", ".join(f"{name} string" for name in names))


def stage(
    inputs: Iterable[tuple[DataFrame, Callable[[Batches], Iterable[tuple[Load, Note]]]]], held: ExitStack
) -> Stage[Load, Note]:
    """A first step. Each frame comes with the work that makes results of a partition's rows."""
    results = (rows.mapInArrow(partial(_run, work, drivers=_VERSION), _RESULTS) for rows, work in inputs)
    return Stage(reduce(DataFrame.union, results), held)


def _run(
    work: Callable[[Batches], Iterable[tuple[Any, Any]]], batches: Batches, drivers: str = _VERSION
) -> Iterator[pa.RecordBatch]:
    """A refusal becomes a note. As an exception, Spark would try the task again and then wrap it in a stack trace."""
    try:
        if drivers != _VERSION:
            raise SettingsError(f"The driver has rulefeed {drivers}, and an executor {_VERSION}. Install one on all.")
        for load, note in work(batches):
            yield pa.record_batch({"load": [_packed(load)], "note": [_packed(note)]})
    except RulefeedError as error:
        yield pa.record_batch({"load": [b""], "note": [_packed(error)]})


def _loads(batches: Batches) -> Iterator[Any]:
    return (_unpacked(cell.as_buffer()) for batch in batches for cell in batch["load"])


def _packed(value: Any) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.CompressedOutputStream(sink, "lz4") as stream:
        pickle.dump(value, stream, protocol=5)
    return bytes(sink.getvalue())


def _unpacked(cell: bytes) -> Any:
    return pickle.loads(pa.input_stream(pa.py_buffer(cell), "lz4").read())
