"""Edits of a network, by position. Each gives new data, and keeps the notes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.data import ModelData, NetworkData
from sepset.model.labels import Labels, as_label, as_labels, numbered
from sepset.model.nodes.assembly import assemble, checked_states, discrete_child, gaussians_among, names_of, parents_of
from sepset.model.nodes.base import Node, Regression
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.deterministic import Deterministic
from sepset.model.notes import relabelled
from sepset.model.packed import Packed
from sepset.model.states import REAL, assign_states
from sepset.typing import Label


def with_nodes(net: NetworkData, nodes: Sequence[Node], states: Any) -> NetworkData:
    if len(nodes) == 1 and states is None and (edited := _with_table(net, nodes[0])):
        return edited
    names_of(nodes)
    added = tuple(node.variable for node in nodes if _is_new(net.names, node.variable))
    names = Labels(net.variables + added, net.names.titles) if added else net.names
    placed = {names.variable(node.variable): node for node in nodes}
    if len(placed) < len(nodes):
        raise InputError(f"two of the nodes are for one variable: {[node.variable for node in nodes]}")
    scopes = {v: [*parents_of(node, names), v] for v, node in placed.items()}
    declared = {} if states is None else _declared(net, names, placed, states)
    old, n = net.states, len(net.states)
    own = {v: _states_for(node, declared.get(v), old[v] if v < n else None) for v, node in placed.items()}
    same_shape = not added and all(own[v] is old[v] and scopes[v] == net.packed.graph.scope(v) for v in placed)
    edited = (_with_numbers(net, placed, scopes) if same_shape else None) or _rebuilt(net, names, placed, scopes, own)
    _outdate(edited, placed, same_table=False)
    return edited


def _with_table(net: NetworkData, node: Node) -> NetworkData | None:
    """The commonest edit, without the search for what else has changed: plain numbers for the same family."""
    if type(node) is not CPT or node._own_labels() or (v := net.names.exact.get(node.variable)) is None:
        return None
    scope, names = net.packed.graph.scope(v), net.variables
    if node.parents != tuple([names[u] for u in scope[:-1]]) or node._shape[-1] != len(net.states[v].labels):
        return None
    if edited := _with_numbers(net, {v: node}, {v: scope}):
        _outdate(edited, [v], same_table=False)
    return edited


def _is_new(names: Labels, name: Label) -> bool:
    if name in names.exact or name in names.titles.values():
        return False
    if not (found := names.matches(name)):
        return True
    raise InputError(
        f"{name!r} could be a new variable, or {names.labels[found[0]]!r}. To replace that one, spell it exactly; to"
        " add another, give it a different name and then rename it"
    )


def _declared(net: NetworkData, names: Labels, placed: Mapping[int, Node], states: Any) -> dict[int, Labels]:
    """One list is for all the given nodes. A mapping may also repeat the states of other variables."""
    gaussian = (net.gaussians.keys() - placed.keys()) | gaussians_among(placed.items())
    listed = {v: own for v, own in enumerate(assign_states(names, states, gaussian)) if own}
    for v, own in listed.items() if isinstance(states, Mapping) else ():
        if v not in placed and own.labels != net.states[v].labels:
            raise InputError(f"{names.labels[v]!r} gets no new node, so only `rename` can change its states")
    return listed


def _states_for(node: Node, declared: Labels | None, old: Labels | None) -> Labels | None:
    """A variable keeps its states, unless others are declared or its new node has labels that are not among them."""
    if declared is not None:
        same = old and old.labels == declared.labels and isinstance(old, type(declared))
        return checked_states(node, old if same else declared)
    own, default = node._own_labels(), node._default_states()
    if old is None or REAL in (old, default):
        return own or default
    if own is not None:
        return old if sorted(map(old.matches, own.labels)) == [[state] for state in range(len(old))] else own
    if default is None or len(default) == len(old):
        return old
    if old.labels != numbered(len(old)).labels:
        raise InputError(
            f"{node.variable!r} has {len(old)} states, but its new rows have {len(default)} entries; to change its"
            f" states, pass states={{{node.variable!r}: [...]}}"
        )
    return default


def _with_numbers(net: NetworkData, placed: Mapping[int, Node], scopes: Mapping[int, list[int]]) -> NetworkData | None:
    """The same graph, whose plans therefore hold. None if a table gives way to a compact node, or the reverse."""
    graph, kinds, at, values, _ = net.packed
    values, compact, gaussians, deterministic = values.copy(), net.compact, net.gaussians, net.deterministic
    for v, node in placed.items():
        bound = node._bind([net.states[u] for u in scopes[v]])
        if isinstance(bound, Regression):
            gaussians = {**gaussians, v: bound}
            continue
        if isinstance(bound, np.ndarray) == (v in compact):
            return None
        if isinstance(bound, np.ndarray):
            values[at.item(v) :][: bound.size] = bound.ravel()
        else:
            compact = {**compact, v: bound}
        if isinstance(node, Deterministic) != (v in deterministic):
            deterministic ^= {v}
    nodes = {"compact": compact, "gaussians": gaussians, "deterministic": deterministic}
    return net.changed(packed=Packed(graph, kinds, at, values), cache={}, origin=net.origin or net, **nodes)


def _rebuilt(
    net: NetworkData,
    names: Labels,
    placed: dict[int, Node],
    scopes: Mapping[int, list[int]],
    own: Mapping[int, Labels | None],
) -> NetworkData:
    n, nodes = len(net.names), dict(placed)
    every = [scopes.get(v) or net.packed.graph.scope(v) for v in range(len(names))]
    changed = {v: states for v, states in own.items() if v < n and states and states is not net.states[v]}
    for child in (v for v in range(n) if v not in placed):
        for parent in changed.keys() & every[child]:
            if changed[parent] is REAL and child not in net.gaussians:
                raise discrete_child(names.labels[child], names.labels[parent])
            if changed[parent].exact.keys() != net.states[parent].exact.keys() or child in net.compact:
                change = "be Gaussian" if changed[parent] is REAL else f"have the states {list(changed[parent].labels)}"
                raise InputError(
                    f"{names.labels[parent]!r} would {change}, so its child {names.labels[child]!r} needs a new node"
                    " too. To change the labels alone, use `rename`"
                )
            nodes[child] = net.node(child)  # It is read by its labels, in their new order.
    tables = [*map(net.distribution, range(n)), *[np.empty(0)] * (len(names) - n)]
    states = [own[v] if v in own else net.states[v] for v in range(len(names))]
    data = assemble(names, states, every, tables, nodes, net.deterministic - nodes.keys())
    return refitted(net, data, nodes)


def refitted(old: NetworkData, new: NetworkData, variables: Iterable[int] | None = None) -> NetworkData:
    """Data with the old one's notes, where these variables, by default all, have new tables and perhaps new states."""
    everything = range(len(old.names))
    changed = [v for v in everything if old.states[v].labels != new.states[v].labels]
    kept = {v: {label: label for label in new.states[v].labels if label in old.states[v].exact} for v in changed}
    data = _with_notes_of(old, new, everything, kept)
    _outdate(data, everything if variables is None else variables, same_table=False)
    _outdate(data, changed, same_states=False)
    return data


