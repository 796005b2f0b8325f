"""Assembling a Bayesian network from the declarations in a file, whatever its syntax."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from sepset.errors import InputError
from sepset.formats.source import Source
from sepset.model.arrays import Floats
from sepset.model.bayesnet import BayesNet, network_of
from sepset.model.dag import BadNode
from sepset.model.labels import Labels, as_labels
from sepset.model.nodes.base import Node

# Entries that a file may call for without listing them, as a BIF `default` row does.
MAX_IMPLIED_ENTRIES = 20_000_000


class NetworkBuilder:
    """Collects variables and tables, each with its position in the source."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.index: dict[str, int] = {}
        self.states: list[Labels] = []
        self._cards: list[int] = []
        self._declared_at: list[int] = []
        self._families: dict[int, tuple[list[int], int, int]] = {}  # the scope, the position and the table's size
        self._tables: dict[int, tuple[Floats, Callable[[int], int] | None]] = {}
        self._shared: dict[tuple[str, ...], Labels] = {}
        self._compact: dict[int, Node] = {}
        self._entries = 0

    def declare(self, name: str, labels: Sequence[str], at: int) -> None:
        if name in self.index:
            raise self.source.error(at, f"the variable {name!r} is declared twice")
        if not labels:
            raise self.source.error(at, f"{name!r} has no states")
        key = tuple(labels)
        if key not in self._shared:
            try:
                self._shared[key] = Labels(as_labels(key, f"the states of {name!r}"))
            except InputError as error:
                raise self.source.error(at, error) from None
        self.index[name] = len(self.states)
        self.states.append(self._shared[key])
        self._cards.append(len(key))
        self._declared_at.append(at)

    def family(self, name: str, parents: Sequence[str], at: int, *, compact: bool = False) -> tuple[Labels, ...]:
        """Takes a table's heading. Returns the states of the parents and then the child."""
        try:
            scope = [*map(self.index.__getitem__, parents), self.index[name]]
        except KeyError as error:
            (member,) = error.args
            role = "" if member == name else f", a parent of {name!r},"
            advice = "".join(f"; did you mean {near!r}?" for near in Labels(tuple(self.index)).nearest(member)[:1])
            raise self.source.error(at, f"the variable {member!r}{role} is never declared{advice}") from None
        if len(set(scope)) < len(scope):
            raise self.source.error(at, f"the table of {name!r} lists a variable twice")
        if scope[-1] in self._families:
            raise self.source.error(at, f"the table of {name!r} is given twice")
        family = tuple(map(self.states.__getitem__, scope))
        size = 0 if compact else math.prod(map(self._cards.__getitem__, scope))
        self._families[scope[-1]] = scope, at, size
        self._entries += size
        if self._entries > MAX_IMPLIED_ENTRIES + len(self.source.text):
            raise self.source.error(
                at,
                f"the table of {name!r} would have about 10^{math.log10(size):.0f} entries; a file may"
                f" call for at most {MAX_IMPLIED_ENTRIES:,} that it does not list",
            )
        return family

    def define(self, name: str, table: Floats, row_at: Callable[[int], int] | None = None) -> None:
        """Takes the table under a heading: child fastest, first parent slowest. `row_at` locates its rows."""
        scope, at, size = self._families[self.index[name]]
        if table.size != size:
            raise self.source.error(at, f"the table of {name!r} has {table.size} numbers, but needs {size}")
        self._tables[scope[-1]] = table, row_at

    def define_compact(self, node: Node) -> None:
        v = self.index[str(node.variable)]
        self._tables[v], self._compact[v] = (np.empty(0), None), node

    def build(self) -> BayesNet:
        if not self.index:
            raise self.source.error(len(self.source.text), "the file declares no variable")
        for name, v in self.index.items():
            if v not in self._tables:
                raise self.source.error(self._declared_at[v], f"the variable {name!r} has no table")
        variables = self.index.values()
        scopes, tables = [self._families[v][0] for v in variables], [self._tables[v][0] for v in variables]
        try:
            return network_of(Labels(tuple(self.index)), self.states, scopes, tables, self._compact)
        except BadNode as error:
            at = max(self._families[v][1] for v in error.variables)
            row_at = self._tables[error.variables[0]][1]
            raise self.source.error(row_at(error.row) if row_at and error.row is not None else at, error) from None


def table_size(family: Sequence[Labels]) -> int:
    return math.prod([len(states.labels) for states in family])
