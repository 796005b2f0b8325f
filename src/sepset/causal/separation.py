"""Which variables a graph makes independent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any, TypeAlias

from sepset.errors import InputError
from sepset.model.base import Model, check_model
from sepset.model.labels import Label, one_or_many

Links: TypeAlias = Mapping[Any, Iterable[Any]]


def inverted(parents: Links) -> dict[Any, list[Any]]:
    children: dict[Any, list[Any]] = {node: [] for node in parents}
    for node, above in parents.items():
        for parent in above:
            children[parent].append(node)
    return children


def reach(links: Links, seeds: Iterable[Any]) -> set[Any]:
    """The seeds, and all that the links lead to from them."""
    found = set(seeds)
    pending = list(found)
    while pending:
        new = set(links[pending.pop()]) - found
        found |= new
        pending += new
    return found


def connected(parents: Links, children: Links, x: Iterable[Any], y: set[Any], given: set[Any]) -> bool:
    """Whether some path is open, by Bayes ball (Shachter, 1998). It bounces back up from what is given."""
    went_up, went_down = set[Any](), set[Any]()
    pending = [(node, True) for node in x]
    while pending:
        node, from_child = pending.pop()
        if node in y:
            return True
        if from_child != (node in given) and node not in went_up:
            went_up.add(node)
            pending += [(parent, True) for parent in parents[node]]
        if node not in given and node not in went_down:
            went_down.add(node)
            pending += [(child, False) for child in children[node]]
    return False


def approach(parents: Links, children: Links, start: Iterable[Any], within: set[Any], stops: Set[Any]) -> set[Any]:
    """What can be reached in the moral graph of `within`, an ancestral set, without going on from any of `stops`."""
    found, families = set(start), set[Any]()
    pending = list(found)
    while pending:
        node = pending.pop()
        for child in (node, *children[node]):
            if child in within and child not in families:
                families.add(child)
                new = {child, *parents[child]} - found
                found |= new
                pending += new - stops
    return found


def _arcs(model: Model) -> tuple[Links, Links]:
    """Parents and children, by position. A factor of an undirected model is a hidden parent of its variables."""
    check_model(model)
    if "arcs" not in model._prepared:
        graph, n = model._packed.graph, len(model._names)
        scopes = [graph.scope(f) for f in range(len(graph.start) - 1)]
        if model._directed:
            parents = {v: scope[:-1] for v, scope in enumerate(scopes)}
        else:
            parents = inverted({v: [] for v in range(n)} | {n + f: scope for f, scope in enumerate(scopes)})
        model._prepared["arcs"] = parents, inverted(parents)
    arcs: tuple[Links, Links] = model._prepared["arcs"]
    return arcs


def d_separated(model: Model, x: Any, y: Any, given: Any = ()) -> bool:
    """Whether the graph makes x independent of y, given some others. Each is a variable or a collection of them.

    In an undirected model it is plain separation: every path from x to y passes through what is given.
    """
    parents, children = _arcs(model)
    first, second, known = ({model._names.variable(name) for name in one_or_many(names)} for names in (x, y, given))
    if shared := (first & second) | (known & (first | second)):
        raise InputError(f"{model.variables[min(shared)]!r} is in more than one of x, y and given")
    if model._directed:
        return not connected(parents, children, first, second, known)
    return second.isdisjoint(reach({v: () if v in known else [*parents[v], *children[v]] for v in parents}, first))


def markov_blanket(model: Model, variable: Any) -> set[Label]:
    """The variables that share a factor with it: in a network, its parents, its children and their parents."""
    parents, children = _arcs(model)
    v = model._names.variable(variable)
    factors = [v, *children[v]] if model._directed else [f - len(model._names) for f in parents[v]]
    return {model.variables[u] for f in factors for u in model._packed.graph.scope(f) if u != v}
