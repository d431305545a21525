"""The benchmarks take an hour, so all that is tested is that they still find what they import."""

from importlib import import_module

import pytest
from manual import ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py")))
def test_it_imports(name, monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    try:
        import_module(f"benchmarks.{name}")
    except ModuleNotFoundError as error:
        assert not error.name.startswith(("rulefeed", "benchmarks", "examples", "tests"))
        pytest.skip(f"It needs {error.name}, of the benchmark group.")
