"""Noisy-OR and noisy-MAX: nodes whose causes act independently, so that few numbers describe them."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from typing import Any, Self

import numpy as np

from sepset.errors import InputError, TooExpensive
from sepset.model.arrays import Floats, Ints, as_floats, shaped, starts
from sepset.model.labels import Labels, as_label, as_labels, numbered
from sepset.model.nodes.base import Compact, Node, ParameterRow
from sepset.model.nodes.cpt import CPT
from sepset.model.packed import LINEAR, Hypergraph, Links, Packed
from sepset.runtime.memory import format_bytes
from sepset.typing import Label, Numbers

MAX_EXPANDED_ENTRIES = 50_000_000


@dataclass(eq=False)
class Influences(Compact):
    """A noisy node by position. Columns are levels, from off to strongest; `levels` gives each one's state."""

    node: NoisyNode
    levels: list[int]
    leak: Floats
    rows: list[Floats]  # for each cause: (its states, levels)
    present: list[int] | None = None  # of a noisy-OR: the one state in which each cause acts

    @property
    def full_size(self) -> int:
        return len(self.levels) * math.prod(map(len, self.rows))

    @property
    def n_parameters(self) -> int:
        # A state in which a cause does nothing has no parameter.
        acting = sum(int((rows[:, 0] < 1).sum()) for rows in self.rows) if self.present is None else len(self.rows)
        return (acting + 1) * (len(self.levels) - 1)

    @property
    def default_state(self) -> int:
        return self.levels[0]

    def table(self) -> Floats:
        if self.full_size > MAX_EXPANDED_ENTRIES:
            raise TooExpensive(
                f"the full table of {self.node.variable!r} would need {format_bytes(min(8 * self.full_size, 10**300))}."
                " Queries do not need it, and the xdsl and json formats keep the node compact."
            )
        return reduce(strongest, self.rows, self.leak[None])[..., np.argsort(self.levels)]

    def renamed(self, names: Sequence[Label], family: Sequence[Labels]) -> Self:
        (*causes, name), levels = names, [family[-1].labels[state] for state in self.levels]
        if self.present is None:
            return replace(self, node=NoisyMax(name, dict(zip(causes, self.rows)), self.leak, levels))
        strengths = {cause: rows.item(state, 1) for cause, rows, state in zip(causes, self.rows, self.present)}
        present = {cause: states.labels[state] for cause, states, state in zip(causes, family, self.present)}
        return replace(self, node=NoisyOr(name, strengths, self.leak.item(1), present | {name: levels[1]}))

    @classmethod
    def unfold(cls, packed: Packed, nodes: Mapping[int, Self]) -> tuple[Packed, Links]:
        return _as_chains(packed, nodes)

    def parameter_rows(self, unfolded: Packed, variable: int) -> Iterator[ParameterRow]:
        k, present = len(self.levels), self.present
        first_helper = unfolded.graph.scope(variable)[0] - len(self.rows)
        at, free = int(unfolded.at[first_helper]), [present is None or level > 0 for level in range(k)]
        yield ParameterRow("leak", None, 0, self.levels, self.leak, [[at + level] for level in range(k)], free)
        for cause, rows in enumerate(self.rows):
            for state, row in enumerate(rows):
                # A parameter is a term of one entry of the link's table for each level before the link.
                at = int(unfolded.at[first_helper + 1 + cause]) + state * k * k
                terms = [[at + before * k + max(before, level) for before in range(k)] for level in range(k)]
                acts = present is None or state == present[cause]
                yield ParameterRow("strength", cause, state, self.levels, row, terms, free if acts else [False] * k)


def strongest(first: Floats, second: Floats) -> Floats:
    """The distribution of the higher of two independent levels, for each pair of rows.

    A difference of cumulative products would be shorter, but loses every digit of a rare level.
    """
    a, b = first[:, None], second[None]
    below = np.zeros_like(a)
    below[..., 1:] = a[..., :-1].cumsum(axis=-1)
    table: Floats = (a * b.cumsum(axis=-1) + below * b).reshape(-1, first.shape[-1])
    return table


