"""Questions about every row of a table of cases."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError
from sepset.model.base import Model, check_model
from sepset.model.labels import UNKNOWN, one_or_many
from sepset.query.columns import positions_in
from sepset.query.frames import Coded
from sepset.query.lazy import lazily
from sepset.query.maxima import best_assignments
from sepset.query.methods import EXACT, Exact, Method
from sepset.query.options import positions
from sepset.query.prepared import exact_engine
from sepset.query.scored import Encoded, Scored
from sepset.runtime.cluster import is_lazy

if TYPE_CHECKING:
    from sepset.model.evidence import Cases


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
    states, encoded.exact = _completions(model, encoded.cases, method)
    encoded.mark_impossible((states < 0).any(axis=1))
    encoded.warn()
    if encoded.frame is None:
        return np.where(encoded.failed[:, None], positions_in(frame), states)
    filled = {}
    for (column, v), given in zip(encoded.columns.items(), encoded.cases.codes):
        codes = np.where(encoded.failed, given, states[:, v])
        labels = model._states[v].labels
        if (unknown := encoded.failed & (given < 0)).any():  # What a bad cell said is not lost.
            old = encoded.frame.coded(column)
            extra = {i: value for i, value in enumerate(old.values) if model._states[v].cell(value) == UNKNOWN}
            for i, value in extra.items():
                codes[unknown & (old.codes == i)], labels = len(labels), (*labels, value)
        filled[column] = Coded(codes, labels)
    return encoded.annotated(encoded.frame.filled(filled))


def _completions(model: Model, cases: Cases, method: Method) -> tuple[Any, bool]:
    """Each row's states, and whether they are all proven the best."""
    from sepset.engines.exact.tasks.completion import complete_cases
    from sepset.runtime.progress import report

    states = (
        complete_cases(exact_engine(model), cases, method._options_for(model)) if isinstance(method, Exact) else None
    )
    optimal = True
    if states is None:
        states = np.full((cases.codes.shape[1], len(model.variables)), -1)
        for row, twin in enumerate(cases.twins()):
            found = best_assignments(model, cases.evidence(row), None, 1, method) if twin == row else []
            states[row] = found[0].to_numpy() if found else states[twin]
            optimal = optimal and all(best.optimal for best in found)
            report("completing", row / len(states))
    return states, optimal


def _targets(model: Model, targets: Any) -> list[int]:
    check_model(model)
    found = positions(model, one_or_many(targets), "the targets")
    if not found:
        raise InputError("name at least one target")
    return found
