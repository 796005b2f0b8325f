"""The models of the outcome and of the treatment: the user's, or one that grows as the rows allow."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from sepset.causal.adaptive import Adaptive
from sepset.causal.design import Design
from sepset.errors import InputError
from sepset.model.arrays import Floats

type Predictor = Callable[[Design], Floats]


class Models(NamedTuple):
    """None stands for the default."""

    outcome: Any = None
    treatment: Any = None
    shared: bool = False  # The treatment's classifier is also for an outcome of two states.


def chosen_models(model: Any) -> Models | None:
    if model is None:
        return None
    from sklearn.base import is_classifier, is_regressor

    paired = isinstance(model, tuple | list) and len(model) == 2
    for each in model if paired else [model]:
        usable = hasattr(each, "__sklearn_tags__") and not isinstance(each, type)
        if each is not None and not (usable and (is_classifier(each) or is_regressor(each))):
            raise InputError(
                f"model must be a scikit-learn regressor or classifier, such as LinearRegression(), not {each!r:.80}"
            )
        if each is not None and is_classifier(each) and not hasattr(each, "predict_proba"):
            raise InputError(f"the classifier {each!r:.80} has no predict_proba, so it gives no probabilities")
    if not paired:
        return Models(None, model, True) if is_classifier(model) else Models(model)
    if model[1] is not None and not is_classifier(model[1]):
        raise InputError(f"the second model is the treatment's, and must be a classifier, not {model[1]!r:.80}")
    return Models(*model)


def learn(model: Any, rows: Design, target: Floats, weights: Floats, binary: bool, seed: int) -> Predictor:
    """Gives the target's mean in other rows, which for a `binary` one is the chance of 1."""
    if not len(rows.linear) or target.min() == target.max():
        mean = np.average(target, weights=weights)
        return lambda other: np.full(other.linear.shape[1], mean)
    if model is None:
        return Adaptive(rows, target, weights, binary, seed)
    return _users(model, rows, target, weights, binary, seed)


def _users(model: Any, rows: Design, target: Floats, weights: Floats, binary: bool, seed: int) -> Predictor:
    from sklearn.base import clone, is_classifier
    from sklearn.utils.validation import has_fit_parameter

    if (classifying := is_classifier(model)) and not binary:
        raise InputError(f"the outcome is a number, so its model must be a regressor, not {model!r:.80}")
    model, matrix, options = clone(model), rows.linear.T, {}
    unseeded = [key for key, value in model.get_params().items() if key.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, seed))
    if weights.min() < weights.max():
        if has_fit_parameter(model, "sample_weight"):
            options["sample_weight"] = weights
        else:
            drawn = np.random.default_rng(seed).choice(len(target), len(target), p=weights / weights.sum())
            matrix, target = matrix[drawn], target[drawn]
    try:
        model.fit(matrix, target, **options)
    except (ValueError, TypeError) as error:
        raise InputError(f"the model {model!r:.80} failed on a fold's matrix of numbers: {error}") from error
    if classifying:
        return lambda other: model.predict_proba(other.linear.T)[:, -1]
    return lambda other: np.ravel(model.predict(other.linear.T))
