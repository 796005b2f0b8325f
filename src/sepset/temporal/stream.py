"""One sequence that comes some rows at a time. It keeps a message, and the few rows that lags can reach."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.temporal.series import Series
from sepset.engines.temporal.tracker import Answer
from sepset.methods.tracking import Tracking
from sepset.model.data import NetworkData
from sepset.tables.sequences import changed_static, naming_hidden
from sepset.temporal.answers import impossible_step


class Stream(NamedTuple):
    model: NetworkData
    tracking: Tracking
    state: Any
    history: Series | None = None

    @classmethod
    def new(cls, model: NetworkData, tracking: Tracking, variables: Iterable[int] | None = None) -> Stream:
        """If no other `variables` will ever be observed or asked about, what does not bear on them is left out."""
        return cls(model, tracking, tracking.start(variables))

    @property
    def n_steps(self) -> int:
        return 0 if self.history is None else self.history.steps.item(-1) + 1

    def blank(self, count: int) -> Series:
        return Series.unobserved(len(self.model.names), bool(self.model.gaussians), np.arange(count))

    def advance(
        self, rows: Series, targets: Sequence[int], named: Callable[[int, int], tuple[Any, str]] | None = None
    ) -> tuple[Answer, Stream]:
        """Filters these further rows. `named` takes one's position among them and its step, as a table's does."""
        series, template = rows if self.history is None else rows.after(self.history), self.tracking.template

        def name_of(row: int) -> tuple[Any, str]:
            step = series.steps.item(row)
            return named(row - series.first, step) if named and row >= series.first else (step, f"at step {step}")

        if template.static and (row := series.hold(template.static)) is not None:
            raise changed_static(self.model, series, row, *name_of(row))
        with naming_hidden(name_of):
            found = self.tracking.filter(series, targets, self.state)
            if found.log_likelihood == -math.inf:
                raise impossible_step(self.model, self.tracking, series, self.state, name_of)
        return found, Stream(self.model, self.tracking, found.state, series.rows(slice(-template.phases[-1] - 1, None)))
