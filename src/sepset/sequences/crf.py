"""Linear-chain conditional random fields over feature dicts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from sepset.engines.chains.chains import Chains
from sepset.engines.lbfgs import minimise
from sepset.errors import InputError, TooExpensive, warn
from sepset.model.arrays import Floats, Ints, as_floats
from sepset.model.labels import one_or_many
from sepset.options import check_amount, check_choice, check_count, thread_count
from sepset.runtime.progress import progress
from sepset.runtime.threads import blas_threads
from sepset.sequences.allowed import SCHEMES, Allowed, by_scheme, loaded_rule, read_ends, read_transitions, saved_rule
from sepset.sequences.features import Support, Tokens, encode_tokens, support_of
from sepset.sequences.field import Field
from sepset.sequences.sentences import SentenceTagger
from sepset.sequences.tagger import (
    Paths,
    Tagger,
    check_pairing,
    encode_labels,
    label_array,
    one_sequence,
    sequences_of,
    where,
)
from sepset.sequences.training import Corpus
from sepset.typing import Label, Numbers, Pairs, Sequences

if TYPE_CHECKING:
    import pandas as pd

MOST_LABELS = 2000
_FEW_SEQUENCES = 200
_FEW_WEIGHTS = 5000  # BLAS starts no threads for so few, and finding it would take longer than training.
_SUSPICIOUS = 100  # features, of which none is known
_COMMON = 64  # occurrences, past which a feature gets a full row of weights


class CRF(Tagger):
    """A linear-chain conditional random field, with scikit-learn's calls.

    A token is a dict of features, as sklearn-crfsuite takes, or a vector. Training minimises the negative
    log-likelihood plus c1 Σ|w| + c2 Σw².

    Parameters
    ----------
    c1 : float, default 0
        The weight of the L1 penalty, which makes many weights zero.
    c2 : float, default 0.1
        The weight of the L2 penalty.
    max_iterations : int, default 100
        The most rounds of L-BFGS.
    algorithm : {"lbfgs"}, default "lbfgs"
        The only one there is.
    all_possible_states, all_possible_transitions : bool, default False
        Whether to give weights also to what never occurs together in training.
    min_freq : float, default 0
        A feature gets no weight on a label that it occurs with fewer times.
    pair_features : list of str, optional
        Keys of features that also get weights on the pair of the label before and their own.
    constraints : {"bio", "bioes", "bilou", "bmes"}, optional
        A scheme of labels for spans, whose rules then hold in training and in tagging.
    allowed_transitions : set of pairs of labels, or array of bool, optional
        No other label may follow another. An array has the labels in sorted order, and rows for the earlier.
    allowed_start, allowed_end : set of labels, or array of bool, optional
        No other label may begin, or end, a sequence.
    tol : float, default 1e-5
        It stops early once ten rounds gain less than this share of the objective.
    threads : int, optional
        By default, every core that the process may use.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> import sepset
    >>> crf = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
    >>> crf.predict([[{"word": "dogs"}]])
    [['noun']]
    """

    _later_options: ClassVar[dict[str, Any]] = dict.fromkeys(("allowed_start", "allowed_transitions", "allowed_end"))

    def __init__(
        self,
        c1: float = 0.0,
        c2: float = 0.1,
        max_iterations: int = 100,
        *,
        algorithm: str = "lbfgs",
        all_possible_states: bool = False,
        all_possible_transitions: bool = False,
        min_freq: float = 0,
        pair_features: Sequence[str] = (),
        constraints: str | None = None,
        allowed_transitions: Numbers | Pairs | None = None,
        allowed_start: Numbers | Iterable[Label] | None = None,
        allowed_end: Numbers | Iterable[Label] | None = None,
        tol: float = 1e-5,
        threads: int | None = None,
    ) -> None:
        self.c1, self.c2, self.max_iterations, self.min_freq, self.tol = c1, c2, max_iterations, min_freq, tol
        self.all_possible_states, self.all_possible_transitions = all_possible_states, all_possible_transitions
        self.pair_features = pair_features
        self.constraints, self.allowed_transitions = constraints, allowed_transitions
        self.allowed_start, self.allowed_end = allowed_start, allowed_end
        self.threads = threads
        self.algorithm = algorithm

    def _rules(self, labels: Sequence[Any]) -> dict[str, Allowed]:
        """Each set of rules in force, by its name in an error."""
        start, end = (read_ends(getattr(self, name), name, labels) for name in ("allowed_start", "allowed_end"))
        rules = {"what is allowed": Allowed(start, read_transitions(self.allowed_transitions, labels), end)}
        if self.constraints is not None:
            check_choice(self.constraints, "constraints, unless it is None,", SCHEMES)
            rules[f"the {self.constraints.upper()} rules"] = by_scheme(labels, self.constraints)
        return rules

    def fit(self, X: Sequences, y: Sequences) -> CRF:
        """Learn the weights from labelled sequences.

        Parameters
        ----------
        X : list of sequences
            Each is a list of dicts of features, or an array with a vector for each position.
        y : list of sequences
            The labels of each sequence.

        Returns
        -------
        CRF
            Itself.

        Raises
        ------
        InputError
            If the lengths disagree, or the labels break the constraints.

        Examples
        --------
        >>> import sepset
        >>> sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]]).classes_.tolist()
        ['noun', 'verb']
        """
        check_choice(self.algorithm, "algorithm", ["lbfgs"])
        c1, c2, tol = (check_amount(getattr(self, name), name) for name in ("c1", "c2", "tol"))
        rounds = check_count(self.max_iterations, "max_iterations")
        threads = thread_count(self.threads)
        sequences, offsets = sequences_of(X)
        check_pairing(X, y)
        truth, labels = encode_labels(y, offsets)
        index = dict[str, int]()
        if not len(truth) or truth.min() < 0:
            raise InputError(
                f"{where(offsets, int(truth.argmin()))} has no label" if len(truth) else "X holds no token"
            )
        if len(labels) > MOST_LABELS:
            raise TooExpensive(f"a CRF may have {MOST_LABELS:,} labels, and y has {len(labels):,}")
        tokens = encode_tokens(sequences, offsets, index, grow=True)
        field, observed, sizes, free = self._lay_out(tokens, offsets, truth, labels, index)
        corpus = Corpus(field, tokens, offsets)

        def objective(weights: Floats) -> tuple[float, Floats]:
            log_z, expected = corpus.expectations(weights, threads)
            return log_z - float(weights @ (observed - c2 * weights)), (expected - observed + 2 * c2 * weights) * free

        # A rare feature's weight can take larger steps than a common one's.
        with progress(), blas_threads(1) if len(sizes) > _FEW_WEIGHTS else nullcontext():
            weights, self.history_, self.converged_ = minimise(objective, sizes**0.75 + 20 * c2 + 1, c1, rounds, tol)
        self._index, self._field, self._weights = index, field, weights
        self.classes_ = label_array(labels)
        self.__dict__.pop("_sentences", None)
        self.n_iter_ = len(self.history_) - 1
        self.objective_ = self.history_[-1]
        return self

    def _lay_out(
        self, tokens: Tokens, offsets: Ints, truth: Ints, labels: Sequence[Any], index: dict[str, int]
    ) -> tuple[Field, Floats, Floats, Floats]:
        """The field; each weight's observed total, and total of squares; and whether it may move."""
        k = len(labels)
        rules = self._rules(labels)
        for what, own in rules.items():
            own.check(truth, offsets, labels, what)
        owners = np.repeat(np.arange(len(truth)), np.diff(tokens.start))
        later = ~np.isin(np.arange(len(truth)), offsets)
        steps = np.roll(truth, 1) * k + truth

        def occurring(chosen: Any, cells: Ints, n_cells: int, every: bool) -> tuple[Support, Floats, Floats, Floats]:
            keys, values = tokens.features[chosen] * n_cells + cells[owners[chosen]], tokens.values[chosen]
            if every or len(index) * n_cells < 4 * len(keys):
                kinds, which = np.arange(len(index) * n_cells), keys
            else:
                kinds, which = np.unique(keys, return_inverse=True)
            seen, totals, squares = (np.bincount(which, each, len(kinds)) for each in (None, values, values**2))
            free = ((seen > 0) | every) & (np.abs(totals) >= check_amount(self.min_freq, "min_freq"))
            # A common feature gets all its weights, with the spare ones held at zero, since a full row fills vectors.
            common = np.bincount(kinds // n_cells, seen) > _COMMON if n_cells <= _COMMON else np.zeros(0, np.bool_)
            kept = np.union1d(kinds[free], (np.flatnonzero(common)[:, None] * n_cells + np.arange(n_cells)).ravel())
            columns = np.zeros((3, len(kept)))
            columns[:, np.searchsorted(kept, kinds[free])] = totals[free], squares[free], free[free]
            return support_of(*np.divmod(kept, n_cells), len(index), n_cells), columns[0], columns[1], columns[2]

        keys = list(one_or_many(self.pair_features))
        on_pairs = np.zeros(len(index), np.bool_)
        for key in keys:
            if not (found := [f for name, f in index.items() if name == key or name.startswith(f"{key}:")]):
                raise InputError(f"pair_features names {key!r}, which no token has")
            on_pairs[found] = True
        single = occurring(slice(None), truth, k, self.all_possible_states)
        paired = occurring(
            np.flatnonzero(on_pairs[tokens.features] & later[owners]) if keys else owners[:0], steps, k * k, False
        )
        transitions = np.bincount(steps[later], minlength=k * k).astype(float)
        moving = ((transitions > 0) | self.all_possible_transitions) & (transitions >= self.min_freq)
        observed, sizes, free = map(np.concatenate, zip(single[1:], paired[1:], (transitions, transitions, moving)))
        allowed = Allowed(*map(np.logical_and.reduce, zip(*rules.values())))
        return Field.within(allowed, single[0], paired[0]), observed, sizes, free

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "_sentences"}

    @cached_property
    def _sentences(self) -> SentenceTagger | None:
        self._check_fitted()
        if len(self._field.paired.cells):
            return None
        return SentenceTagger(self._index, self._field, self._weights, self.classes_.tolist())

    def _quick_paths(self, X: list[Any]) -> list[Any] | None:
        if len(X) > _FEW_SEQUENCES or not X or (tagger := self._sentences) is None:
            return None
        paths = Paths(map(tagger.tag, X))
        return None if None in paths else paths

    def _quick_marginals(self, X: list[Any]) -> list[Any] | None:
        if len(X) > _FEW_SEQUENCES // 20 or (tagger := self._sentences) is None:
            return None
        found = [*map(tagger.marginals, X)]
        return None if any(each is None for each in found) else found

    def _chains(self, sequences: Sequence[Any], offsets: Ints) -> Iterator[Chains]:
        tokens = encode_tokens(sequences, offsets, self._index)
        weights = self._field.split(self._weights)
        if len(tokens.features) >= _SUSPICIOUS and tokens.features.max() < 0:
            warn("no token has a feature that training saw, so the labels are mere guesses; check the keys")
        for first, end in self._field.parts(offsets):
            yield self._field.chains(tokens, offsets[first : end + 1], weights)

    def _scores(self, sequence: Any) -> tuple[Floats, Floats, Floats, Floats | None]:
        field = self._field
        tokens = encode_tokens(*sequences_of([sequence]), self._index)
        given = tokens, 0, len(sequence), field.split(self._weights)
        emissions, transitions = field.emissions(*given), field.transitions(*given)
        transitions = transitions[1:] if transitions.ndim == 3 else transitions
        return emissions[:, : field.k], transitions, field.start, field.end

    def predict_single(self, xseq: Iterable[Any]) -> list[Any]:
        """Find the most probable path of labels through one sequence.

        Parameters
        ----------
        xseq : sequence
            A list of dicts of features, or an array with a vector for each position.

        Returns
        -------
        list
            A label for each token.

        Examples
        --------
        >>> import sepset
        >>> crf = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
        >>> crf.predict_single([{"word": "dogs"}])
        ['noun']
        """
        (path,) = self.predict(one_sequence(xseq, "xseq"))
        return path if isinstance(path, list) else list(path.tolist())

    def predict_marginals(self, X: Sequences) -> list[list[dict[Any, float]]]:
        """Compute what `predict_proba` does, with a dict for each token.

        Parameters
        ----------
        X : list of sequences
            Each is a list of dicts of features, or an array with a vector for each position.

        Returns
        -------
        list of list of dict
            For each sequence and each of its tokens, the probability of each label.

        Examples
        --------
        >>> import sepset
        >>> crf = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
        >>> round(crf.predict_marginals([[{"word": "dogs"}]])[0][0]["noun"], 1)
        0.7
        """
        found, labels = self.predict_proba(X), self.classes_.tolist()
        return Paths([dict(zip(labels, row)) for row in marginals.tolist()] for marginals in found)

    def predict_marginals_single(self, xseq: Iterable[Any]) -> list[dict[Any, float]]:
        """Compute the probability of each label at each token of one sequence.

        Parameters
        ----------
        xseq : sequence
            A list of dicts of features, or an array with a vector for each position.

        Returns
        -------
        list of dict
            One for each token.

        Examples
        --------
        >>> import sepset
        >>> crf = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
        >>> round(crf.predict_marginals_single([{"word": "dogs"}])[0]["noun"], 1)
        0.7
        """
        return self.predict_marginals(one_sequence(xseq, "xseq"))[0]

    @property
    def state_features_(self) -> dict[tuple[str, Any], float]:
        """The weights that are not zero, by (feature, label). Those on pairs of labels are in `top_weights`."""
        return self._weights_by("feature", without="previous")

    @property
    def transition_features_(self) -> dict[tuple[Any, Any], float]:
        """The weights that are not zero, by (earlier label, later label)."""
        return self._weights_by("previous", without="feature")

    @property
    def attributes_(self) -> list[str]:
        """The features that have a weight that is not zero."""
        self._check_fitted()
        names, used = list(self._index), np.unique(self._listed()["feature"])
        return [names[feature] for feature in used[used >= 0]]

    def _weights_by(self, first: str, without: str) -> dict[tuple[Any, Any], float]:
        self._check_fitted()
        listed, labels = self._listed(), self.classes_.tolist()
        names = list(self._index) if first == "feature" else labels
        columns = (listed[name][listed[without] < 0].tolist() for name in (first, "label", "weight"))
        return {(names[key], labels[label]): weight for key, label, weight in zip(*columns)}

    def _listed(self) -> dict[str, Any]:
        """Every weight, with the positions of its feature, the label before and its label; -1 for none."""
        field, k = self._field, self._field.k
        features = [
            np.repeat(np.arange(len(self._index)), np.diff(each.start)) for each in (field.single, field.paired)
        ]
        cells = np.concatenate((field.single.cells.astype(np.int64) - k, field.paired.cells, np.arange(k * k)))
        columns = np.concatenate((*features, np.full(k * k, -1))), *np.divmod(cells, k), self._weights
        return {
            name: column[self._weights != 0]
            for name, column in zip(("feature", "previous", "label", "weight"), columns)
        }

    def top_weights(self, n: int | None = 20) -> pd.DataFrame:
        """List the weights that are largest in size.

        Parameters
        ----------
        n : int or None, default 20
            How many. With None, all but the zeros.

        Returns
        -------
        pandas.DataFrame
            A row for each. A transition has no `feature`, and most features have no `previous`.

        Examples
        --------
        >>> import sepset
        >>> crf = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
        >>> list(crf.top_weights(2).columns)
        ['feature', 'previous', 'label', 'weight']
        """
        import pandas as pd

        self._check_fitted()
        listed = self._listed()
        order = np.argsort(-np.abs(listed["weight"]), kind="stable")[: n if n is None else check_count(n, "n")]
        labels, features = (np.array([*each, None], object) for each in (self.classes_.tolist(), self._index))
        named = {
            name: table[listed[name][order]]
            for name, table in (("feature", features), ("previous", labels), ("label", labels))
        }
        return pd.DataFrame(named, dtype=object).assign(weight=listed["weight"][order])

    def _document(self) -> dict[str, Any]:
        document = {"features": list(self._index), "weights": self._listed()}
        labels, rules, options = self.classes_.tolist(), self._field.rules(), self._options()
        later, is_free = options.keys() & self._later_options, all(flags.all() for flags in rules)
        if not later and self.constraints in (None, "bio"):
            with suppress(InputError):  # The options may have changed since training, and not suit the labels.
                if is_free or all(map(np.array_equal, rules, by_scheme(labels, "bio"), strict=True)):
                    return document | {"bio": not is_free}
        options |= {name: saved_rule(options[name], name, labels) for name in later}
        return document | {"version": 2, "options": options, "allowed": rules._asdict()}

    def _saved_rules(self, document: dict[str, Any]) -> Allowed:
        labels = self.classes_.tolist()
        if document["version"] == 1:
            return by_scheme(labels, "bio") if document["bio"] else Allowed.everything(len(labels))
        saved = {name: np.array(flags) for name, flags in dict(document["allowed"]).items()}
        start, end = (read_ends(saved[name], name, labels) for name in ("start", "end"))
        return Allowed(start, read_transitions(saved["transitions"], labels), end)

    def _restore(self, document: dict[str, Any]) -> None:
        index = {name: f for f, name in enumerate(document["features"])}
        k = len(self.classes_)
        listed = document["weights"]
        positions = np.array([listed[name] for name in ("feature", "previous", "label")], np.int64)
        weights = as_floats(listed["weight"], "the weights")
        inside = (positions.T >= [-1, -1, 0]) & ([len(index), k, k] > positions.T)
        if not (
            inside.all() and 0 < k <= MOST_LABELS and weights.shape == positions[0].shape and np.isfinite(weights).all()
        ):
            raise InputError("its weights do not match its features and labels")
        order = np.lexsort(positions[::-1])
        features, previous, labels = positions[:, order]
        weights = weights[order]
        transitions = np.zeros((k, k))
        single, paired = (features >= 0) & (previous < 0), (features >= 0) & (previous >= 0)
        transitions[previous[features < 0], labels[features < 0]] = weights[features < 0]
        cells = np.maximum(previous, 0) * k + labels
        supports = [
            support_of(features[each], cells[each], len(index), n) for each, n in ((single, k), (paired, k * k))
        ]
        self._index, self._field = index, Field.within(self._saved_rules(document), *supports)
        self.set_params(**{name: loaded_rule(getattr(self, name)) for name in self._later_options})
        self._weights = np.concatenate((weights[single], weights[paired], transitions.ravel()))
