"""Identifying a causal effect, and estimating it from a table."""

from __future__ import annotations

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.causal.average import AverageEffect, average_effect
from sepset.causal.diagram import Diagram, Nodes
from sepset.causal.doubly_robust import Options
from sepset.causal.formula import Formula, free_in, mentioned, text
from sepset.causal.learners import chosen_models
from sepset.causal.question import ask
from sepset.causal.strata import Strata, default_resamples, interval
from sepset.causal.study import read_study
from sepset.engines.estimate import Accuracy
from sepset.errors import InputError
from sepset.model.dag import parents_first, reach
from sepset.model.labels import Labels, as_label, one_or_many
from sepset.model.structure import edges_of, structure_of
from sepset.options import check_amount, check_count, check_positive, generator, thread_count
from sepset.query.results import Distribution
from sepset.tables.remedies import offering
from sepset.tables.training import declared_states, read_data
from sepset.typing import DeclaredStates, Label, Names, Pairs, Seed, Structure, TableLike, Weights

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.base import BaseEstimator


class Effect(Distribution):
    """A Distribution that was estimated from data, which `Estimand.estimate` returns.

    Attributes
    ----------
    interval : dict
        From each label to the two ends of its bootstrap interval.

    Examples
    --------
    >>> import sepset
    >>> net = sepset.example("sprinkler")
    >>> effect = sepset.identify(net, "W", "S").estimate(sepset.infer(net).sample(5000, seed=0), {"S": "T"})
    >>> low, high = effect.interval["T"]
    >>> low < effect["T"] < high
    True
    """

    __slots__ = ("_do", "interval")
    _do: dict[Label, Label]
    interval: dict[Any, tuple[float, float]]

    def _title(self) -> str:
        forced = ", ".join(f"{name}={label}" for name, label in self._do.items())
        return f"{super()._title()[:-1]} | do({forced}))"


