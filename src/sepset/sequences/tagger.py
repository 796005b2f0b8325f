"""What the HMM and the CRF share: decoding, scoring, and saving."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence, Sized
from itertools import chain, count, pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from sepset.engines.chains.chains import Chains
from sepset.engines.chains.short import ShortChains
from sepset.errors import ImpossibleEvidence, InputError
from sepset.formats.native import parse_document
from sepset.formats.source import load, path_text
from sepset.model.arrays import Floats, Ints, starts, unmasked
from sepset.model.chain import Chain
from sepset.model.labelled import check_same_rows
from sepset.model.labels import MISSING, as_label, is_null
from sepset.runtime.files import write_text
from sepset.typing import Label, Sequences

VERSION = 2  # A file has version 1 unless it needs something that came later.
_UNLABELLED = (-1, -100)  # as scikit-learn and PyTorch mark it


class NotFitted(InputError, NotFittedError):  # type: ignore[misc]
    pass


class ImpossibleSequence(ImpossibleEvidence):
    """No path through a sequence is possible. `row` is the sequence's position in X."""

    def __str__(self) -> str:
        return f"sequence {self.row} is impossible: the model gives every path through it zero probability"


def sequences_of(given: Any, what: str = "X", hint: str = "pass [X]") -> tuple[Sequence[Any], Ints]:
    """The sequences, and their offsets when laid end to end."""
    if what == "X" and (hasattr(given, "columns") or getattr(given, "ndim", 0) == 2):
        raise InputError(
            f"X is a table of shape {np.shape(given)}, which could be one sequence with an observation in each row,"
            f" or a sequence in each row. For the first {hint}; for the second, list(numpy.asarray(X))"
        )
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{what} must be a list of sequences, not {given!r:.80}")
    sequences = given if isinstance(given, list) else list(given)
    try:
        if sequences and isinstance(sequences[0], Mapping):
            raise TypeError
        if np.ma.MaskedArray in set(map(type, sequences)):
            sequences = [unmasked(x) for x in sequences]
        if len(sequences) == 1:
            return sequences, np.array([0, len(sequences[0])])
        return sequences, starts(np.fromiter(map(len, sequences), np.int64, len(sequences)))
    except TypeError:
        raise InputError(f"{what} must be a list of sequences; for just one, put it in a list") from None


def one_sequence(given: Any, what: str) -> list[Any]:
    """The argument as the only item of an X."""
    if isinstance(given, Mapping) or not isinstance(given, Iterable):
        raise InputError(f"{what} must be one sequence, with an item for each position, not {given!r:.80}")
    return [given if isinstance(given, Sized) else list(given)]


def factorised(values: Iterable[Any], size: int) -> tuple[Ints, list[Any]]:
    """Each value's position among the distinct ones; and those. No Python code runs for each value."""
    seen: dict[Any, int] = defaultdict(count().__next__)
    return np.fromiter(map(seen.__getitem__, values), np.int64, size), list(seen)


def sorted_labels(values: Iterable[Any], what: str) -> tuple[Label, ...]:
    whole = (int(v) if isinstance(v, float | np.floating) and v.is_integer() else v for v in values if not is_null(v))
    return tuple(sorted({as_label(value, what) for value in whole}, key=lambda label: (isinstance(label, str), label)))


def where(offsets: Ints, position: int) -> str:
    sequence = int(np.searchsorted(offsets, position, side="right")) - 1
    return f"position {position - offsets[sequence]} of sequence {sequence}"


def check_pairing(X: Any, y: Any) -> None:
    """Refuses labels that pandas would pair with other observations than their positions do."""
    check_same_rows(X, y, "y")
    if (
        isinstance(y, Collection)
        and isinstance(X, Collection)
        and any(hasattr(kind, "iloc") for kind in set(map(type, y)))
    ):
        for i, (observed, labels) in enumerate(zip(X, y)):
            check_same_rows(observed, labels, f"sequence {i} of y")


def encode_labels(y: Any, offsets: Ints, known: Sequence[Label] | None = None) -> tuple[Ints, tuple[Label, ...]]:
    """Each position's label among the known or else the sorted ones; MISSING for None, and past the end if new."""
    lengths = np.diff(offsets).tolist()
    y = np.asarray(y) if hasattr(y, "columns") else y
    listed = list(y) if isinstance(y, Iterable) and not isinstance(y, str) else [y]
    if len(listed) != len(lengths):
        raise InputError(f"X has {len(lengths):,} sequences, and y has {len(listed):,}")
    listed = [np.squeeze(np.asarray(each), 1) if len(getattr(each, "columns", ())) == 1 else each for each in listed]
    sequences, own = sequences_of([[None] * n if each is None else each for each, n in zip(listed, lengths)], "y")
    if len(wrong := np.flatnonzero(own != offsets)):
        i = wrong[0] - 1
        raise InputError(f"sequence {i} has {lengths[i]} tokens and {len(sequences[i])} labels")
    try:
        codes, values = factorised(chain.from_iterable(sequences), offsets[-1])
    except TypeError as error:
        raise InputError(f"each label must be a string, an integer or a boolean ({error})") from None
    if marks := [mark for mark in _UNLABELLED if mark in values and mark not in (known or ())]:
        raise InputError(
            f"y holds {marks[0]}, which could be a label or the mark of a position without one: write None where there"
            f" is no label, or if it is one, the text '{marks[0]}'"
        )
    labels = sorted_labels(values, "each label") if known is None else tuple(known)
    position = {label: i for i, label in enumerate(labels)}
    return np.array([MISSING if is_null(v) else position.get(v, len(labels)) for v in values], np.int64)[codes], labels


