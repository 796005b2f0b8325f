"""What queries return."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sepset.engines.estimate import Accuracy
from sepset.errors import UnknownName
from sepset.model.arrays import Floats, Ints, shaped, starts
from sepset.model.base import Model
from sepset.model.labels import Label, Labels

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")


@dataclass(frozen=True, repr=False)
class Info:
    """How an answer was reached. `log_z_bounds` holds a lower and an upper bound, which may be infinite.

    `converged` says only that the method settled. `accuracy` says what is known of the probabilities' error:
    "exact", "error estimated" or "error unknown".

    The rest are None unless the method gives them: the last round's `residual`; the worst `r_hat` and
    effective sample size, `ess`; each probability's `standard_errors`, by variable and state; and that of
    log Z, `log_z_error`.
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
        return Accuracy.of(self.exact, self.converged and self.standard_errors is not None).value

    def _figures(self) -> dict[str, Any]:
        known = {name: value for name, value in vars(self).items() if value is not None and name != "standard_errors"}
        return known if self.exact else known | {"accuracy": self.accuracy}

    def __repr__(self) -> str:
        return f"Info({', '.join(f'{name}={value!r}' for name, value in self._figures().items())})"


class Distribution(Mapping[Any, float]):
    """Probabilities by label: `d["yes"]` for one variable, `d["yes", "no"]` for a joint."""

    __slots__ = ("_accuracy", "_flat", "_states", "_variables")

    def __init__(
        self, variables: tuple[Label, ...], states: Sequence[Labels], flat: Floats, accuracy: Accuracy = Accuracy.EXACT
    ) -> None:
        self._variables, self._states, self._flat, self._accuracy = variables, states, flat, accuracy

    @property
    def exact(self) -> bool:
        return self._accuracy is Accuracy.EXACT

    @property
    def variables(self) -> tuple[Label, ...]:
        return self._variables

    @property
    def states(self) -> dict[Label, tuple[Label, ...]]:
        return {name: states.labels for name, states in zip(self._variables, self._states)}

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

    def __repr__(self) -> str:
        shown = [f"{key!r}: {p:.6g}" for key, p in zip(self, self._flat[:32])]
        more = ", ..." if len(self) > len(shown) else ""
        remark = f" ({self._accuracy})" * (self._accuracy is Accuracy.UNKNOWN)
        return f"{self._title()} {'=' if self.exact else '≈'} {{{', '.join(shown)}{more}}}{remark}"

    def _title(self) -> str:
        return f"P({', '.join(map(str, self._variables))})"

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import distributions_html

        return distributions_html({", ".join(map(str, self._variables)): self}, self._accuracy)

    def to_numpy(self) -> Floats:
        """A new array, with an axis for each variable."""
        return shaped(self._flat, [len(states.labels) for states in self._states]).copy()

    def to_pandas(self) -> pd.Series:
        """A Series indexed by label, with a level for each variable."""
        import pandas as pd

        levels = [pd.Index(states.labels, name=name) for name, states in zip(self._variables, self._states)]
        index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)
        return marked(pd.Series(self._flat, index, name="probability", copy=True), self.exact)


class Marginals(Mapping[Label, Distribution]):
    """Each variable's Distribution."""

    __slots__ = ("_accuracy", "_answer", "_asked", "_model")

    def __init__(self, model: Model, answer: Floats, asked: Sequence[int] | None, accuracy: Accuracy) -> None:
        self._model, self._answer, self._accuracy = model, answer, accuracy
        self._asked = None if asked is None else dict.fromkeys(asked)

    @property
    def exact(self) -> bool:
        return self._accuracy is Accuracy.EXACT

    def __getitem__(self, name: Any) -> Distribution:
        variable = self._model._names.variable(name)
        if self._asked is not None and variable not in self._asked:
            raise UnknownName(f"the marginal of {name!r} was not asked for")
        return marginal_of(self._model, self._answer, variable, self._accuracy)

    def __iter__(self) -> Iterator[Label]:
        names = self._model.variables
        return iter(names) if self._asked is None else (names[v] for v in self._asked)

    def __len__(self) -> int:
        return len(self._model.variables if self._asked is None else self._asked)

    def __repr__(self) -> str:
        shown = [repr(self[name]) for name, _ in zip(self, range(50))]
        return "\n".join(shown + [f"... and {len(self) - len(shown):,} more"] * (len(self) > len(shown)))

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import distributions_html

        return distributions_html(self, self._accuracy)

    def to_numpy(self) -> Floats:
        """A new array, (variables, most states), padded with zeros."""
        model, asked = self._model, self._asked
        if asked is None and model._pairwise is not None:
            return self._answer[:-1].reshape(model._pairwise.unary.shape).copy()
        places = model._prepared.get("padded") if asked is None else None
        if places is None:
            rows = slice(None) if asked is None else list(asked)
            cards, first = model._cards[rows], model._first_state[:-1][rows]
            states = np.arange(cards.max(initial=0))
            places = np.where(states < cards[:, None], first[:, None] + states, -1)  # An answer ends in a zero.
            if asked is None:
                model._prepared["padded"] = places
        table: Floats = self._answer.take(places)
        return table

    def to_pandas(self) -> pd.Series:
        """A Series indexed by variable and state."""
        import pandas as pd

        model = self._model
        asked = range(len(model.variables)) if self._asked is None else list(self._asked)
        cards, labels = model._cards[asked], [label for v in asked for label in model._states[v].labels]
        names = pd.Index(list(self), tupleize_cols=False).repeat(cards)
        index = pd.MultiIndex.from_arrays([names, labels], names=["variable", "state"])
        places = np.arange(len(labels)) + np.repeat(model._first_state[asked] - starts(cards)[:-1], cards)
        return marked(pd.Series(self._answer[places], index, float, name="probability"), self.exact)


