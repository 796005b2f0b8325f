"""From an HMM's options and tables to its emitter."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Ints
from sepset.model.labels import Labels
from sepset.options import check_choice, check_count
from sepset.sequences.emissions.base import Emitter, Form
from sepset.sequences.emissions.correlated import Correlated
from sepset.sequences.emissions.diagonal import Diagonal
from sepset.sequences.emissions.mixture import Mixture
from sepset.sequences.emissions.multinomial import Multinomial
from sepset.sequences.emissions.points import looks_continuous, read_points, width_of
from sepset.sequences.emissions.poisson import Poisson
from sepset.sequences.emissions.symbols import Symbols
from sepset.sequences.emissions.vectors import VectorEmitter

_TABLES = {"symbols": ("emission_", "symbols_"), "poisson": ("rates_",), "multinomial": ("emission_",)}


def checked_form(emissions: Any, covariance: Any, mixtures: Any, min_variance: Any = None) -> Form:
    """An option that only Gaussians have settles "auto"."""
    check_choice(emissions, "emissions", ("auto", "symbols", "gaussian", "poisson", "multinomial"))
    check_choice(covariance, "covariance", ("diagonal", "spherical", "full", "tied"))
    mixtures = check_count(mixtures, "mixtures")
    for name, used, kinds in (
        ("covariance", covariance != "diagonal", ["gaussian"]),
        ("min_variance", min_variance is not None, ["gaussian"]),
        ("mixtures", mixtures > 1, ["gaussian", "poisson"]),
    ):
        emissions = "gaussian" if used and emissions == "auto" else emissions
        if used and emissions not in kinds:
            raise InputError(f"{name} is for {' or '.join(map(repr, kinds))} emissions, and these are {emissions!r}")
    return Form(emissions, covariance, mixtures)


def settled(form: Form, names: Collection[str], sequences: Sequence[Any] | None = None) -> Form:
    """Settles "auto" by the names of the tables at hand, or else by the observations."""
    if form.emissions != "auto":
        return form
    if "symbols_" in names or "emission_" in names:
        return Form("symbols")
    if "means_" in names or "variances_" in names:
        return Form("gaussian")
    return form if sequences is None else Form("gaussian" if any(map(looks_continuous, sequences)) else "symbols")


def tables_of(form: Form) -> tuple[str, ...]:
    """The names of its emitter's tables. While the form is "auto", those of either kind that it could be."""
    if form.emissions == "auto":
        return tables_of(Form("symbols")) + tables_of(Form("gaussian"))
    spread = "covariances_" if form.covariance in ("full", "tied") else "variances_"
    return ("weights_",) * (form.mixtures > 1) + _TABLES.get(form.emissions, ("means_", spread))


def described(form: Form) -> str:
    """The options that make this form, as one would write them."""
    plain = Form("")
    return ", ".join(f"{name}={value!r}" for name, value, usual in zip(Form._fields, form, plain) if value != usual)


def emitter_of(form: Form, tables: dict[str, Any]) -> Emitter | None:
    """The emitter of these tables, or None while one of them is lacking."""
    if not all(name in tables for name in tables_of(form)):
        return None
    if form.emissions == "symbols":
        if len(tables["symbols_"]) != (width := tables["emission_"].shape[1]):
            raise InputError(f"there are {len(tables['symbols_'])} symbols, but the emission table has {width} columns")
        return Symbols(Labels(tables["symbols_"]), tables["emission_"])
    if form.mixtures == 1:
        return _of_vectors(form, tables, 1)
    own = {name: np.concatenate(tables[name].swapaxes(0, 1)) for name in tables_of(form)[1:]}
    return Mixture(tables["weights_"], _of_vectors(form, own, len(tables["weights_"])))


def _of_vectors(form: Form, tables: dict[str, Any], n_tied: int) -> VectorEmitter:
    if form.emissions != "gaussian":
        return Poisson(tables["rates_"]) if form.emissions == "poisson" else Multinomial(tables["emission_"])
    means, spread = np.array(tables["means_"], order="C"), tables[name := tables_of(form)[-1]]
    if form.covariance == "spherical" and spread.shape[1] == 1:
        spread = spread.repeat(means.shape[1], axis=1)
    if spread.shape[1] != means.shape[1]:
        raise InputError(f"means_ has {means.shape[1]} dimensions, and {name} has {spread.shape[1]}")
    if name == "variances_":
        return Diagonal(means, spread, form.covariance == "spherical")
    tied = form.covariance == "tied"
    return Correlated(means, np.array(spread[:n_tied] if tied else spread, order="C"), tied)


def pooled(
    form: Form, k: int, sequences: Sequence[Any], offsets: Ints, symbols: Any, strict: bool
) -> tuple[Emitter, Any]:
    """An emitter whose states are all alike and suit the observations as a whole; and those, encoded."""
    if form.emissions == "symbols":
        uniform = Symbols.uniform(Symbols.found_in(sequences, offsets) if symbols is None else Labels(symbols), k)
        return uniform, uniform.encode(sequences, offsets, strict)
    points = read_points(sequences, offsets, width := width_of(sequences), counts=form.emissions != "gaussian")
    if points.has_gaps and np.isnan(points.values).all():
        raise InputError("the sequences hold no observation")
    if form.emissions == "multinomial" and width == 1:
        raise InputError('a multinomial observation has a count for each symbol; for one symbol, emissions="symbols"')
    centre, spread = points.overall
    rows = {
        "means_": centre,
        "rates_": np.where(centre > 0, centre, 1),
        "variances_": spread.mean(keepdims=True) if form.covariance == "spherical" else spread,
        "emission_": np.full(width, 1 / width),
    } | ({"covariances_": np.diag(spread)} if "covariances_" in tables_of(form) else {})
    shape = (k, form.mixtures) if form.mixtures > 1 else (k,)
    tables = {name: np.broadcast_to(row, shape + row.shape).copy() for name, row in rows.items()}
    emitter = emitter_of(form, tables | {"weights_": np.full(shape, 1 / form.mixtures)})
    assert emitter is not None
    return emitter, points
