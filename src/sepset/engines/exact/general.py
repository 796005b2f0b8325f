"""One plan for every pattern of evidence: findings enter as the probes' weights, with no replanning."""

from __future__ import annotations

import math

import numpy as np

from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout, lower
from sepset.engines.exact.workspace import NO_WEIGHTS, Workspaces
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import Evidence
from sepset.runtime.simd import LOGS, WEIGHTS


class General:
    """A program with a probe on every variable. Threads may share it: each borrows a workspace."""

    def __init__(self, problem: Problem, layout: Layout, first_state: Ints) -> None:
        self._first_state, self._size = first_state, int(first_state[-1]) + 1
        self._problem = problem
        self._spaces = Workspaces(layout, lower(layout, first_state[:-1]), problem)
        self.cost, self.forward_cost, self.peak_bytes = layout.cost, layout.forward_cost, layout.peak_bytes

    def run(self, evidence: Evidence, probe: int, threads: int) -> tuple[Floats, float]:
        """The answer, in which the probe's posterior is filled in, and log Z."""
        weights = soft_weights(evidence, self._first_state) if evidence.soft else NO_WEIGHTS
        for semiring in (WEIGHTS, LOGS):
            space, answer = self._spaces.take(semiring), np.zeros(self._size)
            space.observe(evidence.hard)
            if math.isfinite(space.log_scale):
                if space.run(probe, answer, weights, threads):
                    break
                space.load(self._problem)
            self._spaces.give_back(space)
        log_z = space.take_log_z(answer)
        self._spaces.give_back(space)
        return answer, log_z


def soft_weights(evidence: Evidence, first_state: Ints) -> Floats:
    """A weight for every state of every variable."""
    weights = np.ones(first_state[-1])
    for variable, likelihood in evidence.soft.items():
        weights[first_state[variable] : first_state[variable + 1]] = likelihood
    return weights
