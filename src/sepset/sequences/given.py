"""The tables that a user gives a hidden Markov model: checked, and put in the order of its states."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.labelled import Labelled, read_by_state, read_table
from sepset.model.labels import Labels, numbered
from sepset.model.nodes.cpt import CPT
from sepset.sequences.baum_welch import Tables
from sepset.sequences.emissions import Gaussians, Symbols

# hmmlearn's names for them, which would otherwise be set and never read.
FOREIGN = {"startprob_": "start_", "transmat_": "transition_", "emissionprob_": "emission_", "covars_": "variances_"}


def states_in(*tables: Any) -> Labels | None:
    """The states that the first labelled table has along its first axis."""
    return next(filter(None, (read_table(table, "a table").states_along(0) for table in tables)), None)


def probabilities(name: str, table: Any, states: Labels) -> Floats:
    """Checks what a user gave as an HMM's `start_` or `transition_`."""
    axes = 1 + (name == "transition_")
    values = read_by_state(table, name, states, axes)[0]
    if values.shape != (len(states),) * axes:
        raise InputError(f"{name} has shape {values.shape}, but there are {len(states)} states")
    return CPT(name, values, ["state"] * (axes - 1)).table


def by_state(name: str, table: Any, states: Labels, columns: Labels | None) -> tuple[Floats, Labels | None]:
    """`emission_`, `means_` or `variances_`, with a row for each state; and the labels of its columns, if any."""
    given: Labelled = read_table(table, name)
    if given.values.ndim == 2 and given.axes:
        columns = columns or given.states_along(1)
    values = given.aligned([states, columns], ["state", "symbol" if name == "emission_" else "column"], name)
    values = values[:, None] if values.ndim == 1 and name != "emission_" else values
    if values.ndim != 2 or len(values) != len(states) or not values.size:
        raise InputError(f"{name} has shape {values.shape}; it needs a row for each of the {len(states)} states")
    if name == "emission_":
        return CPT(name, values, ["state"]).table, columns or numbered(values.shape[1])
    if not np.isfinite(values).all() or (name == "variances_" and values.min() <= 0):
        raise InputError("means and variances must be finite, and the variances positive")
    return values, columns


def emitter_of(tables: dict[str, Any]) -> Symbols | Gaussians | None:
    """The emission model of the tables that were set, or None while one of them is lacking."""
    if "symbols_" in tables and ("means_" in tables or "variances_" in tables):
        raise InputError("an HMM has either emission_ and symbols_, or means_ and variances_")
    if "emission_" in tables:
        if len(tables["symbols_"]) != (width := tables["emission_"].shape[1]):
            raise InputError(f"there are {len(tables['symbols_'])} symbols, but the emission table has {width} columns")
        return Symbols(Labels(tables["symbols_"]), tables["emission_"])
    if "means_" in tables and "variances_" in tables:
        if tables["means_"].shape != tables["variances_"].shape:
            raise InputError("means and variances must both be (states, dimensions)")
        return Gaussians(tables["means_"], tables["variances_"])
    return None


def check_zeros(tables: Tables, given: dict[str, Any]) -> None:
    for name, table in (("start_", tables.start), ("transition_", tables.transition), ("emission_", tables.emitter[1])):
        if name in given and table[given[name] == 0].any():
            raise InputError(f"the labels show something that is zero in {name}, and warm_start keeps zeros")
