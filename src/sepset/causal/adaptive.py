"""The default model of an outcome or a treatment, which grows as the rows allow."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from sepset.causal.design import FAR, Design
from sepset.model.arrays import Floats

_ROUNDS, _CANDIDATES = 5, 16
_ROWS_TO_BOOST, _MOST_SEARCHED = 5000, 10_000


class _Curve(NamedTuple):
    position: int


class _Product(NamedTuple):
    term: int
    linear: int


class _Side(NamedTuple):
    """The rows in which a linear term, plus `sign` times another, is above an edge or not."""

    first: int
    second: int
    sign: int
    edge: float = 0.0
    above: bool = True

    def along(self, linear: Floats) -> Floats:
        return np.asarray(linear[self.first] + self.sign * linear[self.second] if self.sign else linear[self.first])


class _Rule(NamedTuple):
    sides: tuple[_Side, ...]


type _Term = _Curve | _Product | _Rule


def _made(rows: Design, terms: Floats, wanted: list[_Term]) -> Floats:
    made = np.ones((len(wanted), terms.shape[1]))
    for out, term in zip(made, wanted):
        match term:
            case _Curve(position):
                out[:] = rows.curved[position]
            case _Product(first, second):
                out[:] = terms[first].clip(-FAR, FAR) * terms[second].clip(-FAR, FAR)
            case _Rule(sides):
                for side in sides:
                    out *= (side.along(rows.linear) > side.edge) == side.above
    return made


class Adaptive:
    """A linear or logistic regression that takes on curves, products and rules while they help, as MARS and RuleFit do.

    With enough rows, boosted trees then learn what it has missed, if held-out rows show that there is anything.
    """

    def __init__(self, rows: Design, target: Floats, weights: Floats, binary: bool, seed: int) -> None:
        from sklearn.linear_model import LogisticRegression, Ridge

        self._binary, self._seed, self._trees, self._step = binary, seed, None, 1.0
        self._rounds: list[tuple[list[_Term], Floats, Floats, Floats]] = []
        self._axes = [_Side(i, i, 0) for i in range(len(rows.linear))]
        self._model = LogisticRegression(solver="newton-cholesky", tol=1e-3) if binary else Ridge(1e-3)
        terms, weights = rows.linear, weights / weights.mean()
        uneven = weights if weights.min() < weights.max() else None
        for turn in range(_ROUNDS + 1):
            self._model.fit(terms.T, target, sample_weight=uneven)
            fitted = self._mean(self._score(terms))
            variances = np.maximum(fitted * (1 - fitted), 1e-4) if binary else np.ones(len(target))
            residuals = target - fitted
            if turn == _ROUNDS or not (chosen := self._choose(rows, terms, residuals, weights, variances)):
                break
            new = _made(rows, terms, chosen)
            means, sds = new.mean(axis=1, keepdims=True), new.std(axis=1, keepdims=True)
            new = (new - means) / sds
            # A term that rests on a few outlying rows says nothing of rows far beyond them.
            self._rounds.append((chosen, means, sds, 1.5 * np.abs(new).max(axis=1, keepdims=True)))
            terms = np.vstack([terms, new])
            # Where two columns interact, an edge may run across both.
            pairs = [
                term for term in chosen if isinstance(term, _Product) and term.linear < term.term < len(rows.linear)
            ]
            self._axes += [_Side(*pair, sign) for pair in pairs[:3] for sign in (1, -1)]
        if len(target) >= _ROWS_TO_BOOST:
            self._trees, self._step = self._boosted(rows, residuals, uneven), 1 / variances.mean()

    def __call__(self, rows: Design) -> Floats:
        terms = rows.linear
        for chosen, means, sds, limits in self._rounds:
            terms = np.vstack([terms, ((_made(rows, terms, chosen) - means) / sds).clip(-limits, limits)])
        missed = 0 if self._trees is None else self._step * self._trees.predict(self._for_trees(rows.linear))
        return self._mean(self._score(terms) + missed)

    def _score(self, terms: Floats) -> Floats:
        return np.asarray(np.ravel(self._model.coef_) @ terms + self._model.intercept_)

    def _mean(self, score: Floats) -> Floats:
        return (1 + np.tanh(score / 2)) / 2 if self._binary else score

    def _for_trees(self, linear: Floats) -> Any:
        return np.array([axis.along(linear) for axis in self._axes], np.float32).T

    def _rules(self, linear: Floats, residuals: Floats) -> list[_Term]:
        """The nodes of a small tree."""
        from sklearn.tree import DecisionTreeRegressor

        every = math.ceil(len(residuals) / _MOST_SEARCHED)
        model = DecisionTreeRegressor(max_depth=3, min_samples_leaf=10, random_state=self._seed)
        tree = model.fit(self._for_trees(linear[:, ::every]), residuals[::every]).tree_
        nodes = [(0, tuple[_Side, ...]())]
        for node, sides in nodes:
            if tree.children_left[node] >= 0:
                for child, above in ((tree.children_left[node], False), (tree.children_right[node], True)):
                    side = self._axes[tree.feature[node]]._replace(edge=tree.threshold[node], above=above)
                    nodes.append((child, (*sides, side)))
        # A deep node may have no need of its first condition.
        return [_Rule(sides[skip:]) for _, sides in nodes for skip in range(min(len(sides), 2))]

    def _choose(
        self, rows: Design, terms: Floats, residuals: Floats, weights: Floats, variances: Floats
    ) -> list[_Term]:
        """The new terms that pass a score test, at a level that allows for how many were tried."""
        pulls, spread, near, linear = weights * residuals, weights * variances, terms.clip(-FAR, FAR), len(rows.linear)
        squares = near * near
        products = np.tril(((near * pulls) @ near[:linear].T) ** 2 / ((squares * spread) @ squares[:linear].T + 1e-9))
        curves = (rows.curved @ pulls) ** 2
        found: list[_Term] = [_Curve(int(i)) for i in np.argsort(-curves)[: 2 * _CANDIDATES]]
        found += [_Product(*divmod(int(i), linear)) for i in np.argsort(-products, axis=None)[:_CANDIDATES]]
        found += self._rules(rows.linear, pulls)
        # The edges of a rule were chosen to fit, and unequal weights make the rows worth fewer.
        prices = np.full(len(found), 2 * math.log(np.count_nonzero(products) + len(curves) + 1) + 2)
        prices += [5 * len(term.sides) - 3 if isinstance(term, _Rule) else 0 for term in found]
        prices *= np.mean(weights**2)

        # What the present terms already explain of each candidate is taken out of it.
        matrix = np.vstack([np.ones(len(pulls)), terms, _made(rows, terms, found)])
        old, pull = len(terms) + 1, matrix @ pulls
        matrix *= np.sqrt(spread)
        gram = matrix @ matrix.T
        slopes = np.linalg.solve(gram[:old, :old] + 1e-6 * np.eye(old), gram[:old, old:])
        floor = 1e-4 * np.diag(gram)[old:] + 1e-6
        gram, pull = gram[old:, old:] - gram[old:, :old] @ slopes, pull[old:] - pull[:old] @ slopes

        chosen, left = list[_Term](), float(pulls @ residuals)
        while (freedom := len(pulls) - old - len(chosen)) > len(pulls) / 2 and left > 1e-9 * len(pulls):
            gains = np.where(np.diag(gram) > floor, pull**2 / np.maximum(np.diag(gram), floor), 0)
            profits = gains - prices * (1 if self._binary else left / freedom)
            if profits[best := int(profits.argmax())] <= 0:
                break
            chosen.append(found[best])
            along = gram[best] / gram[best, best]
            gram, pull, left = gram - np.outer(along, gram[best]), pull - along * pull[best], left - gains[best]
        return chosen

    def _boosted(self, rows: Design, residuals: Floats, weights: Floats | None) -> Any:
        from sklearn.ensemble import HistGradientBoostingRegressor

        trees = HistGradientBoostingRegressor(
            learning_rate=0.2,
            max_iter=200,
            max_leaf_nodes=16,
            early_stopping=True,
            validation_fraction=0.2,
            n_iter_no_change=4,
            tol=1e-4 * float(residuals.var()) + 1e-12,
            random_state=self._seed,
        ).fit(self._for_trees(rows.linear), residuals, sample_weight=weights)
        return trees if trees.validation_score_[-1] > trees.validation_score_[0] else None
