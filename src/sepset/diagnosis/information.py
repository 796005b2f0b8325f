"""What observing each variable is expected to tell about a target."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from sepset.engines.estimate import Accuracy
from sepset.errors import InputError, TooExpensive
from sepset.model.arrays import Floats
from sepset.model.labels import one_or_many
from sepset.options import check_positive
from sepset.query.inference import Inference
from sepset.query.posterior import Posterior, inference_of
from sepset.query.results import marked
from sepset.runtime.progress import report
from sepset.typing import Label, Names

_MOST_SINGLY = 500


def next_tests(
    posterior: Posterior, variable: Label, costs: Mapping[Any, float] | None = None, *, candidates: Names | None = None
) -> pd.DataFrame:
    """Rank the unobserved variables by how much each is expected to tell about a target.

    Parameters
    ----------
    posterior : Posterior
        As `infer` gives it.
    variable : str or int
        The target.
    costs : mapping, optional
        From variables to positive costs, which are otherwise 1.
    candidates : list, optional
        The variables to consider; by default, all.

    Returns
    -------
    pandas.DataFrame
        A row for each, with its mutual information in `bits`, its `cost` and `bits_per_cost`; best first by the last.

    Raises
    ------
    ImpossibleEvidence
        If the evidence has probability zero.
    TooExpensive
        If the model is too wide to compare so many candidates.

    Examples
    --------
    >>> import sepset
    >>> posterior = sepset.infer(sepset.example("asia"), {"smoke": "yes"})
    >>> sepset.next_tests(posterior, "lung", candidates=["dysp", "xray"])["bits"].round(2).to_dict()
    {'xray': 0.31, 'dysp': 0.03}
    """
    inference = inference_of(posterior)
    model, evidence = inference.model, inference.evidence
    target, prices = model.names.variable(variable), np.ones(len(model.names))
    if costs is not None and not hasattr(costs, "items"):
        raise InputError(f"costs must map variables to numbers, not {costs!r:.80}")
    for name, cost in () if costs is None else costs.items():
        prices[model.names.variable(name)] = check_positive(cost, f"the cost of {name!r}")
    listed = range(len(prices)) if candidates is None else model.positions(one_or_many(candidates), "the candidates")
    asked = [v for v in listed if v != target and v not in evidence.hard]
    runs = [inference]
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
    return marked(frame, all(run.accuracy is Accuracy.EXACT for run in runs))


def _bits(runs: list[Inference], target: int, asked: list[int] | None) -> Floats:
    """Mutual information: the mean, over the target's states, of how far each state moves a variable's marginal.

    `runs` begins with the posterior, and gains those given each state.
    """
    inference = runs[0]
    model, evidence, first = inference.model, inference.evidence, inference.model.first_state
    chances = inference.marginals(asked and [target])[first[target] : first[target + 1]]
    states = np.flatnonzero(chances).tolist()
    runs += [Inference(model, evidence._replace(hard=evidence.hard | {target: s}), inference.method) for s in states]
    given = np.array([run.marginals(asked) for run in runs[-len(states) :]])
    joint = chances[states, None] * given
    ratios = np.divide(given, joint.sum(axis=0), out=np.ones_like(given), where=joint > 0)
    return np.maximum(np.add.reduceat((joint * np.log(ratios)).sum(axis=0), first[:-1]) / math.log(2), 0)
