"""What sepset asks of the machine and of Numba, and what it leaves alone."""

import gc
import json
import os
import subprocess
import sys

import numba
import pytest

from sepset.runtime import jit
from tests import tour
from tests.data import ROOT

SCRIPT = """
import numpy as np
from sepset.engines.exact.problem.restrict import select
from sepset.model.packed import pack
graph = select(pack([2], [[0]], [np.ones(2)]).graph, np.array([0]), np.array([2]))
print(graph.variables, len(select.stats.cache_hits))
"""


def output_of(script, **environment):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


def test_a_damaged_cache_is_compiled_again(tmp_path):
    assert output_of(SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)) == "[0] 0"
    for ending, damage in (
        ("nbc", lambda data: data[: len(data) // 2]),
        ("nbc", lambda data: data[:500] + bytes(500) + data[1000:]),
        ("nbi", lambda data: b""),
    ):
        (path,) = tmp_path.rglob(f"*.{ending}")
        path.write_bytes(damage(path.read_bytes()))
        assert output_of(SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)) == "[0] 0"
    assert output_of(SCRIPT, NUMBA_CACHE_DIR=str(tmp_path)) == "[0] 1"


@pytest.mark.parametrize("module", ["sepset.example", "elsewhere"])
def test_the_collector_pauses_only_for_our_own_kernels(module):
    states = []

    class Watcher(numba.core.event.Listener):
        def on_start(self, _):
            states.append(gc.isenabled())

        def on_end(self, _):
            pass

    def function():
        return 1

    function.__module__ = module
    with numba.core.event.install_listener("numba:run_pass", Watcher()):
        assert jit._compiled(function)() == 1
    assert set(states) == {module == "elsewhere"} and gc.isenabled()


def test_threads_keep_to_a_cpu_quota():
    script = """
import os, threading
os.sched_getaffinity, os.cpu_count = lambda _: set(range(64)), lambda: 64
from sepset.options import thread_count
from sepset.runtime.threads import each
names = set()
def work(_):
    names.add(threading.current_thread().name)
    threading.Event().wait(0.01)
each(work, range(99), thread_count(None))
print(len(names))
"""
    assert output_of(script, LOKY_MAX_CPU_COUNT="1") == "1"


def test_kernels_give_the_same_numbers_as_plain_python():
    plain = subprocess.run(
        [sys.executable, "-W", "error::RuntimeWarning", "-m", "tests.tour"],
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert plain.returncode == 0, plain.stderr
    for found, compiled in zip(json.loads(plain.stdout), tour.as_lists(), strict=True):
        assert found == pytest.approx(compiled, rel=1e-8, abs=1e-9)
