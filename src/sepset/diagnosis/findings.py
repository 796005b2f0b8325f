"""What each finding contributes, and how well the findings fit together. Both weigh subsets of the evidence."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sepset.errors import InputError
from sepset.model.arrays import Flags, Floats, log_of
from sepset.model.data import ModelData
from sepset.model.evidence import Cases
from sepset.model.mistakes import CUT_GAUSSIANS
from sepset.options import check_count, generator
from sepset.query.inference import Inference
from sepset.query.posterior import Posterior, inference_of
from sepset.runtime.progress import report
from sepset.typing import Label, Seed

MOST_EXACT = 12  # findings
_SUBSETS = 4096


def target_of(model: ModelData, variable: Label, state: Label) -> tuple[int, int]:
    v = model.names.variable(variable)
    if v in model.gaussians:
        raise InputError(
            f"{model.variables[v]!r} is Gaussian, so it has no states to explain; ask about a discrete variable, or"
            f" {CUT_GAUSSIANS}"
        )
    return v, model.states[v].state(state, model.variables[v])


def _findings(inference: Inference) -> list[int]:
    """The observed variables, once it is clear that exact work is allowed and that they are possible."""
    inference.exact_method()
    if inference.log_z() == -math.inf:
        raise inference.impossible()
    return inference.evidence.variables


def _log_weights(inference: Inference, findings: list[int], subsets: Flags, target: int | None = None) -> Floats:
    """(subsets, states of the target): log Z with that subset of the findings, and the target in that state."""
    model, method, evidence = inference.model, inference.exact_method(), inference.evidence
    if target is not None and any(not node.rows[:, -1].all() for node in model.gaussians.values()):
        # A point mass in one state outweighs a density in another, which their log Z alone cannot show.
        runs = [Inference(model, evidence.only(np.compress(subset, findings).tolist()), method) for subset in subsets]
        return log_of(np.array([run.marginals([target])[slice(*model.first_state[target:][:2])] for run in runs]))
    k, numeric = 1 if target is None else int(model.cards[target]), np.isin(findings, list(evidence.numbers))
    discrete, measured = np.compress(~numeric, findings).tolist(), np.compress(numeric, findings).astype(np.int64)
    variables = list(dict.fromkeys([*discrete, *[target] * (target is not None)]))
    codes = np.full((len(variables), len(subsets), k), -1, np.int32)
    codes[: len(discrete)] = np.where(subsets[:, ~numeric], [evidence.hard.get(v, -1) for v in discrete], -1).T[
        ..., None
    ]
    clash = np.zeros((len(subsets), k), np.bool_)
    if target is not None:
        own = codes[variables.index(target)]
        clash, own[:] = (own >= 0) & (own != np.arange(k)), np.arange(k)
    numbers = np.where(subsets[:, numeric], [evidence.numbers[v] for v in measured], np.nan).T.repeat(k, axis=1)
    cases = Cases(np.array(variables, np.int64), codes.reshape(len(variables), len(subsets) * k), measured, numbers)
    if evidence.soft or not (variables or findings):  # A batch takes no likelihoods.
        logs = np.empty(clash.size)
        for row in range(clash.size):
            soft = evidence.only([v for v, used in zip(findings, subsets[row // k]) if used]).soft
            logs[row] = method.marginals(model, cases.evidence(row)._replace(soft=soft), []).log_z
            report("weighing", row / clash.size)
    else:
        logs = method.score_cases(model, cases, []).log_z
    return np.where(clash, -np.inf, logs.reshape(clash.shape))


def _frame(posterior: Posterior, columns: dict[str, Any], order: Any) -> pd.DataFrame:
    evidence = posterior.evidence
    index = pd.Index(list(evidence), name="finding", dtype=object)
    return pd.DataFrame({"state": pd.Series(list(evidence.values()), index, object), **columns}, index).iloc[order]


def explain(
    posterior: Posterior, variable: Label, state: Label, *, permutations: int | None = None, seed: Seed = 0
) -> pd.DataFrame:
    """Share out among the findings the change in the log odds of a state, from the prior to the posterior.

    A finding's share is its Shapley value: its mean effect over the orders in which the findings could have arrived.

    Parameters
    ----------
    posterior : Posterior
        As `infer` gives it, with an exact method.
    variable : str or int
        The variable's name.
    state : str or int
        The label of the state to ask about.
    permutations : int, optional
        How many orders to sample. By default every order counts, up to 12 findings.
    seed : int or numpy.random.Generator, default 0
        For the orders that are sampled.

    Returns
    -------
    pandas.DataFrame
        A row for each finding, largest first, with its `share`, that share's standard `error`, and the state's
        probability `without` it. A finding that can make the state certain or impossible is marked `certain`, and has
        an infinite share.

    Raises
    ------
    InputError
        If the variable or the state is unknown, or the method allows no exact work.
    ImpossibleEvidence
        If the evidence has probability zero.

    Examples
    --------
    >>> import sepset
    >>> posterior = sepset.infer(sepset.example("asia"), {"smoke": "no", "xray": "yes"})
    >>> sepset.explain(posterior, "lung", "yes")["share"].round(2).to_dict()
    {'xray': 2.8, 'smoke': -1.75}
    """
    target, chosen = target_of((inference := inference_of(posterior)).model, variable, state)
    findings = _findings(inference)
    n, exact = len(findings), permutations is None and len(findings) <= MOST_EXACT
    if exact:
        subsets = np.arange(2**n)[:, None] >> np.arange(n) & 1 == 1
    else:
        count = max(8, _SUBSETS // n) if permutations is None else check_count(permutations, "permutations", 4)
        places = generator(seed).permuted(np.tile(np.arange(n), ((count + 1) // 2, 1)), axis=1)
        places = np.concatenate((places, n - 1 - places))  # Each order with its reverse, which cancels much noise.
        subsets = (places[:, None] < np.arange(n + 1)[:, None]).reshape(len(places) * (n + 1), n)
    logs = _log_weights(inference, findings, np.concatenate((subsets, ~np.eye(n, dtype=np.bool_))), target)
    log_odds = logs[:, chosen] - np.logaddexp.reduce(np.delete(logs, chosen, axis=1), axis=1, initial=-np.inf)
    probabilities = np.exp(-np.logaddexp(0, -log_odds))

    if exact:
        lacking = np.array([np.flatnonzero(~column) for column in subsets.T], np.int64).reshape(n, 2**n // 2).T
        gains = _gains(log_odds[lacking], log_odds[lacking + (1 << np.arange(n))])
        chances = np.array([1 / n / math.comb(n - 1, size) for size in range(n)])[np.bitwise_count(lacking)]
        shares, errors = (chances * gains).sum(axis=0), np.zeros(n)
    else:
        paths = log_odds[: len(subsets)].reshape(len(places), n + 1)
        gains = np.take_along_axis(_gains(paths[:, :-1], paths[:, 1:]), places, axis=1)
        pairs = np.mean(np.split(np.where(np.isinf(gains), 0, gains), 2), axis=0)
        shares = gains.mean(axis=0)
        errors = pairs.std(axis=0, ddof=1) / math.sqrt(len(pairs))
    columns = {"share": shares, "error": errors, "without": probabilities[len(subsets) :], "certain": np.isinf(shares)}
    frame = _frame(posterior, columns, np.argsort(-np.abs(shares), kind="stable"))
    frame.attrs.update(prior=float(probabilities[0]), posterior=float(probabilities[len(subsets) - 1]), exact=exact)
    return frame


def _gains(before: Floats, after: Floats) -> Floats:
    """Once the state is certain, a further finding adds nothing."""
    return np.where(np.isinf(before), 0, after - np.where(np.isinf(before), 0, before))


@dataclass(frozen=True, eq=False)
class Conflict:
    """How badly the findings fit together, which `conflict` returns.

    Attributes
    ----------
    measure : float
        The log of Π P(finding) / P(all of them) (Jensen and others, 1990). Findings with a common cause make it
        negative. A positive one means a rare case, a faulty finding or a faulty model.
    worst : str, int or None
        The variable whose finding the others make most surprising; None if there are fewer than two.
    findings : pandas.DataFrame
        Worst first: each one's probability `alone` and `given_others`, and the log of their ratio, `surprise`. For a
        Gaussian, those two are densities.

    Examples
    --------
    >>> import sepset
    >>> found = sepset.conflict(sepset.infer(sepset.example("asia"), {"lung": "yes", "xray": "no"}))
    >>> round(found.measure, 2)
    3.8
    """

    measure: float
    worst: Label | None
    findings: pd.DataFrame


def conflict(posterior: Posterior) -> Conflict:
    """Measure how badly the findings fit together, and find the one that fits the others worst.

    Parameters
    ----------
    posterior : Posterior
        As `infer` gives it, with an exact method.

    Returns
    -------
    Conflict
        A positive `measure` means that they clash.

    Raises
    ------
    InputError
        If the method allows no exact work.
    ImpossibleEvidence
        If the evidence has probability zero.

    Examples
    --------
    >>> import sepset
    >>> posterior = sepset.infer(sepset.example("asia"), {"lung": "yes", "smoke": "yes", "xray": "no"})
    >>> sepset.conflict(posterior).worst
    'xray'
    """
    findings = _findings(inference := inference_of(posterior))
    n, single = len(findings), np.eye(len(findings), dtype=np.bool_)
    ends = np.repeat([[False], [True]], n, axis=1)
    logs = _log_weights(inference, findings, np.concatenate((single, ~single, ends)))[:, 0]
    alone, given = logs[:n] - logs[-2], logs[-1] - logs[n:-2]
    with np.errstate(over="ignore"):
        columns = {"alone": np.exp(alone), "given_others": np.exp(given), "surprise": alone - given}
    frame = _frame(posterior, columns, np.lexsort((given, (given - alone).round(9))))
    return Conflict(float(alone.sum() - logs[-1] + logs[-2]), frame.index[0] if n > 1 else None, frame)
