"""A model with evidence, and the questions that can be put to it."""

from __future__ import annotations

import math
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.engines.estimate import Accuracy, Estimate
from sepset.errors import ImpossibleEvidence, InputError, TooExpensive, warn, warn_unconverged
from sepset.model.arrays import Floats
from sepset.model.base import Model, check_model
from sepset.model.evidence import NO_EVIDENCE, Evidence, decode, encode
from sepset.model.labels import Label, one_or_many
from sepset.query.chains import as_chains
from sepset.query.clash import minimal_clash
from sepset.query.estimates import approximate_samples, conditioned_joint, describe_unconverged, estimate
from sepset.query.frames import categorical
from sepset.query.maxima import best_assignments
from sepset.query.methods import EXACT, Anytime, Exact, Gibbs, ImportanceSampling, Method, check_method
from sepset.query.options import check_count, generator, positions
from sepset.query.prepared import exact_engine, exact_marginals
from sepset.query.results import Assignment, Distribution, Info, Marginals, marginal_of, marked

if TYPE_CHECKING:
    import pandas as pd

    from sepset.engines.exact.limits import Options


def infer(model: Model, evidence: Any = None, method: Method = EXACT) -> Posterior:
    """The posterior of a model, given a mapping from variables to labels or Likelihoods.

    It checks its arguments, and computes nothing until it is asked a question.
    """
    check_model(model)
    check_method(method)
    if isinstance(method, Exact) and isinstance(method.order, tuple):
        positions(model, method.order, "the order")
    return Posterior(model, encode(model, evidence), method)


