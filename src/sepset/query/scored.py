"""A table of cases as states, and its answers by any method."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import InputError, warn, warn_unconverged
from sepset.methods.base import Method, check_method
from sepset.model.arrays import Flags, Floats
from sepset.model.data import MOMENTS, ModelData
from sepset.model.evidence import NO_EVIDENCE, Cases
from sepset.model.labels import one_or_many
from sepset.options import check_choice, thread_count
from sepset.query.inference import Inference
from sepset.query.results import marked
from sepset.tables.columns import encode_cells, encode_positions, match_columns
from sepset.tables.frames import Coded, as_frame

_MOST_CLASHES = 1000  # distinct impossible rows, for which the findings that clash are looked for


class Troubles(NamedTuple):
    """How many rows have no result, and how many had a bad cell taken for an empty one; with an example of each."""

    failed: int = 0
    fault: str = ""
    mended: int = 0
    bad_cell: str = ""

    def plus(self, other: Troubles) -> Troubles:
        fault, bad_cell = self.fault or other.fault, self.bad_cell or other.bad_cell
        return Troubles(self.failed + other.failed, fault, self.mended + other.mended, bad_cell)

    def described(self, total: int) -> Iterator[str]:
        if self.mended:
            yield f"{self.mended:,} of {total:,} rows have an unknown label, which counts as missing ({self.bad_cell})"
        if self.failed:
            yield (
                f"{self.failed:,} of {total:,} rows have an unknown label or are impossible; their results are empty"
                f" ({self.fault})"
            )


class Encoded:
    """A table as states. `failed` marks the rows that have no result."""

    def __init__(
        self,
        model: ModelData,
        table: Any,
        targets: list[int],
        method: Method,
        errors: str,
        ignore: Any,
        reasons: bool = False,
    ) -> None:
        check_method(method)
        check_choice(errors, "errors", ("raise", "null", "missing"))
        if reasons and (errors == "raise" or isinstance(table, np.ndarray)):
            raise InputError('reasons=True needs a table with named columns, and errors="null" or errors="missing"')
        method = method.for_gaussians(model) if model.gaussians else method
        self._model, self._targets, self.method, self._strict = model, targets, method, errors == "raise"
        self.frame = None if isinstance(table, np.ndarray) else as_frame(table)
        if self.frame is None:
            unused = {*targets, *model.positions(one_or_many(ignore), "ignore")}
            self.columns = {v: v for v in range(len(model.variables)) if v not in unused}
            cells = encode_positions(model, table, list(self.columns))
        else:
            columns = match_columns(model, self.frame, targets, ignore).evidence
            self.columns = dict(sorted(columns.items(), key=lambda pair: pair[1]))  # So their order changes nothing.
            threads = thread_count(getattr(method, "threads", None))
            cells = encode_cells(self.frame, self.columns, model.names, model.states, threads)
        lenient, n_bad, self.exact = errors == "missing", int(np.count_nonzero(cells.bad)), True
        self.failed, self._impossible = cells.bad & (not lenient), cells.bad[:0]
        self.troubles = Troubles(0, "", n_bad, cells.fault) if lenient else Troubles(n_bad, cells.fault)
        self._reasons = cells.reasons if reasons else None
        discrete, measured = (
            np.array([v for v in self.columns.values() if (v in model.gaussians) == kind], np.int64) for kind in (0, 1)
        )
        self.cases = Cases(discrete, cells.checked() if self._strict else cells.codes, measured, cells.numbers)

    def mark_impossible(self, rows: Flags) -> None:
        if rows.any():
            row = int(rows.argmax())
            name = row if self.frame is None else self.frame.row_name(row)
            if self._strict:
                raise Inference(self._model, self.cases.evidence(row), self.method).impossible(name)
            self._impossible, self.failed = rows, self.failed | rows
            fault = self.troubles.fault or f"row {name} is impossible"
            self.troubles = self.troubles._replace(failed=int(self.failed.sum()), fault=fault)

    def explained(self, columns: dict[Any, Any]) -> dict[Any, Any]:
        """A result's columns, and if it was asked for, one that says what is wrong with each row."""
        if self._reasons is None:
            return columns
        if "reason" in columns:
            raise InputError("the result already has a column called 'reason'")
        reasons, clashes = self._reasons(), dict[bytes, str]()
        for row in np.flatnonzero(self._impossible).tolist():
            if (key := self.cases.key(row)) not in clashes and len(clashes) < _MOST_CLASHES:
                clashes[key] = str(Inference(self._model, self.cases.evidence(row), self.method).impossible())
            reasons.setdefault(row, []).append(clashes.get(key, "impossible evidence"))
        codes, texts = np.full(len(self.failed), -1), {"": 0}  # With one text at least, the column is always of text.
        for row, own in reasons.items():
            codes[row] = texts.setdefault("; ".join(own), len(texts))
        return columns | {"reason": Coded(codes, list(texts))}

    def warn(self) -> None:
        for remark in self.troubles.described(len(self.failed)):
            warn(remark)

    def annotated(self, table: Any) -> Any:
        """A pandas result lists the columns that were evidence and those that were not, and says if it is inexact."""
        if self.frame is not None and hasattr(table, "attrs"):
            names = [name if isinstance(name, str | int) else str(name) for name in self.frame.names]
            table.attrs["used"] = [name for column, name in enumerate(names) if column in self.columns]
            table.attrs["passed_over"] = [name for column, name in enumerate(names) if column not in self.columns]
        return marked(table, self.exact)


