"""The cross-fitted, doubly robust estimate of an average effect (Chernozhukov and others, 2018)."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from sepset.causal.design import Design, design
from sepset.causal.learners import Models, learn
from sepset.causal.overlap import check_chances, check_strata
from sepset.causal.study import Study
from sepset.errors import InputError, TooExpensive, counted
from sepset.model.arrays import Flags, Floats, Ints
from sepset.runtime.progress import progress, report
from sepset.runtime.threads import blas_threads, each

_FEWEST = 10  # rows in an arm
_MANY_ROWS, _MOST_ROWS = 20_000, 20_000_000


class Options(NamedTuple):
    level: float
    models: Models | None
    folds: int | None
    rng: np.random.Generator
    threads: int


class _Task(NamedTuple):
    """Something to predict in every row, by models that have not seen that row."""

    model: Any
    rows: Design
    target: Floats
    known: Flags  # the rows to learn from
    binary: bool
    settings: tuple[float, ...] = ()  # If there are any, it predicts with the last linear term set to each.


class _Folds:
    def __init__(self, kinds: Ints, weights: Floats, options: Options) -> None:
        """Each fold gets its share of each kind of row."""
        n, self._weights, self._threads = len(kinds), weights, options.threads
        self._count = options.folds or (5 if n < _MANY_ROWS else 2)
        if self._count > n:
            raise InputError(f"folds is {self._count:,}, and there are only {n:,} rows to learn from")
        self._fold, self._seed = np.empty(n, np.int64), int(options.rng.integers(2**31))
        self._fold[np.lexsort((options.rng.permutation(n), kinds))] = np.arange(n) % self._count

    def predict(self, *tasks: _Task) -> list[Floats]:
        """A row of predictions for each task, or for each of its settings."""
        from threadpoolctl import ThreadpoolController

        found = [np.empty((len(task.settings) or 1, len(self._fold))) for task in tasks]
        jobs = [(task, out, self._fold == k) for task, out in zip(tasks, found) for k in range(self._count)]
        openmp, done = ThreadpoolController().select(user_api="openmp"), []

        def work(job: tuple[_Task, Floats, Flags]) -> None:
            task, out, held = job
            seen, other = task.known & ~held, task.rows.taken(held)
            # One thread for each model keeps its sums in one order. OpenMP's limit is each thread's own.
            with openmp.limit(limits=1):
                rows, target, weights = task.rows.taken(seen), task.target[seen], self._weights[seen]
                predictor = learn(task.model, rows, target, weights, task.binary, self._seed)
                for row, setting in zip(out, task.settings or [None]):
                    if setting is not None:
                        other.linear[-1] = setting
                    row[held] = predictor(other)
            done.append(job)
            if len(self._fold) >= _MANY_ROWS:
                report("fitting", len(done) / len(jobs))

        each(work, jobs, self._threads)
        return [row for out in found for row in out]


def _calibrated(chances: Floats, members: Flags, weights: Floats) -> Floats:
    """By Platt's scaling. A model that is too sure of itself would give wild weights, or seem to show poor overlap."""
    from scipy.special import logit
    from sklearn.linear_model import LogisticRegression

    slight = min(members.mean(), 1 - members.mean()) / 500
    scores = logit(chances.clip(slight, 1 - slight))[:, None]
    model = LogisticRegression(solver="newton-cholesky").fit(scores, members, sample_weight=weights / weights.mean())
    # With nothing to learn, a fold's chances are low just where its members are many, and the slope is negative.
    if model.coef_[0, 0] <= 0:
        return np.full(len(members), np.average(members, weights=weights))
    return np.asarray(model.predict_proba(scores)[:, 1])


def _bounded(chances: Floats, members: Flags) -> Floats:
    """No row may weigh too much, by a bound that falls as rows are added (Gruber and others, 2022)."""
    n = len(members)
    return np.clip(chances, min(10 / (math.sqrt(n) * math.log(n)), 0.1) * members.mean(), 1)


def _taken(study: Study, rows: Ints | Flags) -> Study:
    return study._replace(data=study.data.taken(rows), outcome=study.outcome[rows])


def _one_row_each(study: Study) -> Study:
    """A row that stands for many must not fall into one fold."""
    weights = study.data.weights
    if (weights != weights.round()).any():
        raise InputError("weights are counts of rows, and for the doubly robust estimate they must be whole numbers")
    if weights.sum() > _MOST_ROWS:
        raise TooExpensive(f"the models would learn from {weights.sum():,.0f} rows, and the limit is {_MOST_ROWS:,}")
    study = _taken(study, np.repeat(np.arange(len(weights)), weights.astype(np.int64)))
    return study._replace(data=study.data._replace(weights=np.ones(len(study.outcome))))


def _check_enough(members: Flags, kind: str) -> None:
    if (count := int(members.sum())) < _FEWEST:
        raise InputError(f"poor overlap: there are {counted(count, 'row')} with {kind}, and the models need {_FEWEST}")


