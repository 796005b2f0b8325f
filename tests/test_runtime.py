"""What sepset asks of the machine and of Numba, and what it leaves alone."""

import gc
import os
import subprocess
import sys
import threading

import numba
import pytest

from sepset.runtime.compiler import dispatchers
from sepset.runtime.sources import Source
from sepset.runtime.threads import each, stop_if_abandoned, watched


def output_of(script, **environment):
    done = subprocess.run([sys.executable, "-c", script], env=os.environ | environment, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.strip()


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
        assert dispatchers._dispatcher(Source(function, {"no_cpython_wrapper": False}), function)() == 1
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


def test_the_first_error_of_any_thread_is_raised_and_ends_the_others():
    def work(item):
        if threading.current_thread() is threading.main_thread():
            raise KeyError
        while True:
            stop_if_abandoned()

    with pytest.raises(KeyError):
        each(work, range(4), 2)
    with pytest.raises(ZeroDivisionError):
        each(lambda item: 1 / item, [3, 2, 1, 0], 2)  # The pool's threads are free again.
    with pytest.raises(ZeroDivisionError):
        watched(lambda: 1 / 0)
