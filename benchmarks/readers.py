"""Commands that read a state, on a closed one and beside a busy writer, and opening an engine."""

import multiprocessing
import statistics
import tempfile
from itertools import cycle
from pathlib import Path

import rulefeed
from benchmarks.timing import RULEFEED, heading, ms, process, row, seconds
from benchmarks.workloads import campus, stream
from rulefeed.api.stored import rule_table
from rulefeed.state.reader import Reader

RUNS, BATCHES, EVENTS = 7, 300, 100


def write(state, batches, has_begun, stop):
    """Apply batches with no rest. After the last, the same attempts are graded again."""
    regraded = [[{**event, "grade": "C"} for event in batch] for batch in batches]
    with rulefeed.Engine(state) as engine:
        for batch in cycle(batches + regraded):
            engine.apply(batch)
            has_begun.set()
            if stop.is_set():
                return


def median_times(commands):
    return [statistics.median(process([*RULEFEED, *each])[0] for _ in range(RUNS)) for each in commands.values()]


def following(state):
    """The time that a reader takes to catch up, and to decode every view's rules."""
    times = []
    with Reader(state) as reader:
        now = reader.current()
        while len(times) < 100:
            if reader.checkpoint() != now.checkpoint:
                taken, _ = seconds(lambda: rule_table(reader.current()))
                times.append(taken)
                now = reader.current()
    return statistics.median(times)


def main():
    history, live, _ = stream(campus(), BATCHES * EVENTS, "random")
    batches = [batch.to_dicts() for batch in live.iter_slices(EVENTS)]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        state = Path(folder, "state.db")
        with rulefeed.Engine(state) as engine:
            engine.apply(history)
        commands = {
            "`rules --top 20`": ["rules", f"--state={state}", "--top=20"],
            "`advise --student`": ["advise", f"--state={state}", f"--student={live['student'][0]}"],
        }
        closed = median_times(commands)

        spawn = multiprocessing.get_context("spawn")
        has_begun, stop = spawn.Event(), spawn.Event()
        writer = spawn.Process(target=write, args=(state, batches, has_begun, stop))
        writer.start()
        try:
            assert has_begun.wait(120), "the writer did not start"
            busy, catching_up = median_times(commands), following(state)
        finally:
            stop.set()
            writer.join()
        assert writer.exitcode == 0, "the writer failed"

        opening, engine = seconds(lambda: rulefeed.Engine(state))
        with engine:
            assert rulefeed.rules(state).to_polars().equals(engine.rules().to_polars()), "reader and writer disagree"

    heading("Readers", "Whole process", "Closed state", "Beside a busy writer", "Ratio", "Target")
    for name, alone, beside in zip(commands, closed, busy, strict=True):
        row(name, ms(alone), ms(beside), f"**{beside / alone:.2f}×**", "1.3×, and 1 s")
    heading("The state", "In a running process", "Time")
    row("A reader takes in a batch, and has every rule", ms(catching_up))
    row("Opening an `Engine`", ms(opening))


if __name__ == "__main__":
    main()
