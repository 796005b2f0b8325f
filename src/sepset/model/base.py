"""What every model has: variables, their states, and factors as flat arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from sepset.errors import InputError, counted
from sepset.model.arrays import Ints, starts
from sepset.model.labels import Label, Labels
from sepset.model.packed import Packed
from sepset.model.pairwise import Pairwise

if TYPE_CHECKING:
    import networkx as nx

T = TypeVar("T")


class ByVariable(Mapping[Label, T]):
    """A read-only mapping from a model's variables, which finds names as evidence does."""

    def __init__(self, names: Labels, value_at: Callable[[int], T]) -> None:
        self._names = names
        self._value_at = value_at

    def __getitem__(self, name: Any) -> T:
        return self._value_at(self._names.variable(name))

    def __iter__(self) -> Iterator[Label]:
        return iter(self._names.labels)

    def __len__(self) -> int:
        return len(self._names)

    def __repr__(self) -> str:
        return repr(dict(self))


class Model:
    """The base of BayesNet and FactorGraph. Attributes with an underscore are for sepset's own layers."""

    # True if factor i is the distribution of variable i given the rest of its scope.
    _directed = False
    # The arrays that it was made from, if it was.
    _pairwise: Pairwise | None = None

    def __init__(self, names: Labels, states: Sequence[Labels], packed: Packed) -> None:
        self._names = names
        self._states = states
        self._packed = packed
        # What engines have prepared. Kept here so that it dies with the model.
        self._prepared: dict[str, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_prepared": {}}

    def __repr__(self) -> str:
        size = f"{counted(len(self._names), 'variable')}, {counted(len(self._packed.at), 'factor')}"
        return f"<{type(self).__name__}: {size}>"

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import picture_html

        return picture_html(self, len(self._names))

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables' names, in the order given or read."""
        return self._names.labels

    @property
    def states(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's labels, in the order given or read."""
        return ByVariable(self._names, self._labels_at)

    @property
    def n_parameters(self) -> int:
        """The number of table entries. A table that factors share counts once."""
        return len(self._packed.values)

    def _labels_at(self, variable: int) -> tuple[Label, ...]:
        return self._states[variable].labels

    @property
    def _cards(self) -> Ints:
        return self._packed.graph.cards if self._pairwise is None else np.full(*self._pairwise.unary.shape)

    @cached_property
    def _first_state(self) -> Ints:
        """Where each variable begins in a vector with an entry for every state of every variable."""
        return starts(self._cards)

    def _unfolded(self) -> Packed:
        """The model as plain tables. Helper variables, if it needs any, come after its own."""
        return self._packed

    def _tabulated(self) -> Packed:
        """With a full table for every factor, and no helpers."""
        return self._packed

    def _scopes(self) -> Iterator[list[Label]]:
        graph, names = self._packed.graph, self._names.labels
        return ([names[v] for v in graph.scope(f)] for f in range(len(graph.start) - 1))

    def to_networkx(self, view: str | None = None) -> nx.Graph:
        """The structure as a networkx graph.

        "directed", the default for a BayesNet, has an arc from each parent to its child. "moral", the
        default otherwise, links the variables that share a factor. "factor" is bipartite, with a node
        `("factor", i)` for each factor.
        """
        from sepset.model.graphs import graph_view

        return graph_view(self.variables, self._scopes(), view, directed=self._directed)


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        if isinstance(getattr(model, "model", None), Model):
            raise InputError(f"expected a model, not a {type(model).__name__}: pass its .model")
        if hasattr(model, "is_directed"):
            raise InputError("expected a model, not a bare graph: sepset.fit(frame, graph).model gives it tables")
        raise InputError(f"expected a model, such as sepset.read(path) gives, not {model!r:.80}")
