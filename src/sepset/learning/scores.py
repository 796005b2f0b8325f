"""The scores of families, from compiled counts."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sepset.learning.counts import MOST_ENTRIES, Table, family_cells, n_log_n, split_by, table_of
from sepset.model.arrays import Floats, Ints
from sepset.runtime.buffers import integers
from sepset.runtime.jit import allocating_helper, helper, kernel, specialised, unsigned
from sepset.runtime.threads import each
from sepset.tables.training import Data

BIC, BDEU, LIKELIHOOD = range(3)
_ROOT_TWO_PI = math.sqrt(2 * math.pi)
_WORTH_SHARING, _WORTH_THREADS = 8000, 200_000  # in rows counted


class _Criterion(NamedTuple):
    kind: int
    strength: float  # BIC's penalty for a parameter, or BDeu's equivalent sample size


class Family(NamedTuple):
    score: float
    gains: Floats  # if each variable left the parents, or joined them; -inf if that is hopeless, or not yet known
    weighed: set[int]  # the variables whose gains are known


class Scores:
    def __init__(self, data: Data, kind: int, sample_size: float, threads: int) -> None:
        self._table = table = table_of(data)
        self._families = dict[tuple[int, tuple[int, ...]], Family]()
        penalty = math.log(max(float(data.weights.sum()), 1)) / 2
        self._criterion = _Criterion(kind, {BIC: penalty, BDEU: sample_size}.get(kind, 0.0))
        self._lengths, self._threads = np.diff(table.start[table.first]).tolist(), threads
        self._unknown, self._kernel = np.full(len(data.cards), -np.inf), _with_each
        self.everyone = frozenset(range(len(data.cards)))
        self.floors = [-math.inf] * len(data.cards)  # Each child has a family that scores this, to fall back on.

    def around(self, child: int, parents: tuple[int, ...], among: frozenset[int]) -> tuple[float, Floats]:
        """A family's score; and its gain if each variable left the parents, or each `among` those joined them.

        Any other gain is -inf, or known from before. The caller must not change the gains.
        """
        family = self._families.get((child, parents))
        if family is None or not among <= family.weighed:
            family = self._families[child, parents] = self._weigh(child, parents, among, self._threads)
        return family[:2]

    def prepare(self, wanted: Iterable[tuple[int, tuple[int, ...], frozenset[int]]]) -> None:
        """Does the work for these calls of `around`, which threads share better than they do the work of one."""
        if self._threads > 1 and len(self._table.weights) > _WORTH_SHARING:
            known = self._families
            jobs = [job for job in wanted if job[:2] not in known or not job[2] <= known[job[:2]].weighed]
            found = dict[int, Family]()
            each(lambda i: found.update({i: self._weigh(*jobs[i], 1)}), range(len(jobs)), self._threads)
            self._families |= {job[:2]: found[i] for i, job in enumerate(jobs)}
        else:
            for job in wanted:
                self.around(*job)

    def known(self) -> tuple[Ints, Ints, Floats, Floats]:
        """For each family weighed so far: its child, its parents and then at least one -1, its score and its gains."""
        children, parents = zip(*self._families)
        scores, gains, _ = zip(*self._families.values())
        padding = (-1,) * (max(map(len, parents)) + 1)
        padded = [own + padding[len(own) :] for own in parents]
        return np.array(children), np.array(padded), np.array(scores), np.array(gains)

    def _weigh(self, child: int, parents: tuple[int, ...], among: frozenset[int], threads: int) -> Family:
        table, criterion, known = self._table, self._criterion, self._families.get((child, parents))
        _, gains, weighed = known or (0.0, self._unknown.copy(), {child, *parents})
        others, given, floor = list(among - weighed), np.array(parents, np.int64), self.floors[child]
        if threads == 1 or len(table.weights) < _WORTH_SHARING or self._work(others) < _WORTH_THREADS:
            arguments = table, criterion, child, given, np.array(others, np.int64), gains, floor
            if self._kernel is _with_each:
                self._kernel = specialised(_with_each, *arguments)
            return Family(self._kernel(*arguments), gains, weighed | among)
        shares, found = [np.array(others[i::threads], np.int64) for i in range(threads)], list[float]()
        each(
            lambda share: found.append(_with_each(table, criterion, child, given, share, gains, floor)), shares, threads
        )
        return Family(found[0], gains, weighed | among)

    def _work(self, others: list[int]) -> int:
        return sum(map(self._lengths.__getitem__, others))


@helper
def _log_gamma(x: float) -> float:
    """Stirling's series, once x is large enough. Python's own `lgamma` does not round as machine code's does."""
    skipped = 1.0
    while x < 12:
        skipped, x = skipped * x, x + 1
    r = 1 / (x * x)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r * (1 / 1680 - r * (1 / 1188 - r * 691 / 360360))))) / x
    return (x - 0.5) * math.log(x) - x + series + math.log(_ROOT_TWO_PI / skipped)


@helper
def _score(table: Table, criterion: _Criterion, k: int, counts: Ints) -> float:
    """The score of a family, from a table with a row of k counts for each combination of the parents."""
    n_rows, score = len(counts) // k, 0.0
    prior, bdeu = criterion.strength / len(counts), criterion.kind == BDEU
    of_prior, of_row = (_log_gamma(prior), _log_gamma(k * prior)) if bdeu else (0.0, 0.0)
    for row in range(n_rows):
        total = 0.0
        for cell in range(row * k, (row + 1) * k):
            count = counts[unsigned(cell)] * table.unit
            total += count
            if not bdeu:
                score += n_log_n(table, count)
            elif count > 0:
                score += _log_gamma(count + prior) - of_prior
        if not bdeu:
            score -= n_log_n(table, total)
        elif total > 0:
            score -= _log_gamma(total + k * prior) - of_row
    return score if bdeu else score - criterion.strength * n_rows * (k - 1)


@allocating_helper
def _without_each(table: Table, criterion: _Criterion, child: int, parents: Ints, counts: Ints, gains: Floats) -> float:
    """A family's score. `gains` gets the gain without each parent."""
    size = len(counts)
    inner, score = size, _score(table, criterion, table.cards[child], counts)
    for v in parents:
        card = table.cards[v]
        fewer, inner = integers(size // card, 0), inner // card
        for outer in range(size // (card * inner)):
            for at in range(outer * card * inner, (outer + 1) * card * inner, inner):
                for i in range(inner):
                    fewer[unsigned(outer * inner + i)] += counts[unsigned(at + i)]
        gains[v] = _score(table, criterion, table.cards[child], fewer) - score
    return score


@kernel
def _with_each(
    table: Table, criterion: _Criterion, child: int, parents: Ints, others: Ints, gains: Floats, floor: float
) -> float:
    """A family's score. `gains` gets its gain without each parent, and with each of the others as one more."""
    entries, counts = family_cells(table, child, parents)
    now = _without_each(table, criterion, child, parents, counts, gains)
    k, size = table.cards[child], len(counts)
    for v in others:
        # A likelihood is at most 1, so a family is hopeless if its penalty alone is worse than a score at hand.
        penalty = criterion.strength * (size // k) * table.cards[v] * (k - 1)
        if size * table.cards[v] > MOST_ENTRIES or (criterion.kind == BIC and -penalty < max(now, floor)):
            continue
        gains[v] = _score(table, criterion, k, split_by(table, entries, counts, v)) - now
    return now
