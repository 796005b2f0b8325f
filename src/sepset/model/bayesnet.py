"""Bayesian networks."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product

import numpy as np

from sepset.errors import InputError, counted
from sepset.model.arrays import Floats, starts
from sepset.model.base import wrapped
from sepset.model.dag import BadNode
from sepset.model.data import NetworkData
from sepset.model.directed import DirectedModel
from sepset.model.factorgraph import FactorGraph, graph_of
from sepset.model.labels import Labels
from sepset.model.mistakes import CUT_GAUSSIANS
from sepset.model.nodes.assembly import assemble, assembled
from sepset.model.nodes.base import Bound, Node
from sepset.model.nodes.cpt import describe_bad_row, normalise_rows
from sepset.model.nodes.decisions import Decision, Utility
from sepset.typing import States


class BayesNet(DirectedModel):
    """A directed acyclic graph with a conditional distribution for each variable.

    Parameters
    ----------
    nodes : list of CPT, Deterministic, NoisyOr, NoisyMax or Gaussian
        One for each variable, in any order.
    states : list or mapping, optional
        One list of labels for all discrete variables, or a mapping from variable to list or to Intervals. By default
        they are a labelled table's own, or else numbered from 0.

    Raises
    ------
    InputError
        If there is a cycle, a parent is never defined, a table does not fit its variables' states, or a discrete
        variable has a Gaussian parent.

    Examples
    --------
    >>> import sepset
    >>> rain = sepset.CPT("rain", [0.2, 0.8])
    >>> wet = sepset.CPT("wet", {"yes": [0.9, 0.1], "no": [0.1, 0.9]}, parents="rain")
    >>> net = sepset.BayesNet([rain, wet], states=["yes", "no"])
    >>> sepset.infer(net, {"wet": "yes"}).marginal("rain")
    P(rain) = {'yes': 0.692308, 'no': 0.307692}
    """

    def __init__(self, nodes: Iterable[Node], states: States | None = None) -> None:
        nodes = list(nodes) if isinstance(nodes, Iterable) else [nodes]
        self._check_new(nodes)
        self.data = assembled(nodes, states)

    def __repr__(self) -> str:
        arcs = len(self.data.packed.graph.variables) - len(self.data.names)
        return f"<BayesNet: {counted(len(self.data.names), 'variable')}, {counted(arcs, 'arc')}>"

    def _check_new(self, nodes: Sequence[Node]) -> None:
        for node in nodes:
            if isinstance(node, Decision | Utility):
                raise InputError(f"a BayesNet cannot hold {node!r:.80}; an InfluenceDiagram can")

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
        self.data.require_discrete("a factor graph", CUT_GAUSSIANS)
        graph = graph_of(self.data.names, self.data.states, self.data.tabulated())
        return wrapped(FactorGraph, graph.data.with_notes(self.data.notes))


def network_of(
    names: Labels,
    states: Sequence[Labels],
    scopes: Sequence[Sequence[int]],
    tables: Sequence[Bound],
    nodes: Mapping[int, Node],
    deterministic: Iterable[int] = (),
) -> BayesNet:
    """A network from its parts by position, with every row checked at once.

    Scope v is the parents of variable v, and then v. Each of `nodes` takes the place of that variable's table.
    """
    data = assemble(names, states, scopes, tables, nodes, deterministic)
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
    return wrapped(BayesNet, net.changed(packed=net.packed._replace(values=values), cache={}))
