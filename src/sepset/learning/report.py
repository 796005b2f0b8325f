"""The result of cross-validation: its figures and curves."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset import display
from sepset.errors import counted
from sepset.model.arrays import Floats, Ints, log_of
from sepset.model.bayesnet import BayesNet
from sepset.typing import Label

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd

_BINS = 10


class Validation(display.Displayed):
    """How well a network predicts rows that it has not seen, which `cross_validate` returns.

    Every figure is over all the folds' predictions together, and counts each row by its weight.

    Attributes
    ----------
    model : BayesNet
        Learned from all the rows, in the way that the figures are for.
    target : str or int
        The variable that was predicted.

    Examples
    --------
    >>> import sepset
    >>> cases = sepset.infer(sepset.example("sprinkler")).sample(1000, seed=0)
    >>> report = sepset.cross_validate(cases, "R", folds=5)
    >>> report.accuracy > report.baseline_accuracy, report.auc > 0.9
    (True, True)
    """

    def __init__(
        self,
        model: BayesNet,
        target: Label,
        index: Any,
        classes: Ints,
        weights: Floats,
        folds: Ints,
        probabilities: Floats,
        learned: Sequence[BayesNet],
    ) -> None:
        """`learned` are the folds' networks, if each found its own graph."""
        self.model, self.target, self._index, self._folds, self._probabilities = (
            model,
            target,
            index,
            folds,
            probabilities,
        )
        self._links = Counter(frozenset((a, b)) for net in learned for b, own in net.parents.items() for a in own)
        self._n_learned, self._labels = len(learned), model.states[target]
        self._counted = (classes >= 0) & (weights > 0)
        self._classes, self._weights = classes[self._counted].astype(np.int64), weights[self._counted]
        self._shares = probabilities[self._counted]
        # Probabilities that differ by rounding alone are ties, as in `predict`.
        self._chosen = (self._shares >= self._shares.max(axis=1, keepdims=True) * (1 - 1e-12)).argmax(axis=1)
        self._losses = -log_of(self._shares[np.arange(len(self._classes)), self._classes])
        self._totals = np.bincount(self._classes, self._weights, len(self._labels))

    def __repr__(self) -> str:
        figures = f"accuracy {self.accuracy:.3f}, log loss {self.log_loss:.3f}, AUC {self.auc:.3f}"
        return f"<Validation of {self.target!r} in {counted(int(self._folds.max()) + 1, 'fold')}: {figures}>"

    @property
    def n_rows(self) -> int:
        """The number of rows that show the target, and so count in the figures."""
        return len(self._classes)

    @property
    def accuracy(self) -> float:
        """The share of the rows whose likeliest state is the true one."""
        return float(np.average(self._chosen == self._classes, weights=self._weights))

    @property
    def log_loss(self) -> float:
        """The mean of minus the natural log of the true state's probability. Lower is better."""
        return float(np.average(self._losses, weights=self._weights))

    @property
    def baseline_accuracy(self) -> float:
        """The accuracy of always naming the commonest state."""
        return float(self._totals.max() / self._totals.sum())

    @property
    def baseline_log_loss(self) -> float:
        """The log loss of always giving each state its share of the rows."""
        shares = self._totals[self._totals > 0] / self._totals.sum()
        return float(-shares @ np.log(shares))

    @cached_property
    def _curves(self) -> dict[int, tuple[Floats, Floats, Floats]]:
        """For each state that has a curve: thresholds, and the rates of false and true positives."""
        states = np.flatnonzero(self._totals).tolist()
        if len(self._labels) == 2:
            states = self.model.data.states[self.model.data.names.exact[self.target]].matches(True)[:1] or [1]
        curves = {}
        for state in states:
            # Rows with the same findings may differ in their last digits, which must not rank them.
            scores, which = np.unique(-_rounded(self._shares[:, state]), return_inverse=True)
            sums = (np.bincount(which, self._weights * ((self._classes == state) == hit)).cumsum() for hit in (0, 1))
            false, true = (np.append(0, each / each[-1]) for each in sums)
            curves[state] = np.append(np.inf, -scores), false, true
        return curves

    @property
    def aucs(self) -> dict[Label, float]:
        """The area under each curve of `roc`."""
        return {self._labels[state]: float(np.trapezoid(y, x)) for state, (_, x, y) in self._curves.items()}

    @property
    def auc(self) -> float:
        """The area under the ROC curve. With more than two states, the mean of each one's against the rest."""
        return float(np.mean(list(self.aucs.values())))

    @property
    def roc(self) -> pd.DataFrame:
        """The curves' points: state, threshold, false_positive_rate and true_positive_rate. Two states have one."""
        names = "threshold", "false_positive_rate", "true_positive_rate"
        return self._stacked({state: dict(zip(names, curve)) for state, curve in self._curves.items()})

    @property
    def calibration(self) -> pd.DataFrame:
        """For those states, in tenths of probability: the mean `predicted`, the share `observed`, and the `count`."""
        parts = {}
        for state in self._curves:
            shares = self._shares[:, state]
            bins = np.minimum(_rounded(shares) * _BINS, _BINS - 1).astype(np.int64)
            count, predicted, observed = (
                np.bincount(bins, self._weights * x) for x in (1, shares, self._classes == state)
            )
            used = count > 0
            parts[state] = {"predicted": predicted[used] / count[used], "observed": observed[used] / count[used]}
            parts[state]["count"] = self._whole(count[used])
        return self._stacked(parts)

    def _stacked(self, parts: dict[int, dict[str, Floats]]) -> pd.DataFrame:
        import pandas as pd

        frames = (pd.DataFrame({"state": self._labels[state], **own}) for state, own in parts.items())
        return pd.concat(frames, ignore_index=True)

    def _whole(self, counts: Floats) -> Any:
        return counts if (self._weights % 1).any() else np.rint(counts).astype(np.int64)

    @property
    def confusion(self) -> pd.DataFrame:
        """The counts, with a row for each actual state and a column for each predicted one."""
        import pandas as pd

        k = len(self._labels)
        counts = self._whole(np.bincount(self._classes * k + self._chosen, self._weights, k * k).reshape(k, k))
        return pd.DataFrame(counts, *(pd.Index(self._labels, name=name) for name in ("actual", "predicted")))

    @property
    def predictions(self) -> pd.DataFrame:
        """Each row's probabilities, from the network that did not see it, in the columns of `predict_proba`."""
        import pandas as pd

        return pd.DataFrame(
            self._probabilities, self._index, [f"{self.target}={label}" for label in self._labels], copy=True
        )

    @property
    def folds(self) -> pd.Series:
        """The fold that each row was in."""
        import pandas as pd

        return pd.Series(self._folds, self._index, name="fold", copy=True)

    @property
    def by_fold(self) -> pd.DataFrame:
        """Each fold's own accuracy and log_loss, whose spread shows how far to trust the figures."""
        import pandas as pd

        folds, figures = (
            self._folds[self._counted],
            {"accuracy": self._chosen == self._classes, "log_loss": self._losses},
        )
        used = np.flatnonzero(totals := np.bincount(folds, self._weights))
        means = {name: np.bincount(folds, self._weights * own)[used] / totals[used] for name, own in figures.items()}
        return pd.DataFrame(means, pd.Index(used, name="fold"))

    @property
    def graph(self) -> nx.DiGraph:
        """That of `model`. If it was learned, each arc's "strength" is the share of the folds that linked its ends."""
        graph = self.model.to_networkx()
        for a, b, attributes in graph.edges(data=True) if self._n_learned else ():
            attributes["strength"] = self._links[frozenset((a, b))] / self._n_learned
        return graph

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Give one page with the figures, the confusion matrix, the curves and the graph. It needs no network.

        Parameters
        ----------
        path : str or path, optional
            Where to save it. Its name must end in ".html".

        Returns
        -------
        str
            The page.

        Examples
        --------
        >>> import sepset
        >>> cases = sepset.infer(sepset.example("sprinkler")).sample(200, seed=0)
        >>> "Calibration" in sepset.cross_validate(cases, "R", folds=2).to_html("report.html")
        True
        """
        return display.validation_page(self, path)


def _rounded(shares: Floats) -> Floats:
    """To twelve digits, however small."""
    digits, exponents = np.frexp(shares)
    rounded: Floats = np.ldexp(digits.round(12), exponents)
    return rounded
