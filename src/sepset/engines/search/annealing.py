"""Simulated annealing, one variable at a time."""

from __future__ import annotations

import math

import numpy as np

from sepset.engines.scoring import entry_of, log_score
from sepset.engines.search.field import MarkovField
from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import floats, integers
from sepset.runtime.jit import kernel, unsigned
from sepset.runtime.random import uniform


class Annealer:
    """Runs of annealing. Its temperatures are drawn at random, and more and more near those that did best."""

    def __init__(self, field: MarkovField, seconds: float, rng: np.random.Generator) -> None:
        self._field, self._rng, self._work = field, rng, min(1e6 * seconds, 3e7)
        self._tried: list[tuple[float, float, float]] = []

    def run(self, start: Ints) -> Ints:
        field, rng, states = self._field, self._rng, start.copy()
        if len(self._tried) > 8 and rng.random() < 0.7:
            _, hottest, range_ = sorted(self._tried)[-1 - rng.integers(4)]
            hottest *= 2 ** rng.normal(0, 0.4)
            range_ = max(range_ * 2 ** rng.normal(0, 0.4), 1.2)
        else:
            scores, first = _local_scores(field, states), field.first_state
            losses = np.abs(np.repeat(scores[first[:-1] + states], np.diff(first)) - scores)
            typical = np.quantile(losses[losses > 1e-9], rng.uniform(0, 0.7) ** 2) if losses.max() > 1e-9 else 1.0
            hottest, range_ = typical * 2 ** rng.uniform(-2, 1), 2 ** rng.uniform(1, 5)
        work, explore = self._work, rng.random() < 0.25
        if explore:
            # A slow run always ends in the broadest basin, so some are quenched from everything in one state.
            cards = field.packed.graph.cards
            start = np.minimum(rng.integers(cards.max()), cards - 1)
            work /= 30
            hottest /= range_
            states = start.copy()
        sweeps = max(4, int(work / 3 / field.first_state[-1]))
        temperatures = np.append(np.geomspace(hottest, hottest / range_, sweeps), [1e-12 * hottest] * 2)
        _anneal(field, states, temperatures, int(rng.integers(2**62)), int(work) + 1)
        # A run too cold to leave its start would look the best of all.
        if not explore and np.count_nonzero(states != start) > len(start) / 8:
            self._tried = sorted([*self._tried, (log_score(field.packed, states), hottest, range_)])[-12:]
        return states


@kernel
def _local_scores(field: MarkovField, states: Ints) -> Floats:
    """For each state of each variable, the total of its factors if it alone changed to that state."""
    packed, scores = field.packed, floats(field.first_state[-1], 0.0)
    for v in range(len(states)):
        for link in range(field.start[v], field.start[v + 1]):
            f, stride = field.factors[link], field.strides[link]
            at = packed.at[f] + entry_of(packed.graph, f, states) - states[v] * stride
            for state in range(packed.graph.cards[v]):
                scores[field.first_state[v] + state] += packed.values[at + state * stride]
    return scores


@kernel
def _anneal(field: MarkovField, states: Ints, temperatures: Floats, draw: int, most_work: int) -> None:
    """A sweep at each temperature, which changes `states`. It skips ahead to keep within the work."""
    graph, values, first = field.packed.graph, field.packed.values, field.first_state
    scores, at = _local_scores(field, states), integers(len(field.packed.at), 0)
    for f in range(len(at)):
        at[f] = field.packed.at[f] + entry_of(graph, f, states)
    work = sweep = 0
    while sweep < len(temperatures):
        temperature = temperatures[sweep]
        for v in range(len(states)):
            for state in range(graph.cards[v]):
                loss = scores[unsigned(first[v] + states[v])] - scores[unsigned(first[v] + state)]
                if state == states[v] or loss > 12 * temperature:
                    continue
                draw, work = draw + 1, work + 4
                # Glauber's rule: unlike Metropolis's, it does not cycle through states that tie.
                if uniform(draw) * (1 + math.exp(loss / temperature)) > 1:
                    continue
                for link in range(field.start[v], field.start[v + 1]):
                    f = unsigned(field.factors[link])
                    jump = (state - states[v]) * field.strides[link]
                    stride = 1
                    for i in range(graph.start[f + unsigned(1)] - 1, graph.start[f] - 1, -1):
                        u = unsigned(graph.variables[unsigned(i)])
                        old = at[f] - states[u] * stride
                        for s in range(graph.cards[u] if u != v else 0):
                            change = values[unsigned(old + s * stride + jump)] - values[unsigned(old + s * stride)]
                            scores[unsigned(first[u] + s)] += change
                        stride *= graph.cards[u]
                        work += graph.cards[u]
                    at[f] += jump
                states[v] = state
        work += len(scores)
        sweep = max(sweep + 1, min(len(temperatures) * work // most_work, len(temperatures) - 2))