class DoublyRobust:
    """Gives each row a score whose mean is the effect, if the model of either the outcome or the treatment is right."""

    def __init__(self, study: Study, adjusted: list[int], options: Options) -> None:
        self._study, self._adjusted, self._options = _one_row_each(study), adjusted, options
        self.assumptions = tuple[str, ...]()
        self._skews = [0.0, 0.0]  # for each arm: how far its rate is below a half, over its effective rows
        self._fewest = self._terms = 0  # rows in an arm, and linear terms in a model

    def estimate(self) -> tuple[float, float, float]:
        """The effect, and the ends of its interval."""
        # This loads BLAS and OpenMP, whose threads can only be limited once they are loaded.
        import sklearn.ensemble  # noqa: F401
        from scipy.special import stdtrit

        study, treatments = self._study, list(self._study.arms[0])
        scale = 1.0
        # A model of the user's was chosen for the outcome's own units.
        if not study.binary and (self._options.models or Models()).outcome is None:
            scale = float(np.nanstd(study.outcome)) or 1.0
            study = study._replace(outcome=(study.outcome - np.nanmean(study.outcome)) / scale)
        with_treatment = partial(self._across_gaps, treatments, self._scores)
        with blas_threads(1), progress():
            scores = self._across_gaps(self._adjusted, with_treatment, study, study.data.weights) * scale

        value, error = float(scores.mean()), float(scores.std(ddof=1)) / math.sqrt(len(scores))
        # The product of the two models' errors adds a variance that the scores do not show, unless rows are many.
        error *= math.sqrt(1 + self._terms / (2 * self._fewest))
        t = float(stdtrit(self._fewest - 1, (1 + self._options.level) / 2))
        # As in Wilson's interval, few events leave more room on the side away from none.
        treated, control = (t * t / 2 * skew for skew in self._skews)
        down, up = max(0, -treated, control), max(0, treated, -control)
        low, high = value - down - math.hypot(t * error, down), value + up + math.hypot(t * error, up)
        if study.binary:
            value, low, high = np.clip([value, low, high], -1, 1).tolist()
        return value, low, high

    def _across_gaps(
        self, columns: list[int], inner: Callable[[Study, Floats], Floats], study: Study, weights: Floats
    ) -> Floats:
        """Scores for all the rows, from those that `inner` gives to the ones with no gap in these columns.

        Those are weighted by the inverse of their chance of having none, and a regression of their scores on the other
        columns speaks for the rest (Robins, Rotnitzky and Zhao, 1994).
        """
        if not (gappy := study.gappy(columns)):
            return inner(study, weights)
        data, causes = study.data, [i for i in range(len(study.axes)) if i not in gappy]
        whole, kind = (data.codes[gappy] >= 0).all(axis=0), f"a value for each of {study.listed(gappy)}"
        _check_enough(whole, kind)
        self.assumptions += check_strata(data, causes, whole, kind)
        rows, folds = design(data, causes), _Folds(whole.astype(np.int64), weights, self._options)
        (chances,) = folds.predict(_Task(None, rows, whole.astype(float), np.ones_like(whole), True))
        chances = _calibrated(chances, whole, weights)
        self.assumptions += (self._study.at_random(gappy, causes), *check_chances(data, causes, whole, chances, kind))
        chances, scores = _bounded(chances, whole), np.zeros(len(whole))
        scores[whole] = inner(_taken(study, whole), (weights / chances)[whole])
        scale = scores.std() or 1.0
        expected = scale * folds.predict(_Task(None, rows, scores / scale, whole, False))[0]
        return np.asarray(expected + whole * (scores - expected) / chances)

    def _scores(self, study: Study, weights: Floats) -> Floats:
        """Only the outcome may have gaps here. A row with one is in neither arm."""
        data, columns, seen = study.data, self._adjusted, ~np.isnan(study.outcome)
        arms = [study.arm(which) for which in range(2)]
        kinds = [study.arm_name(which) for which in range(2)]
        for members, kind in zip(arms, kinds):
            self.assumptions += check_strata(data, columns, members, kind)
            _check_enough(members, kind)
        if not seen.all():
            self.assumptions += (self._study.at_random([0], range(1, len(study.axes))),)

        outcome = np.nan_to_num(study.outcome)
        tasks = list(self._tasks(study, outcome, arms))
        found = _Folds(arms[0] + 2 * arms[1], weights, self._options).predict(*tasks)
        if not np.isfinite(found).all():
            raise InputError("the model predicted numbers that are not finite")

        scores = []
        found[2:] = [_calibrated(chances, members, weights) for chances, members in zip(found[2:], arms)]
        for which, (members, means, chances) in enumerate(zip(arms, found, [*found[2:], 1 - found[2]])):
            self.assumptions += check_chances(data, columns, members, chances, kinds[which])
            inverse = members / _bounded(chances, members)
            scores.append(means + inverse * (outcome - means))
            if study.binary:
                rate, shares = np.average(outcome, weights=inverse * weights), inverse * weights
                self._skews[which] = (1 - 2 * rate) * np.sum(shares**2) / shares.sum() ** 2
        self._fewest, self._terms = min(int(members.sum()) for members in arms), len(tasks[-1].rows.linear)
        return np.asarray(scores[0] - scores[1])

    def _tasks(self, study: Study, outcome: Floats, arms: list[Flags]) -> Iterator[_Task]:
        """For the outcome in each arm, and then the chance of each arm; of the first alone if they hold every row."""
        models, either = self._options.models or Models(), arms[0] | arms[1]
        rows = cache(partial(design, study.data, self._adjusted))
        if (own := models.treatment if models.shared and study.binary else models.outcome) is None:
            # One model for both arms learns what they share from all the rows.
            both = rows(True).beside(np.where(arms[0], 0.5, -0.5))
            yield _Task(None, both, outcome, either, study.binary, (0.5, -0.5))
        else:
            yield from (_Task(own, rows(False), outcome, members, study.binary) for members in arms)
        for members in arms[: 1 if either.all() else 2]:
            everyone = np.ones_like(members)
            yield _Task(models.treatment, rows(models.treatment is None), members.astype(float), everyone, True)