def _outdate(new: NetworkData, variables: Iterable[int], **marks: Any) -> None:
    """Marks what the file said of these variables, in data that is still being made."""
    if new.unparsed:
        nodes = new.unparsed.nodes
        marked = {v: nodes[v]._replace(**marks) for v in variables if v in nodes}
        new.unparsed = new.unparsed._replace(nodes={**nodes, **marked})


def without(net: NetworkData, variables: Sequence[Any]) -> NetworkData:
    gone = {net.names.variable(name) for name in variables}
    kept = [v for v in range(len(net.names)) if v not in gone]
    place, scopes = {v: i for i, v in enumerate(kept)}, [net.packed.graph.scope(v) for v in kept]
    for *parents, child in scopes:
        for parent in gone.intersection(parents):
            raise InputError(
                f"{net.variables[parent]!r} cannot be removed, since it is a parent of {net.variables[child]!r};"
                " remove that too, or first replace it with a node that has no such parent"
            )
    data = assemble(
        Labels(tuple(net.variables[v] for v in kept)),
        [net.states[v] for v in kept],
        [[place[u] for u in scope] for scope in scopes],
        [*map(net.distribution, kept)],
        {},
        [place[v] for v in net.deterministic - gone],
    )
    return _with_notes_of(net, data, kept, {})


