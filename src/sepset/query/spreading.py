"""Label propagation on a graph."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import as_weights, starts


def propagate_labels(graph: Any, labels: Mapping[Any, Any], weight: str | None = "weight") -> dict[Any, Any]:
    """A label for each node, from those given for some: the one with the most weight among its neighbours.

    `graph` is a networkx graph, or a list of edges `(a, b)` or `(a, b, weight)`; directions are ignored.
    Given labels never change. A node that none of them reaches gets None.
    """
    from sepset.engines.propagation.votes import spread_labels

    if not hasattr(labels, "items"):
        raise InputError(f"labels must map some nodes to their labels, not {labels!r:.80}")
    whole = hasattr(graph, "edges")
    if whole and weight not in ("weight", None) and not any(weight in data for *_, data in graph.edges(data=True)):
        raise InputError(f"no edge of the graph has the attribute {weight!r}")
    try:
        edges = list((graph.edges(data=weight, default=1) if weight else graph.edges()) if whole else graph)
        nodes = {node: i for i, node in enumerate(graph if whole else ())}
        ends = [nodes.setdefault(edge[i], len(nodes)) for edge in edges if len(edge) in (2, 3) for i in (0, 1)]
    except TypeError:
        ends = None
    if ends is None or len(ends) < 2 * len(edges) or hasattr(graph, "columns") or isinstance(graph, dict):
        raise InputError("graph must be a networkx graph, or a list of edges (a, b) or (a, b, weight)")
    weights = np.repeat(as_weights([edge[2] if len(edge) > 2 else 1 for edge in edges] or [0], "the weights"), 2)
    found, kinds = np.full(len(nodes), -1), dict[Any, int]()
    for node, label in labels.items():
        if node not in nodes:
            raise InputError(f"{node!r} has a label, but is not in the graph")
        if label is not None and label == label:
            found[nodes[node]] = kinds.setdefault(label, len(kinds))
    sources = np.array(ends, np.int64)
    targets = sources.reshape(-1, 2)[:, ::-1].ravel()
    arcs = np.flatnonzero((sources != targets) & (weights[: len(sources)] > 0))
    arcs = arcs[np.argsort(sources[arcs], kind="stable")]
    spread_labels(
        starts(np.bincount(sources[arcs], minlength=len(nodes))), targets[arcs], weights[arcs], found, len(kinds)
    )
    named = [*kinds, None]
    return {node: named[label] for node, label in zip(nodes, found.tolist())}