class Scored(Encoded):
    """A table's posteriors and log Z."""

    def __init__(self, model: ModelData, table: Any, targets: list[int], method: Method, *options: Any) -> None:
        super().__init__(model, table, targets, method, *options)
        self.marginals, self.log_z, self.exact, self.unconverged = self.method.score_cases(model, self.cases, targets)
        if targets:
            self.mark_impossible(self.log_z == -np.inf)
        self.marginals[:, self.failed] = self.log_z[self.failed] = np.nan

    def warn(self) -> None:
        super().warn()
        if self.unconverged:
            warn_unconverged(describe_unconverged_rows(self.unconverged))

    def result(self, columns: dict[Any, Any]) -> Any:
        assert self.frame is not None
        table = self.frame.build(self.explained(columns))
        if self._reasons and hasattr(table, "iloc"):  # Its texts differ between tables, so they are no categories.
            table["reason"] = table["reason"].astype(object)
        return self.annotated(table)

    def probabilities(self) -> dict[Any, Floats | Coded]:
        return probability_columns(self._model, self._targets, self.marginals)

    def labels(self) -> dict[Any, Any]:
        # Probabilities that differ by rounding alone are ties, so that the choice does not depend on the plan.
        return {
            name: Coded(np.where(self.failed, -1, (rows >= rows.max(axis=0) * (1 - 1e-12)).argmax(axis=0)), labels)
            if labels
            else rows[0]
            for name, labels, rows in _by_target(self._model, self._targets, self.marginals)
        }

    def log_probabilities(self) -> Floats:
        log_z = self.log_z
        if self._model.directed:
            return log_z
        total = Inference(self._model, NO_EVIDENCE, self.method).log_total(self.exact)
        return np.minimum(log_z - total, 0) if total > -np.inf else log_z


def _by_target(
    model: ModelData, targets: list[int], marginals: Floats
) -> Iterator[tuple[Any, tuple[Any, ...], Floats]]:
    at = 0
    for v in targets:
        count = len(model.entries(v))
        yield model.variables[v], model.states[v].labels, marginals[at : at + count]
        at += count


def probability_columns(model: ModelData, targets: list[int], marginals: Floats) -> dict[Any, Floats | Coded]:
    """From (the targets' entries, rows)."""
    named = [
        (f"{name}{'=' if labels else '.'}{entry}", row)
        for name, labels, rows in _by_target(model, targets, marginals)
        for entry, row in zip(labels or MOMENTS, rows)
    ]
    if len(dict(named)) < len(named):
        raise InputError(f"two of the result's columns would have the same name: {[name for name, _ in named]}")
    return dict(named)


def describe_unconverged_rows(count: int) -> str:
    return f"the method did not converge on {count:,} distinct rows, whose results may be far off"
