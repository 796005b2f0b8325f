"""The best marginals and log Z that can be had in a given time.

The exact answer if it fits. Otherwise belief propagation, then the same between ever larger exact parts,
then bounds. Samplers take the time that is left, and count for as much as their errors deserve.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from sepset.engines.bounds.compensation import compensate
from sepset.engines.bounds.relaxation import BYTES_AN_ENTRY, Relaxation
from sepset.engines.estimate import IMPOSSIBLE, Estimate, proven
from sepset.engines.exact.limits import Options
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.problem.reduced import reduced_model
from sepset.engines.exact.tasks.marginals import marginals
from sepset.engines.propagation.graph import MessageGraph
from sepset.engines.propagation.loopy import Settings, sum_product
from sepset.engines.propagation.meanfield import quick_lower_bound
from sepset.engines.sampling.importance import MOST_UNSEEN, allowing_for, unseen_share
from sepset.engines.sampling.setup import RelevantPart
from sepset.engines.search.anytime import Search
from sepset.engines.search.clock import Clock
from sepset.errors import TooExpensive
from sepset.model.evidence import Evidence
from sepset.runtime.progress import reporting_as

# Mini-bucket entries for each second of a stage, so that it has time for some dozens of rounds.
_COMPENSATED_ENTRIES, _BOUNDED_ENTRIES = 6e6, 1.5e6
_CHAINS = 4
_SETTLED = 0.02  # a residual


class TimedSums:
    def __init__(
        self,
        plans: PlanCache,
        network: Callable[..., MessageGraph],
        evidence: Evidence,
        seconds: float,
        options: Options,
    ) -> None:
        self._plans, self._network, self._evidence, self._options = plans, network, evidence, options
        self._clock = Clock(seconds, options)
        self._size = int(plans.builder.first_state[-1])
        self._planning = self._clock.planning(len(plans.builder.packed.at))

    def _until(self, share: float) -> Callable[[], bool]:
        """A test for whether this share of the time that is now left has yet to go."""
        end = self._clock.used() + share * (0.97 - self._clock.used())
        return lambda: self._clock.used() < end

    def _memory(self, share: float, entries_a_second: float) -> float:
        seconds = share * (1 - self._clock.used()) * self._clock.seconds
        return min(BYTES_AN_ENTRY * entries_a_second * seconds, self._options.limits.memory)

    def exactly(self, asked: list[int] | None) -> Estimate | None:
        found: list[Estimate] = []

        def solve(options: Options) -> None:
            result = marginals(self._plans, self._evidence, asked, options)
            found.append(proven(result.values, result.log_z))

        return found[0] if self._clock.within(0.8, len(self._plans.builder.packed.at), solve) else None

    def approximately(self) -> Estimate:
        with reporting_as("estimating", self._clock.used):
            return self._estimate()

    def _estimate(self) -> Estimate:
        large = self._planning > 0.05 * (1 - self._clock.used())  # Too large for anything that needs a plan.
        settings = Settings(0.3, "sequential", 1e-8, 10**9 if large else 500, 1, self._until(0.8 if large else 0.08))
        best = sum_product(self._network(), self._evidence, settings)
        best = best._replace(marginals=best.marginals[: self._size])
        if best.exact or large:
            return best
        with suppress(TooExpensive):
            best = self._compensated(best)
        if best.exact:
            return best
        core = RelevantPart(self._plans, self._evidence, self._options)
        try:
            bound = core.bound(self._memory(0.2, _BOUNDED_ENTRIES), 30, 0.003, self._until(0.2))
        except TooExpensive:
            return best
        if bound.log_z == -math.inf:
            return IMPOSSIBLE
        unsettled = (best.residual or 0) > _SETTLED
        if unsettled:  # Mini-buckets are biased, but less than messages that oscillate.
            first = self._plans.builder.first_state
            covered = np.repeat(np.add.reduceat(bound.marginals, first[:-1]) > 0, np.diff(first))
            best = best._replace(marginals=np.where(covered, bound.marginals, best.marginals))
        lower, upper = bound.log_z_bounds
        lower = max(lower, quick_lower_bound(self._network(tables=True), self._evidence, self._until(0.03)))
        if unsettled or lower == -math.inf:  # Strong ties or zeros: the best assignment alone has much of the weight.
            seconds = 0.1 * max(0.97 - self._clock.used(), 0.01) * self._clock.seconds
            lower = max(lower, Search(self._plans, self._evidence, None, seconds, self._options).run().log_score)
        sampled, weighed = self._sampled(core, lower := min(lower, upper))
        unseen = unseen_share(weighed.log_z, weighed.iterations, upper, upper) if weighed else 0.0
        fixed, best = best, _combined(best, sampled) if sampled else best
        if sampled is weighed and best.errors is not None:  # The samples help, but their errors may not hold.
            best = allowing_for(best, unseen) if unseen <= MOST_UNSEEN else fixed._replace(marginals=best.marginals)
        if weighed and weighed.converged:
            best = best._replace(log_z=weighed.log_z, log_z_error=allowing_for(weighed, unseen).log_z_error)
        elif unsettled:  # Samples that have not converged tend to fall short, so they act as a lower bound.
            least = max(lower, weighed.log_z if weighed else -math.inf)
            best = best._replace(log_z=(least + upper) / 2 if least > -math.inf else upper)
        return best._replace(log_z=min(max(best.log_z, lower), upper), log_z_bounds=(lower, upper))

    def _compensated(self, best: Estimate) -> Estimate:
        reduced = reduced_model(
            self._plans.builder, self._evidence, self._plans.builder.everything, self._options.limits
        )
        if reduced is None:
            return IMPOSSIBLE
        for share in (0.03, 0.35):
            going = self._until(share)
            relaxed = Relaxation(reduced, self._memory(share, _COMPENSATED_ENTRIES), self._options.strategy.threads)
            found = compensate(relaxed, going)
            if found.exact:
                return found
            if (found.residual or 0) <= max(best.residual or 0, _SETTLED):
                best = found
            if self._planning > 0.02:
                break
        return best

    def _sampled(self, core: RelevantPart, least_log_z: float) -> tuple[Estimate | None, Estimate | None]:
        """Tries both samplers, and gives the rest to the more precise. Returns its estimate, and that by weights."""
        importance = core.importance(0)
        importance.least_log_z = least_log_z
        weighed = importance.run(2**62, self._until(0.15))
        began, gibbs, chained = self._clock.used(), core.gibbs(_CHAINS, 0), None
        if gibbs and self._clock.used() + 5 * (self._clock.used() - began) < 0.9:
            going, began, sweeps = self._until(0.04), self._clock.used(), 0
            while not sweeps or going():
                gibbs.burn_in(1 + sweeps // 2)
                sweeps += 1 + sweeps // 2
            rate = sweeps / (self._clock.used() - began)

            def run(share: float) -> Estimate | None:
                count = int(rate * share * (0.97 - self._clock.used()))
                return gibbs.run(count) if count >= 20 else None

            chained = run(0.17)
            promising = chained is not None and (chained.r_hat or 1) < 1.3
            if _error(chained) < _error(weighed) or (promising and _error(weighed) == math.inf):
                return run(0.85) or chained, weighed
        weighed = importance.run(2**62, self._until(0.95))
        return weighed, weighed


def _error(estimate: Estimate | None) -> float:
    """Mean square, or infinite if the sampler does not trust its own errors."""
    trusted = estimate is not None and estimate.converged and estimate.errors is not None
    return float((estimate.errors**2).mean()) if trusted else math.inf  # type: ignore[union-attr,operator]


def _combined(fixed: Estimate, sampled: Estimate) -> Estimate:
    """Moves towards the samples as far as their distance exceeds their noise, since the rest of it is bias."""
    assert sampled.errors is not None
    scale = 1 / (fixed.marginals + sampled.marginals + 1e-3)  # As in Hellinger's distance.
    noise = float((scale * sampled.errors**2).sum()) * (1 if sampled.converged else 4)
    distance = float((scale * (sampled.marginals - fixed.marginals) ** 2).sum())
    share = 1 - noise / distance if distance > noise and (sampled.converged or (sampled.ess or 0) >= 10) else 0.0
    if (fixed.residual or 0) > _SETTLED:
        share = max(share, 1 - 1 / math.sqrt(sampled.ess or 1))
    marginals = fixed.marginals + share * (sampled.marginals - fixed.marginals)
    if not sampled.converged:
        return fixed._replace(marginals=marginals)
    errors = np.hypot(sampled.errors, marginals - sampled.marginals)
    return sampled._replace(marginals=marginals, log_z=fixed.log_z, errors=errors, log_z_error=None)
