"""A model by position, as the layers above see it. Every model has one of these as its `data`."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from sepset.errors import InputError
from sepset.model.arrays import Floats, Ints, starts
from sepset.model.dag import parents_first
from sepset.model.labels import Labels, numbered
from sepset.model.nodes.base import Bound, Compact, Node, Regression
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.deterministic import Deterministic
from sepset.model.nodes.gaussian import Gaussian
from sepset.model.notes import Notes, Unparsed
from sepset.model.packed import Links, Packed
from sepset.model.pairwise import Pairwise
from sepset.model.parity import with_tables
from sepset.typing import Label

if TYPE_CHECKING:
    from sepset.model.template import Template

MOMENTS = "mean", "sd"


class ModelData:
    """Variables, states and factors, each known by its position. Nothing here changes once it is made."""

    directed = False  # True if factor i is the distribution of variable i given the rest of its scope.
    is_chain = False  # True if edge i of `pairwise` joins the variables i and i + 1.
    pairwise: Pairwise | None = None  # the arrays that it was made from, if it was
    compact: Mapping[int, Compact] = {}  # the nodes whose tables in `packed` are empty
    gaussians: Mapping[int, Regression] = {}  # In `packed` each of these has one state, and a table of ones.
    notes: Mapping[int, Notes] = {}  # of the variables that have any; `names` and `states` hold their titles too
    unparsed: Unparsed | None = None
    recall: bool | None = None  # Only an influence diagram has this. Its decisions and utilities are `compact`.
    template: Template | None = None  # Only a dynamic network has this. The rest is then of its first step.
    origin: ModelData | None = None  # the model that it was edited from, if only numbers or names differ

    def __init__(self, names: Labels, states: Sequence[Labels], packed: Packed) -> None:
        self.names, self.states, self.packed = names, states, packed
        self.cache: dict[Any, Any] = {}  # for `per_model`

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("variables", "origin")} | {
            "cache": {}
        }

    def changed(self, **attributes: Any) -> Self:
        """A copy with other attributes. It shares the cache unless it is given one, as it must be for new numbers."""
        copy = object.__new__(type(self))
        copy.__dict__ = vars(self) | attributes
        return copy

    def with_notes(self, notes: Mapping[int, Notes]) -> Self:
        """A copy in which these variables have these notes."""
        titles, states = dict(self.names.titles), self.states
        for v, own in notes.items():
            titles.pop(v, None)
            titles |= {v: own.title} if own.title else {}
            if own.state_titles or states[v].titles:
                states = list(states) if states is self.states else states
                titled = states[v].titled({states[v].exact[label]: title for label, title in own.state_titles.items()})
                states[v] = titled  # type: ignore[index]
        return self.changed(names=self.names.titled(titles), states=states, notes={**self.notes, **notes})

    @cached_property
    def variables(self) -> tuple[Label, ...]:
        return self.names.labels

    @cached_property
    def cards(self) -> Ints:
        """The number of states of each variable."""
        return self.packed.graph.cards

    @cached_property
    def first_state(self) -> Ints:
        """Where each variable begins in a vector with an entry for every state, and a Gaussian's mean and sd."""
        if not self.gaussians:
            return starts(self.cards)
        return starts([len(states) or len(MOMENTS) for states in self.states])

    def entries(self, variable: int) -> tuple[Label, ...]:
        """The names of a variable's entries in that vector."""
        return self.states[variable].labels or MOMENTS

    def positions(self, names: Iterable[Any], what: str) -> list[int]:
        """The positions of the variables that a user named, which must be distinct."""
        found = [self.names.variable(name) for name in names]
        if len(set(found)) < len(found):
            twice = next(v for i, v in enumerate(found) if v in found[:i])
            raise InputError(f"{self.variables[twice]!r} stands twice in {what}")
        return found

    def require_discrete(self, what: str, advice: str = "") -> None:
        for v in self.gaussians:
            advice = f"; {advice}" if advice else ""
            raise InputError(f"{what} takes discrete variables only, and {self.variables[v]!r} is Gaussian{advice}")

    def scopes(self) -> Iterator[list[Label]]:
        """The names of each factor's variables."""
        graph, names = self.packed.graph, self.variables
        return ([names[v] for v in graph.scope(f)] for f in range(len(graph.start) - 1))

    def unfolded(self) -> tuple[Packed, Links | None]:
        """The model as small plain tables. Helper variables, if it needs any, come after its own."""
        return with_tables(self.packed, helpers=True), None

    def tabulated(self, most_entries: float = math.inf) -> Packed:
        """The model with a full table for every factor, but for compact nodes with more entries than this."""
        return with_tables(self.packed.without_powers(), helpers=False)


