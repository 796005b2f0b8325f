"""An HMM's tables, and their training: by counting labels, or by Baum-Welch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.chains.chains import Chains, padded_width
from sepset.model.arrays import Floats, Ints, log_of, log_prior
from sepset.model.labels import MISSING
from sepset.runtime.progress import report
from sepset.sequences.emissions import LEAST_VISITS, Gaussians, Symbols, normalised
from sepset.sequences.tagger import ImpossibleSequence


class Tables(NamedTuple):
    start: Floats
    transition: Floats
    emitter: Symbols | Gaussians

    def chains(self, observed: Any, offsets: Ints, threads: int, known: Ints | None = None) -> Chains:
        """The chain engine for these tables. `known` has each position's state, or MISSING."""
        scores, rows = self.emitter.log_scores(observed)
        if known is not None:
            scores, rows = scores if rows is None else scores[rows], None
            scores[(known[:, None] != MISSING) & (known[:, None] != np.arange(scores.shape[1]))] = -np.inf
        return Chains(scores, log_of(self.transition), offsets, log_of(self.start), rows=rows, threads=threads)


class Prior(NamedTuple):
    """The count added to each entry of the start, the transitions and any table of symbols."""

    start: Floats | float
    transition: Floats | float
    emission: Floats | float

    @classmethod
    def keeping_zeros(cls, count: float, tables: Sequence[Floats | None]) -> Prior:
        """An entry that is zero in one of these tables gets nothing, and so stays zero."""
        return cls(*(count if table is None else count * np.sign(table) for table in tables))


class Trained(NamedTuple):
    tables: Tables
    history: list[float]
    converged: bool
    unseen: list[int]  # the states that had no data


class Training(NamedTuple):
    observed: Any
    offsets: Ints
    known: Ints | None
    k: int
    n_symbols: int  # which is also the code of a missing one
    prior: Prior
    threads: int

    def _refitted(self, old: Sequence[Any], marginals: Floats, pairs: Floats) -> Tables:
        firsts = marginals[self.offsets[:-1][np.diff(self.offsets) > 0], : self.k].sum(axis=0)
        emitter = old[2].refitted(self.observed, marginals, self.k, self.prior.emission)
        start, transition = normalised(firsts + self.prior.start, old[0]), pairs + self.prior.transition
        return Tables(start, normalised(transition, old[1]), emitter)

    def _unseen(self, marginals: Floats) -> list[int]:
        observed = self.observed
        shown = (observed == observed).any(axis=1) if observed.ndim == 2 else observed < self.n_symbols
        unseen: list[int] = np.flatnonzero((shown @ marginals)[: self.k] <= 1e6 * LEAST_VISITS).tolist()
        return unseen

    def _label_counts(self) -> tuple[Floats, Floats]:
        """Counts the labels alone, in the form of the marginals of states and of pairs."""
        known, k = self.known, self.k
        assert known is not None
        marginals = np.zeros((len(known), padded_width(k)))
        labelled = np.flatnonzero(known >= 0)
        marginals[labelled, known[labelled]] = 1
        linked = (known[:-1] >= 0) & (known[1:] >= 0) & ~np.isin(np.arange(1, len(known)), self.offsets)
        pairs = np.bincount((known[:-1] * k + known[1:])[linked], minlength=k * k).reshape(k, k).astype(float)
        return marginals, pairs

    def counted(self, start: Floats | None, transition: Floats | None, emitter: Symbols | Gaussians) -> Trained:
        """Where every position has a label. A row with no data stays as given."""
        marginals, pairs = self._label_counts()
        tables = self._refitted((start, transition, emitter), marginals, pairs)
        log_z = tables.chains(self.observed, self.offsets, self.threads, self.known).log_z()
        return Trained(tables, [float(log_z.sum())], True, self._unseen(marginals))

    def guess(self, emitter: Symbols | Gaussians, rng: np.random.Generator) -> Tables:
        """Random, but near what any labels show. States that tend to last are the likelier to be told apart."""
        k, guessed = self.k, emitter.guessed(self.observed, self.k, rng)
        transition = normalised(rng.gamma(2, size=(k, k)) + rng.choice([0, 2, 8]) * k * np.eye(k))
        if self.known is None:
            return Tables(np.full(k, 1 / k), transition, guessed)
        start, counted, shown = self._refitted((None, None, guessed), *self._label_counts())
        if isinstance(shown, Symbols) and isinstance(guessed, Symbols):
            shown = shown._replace(table=0.9 * shown.table + 0.1 * guessed.table)
        elif isinstance(shown, Gaussians) and isinstance(guessed, Gaussians):
            shown = shown._replace(variances=0.9 * shown.variances + 0.1 * guessed.variances)
        return Tables(0.9 * start + 0.1 / k, 0.9 * counted + 0.1 * transition, shown)

    def climb(self, tables: Tables, max_iter: int, tol: float) -> Trained:
        """Baum-Welch. The history has the objective before each round: the log-likelihood, with any prior's term."""
        history, shares = [-math.inf], np.ones(len(self.offsets) - 1)
        for done in range(max_iter):
            log_z, marginals, pairs = tables.chains(self.observed, self.offsets, self.threads, self.known).smooth(
                shares
            )
            if log_z.min() == -np.inf:
                raise ImpossibleSequence({}, int(log_z.argmin()))
            priors = log_prior(tables.start, self.prior.start) + log_prior(tables.transition, self.prior.transition)
            history.append(float(log_z.sum()) + priors + tables.emitter.log_prior(self.prior.emission))
            tables = self._refitted(tables, marginals, pairs)
            if converged := bool(tol and history[-1] - history[-2] < tol and done >= min(10, max_iter - 1)):
                break
            report("training", done / max_iter)
            if done + 1 < max_iter:
                del marginals  # The next round can then have its memory, which is quicker than new memory.
        return Trained(tables, history[1:], converged, self._unseen(marginals))
