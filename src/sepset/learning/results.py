"""The result of fitting."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

from sepset.errors import counted
from sepset.learning.measurements import kind_of
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.typing import Label


@dataclass(frozen=True, repr=False, eq=False)
class Fit[M: Model = BayesNet]:
    """A fitted model and how the fitting went, which `fit` returns.

    Attributes
    ----------
    model : BayesNet, DynamicNet or FactorGraph
        With the fitted tables.
    log_likelihood : float
        The log probability of the table under it; with Gaussian nodes, a log density. After the pseudo-likelihood, NaN.
    history : tuple of float
        The log-likelihood after each round.
    objectives : tuple of float
        The same plus the prior's term, Σ prior log θ, which EM never lets fall. For a factor graph, what was
        maximised: the log-likelihood or pseudo-likelihood, less the penalty.
    iterations : int
        The rounds taken.
    converged : bool
        Whether the last round gained less than `tol`.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> sepset.fit(pd.DataFrame({"coin": ["heads", "tails"]}), [])
    <Fit of <BayesNet: 1 variable, 0 arcs>: log-likelihood -1.38629 after 1 round>
    """

    model: M
    log_likelihood: float
    history: tuple[float, ...]
    objectives: tuple[float, ...]
    iterations: int
    converged: bool
    _counts: Floats = field()
    _remarks: Sequence[str] = ()
    _nodes: BayesNet | None = None  # whose entries the counts are for, if not the model's

    def __repr__(self) -> str:
        rounds = counted(self.iterations, "round") + ", not converged" * (not self.converged)
        score = (
            "by pseudo-likelihood" if math.isnan(self.log_likelihood) else f"log-likelihood {self.log_likelihood:.6g}"
        )
        return f"<Fit of {self.model!r}: {score} after {rounds}>"

    @property
    def columns(self) -> dict[Label, str]:
        """How each variable was taken: as "discrete", as "intervals" or as "gaussian"."""
        return dict(zip(self.model.variables, map(kind_of, self.model.data.states)))

    @property
    def unseen(self) -> dict[Label, list[tuple[Label, ...]]]:
        """For each variable that has any, the parents' states that no row can have had. Those rows had no data.

        In a dynamic network, a variable with several nodes is named by the step at which each takes over: "rain[1]".
        """
        if not isinstance(net := self._nodes or self.model, BayesNet):
            return {}
        found = {}
        counts = net.data.packed._replace(values=self._counts)
        for v, name in enumerate(net.variables):
            *parents, own = net.data.family(v)
            if (empty := counts.table(v).reshape(-1, len(own) or 1).sum(axis=1) == 0).any():
                found[name] = [
                    key for key, unused in zip(product(*(p.labels for p in parents if p.labels)), empty) if unused
                ]
        return found
