"""A node as plain arrays, which can gain or lose a parent or a state, and then become a node again."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from sepset.errors import InputError, TooExpensive
from sepset.model.arrays import Floats
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.diagram import InfluenceDiagram, checked_diagram
from sepset.model.dynamic import DynamicNet, over_time
from sepset.model.labels import Labels
from sepset.model.nodes import edits
from sepset.model.nodes.base import Node
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.decisions import Decision, Payoffs, Utility
from sepset.model.nodes.deterministic import Deterministic
from sepset.model.nodes.gaussian import Gaussian
from sepset.model.nodes.noisy import Influences, NoisyMax, NoisyOr
from sepset.model.states import REAL
from sepset.model.template import Lag
from sepset.typing import Label
from sepset.viz.live import kind_of_node

MOST_ENTRIES = 20_000_000  # of a table that an arc would make


def variable_of(parent: Label) -> Label:
    return parent.variable if isinstance(parent, Lag) else parent


def own_name(model: Model, name: Label) -> Label:
    """A variable's name as the model spells it."""
    return model.variables[model.data.names.variable(name)]


def normalised(rows: Floats) -> Floats:
    """A row of zeros becomes uniform."""
    totals = rows.sum(axis=-1, keepdims=True)
    return np.where(totals > 0, rows / np.where(totals > 0, totals, 1), 1 / rows.shape[-1])


