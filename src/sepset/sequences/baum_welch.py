"""An HMM's tables, and their training: by counting labels, or by Baum-Welch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.chains.chains import Chains, Memory, padded_width
from sepset.engines.chains.short import ShortChains, Steps
from sepset.model.arrays import Flags, Floats, Ints, log_of, log_prior
from sepset.model.labels import MISSING
from sepset.runtime.progress import report
from sepset.sequences.emissions.base import LEAST_VISITS, Emitter, Hints, Rules, normalised
from sepset.sequences.tagger import ImpossibleSequence


class _Tables(NamedTuple):
    start: Floats
    transition: Floats
    emitter: Emitter


class Tables(_Tables):
    def __getstate__(self) -> None:
        """What is cached suits this processor's vectors alone."""

    @cached_property
    def _steps(self) -> Steps:
        return Steps(self.start, self.transition)

    def named(self) -> dict[str, Any]:
        return {"start_": self.start, "transition_": self.transition} | self.emitter.named()

    def chains(
        self,
        observed: Any,
        offsets: Ints,
        threads: int,
        known: Ints | None = None,
        beliefs: Floats | None = None,
        memory: Memory | None = None,
    ) -> Chains | ShortChains:
        """The chain engine for these tables.

        `known` has each position's state, or MISSING. `beliefs` has a row for all sequences or for each: the
        distribution of the state just before it.
        """
        emitter, steps, is_altered = self.emitter, self._steps, known is not None or beliefs is not None
        scores, rows = (emitter.scores_by_position(observed), None) if is_altered else emitter.log_scores(observed)
        if known is not None:
            scores[(known[:, None] != MISSING) & (known[:, None] != np.arange(scores.shape[1]))] = -np.inf
        if beliefs is not None and len(beliefs) == 1:
            steps = Steps(beliefs[0] @ self.transition, self.transition)
        elif beliefs is not None:
            filled = np.diff(offsets) > 0
            scores[offsets[:-1][filled], : steps.k] += log_of(beliefs[filled] @ self.transition)
            steps = Steps(np.ones(steps.k), self.transition)
        return steps.chains(scores, rows, offsets, threads, memory)


class Prior(NamedTuple):
    """The count added to each entry of the start, the transitions and any table of symbols."""

    start: Floats | float
    transition: Floats | float
    emission: Floats | float

    @classmethod
    def keeping_zeros(cls, count: float, tables: Sequence[Floats | Flags | None]) -> Prior:
        """An entry that is zero in one of these tables gets nothing, and so stays zero."""
        return cls(*(count if table is None or not count else np.where(table, count, 0.0) for table in tables))

    def log_density(self, tables: Tables) -> float:
        if type(self.transition) is float and not self.transition:
            return 0.0
        shared = log_prior(tables.start, self.start) + log_prior(tables.transition, self.transition)
        return shared + tables.emitter.log_prior(self.emission)


class Trained(NamedTuple):
    tables: Tables
    history: list[float]
    converged: bool
    unseen: list[int]  # the states that had no data
    spikes: Sequence[int] = ()  # those that Baum-Welch shrank onto too few points to show a spread


