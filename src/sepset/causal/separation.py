"""Which variables a graph makes independent."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Set
from typing import TYPE_CHECKING, Any, NamedTuple

from sepset.errors import InputError
from sepset.model.base import Model, check_model
from sepset.model.dag import reach
from sepset.model.data import ModelData, per_model
from sepset.model.labels import Labels, as_label, one_or_many
from sepset.model.structure import structure_of
from sepset.typing import Label, Names, Pairs

if TYPE_CHECKING:
    import networkx as nx

type Adjacency = Mapping[Any, Iterable[Any]]


def inverted(parents: Adjacency) -> dict[Any, list[Any]]:
    children: dict[Any, list[Any]] = {node: [] for node in parents}
    for node, above in parents.items():
        for parent in above:
            children[parent].append(node)
    return children


def connected(parents: Adjacency, children: Adjacency, x: Iterable[Any], y: set[Any], given: set[Any]) -> bool:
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


def approach(
    parents: Adjacency, children: Adjacency, start: Iterable[Any], within: set[Any], stops: Set[Any]
) -> set[Any]:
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


class _Arcs(NamedTuple):
    """Parents and children, by position. A factor of an undirected model is a hidden parent of its variables."""

    names: Labels
    directed: bool
    parents: Adjacency
    children: Adjacency


def _from_scopes(names: Labels, directed: bool, scopes: list[list[int]]) -> _Arcs:
    if directed:
        parents = {v: scope[:-1] for v, scope in enumerate(scopes)}
    else:
        parents = inverted({v: [] for v in range(len(names))} | dict(enumerate(scopes, len(names))))
    return _Arcs(names, directed, parents, inverted(parents))


@per_model
def _of_model(model: ModelData) -> _Arcs:
    graph = model.packed.graph
    return _from_scopes(model.names, model.directed, [graph.scope(f) for f in range(len(graph.start) - 1)])


def _arcs(model: Any) -> _Arcs:
    if isinstance(model, Model | str | dict) or not isinstance(model, Iterable):
        return _of_model(check_model(model, diagrams=True))
    if hasattr(model, "is_directed") and not model.is_directed():
        names = Labels(tuple(as_label(node, "a variable's name") for node in model))
        return _from_scopes(names, False, [[names.exact[u], names.exact[v]] for u, v in model.edges()])  # type: ignore[attr-defined]
    names, parents = structure_of(model)
    return _from_scopes(names, True, [[*above, v] for v, above in enumerate(parents)])


def d_separated(model: Model | nx.Graph | Pairs, x: Names, y: Names, given: Names = ()) -> bool:
    """Test whether the graph makes some variables independent of others.

    In an undirected model it is plain separation: every path from x to y passes through what is given.

    Parameters
    ----------
    model : Model, networkx graph or list of pairs
        A BayesNet, a FactorGraph or a Chain; a DiGraph or a Graph; or arrows, as pairs (parent, child).
    x, y : str, int or list
        The two sets of variables.
    given : str, int or list, optional
        The variables that are observed.

    Returns
    -------
    bool
        True if x and y are independent whatever the tables hold.

    Raises
    ------
    InputError
        If a variable is unknown, or in more than one of the sets.

    Examples
    --------
    >>> import sepset
    >>> asia = sepset.example("asia")
    >>> sepset.d_separated(asia, "tub", "lung"), sepset.d_separated(asia, "tub", "lung", given="xray")
    (True, False)
    >>> sepset.d_separated([("a", "b"), ("b", "c")], "a", "c", given="b")
    True
    """
    names, directed, parents, children = _arcs(model)
    first, second, known = ({names.variable(name) for name in one_or_many(each)} for each in (x, y, given))
    if shared := (first & second) | (known & (first | second)):
        raise InputError(f"{names.labels[min(shared)]!r} is in more than one of x, y and given")
    if directed:
        return not connected(parents, children, first, second, known)
    return second.isdisjoint(reach({v: () if v in known else [*parents[v], *children[v]] for v in parents}, first))


def markov_blanket(model: Model | nx.Graph | Pairs, variable: Label) -> set[Label]:
    """Find the variables that shield one from all the rest.

    Parameters
    ----------
    model : Model, networkx graph or list of pairs
        A BayesNet, a FactorGraph or a Chain; a DiGraph or a Graph; or arrows, as pairs (parent, child).
    variable : str or int
        The variable's name.

    Returns
    -------
    set
        Those that share a factor with it: in a network, its parents, its children and their other parents.

    Raises
    ------
    InputError
        If there is no such variable.

    Examples
    --------
    >>> import sepset
    >>> sorted(sepset.markov_blanket(sepset.example("asia"), "lung"))
    ['either', 'smoke', 'tub']
    """
    names, directed, parents, children = _arcs(model)
    v = names.variable(variable)
    if directed:
        near = {u for child in (v, *children[v]) for u in (child, *parents[child])}
    else:
        near = {u for factor in parents[v] for u in children[factor]}
    return {names.labels[u] for u in near - {v}}
