"""Answering one question, with its evidence sliced away before planning."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.budget import Fitted, Limits, fit
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import lay_out, lower
from sepset.engines.exact.run import EVERY_PROBE, NO_PROBE
from sepset.engines.exact.workspace import Workspace
from sepset.model.arrays import Floats, Ints
from sepset.planning.search import Strategy
from sepset.planning.tree import Tree
from sepset.runtime.threads import part_of


class OneOff:
    """A problem with its tree, fitted to the limits. With `keep`, it serves for samples, not posteriors."""

    def __init__(
        self, problem: Problem, tree: Tree, answer_at: Ints, limits: Limits, strategy: Strategy, keep: bool = False
    ) -> None:
        self._problem, self._threads = problem, strategy.threads
        layouts = partial(lay_out, n_inputs=problem.n_probes, n_read=0 if keep else problem.n_probes, keep=keep)
        self.fitted: Fitted = fit(problem.graph, tree, layouts, limits, strategy)
        self._space = Workspace(self.fitted.layout, lower(self.fitted.layout, answer_at))
        self._log_loose = problem.log_loose()

    def _run(self, states: Ints | None, probe: int, size: int) -> tuple[Floats, float]:
        while True:
            space, answer = self._space, np.zeros(size + 1)
            if space.load(self._problem, states) and space.run(probe, answer, threads=self._threads):
                return answer, space.take_log_z(answer) + self._log_loose
            space.use_logarithms()

    def posteriors(self, size: int) -> tuple[Floats, float]:
        """Every probe's posterior, in `size` entries and a last zero; and log Z."""
        mean, log_z = np.zeros(0), -math.inf
        for index, states in enumerate(self.fitted.slices(self._problem.graph.cards)):
            with part_of(index, self.fitted.n_slices):
                answer, log_weight = self._run(states, EVERY_PROBE, size)
            if log_z == -math.inf:
                mean, log_z = answer, log_weight
            elif log_weight > -math.inf:
                # Shares come from the difference, since a large log Z has few digits after the point.
                ratio = math.exp(-abs(log_weight - log_z))
                old, new = (1, ratio) if log_z > log_weight else (ratio, 1)
                mean, log_z = ((old * mean + new * answer) / (1 + ratio), max(log_z, log_weight) + math.log1p(ratio))
        return mean, log_z

    def samples(self, count: int, rng: np.random.Generator) -> NDArray[np.int32] | None:
        """A state of each probe for each sample; None if Z is zero."""
        from sepset.engines.exact.sampling import draw

        log_weights = np.array(
            [self._run(states, NO_PROBE, 0)[1] for states in self.fitted.slices(self._problem.graph.cards)]
        )
        if log_weights.max() == -math.inf:
            return None
        weights = np.exp(log_weights - log_weights.max())
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        samples = np.empty((self._problem.n_probes, count), np.int32)
        for index, states in enumerate(self.fitted.slices(self._problem.graph.cards)):
            members = np.flatnonzero(chosen == index)
            if len(members) and states is not None:
                self._run(states, NO_PROBE, 0)
            space = self._space
            # In parts, for Ctrl-C and the cache.
            for part in np.array_split(members, 1 + len(members) * len(samples) // 4_000_000):
                drawn, key = np.empty((len(samples), len(part)), np.int32), int(rng.integers(2**62))
                if len(part):
                    draw(
                        space.layout.tree, space.program, space.registers.values, space.semiring is not None, key, drawn
                    )
                    samples[:, part] = drawn
        return samples
