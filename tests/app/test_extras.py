"""The message for a missing extra. `.ci/wheel` also follows it, in an environment that really lacks one."""

import shlex
import sys
from importlib.metadata import metadata
from types import SimpleNamespace

import pytest

from rulefeed import SettingsError, extras

EXTRAS = sorted(set(metadata("rulefeed").get_all("Provides-Extra")) - {"test"})


def advice(extra, monkeypatch, present=("pip",)):
    monkeypatch.setattr(extras, "find_spec", lambda module: module in present)
    with pytest.raises(SettingsError, match=f"needs the {extra} extra") as refusal:
        extras.require(extra)
    return shlex.split(str(refusal.value).partition("with: ")[2])


@pytest.mark.parametrize("extra", EXTRAS)
def test_the_command_names_each_library_and_never_rulefeed(extra, monkeypatch):
    command = advice(extra, monkeypatch)
    assert command[:4] == [sys.executable, "-m", "pip", "install"]
    modules = {
        library.partition(">=")[0].replace("scikit-learn", "sklearn").removesuffix("[binary]")
        for library in command[4:]
    }
    assert modules == set(extras._MODULES[extra])


@pytest.mark.parametrize(
    ("installer", "start"),
    [("uv", "uv pip install --python '/my env/python'"), ("pip\n", "pip --python '/my env/python' install")],
)
def test_an_environment_without_pip_gets_the_tool_that_filled_it(installer, start, monkeypatch):
    monkeypatch.setattr(sys, "executable", "/my env/python")
    monkeypatch.setattr(extras, "distribution", lambda _: SimpleNamespace(read_text=lambda _: installer))
    assert advice("plot", monkeypatch, present=())[:-1] == shlex.split(start)
