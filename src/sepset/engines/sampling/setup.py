"""From a model and its evidence to bounds and samplers."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from sepset.engines.bounds.minibucket import MiniBuckets
from sepset.engines.estimate import IMPOSSIBLE, Estimate
from sepset.engines.exact.limits import Options
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.problem.reduced import reduced_model
from sepset.engines.sampling.forward import Forward
from sepset.engines.sampling.gibbs import GibbsSampler, dispersed_starts, feasible_starts
from sepset.engines.sampling.importance import ImportanceSampler, Proposal
from sepset.model.evidence import Evidence

_FOR_STARTS, _BYTES_A_FACTOR = 8e6, 2000
_FOR_SEARCH, _MOST_FOR_SEARCH = 2e5, 200_000  # bytes, and factors


class RelevantPart:
    """The part of a model that the evidence bears on. `reduced` is None if nothing is possible."""

    def __init__(self, plans: PlanCache, evidence: Evidence, options: Options, keep_barren: bool = False) -> None:
        self.forward = Forward(plans, evidence)
        self._threads = options.strategy.threads
        self.reduced = reduced_model(
            plans.builder, evidence, plans.builder.everything if keep_barren else self.forward.core, options.limits
        )
        self._buckets: MiniBuckets | None = None

    def memory_for(self, tables: float) -> float:
        """What mini-buckets need to have that many bytes of tables, beside those that a large model needs anyway."""
        logs = self.reduced and self.reduced.logs
        return tables + (_BYTES_A_FACTOR * len(logs.at) + 16 * logs.values.nbytes if logs else 0)

    def bound(self, memory: float, max_iter: int, tol: float, going: Callable[[], bool] | None = None) -> Estimate:
        """Bounds log Z by weighted mini-buckets, which then serve as the proposal."""
        if self.reduced is None:
            return IMPOSSIBLE
        buckets = MiniBuckets(self.reduced, memory, self._threads)
        found = buckets.tighten(max_iter, tol, going)
        if found.log_z > -math.inf:
            self._buckets = buckets
            if not found.exact:
                states, score = Proposal(buckets).heaviest()
                lower = buckets.lower_bound(states) if score > -math.inf else -math.inf
                found = found._replace(log_z_bounds=(min(lower, found.log_z), found.log_z))
        return found

    @cached_property
    def _proposal(self) -> Proposal | None:
        """The mini-buckets as a proposal. It is made after the bounds, since it reads tables that they overwrite."""
        return None if self._buckets is None else Proposal(self._buckets)

    def importance(self, seed: int | None) -> ImportanceSampler:
        assert self._proposal is not None, "bound comes first"
        return ImportanceSampler(self.forward, self._proposal, seed, self._threads)

    def gibbs(self, chains: int, seed: int | None, most_entries: float | None = None) -> GibbsSampler | None:
        """A Gibbs sampler, or None if no assignment of positive weight was found to start from."""
        if self.reduced is None:
            return None
        rng = np.random.default_rng(seed)
        if self.reduced.logs.values.min() > -math.inf:
            starts = dispersed_starts(self.reduced, rng, max(2, chains))
            if self._buckets is None and len(self.reduced.logs.at) <= _MOST_FOR_SEARCH:
                self.bound(self.memory_for(_FOR_SEARCH), 5, 0.01)
        else:
            if self._buckets is None:
                self.bound(self.memory_for(_FOR_STARTS), 10, 0.01)
            if self._proposal is None or not len(starts := feasible_starts(self._proposal, rng, self.forward.size)):
                return None
        if self._proposal is not None and chains > 2 and (best := self._proposal.heaviest())[1] > -math.inf:
            # Chains that all miss a narrow mode would agree. One that starts in it shows that they have not mixed.
            starts = np.insert(starts, min(chains - 1, len(starts)), best[0], axis=0)
        return GibbsSampler(self.reduced, self.forward, starts, rng.spawn(chains), self._threads, most_entries)
