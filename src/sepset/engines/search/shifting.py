"""Cost shifting: moving weight between tables, with no change to any assignment's total, to lower their maxima.

The sum of the maxima bounds the best score, and as it falls the tables point to a good assignment.
The schedule is that of sequential tree-reweighted messages (Kolmogorov, 2006), for factors of any size.
"""

from __future__ import annotations

import math

import numpy as np

from sepset.engines.scoring import size_of, sum_of_maxima
from sepset.engines.search.field import MarkovField, field_of, spreads
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.packed import LOG, Hypergraph, Packed, join
from sepset.runtime.buffers import floats
from sepset.runtime.jit import allocating_helper, helper, kernel, unsigned


class Shifted:
    """A model's tables as the sweeps so far have left them, with a weight on each state beside them."""

    def __init__(self, logs: Packed) -> None:
        # With this penalty, one zero outweighs any gain.
        self.field, self._zeros = field_of(logs, 2 * spreads(logs)[1].sum() + 1), logs.values == -np.inf
        self._beliefs = np.zeros(self.field.first_state[-1])

    def sweep(self) -> None:
        _shift(self.field, self._beliefs, 1)
        _shift(self.field, self._beliefs, -1)

    def bound(self) -> float:
        best_states = np.maximum.reduceat(self._beliefs, self.field.first_state[:-1])
        return sum_of_maxima(self.field.packed) + float(best_states.sum())

    def margins(self) -> Floats:
        """How much better each state looks than the best of its variable's others."""
        return _margins(self.field, self._beliefs)

    def decoded(self) -> Ints:
        """The assignment that the tables point to."""
        _decode(self.field, self._beliefs, states := np.zeros(len(self.field.start) - 1, np.int64))
        return states

    def pruned(self, floor: float) -> Packed | None:
        """The same model, with zeros for entries and states that no assignment over the floor has. None if all are."""
        packed, gap = self.field.packed, self.bound() - floor
        if gap <= 0:
            return None
        best = np.repeat(np.maximum.reduceat(packed.values, packed.at), packed.graph.table_sizes())
        tables = packed._replace(values=np.where(self._zeros | (packed.values < best - gap), -np.inf, packed.values))
        free = np.flatnonzero(packed.graph.cards > 1)
        scopes = Hypergraph(packed.graph.cards, starts(np.ones(len(free), np.int64)), free)
        weights = np.where(self.margins() < -gap, -np.inf, self._beliefs)
        return join(tables, Packed(scopes, np.full(len(free), LOG), self.field.first_state[free], weights))


@helper
def _reaches(graph: Hypergraph, factor: int, v: int, direction: int) -> bool:
    """Whether the factor has a variable that lies in this direction from v."""
    for i in range(graph.start[factor], graph.start[factor + 1]):
        if (graph.variables[i] - v) * direction > 0:
            return True
    return False


@allocating_helper
def _table(field: MarkovField, factor: int) -> Floats:
    at = field.packed.at[factor]
    return field.packed.values[at : at + size_of(field.packed.graph, factor)]


@helper
def _max_marginal(table: Floats, stride: int, best: Floats) -> None:
    for state in range(len(best)):
        most = -math.inf
        for outer in range(state * stride, len(table), stride * len(best)):
            for entry in range(outer, outer + stride):
                most = max(most, table[unsigned(entry)])
        best[state] = most


@helper
def _add_along(table: Floats, stride: int, amounts: Floats, scale: float) -> None:
    for outer in range(0, len(table), stride * len(amounts)):
        for state in range(len(amounts)):
            amount = scale * amounts[state]
            for entry in range(outer + state * stride, outer + (state + 1) * stride):
                table[unsigned(entry)] += amount


@kernel
def _shift(field: MarkovField, beliefs: Floats, direction: int) -> None:
    """One sweep, forward (1) or back (-1). Changes the field's tables, and `beliefs`, a weight for each state."""
    graph, n = field.packed.graph, len(field.start) - 1
    maxima = floats(len(beliefs), 0.0)
    for step in range(n):
        v = step if direction > 0 else n - 1 - step
        belief, best = beliefs[field.first_state[v] : field.first_state[v + 1]], maxima[: graph.cards[v]]
        behind = ahead = 0
        for link in range(field.start[v], field.start[v + 1]):
            f, stride = field.factors[link], field.strides[link]
            is_behind, is_ahead = _reaches(graph, f, v, -direction), _reaches(graph, f, v, direction)
            behind, ahead = behind + is_behind, ahead + is_ahead
            if is_behind or not is_ahead:
                _max_marginal(_table(field, f), stride, best)
                _add_along(belief, 1, best, 1.0)
                _add_along(_table(field, f), stride, best, -1.0)
        share = 1 / max(behind, ahead, 1)
        for link in range(field.start[v], field.start[v + 1]):
            f = field.factors[link]
            if _reaches(graph, f, v, direction):
                _add_along(_table(field, f), field.strides[link], belief, share)
        for state in range(len(belief)):
            belief[state] *= 1 - share * ahead


@kernel
def _margins(field: MarkovField, beliefs: Floats) -> Floats:
    graph = field.packed.graph
    totals = beliefs.copy()
    gaps = floats(len(beliefs), 0.0)
    for v in range(len(field.start) - 1):
        own = totals[field.first_state[v] : field.first_state[v + 1]]
        best = gaps[field.first_state[v] : field.first_state[v + 1]]
        for link in range(field.start[v], field.start[v + 1]):
            _max_marginal(_table(field, field.factors[link]), field.strides[link], best)
            _add_along(own, 1, best, 1.0)
        first, second = -math.inf, -math.inf if graph.cards[v] > 1 else own[0]
        for total in own:
            first, second = max(first, total), max(second, min(first, total))
        for state in range(len(own)):
            best[state] = own[state] - (second if own[state] == first else first)
    return gaps


@kernel
def _decode(field: MarkovField, beliefs: Floats, states: Ints) -> None:
    """Gives each variable in turn its best state, given those before it."""
    graph, values = field.packed.graph, field.packed.values
    totals, maxima = floats(len(beliefs), 0.0), floats(len(beliefs), 0.0)
    for v in range(len(states)):
        card = graph.cards[v]
        for state in range(card):
            totals[state] = beliefs[field.first_state[v] + state]
        for link in range(field.start[v], field.start[v + 1]):
            f = field.factors[link]
            for state in range(card):
                maxima[state] = -math.inf
            for entry in range(size_of(graph, f)):
                rest, agrees = unsigned(entry), True
                for i in range(graph.start[f + 1] - 1, graph.start[f] - 1, -1):
                    u = graph.variables[i]
                    agrees &= u >= v or rest % unsigned(graph.cards[u]) == states[u]
                    rest //= unsigned(graph.cards[u])
                if agrees:
                    state = entry // field.strides[link] % card
                    maxima[state] = max(maxima[state], values[field.packed.at[f] + entry])
            for state in range(card):
                totals[state] += maxima[state]
        states[v] = 0
        for state in range(card):
            if totals[state] > totals[states[v]]:
                states[v] = state
