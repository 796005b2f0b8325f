"""The requests that ask about the model, and change nothing. Each gives the library's answer as JSON."""

from __future__ import annotations

import math
from typing import Any, cast

import sepset
from sepset.errors import InputError, TooExpensive, warn
from sepset.model.arrays import Floats
from sepset.model.base import Model, check_model
from sepset.model.diagram import InfluenceDiagram
from sepset.model.dynamic import DynamicNet, check_dynamic
from sepset.model.evidence import Likelihood
from sepset.model.notes import NO_NOTES
from sepset.query.posterior import Posterior, infer, inference_of
from sepset.query.results import Distribution
from sepset.viz import live
from sepset.viz.records import Record, assignment_record, describe_approximation, marginals_record
from sepset.viz.scenes import curve_of
from sepset.workbench.arguments import Name, Names
from sepset.workbench.drafts import own_name
from sepset.workbench.session import Session

type Findings = dict[str, Any] | list[Any] | None
_MOST_OPTIONS, _MOST_STEPS = 60, 10_000  # of all the decisions, to be valued one by one; and of a sequence


def _mapping(findings: Any, what: str) -> dict[Any, Any]:
    """An object, or a list of pairs, which can keep a name's type."""
    if isinstance(findings, dict | None):
        return findings or {}
    if not (isinstance(findings, list) and all(_is_pair(each) for each in findings)):
        raise InputError(f"{what} must be an object, or a list of pairs of a variable and its value")
    if len(found := dict(findings)) < len(findings):
        raise InputError(f"{what} names a variable twice")
    return found


def _is_pair(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str | int)


def _evidence(findings: Any) -> dict[Any, Any]:
    """A list is a set of labels, and an object is a likelihood."""

    def finding(name: Any, value: Any) -> Any:
        if isinstance(value, list) and not all(isinstance(label, str | int | float) for label in value):
            raise InputError(f"the finding on {name!r} must be a state, a list of states, or an object of weights")
        return set(value) if isinstance(value, list) else Likelihood(value) if isinstance(value, dict) else value

    return {name: finding(name, value) for name, value in _mapping(findings, "evidence").items()}


def _intervened(model: Model, do: Findings) -> Model:
    return sepset.do(model, _mapping(do, "do")) if do else model


def _posterior(session: Session, model: Model, evidence: Findings, do: Findings) -> Posterior:
    return infer(_intervened(model, do), _evidence(evidence), session.method)


def query(
    session: Session,
    evidence: Findings = None,
    variables: Names = None,
    do: Findings = None,
    most_probable: bool = False,
    revision: int | None = None,
) -> Record:
    posterior = _posterior(session, session.model(revision), evidence, do)
    if most_probable:
        return assignment_record(posterior.most_probable(variables or None))
    return marginals_record(posterior, posterior.marginals(variables or None))


def beliefs(session: Session, evidence: Findings = None, do: Findings = None, revision: int | None = None) -> Record:
    """Every variable's answer in the model's order, with a density as the curve to draw."""
    if isinstance(model := session.model(revision), InfluenceDiagram):
        return _prospects(session, cast(InfluenceDiagram, _intervened(model, do)), _evidence(evidence))
    posterior, found = _posterior(session, model, evidence, do), []
    for v, each in enumerate(posterior.marginals().values()):
        if isinstance(each, Distribution):
            found.append({"probabilities": each.to_numpy().tolist()})
        else:
            found.append(curve_of(each, model.data.notes.get(v, NO_NOTES).unit)._asdict())
    if not posterior.info.exact:
        warn(describe_approximation(posterior.info))
    return {"beliefs": found, "log_z": inference_of(posterior).known_log_z, "exact": posterior.info.exact}


def _prospects(session: Session, diagram: InfluenceDiagram, evidence: dict[Any, Any]) -> Record:
    """Under the best strategy. An option's utility is that of always taking it, and otherwise acting as is best."""
    strategy = sepset.decide(diagram, evidence, session.method)
    chance = {name: value for name, value in evidence.items() if own_name(diagram, name) not in diagram.decisions}
    posterior, found = infer(strategy.to_bayesnet(), chance), list[Record]()
    if not (valued := sum(len(diagram.states[name]) for name in diagram.decisions) <= _MOST_OPTIONS):
        warn(f"with over {_MOST_OPTIONS} options in all, they are not valued one by one; the policies compare them")
    for name in diagram.variables:
        if name in diagram.utilities:
            node = cast(sepset.Utility, diagram.node(name))
            joint = _chances(posterior, *node.parents) if node.parents else 1
            found.append({"utility": float((node.table * joint).sum())})
            continue
        found.append({"probabilities": _chances(posterior, name).tolist()})
        if valued and name in diagram.decisions:
            others = {key: value for key, value in evidence.items() if own_name(diagram, key) != name}
            found[-1]["utilities"] = [_worth(session, diagram, others | {name: each}) for each in diagram.states[name]]
    if not strategy.optimal:
        warn(f"this strategy is not proven the best; none is worth over {strategy.upper_bound:.10g}")
    return {"beliefs": found, "expected_utility": strategy.expected_utility, "exact": strategy.optimal}


