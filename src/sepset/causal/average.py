"""The average effect of a treatment, and the choice of a way to estimate it."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from sepset.causal.doubly_robust import DoublyRobust, Options
from sepset.causal.formula import MOST_CELLS
from sepset.causal.frequencies import Frequencies
from sepset.causal.overlap import check_strata
from sepset.causal.strata import grouped
from sepset.causal.study import Study
from sepset.errors import InputError
from sepset.model.states import REAL
from sepset.typing import Label


@dataclass(frozen=True, repr=False)
class AverageEffect:
    """By how much a treatment changes an outcome on average, which `Estimand.effect` returns.

    Attributes
    ----------
    value : float
        The outcome's mean, or its probability, if all were treated, less that if all were controls.
    interval : tuple of float
        The low and high ends of its confidence interval.
    level : float
        The level of that interval.
    method : str
        "frequencies" or "doubly robust"; or "graph" if the arrows alone show that the effect is 0.
    adjusted : tuple
        The variables that were adjusted for, with those of the subgroup. None if the formula is no adjustment.
    assumptions : tuple of str
        What the estimate assumes beyond the graph, such as why cells are empty.

    Examples
    --------
    >>> import sepset
    >>> net = sepset.example("sprinkler")
    >>> effect = sepset.identify(net, "W", "S").effect(sepset.infer(net).sample(5000, seed=0), "T", "F")
    >>> low, high = effect.interval
    >>> low < effect.value < high, effect.adjusted
    (True, ('R',))
    """

    value: float
    interval: tuple[float, float]
    level: float
    method: str
    adjusted: tuple[Label, ...] | None
    assumptions: tuple[str, ...]
    _title: str = field()

    def __float__(self) -> float:
        return self.value

    def __repr__(self) -> str:
        (low, high), form = self.interval, ".6g"
        # Two digits of the interval's width are all that mean anything.
        if high - low > 1e-9 * abs(self.value) and 1e-7 < high - low < 1e12:
            form = f",.{max(0, 1 - math.floor(math.log10((high - low) / 2)))}f"
        adjusted = f", adjusted for {', '.join(map(str, self.adjusted))}" if self.adjusted else ""
        lines = [
            f"Effect on {self._title}: {self.value:{form}}",
            f"{100 * self.level:g}% interval: {low:{form}} to {high:{form}}",
            f"Method: {self.method}{adjusted}",
        ]
        return "\n".join(lines + [f"Assumes that {assumption}" for assumption in self.assumptions])


def average_effect(study: Study, options: Options) -> AverageEffect:
    adjusted, labels = study.adjusted, study.data.names.labels
    if adjusted is None and options.models:
        raise InputError("model is for the doubly robust estimate, which needs an adjustment set, and there is none")
    if study.formula is None:
        return AverageEffect(0.0, (0.0, 0.0), options.level, "graph", None, (), study.title)
    if adjusted is not None and (options.models or not _is_full(study, adjusted)):
        robust = DoublyRobust(study, adjusted, options)
        method, (value, low, high), assumptions = "doubly robust", robust.estimate(), robust.assumptions
    else:
        if measured := [i for i in study.data.gaussians if i]:
            raise InputError(
                f"the effect cannot be estimated: its formula needs strata of {study.listed(measured)}, which are"
                " measurements, and there is no adjustment set for models to use instead"
            )
        counts = Frequencies(study, study.formula)
        value, low, high = counts.estimate(options.level, options.rng)
        method, assumptions = "frequencies", counts.assumptions
    named = None if adjusted is None else tuple(labels[i] for i in adjusted)
    return AverageEffect(value, (low, high), options.level, method, named, study.assumptions + assumptions, study.title)


def _is_full(study: Study, adjusted: list[int]) -> bool:
    """Whether every stratum that occurs has an outcome in each arm. Gaps elsewhere are left to the models."""
    data, seen = study.data, ~np.isnan(study.outcome)
    if any(data.states[i] is REAL for i in adjusted) or study.gappy(range(1, len(study.axes))):
        return False
    if 2 * math.prod(map(len, data.states[1:])) > MOST_CELLS // 200:
        return False
    strata, cells = grouped(data, adjusted)[1], grouped(data, list(range(1, len(study.axes))))[1]
    arms = [study.arm(which) for which in range(2)]
    if not (np.bincount(cells, seen).all() and all(np.bincount(strata, members).all() for members in arms)):
        return False
    for which, members in enumerate(arms):
        check_strata(data, adjusted, members, study.arm_name(which))
    return True
