"""Answers as JSON, as the commands print them and the workbench sends them."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from sepset.query.posterior import Posterior
    from sepset.query.results import Assignment, Info

type Record = dict[str, Any]


def as_json(value: Any) -> str:
    return json.dumps(_finite(value), default=str)


def _finite(value: Any) -> Any:
    """JSON has no infinity and no NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def nested(marginals: Mapping[Any, Any]) -> dict[Any, Any]:
    return {
        name: dict(each) if isinstance(each, Mapping) else {"mean": each.mean, "sd": each.sd}
        for name, each in marginals.items()
    }


def marginals_record(posterior: Posterior, marginals: Mapping[Any, Any]) -> Record:
    from sepset.query.posterior import inference_of

    info = posterior.info
    facts = {"marginals": nested(marginals), "log_z": inference_of(posterior).known_log_z, "exact": info.exact}
    if not info.exact:
        facts |= info._figures()
    if errors := info.standard_errors:
        facts["standard_errors"] = nested({name: errors[name] for name in marginals})
    return facts


def assignment_record(best: Assignment) -> Record:
    facts = {"log_score": best.log_score, "upper_bound": best.upper_bound, "optimal": best.optimal}
    return {"assignment": dict(best), **facts, "score_is_exact": best.info.score_is_exact}


def describe_approximation(info: Info, base10: bool = False) -> str:
    from sepset.engines.estimate import Accuracy

    facts = ["approximate" + ", and the error is unknown" * (info.accuracy == Accuracy.UNKNOWN)]
    lower, upper = info.log_z_bounds
    if info.standard_errors is not None and info.converged:
        errors = info.standard_errors
        if discrete := [max(each.values()) for each in errors.values() if isinstance(each, Mapping)]:
            facts.append(f"standard errors up to {max(discrete):.2g}")
        if len(discrete) < len(errors):
            facts.append("--format json has the standard errors of each mean and sd")
    log, unit = log_scale(base10)
    if lower < upper and (lower > -math.inf or upper < math.inf):
        facts.append(f"{log} Z is between {lower / unit:.6g} and {upper / unit:.6g}")
    return "; ".join(facts)


def log_scale(base10: bool) -> tuple[str, float]:
    """The logarithm's name, and what a natural one must be divided by."""
    return ("log10", math.log(10)) if base10 else ("log", 1.0)
