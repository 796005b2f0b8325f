"""Planning all marginals without looking at any table."""

from __future__ import annotations

from functools import partial

import numpy as np

from sepset.engines.exact.budget import fit
from sepset.engines.exact.engine import Options, strategy_for
from sepset.engines.exact.limits import too_wide
from sepset.engines.exact.problem import Poser
from sepset.engines.exact.program import lay_out
from sepset.engines.exact.restrict import select
from sepset.engines.exact.schedule import OP_WIDTH, STEP
from sepset.errors import TooExpensive
from sepset.model.arrays import Ints
from sepset.model.evidence import Evidence
from sepset.planning.compact import smallest_order
from sepset.planning.junction import JunctionTree, junction_tree
from sepset.planning.search import COST_PER_SECOND, best_order, first_order, improve
from sepset.planning.tree import tree_from_order


def preview(poser: Poser, observed: list[int], options: Options) -> tuple[Ints, JunctionTree, float, int]:
    """An order, its junction tree, and the multiply-adds and bytes of running it."""
    problem = poser.pose(Evidence(dict.fromkeys(observed, 0), {}), poser.everything)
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
    unobserved = np.ones(len(poser.cards), np.bool_)
    unobserved[observed] = False
    order = np.append(order, np.flatnonzero(unobserved & (poser.cards == 1)))
    if strategy.stages is not None:
        order = order[np.argsort(strategy.stages[order], kind="stable")]
    whole = select(problem.packed.graph, problem.factors, 1 + unobserved)._replace(cards=poser.cards)
    junction = junction_tree(whole, order)
    try:
        layouts = partial(lay_out, n_inputs=problem.n_probes, n_read=problem.n_probes)
        layout, _, n_slices, _ = fit(graph, tree, layouts, options.limits, strategy)
    except TooExpensive:
        return order, junction, 3 * tree.terms.sum(), int(8 * (tree.sizes.sum() + tree.sizes.max()))
    return (order, junction, n_slices * layout.tree.terms[layout.schedule.ops[STEP::OP_WIDTH]].sum(), layout.peak_bytes)
