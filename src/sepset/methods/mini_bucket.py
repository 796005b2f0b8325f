"""Weighted mini-bucket elimination."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sepset.engines.estimate import Estimate
from sepset.methods.approximate import Approximate, bucket_memory, lower_bound, relevant_part
from sepset.methods.base import Asked
from sepset.methods.fields import MAX_ITER, MAX_MEMORY, THREADS, TOL
from sepset.model.data import ModelData
from sepset.model.evidence import Evidence

if TYPE_CHECKING:
    from sepset.engines.sampling.setup import RelevantPart


_MEMORY = 64e6


@dataclass(frozen=True, kw_only=True)
class MiniBucket(Approximate, name="mini-bucket"):
    """Weighted mini-bucket elimination, with upper and lower bounds on log Z. It is exact if the model fits.

    Parameters
    ----------
    max_memory : int or str, optional
        Bytes, or text such as "2GB". By default about 64 MB, and more for a large model.
    max_iter : int, default 20
        The most rounds in which to tighten the upper bound.
    tol : float, default 1e-3
        It stops once a round gains less.
    threads : int, optional
        By default, every core that the process may use.

    Raises
    ------
    InputError
        If an option is not valid.

    Examples
    --------
    >>> import sepset
    >>> info = sepset.infer(sepset.example("asia"), {"dysp": "yes"}, sepset.MiniBucket()).info
    >>> [round(bound, 3) for bound in info.log_z_bounds]
    [-0.83, -0.83]
    """

    max_memory: int | str | None = field(default=None, metadata=MAX_MEMORY)
    max_iter: int = field(default=20, metadata=MAX_ITER)
    tol: float = field(default=1e-3, metadata=TOL)
    threads: int | None = field(default=None, metadata=THREADS)

    answers = "probabilities"

    def _estimate(self, model: ModelData, evidence: Evidence, asked: Asked) -> Estimate:
        part = relevant_part(model, evidence, self.threads, keep_barren=True)
        found = self._bound(part)
        if found.exact:
            return found
        lower, upper = found.log_z_bounds
        if len(part.forward.core) < len(model.names):  # Barren nodes are needed for their marginals, but loosen bounds.
            pruned = self._bound(relevant_part(model, evidence, self.threads)).log_z_bounds
            lower, upper = max(lower, pruned[0]), min(upper, pruned[1])
        lower = max(lower, lower_bound(model, evidence))
        return found._replace(log_z=upper, log_z_bounds=(min(lower, upper), upper))

    def _bound(self, part: RelevantPart) -> Estimate:
        return part.bound(bucket_memory(part, self.max_memory, _MEMORY), self.max_iter, self.tol)
