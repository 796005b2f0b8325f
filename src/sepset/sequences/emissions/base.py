"""The interface of an emission model."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Self

import numpy as np

from sepset.model.arrays import Flags, Floats, Ints
from sepset.runtime.jit import lean_kernel

# Baum-Welch drives some probabilities towards zero without end. Holding them here spares it logarithms.
LEAST_LEARNED = 1e-30
LEAST_VISITS = 1e-12  # expected, below which a state has had no data


class Form(NamedTuple):
    """The options of an HMM that choose its emitter."""

    emissions: str
    covariance: str = "diagonal"
    mixtures: int = 1


class Rules(NamedTuple):
    """What a round of training must keep to."""

    prior: Floats | float = 0.0  # added to each count of a symbol
    frozen: frozenset[str] = frozenset()  # names of tables
    min_variance: float = 0.0


class Hints(NamedTuple):
    """What a first guess can go by."""

    offsets: Ints
    known: Ints | None  # each position's state, or MISSING
    left_to_right: bool
    attempt: int  # Restarts take turns among the ways to guess.
    rng: np.random.Generator


@dataclass(frozen=True, eq=False)
class Emitter(ABC):
    """Each state's distribution over observations. `observed` is always what its own `encode` gave."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Whatever is cached suits this processor's vectors alone.
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    @property
    @abstractmethod
    def form(self) -> Form: ...

    @abstractmethod
    def named(self) -> dict[str, Any]:
        """Its tables, by the names of the HMM's attributes."""

    @abstractmethod
    def n_parameters(self) -> dict[str, int]:
        """How many numbers are free in each table."""

    @abstractmethod
    def encode(self, sequences: Sequence[Any], offsets: Ints, strict: bool = True) -> Any:
        """The observations, checked and end to end. Unless `strict`, an unknown symbol is missing."""

    @abstractmethod
    def shown(self, observed: Any) -> Flags:
        """Whether each position has any observation."""

    @abstractmethod
    def log_scores(self, observed: Any) -> tuple[Floats, Ints | None]:
        """Log emission scores, filled out to whole vectors: a new row for each position, or a table and its rows."""

    @abstractmethod
    def refitted(self, observed: Any, marginals: Floats, rules: Rules) -> Self:
        """The M step. A state with no data stays as it is."""

    @abstractmethod
    def guessed(self, observed: Any, hints: Hints, rules: Rules) -> Self:
        """A random place for Baum-Welch to begin."""

    @abstractmethod
    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Any:
        """An observation from each of these states."""

    @abstractmethod
    def moments(self) -> tuple[Floats, Floats | None]:
        """Each state's mean and covariance; or its probability of each symbol, and None."""

    def scores_by_position(self, observed: Any) -> Floats:
        """A new array, with a row of `log_scores` for each position."""
        scores, rows = self.log_scores(observed)
        return scores if rows is None else scores.take(rows, axis=0)

    def is_direct(self, observed: Any) -> bool:
        """Whether one M step finds the optimum once the states are known."""
        return True

    def spikes(self, observed: Any, visits: Floats) -> Flags:
        """Whether each state has shrunk onto too few points to show a spread, given its expected visits."""
        return np.zeros(len(visits), np.bool_)

    def log_prior(self, prior: Floats | float) -> float:
        return 0.0


def normalised(counts: Floats, otherwise: Floats | None = None) -> Floats:
    """Each row over its total. A row with no counts keeps what it had, or else is uniform."""
    rows = np.full(counts.shape, 1 / counts.shape[-1]) if otherwise is None else otherwise.copy()
    _normalise(counts.astype(np.float64).ravel(), counts.shape[-1], rows.ravel())
    return rows


@lean_kernel
def _normalise(counts: Floats, width: int, rows: Floats) -> None:
    for first in range(0, len(counts), width):
        total = 0.0
        for at in range(first, first + width):
            total += counts[at]
        for at in range(first, first + width if total > 0 else first):
            rows[at] = max(counts[at] / total, LEAST_LEARNED) if counts[at] > 0 else 0.0


def places_of(states: Ints) -> Iterator[tuple[int, Ints]]:
    """Each state that occurs, with its positions."""
    order = np.argsort(states, kind="stable")
    found, firsts = np.unique(states[order], return_index=True)
    return zip(found.tolist(), np.split(order, firsts[1:]))


def drawn(table: Floats, states: Ints, rng: np.random.Generator) -> Ints:
    """For each of these states, a column by the probabilities in its row."""
    columns = np.empty(len(states), np.int64)
    for state, places in places_of(states):
        columns[places] = rng.choice(table.shape[1], len(places), p=table[state])
    return columns


def mixed(weights: Floats, means: Floats, covariances: Floats) -> tuple[Floats, Floats]:
    """The mean and the covariance of a mixture, by the law of total variance."""
    mean = weights @ means
    return mean, np.tensordot(weights, covariances, 1) + (weights * (means - mean).T) @ (means - mean)
