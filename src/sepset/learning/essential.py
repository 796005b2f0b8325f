"""Graphs whose edges are only partly directed, and the arrows that follow from others (Meek, 1995)."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import combinations
from typing import TYPE_CHECKING, Any

from sepset.model.structure import structure_of
from sepset.typing import Structure

if TYPE_CHECKING:
    import networkx as nx


class PartlyDirected:
    """Each variable's neighbours are its `parents`, its `children`, or `open` to it."""

    def __init__(self, n: int, edges: Iterable[tuple[int, int]]) -> None:
        self.neighbours, self.parents, self.children = ([set[int]() for _ in range(n)] for _ in range(3))
        for a, b in edges:
            self.neighbours[a].add(b)
            self.neighbours[b].add(a)
        self.open = [set(own) for own in self.neighbours]

    def direct(self, a: int, b: int) -> None:
        self.open[a].discard(b)
        self.open[b].discard(a)
        self.children[a].add(b)
        self.parents[b].add(a)

    def leads(self, a: int, b: int) -> bool:
        """Whether arrows lead from a to b."""
        seen, pending = {a}, [a]
        while pending and b not in seen:
            pending += (new := self.children[pending.pop()] - seen)
            seen |= new
        return b in seen

    def _is_compelled(self, a: int, b: int) -> bool:
        """Whether the other way round would make a cycle or a new collider, at once or a step later."""
        near, above = self.neighbours, self.parents
        between = self.open[a] & above[b]
        return bool(
            above[a] - near[b]
            or self.children[a] & above[b]
            or any(d not in near[c] for c, d in combinations(between, 2))
            or any(above[c] & (self.open[a] - near[b] - {b}) for c in above[b] & near[a])
        )

    def close(self, changed: Iterable[int], doubtful: bool = False) -> None:
        """Adds every arrow that follows. If the arrows so far are `doubtful`, it takes care to make no cycle."""
        pending = dict.fromkeys(changed)
        while pending:
            a, _ = pending.popitem()
            for b in sorted(self.open[a]):
                if self._is_compelled(a, b) and not (doubtful and self.leads(b, a)):
                    self.direct(a, b)
                    pending |= dict.fromkeys(sorted(self.neighbours[a] | self.neighbours[b]))

    def pairs(self) -> list[tuple[int, int]]:
        """Each arrow, and each open edge both ways."""
        return [(a, b) for a, own in enumerate(self.children) for b in sorted(own | self.open[a])]


def equivalence_class(n: int, arcs: list[tuple[int, int]], known: Iterable[tuple[int, int]] = ()) -> PartlyDirected:
    """What all the graphs that are equivalent to these arcs, and that have the `known` ones, agree on."""
    graph, parents = PartlyDirected(n, arcs), [set[int]() for _ in range(n)]
    for a, b in arcs:
        parents[b].add(a)
    for a, b in (*known, *((a, b) for a, b in arcs if len(parents[b] - graph.neighbours[a]) > 1)):
        graph.direct(a, b)
    graph.close(range(n))
    return graph


def essential_graph(graph: Structure) -> nx.DiGraph:
    """Show which arrows of a graph observed data could direct.

    Graphs with the same edges and the same unshielded colliders describe the same independences, and so fit any table
    equally well.

    Parameters
    ----------
    graph : list of pairs, networkx.DiGraph or BayesNet
        It has no cycle.

    Returns
    -------
    networkx.DiGraph
        With each arc that all those graphs share, and both arcs where the direction is open. `draw` shows those as one
        line.

    Raises
    ------
    InputError
        If the graph has a cycle.

    Examples
    --------
    >>> import sepset
    >>> sorted(sepset.essential_graph(sepset.example("sprinkler")).edges)
    [('C', 'R'), ('C', 'S'), ('R', 'C'), ('R', 'W'), ('S', 'C'), ('S', 'W')]
    """
    import networkx as nx

    names, parents = structure_of(graph)
    found = equivalence_class(len(names), [(a, b) for b, own in enumerate(parents) for a in own])
    result = nx.empty_graph(names.labels, nx.DiGraph)
    result.add_edges_from((names.labels[a], names.labels[b]) for a, b in found.pairs())
    given: Any = graph
    if isinstance(given, nx.DiGraph):
        result.add_nodes_from(given.nodes(data=True))
    return result
