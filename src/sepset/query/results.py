"""What queries return."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.display import Displayed
from sepset.engines.estimate import Accuracy, Best
from sepset.errors import UnknownName
from sepset.model.arrays import Floats, Ints, shaped, starts
from sepset.model.data import ModelData, per_model
from sepset.model.labels import Labels
from sepset.model.mistakes import NoAttribute
from sepset.query.density import Density
from sepset.typing import Label

if TYPE_CHECKING:
    import pandas as pd

    from sepset.query.inference import Inference

_EXACT = Accuracy.EXACT


@dataclass(frozen=True, repr=False)
class Info:
    """How a posterior's sums were done, as `Posterior.info` gives it.

    An attribute that the method has no figure for is None.

    Attributes
    ----------
    exact : bool
        Whether every sum that the posterior has given is exact.
    converged : bool
        Whether the method settled. That alone says nothing of how near it came: see `accuracy`.
    iterations : int
        Rounds, sweeps of each chain, or samples.
    log_z_bounds : tuple of two floats
        A lower and an upper bound on log Z that are certain. Either may be infinite.
    residual : float
        How far the last round moved a belief.
    r_hat : float
        The worst split R-hat of the chains.
    ess : float
        The least effective sample size.
    standard_errors : Marginals
        The standard error of each probability, by variable and state; for a Gaussian, of its `mean` and its `sd`.
    log_z_error : float
        The standard error of log Z.

    Examples
    --------
    >>> import sepset
    >>> info = sepset.infer(sepset.example("asia"), {"dysp": "yes"}, sepset.LoopyBP()).info
    >>> info.exact, info.converged, info.accuracy
    (False, True, 'error unknown')
    """

    exact: bool
    converged: bool
    iterations: int
    log_z_bounds: tuple[float, float]
    residual: float | None = None
    r_hat: float | None = None
    ess: float | None = None
    standard_errors: Marginals | None = None
    log_z_error: float | None = None

    @property
    def accuracy(self) -> str:
        """What is known of the probabilities' error: "exact", "error estimated" or "error unknown"."""
        return Accuracy.of(self.exact, self.converged and self.standard_errors is not None).value

    def _figures(self) -> dict[str, Any]:
        known = {name: value for name, value in vars(self).items() if value is not None and name != "standard_errors"}
        return known if self.exact else known | {"accuracy": self.accuracy}

    def __repr__(self) -> str:
        return f"Info({', '.join(f'{name}={value!r}' for name, value in self._figures().items())})"