def marked(table: T, exact: bool) -> T:
    """A pandas result that is not exact says so in its `attrs`."""
    if not exact and hasattr(table, "attrs"):
        table.attrs["exact"] = False
    return table


def marginal_of(model: Model, answer: Floats, variable: int, accuracy: Accuracy) -> Distribution:
    states, first = model._states[variable], model._first_state.item(variable)
    flat = answer[first : first + len(states.labels)]
    return Distribution((model._names.labels[variable],), (states,), flat, accuracy)


@dataclass(frozen=True)
class SearchInfo:
    """How an assignment was found.

    `exact` says that it is proven the best. If `score_is_exact` is false, its `log_score` is only an
    estimate: a lower bound, since some of the variables to be summed out were too costly to sum.
    """

    exact: bool
    converged: bool
    iterations: int
    score_is_exact: bool


EXACT_SEARCH = SearchInfo(exact=True, converged=True, iterations=1, score_is_exact=True)


class Assignment(Mapping[Label, Label]):
    """A label for each variable."""

    __slots__ = ("_asked", "_info", "_log_score", "_model", "_states", "_upper_bound")

    def __init__(
        self,
        model: Model,
        asked: Sequence[int] | None,
        states: Ints,
        log_score: float,
        upper_bound: float,
        info: SearchInfo,
    ) -> None:
        self._model = model
        self._states = states
        self._log_score = log_score
        self._upper_bound = upper_bound
        self._info = info
        self._asked = None if asked is None else {variable: i for i, variable in enumerate(asked)}

    @property
    def log_score(self) -> float:
        """The log of its weight with the evidence, not normalised: the joint probability, in a BayesNet."""
        return self._log_score

    @property
    def upper_bound(self) -> float:
        """No assignment has a higher `log_score` than this, but for those before it in `top_k`."""
        return self._upper_bound

    @property
    def optimal(self) -> bool:
        """True only if that is proven."""
        return self._info.exact

    @property
    def info(self) -> SearchInfo:
        return self._info

    def __getitem__(self, name: Any) -> Label:
        variable = self._model._names.variable(name)
        if self._asked is not None and variable not in self._asked:
            raise UnknownName(f"{name!r} was summed out, so it has no state in this assignment")
        state = int(self._states[variable if self._asked is None else self._asked[variable]])
        return self._model._states[variable].labels[state]

    def __iter__(self) -> Iterator[Label]:
        names = self._model.variables
        return iter(names) if self._asked is None else (names[v] for v in self._asked)

    def __len__(self) -> int:
        return len(self._states)

    def __repr__(self) -> str:
        shown = [f"{name!r}: {self[name]!r}" for name, _ in zip(self, range(32))]
        bound = (
            f", at most {self._upper_bound:.6g} possible" if self._upper_bound < math.inf else ", not proven the best"
        )
        proof = "" if self.optimal else bound
        return f"{{{', '.join(shown + ['...'] * (len(self) > 32))}}} (log score {self._log_score:.6g}{proof})"

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import assignment_html

        return assignment_html(self)

    def to_numpy(self) -> Ints:
        """A new array with each state's position among its variable's states."""
        return np.array(self._states, np.int64)
