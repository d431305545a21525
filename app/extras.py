"""Libraries that only some features need."""

from importlib.util import find_spec

from rulefeed.engine.errors import SettingsError

_MODULES = {
    "web": ("starlette", "uvicorn", "plotly"),
    "pandas": ("pandas", "pyarrow"),
    "plot": ("matplotlib",),
    "spark": ("pyspark", "pandas", "pyarrow"),
    "tree": ("sklearn", "matplotlib"),
}


def require(extra: str) -> None:
    """Refuse, with the command that installs it, if an extra is missing."""
    if not all(map(find_spec, _MODULES[extra])):
        raise SettingsError(f"This needs the {extra} extra. In rulefeed's folder, run: pip install '.[{extra}]'")
