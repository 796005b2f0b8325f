"""Most probable assignments: the same program with maxima for sums, and a traceback.

The probes' variables are maximised over. Any others are summed first, which gives marginal MAP.
Every plan here depends on the question alone, so that ties never depend on what was asked before.
"""

from __future__ import annotations

import heapq
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.engine import MOST_KEPT_BYTES, NO_EVIDENCE, Engine, Options, sums_first, with_entry
from sepset.engines.exact.general import soft_weights
from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import lay_out
from sepset.engines.exact.run import NO_PROBE, PARENT, STALE
from sepset.engines.exact.schedule import OP_WIDTH, STEP
from sepset.engines.exact.simplify import simplify
from sepset.engines.exact.slices import Sliced
from sepset.engines.exact.traceback import NO_RANKS, best_first, descend, trail_for
from sepset.engines.exact.workspace import NO_WEIGHTS, Workspace, Workspaces
from sepset.errors import TooExpensive
from sepset.model.arrays import Flags, Floats, Ints
from sepset.model.evidence import Evidence
from sepset.planning.search import COST_PER_SECOND, Strategy, first_order, search
from sepset.planning.tree import Tree
from sepset.runtime.jit import kernel
from sepset.runtime.simd import LOGS, MAXIMA

# A model with up to this many entries in a first order gets one plan for all evidence.
_GENERAL_ENTRIES = 3e8
_SEARCH_RUNS, _SEARCH_SECONDS = {"quick": 0, "auto": 20, "thorough": 500}, {"quick": 0, "auto": 0.2, "thorough": 1}


class Best(NamedTuple):
    log_score: float
    states: NDArray[Any]


class Maximum(Sliced[list[Best]]):
    """Threads may share it: each borrows a workspace."""

    def __init__(self, problem: Problem, tree: Tree, answer_at: Ints, limits: Limits, strategy: Strategy) -> None:
        self.summing = strategy.summed is not None
        super().__init__(
            problem, tree, answer_at, limits, strategy, partial(lay_out, n_inputs=problem.n_probes, n_read=0, keep=True)
        )

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"summing": self.summing}

    def _lower(self) -> None:
        super()._lower()
        problem, layout = self.problem, self.fitted.layout
        self._layout, self._maximising = layout, np.ones(len(layout.nodes), np.bool_)
        if self.summing:
            self._maximising = _above_probes(layout.nodes, problem.n_probes)
            ops = self._program.ops.reshape(-1, OP_WIDTH)
            self._phases = [ops[self._maximising[ops[:, STEP]] == later].ravel() for later in (False, True)]
        self._spaces = Workspaces(layout, self._program, problem)

    def best(self, count: int, evidence: Evidence = NO_EVIDENCE, weights: Floats = NO_WEIGHTS) -> list[Best]:
        """The best assignments of positive weight. Evidence needs a probe on every variable, and no slices."""
        if self.fitted.sliced:
            return self._over_all(count)
        space = self._spaces.take(MAXIMA)
        space.observe(evidence.hard)
        found = self._solve(space, count, weights)
        self._spaces.give_back(space)
        return found

    def _solver(self, size: int) -> Callable[[Ints | None], list[Best]]:
        space = Workspace(self._layout, self._program, MAXIMA)

        def solve(states: Ints | None) -> list[Best]:
            space.load(self.problem, states)
            return self._solve(space, size, NO_WEIGHTS)

        return solve

    def _merge(self, first: list[Best], second: list[Best], size: int) -> list[Best]:
        return heapq.nlargest(size, first + second, key=lambda best: best.log_score)

    def _solve(self, space: Workspace, count: int, weights: Floats) -> list[Best]:
        answer = np.empty(1)
        if self.summing:
            for space.semiring, ops in zip((LOGS, MAXIMA), self._phases):
                space.program = space.program._replace(ops=ops, n_forward=len(ops) // OP_WIDTH)
                space.registers.flags.fill(STALE)
                space.run(NO_PROBE, answer, weights, self._threads)
        else:
            space.run(NO_PROBE, answer, weights, self._threads)
        score = answer.item() + self._log_loose
        tables = self._layout.tree, space.program, space.registers.values, trail_for(self._maximising)
        if score == -math.inf:
            return []
        if count > 1:
            return [Best(score - loss, states) for loss, states in best_first(*tables, count)]
        states = np.empty(self.problem.n_probes, np.int32)
        descend(*tables, 0, NO_RANKS, states)
        return [Best(score, states)]


@kernel
def _above_probes(nodes: Ints, n_probes: int) -> Flags:
    above, n_leaves = np.zeros(len(nodes), np.bool_), (len(nodes) + 1) // 2
    for node in range(n_leaves - n_probes, len(nodes) - 1):
        above[nodes[node, PARENT]] |= node < n_leaves or above[node]
    return above


def most_probable(
    engine: Engine, evidence: Evidence, asked: list[int] | None, count: int, options: Options
) -> list[Best]:
    """The best assignments of the asked variables, by default all. None if the evidence is impossible."""
    poser = engine.poser
    if asked is None and (general := general_maximum(engine, options)):
        return general.best(count, evidence, soft_weights(evidence, poser.first_state) if evidence.soft else NO_WEIGHTS)
    variables = poser.everything if asked is None else np.array(asked, np.int64)
    planned, strategy, _ = engine.find_tree(poser.pose(evidence, variables), options, 1, maximising=True)
    return Maximum(*planned, variables, options.limits, strategy).best(count) if planned else []


def general_maximum(engine: Engine, options: Options) -> Maximum | None:
    """The plan for any evidence, if the model is narrow enough to have one."""
    if not options.strategy.free or options.limits.cluster:
        return None
    key = options.limits, options.effort, options.strategy.threads, options.strategy.longest
    maxima = engine.maxima
    if key not in maxima:
        maxima = engine.maxima = with_entry(maxima, key, _plan_general(engine, options), 2)
    general: Maximum | None = maxima[key]
    return general


def _plan_general(engine: Engine, options: Options) -> Maximum | None:
    posed = engine.poser.pose(NO_EVIDENCE, engine.poser.everything)
    try:
        engine.entries_of(posed, options)
        simpler = simplify(posed)
        if simpler is None:
            return None
        longest = min(_SEARCH_SECONDS[options.effort] * COST_PER_SECOND, options.strategy.longest)
        strategy = options.strategy._replace(
            share=_SEARCH_RUNS[options.effort], widest=_GENERAL_ENTRIES, longest=longest
        )
        problem, strategy = sums_first(simpler, strategy)
        first = first_order(problem.graph, strategy)
        tree = search(problem.graph, strategy, first) if first.entries <= _GENERAL_ENTRIES else None
        if tree is None or 8 * tree.sizes.sum() > min(options.limits.memory, MOST_KEPT_BYTES):
            return None
        general = Maximum(problem, tree, engine.poser.first_state[:-1], options.limits, strategy)
    except TooExpensive:
        return None
    return None if general.fitted.sliced else general
