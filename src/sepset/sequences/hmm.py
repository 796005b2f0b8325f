"""Hidden Markov models: building one, and fitting it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sepset.errors import InputError, TooExpensive, warn, warn_unconverged
from sepset.model.arrays import Flags, Ints
from sepset.model.labelled import read_table
from sepset.model.labels import MISSING, as_labels
from sepset.options import check_amount, check_choice, check_count, generator, thread_count
from sepset.runtime.progress import progress
from sepset.sequences.allowed import Allowed
from sepset.sequences.baum_welch import Prior, Tables, Trained, Training
from sepset.sequences.emissions.base import Emitter, Rules, normalised
from sepset.sequences.emissions.forms import described, emitter_of, pooled, settled, tables_of
from sepset.sequences.given import CHAIN, states_in
from sepset.sequences.hmm_queries import HMMQueries, Observations
from sepset.sequences.observations import by_columns, labels_for, laid_out, refuse_one_sequence
from sepset.sequences.tagger import encode_labels, label_array, sorted_labels
from sepset.typing import Label, Numbers, Pairs

MOST_STATES = 5000
_WITH_ZEROS = ("start_", "transition_", "emission_")


class HMM(HMMQueries):
    """A hidden Markov model, with scikit-learn's calls. A missing observation is None or NaN.

    Parameters
    ----------
    n_states : int, optional
        Needed unless the labels give them. With labels, any further states are numbered.
    emissions : {"auto", "symbols", "gaussian", "poisson", "multinomial"}, default "auto"
        "auto" is Gaussian for vectors and fractions, or if one of the next three options is given.
    covariance : {"diagonal", "spherical", "full", "tied"}, default "diagonal"
        "tied" is one full matrix for all states, or with mixtures for all the components of a state.
    mixtures : int, default 1
        The number of Gaussian or Poisson components in each state.
    min_variance : float, optional
        The least variance that training gives a Gaussian, in any direction.
    allowed_transitions : array of bool of shape (K, K), or set of pairs, optional
        Training gives any other transition no probability. Rows are the earlier state.
    frozen : list of str, optional
        Tables that `fit` leaves as they were set, such as "start", "transition", "emission" or "means".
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
    means_, variances_, covariances_ : numpy.ndarray
        For Gaussians: those of each state, or with mixtures of each state's components.
    rates_, weights_ : numpy.ndarray
        The same for Poisson counts; and the weights of each state's components.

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
        covariance: str = "diagonal",
        mixtures: int = 1,
        min_variance: float | None = None,
        allowed_transitions: Numbers | Pairs | None = None,
        frozen: Iterable[str] = (),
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
        self.covariance, self.mixtures, self.min_variance = covariance, mixtures, min_variance
        self.allowed_transitions, self.frozen, self.unknown = allowed_transitions, frozen, unknown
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
        *,
        covariance: str | None = None,
        weights: Numbers | None = None,
    ) -> HMM:
        """Build a model of measurements from its parameters.

        Parameters
        ----------
        start : array of shape (K,)
            The distribution of the first state.
        transition : array of shape (K, K)
            A row for each earlier state.
        means, variances : array of shape (K,) or (K, dimensions)
            Of each state's observations. The variances may instead be covariance matrices.
        states : list, optional
            Their labels. By default they are a labelled table's own, or else numbered from 0.
        covariance : {"diagonal", "spherical", "full", "tied"}, optional
            By default "full" if there is a matrix for each state, and otherwise "diagonal".
        weights : array of shape (K, components), optional
            For mixtures. The means and variances then have an axis for components, after that for states.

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
        mixtures = 1 if weights is None else np.atleast_2d(read_table(weights, "weights").values).shape[1]
        if weights is not None and mixtures < 2:
            raise InputError("weights needs a column for each of two or more components")
        if covariance is None:
            covariance = "full" if read_table(variances, "variances").values.ndim > 2 + (mixtures > 1) else "diagonal"
        hmm = cls._over(
            states, means, transition, start, emissions="gaussian", covariance=covariance, mixtures=mixtures
        )
        hmm.start_, hmm.transition_, hmm.means_ = start, transition, means
        if weights is not None:
            hmm.weights_ = weights
        setattr(hmm, tables_of(hmm._form())[-1], variances)
        return hmm

    @classmethod
    def _over(cls, states: Any, *tables: Any, **options: Any) -> HMM:
        """An HMM with no tables yet. It has these states, or by default those that label the tables."""
        if states is None:
            found = states_in(*reversed(tables))
            states = found.labels if found else range(len(np.atleast_1d(read_table(tables[0], "a table").values)))
        labels = as_labels(states, "the states")
        hmm = cls(len(labels), **options)
        hmm.classes_ = label_array(labels)
        return hmm

    def fit(self, X: Observations, y: Observations | None = None, *, lengths: ArrayLike | None = None) -> HMM:
        """Learn the tables: by counting if every position has a label, and otherwise by Baum-Welch.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array of observations.
        y : list of sequences, optional
            The labels of each sequence. Any label, or any list of them, may be None.
        lengths : list of int, optional
            With these, `X` is the rows of all the sequences end to end, and so is `y`.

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
        given, frozen = vars(self).get("_given", {}), self._frozen()
        warm = bool(self.warm_start and "classes_" in vars(self))
        present = {name: table for name, table in self._named().items() if warm or name in frozen}
        sequences, offsets = laid_out(X, lengths)
        if not offsets[-1]:
            raise InputError("the sequences hold no observation")
        if y is None and lengths is None and "symbols_" not in present:
            refuse_one_sequence(sequences)
        sequences, columns = by_columns(sequences, vars(self).get("_columns") if present.keys() - CHAIN else None)
        known, labels = self._labels_in(labels_for(X, y, lengths, offsets), offsets, warm or bool(frozen))
        emitter, observed = self._emitter_for(sequences, offsets, len(labels), present)
        complete = known is not None and int(known.min()) >= 0
        # Zeros that counting left are only rare events, which more labels may show.
        fixed = {name: table for name, table in present.items() if not complete or name in given or name in frozen}
        allowed = self._allowed(labels)
        if self.allowed_transitions is not None:
            present |= _within(allowed, present, given.keys() | frozen, labels)
            if known is not None:
                rules = Allowed.everything(len(labels))._replace(transitions=allowed)
                rules.check(known, offsets, labels, "allowed_transitions")
        training = Training(
            observed, offsets, known, allowed, *self._limits(fixed, allowed, frozen), thread_count(self.threads)
        )
        best = self._trained(training, emitter, present, complete, complete and emitter.is_direct(observed), offsets)
        for name in _WITH_ZEROS if complete else ():
            if name in fixed and best.tables.named()[name][fixed[name] == 0].any():
                raise InputError(f"the labels show something that is zero in {name}, and warm_start keeps zeros")
        self._tables, self.history_, self.converged_ = best.tables, best.history, best.converged
        self.classes_, self.n_iter_, self._columns = label_array(labels), len(best.history), columns
        self.unseen_ = [labels[state] for state in best.unseen]
        self._given = {name: table for name, table in given.items() if name in present}
        if gone := [name for name in given if name not in present]:
            warn(f"fit started afresh, and lost the {', '.join(gone)} that you set; warm_start=True goes on from them")
        if best.spikes:
            warn(
                f"in every run a Gaussian shrank onto too few points to show a spread, here in the state"
                f" {labels[best.spikes[0]]!r}, which inflates the likelihood; set min_variance, take fewer states, or"
                " mark outliers as missing"
            )
        if not self.converged_ and self.tol:
            warn_unconverged(f"Baum-Welch had not converged after {self.n_iter_} rounds; raise max_iter")
        return self

    def _emitter_for(
        self, sequences: Sequence[Any], offsets: Ints, k: int, present: dict[str, Any]
    ) -> tuple[Emitter, Any]:
        """The present emitter, or else one of the right kind that has learned nothing; and the observations for it."""
        check_choice(self.unknown, "unknown", ("raise", "missing"))
        form, emitted = settled(self._chosen_form(), present, sequences), present.keys() - CHAIN
        if emitted and (form != self._form() or emitted - set(tables_of(form))):
            raise InputError(
                f"the present tables do not suit {described(form)}: fit with no warm_start, and none frozen"
            )
        strict = self.unknown == "raise" or not emitted
        if emitter := emitter_of(form, present):
            return emitter, emitter.encode(sequences, offsets, strict)
        return pooled(form, k, sequences, offsets, present.get("symbols_"), strict)

    def _limits(self, fixed: dict[str, Any], allowed: Flags, frozen: frozenset[str]) -> tuple[Prior, Rules]:
        zeros = fixed | {"transition_": fixed.get("transition_", 1) * allowed}
        prior = Prior.keeping_zeros(check_amount(self.prior, "prior"), [zeros.get(name) for name in _WITH_ZEROS])
        least = 0.0 if self.min_variance is None else check_amount(self.min_variance, "min_variance")
        return prior, Rules(prior.emission, frozen, least)

    def _trained(
        self, training: Training, emitter: Emitter, present: dict[str, Any], complete: bool, direct: bool, offsets: Ints
    ) -> Trained:
        """`complete`: every position has a label. `direct`: counting those is all that it takes."""
        max_iter, tol = check_count(self.max_iter, "max_iter"), check_amount(self.tol, "tol") * offsets[-1]
        if direct:
            return training.counted(_overlaid(training.uniform(emitter), present))
        with progress():
            runs = (
                training.climb(training.counted(tables).tables if complete else tables, max_iter, tol)
                for tables in self._beginnings(training, emitter, present)
            )
            # A spike's likelihood can be as high as its variance is low, so it is no sign of a good fit.
            return max(runs, key=lambda run: (not run.spikes, run.history[-1]))

    def _beginnings(self, training: Training, emitter: Emitter, present: dict[str, Any]) -> Iterator[Tables]:
        """The present tables, with guesses at any that are lacking."""
        if present.keys() >= {*CHAIN, *tables_of(emitter.form)}:
            yield Tables(present["start_"], present["transition_"], emitter)
            return
        rng = generator(self.seed)
        # A guess's variances are those of its own clusters, and would not suit means that were given.
        placed = present.keys() & {"means_", "rates_", "emission_"}
        for attempt in range(check_count(self.restarts, "restarts")):
            start, transition, guessed = training.guess(emitter, attempt, rng)
            yield _overlaid(Tables(start, transition, emitter if placed else guessed), present)

    def _labels_in(self, y: Any, offsets: Ints, warm: bool) -> tuple[Ints | None, tuple[Any, ...]]:
        """Each position's state, if there are labels; and the labels of all the states."""
        present = tuple(self.classes_.tolist()) if warm else None
        if present and self.n_states not in (None, len(present)):
            raise InputError(f"n_states is {self.n_states}, but fit would go on from {len(present)} states")
        known, labels = (None, present or ()) if y is None else encode_labels(y, offsets, present)
        if not warm and len(found := labels) < len(labels := self._all_labels(labels)) and known is not None:
            known = np.array([*map(labels.index, found), MISSING])[known]
        if known is not None and known.max() >= len(labels):
            raise InputError(f"with warm_start or frozen tables, each label must be one of {labels}")
        return known, labels

    def _all_labels(self, found: Sequence[Any]) -> tuple[Any, ...]:
        if self.n_states is None and not found:
            raise InputError("give n_states, or labels in y")
        k = len(found) if self.n_states is None else check_count(self.n_states, "n_states", max(1, len(found)))
        if k > MOST_STATES:
            raise TooExpensive(f"an HMM may have {MOST_STATES:,} states, and this one would have {k:,}")
        labels = [*found, *[i for i in range(k) if i not in found][: k - len(found)]]
        return sorted_labels(labels, "each label")


def _overlaid(tables: Tables, present: dict[str, Any]) -> Tables:
    """With the present tables in place of its own."""
    named, form = tables.named(), tables.emitter.form
    for name in present.keys() & {"means_", "variances_", "covariances_", "rates_"}:
        own, wanted = present[name].shape[-1], named[name].shape[-1]
        if own != wanted and (name, form.covariance, own) != ("variances_", "spherical", 1):
            raise InputError(f"{name} has {own} dimensions, but the observations have {wanted}")
    named |= present
    emitter = emitter_of(form, named)
    assert emitter is not None
    return Tables(named["start_"], named["transition_"], emitter)


def _within(allowed: Flags, present: dict[str, Any], own: Iterable[str], labels: Sequence[Any]) -> dict[str, Any]:
    """Any present transitions, without those that are forbidden. If a user chose them, they must have none."""
    if "transition_" not in present or not len(clashes := np.argwhere((present["transition_"] > 0) & ~allowed)):
        return {}
    if "transition_" in own:
        earlier, later = (labels[state] for state in clashes[0])
        raise InputError(f"transition_ lets {later!r} follow {earlier!r}, which allowed_transitions forbids")
    return {"transition_": normalised(present["transition_"] * allowed, normalised(allowed.astype(np.float64)))}
