"""Influence diagrams."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, Self

from sepset.errors import InputError, counted
from sepset.model.arrays import Floats
from sepset.model.base import wrapped
from sepset.model.data import NetworkData
from sepset.model.directed import DirectedModel
from sepset.model.labels import Labels, numbered
from sepset.model.nodes.assembly import assembled
from sepset.model.nodes.base import Node
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.decisions import Choice, Decision, Payoffs, Utility, child_of_utility
from sepset.typing import Label, States


class InfluenceDiagram(DirectedModel):
    """A Bayesian network with decisions and utilities, for `decide`.

    Parameters
    ----------
    nodes : list of CPT, Deterministic, NoisyOr, NoisyMax, Decision or Utility
        One for each variable, in any order.
    states : list or mapping, optional
        As for a BayesNet. A decision's states are its options, and a utility has none.
    recall : bool, default True
        Whether each decision also knows all the earlier ones, and what they knew. The arcs must then put the decisions
        in one order. Otherwise each knows its parents alone, as in a LIMID.

    Raises
    ------
    InputError
        As a BayesNet would; or if a utility has a child, a node is Gaussian, or recall finds decisions unordered.

    Examples
    --------
    >>> import sepset
    >>> rain, take = sepset.CPT("rain", [0.3, 0.7]), sepset.Decision("umbrella")
    >>> comfort = sepset.Utility("comfort", [[70, 60], [0, 100]], parents=["umbrella", "rain"])
    >>> sepset.InfluenceDiagram([rain, take, comfort], states=["yes", "no"])
    <InfluenceDiagram: 1 chance variable, 1 decision, 1 utility>
    """

    def __init__(self, nodes: Iterable[Node], states: States | None = None, recall: bool = True) -> None:
        nodes = list(nodes) if isinstance(nodes, Iterable) else [nodes]
        _refuse_children(nodes, ())
        self.data = checked_diagram(assembled(nodes, states, _options_in(nodes)), recall)

    def __repr__(self) -> str:
        decisions, utilities = len(self.decisions), len(self.utilities)
        chance = counted(len(self.variables) - decisions - utilities, "chance variable")
        size = (
            f"{chance}, {counted(decisions, 'decision')}, {utilities:,} {'utility' if utilities == 1 else 'utilities'}"
        )
        return f"<InfluenceDiagram: {size}{'' if self.recall else ', without recall'}>"

    @property
    def recall(self) -> bool:
        """Whether each decision knows all the earlier ones, and what they knew."""
        return bool(self.data.recall)

    @property
    def decisions(self) -> tuple[Label, ...]:
        """The decisions' names, each after any that it depends on."""
        return tuple(self.variables[v] for v in decisions_of(self.data))

    @property
    def utilities(self) -> tuple[Label, ...]:
        """The utilities' names. They are among the `variables`, and have no states."""
        return tuple(self.variables[v] for v in utilities_of(self.data))

    def _edited(self, data: NetworkData) -> Self:
        return wrapped(type(self), checked_diagram(data, self.recall))

    def _check_new(self, nodes: Sequence[Node]) -> None:
        _refuse_children(nodes, self.utilities)


def decisions_of(data: NetworkData) -> list[int]:
    """Each after its ancestors."""
    return [v for v in data.parents_first() if isinstance(data.compact.get(v), Choice)]


def utilities_of(data: NetworkData) -> dict[int, Floats]:
    return {v: node.values for v, node in sorted(data.compact.items()) if isinstance(node, Payoffs)}


def checked_diagram(data: NetworkData, recall: object) -> NetworkData:
    """The data as that of a diagram, with or without recall."""
    if not isinstance(recall, bool):
        raise InputError(f"recall must be True or False, not {recall!r:.80}")
    data.require_discrete("an influence diagram", "cut it into Intervals")
    if recall:
        _check_order(data)
    return data.changed(recall=recall)


def _check_order(data: NetworkData) -> None:
    """Each decision must descend from the one before it."""
    decisions, latest = decisions_of(data), [-1] * len(data.names)
    ranks = {v: rank for rank, v in enumerate(decisions)}
    for v in data.parents_first():
        latest[v] = max((ranks.get(parent, latest[parent]) for parent in data.parents(v)), default=-1)
    for before, after in (pair for pair in pairwise(decisions) if latest[pair[1]] != ranks[pair[0]]):
        raise InputError(
            f"the decisions {data.variables[before]!r} and {data.variables[after]!r} have no order. Make the earlier"
            " one a parent of the later; or if each is to know only its own parents, pass recall=False"
        )


def recalled(data: NetworkData) -> Mapping[int, list[int]]:
    """For each decision that has any, what it knows by recall alone."""
    known, found = dict[int, None](), {}
    for v in decisions_of(data):
        parents = dict.fromkeys(data.parents(v))
        if more := [u for u in known if u not in parents]:
            found[v] = more
        known |= {**parents, v: None}
    return found


def with_recall_as_arcs(diagram: InfluenceDiagram) -> InfluenceDiagram:
    """The same diagram, in which all that a decision knows is among its parents."""
    data, names = diagram.data, diagram.variables
    known = {v: [names[u] for u in (*data.parents(v), *more)] for v, more in recalled(data).items() if diagram.recall}
    return diagram.replace(*(Decision(names[v], parents) for v, parents in known.items())) if known else diagram


def _refuse_children(nodes: Sequence[Any], utilities: Iterable[Label]) -> None:
    nodes = [node for node in nodes if isinstance(node, Node)]
    names = {*utilities} - {node.variable for node in nodes} | {n.variable for n in nodes if isinstance(n, Utility)}
    for node in nodes:
        for parent in names.intersection(node._all_parents()):
            raise child_of_utility(node.variable, parent)


def _options_in(nodes: Sequence[Any]) -> dict[Label, Labels]:
    """The decisions' states as their children's tables show them: by label if any has labels, or else by number."""
    decisions, found = {node.variable for node in nodes if isinstance(node, Decision)}, dict[Label, Labels]()
    for node in nodes:
        table = node._table if isinstance(node, Utility) else node._labelled if isinstance(node, CPT) else None
        shape = table.values.shape if table else node._shape if isinstance(node, CPT) and not node._keys else ()
        for axis, (parent, size) in enumerate(zip(node.parents, shape) if shape else ()):
            if parent in decisions and found.setdefault(parent, numbered(size)) is numbered(size):
                found[parent] = (table and table.states_along(axis)) or found[parent]
    return found
