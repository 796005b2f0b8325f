"""Ranking the faults of a diagnostic model."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pandas as pd

from sepset.engines.estimate import Accuracy
from sepset.errors import InputError
from sepset.model.data import ModelData
from sepset.model.labels import one_or_many
from sepset.model.mistakes import CUT_GAUSSIANS
from sepset.model.notes import NO_NOTES
from sepset.query.posterior import Posterior, inference_of
from sepset.query.results import marked
from sepset.typing import Names

_SOUND = ("absent", "none", "normal", "ok")


def with_role(model: ModelData, role: str) -> list[int]:
    return sorted(v for v, notes in model.notes.items() if notes.role == role)


def chosen_faults(model: ModelData, names: Names | None, what: str) -> list[int]:
    found = with_role(model, "fault") if names is None else model.positions(one_or_many(names), what)
    if not found:
        raise InputError(f"name {what}" + ", since no variable of the model has the role 'fault'" * (names is None))
    return found


def diagnose(posterior: Posterior, faults: Names | Mapping[Any, Names] | None = None) -> pd.DataFrame:
    """Rank the faults by their probability under the findings.

    Parameters
    ----------
    posterior : Posterior
        As `infer` gives it.
    faults : list or mapping, optional
        The variables to rank; by default, those whose role is "fault". A mapping also gives each one's faulty states.
        Otherwise those are the `faults` of its notes, or the state that True matches, or all but one that is called
        absent, none, normal or ok.

    Returns
    -------
    pandas.DataFrame
        A row for each faulty state, likeliest first. The index is the variable, and the columns are its `state`, its
        `probability` and the variable's `title`.

    Raises
    ------
    InputError
        If there is no fault, or nothing says which of a variable's states are faulty.
    ImpossibleEvidence
        If the evidence has probability zero.

    Examples
    --------
    >>> import sepset
    >>> posterior = sepset.infer(sepset.example("asia"), {"xray": "yes", "smoke": "no"})
    >>> sepset.diagnose(posterior, ["tub", "lung", "bronc"])["probability"].round(3).to_dict()
    {'bronc': 0.3, 'tub': 0.148, 'lung': 0.142}
    """
    inference = inference_of(posterior)
    model = inference.model
    variables = chosen_faults(model, faults, "the faults")
    given = list(faults.values()) if isinstance(faults, Mapping) else [None] * len(variables)
    pairs = [(v, state) for v, labels in zip(variables, given) for state in _faulty_states(model, v, labels)]
    marginals = inference.marginals(variables)
    chances = {(v, state): float(marginals[model.first_state[v] + state]) for v, state in pairs}
    # Probabilities that differ by rounding alone keep the model's order.
    pairs = sorted(chances, key=lambda pair: -float(f"{chances[pair]:.12g}"))
    index = pd.Index([model.variables[v] for v, _ in pairs], name="variable", dtype=object)
    columns = {
        "state": pd.Series([model.states[v].labels[state] for v, state in pairs], index, object),
        "probability": [chances[pair] for pair in pairs],
        "title": pd.Series([model.notes.get(v, NO_NOTES).title for v, _ in pairs], index, object),
    }
    return marked(pd.DataFrame(columns, index), inference.accuracy is Accuracy.EXACT)


def _faulty_states(model: ModelData, v: int, given: Names | None) -> list[int]:
    name, states = model.variables[v], model.states[v]
    if v in model.gaussians:
        raise InputError(f"a fault must have states, and {name!r} is Gaussian; {CUT_GAUSSIANS}")
    if labels := list(model.notes.get(v, NO_NOTES).faults if given is None else one_or_many(given)):
        return [states.state(label, name) for label in labels]
    if len(present := states.matches(True)) == 1:
        return present
    if len(sound := [state for word in _SOUND for state in states.matches(word)]) == 1:
        return [state for state in range(len(states)) if state != sound[0]]
    raise InputError(
        f"any of the states {list(states.labels)} of {name!r} could be the fault: pass faults={{{name!r}: [...]}}"
    )
