"""The mean-field approximation."""

from __future__ import annotations

from dataclasses import dataclass, field

from sepset.engines.estimate import Estimate
from sepset.methods.approximate import Approximate, nothing_found
from sepset.methods.base import Asked
from sepset.methods.engines import message_graph
from sepset.methods.fields import MAX_ITER, TOL
from sepset.model.data import ModelData
from sepset.model.evidence import Evidence


@dataclass(frozen=True, kw_only=True)
class MeanField(Approximate, name="mean-field"):
    """The independent marginals that are nearest the posterior, with a lower bound on log Z.

    Parameters
    ----------
    max_iter : int, default 1000
        The most rounds. If it has not converged by then, it warns.
    tol : float, default 1e-8
        It stops once no marginal moves by this much.

    Raises
    ------
    InputError
        If an option is not valid.

    Examples
    --------
    >>> import numpy as np
    >>> import sepset
    >>> field = sepset.FactorGraph.grid(np.zeros((3, 3, 2)), 0.2 * np.eye(2))
    >>> sepset.infer(field, method=sepset.MeanField()).log_z < sepset.infer(field).log_z
    True
    """

    max_iter: int = field(default=1000, metadata=MAX_ITER)
    tol: float = field(default=1e-8, metadata=TOL)

    answers = "probabilities"

    def _estimate(self, model: ModelData, evidence: Evidence, asked: Asked) -> Estimate:
        from sepset.engines.propagation.loopy import Settings
        from sepset.engines.propagation.meanfield import mean_field

        settings = Settings(tol=self.tol, max_iter=self.max_iter)
        return mean_field(message_graph(model, tables=True), evidence, settings) or nothing_found(model, evidence, self)
