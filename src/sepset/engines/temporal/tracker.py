"""Exact questions about sequences: the discrete part, each Kalman filter, and the Gaussian emissions between them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.limits import Limits, too_large
from sepset.engines.gaussian.mixtures import Mixture
from sepset.engines.gaussian.network import GaussianPart
from sepset.engines.temporal.discrete import Carried, DiscretePasses, Plans, chart
from sepset.engines.temporal.emissions import Emission
from sepset.engines.temporal.interface import Factor, Local, Pattern, Source
from sepset.engines.temporal.kalman import KalmanPasses, Part
from sepset.engines.temporal.kernels import LEAST_WEIGHT, Inputs
from sepset.engines.temporal.online import one_step
from sepset.engines.temporal.programs import Wanted
from sepset.engines.temporal.series import Series
from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, log_of
from sepset.model.dag import reach
from sepset.model.packed import Packed
from sepset.model.template import Template

_NO_LIKELIHOODS = np.empty((0, 0))


class State(NamedTuple):
    """All that the past has to say about the future."""

    active: frozenset[int]  # the variables that can ever matter
    discrete: Carried = Carried()
    gaussian: Mapping[int, Floats] = {}  # of each part that a Kalman filter ran on


class Answer(NamedTuple):
    values: Floats  # (entries, rows): each target's probabilities, or its mean and sd
    log_likelihood: float
    logs: Floats | None = None  # of each row given the earlier ones
    state: State | None = None
    mixture: Callable[[int], Mixture | None] | None = None  # of a Gaussian target in the last row, unless it is normal
    counts: Floats = np.empty(0)
    blocks: Floats = np.empty(0)


class MixedHidden(InputError):
    """A Gaussian is hidden in `row`, and so is a discrete variable that it is linked to."""

    def __init__(self, gaussian: object, discrete: object, row: int) -> None:
        super().__init__(gaussian, discrete, row)
        self.gaussian, self.discrete, self.row = gaussian, discrete, row

    def described(self, where: str) -> str:
        return (
            f"the Gaussian {self.gaussian!r} is hidden {where}, and the discrete {self.discrete!r} is hidden too."
            " Discrete and Gaussian hidden states together have no exact filter: observe either, cut the Gaussian into"
            " Intervals, or unroll the network and use ImportanceSampling"
        )


class Tracker:
    """What is prepared for one dynamic network, whatever its numbers."""

    def __init__(self, template: Template) -> None:
        self.template, self.network = template, template.network
        self.everything = frozenset(range(template.n))
        self.gaussians = self.everything.intersection(self.network.gaussians)

    @cached_property
    def _tables_alone(self) -> Packed:
        return self.network.changed(gaussians={}).unfolded()[0]

    @cached_property
    def summing(self) -> Plans:
        return Plans(self.template, self._tables_alone)

    @cached_property
    def maximising(self) -> Plans:
        """Noisy nodes have their full tables, since their helpers would have to be summed."""
        return Plans(self.template, self.network.changed(gaussians={}).tabulated())

    @cached_property
    def regressions(self) -> GaussianPart:
        return GaussianPart(self.network.packed.graph, {v: node.rows for v, node in self.network.gaussians.items()})

    @cached_property
    def parts(self) -> list[Part]:
        links = {v: self.template.sources[v] & self.gaussians for v in self.gaussians}
        for v, parents in [(v, list(parents)) for v, parents in links.items()]:
            for parent in parents:
                links[parent].add(v)
        parts, left = [], set(self.gaussians)
        while left:
            left -= (members := reach(links, [min(left)]))
            parts.append(Part(self.template, self.regressions.nodes, sorted(members)))
        return parts

    def filter(
        self, series: Series, targets: Sequence[int], limits: Limits, state: State | None = None, every_row: bool = True
    ) -> Answer:
        """Each row's marginals given the rows up to it. A sequence that goes on from a `state` gives the next."""
        lone = state and series.n_rows == series.first + 1 and not (self.gaussians or series.soft)
        if state and lone and (found := one_step(self.summing, series, state.active, targets, state.discrete, limits)):
            return Answer(found[0], found[1], np.array([found[1]]), State(state.active, found[2]))
        return _Question(self, series, targets, limits, state).filter(every_row)

    def smooth(self, series: Series, targets: Sequence[int], limits: Limits) -> Answer:
        return _Question(self, series, targets, limits).smooth()

    def expect(self, series: Series, tables: Floats, regressions: Floats, block_at: Ints, limits: Limits) -> Answer:
        """The expected counts and sufficient statistics, if the network had these numbers."""
        return _Question(self, series, (), limits, None, tables, regressions).smooth(block_at)

    def most_probable(self, series: Series, limits: Limits) -> Answer:
        """Each discrete variable's state on the best path, and each Gaussian's mean given that path."""
        discrete, gaussians = sorted(self.everything - self.gaussians), sorted(self.gaussians)
        values, score = np.empty((self.template.n, series.n_rows)), 0.0
        if discrete:
            values[discrete], score = _Question(self, series, discrete, limits).best()
        if gaussians and score > -np.inf:
            codes = series.codes.copy()
            codes[discrete] = values[discrete]
            found = self.smooth(series._replace(codes=codes), gaussians, limits)
            values[gaussians], score = found.values[::2], found.log_likelihood
        return Answer(values, score)