def label_array(labels: Sequence[Label]) -> Any:
    return np.array(labels, None if len(set(map(type, labels))) == 1 else object)


def split(values: Any, offsets: Ints) -> list[Any]:
    return [values[first:end] for first, end in pairwise(offsets.tolist())]


class Paths(list[Any]):
    """A list with a path for each sequence.

    scikit-learn's `cross_val_predict` joins the folds' results with `numpy.concatenate`, which would refuse paths
    of different lengths. Here it gives an array with a path in each entry.
    """

    def __array_function__(self, function: Any, types: Any, args: Any, keywords: Any) -> Any:
        if function is np.concatenate and len(args) == 1 and not keywords:
            paths = [path for part in args[0] for path in part]
            if all(isinstance(part, Paths) for part in args[0]) and len(set(map(len, paths))) > 1:
                return np.fromiter(paths, object, len(paths))
        return function(*_as_lists(args), **{name: _as_lists(value) for name, value in keywords.items()})


def _as_lists(value: Any) -> Any:
    if isinstance(value, Paths):
        return list(value)
    return type(value)(map(_as_lists, value)) if type(value) in (list, tuple) else value


class Tagger(BaseEstimator):  # type: ignore[misc]
    """`X` is a list of sequences, and so is what comes back."""

    classes_: Any
    _later_options: ClassVar[dict[str, Any]]  # those that version 1 lacked, with their defaults

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(self._later_options | state)

    def _options(self) -> dict[str, Any]:
        """The options to save. A later one is left out if it has its default, so that older versions open the file."""
        later = self._later_options
        return {
            name: value
            for name, value in self.get_params(deep=False).items()
            if name not in later or type(value) is not type(later[name]) or value != later[name]
        }

    def _chains(self, sequences: Sequence[Any], offsets: Ints) -> Iterator[Chains | ShortChains]:
        """Yields chain engines for all the sequences in order, some sequences at a time."""
        raise NotImplementedError

    def _scores(self, sequence: Any) -> tuple[Floats, Floats, Floats, Floats | None]:
        """One sequence's log emissions, transitions, start and end."""
        raise NotImplementedError

    def _quick_paths(self, X: list[Any]) -> list[Any] | None:
        """What `predict` returns, if there is a short way to it."""
        return None

    def _quick_marginals(self, X: list[Any]) -> list[Any] | None:
        """The same for `predict_proba`."""
        return None

    def _document(self) -> dict[str, Any]:
        raise NotImplementedError

    def _restore(self, document: dict[str, Any]) -> None:
        raise NotImplementedError

    def _check_fitted(self) -> None:
        if not hasattr(self, "classes_"):
            raise NotFitted(f"this {type(self).__name__} is not fitted yet: call fit first")

    def _read(self, X: Any) -> tuple[Sequence[Any], Ints]:
        self._check_fitted()
        return sequences_of(X)

    def _possible(self, results: list[Any]) -> Any:
        """The second of each pair, end to end, unless a score in the first shows an impossible sequence."""
        scores, values = results[0][:2] if len(results) == 1 else map(np.concatenate, list(zip(*results))[:2])
        if len(scores) and scores[scores.argmin()] == -np.inf:
            raise ImpossibleSequence({}, int(scores.argmin()))
        return values

    def _paths(self, sequences: Sequence[Any], offsets: Ints) -> Ints:
        paths: Ints = self._possible([chains.best() for chains in self._chains(sequences, offsets)])
        return paths

    def predict(self, X: Sequences) -> list[Any]:
        """Find the most probable path of labels through each sequence.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array, with an item for each position.

        Returns
        -------
        list
            The paths: arrays if the sequences are, and otherwise lists.

        Raises
        ------
        ImpossibleEvidence
            If no path is possible for a sequence.

        Examples
        --------
        >>> import sepset
        >>> tagger = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
        >>> tagger.predict([[{"word": "dogs"}]])
        [['noun']]
        """
        if type(X) is list and (found := self._quick_paths(X)):
            return found
        sequences, offsets = self._read(X)
        return self._labelled(self._paths(sequences, offsets), sequences, offsets)

    def _classes_of(self, paths: Ints) -> NDArray[Any]:
        """Numbered states are their own labels, and copying a long path takes a fifth as long as finding it."""
        classes = self.classes_
        numbered = classes.dtype == paths.dtype and classes.tolist() == [*range(len(classes))]
        return paths if numbered else classes.take(paths)

    def _labelled(self, paths: Ints, sequences: Sequence[Any], offsets: Ints) -> list[Any]:
        if len(sequences) and (isinstance(sequences[0], np.ndarray) or hasattr(sequences[0], "columns")):
            return Paths(split(self._classes_of(paths), offsets))
        return Paths(split(np.array(self.classes_.tolist(), object).take(paths).tolist(), offsets))

    def predict_proba(self, X: Sequences) -> list[Floats]:
        """Compute each position's probabilities, given the whole of its sequence.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array, with an item for each position.

        Returns
        -------
        list of numpy.ndarray
            For each sequence, an array of shape (positions, labels), in the order of `classes_`.

        Raises
        ------
        ImpossibleEvidence
            If no path is possible for a sequence.

        Examples
        --------
        >>> import sepset
        >>> tagger = sepset.CRF().fit([[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]])
        >>> tagger.predict_proba([[{"word": "dogs"}]])[0].round(1)
        array([[0.7, 0.3]])
        """
        if type(X) is list and (found := self._quick_marginals(X)):
            return found
        sequences, offsets = self._read(X)
        marginals = self._possible([chains.smooth() for chains in self._chains(sequences, offsets)])
        return split(marginals[:, : len(self.classes_)], offsets)

    def score(self, X: Sequences, y: Sequences) -> float:
        """Compute the share of labelled positions that `predict` gets right.

        Parameters
        ----------
        X : list of sequences
            Each is a list or an array, with an item for each position.
        y : list of sequences
            The true labels.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import sepset
        >>> X, y = [[{"word": "dogs"}, {"word": "bark"}]], [["noun", "verb"]]
        >>> sepset.CRF().fit(X, y).score(X, y)
        1.0
        """
        sequences, offsets = self._read(X)
        check_pairing(X, y)
        return self._accuracy(sequences, offsets, y)

    def _accuracy(self, sequences: Sequence[Any], offsets: Ints, y: Any) -> float:
        truth = encode_labels(y, offsets, self.classes_.tolist())[0]
        return float((self._paths(sequences, offsets) == truth).sum() / max(1, (truth != MISSING).sum()))

    def chain(self, x: Iterable[Any]) -> Chain:
        """Give one sequence as a model, so that `infer` can find the n best paths, draw samples or fix known labels.

        Parameters
        ----------
        x : sequence
            A list or an array, with an item for each position.

        Returns
        -------
        Chain
            Its variables are the positions, and its states the labels.

        Examples
        --------
        >>> import sepset
        >>> tagger = sepset.HMM(prior=1).fit([["walk", "read", "read"]], [["sun", "rain", "rain"]])
        >>> [list(path.values()) for path in sepset.infer(tagger.chain(["walk", "read"])).top_k(2)]
        [['sun', 'rain'], ['sun', 'sun']]
        """
        self._check_fitted()
        return Chain(*self._scores(x), states=self.classes_.tolist())

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save the tagger as versioned JSON, which holds no code.

        Parameters
        ----------
        path : str or path
            The file, which is gzipped if its name ends in ".gz".

        Raises
        ------
        InputError
            If the tagger is not fitted.

        Examples
        --------
        >>> import sepset
        >>> sepset.HMM().fit([["walk", "read"]], [["sun", "rain"]]).save("weather.json")
        """
        self._check_fitted()
        head = {"format": "sepset", "version": 1, "kind": type(self).__name__, "options": self._options()}
        document = head | {"classes": self.classes_.tolist()} | self._document()
        text = json.dumps(document, default=lambda array: array.tolist(), allow_nan=False)
        write_text(path_text(path), iter([text]))

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Open a tagger that `save` wrote.

        Parameters
        ----------
        path : str or path
            The file.

        Returns
        -------
        HMM or CRF
            Of the class that this is called on.

        Raises
        ------
        InputError
            If the file holds no tagger of that class.

        Examples
        --------
        >>> import sepset
        >>> sepset.HMM().fit([["walk", "read"]], [["sun", "rain"]]).save("weather.json")
        >>> sepset.HMM.load("weather.json").predict([["walk"]])
        [['sun']]
        """
        source = load(path)
        document = parse_document(source, VERSION)
        try:
            if document["kind"] != cls.__name__:
                raise InputError(f"it holds a {document['kind']}, not a {cls.__name__}")
            tagger = cls(**document["options"])
            tagger.classes_ = label_array([as_label(label, "each label") for label in document["classes"]])
            tagger._restore(document)
        except (KeyError, TypeError, ValueError, IndexError) as error:
            cause = error if isinstance(error, InputError) else f"a field is missing or malformed ({error!r:.200})"
            raise InputError(f"{source.name}: {cause}") from None
        return tagger
