"""One more step of one sequence. It runs the same programs as many steps do, with little of their bookkeeping."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from sepset.engines.exact.limits import Limits
from sepset.engines.temporal.discrete import Carried, Plans
from sepset.engines.temporal.interface import Pattern
from sepset.engines.temporal.kernels import Inputs, Messages, Mode, Outputs
from sepset.engines.temporal.programs import Wanted
from sepset.engines.temporal.series import Series
from sepset.model.arrays import Floats

_NOTHING, _NO_VARIABLES = np.empty(0), frozenset[int]()
# A step that is cheaper than this needs no check against the limits.
_SURELY_QUICK, _SURELY_SMALL = 1e7, 2**20


def one_step(
    plans: Plans, series: Series, active: frozenset[int], targets: Sequence[int], carried: Carried, limits: Limits
) -> tuple[Floats, float, Carried] | None:
    """The targets' marginals, the row's log-likelihood and the next message; or None if the step is not a small one."""
    if not plans.is_narrow(Pattern(0, _NO_VARIABLES, active, ())):
        return None
    row = series.first
    step = plans.step(
        Pattern(plans.template.phase(series.steps.item(row)), _NO_VARIABLES, active, ()), carried.interface
    )
    passing, closing = (
        plans.program(step, Wanted(active), False),
        plans.program(step, Wanted(active, tuple(targets)), True),
    )
    if max(passing.cost, closing.cost) > _SURELY_QUICK or max(passing.peak_bytes, closing.peak_bytes) > max(
        _SURELY_SMALL, limits.memory
    ):
        return None
    width = sum([step.cards.item(v) for v in targets])
    values, logs, rows = np.empty(step.size + step.size_after), np.empty(row + 1), np.array([row])
    values[: step.size] = carried.message
    inputs, messages = (
        Inputs(series.codes, plans.packed.values, _NOTHING, 0),
        Messages(values, np.array([0, step.size]), row),
    )
    outputs = Outputs(logs, np.zeros(width * (row + 1)), width, _NOTHING)
    passing.run(inputs, messages, outputs, rows, Mode.FORWARD)
    scale = logs.item(row)
    closing.run(inputs, messages, outputs, rows, Mode.CLOSE)
    total = logs.item(row)
    return (
        outputs.values[width * row :, None],
        total + carried.log_rest,
        Carried(step.after, values[step.size :], scale - total),
    )
