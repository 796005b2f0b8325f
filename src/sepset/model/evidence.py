"""Hard and soft findings, and their translation from labels to positions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, as_weights
from sepset.model.data import ModelData
from sepset.model.labels import MISSING, Labels
from sepset.typing import Label, Numbers


class Likelihood:
    """Soft evidence: how likely an observation is under each state of a variable.

    Parameters
    ----------
    weights : mapping or list
        A weight for every state: by label, or in the order of the states. Only their ratios affect a posterior, but
        `log_z` and `log_probability` include their scale.

    Raises
    ------
    InputError
        If a weight is negative or not finite.

    Examples
    --------
    >>> import sepset
    >>> doubtful = sepset.Likelihood({"yes": 3, "no": 1})
    >>> sepset.infer(sepset.example("asia"), {"smoke": doubtful}).marginal("smoke")
    P(smoke) = {'yes': 0.75, 'no': 0.25}
    """

    def __init__(self, weights: Numbers) -> None:
        pairs = list(weights.items()) if hasattr(weights, "items") else None
        self._labels = None if pairs is None else [label for label, _ in pairs]
        values = weights if pairs is None else [weight for _, weight in pairs]
        self._weights = as_weights(values, "a Likelihood")
        if self._weights.ndim != 1:
            raise InputError("a Likelihood needs one weight for each state")

    def __repr__(self) -> str:
        weights = self._weights.tolist()
        return f"Likelihood({weights if self._labels is None else dict(zip(self._labels, weights))})"

    def _in_order(self, states: Labels, variable: Label) -> Floats:
        given = self._labels
        positions = range(len(self._weights)) if given is None else [states.state(s, variable) for s in given]
        if sorted(positions) != list(range(len(states))):
            raise InputError(f"the Likelihood of {variable!r} must give one weight for each of {list(states.labels)}")
        weights: Floats = self._weights[np.argsort(positions)]
        return weights


class AnyOf(frozenset[Label]):
    """A finding that is a set of labels, as a posterior gives it back. It prints as the command takes it."""

    def __init__(self, labels: Sequence[Label]) -> None:
        self.labels = tuple(labels)

    def __str__(self) -> str:
        return "|".join(map(str, self.labels))

    def __repr__(self) -> str:
        return f"{{{', '.join(map(repr, self.labels))}}}"


class Evidence(NamedTuple):
    """Findings by position: a state for each observed variable, and weights for each soft one."""

    hard: dict[int, int]
    soft: dict[int, Floats]
    sets: frozenset[int] = frozenset()  # the soft findings that were given as sets of states

    @property
    def log_most(self) -> float:
        """The most that it can add to an assignment's log weight."""
        return sum(math.log(weights.max()) for weights in self.soft.values())

    def only(self, variables: Any) -> Evidence:
        return Evidence(
            {v: self.hard[v] for v in variables if v in self.hard},
            {v: self.soft[v] for v in variables if v in self.soft},
            self.sets,
        )

    def updated(self, newer: Evidence, withdrawn: Iterable[int]) -> Evidence:
        """With the newer findings in place of any on their variables, and none on the withdrawn."""
        kept = self.only(sorted({*self.hard, *self.soft} - {*newer.hard, *newer.soft, *withdrawn}))
        sets = frozenset(self.sets & kept.soft.keys()) | newer.sets
        return Evidence(kept.hard | newer.hard, kept.soft | newer.soft, sets)


NO_EVIDENCE = Evidence({}, {})


def soft_weights(evidence: Evidence, first_state: Ints) -> Floats:
    """A weight for every state of every variable, which is 1 where there is no likelihood."""
    weights = np.ones(first_state[-1])
    for variable, likelihood in evidence.soft.items():
        weights[first_state[variable] : first_state[variable + 1]] = likelihood
    return weights


