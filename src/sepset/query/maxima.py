"""Most probable assignments, by each method."""

from __future__ import annotations

import math

import numpy as np

from sepset.engines.estimate import Best, Estimate
from sepset.errors import InputError, TooExpensive, warn_unconverged
from sepset.model.base import Model
from sepset.model.evidence import Evidence
from sepset.model.pairwise import as_pairwise
from sepset.query.chains import as_chains
from sepset.query.estimates import describe_unconverged
from sepset.query.methods import EXACT, Anytime, GraphCut, LoopyBP, Method
from sepset.query.options import thread_count
from sepset.query.prepared import exact_engine, exact_marginals, message_network
from sepset.query.results import EXACT_SEARCH, Assignment, SearchInfo

_SURELY_FEW = 16
# Of each further assignment: for itself and its rivals that wait, and for each factor that is traced back through.
_BYTES_EACH, _SECONDS_EACH, _SECONDS_A_FACTOR = 2000, 3e-5, 7e-7


class Interrupted(KeyboardInterrupt):
    """Ctrl-C during an Anytime search. `best` is the best Assignment so far."""

    def __init__(self, best: Assignment) -> None:
        super().__init__(best)
        self.best = best


def best_assignments(
    model: Model, evidence: Evidence, asked: list[int] | None, count: int, method: Method
) -> list[Assignment]:
    """None if the evidence is impossible."""
    if count > _SURELY_FEW:
        count = _within_limits(model, evidence, asked, count, method)
    if asked is None and (chain := as_chains(model, evidence, method)):
        return [Assignment(model, None, path, score, score, EXACT_SEARCH) for score, path in chain.n_best(count)]
    if count == 1 and isinstance(method, Anytime):
        return _search(model, evidence, asked, method)
    if count == 1 and asked is None and isinstance(method, GraphCut):
        return _cut(model, evidence, method)
    if count == 1 and asked is None and isinstance(method, LoopyBP):
        return _max_product(model, evidence, method)
    from sepset.engines.exact.tasks.maxima import most_probable

    question = "the k best assignments" if count > 1 else "marginal MAP" if asked else "the most probable explanation"
    options = method._exact(question)._options_for(model)
    found = most_probable(exact_engine(model), evidence, asked, count, options)
    return [Assignment(model, asked, b.states, b.log_score, b.log_score, EXACT_SEARCH) for b in found]


def _within_limits(model: Model, evidence: Evidence, asked: list[int] | None, count: int, method: Method) -> int:
    """Refuses more assignments than fit the method's limits. Those that are impossible do not count."""
    from sepset.engines.exact.limits import check_time, too_large
    from sepset.engines.exact.plan_cache import PlanCache
    from sepset.engines.exact.problem.build import ProblemBuilder
    from sepset.engines.exact.tasks.marginals import marginals
    from sepset.planning.search import COST_PER_SECOND

    options = method._exact("the k best assignments")._options_for(model)
    size, seconds = _BYTES_EACH + 8 * len(model._names), _SECONDS_EACH + _SECONDS_A_FACTOR * len(model._packed.at)
    if count > min(options.limits.memory / size, options.limits.seconds / seconds):
        packed = model._unfolded()
        support = PlanCache(ProblemBuilder(packed.support(), False, len(model._names)))
        allowed = evidence._replace(soft={v: np.sign(weights) for v, weights in evidence.soft.items()})
        log_possible = marginals(support, allowed, [], options).log_z
        log_possible = min(log_possible, np.log(model._cards[asked]).sum()) if asked is not None else log_possible
        count = min(count, 1 + round(math.exp(min(log_possible, 700))))
        if count * size > max(options.limits.memory, 2**20):
            raise too_large(f"a list of {count:,} assignments", count * size, options.limits, "for fewer")
        check_time(f"finding {count:,} assignments", count * seconds * COST_PER_SECOND, options.limits)
    return max(count, 2)


