"""A network whose tables are themselves the probes, so that one plan serves any values of them.

The reverse pass then gives each family's posterior, which EM counts, or the derivative by each entry.
"""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from sepset.engines.exact.budget import fit
from sepset.engines.exact.engine import MOST_BATCHES, NO_EVIDENCE, Engine, Options, with_entry
from sepset.engines.exact.limits import too_large
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import lay_out, lower
from sepset.engines.exact.restrict import PROBE, select
from sepset.engines.exact.run import EVERY_PROBE
from sepset.engines.exact.workspace import Workspace, Workspaces
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import Evidence
from sepset.model.packed import Packed, join, pack
from sepset.planning.search import first_order, search
from sepset.planning.tree import Tree
from sepset.runtime.simd import LOGS, WEIGHTS

_MOST_SHARE = 100  # runs' worth of planning


def with_probes_for(problem: Problem, tables: Ints) -> Problem:
    """With a probe in place of each of these factors. An entry's place is where its value was."""
    packed, chosen = problem.packed, np.isin(problem.factors, tables)
    probes = Packed(packed.graph, np.full(len(packed.at), PROBE), packed.at, np.arange(len(packed.values), dtype=float))
    factors = np.concatenate((problem.factors[~chosen], problem.factors[chosen] + len(packed.at)))
    packed = join(packed, probes)
    graph = select(packed.graph, factors, problem.graph.cards)
    return Problem(packed, factors, graph, problem.fixed, int(chosen.sum()))


def _with_link_rules(problem: Problem, n_own: int) -> Problem:
    """With what no parameter can change about the links of noisy nodes: a level never falls along the chain.

    A probe has no zeros, so without these the chain of an absent finding would not fall apart.
    """
    graph, factors = problem.packed.graph, problem.factors[len(problem.factors) - problem.n_probes :]
    scopes = [scope[1:] for f in factors.tolist() if len(scope := graph.scope(f)) == 3 and scope[-1] >= n_own]
    rules = [np.triu(np.ones(graph.cards[scope])) for scope in scopes]
    return problem.with_factors(pack(graph.cards, scopes, rules)) if scopes else problem


def plan_families(engine: Engine, n_runs: int, options: Options, most_entries: float) -> tuple[Problem, Tree] | None:
    """For any tables and any findings, in a network with no helpers. None if it would be wider than that."""
    poser, key = engine.poser, ("families", most_entries, n_runs.bit_length())
    if key not in (plans := engine.batches):
        problem = with_probes_for(poser.pose(NO_EVIDENCE, poser.everything[:0], prune=False), poser.everything)
        strategy = options.strategy._replace(share=min(0.2 * n_runs, _MOST_SHARE), widest=100 * most_entries)
        tree = search(problem.graph, strategy, first_order(problem.graph, strategy))
        fits = tree is not None and tree.sizes.sum() <= most_entries
        plans = engine.batches = with_entry(plans, key, (problem, tree) if fits else None, MOST_BATCHES)
    found: tuple[Problem, Tree] | None = plans[key]
    return found


class Gradients:
    """Of log Z by the weight of each entry, for any weights."""

    def __init__(self, problem: Problem, tree: Tree) -> None:
        layout = lay_out(tree, problem.n_probes, problem.n_probes)
        program = lower(layout, np.zeros(problem.n_probes, np.int64))._replace(gradients=True)
        self._spaces = Workspaces(layout, program, problem)

    def at(self, weights: Floats) -> Floats:
        for semiring in (WEIGHTS, LOGS):
            answer = np.zeros(len(weights) + 1)
            with self._spaces.borrowed(semiring) as space:
                if space.run(EVERY_PROBE, answer, weights):
                    break
        return answer[:-1]


def one_case(
    engine: Engine, evidence: Evidence, tables: Ints, values: Floats, options: Options, gradients: bool
) -> tuple[Floats, float]:
    """For a network too wide for one plan: these tables' posteriors or gradients, with the evidence sliced away.

    For gradients, barren nodes are left out. Their true ones are equal along each row.
    """
    posed = engine.poser.pose(evidence, engine.poser.everything[:0], prune=gradients)
    n_own = len(engine.poser.everything)
    planned, strategy, _ = engine.find_tree(
        posed, options, 3, probed=lambda problem: _with_link_rules(with_probes_for(problem, tables), n_own)
    )
    answer = np.zeros(len(values) + 1)
    if planned is None:
        return answer[:-1], -math.inf
    problem, tree = planned
    layout, sliced, *_ = fit(
        problem.graph,
        tree,
        partial(lay_out, n_inputs=problem.n_probes, n_read=problem.n_probes),
        options.limits,
        strategy,
    )
    if sliced:
        raise too_large("this network", 8 * tree.sizes.sum(), options.limits)
    space = Workspace(layout, lower(layout, np.zeros(problem.n_probes, np.int64))._replace(gradients=gradients))
    while not (space.load(problem) and space.run(EVERY_PROBE, answer, values, strategy.threads)):
        space.use_logarithms()
    return answer[:-1], space.take_log_z(answer) + problem.log_loose()
