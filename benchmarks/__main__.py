"""`python -m benchmarks [PART ...]` runs the comparison, or those parts of it, and prints Markdown tables."""

import sys
from importlib import import_module

PARTS = (
    "live",
    "cold",
    "others",
    "replay",
    "scale",
    "reading",
    "kafka",
    "views",
    "condensed",
    "sequences",
    "explorer",
    "interfaces",
    "plot",
    "spark",
)

for part in sys.argv[1:] or PARTS:
    import_module(f"benchmarks.{part}").main()
