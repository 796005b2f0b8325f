"""What a hidden Markov model can be asked."""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sepset.engines.chains.chains import Chains
from sepset.engines.chains.short import ShortChains
from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, log_of
from sepset.options import check_choice, check_count, generator, thread_count
from sepset.sequences.emissions.base import Emitter, mixed
from sepset.sequences.emissions.symbols import Symbols
from sepset.sequences.emissions.vectors import VectorEmitter
from sepset.sequences.given import beliefs_of
from sepset.sequences.hmm_tables import HMMTables
from sepset.sequences.observations import by_columns, labels_for, laid_out, refuse_symbols, whole_numbers
from sepset.sequences.tagger import one_sequence, sequences_of, split
from sepset.typing import Numbers, Seed, Sequences

type Observations = Sequences | ArrayLike


class Forecast(NamedTuple):
    """Each array has a row for each step ahead."""

    states: Floats  # the probability of each
    observations: Floats  # the probability of each symbol, or else the mean
    covariances: Floats | None  # of the observation; None for symbols


class HMMQueries(HMMTables):
    def _read(self, X: Any, lengths: Any = None) -> tuple[Sequence[Any], Ints]:
        self._check_fitted()
        return laid_out(X, lengths)

    def _encoded(self, sequences: Sequence[Any], offsets: Ints) -> Any:
        check_choice(self.unknown, "unknown", ("raise", "missing"))
        emitter = self._tables.emitter
        if len(sequences) and isinstance(sequences[0], str) and isinstance(emitter, Symbols):
            refuse_symbols(sequences, emitter.labels)
        sequences = by_columns(sequences, vars(self).get("_columns"))[0]
        return emitter.encode(sequences, offsets, strict=self.unknown == "raise")

    def _chains(self, sequences: Sequence[Any], offsets: Ints, belief: Any = None) -> Iterator[Chains | ShortChains]:
        beliefs = None if belief is None else beliefs_of(belief, self._states(), len(offsets) - 1)
        yield self._tables.chains(self._encoded(sequences, offsets), offsets, thread_count(self.threads), None, beliefs)

    def _scores(self, sequence: Any) -> tuple[Floats, Floats, Floats, None]:
        start, transition, emitter = self._tables
        scores = emitter.scores_by_position(self._encoded(*sequences_of([sequence])))
        return scores[:, : len(start)], log_of(transition), log_of(start), None

    def _posteriors(self, X: Any, lengths: Any, filtering: bool, belief: Any = None) -> list[Floats] | Floats:
        sequences, offsets = self._read(X, lengths)
        (chains,) = self._chains(sequences, offsets, belief)
        marginals: Floats = self._possible([chains.smooth(filtering=filtering)])[:, : len(self.classes_)]
        return split(marginals, offsets) if lengths is None else marginals

    def _decoded(self, X: Any, lengths: Any) -> tuple[Floats, list[Any] | NDArray[Any]]:
        sequences, offsets = self._read(X, lengths)
        (chains,) = self._chains(sequences, offsets)
        paths = self._possible([best := chains.best()])
        return best[0], self._labelled(paths, sequences, offsets) if lengths is None else self._classes_of(paths)

    def predict(  # type: ignore[override]
        self, X: Observations, lengths: ArrayLike | None = None
    ) -> list[Any] | NDArray[Any]:
        """Find the most probable path of states through each sequence.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end, and so is the result.

        Returns
        -------
        list or numpy.ndarray
            The paths: arrays if the sequences are, and otherwise lists.

        Raises
        ------
        ImpossibleEvidence
            If a sequence has probability zero.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.predict([[0, 0], [1, 1, 1]])
        [[0, 0], [1, 1, 1]]
        >>> hmm.predict([0, 0, 1, 1, 1], lengths=[2, 3])
        array([0, 0, 1, 1, 1])
        """
        return self._decoded(X, lengths)[1]

    def decode(self, X: Observations, lengths: ArrayLike | None = None) -> tuple[float, list[Any] | NDArray[Any]]:
        """Find the most probable paths, and how probable they are.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end, and so are the paths.

        Returns
        -------
        log_probability : float
            Of all the paths together with the observations.
        paths : list or numpy.ndarray
            As `predict` gives them.

        Raises
        ------
        ImpossibleEvidence
            If a sequence has probability zero.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.decode([[0, 0]])
        (-1.244..., [[0, 0]])
        """
        scores, paths = self._decoded(X, lengths)
        return float(scores.sum()), paths

    def predict_proba(  # type: ignore[override]
        self, X: Observations, lengths: ArrayLike | None = None
    ) -> list[Floats] | Floats:
        """Compute each position's probabilities, given the whole of its sequence.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end, and so is the result.

        Returns
        -------
        list of numpy.ndarray, or numpy.ndarray
            For each sequence, an array of shape (positions, states), in the order of `classes_`.

        Raises
        ------
        ImpossibleEvidence
            If a sequence has probability zero.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> hmm.predict_proba([[0, 1]])[0].round(2)
        array([[0.58, 0.42],
               [0.42, 0.58]])
        """
        return self._posteriors(X, lengths, filtering=False)

    def filter(
        self, X: Observations, lengths: ArrayLike | None = None, *, belief: Numbers | None = None
    ) -> list[Floats] | Floats:
        """Compute each position's probabilities, given only the observations up to it.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end, and so is the result.
        belief : array of shape (states,) or (sequences, states), optional
            The distribution of the state just before each sequence: the last row of an earlier `filter`.

        Returns
        -------
        list of numpy.ndarray, or numpy.ndarray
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
        >>> hmm.filter([[1]], belief=[0.8, 0.2])[0].round(2)
        array([[0.42, 0.58]])
        """
        return self._posteriors(X, lengths, filtering=True, belief=belief)

    def score_samples(
        self, X: Observations, lengths: ArrayLike | None = None, *, belief: Numbers | None = None
    ) -> Floats:
        """Compute the log-likelihood of each sequence.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end.
        belief : array of shape (states,) or (sequences, states), optional
            The distribution of the state just before each sequence: the last row of an earlier `filter`.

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
        return next(self._chains(*self._read(X, lengths), belief)).log_z()

    def score(self, X: Observations, y: Observations | None = None, *, lengths: ArrayLike | None = None) -> float:
        """Compute the share of labels that `predict` gets right or, with no labels, the total log-likelihood.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        y : list of sequences, optional
            The true labels.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end, and so is `y`.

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
        if y is None:
            return float(self.score_samples(X, lengths).sum())
        sequences, offsets = self._read(X, lengths)
        return self._accuracy(sequences, offsets, labels_for(X, y, lengths, offsets))

    def aic(self, X: Observations, lengths: ArrayLike | None = None) -> float:
        """Compute Akaike's information criterion: twice `n_parameters_`, less twice the log-likelihood.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end.

        Returns
        -------
        float
            Lower is better.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> round(hmm.aic([[0, 0]]), 2)
        12.27
        """
        return 2 * self.n_parameters_ - 2 * self.score(X, lengths=lengths)

    def bic(self, X: Observations, lengths: ArrayLike | None = None) -> float:
        """Compute the Bayesian information criterion: `n_parameters_` times log n, less twice the log-likelihood.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end.

        Returns
        -------
        float
            Lower is better. n counts the positions that have any observation.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> round(hmm.bic([[0, 0]]), 2)
        5.73
        """
        sequences, offsets = self._read(X, lengths)
        observed = self._encoded(sequences, offsets)
        if not (n := self._tables.emitter.shown(observed).sum()):
            raise InputError("the sequences hold no observation")
        log_z = self._tables.chains(observed, offsets, thread_count(self.threads)).log_z()
        return self.n_parameters_ * math.log(n) - 2 * float(log_z.sum())

    def _next_state(self, belief: Any) -> Floats:
        start, transition, _ = self._tables
        return start if belief is None else np.asarray(beliefs_of(belief, self._states(), 1)[0] @ transition)

    def forecast(self, x: Iterable[Any], steps: int = 1, *, belief: Numbers | None = None) -> Forecast:
        """Predict the states and the observations that follow one sequence.

        Parameters
        ----------
        x : sequence
            The observations so far, as a list or an array. It may be empty.
        steps : int, default 1
            How far ahead.
        belief : array of shape (states,), optional
            The distribution of the state just before `x`: the last row of an earlier `filter`.

        Returns
        -------
        Forecast
            A named tuple of arrays with a row for each step. `states` has their probabilities. `observations` has
            each symbol's probability, or else the mean. `covariances` has the observations', or is None for symbols.

        Raises
        ------
        ImpossibleEvidence
            If a sequence has probability zero.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> ahead = hmm.forecast([0], 2)
        >>> ahead.states[:, 0].round(3), ahead.observations[:, 0].round(3)
        (array([0.74 , 0.692]), array([0.644, 0.615]))
        """
        self._check_fitted()
        _, transition, emitter = self._tables
        states = np.empty((check_count(steps, "steps"), len(transition)))
        if isinstance(x, list) and x and _is_sequence(x[0], emitter):
            raise InputError("forecast takes one sequence, and not a list of them")
        (past,) = self._posteriors(one_sequence(x, "x"), None, filtering=True, belief=belief)
        states[0] = past[-1] @ transition if len(past) else self._next_state(belief)
        for step in range(1, steps):
            states[step] = states[step - 1] @ transition
        means, covariances = emitter.moments()
        if covariances is not None:
            covariances = np.array([mixed(weights, means, covariances)[1] for weights in states])
        return Forecast(states, states @ means, covariances)

    def sample(
        self, n: int = 1, seed: Seed = None, *, belief: Numbers | None = None, trials: ArrayLike | None = None
    ) -> tuple[NDArray[Any], NDArray[Any]]:
        """Draw one sequence.

        Parameters
        ----------
        n : int, default 1
            Its length.
        seed : int or numpy.random.Generator, optional
            The same seed gives the same sequence. By default each call gives a new one.
        belief : array of shape (states,), optional
            The distribution of the state just before it: the last row of an earlier `filter`.
        trials : int or list of int, optional
            For multinomial emissions, the total of the counts at every position or at each.

        Returns
        -------
        x : numpy.ndarray
            The symbols; or for numbers, an array of shape (n, dimensions).
        states : numpy.ndarray
            The label of each position's state.

        Examples
        --------
        >>> import sepset
        >>> hmm = sepset.HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [[0.8, 0.2], [0.2, 0.8]])
        >>> x, states = hmm.sample(1000, seed=0)
        >>> round(hmm.score([x], [states]), 1)
        0.9
        """
        self._check_fitted()
        (_, transition, emitter), n, rng = self._tables, check_count(n, "n", 0), generator(seed)
        if trials is not None and emitter.form.emissions != "multinomial":
            raise InputError(f"trials is for multinomial emissions, and these are {emitter.form.emissions!r}")
        totals = None if trials is None else whole_numbers(np.atleast_1d(trials), "trials")
        if totals is not None and len(totals) not in (1, n):
            raise InputError(f"trials has {len(totals):,} numbers; it needs one, or one for each of {n:,} positions")
        states = _walk(self._next_state(belief), transition, rng.random(n))
        return emitter.sample(states, rng, totals), self.classes_.take(states)


def _is_sequence(first: Any, emitter: Emitter) -> bool:
    """Whether it is too large to be one observation."""
    shape = np.array(first, object).shape
    return len(shape) > 1 or (
        math.prod(shape) > 1 and not (isinstance(emitter, VectorEmitter) and emitter.shape[1] > 1)
    )


def _walk(first: Floats, transition: Floats, uniforms: Floats) -> Ints:
    """The path that these numbers from [0, 1) choose."""
    sums = np.vstack((transition, first)).cumsum(axis=1)
    rows, state = [row.data for row in sums / sums[:, -1:]], -1
    return np.array([state := bisect(rows[state], uniform) for uniform in uniforms.tolist()], np.int64)
