"""Planning all marginals without looking at any table."""

from __future__ import annotations

import numpy as np

from sepset.engines.exact.executor import Executor
from sepset.engines.exact.limits import Options, too_wide
from sepset.engines.exact.problem.build import ProblemBuilder
from sepset.engines.exact.problem.restrict import select
from sepset.engines.exact.program.planner import Planned, strategy_for
from sepset.engines.exact.program.program import Program
from sepset.errors import TooExpensive
from sepset.model.arrays import Ints
from sepset.model.evidence import Evidence
from sepset.planning.compact import smallest_order
from sepset.planning.junction import JunctionTree, junction_tree
from sepset.planning.search import COST_PER_SECOND, best_order, first_order, improve
from sepset.planning.tree import tree_from_order


def preview(builder: ProblemBuilder, observed: list[int], options: Options) -> tuple[Ints, JunctionTree, float, int]:
    """An order, its junction tree, and the multiply-adds and bytes of running it."""
    problem = builder.build(Evidence(dict.fromkeys(observed, 0), {}), builder.everything)
    graph, wide = problem.graph, options.strategy._replace(widest=1e250)
    first = first_order(graph, wide)
    strategy = strategy_for(options._replace(strategy=wide), 3, first.entries)
    greedy = best_order(graph, strategy, first)
    if greedy.entries > strategy.widest:
        raise too_wide(strategy)
    tree = improve(graph, tree_from_order(graph, greedy.order), strategy)

    order = greedy.order
    if strategy.free:
        order = smallest_order(graph, [tree.order, order], min(10 * strategy.allowance, COST_PER_SECOND))

    # The engine never sees one-state variables, but an order and a junction tree must have them.
    unobserved = np.ones(len(builder.cards), np.bool_)
    unobserved[observed] = False
    order = np.append(order, np.flatnonzero(unobserved & (builder.cards == 1)))
    if strategy.stages is not None:
        order = order[np.argsort(strategy.stages[order], kind="stable")]
    whole = select(problem.packed.graph, problem.factors, 1 + unobserved)._replace(cards=builder.cards)
    junction = junction_tree(whole, order)
    try:
        program = Program.summing(tree, builder.everything)
        executor = Executor.within(program, Planned(problem, tree, strategy), options.limits)
    except TooExpensive:
        return order, junction, 3 * tree.terms.sum(), int(8 * (tree.sizes.sum() + tree.sizes.max()))
    return order, junction, executor.slicing.n_slices * executor.layout.terms, executor.peak_bytes
