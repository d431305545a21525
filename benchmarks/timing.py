"""Clocks and tables."""

import gc
import os
import subprocess
import sys
import time
from pathlib import Path

RULEFEED = [str(Path(sys.executable).with_name("rulefeed"))]

_WATCHER = """
import resource, signal, subprocess, sys, time
limit, until, *command = sys.argv[1:]
start, ready = time.perf_counter(), None
child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
signal.signal(signal.SIGALRM, lambda *_: child.kill())
signal.alarm(int(limit))
for line in child.stderr:
    sys.stderr.write(line)
    if until and until in line:
        ready = time.perf_counter()
        child.terminate()
child.wait()
print((ready or time.perf_counter()) - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(child.returncode)
"""


def seconds(function):
    """How long one call takes with the garbage collector off, which flatters the peers, and what it returns."""
    gc.disable()
    try:
        start = time.perf_counter()
        result = function()
        return time.perf_counter() - start, result
    finally:
        gc.enable()


def best(function, patience=1.0):
    """The least time of up to 15 calls, starting no more once `patience` seconds have gone, and the result."""
    times = []
    while len(times) < 15 and sum(times) < patience:
        result = None  # Freed outside the clock.
        taken, result = seconds(function)
        times.append(taken)
    return min(times), result


def process(command, *, limit=None, until="", **environment):
    """The seconds and the peak bytes of a whole process. It is started by a small one, whose peak it inherits.

    A server is stopped when its notices say `until`. After `limit` seconds, this raises `TimeoutError`.
    """
    arguments = [sys.executable, "-c", _WATCHER, *map(str, [limit or 86_400, until, *command])]
    done = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | environment)
    taken, peak = done.stdout.split()
    if limit and float(taken) >= limit:
        raise TimeoutError
    assert done.returncode == 0, done.stderr
    return float(taken), int(peak) * (1 if sys.platform == "darwin" else 1024)


def heading(title, *columns):
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def ms(taken):
    return f"{taken * 1000:,.{2 if taken < 0.01 else 1 if taken < 0.1 else 0}f} ms"
