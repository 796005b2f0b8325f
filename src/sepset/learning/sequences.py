"""As `rows`, for the tied nodes of a dynamic network. To EM, its template is a network like any other."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator

import numpy as np

from sepset.engines.counting import family_counts
from sepset.engines.temporal.tracker import Tracker
from sepset.errors import InputError
from sepset.learning.mixed_rows import column_moments, statistics_of
from sepset.learning.rows import Counts, Parameters
from sepset.methods.exact import Exact, engine_options
from sepset.methods.tracking import tracking_for
from sepset.model.arrays import Floats, log_of
from sepset.model.base import wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.dynamic import DynamicNet, over_time, template_of
from sepset.model.evidence import decode
from sepset.model.labels import MISSING, Labels
from sepset.model.nodes import edits
from sepset.model.template import Template
from sepset.tables.sequences import ImpossibleStep, SequenceTable, naming_hidden


def node_names(template: Template) -> Labels:
    """For remarks. Where a variable has several nodes, each is named by the step at which it takes over."""
    several = {template.meanings[node][0] for node in template.nodes[template.n :]}
    named = zip(template.network.variables, template.meanings, template.since)
    return Labels(tuple(f"{name}[{since}]" if since >= 0 and v in several else name for name, (v, _), since in named))


class SequenceRows:
    """`informed` are the nodes on which the observations bear."""

    def __init__(self, table: SequenceTable, skeleton: BayesNet) -> None:
        self._table, self._series, self._given = table, table.held(), template_of(table.model)
        self._template = template = self._given.with_network(skeleton.data)
        self._tracker, series = Tracker(template), self._series
        if not series.n_rows:
            raise InputError("the table has no row to fit to")
        self._seen = np.array([series.seen(v).any() for v in range(template.n)])
        bearing = template.ancestors(np.flatnonzero(self._seen).tolist())
        self.informed = [node for node in template.nodes if template.meanings[node][0] in bearing]
        self._complete = not skeleton.data.gaussians and series.codes.min() >= 0
        # Each input has its variable's column, moved on by its lag. A node has it only where it is in force.
        codes, phases = np.full((len(template.meanings), series.n_rows), MISSING, np.int32), np.array(template.phases)
        phase = np.searchsorted(phases, series.steps, side="right") - 1
        for i, (v, lag) in enumerate(template.meanings):
            holds = np.array([i < template.n_inputs or template.in_force(t).get(v) == i for t in template.phases])
            np.copyto(codes[i, lag:], series.codes[v, : max(0, series.n_rows - lag)], where=holds[phase[lag:]])
        self._shown = family_counts(skeleton.data.packed, codes, np.ones(series.n_rows))
        self._shown[: skeleton.data.packed.at[template.n_inputs]] = 0

    def observed(self, skeleton: BayesNet, method: Exact) -> Counts:
        variables, series = [v for v, _ in self._template.meanings], self._series
        moments = np.empty(0)
        if gaussians := sorted(skeleton.data.gaussians):
            own = column_moments(series.numbers, np.ones(series.n_rows))
            moments = own[..., [variables[i] for i in gaussians]]
        return Counts(self._seen[variables].astype(np.float64), series.n_rows, moments)

    def shown(self, skeleton: BayesNet, method: Exact) -> Counts:
        blocks = statistics_of(skeleton.data).empty()[None] if skeleton.data.gaussians else np.empty(0)
        return Counts(self._shown, 0 if self._complete else self._series.n_rows, blocks)

    def expected(self, skeleton: BayesNet, method: Exact, parameters: Parameters, counting: bool) -> Counts:
        if self._complete:
            seen = self._shown > 0
            return Counts(self._shown, float(self._shown[seen] @ log_of(parameters.tables[seen])))
        at = statistics_of(skeleton.data).at if skeleton.data.gaussians else np.zeros(1, np.int64)
        with naming_hidden(self._table.named):
            found = self._tracker.expect(self._series, *parameters, at, engine_options(method).limits)
        counts = found.counts if len(found.counts) else np.zeros(len(parameters.tables))
        for node, blocks in self._blocks(skeleton, found.blocks):
            counts[skeleton.data.packed.at[node] :][: len(blocks)] = blocks[:, 0]
            given, hidden = self._given.network.gaussians[node], not self._seen[self._template.meanings[node][0]]
            # A lone sequence has one first step, which cannot show a spread. With no statistics, a node stays as it is.
            if blocks[:, 0].sum() < given.n_slopes + 1.5 or (hidden and not given.rows[:, -1].any()):
                blocks[:] = 0
        return Counts(counts, found.log_likelihood, found.blocks[None])

    def _blocks(self, skeleton: BayesNet, blocks: Floats) -> Iterator[tuple[int, Floats]]:
        for node in skeleton.data.gaussians.keys() & self.informed:
            at = statistics_of(skeleton.data).at
            yield node, blocks[at[node] : at[node + 1]].reshape(len(skeleton.data.gaussians[node].rows), -1)

    def network(self, fitted: BayesNet, fixed: Collection[int]) -> DynamicNet:
        """With the fitted numbers. A node that is fixed, or on which nothing bears, stays as it was given."""
        given, model, informed = self._given, self._table.model, set(self.informed).difference(fixed)
        kept = {node: given.network.distribution(node) for node in given.nodes if node not in informed}
        own, scopes = given.nodes[: given.n], [model.packed.graph.scope(v) for v in range(given.n)]
        first = given.with_network(fitted.data).network_of(model.names, model.states, own, scopes, kept)
        first.deterministic = model.deterministic
        later = [
            old if node in kept else old._replace(distribution=fitted.data.distribution(node), deterministic=False)
            for node, old in zip(given.nodes[given.n :], given.definitions())
        ]
        changed = [v for v, node in enumerate(own) if node in informed]
        return wrapped(DynamicNet, over_time(edits.refitted(model, first, changed), later, given.static))

    def impossible(self, model: DynamicNet, method: Exact) -> ImpossibleStep:
        """The error for the first step that this model rules out."""
        logs = tracking_for(model.data, method).filter(self._series, ()).logs
        row = 0 if logs is None else int((logs == -math.inf).argmax())
        name, where = self._table.named(row)
        return ImpossibleStep(decode(model.data, self._series.evidence(row)), name, self._series.steps.item(row), where)
