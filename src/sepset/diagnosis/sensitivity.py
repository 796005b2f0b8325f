"""The derivative of a posterior by every parameter of a network."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sepset.diagnosis.findings import target_of
from sepset.engines.exact.executor import Executor
from sepset.engines.exact.limits import Options
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.tasks.gradients import one_case, over_families, plan_families
from sepset.errors import InputError
from sepset.methods.engines import plan_cache
from sepset.methods.exact import Exact, engine_options
from sepset.model.arrays import Floats, starts
from sepset.model.data import NetworkData, per_model
from sepset.model.evidence import Evidence, soft_weights
from sepset.query.posterior import Posterior, inference_of
from sepset.typing import Label

_MOST_ENTRIES = 3e6  # in one plan for all evidence


class _CompactRows:
    """The parameters of the compact nodes, such as a noisy node's leak and strengths, as rows that sum to 1."""

    def __init__(self, net: NetworkData) -> None:
        unfolded = plan_cache(net).builder.packed
        self.rows, self.keys, self.listed = list[Floats](), list[tuple[Any, ...]](), list[bool]()
        self._parameters, self._entries = list[int](), list[int]()
        for v, node in net.compact.items():
            parents, family = net.parents(v), net.family(v)
            for row in node.parameter_rows(unfolded, v):
                for parameter, entries in enumerate(row.terms, len(self.listed)):
                    self._parameters += [parameter] * len(entries)
                    self._entries += entries
                self.rows.append(row.values)
                self.listed += row.given_by_user
                cause = None if row.cause is None else net.variables[parents[row.cause]]
                given = () if row.cause is None else (family[row.cause].labels[row.given],)
                self.keys += [(net.variables[v], given, family[-1].labels[s], row.kind, cause) for s in row.states]

    def gradient(self, by_entry: Floats) -> Floats:
        """Turns a gradient by the entries of the unfolded tables into one by the parameters."""
        return np.bincount(np.array(self._parameters, np.int64), by_entry[self._entries], len(self.listed)).astype(
            float
        )


class _Entries:
    """What is the same for every question about one network."""

    def __init__(self, net: NetworkData, options: Options) -> None:
        packed = net.packed
        self._engine = plan_cache(net)
        self._first_state = net.first_state
        self._compact = _CompactRows(net)
        # A compact node's own factor only renames its last helper's levels.
        self._tables = np.setdiff1d(np.arange(len(self._engine.builder.packed.at)), list(net.compact))
        self.theta = np.concatenate((packed.values, *self._compact.rows), axis=None)
        sizes = np.diff(packed.at, append=len(packed.values))
        self._widths = np.append(packed.row_widths(), [len(row) for row in self._compact.rows]).astype(np.int64)
        self._rows = starts(self._widths)[:-1]
        self._state = packed.entry_states() + np.repeat(self._first_state[:-1], sizes)
        most_entries = 0 if net.compact else min(_MOST_ENTRIES, options.limits.memory / 32)
        found = plan_families(self._engine, 100, options, most_entries) if most_entries else None
        self._plan = found and Executor.for_reuse(over_families(*found[:2], len(self.theta), True), found.problem)
        # An entry that is its row's whole weight gives to the others equally.
        rest = self._of_others(self.theta)
        self._alone = rest == 0
        self._rest = np.where(rest > 0, rest, np.maximum(np.repeat(self._widths, self._widths) - 1, 1))
        keys = [
            (net.variables[v], key[:-1], key[-1])
            for v in range(len(packed.at))
            if v not in net.compact
            for key in product(*(s.labels for s in net.family(v)))
        ]
        self.labels = pd.DataFrame(keys, columns=["variable", "given", "state"], dtype=object)
        self.listed = np.append(np.ones(len(keys), np.bool_), self._compact.listed).astype(np.bool_)
        if net.compact:
            entries = [(*key, "entry", None) for key in keys]
            self.labels = pd.DataFrame(entries + self._compact.keys, None, [*self.labels, "kind", "cause"], object)

    def _of_others(self, values: Floats) -> Floats:
        """The total of the rest of each entry's row. A dominant entry is left out of the sum, not subtracted."""
        major = np.where(self.theta > 0.5, values, 0)
        minor, most = (np.repeat(np.add.reduceat(each, self._rows), self._widths) for each in (values - major, major))
        return np.where(self.theta > 0.5, minor, minor - values + most)

    def gradient(self, evidence: Evidence, options: Options, plans: PlanCache | None = None) -> Floats:
        """The derivative of log P(evidence) by each parameter. `plans` may add the likelihoods of Gaussian findings."""
        if self._plan is None or plans:
            values = self._engine.builder.packed.values
            by_entry = one_case(plans or self._engine, evidence, self._tables, values, options, True).values
            return np.append(by_entry[: len(self._state)], self._compact.gradient(by_entry))
        findings, first = soft_weights(evidence, self._first_state), self._first_state
        for v, state in evidence.hard.items():
            kept = findings[first[v] + state]
            findings[first[v] : first[v + 1]] = 0
            findings[first[v] + state] = kept
        return self._plan.run(weights=self.theta * findings[self._state]).values[:-1] * findings[self._state]

    def listing(self, gradient: Floats) -> tuple[pd.DataFrame, Floats]:
        """The parameters that users give, and their derivatives."""
        return self.labels.assign(probability=self.theta)[self.listed], self._covaried(gradient)[self.listed]

    def _covaried(self, gradient: Floats) -> Floats:
        """The derivatives when the rest of each row changes in proportion, so that it still sums to 1."""
        others = self._of_others(gradient * self.theta)
        if self._alone.any():
            others = np.where(self._alone, self._of_others(gradient), others)
        return np.where(np.repeat(self._widths, self._widths) > 1, gradient - others / self._rest, 0)


