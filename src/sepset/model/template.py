"""A dynamic network by position: each of its nodes once, with the variables and lags that it reads."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from sepset.errors import InputError
from sepset.model.dag import parents_first, reach
from sepset.model.data import NetworkData
from sepset.model.labels import Labels, as_label
from sepset.model.nodes.assembly import assemble
from sepset.model.nodes.base import Bound, Compact, Node, Regression
from sepset.typing import Label

MOST_LAG = 1000

type Lagged = tuple[int, int]  # a variable, and how many steps ago


class Lag(str):
    """A variable as it was some steps ago, to name as a parent of a DynamicNet's later nodes.

    It is text, such as "rain[t-1]", so it can stand wherever a parent's name can.

    Parameters
    ----------
    variable : str or int
        The variable's name.
    steps : int, default 1
        From 1 to 1,000.

    Raises
    ------
    InputError
        If `steps` is not such a number.

    Examples
    --------
    >>> import sepset
    >>> sepset.CPT("rain", [[0.7, 0.3], [0.3, 0.7]], [sepset.Lag("rain", 1)])
    <CPT of 'rain' given [Lag('rain', 1)]>
    """

    variable: Label
    steps: int

    def __new__(cls, variable: Label, steps: int = 1) -> Self:
        if isinstance(name := as_label(variable, "a variable's name"), Lag):
            raise InputError(f"a Lag takes a variable's name, not {name!r}; add up the steps instead")
        if isinstance(steps, bool) or not isinstance(steps, int | np.integer) or not 1 <= steps <= MOST_LAG:
            raise InputError(
                f"the steps of a Lag must be a whole number from 1 to {MOST_LAG:,}, not {steps!r:.80};"
                " a parent in the same step goes by its name alone"
            )
        lag = super().__new__(cls, f"{name}[t-{steps}]")
        lag.variable, lag.steps = name, int(steps)
        return lag

    def __reduce__(self) -> tuple[Any, ...]:
        return Lag, (self.variable, self.steps)

    def __repr__(self) -> str:
        return f"Lag({self.variable!r}, {self.steps})"


class Definition(NamedTuple):
    """A later node."""

    variable: int
    parents: Sequence[Lagged]
    distribution: Bound | Node
    deterministic: bool = False

    @property
    def since(self) -> int:
        """The step at which it takes over."""
        return max([1, *(lag for _, lag in self.parents)])


class Template:
    """The tied numbers of a dynamic network.

    `network` begins with inputs, which are roots that stand for what nodes read: each variable in the present step,
    and then each lag. The first nodes follow, and then the later ones. No node is the parent of another.
    """

    def __init__(self, first: NetworkData, later: Sequence[Definition], static: Iterable[int]) -> None:
        self.n, self.static = len(first.names), frozenset(static)
        own = [
            Definition(v, [(u, 0) for u in first.parents(v)], first.distribution(v), v in first.deterministic)
            for v in range(self.n)
        ]
        lags = sorted({parent for node in later for parent in node.parents if parent[1]})
        inputs, nodes = [*((v, 0) for v in range(self.n)), *lags], [*own, *later]
        self.n_inputs = len(inputs)
        self.meanings: list[Lagged] = [*inputs, *((node.variable, 0) for node in nodes)]  # of each position
        self.since = [-1] * len(inputs) + [0] * self.n + [node.since for node in later]
        self.phases = sorted({*self.since[len(inputs) :], *[1] * bool(self.static), 0})  # the steps that bring a change

        names = tuple([Lag(first.variables[v], lag) if lag else first.variables[v] for v, lag in self.meanings])
        states, place = [first.states[v] for v, _ in self.meanings], {own: i for i, own in enumerate(inputs)}
        scopes = [[i] for i in range(len(inputs))]
        scopes += [[*map(place.__getitem__, node.parents), len(inputs) + i] for i, node in enumerate(nodes)]
        given = [*(_uninformed(states[i]) for i in range(len(inputs))), *(node.distribution for node in nodes)]
        self.network = assemble(
            Labels(names),
            states,
            scopes,
            [
                np.empty(0) if isinstance(each, Node) else _fitted(each, s, names, states)
                for each, s in zip(given, scopes)
            ],
            {i: each for i, each in enumerate(given) if isinstance(each, Node)},
            [len(inputs) + i for i, node in enumerate(nodes) if node.deterministic],
        )
        self._orders = {phase: self._ordered(phase) for phase in self.phases}

    def with_network(self, network: NetworkData) -> Template:
        """The same structure with other numbers."""
        copy = object.__new__(Template)
        vars(copy).update(vars(self), network=network)
        return copy

    @property
    def nodes(self) -> range:
        return range(self.n_inputs, len(self.meanings))

    @cached_property
    def _parents(self) -> list[list[Lagged]]:
        return [[self.meanings[i] for i in self.network.parents(node)] for node in range(len(self.meanings))]

    def parents(self, node: int) -> list[Lagged]:
        return self._parents[node]

    def definitions(self) -> list[Definition]:
        """Of the later nodes."""
        net = self.network
        return [
            Definition(self.meanings[node][0], self.parents(node), net.distribution(node), node in net.deterministic)
            for node in self.nodes[self.n :]
        ]

    def phase(self, step: int) -> int:
        """The first step that has the same nodes as this one."""
        return self.phases[bisect_right(self.phases, step) - 1]

    @cached_property
    def _in_force(self) -> dict[int, dict[int, int]]:
        found, nodes = {}, dict[int, int]()
        for phase in self.phases:
            nodes = {v: node for v, node in nodes.items() if v not in self.static}
            found[phase] = nodes = nodes | {self.meanings[i][0]: i for i in self.nodes if self.since[i] == phase}
        return found

    def in_force(self, step: int) -> Mapping[int, int]:
        """Each variable's node at that step. A static one has none after the first."""
        return self._in_force[self.phase(step)]

    def in_order(self, step: int) -> list[int]:
        """The variables, each after its parents in that step."""
        return self._orders[self.phase(step)]

    def _ordered(self, step: int) -> list[int]:
        """Refuses a cycle."""
        nodes = self.in_force(step)
        above = [[u for u, lag in self.parents(nodes[v]) if not lag] if v in nodes else [] for v in range(self.n)]
        return parents_first([[*own, v] for v, own in enumerate(above)], self.network.names)

    @cached_property
    def memory(self) -> list[int]:
        """For each variable, the most steps for which some node looks back at it."""
        longest = dict(self.meanings[: self.n_inputs])
        return [longest[v] for v in range(self.n)]

    @cached_property
    def sources(self) -> dict[int, set[int]]:
        """Each variable's parents, in any node and at any lag."""
        found: dict[int, set[int]] = {v: set() for v in range(self.n)}
        for node in self.nodes:
            found[self.meanings[node][0]].update(u for u, _ in self.parents(node))
        return found

    def ancestors(self, variables: Iterable[int]) -> frozenset[int]:
        """These variables, and all that they depend on at any step."""
        return frozenset(reach(self.sources, variables))

    def network_of(
        self, names: Labels, states: Sequence[Labels], nodes: Sequence[int], scopes: Any, kept: Mapping[int, Bound] = {}
    ) -> NetworkData:
        """A plain network in which variable v has the distribution of `nodes[v]`, or any that is `kept` for that."""
        net = self.network
        own = {node: kept[node] if node in kept else net.distribution(node) for node in set(nodes)}
        tables = [_fitted(own[node], scope, names.labels, states) for node, scope in zip(nodes, scopes)]
        return assemble(names, states, scopes, tables, {}, [v for v, i in enumerate(nodes) if i in net.deterministic])

    def window(self, step: int) -> NetworkData:
        """One step as a plain network over the inputs. Those that have no node in it are uninformed roots."""
        nodes, net = self.in_force(step), self.network
        own = [nodes.get(i, i) for i in range(self.n_inputs)]
        scopes = [[*net.parents(node), i] for i, node in enumerate(own)]
        return self.network_of(Labels(net.variables[: self.n_inputs]), net.states[: self.n_inputs], own, scopes)

    def unrolled(self, steps: int) -> tuple[NetworkData, list[list[int]]]:
        """The plain network of that many steps; and for each step, every variable's position in it."""
        names, nodes, scopes, places = list[Label](), list[int](), list[list[int]](), list[list[int]]()
        own = self.network.variables
        for step in range(steps):
            new = dict(sorted(self.in_force(step).items()))
            here = dict(zip(new, range(len(names), len(names) + len(new))))
            places.append([here[v] if v in here else places[0][v] for v in range(self.n)])
            for v, node in new.items():
                names.append(own[v] if v in self.static else f"{own[v]}[{step}]")
                scopes.append([*(places[step - lag][u] for u, lag in self.parents(node)), here[v]])
                nodes.append(node)
        states = [self.network.states[node] for node in nodes]
        return self.network_of(Labels(tuple(names)), states, nodes, scopes), places


def _uninformed(states: Labels) -> Bound:
    return np.full(len(states), 1 / len(states)) if states.labels else Regression(np.array([[0.0, 1.0]]))


def _fitted(bound: Bound, scope: Sequence[int], names: Sequence[Label], states: Sequence[Labels]) -> Bound:
    """A compact node holds its family's names, which must be those of its new place."""
    if isinstance(bound, Compact):
        return bound.renamed([names[v] for v in scope], [states[v] for v in scope])
    return bound
