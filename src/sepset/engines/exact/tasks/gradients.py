"""A network whose tables are the program's inputs, so that one plan serves any values of them.

The reverse pass then gives each family's posterior, which EM counts, or the derivative of log Z by each entry.
"""

from __future__ import annotations

import math

import numpy as np

from sepset.engines.exact.executor import Executor, Result
from sepset.engines.exact.limits import Options, too_large
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.problem.build import Problem
from sepset.engines.exact.program.planner import Planned
from sepset.engines.exact.program.program import Program
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.planning.search import search
from sepset.planning.tree import Tree

_MOST_SHARE = 100  # runs' worth of planning


def plan_families(plans: PlanCache, n_runs: int, options: Options, most_entries: float) -> Planned | None:
    """A plan for any tables and any findings, in a network with no helpers; None if it would be wider than that."""

    def plan() -> Planned | None:
        everything = plans.builder.everything
        problem = plans.builder.build(NO_EVIDENCE, everything[:0], prune=False).with_inputs(everything)
        strategy = options.strategy._replace(share=min(0.2 * n_runs, _MOST_SHARE), widest=100 * most_entries)
        tree = search(problem.graph, strategy)
        return Planned(problem, tree, strategy) if tree is not None and tree.sizes.sum() <= most_entries else None

    planned: Planned | None = plans.for_rows.get((plan_families, most_entries, n_runs.bit_length()), plan)
    return planned


def over_families(problem: Problem, tree: Tree, size: int, gradients: bool = False) -> Program:
    """The program whose weights and results both have a place for each entry of the network's tables."""
    return Program.summing(tree, np.zeros(problem.n_indicators, np.int64), size)._replace(gradients=gradients)


def one_case(
    plans: PlanCache, evidence: Evidence, tables: Ints, values: Floats, options: Options, gradients: bool
) -> Result:
    """For a network too wide for one plan: these tables' posteriors or gradients, with the evidence sliced away.

    For gradients, barren nodes are left out. Their true ones are equal along each row.
    """
    built = plans.builder.build(evidence, tables[:0], prune=gradients)
    planned, _ = plans.planner.plan(built, options, 3, inputs=tables)
    if planned is None:
        return Result(np.zeros(len(values) + 1), -math.inf)
    program = over_families(planned.problem, planned.tree, len(values), gradients)
    executor = Executor.within(program, planned, options.limits._replace(cluster=None))
    if executor.slicing.variables:
        raise too_large("this network", 8 * planned.tree.sizes.sum(), options.limits)
    return executor.run(weights=values, threads=options.threads)
