"""The search itself: a quick start, the exact answer if it fits, and otherwise a proof or steady improvement."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from sepset.engines.bounds.minibucket import MiniBuckets
from sepset.engines.estimate import Best
from sepset.engines.exact.limits import Limits, Options
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.problem.reduced import Reduced, reduced_model
from sepset.engines.exact.tasks.marginals import marginals
from sepset.engines.exact.tasks.maxima import most_probable
from sepset.engines.scoring import log_score
from sepset.engines.search.annealing import Annealer
from sepset.engines.search.clock import Clock, OutOfTime
from sepset.engines.search.field import field_of, spreads
from sepset.engines.search.neighbourhoods import AGREED, Neighbourhoods
from sepset.engines.search.pruning import best_above, simplified
from sepset.engines.search.shifting import Shifted
from sepset.errors import TooExpensive
from sepset.model.arrays import Floats, Ints
from sepset.model.evidence import Evidence
from sepset.model.packed import Packed
from sepset.planning.cutset import choose_cutset
from sepset.planning.greedy import whole_order
from sepset.planning.sweep import sweep_stages
from sepset.runtime.progress import report
from sepset.runtime.threads import each, usable

_PATIENCE = 30
_TOLERANCE = 1e-10  # relative, within which a bound proves a score
_GAP_SHARES = (1 / 64, 1 / 32, 1 / 20, 1 / 8, 1 / 4, 1 / 2, 1)
_SHARPNESS = 8.0  # of the power sums that stand for maxima


def proves(bound: float, score: float) -> bool:
    return score > -math.inf and bound - score <= _TOLERANCE * (1 + abs(score))


class Search:
    """`found` is the best so far at any moment, so that a caller can use it after Ctrl-C."""

    def __init__(
        self, plans: PlanCache, evidence: Evidence, asked: list[int] | None, seconds: float, options: Options
    ) -> None:
        self._plans, self._evidence, self._asked, self._options = plans, evidence, asked, options
        self._clock, self._seconds = Clock(seconds, options), seconds
        self._lock, self._failed = threading.Lock(), threading.Event()
        self.found = Best(-math.inf, np.empty(0, np.int64), math.inf, iterations=0)

    def _used(self) -> float:
        return self._clock.used()

    def _planning(self) -> float:
        return self._clock.planning(len(self._logs.at))

    def _going(self, until: float) -> bool:
        report("searching", self._used())
        return self._used() < until and not (self._failed.is_set() or self._proven())

    def _proven(self) -> bool:
        return self.found.upper_bound == -math.inf or proves(self.found.upper_bound, self.found.log_score)

    def run(self) -> Best:
        asked = self._plans.builder.everything if self._asked is None else np.array(self._asked, np.int64)
        reduced = reduced_model(self._plans.builder, self._evidence, asked, self._options.limits)
        if reduced is None:
            return self.found._replace(upper_bound=-math.inf)
        self._prepare(reduced)
        mixed = bool(self._summed.any())
        self._shift(0.0, 2)
        if not self._proven() and not self._solve_exactly():
            # On a model too large for many neighbourhoods, shifting makes better use of the time.
            self._shift(self._used() + 0.06 if self._planning() < 0.05 else 0.8, 1000)
            until = self._share_for_maxima() if mixed else 0.985
            # The floors of a proof are set from the best score, so that must first be a fair one.
            self._in_threads(self._explore, min(self._used() + 0.04, until))
            self._in_threads(self._explore, until, self._prove)
            if mixed:
                self._search_marginal()
        return self.found

    def _share_for_maxima(self) -> float:
        """Of the time for marginal MAP: the less of the gap to the bound that summing could close, the more."""
        gap = self.found.upper_bound - self.found.log_score
        return 0.9 if 20 * self._slack < gap < math.inf else 0.4

    def _prepare(self, reduced: Reduced) -> None:
        self._reduced, self._logs, self._summed, graph = reduced, reduced.logs, reduced.summed, reduced.logs.graph
        self._slack = float(np.log(graph.cards[self._summed]).sum())  # A sum is at most its count of maxima.
        self._shifted = Shifted(self._logs)
        # Scores are taken from a copy, since shifting changes its own tables.
        self._hard = self._shifted.field.packed._replace(values=self._shifted.field.packed.values.copy())
        # This penalty is low enough for annealing to pass through zeros.
        self._soft = field_of(self._logs, 2 * spreads(self._logs)[1].max() + 1)
        self._beliefs: Floats | None = None  # of the mini-buckets for marginal MAP
        self._best, self._best_score = np.zeros(len(graph.cards), np.int64), -math.inf

    def _offer(self, states: Ints, score: float | None = None, exact: bool = True) -> None:
        """Records an assignment. Without a `score`, the summed variables count at their own states."""
        with self._lock:
            if score is None:
                if (penalised := log_score(self._hard, states)) >= self._best_score:
                    self._best, self._best_score = states, penalised
                score, exact = log_score(self._logs, states), not self._summed.any()
            found = self.found._replace(iterations=self.found.iterations + 1)
            if score > found.log_score or (exact and not found.score_is_exact and score > -math.inf):
                own = self._reduced.states_of(states).astype(np.int64)
                found = found._replace(states=own, log_score=score, score_is_exact=exact)
            self.found = found

    def _bound(self, bound: float) -> None:
        with self._lock:
            self.found = self.found._replace(upper_bound=min(self.found.upper_bound, bound))

    def _shift(self, until: float, most_rounds: int) -> None:
        """Tightens the bound until it stalls, and offers the assignments that the shifted tables suggest."""
        shifted, last = self._shifted, math.inf
        for done in range(1, most_rounds + 1):
            shifted.sweep()
            ending = done == most_rounds or not self._going(until)
            if ending or done % 16 == 0:
                self._bound((bound := shifted.bound()) + self._slack)
                self._offer(shifted.decoded())
                self._margins = shifted.margins()
                if ending or last - bound < 1e-9 * (1 + abs(bound)):
                    return
                last = bound

    def _solve_exactly(self) -> bool:
        def solve(options: Options) -> None:
            answers = most_probable(self._plans, self._evidence, self._asked, 1, options)
            self.found = answers[0] if answers else Best(-math.inf, self.found.states, -math.inf)

        return self._clock.within(0.6, len(self._logs.at), solve)

    def _prove(self, until: float) -> None:
        """Asks for an assignment above ever lower floors. The first that is found is the best; a miss is a bound."""
        if self._planning() > 0.03:  # Its steps cannot be broken off, and would overrun.
            return
        limits = Limits(int(min(self._options.limits.memory / 2, 5e7 * self._seconds + 2**20)), math.inf)
        top, lowest = self._shifted.bound(), float(spreads(self._logs)[0].sum()) - 1
        with suppress(OutOfTime, TooExpensive):
            if self._summed.any():
                self._bound_marginal(limits, self._used() + 0.2 * until)
            for share in _GAP_SHARES:
                known = max(self.found.log_score, lowest)
                floor = known + max((1 - share) * (top - known), _TOLERANCE / 2 * (1 + abs(known)))
                # If a floor near the bound takes long, the last is out of reach.
                deadline = min(self._used() + max(share, 0.35) * until, until - self._planning())
                if not self._going(deadline):
                    return
                if (states := best_above(self._shifted, floor, limits, partial(self._going, deadline))) is not None:
                    self._offer(states)
                    self._bound(log_score(self._logs, states) + self._slack)
                    return
                self._bound(-math.inf if known == lowest and share == 1 else floor + self._slack)

    def _bound_marginal(self, limits: Limits, until: float) -> None:
        """Weighted mini-buckets that sum first, and then nearly maximise."""
        logs = self._shifted.pruned(-math.inf)
        if logs is not None and (reduced := simplified(logs, np.flatnonzero(~self._summed), limits)):
            order, _ = whole_order(reduced.logs.graph, (~reduced.summed).astype(np.int64), 2.0**200, most_work=5e6)
            buckets = MiniBuckets(reduced, limits.memory / 25, 1, order, np.where(reduced.summed, 1, _SHARPNESS))
            found = buckets.tighten(100, 1e-3, partial(self._going, until))
            self._bound(found.log_z)
            self._beliefs = found.marginals if found.log_z > -math.inf else None

    def _in_threads(
        self,
        work: Callable[[np.random.Generator, float], None],
        until: float,
        first: Callable[[float], None] | None = None,
    ) -> None:
        """One of the threads does `first` before it joins in."""

        def run(thread: int) -> None:
            if first and not thread:
                first(until)
            work(rngs[thread], until)

        threads = usable(min(self._options.strategy.threads, 8))
        rngs = [np.random.default_rng([seed, self.found.iterations]) for seed in range(threads)]
        each(run, range(threads), threads, self._failed)

    def _neighbourhoods(self, packed: Packed, summed: Ints, rng: np.random.Generator) -> Neighbourhoods:
        """Each about as costly to solve as to plan, or more if there is much time."""
        entries = max(1500 * len(packed.at), 1e5 * self._seconds)
        entries = min(entries, 3e7 * self._seconds, self._options.limits.memory / 800 / self._options.strategy.threads)
        return Neighbourhoods(packed, summed, self._margins, max(entries, 4.0), rng)

    def _explore(self, rng: np.random.Generator, until: float) -> None:
        """Shares the time among annealing and each kind of neighbourhood, with more for what has lately paid."""
        near = self._neighbourhoods(self._hard, np.empty(0, np.int64), rng)
        annealer = Annealer(self._soft, self._seconds, rng)

        def improve(kind: int, states: Ints, other: Ints) -> Ints:
            improved, whole = near.improve(kind, states, other)
            assert improved, "a field has no zeros"
            self._offer(improved.states)
            if whole and not self._summed.any():
                self._bound(log_score(self._logs, improved.states))
            return improved.states

        # The climber is polished until it sticks. Then the best takes what it can from it, and it starts anew.
        climber, height, idle = self._best, self._best_score, 0
        spent, wins = np.zeros(AGREED + 1), np.ones(AGREED + 1)
        longest = self._planning()  # No step may overrun.
        while self._going(until - longest):
            kind, began = int((spent / wins).argmin()), self._used()
            if kind == AGREED:
                self._offer(rival := annealer.run(climber))
                moved = improve(AGREED, *sorted((climber, rival), key=lambda each: -log_score(self._hard, each)))
            else:
                moved = improve(kind, climber, climber)
            score = log_score(self._hard, moved)
            gained = not proves(score, height) or height == -math.inf
            climber, height, idle = moved, score, 0 if gained else idle + 1
            taken = self._used() - began
            spent[kind], longest = spent[kind] + taken, max(0.9 * longest, taken)
            spent, wins = 0.99 * spent, 0.99 * wins + 0.003
            wins[kind] += gained
            if idle > _PATIENCE and self._going(until - longest):
                improve(AGREED, self._best, climber)
                climber, height, idle = self._shake(rng), -math.inf, 0

    def _shake(self, rng: np.random.Generator) -> Ints:
        """The best assignment, with some variables near each other set at random."""
        graph, n = self._logs.graph, len(self._best)
        distances = sweep_stages(graph, int(rng.integers(n)), 1) + rng.random(n)
        shaken = distances <= np.quantile(distances, 2 ** -rng.uniform(0, 3))
        return np.where(shaken, rng.integers(graph.cards), self._best)

    def _search_marginal(self) -> None:
        """Neighbourhoods in which the summed variables are summed: all of them, if they are not too tangled."""
        graph = self._logs.graph
        narrow = graph._replace(cards=np.where(self._summed, graph.cards, 1))
        order, _ = whole_order(narrow, np.zeros(len(graph.cards), np.int64), 2.0**60)
        held, late = ~self._summed, np.zeros(len(graph.cards))
        late[order] = np.arange(len(order))
        # Summed variables that must be held are maximised over in place of that, which gives a lower bound.
        choose_cutset(graph, order, late, max(2e5 * self._seconds / len(order), float(graph.cards.max())), held)
        exact = not (held & self._summed).any()

        starts = [self._best]
        if self._beliefs is not None:  # Where sums matter, these point to another peak than the maxima do.
            rows = np.split(self._beliefs, self._reduced.first_state[1:-1])
            starts.append(np.where(self._summed, self._best, [row.argmax() for row in rows]))
        self._in_threads(partial(self._climb, order[~held[order]], exact, starts), 0.97 if exact else 0.75)
        if not self.found.score_is_exact and self.found.log_score > -math.inf:
            self._clock.within(0.98, len(self._logs.at), self._rescore)

    def _climb(self, summed: Ints, exact: bool, starts: list[Ints], rng: np.random.Generator, until: float) -> None:
        """Climbs from any start that no thread has taken, and after that from the best, shaken."""
        near = self._neighbourhoods(self._logs, summed, rng)
        while self._going(until):
            with self._lock:
                climber, height, idle = starts.pop() if starts else self._shake(rng), -math.inf, 0
            while (idle := idle + 1) <= _PATIENCE and self._going(until):
                with suppress(TooExpensive):
                    improved, _ = near.improve(int(rng.integers(AGREED)), climber, climber)
                    if improved and improved.log_score >= height - 1e-9:
                        idle = 0 if improved.log_score > height + 1e-9 else idle
                        climber, height = improved.states, improved.log_score
                        if height >= self.found.log_score - 1e-9:
                            self._best = climber
                            self._offer(climber, height, exact)

    def _rescore(self, options: Options) -> None:
        asked = self._plans.builder.everything.tolist() if self._asked is None else self._asked
        evidence = self._evidence._replace(hard=self._evidence.hard | dict(zip(asked, self.found.states.tolist())))
        self.found = self.found._replace(
            log_score=marginals(self._plans, evidence, [], options).log_z, score_is_exact=True
        )
