"""Structure learning where cells are missing and some variables are Gaussian."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.engines.counting import row_scores
from sepset.engines.gaussian.network import GaussianPart, Plan
from sepset.engines.gaussian.regressions import Given, gap_keys
from sepset.errors import InputError
from sepset.learning.mixed_rows import MixedRows
from sepset.learning.regressions import best_regressions
from sepset.learning.skeleton import normalised, skeleton_of
from sepset.methods.exact import EXACT
from sepset.methods.gaussian import gaussian_part
from sepset.model.arrays import Flags, Floats
from sepset.model.packed import Packed
from sepset.runtime.progress import part_of
from sepset.tables.training import Data

_ROUNDS, _SWEEPS, _COMPLETED_ROWS = 6, 3, 10_000


def with_numbers_filled(
    data: Data, improve: Callable[[Data, Flags, bool], Flags], arcs: Flags, rng: np.random.Generator
) -> Flags:
    """Structural EM, as `with_gaps_filled`. The gaps of a few copies of each row are drawn again and again."""
    gaps = (data.codes < 0).any(axis=0)
    copies = np.where(gaps, np.clip(_COMPLETED_ROWS // gaps.sum(), 1, 10), 1)
    given = data._replace(weights=data.weights / copies).taken(np.repeat(np.arange(len(data.weights)), copies))
    filled, missing = given._replace(codes=given.codes.copy(), numbers=given.numbers.copy()), given.codes < 0
    columns = dict(zip(data.gaussians, filled.numbers))
    for v, lacking in enumerate(missing):  # At first each gap has another row's cell.
        cells = columns.get(v, filled.codes[v])
        if v in columns and lacking.all():
            raise InputError(f"the column {data.names.labels[v]!r} is empty")
        cells[lacking] = 0 if lacking.all() else rng.choice(cells[~lacking], lacking.sum())
    filled.codes[data.gaussians] = 0
    for done in range(_ROUNDS + 1):
        skeleton = skeleton_of(data.names, data.states, [np.flatnonzero(column).tolist() for column in arcs.T])
        part = gaussian_part(skeleton.data)
        for _ in range(_SWEEPS if done else 0):
            counts = MixedRows(filled, skeleton).shown(skeleton, EXACT)
            logs = skeleton.data.packed._replace(values=np.log(normalised(skeleton, counts.entries + 0.3)))
            values = best_regressions(skeleton, counts.statistics, None)[0]
            _redraw_states(part, values, logs, filled, missing, rng)
            _redraw_numbers(part, values, filled, given.numbers, rng)
        with part_of(done, _ROUNDS + 1):
            arcs = improve(filled, arcs, done == _ROUNDS)
    return arcs


def _solved(part: GaussianPart, plan: Plan, values: Floats, data: Data, noise: Floats | None) -> tuple[Floats, Floats]:
    columns = part.columns(np.arange(len(data.codes)), part.variables)
    codes, numbers = np.ascontiguousarray(data.codes), np.ascontiguousarray(data.numbers)
    given = Given(columns, codes, numbers, np.arange(len(data.weights)), gap_keys(np.isnan(numbers)))
    solved = plan.solve(part.nodes._replace(values=values), plan.whole, given, False, noise)
    return solved.log_density, solved.means


def _redraw_states(
    part: GaussianPart, values: Floats, logs: Packed, filled: Data, missing: Flags, rng: np.random.Generator
) -> None:
    """A Gibbs sweep over the discrete gaps."""
    plan = part.plan(part.variables, part.variables)
    for v in np.flatnonzero(missing.any(axis=1) & ~part.is_gaussian).tolist():
        rows, k = np.flatnonzero(missing[v]), len(filled.states[v])
        tried = filled.taken(rows.repeat(k))
        tried.codes[v] = np.tile(np.arange(k), len(rows))
        scores = row_scores(logs, tried.codes) + (
            _solved(part, plan, values, tried, None)[0] if v in plan.switches else 0
        )
        filled.codes[v, rows] = (scores + rng.gumbel(size=len(scores))).reshape(-1, k).argmax(axis=1)


def _redraw_numbers(part: GaussianPart, values: Floats, filled: Data, given: Floats, rng: np.random.Generator) -> None:
    """All the Gaussian gaps of a row at once, given its states."""
    gaps = np.isnan(given)
    rows, plan = np.flatnonzero(gaps.any(axis=0)), part.plan(part.variables, part.variables[~gaps.any(axis=1)])
    noise = rng.standard_normal((len(part.variables), len(rows)))
    drawn = _solved(part, plan, values, filled._replace(numbers=given).taken(rows), noise)[1]
    filled.numbers[:, rows] = drawn[plan.fronts.step[part.variables]]
