"""What tables and streams share: asking a method, and naming the step at which it fails."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepset.engines.temporal.series import Series
from sepset.engines.temporal.tracker import MixedHidden
from sepset.errors import InputError, TooExpensive
from sepset.methods.tracking import Tracking
from sepset.model.arrays import Floats
from sepset.model.data import NetworkData
from sepset.model.evidence import decode
from sepset.model.labels import MISSING, one_or_many
from sepset.query.inference import minimal_clash
from sepset.tables.frames import Coded
from sepset.tables.sequences import ImpossibleStep, Naming

MOST_CELLS = 500_000_000  # of a forecast or of samples


def impossible_step(model: NetworkData, tracking: Tracking, series: Series, state: Any, named: Naming) -> Exception:
    """The error for the first row that is impossible, with a minimal set of its findings that are."""
    logs = tracking.filter(series, (), state).logs
    assert logs is not None
    if -math.inf not in logs:
        return TooExpensive("the method found the sequence impossible, but cannot tell at which step; use Exact")
    row = series.first + int((logs == -math.inf).argmax())
    evidence, begin = series.evidence(row), 0 if series.first else row - series.steps.item(row)

    def clashes(variables: list[int]) -> bool:
        trial = series.rows(slice(begin, row + 1))
        trial = trial._replace(first=series.first, soft={v: series.soft[v] for v in variables if v in series.soft})
        for v in set(evidence.variables).difference(variables):
            if v not in tracking.template.static or not (trial.n_rows > 1 and trial.seen(v)[-2]):
                trial.codes[v, -1], trial.numbers[v : v + 1, -1] = MISSING, np.nan
        try:
            return tracking.filter(trial, (), state, False).log_likelihood == -math.inf
        except TooExpensive, MixedHidden:  # Fewer findings can mean a harder question.
            return False

    findings = minimal_clash(evidence.variables, clashes) if tracking.method.always_exact else evidence.variables
    name, where = named(row)
    return ImpossibleStep(decode(model, evidence.only(findings)), name, series.steps.item(row), where)


def state_columns(model: NetworkData, values: Floats) -> dict[Any, Floats | Coded]:
    """From each variable's states or numbers."""
    return {
        name: Coded(own.astype(np.int64), states.labels) if states.labels else own
        for name, states, own in zip(model.variables, model.states, values)
    }


def check_size(what: str, cells: int) -> None:
    if cells > MOST_CELLS:
        raise TooExpensive(f"{what} would have {cells:,} cells, and the limit is {MOST_CELLS:,}")


def chosen(model: NetworkData, targets: Any) -> list[int]:
    """The positions of the targets that a user named, or by default of all the variables."""
    found = model.positions(model.variables if targets is None else one_or_many(targets), "the targets")
    if not found:
        raise InputError("name at least one target")
    return found
