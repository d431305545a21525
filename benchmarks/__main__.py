"""`python -m benchmarks [PART ...]` runs every part, or those named, and prints Markdown tables.

A part is a module of this folder that has a `main`. `benchmarks.refresh` copies the tables into the manual.
"""

import sys
import traceback
from importlib import import_module
from pathlib import Path

LONGEST = ("interfaces", "plot", "spark")  # They come last.


def parts():
    found = [path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text()]
    return sorted(found, key=lambda part: (part in LONGEST, part))


if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(parts()):
        sys.exit(f"There is no part {min(unknown)}. The parts are {', '.join(parts())}.")
    failed = []
    for part in sys.argv[1:] or parts():
        try:
            import_module(f"benchmarks.{part}").main()
        except Exception:  # One part is not worth the whole run.
            traceback.print_exc()
            failed.append(part)
    sys.exit(f"These parts failed: {', '.join(failed)}." if failed else 0)
