"""Questions about a dynamic network's sequences, put to any method."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from sepset.engines.estimate import Estimate
from sepset.engines.temporal.series import Series
from sepset.engines.temporal.tracker import Answer, State, Tracker
from sepset.errors import InputError
from sepset.methods.base import Method, check_converged, check_method
from sepset.methods.exact import Exact, engine_options
from sepset.model.arrays import Floats, Ints, ranges
from sepset.model.data import NetworkData, per_model
from sepset.model.dynamic import template_of, unrolled
from sepset.model.evidence import Evidence
from sepset.model.template import Lagged, Template
from sepset.runtime.progress import reporting


@per_model
def _tracker(network: NetworkData, template: Template) -> Tracker:
    return Tracker(template)


def tracker_of(template: Template) -> Tracker:
    return _tracker(template.network, template)


class Tracking(ABC):
    """In its answers, each target has its probabilities, or its mean and sd."""

    def __init__(self, template: Template, method: Method) -> None:
        self.template, self.method = template, method

    @abstractmethod
    def start(self, variables: Iterable[int] | None) -> Any:
        """The state before step 0, for findings and questions on these variables, or if None on any."""

    @abstractmethod
    def filter(self, series: Series, targets: Sequence[int], state: Any = None, every_row: bool = True) -> Answer:
        """A sequence that goes on from a `state` gives the next. Unless `every_row`, only the total is wanted."""

    @abstractmethod
    def smooth(self, series: Series, targets: Sequence[int]) -> Answer: ...

    @abstractmethod
    def most_probable(self, series: Series) -> Answer:
        """Each variable's state or number."""

    def _unrolled(self, series: Series) -> Iterator[tuple[slice, NetworkData, Method, Evidence, Ints]]:
        """For each sequence: its rows, its network, the method, its findings, and (variables, rows) positions."""
        nets = dict[int, tuple[NetworkData, Any]]()
        for first, end in pairwise(series.offsets.tolist()):
            if end - first not in nets:
                nets = dict([*nets.items()][-15:]) | {end - first: unrolled(self.template, end - first)}
            net, places = nets[end - first]
            places, rows = np.array(places).T, slice(first, end)
            codes, numbers = series.codes[:, rows], series.numbers[:, rows]
            hard = dict(zip(places[codes >= 0].tolist(), codes[codes >= 0].tolist()))
            seen = ~np.isnan(numbers)
            measured = dict(zip(places[: len(numbers)][seen].tolist(), numbers[seen].tolist()))
            method = self.method.for_gaussians(net) if net.gaussians else self.method
            yield rows, net, method, Evidence(hard, {}, numbers=measured), places

    def sample(self, series: Series, count: int, rng: np.random.Generator) -> Answer:
        """Its values are (variables, samples, rows)."""
        values = np.empty((self.template.n, count, series.n_rows))
        for rows, net, method, evidence, places in self._unrolled(series):
            states, found = method.sample(net, evidence, count, rng)
            if found.log_z == -math.inf:
                return Answer(values, -math.inf)
            check_converged(method, found)
            values[:, :, rows] = np.asarray(states)[places].swapaxes(1, 2)
        return Answer(values, math.nan)


class ExactTracking(Tracking):
    def __init__(self, template: Template, method: Exact) -> None:
        for option in ("order", "client", "device"):
            if getattr(method, option) is not None:
                raise InputError(
                    f"a dynamic network is tracked on this machine's CPU, by its own plan: give no {option}"
                )
        super().__init__(template, method)
        self.tracker, self.limits = tracker_of(template), engine_options(method).limits

    def __reduce__(self) -> tuple[Any, ...]:
        return ExactTracking, (self.template, self.method)

    def start(self, variables: Iterable[int] | None) -> State:
        return State(self.tracker.everything if variables is None else self.template.ancestors(variables))

    def filter(self, series: Series, targets: Sequence[int], state: Any = None, every_row: bool = True) -> Answer:
        return self.tracker.filter(series, targets, self.limits, state, every_row)

    def smooth(self, series: Series, targets: Sequence[int]) -> Answer:
        return self.tracker.smooth(series, targets, self.limits)

    def most_probable(self, series: Series) -> Answer:
        return self.tracker.most_probable(series, self.limits)


