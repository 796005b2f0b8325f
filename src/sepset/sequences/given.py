"""The tables that a user gives a hidden Markov model: checked, and put in the order of its states."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.labelled import read_by_state, read_table
from sepset.model.labels import Labels, numbered, one_or_many
from sepset.model.nodes.cpt import CPT
from sepset.sequences.emissions.base import Form

CHAIN = ("start_", "transition_")
EMITTED = ("emission_", "symbols_", "means_", "variances_", "covariances_", "rates_", "weights_")
# hmmlearn's names, which would otherwise be set and never read.
FOREIGN = {
    "startprob_": "start_",
    "transmat_": "transition_",
    "emissionprob_": "emission_",
    "covars_": "variances_ or covariances_",
    "lambdas_": "rates_",
    "monitor_": "history_, n_iter_ and converged_",
    "n_components": "n_states",
    "n_mix": "mixtures",
    "n_iter": "max_iter",
    "covariance_type": "covariance",
    "min_covar": "min_variance",
    "random_state": "seed",
    "params": "frozen, which names the tables that are not learned",
    "init_params": "warm_start",
    "get_stationary_distribution": "stationary_",
}
_LEAST_EIGENVALUE = 1e-14  # of a correlation matrix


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


def beliefs_of(belief: Any, states: Labels, n_sequences: int) -> Floats:
    """One row for all the sequences, or a row for each."""
    values = read_by_state(belief, "belief", states, 1)[0]
    if values.shape not in ((len(states),), (n_sequences, len(states))):
        raise InputError(
            f"belief has shape {values.shape}; it must be ({len(states)},), as the last row of what filter gives, or"
            f" ({n_sequences}, {len(states)}) with a row for each sequence"
        )
    return CPT("belief", np.atleast_2d(values), ["sequence"]).table if values.size else values


def distributions(name: str, table: Any, states: Labels, columns: Labels | None) -> tuple[Floats, Labels | None]:
    """`emission_` or `weights_`, with a row for each state; and the labels of its columns, if any."""
    given = read_table(table, name)
    if given.values.ndim != 2 or len(given.values) != len(states) or not given.values.size:
        raise InputError(f"{name} has shape {given.values.shape}; it needs a row for each of the {len(states)} states")
    columns = columns or given.states_along(1)
    values = given.aligned([states, columns], ["state", "symbol" if name == "emission_" else "component"], name)
    return CPT(name, values, ["state"]).table, columns


def measures(name: str, table: Any, form: Form, states: Labels, columns: Labels | None) -> tuple[Floats, Labels | None]:
    """Means, rates or spreads, with an axis for states, any for components, and the dimensions; and their labels."""
    given = read_table(table, name)
    outer = [("state", states)] + [("component", numbered(form.mixtures))] * (form.mixtures > 1)
    n_inner, whole = 1 + (name == "covariances_"), tuple(len(labels) for _, labels in outer)
    shared = name == "covariances_" and form.covariance == "tied" and given.values.ndim == len(outer) + 1
    outer = outer[: len(outer) - shared]
    leading, inner = given.values.shape[: len(outer)], given.values.shape[len(outer) :]
    if leading != whole[: len(outer)] or len(inner) not in (0, n_inner) or len(set(inner)) > 1 or not all(inner):
        wanted = ", ".join([*(f"{len(labels)} {axis}s" for axis, labels in outer), *["dimensions"] * n_inner])
        hint = '; matrices are covariances_, with covariance="full"' * (name == "variances_" and len(inner) == 2)
        raise InputError(f"{name} has shape {given.values.shape}; it must be ({wanted}){hint}")
    columns = columns or (given.states_along(-1) if inner else None)
    names, labels = zip(*outer, *[("column", columns)] * len(inner))
    values = given.aligned(labels, names, name).reshape(*leading, *[1] * shared, *(inner or [1] * n_inner))
    values = np.broadcast_to(values, whole + values.shape[-n_inner:]).copy()
    if not np.abs(values).max() < (1e300 if name in ("variances_", "covariances_") else 1e100):
        raise InputError(f"{name} must be finite, and on a scale below 1e100")
    if name == "covariances_":
        values = _checked_matrices(values, form, states)
    elif name == "variances_" and values.min() < 1e-300:
        raise InputError("variances_ must be positive")
    elif name == "variances_" and form.covariance == "spherical" and np.ptp(values, axis=-1).any():
        raise InputError('with covariance="spherical", variances_ must be the same in every dimension')
    elif name == "rates_" and values.min() < 0:
        raise InputError("rates_ must not be negative")
    return values, columns


def _checked_matrices(matrices: Floats, form: Form, states: Labels) -> Floats:
    def check(fine: Any, fault: str) -> None:
        if not fine.all():
            raise InputError(
                f"in covariances_, the matrix of state {states.labels[np.argwhere(~fine)[0, 0]]!r} {fault}"
            )

    variances = matrices.diagonal(0, -2, -1)
    check(variances >= 1e-300, "has a variance that is not positive")
    correlations = matrices / np.sqrt(variances[..., None]) / np.sqrt(variances[..., None, :])
    check(abs(correlations - correlations.swapaxes(-1, -2)) < 1e-8, "is not symmetric")
    check(np.linalg.eigvalsh(correlations) > _LEAST_EIGENVALUE, "is not positive definite")
    if form.covariance == "tied":
        first = matrices[:, :1] if form.mixtures > 1 else matrices[:1]
        check(matrices == first, 'differs from those that covariance="tied" ties it to')
    return np.asarray((matrices + matrices.swapaxes(-1, -2)) / 2)


def frozen_among(frozen: Any, present: Collection[str], needed: Collection[str]) -> frozenset[str]:
    """The tables that the option names, each of which must be present. `needed` are those of the emitter."""
    found = set[str]()
    for word in () if frozen is None else one_or_many(frozen):
        stem = word.rstrip("_").removesuffix("s") if isinstance(word, str) else None
        stem = "variance" if stem == "covariance" else stem
        own = {name.rstrip("_").removeprefix("co").removesuffix("s"): [name] for name in (*CHAIN, *needed)}
        own = {key: names for key, names in own.items() if key != "symbol"} | {"emission": list(needed)}
        if stem not in own:
            choices = dict.fromkeys([*(name[:-1] for name in (*CHAIN, *needed) if name != "symbols_"), "emission"])
            raise InputError(f"frozen names {word!r}, but this HMM's tables are {', '.join(map(repr, choices))}")
        if lacking := [name for name in own[stem] if name not in present]:
            raise InputError(
                f"frozen names {word!r}, but {lacking[0]} is not set: set it before fit. A clone has no tables"
            )
        found.update(own[stem])
    return frozenset(found)
