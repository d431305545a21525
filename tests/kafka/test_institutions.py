"""One service, state and output topic for each institution: fed by a topic each, or by one that they share."""

import shlex
import subprocess
import sys
from contextlib import ExitStack
from copy import copy
from pathlib import Path

import orjson
import pytest

from rulefeed.demo.campus import campus


class Institution:
    """Its service is a process of its own, with the default group and dead-letter topic."""

    def __init__(self, site, name, seed, *, shared):
        self.name, self.site, self.state = name, copy(site), f"{name}.db"
        self.rows = campus(150, seed, programmes=2, terms=4).drop("programme").to_dicts()
        self._label = {"institution": name} if shared else {}
        self.options = f"--where institution={name}" if shared else ""
        self.site.output = f"{name}-{site.output}"
        if not shared:
            self.site.input = f"{name}-{site.input}"
            site.create(self.site.input, 2)
        self.site.where = f"--brokers {site.brokers} --topics {self.site.input} --output-topic {self.site.output}"

    def send(self, events):
        self.site.send([event | self._label for event in events])

    def start(self, stack):
        line = self.site.line(self.options, self.state).replace("--until-caught-up", "")
        self._process = subprocess.Popen([Path(sys.executable).with_name("rulefeed"), *shlex.split(line)])
        stack.enter_context(self._process)
        stack.callback(self._process.kill)

    def stop(self):
        self._process.terminate()
        assert self._process.wait(30) == 0

    def catch_up(self):
        self.site.run(self.options, self.state)

    def holds(self, rows):
        """Once it has read its whole topic, its output equals a mine of `rows`."""
        self.site.wait_for(len(self.site.records(self.site.input)))
        self.site.check(rows)

    def committed(self):
        group = f"rulefeed.{self.site.output}"
        return sum(each.offset for each in self.site.admin.list_group_offsets(group)[group].values())


def institutions(site, *, shared):
    return Institution(site, "North", 1, shared=shared), Institution(site, "South", 2, shared=shared)


def without(student, rows):
    return [row for row in rows if row["student"] != student]


@pytest.mark.parametrize("shared", [False, True], ids=["a topic each", "one topic"])
def test_institutions_do_not_touch_each_other(site, shared):
    north, south = both = institutions(site, shared=shared)
    namesake = north.rows[0]["student"]
    assert without(namesake, south.rows) != south.rows
    with ExitStack() as stack:
        for each in both:
            each.start(stack)
            each.send([*each.rows, each.rows[0] | {"grade": f"{each.name} only"}])
        for each in both:
            each.holds(each.rows)
            assert [orjson.loads(letter["value"])["grade"] for letter in each.site.letters()] == [f"{each.name} only"]

        north.send([{"type": "erase", "student": namesake}])
        north.holds(without(namesake, north.rows))
        south.holds(south.rows)

        south.stop()
        stopped_at, more = south.committed(), [row | {"student": f"new {row['student']}"} for row in south.rows]
        for each in both:
            each.send(more)
        north.holds(without(namesake, north.rows) + more)
        north.stop()

    south.site.check(south.rows)
    assert north.committed() == len(site.records(north.site.input))
    assert south.committed() == stopped_at == len(site.records(south.site.input)) - len(more) * (1 + shared)
    south.catch_up()
    south.holds(south.rows + more)


def test_what_cannot_be_told_apart_is_a_dead_letter_for_all_on_a_shared_topic(site):
    both = institutions(site, shared=True)
    namesake = both[0].rows[0]["student"]
    for each in both:
        each.send(each.rows)
    erasure = orjson.dumps({"type": "erase", "student": namesake})
    strays = [erasure, b"not JSON", orjson.dumps(both[0].rows[-1]), b'{"institution": "North", "course": "MATH101"}']
    site.send(strays)
    for each in both:
        each.catch_up()
        each.holds(each.rows)
        assert [letter["value"].encode() for letter in each.site.letters()] == strays
