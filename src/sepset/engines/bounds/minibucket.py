"""Weighted mini-buckets (Liu and Ihler, 2011): Hölder's inequality bounds log Z from above.

Each of a variable's m copies is eliminated by the power sum (Σ f^m)^(1/m). A table is stored already
raised to the power of the copy that takes it, so each step is an ordinary sum of products.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from sepset.engines.bounds.relaxation import Relaxation, clipped_logs
from sepset.engines.estimate import IMPOSSIBLE, Estimate, proven
from sepset.engines.exact.executor import Executor
from sepset.engines.exact.problem.reduced import Reduced
from sepset.engines.exact.program.program import NO_OUTPUT, Program
from sepset.model.arrays import Floats, Ints
from sepset.runtime.progress import part_of

_LARGEST_SHIFT = 600.0


class MiniBuckets(Relaxation):
    def __init__(
        self, reduced: Reduced, memory: float, threads: int, order: Ints | None = None, sharpness: Floats | float = 1.0
    ) -> None:
        """A variable's powers are multiplied by its `sharpness`. With a large one, the bound is on its maximum."""
        super().__init__(reduced, memory, threads, order)
        tree, n = self.executor.program.tree, len(self.n_copies)
        # The copy whose mini-bucket takes each table, and the one that made it; n if none does.
        self.taker: Ints = np.full(len(tree.left), n)
        np.minimum.at(
            self.taker, np.repeat(np.arange(len(tree.left)), np.diff(tree.scopes.start)), tree.scopes.variables
        )
        self.maker: Ints = np.where(tree.left < 0, n, np.minimum(self.taker[tree.left], self.taker[tree.right]))
        # A variable in no factor is summed in one step with other parts of the model, so it must keep a power of 1.
        sharpness = np.where(np.bincount(reduced.logs.graph.variables, minlength=len(reduced.summed)), sharpness, 1)
        exponents = np.append(self.n_copies * sharpness[self.split.originals], 1)
        powers = exponents[self.taker] / exponents[self.maker]
        values, logs = self.problem.packed.values.copy(), reduced.logs
        values[: len(logs.values)] *= np.repeat(powers[: len(logs.at)], logs.graph.table_sizes())
        raised = self.problem._replace(packed=self.problem.packed._replace(values=values))
        self.executor = Executor.of(self.executor.program._replace(powers=powers), raised)
        self.shifts = np.zeros(self.first_state[-1])

    def tighten(self, max_iter: int, tol: float, going: Callable[[], bool] | None = None) -> Estimate:
        """Shifts weight between copies until their marginals agree. Any shifts that add up to zero keep the bound."""
        beliefs, bound = self.run(self.shifts)
        if bound == -math.inf:
            return IMPOSSIBLE
        if self.is_exact:
            return proven(self.marginals(beliefs), bound)
        counts = np.repeat(self.n_copies, self.split.graph.cards)
        step = 0.5
        rounds = 1
        while rounds < max_iter and step > 0.01 and (going is None or going()):
            logs = clipped_logs(beliefs)
            shifts = self.shifts + step * (self.over_copies(logs) / counts - logs)
            shifts = np.where(self.over_copies(np.abs(shifts)) < _LARGEST_SHIFT, shifts, self.shifts)
            with part_of(rounds, max_iter):
                tried, lower = self.run(shifts)
            gain, rounds = bound - lower, rounds + 1
            if gain >= 0:
                self.shifts, beliefs, bound = shifts, tried, lower
            step = min(1.2 * step, 1.0) if gain >= 0 else step / 2
            if 0 <= gain < tol:
                break
        return Estimate(self.marginals(beliefs), bound, (-math.inf, bound), iterations=rounds)

    def lower_bound(self, states: NDArray[np.int32]) -> float:
        """log Z with each split variable held at its state. Power sums over one state change nothing."""
        split = np.flatnonzero(self.n_copies > 1)
        findings = dict(zip(split.tolist(), states[self.split.originals[split]].tolist()))
        return self.executor.run(findings, np.exp(self.shifts), NO_OUTPUT, self._threads).log_z

    def tables(self) -> tuple[Ints, Floats]:
        """Each node's address, and the log tables under the best shifts. Any later run overwrites them."""
        return self.executor.read(lambda space, _: space.kept_tables(), {}, np.exp(self.shifts), self._threads)

    def maxima(self) -> tuple[float, Ints, Floats]:
        """With maxima for power sums, and no shifts: the bound, each node's address, and the log tables."""
        program = Program.maximising(self.executor.program.tree, self.first_state[:-1], summing_first=False)
        executor = Executor.of(program, self.problem)
        return executor.read(lambda space, result: (result.log_z, *space.kept_tables()), threads=self._threads)
