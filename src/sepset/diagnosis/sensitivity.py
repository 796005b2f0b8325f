"""The derivative of a posterior by every parameter of a network."""

from __future__ import annotations

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from sepset.diagnosis.findings import target_of
from sepset.engines.exact.executor import Executor
from sepset.engines.exact.limits import Options
from sepset.engines.exact.tasks.gradients import one_case, over_families, plan_families
from sepset.errors import InputError
from sepset.model.arrays import Floats, starts
from sepset.model.bayesnet import BayesNet
from sepset.model.evidence import Evidence, soft_weights
from sepset.model.noisy import NoisyOr
from sepset.query.posterior import Posterior
from sepset.query.prepared import exact_engine

_MOST_ENTRIES = 3e6  # in one plan for all evidence


class _NoisyRows:
    """Each noisy node's leak, and its distribution over levels for each state of each cause alone."""

    def __init__(self, net: BayesNet) -> None:
        unfolded = exact_engine(net).builder.packed
        self.rows, self.keys, self.listed = list[Floats](), list[tuple[Any, ...]](), list[bool]()
        # An entry of a row is a term of one entry of the link's table for each level before the link.
        self._parameters, self._entries = list[int](), list[int]()
        for v, (levels, leak, causes) in net._noisy.items():
            *parents, own = family = net._family(v)
            name, node, k = net.variables[v], net._compact[v], len(levels)
            present = node._present_states(family) if isinstance(node, NoisyOr) else None
            states = [own.labels[level] for level in levels]
            first_helper = unfolded.graph.scope(v)[0] - len(causes)
            at = int(unfolded.at[first_helper])
            self._add(leak, [[at + level] for level in range(k)], [not present or level > 0 for level in range(k)])
            self.keys += [(name, (), state, "leak", None) for state in states]
            for i, (cause, rows) in enumerate(zip(net.parents[name], causes)):
                for s, row in enumerate(rows):
                    at = int(unfolded.at[first_helper + 1 + i]) + s * k * k
                    terms = [[at + before * k + max(before, level) for before in range(k)] for level in range(k)]
                    self._add(row, terms, [not present or (level > 0 and s == present[i]) for level in range(k)])
                    self.keys += [(name, (parents[i].labels[s],), state, "strength", cause) for state in states]

    def _add(self, row: Floats, terms: list[list[int]], listed: list[bool]) -> None:
        for parameter, entries in enumerate(terms, len(self.listed)):
            self._parameters += [parameter] * len(entries)
            self._entries += entries
        self.rows.append(row)
        self.listed += listed

    def gradient(self, by_entry: Floats) -> Floats:
        """By each entry of each row, from that by each entry of the chains' tables."""
        return np.bincount(np.array(self._parameters, np.int64), by_entry[self._entries], len(self.listed)).astype(
            float
        )


class _Entries:
    """What is the same for every question about one network."""

    def __init__(self, net: BayesNet, options: Options) -> None:
        packed = net._packed
        self._engine = exact_engine(net)
        self._first_state = net._first_state
        self._noisy = _NoisyRows(net)
        # A noisy node's own factor only renames its last helper's levels.
        self._tables = np.setdiff1d(np.arange(len(self._engine.builder.packed.at)), list(net._noisy))
        self.theta = np.concatenate((packed.values, *self._noisy.rows), axis=None)
        sizes = np.diff(packed.at, append=len(packed.values))
        self._widths = np.append(packed.row_widths(), [len(row) for row in self._noisy.rows]).astype(np.int64)
        self._rows = starts(self._widths)[:-1]
        self._state = packed.entry_states() + np.repeat(self._first_state[:-1], sizes)
        most_entries = 0 if net._noisy else min(_MOST_ENTRIES, options.limits.memory / 32)
        found = plan_families(self._engine, 100, options, most_entries) if most_entries else None
        self._plan = found and Executor.for_reuse(over_families(*found[:2], len(self.theta), True), found.problem)
        # An entry that is its row's whole weight gives to the others equally.
        rest = self._of_others(self.theta)
        self._alone = rest == 0
        self._rest = np.where(rest > 0, rest, np.maximum(np.repeat(self._widths, self._widths) - 1, 1))
        keys = [
            (net.variables[v], key[:-1], key[-1])
            for v in range(len(packed.at))
            if v not in net._noisy
            for key in product(*(s.labels for s in net._family(v)))
        ]
        self.labels = pd.DataFrame(keys, columns=["variable", "given", "state"], dtype=object)
        self.listed = np.append(np.ones(len(keys), np.bool_), self._noisy.listed).astype(np.bool_)
        if net._noisy:
            entries = [(*key, "entry", None) for key in keys]
            self.labels = pd.DataFrame(entries + self._noisy.keys, None, [*self.labels, "kind", "cause"], object)

    def _of_others(self, values: Floats) -> Floats:
        """The total of the rest of each entry's row. A dominant entry is left out of the sum, not subtracted."""
        major = np.where(self.theta > 0.5, values, 0)
        minor, most = (np.repeat(np.add.reduceat(each, self._rows), self._widths) for each in (values - major, major))
        return np.where(self.theta > 0.5, minor, minor - values + most)

    def gradient(self, evidence: Evidence, options: Options) -> Floats:
        """Of log P(evidence), by each entry."""
        if self._plan is None:
            values = self._engine.builder.packed.values
            by_entry = one_case(self._engine, evidence, self._tables, values, options, True).values
            return np.append(by_entry[: len(self._state)], self._noisy.gradient(by_entry))
        findings, first = soft_weights(evidence, self._first_state), self._first_state
        for v, state in evidence.hard.items():
            kept = findings[first[v] + state]
            findings[first[v] : first[v + 1]] = 0
            findings[first[v] + state] = kept
        return self._plan.run(weights=self.theta * findings[self._state]).values[:-1] * findings[self._state]

    def covaried(self, gradient: Floats) -> Floats:
        """With the rest of the row changing in proportion, so that it still sums to 1."""
        others = self._of_others(gradient * self.theta)
        if self._alone.any():
            others = np.where(self._alone, self._of_others(gradient), others)
        return np.where(np.repeat(self._widths, self._widths) > 1, gradient - others / self._rest, 0)


def sensitivity(posterior: Posterior, variable: Any, state: Any) -> pd.DataFrame:
    """The `derivative` of a state's posterior probability by each parameter, largest first.

    A row has the entry's `variable`, its parents' labels (`given`), its `state` and its `probability`. The rest of
    the entry's row is rescaled in proportion. If the network has noisy nodes, their
    parameters have rows too: `kind` is then "entry", "strength" or "leak", and a strength has its `cause`.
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
    order = np.argsort(-np.abs(derivatives), kind="stable")
    return frame.take(order[entries.listed[order]])
