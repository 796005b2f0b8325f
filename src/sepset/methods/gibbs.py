"""Blocked Gibbs sampling."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

from sepset.engines.estimate import Estimate
from sepset.methods.approximate import Sampler, nothing_found, relevant_part
from sepset.methods.base import NO_SAMPLES, Asked, Codes
from sepset.methods.fields import THREADS, Option
from sepset.model.data import ModelData
from sepset.model.evidence import Evidence
from sepset.options import check_count

if TYPE_CHECKING:
    from sepset.engines.sampling.gibbs import GibbsSampler


_CHAINS = Option(check_count, int, "N", "How many to run and compare.")
_BURN_IN = Option(partial(check_count, least=0), int, "N", "The sweeps that each chain first discards.", True)


@dataclass(frozen=True, kw_only=True)
class Gibbs(Sampler, name="gibbs"):
    """Blocked Gibbs sampling, with R-hat, effective sample size and standard errors.

    Parameters
    ----------
    samples : int, default 10000
        Sweeps over every variable, in all chains together.
    seed : int or None, default 0
        The same seed gives the same result, and None a new one each time.
    chains : int, default 4
        How many chains to run and compare.
    burn_in : int, optional
        The sweeps that each chain first discards; by default a quarter of its share.
    threads : int, optional
        By default, every core that the process may use.

    Raises
    ------
    InputError
        If an option is not valid.

    Examples
    --------
    >>> import sepset
    >>> posterior = sepset.infer(sepset.example("asia"), {"dysp": "yes"}, sepset.Gibbs())
    >>> round(posterior.marginal("bronc")["yes"], 1), posterior.info.accuracy
    (0.8, 'error estimated')
    """

    chains: int = field(default=4, metadata=_CHAINS.metadata)
    burn_in: int | None = field(default=None, metadata=_BURN_IN.metadata)
    threads: int | None = field(default=None, metadata=THREADS)

    answers = "marginals and samples"

    def _estimate(self, model: ModelData, evidence: Evidence, asked: Asked) -> Estimate:
        return self._run(model, evidence)[1]

    def _draw(self, model: ModelData, evidence: Evidence, count: int) -> tuple[Codes, Estimate]:
        sampler, found = self._run(model, evidence)
        return (sampler.samples(count), found) if sampler else NO_SAMPLES

    def _run(self, model: ModelData, evidence: Evidence) -> tuple[GibbsSampler | None, Estimate]:
        """There is no sampler if the evidence is impossible."""
        part = relevant_part(model, evidence, self.threads)
        if (sampler := part.gibbs(self.chains, self.seed)) is None:
            return None, nothing_found(model, evidence, self, part.reduced is None)
        sweeps = max(4, -(-self.samples // self.chains))  # enough to compare the two halves of a chain
        sampler.burn_in(sweeps // 4 if self.burn_in is None else self.burn_in)
        return sampler, sampler.run(sweeps)
