"""Writes `format_1.db.xz`, and in `format_1.json.xz` what it holds. Run it with rulefeed 0.1, which writes format 1."""

import json
import lzma
import tempfile
from pathlib import Path

import numpy as np

import rulefeed
from rulefeed.campus import campus
from rulefeed.connectors.records import to_events
from rulefeed.state.dead_letters import Letter, Mail

rows = campus(220, programmes=1, terms=4).to_dicts()
timed = {"student": "TIMED", "course": "MATH101", "term": rows[0]["term"], "grade": "A", "time": "2024-03-01"}
settings = {"min_count": 12, "max_length": 2, "attributes": "programme"}

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "state.db")
    with rulefeed.Engine(path, **settings) as engine:
        engine.apply(
            [*rows[:-200], timed, {**timed, "student": "ERASED"}, {"student": "SWAPPED", "course": "S9999999"}]
        )
        engine.apply(
            [{"type": "erase", "student": "ERASED", "time": "2024-04-01"}, {"type": "erase", "student": "SWAPPED"}]
        )
        in_seconds = {**timed, "time": 1_709_251_200}  # The same day.
        engine.apply(
            [{**in_seconds, "student": "SECONDS"}, {"type": "erase", "student": "GONE", "time": 1_711_929_600}]
        )
        for _ in range(1000):  # After so many batches the published rules are copied.
            engine.apply([])
        letter = Letter(
            0, b'{"reason":"unknown grade"}', b'{"student":"LATE","course":"C1","grade":"Z"}', ["LATE"], True
        )
        regrade = {"student": "LATE", "course": "C1", "grade": "B", "time": in_seconds["time"]}
        later = to_events([regrade], engine.settings, engine.reading)
        positions = {"input": {"offsets": {"events": [7, 9]}}, "delivered": 3}
        engine.commit(later, positions=positions, mail=Mail(np.array([1]), [letter]))
        engine.apply(rows[-200:-100])
        engine.apply([*rows[-100:], {**timed, "student": "JOURNALLED"}, {**in_seconds, "student": "NEWEST"}])
        held = {
            "attempts": engine.attempts().rows(),
            "rules": list(map(vars, engine.rules())),
            "positions": engine.positions,
            "checkpoint": engine.checkpoint,
        }
    held["log"] = list(map(vars, rulefeed.subscribe(state=path, after=0, until_caught_up=True)))
    Path(__file__).with_name("format_1.db.xz").write_bytes(lzma.compress(path.read_bytes()))
    Path(__file__).with_name("format_1.json.xz").write_bytes(lzma.compress(json.dumps(held).encode()))
