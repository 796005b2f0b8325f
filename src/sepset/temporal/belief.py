"""Filtering one step at a time."""

from __future__ import annotations

import math
from collections.abc import Mapping
from copy import copy
from typing import Any

from sepset.engines.estimate import Accuracy
from sepset.engines.gaussian.mixtures import Mixture
from sepset.errors import counted
from sepset.methods.base import Method, no_log_z
from sepset.methods.exact import EXACT
from sepset.methods.tracking import tracking_for
from sepset.model.dynamic import DynamicNet, check_dynamic
from sepset.model.evidence import encode
from sepset.query.density import Density
from sepset.query.results import Distribution
from sepset.temporal.stream import Stream
from sepset.typing import Label


class Belief:
    """What is known of a dynamic network's present, given the steps so far.

    It never changes: `update` gives a new one, in time and memory that do not grow with the steps. So it can be kept to
    go back to, shared by threads, or pickled to go on later.

    Parameters
    ----------
    model : DynamicNet
        The network. The first update is its step 0, and until then the marginals are that step's prior.
    method : Method, default Exact()
        For an interface too wide for that, LoopyBP() gives approximate answers.

    Examples
    --------
    >>> import sepset
    >>> belief = sepset.Belief(sepset.example("umbrella"))
    >>> for seen in ["yes", "yes"]:
    ...     belief = belief.update({"umbrella": seen})
    >>> belief.marginal("rain")
    P(rain) = {'yes': 0.883357, 'no': 0.116643}
    """

    def __init__(self, model: DynamicNet, method: Method = EXACT) -> None:
        data = check_dynamic(model)
        self._before = self._after = Stream.new(data, tracking_for(data, method))
        self._row, self._log_likelihood, self._rounding = self._after.blank(1), 0.0, 0.0

    def __repr__(self) -> str:
        return f"<Belief after {counted(self.steps, 'step')}{'' if self.exact else ', approximate'}>"

    @property
    def steps(self) -> int:
        """The number of updates so far."""
        return self._after.n_steps

    @property
    def exact(self) -> bool:
        """Whether its answers are exact."""
        return self._after.tracking.method.always_exact

    @property
    def log_likelihood(self) -> float:
        """The log probability of all the findings so far, or with Gaussians their log density."""
        if math.isnan(self._log_likelihood):
            raise no_log_z(self._after.tracking.method)
        return self._log_likelihood + self._rounding

    def update(self, evidence: Mapping[Any, Any] | None = None) -> Belief:
        """Go one step on.

        Parameters
        ----------
        evidence : mapping, optional
            The step's findings, as for `infer`. With none, the result is a forecast.

        Returns
        -------
        Belief
            A new one.

        Raises
        ------
        ImpossibleEvidence
            If the findings cannot follow the earlier ones. This belief is still good, so the step can be tried again.
        TooExpensive
            If the interface between steps is too wide.

        Examples
        --------
        >>> import sepset
        >>> today = sepset.Belief(sepset.example("umbrella")).update({"umbrella": "yes"})
        >>> today.update().marginal("rain")
        P(rain) = {'yes': 0.627273, 'no': 0.372727}
        """
        stream = self._after
        findings, row = encode(stream.model, evidence), stream.blank(1)
        for v, state in findings.hard.items():
            row.codes[v, 0] = state
        for v, number in findings.numbers.items():
            row.numbers[v, 0] = number
        if findings.soft:
            row = row._replace(soft={v: weights[None] for v, weights in findings.soft.items()})
        found, after = stream.advance(row, ())
        new = object.__new__(Belief)
        new._before, new._after, new._row = stream, after, row
        # What each addition rounds away is kept, so that the total does not drift.
        new._log_likelihood = self._log_likelihood + found.log_likelihood
        new._rounding = self._rounding + (found.log_likelihood - (new._log_likelihood - self._log_likelihood))
        return new

    def marginal(self, variable: Label) -> Distribution | Density:
        """Compute a variable's distribution at the latest step.

        Parameters
        ----------
        variable : str or int
            The variable's name.

        Returns
        -------
        Distribution or Density
            Given all the findings so far.

        Raises
        ------
        InputError
            If there is no such variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.Belief(sepset.example("umbrella")).update({"umbrella": "no"}).marginal("rain")
        P(rain) = {'yes': 0.111111, 'no': 0.888889}
        """
        model, accuracy = self._before.model, Accuracy.of(self.exact)
        v = model.names.variable(variable)
        found, names = self._before.advance(self._row, (v,))[0], (model.variables[v],)
        if v not in model.gaussians:
            return Distribution(names, (model.states[v],), found.values[:, 0], accuracy)
        mixture: Mixture | None = found.mixture(v) if found.mixture else None
        mean, sd = found.values[:, 0].tolist()
        return Density(names, mean, sd, accuracy, mixture and (lambda: copy(mixture)))
