"""Marginals, log Z and samples by the methods that need not be exact."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from sepset.engines.estimate import IMPOSSIBLE, Estimate
from sepset.errors import InputError, TooExpensive, counted
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.evidence import Evidence
from sepset.query.methods import Anytime, Exact, Gibbs, ImportanceSampling, LoopyBP, MeanField, Method, MiniBucket
from sepset.query.options import thread_count
from sepset.query.prepared import exact_engine, exact_marginals, message_network
from sepset.runtime.memory import parse_bytes

if TYPE_CHECKING:
    from sepset.engines.sampling.forward import States
    from sepset.engines.sampling.gibbs import GibbsSampler
    from sepset.engines.sampling.importance import ImportanceSampler
    from sepset.engines.sampling.setup import Core

_MOST_RUNS = 1000


def estimate(model: Model, evidence: Evidence, method: Method, asked: list[int] | None = None) -> Estimate:
    """It has the marginals of every variable, unless Anytime could give exactly those that were asked for."""
    if isinstance(method, LoopyBP):
        from sepset.engines.propagation.loopy import sum_product

        found = sum_product(message_network(model), evidence, method._settings())
    elif isinstance(method, MeanField):
        found = _mean_field(model, evidence, method)
    elif isinstance(method, MiniBucket):
        found = _mini_buckets(model, evidence, method)
    elif isinstance(method, Gibbs):
        sampler = _gibbs(model, evidence, method)
        found = sampler.run(method._sweeps) if sampler else IMPOSSIBLE
    elif isinstance(method, ImportanceSampling):
        weigher, bounds = _importance(model, evidence, method)
        if weigher and bounds[0] < bounds[1]:
            weigher.least_log_z = min(max(bounds[0], _lower_bound(model, evidence)), bounds[1])
            bounds = weigher.least_log_z, bounds[1]
        found = (weigher and weigher.run(method.samples)) or _nothing_found(model, evidence, method, weigher is None)
        found = _allowing_for_modes(model, evidence, method, found._replace(log_z_bounds=bounds))
    elif isinstance(method, Anytime):
        from sepset.engines.search.sums import TimedSums

        network = partial(message_network, model)
        options = Exact(max_memory=method.max_memory, threads=method.threads)
        timed = TimedSums(exact_engine(model), network, evidence, method.seconds, options._options_for(model))
        found = timed.exactly(asked) or timed.approximately()
    else:
        raise method._refusal("probabilities")
    if found.log_z == -math.inf:
        return IMPOSSIBLE
    if model._directed and not found.exact:
        found = _within_probability(found, evidence)
    return found._replace(marginals=_padded(model, found.marginals), errors=_errors(model, evidence, found.errors))


def _padded(model: Model, values: Floats) -> Floats:
    """Without helper variables, and with the last zero that results expect."""
    return np.append(values[: model._first_state[-1]], 0.0)


def _errors(model: Model, evidence: Evidence, errors: Floats | None) -> Floats | None:
    if errors is not None:
        errors = _padded(model, errors)
        for v in evidence.hard:
            errors[model._first_state[v] : model._first_state[v + 1]] = 0
    return errors


def _within_probability(found: Estimate, evidence: Evidence) -> Estimate:
    """In a network, P(e) is at most 1, and with no evidence it is 1."""
    if not (evidence.hard or evidence.soft):
        return found._replace(log_z=0.0, log_z_bounds=(0.0, 0.0))
    most = evidence.log_most
    lower, upper = (min(bound, most) for bound in found.log_z_bounds)
    return found._replace(log_z=min(found.log_z, most), log_z_bounds=(lower, upper))


def _nothing_found(model: Model, evidence: Evidence, method: Method, proven: bool = False) -> Estimate:
    """The evidence is impossible if a quick test shows that. Otherwise the method has failed."""
    try:
        quick = Exact(max_seconds=1.0, effort="quick")._options_for(model)
        if proven or exact_marginals(model, evidence, [], quick)[1] == -math.inf:
            return IMPOSSIBLE
    except TooExpensive:
        pass
    raise TooExpensive(f"{type(method).__name__} found no assignment of positive weight; use LoopyBP or Anytime")


def _mean_field(model: Model, evidence: Evidence, method: MeanField) -> Estimate:
    from sepset.engines.propagation.loopy import Settings
    from sepset.engines.propagation.meanfield import mean_field

    settings = Settings(tol=method.tol, max_iter=method.max_iter)
    return mean_field(message_network(model, tables=True), evidence, settings) or _nothing_found(
        model, evidence, method
    )


def _core(model: Model, evidence: Evidence, threads: int | None, whole: bool = False) -> Core:
    from sepset.engines.sampling.setup import Core

    return Core(exact_engine(model), evidence, Exact(threads=threads)._options, whole)


def _memory(core: Core, max_memory: int | str | None, default: float) -> float:
    return core.memory_for(default) if max_memory is None else parse_bytes(max_memory, "max_memory")


def _lower_bound(model: Model, evidence: Evidence) -> float:
    from sepset.engines.propagation.meanfield import quick_lower_bound

    return quick_lower_bound(message_network(model, tables=True), evidence)


def _mini_buckets(model: Model, evidence: Evidence, method: MiniBucket) -> Estimate:
    def bound(core: Core) -> Estimate:
        return core.bound(_memory(core, method.max_memory, 64e6), method.max_iter, method.tol)

    core = _core(model, evidence, method.threads, whole=True)
    found = bound(core)
    if found.exact:
        return found
    lower, upper = found.log_z_bounds
    if len(core.forward.core) < len(model.variables):  # Barren nodes are needed for their marginals, but loosen bounds.
        pruned = bound(_core(model, evidence, method.threads))
        lower = max(lower, pruned.log_z_bounds[0])
        upper = min(upper, pruned.log_z_bounds[1])
    lower = max(lower, _lower_bound(model, evidence))
    return found._replace(log_z=upper, log_z_bounds=(min(lower, upper), upper))


def _gibbs(model: Model, evidence: Evidence, method: Gibbs) -> GibbsSampler | None:
    """Burnt in. None if the evidence is impossible."""
    core = _core(model, evidence, method.threads)
    sampler = core.gibbs(method.chains, method.seed)
    if sampler is None:
        _nothing_found(model, evidence, method, core.reduced is None)
    else:
        sampler.burn_in(method._sweeps // 4 if method.burn_in is None else method.burn_in)
    return sampler


def _importance(
    model: Model, evidence: Evidence, method: ImportanceSampling
) -> tuple[ImportanceSampler | None, tuple[float, float]]:
    """No sampler if the evidence is impossible. Also bounds on log Z."""
    from sepset.engines.sampling.forward import Forward
    from sepset.engines.sampling.importance import ImportanceSampler

    if method.proposal == "mini-bucket":
        core = _core(model, evidence, method.threads)
        bound = core.bound(_memory(core, method.max_memory, 16e6), 15, 0.01)
        return core.importance(method.seed) if bound.log_z > -math.inf else None, bound.log_z_bounds
    if not model._directed:
        raise InputError('likelihood weighting needs a BayesNet; use proposal="mini-bucket"')
    forward = Forward(exact_engine(model), evidence, everything=True)
    return ImportanceSampler(forward, None, method.seed, thread_count(method.threads)), (-math.inf, math.inf)


def _allowing_for_modes(model: Model, evidence: Evidence, method: ImportanceSampling, found: Estimate) -> Estimate:
    """Samples cannot show a mode that none came near, but bounds can show how much it could weigh."""
    from sepset.engines.sampling.forward import Forward
    from sepset.engines.sampling.importance import allowing_for, unseen_share

    if found.log_z == -math.inf:
        return found
    lower, upper = found.log_z_bounds
    most = upper
    if method.proposal != "mini-bucket":
        most = upper = Forward(exact_engine(model), evidence, everything=True).most_log_weight()
        if found.converged and unseen_share(found.log_z, found.iterations, most) > 0.01:
            with suppress(TooExpensive):
                core = _core(model, evidence, method.threads)
                upper = min(upper, core.bound(_memory(core, method.max_memory, 16e6), 15, 0.01).log_z)
    unseen = unseen_share(found.log_z, found.iterations, most, upper)
    return allowing_for(found, unseen)._replace(log_z_bounds=(min(lower, upper), upper))


def approximate_samples(
    model: Model, evidence: Evidence, method: Gibbs | ImportanceSampling, count: int, seed: int
) -> tuple[States, Estimate]:
    """(variables, samples) states, and what says how good they are."""
    none = np.empty((len(model.variables), 0), np.int32)
    if isinstance(method, Gibbs):
        if sampler := _gibbs(model, evidence, replace(method, seed=seed)):
            checked = sampler.run(method._sweeps)
            return sampler.samples(count), checked
        return none, IMPOSSIBLE
    weigher, bounds = _importance(model, evidence, replace(method, seed=seed))
    pool = max(method.samples, 10 * count)
    if not (drawn := weigher and weigher.resample(count, pool)):
        return none, _nothing_found(model, evidence, method, weigher is None)
    return drawn[0], _allowing_for_modes(model, evidence, method, drawn[1]._replace(log_z_bounds=bounds))


def conditioned_joint(
    model: Model, evidence: Evidence, method: Method, asked: list[int]
) -> tuple[Floats, list[Estimate]]:
    """P(a, b, ...) as P(a) P(b | a) ..., with a run for each state of the earlier ones. Also the runs."""
    sizes = [len(model._states[v]) for v in asked]
    first = model._first_state
    runs = list[Estimate]()
    if (count := sum(math.prod(sizes[:i]) for i in range(len(sizes)))) > _MOST_RUNS:
        raise TooExpensive(f"this joint would take {count:,} runs of {type(method).__name__}; use Exact, or samples")
    method = replace(method, seconds=method.seconds / count) if isinstance(method, Anytime) else method
    joint = np.ones(1)
    for depth, v in enumerate(asked):
        rows = np.zeros((len(joint), sizes[depth]))
        for row in np.flatnonzero(joint):
            states = row // np.array([math.prod(sizes[i + 1 : depth]) for i in range(depth)], int) % sizes[:depth]
            hard = evidence.hard | dict(zip(asked, states.tolist()))
            found = estimate(model, evidence._replace(hard=hard), method, [v])
            runs.append(found._replace(marginals=np.empty(0), errors=None))
            rows[row] = joint[row] * found.marginals[first[v] : first[v + 1]] if found.log_z != -math.inf else 0
        joint = rows.ravel()
    return (joint / joint.sum(), runs) if joint.any() else (joint, [IMPOSSIBLE])


def describe_unconverged(method: Method, found: Estimate) -> str:
    if found.r_hat is not None:
        return (
            f"the chains have not mixed (R-hat {found.r_hat:.3g}, effective sample size {found.ess:.0f}), so the"
            " result may be far off; draw more samples, or use Anytime"
        )
    if found.ess is not None:
        from sepset.engines.sampling.importance import LEAST_ESS

        if found.ess >= LEAST_ESS and found.log_z < found.log_z_bounds[0]:
            return (
                "the samples have missed most of the weight, which is known to be larger;"
                " raise max_memory, or use Anytime"
            )
        if found.ess >= min(LEAST_ESS, 0.9 * found.iterations):
            return (
                "the bounds on log Z leave room for a mode that no sample came near, so the result may be far off;"
                " raise max_memory, or draw more samples"
            )
        return (
            f"the weights are worth only {found.ess:.3g} independent samples, so the result may be far off;"
            " draw more samples, or raise max_memory"
        )
    advice = "allow more seconds" if isinstance(method, Anytime) else "raise max_iter"
    advice += " or damping" * isinstance(method, LoopyBP)
    return (
        f"{type(method).__name__} had not converged after {counted(found.iterations, 'round')}"
        f" (residual {found.residual:.2g}), so the result may be far off; {advice}"
    )
