"""A directed acyclic graph, in the forms that users give one."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import Any

from sepset.errors import InputError
from sepset.model.base import Model, check_model
from sepset.model.bayesnet import BayesNet
from sepset.model.dag import parents_first
from sepset.model.labels import Labels, as_label
from sepset.model.mistakes import no_arrows, way_to_model
from sepset.typing import Label


def edges_of(pairs: Any, what: str) -> list[tuple[Label, Label]]:
    edges = []
    for pair in pairs if isinstance(pairs, Iterable) and not isinstance(pairs, str) else [pairs]:
        if type(pair) is tuple and len(pair) == 2 and type(pair[0]) is str and type(pair[1]) is str:
            edges.append(pair)
            continue
        if isinstance(pair, str | Set | Mapping) or not hasattr(pair, "__len__") or len(pair) != 2:
            raise InputError(f"{what} must be a list of pairs of variables, and {pair!r:.80} is not a pair")
        first, second = (as_label(name, "a variable's name") for name in pair)
        edges.append((first, second))
    return edges


def structure_of(structure: Any, also: Iterable[Any] = ()) -> tuple[Labels, list[list[int]]]:
    """The variables and each one's parents, from edges, a DiGraph or a BayesNet. `also` may add variables."""
    nodes: Iterable[Any] = ()
    titles: Mapping[int, str] = {}
    if isinstance(structure, Model):
        check_model(structure)
    if isinstance(structure, BayesNet):
        nodes, titles = structure.variables, structure.data.names.titles
        structure = [(p, v) for v, above in structure.parents.items() for p in above]
    elif hasattr(structure, "is_directed"):
        if not structure.is_directed():
            raise InputError("the structure must be a directed graph")
        nodes = [as_label(node, "a variable's name") for node in structure]
        structure = list(structure.in_edges())
    elif isinstance(structure, Model) or way_to_model(structure):
        raise no_arrows("a structure, which is a list of pairs, a directed graph or a BayesNet", structure)
    edges = edges_of(structure, "the structure")
    known = Labels(tuple(dict.fromkeys([*nodes, *(name for edge in edges for name in edge)])), titles)
    names = Labels((*known.labels, *dict.fromkeys(name for name in also if not known.matches(name))), titles)
    parents: list[list[int]] = [[] for _ in names.labels]
    for parent, child in dict.fromkeys(edges):
        parents[names.exact[child]].append(names.exact[parent])
    parents_first([[*above, v] for v, above in enumerate(parents)], names)
    return names, parents
