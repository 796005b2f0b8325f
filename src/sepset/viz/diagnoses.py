"""All the parts of a diagnosis, cut to what is worth showing."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, cast

from sepset.diagnosis.findings import conflict, explain
from sepset.diagnosis.information import next_tests
from sepset.diagnosis.sensitivity import sensitivity
from sepset.errors import TooExpensive, warn
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.query.posterior import Posterior

NEGLIGIBLE = 1e-14


def explanation(
    posterior: Posterior, name: Any, state: Any, top: int, costs: dict[str, float], candidates: Sequence[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its figures; and frames of the findings, the next tests and the table entries that matter most."""
    shares, clash = explain(posterior, name, state), conflict(posterior)
    frames = {"findings": shares.join(clash.findings[["surprise", "alone", "given_others"]]).reset_index()}
    try:
        frames["next_tests"] = best_tests(posterior, name, costs, candidates, top)
    except TooExpensive:
        warn("the model is too wide to compare every test; name some candidates")
    if posterior.model.data.directed:
        frames["sensitivity"] = _telling(posterior.model, sensitivity(posterior, name, state)).head(top)
    return {**shares.attrs, "conflict": clash.measure, "worst": clash.worst}, frames


def best_tests(posterior: Posterior, targets: Any, costs: dict[str, float], candidates: Sequence[Any], top: int) -> Any:
    """The first of the tests that tell anything."""
    tests = next_tests(posterior, targets, costs, candidates=candidates or None)
    return tests[tests["bits"] > NEGLIGIBLE].head(top).reset_index()


def _telling(model: Model, entries: Any) -> Any:
    """Without those that change nothing, or the second of a row of two, which only mirrors the first."""
    compact = model.data.compact
    mirrors = {
        name: labels[compact[v].default_state if v in compact else 1]
        for v, (name, labels) in enumerate(model.states.items())
        if len(labels) == 2
    }
    mirrored = (entries["state"] == entries["variable"].map(mirrors)) & entries["state"].notna()
    return entries[~mirrored & (entries["derivative"].abs() > NEGLIGIBLE)]


def parameter_text(model: Model, row: Any) -> str:
    kind = getattr(row, "kind", "entry")
    if kind == "leak":
        return f"leak of {row.variable}={row.state}"
    if kind == "strength":
        return f"strength of {row.cause}={row.given[0]} on {row.variable}={row.state}"
    parents = cast(BayesNet, model).parents[row.variable]
    given = ", ".join(f"{parent}={label}" for parent, label in zip(parents, row.given))
    if kind != "entry":
        return f"{kind} of {row.variable}" + f" on {row.cause}" * (kind == "slope") + f" given {given}" * bool(given)
    return f"P({row.variable}={row.state}{' | ' * bool(given)}{given})"
