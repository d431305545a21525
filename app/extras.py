"""Libraries that only some features need."""

import shlex
import sys
from collections.abc import Iterator
from importlib.metadata import distribution, requires
from importlib.util import find_spec

from rulefeed.engine.errors import SettingsError

_MODULES = {
    "web": ("starlette", "uvicorn", "plotly"),
    "notify": ("apprise",),
    "pandas": ("pandas",),
    "plot": ("matplotlib",),
    "spark": ("pyspark", "pandas"),
    "sql": ("sqlalchemy", "psycopg"),
    "tree": ("sklearn", "matplotlib"),
}


def require(extra: str) -> None:
    """Refuse, with the command that installs it, if an extra is missing.

    The command names the extra's libraries and not rulefeed, which no index has. So it needs neither the clone,
    the wheel nor the repository that rulefeed came from, and it leaves the compiled kernels in place.
    """
    if not all(map(find_spec, _MODULES[extra])):
        libraries = " ".join(f'"{library}"' for library in _libraries(extra))
        raise SettingsError(f"This needs the {extra} extra. Install it with: {_installer()} {libraries}")


def _libraries(extra: str) -> Iterator[str]:
    for line in requires("rulefeed") or ():
        library, _, marker = line.partition("; ")
        if marker != f'extra == "{extra}"':
            continue
        if library.startswith("rulefeed["):
            for other in library.removeprefix("rulefeed[").removesuffix("]").split(","):
                yield from _libraries(other)
        else:
            yield library


def _installer() -> str:
    """For this very environment, which need not be the active one, nor have a pip of its own."""
    python = shlex.quote(sys.executable)
    if find_spec("pip"):
        return f"{python} -m pip install"
    if (distribution("rulefeed").read_text("INSTALLER") or "").strip() == "uv":
        return f"uv pip install --python {python}"
    return f"pip --python {python} install"
