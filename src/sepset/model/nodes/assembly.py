"""From nodes, which know names and labels, to a network by position."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import cast

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.dag import parents_first
from sepset.model.data import NetworkData
from sepset.model.labels import Labels
from sepset.model.nodes.base import Bound, Compact, Node, Regression
from sepset.model.nodes.deterministic import Deterministic
from sepset.model.packed import pack
from sepset.model.states import REAL, assign_states
from sepset.typing import Label, States

_ONE = np.ones(1)


def names_of(nodes: Sequence[Node]) -> Labels:
    seen: dict[Label, None] = {}
    for node in nodes:
        if not isinstance(node, Node):
            raise InputError(
                f"a BayesNet is made of CPT, Deterministic, NoisyOr, NoisyMax and Gaussian nodes,"
                f" and {node!r:.80} is not one"
            )
        if node.variable in seen:
            raise InputError(f"the variable {node.variable!r} is defined twice")
        seen[node.variable] = None
    return Labels(tuple(seen))


def parents_of(node: Node, names: Labels) -> list[int]:
    try:
        parents = [names.variable(parent) for parent in node._all_parents()]
    except InputError as error:
        if any(hasattr(parent, "steps") for parent in node._all_parents()):
            raise InputError(f"{node.variable!r} has a Lag as a parent, which only a DynamicNet can have") from None
        raise InputError(f"a parent of {node.variable!r} is never defined: {error}") from None
    if len(set(parents)) < len(parents):
        raise InputError(f"the parents of {node.variable!r} name one variable twice: {list(node._all_parents())}")
    return parents


def assembled(nodes: Sequence[Node], states: States | None, implied: Mapping[Label, Labels] = {}) -> NetworkData:
    """A network from its nodes. A variable that is given no states has any that are `implied`, or else its node's."""
    names = names_of(nodes)
    declared = assign_states(names, states, () if states is None else gaussians_among(enumerate(nodes)))
    labels = [checked_states(node, own or implied.get(node.variable)) for node, own in zip(nodes, declared)]
    scopes = [[*parents_of(node, names), child] for child, node in enumerate(nodes)]
    return assemble(names, labels, scopes, [np.empty(0)] * len(nodes), dict(enumerate(nodes)))


def gaussians_among(nodes: Iterable[tuple[int, Node]]) -> set[int]:
    return {v for v, node in nodes if node._default_states() is REAL}


def checked_states(node: Node, declared: Labels | None) -> Labels | None:
    """A node's states, or None if they follow from its parents'."""
    default = node._default_states()
    if default is REAL and declared not in (None, REAL):
        raise InputError(
            f"{node.variable!r} is Gaussian, so it has no states; for ranges, make it a CPT over Intervals"
        )
    if declared is not None and default is not None and len(declared) != len(default):
        raise InputError(f"{node.variable!r} has {len(declared)} states, but its rows have {len(default)} entries")
    return declared or default


def discrete_child(child: Label, parent: Label) -> InputError:
    return InputError(
        f"the discrete variable {child!r} cannot be a child of the Gaussian {parent!r}, since no exact method can"
        f" answer for that; make {parent!r} discrete, with Intervals as its states"
    )


def _placeholder(bound: Compact | Regression) -> Floats:
    return _ONE.repeat(len(bound.rows)) if isinstance(bound, Regression) else _ONE[:0]


def assemble(
    names: Labels,
    states: Sequence[Labels | None],
    scopes: Sequence[Sequence[int]],
    tables: Sequence[Bound],
    nodes: Mapping[int, Node],
    deterministic: Iterable[int] = (),
) -> NetworkData:
    """Each of `nodes` takes the place of that variable's table. Scope v is the parents of variable v, and then v."""
    order, bound, labels = parents_first(scopes, names), list(tables), cast(list[Labels], list(states))
    for v in order if nodes else ():
        if (node := nodes.get(v)) is not None:
            above = [labels[u] for u in scopes[v][:-1]]
            if states[v] is not REAL and REAL in above:
                raise discrete_child(names.labels[v], names.labels[scopes[v][above.index(REAL)]])
            if states[v] is None:
                node, labels[v] = node._settled(above)
            bound[v] = node._bind([*above, labels[v]])
    compact = {v: each for v, each in enumerate(bound) if isinstance(each, Compact)}
    gaussians = {v: each for v, each in enumerate(bound) if type(each) is Regression}
    arrays = [each if isinstance(each, np.ndarray) else _placeholder(each) for each in bound]
    data = NetworkData(names, labels, pack([len(each.labels) or 1 for each in labels], scopes, arrays), compact)
    data.gaussians = gaussians
    data.deterministic = frozenset([*deterministic, *(v for v in nodes if isinstance(nodes[v], Deterministic))])
    return data
