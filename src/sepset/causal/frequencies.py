"""An average effect from the identified formula on a table's frequencies."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sepset.causal.formula import Formula
from sepset.causal.strata import Strata, at_states, default_resamples, grouped, interval, stratum_name, totals
from sepset.causal.study import Study
from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.labels import numbered
from sepset.tables.training import Data

_RESAMPLES, _DRAWS = 4000, 2_000_000  # If cells are few, the seed moves an interval's width by only about 1%.


class Frequencies:
    """Each cell of the table is a joint state, with the mean of its outcomes.

    A numeric outcome enters the formula as an event whose chance is that number, rescaled. Cells with no gaps stand
    in for the rest, among those that agree on the columns that have none.
    """

    def __init__(self, study: Study, formula: Formula) -> None:
        self._study, data = study, study.data
        columns = list(range(len(study.axes)))
        if not study.binary:
            data = data._replace(codes=np.vstack([np.minimum(data.codes[:1], 0), data.codes[1:]]))
        first, cells = grouped(data, columns)
        self._cells = data.taken(first)._replace(weights=np.bincount(cells, data.weights))
        self._whole = (self._cells.codes >= 0).all(axis=0)

        gappy = study.gappy(columns)
        causes = [i for i in columns[not study.binary :] if i not in gappy]
        self.assumptions = (study.at_random(gappy, causes),) if gappy else ()
        leaders, self._groups = grouped(self._cells, causes)
        self._n_groups = len(leaders)
        if len(bare := leaders[np.bincount(self._groups, self._whole) == 0]):
            where = stratum_name(data, ((i, self._cells.codes[i, bare[0]]) for i in causes))
            raise InputError(f"every row{f' with {where}' * bool(where)} has a gap among {study.listed(gappy)}")

        # Chances near a half suit the formula's ratios, whatever the outcome's units.
        centre, self._scale = 0.5, 1.0
        if not study.binary:
            centre = float(np.nanmean(study.outcome))
            self._scale = 8 * float(np.nanmax(np.abs(study.outcome - centre))) or 1.0
        chances = np.nan_to_num(study.outcome - centre) / self._scale + 0.5
        means = np.bincount(cells, data.weights * chances) / self._cells.weights
        self._squares = np.bincount(cells, data.weights * (chances - means[cells]) ** 2)[self._whole]
        self._means, whole = means[self._whole, None], self._cells.taken(self._whole)
        self._inside = np.ones(len(self._means), np.bool_)
        for i, states in study.subgroup.items():
            self._inside &= np.isin(whole.codes[i], states)

        codes = np.tile(whole.codes, 2)
        codes[0] = np.repeat([0, 1], len(self._means))
        both = Data(data.names, [numbered(2), *data.states[1:]], codes, np.tile(whole.weights, 2))
        self._strata = Strata(both, study.axes, formula, 1)

    def _arms(self, weights: Floats, means: Floats, rng: np.random.Generator | None = None) -> list[Floats]:
        """For each arm, the outcome's mean in the subgroup, as (leans, weightings)."""
        seen = full = weights[self._whole]
        if self.assumptions:
            everyone, known = (
                totals(self._groups, weights * rows, self._n_groups) for rows in (1, self._whole[:, None])
            )
            full = seen * (everyone / known)[self._groups[self._whole]]
        split, own = (np.vstack([each * (1 - means), each * means]) for each in (full, seen))
        tables = self._strata.tables(split, rng, own)
        share = full[self._inside].sum(axis=0) / full.sum(axis=0)
        return [
            at_states(tables, {0: 1, **arm, **self._study.subgroup}).sum(axis=1) / share for arm in self._study.arms
        ]

    def estimate(self, level: float, rng: np.random.Generator) -> tuple[float, float, float]:
        """The effect, and the ends of its interval."""
        if not self._inside.any():
            raise InputError("every row of the subgroup has a gap")
        treated, control = points = self._arms(self._cells.weights[:, None], self._means)
        for arm, point in zip(self._study.arms, points):
            if not np.isfinite(point).all():
                raise InputError(
                    f"poor overlap: the formula needs rows that have {self._strata.first_empty(arm)}, and there are"
                    " none. With no adjustment set, no model can stand in for them"
                )
        value = float((treated - control).item())
        resamples = max(default_resamples(level), min(_RESAMPLES, _DRAWS // len(self._whole)))
        batches = self._strata.resampled(resamples, rng, self._cells.weights)
        if self._study.binary:
            arms = (self._arms(weights, self._means, rng) for weights in batches)
            low, high = interval(np.hstack([treated - control[[0, 2, 1]] for treated, control in arms]), level)
            return value, float(np.clip(low, -1, value)), float(np.clip(high, value, 1))
        margin = self._margin(batches, value, level, rng)
        return value * self._scale, (value - margin) * self._scale, (value + margin) * self._scale

    def _margin(self, batches: Iterable[Floats], value: float, level: float, rng: np.random.Generator) -> float:
        """Student's, with Welch and Satterthwaite's degrees of freedom. Each resample also draws the cells' means."""
        from scipy.special import stdtrit

        counts = self._cells.weights[self._whole]
        own = np.maximum(counts - 1, 0)
        if own.sum() < 1:
            raise InputError("no stratum has two rows with the same treatment, so the outcome's spread is unknown")
        # A cell of one or two rows borrows from the spread in the others.
        borrowed = np.maximum(2 - own, 0)
        variances = (self._squares + borrowed * self._squares.sum() / own.sum()) / (own + borrowed)
        errors, pulls, count = list[Floats](), np.zeros(len(counts)), 0
        for weights in batches:
            noise = rng.standard_normal((len(counts), weights.shape[1]))
            treated, control = self._arms(weights, self._means + noise * np.sqrt(variances / counts)[:, None])
            errors.append(np.nan_to_num(treated[0] - control[0] - value))
            pulls, count = pulls + (noise * errors[-1]).sum(axis=1), count + weights.shape[1]
        if not (variance := np.mean(np.concatenate(errors) ** 2)):
            return 0.0
        shares = (pulls / count) ** 2 / variance
        freedom = min(1 / np.sum(shares**2 / (own + borrowed) + 1e-300), own.sum())
        return float(stdtrit(freedom, (1 + level) / 2) * np.sqrt(variance))
