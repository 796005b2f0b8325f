"""How much memory the process may use, and sizes as people write them."""

from __future__ import annotations

import os
import re
import sys
from contextlib import suppress
from functools import cache
from numbers import Real
from pathlib import Path
from typing import Any

from sepset.errors import InputError

_UNITS = ["B", "kB", "MB", "GB", "TB", "PB", "EB"]
_SIZE = re.compile(r"\s*(\d+\.?\d*|\.\d+)\s*(?:([kmgtpe])(i?))?b?\s*", re.IGNORECASE)


def parse_bytes(size: Any, what: str) -> int:
    """A number of bytes, or text such as "2GB" (powers of 1,000) or "512MiB" (powers of 1,024)."""
    count = size
    if isinstance(size, str) and (found := _SIZE.fullmatch(size)):
        power = "kmgtpe".index(found[2].lower()) + 1 if found[2] else 0
        count = float(found[1]) * (1024 if found[3] else 1000) ** power
    if isinstance(count, bool) or not isinstance(count, Real) or not float(count) >= 1:
        raise InputError(f'{what} must be a positive number of bytes or text such as "2GB", not {size!r}')
    return int(min(float(count), 2.0**62))


def format_bytes(count: float) -> str:
    for unit in _UNITS:
        if count < 999.5:
            return f"{count:.3g} {unit}"
        count /= 1000
    return f"{count * 1000.0 ** len(_UNITS):.1e} bytes"


@cache
def default_budget() -> int:
    """Half of what the process may use: the least of physical memory and any limit set on it.

    Free memory is not consulted, since plans, and with them samples, must not depend on the moment.
    """
    if sys.platform == "win32":
        import psutil

        return int(psutil.virtual_memory().total) // 2
    import resource

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), *_container_limits()]
    soft = [resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA)]
    return min(limits + [limit for limit in soft if limit != resource.RLIM_INFINITY]) // 2


def _container_limits() -> list[int]:
    """The memory limits of this process's control groups and their ancestors, on Linux."""
    limits = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controller, group = line.split(":", 2)
            if controller in ("", "memory"):
                name = "memory.limit_in_bytes" if controller else "memory.max"
                own = Path(group.lstrip("/"))
                for folder in (own, *own.parents):
                    with suppress(OSError, ValueError):
                        limits.append(int(Path("/sys/fs/cgroup", controller, folder, name).read_text()))
    return limits
