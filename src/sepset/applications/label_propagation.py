"""Label propagation on a graph."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import as_weights, starts

if TYPE_CHECKING:
    import networkx as nx


def propagate_labels(
    graph: nx.Graph | Iterable[Sequence[Hashable]], labels: Mapping[Any, Any], weight: str | None = "weight"
) -> dict[Any, Any]:
    """Spread labels over a graph: each node takes the one with the most weight among its neighbours.

    Parameters
    ----------
    graph : networkx.Graph or list
        A graph, or its edges as `(a, b)` or `(a, b, weight)`. Directions are ignored.
    labels : mapping
        The labels of some nodes, which never change.
    weight : str or None, default "weight"
        The attribute of a networkx graph's edges that holds their weights. With None, each weighs 1.

    Returns
    -------
    dict
        Each node's label, or None if no label reaches it.

    Raises
    ------
    InputError
        If a labelled node is not in the graph, or a weight is negative.

    Examples
    --------
    >>> import sepset
    >>> sepset.propagate_labels([("a", "b", 2), ("b", "c", 1)], {"a": "red", "c": "blue"})
    {'a': 'red', 'b': 'red', 'c': 'blue'}
    """
    from sepset.engines.propagation.votes import Adjacency, spread_labels

    if not hasattr(labels, "items"):
        raise InputError(f"labels must map some nodes to their labels, not {labels!r:.80}")
    view = getattr(graph, "edges", None)
    if view is not None and weight not in ("weight", None) and not any(weight in data for *_, data in view(data=True)):
        raise InputError(f"no edge of the graph has the attribute {weight!r}")
    try:
        edges = list(graph if view is None else view(data=weight, default=1) if weight else view())
        nodes = {node: i for i, node in enumerate(() if view is None else graph)}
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
    first = starts(np.bincount(sources[arcs], minlength=len(nodes)))
    spread_labels(Adjacency(first, targets[arcs], weights[arcs]), found, len(kinds))
    named = [*kinds, None]
    return {node: named[label] for node, label in zip(nodes, found.tolist())}
