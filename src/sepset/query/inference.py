"""One model, its evidence and a method, by position. It remembers its answers, and how far they can be trusted."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from sepset.engines.estimate import NOTHING, Accuracy, Estimate, proven
from sepset.errors import ImpossibleEvidence, TooExpensive, warn
from sepset.methods.base import Asked, Codes, Method, check_converged, no_log_z
from sepset.methods.exact import GLANCE, Exact
from sepset.model.arrays import Floats
from sepset.model.data import ModelData, per_model
from sepset.model.evidence import NO_EVIDENCE, Evidence, decode
from sepset.typing import Seed

if TYPE_CHECKING:
    from sepset.engines.gaussian.mixtures import Mixture


class Inference:
    """What stands behind a Posterior. Its questions raise ImpossibleEvidence, but for `log_z`.

    An answer, once given, never changes. `summary` is marked exact only if every answer so far was.
    """

    __slots__ = ("_others", "_told_exact", "all_marginals", "estimate", "evidence", "known_log_z", "method", "model")

    def __init__(self, model: ModelData, evidence: Evidence, method: Method) -> None:
        self.model, self.evidence = model, evidence
        self.method = method.for_gaussians(model) if model.gaussians else method
        self.estimate: Estimate | None = None  # the run that the marginals rest on
        self.all_marginals: Floats | None = None  # once a run has given every variable's
        self.known_log_z: float | None = None  # from the first run, even if a later one estimates it again
        self._others: tuple[Estimate, ...] = ()  # approximate runs with other evidence, on which some answer rests
        self._told_exact = False  # If `summary` has said "exact", a later answer that is not must warn.

    @property
    def accuracy(self) -> Accuracy:
        """What is known of the error of the marginals."""
        return Accuracy.EXACT if self.estimate is None or self.estimate.exact else self.estimate.accuracy

    def marginals(self, asked: Asked) -> Floats:
        """An entry for every state of every variable, and then a zero. Only the asked variables' need be set."""
        if self.all_marginals is not None:
            return self.all_marginals
        found = self._run(asked)
        if found.log_z == -math.inf:
            raise self.impossible()
        return found.marginals

    def _run(self, asked: Asked) -> Estimate:
        found = self.estimate = self.method.marginals(self.model, self.evidence, asked)
        if self.known_log_z is None:
            self.known_log_z = found.log_z
        if found.whole and found.log_z != -math.inf:
            self.all_marginals = found.marginals
        if not found.converged:
            check_converged(self.method, found)
        return found

    def joint(self, asked: list[int]) -> Estimate:
        return self._noted(self.method.joint(self.model, self.evidence, asked))

    def factor_marginals(self) -> Estimate:
        if self.model.gaussians:
            self.model.require_discrete("factor_marginals", "ask for the joints of discrete or of Gaussian variables")
        return self._noted(self.method.factor_marginals(self.model, self.evidence))

    def _noted(self, found: Estimate) -> Estimate:
        if not self._checked(found).exact:
            self._others += (found._replace(marginals=NOTHING),)
        elif self.known_log_z is None:
            self.known_log_z = found.log_z
        return found

    def mixture(self, asked: list[int]) -> tuple[Mixture, Estimate]:
        mixture, found = self.method.mixture(self.model, self.evidence, asked)
        if not self._checked(found).exact:
            self._others += (found,)
        assert mixture is not None
        return mixture, found

    def sample(self, count: int, seed: Seed) -> tuple[Codes, bool]:
        """The states, as (variables, samples), and whether they are exact."""
        states, found = self.method.sample(self.model, self.evidence, count, seed)
        return states, self._checked(found).exact

    def _checked(self, found: Estimate) -> Estimate:
        if found.log_z == -math.inf:
            raise self.impossible()
        check_converged(self.method, found)
        return found

    def log_z(self) -> float:
        log_z = self._run([]).log_z if self.known_log_z is None else self.known_log_z
        if math.isnan(log_z):
            raise no_log_z(self.method)
        return log_z

    def log_probability(self) -> float:
        log_z, evidence = self.log_z(), self.evidence
        if self.model.directed or log_z == -math.inf:
            return log_z
        if not (evidence.hard or evidence.soft):
            return 0.0
        exact = self.accuracy is Accuracy.EXACT
        log_p = log_z - self.log_total(exact)
        return log_p if exact and not self._others else min(log_p, evidence.log_most)

    def log_total(self, exactly: bool) -> float:
        """log Z with no evidence. It is wanted `exactly` if the sum that it divides is exact."""
        known = _exact_log_total(self.model)
        if known and self.method.always_exact:
            return known[0]
        prior = Inference(self.model, NO_EVIDENCE, self.method)
        log_z = prior.log_z()
        if self.method.always_exact:
            known.append(log_z)
        elif log_z > -math.inf and prior.estimate and not prior.estimate.exact:
            if exactly:  # Findings can cut every loop, but the total still has them.
                with suppress(TooExpensive):
                    return Inference(self.model, NO_EVIDENCE, GLANCE).log_total(True)
            self._others += (prior.estimate._replace(marginals=NOTHING, errors=None),)
            if self._told_exact:
                warn("log_probability is approximate, although the marginals and log_z are exact; `info` now says so")
        return log_z

    def summary(self) -> Estimate:
        """The run behind the marginals. It is marked exact, or converged, only if every other run so far is too."""
        found = proven(NOTHING, self.log_z()) if self.method.always_exact else self.estimate or self._run(None)
        if found.log_z == -math.inf:
            raise self.impossible()
        runs = found, *self._others
        self._told_exact = all(run.exact for run in runs)
        return found._replace(exact=self._told_exact, converged=all(run.converged for run in runs))

    def exact_method(self) -> Exact:
        """For the functions that need exact answers. A method that allows no exact work is refused."""
        return self.method.as_exact("this")

    def impossible(self, row: object = None) -> ImpossibleEvidence:
        """The error to raise, which names a minimal set of findings that clash."""
        # Other methods are for models on which each test could take long, so they only try the quick ones.
        evidence, method = self.evidence, self.method if self.method.always_exact else GLANCE
        method = method.for_gaussians(self.model) if self.model.gaussians else method

        def clashes(variables: list[int]) -> bool:
            try:
                return method.marginals(self.model, evidence.only(variables), []).log_z == -math.inf
            except TooExpensive:  # Fewer findings can mean a wider model.
                return False

        findings = evidence.variables
        if self.method.always_exact or clashes(findings):
            findings = minimal_clash(findings, clashes)
        return ImpossibleEvidence(decode(self.model, evidence.only(findings)), row)


@per_model
def _exact_log_total(model: ModelData) -> list[float]:
    """Holds the model's log Z once an exact method has found it."""
    return []


def minimal_clash(findings: list[int], impossible: Callable[[list[int]], bool]) -> list[int]:
    """A subset that is impossible, from which no finding can be left out. The whole must be impossible.

    Bisection finds the shortest impossible prefix, whose last finding must be needed. So a clash of k
    among n findings takes about k log n tests.
    """
    needed: list[int] = []
    while findings and not impossible(needed):
        low, high = 1, len(findings)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if impossible(needed + findings[:middle]) else (middle + 1, high)
        needed.append(findings[low - 1])
        findings = findings[: low - 1]
    return needed