def renamed[D: ModelData](net: D, variables: Any, states: Any) -> D:
    names, labels = _substituted(net.names, variables, "variable", None), list(net.states)
    if not hasattr(states := {} if states is None else states, "items"):
        raise InputError(f"states must map each variable to a mapping from old labels to new, not {states!r:.80}")
    # A variable may go by its old name or its new one.
    chosen = {(net.names if net.names.matches(key) else names).variable(key): (key, own) for key, own in states.items()}
    if len(chosen) < len(states):
        raise InputError(f"states names one variable twice: {list(states)}")
    for v, (key, changes) in chosen.items():
        if names.exact.get(key, v) != v:
            raise InputError(
                f"in states, {key!r} could be its old variable or its new one; rename the states in a call of their own"
            )
        labels[v] = _substituted(labels[v], changes, "state", net.variables[v])
    compact = {}
    for v, node in net.compact.items():
        scope = net.packed.graph.scope(v)
        compact[v] = node.renamed([names.labels[u] for u in scope], [labels[u] for u in scope])
    data = net.changed(names=names, variables=names.labels, states=labels, compact=compact, notes={}, cache={})
    data.origin = (net.origin or net) if net.directed else None
    changes = {v: dict(zip(net.states[v].labels, labels[v].labels)) for v in chosen}
    data = _with_notes_of(net, data, range(len(names)), changes)
    # A title that only repeated the old name would go on showing it.
    repeats = [v for v, notes in data.notes.items() if notes.title == str(net.variables[v]) != str(names.labels[v])]
    return data.with_notes({v: replace(data.notes[v], title=None) for v in repeats})


def _substituted(old: Labels, changes: Any, kind: str, owner: Label | None) -> Labels:
    what = "the variables" if owner is None else f"the states of {owner!r}"
    if not hasattr(changes := {} if changes is None else changes, "items"):
        raise InputError(f"to rename {what}, give a mapping from old names to new, not {changes!r:.80}")
    found = {
        old.variable(key) if owner is None else old.state(key, owner): as_label(new, f"the new name of {key!r}")
        for key, new in changes.items()
    }
    if len(found) < len(changes):
        raise InputError(f"a {kind} is renamed twice: {list(changes.keys())}")
    return (
        old.relabelled(as_labels([found.get(i, label) for i, label in enumerate(old.labels)], what))
        if old.labels
        else old
    )


def _with_notes_of[D: ModelData](
    old: ModelData, new: D, sources: Sequence[int], labels: Mapping[int, Mapping[Label, Label]]
) -> D:
    """Variable i of the new data was `sources[i]`. Where states changed, `labels` maps those that remain."""
    notes = {i: old.notes[v] for i, v in enumerate(sources) if v in old.notes}
    new = new.with_notes({i: relabelled(own, labels[i]) if i in labels else own for i, own in notes.items()})
    if old.unparsed:
        nodes = {i: old.unparsed.nodes[v] for i, v in enumerate(sources) if v in old.unparsed.nodes}
        for i in labels.keys() & nodes.keys():
            ids = {labels[i][label]: id_ for label, id_ in nodes[i].states.items() if label in labels[i]}
            nodes[i] = nodes[i]._replace(states=ids)
        new.unparsed = old.unparsed._replace(nodes=nodes)
    return new