@dataclass(frozen=True)
class Draft:
    """`numbers` has an axis for each discrete parent, and then one for the columns.

    A noisy node's has a row for each state of each cause and then one for the leak, and a column for each state.
    """

    name: Label
    kind: str
    states: Labels
    parents: dict[Label, Labels]  # the discrete ones first
    numbers: Floats
    later: bool = False  # True if it is not for the first step of a dynamic network.
    levels: tuple[int, ...] = ()  # of a noisy node: its states, from off to strongest
    present: dict[Label, int] | None = None  # of a noisy-OR: the state in which each cause acts

    @property
    def since(self) -> int:
        return max([1, *(parent.steps for parent in self.parents if isinstance(parent, Lag))]) if self.later else 0

    @property
    def slopes(self) -> list[Label]:
        return [parent for parent, states in self.parents.items() if states is REAL]

    def rows_of(self, cause: Label) -> slice:
        """In a noisy node's numbers."""
        first = sum(map(len, list(self.parents.values())[: list(self.parents).index(cause)]))
        return slice(first, first + len(self.parents[cause]))

    def with_parent(self, parent: Label, states: Labels) -> Draft:
        """At first the new parent makes no difference."""
        if states is REAL:
            if self.kind != "gaussian":
                raise InputError(f"{parent!r} is Gaussian, so only a Gaussian can depend on it; {self.name!r} is not")
            numbers = np.insert(self.numbers, len(self.slopes), 0, axis=-1)
            return replace(self, parents=self.parents | {parent: REAL}, numbers=numbers)
        discrete = {name: own for name, own in self.parents.items() if own is not REAL}
        grown = replace(self, parents=discrete | {parent: states} | dict.fromkeys(self.slopes, REAL))
        if self.kind == "noisy":
            idle = np.eye(len(self.states))[[self.levels[0]] * len(states)]
            present = None if self.present is None else self.present | {parent: [*states.matches(True), 0][0]}
            return replace(grown, numbers=np.vstack((self.numbers[:-1], idle, self.numbers[-1])), present=present)
        if self.numbers.size * len(states) > MOST_ENTRIES:
            raise TooExpensive(f"the table of {self.name!r} would have over {MOST_ENTRIES:,} entries; make it noisy")
        return replace(grown, numbers=np.repeat(self.numbers[..., None, :], len(states), axis=-2))

    def without_parent(self, parent: Label) -> Draft:
        """A table is averaged over the parent's states."""
        if self.kind == "noisy":
            numbers = np.delete(self.numbers, self.rows_of(parent), axis=0)
        elif self.parents[parent] is REAL:
            numbers = np.delete(self.numbers, self.slopes.index(parent), axis=-1)
        else:
            rows = np.moveaxis(self.numbers, list(self.parents).index(parent), 0)
            numbers = rows[0] if (rows == rows[0]).all() else rows.mean(axis=0)
        return replace(
            self, parents={name: own for name, own in self.parents.items() if name != parent}, numbers=numbers
        )

    def with_states(self, variable: Label, states: Labels, overlap: Floats) -> Draft:
        """Once a variable has other states. `overlap` is 1 where an old one shares cases with a new one."""
        draft = self._with_own_states(states, overlap) if variable == self.name else self
        for parent in (parent for parent in self.parents if variable_of(parent) == variable):
            draft = draft._with_parents_states(parent, states, overlap)
        return draft

    def _with_own_states(self, states: Labels, overlap: Floats) -> Draft:
        if self.kind == "decision":
            return replace(self, states=states)
        shares = overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1)
        numbers = self.numbers @ shares
        is_whole = (self.numbers @ (overlap.sum(axis=1) == 0) == 0)[..., None]
        kept = [new for old in self.levels for new in np.flatnonzero(overlap[old]).tolist()]
        levels = tuple(dict.fromkeys([*kept, *range(len(states))])) if self.levels else ()
        return replace(self, states=states, numbers=np.where(is_whole, numbers, normalised(numbers)), levels=levels)

    def _with_parents_states(self, parent: Label, states: Labels, overlap: Floats) -> Draft:
        mixing, present = normalised(overlap.T), self.present
        if self.kind != "noisy":
            axis = list(self.parents).index(parent)
            numbers = np.moveaxis(np.tensordot(mixing, self.numbers, (1, axis)), 0, axis)
        else:
            rows = self.rows_of(parent)
            own = np.where(
                overlap.any(axis=0)[:, None], mixing @ self.numbers[rows], np.eye(len(self.states))[self.levels[0]]
            )
            numbers = np.vstack((self.numbers[: rows.start], own, self.numbers[rows.stop :]))
            present = None if present is None else present | {parent: int(overlap[present[parent]].argmax())}
        return replace(self, parents=self.parents | {parent: states}, numbers=numbers, present=present)

    @property
    def is_noisy_or(self) -> bool:
        """Whether it has two states, and each cause acts in its present state alone."""
        if self.present is None or len(self.states) != 2:
            return False
        strengths = self.numbers[:, self.levels[1]]
        return not any(np.delete(strengths[self.rows_of(cause)], self.present[cause]).any() for cause in self.parents)

    def node(self) -> Node:
        name, parents, numbers = self.name, list(self.parents), self.numbers
        match self.kind:
            case "decision":
                return Decision(name, parents)
            case "utility":
                return Utility(name, numbers[..., 0], parents)
            case "gaussian":
                *slopes, intercept, sd = np.moveaxis(numbers, -1, 0)
                return Gaussian(name, intercept, sd, dict(zip(self.slopes, slopes)), parents[: numbers.ndim - 1])
            case "noisy":
                return self._noisy_node()
            case "deterministic" if np.isin(numbers, (0, 1)).all():
                family = [*self.parents.values(), self.states]
                return Deterministic._of(name, tuple(parents), family, numbers.reshape(-1, len(self.states)))
        return CPT(name, numbers, parents)

    def _noisy_node(self) -> Node:
        ranked, labels = self.numbers[:, self.levels], [self.states.labels[state] for state in self.levels]
        if self.present is None or not self.is_noisy_or:
            return NoisyMax(
                self.name, {cause: ranked[self.rows_of(cause)] for cause in self.parents}, ranked[-1], labels
            )
        strengths = {cause: ranked[self.rows_of(cause)][self.present[cause], 1] for cause in self.parents}
        present = {cause: states.labels[self.present[cause]] for cause, states in self.parents.items()}
        return NoisyOr(self.name, strengths, ranked[-1, 1], present | {self.name: labels[1]})