def _as_chains(packed: Packed, nodes: Mapping[int, Influences]) -> tuple[Packed, Links]:
    """A network with each noisy node as a chain of helpers: the leak's level, then the strongest after each cause.

    The node itself names the last helper's level by its own states.
    """
    graph, n = packed.graph, len(packed.at)
    own_arities = np.diff(graph.start)
    own_at = packed.at.copy()
    plain = np.ones(n, np.bool_)
    tables = [packed.values]
    cards = [graph.cards]
    arities = [own_arities]
    at = [own_at]
    scopes, links = [], [np.empty((3, 0), np.int64)]
    ends = dict[int, int]()
    for k in sorted({len(node.levels) for node in nodes.values()}):
        members = [v for v, node in nodes.items() if len(node.levels) == k]
        lengths, plain[members] = np.diff(graph.start)[members], False
        owner = np.repeat(members, lengths)
        first = starts(lengths)
        helpers = sum(map(len, cards)) + np.arange(lengths.sum())
        place = np.arange(len(owner)) - np.repeat(first[:-1], lengths)
        causes, linked = graph.variables[graph.start[owner] + place - 1], place > 0
        rows = np.concatenate([np.empty((0, k)), *(each for v in members for each in nodes[v].rows)])
        naming = np.eye(k)[[nodes[v].levels for v in members]]
        leaks = np.array([nodes[v].leak for v in members])
        base = sum(table.size for table in tables)
        helper_at = np.empty(len(owner), np.int64)
        tables += [naming, leaks, strongest(rows, np.eye(k))]
        own_at[members] = base + k * k * np.arange(len(members))
        own_arities[members] = 2
        helper_at[~linked] = base + naming.size + k * np.arange(len(members))
        helper_at[linked] = base + naming.size + leaks.size + k * k * starts(graph.cards[causes[linked]])[:-1]
        off = np.repeat([nodes[v].levels[0] for v in members], lengths)
        links.append(np.stack((helpers, owner, off))[:, linked])
        ends |= dict(zip(members, helpers[first[1:] - 1].tolist()))
        scopes.append(np.stack((causes, helpers - 1, helpers), axis=1)[linked[:, None] | (np.arange(3) == 2)])
        cards, arities, at = [*cards, np.full(len(owner), k)], [*arities, 1 + 2 * linked], [*at, helper_at]
    own: Ints = np.repeat(np.arange(n), own_arities)
    own[np.repeat(plain, own_arities)] = graph.variables[np.repeat(plain, np.diff(graph.start))]
    own[starts(own_arities)[list(ends)]] = list(ends.values())
    unfolded = Hypergraph(np.concatenate(cards), starts(np.concatenate(arities)), np.concatenate((own, *scopes)))
    kinds, values = np.full(len(unfolded.cards), LINEAR), np.concatenate(tables, axis=None)
    return Packed(unfolded, kinds, np.concatenate(at), values), Links(*np.concatenate(links, axis=1))


class NoisyNode(Node):
    """What NoisyOr and NoisyMax share."""

    def __init__(self, variable: Any, causes: Any) -> None:
        self._variable = name = as_label(variable, "a variable's name")
        if not hasattr(causes, "items"):
            raise InputError(f"the causes of {name!r} must be a mapping from variables, not {causes!r:.80}")
        self._parents = as_labels([cause for cause, _ in causes.items()], f"the causes of {name!r}")

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self._variable!r} with {len(self._parents)} causes>"


