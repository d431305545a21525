"""Inputs written to an empty folder and read back as plain tuples."""

import logging
from pathlib import Path

import pytest

from rulefeed.api.keywords import split
from rulefeed.connectors.sources import load
from rulefeed.engine.errors import RulefeedError
from rulefeed.engine.events import Kind
from rulefeed.engine.settings import Settings


class Reader:
    @staticmethod
    def rows(events, fields="student course term grade"):
        def values(field):
            column = getattr(events, field)
            if field == "kind":
                return [Kind(kind).name.lower() for kind in column]
            return column.tolist() if field == "time" else [column.values[code] for code in column.codes]

        return list(zip(*map(values, fields.split()), strict=True))

    def load(self, source, name="in.csv", **options):
        """Text and bytes are the contents of a file."""
        if isinstance(source, str | bytes):
            Path(name).write_bytes(source.encode() if isinstance(source, str) else source)
            source = name
        named, reading = split(options)
        return load(source, Settings().changed(named), reading)

    def __call__(self, source, fields="student course term grade", **options):
        return self.rows(self.load(source, **options).events, fields)

    def refusal(self, source, **options):
        with pytest.raises(RulefeedError) as refused:
            self.load(source, **options)
        return str(refused.value)


@pytest.fixture
def read(tmp_path, monkeypatch, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "rulefeed")
    return Reader()
