"""The edits that a page can make. Each keeps the model whole, and changes its numbers as little as it can."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, cast

import networkx as nx
import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.diagram import InfluenceDiagram
from sepset.model.intervals import Bins, Intervals
from sepset.model.labels import Labels
from sepset.model.notes import NO_NOTES, amended
from sepset.model.numerals import as_numbers
from sepset.model.states import REAL, state_list
from sepset.model.template import Lag
from sepset.options import check_choice
from sepset.typing import Label
from sepset.workbench.arguments import Name, Names, called
from sepset.workbench.drafts import Draft, blank, drafts_of, network_of, nodes_of, own_name, rebuilt, variable_of
from sepset.workbench.grids import node_since, with_cells


class Cycle(InputError):
    """An arc that would close a cycle, whose variables are listed from its head round to its tail."""

    def __init__(self, path: list[Label]) -> None:
        way = " → ".join(map(str, [*path, path[0]]))
        super().__init__(f"an arc from {path[-1]!r} to {path[0]!r} would close the cycle {way}")
        self.path = path


def _states_of(model: Model, name: Label) -> Labels:
    return model.data.states[model.data.names.variable(name)]


def _check_free(labels: Labels, name: Name, what: str, but: Label | None = None) -> None:
    if not str(name).strip():
        raise InputError(f"a {what} needs a name")
    if any(labels.labels[i] != but for i in Labels(labels.labels).matches(name)):
        raise InputError(f"there is already a {what} called {name!r}")


def add_node(model: Model, variable: Name, kind: str = "table", states: Names = None) -> Model:
    """A new decision comes after the last one."""
    check_choice(kind, "kind", ("table", "noisy", "gaussian", "decision", "utility"))
    _check_free(network_of(model).names, variable, "node")
    if states is not None and kind in ("gaussian", "utility"):
        raise InputError(f"a {kind} node has no states")
    own = REAL if kind in ("gaussian", "utility") else state_list(["yes", "no"] if states is None else states, "states")
    earlier = (
        model.decisions[-1:] if kind == "decision" and isinstance(model, InfluenceDiagram) and model.recall else ()
    )
    return rebuilt(model, [blank(variable, kind, own, {name: _states_of(model, name) for name in earlier})])


def _without(draft: Draft, is_gone: Callable[[Label], bool]) -> Draft:
    for parent in filter(is_gone, draft.parents):
        draft = draft.without_parent(parent)
    return draft


def _families(model: Model, name: Label) -> list[Draft]:
    """Every node of a variable and of its children."""
    children = {name, *(draft.name for draft in drafts_of(model, lambda _, parents: name in parents))}
    return sorted(drafts_of(model, lambda own, _: own in children), key=lambda draft: draft.since)


def remove_node(model: Model, variable: Name) -> Model:
    name = own_name(model, variable)
    children = (draft for draft in _families(model, name) if draft.name != name)
    return rebuilt(model, [_without(draft, lambda parent: variable_of(parent) == name) for draft in children], [name])


def rename_node(model: Model, variable: Name, to: Name) -> Model:
    _check_free(network_of(model).names, to, "node", own_name(model, variable))
    return cast(BayesNet, model).rename({variable: to})


def _parent(model: Model, parent: Name, lag: int) -> Label:
    return Lag(own_name(model, parent), lag) if lag else own_name(model, parent)


def add_arc(model: Model, parent: Name, variable: Name, lag: int = 0) -> Model:
    """With a lag, it comes from that many steps before, and the network is dynamic."""
    tail, drafts = _parent(model, parent, lag), nodes_of(model, head := own_name(model, variable))
    if any(tail in draft.parents for draft in drafts):
        raise InputError(f"there is already an arc from {str(tail)!r} to {head!r}")
    if isinstance(model, InfluenceDiagram) and tail in model.utilities:
        raise InputError(f"{tail!r} is a utility, and nothing can depend on one")
    if not lag and nx.has_path(graph := model.to_networkx(), head, tail):
        raise Cycle(nx.shortest_path(graph, head, tail))
    held = [node_since(drafts, lag)] * (lag not in [draft.since for draft in drafts])
    before, after = [draft for draft in drafts if draft.since < lag], [draft for draft in drafts if draft.since >= lag]
    states = _states_of(model, variable_of(tail))
    grown = (draft.with_parent(tail, states) for draft in (*held, *after))
    return rebuilt(model, [*before, *(replace(draft, later=draft.later or lag > 0) for draft in grown)])


def remove_arc(model: Model, parent: Name, variable: Name, lag: int = 0) -> Model:
    tail, drafts = _parent(model, parent, lag), nodes_of(model, own_name(model, variable))
    if not any(tail in draft.parents for draft in drafts):
        raise InputError(f"there is no arc from {str(tail)!r} to {variable!r}")
    return rebuilt(model, [_without(draft, lambda own: own == tail) for draft in drafts])


def _restated(model: Model, name: Label, states: Labels, overlap: Floats) -> Model:
    return rebuilt(model, [draft.with_states(name, states, overlap) for draft in _families(model, name)])


def _plain_states(model: Model, variable: Name) -> Labels:
    if (states := _states_of(model, variable)) is REAL or isinstance(states, Bins):
        raise InputError(
            f"{variable!r} has {'no states' if states is REAL else 'intervals; change their edges instead'}"
        )
    return states


def add_state(model: Model, variable: Name, state: Name) -> Model:
    """It is impossible at first, and in a child's table it has the mean of the other states' rows."""
    _check_free(old := _plain_states(model, variable), state, "state")
    return _restated(model, own_name(model, variable), Labels((*old.labels, state)), np.eye(len(old), len(old) + 1))


def remove_state(model: Model, variable: Name, state: Name) -> Model:
    """The other states share its probability in proportion."""
    gone = (old := _plain_states(model, variable)).state(state, variable)
    if len(old) == 1:
        raise InputError(f"{variable!r} needs a state")
    kept = Labels(tuple(label for i, label in enumerate(old.labels) if i != gone))
    return _restated(model, own_name(model, variable), kept, np.delete(np.eye(len(old)), gone, axis=1))


def rename_state(model: Model, variable: Name, state: Name, to: Name) -> Model:
    network_of(model)
    old = _states_of(model, variable)
    _check_free(old, to, "state", old.labels[old.state(state, variable)])
    return cast(BayesNet, model).rename(states={variable: {state: to}})


def set_edges(model: Model, variable: Name, edges: list[str | int | float]) -> Model:
    """As many intervals as before keep their numbers. Otherwise each takes after those that it overlaps."""
    if not isinstance(old := _states_of(model, variable), Bins):
        raise InputError(f"the states of {variable!r} are not intervals")
    infinite = {"inf": np.inf, "-inf": -np.inf}
    numbers = [
        infinite.get(str(edge).strip().lower(), x if abs(x) < np.inf else np.nan)
        for edge, x in zip(edges, as_numbers(edges))
    ]
    new = Intervals(numbers, closed=old.labels.closed, inclusive=old.labels.inclusive)
    spans = [[sorted(pair) for pair in pairwise(each.edges)] for each in (old.labels, new)]
    overlap = np.array([[a == b or max(a[0], b[0]) < min(a[1], b[1]) for b in spans[1]] for a in spans[0]], np.float64)
    return _restated(model, own_name(model, variable), Bins(new), np.eye(len(new)) if len(new) == len(old) else overlap)


def set_numbers(model: Model, variable: Name, cells: list[Any], since: int = 0, rescale: bool = False) -> Model:
    drafts = nodes_of(model, own_name(model, variable))
    chosen = node_since(drafts, since)
    return rebuilt(model, [with_cells(draft, cells, rescale) if draft is chosen else draft for draft in drafts])


def set_kind(model: Model, variable: Name, kind: str) -> Model:
    """A table that becomes noisy starts with no strengths. The other way round, nothing is lost."""
    check_choice(kind, "kind", ("table", "noisy"))
    drafts = nodes_of(model, own_name(model, variable))
    if drafts[0].kind not in ("table", "noisy", "deterministic"):
        raise InputError(f"{variable!r} is a {drafts[0].kind} node, and stays one")

    def changed(draft: Draft) -> Draft:
        if kind == "noisy" and draft.kind != "noisy":
            return replace(blank(draft.name, kind, draft.states, draft.parents), later=draft.later)
        if kind == "noisy" or draft.kind != "noisy":
            return replace(draft, kind=kind)
        rows = cast(Any, draft.node()._bind([*draft.parents.values(), draft.states])).table()
        return replace(draft, kind=kind, numbers=rows.reshape(*map(len, draft.parents.values()), -1), levels=())

    return rebuilt(model, map(changed, drafts))


def annotate(model: Model, variable: Name, notes: dict[str, Any]) -> Model:
    return model.annotate(variable, **notes)


def move(model: Model, positions: list[Any]) -> Model:
    """Pairs of a variable and its centre, or null to have it laid out."""
    data, notes = model.data, {}
    for pair in positions:
        if not isinstance(pair, list) or len(pair) != 2:
            raise InputError(f"a position is [variable, [x, y]], not {pair!r:.80}")
        v = data.names.variable(pair[0])
        notes[v] = amended(data.notes.get(v, NO_NOTES), {"position": pair[1]}, pair[0], data.states[v])
    return wrapped(type(model), data.with_notes(notes))


_EDITS = [add_node, remove_node, rename_node, add_arc, remove_arc, add_state, remove_state, rename_state, set_edges]
EDITS = {each.__name__: each for each in (*_EDITS, set_numbers, set_kind, annotate, move)}


def edited(model: Model, request: Any) -> Model:
    if not isinstance(request, dict):
        raise InputError(f"an edit is an object, not {request!r:.80}")
    fields = dict(request)
    check_choice(name := fields.pop("edit", None), "edit", list(EDITS))
    return called(cast(Callable[..., Model], EDITS[name]), model, fields, name)
