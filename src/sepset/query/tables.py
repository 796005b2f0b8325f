"""Questions about every row of a table of cases."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError, SepsetWarning, TooExpensive, warn_unconverged
from sepset.model.arrays import Flags, Floats
from sepset.model.base import Model, check_model
from sepset.model.evidence import Evidence
from sepset.model.labels import one_or_many
from sepset.query.columns import encode_cells, encode_positions, match_columns
from sepset.query.estimates import estimate
from sepset.query.frames import Coded, as_frame
from sepset.query.lazy import lazily
from sepset.query.maxima import best_assignments
from sepset.query.methods import EXACT, Anytime, Exact, GraphCut, Method, check_method, exact_engine, positions
from sepset.query.options import check_choice, thread_count
from sepset.query.posterior import Posterior
from sepset.runtime.cluster import is_lazy

if TYPE_CHECKING:
    from sepset.engines.exact.cases import Cases


def predict_proba(
    model: Model, frame: Any, targets: Any, method: Method = EXACT, *, errors: str = "raise", ignore: Any = ()
) -> Any:
    """Each target's probabilities for each row, in columns such as "lung=yes".

    `frame` is a pandas, Polars or Arrow table, and the result is of the same kind; a Dask frame
    gives a lazy one. It may also be an integer array of state positions, with a column for each variable and
    -1 for missing. Empty cells are unobserved, and a target's own column is never evidence.

    errors: "raise" names the first row that has an unknown label or is impossible. "null" leaves such
        rows' results empty, and warns with their number.
    ignore: columns to pass over, even if they are variables or look like misspellings of one.
    """
    if is_lazy(frame):
        return lazily(predict_proba, model, frame, method, targets=targets, errors=errors, ignore=ignore)
    scored = Scored(model, frame, _targets(model, targets), method, errors, ignore)
    scored.warn()
    return scored.answers[:-1].T.copy() if scored.frame is None else scored.result(scored.probabilities())


def predict(
    model: Model, frame: Any, targets: Any, method: Method = EXACT, *, errors: str = "raise", ignore: Any = ()
) -> Any:
    """Each target's most probable label for each row; of equals, the first. Arguments are as for `predict_proba`."""
    if is_lazy(frame):
        return lazily(predict, model, frame, method, targets=targets, errors=errors, ignore=ignore)
    scored = Scored(model, frame, _targets(model, targets), method, errors, ignore)
    scored.warn()
    best = scored.labels()
    return np.stack([each.codes for each in best.values()], axis=1) if scored.frame is None else scored.result(best)


def score_samples(model: Model, frame: Any, method: Method = EXACT, *, errors: str = "raise", ignore: Any = ()) -> Any:
    """log P(row) for each row, as an array; -inf if it is impossible. Arguments are as for `predict_proba`."""
    if is_lazy(frame):
        return lazily(score_samples, model, frame, method, errors=errors, ignore=ignore)
    scored = Scored(model, frame, [], method, errors, ignore)
    scored.warn()
    return scored.log_probabilities()


def impute(model: Model, frame: Any, method: Method = EXACT, *, errors: str = "raise", ignore: Any = ()) -> Any:
    """The table with each row's missing cells filled from its most probable explanation.

    Variables with no column take part in that explanation, but get no column. Every cell of a variable
    comes back as the model's label, and other columns as they were. With errors="null", a bad or
    impossible row is left as it was. Other arguments are as for `predict_proba`.
    """
    if is_lazy(frame):
        return lazily(impute, model, frame, method, errors=errors, ignore=ignore)
    encoded = Encoded(model, frame, [], method, errors, ignore)
    states = _completions(model, encoded.cases, method)
    encoded.mark_impossible((states < 0).any(axis=1))
    encoded.warn()
    if encoded.frame is None:
        return np.where(encoded.failed[:, None], frame, states)
    filled = {}
    for (column, v), given in zip(encoded.columns.items(), encoded.cases.codes):
        codes = np.where(encoded.failed, given, states[:, v])
        labels = model._states[v].labels
        if (unknown := encoded.failed & (given < 0)).any():  # What a bad cell said is not lost.
            old = encoded.frame.coded(column)
            extra = {i: value for i, value in enumerate(old.values) if model._states[v].finding_or(-2, value) == -2}
            for i, value in extra.items():
                codes[unknown & (old.codes == i)], labels = len(labels), (*labels, value)
        filled[column] = Coded(codes, labels)
    return encoded.frame.filled(filled)


