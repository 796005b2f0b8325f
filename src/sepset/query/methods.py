"""The methods of inference, as values that hold their options."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from sepset.errors import InputError
from sepset.model.base import Model
from sepset.model.labels import as_labels
from sepset.runtime.memory import default_budget, parse_bytes

if TYPE_CHECKING:
    from sepset.engines.exact.engine import Engine, Options

ORDERS = ("min-fill", "weighted-min-fill", "min-degree", "min-weight")
EFFORTS = ("auto", "quick", "thorough")


def check_count(value: Any, what: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def check_positive(value: Any, what: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not float(value) > 0:
        raise InputError(f"{what} must be a positive number, not {value!r}")
    return float(value)


def check_choice(value: Any, what: str, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


@dataclass(frozen=True, kw_only=True)
class Exact:
    """Exact inference by variable elimination.

    max_memory: bytes, or text such as "2GB". By default half of what the process may use. A model
        that needs more is run by recomputing and slicing, which takes longer.
    max_seconds: work that is estimated to take longer is refused with TooExpensive.
    order: "min-fill", "weighted-min-fill", "min-degree", "min-weight", or a list of variables to
        eliminate first. By default sepset searches.
    effort: "auto" searches in proportion to the work; "quick" takes the first order; "thorough"
        searches for up to a few seconds, and prepares the model for any later evidence.
    threads: by default, every core that the process may use.
    """

    max_memory: int | str | None = None
    max_seconds: float = 3600.0
    order: Any = None
    effort: str = "auto"
    threads: int | None = None

    def __post_init__(self) -> None:
        if self.max_memory is not None:
            parse_bytes(self.max_memory, "max_memory")
        check_positive(self.max_seconds, "max_seconds")
        check_choice(self.effort, "effort", EFFORTS)
        if self.threads is not None:
            check_count(self.threads, "threads")
        if isinstance(self.order, str):
            check_choice(self.order, "order, unless it is a list,", ORDERS)
        elif self.order is not None:
            object.__setattr__(self, "order", as_labels(self.order, "the variables of the order"))

    def _exact(self, question: str) -> Exact:
        """The method that answers a question which this one has no way of its own to."""
        return self

    def __getstate__(self) -> dict[str, Any]:
        # Defaults are those of the machine that runs the query.
        return {name: value for name, value in vars(self).items() if name != "_options"}

    @cached_property
    def _options(self) -> Options:
        from sepset.engines.exact.budget import Limits
        from sepset.engines.exact.engine import Options
        from sepset.planning.greedy import HEURISTICS
        from sepset.planning.search import Strategy
        from sepset.runtime.threads import available_cores

        memory = default_budget() if self.max_memory is None else parse_bytes(self.max_memory, "max_memory")
        threads = min(self.threads or available_cores(), available_cores())
        strategy = Strategy(HEURISTICS.get(self.order), threads=threads)
        return Options(Limits(memory, float(self.max_seconds)), strategy, self.effort)

    def _options_for(self, model: Model) -> Options:
        options = self._options
        if not isinstance(self.order, tuple):
            return options
        listed = positions(model, self.order, "the order")
        stages = np.full(len(exact_engine(model).poser.cards), len(listed))
        stages[listed] = np.arange(len(listed))
        return options._replace(strategy=options.strategy._replace(stages=stages))


@dataclass(frozen=True, kw_only=True)
class GraphCut:
    """The most probable explanation of a pairwise model, by minimum cuts.

    It is exact for two states, if every factor is submodular. With more states every factor must be a
    metric, and alpha-expansion gives an assignment that no move of any variables to one state improves.
    """

    threads: int | None = None

    def __post_init__(self) -> None:
        Exact(threads=self.threads)

    def _exact(self, question: str) -> Exact:
        raise InputError(f"GraphCut finds the most probable explanation only; for {question}, use Exact")


@dataclass(frozen=True)
class Anytime:
    """The best answer in the time given, which is exact where that fits the time and `max_memory`.

    `most_probable` always gives its best assignment, with an upper bound. Other questions are answered
    exactly, or refused with TooExpensive.
    """

    seconds: float = 10.0
    _: KW_ONLY
    max_memory: int | str | None = None
    threads: int | None = None

    def __post_init__(self) -> None:
        if check_positive(self.seconds, "seconds") == math.inf:
            raise InputError("seconds must be finite; for no limit, use Exact(max_seconds=math.inf)")
        self._exact("")

    def _exact(self, question: str) -> Exact:
        return Exact(max_memory=self.max_memory, max_seconds=self.seconds, threads=self.threads)


Method: TypeAlias = Exact | GraphCut | Anytime
EXACT = Exact()


def positions(model: Model, names: Iterable[Any], what: str) -> list[int]:
    """The positions of distinct variables."""
    found = [model._names.variable(name) for name in names]
    if len(set(found)) < len(found):
        twice = next(v for i, v in enumerate(found) if v in found[:i])
        raise InputError(f"{model.variables[twice]!r} stands twice in {what}")
    return found


def check_method(method: Any) -> None:
    if not isinstance(method, (Exact, GraphCut, Anytime)):
        raise InputError(f"method must be a method such as sepset.Exact(), not {method!r}")


def exact_engine(model: Model) -> Engine:
    engine: Engine | None = model._prepared.get("exact")
    if engine is None:
        from sepset.engines.exact.engine import Engine

        engine = model._prepared.setdefault("exact", Engine(model._unfolded(), model._directed, len(model.variables)))
    return engine