def encode(model: ModelData, findings: Any) -> Evidence:
    """Checks a mapping from variables to labels, sets of labels or Likelihoods. Missing values are left out."""
    hard: dict[int, int] = {}
    soft: dict[int, Floats] = {}
    if findings is None or (isinstance(findings, dict) and not findings):
        return Evidence(hard, soft)
    if not hasattr(findings, "items"):
        raise InputError(f"evidence must map variables to states, not {findings!r}")
    names, states, given = model.names, model.states, len(findings)
    positions, sets = names.exact, NO_EVIDENCE.sets
    for name, value in findings.items():
        # Most findings are spelt exactly, and this loop is much of a warm query's time.
        try:
            if (type(name) is str or type(name) is int) and (type(value) is str or type(value) is int):
                variable = positions[name]
                hard[variable] = states[variable].exact[value]
                continue
        except KeyError:
            pass
        variable = names.variable(name)
        if isinstance(value, Likelihood):
            soft[variable] = value._in_order(states[variable], names.labels[variable])
        elif isinstance(value, set | frozenset):
            chosen = sorted({states[variable].state(label, names.labels[variable]) for label in value})
            if not chosen:
                raise InputError(f"the finding on {name!r} is an empty set; it needs a state, or None for no finding")
            if len(chosen) == 1:
                hard[variable] = chosen[0]
            else:
                soft[variable] = np.bincount(chosen, minlength=len(states[variable])).astype(np.float64)
                sets |= {variable}
        elif isinstance(value, list | tuple):
            raise InputError(
                f"{value!r:.80} is no state of {name!r}; it could be states or weights: give a set, or a Likelihood"
            )
        elif (state := states[variable].finding(value, names.labels[variable])) != MISSING:
            hard[variable] = state
        else:
            given -= 1
    if len(hard) + len(soft) < given or (soft and hard.keys() & soft.keys()):
        _refuse_repeats(names, findings)
    return Evidence(hard, soft, sets)


def _refuse_repeats(names: Labels, findings: Mapping[Any, Any]) -> None:
    spelt: dict[int, Any] = {}
    for name, _ in findings.items():
        variable = names.variable(name)
        if variable in spelt:
            raise InputError(
                f"the evidence names {names.labels[variable]!r} twice, as {spelt[variable]!r} and {name!r}"
            )
        spelt[variable] = name


def decode(model: ModelData, evidence: Evidence) -> dict[Label, Any]:
    """The findings by label, in the model's order."""
    findings: dict[Label, Any] = {}
    for v in sorted([*evidence.hard, *evidence.soft]):
        labels = model.states[v].labels
        name = model.variables[v]
        if v in evidence.hard:
            findings[name] = labels[evidence.hard[v]]
        elif v in evidence.sets:
            findings[name] = AnyOf([label for label, weight in zip(labels, evidence.soft[v]) if weight])
        else:
            findings[name] = Likelihood(dict(zip(labels, evidence.soft[v])))
    return findings


class Cases(NamedTuple):
    """A table of findings by position."""

    variables: Ints  # of each column
    codes: NDArray[np.int32]  # (columns, rows): a state, or MISSING

    @property
    def n_rows(self) -> int:
        return int(self.codes.shape[1])

    def evidence(self, row: int) -> Evidence:
        seen = self.codes[:, row] >= 0
        return Evidence(dict(zip(self.variables[seen].tolist(), self.codes[seen, row].tolist())), {})

    def few_distinct(self) -> tuple[Cases, Ints] | None:
        """The distinct rows and which of them each row is, if the columns allow far fewer than there are rows."""
        if self.n_rows < 8 * 2 ** min(len(self.codes), 60):
            return None
        shape = self.codes.max(axis=1) + 2
        if self.n_rows < 8 * math.prod(shape.tolist()) or not len(shape):
            return None
        keys = np.zeros(self.n_rows, np.int32)
        for column, size in zip(self.codes, shape):
            keys *= size
            keys += column
            keys += 1
        occurs = np.bincount(keys) > 0
        codes = np.array(np.unravel_index(np.flatnonzero(occurs), shape.tolist()), np.int32) - 1
        return Cases(self.variables, codes), (np.cumsum(occurs) - 1).take(keys)

    def twins(self) -> Iterator[int]:
        """For each row, the first that equals it."""
        first: dict[bytes, int] = {}
        return (first.setdefault(cells.tobytes(), row) for row, cells in enumerate(self.codes.T))
