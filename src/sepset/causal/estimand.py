"""Identifying a causal effect, and estimating it from a table."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from sepset.causal.diagram import Diagram, Nodes
from sepset.causal.formula import Formula, check_cells, free_in, text, value
from sepset.causal.separation import reach
from sepset.errors import InputError
from sepset.model.arrays import Floats
from sepset.model.bayesnet import parents_first
from sepset.model.labels import Label, Labels, one_or_many
from sepset.query.data import Data, read_data
from sepset.query.options import check_amount, check_count, generator
from sepset.query.results import Distribution
from sepset.query.structure import edges_of, structure_of


class Effect(Distribution):
    """An estimated Distribution. `interval` maps each label to the ends of its bootstrap interval."""

    __slots__ = ("_do", "interval")
    _do: dict[Label, Label]
    interval: dict[Any, tuple[float, float]]

    def _title(self) -> str:
        forced = ", ".join(f"{name}={label}" for name, label in self._do.items())
        return f"{super()._title()[:-1]} | do({forced}))"


@dataclass(frozen=True, repr=False, eq=False)
class Estimand:
    """A causal effect, as a formula over the observed distribution.

    adjustment_sets: up to 20 minimal sets that meet the back-door criterion, smallest first; perhaps none.
    """

    formula: str
    outcome: tuple[Label, ...]
    do: tuple[Label, ...]
    adjustment_sets: tuple[frozenset[Label], ...]
    _names: Labels = field()
    _formula: Formula = field()

    def __repr__(self) -> str:
        return f"P({', '.join(map(str, self.outcome))} | do({', '.join(map(str, self.do))})) = {self.formula}"

    def estimate(
        self, frame: Any, do: Any, *, level: float = 0.95, resamples: int = 200, seed: Any = 0, weights: Any = None
    ) -> Effect:
        """The outcome's distribution if the variables were set as in `do`, from a table of observed cases.

        Its `interval` is the percentile bootstrap's, at this level. `weights` gives each row's count.
        """
        names, causes = self._names, Labels(self.do)
        if not hasattr(do, "items") or sorted(causes.variable(name) for name in do) != list(range(len(causes))):
            raise InputError(f"do must give a state for each of {list(self.do)}, not {do!r:.80}")
        tail, rng = (1 - check_amount(level, "level", 1)) / 2, generator(seed)
        outcomes = [names.exact[name] for name in self.outcome]
        axes = [
            *outcomes,
            *sorted((_mentioned(self._formula) | {names.exact[name] for name in self.do}) - set(outcomes)),
        ]
        data = read_data(frame, Labels(tuple(names.labels[v] for v in axes)), weights=weights).distinct()
        if (gaps := data.codes.min(axis=1, initial=0) < 0).any():
            raise InputError(
                f"the column {data.names.labels[gaps.argmax()]!r} has empty cells; use fit() and do() instead"
            )
        fixed = {(i := data.names.variable(name)): data.states[i].state(label, name) for name, label in do.items()}
        strata = _Strata(data, axes, self._formula, fixed, len(outcomes))

        point = strata.effect(data.weights)
        if np.isnan(point).any():
            raise InputError(f"the effect cannot be estimated: no row has {strata.first_empty()}")
        n = max(1, round(data.weights.sum()))
        chances = data.weights / data.weights.sum()
        draws = np.array(
            [
                strata.effect(rng.multinomial(n, chances).astype(float))
                for _ in range(check_count(resamples, "resamples"))
            ]
        )
        # A resample that lacks a stratum says nothing, so it counts against both ends.
        low, high = (np.quantile(np.nan_to_num(draws, nan=end), q, axis=0) for end, q in ((0, tail), (1, 1 - tail)))
        effect = Effect(self.outcome, data.states[: len(outcomes)], point, exact=False)
        effect._do = {data.names.labels[i]: data.states[i].labels[state] for i, state in fixed.items()}
        effect.interval = dict(zip(effect, zip(low.tolist(), high.tolist())))
        return effect


def _mentioned(formula: Any) -> frozenset[int]:
    parts = [part for each in vars(formula).values() for part in (each if isinstance(each, tuple) else [each])]
    return frozenset().union(*(part if isinstance(part, frozenset) else _mentioned(part) for part in parts))


class _Strata:
    """Works a formula out on weighted rows. Column i of the data is the variable `axes[i]`."""

    def __init__(self, data: Data, axes: list[int], formula: Formula, fixed: dict[int, int], n_outcomes: int) -> None:
        self._data, self._axes, self._formula, self._fixed, self._n_outcomes = data, axes, formula, fixed, n_outcomes
        self._cells: dict[frozenset[int], tuple[list[int], Any]] = {}
        if len(axes) > 60:
            raise InputError(f"this formula has {len(axes)} variables, which is more than any table can stratify")

    def _counts(self, variables: frozenset[int], weights: Floats) -> Floats:
        if variables not in self._cells:
            shape = [len(states) if v in variables else 1 for v, states in zip(self._axes, self._data.states)]
            check_cells(shape)
            self._cells[variables] = shape, np.ravel_multi_index(tuple(self._data.codes), shape, mode="clip")
        shape, cells = self._cells[variables]
        return np.bincount(cells, weights, math.prod(shape)).astype(float).reshape(shape)

    def effect(self, weights: Floats) -> Floats:
        with np.errstate(invalid="ignore", divide="ignore"):
            table = value(self._formula, lambda variables: self._counts(variables, weights), self._axes)
        for axis, state in self._fixed.items():
            table = table.take([state], axis, mode="clip")
        return table.ravel()

    def first_empty(self) -> str:
        """A stratum with no rows that has the states set, although its other states do occur together."""
        data, chosen = self._data, {self._axes[axis] for axis in self._fixed}
        for variables in sorted(self._cells.copy(), key=lambda each: (len(each), not each & chosen)):
            if variables.isdisjoint(self._axes[: self._n_outcomes]):
                needed = [variables - chosen] if variables & chosen else [variables - {v} for v in variables]
                empty = self._counts(variables, data.weights) == 0
                for others in needed:
                    empty = empty & (self._counts(others, data.weights) > 0)
                for cell in np.argwhere(empty).tolist():
                    shown = {axis: cell[axis] for axis, v in enumerate(self._axes) if v in variables}
                    if all(self._fixed.get(axis, state) == state for axis, state in shown.items()):
                        return ", ".join(f"{data.names.labels[i]}={data.states[i].labels[s]}" for i, s in shown.items())
        return "one of the combinations of states that the formula conditions on"


def identify(edges: Any, outcome: Any, do: Any, confounded: Any = (), hidden: Any = ()) -> Estimand:
    """A formula for P(outcome | do), or NotIdentifiable. Each of the two is a variable or a list of them.

    edges: pairs (cause, effect), a networkx DiGraph or a BayesNet.
    confounded: pairs of variables with a hidden common cause.
    hidden: variables among the edges that are not observed.
    """
    pairs = edges_of(confounded, "confounded")
    names, parents = structure_of(edges, also=[name for pair in pairs for name in pair])
    y, x, unseen = ([names.variable(name) for name in one_or_many(given)] for given in (outcome, do, hidden))
    if not y or not x or len({*y, *x, *unseen}) < len(y) + len(x) + len(unseen):
        raise InputError("outcome and do must each name a variable, and none may stand twice among them and hidden")

    # Hidden variables are projected out: paths through them become arcs, and their common effects confounded.
    through = {v: parents[v] if v in unseen else () for v in range(len(names))}
    order = [v for v in parents_first([[*above, v] for v, above in enumerate(parents)], names) if v not in unseen]
    sources = {v: reach(through, parents[v]) for v in order}
    causes = [[v] for v in unseen] + [[names.variable(name) for name in pair] for pair in pairs]
    tied = {
        pair
        for members in causes
        for pair in combinations(
            [v for v in order if any(u == v or (u in unseen and u in sources[v]) for u in members)], 2
        )
    }
    diagram = Diagram(names, {v: sources[v] - set(unseen) for v in order}, tied)

    def labels(nodes: Nodes | list[int]) -> tuple[Label, ...]:
        return tuple(names.labels[v] for v in nodes)

    sets = diagram.adjustments(frozenset(y), frozenset(x))
    formula = diagram.effect(frozenset(y), frozenset(x), sets)
    shown = text(formula, list(map(str, names.labels)), free_in(formula) | {*x})
    return Estimand(shown, labels(y), labels(x), tuple(frozenset(labels(each)) for each in sets), names, formula)