@dataclass(frozen=True, repr=False, eq=False)
class Estimand:
    """A causal effect as a formula over the observed distribution, which `identify` returns.

    Attributes
    ----------
    formula : str
        The formula, as text.
    outcome : tuple
        The variables whose distribution it gives.
    do : tuple
        The variables that are set by force.
    adjustment_sets : tuple of frozenset
        Up to 20 minimal sets that meet the back-door criterion, smallest first; perhaps none.

    Examples
    --------
    >>> import sepset
    >>> sepset.identify(sepset.example("sprinkler"), "W", "S").adjustment_sets
    (frozenset({'R'}), frozenset({'C'}))
    """

    formula: str
    outcome: tuple[Label, ...]
    do: tuple[Label, ...]
    adjustment_sets: tuple[frozenset[Label], ...]
    _names: Labels = field()
    _formula: Formula = field()
    _diagram: Diagram = field()

    def __repr__(self) -> str:
        return f"P({', '.join(map(str, self.outcome))} | do({', '.join(map(str, self.do))})) = {self.formula}"

    def estimate(
        self,
        frame: TableLike,
        do: Mapping[Any, Label],
        *,
        level: float = 0.95,
        resamples: int | None = None,
        seed: Seed = 0,
        weights: Weights = None,
        states: DeclaredStates = None,
    ) -> Effect:
        """Estimate the outcome's distribution under an intervention, from a table of observed cases.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
            A row for each case, and a column for each variable of the formula.
        do : mapping
            The label that each of the estimand's `do` variables is set to.
        level : float, default 0.95
            The level of the bootstrap interval.
        resamples : int, optional
            The number of bootstrap samples. By default it depends on their cost.
        seed : int or numpy.random.Generator, default 0
            For the bootstrap.
        weights : array or str, optional
            Each row's count, or the name of a column that holds them.
        states : list or mapping, optional
            One list of labels for all variables, or a mapping to lists or to numbers of states. By default, those in
            the data.

        Returns
        -------
        Effect
            The distribution, with an interval for each probability.

        Raises
        ------
        InputError
            If a column is lacking, or the table has no case for a term that the formula needs.

        Examples
        --------
        >>> import sepset
        >>> net = sepset.example("sprinkler")
        >>> cases = sepset.infer(net).sample(5000, seed=0)
        >>> round(sepset.identify(net, "W", "S").estimate(cases, {"S": "T"})["T"], 1)
        0.9
        """
        names, causes = self._names, Labels(self.do)
        if not hasattr(do, "items") or sorted(causes.variable(name) for name, _ in do.items()) != list(
            range(len(causes))
        ):
            raise InputError(f"do must give a state for each of {list(self.do)}, not {do!r:.80}")
        level, rng = check_amount(level, "level", 1), generator(seed)
        outcomes = [names.exact[name] for name in self.outcome]
        axes = [
            *outcomes,
            *sorted((mentioned(self._formula) | {names.exact[name] for name in self.do}) - set(outcomes)),
        ]
        declared = declared_states(names, states)
        used = Labels(tuple(names.labels[v] for v in axes))
        # Strata such as ages in years are what the user means, and any that is too thin shows in the interval.
        with offering("states"):
            data = read_data(frame, used, [declared[v] for v in axes], weights=weights, measuring=False).distinct()
        if (gaps := data.codes.min(axis=1, initial=0) < 0).any():
            raise InputError(
                f"the column {data.names.labels[gaps.argmax()]!r} has empty cells; use effect(), or fit() and do()"
            )
        fixed = {(i := data.names.variable(name)): data.states[i].state(label, name) for name, label in do.items()}
        strata = Strata(data, axes, self._formula, len(outcomes))

        point = strata.effects(fixed, data.weights[:, None])[0, :, 0]
        if np.isnan(point).any():
            raise InputError(f"the effect cannot be estimated: no row has {strata.first_empty(fixed)}")
        resamples = default_resamples(level) if resamples is None else resamples
        draws = [
            strata.effects(fixed, each, rng) for each in strata.resampled(check_count(resamples, "resamples"), rng)
        ]
        low, high = interval(np.concatenate(draws, axis=-1), level)
        low, high = np.clip(low, 0, point), np.clip(high, point, np.maximum(point, 1))
        effect = Effect(self.outcome, data.states[: len(outcomes)], point, Accuracy.ESTIMATED)
        effect._do = {data.names.labels[i]: data.states[i].labels[state] for i, state in fixed.items()}
        effect.interval = dict(zip(effect, zip(low.tolist(), high.tolist())))
        return effect

    def effect(
        self,
        frame: TableLike,
        treated: Label | float | Mapping[Any, Label] = 1,
        control: Label | float | Mapping[Any, Label] = 0,
        given: Mapping[Any, Label | float | Set[Label] | pd.Interval] | None = None,
        model: BaseEstimator | tuple[BaseEstimator | None, BaseEstimator | None] | None = None,
        *,
        level: float = 0.95,
        folds: int | None = None,
        seed: Seed = 0,
        weights: Weights = None,
        states: DeclaredStates = None,
        threads: int | None = None,
    ) -> AverageEffect:
        """Estimate by how much the treatment changes the outcome on average, from a table of observed cases.

        That is the difference in the outcome's mean, or for two states in the probability of the one that True
        matches. It comes from the formula on frequencies if the strata are full, and otherwise from a cross-fitted
        doubly robust estimate over an adjustment set.

        Parameters
        ----------
        frame : pandas, Polars or Arrow table
            A row for each case. Empty cells are taken to be missing at random, as the result's `assumptions` say.
        treated, control : label or mapping, default 1 and 0
            The two states of the treatment to compare. With several treatments, a mapping from each to its state.
        given : mapping, optional
            The subgroup: from variables that the treatment does not affect, to a label, a set of labels, or a
            pandas.Interval of numbers.
        model : scikit-learn estimator or pair, optional
            Asks for the doubly robust estimate, with this model. A regressor is for the outcome. A classifier is for
            the treatment, and for an outcome of two states. A pair is (outcome's, treatment's).
        level : float, default 0.95
            The level of the interval.
        folds : int, optional
            For cross-fitting. By default 5, or 2 from 20,000 rows.
        seed : int or numpy.random.Generator, default 0
            For the bootstrap, the folds and the models.
        weights : array or str, optional
            Each row's count, or the name of a column that holds them.
        states : list or mapping, optional
            As for `estimate`. A column of numbers whose states are declared is no measurement.
        threads : int, optional
            The most threads to use. By default, one for each core.

        Returns
        -------
        AverageEffect
            Its value, its interval, and the method that was used.

        Raises
        ------
        InputError
            If the treated and the controls overlap poorly; if strata are empty and there is no adjustment set; or if
            `given` names a descendant of the treatment.
        NotIdentifiable
            If no formula gives the effect in this subgroup.

        Examples
        --------
        >>> import sepset
        >>> net = sepset.example("sprinkler")
        >>> cases = sepset.infer(net).sample(5000, seed=0)
        >>> effect = sepset.identify(net, "W", "S").effect(cases, "T", "F", given={"R": "F"})
        >>> round(effect.value, 1), effect.method
        (0.9, 'frequencies')
        """
        question = ask(self._names, self._diagram, self.outcome, self.do, treated, control, given)
        options = Options(
            check_positive(check_amount(level, "level", 1), "level"),
            chosen_models(model),
            None if folds is None else check_count(folds, "folds", 2),
            generator(seed),
            thread_count(threads),
        )
        return average_effect(read_study(question, frame, weights, states), options)


def identify(edges: Structure, outcome: Names, do: Names, confounded: Pairs = (), hidden: Names = ()) -> Estimand:
    """Find a formula for P(outcome | do) over the distribution of the observed variables.

    Parameters
    ----------
    edges : list of pairs, networkx.DiGraph or BayesNet
        The causal graph, as pairs (cause, effect).
    outcome : str, int or list
        The variables whose distribution is wanted.
    do : str, int or list
        The variables that are set by force.
    confounded : list of pairs, optional
        Variables with a hidden common cause.
    hidden : list, optional
        Variables among the edges that are not observed.

    Returns
    -------
    Estimand
        The formula, which can be estimated from a table.

    Raises
    ------
    NotIdentifiable
        If there is no such formula. Its message names any instruments.

    Examples
    --------
    >>> import sepset
    >>> sepset.identify([("age", "drug"), ("age", "cure"), ("drug", "cure")], "cure", "drug").formula
    'Σ_{age} P(age) P(cure | age, drug)'
    """
    pairs = edges_of(confounded, "confounded")
    # An outcome or a treatment may have no edge, but any other new name is more likely a slip than a variable.
    asked = Labels(tuple(as_label(name, "a variable's name") for name in (*one_or_many(outcome), *one_or_many(do))))
    names, parents = structure_of(edges, also=[name for pair in pairs for name in pair if asked.matches(name)])
    for pair in pairs:
        if names.variable(pair[0]) == names.variable(pair[1]):
            raise InputError(f"confounded must pair two different variables, unlike {pair}")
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
    named = tuple(frozenset(labels(each)) for each in sets)
    return Estimand(shown, labels(y), labels(x), named, names, formula, diagram)
