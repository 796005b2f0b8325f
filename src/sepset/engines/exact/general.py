"""One plan for every pattern of evidence: findings enter as the probes' weights, with no replanning."""

from __future__ import annotations

import numpy as np

from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout, lower
from sepset.engines.exact.workspace import NO_WEIGHTS, Workspace
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import Evidence


class General:
    """A program with a probe on every variable. Threads may share it: each borrows a workspace."""

    def __init__(self, problem: Problem, layout: Layout, first_state: Ints) -> None:
        self._problem, self._layout, self._first_state = problem, layout, first_state
        self._program = lower(layout, first_state[:-1])
        self._size = int(first_state[-1]) + 1
        self._idle: list[Workspace] = []
        self.cost, self.forward_cost, self.peak_bytes = layout.cost, layout.forward_cost, layout.peak_bytes

    def run(self, evidence: Evidence, probe: int, threads: int) -> tuple[Floats, float]:
        """The answer, in which the probe's posterior is filled in, and log Z."""
        try:
            space = self._idle.pop()
        except IndexError:
            space = self._workspace()
        findings = space.cells
        for variable, state in evidence.hard.items():
            findings[variable] = state
        weights = soft_weights(evidence, self._first_state) if evidence.soft else NO_WEIGHTS
        answer = np.zeros(self._size)
        if not space.run(probe, answer, weights, threads):
            # The evidence may be to blame, so the next query tries without logarithms again.
            space.use_logarithms()
            space.load(self._problem)
            space.run(probe, answer, weights, threads)
            return answer, space.take_log_z(answer)
        log_z = space.take_log_z(answer)
        space.findings.fill(-1)
        self._idle.append(space)
        return answer, log_z

    def _workspace(self) -> Workspace:
        space = Workspace(self._layout, self._program)
        while not space.load(self._problem):
            space.use_logarithms()
        return space


def soft_weights(evidence: Evidence, first_state: Ints) -> Floats:
    """A weight for every state of every variable."""
    weights = np.ones(first_state[-1])
    for variable, likelihood in evidence.soft.items():
        weights[first_state[variable] : first_state[variable + 1]] = likelihood
    return weights
