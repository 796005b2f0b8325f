"""Hidden Markov models."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sepset.engines.chains.chains import Chains
from sepset.errors import InputError, TooExpensive, warn, warn_unconverged
from sepset.model.arrays import Floats, Ints, log_of, shaped
from sepset.model.labelled import read_table
from sepset.model.labels import MISSING, Labels, as_labels, numbered
from sepset.options import check_amount, check_choice, check_count, generator, thread_count
from sepset.runtime.progress import progress
from sepset.sequences.baum_welch import Prior, Tables, Trained, Training
from sepset.sequences.emissions import Gaussians, Symbols, looks_continuous
from sepset.sequences.given import FOREIGN, by_state, check_zeros, emitter_of, probabilities, states_in
from sepset.sequences.observations import by_columns, refuse_one_sequence, refuse_symbols
from sepset.sequences.tagger import (
    NotFitted,
    Tagger,
    check_pairing,
    encode_labels,
    label_array,
    sequences_of,
    sorted_labels,
)
from sepset.typing import Label, Numbers, Sequences

MOST_STATES = 5000
_TABLES = ("start_", "transition_", "emission_", "symbols_", "means_", "variances_")


class HMM(Tagger):
    """A hidden Markov model, with scikit-learn's calls. A missing observation is None or NaN.

    Parameters
    ----------
    n_states : int, optional
        Needed unless the labels give them. With labels, any further states are numbered.
    emissions : {"auto", "symbols", "gaussian"}, default "auto"
        Gaussians have diagonal covariances. "auto" is Gaussian for vectors and fractions.
    unknown : {"raise", "missing"}, default "raise"
        Whether a symbol that training never showed is an error, or counts as missing.
    prior : float, default 0
        A count added to each start, transition and symbol.
    max_iter : int, default 1000
        The most rounds of Baum-Welch.
    tol : float, default 1e-5
        It stops once a round gains less than this for each position.
    restarts : int, default 4
        It keeps the best of this many runs from random tables.
    warm_start : bool, default False
        Whether to go on from the present tables instead. Their zeros stay zero.
    seed : int or None, default 0
        The same seed gives the same result, and None a new one each time.
    threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The states' labels, in the order of every table.
    start_, transition_ : numpy.ndarray
        The distribution of the first state, and a row for each earlier state. They can be assigned.
    emission_, symbols_ : numpy.ndarray
        For symbols: each state's distribution over them, and their labels.
    means_, variances_ : numpy.ndarray
        For Gaussians: those of each state.

    Examples
    --------
    >>> import sepset
    >>> hmm = sepset.HMM().fit([["walk", "read", "read"]], [["sun", "rain", "rain"]])
    >>> hmm.predict([["walk", "read"]])
    [['sun', 'rain']]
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
    def from_tables(
        cls,
        start: Numbers,
        transition: Numbers,
        emission: Numbers,
        states: Iterable[Label] | None = None,
        symbols: Iterable[Label] | None = None,
    ) -> HMM:
        """Build a model of symbols from its probabilities.

        Parameters
        ----------
        start : array of shape (K,)
            The distribution of the first state.
        transition : array of shape (K, K)
            A row for each earlier state.
        emission : array of shape (K, symbols)
            Each state's distribution over the symbols.
        states, symbols : list, optional
            Their labels. By default they are a labelled table's own, or else numbered from 0.

        Returns
        -------
        HMM
            Ready to use, with no fitting.

        Raises
        ------
        InputError
            If the shapes disagree, or a row is not a distribution.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.predict([[0, 0, 1, 0]])
        [[0, 0, 0, 0]]
        """
        hmm = cls._over(states, emission, transition, start, emissions="symbols")
        if symbols is not None:
            hmm.symbols_ = symbols
        hmm.start_, hmm.transition_, hmm.emission_ = start, transition, emission
        return hmm

    @classmethod
    def from_gaussians(
        cls,
        start: Numbers,
        transition: Numbers,
        means: Numbers,
        variances: Numbers,
        states: Iterable[Label] | None = None,
    ) -> HMM:
        """Build a model of measurements from its parameters.

        Parameters
        ----------
        start : array of shape (K,)
            The distribution of the first state.
        transition : array of shape (K, K)
            A row for each earlier state.
        means, variances : array of shape (K,) or (K, dimensions)
            Of each state's observations.
        states : list, optional
            Their labels. By default they are a labelled table's own, or else numbered from 0.

        Returns
        -------
        HMM
            Ready to use, with no fitting.

        Raises
        ------
        InputError
            If the shapes disagree, a row is not a distribution, or a variance is not positive.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_gaussians([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [0, 5], [1, 1], ["low", "high"])
        >>> hmm.predict([[0.3, 4.6]])
        [['low', 'high']]
        """
        hmm = cls._over(states, means, transition, start, emissions="gaussian")
        hmm.start_, hmm.transition_, hmm.means_, hmm.variances_ = start, transition, means, variances
        return hmm

    @classmethod
    def _over(cls, states: Any, *tables: Any, emissions: str) -> HMM:
        """An HMM with no tables yet. It has these states, or by default those that label the tables."""
        if states is None:
            found = states_in(*reversed(tables))
            states = found.labels if found else range(len(np.atleast_1d(read_table(tables[0], "a table").values)))
        labels = as_labels(states, "the states")
        hmm = cls(len(labels), emissions=emissions)
        hmm.classes_ = label_array(labels)
        return hmm

    def __getattr__(self, name: str) -> Any:
        """The tables: `start_`, `transition_`, and `emission_` with `symbols_` or `means_` with `variances_`."""
        if name in _TABLES and name in (tables := self._named()):
            # A change in place would pass no check.
            return tables[name] if name == "symbols_" else shaped(tables[name], tables[name].shape)
        raise AttributeError(f"this HMM has no attribute {name!r}")

    def __setattr__(self, name: str, value: Any) -> None:
        if name in FOREIGN:
            raise InputError(f"{name} is hmmlearn's name; here it is {FOREIGN[name]}")
        if name in _TABLES:
            self._give(name, value)
        else:
            super().__setattr__(name, value)

    def _named(self) -> dict[str, Any]:
        """The model's tables, or while some are lacking, those given so far."""
        if (tables := vars(self).get("_tables")) is None:
            return dict(vars(self).get("_given", {}))
        shared, emitter = {"start_": tables.start, "transition_": tables.transition}, tables.emitter
        if isinstance(emitter, Symbols):
            return shared | {"emission_": emitter.table, "symbols_": emitter.labels.labels}
        return shared | {"means_": emitter.means, "variances_": emitter.variances}

    def _give(self, name: str, value: Any) -> None:
        """Checks one table and puts it into effect. A fault leaves the model as it was."""
        if "classes_" not in vars(self) and self.n_states is None:
            raise InputError(f"give n_states before setting {name}")
        known = self.classes_.tolist() if "classes_" in vars(self) else None
        states = Labels(tuple(known)) if known else numbered(check_count(self.n_states, "n_states"))
        tables, columns = self._named(), vars(self).get("_columns")
        if name in ("start_", "transition_"):
            tables[name] = probabilities(name, value, states)
        elif name == "symbols_":
            tables[name] = as_labels(value, "the symbols")
        elif name == "emission_":
            symbols = Labels(tables["symbols_"]) if "symbols_" in tables else None
            tables[name], symbols = by_state(name, value, states, symbols)
            tables["symbols_"] = symbols and symbols.labels
        else:
            tables[name], found = by_state(name, value, states, columns and Labels(tuple(columns)))
            columns = found and list(found.labels)
        emitter = emitter_of(tables)
        if emitter and "start_" in tables and "transition_" in tables:
            self._tables = Tables(tables["start_"], tables["transition_"], emitter)
        self._given = {key: tables[key] for key in tables if key in vars(self).get("_given", ()) or key == name}
        self._given |= {"symbols_": tables["symbols_"]} if "symbols_" in tables else {}
        self._columns, self.classes_ = columns, label_array(states.labels)

    def _check_fitted(self) -> None:
        if "_tables" not in vars(self):
            given = f"; only {', '.join(self._given)} is set" if vars(self).get("_given") else ""
            raise NotFitted(f"this HMM is not fitted yet: call fit first, or set all of its tables{given}")

    def fit(self, X: Sequences, y: Sequences | None = None) -> HMM:
        """Learn the tables: by counting if every position has a label, and otherwise by Baum-Welch.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        y : list of sequences, optional
            The labels of each sequence. Any label, or any list of them, may be None.

        Returns
        -------
        HMM
            Itself.

        Raises
        ------
        InputError
            If the lengths disagree, or there are no labels and no `n_states`.

        Examples
        --------
        >>> import sepset
        >>> sepset.HMM().fit([["walk", "read"]], [["sun", "rain"]]).classes_.tolist()
        ['rain', 'sun']
        """
        check_choice(self.emissions, "emissions", ("auto", "symbols", "gaussian"))
        warm = self.warm_start and hasattr(self, "classes_")
        given = vars(self).get("_given", {})
        present = self._named() if warm else {}
        sequences, offsets = sequences_of(X)
        if not offsets[-1]:
            raise InputError("the sequences hold no observation")
        if y is None and "symbols_" not in present:
            refuse_one_sequence(sequences)
        sequences, columns = by_columns(sequences, vars(self).get("_columns") if warm else None)
        check_pairing(X, y)
        known, labels = self._labels_in(y, offsets, warm)
        emitter = emitter_of(present) or self._emitter_for(sequences, offsets, present)
        complete = known is not None and known.min() >= 0
        # Zeros that counting left are only rare events, which more labels may show.
        fixed = given if complete and warm else present
        zeros = [fixed.get(name) for name in ("start_", "transition_", "emission_")]
        prior = Prior.keeping_zeros(check_amount(self.prior, "prior"), zeros)
        n_symbols = len(emitter.labels) if isinstance(emitter, Symbols) else 0
        observed = emitter.encode(sequences, offsets, strict=self.unknown == "raise" or not warm)
        training = Training(observed, offsets, known, len(labels), n_symbols, prior, thread_count(self.threads))
        if complete:
            best = training.counted(present.get("start_"), present.get("transition_"), emitter)
            check_zeros(best.tables, fixed)
        else:
            best = self._baum_welch(training, emitter, present)
        self._tables, self.history_, self.converged_ = best.tables, best.history, best.converged
        self.classes_, self.n_iter_, self._columns = label_array(labels), len(best.history), columns
        self.unseen_, self._given = [labels[state] for state in best.unseen], given if warm else {}
        if given and not warm:
            warn("fit started afresh, and the tables that were given are gone; warm_start=True goes on from them")
        if not self.converged_ and self.tol:
            warn_unconverged(f"Baum-Welch had not converged after {self.n_iter_} rounds; raise max_iter")
        return self

    def _labels_in(self, y: Any, offsets: Ints, warm: bool) -> tuple[Ints | None, tuple[Any, ...]]:
        """Each position's state, if there are labels; and the labels of all the states."""
        present = tuple(self.classes_.tolist()) if warm else None
        if present and self.n_states not in (None, len(present)):
            raise InputError(f"n_states is {self.n_states}, but warm_start would go on from {len(present)} states")
        known, labels = (None, present or ()) if y is None else encode_labels(y, offsets, present)
        if not warm and len(found := labels) < len(labels := self._all_labels(labels)) and known is not None:
            known = np.array([*map(labels.index, found), MISSING])[known]
        if known is not None and known.max() >= len(labels):
            raise InputError(f"with warm_start, each label must be one of {labels}")
        return known, labels

    def _emitter_for(self, sequences: Sequence[Any], offsets: Ints, present: dict[str, Any]) -> Symbols | Gaussians:
        """An emission model of the kind that suits the observations, with no numbers yet."""
        if "symbols_" in present:
            return Symbols(Labels(present["symbols_"]), np.empty((0, len(present["symbols_"]))))
        gaussian = self.emissions == "gaussian" or "means_" in present or "variances_" in present
        gaussian = gaussian or (self.emissions == "auto" and any(map(looks_continuous, sequences)))
        return (Gaussians if gaussian else Symbols).found_in(sequences, offsets)

    def _baum_welch(self, training: Training, emitter: Symbols | Gaussians, present: dict[str, Any]) -> Trained:
        """Runs Baum-Welch from the present tables, and from guesses at any that are lacking."""
        max_iter, rng = check_count(self.max_iter, "max_iter"), generator(self.seed)
        tol = check_amount(self.tol, "tol") * training.offsets[-1]
        if present and "_tables" in vars(self):
            with progress():
                return training.climb(self._tables, max_iter, tol)
        runs = []
        with progress():
            for _ in range(check_count(self.restarts, "restarts")):
                start, transition, guessed = training.guess(emitter, rng)
                if isinstance(guessed, Gaussians):
                    guessed = Gaussians(
                        present.get("means_", guessed.means), present.get("variances_", guessed.variances)
                    )
                    if guessed.means.shape != guessed.variances.shape:
                        raise InputError("the means or variances that were given do not have the data's dimensions")
                guessed = emitter_of(present) or guessed
                tables = Tables(present.get("start_", start), present.get("transition_", transition), guessed)
                runs.append(training.climb(tables, max_iter, tol))
        return max(runs, key=lambda run: run.history[-1])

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
        if isinstance(emitter, Symbols) and len(sequences) and isinstance(sequences[0], str):
            refuse_symbols(sequences, emitter.labels)
        sequences = by_columns(sequences, vars(self).get("_columns"))[0]
        return emitter.encode(sequences, offsets, strict=self.unknown == "raise")

    def _chains(self, sequences: Sequence[Any], offsets: Ints) -> Iterator[Chains]:
        yield self._tables.chains(self._encoded(sequences, offsets), offsets, thread_count(self.threads))

    def _scores(self, sequence: Any) -> tuple[Floats, Floats, Floats]:
        start, transition, emitter = self._tables
        scores, rows = emitter.log_scores(self._encoded(*sequences_of([sequence])))
        return (scores if rows is None else scores[rows])[:, : len(start)], log_of(transition), log_of(start)

    def filter(self, X: Sequences) -> list[Floats]:
        """Compute each position's probabilities, given only the observations up to it.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.

        Returns
        -------
        list of numpy.ndarray
            For each sequence, an array of shape (positions, states), in the order of `classes_`.

        Raises
        ------
        ImpossibleEvidence
            If a sequence has probability zero.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.filter([[0, 1]])[0].round(2)
        array([[0.8 , 0.2 ],
               [0.42, 0.58]])
        """
        return self._marginals(X, filtering=True)

    def score_samples(self, X: Sequences) -> Floats:
        """Compute the log-likelihood of each sequence.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.

        Returns
        -------
        numpy.ndarray
            With -inf for an impossible sequence.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.score_samples([[0, 0], [0, 1]]).round(2)
        array([-1.13, -1.73])
        """
        return next(self._chains(*self._read(X))).log_z()

    def score(self, X: Sequences, y: Sequences | None = None) -> float:
        """Compute the share of labels that `predict` gets right or, with no labels, the total log-likelihood.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        y : list of sequences, optional
            The true labels.

        Returns
        -------
        float
            Higher is better.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> round(hmm.score([[0, 0]]), 2), hmm.score([[0, 0]], [[0, 1]])
        (-1.13, 0.5)
        """
        return float(self.score_samples(X).sum()) if y is None else super().score(X, y)

    def _document(self) -> dict[str, Any]:
        columns = {"columns": self._columns} if self._columns else {}
        given = {"given": list(self._given)} if self._given else {}
        return {name.rstrip("_"): table for name, table in self._named().items()} | columns | given

    def _restore(self, document: dict[str, Any]) -> None:
        shared = {name: document[name] for name in ("start", "transition")} | {"states": document["classes"]}
        build, names = (
            (HMM.from_tables, ("emission", "symbols"))
            if "emission" in document
            else (HMM.from_gaussians, ("means", "variances"))
        )
        self._tables = build(**shared, **{name: document[name] for name in names})._tables
        self._columns = list(as_labels(document.get("columns", ()), "the columns")) or None
        self._given = {name: table for name, table in self._named().items() if name in document.get("given", ())}
