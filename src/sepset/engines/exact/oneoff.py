"""Answering one question, with its evidence sliced away before planning."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import lay_out
from sepset.engines.exact.run import EVERY_PROBE, NO_PROBE
from sepset.engines.exact.slices import Sliced
from sepset.engines.exact.workspace import Workspace
from sepset.model.arrays import Floats, Ints
from sepset.planning.search import Strategy
from sepset.planning.tree import Tree

Answer: TypeAlias = tuple[Floats, float]


class OneOff(Sliced[Answer]):
    """With `keep`, it serves for samples, not posteriors."""

    def __init__(
        self, problem: Problem, tree: Tree, answer_at: Ints, limits: Limits, strategy: Strategy, keep: bool = False
    ) -> None:
        layouts = partial(lay_out, n_inputs=problem.n_probes, n_read=0 if keep else problem.n_probes, keep=keep)
        super().__init__(problem, tree, answer_at, limits._replace(cluster=None) if keep else limits, strategy, layouts)

    def _run(self, space: Workspace, probe: int, size: int, states: Ints | None) -> Answer:
        while True:
            answer = np.zeros(size + 1)
            if space.load(self.problem, states) and space.run(probe, answer, threads=self._threads):
                return answer, space.take_log_z(answer) + self._log_loose
            space.use_logarithms()

    def _solver(self, size: int) -> Callable[[Ints | None], Answer]:
        return partial(self._run, Workspace(self.fitted.layout, self._program), EVERY_PROBE, size)

    def _merge(self, first: Answer, second: Answer, size: int) -> Answer:
        (most, log_most), (least, log_least) = sorted((first, second), key=lambda answer: -answer[1])
        if log_least == -math.inf:
            return most, log_most
        # Shares come from the difference, since a large log Z has few digits after the point.
        ratio = math.exp(log_least - log_most)
        return (most + ratio * least) / (1 + ratio), log_most + math.log1p(ratio)

    def posteriors(self, size: int) -> Answer:
        """Every probe's posterior, in `size` entries and a last zero; and log Z."""
        return self._over_all(size)

    def samples(self, count: int, rng: np.random.Generator) -> NDArray[np.int32] | None:
        """A state of each probe for each sample; None if Z is zero."""
        from sepset.engines.exact.sampling import draw

        space = Workspace(self.fitted.layout, self._program)
        cards = self.problem.graph.cards
        slices = range(self.fitted.n_slices)
        log_weights = np.array(
            [self._run(space, NO_PROBE, 0, self.fitted.states_of(index, cards))[1] for index in slices]
        )
        if log_weights.max() == -math.inf:
            return None
        weights = np.exp(log_weights - log_weights.max())
        chosen = rng.choice(len(weights), count, p=weights / weights.sum())
        samples = np.empty((self.problem.n_probes, count), np.int32)
        for index in slices:
            members = np.flatnonzero(chosen == index)
            if len(members) and self.fitted.sliced:
                self._run(space, NO_PROBE, 0, self.fitted.states_of(index, cards))
            # In parts, for Ctrl-C and the cache.
            for part in np.array_split(members, 1 + len(members) * len(samples) // 4_000_000):
                drawn = np.empty((len(samples), len(part)), np.int32)
                key = int(rng.integers(2**62))
                if len(part):
                    draw(
                        space.layout.tree, space.program, space.registers.values, space.semiring is not None, key, drawn
                    )
                    samples[:, part] = drawn
        return samples