@per_model
def _window(network: NetworkData, template: Template, phase: int) -> NetworkData:
    return template.window(phase)


class ApproximateTracking(Tracking):
    """It filters by the factored frontier (Murphy and Weiss, 2001): the past is kept as a marginal for each variable.

    Other questions go to the unrolled network.
    """

    def start(self, variables: Iterable[int] | None) -> dict[Lagged, Floats]:
        return {}

    def filter(self, series: Series, targets: Sequence[int], state: Any = None, every_row: bool = True) -> Answer:
        template, rows = self.template, range(series.first, series.n_rows)
        template.network.require_discrete(f"filtering by {type(self.method).__name__}", "use Exact")
        first_state = template.network.first_state
        entries = ranges(first_state[list(targets)], template.network.cards[list(targets)])
        values, logs, worst = np.zeros((len(entries), len(rows))), np.full(len(rows), np.nan), None
        for done, row in enumerate(reporting("tracking", rows, len(rows))):
            found, state = self._step(series.steps.item(row), state if series.steps[row] else {}, series.evidence(row))
            logs[done], worst = found.log_z, worst if found.converged else found
            if found.log_z == -math.inf:
                return Answer(values, -math.inf, logs)
            values[:, done] = found.marginals[entries]
        if worst:
            check_converged(self.method, worst)
        return Answer(values, float(logs.sum()), logs, state)

    def _step(self, step: int, past: dict[Lagged, Floats], now: Evidence) -> tuple[Estimate, dict[Lagged, Floats]]:
        template = self.template
        net, hard, soft, log_z = _window(template.network, template, template.phase(step)), {}, dict(now.soft), 0.0
        inputs = template.meanings[: template.n_inputs]
        for place, weights in ((place, past[member]) for place, member in enumerate(inputs) if member in past):
            log_z += math.log(len(weights))  # In the window it has a uniform table.
            if place not in now.hard and place not in now.soft and np.count_nonzero(weights) > 1:
                soft[place] = weights
            elif place in now.soft:
                soft[place] = weights * now.soft[place]
            else:
                hard[place] = now.hard.get(place, int(weights.argmax()))
                log_z += math.log(weights[hard[place]]) if weights[hard[place]] else -math.inf
        found = self.method.marginals(net, Evidence(hard | now.hard, soft), None)
        found = found._replace(log_z=found.log_z + log_z)
        if found.log_z == -math.inf:
            return found, past
        marginals = np.split(found.marginals, net.first_state[1:])
        known = past | {member: marginals[i] for i, member in enumerate(inputs) if not member[1] or member in past}
        older = {(v, lag + 1): own for (v, lag), own in known.items() if lag < template.memory[v]}
        return found, older | {(v, 0): known[v, 0] for v in template.static}

    def smooth(self, series: Series, targets: Sequence[int]) -> Answer:
        sizes = np.array([len(self.template.network.entries(v)) for v in targets])
        values, total = np.zeros((sizes.sum(), series.n_rows)), 0.0
        for rows, net, method, evidence, places in self._unrolled(series):
            found = method.marginals(net, evidence, None)
            if (total := total + found.log_z) == -math.inf or found.log_z == -math.inf:
                return Answer(values, -math.inf)
            check_converged(method, found)
            at = net.first_state[places[list(targets)]].repeat(sizes, axis=0) + ranges(0 * sizes, sizes)[:, None]
            values[:, rows] = found.marginals[at]
        return Answer(values, total)

    def most_probable(self, series: Series) -> Answer:
        values, total = np.zeros((self.template.n, series.n_rows)), 0.0
        for rows, net, method, evidence, places in self._unrolled(series):
            if not (best := method.best(net, evidence, None, 1)):
                return Answer(values, -math.inf)
            values[:, rows], total = best[0].states[places], total + best[0].log_score
        return Answer(values, total)


def tracking_for(model: NetworkData, method: Method) -> Tracking:
    check_method(method)
    template = template_of(model)
    return ExactTracking(template, method) if isinstance(method, Exact) else ApproximateTracking(template, method)
