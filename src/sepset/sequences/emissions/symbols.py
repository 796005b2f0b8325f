"""States that emit symbols."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Self

import numpy as np

from sepset.engines.chains.chains import padded_width
from sepset.engines.chains.kernels import add_rows
from sepset.errors import InputError
from sepset.model.arrays import Flags, Floats, Ints, log_of, log_prior
from sepset.model.labels import MISSING, Labels
from sepset.sequences.emissions.base import Emitter, Form, Hints, Rules, drawn, normalised
from sepset.sequences.tagger import factorised, label_array, sorted_labels, where

_MOST_DIRECT = 1 << 16


def distinct_values(sequences: Sequence[Any], offsets: Ints) -> tuple[Ints, list[Any]]:
    """Each observation's position in a list of values, some of which may not occur."""
    try:
        if len(sequences) and set(map(type, sequences)) == {np.ndarray}:
            flat = np.concatenate(sequences, axis=None) if len(sequences) > 1 else sequences[0].ravel()
            if len(flat) != offsets[-1]:
                raise TypeError("an array has more than one column")
            if (
                flat.dtype.kind in "iu"
                and flat.min(initial=0) >= 0
                and (most := int(flat.max(initial=0))) < _MOST_DIRECT
            ):
                return flat.astype(np.int64, copy=False), list(range(most + 1))
            return factorised(
                (x if x == x else None for x in flat.tolist()) if flat.dtype.kind == "f" else flat.tolist(), len(flat)
            )
        return factorised(chain.from_iterable(sequences), offsets[-1])
    except TypeError as error:
        raise InputError(f"each symbol must be a string, an integer or a boolean ({error})") from None


@dataclass(frozen=True, eq=False)
class Symbols(Emitter):
    labels: Labels
    table: Floats  # (states, symbols)

    @classmethod
    def uniform(cls, labels: Labels, k: int) -> Symbols:
        return cls(labels, np.full((k, len(labels)), 1 / len(labels)))

    @staticmethod
    def found_in(sequences: Sequence[Any], offsets: Ints) -> Labels:
        codes, values = distinct_values(sequences, offsets)
        labels = Labels(sorted_labels((values[i] for i in np.flatnonzero(np.bincount(codes))), "each symbol"))
        if not labels:
            raise InputError("the sequences hold no observation")
        return labels

    @property
    def form(self) -> Form:
        return Form("symbols")

    def named(self) -> dict[str, Any]:
        return {"emission_": self.table, "symbols_": self.labels.labels}

    def n_parameters(self) -> dict[str, int]:
        return {"emission_": self.table.size - len(self.table)}

    def encode(self, sequences: Sequence[Any], offsets: Ints, strict: bool = True) -> Ints:
        """Each observation's symbol, or one past the last if it is missing. Unless `strict`, an unknown one is."""
        codes, values = distinct_values(sequences, offsets)
        n = len(self.labels)
        exact = self.labels.exact
        found = np.array(
            [exact[v] if type(v) in (str, int) and v in exact else self.labels.lookup(v) for v in values], np.int64
        )
        if (found == np.arange(len(found))).all():
            return codes
        rows = np.where(found == MISSING if strict else found < 0, n, found).take(codes)
        if len(rows) and rows.min() < 0:
            at = int(rows.argmin())
            raise InputError(
                f"the symbol {values[codes[at]]!r} at {where(offsets, at)} is not one that the model knows;"
                ' with unknown="missing" it would be passed over'
            )
        return rows

    def shown(self, observed: Ints) -> Flags:
        return observed < len(self.labels)

    @cached_property
    def _logs(self) -> Floats:
        k, n = self.table.shape
        weights = np.zeros((n + 1, padded_width(k)))
        weights[:n, :k], weights[n, :k] = self.table.T, 1
        return log_of(weights)

    def log_scores(self, observed: Ints) -> tuple[Floats, Ints | None]:
        return self._logs, observed

    def refitted(self, observed: Ints, marginals: Floats, rules: Rules) -> Self:
        counts = np.zeros((len(self.labels) + 1, marginals.shape[1]))
        add_rows(marginals.ravel(), marginals.shape[1], observed, counts.ravel())
        return type(self)(self.labels, normalised(counts[:-1, : len(self.table)].T + rules.prior, self.table))

    def guessed(self, observed: Ints, hints: Hints, rules: Rules) -> Self:
        k, n = self.table.shape
        table = normalised(np.bincount(observed, minlength=n + 1)[:-1] * hints.rng.gamma(2, size=(k, n)))
        if hints.known is not None:
            pairs = (hints.known * (n + 1) + observed)[hints.known != MISSING]
            counts = np.bincount(pairs, minlength=k * (n + 1)).reshape(k, -1)[:, :-1]
            table = 0.9 * normalised(counts + np.asarray(rules.prior), table) + 0.1 * table
        return type(self)(self.labels, table)

    def sample(self, states: Ints, rng: np.random.Generator, trials: Ints | None) -> Any:
        return label_array(self.labels.labels).take(drawn(self.table, states, rng))

    def moments(self) -> tuple[Floats, None]:
        return self.table, None

    def log_prior(self, prior: Floats | float) -> float:
        return log_prior(self.table, prior)
