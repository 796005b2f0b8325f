"""Compiling every kernel ahead of its use."""

from __future__ import annotations

from typing import Any

from sepset.errors import InputError
from sepset.precompile.tour import tour
from sepset.precompile.workers import Job, compile_in_workers
from sepset.runtime.cache import folders, writable_folder
from sepset.runtime.jit import Kernel, calling_through


def every_job() -> list[Job]:
    """Each kernel with each signature that it can be called with. They are found by running the tour as Python."""
    jobs: dict[Job, None] = {}

    def note(kernel: Kernel, arguments: tuple[Any, ...]) -> Any:
        jobs[Job(kernel, kernel.machine_code.signature(arguments))] = None
        return kernel.run_plain(arguments)

    with calling_through(note):
        tour()
    return list(jobs)


def precompile(processes: int) -> tuple[int, int]:
    """Fills the cache. Returns how many kernels that took, and how many there are."""
    jobs = every_job()
    if missing := [job for job in jobs if not job.is_cached]:
        if writable_folder():
            compile_in_workers(missing, processes)
        if not all(job.is_cached for job in missing):
            places = " or ".join(map(str, folders()))
            raise InputError(f"cannot write the kernels to {places}; set NUMBA_CACHE_DIR to a folder that has room")
    return len(missing), len(jobs)
