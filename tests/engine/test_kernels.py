"""How kernels are run: compiled or not, on one core or several, and with no cache to write to."""

import os
import subprocess
import sys

import numpy as np
import pytest

from rulefeed.engine.kernels import jit

KERNELS = """
import sys
import numpy as np
from rulefeed.engine.kernels.jit import claim, in_parallel, inner_kernel, interpreted, kernel
from rulefeed.engine.kernels.jit import popcount, prefetch, unsigned

@inner_kernel
def ones(words, place):
    prefetch(words[place:])
    return popcount(words[unsigned(place)])

@kernel
def count(worker, tasks, words, counts):
    while True:
        task = claim(tasks)
        if task >= len(words):
            return
        counts[task] = ones(words, task)

def check():
    counts = np.zeros(3, np.int64)
    in_parallel(count, np.array([0, 7, 2**64 - 1], np.uint64), counts, worth_it=True)
    assert counts.tolist() == [0, 3, 64]
"""


def run(folder, ending, *arguments):
    if not (script := folder / "kernels.py").exists():
        script.write_text(KERNELS + ending)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    # -B writes no bytecode, which a limit on the size of files would leave cut short.
    ran = subprocess.run([sys.executable, "-B", script, *arguments], env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr


def test_interpreted_kernels_need_no_numba(tmp_path):
    run(tmp_path, "with interpreted(): check()\nassert 'numba' not in sys.modules")


@pytest.mark.skipif(os.name != "posix", reason="It stands in for a full disk with a limit on the size of files.")
def test_a_cache_that_cannot_be_written_does_not_fail_the_job(tmp_path):
    run(tmp_path, "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\ncheck()")
    assert not list(tmp_path.rglob("*.nbc"))


def test_the_cache_notices_an_edit_to_a_kernel_in_another_file(tmp_path):
    callee = "from rulefeed.engine.kernels.jit import inner_kernel\n@inner_kernel\ndef answer(): return {}"
    caller = "from other import answer\n@kernel\ndef ask(): return answer()\nassert ask() == int(sys.argv[1])"
    for number in (1, 2):
        (tmp_path / "other.py").write_text(callee.format(number))
        run(tmp_path, caller, str(number))


@pytest.mark.skipif(jit.WORKERS < 2, reason="It needs two cores.")
def test_every_worker_has_tasks_when_parallel_paths_are_forced_on():
    def sign(worker, tasks, done_by):
        while (task := jit.claim(tasks)) < len(done_by):
            done_by[task] = worker

    done_by = np.full(2 * jit.WORKERS, -1)
    jit.in_parallel(sign, done_by, worth_it=False)
    assert not done_by.any()
    with jit.always_parallel():
        jit.in_parallel(sign, done_by, worth_it=False)
    assert done_by.tolist() == 2 * list(range(jit.WORKERS))