@per_model
def _kept(net: NetworkData) -> dict[int, _Entries]:
    """The network's entries, for each limit on memory that they were planned under."""
    return {}


def sensitivity(posterior: Posterior, variable: Label, state: Label) -> pd.DataFrame:
    """Compute the derivative of a state's posterior probability by each parameter of a network.

    The rest of a parameter's row is rescaled in proportion, so that the row still sums to 1.

    Parameters
    ----------
    posterior : Posterior
        As `infer` gives it, with an exact method.
    variable : str or int
        The variable's name.
    state : str or int
        The label of the state to ask about.

    Returns
    -------
    pandas.DataFrame
        A row for each parameter, largest first, with its `variable`, its parents' labels (`given`), its `state`, its
        `probability` and the `derivative`. If the network has noisy nodes, `kind` is "entry", "strength" or "leak", and
        a strength has its `cause`.

    Raises
    ------
    ImpossibleEvidence
        If the evidence has probability zero.
    InputError
        If the model is not a BayesNet, or the method allows no exact work.

    Examples
    --------
    >>> import sepset
    >>> entries = sepset.sensitivity(sepset.infer(sepset.example("asia")), "lung", "yes")
    >>> round(float(entries["derivative"].max()), 3)
    0.5
    """
    inference = inference_of(posterior)
    net, evidence, method = inference.model, inference.evidence, inference.exact_method()
    target, chosen = target_of(net, variable, state)
    if not isinstance(net, NetworkData):
        raise InputError(
            "sensitivity needs a BayesNet, since it is about the entries of CPTs; for a factor graph, use"
            " factor_marginals, which are the derivatives of log Z"
        )
    marginal = inference.marginals([target])[net.first_state[target] : net.first_state[target + 1]]
    event = np.arange(len(marginal)) == chosen
    p, rest, sign = marginal[chosen], marginal[~event].sum(), 1
    if p == 0 or 0 < rest < p:  # The rarer event keeps more digits, but an impossible one has no logarithm.
        event, p, sign = ~event, rest, -1
    both = evidence._replace(soft=evidence.soft | {target: event * evidence.soft.get(target, 1.0)})
    frame, change = (_mixed_change if net.gaussians else _change)(net, method, evidence, both)
    derivatives = sign * p * change + 0.0
    return frame.assign(derivative=derivatives).take(np.argsort(-np.abs(derivatives), kind="stable"))


def _entries_of(net: NetworkData, options: Options) -> _Entries:
    kept, memory = _kept(net), options.limits.memory
    return kept.get(memory) or kept.setdefault(memory, _Entries(net, options))


def _change(net: NetworkData, method: Exact, before: Evidence, after: Evidence) -> tuple[pd.DataFrame, Floats]:
    """The parameters, and the derivative by each of log P(after) - log P(before)."""
    entries = _entries_of(net, options := engine_options(method, net))
    return entries.listing(entries.gradient(after, options) - entries.gradient(before, options))


def _mixed_change(net: NetworkData, method: Any, before: Evidence, after: Evidence) -> tuple[pd.DataFrame, Floats]:
    from sepset.diagnosis.gaussian import regression_gradient, regression_labels
    from sepset.methods.gaussian import discrete_part

    cases = method.case(net, after), method.case(net, before)
    entries = _entries_of(discrete_part(net), cases[0].options)
    later, earlier = (entries.gradient(case.evidence, case.options, case.reduced.plans) for case in cases)
    frame, change = entries.listing(later - earlier)
    discrete = ~frame["variable"].isin([net.variables[v] for v in net.gaussians]).to_numpy()
    frame = frame if "kind" in frame else frame.assign(kind="entry", cause=None)
    numbers = regression_labels(net).assign(probability=cases[0].part.nodes.values)
    whole = pd.concat([frame[discrete].astype({"kind": object}), numbers], ignore_index=True)[numbers.columns]
    return whole, np.append(change[discrete], regression_gradient(cases[0]) - regression_gradient(cases[1]))