class NoisyOr(NoisyNode):
    """An effect that each present cause brings about with its own probability, its strength.

    It needs one number for each cause, and queries never form its full table.

    Parameters
    ----------
    variable : str or int
        The variable's name.
    causes : mapping
        From each cause to its strength.
    leak : float, default 0
        The probability of the effect when no cause is present.
    present : label or mapping, optional
        The state that means present: one label, for each variable that has it, or a mapping from variable to label. By
        default it is the state that True matches, such as "yes" or 1.

    Raises
    ------
    InputError
        If a strength or the leak is not from 0 to 1.

    Examples
    --------
    >>> import sepset
    >>> fever = sepset.NoisyOr("fever", {"flu": 0.8, "cold": 0.5})
    >>> net = sepset.BayesNet([sepset.CPT("flu", [0.9, 0.1]), sepset.CPT("cold", [0.7, 0.3]), fever])
    >>> sepset.infer(net, {"flu": 1, "cold": 1}).marginal("fever")
    P(fever) = {0: 0.1, 1: 0.9}
    """

    def __init__(
        self,
        variable: Label,
        causes: Mapping[Any, float],
        leak: float = 0.0,
        present: Label | Mapping[Any, Label] | None = None,
    ) -> None:
        super().__init__(variable, causes)
        numbers = as_floats(
            [*(strength for _, strength in causes.items()), leak], f"the strengths and leak of {self._variable!r}"
        )
        if numbers.ndim != 1 or not ((numbers >= 0) & (numbers <= 1)).all():
            raise InputError(f"the strengths and leak of {self._variable!r} must each be a number from 0 to 1")
        *self._strengths, self._leak = numbers.tolist()
        self._present = dict(present.items()) if present is not None and hasattr(present, "items") else present

    @property
    def strengths(self) -> dict[Label, float]:
        """Each cause's probability of bringing about the effect by itself."""
        return dict(zip(self._parents, self._strengths))

    @property
    def leak(self) -> float:
        """The probability of the effect when no cause is present."""
        return float(self._leak)

    def _default_states(self) -> Labels:
        return numbered(2)

    def _present_states(self, family: Sequence[Labels]) -> list[int]:
        members = Labels((*self._parents, self._variable))
        if isinstance(self._present, dict):
            given = {members.variable(name): label for name, label in self._present.items()}
        else:
            given = {i: self._present for i, states in enumerate(family) if states.matches(self._present)}
            if self._present is not None and not given:
                raise InputError(f"neither {self._variable!r} nor any of its causes has the state {self._present!r}")
        for i, (name, states) in enumerate(zip(members.labels, family)):
            if i not in given and len(states.matches(True)) != 1:
                raise InputError(
                    f"the NoisyOr of {self._variable!r} cannot tell which state of {name!r} is present among"
                    f" {list(states.labels)}; give present="
                )
        return [states.state(given.get(i, True), members.labels[i]) for i, states in enumerate(family)]

    def _bind(self, family: Sequence[Labels]) -> Influences:
        *causes, effect = self._present_states(family)
        first = starts([len(states) for states in family[:-1]])
        table = np.zeros((first[-1], 2))
        table[first[:-1] + np.array(causes, np.int64), 1] = self._strengths
        table[:, 0] = 1 - table[:, 1]
        rows = [table[begin:end] for begin, end in pairwise(first.tolist())]
        return Influences(self, [1 - effect, effect], np.array([1 - self._leak, self._leak]), rows, causes)


class NoisyMax(NoisyNode):
    """A graded effect that takes the strongest of the levels that its causes, and the leak, bring about.

    Parameters
    ----------
    variable : str or int
        The variable's name.
    causes : mapping
        From each cause to its rows: for each of its states, the effect's distribution over the levels if that cause
        acted alone. The rows may be a mapping from the cause's labels.
    leak : array
        The distribution over the levels when no cause acts.
    levels : list
        The effect's labels, from off to strongest.

    Raises
    ------
    InputError
        If a row is not a distribution over the levels.

    Examples
    --------
    >>> import sepset
    >>> rows = [[1, 0, 0], [0.2, 0.5, 0.3]]
    >>> fever = sepset.NoisyMax("fever", {"flu": rows}, leak=[1, 0, 0], levels=["none", "mild", "high"])
    >>> sepset.infer(sepset.BayesNet([sepset.CPT("flu", [0.9, 0.1]), fever])).marginal("fever")
    P(fever) = {'none': 0.92, 'mild': 0.05, 'high': 0.03}
    """

    def __init__(self, variable: Label, causes: Mapping[Any, Numbers], leak: Numbers, levels: Iterable[Label]) -> None:
        super().__init__(variable, causes)
        name = self._variable
        self._levels = as_labels(levels, f"the levels of {name!r}")
        try:
            self._tables = [CPT(name, rows, [cause]) for cause, rows in causes.items()]
            self._leak = CPT(name, leak)
        except InputError as error:
            raise InputError(f"in the NoisyMax of {name!r}, {error}") from None
        if any(table._shape[-1] != len(self._levels) for table in (*self._tables, self._leak)):
            raise InputError(f"each row of the NoisyMax of {name!r} needs an entry for each of {list(self._levels)}")

    @property
    def levels(self) -> tuple[Label, ...]:
        """The effect's labels, from off to strongest."""
        return self._levels

    @property
    def leak(self) -> Floats:
        """The distribution over the levels when no cause acts."""
        return shaped(self._leak._bind([Labels(self._levels)]), [len(self._levels)])

    def _default_states(self) -> Labels:
        return Labels(self._levels)

    def _own_labels(self) -> Labels:
        return Labels(self._levels)

    def _bind(self, family: Sequence[Labels]) -> Influences:
        levels = [family[-1].state(label, self._variable) for label in self._levels]
        if len(set(levels)) < len(levels):
            raise InputError(f"the levels of {self._variable!r} name one state twice: {list(self._levels)}")
        own = Labels(self._levels)
        rows = [table._bind([states, own]) for table, states in zip(self._tables, family)]
        return Influences(self, levels, self.leak, rows)
