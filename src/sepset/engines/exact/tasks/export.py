"""A general plan as plain lists, for a program in another language to run."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

from sepset.engines.exact.limits import Options
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.program.planner import Planned
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.evidence import NO_EVIDENCE
from sepset.model.packed import LOG
from sepset.planning.search import COST_PER_SECOND

_PASSES = 30  # A few runs, at the pace of a script.
_LONGEST_SEARCH = 0.5 * COST_PER_SECOND


def general_plan(plans: PlanCache, options: Options, widest: float) -> Planned | None:
    """A plan with an indicator on every variable, or None if Z is plainly zero. Wider orders are given up."""
    strategy = options.strategy._replace(widest=widest, longest=_LONGEST_SEARCH)
    problem = plans.builder.build(NO_EVIDENCE, plans.builder.everything)
    return plans.planner.plan(problem, options._replace(strategy=strategy), _PASSES)[0]


def as_lists(planned: Planned | None) -> dict[str, Any]:
    """The parts of a plan, with each table as an array. `Program` in `viz/static/program.js` describes them."""
    if planned is None:
        zero = {"cards": [], "scopes": [[]], "tables": [{"weights": np.zeros(1)}], "factors": [0]}
        return zero | {"indicators": [], "steps": [], "logLoose": 0}
    problem, tree = planned.problem, planned.tree
    graph, n_factors = problem.graph, len(problem.factors) - problem.n_indicators
    at = starts(graph.table_sizes())
    problem.tables(graph, values := np.empty(at[-1]))
    leaves = [values[begin:end] for begin, end in pairwise(at.tolist())]
    tables, factors = _distinct(leaves[:n_factors], problem.packed.kinds[problem.factors[:n_factors]])
    steps = range(tree.n_leaves, len(tree.left))
    return {
        "cards": graph.cards.tolist(),
        "scopes": [*map(graph.scope, range(tree.n_leaves)), *map(tree.scopes.scope, steps)],
        "tables": tables,
        "factors": factors,
        "indicators": [states.astype(np.int64).tolist() for states in leaves[n_factors:]],
        "steps": np.column_stack((tree.left, tree.right))[tree.n_leaves :].tolist(),
        "logLoose": problem.log_loose(),
    }


def _distinct(leaves: list[Floats], kinds: Ints) -> tuple[list[dict[str, Floats]], list[int]]:
    """Each different table once, and which of them each leaf has."""
    seen: dict[tuple[str, bytes], int] = {}
    names = ["logs" if kind == LOG else "weights" for kind in kinds.tolist()]
    which = [seen.setdefault((name, leaf.tobytes()), len(seen)) for name, leaf in zip(names, leaves)]
    return [{name: np.frombuffer(entries)} for name, entries in seen], which
