"""The derivative of a posterior by every entry of a network's tables."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sepset.diagnosis.findings import target_of
from sepset.engines.exact.engine import Options
from sepset.engines.exact.families import Gradients, one_case, plan_families
from sepset.engines.exact.general import soft_weights
from sepset.errors import InputError
from sepset.model.arrays import Floats, starts
from sepset.model.bayesnet import BayesNet
from sepset.model.evidence import Evidence
from sepset.query.posterior import Posterior
from sepset.query.prepared import exact_engine

_MOST_ENTRIES = 3e6  # in one plan for all evidence


class _Entries:
    """What is the same for every question about one network."""

    def __init__(self, net: BayesNet, options: Options) -> None:
        packed = net._packed
        self._engine = exact_engine(net)
        self._first_state = net._first_state
        self._tables = np.array([v for v in range(len(packed.at)) if v not in net._noisy], np.int64)
        self.theta = packed.values
        sizes = np.diff(packed.at, append=len(packed.values))
        self._widths = packed.row_widths()
        self._rows = starts(self._widths)[:-1]
        self._state = packed.entry_states() + np.repeat(self._first_state[:-1], sizes)
        most_entries = 0 if net._noisy else min(_MOST_ENTRIES, options.limits.memory / 32)
        found = plan_families(self._engine, 100, options, most_entries) if most_entries else None
        self._plan = found and Gradients(*found)
        # An entry that is its row's whole weight gives to the others equally.
        rest = self._of_others(self.theta)
        self._alone = rest == 0
        self._rest = np.where(rest > 0, rest, np.maximum(np.repeat(self._widths, self._widths) - 1, 1))
        keys = [
            (net.variables[v], key[:-1], key[-1])
            for v in self._tables
            for key in product(*(s.labels for s in net._family(v)))
        ]
        self.labels = pd.DataFrame(keys, columns=["variable", "given", "state"], dtype=object)

    def _of_others(self, values: Floats) -> Floats:
        """The total of the rest of each entry's row. A dominant entry is left out of the sum, not subtracted."""
        major = np.where(self.theta > 0.5, values, 0)
        minor, most = (np.repeat(np.add.reduceat(each, self._rows), self._widths) for each in (values - major, major))
        return np.where(self.theta > 0.5, minor, minor - values + most)

    def gradient(self, evidence: Evidence, options: Options) -> Floats:
        """Of log P(evidence), by each entry."""
        if self._plan is None:
            values = self._engine.packed.values
            return one_case(self._engine, evidence, self._tables, values, options, True)[0][: len(self.theta)]
        findings, first = soft_weights(evidence, self._first_state), self._first_state
        for v, state in evidence.hard.items():
            kept = findings[first[v] + state]
            findings[first[v] : first[v + 1]] = 0
            findings[first[v] + state] = kept
        return self._plan.at(self.theta * findings[self._state]) * findings[self._state]

    def covaried(self, gradient: Floats) -> Floats:
        """With the rest of the row changing in proportion, so that it still sums to 1."""
        others = self._of_others(gradient * self.theta)
        if self._alone.any():
            others = np.where(self._alone, self._of_others(gradient), others)
        return np.where(np.repeat(self._widths, self._widths) > 1, gradient - others / self._rest, 0)


def sensitivity(posterior: Posterior, variable: Any, state: Any) -> pd.DataFrame:
    """The `derivative` of a state's posterior probability by each CPT entry, largest first.

    A row has the entry's `variable`, its parents' labels (`given`), its `state` and its `probability`. The rest of
    the entry's row is rescaled in proportion. Noisy nodes have no table, and so no rows.
    """
    target, chosen = target_of(posterior, variable, state)
    net = posterior.model
    options = posterior._options("this")
    if not isinstance(net, BayesNet):
        raise InputError("sensitivity needs a BayesNet, since it is about the entries of CPTs")
    if (key := f"entries in {options.limits.memory}") not in net._prepared:
        net._prepared[key] = _Entries(net, options)
    entries: _Entries = net._prepared[key]
    marginal = posterior.marginal(net.variables[target])._flat
    event = np.arange(len(marginal)) == chosen
    p, rest, sign = marginal[chosen], marginal[~event].sum(), 1
    if p == 0 or 0 < rest < p:  # The rarer event keeps more digits, but an impossible one has no logarithm.
        event, p, sign = ~event, rest, -1
    evidence = posterior._evidence
    both = evidence._replace(soft=evidence.soft | {target: event * evidence.soft.get(target, 1.0)})
    derivatives = (
        sign * p * entries.covaried(entries.gradient(both, options) - entries.gradient(evidence, options)) + 0.0
    )
    frame = entries.labels.assign(probability=entries.theta, derivative=derivatives)
    return frame.take(np.argsort(-np.abs(derivatives), kind="stable"))