def _search(model: Model, evidence: Evidence, asked: list[int] | None, method: Anytime) -> list[Assignment]:
    from sepset.engines.search.anytime import Search, proves

    def assignment(found: Best) -> Assignment:
        optimal = found.score_is_exact and proves(found.upper_bound, found.log_score)
        info = SearchInfo(optimal, optimal, found.iterations, found.score_is_exact)
        return Assignment(
            model, asked, found.states, found.log_score, found.log_score if optimal else found.upper_bound, info
        )

    search = Search(exact_engine(model), evidence, asked, method.seconds, method._exact("")._options)
    try:
        found = search.run()
    except KeyboardInterrupt:
        if search.found.log_score == -math.inf:
            raise
        raise Interrupted(assignment(search.found)) from None
    if found.log_score > -math.inf:
        return [assignment(found)]
    if found.upper_bound == -math.inf:
        return []
    raise TooExpensive(f"no assignment of positive weight was found in {method.seconds:g} seconds; allow more")


def _max_product(model: Model, evidence: Evidence, method: LoopyBP) -> list[Assignment]:
    from sepset.engines.propagation.loopy import max_product

    network, n = message_network(model, maximising=True), len(model._names)
    if (found := max_product(network, evidence, method._settings())) is None:
        return []
    run, states = found
    score, bound = network.log_score(states, evidence), network.log_most(evidence)
    if helpers := len(states) > n:  # Those of noisy nodes were maximised over, but the score must sum them.
        everything = evidence._replace(hard=dict(enumerate(states[:n].tolist())))
        score = exact_marginals(model, everything, [], EXACT._options)[1]
        bound = evidence.log_most
    if score == -math.inf:
        raise TooExpensive("max-product found no assignment of positive weight; use Exact or Anytime")
    if not run.converged:
        unconverged = Estimate(np.empty(0), score, iterations=run.rounds, residual=run.residual)
        warn_unconverged(describe_unconverged(method, unconverged))
    optimal = run.is_tree and not helpers
    info = SearchInfo(optimal, run.converged, run.rounds, True)
    return [Assignment(model, None, states[:n], score, score if optimal else max(bound, score), info)]


def _cut(model: Model, evidence: Evidence, method: GraphCut) -> list[Assignment]:
    from sepset.engines.cuts.moves import first_unfit, solve

    def refuse(factor: int, fault: str) -> InputError:
        names = [model.variables[v] for v in model._packed.graph.scope(factor)]
        return InputError(f"GraphCut cannot take factor {factor} over {names}, which {fault}; use Exact or Anytime")

    pairwise, factors, constant = model._pairwise, None, 0.0
    if pairwise is None:
        if len(wide := np.flatnonzero(np.diff(model._packed.graph.start) > 2)):
            raise refuse(int(wide[0]), "has more than two variables")
        pairwise, factors, constant = as_pairwise(model._tabulated())
    pairwise = pairwise._replace(unary=pairwise.with_evidence({}, evidence.soft))
    n, k = pairwise.unary.shape
    fixed, free = np.zeros(n, np.int64), np.ones(n, np.bool_)
    fixed[list(evidence.hard)] = list(evidence.hard.values())
    free[list(evidence.hard)] = False
    if (edge := first_unfit(pairwise, free)) is not None:
        fault = (
            "is not submodular: it favours unequal states" if k == 2 else "is not a metric, as alpha-expansion needs"
        )
        raise refuse(n + edge if factors is None else int(factors[edge]), fault)
    states, score, bound, moves = solve(pairwise, fixed, free, thread_count(method.threads))
    if bound + constant == -math.inf:
        return []
    if score == -math.inf:
        raise InputError("alpha-expansion found no assignment of positive weight; use Exact or Anytime")
    return [
        Assignment(
            model, None, states, score + constant, bound + constant, SearchInfo(bound == score, True, moves, True)
        )
    ]
