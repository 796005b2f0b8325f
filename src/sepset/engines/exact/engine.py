"""The exact engine of one model: chooses between planning for a question and reusing a general plan.

Planning for one question is like renting, and a general plan like buying. The engine adds up the
work it has done, and spends a like amount on a general plan, and later on a better one.
"""

from __future__ import annotations

import hashlib
import math
import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.budget import lay_out_for_reuse
from sepset.engines.exact.general import General
from sepset.engines.exact.limits import Limits, too_large, too_wide
from sepset.engines.exact.noisy import NoisyChains
from sepset.engines.exact.oneoff import OneOff
from sepset.engines.exact.problem import Poser, Problem
from sepset.engines.exact.program import lay_out
from sepset.engines.exact.run import EVERY_PROBE, NO_PROBE
from sepset.engines.exact.simplify import simplify
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import Evidence
from sepset.model.packed import Hypergraph, Packed, pack
from sepset.planning.greedy import Ordering
from sepset.planning.search import COST_PER_SECOND, Strategy, first_order, search
from sepset.planning.tree import Tree

NO_EVIDENCE = Evidence({}, {})

# Costs, in dense multiply-adds: of a one-off question's Python, and of planning and loading its factors.
_QUESTION_COST, _FACTOR_COST, _ENTRY_COST = 800_000, 5000, 30
_THOROUGH_RUNS, _THOROUGH_MOST = 500, 1.0 * COST_PER_SECOND
_SLOW = 0.5 * COST_PER_SECOND
_MOST_TREES, MOST_BATCHES = 8, 4
MOST_KEPT_BYTES = 10**9  # in a workspace that stays with the model


class Options(NamedTuple):
    limits: Limits
    strategy: Strategy  # its share and allowance are set here, from the effort
    effort: str


def strategy_for(options: Options, passes: int, entries: float) -> Strategy:
    """The search for a tree that runs `passes` times, where a first order has this many entries."""
    if options.effort == "quick":
        return options.strategy
    allowance = 0.0
    if options.effort == "thorough":
        allowance = min(_THOROUGH_RUNS * (3 * entries + 20_000), _THOROUGH_MOST)
    # The order that is hinted at has been searched for already.
    share = (0.5 if options.strategy.hint is None else 0.05) * passes
    return options.strategy._replace(share=share, allowance=allowance)


def sums_first(problem: Problem, strategy: Strategy) -> tuple[Problem, Strategy]:
    """Readies a problem for maximising over its probes' variables, and summing over the others first."""
    degrees = np.bincount(problem.graph.variables, minlength=len(problem.graph.cards))
    summed = (degrees > 0) & ~problem.in_probes()
    # A variable in one factor is summed at that factor's next step, which must not be one that maximises.
    lone = np.flatnonzero(summed & (degrees == 1))
    cards = problem.packed.graph.cards
    if len(lone):
        problem = problem.with_factors(pack(cards, lone[:, None].tolist(), [np.ones(cards[v]) for v in lone]))
    return problem, strategy._replace(summed=summed if summed.any() else None)