def _completions(model: Model, cases: Cases, method: Method) -> Any:
    from sepset.engines.exact.completion import complete_cases
    from sepset.runtime.threads import report

    states = (
        complete_cases(exact_engine(model), cases, method._options_for(model)) if isinstance(method, Exact) else None
    )
    if states is None:
        states = np.full((cases.codes.shape[1], len(model.variables)), -1)
        for row, twin in enumerate(cases.twins()):
            found = best_assignments(model, cases.evidence(row), None, 1, method) if twin == row else []
            states[row] = found[0].to_numpy() if found else states[twin]
            report("completing", row / len(states))
    return states


def _targets(model: Model, targets: Any) -> list[int]:
    check_model(model)
    found = positions(model, one_or_many(targets), "the targets")
    if not found:
        raise InputError("name at least one target")
    return found


class Encoded:
    """A table as states. `failed` marks the rows that have no result."""

    def __init__(self, model: Model, table: Any, targets: list[int], method: Method, errors: str, ignore: Any) -> None:
        from sepset.engines.exact.cases import Cases

        check_model(model)
        check_method(method)
        check_choice(errors, "errors", ("raise", "null"))
        self._model, self._targets, self._method, self._strict = model, targets, method, errors == "raise"
        self.frame = None if isinstance(table, np.ndarray) else as_frame(table)
        if self.frame is None:
            unused = {*targets, *positions(model, one_or_many(ignore), "ignore")}
            self.columns = {v: v for v in range(len(model.variables)) if v not in unused}
            codes, self.failed = encode_positions(model, table, list(self.columns), self._strict)
        else:
            columns = match_columns(model, self.frame.names, targets, ignore).evidence
            self.columns = dict(sorted(columns.items(), key=lambda pair: pair[1]))  # So their order changes nothing.
            threads = thread_count(getattr(method, "threads", None))
            codes, self.failed = encode_cells(
                self.frame, self.columns, model._names, lambda v, _: model._states[v], self._strict, threads
            )
        self.cases = Cases(np.array(list(self.columns.values()), np.int64), codes)

    def mark_impossible(self, rows: Flags) -> None:
        if self._strict and rows.any():
            row = int(rows.argmax())
            name = row if self.frame is None else self.frame.row_name(row)
            raise Posterior(self._model, self.cases.evidence(row), self._method)._impossible(name)
        self.failed |= rows

    def warn(self) -> None:
        if count := int(self.failed.sum()):
            warnings.warn(describe_failures(count, len(self.failed)), SepsetWarning, stacklevel=3)


class Scored(Encoded):
    """A table's posteriors and log Z."""

    def __init__(self, model: Model, table: Any, targets: list[int], method: Method, errors: str, ignore: Any) -> None:
        from sepset.engines.exact.cases import score_cases

        super().__init__(model, table, targets, method, errors, ignore)
        self.exact, self.unconverged = True, 0
        try:
            options = method._exact("probabilities")._options_for(model)
            self.answers = score_cases(exact_engine(model), self.cases, targets, options)
        except (InputError, TooExpensive):
            if isinstance(method, Exact | GraphCut):
                raise
            self.answers = self._estimates()
        if targets:
            self.mark_impossible(self.answers[-1] == -np.inf)
        self.answers[:, self.failed] = np.nan

    def _estimates(self) -> Floats:
        from sepset.engines.exact.cases import score_singly

        method, n_rows = self._method, len(self.failed)
        method = replace(method, seconds=method.seconds / max(1, n_rows)) if isinstance(method, Anytime) else method

        def answer(evidence: Evidence) -> tuple[Floats, float]:
            found = estimate(self._model, evidence, method, self._targets)
            if math.isnan(found.log_z) and not self._targets:
                raise method._no_log_z()
            self.exact, self.unconverged = self.exact and found.exact, self.unconverged + (not found.converged)
            return found.marginals, found.log_z

        return score_singly(answer, self.cases, self._model._first_state, self._targets)

    def warn(self) -> None:
        super().warn()
        if self.unconverged:
            warn_unconverged(describe_unconverged_rows(self.unconverged))

    def result(self, columns: dict[Any, Any]) -> Any:
        assert self.frame is not None
        table = self.frame.build(columns)
        if not self.exact and hasattr(table, "attrs"):
            table.attrs["exact"] = False
        return table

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
        total = Posterior(self._model, Evidence({}, {}), self._method)._log_total()
        return log_z - total if total > -np.inf else log_z


def describe_failures(count: int, total: int) -> str:
    return f"{count:,} of {total:,} rows have an unknown label or are impossible; their results are empty"


def describe_unconverged_rows(count: int) -> str:
    return f"the method did not converge on {count:,} distinct rows, whose results may be far off"
