"""Bayesian networks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product

import numpy as np

from sepset.errors import InputError, counted
from sepset.model.arrays import Floats, starts
from sepset.model.base import ByVariable, Model, wrapped
from sepset.model.dag import BadNode, parents_first
from sepset.model.data import NetworkData
from sepset.model.factorgraph import FactorGraph, graph_of
from sepset.model.labels import Labels, assign_states
from sepset.model.nodes.base import Node
from sepset.model.nodes.cpt import CPT, describe_bad_row, normalise_rows
from sepset.model.packed import pack
from sepset.typing import Label, States


class BayesNet(Model):
    """A directed acyclic graph with a conditional distribution for each variable.

    Parameters
    ----------
    nodes : list of CPT, NoisyOr or NoisyMax
        One for each variable, in any order.
    states : list or mapping, optional
        One list of labels for all variables, or a mapping from variable to list. By default they are a labelled table's
        own, or else numbered from 0.

    Raises
    ------
    InputError
        If there is a cycle, a parent is never defined, or a table does not fit its variables' states.

    Examples
    --------
    >>> import sepset
    >>> rain = sepset.CPT("rain", [0.2, 0.8])
    >>> wet = sepset.CPT("wet", {"yes": [0.9, 0.1], "no": [0.1, 0.9]}, parents="rain")
    >>> net = sepset.BayesNet([rain, wet], states=["yes", "no"])
    >>> sepset.infer(net, {"wet": "yes"}).marginal("rain")
    P(rain) = {'yes': 0.692308, 'no': 0.307692}
    """

    data: NetworkData

    def __init__(self, nodes: Iterable[Node], states: States | None = None) -> None:
        nodes = list(nodes) if isinstance(nodes, Iterable) else [nodes]
        names = _names_of(nodes)
        labels = [_checked_states(node, declared) for node, declared in zip(nodes, assign_states(names, states))]
        scopes = [[*_parents_of(node, names), child] for child, node in enumerate(nodes)]
        self.data = _assemble(names, labels, scopes, [np.empty(0)] * len(nodes), dict(enumerate(nodes)))

    def __repr__(self) -> str:
        arcs = len(self.data.packed.graph.variables) - len(self.data.names)
        return f"<BayesNet: {counted(len(self.data.names), 'variable')}, {counted(arcs, 'arc')}>"

    @property
    def parents(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's parents, in the order of its table's axes."""
        return ByVariable(self.data.names, self._parents_at)

    def _parents_at(self, variable: int) -> tuple[Label, ...]:
        return tuple(self.variables[parent] for parent in self.data.parents(variable))

    def cpt(self, variable: Label) -> CPT:
        """Give a variable's conditional probability table. A noisy node's is worked out in full.

        Parameters
        ----------
        variable : str or int
            The variable's name.

        Returns
        -------
        CPT
            Labelled with the network's states.

        Raises
        ------
        InputError
            If there is no such variable.
        TooExpensive
            If a noisy node's full table is too large.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("asia").cpt("lung").table
        array([[0.1 , 0.9 ],
               [0.01, 0.99]])
        """
        index = self.data.names.variable(variable)
        return CPT._of(self.variables[index], self._parents_at(index), self.data.family(index), self.data.rows(index))

    def node(self, variable: Label) -> Node:
        """Give a variable's node as it was defined, so that a noisy node stays compact.

        Parameters
        ----------
        variable : str or int
            The variable's name.

        Returns
        -------
        CPT, NoisyOr or NoisyMax
            It can be put into another network.

        Raises
        ------
        InputError
            If there is no such variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("asia").node("lung")
        <CPT of 'lung' given ['smoke']>
        """
        compact = self.data.compact.get(self.data.names.variable(variable))
        return compact.node if compact else self.cpt(variable)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters: the last entry of each row follows from the others."""
        sizes = np.diff(self.data.packed.at, append=len(self.data.packed.values))
        in_tables = int((sizes - sizes // self.data.cards).sum())
        return in_tables + sum(node.n_parameters for node in self.data.compact.values())

    def to_factor_graph(self) -> FactorGraph:
        """Give the same distribution with a factor for each table.

        Returns
        -------
        FactorGraph
            With the same variables and states.

        Raises
        ------
        TooExpensive
            If a noisy node's full table is too large.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("asia").to_factor_graph()
        <FactorGraph: 8 variables, 8 factors>
        """
        return graph_of(self.data.names, self.data.states, self.data.tabulated())


def network_of(
    names: Labels,
    states: Sequence[Labels],
    scopes: Sequence[Sequence[int]],
    tables: Sequence[Floats],
    nodes: Mapping[int, Node],
) -> BayesNet:
    """A network from its parts by position, with every row checked at once.

    Scope v is the parents of variable v, and then v. Each of `nodes` takes the place of that variable's table.
    """
    data = _assemble(names, states, scopes, tables, nodes)
    packed = data.packed
    ends, row_starts = np.append(packed.at, len(packed.values)), starts(packed.row_widths())[:-1]
    bad = normalise_rows(packed.values, row_starts) if len(row_starts) else None
    if bad is not None:
        child = int(np.searchsorted(ends, row_starts[bad], side="right")) - 1
        row = int((row_starts[bad] - ends[child]) // data.cards[child])
        key = next(islice(product(*(states[parent].labels for parent in scopes[child][:-1])), row, None))
        raise BadNode(describe_bad_row(names.labels[child], key, data.rows(child)[row]), [child], row)
    return wrapped(BayesNet, data)


def with_values(net: NetworkData, values: Floats) -> BayesNet:
    """The same graph with other tables, whose rows already sum to 1."""
    return wrapped(BayesNet, NetworkData(net.names, net.states, net.packed._replace(values=values), net.compact))


def _assemble(
    names: Labels,
    states: Sequence[Labels],
    scopes: Sequence[Sequence[int]],
    tables: Sequence[Floats],
    nodes: Mapping[int, Node],
) -> NetworkData:
    tables, compact = list(tables), {}
    for v, node in nodes.items():
        bound = node._bind([states[u] for u in scopes[v]])
        if isinstance(bound, np.ndarray):
            tables[v] = bound
        else:
            tables[v], compact[v] = np.empty(0), bound
    parents_first(scopes, names)
    return NetworkData(names, states, pack([len(each.labels) for each in states], scopes, tables), compact)


def _names_of(nodes: Sequence[Node]) -> Labels:
    seen: dict[Label, None] = {}
    for node in nodes:
        if not isinstance(node, Node):
            raise InputError(f"a BayesNet is a list of CPT, NoisyOr and NoisyMax nodes, and {node!r:.80} is not one")
        if node.variable in seen:
            raise InputError(f"the variable {node.variable!r} is defined twice")
        seen[node.variable] = None
    return Labels(tuple(seen))


def _checked_states(node: Node, declared: Labels | None) -> Labels:
    default = node._default_states()
    if declared is not None and len(declared) != len(default):
        raise InputError(f"{node.variable!r} has {len(declared)} states, but its rows have {len(default)} entries")
    return declared or default


def _parents_of(node: Node, names: Labels) -> list[int]:
    try:
        parents = [names.variable(parent) for parent in node.parents]
    except InputError as error:
        raise InputError(f"a parent of {node.variable!r} is never defined: {error}") from None
    if len(set(parents)) < len(parents):
        raise InputError(f"the parents of {node.variable!r} name one variable twice: {list(node.parents)}")
    return parents