class Engine:
    def __init__(self, packed: Packed, directed: bool, n_own: int) -> None:
        self.packed, self.poser = packed, Poser(packed, directed, n_own)
        self.parents_first: Ints | None = None  # The order of forward sampling, once it is needed.
        self._chains = NoisyChains(packed, n_own) if directed and len(packed.at) > n_own else None
        self._sizes = packed.graph.table_sizes()
        self._overhead = _overhead(len(self._sizes) + len(packed.graph.cards), float(self._sizes.sum()))
        self._general: General | None = None
        self._thorough = False
        self._spent, self._next_purchase = 0.0, 1.5 * self._overhead
        self._rents: dict[bool, float] = {}  # The recent cost of a one-off question: for all marginals, or not.
        self._trees: dict[bytes, Tree] = {}
        self.batches: dict[Hashable, Any] = {}  # Plans for tables of cases.
        self.maxima: dict[Hashable, Any] = {}  # Plans for most probable explanations.
        self._lock = threading.Lock()

    def bounded(self, options: Options) -> Options:
        """Thousands of chains can take a greedy order long to get nowhere, so there it gives up sooner."""
        if self._chains is None:
            return options
        most_work = min(options.strategy.most_work, 1e7 + 200.0 * len(self.packed.graph.variables))
        return options._replace(strategy=options.strategy._replace(most_work=most_work))

    def marginals(self, evidence: Evidence, asked: list[int] | None, options: Options) -> tuple[Floats, float]:
        """Log Z, and a vector with the asked variables' posteriors, by default all, each at its first state."""
        if self._spent > self._next_purchase or (options.effort == "thorough" and not self._thorough):
            self._buy(options)
        general = self._general
        if general and options.strategy.free and general.peak_bytes <= options.limits.memory:
            several = asked is None or len(asked) > 1
            cost = general.cost if several else general.forward_cost
            # Until a rent is known, only a question about every variable is assumed to be as dear.
            rent = self._rents.get(asked is None, _SLOW if asked is None else self._overhead)
            if cost <= rent and cost <= options.limits.seconds * COST_PER_SECOND:
                self._spent += cost
                probe = EVERY_PROBE if several else asked[0] if asked else NO_PROBE
                return general.run(evidence, probe, options.strategy.threads)
        variables = self.poser.everything if asked is None else np.array(asked, np.int64)
        problem = self.poser.pose(evidence, variables)
        size = int(self.poser.first_state[-1])
        job, cost = self.plan(problem, self.poser.first_state[variables], options)
        if options.strategy.free:
            self._spent += cost
            self._rents[asked is None] = (3 * self._rents.get(asked is None, cost) + cost) / 4
        return job.posteriors(size) if job else (np.zeros(size), -math.inf)

    def all_are_cheap(self, n_asked: int) -> bool:
        """Whether every marginal costs no more than this many single ones."""
        general = self._general
        if general is None:
            return False
        return general.cost <= 2 * n_asked * min(general.forward_cost, self._rents.get(False, math.inf))

    def joint(self, evidence: Evidence, asked: list[int], options: Options) -> tuple[Floats, float]:
        """Log Z, and the joint posterior with the last variable fastest."""
        size = math.prod(self.poser.cards[asked].tolist())
        if 64 * size > max(options.limits.memory, 2**20):
            raise too_large(f"the joint of these {len(asked)} variables", min(64 * size, 10**300), options.limits)
        problem = self.poser.pose(evidence, np.array(asked), joint=True)
        job, _ = self.plan(problem, np.zeros(1, np.int64), options)
        return job.posteriors(size) if job else (np.zeros(size), -math.inf)

    def samples(
        self, evidence: Evidence, variables: Ints, count: int, rng: np.random.Generator, options: Options
    ) -> NDArray[np.int32] | None:
        """(variables, samples) states, or None if the evidence is impossible."""
        job, _ = self.plan(self.poser.pose(evidence, variables), variables, options, keep=True)
        return job.samples(count, rng) if job else None

    def plan(
        self, problem: Problem, answer_at: Ints, options: Options, keep: bool = False
    ) -> tuple[OneOff | None, float]:
        """A function of its arguments alone. No job if Z is plainly zero. Also the cost, planning included."""
        planned, strategy, cost = self.find_tree(problem, options, 3 if len(answer_at) and not keep else 1)
        if planned is None:
            return None, cost
        job = OneOff(*planned, answer_at, options.limits, strategy, keep)
        return job, cost + job.fitted.cost

    def find_tree(
        self,
        problem: Problem,
        options: Options,
        passes: int,
        *,
        maximising: bool = False,
        probed: Callable[[Problem], Problem] = lambda problem: problem,
    ) -> tuple[tuple[Problem, Tree] | None, Strategy, float]:
        """The problem, simplified if that pays, with its tree; the strategy; and the cost of all that.

        `probed` adds any probes on factors, once noisy nodes' links have taken their places.
        """
        cost = _overhead(len(problem.factors), self.entries_of(problem, options))
        strategy = options.strategy
        if self._chains is not None:  # Those of absent findings must fall apart before anything is planned.
            problem, hint = self._chains.reordered(problem)
            strategy = strategy._replace(hint=hint)
            if (untangled := simplify(probed(problem), merge=strategy.stages is None)) is None:
                return None, strategy, cost
            problem = untangled
        else:
            problem = probed(problem)
        staged, strategy = sums_first(problem, strategy) if maximising else (problem, strategy)
        first = first_order(staged.graph, strategy)
        strategy = strategy_for(options._replace(strategy=strategy), passes, first.entries)
        if strategy.budget(3 * first.entries) > 4 * cost or first.entries > _SLOW:
            simpler, cost = simplify(problem, merge=strategy.stages is None), 3 * cost
            if simpler is None:
                return None, strategy, cost
            if not all(map(np.array_equal, simpler.graph, problem.graph)):
                staged, strategy = sums_first(simpler, strategy) if maximising else (simpler, strategy)
                first = first_order(staged.graph, strategy)
            tree = self._remembered_search(staged.graph, strategy, first)
        else:
            tree = search(staged.graph, strategy, first)
        if tree is None:
            raise too_wide(strategy)
        return (staged, tree), strategy, cost + strategy.budget(tree.cost)

    def entries_of(self, problem: Problem, options: Options) -> float:
        """In its factors' tables, which must fit even before any step. Shared tables are copied out."""
        entries = float(self._sizes[problem.factors[problem.factors < len(self._sizes)]].sum())
        if 8 * entries > max(options.limits.memory, 2**20):
            raise too_large("this model", 8 * entries, options.limits)
        return entries

    def _remembered_search(self, graph: Hypergraph, strategy: Strategy, first: Ordering) -> Tree | None:
        if not strategy.free or strategy.summed is not None:
            return search(graph, strategy, first)
        parts = (*(array.tobytes() for array in graph), repr(strategy._replace(threads=1, hint=None)).encode())
        key = hashlib.blake2b(b"|".join(parts)).digest()
        tree = self._trees.get(key) or search(graph, strategy, first)
        if tree is not None:
            self._trees = with_entry(self._trees, key, tree, _MOST_TREES)
        return tree

    def _buy(self, options: Options) -> None:
        """Prepares a general plan, or a better one, if one fits."""
        if options.effort == "quick" or not options.strategy.free or not self._lock.acquire(blocking=False):
            return
        try:
            self._next_purchase = 8 * max(self._spent, self._overhead)
            thorough = options.effort == "thorough"
            self._thorough |= thorough
            memory = min(options.limits.memory, MOST_KEPT_BYTES)
            if 16 * self._sizes.sum() > memory:
                return
            problem = simplify(self.poser.pose(NO_EVIDENCE, self.poser.everything))
            if problem is None:
                return
            first = first_order(problem.graph, options.strategy)
            most = strategy_for(options._replace(effort="thorough"), 3, first.entries).allowance
            allowance = most if thorough else min(self._spent / 2, most)
            if allowance == most:
                self._thorough, self._next_purchase = True, math.inf
            tree = search(problem.graph, options.strategy._replace(allowance=allowance), first)
            if tree is None or 8 * tree.sizes.sum() > memory or tree.cost > 20 * _SLOW:
                return
            layouts = partial(lay_out, n_inputs=problem.n_probes, n_read=problem.n_probes, keep=True)
            layout = lay_out_for_reuse(problem, tree, layouts, memory, 4 * allowance)
            better = self._general is None or layout.cost < self._general.cost
            if better and layout.peak_bytes <= memory:
                self._general = General(problem, layout, self.poser.first_state)
        finally:
            self._lock.release()


def with_entry(cache: dict[Any, Any], key: Hashable, value: Any, most: int) -> dict[Any, Any]:
    """A new cache with the latest entries. One is never changed, so other threads may go on reading it."""
    return dict([*((k, v) for k, v in cache.items() if k != key), (key, value)][-most:])


def _overhead(n_factors: int, entries: float) -> float:
    return _QUESTION_COST + _FACTOR_COST * n_factors + _ENTRY_COST * entries
