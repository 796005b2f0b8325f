"""A table of cases as states, and its answers by any method."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from sepset.errors import InputError, TooExpensive, warn, warn_unconverged
from sepset.model.arrays import Flags, Floats
from sepset.model.base import Model, check_model
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.labels import one_or_many
from sepset.query.columns import encode_cells, encode_positions, match_columns
from sepset.query.estimates import estimate
from sepset.query.frames import Coded, as_frame
from sepset.query.methods import Anytime, Exact, GraphCut, Method, check_method
from sepset.query.options import check_choice, positions, thread_count
from sepset.query.posterior import Posterior
from sepset.query.prepared import exact_engine
from sepset.query.results import marked


class Encoded:
    """A table as states. `failed` marks the rows that have no result, and `fault` says why for one of them."""

    def __init__(self, model: Model, table: Any, targets: list[int], method: Method, errors: str, ignore: Any) -> None:
        from sepset.model.evidence import Cases

        check_model(model)
        check_method(method)
        check_choice(errors, "errors", ("raise", "null"))
        self._model, self._targets, self._method, self._strict = model, targets, method, errors == "raise"
        self.frame = None if isinstance(table, np.ndarray) else as_frame(table)
        if self.frame is None:
            unused = {*targets, *positions(model, one_or_many(ignore), "ignore")}
            self.columns = {v: v for v in range(len(model.variables)) if v not in unused}
            cells = encode_positions(model, table, list(self.columns))
        else:
            columns = match_columns(model, self.frame, targets, ignore).evidence
            self.columns = dict(sorted(columns.items(), key=lambda pair: pair[1]))  # So their order changes nothing.
            threads = thread_count(getattr(method, "threads", None))
            cells = encode_cells(self.frame, self.columns, model._names, lambda v, _: model._states[v], threads)
        self.failed, self.fault, self.exact = cells.bad, cells.fault, True
        self.cases = Cases(
            np.array(list(self.columns.values()), np.int64), cells.checked() if self._strict else cells.codes
        )

    def mark_impossible(self, rows: Flags) -> None:
        if rows.any():
            row = int(rows.argmax())
            name = row if self.frame is None else self.frame.row_name(row)
            if self._strict:
                raise Posterior(self._model, self.cases.evidence(row), self._method)._impossible(name)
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

    def __init__(self, model: Model, table: Any, targets: list[int], method: Method, errors: str, ignore: Any) -> None:
        from sepset.engines.exact.tasks.cases import score_cases

        super().__init__(model, table, targets, method, errors, ignore)
        self.unconverged = 0
        try:
            options = method._exact("probabilities")._options_for(model)
            found = score_cases(exact_engine(model), self.cases, targets, options)
        except (InputError, TooExpensive):
            if isinstance(method, Exact | GraphCut):
                raise
            found = self._estimates()
        self.answers = np.vstack(found)
        if targets:
            self.mark_impossible(self.answers[-1] == -np.inf)
        self.answers[:, self.failed] = np.nan

    def _estimates(self) -> Any:
        from sepset.engines.exact.executor import Result
        from sepset.engines.exact.tasks.cases import score_singly

        method, n_rows = self._method, len(self.failed)
        method = replace(method, seconds=method.seconds / max(1, n_rows)) if isinstance(method, Anytime) else method

        def answer(evidence: Evidence) -> Result:
            found = estimate(self._model, evidence, method, self._targets)
            if math.isnan(found.log_z) and not self._targets:
                raise method._no_log_z()
            self.exact, self.unconverged = self.exact and found.exact, self.unconverged + (not found.converged)
            return Result(found.marginals, found.log_z)

        return score_singly(answer, self.cases, self._model._first_state, self._targets)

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
            labels = self._model._states[v].labels
            yield self._model.variables[v], labels, self.answers[at : at + len(labels)]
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
        log_z: Floats = self.answers[-1]
        if self._model._directed:
            return log_z
        total = Posterior(self._model, NO_EVIDENCE, self._method)._log_total(self.exact)
        return np.minimum(log_z - total, 0) if total > -np.inf else log_z


def describe_failures(count: int, total: int, example: str) -> str:
    return f"{count:,} of {total:,} rows have an unknown label or are impossible; their results are empty ({example})"


def describe_unconverged_rows(count: int) -> str:
    return f"the method did not converge on {count:,} distinct rows, whose results may be far off"
