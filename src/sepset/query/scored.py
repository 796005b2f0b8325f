"""A table of cases as states, and its answers by any method."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from sepset.errors import InputError, warn, warn_unconverged
from sepset.methods.base import Method, check_method
from sepset.model.arrays import Flags, Floats
from sepset.model.data import ModelData
from sepset.model.evidence import NO_EVIDENCE, Cases
from sepset.model.labels import one_or_many
from sepset.options import check_choice, thread_count
from sepset.query.inference import Inference
from sepset.query.results import marked
from sepset.tables.columns import encode_cells, encode_positions, match_columns
from sepset.tables.frames import Coded, as_frame


class Encoded:
    """A table as states. `failed` marks the rows that have no result, and `fault` says why for one of them."""

    def __init__(
        self, model: ModelData, table: Any, targets: list[int], method: Method, errors: str, ignore: Any
    ) -> None:
        check_method(method)
        check_choice(errors, "errors", ("raise", "null"))
        self._model, self._targets, self._method, self._strict = model, targets, method, errors == "raise"
        self.frame = None if isinstance(table, np.ndarray) else as_frame(table)
        if self.frame is None:
            unused = {*targets, *model.positions(one_or_many(ignore), "ignore")}
            self.columns = {v: v for v in range(len(model.variables)) if v not in unused}
            cells = encode_positions(model, table, list(self.columns))
        else:
            columns = match_columns(model, self.frame, targets, ignore).evidence
            self.columns = dict(sorted(columns.items(), key=lambda pair: pair[1]))  # So their order changes nothing.
            threads = thread_count(getattr(method, "threads", None))
            cells = encode_cells(self.frame, self.columns, model.names, lambda v, _: model.states[v], threads)
        self.failed, self.fault, self.exact = cells.bad, cells.fault, True
        self.cases = Cases(
            np.array(list(self.columns.values()), np.int64), cells.checked() if self._strict else cells.codes
        )

    def mark_impossible(self, rows: Flags) -> None:
        if rows.any():
            row = int(rows.argmax())
            name = row if self.frame is None else self.frame.row_name(row)
            if self._strict:
                raise Inference(self._model, self.cases.evidence(row), self._method).impossible(name)
            self.fault = self.fault or f"row {name} is impossible"
        self.failed |= rows

    def warn(self) -> None:
        if count := int(self.failed.sum()):
            warn(describe_failures(count, len(self.failed), self.fault))

    def annotated(self, table: Any) -> Any:
        """A pandas result lists the columns that were evidence and those that were not, and says if it is inexact."""
        if self.frame is not None and hasattr(table, "attrs"):
            names = [name if isinstance(name, str | int) else str(name) for name in self.frame.names]
            table.attrs["used"] = [name for column, name in enumerate(names) if column in self.columns]
            table.attrs["passed_over"] = [name for column, name in enumerate(names) if column not in self.columns]
        return marked(table, self.exact)


class Scored(Encoded):
    """A table's posteriors and log Z."""

    def __init__(
        self, model: ModelData, table: Any, targets: list[int], method: Method, errors: str, ignore: Any
    ) -> None:
        super().__init__(model, table, targets, method, errors, ignore)
        self.marginals, self.log_z, self.exact, self.unconverged = method.score_cases(model, self.cases, targets)
        if targets:
            self.mark_impossible(self.log_z == -np.inf)
        self.marginals[:, self.failed] = self.log_z[self.failed] = np.nan

    def warn(self) -> None:
        super().warn()
        if self.unconverged:
            warn_unconverged(describe_unconverged_rows(self.unconverged))

    def result(self, columns: dict[Any, Any]) -> Any:
        assert self.frame is not None
        return self.annotated(self.frame.build(columns))

    def _by_target(self) -> Iterator[tuple[Any, tuple[Any, ...], Floats]]:
        at = 0
        for v in self._targets:
            labels = self._model.states[v].labels
            yield self._model.variables[v], labels, self.marginals[at : at + len(labels)]
            at += len(labels)

    def probabilities(self) -> dict[Any, Floats | Coded]:
        named = [
            (f"{name}={label}", row) for name, labels, rows in self._by_target() for label, row in zip(labels, rows)
        ]
        if len(dict(named)) < len(named):
            raise InputError(f"two of the result's columns would have the same name: {[name for name, _ in named]}")
        return dict(named)

    def labels(self) -> dict[Any, Any]:
        # Probabilities that differ by rounding alone are ties, so that the choice does not depend on the plan.
        return {
            name: Coded(np.where(self.failed, -1, (rows >= rows.max(axis=0) * (1 - 1e-12)).argmax(axis=0)), labels)
            for name, labels, rows in self._by_target()
        }

    def log_probabilities(self) -> Floats:
        log_z = self.log_z
        if self._model.directed:
            return log_z
        total = Inference(self._model, NO_EVIDENCE, self._method).log_total(self.exact)
        return np.minimum(log_z - total, 0) if total > -np.inf else log_z


def describe_failures(count: int, total: int, example: str) -> str:
    return f"{count:,} of {total:,} rows have an unknown label or are impossible; their results are empty ({example})"


def describe_unconverged_rows(count: int) -> str:
    return f"the method did not converge on {count:,} distinct rows, whose results may be far off"
