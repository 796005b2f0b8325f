"""Timing, each contestant in a process of its own so that its memory and its failures are its own."""

import gc
import math
import multiprocessing
import os
import resource
import statistics
import time
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from sepset import TooExpensive

DATA = Path(os.environ.get("SEPSET_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))
MEMORY_LIMIT = 8e9


def timed(work):
    """The result, and the seconds that it took."""
    start = time.perf_counter()
    result = work()
    return result, time.perf_counter() - start


def per_call(call, cases, seconds=1.0, least=3):
    """The first answers, and the mean time of a call. Each case is used once, until the time is up."""
    gc.collect()
    answers, times = [], []
    for case in cases:
        start = time.perf_counter()
        answer = call(case)
        times.append(time.perf_counter() - start)
        if len(answers) < least:
            answers.append(answer)
        elif (len(times) % 16 == 0 or times[-1] > 1e-3) and sum(times) > seconds:
            break
    return answers, statistics.fmean(times)


def fastest(work, repeats=5, seconds=3.0):
    """The result, and the least time of a few runs."""
    times = []
    while len(times) < repeats and sum(times) < seconds:
        result, taken = timed(work)
        times.append(taken)
    return result, min(times)


def _child(pipe, function, arguments):
    warnings.simplefilter("ignore")
    try:
        result = function(*arguments)
        result["memory"] = _peak_memory()
    except MemoryError:
        result = {"failed": "out of memory"}
    except TooExpensive:
        result = {"failed": "TooExpensive"}
    except Exception as error:
        result = {"failed": f"{type(error).__name__}: {error}"[:80]}
    pipe.send(result)


def _peak_memory():
    status = Path("/proc/self/status")
    if status.exists():  # Linux's ru_maxrss starts from the parent's.
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def isolated(function, *arguments, limit=90):
    """The dict that the function returns, with the peak "memory"; or one that says why it "failed"."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_child, args=(theirs, function, arguments))
    process.start()
    watched, deadline = psutil.Process(process.pid), time.monotonic() + limit
    try:
        while not ours.poll(0.25):
            if not process.is_alive():
                return {"failed": "crashed"}
            if time.monotonic() > deadline:
                return {"failed": f"over {limit} s"}
            if watched.memory_info().rss > MEMORY_LIMIT:
                return {"failed": f"over {MEMORY_LIMIT / 1e9:.0f} GB"}
        return ours.recv()
    finally:
        with suppress(psutil.NoSuchProcess):
            for worker in watched.children(recursive=True):  # Some peers start pools.
                worker.kill()
        process.kill()
        process.join()


def best_of(results):
    """The fastest result that has not failed, or else the first failure."""
    return min(results, key=lambda result: result.get("time", math.inf))


def ratio(ours, peer, tolerance=1e-8):
    """How many times faster we are. A peer that gives other answers is marked as failed."""
    if "failed" in ours or "failed" in peer:
        return None
    for mine, theirs in zip(ours["answers"], peer["answers"], strict=True):
        if not np.allclose(mine, theirs, rtol=0, atol=tolerance):
            peer["failed"] = f"answers differ by {np.abs(np.subtract(mine, theirs)).max():.0e}"
            return None
    return peer["time"] / ours["time"]


def duration(seconds):
    for unit, scale in (("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def cell(result, key="time"):
    if "failed" in result:
        return result["failed"] if key == "time" else ""
    return f"{result[key] / 1e6:,.0f} MB" if key == "memory" else duration(result[key])


def times(value):
    return "" if value is None else f"{value:,.0f}x" if value >= 20 else f"{value:.1f}x"


class Table:
    """Prints a Markdown table a row at a time, and keeps the ratios."""

    def __init__(self, title, *columns):
        self.ratios = {}
        print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}", flush=True)

    def row(self, name, value, *cells):
        if value is not None:
            self.ratios[name] = value
        print(f"| {' | '.join([name, *cells])} |", flush=True)

    def close(self):
        if self.ratios:
            mean = statistics.geometric_mean(self.ratios.values())
            least = min(self.ratios, key=self.ratios.get)
            print(f"\nGeometric mean {times(mean)}; least {times(self.ratios[least])}, on {least}.", flush=True)
        return self.ratios
