"""A Bayesian network as a scikit-learn classifier."""

from __future__ import annotations

from typing import Any

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    assert_all_finite,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from sepset.errors import InputError
from sepset.learning.gaps import with_gaps_filled
from sepset.learning.measurements import settled
from sepset.learning.parameters import fit
from sepset.learning.structure import digraph_of, learn_structure, likeliest_tree
from sepset.methods.exact import EXACT
from sepset.model.arrays import Floats, unmasked
from sepset.model.evidence import Cases
from sepset.model.labelled import check_same_rows, is_reordered
from sepset.model.labels import Labels
from sepset.model.structure import structure_of
from sepset.options import check_choice, generator, thread_count
from sepset.query.inference import Inference
from sepset.tables.columns import encode_cells
from sepset.tables.frames import Frame, as_frame
from sepset.tables.remedies import offering
from sepset.tables.training import read_data
from sepset.typing import Structure, TableLike

_KINDS = "naive", "tree-augmented", "learned"


def _class_in(variables: Labels, features: list[str], name: Any) -> Any:
    """The class's name in a user's graph, where it is the one variable that is no feature."""
    known = Labels(tuple(features))
    spare = [each for each in variables.labels if not known.matches(each)]
    if len(spare) != 1 or (isinstance(name, str) and not Labels(tuple(spare)).matches(name)):
        found = f"it has {spare!r:.200}" if spare else "it has nothing else"
        raise InputError(f"beside features, the graph must have just the class{f', {name!r}' * bool(name)}; {found}")
    return spare[0]


def _over_columns(structure: tuple[Labels, list[list[int]]], frame: pd.DataFrame) -> nx.DiGraph:
    """A feature that the graph lacks gets no arc, and so says nothing."""
    (variables, parents), columns = structure, Labels(tuple(frame.columns))
    names = [columns.labels[columns.variable(name)] for name in variables.labels]
    graph = nx.empty_graph(columns.labels, nx.DiGraph)
    graph.add_edges_from((names[parent], names[v]) for v, own in enumerate(parents) for parent in own)
    return graph


class BayesNetClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier of categorical features and measurements, any of which may be missing.

    A feature with over 20 distinct numbers is a measurement, unless it is categorical.

    Parameters
    ----------
    structure : {"naive", "tree-augmented", "learned"} or graph, default "naive"
        In "tree-augmented" the features also form a tree, and "learned" finds a graph by hill climbing. A graph of your
        own, as `fit` takes one, is over the features and the class, which goes by the name of `y`. Only its arcs count.
    prior : float, default 1
        A count added to every entry of every table.
    bins : int, optional
        Cut each measurement into this many intervals. By default it is Gaussian.
    unknown : {"missing", "raise"}, default "missing"
        Whether a value that training never showed counts as missing, or is an error.
    max_iter : int, default 100
        The most rounds of EM, where cells are missing.
    seed : int or None, default 0
        The same seed gives the same result, and None a new one each time.

    Attributes
    ----------
    model_ : BayesNet
        The fitted network.
    classes_ : numpy.ndarray
        The classes, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> import pandas as pd
    >>> import sepset
    >>> X = pd.DataFrame({"sky": ["grey", "grey", "blue", "blue"]})
    >>> sepset.BayesNetClassifier().fit(X, ["rain", "rain", "dry", "dry"]).predict(X).tolist()
    ['rain', 'rain', 'dry', 'dry']
    """

    def __init__(
        self,
        structure: str | Structure = "naive",
        *,
        prior: float = 1.0,
        bins: int | None = None,
        unknown: str = "missing",
        max_iter: int = 100,
        seed: int | None = 0,
    ) -> None:
        self.structure, self.prior, self.unknown, self.max_iter, self.seed = structure, prior, unknown, max_iter, seed
        self.bins = bins

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"bins": None} | state)  # Version 0.1.0 had no such option.

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _features(self, X: Any, reset: bool) -> Frame:
        if hasattr(X, "columns"):
            if hasattr(X, "iloc") and not reset and is_reordered(X.columns, self._columns):
                X = X[self._columns]
            validate_data(self, X, reset=reset, skip_check_array=True)
            return as_frame(X)
        X = unmasked(X)
        X = np.array(X, object) if isinstance(X, list) else X  # NumPy would turn numbers and NaN beside text into text.
        return as_frame(pd.DataFrame(validate_data(self, X, reset=reset, dtype=None, ensure_all_finite="allow-nan")))

    def fit(self, X: TableLike | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> BayesNetClassifier:
        """Learn the network from labelled rows.

        Parameters
        ----------
        X : table or array of shape (rows, features)
            The features. None and NaN are missing.
        y : array of shape (rows,)
            Each row's class.
        sample_weight : array of shape (rows,), optional
            Each row's count.

        Returns
        -------
        BayesNetClassifier
            Itself.

        Raises
        ------
        ValueError
            If the lengths disagree, or an option is not valid.

        Examples
        --------
        >>> import sepset
        >>> sepset.BayesNetClassifier().fit([["grey"], ["blue"]], ["rain", "dry"]).classes_.tolist()
        ['dry', 'rain']
        """
        kind, own = self.structure, None if isinstance(self.structure, str) else structure_of(self.structure)
        if own is None:
            check_choice(kind := "tree-augmented" if kind == "tan" else kind, "structure", _KINDS)
        check_choice(self.unknown, "unknown", ("missing", "raise"))
        if y is None:
            raise InputError("BayesNetClassifier requires y to be passed, but the target y is None")
        features = self._features(X, reset=True)
        self._columns = features.names
        check_same_rows(X, y, "y")
        check_same_rows(X, sample_weight, "sample_weight")
        target = getattr(y, "name", None)
        classes = column_or_1d(y, warn=True)
        check_consistent_length(X, classes)
        if classes.dtype == object and pd.isna(classes).any():
            raise InputError(
                f"y is NaN or None in row {pd.isna(classes).argmax()}; sepset.fit takes rows with no class"
            )
        assert_all_finite(classes, input_name="y")
        codes, distinct = pd.factorize(classes)  # Sorting every row's class would take longer than all the rest.
        try:
            check_classification_targets(np.tile(distinct, 2) if classes.dtype.kind in "OU" else classes)
        except ValueError as error:  # scikit-learn's checks look for its own words.
            raise InputError(f"{error} To predict a measurement, use sepset.fit and sepset.predict") from None
        names = list(getattr(self, "feature_names_in_", [f"x{i}" for i in range(self.n_features_in_)]))
        if own and not any(map(own[0].matches, names)) and any(map(own[0].matches, features.names)):
            names = list(features.names)  # scikit-learn keeps only names that are text, and this graph's are numbers.
        target = _class_in(own[0], names, target) if own else target if isinstance(target, str) and target else "class"
        while Labels(tuple(names)).matches(target):
            target += "_"
        self.classes_, ranks = np.unique(distinct.astype(classes.dtype), return_inverse=True)
        labels = [label if isinstance(label, str | int) else str(label) for label in self.classes_.tolist()]
        frame = features.to_pandas().set_axis(names, axis=1)
        frame[target] = pd.Categorical.from_codes(ranks[codes], labels)
        if sample_weight is not None:
            counts = column_or_1d(sample_weight, dtype=float)
            check_consistent_length(classes, counts)
            if not counts.any():
                raise InputError("every sample weight is zero")
            frame, sample_weight = frame[counts != 0], counts[counts != 0]
        # A feature that is never observed says nothing, but must have a state.
        for name in frame.columns[frame.count() == 0]:
            frame = frame.drop(columns=name)
            frame.insert(names.index(name), name, "unobserved")
        with offering():
            graph = _over_columns(own, frame) if own else self._graph(frame, str(kind), sample_weight)
            found = fit(frame, graph, self.prior, max_iter=self.max_iter, bins=self.bins, weights=sample_weight)
        self.model_, self.n_iter_ = found.model, found.iterations
        return self

    def _graph(self, frame: pd.DataFrame, kind: str, weights: Any) -> nx.DiGraph:
        if kind == "learned":
            return learn_structure(frame, bins=self.bins, weights=weights, seed=self.seed)
        names = Labels(tuple(frame.columns))
        n = frame.shape[1]
        threads = thread_count(None)
        arcs = np.zeros((n, n), np.bool_)
        arcs[-1, :-1] = True
        if kind == "tree-augmented":
            data = settled(read_data(frame, names, weights=weights), [[]] * n, self.bins)
            arcs = with_gaps_filled(
                data, lambda rows, *_: likeliest_tree(rows, threads, n - 1), arcs, generator(self.seed), threads
            )
        return digraph_of(arcs, names, names)

    def predict_proba(self, X: TableLike | ArrayLike) -> Floats:
        """Compute each row's probability of each class.

        Parameters
        ----------
        X : table or array of shape (rows, features)
            The features. None and NaN are missing.

        Returns
        -------
        numpy.ndarray of shape (rows, classes)
            In the order of `classes_`.

        Raises
        ------
        ValueError
            If the features are not those of training.

        Examples
        --------
        >>> import sepset
        >>> classifier = sepset.BayesNetClassifier().fit([["grey"], ["blue"]], ["rain", "dry"])
        >>> classifier.predict_proba([["grey"], [None]]).round(2)
        array([[0.33, 0.67],
               [0.5 , 0.5 ]])
        """
        check_is_fitted(self)
        features, net = self._features(X, reset=False), self.model_
        data, columns = net.data, {v: v for v in range(self.n_features_in_)}
        cells = encode_cells(features, columns, data.names, data.states, thread_count(None))
        if self.unknown == "raise":
            cells.checked()
        discrete, measured = (
            np.array([v for v in columns if (v in data.gaussians) == kind], np.int64) for kind in (0, 1)
        )
        cases, method = (
            Cases(discrete, cells.codes, measured, cells.numbers),
            EXACT.for_gaussians(data) if data.gaussians else EXACT,
        )
        scores = method.score_cases(data, cases, [len(columns)])
        if len(impossible := np.flatnonzero(scores.log_z == -np.inf)):
            raise Inference(data, cases.evidence(row := int(impossible[0])), method).impossible(row)
        return scores.marginals.T.copy()

    def predict(self, X: TableLike | ArrayLike) -> NDArray[np.generic]:
        """Find each row's most probable class.

        Parameters
        ----------
        X : table or array of shape (rows, features)
            The features. None and NaN are missing.

        Returns
        -------
        numpy.ndarray of shape (rows,)
            The classes.

        Raises
        ------
        ValueError
            If the features are not those of training.

        Examples
        --------
        >>> import sepset
        >>> sepset.BayesNetClassifier().fit([["grey"], ["blue"]], ["rain", "dry"]).predict([["grey"]]).tolist()
        ['rain']
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def score(self, X: TableLike | ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the share of rows that `predict` gets right.

        Parameters
        ----------
        X : table or array of shape (rows, features)
            The features. None and NaN are missing.
        y : array of shape (rows,)
            Each row's class.
        sample_weight : array of shape (rows,), optional
            Each row's count.

        Returns
        -------
        float
            From 0 to 1.

        Examples
        --------
        >>> import sepset
        >>> classifier = sepset.BayesNetClassifier().fit([["grey"], ["blue"]], ["rain", "dry"])
        >>> classifier.score([["grey"], ["grey"]], ["rain", "dry"])
        0.5
        """
        check_same_rows(X, y, "y")
        check_same_rows(X, sample_weight, "sample_weight")
        return float(super().score(X, y, sample_weight))
