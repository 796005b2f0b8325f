"""A split model on the exact engine. Each copy has an indicator, whose weights can pull the copies together."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.engines.exact.executor import Executor
from sepset.engines.exact.limits import Limits, too_large
from sepset.engines.exact.problem.build import Problem, ProblemBuilder
from sepset.engines.exact.problem.reduced import Reduced
from sepset.engines.exact.program.program import Program
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import NO_EVIDENCE
from sepset.planning.minibuckets import split_within
from sepset.planning.tree import tree_from_order

BYTES_AN_ENTRY = 16  # of a mini-bucket, as a first guess
_LEAST_LOG = -60.0


class Relaxation:
    """Vectors here have an entry for each state of each copy."""

    def __init__(self, reduced: Reduced, memory: float, threads: int, order: Ints | None = None) -> None:
        self.order = reduced.ordering[0] if order is None else order
        self.reduced, self._threads, entries = reduced, threads, memory / BYTES_AN_ENTRY
        while True:
            self.split = split = split_within(reduced.logs.graph, self.order, entries)
            n = len(split.originals)
            builder = ProblemBuilder(reduced.logs._replace(graph=split.graph), False, n)
            self.problem: Problem = builder.build(NO_EVIDENCE, builder.everything)
            tree = tree_from_order(self.problem.graph, builder.everything)
            program = Program.summing(tree, builder.first_state[:-1], builder.size, keep=True)
            self.executor = Executor.of(program, self.problem)
            if self.executor.peak_bytes <= max(memory, 2**20):
                break
            if split.entries > entries:
                raise too_large("this model", self.executor.peak_bytes, Limits(int(memory), 0))
            entries = split.entries / 2
        self.first_state, cards = builder.first_state, split.graph.cards
        self.n_copies: Ints = np.bincount(split.originals)[split.originals] if n else split.originals
        # The state of the reduced model that each entry stands for.
        self._shared = np.arange(self.first_state[-1])
        self._shared += np.repeat(reduced.first_state[split.originals] - self.first_state[:-1], cards)

    @property
    def is_exact(self) -> bool:
        return bool((self.n_copies == 1).all())

    def run(self, log_weights: Floats) -> tuple[Floats, float]:
        """Each copy's marginal, and log Z."""
        result = self.executor.run(weights=np.exp(log_weights), threads=self._threads)
        return result.values[:-1], result.log_z

    def over_copies(self, values: Floats) -> Floats:
        """Each entry's total over the copies of its variable."""
        return np.bincount(self._shared, values, self.reduced.first_state[-1])[self._shared].astype(float)

    def over_states(self, reduction: Callable[..., Floats], values: Floats) -> Floats:
        """Such as `np.add.reduceat`, for each copy and repeated for each of its states."""
        return np.repeat(reduction(values, self.first_state[:-1]), self.split.graph.cards) if len(values) else values

    def normalised(self, logs: Floats) -> Floats:
        logs = logs - self.over_states(np.maximum.reduceat, logs)
        return logs - np.log(self.over_states(np.add.reduceat, np.exp(logs)))

    def marginals(self, beliefs: Floats) -> Floats:
        """The model's own: the mean over the copies, without the states that one of them rules out."""
        mean = self.over_copies(beliefs)
        allowed = mean * (self.over_copies((beliefs == 0).astype(float)) == 0)
        mean = np.where(self.over_states(np.add.reduceat, allowed) > 0, allowed, mean)
        marginals = np.zeros(self.reduced.first_state[-1])
        marginals[self._shared] = mean / self.over_states(np.add.reduceat, mean)
        return self.reduced.marginals_of(marginals)


def clipped_logs(beliefs: Floats) -> Floats:
    """For weights on indicators, which may be anything finite: only the answer's zeros must be true ones."""
    return np.log(np.maximum(beliefs, np.exp(_LEAST_LOG)))
