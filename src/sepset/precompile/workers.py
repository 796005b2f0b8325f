"""Compiling on several cores. Numba holds a lock while it compiles, so each core needs a process."""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from queue import SimpleQueue
from typing import Any, NamedTuple

from sepset.errors import SepsetError
from sepset.runtime.jit import Kernel
from sepset.runtime.memory import default_budget
from sepset.runtime.progress import report
from sepset.runtime.threads import each, usable

_BYTES_A_WORKER = 400_000_000
_START = "import sys; sys.path[:] = sys.argv[1:]; from sepset.precompile.workers import serve; serve()"
_DONE = b"compiled\n"


class Job(NamedTuple):
    kernel: Kernel
    signature: tuple[Any, ...]

    @property
    def is_cached(self) -> bool:
        return self.kernel.machine_code.is_cached(self.signature)


def compile_in_workers(jobs: list[Job], processes: int) -> None:
    """The workers leave their results in the cache. However this ends, they end with it."""
    jobs = sorted(jobs, key=lambda job: -job.kernel.seconds_to_compile)  # Short ones last, so that all end together.
    total, done = sum(job.kernel.seconds_to_compile for job in jobs), list[float]()
    count, idle = usable(max(1, min(processes, len(jobs), default_budget() // _BYTES_A_WORKER))), SimpleQueue[Any]()

    def hand_over(job: Job) -> None:
        worker, said = idle.get(), b""
        with suppress(BrokenPipeError):  # If it has ended, its output says why.
            worker.stdin.write(pickle.dumps(job))
        while (line := worker.stdout.readline()) != _DONE:
            said += line
            if not line:
                cause = said.decode(errors="replace").strip() or "its process was stopped, perhaps for want of memory"
                raise SepsetError(f"could not compile {job.kernel.source.name}: {cause}")
        idle.put(worker)
        done.append(job.kernel.seconds_to_compile)
        report("compiling", sum(done) / total)

    with ExitStack() as stack:
        for _ in range(count):
            pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            worker = stack.enter_context(subprocess.Popen([sys.executable, "-c", _START, *sys.path], 0, **pipes))
            stack.callback(worker.kill)
            idle.put(worker)
        report("compiling", 0)
        each(hand_over, jobs, count)


def serve() -> None:
    """A worker. Its input closes when its caller ends, even by being killed, and then it stops at once."""
    jobs = SimpleQueue[Job]()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    while True:
        kernel, signature = jobs.get()
        kernel.machine_code.dispatcher.compile(signature)
        os.write(sys.stdout.fileno(), _DONE)