class Distribution(Mapping[Any, float], Displayed):
    """Probabilities by label: `d["yes"]` for one variable, and `d["yes", "no"]` for a joint.

    It is a read-only mapping, which `Posterior.marginal` returns.

    Examples
    --------
    >>> import sepset
    >>> lung = sepset.infer(sepset.example("asia")).marginal("lung")
    >>> lung
    P(lung) = {'yes': 0.055, 'no': 0.945}
    >>> max(lung, key=lung.get)
    'no'
    """

    __slots__ = ("_accuracy", "_flat", "_states", "_variables")

    def __init__(
        self, variables: tuple[Label, ...], states: Sequence[Labels], flat: Floats, accuracy: Accuracy = Accuracy.EXACT
    ) -> None:
        self._variables, self._states, self._flat, self._accuracy = variables, states, flat, accuracy

    @property
    def exact(self) -> bool:
        """Whether the probabilities are exact."""
        return self._accuracy is Accuracy.EXACT

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables, in the order of the labels in a key."""
        return self._variables

    @property
    def states(self) -> dict[Label, tuple[Label, ...]]:
        """Each variable's labels, in the order of the array's axes."""
        return {name: states.labels for name, states in zip(self._variables, self._states)}

    @property
    def mean(self) -> float:
        """The mean of a variable whose states are numbers, or Intervals, each of which counts as evenly filled."""
        weights, centres, _ = self._moments()
        return float(weights @ centres)

    @property
    def sd(self) -> float:
        """The standard deviation of such a variable."""
        weights, centres, spreads = self._moments()
        return math.sqrt(weights @ ((centres - weights @ centres) ** 2 + spreads**2))

    def _moments(self) -> tuple[Floats, Floats, Floats]:
        """The probability, mean and sd of each state that is possible."""
        name, possible = self._variables[0], self._flat > 0
        if len(self._states) > 1 or (moments := self._states[0].moments()) is None:
            raise NoAttribute(f"{self._title()} has no mean or sd, which need one variable with numbers or Intervals")
        if np.isnan(moments[0][possible]).any():
            raise NoAttribute(f"{name!r} has no mean or sd, since an interval is infinite; give its Intervals a `span`")
        return self._flat[possible], moments[0][possible], moments[1][possible]

    def __getitem__(self, key: Any) -> float:
        labels = key if isinstance(key, tuple) else (key,)
        if len(labels) != len(self._states):
            raise UnknownName(f"give one label for each of {list(self._variables)}, not {key!r}")
        index = 0
        for label, states, name in zip(labels, self._states, self._variables):
            index = index * len(states.labels) + states.state(label, name)
        return self._flat.item(index)

    def __iter__(self) -> Iterator[Any]:
        if len(self._states) == 1:
            return iter(self._states[0].labels)
        return product(*(states.labels for states in self._states))

    def __len__(self) -> int:
        return len(self._flat)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Floats:
        """Without this, NumPy would take the labels for the values."""
        return np.array(self.to_numpy(), dtype)

    def __repr__(self) -> str:
        shown = [f"{key!r}: {p:.6g}" for key, p in zip(self, self._flat[:32])]
        more = ", ..." if len(self) > len(shown) else ""
        remark = f" ({self._accuracy})" * (self._accuracy is Accuracy.UNKNOWN)
        return f"{self._title()} {'=' if self.exact else '≈'} {{{', '.join(shown)}{more}}}{remark}"

    def _title(self) -> str:
        return f"P({', '.join(map(str, self._variables))})"

    def to_numpy(self) -> Floats:
        """Copy the probabilities into an array.

        Returns
        -------
        numpy.ndarray
            With an axis for each variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.infer(sepset.example("asia")).marginal("smoke", "lung").to_numpy()
        array([[0.05 , 0.45 ],
               [0.005, 0.495]])
        """
        return shaped(self._flat, [len(states.labels) for states in self._states]).copy()

    def to_pandas(self) -> pd.Series:
        """Copy the probabilities into a Series.

        Returns
        -------
        pandas.Series
            Indexed by label, with a level for each variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.infer(sepset.example("asia")).marginal("lung").to_pandas().round(3).to_dict()
        {'yes': 0.055, 'no': 0.945}
        """
        import pandas as pd

        levels = [pd.Index(states.labels, name=name) for name, states in zip(self._variables, self._states)]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
        return marked(pd.Series(self._flat, index, name="probability", copy=True), self.exact)


class Marginals(Mapping[Label, Any], Displayed):
    """A read-only mapping from variables to their Distributions, which `Posterior.marginals` returns.

    A Gaussian variable has a Density, and in arrays and series its mean and sd stand in the place of probabilities.

    Examples
    --------
    >>> import sepset
    >>> marginals = sepset.infer(sepset.example("asia")).marginals()
    >>> len(marginals), round(marginals["bronc"]["yes"], 3)
    (8, 0.45)
    """

    __slots__ = ("_accuracy", "_answer", "_asked", "_inference", "_model")

    def __init__(
        self,
        model: ModelData,
        answer: Floats,
        asked: Sequence[int] | None,
        accuracy: Accuracy,
        inference: Inference | None = None,
    ) -> None:
        self._model, self._answer, self._accuracy, self._inference = model, answer, accuracy, inference
        self._asked = None if asked is None else dict.fromkeys(asked)

    @property
    def exact(self) -> bool:
        """Whether the probabilities are exact."""
        return self._accuracy is Accuracy.EXACT

    def __getitem__(self, name: Any) -> Any:
        variable = self._model.names.variable(name)
        if self._asked is not None and variable not in self._asked:
            raise UnknownName(f"the marginal of {name!r} was not asked for")
        return marginal_of(self._model, self._answer, variable, self._accuracy, self._inference)

    def __iter__(self) -> Iterator[Label]:
        names = self._model.variables
        return iter(names) if self._asked is None else (names[v] for v in self._asked)

    def __len__(self) -> int:
        return len(self._model.variables if self._asked is None else self._asked)

    def __repr__(self) -> str:
        shown = [repr(self[name]) for name, _ in zip(self, range(50))]
        return "\n".join(shown + [f"... and {len(self) - len(shown):,} more"] * (len(self) > len(shown)))

    def to_numpy(self) -> Floats:
        """Copy the probabilities into an array.

        Returns
        -------
        numpy.ndarray of shape (variables, most states)
            A variable with fewer states is padded with zeros.

        Examples
        --------
        >>> import sepset
        >>> sepset.infer(sepset.example("asia")).marginals(["smoke", "lung"]).to_numpy()
        array([[0.5  , 0.5  ],
               [0.055, 0.945]])
        """
        model, asked = self._model, self._asked
        if asked is None and model.pairwise is not None:
            return self._answer[:-1].reshape(model.pairwise.unary.shape).copy()
        table: Floats = self._answer.take(
            _all_places(model.origin or model) if asked is None else _places(model, list(asked))
        )
        return table

    def to_pandas(self) -> pd.Series:
        """Copy the probabilities into a Series.

        Returns
        -------
        pandas.Series
            Indexed by variable and state.

        Examples
        --------
        >>> import sepset
        >>> sepset.infer(sepset.example("asia")).marginals("lung").to_pandas().round(3).to_dict()
        {('lung', 'yes'): 0.055, ('lung', 'no'): 0.945}
        """
        import pandas as pd

        model = self._model
        asked = range(len(model.variables)) if self._asked is None else list(self._asked)
        cards, labels = np.diff(model.first_state)[asked], [label for v in asked for label in model.entries(v)]
        names = pd.Index(list(self), tupleize_cols=False).repeat(cards)
        index = pd.MultiIndex.from_arrays([names, labels], names=["variable", "state"])
        places = np.arange(len(labels)) + np.repeat(model.first_state[asked] - starts(cards)[:-1], cards)
        return marked(
            pd.Series(self._answer[places], index, float, name="value" if model.gaussians else "probability"),
            self.exact,
        )


def _places(model: ModelData, variables: list[int] | slice = slice(None)) -> Ints:
    """Where each state of each variable stands in an answer. The padding points at the zero that ends it."""
    cards, first = np.diff(model.first_state)[variables], model.first_state[:-1][variables]
    states = np.arange(cards.max(initial=0))
    return np.where(states < cards[:, None], first[:, None] + states, -1)


_all_places: Callable[[ModelData], Ints] = per_model(lambda model: _places(model))


def marked[T](table: T, exact: bool) -> T:
    """A pandas result that is not exact says so in its `attrs`."""
    if not exact and hasattr(table, "attrs"):
        table.attrs["exact"] = False
    return table


def marginal_of(
    model: ModelData, answer: Floats, variable: int, accuracy: Accuracy, inference: Inference | None
) -> Any:
    """A Distribution; or for a Gaussian a Density, whose components the inference gives if they are wanted."""
    states, first, names = model.states[variable], model.first_state.item(variable), (model.variables[variable],)
    if not states.labels:
        mixed = inference is not None and (len(model.gaussians) < len(model.states) or accuracy is not _EXACT)
        source = partial(_mixture_of, inference, variable) if mixed else None
        return Density(names, answer.item(first), answer.item(first + 1), accuracy, source)
    return Distribution(names, (states,), answer[first : first + len(states.labels)], accuracy)


def _mixture_of(inference: Any, variable: int) -> Any:
    return inference.mixture([variable])[0]


@dataclass(frozen=True)
class SearchInfo:
    """How an assignment was found, as `Assignment.info` gives it.

    Attributes
    ----------
    exact : bool
        Whether the assignment is proven the best.
    converged : bool
        Whether the search ended by itself.
    iterations : int
        The rounds or moves that it took.
    score_is_exact : bool
        If false, the `log_score` is only a lower bound, since some variables were too costly to sum out.

    Examples
    --------
    >>> import sepset
    >>> sepset.infer(sepset.example("asia")).most_probable().info
    SearchInfo(exact=True, converged=True, iterations=1, score_is_exact=True)
    """

    exact: bool
    converged: bool
    iterations: int
    score_is_exact: bool


class Assignment(Mapping[Label, Any], Displayed):
    """A read-only mapping from variables to labels, which `Posterior.most_probable` and `top_k` return.

    Examples
    --------
    >>> import sepset
    >>> best = sepset.infer(sepset.example("asia"), {"dysp": "yes"}).most_probable()
    >>> best["bronc"], round(best.log_score, 3), best.optimal
    ('yes', -1.604, True)
    """

    __slots__ = ("_asked", "_best", "_model")

    def __init__(self, model: ModelData, asked: Sequence[int] | None, best: Best) -> None:
        self._model, self._best = model, best
        self._asked = None if asked is None else {variable: i for i, variable in enumerate(asked)}

    @property
    def log_score(self) -> float:
        """The log of its weight with the evidence, not normalised: the joint probability, in a BayesNet."""
        return self._best.log_score

    @property
    def upper_bound(self) -> float:
        """No assignment has a higher `log_score` than this, but for those before it in `top_k`."""
        return self._best.upper_bound

    @property
    def optimal(self) -> bool:
        """Whether it is proven that no assignment is better, but for those before it in `top_k`."""
        return self._best.optimal

    @property
    def info(self) -> SearchInfo:
        """How it was found."""
        best = self._best
        return SearchInfo(best.optimal, best.converged, best.iterations, best.score_is_exact)

    def __getitem__(self, name: Any) -> Any:
        variable = self._model.names.variable(name)
        if self._asked is not None and variable not in self._asked:
            raise UnknownName(f"{name!r} was summed out, so it has no state in this assignment")
        state = self._best.states[variable if self._asked is None else self._asked[variable]]
        return float(state) if variable in self._model.gaussians else self._model.states[variable].labels[int(state)]

    def __iter__(self) -> Iterator[Label]:
        names = self._model.variables
        return iter(names) if self._asked is None else (names[v] for v in self._asked)

    def __len__(self) -> int:
        return len(self._best.states)

    def __repr__(self) -> str:
        shown = [f"{name!r}: {self[name]!r}" for name, _ in zip(self, range(32))]
        bound = (
            f", at most {self._best.upper_bound:.6g} possible"
            if self._best.upper_bound < math.inf
            else ", not proven the best"
        )
        proof = "" if self.optimal else bound
        return f"{{{', '.join(shown + ['...'] * (len(self) > 32))}}} (log score {self._best.log_score:.6g}{proof})"

    def to_numpy(self) -> Ints | Floats:
        """Give each state's position among its variable's states.

        Returns
        -------
        numpy.ndarray of int
            With an entry for each variable, in order. With Gaussians it is of floats, and has their means.

        Examples
        --------
        >>> import sepset
        >>> sepset.infer(sepset.example("asia"), {"dysp": "yes"}).most_probable().to_numpy()
        array([1, 1, 0, 1, 0, 1, 1, 0])
        """
        if self._model.gaussians and self._asked is None:
            return np.array(self._best.states, np.float64)
        return np.array(self._best.states, np.int64)