class Posterior:
    """What `infer` returns. It remembers what it has computed."""

    __slots__ = ("_all", "_estimate", "_evidence", "_log_z", "_method", "_model", "_n_single", "_others", "_told_exact")

    def __init__(self, model: Model, evidence: Evidence, method: Method) -> None:
        self._model, self._evidence, self._method = model, evidence, method
        self._all: Floats | None = None
        self._log_z: float | None = None
        self._estimate: Estimate | None = None  # Once a method other than Exact has run.
        self._n_single = 0
        self._others: tuple[Estimate, ...] = ()  # Runs with other evidence, on which some answer rests.
        self._told_exact = False

    def __repr__(self) -> str:
        return f"<Posterior of {self._model!r} given {self.evidence}>"

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import picture_html

        return picture_html(self, len(self._model._names))

    @property
    def model(self) -> Model:
        return self._model

    @property
    def evidence(self) -> dict[Label, Any]:
        """The findings, with names and labels as the model spells them."""
        return decode(self._model, self._evidence)

    def marginal(self, *variables: Any) -> Distribution:
        """The distribution of one variable, or the joint of several."""
        model = self._model
        if len(variables) == 1 and isinstance(variables[0], list | tuple):
            variables = tuple(variables[0])
        if len(variables) == 1:
            variable = model._names.variable(variables[0])
            self._n_single += 1
            # Someone who asks for one marginal after another will probably go on.
            eager = self._n_single > 1 and self._all is None and exact_engine(model).all_are_cheap(self._n_single)
            return marginal_of(model, self._answer(None if eager else [variable]), variable, self._accuracy)
        if not variables:
            raise InputError("name at least one variable; marginals() gives every variable's own")
        asked = positions(model, variables, "the joint")
        flat, exact = self._joint(asked)
        return Distribution(
            tuple(model.variables[v] for v in asked), [model._states[v] for v in asked], flat, Accuracy.of(exact)
        )

    def _joint(self, asked: list[int]) -> tuple[Floats, bool]:
        from sepset.engines.exact.tasks.marginals import joint

        if isinstance(self._method, Exact | Anytime):
            try:
                result = joint(exact_engine(self._model), self._evidence, asked, self._options())
                flat, log_z = result.values, result.log_z
            except TooExpensive:
                if isinstance(self._method, Exact):
                    raise
            else:
                self._settle(log_z)
                return flat[:-1], True
        flat, runs = conditioned_joint(self._model, self._evidence, self._method, asked)
        if runs[0].log_z == -math.inf:
            raise self._impossible()
        self._warn(worst := min(runs, key=lambda run: (run.converged, run.exact)))
        self._others += (worst,)
        return flat, all(run.exact for run in runs)

    def marginals(self, variables: Any = None) -> Marginals:
        """The distribution of each of these variables, by default all, from one pass."""
        if variables is None:
            return Marginals(self._model, self._answer(None), None, self._accuracy)
        asked = list(dict.fromkeys(self._model._names.variable(name) for name in one_or_many(variables)))
        return Marginals(self._model, self._answer(asked), asked, self._accuracy)

    def most_probable(self, variables: Any = None) -> Assignment:
        """The most probable explanation: a state for every variable, the observed ones included.

        With `variables` it is marginal MAP: the most probable states of just these, with the rest summed out.
        """
        return self.top_k(1, variables)[0]

    def top_k(self, k: int, variables: Any = None) -> list[Assignment]:
        """The k most probable assignments, best first; fewer if fewer are possible."""
        asked = None if variables is None else positions(self._model, one_or_many(variables), "the variables")
        count = k if type(k) is int and k > 0 else check_count(k, "k")
        found = best_assignments(self._model, self._evidence, asked, count, self._method)
        if not found:
            raise self._impossible()
        return found

    @property
    def log_z(self) -> float:
        """The log of the evidence's total weight: log P(e) for a BayesNet. -inf if it is impossible."""
        if self._log_z is None:
            self._log_z = self._weigh(self._evidence)
        if math.isnan(self._log_z):
            raise self._method._no_log_z()
        return self._log_z

    @property
    def log_probability(self) -> float:
        """log P(e), for any model."""
        if self._model._directed or self.log_z == -math.inf:
            return self.log_z
        if not (self._evidence.hard or self._evidence.soft):
            return 0.0
        log_p = self.log_z - self._log_total(self._accuracy is Accuracy.EXACT)
        return log_p if self._accuracy is Accuracy.EXACT and not self._others else min(log_p, self._evidence.log_most)

    def _log_total(self, exactly: bool = True) -> float:
        """log Z with no evidence. It is wanted `exactly` if the sum that it divides is exact."""
        model, nothing = self._model, NO_EVIDENCE
        if isinstance(self._method, Exact):
            if "log_z" not in model._prepared:
                model._prepared["log_z"] = self._weigh(nothing)
            return float(model._prepared["log_z"])
        prior = Posterior(model, nothing, self._method)
        if prior.log_z > -math.inf and prior._estimate and not prior._estimate.exact:
            if exactly:  # Findings can cut every loop, but the total still has them.
                with suppress(TooExpensive):
                    return Posterior(model, nothing, Exact(max_seconds=0.1, effort="quick"))._log_total()
            self._others += (prior._estimate._replace(marginals=np.empty(0), errors=None),)
            if self._told_exact:
                warn("log_probability is approximate, although the marginals and log_z are exact; `info` now says so")
        return prior.log_z

    @property
    def info(self) -> Info:
        """How the sums were done. It is exact only if every sum that this posterior has given is."""
        if not isinstance(self._method, Exact) and self._estimate is None:
            self._answer(None)
        if (found := self._estimate) is None:
            self._settle(self.log_z)
            found = Estimate(np.empty(0), self.log_z, (self.log_z, self.log_z), exact=True)
        self._settle(found.log_z)
        runs = found, *self._others
        found = found._replace(exact=all(run.exact for run in runs), converged=all(run.converged for run in runs))
        self._told_exact = found.exact
        errors = None if found.errors is None else Marginals(self._model, found.errors, None, Accuracy.ESTIMATED)
        progress = found.converged, found.iterations, found.log_z_bounds, found.residual
        return Info(found.exact, *progress, found.r_hat, found.ess, errors, found.log_z_error)

    def sample(self, n: int = 1, seed: int | np.random.Generator | None = None) -> pd.DataFrame:
        """Samples: a row for each, and a categorical column for each variable.

        They are exact and independent, unless the method is a sampler. `frame.attrs["exact"]` is then False.
        """
        import pandas as pd

        model, count = self._model, check_count(n, "the number of samples", 0)
        states, exact = self._draw(count, seed)
        columns = {
            name: categorical(codes, own.labels) for name, own, codes in zip(model.variables, model._states, states)
        }
        return marked(pd.DataFrame(columns, pd.RangeIndex(count), copy=False), exact)

    def _draw(self, count: int, seed: Any) -> tuple[Any, bool]:
        from sepset.engines.exact.limits import too_large
        from sepset.engines.sampling.forward import exact_samples

        model, evidence, method = self._model, self._evidence, self._method
        sampler = method if isinstance(method, Gibbs | ImportanceSampling) else None
        prior = model._directed and not (evidence.hard or evidence.soft)
        options = self._options("samples") if isinstance(method, Exact) or not (sampler or prior) else EXACT._options
        if (needed := 4 * count * len(model.variables)) > max(options.limits.memory, 2**24):
            raise too_large(f"a table of {count:,} samples", needed, options.limits)
        rng = generator(sampler.seed if sampler and seed is None else seed)
        if sampler and not prior:
            states, found = approximate_samples(model, evidence, sampler, count, int(rng.integers(2**62)))
            if found.log_z != -math.inf:
                self._warn(found)
                return states, False
        elif chain := as_chains(model, evidence, method):
            if (paths := chain.samples(count, rng)) is not None:
                return paths.T, True
        elif (exact := exact_samples(exact_engine(model), evidence, count, rng, options)) is not None:
            return exact, True
        raise self._impossible()

    def _options(self, question: str = "") -> Options:
        return self._method._exact(question)._options_for(self._model)

    @property
    def _accuracy(self) -> Accuracy:
        """What is known of the error of the marginals."""
        return Accuracy.EXACT if self._estimate is None else self._estimate.accuracy

    def _answer(self, asked: list[int] | None) -> Floats:
        if self._all is not None:
            return self._all
        if chain := as_chains(self._model, self._evidence, self._method):
            (log_z,), marginals, pairs = chain.smooth()
            answer = np.append(marginals[:, : pairs.shape[-1]], 0.0)
            log_z = float(log_z)
            asked = None
        elif isinstance(self._method, Exact):
            answer, log_z = exact_marginals(self._model, self._evidence, asked, self._options())
        else:
            answer, log_z = self._run(asked)[:2]
        self._settle(log_z)
        if asked is None:
            self._all = answer
        return answer

    def _run(self, asked: list[int] | None) -> Estimate:
        found = self._estimate = estimate(self._model, self._evidence, self._method, asked)
        if found.log_z != -math.inf and not (found.exact and isinstance(self._method, Anytime)):
            self._all = found.marginals
        self._warn(found)
        return found

    def _warn(self, found: Estimate) -> None:
        if not found.converged:
            warn_unconverged(describe_unconverged(self._method, found))

    def _weigh(self, evidence: Evidence) -> float:
        if chain := as_chains(self._model, evidence, self._method):
            return float(chain.log_z()[0])
        if isinstance(self._method, Exact):
            return exact_marginals(self._model, evidence, [], self._options())[1]
        return (self._estimate or self._run([])).log_z

    def _settle(self, log_z: float) -> None:
        if self._log_z is None:
            self._log_z = log_z
        if log_z == -math.inf:
            raise self._impossible()

    def _impossible(self, row: Any = None) -> ImpossibleEvidence:
        evidence, model = self._evidence, self._model
        # Other methods are for models on which each test could take long, so they only try the quick ones.
        options = (
            self._method if isinstance(self._method, Exact) else Exact(max_seconds=0.1, effort="quick")
        )._options_for(model)

        def impossible(variables: list[int]) -> bool:
            if chain := as_chains(model, evidence.only(variables), EXACT):
                return bool(chain.log_z()[0] == -math.inf)
            try:
                return exact_marginals(model, evidence.only(variables), [], options)[1] == -math.inf
            except TooExpensive:  # Fewer findings can mean a wider model.
                return False

        clash = sorted([*evidence.hard, *evidence.soft])
        if isinstance(self._method, Exact) or impossible(clash):
            clash = minimal_clash(clash, impossible)
        return ImpossibleEvidence(decode(self._model, evidence.only(clash)), row)
