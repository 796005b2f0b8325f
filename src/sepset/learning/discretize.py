"""Cutting measurements into intervals."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints
from sepset.model.intervals import Bins, Intervals
from sepset.model.labels import Labels, one_or_many
from sepset.model.states import REAL
from sepset.options import check_choice, check_count
from sepset.runtime.cluster import is_lazy
from sepset.tables.frames import as_frame
from sepset.tables.numbers import MOST_NUMBERS, is_measurement, plainly_measured
from sepset.tables.remedies import offering
from sepset.tables.training import Data, column_names, netica_columns, read_data
from sepset.typing import Label, Names, TableLike

DEFAULT_BINS = 4


def discretize(
    frame: TableLike,
    bins: int = DEFAULT_BINS,
    method: str = "quantile",
    target: Label | None = None,
    *,
    columns: Names | None = None,
) -> dict[Label, Intervals]:
    """Choose intervals for the measurements in a table, to pass as `states` when learning.

    Empty cells are passed over. Equal values always share an interval, so a column may get fewer than were asked for.
    The outer intervals are infinite, so that every later number has one.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table
        A row for each case.
    bins : int, default 4
        How many intervals. "mdl" chooses its own number.
    method : {"quantile", "uniform", "mdl"}, default "quantile"
        Equal shares of the rows; equal widths; or the cuts that tell enough about the target (Fayyad and Irani, 1993).
    target : str or int, optional
        The column of classes, for "mdl". It gets no intervals.
    columns : str, int or list, optional
        The columns to cut. By default the measurements: those with over 20 distinct numbers, unless they are
        categorical. In a table too short to have any, every numeric column.

    Returns
    -------
    dict
        From each of those columns to its Intervals.

    Raises
    ------
    InputError
        If an option is not valid, or one of those columns has a cell that is no number.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> sepset.discretize(pd.DataFrame({"age": range(20, 80)}), bins=3)["age"][:]
    ('(-inf, 40)', '[40, 60)', '[60, inf)')
    """
    check_choice(method, "method", ("quantile", "uniform", "mdl"))
    bins = check_count(bins, "bins")
    if is_lazy(frame):
        raise InputError("discretize works in one process: give it frame.sample(frac=...).compute()")
    if method == "mdl" and target is None:
        raise InputError("the method 'mdl' needs a target, the column of classes")
    table, every = as_frame(frame), column_names(frame)
    weights, unused = netica_columns(table, None, () if target is None else [target], None)
    if columns is None:
        spare = {every.variable(name) for name in [*unused, *filter(None, [weights])]}
        chosen = _measurements(table, [column for column in range(len(every)) if column not in spare])
    else:
        chosen = [*dict.fromkeys(map(every.variable, one_or_many(columns)))]
    names = Labels(tuple(every.labels[column] for column in chosen))
    data, classes = read_data(table, names, [REAL] * len(names), weights=weights), None
    if method == "mdl":
        with offering():
            found = read_data(table, Labels((every.labels[every.variable(target)],)))
        if found.states[0] is REAL:
            raise InputError(f"the target {target!r} is a measurement, and 'mdl' needs classes; cut it first")
        classes = found.codes[0]
    return {
        name: _intervals(name, own, data.weights, bins, method, classes)
        for name, own in zip(names.labels, data.numbers)
    }


def _measurements(table: Any, columns: list[int]) -> list[int]:
    if table.n_rows <= MOST_NUMBERS:
        return [column for column in columns if column in table.numeric]
    plain = set(plainly_measured(table, columns))
    return [column for column in columns if column in plain or is_measurement(table.coded(column))]


def binned(data: Data, variables: Iterable[int], bins: int) -> Data:
    """The table with intervals in place of these Gaussian variables."""
    states, codes, rows = list(data.states), data.codes.copy(), dict(zip(data.gaussians, data.numbers))
    for v in variables:
        numbers = rows.pop(v)
        states[v] = own = Bins(_intervals(data.names.labels[v], numbers, data.weights, bins, "quantile", None))
        codes[v] = own.holders(numbers)
    return data._replace(
        states=states, codes=codes, numbers=np.reshape([*rows.values()], (len(rows), len(data.weights)))
    )


def _intervals(name: Label, numbers: Floats, weights: Floats, bins: int, method: str, classes: Any) -> Intervals:
    used = ~np.isnan(numbers) & (weights > 0)
    if not used.any():
        raise InputError(f"the column {name!r} is empty, so it has no intervals")
    if classes is None and (weights == 1).all():  # Sorting alone is several times quicker than ranking.
        values, counts = np.unique(numbers[used], return_counts=True)
        totals: NDArray[Any] = counts
    else:
        values, which = np.unique(numbers[used], return_inverse=True)
        totals = np.bincount(which, weights[used])
    if method == "uniform":
        even = np.linspace(values[0], values[-1], bins + 1)[1:-1] if len(values) > 1 else ()
        slack = 1e-9 * (values[-1] - values[0])
        edges = sorted({_short(edge - slack, edge + slack) for edge in even})
    else:
        if classes is None:
            cuts = _even_cuts(totals, bins)
        else:
            k, known = int(classes.max()) + 1, classes[used] >= 0
            cells = (which * k + classes[used])[known]
            cuts = _telling_cuts(np.bincount(cells, weights[used][known], len(values) * k).reshape(-1, k))
        edges = [_short(0.9 * values[cut - 1] + 0.1 * values[cut], values[cut]) for cut in cuts]
    return Intervals([-math.inf, *edges, math.inf], span=(values[0], values[-1]))


def _short(low: float, high: float) -> float:
    """The number above `low` and up to `high` that has the fewest digits; of those, the nearest to their middle."""
    if low < high:
        for digits in range(-math.ceil(math.log10(high - low)) - 1, 330):
            middle = float(low / 2 + high / 2)
            for number in (round(middle, digits), round(middle + (high - low) / 4, digits)):
                if low < number <= high:
                    return float(number)
    return float(high)


def _even_cuts(weights: NDArray[Any], bins: int) -> list[int]:
    """Each cut is before a distinct value. It takes an even share of what is left, so ties waste no interval."""
    below, cuts = np.append(0, weights.cumsum()), [0]
    for left in range(min(bins, len(weights)), 1, -1):
        wanted = below[cuts[-1]] + (below[-1] - below[cuts[-1]]) / left
        cut = int(below.searchsorted(wanted))
        cut -= bool(wanted - below[cut - 1] < below[cut] - wanted)
        cuts.append(min(max(cut, cuts[-1] + 1), len(weights) - left + 1))
    return cuts[1:]


def _telling_cuts(counts: NDArray[Any]) -> list[int]:
    """From each distinct value's counts of the classes: the cuts that save more bits than they take to describe."""
    from scipy.special import xlogy

    def bits(counts: Floats) -> Any:
        totals = counts.sum(axis=-1)
        return (xlogy(totals, totals) - xlogy(counts, counts).sum(axis=-1)) / math.log(2)

    cuts, waiting = list[int](), [(0, len(counts))]
    while waiting:
        first, end = waiting.pop()
        left, whole = counts[first : end - 1].cumsum(axis=0), counts[first:end].sum(axis=0)
        if len(left) and (total := whole.sum()) > 1:
            right = np.maximum(whole - left, 0)
            best = int((bits(left) + bits(right)).argmin())
            parts: list[Floats | Ints] = [whole, left[best], right[best]]
            own, kinds = bits(np.array(parts)), np.count_nonzero(parts, axis=1)
            entropies = own / np.maximum(np.sum(parts, axis=1), 1e-300)
            price = math.log2(total - 1) + math.log2(3 ** int(kinds[0]) - 2) - (kinds * entropies) @ [1, -1, -1]
            if own @ [1, -1, -1] > max(price, 1e-9):
                cuts.append(cut := first + best + 1)
                waiting += [(first, cut), (cut, end)]
    return sorted(cuts)
