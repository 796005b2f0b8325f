"""Exact samples, drawn from the root down through the tables of a forward pass."""

from __future__ import annotations

import math
import operator
from functools import partial

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.workspace import Workspace
from sepset.engines.exact.executor import Executor, Result
from sepset.engines.exact.limits import Options
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.program.program import Program
from sepset.model.arrays import Ints
from sepset.model.evidence import Evidence

_CELLS_AT_ONCE = 4_000_000  # Few enough for Ctrl-C and the cache.


def samples(
    plans: PlanCache, evidence: Evidence, variables: Ints, count: int, rng: np.random.Generator, options: Options
) -> NDArray[np.int32] | None:
    """(variables, samples) states, or None if the evidence is impossible."""
    planned, _ = plans.planner.plan(plans.builder.build(evidence, variables), options, 1)
    if planned is None:
        return None
    program = Program.summing(planned.tree, variables, n_outputs=0, keep=True)
    executor = Executor.within(program, planned, options.limits._replace(cluster=None))
    log_z = np.array(executor.over_slices(lambda _, result: [result.log_z], operator.iadd, options.threads))
    if log_z.max() == -math.inf:
        return None
    weights = np.exp(log_z - log_z.max())
    slices = rng.choice(len(weights), count, p=weights / weights.sum())
    states = np.empty((len(variables), count), np.int32)

    def draw(jobs: list[tuple[Ints, int]], space: Workspace, _: Result) -> None:
        for members, key in jobs:
            states[:, members] = space.sample(len(members), key)

    for index in range(len(weights)):
        members = np.flatnonzero(slices == index)
        parts = np.array_split(members, 1 + len(members) * len(variables) // _CELLS_AT_ONCE)
        jobs = [(part, int(rng.integers(2**62))) for part in parts]
        if len(members):
            executor.read(partial(draw, jobs), threads=options.threads, index=index)
    return states