class Training:
    def __init__(
        self, observed: Any, offsets: Ints, known: Ints | None, allowed: Flags, prior: Prior, rules: Rules, threads: int
    ) -> None:
        self._observed, self._offsets, self._known, self._allowed = observed, offsets, known, allowed
        self._prior, self._rules, self._threads, self._k = prior, rules, threads, len(allowed)
        self._firsts, self._memory = offsets[:-1][offsets[1:] > offsets[:-1]], Memory()

    def _refitted(self, old: Tables, marginals: Floats, pairs: Floats) -> Tables:
        (start, transition, emitter), frozen = old, self._rules.frozen
        if "start_" not in frozen:
            start = normalised(marginals.take(self._firsts, axis=0).sum(axis=0)[: self._k] + self._prior.start, start)
        if "transition_" not in frozen:
            transition = normalised(pairs + self._prior.transition, transition)
        if not frozen or not frozen >= emitter.n_parameters().keys():
            emitter = emitter.refitted(self._observed, marginals, self._rules)
        return Tables(start, transition, emitter)

    def _visits(self, emitter: Emitter, marginals: Floats) -> Floats:
        return (emitter.shown(self._observed).astype(np.float64) @ marginals)[: self._k]

    def _label_counts(self) -> tuple[Floats, Floats]:
        """Counts the labels alone, in the form of the marginals of states and of pairs."""
        known, k = self._known, self._k
        assert known is not None
        marginals = np.zeros((len(known), padded_width(k)))
        labelled = np.flatnonzero(known >= 0)
        marginals[labelled, known[labelled]] = 1
        linked = (known[:-1] >= 0) & (known[1:] >= 0) & ~np.isin(np.arange(1, len(known)), self._offsets)
        pairs = np.bincount((known[:-1] * k + known[1:])[linked], minlength=k * k).reshape(k, k).astype(float)
        return marginals, pairs

    def _chains(self, tables: Tables) -> Chains | ShortChains:
        return tables.chains(self._observed, self._offsets, self._threads, self._known, memory=self._memory)

    def counted(self, old: Tables) -> Trained:
        """Where every position has a label. A row with no data stays as it was."""
        marginals, pairs = self._label_counts()
        tables = self._refitted(old, marginals, pairs)
        unseen = _unseen(self._visits(old.emitter, marginals))
        return Trained(tables, [_total(self._chains(tables).log_z())], True, unseen)

    def uniform(self, emitter: Emitter) -> Tables:
        return Tables(np.full(self._k, 1 / self._k), normalised(self._allowed.astype(np.float64)), emitter)

    def guess(self, emitter: Emitter, attempt: int, rng: np.random.Generator) -> Tables:
        """Random, but near what any labels show. States that tend to last are the likelier to be told apart."""
        k, allowed = self._k, self._allowed
        hints = Hints(self._offsets, self._known, k > 1 and not np.tril(allowed, -1).any(), attempt, rng)
        guessed = emitter.guessed(self._observed, hints, self._rules)
        stickiness = 8 if attempt % 2 else rng.choice([0, 2, 8])
        transition = normalised((rng.gamma(2, size=(k, k)) + stickiness * k * np.eye(k)) * allowed)
        if self._known is None:
            return Tables(np.full(k, 1 / k), transition, guessed)
        marginals, pairs = self._label_counts()
        start, counted = normalised(marginals[self._firsts, :k].sum(axis=0)), normalised(pairs, transition)
        return Tables(0.9 * start + 0.1 / k, 0.9 * counted + 0.1 * transition, guessed)

    def climb(self, tables: Tables, max_iter: int, tol: float) -> Trained:
        """Baum-Welch. The history has the objective before each round: the log-likelihood, with any prior's term."""
        history, shares = [-math.inf], np.ones(len(self._offsets) - 1)
        for done in range(max_iter):
            log_z, marginals, pairs = self._chains(tables).smooth(shares)
            history.append(_total(log_z) + self._prior.log_density(tables))
            tables = self._refitted(tables, marginals, pairs)
            if converged := bool(tol and history[-1] - history[-2] < tol and done >= min(10, max_iter - 1)):
                break
            report("training", done / max_iter)
        visits = self._visits(tables.emitter, marginals)
        chosen = self._rules.min_variance or self._rules.frozen & {"variances_", "covariances_"}
        spikes = [] if chosen else np.flatnonzero(tables.emitter.spikes(self._observed, visits)).tolist()
        return Trained(tables, history[1:], converged, _unseen(visits), spikes)


def _unseen(visits: Floats) -> list[int]:
    unseen: list[int] = np.flatnonzero(visits <= 1e6 * LEAST_VISITS).tolist()
    return unseen


def _total(log_z: Floats) -> float:
    if (total := float(log_z.sum())) == -math.inf:
        raise ImpossibleSequence({}, int(log_z.argmin()))
    return total