class PairwiseData(ModelData):
    """A model made from arrays. It is packed only on demand, since cuts and chains work on the arrays."""

    pairwise: Pairwise

    def __init__(self, pairwise: Pairwise, states: Labels | None, is_chain: bool = False) -> None:
        n, k = pairwise.unary.shape
        self.names, self.states = Labels(range(n)), [states or numbered(k)] * n
        self.pairwise, self.is_chain, self.cache = pairwise, is_chain, {}

    @cached_property
    def packed(self) -> Packed:  # type: ignore[override]
        return self.pairwise.packed()

    @cached_property
    def cards(self) -> Ints:
        return np.full(*self.pairwise.unary.shape)


class NetworkData(ModelData):
    """A Bayesian network. The scope of factor v is the parents of variable v, and then v."""

    directed = True
    deterministic: frozenset[int] = frozenset()  # the variables that were defined as functions
    copies: Sequence[int] = ()  # In learning, for each last variable that has no column: whose it has, or -1.

    def __init__(self, names: Labels, states: Sequence[Labels], packed: Packed, compact: Mapping[int, Compact]) -> None:
        super().__init__(names, states, packed)
        self.compact = compact

    def parents(self, variable: int) -> list[int]:
        return self.packed.graph.scope(variable)[:-1]

    def parents_first(self) -> list[int]:
        """The variables, with each after its parents."""
        return parents_first([self.packed.graph.scope(v) for v in range(len(self.names))], self.names)

    def family(self, variable: int) -> list[Labels]:
        """The states of each of its parents, and then its own."""
        return [self.states[v] for v in self.packed.graph.scope(variable)]

    def rows(self, variable: int) -> Floats:
        """Its table, with a row for each combination of its parents' states."""
        if variable in self.gaussians:
            raise InputError(f"{self.variables[variable]!r} is Gaussian, so it has no table; `node` gives its numbers")
        if variable in self.compact:
            return self.compact[variable].table()
        return self.packed.table(variable).reshape(-1, len(self.states[variable]))

    def distribution(self, variable: int) -> Bound:
        return self.gaussians.get(variable) or self.compact.get(variable) or self.packed.table(variable)

    def cpt(self, variable: int) -> CPT:
        parents = tuple(self.variables[parent] for parent in self.parents(variable))
        return CPT._of(self.variables[variable], parents, self.family(variable), self.rows(variable))

    def node(self, variable: int) -> Node:
        if variable in self.compact:
            return self.compact[variable].node
        if variable in self.gaussians:
            names = [self.variables[v] for v in self.packed.graph.scope(variable)]
            return Gaussian._of(names, self.family(variable), self.gaussians[variable])
        cpt = self.cpt(variable)
        if variable in self.deterministic:
            return Deterministic._of(cpt.variable, cpt.parents, self.family(variable), self.rows(variable))
        return cpt

    def without_gaussians(self) -> NetworkData:
        """The discrete network, in which each Gaussian is a variable of one state and no arcs."""
        graph, kinds, at, values, _ = self.packed
        arities, alone = np.diff(graph.start), np.zeros(len(at), np.bool_)
        alone[list(self.gaussians)] = True
        kept, sizes = ~alone.repeat(arities), np.diff(at, append=len(values))
        kept[graph.start[1:] - 1] = True
        entries = ~alone.repeat(sizes)
        entries[at[alone]] = True
        lone = graph._replace(start=starts(np.where(alone, 1, arities)), variables=graph.variables[kept])
        packed = Packed(lone, kinds, starts(np.where(alone, 1, sizes))[:-1], values[entries])
        states = [numbered(1) if v in self.gaussians else own for v, own in enumerate(self.states)]
        return NetworkData(self.names, states, packed, self.compact)

    def unfolded(self) -> tuple[Packed, Links | None]:
        self.require_discrete("this")
        return _unfold(self.packed, self.compact)

    def tabulated(self, most_entries: float = math.inf) -> Packed:
        self.require_discrete("a model of tables")
        if not self.compact:
            return self.packed
        wide = {v: node for v, node in self.compact.items() if node.full_size > most_entries}
        tables = [np.empty(0) if v in wide else self.rows(v) for v in range(len(self.names))]
        at, values = starts([table.size for table in tables])[:-1], np.concatenate(tables, axis=None)
        return _unfold(self.packed._replace(at=at, values=values), wide)[0]


def _unfold(packed: Packed, compact: Mapping[int, Compact]) -> tuple[Packed, Links | None]:
    """Each kind of node unfolds all of its own at once."""
    links = []
    for kind in dict.fromkeys(type(node) for node in compact.values()):
        packed, more = kind.unfold(packed, {v: node for v, node in compact.items() if type(node) is kind})
        links.append(more)
    return packed, Links(*np.concatenate(links, axis=1)) if links else None


def per_model[D: ModelData, *Key, T](make: Callable[[D, *Key], T]) -> Callable[[D, *Key], T]:
    """Like `functools.cache`, for a function of a model's data. What it keeps dies with the model."""

    @wraps(make)
    def kept(model: D, *key: *Key) -> T:
        found: T | None = model.cache.get((make, key))
        if found is None:
            found = model.cache.setdefault((make, key), make(model, *key))
        return found

    return kept
