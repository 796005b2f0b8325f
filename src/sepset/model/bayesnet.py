"""Bayesian networks."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice, product
from typing import Any, TypeAlias

import numpy as np

from sepset.errors import InputError, counted
from sepset.model.arrays import Floats, starts
from sepset.model.base import ByVariable, Model
from sepset.model.cpt import CPT, describe_bad_row, normalise_rows
from sepset.model.factorgraph import FactorGraph
from sepset.model.labels import Label, Labels, assign_states, numbered
from sepset.model.noisy import Influences, NoisyNode, NoisyOr, as_chains
from sepset.model.packed import Packed, pack

AnyNode: TypeAlias = CPT | NoisyNode


class BadNode(InputError):
    """A bad row, or a cycle. A reader uses the variables' positions and the row to find a line."""

    def __init__(self, message: str, variables: Sequence[int] = (), row: int | None = None) -> None:
        super().__init__(message)
        self.variables, self.row = variables, row


class BayesNet(Model):
    """A directed acyclic graph with a conditional distribution for each variable.

    `states` is one list of labels for all variables, or a mapping from variable to list. By default
    a variable's states are numbered from 0.
    """

    _directed = True

    def __init__(self, nodes: Iterable[AnyNode], states: Any = None) -> None:
        nodes = list(nodes) if isinstance(nodes, Iterable) else [nodes]
        names = _names_of(nodes)
        labels = [_checked_states(node, declared) for node, declared in zip(nodes, assign_states(names, states))]
        scopes = [[*_parents_of(node, names), child] for child, node in enumerate(nodes)]
        tables = [
            node._rows_for([labels[v] for v in scope]) if isinstance(node, CPT) else np.empty(0)
            for node, scope in zip(nodes, scopes)
        ]
        self._assemble(names, labels, scopes, tables, {v: n for v, n in enumerate(nodes) if isinstance(n, NoisyNode)})

    def _assemble(
        self,
        names: Labels,
        states: Sequence[Labels],
        scopes: Sequence[Sequence[int]],
        tables: Sequence[Floats],
        compact: dict[int, NoisyNode],
    ) -> None:
        """Scope i is variable i's parents and then i itself. A compact node's table is empty."""
        parents_first(scopes, names)
        super().__init__(names, states, pack([len(each.labels) for each in states], scopes, tables))
        self._compact = compact
        self._noisy = {v: node._influences(self._family(v)) for v, node in compact.items()}

    @classmethod
    def _from_tables(
        cls,
        names: Labels,
        states: Sequence[Labels],
        scopes: Sequence[Sequence[int]],
        tables: Sequence[Floats],
        compact: dict[int, NoisyNode],
    ) -> BayesNet:
        """For readers: checks every row at once."""
        net = cls.__new__(cls)
        net._assemble(names, states, scopes, tables, compact)
        packed = net._packed
        cards, ends = packed.graph.cards, np.append(packed.at, len(packed.values))
        row_starts = starts(packed.row_widths())[:-1]
        bad = normalise_rows(packed.values, row_starts) if len(row_starts) else None
        if bad is not None:
            child = int(np.searchsorted(ends, row_starts[bad], side="right")) - 1
            row = int((row_starts[bad] - ends[child]) // cards[child])
            key = next(islice(product(*(states[parent].labels for parent in scopes[child][:-1])), row, None))
            values = packed.table(child).reshape(-1, cards[child])[row]
            raise BadNode(describe_bad_row(names.labels[child], key, values), [child], row)
        return net

    def _with_values(self, values: Floats) -> BayesNet:
        """The same graph with other tables, whose rows already sum to 1."""
        net = copy.copy(self)
        net._packed = self._packed._replace(values=values)
        return net

    def __repr__(self) -> str:
        arcs = len(self._packed.graph.variables) - len(self._names)
        return f"<BayesNet: {counted(len(self._names), 'variable')}, {counted(arcs, 'arc')}>"

    @property
    def parents(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's parents, in the order of its table's axes."""
        return ByVariable(self._names, self._parents_at)

    def _parents_at(self, variable: int) -> tuple[Label, ...]:
        return tuple(self.variables[parent] for parent in self._packed.graph.scope(variable)[:-1])

    def _family(self, variable: int) -> list[Labels]:
        return [self._states[v] for v in self._packed.graph.scope(variable)]

    def _influences(self, variable: int) -> Influences:
        return self._noisy[variable]

    def _rows(self, variable: int) -> Floats:
        if variable in self._compact:
            return self._influences(variable).expanded(self.variables[variable])
        return self._packed.table(variable).reshape(-1, len(self._states[variable]))

    def _parents_first(self) -> list[int]:
        return parents_first([self._packed.graph.scope(v) for v in range(len(self._names))], self._names)

    def cpt(self, variable: Any) -> CPT:
        """A variable's conditional probability table. A noisy node's is worked out in full."""
        index = self._names.variable(variable)
        return CPT._of(self.variables[index], self._parents_at(index), self._family(index), self._rows(index))

    def node(self, variable: Any) -> AnyNode:
        """A variable's node as it was given: its CPT, NoisyOr or NoisyMax."""
        return self._compact.get(self._names.variable(variable)) or self.cpt(variable)

    @property
    def n_parameters(self) -> int:
        """The number of free parameters: the last entry of each row follows from the others."""
        sizes = np.diff(self._packed.at, append=len(self._packed.values))
        count = int((sizes - sizes // self._packed.graph.cards).sum())
        for v, node in self._compact.items():
            levels, _, rows = self._influences(v)
            # A state in which a cause does nothing has no parameter.
            acting = len(rows) if isinstance(node, NoisyOr) else sum(int((r[:, 0] < 1).sum()) for r in rows)
            count += (acting + 1) * (len(levels) - 1)
        return count

    def to_factor_graph(self) -> FactorGraph:
        """The same distribution, with a factor for each CPT."""
        return FactorGraph._of(self._names, self._states, self._tabulated())

    def _tabulated(self, most_entries: float = math.inf) -> Packed:
        """Noisy nodes with more entries than that become chains after all."""
        if not self._noisy:
            return self._packed
        wide = {v: noisy for v, noisy in self._noisy.items() if noisy.full_size > most_entries}
        tables = [np.empty(0) if v in wide else self._rows(v) for v in range(len(self._names))]
        return as_chains(
            self._packed._replace(at=starts([t.size for t in tables])[:-1], values=np.concatenate(tables, axis=None)),
            wide,
        )[0]

    def _unfolded(self) -> Packed:
        return as_chains(self._packed, self._noisy)[0] if self._noisy else self._packed


def _names_of(nodes: Sequence[AnyNode]) -> Labels:
    seen: dict[Label, None] = {}
    for node in nodes:
        if not isinstance(node, CPT | NoisyNode):
            raise InputError(f"a BayesNet is a list of CPT, NoisyOr and NoisyMax nodes, and {node!r:.80} is not one")
        if node.variable in seen:
            raise InputError(f"the variable {node.variable!r} is defined twice")
        seen[node.variable] = None
    return Labels(tuple(seen))


def _checked_states(node: AnyNode, declared: Labels | None) -> Labels:
    default = (node._own_states or numbered(node._shape[-1])) if isinstance(node, CPT) else node._default_states()
    if declared is not None and len(declared) != len(default):
        raise InputError(f"{node.variable!r} has {len(declared)} states, but its rows have {len(default)} entries")
    return declared or default


def _parents_of(node: AnyNode, names: Labels) -> list[int]:
    try:
        parents = [names.variable(parent) for parent in node.parents]
    except InputError as error:
        raise InputError(f"a parent of {node.variable!r} is never defined: {error}") from None
    if len(set(parents)) < len(parents):
        raise InputError(f"the parents of {node.variable!r} name one variable twice: {list(node.parents)}")
    return parents


def parents_first(scopes: Sequence[Sequence[int]], names: Labels) -> list[int]:
    """The variables with each after its parents, and otherwise in order. Refuses a cycle."""
    # Depth first, without recursion. A variable is new (0), on the path (1) or done (2).
    status, path, order = bytearray(len(scopes)), [], []
    pending = [iter(range(len(scopes)))]
    while pending:
        for v in pending[-1]:
            if not status[v]:
                status[v] = 1
                path.append(v)
                pending.append(iter(scopes[v][:-1]))
                break
            if status[v] == 1:
                cycle = [v, *reversed(path[path.index(v) :])]
                raise BadNode(f"the network has a cycle: {' -> '.join(repr(names.labels[u]) for u in cycle)}", cycle)
        else:
            pending.pop()
            if path:
                order.append(path.pop())
                status[order[-1]] = 2
    return order
