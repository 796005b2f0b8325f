"""The same work on many resamples of a table: on this machine's cores, or on a cluster's."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from typing import Any

from sepset.errors import InputError
from sepset.model.labels import Labels
from sepset.options import thread_count
from sepset.runtime.cluster import Cluster, is_client
from sepset.runtime.progress import progress, report, reporting, reporting_as
from sepset.runtime.threads import each


def for_each[T](
    stage: str, work: Callable[[Any, Any], T], shared: Any, items: Sequence[Any], threads: int | None, client: Any
) -> list[T]:
    """`work(shared, item)` for each item, which should keep to one thread. For a cluster, all three must pickle."""
    if client is not None and not is_client(client):
        raise InputError(f"client must be a dask.distributed.Client, not {client!r:.80}")
    results = dict[int, T]()
    with progress():
        if client is not None:
            cluster = Cluster.of(client)
            with closing(cluster.map(work, shared, items, 2 * cluster.threads)) as found:
                return list(reporting(stage, found, len(items)))

        def run(i: int) -> None:
            results[i] = work(shared, items[i])
            report(stage, len(results) / len(items))

        with reporting_as(stage, lambda: len(results) / len(items)):
            each(run, range(len(items)), thread_count(threads))
    return [results[i] for i in range(len(items))]


def options_of(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters) - {"frame"}


def check_options(options: Mapping[str, Any], known: Collection[str], what: str) -> None:
    for name in (name for name in options if name not in known):
        near = "".join(f"; did you mean {each!r}?" for each in Labels(tuple(sorted(known))).nearest(name)[:1])
        raise InputError(f"{what} has no option {name!r}{near}")