def _chances(posterior: Posterior, *names: Any) -> Floats:
    return cast(Distribution, posterior.marginal(*names)).to_numpy()


def _worth(session: Session, diagram: InfluenceDiagram, evidence: dict[Any, Any]) -> float:
    try:
        return sepset.decide(diagram, evidence, session.method).expected_utility
    except sepset.ImpossibleEvidence:
        return math.nan


def decide(session: Session, evidence: Findings = None, worth: Names = None, revision: int | None = None) -> Record:
    from sepset.viz.strategies import policy_records

    diagram, findings = cast(InfluenceDiagram, session.model(revision)), _evidence(evidence)
    strategy = sepset.decide(diagram, findings, session.method)
    found = {name: getattr(strategy, name) for name in ("expected_utility", "optimal", "upper_bound")}
    found["policies"] = dict(policy_records(strategy))
    try:
        found["risk_profile"] = strategy.risk_profile().to_dict("records")
    except TooExpensive as error:
        warn(f"there is no risk profile: {error}")
    values = [sepset.value_of_information(diagram, name, None, findings, session.method) for name in worth or ()]
    return found | ({"value_of_information": dict(zip(worth, values))} if worth else {})


def explain(
    session: Session,
    target: Name,
    state: Name | float,
    evidence: Findings = None,
    do: Findings = None,
    top: int = 5,
    revision: int | None = None,
) -> Record:
    from sepset.viz.diagnoses import explanation, parameter_text

    posterior = _posterior(session, session.model(revision), evidence, do)
    summary, frames = explanation(posterior, target, state, max(top, 1), {}, ())
    if (entries := frames.get("sensitivity")) is not None:
        frames["sensitivity"] = entries.assign(
            text=[parameter_text(posterior.model, row) for row in entries.itertuples()]
        )
    return summary | {key: frame.to_dict("records") for key, frame in frames.items()}


def track(
    session: Session, steps: list[Any], smooth: bool = True, do: Findings = None, revision: int | None = None
) -> Record:
    """For each variable, a series for each of its states, or for its mean and its sd."""
    import pandas as pd

    model = cast(DynamicNet, _intervened(session.model(revision), do))
    data = check_dynamic(model)
    if not 0 < len(steps) <= _MOST_STEPS:
        raise InputError(
            f"steps must list the findings of from 1 to {_MOST_STEPS:,} steps; sepset track takes any number"
        )
    cells: dict[Any, list[Any]] = {name: [None] * len(steps) for name in model.variables}
    for step, findings in enumerate(steps):
        given = _mapping(findings, "a step")
        for v, value in zip(data.positions(given, "a step"), given.values()):
            if isinstance(value, list | dict):
                raise InputError(f"over time a finding is one state or number, unlike that on {data.variables[v]!r}")
            cells[data.variables[v]][step] = value
    run = sepset.track(model, pd.DataFrame(cells, dtype=object), method=session.method)
    rows = cast(pd.DataFrame, run.smoothed() if smooth else run.filtered()).to_numpy().T.tolist()
    series = [rows[first:end] for first, end in zip(data.first_state, data.first_state[1:])]
    if not run.exact:
        warn("the probabilities are approximate, and their error is unknown")
    return {"series": series, "exact": run.exact}


def trace(
    session: Session,
    evidence: Findings = None,
    do: Findings = None,
    target: Name | None = None,
    algorithm: str = "elimination",
    revision: int | None = None,
) -> Record:
    check_model(model := session.model(revision))
    found = sepset.trace(_intervened(model, do), _evidence(evidence), algorithm, target)
    return {"address": session.publish(found.to_html())}


def drawing(
    session: Session,
    folded: Names = None,
    scale: int | float | None = None,
    around: Name | None = None,
    revision: int | None = None,
) -> Record:
    data = (model := session.model(revision)).data
    if scale is not None and not 0.01 <= scale <= 100:
        raise InputError("scale must be from 0.01 to 100")
    chosen = None if folded is None else set(data.positions(folded, "folded"))
    return live.drawing(model, chosen, scale, None if around is None else data.names.variable(around))
