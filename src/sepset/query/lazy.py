"""Questions about a Dask frame: the same function on each partition, with the model sent to each worker once."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from sepset.methods.base import Method, check_method
from sepset.model.base import Model
from sepset.runtime.cluster import Broadcast, Cluster


def for_worker(method: Method) -> Method:
    """Dask runs a task on each of a worker's threads, so a task starts none of its own."""
    changes: dict[str, Any] = {"threads": 1, "client": None}
    return replace(method, **{field.name: changes[field.name] for field in fields(method) if field.name in changes})


def cluster_of(method: Method) -> Cluster | None:
    client = getattr(method, "client", None)
    return None if client is None else Cluster.of(client)


def lazily(function: Callable[..., Any], model: Model, frame: Any, method: Method, **options: Any) -> Any:
    check_method(method)
    cluster_of(method)  # It refuses a client that has no workers.
    job = function, model, options | {"method": for_worker(method)}
    # A run on no rows checks the arguments at once, and shows the result's columns.
    meta = _answer(frame._meta, job)
    return frame.map_partitions(_on_partition, Broadcast(job).delayed(), meta=meta, enforce_metadata=False)


def _on_partition(partition: Any, broadcast: Broadcast) -> Any:
    return _answer(partition, broadcast.open())


def _answer(partition: Any, job: tuple[Callable[..., Any], Model, dict[str, Any]]) -> Any:
    import pandas as pd

    function, model, options = job
    result = function(model, partition, **options)
    if not isinstance(result, pd.DataFrame):
        return pd.Series(result, partition.index, name="log_probability")
    # A completed column keeps its partition's own categories where they suffice, but Dask must be able to join them.
    for name in set(result.attrs["used"]) & set(result.select_dtypes("category")):
        result[name] = result[name].cat.rename_categories(result[name].cat.categories.tolist())
    return result
