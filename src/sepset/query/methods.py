"""The methods of inference, as values that hold their options."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sepset.errors import InputError
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.labels import as_labels
from sepset.query.options import check_amount, check_choice, check_count, check_positive, positions, thread_count
from sepset.query.prepared import exact_engine
from sepset.runtime.cluster import Cluster, is_client
from sepset.runtime.memory import default_budget, parse_bytes

if TYPE_CHECKING:
    from sepset.engines.exact.limits import Options
    from sepset.engines.propagation.loopy import Settings

ORDERS = ("min-fill", "weighted-min-fill", "min-degree", "min-weight")
EFFORTS = ("auto", "quick", "thorough")
SCHEDULES = ("parallel", "sequential", "residual")
PROPOSALS = ("mini-bucket", "likelihood-weighting")


class _Method:
    """What every method has."""

    # The questions that it answers, for the message that refuses any other.
    _answers = ""

    def _exact(self, question: str) -> Exact:
        """The method that answers a question which this one has no way of its own to."""
        raise self._refusal(question)

    def _refusal(self, question: str, others: str = "Exact") -> InputError:
        return InputError(f"{type(self).__name__} gives {self._answers} only; for {question}, use {others}")

    def _no_log_z(self) -> InputError:
        return self._refusal("log Z", "ImportanceSampling, MiniBucket or Anytime")

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if name in _CHECKS and not (value is None and name in _OPTIONAL):
                _CHECKS[name](value, name)


_OPTIONAL = ("max_memory", "threads", "seed", "burn_in")
_CHECKS: dict[str, Callable[[Any, str], object]] = {
    "burn_in": partial(check_count, least=0),
    "chains": partial(check_count, least=1),
    "damping": partial(check_amount, below=1),
    "effort": partial(check_choice, choices=EFFORTS),
    "max_iter": check_count,
    "max_memory": parse_bytes,
    "max_seconds": check_positive,
    "proposal": partial(check_choice, choices=PROPOSALS),
    "samples": check_count,
    "schedule": partial(check_choice, choices=SCHEDULES),
    "seconds": check_positive,
    "seed": partial(check_count, least=0),
    "threads": check_count,
    "tol": check_amount,
}


@dataclass(frozen=True, kw_only=True)
class Exact(_Method):
    """Exact inference by variable elimination.

    max_memory: bytes, or text such as "2GB". By default half of what the process may use. A model
        that needs more is run by recomputing and slicing, which takes longer.
    max_seconds: work that is estimated to take longer is refused with TooExpensive.
    order: "min-fill", "weighted-min-fill", "min-degree", "min-weight", or a list of variables to
        eliminate first. By default sepset searches.
    effort: "auto" searches in proportion to the work; "quick" takes the first order; "thorough"
        searches for up to a few seconds, and prepares the model for any later evidence.
    threads: by default, every core that the process may use.
    client: a Dask client, over whose workers the slices of a heavy query are spread. `max_memory` is then for
        each worker, and by default half of what the smallest may use.
    """

    max_memory: int | str | None = None
    max_seconds: float = 3600.0
    order: Any = None
    effort: str = "auto"
    threads: int | None = None
    client: Any = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.client is not None and not is_client(self.client):
            raise InputError(f"client must be a dask.distributed.Client, not {self.client!r:.80}")
        if isinstance(self.order, str):
            check_choice(self.order, "order, unless it is a list,", ORDERS)
        elif self.order is not None:
            object.__setattr__(self, "order", as_labels(self.order, "the variables of the order"))

    def _exact(self, question: str) -> Exact:
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Defaults are those of the machine that runs the query.
        return {name: value for name, value in vars(self).items() if name != "_options"} | {"client": None}

    @cached_property
    def _options(self) -> Options:
        from sepset.engines.exact.limits import Limits, Options
        from sepset.planning.greedy import HEURISTICS
        from sepset.planning.search import Strategy

        cluster = None if self.client is None else Cluster.of(self.client)
        memory = cluster.memory if cluster else default_budget()
        memory = memory if self.max_memory is None else parse_bytes(self.max_memory, "max_memory")
        strategy = Strategy(HEURISTICS.get(self.order), threads=thread_count(self.threads))
        return Options(Limits(memory, float(self.max_seconds), cluster), strategy, self.effort)

    def _options_for(self, model: Model) -> Options:
        # A cluster is looked at anew for each question, since its workers come and go.
        options = (self if self.client is None else replace(self))._options
        if isinstance(model, BayesNet) and model._noisy:
            # Thousands of chains can take a greedy order long to get nowhere, so there it gives up sooner.
            most_work = 1e7 + 200.0 * len(exact_engine(model).builder.packed.graph.variables)
            options = options._replace(strategy=options.strategy._replace(most_work=most_work))
        if not isinstance(self.order, tuple):
            return options
        listed = positions(model, self.order, "the order")
        stages = np.full(len(exact_engine(model).builder.cards), len(listed))
        stages[listed] = np.arange(len(listed))
        return options._replace(strategy=options.strategy._replace(stages=stages))


@dataclass(frozen=True, kw_only=True)
class GraphCut(_Method):
    """The most probable explanation of a pairwise model, by minimum cuts.

    It is exact for two states, if every factor is submodular. With more states every factor must be a
    metric, and alpha-expansion gives an assignment that no move of any variables to one state improves.
    """

    threads: int | None = None

    _answers = "the most probable explanation"


@dataclass(frozen=True, kw_only=True)
class LoopyBP(_Method):
    """Belief propagation: sum-product for probabilities, max-product for the most probable explanation.

    On a tree it makes two passes, and is exact. On loops it runs until no message moves a belief by `tol`.

    damping: the weight of the old message, from 0 to below 1.
    schedule: "parallel", where a round uses the last round's messages, on all cores; "sequential", where
        it uses the newest; or "residual", which goes first to where messages have changed most.
    """

    damping: float = 0.3
    schedule: str = "parallel"
    tol: float = 1e-8
    max_iter: int = 1000
    threads: int | None = None

    _answers = "probabilities and the most probable explanation"

    def _settings(self) -> Settings:
        from sepset.engines.propagation.loopy import Settings

        return Settings(float(self.damping), self.schedule, float(self.tol), self.max_iter, thread_count(self.threads))


@dataclass(frozen=True, kw_only=True)
class MeanField(_Method):
    """The nearest independent marginals, with a lower bound on log Z. It stops once none moves by `tol`."""

    max_iter: int = 1000
    tol: float = 1e-8

    _answers = "probabilities"


@dataclass(frozen=True, kw_only=True)
class MiniBucket(_Method):
    """Weighted mini-bucket elimination, with upper and lower bounds on log Z. It is exact if the model fits.

    max_memory: by default about 64 MB, and more for a large model.
    max_iter, tol: it tightens the upper bound for that many rounds, or until one gains less than `tol`.
    """

    max_memory: int | str | None = None
    max_iter: int = 20
    tol: float = 1e-3
    threads: int | None = None

    _answers = "probabilities"


@dataclass(frozen=True, kw_only=True)
class Gibbs(_Method):
    """Blocked Gibbs sampling, with R-hat, effective sample size and standard errors.

    samples: sweeps over every variable, in all chains together.
    burn_in: sweeps that each chain first discards; by default a quarter of its share.
    """

    samples: int = 10_000
    seed: int | None = 0
    chains: int = 4
    burn_in: int | None = None
    threads: int | None = None

    _answers = "marginals and samples"

    @property
    def _sweeps(self) -> int:
        """Enough to compare the two halves of a chain."""
        return max(4, -(-self.samples // self.chains))


@dataclass(frozen=True, kw_only=True)
class ImportanceSampling(_Method):
    """Weighted independent samples, with an estimate of log Z, effective sample size and standard errors.

    proposal: "mini-bucket", within `max_memory` (by default about 16 MB); or for a BayesNet,
        "likelihood-weighting".
    """

    samples: int = 10_000
    seed: int | None = 0
    proposal: str = "mini-bucket"
    max_memory: int | str | None = None
    threads: int | None = None

    _answers = "probabilities and samples"


@dataclass(frozen=True)
class Anytime(_Method):
    """The best answer in the time given, which is exact where that fits the time and `max_memory`.

    Otherwise probabilities are approximate, with bounds on log Z, and `most_probable` gives its best
    assignment with an upper bound. `top_k` and samples are exact, or refused with TooExpensive.
    """

    seconds: float = 10.0
    _: KW_ONLY
    max_memory: int | str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.seconds == math.inf:
            raise InputError("seconds must be finite; for no limit, use Exact(max_seconds=math.inf)")

    def _exact(self, question: str) -> Exact:
        return Exact(max_memory=self.max_memory, max_seconds=self.seconds, threads=self.threads)


Method: TypeAlias = Exact | GraphCut | LoopyBP | MeanField | MiniBucket | Gibbs | ImportanceSampling | Anytime
EXACT = Exact()


def check_method(method: Any) -> None:
    if not isinstance(method, _Method):
        raise InputError(f"method must be a method such as sepset.Exact(), not {method!r}")
