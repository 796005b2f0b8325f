"""A model's structure as a networkx graph."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations

import networkx as nx

from sepset.errors import InputError
from sepset.typing import Label


def graph_view(
    variables: Sequence[Label], scopes: Iterable[Sequence[Label]], view: str | None, *, directed: bool
) -> nx.Graph:
    views = ["directed", "moral", "factor"] if directed else ["moral", "factor"]
    view = views[0] if view is None else view
    if view not in views:
        raise InputError(f"this model has no view {view!r}; choose from {', '.join(map(repr, views))}")
    graph = nx.DiGraph() if view == "directed" else nx.Graph()
    graph.add_nodes_from(variables, **({"bipartite": 0} if view == "factor" else {}))
    for index, scope in enumerate(scopes):
        if view == "directed":
            graph.add_edges_from((parent, scope[-1]) for parent in scope[:-1])
        elif view == "moral":
            graph.add_edges_from(combinations(scope, 2))
        else:
            graph.add_node(("factor", index), bipartite=1)
            graph.add_edges_from((("factor", index), variable) for variable in scope)
    return graph
