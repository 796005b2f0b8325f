"""Learning noisy nodes. The level that each cause brings about becomes a hidden variable, and EM does the rest."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from sepset.learning.expert import Expert
from sepset.learning.skeleton import skeleton_of
from sepset.model.arrays import Floats
from sepset.model.base import wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.labels import MISSING, Labels, numbered
from sepset.model.nodes.assembly import assemble
from sepset.model.nodes.base import Bound, Compact
from sepset.model.nodes.noisy import Influences


class Unfolded:
    """A network with plain tables in place of some noisy nodes. Its further variables come last.

    A variable that every row shows gets a copy for each discrete child. The families then fall apart, and so the work
    does not depend on the network's width.
    """

    def __init__(
        self, given: NetworkData, states: Sequence[Labels], noisy: Collection[int], complete: Collection[int]
    ) -> None:
        self._given, self._n = given, len(states)
        self._states, self._old_states = list(states), list(given.states)
        self._parents = [given.parents(v) for v in range(self._n)]
        self._tables: list[Bound] = [*map(given.distribution, range(self._n))]
        self._copies, self._fixed = list[int](), list[int]()
        self._levels, self._causes = dict[int, list[int]](), dict[int, int]()  # of each node; of each level
        for v in (v for v in range(self._n) if noisy and states[v].labels):
            self._parents[v] = [self._copy(u) if u in complete else u for u in self._parents[v]]
            if v in noisy and isinstance(node := self._tables[v], Influences):
                self._unfold(v, node)

    def _add(self, states: Labels, parents: list[int], table: Floats, fixed: bool, column: int = MISSING) -> int:
        for listed, item in zip((self._states, self._old_states, self._parents), (states, states, parents)):
            listed.append(item)  # type: ignore[attr-defined]
        self._tables.append(table)
        self._copies.append(column)
        self._fixed += [len(self._tables) - 1] * fixed
        return len(self._tables) - 1

    def _copy(self, v: int) -> int:
        """Its table is of ones, so that it adds nothing to the likelihood."""
        copy = self._add(self._states[v], [], np.ones(len(self._states[v])), True, v)
        self._old_states[copy] = self._old_states[v]
        self._tables[copy] = np.ones(len(self._old_states[v]))
        return copy

    def _unfold(self, v: int, node: Influences) -> None:
        k = len(node.levels)
        states, higher = numbered(k), np.eye(k)[np.maximum.outer(np.arange(k), np.arange(k))]
        self._levels[v] = [strongest := self._add(states, [], node.leak, False)]
        for cause, parent, rows in zip(self._given.parents(v), self._parents[v], node.rows):
            self._levels[v].append(level := self._add(states, [parent], rows, False))
            self._causes[level], strongest = cause, self._add(states, [strongest, level], higher, True)
        self._parents[v], self._tables[v] = [strongest], np.eye(k)[node.levels]
        self._fixed.append(v)

    def networks(self, fixed: Collection[int]) -> tuple[BayesNet, Expert]:
        """The skeleton, and the expert that holds these variables, and whatever gives a noisy node its form."""
        more = (f"\0{v}" for v in range(self._n, len(self._tables)))
        names = Labels((*self._given.variables, *more), self._given.names.titles)
        skeleton, net = skeleton_of(names, self._states, self._parents), wrapped(BayesNet, self._given)
        if self._copies:
            scopes = [[*parents, v] for v, parents in enumerate(self._parents)]
            net = wrapped(BayesNet, assemble(names, self._old_states, scopes, self._tables, {}))
            skeleton = wrapped(BayesNet, skeleton.data.changed(copies=self._copies))
        held = [*self._fixed, *(own for v in fixed for own in self._levels.get(v, [v]))]
        expert = Expert(skeleton, net, [v for v in held if v < self._n])
        for v in (v for v in held if v >= self._n):
            if self._copies[v - self._n] == MISSING:
                expert.hold(v)
            else:
                expert.hold_ones(v)
        for v, (_, *levels) in self._levels.items():
            node = self._given.compact[v]
            assert isinstance(node, Influences)
            for i, (level, rows) in enumerate(zip(levels, node.rows)):
                expert.hold(level, rows[:, 0] == 1 if node.present is None else np.arange(len(rows)) != node.present[i])
        return skeleton, expert

    def place(self, v: int) -> int | None:
        """For `Expert.weigh`."""
        return v if v < self._n else ~self._causes[v] if v in self._causes else None

    def folded(self, fitted: NetworkData, deterministic: Collection[int]) -> BayesNet:
        given, n = self._given, self._n
        if not self._copies:
            return wrapped(BayesNet, fitted.changed(deterministic=frozenset(deterministic)))
        scopes, tables = [given.packed.graph.scope(v) for v in range(n)], [*map(fitted.distribution, range(n))]
        for v, (leak, *levels) in self._levels.items():
            node: Compact = replace(given.compact[v], leak=fitted.rows(leak)[0], rows=[*map(fitted.rows, levels)])  # type: ignore[type-var]
            tables[v] = node.renamed([given.variables[u] for u in scopes[v]], given.family(v))
        for v in fitted.gaussians:  # A parent may have become discrete, and so have moved.
            scopes[v] = fitted.packed.graph.scope(v)
        return wrapped(BayesNet, assemble(Labels(given.variables), self._states[:n], scopes, tables, {}, deterministic))

    def counts(self, counts: Floats, skeleton: NetworkData) -> Floats:
        """With a count for all that is no table of the user's, so that none of it is said to lack data."""
        counts = counts.copy()
        for v in (*self._levels, *range(self._n, len(self._tables))):
            skeleton.packed._replace(values=counts).table(v)[:] = 1
        return counts