def blank(name: Label, kind: str, states: Labels, parents: Mapping[Label, Labels] = {}) -> Draft:
    """A node that says nothing yet: a uniform table, a standard normal, no utility, or causes with no strength."""
    rows = {"gaussian": [0.0, 1.0], "utility": [0.0], "decision": []}.get(kind)
    draft = Draft(name, kind, states, {}, np.full(len(states), 1 / len(states)) if rows is None else np.array(rows))
    if kind == "noisy":
        on = states.matches(True) if len(states) == 2 else []
        named = (state for word in ("none", "absent", "normal", "ok", "no") for state in states.matches(word))
        off = 1 - on[0] if on else next(named, len(states) - 1)
        levels = (off, *(state for state in range(len(states))[:: -1 if off else 1] if state != off))
        draft = replace(draft, numbers=np.eye(len(states))[[off]], levels=levels, present={})
    for parent, own in parents.items():
        draft = draft.with_parent(parent, own)
    return draft


def network_of(model: Model) -> NetworkData:
    if not isinstance(model.data, NetworkData):
        raise InputError("a factor graph has no arcs or conditional tables; only its notes and layout can be edited")
    return model.data


def _draft(net: NetworkData, v: int, later: bool) -> Draft:
    parents = {net.variables[u]: net.states[u] for u in net.parents(v)}
    shape, own = [len(states) for states in parents.values() if states is not REAL], net.compact.get(v)
    draft = Draft(net.variables[v], kind_of_node(net, v), net.states[v], parents, np.empty(0), later)
    if isinstance(own, Influences):
        numbers = np.vstack((*own.rows, own.leak))[:, np.argsort(own.levels)]
        present = None if own.present is None else dict(zip(parents, own.present))
        return replace(draft, numbers=numbers, levels=tuple(own.levels), present=present)
    if draft.kind == "decision":
        return replace(draft, numbers=np.empty((*shape, 0)))
    rows = own.values if isinstance(own, Payoffs) else net.gaussians[v].rows if v in net.gaussians else net.rows(v)
    return replace(draft, numbers=rows.reshape(*shape, rows.size // math.prod(shape)))


def drafts_of(model: Model, wanted: Callable[[Label, list[Label]], bool]) -> list[Draft]:
    """The nodes that are wanted, by their variable and their parents' variables; the first step's first."""
    data = network_of(model)
    net = data.template.network if data.template else data
    nodes = data.template.nodes if data.template else range(len(data.names))
    return [
        _draft(net, v, i >= len(data.names))
        for i, v in enumerate(nodes)
        if wanted(net.variables[v], [variable_of(net.variables[u]) for u in net.parents(v)])
    ]


def nodes_of(model: Model, variable: Label) -> list[Draft]:
    """Each of a variable's nodes, in the order in which they take over."""
    return sorted(drafts_of(model, lambda name, _: name == variable), key=lambda draft: draft.since)


def rebuilt(model: Model, drafts: Iterable[Draft], gone: Iterable[Label] = ()) -> Model:
    """With these in place of all their variables' nodes. Its kind of model follows from what it then holds."""
    old, drafts, gone = network_of(model), list(drafts), list(gone)
    first = [draft for draft in drafts if not draft.later]
    states = {draft.name: draft.states for draft in first if draft.states is not REAL}
    data = (
        edits.with_nodes(old.changed(template=None, recall=None), [draft.node() for draft in first], states)
        if first
        else old
    )
    data = (edits.without(data, gone) if gone else data).changed(template=None, recall=None)
    # Where two later nodes would take over together, the one that held from then on stays.
    later = [draft.node() for draft in {(each.name, each.since): each for each in drafts if each.later}.values()]
    is_diagram = any(kind_of_node(data, v) in ("decision", "utility") for v in data.compact)
    if not (later or old.template):
        if is_diagram:
            return wrapped(InfluenceDiagram, checked_diagram(data, old.recall is not False))
        return wrapped(BayesNet, data)
    if is_diagram:
        raise InputError("one model cannot have both arcs over time and decisions or utilities")
    replaced, before = {*gone, *(draft.name for draft in drafts)}, cast(DynamicNet, model)
    later += [node for node in before.later if node.variable not in replaced] if old.template else []
    static = [data.names.exact[name] for name in before.static if name not in gone] if old.template else []
    return wrapped(DynamicNet, over_time(data, [], static)).replace(later=later)
