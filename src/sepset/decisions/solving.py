"""`decide`, and what an observation is worth."""

from __future__ import annotations

import time
from typing import Any

from sepset.decisions.strategy import Strategy, decision_in, network_for
from sepset.engines.decisions.expectations import Sums
from sepset.engines.decisions.network import Network
from sepset.engines.decisions.solve import roughly, with_recall, without_recall
from sepset.engines.exact.limits import format_seconds
from sepset.errors import InputError, TooExpensive
from sepset.methods.base import Method, check_method
from sepset.methods.exact import EXACT, engine_options
from sepset.model.dag import reach
from sepset.model.data import NetworkData
from sepset.model.diagram import InfluenceDiagram, decisions_of, utilities_of
from sepset.model.evidence import Evidence, encode
from sepset.model.labels import one_or_many
from sepset.model.mistakes import wrong_kind
from sepset.model.nodes.decisions import Decision
from sepset.query.inference import Inference
from sepset.typing import Findings, Label, Names


def decide(diagram: InfluenceDiagram, evidence: Findings | None = None, method: Method = EXACT) -> Strategy:
    """Find the strategy with the highest expected utility.

    Parameters
    ----------
    diagram : InfluenceDiagram
        The problem.
    evidence : mapping, optional
        What is known before any open decision, as for `infer`. A finding on a decision fixes it, and a set of labels
        leaves it only those options.
    method : Exact or Anytime, default Exact()
        `Exact` proves its strategy the best. `Anytime` gives the best that it finds in its time, and an upper bound.

    Returns
    -------
    Strategy
        With its `expected_utility`, and a policy for each decision.

    Raises
    ------
    InputError
        If a finding depends on a decision that is still open.
    ImpossibleEvidence
        If the evidence has probability zero.
    TooExpensive
        If the work would pass the method's limits.

    Examples
    --------
    >>> import sepset
    >>> sepset.decide(sepset.example("oil"))
    <Strategy with expected utility 22.5>
    >>> sepset.decide(sepset.example("oil"), {"test": "yes", "result": "closed"})
    <Strategy with expected utility 77.5>
    """
    data = _data_of(diagram)
    check_method(method)
    exact = method.as_exact("decisions")
    if exact.device is not None or exact.client is not None or type(exact.order) is tuple:
        raise InputError("decisions are made on this machine's CPU, in their own order: give no device, client or list")
    found, deadline = _findings(data, evidence), time.monotonic() + exact.max_seconds
    root, sums = network_for(data, found), Sums(engine_options(exact))
    _refuse_later_findings(data, root)
    if root.observed or root.likelihoods:
        Inference(data, found, exact).marginals([])

    def going() -> bool:
        return time.monotonic() < deadline

    try:
        if data.recall:
            solution = with_recall(root, {v: data.parents(v) for v in decisions_of(data)}, sums)
        else:
            solution = without_recall(root, sums, going)
    except TooExpensive:
        if method.always_exact:
            raise
        solution = roughly(root, sums, going)
    if method.always_exact and solution.bound > solution.value:
        raise TooExpensive(
            f"after {format_seconds(exact.max_seconds)} the best strategy was worth {solution.value:.6g}, and one worth"
            f" {solution.bound:.6g} was not ruled out. Raise max_seconds, or settle for it with Anytime(seconds=...)"
        )
    return Strategy(diagram, found, solution, exact if method.always_exact else EXACT)


def _data_of(diagram: object) -> NetworkData:
    if not isinstance(diagram, InfluenceDiagram):
        raise wrong_kind("an InfluenceDiagram, with its decisions and utilities", diagram)
    return diagram.data


def _findings(data: NetworkData, evidence: Any) -> Evidence:
    utilities = utilities_of(data)
    for name, _ in evidence.items() if hasattr(evidence, "items") else ():
        if data.names.variable(name) in utilities:
            raise InputError(f"{name!r} is a utility, which takes no finding")
    found = encode(data, evidence)
    for v in (found.soft.keys() - found.sets).intersection(decisions_of(data)) if found.soft else ():
        raise InputError(f"the decision {data.variables[v]!r} takes an option or a set of them, not a Likelihood")
    return found


def _refuse_later_findings(data: NetworkData, net: Network) -> None:
    findings = sorted({*net.observed, *net.likelihoods})
    for v in findings if findings and reach(net.parents, findings) & net.open.keys() else ():
        if earlier := [data.variables[u] for u in net.open if u in reach(net.parents, [v])]:
            raise InputError(
                f"{data.variables[v]!r} comes after the open decision {earlier[0]!r}, so it cannot be known yet. Give"
                " that decision's option as a finding too, or look the situation up in the policy"
            )


def value_of_information(
    diagram: InfluenceDiagram,
    variables: Names,
    before: Label | None = None,
    evidence: Findings | None = None,
    method: Method = EXACT,
) -> float:
    """Compute what it is worth to learn some variables before a decision.

    Parameters
    ----------
    diagram : InfluenceDiagram
        The problem.
    variables : str, int or list
        The chance variables that would be observed, without error. For an imperfect test, add its result as a child.
    before : str or int, optional
        The decision that would know them; with recall, all later ones would too. By default the first that is open.
    evidence : mapping, optional
        As for `decide`.
    method : Exact or Anytime, default Exact()
        Its limits. Both strategies must be proven the best.

    Returns
    -------
    float
        The gain in expected utility: the most that the observation should cost, in the utilities' own units.

    Raises
    ------
    InputError
        If a variable depends on that decision, or is not a chance variable.
    TooExpensive
        If the work would pass the method's limits.

    Examples
    --------
    >>> import sepset
    >>> round(sepset.value_of_information(sepset.example("oil"), "oil", before="test"), 6)
    32.5
    """
    data = _data_of(diagram)
    found, seen = _findings(data, evidence), data.positions(one_or_many(variables), "the variables")
    open_ = [v for v in decisions_of(data) if v not in found.hard]
    if before is None and (not open_ or (len(open_) > 1 and not data.recall)):
        raise InputError("name the decision that would know it, with before=..." if open_ else "no decision is open")
    decision, parents = (
        open_[0] if before is None else decision_in(data, before),
        [*map(data.parents, range(len(data.names)))],
    )
    for v in seen:
        name = data.variables[v]
        if v in utilities_of(data) or (v in decisions_of(data) and data.recall):
            raise InputError(f"{name!r} is not a chance variable")
        if decision in reach(dict(enumerate(parents)), [v]):
            raise InputError(
                f"{name!r} depends on the decision {data.variables[decision]!r}, so it cannot be known before it"
            )
    known = [data.variables[v] for v in dict.fromkeys([*parents[decision], *seen])]
    informed = diagram.replace(Decision(data.variables[decision], known))
    blind, seeing = (
        decide(each, evidence, method.as_exact("this") if isinstance(method, Method) else method)
        for each in (diagram, informed)
    )
    return max(seeing.expected_utility - blind.expected_utility, 0.0)
