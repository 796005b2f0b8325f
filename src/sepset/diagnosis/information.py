"""What observing each variable is expected to tell about a target."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import pandas as pd

from sepset.diagnosis.findings import checked
from sepset.engines.estimate import Accuracy
from sepset.errors import InputError, TooExpensive
from sepset.model.arrays import Floats
from sepset.model.labels import one_or_many
from sepset.query.options import check_positive, positions
from sepset.query.posterior import Posterior
from sepset.query.results import marked
from sepset.runtime.progress import report

_MOST_SINGLY = 500


def next_tests(posterior: Posterior, variable: Any, costs: Any = None, *, candidates: Any = None) -> pd.DataFrame:
    """The unobserved variables, by the `bits` that each is expected to tell about the target; best first.

    costs: a mapping from variables to positive costs, which are otherwise 1. The order is by `bits_per_cost`.
    candidates: the variables to consider; by default, all.
    """
    model, evidence = checked(posterior).model, posterior._evidence
    target, prices = model._names.variable(variable), np.ones(len(model._names))
    if costs is not None and not hasattr(costs, "items"):
        raise InputError(f"costs must map variables to numbers, not {costs!r:.80}")
    for name, cost in () if costs is None else costs.items():
        prices[model._names.variable(name)] = check_positive(cost, f"the cost of {name!r}")
    listed = range(len(prices)) if candidates is None else positions(model, one_or_many(candidates), "the candidates")
    asked = [v for v in listed if v != target and v not in evidence.hard]
    runs = [posterior]
    try:
        bits = _bits(runs, target, None if candidates is None else asked)[asked]
    except TooExpensive as error:
        if len(asked) > _MOST_SINGLY:
            raise TooExpensive(
                f"name at most {_MOST_SINGLY} candidates, since for all of them at once {error}"
            ) from None
        bits = np.empty(len(asked))
        for i, v in enumerate(asked):  # Unobserved effects tangle their causes only if they are asked about together.
            bits[i] = _bits(runs, target, [v])[v]
            report("comparing", i / len(asked))
    table = np.stack((bits, prices[asked], bits / prices[asked]), axis=1)
    order = np.argsort(-table[:, 2], kind="stable")
    index = pd.Index([model.variables[asked[i]] for i in order.tolist()], name="variable", dtype=object)
    frame = pd.DataFrame(table[order], index, ["bits", "cost", "bits_per_cost"])
    return marked(frame, all(run._accuracy is Accuracy.EXACT for run in runs))


def _bits(runs: list[Posterior], target: int, asked: list[int] | None) -> Floats:
    """Mutual information: the mean, over the target's states, of how far each state moves a variable's marginal.

    `runs` begins with the posterior, and gains those given each state.
    """
    posterior = runs[0]
    model, evidence, first = posterior.model, posterior._evidence, posterior.model._first_state
    chances = posterior._answer(asked and [target])[first[target] : first[target + 1]]
    states = np.flatnonzero(chances).tolist()
    runs += [Posterior(model, evidence._replace(hard=evidence.hard | {target: s}), posterior._method) for s in states]
    given = np.array([run._answer(asked) for run in runs[-len(states) :]])
    joint = chances[states, None] * given
    ratios = np.divide(given, joint.sum(axis=0), out=np.ones_like(given), where=joint > 0)
    return np.maximum(np.add.reduceat((joint * np.log(ratios)).sum(axis=0), first[:-1]) / math.log(2), 0)
