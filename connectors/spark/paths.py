"""The files that a path names, wherever Spark can read: a file, a folder or a pattern."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from rulefeed.connectors.feedback import problems
from rulefeed.connectors.reading import Reading
from rulefeed.connectors.spark.lines import of_csv
from rulefeed.connectors.spark.scans import Scan, in_file, tabular
from rulefeed.engine.errors import InputError, SettingsError

_FORMATS = {"csv": "csv", "tsv": "csv", "txt": "csv", "parquet": "parquet"}
_INFERENCE = "spark.sql.sources.partitionColumnTypeInference.enabled"


class _File(NamedTuple):
    name: str
    key: int
    length: int


def scans_of(spark: SparkSession, source: Any, reading: Reading, attributes: str, held: ExitStack) -> list[Scan]:
    """A path's files count in order of their names."""
    given = [source] if isinstance(source, str | os.PathLike) else source
    if not (isinstance(given, list | tuple) and given and all(isinstance(path, str | os.PathLike) for path in given)):
        raise SettingsError("--spark reads Parquet or CSV files, named by their paths. Leave it out for other input.")
    scans, earlier = [], 0
    for name in map(os.fspath, given):
        # Spark would take a file's own brackets for a pattern.
        path = re.sub(r"[][*?{}\\]", r"\\\g<0>", Path(name).as_posix()) if Path(name).exists() else name
        with problems.about(name), _folders_as_text(spark):
            listed = _listing(spark, path)
            is_one = len(listed) == 1 and PurePath(listed[0].name).name == PurePath(name).name
            names = [name] if is_one else [_discreet(file.name) for file in listed]
            known = {file.key: named for file, named in zip(listed, enumerate(names, earlier), strict=True)}
            if _format(listed, reading) == "csv":
                largest = max(listed, key=lambda file: file.length).key
                scans.append(of_csv(spark.read.text(path, lineSep="\n"), known, largest, reading, held))
            else:
                frame = spark.read.parquet(path, mergeSchema=True)
                if len(listed) > 1 and len(frame.columns) > len(spark.read.parquet(path).columns):
                    raise InputError("Its files have different columns. Name each kind by a path of its own.")
                scans.append(tabular(frame, in_file(frame), known, "row", reading, attributes))
        earlier += len(listed)
    return scans


@contextmanager
def _folders_as_text(spark: SparkSession) -> Iterator[None]:
    """Else the folders student=007 and student=7 would be one student."""
    before = spark.conf.get(_INFERENCE)
    spark.conf.set(_INFERENCE, "false")
    try:
        yield
    finally:
        spark.conf.set(_INFERENCE, str(before))


def _listing(spark: SparkSession, path: str) -> list[_File]:
    frame = spark.read.format("binaryFile").load(path)  # No file is opened unless its content is asked for.
    if len(frame.inputFiles()) < len(spark.read.format("binaryFile").load(path, recursiveFileLookup=True).inputFiles()):
        raise InputError("Spark would pass over its inner folders. Name them too, or rename them as in term=FA24.")
    if listed := sorted(_File(*row) for row in frame.select("path", in_file(frame)[0], "length").collect()):
        return listed
    raise InputError("It is empty, or its name begins with _ or a dot, which Spark passes over. Check the path.")


def _discreet(name: str) -> str:
    """Without the values of folders such as `student=1001`, since any of them may be an id."""
    return re.sub(r"(?<==)[^/]*(?=/)", "*", name)


def _format(listed: list[_File], reading: Reading) -> str:
    given = {reading.input_format or PurePath(file.name.lower().removesuffix(".gz")).suffix[1:] for file in listed}
    formats = {_FORMATS.get(name) for name in given}
    if len(formats) > 1 or not (only := formats.pop()):
        raise InputError("--spark reads either Parquet or CSV from a path. Check its files, or name --input-format.")
    return only
