"""Hidden Markov models."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from sepset.engines.chains.chains import Chains
from sepset.errors import InputError, TooExpensive, warn_unconverged
from sepset.model.arrays import Floats, Ints, as_floats, log_of
from sepset.model.cpt import CPT
from sepset.model.labels import MISSING, Labels, as_labels
from sepset.query.options import check_amount, check_choice, check_count, generator, thread_count
from sepset.runtime.progress import progress
from sepset.sequences.baum_welch import Tables, Training
from sepset.sequences.emissions import Gaussians, Symbols, looks_continuous
from sepset.sequences.tagger import Tagger, encode_labels, label_array, sequences_of, sorted_labels

MOST_STATES = 5000


class HMM(Tagger):
    """A hidden Markov model. A missing observation is None or NaN.

    n_states: needed unless the labels give them. With labels, any further states are numbered.
    emissions: "symbols"; "gaussian", with diagonal covariances; or "auto", which is Gaussian for vectors and fractions.
    unknown: a symbol that training never showed is an error with "raise", or counts as "missing".
    prior: a count added to each start, transition and symbol.
    max_iter, tol: Baum-Welch stops once a round gains less than `tol` for each position.
    restarts: it keeps the best of this many runs from random tables.
    warm_start: go on from the present tables instead.
    """

    def __init__(
        self,
        n_states: int | None = None,
        *,
        emissions: str = "auto",
        unknown: str = "raise",
        prior: float = 0.0,
        max_iter: int = 1000,
        tol: float = 1e-5,
        restarts: int = 4,
        warm_start: bool = False,
        seed: int | None = 0,
        threads: int | None = None,
    ) -> None:
        self.n_states, self.emissions, self.prior, self.max_iter, self.tol = n_states, emissions, prior, max_iter, tol
        self.unknown = unknown
        self.restarts, self.warm_start, self.seed, self.threads = restarts, warm_start, seed, threads

    @classmethod
    def from_tables(cls, start: Any, transition: Any, emission: Any, states: Any = None, symbols: Any = None) -> HMM:
        """From probabilities: (K,), (K, K) and (K, symbols). States and symbols are numbered from 0 unless given."""
        table = CPT("emission", emission, ["state"]).table
        labels = Labels(as_labels(range(table.shape[1]) if symbols is None else symbols, "the symbols"))
        if len(labels) != table.shape[1]:
            raise InputError(f"there are {len(labels)} symbols, but the emission table has {table.shape[1]} columns")
        return cls(len(table), emissions="symbols")._set(start, transition, Symbols(labels, table), states)

    @classmethod
    def from_gaussians(cls, start: Any, transition: Any, means: Any, variances: Any, states: Any = None) -> HMM:
        """`means` and `variances` are (K,) or (K, dimensions)."""
        centres, spreads = (np.atleast_2d(as_floats(each, "means and variances").T).T for each in (means, variances))
        if (
            centres.shape != spreads.shape
            or centres.ndim > 2
            or not (np.isfinite(centres + spreads) & (spreads > 0)).all()
        ):
            raise InputError("means and variances must be finite and (states, dimensions), and the variances positive")
        return cls(len(centres), emissions="gaussian")._set(start, transition, Gaussians(centres, spreads), states)

    def _set(self, start: Any, transition: Any, emitter: Symbols | Gaussians, states: Any) -> HMM:
        tables = Tables(CPT("start", start).table, CPT("transition", transition, ["state"]).table, emitter)
        k = len(emitter[1])
        labels = as_labels(range(k) if states is None else states, "the states")
        if (len(labels), *tables.start.shape, *tables.transition.shape) != (k,) * 4:
            raise InputError(
                f"the emissions are for {k} states, and so must the start, the transitions and the labels be"
            )
        self._tables, self.classes_ = tables, label_array(labels)
        return self

    def __getattr__(self, name: str) -> Any:
        """The fitted tables: `start_`, `transition_`, and `emission_` with `symbols_` or `means_` with `variances_`."""
        if (tables := vars(self).get("_tables")) and name in (fitted := self._named(tables)):
            return fitted[name]
        raise AttributeError(f"this HMM has no attribute {name!r}")

    @staticmethod
    def _named(tables: Tables) -> dict[str, Any]:
        shared, emitter = {"start_": tables.start, "transition_": tables.transition}, tables.emitter
        if isinstance(emitter, Symbols):
            return shared | {"emission_": emitter.table, "symbols_": emitter.labels.labels}
        return shared | {"means_": emitter.means, "variances_": emitter.variances}

    def fit(self, X: Any, y: Any = None) -> HMM:
        """Counts the labels; or runs Baum-Welch if any label, any list of labels, or `y` itself is None."""
        check_choice(self.emissions, "emissions", ("auto", "symbols", "gaussian"))
        prior = check_amount(self.prior, "prior")
        warm = self.warm_start and hasattr(self, "classes_")
        rng = generator(self.seed)
        sequences, offsets = sequences_of(X)
        if not offsets[-1]:
            raise InputError("the sequences hold no observation")
        present = tuple(self.classes_.tolist()) if warm else None
        known, labels = (None, present or ()) if y is None else encode_labels(y, offsets, present)
        if not warm and len(found := labels) < len(labels := self._all_labels(labels)) and known is not None:
            known = np.array([*map(labels.index, found), MISSING])[known]
        if known is not None and known.max() >= len(labels):
            raise InputError(f"with warm_start, each label must be one of {labels}")
        gaussian = self.emissions == "gaussian" or (self.emissions == "auto" and any(map(looks_continuous, sequences)))
        emitter = self._tables.emitter if warm else (Gaussians if gaussian else Symbols).found_in(sequences, offsets)
        observed, k = emitter.encode(sequences, offsets), len(labels)
        training = Training(observed, offsets, known, k, prior, thread_count(self.threads))
        if known is not None and known.min() >= 0:
            runs = [training.counted(emitter)]
        else:
            max_iter = check_count(self.max_iter, "max_iter")
            tol = check_amount(self.tol, "tol") * offsets[-1]
            count = 1 if warm else check_count(self.restarts, "restarts")
            with progress():
                runs = [
                    training.climb(self._tables if warm else training.guess(emitter, rng), max_iter, tol)
                    for _ in range(count)
                ]
        self._tables, self.history_, self.converged_ = max(runs, key=lambda run: run[1][-1])
        self.classes_, self.n_iter_ = label_array(labels), len(self.history_)
        if not self.converged_ and self.tol:
            warn_unconverged(f"Baum-Welch had not converged after {self.n_iter_} rounds; raise max_iter")
        return self

    def _all_labels(self, found: Sequence[Any]) -> tuple[Any, ...]:
        if self.n_states is None and not found:
            raise InputError("give n_states, or labels in y")
        k = len(found) if self.n_states is None else check_count(self.n_states, "n_states", max(1, len(found)))
        if k > MOST_STATES:
            raise TooExpensive(f"an HMM may have {MOST_STATES:,} states, and this one would have {k:,}")
        labels = [*found, *[i for i in range(k) if i not in found][: k - len(found)]]
        return sorted_labels(labels, "each label")

    def _encoded(self, sequences: Sequence[Any], offsets: Ints) -> Any:
        check_choice(self.unknown, "unknown", ("raise", "missing"))
        emitter = self._tables.emitter
        if isinstance(emitter, Symbols):
            return emitter.encode(sequences, offsets, strict=self.unknown == "raise")
        return emitter.encode(sequences, offsets)

    def _chains(self, sequences: Sequence[Any], offsets: Ints) -> Iterator[Chains]:
        yield self._tables.chains(self._encoded(sequences, offsets), offsets, thread_count(self.threads))

    def _scores(self, sequence: Any) -> tuple[Floats, Floats, Floats]:
        start, transition, emitter = self._tables
        scores, rows = emitter.log_scores(self._encoded(*sequences_of([sequence])))
        return (scores if rows is None else scores[rows])[:, : len(start)], log_of(transition), log_of(start)

    def filter(self, X: Any) -> list[Floats]:
        """As `predict_proba`, but each position's probabilities are given the observations up to it alone."""
        return self._marginals(X, filtering=True)

    def score_samples(self, X: Any) -> Floats:
        """Each sequence's log-likelihood; -inf if it is impossible."""
        return next(self._chains(*self._read(X))).log_z()

    def score(self, X: Any, y: Any = None) -> float:
        """The share of labels that `predict` gets right; or with none, the total log-likelihood."""
        return float(self.score_samples(X).sum()) if y is None else super().score(X, y)

    def _document(self) -> dict[str, Any]:
        return {name.rstrip("_"): table for name, table in self._named(self._tables).items()}

    def _restore(self, document: dict[str, Any]) -> None:
        shared = {name: document[name] for name in ("start", "transition")} | {"states": document["classes"]}
        build, names = (
            (HMM.from_tables, ("emission", "symbols"))
            if "emission" in document
            else (HMM.from_gaussians, ("means", "variances"))
        )
        self._tables = build(**shared, **{name: document[name] for name in names})._tables