class _Question:
    def __init__(
        self,
        tracker: Tracker,
        series: Series,
        targets: Sequence[int],
        limits: Limits,
        state: State | None = None,
        tables: Floats | None = None,
        regressions: Floats | None = None,
    ) -> None:
        self._tracker, self._series, self._limits, self._state, self._tables = tracker, series, limits, state, tables
        template, network, self._regressions = tracker.template, tracker.network, regressions
        at = list(accumulate((len(network.entries(v)) for v in targets), initial=0))
        self._at, self._width = dict(zip(targets, at)), at[-1]
        self._discrete = tuple(v for v in targets if v not in tracker.gaussians)

        codes, numbers = series.codes[:, series.first :], series.numbers[:, series.first :]
        self._known = frozenset((codes.min(axis=1) >= 0).nonzero()[0].tolist())
        self._measured = set((~np.isnan(numbers).all(axis=1)).nonzero()[0].tolist())
        # A sequence that goes on may bring any findings, and one program serves them all.
        self._findings = (
            state.active - tracker.gaussians if state else frozenset((codes.max(axis=1) >= 0).nonzero()[0].tolist())
        )
        self._active = state.active if state else template.ancestors([*self._findings, *self._measured, *targets])

        self._filters, self._emissions = dict[int, Part](), list[Emission]()
        for number, part in enumerate(tracker.parts if tracker.gaussians else ()):
            if self._active.isdisjoint(part.members):
                continue
            if (switch := self._hidden_switch(part)) is None:
                self._filters[number] = part
            else:
                self._add_emissions(part, partial(self._refusal, switch))

    def _hidden_switch(self, part: Part) -> int | None:
        series = self._series
        idle = series.ahead is not None and self._at.keys().isdisjoint(part.members)
        rows = ~series.ahead if idle and series.ahead is not None else slice(None)
        return next((v for v in part.switches if v in self._active and series.codes[v, rows].min(initial=0) < 0), None)

    def _refusal(self, switch: int, gaussian: int, row: int) -> MixedHidden:
        names = self._tracker.network.variables
        return MixedHidden(names[gaussian], names[switch], int(row))

    @cached_property
    def _numbers(self) -> dict[int, Floats]:
        part = self._tracker.regressions
        return dict(part.rows_of(part.nodes.values if self._regressions is None else self._regressions))

    def _add_emissions(self, part: Part, refusal: Callable[[int, int], MixedHidden]) -> None:
        template, series = self._tracker.template, self._series
        for v in template.static.intersection(part.members) & {*self._measured, *self._at}:
            # Its one node could not take a number that comes later.
            if (hidden := np.isnan(series.numbers[v])).any():
                raise refusal(v, int(hidden.argmax()))
        for node in (node for node in part.nodes if template.meanings[node][0] in self._active):
            at = self._emissions[-1].entries.stop if self._emissions else 0
            self._emissions.append(emission := Emission(template, node, self._numbers[node], series, at, refusal))
            if len(emission.observed) and not self._numbers[node][:, -1].all():
                raise InputError(
                    f"{template.network.variables[node]!r} is observed and has an sd of 0, so it has no density"
                    " by which to weigh hidden discrete states; give it a small sd"
                )

    def _likelihoods(self) -> tuple[tuple[Local, ...], Floats, Floats]:
        """The factors that the rows bring; their entries, for the kernels; and each row's log scale."""
        series, found = self._series, [emission.local for emission in self._emissions]
        width, scales = self._emissions[-1].entries.stop if self._emissions else 0, np.zeros(series.n_rows)
        soft = {}
        for v, weights in series.soft.items():
            found.append(Local(v, None, Factor(Source.ROW, width, ((v, 0),))))
            soft[v] = slice(width, width := width + weights.shape[1])
        if not found:
            return (), _NO_LIKELIHOODS, scales
        if (needed := 32 * width * series.n_rows) > max(self._limits.memory, 2**26):
            raise too_large("the densities of the Gaussian observations", needed, self._limits, "about fewer rows")
        values = np.ones((series.n_rows, width))
        parts = [(each.observed, each.entries, each.log_densities()) for each in self._emissions if len(each.observed)]
        parts += [(np.arange(series.first, series.n_rows), at, log_of(series.soft[v].T)) for v, at in soft.items()]
        for rows, entries, logs in parts:
            scales[rows] += (peaks := logs.max(axis=0))
            logs -= np.where(peaks > -np.inf, peaks, 0)
            weights = np.exp(logs)
            values[rows, entries] = np.where(weights > LEAST_WEIGHT, weights, logs).T
        return tuple(found), values, scales

    def _passes(
        self, *, backward: bool = False, counting: bool = False, maximising: bool = False
    ) -> DiscretePasses | None:
        tracker, series = self._tracker, self._series
        found, likelihoods, self._scales = self._likelihoods()
        if not (found or self._active - tracker.gaussians):
            return None
        plans = tracker.maximising if maximising else tracker.summing
        tables = plans.packed.values if self._tables is None else self._tables
        if maximising:
            tables = np.where(tables < 1, log_of(tables), 1.0)
        width = len(self._discrete) if maximising else int(tracker.network.cards[list(self._discrete)].sum())
        with_locals = bool(self._emissions) and (counting or len(self._discrete) < len(self._at))
        self._locals_at = width
        wanted = Wanted(self._findings, self._discrete, width if with_locals else None, counting, backward, maximising)
        pattern, before = Pattern(0, self._known, self._active, found), self._state and self._state.discrete.interface
        course = chart(plans, series, pattern, frozenset(self._at), before)
        inputs = Inputs(series.codes, tables, likelihoods.reshape(-1), likelihoods.shape[1])
        return DiscretePasses(plans, course, inputs, series, wanted, width + with_locals * inputs.width, self._limits)

    def _kalman(
        self, number: int, values: Floats, smoothing: bool = False, counting: bool = False
    ) -> tuple[KalmanPasses, Floats]:
        """A part's passes, and the state that they begin from."""
        part, series, template = self._filters[number], self._series, self._tracker.template
        system = part.system(smoothing, counting)
        nodes = system.nodes
        seen = [node for node in part.nodes if template.meanings[node][0] in self._measured or self._state]
        exact = any(
            template.meanings[node][0] in template.static or not self._numbers[node][:, -1].all() for node in seen
        )
        nodes = nodes if self._regressions is None else nodes._replace(values=self._regressions)
        carried = self._state.gaussian if self._state else {}
        state = carried[number] if number in carried else part.state_of(series)
        if len(hidden := np.flatnonzero(np.isnan(state))):
            v, lag = part.carried[hidden[0] - 1]
            raise self._refusal(part.switches[0], v, series.first - lag)
        system = system._replace(nodes=nodes, exact=exact)
        return KalmanPasses(system, part, series, self._at, values, self._limits), state

    def _gathered(self, passes: DiscretePasses | None, values: Floats) -> Floats:
        """Adds the discrete targets and the emitted ones. Gives the posteriors of the rows' likelihoods."""
        if passes is None:
            return _NO_LIKELIHOODS
        series, cards, at, posteriors = (
            self._series,
            self._tracker.network.cards,
            0,
            passes.values[:, self._locals_at :],
        )
        for v in self._discrete:
            values[self._at[v] :][: cards[v]] = passes.values[:, at : (at := at + cards[v])].T
        for v in {emission.variable for emission in self._emissions} & self._at.keys():
            values[self._at[v]], values[self._at[v] + 1] = series.numbers[v], 0.0
        for emission in (each for each in self._emissions if each.variable in self._at):
            rows = emission.missing if series.ahead is None else emission.missing[series.ahead[emission.missing]]
            values[self._at[emission.variable] :][:2, rows] = emission.moments(rows, posteriors)
        return posteriors

    def _checked(self, logs: Floats, values: Floats) -> Floats:
        if not (logs.max() < np.inf and np.isfinite(values.sum())) and -np.inf not in logs:
            raise InputError("the Gaussian nodes' numbers grow too large for float64; is the system unstable?")
        return logs

    def filter(self, every_row: bool) -> Answer:
        series, states = self._series, {}
        values, carried = np.zeros((self._width, series.n_rows)), self._state and self._state.discrete
        passes = self._passes()
        logs, total = self._scales, 0.0
        for number in self._filters:
            kalman, state = self._kalman(number, values)
            states[number] = kalman.filter(state)
            logs += self._checked(kalman.results.logs, values)
        logs = logs[series.first :]
        if passes:
            after = passes.filter(carried, every_row)
            logs, total = (
                (logs + passes.log_likelihoods(carried), 0.0) if every_row else (logs, passes.log_likelihood())
            )
            carried = after
        total = -np.inf if -np.inf in logs else total + float(logs.sum())
        mixture = partial(self._mixture, self._gathered(passes, values))
        return Answer(values[:, series.first :], total, logs, carried and State(self._active, carried, states), mixture)

    def _mixture(self, posteriors: Floats, variable: int) -> Mixture | None:
        row = self._series.n_rows - 1
        found = [each for each in self._emissions if each.variable == variable and row in each.missing]
        return found[0].mixture(row, posteriors) if found else None

    def smooth(self, block_at: Ints | None = None) -> Answer:
        values, blocks = np.zeros((self._width, self._series.n_rows)), np.zeros(0 if block_at is None else block_at[-1])
        passes = self._passes(backward=True, counting=block_at is not None)
        total = float(self._scales.sum())
        for number in self._filters:
            counting = block_at is not None
            smoothing = counting or not self._at.keys().isdisjoint(self._filters[number].members)
            kalman, state = self._kalman(number, values, smoothing, counting)
            if block_at is not None:
                kalman.results = kalman.results._replace(blocks=blocks, block_at=block_at)
            kalman.smooth(state) if smoothing else kalman.filter(state)
            logs = self._checked(kalman.results.logs, values)
            total += -np.inf if -np.inf in logs else float(logs.sum())
        if passes:
            passes.smooth()
            total += passes.log_likelihood()
        posteriors = self._gathered(passes, values)
        for emission in self._emissions if block_at is not None else ():
            emission.add_statistics(posteriors, blocks[block_at[emission.node] :])  # type: ignore[index]
        return Answer(values, total, counts=passes.counts if passes else np.empty(0), blocks=blocks)

    def best(self) -> tuple[Floats, float]:
        passes = self._passes(backward=True, maximising=True)
        assert passes is not None
        passes.smooth()
        return passes.values.T, passes.log_likelihood() + float(self._scales.sum())
