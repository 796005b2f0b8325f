"""Gaussian nodes under hidden discrete variables. With their Gaussian parents observed, they are likelihoods."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.engines.gaussian.mixtures import Mixture
from sepset.engines.gaussian.regressions import LOG_TWO_PI
from sepset.engines.gaussian.statistics import scatters
from sepset.engines.temporal.interface import Factor, Local, Source
from sepset.engines.temporal.series import Series
from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints
from sepset.model.template import Template

type Refusal = Callable[[int, int], InputError]  # given a hidden Gaussian and its row


class Emission:
    """A node in the rows where it is in force. Its likelihood has an entry for each joint state of its switches."""

    def __init__(
        self, template: Template, node: int, numbers: Floats, series: Series, at: int, refusal: Refusal
    ) -> None:
        self.node, self.variable, self._series, self._refusal = node, template.meanings[node][0], series, refusal
        self._rows_of_numbers, self.entries = numbers, slice(at, at + len(numbers))
        parents, count = template.parents(node), len(template.parents(node)) - (numbers.shape[1] - 2)
        self._slopes_on = parents[count:]
        self.local = Local(self.variable, node, Factor(Source.ROW, at, tuple(parents[:count])))
        until = min(
            (
                t
                for t in template.phases
                if t > template.since[node] and template.in_force(t).get(self.variable) != node
            ),
            default=np.inf,
        )
        steps = series.steps[series.first :]
        rows = series.first + np.flatnonzero((steps >= template.since[node]) & (steps < until))
        missing = np.isnan(series.numbers[self.variable, rows])
        self.observed, self.missing = rows[~missing], rows[missing]

    def _parents(self, rows: Ints) -> Floats:
        found = np.empty((len(self._slopes_on), len(rows)))
        for i, (v, lag) in enumerate(self._slopes_on):
            found[i] = self._series.numbers[v, rows - lag]
            if (hidden := np.isnan(found[i])).any():
                raise self._refusal(v, rows[hidden.argmax()] - lag)
        return found

    def _means(self, rows: Ints) -> Floats:
        """(states of the switches, rows)"""
        numbers = self._rows_of_numbers
        means: Floats = numbers[:, -2:-1]
        return means + numbers[:, :-2] @ self._parents(rows) if self._slopes_on else means

    def log_densities(self) -> Floats:
        """(states of the switches, observed rows)"""
        sds = self._rows_of_numbers[:, -1:]
        with np.errstate(over="ignore"):
            logs: Floats = (self._series.numbers[self.variable, self.observed] - self._means(self.observed)) / sds
            logs *= logs
        logs *= -0.5
        logs -= np.log(sds) + LOG_TWO_PI / 2
        return logs

    def moments(self, rows: Ints, posteriors: Floats) -> tuple[Floats, Floats]:
        """The mean and sd in rows where it is missing. `posteriors` are of all rows' likelihoods."""
        shares, means = posteriors[rows, self.entries].T, self._means(rows)
        mean = (shares * means).sum(axis=0)
        return mean, np.sqrt((shares * ((means - mean) ** 2 + self._rows_of_numbers[:, -1:] ** 2)).sum(axis=0))

    def mixture(self, row: int, posteriors: Floats) -> Mixture:
        shares = posteriors[row, self.entries]
        means, sds = self._means(np.array([row]))[shares > 0], self._rows_of_numbers[shares > 0, -1]
        return Mixture(shares[shares > 0], means, (sds * sds).reshape(-1, 1, 1))

    def add_statistics(self, posteriors: Floats, blocks: Floats) -> None:
        """Writes its own blocks, which begin the array."""
        family = np.vstack((self._parents(self.observed), self._series.numbers[self.variable, self.observed]))
        size = 1 + len(family) + len(family) ** 2
        for state, weights in enumerate(posteriors[self.observed, self.entries].T):
            if weights.any():
                blocks[state * size : (state + 1) * size] = np.concatenate(scatters(family, weights), axis=None)
