"""What every model has: variables, their states, and factors as flat arrays."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from sepset.display import Displayed
from sepset.errors import InputError, counted
from sepset.model.data import ModelData
from sepset.model.labels import Labels
from sepset.model.mistakes import lacking, wrong_kind
from sepset.model.notes import NO_NOTES, Notes, amended
from sepset.model.pickles import migrated
from sepset.typing import Label

if TYPE_CHECKING:
    import networkx as nx


class ByVariable[T](Mapping[Label, T]):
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


class Model(Displayed):
    """What every model has. BayesNet, FactorGraph, Chain, DynamicNet and InfluenceDiagram are its kinds.

    A model never changes. It can be pickled, and shared by threads.

    Attributes
    ----------
    data : ModelData
        The model by position, for sepset's own layers and for new methods. It may change between releases.

    Examples
    --------
    >>> import sepset
    >>> model = sepset.example("sprinkler")
    >>> isinstance(model, sepset.Model), model.variables
    (True, ('C', 'S', 'R', 'W'))
    """

    data: ModelData

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.data = state["data"] if "data" in state else migrated(self, state)

    if not TYPE_CHECKING:  # A type checker would take it to mean that every attribute exists.

        def __getattr__(self, name: str) -> Any:
            if "data" in vars(self) and (error := lacking(type(self).__name__, self.data, name)):
                raise error
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        size = f"{counted(len(self.data.names), 'variable')}, {counted(len(self.data.packed.at), 'factor')}"
        return f"<{type(self).__name__}: {size}>"

    @property
    def variables(self) -> tuple[Label, ...]:
        """The variables' names, in the order given or read."""
        return self.data.names.labels

    @property
    def states(self) -> Mapping[Label, tuple[Label, ...]]:
        """Each variable's labels, in the order given or read. They may be Intervals, and a Gaussian has none."""
        return ByVariable(self.data.names, self._labels_at)

    @property
    def n_parameters(self) -> int:
        """The number of table entries. A table that factors share counts once, and a parity check has none."""
        return len(self.data.packed.values)

    def _labels_at(self, variable: int) -> tuple[Label, ...]:
        return self.data.states[variable].labels

    @property
    def notes(self) -> Mapping[Label, Notes]:
        """Each variable's title, position and other Notes."""
        return ByVariable(self.data.names, self._notes_at)

    def _notes_at(self, variable: int) -> Notes:
        notes = self.data.notes.get(variable, NO_NOTES)
        return replace(notes, state_titles=dict(notes.state_titles))  # The model's own must stay as it is.

    def annotate(self, variable: Label, /, **fields: object) -> Self:
        """Give the model with other notes on a variable.

        Parameters
        ----------
        variable : str or int
            The variable's name.
        **fields : dict
            Any of the fields of Notes: title, text, position, unit, role, cost, state_titles and faults. None clears
            one, and those left out stay as they are.

        Returns
        -------
        Model
            Of the same kind, and with the same plans.

        Raises
        ------
        InputError
            If there is no such variable or field, or a value is not of the field's kind.

        Examples
        --------
        >>> import sepset
        >>> net = sepset.example("asia").annotate("xray", title="Chest X-ray", state_titles={"yes": "abnormal"})
        >>> sepset.infer(net, {"Chest X-ray": "abnormal"}).evidence
        {'xray': 'yes'}
        """
        data, v = self.data, self.data.names.variable(variable)
        notes = amended(data.notes.get(v, NO_NOTES), fields, data.variables[v], data.states[v])
        return wrapped(type(self), data.with_notes({v: notes}))

    def to_networkx(self, view: str | None = None) -> nx.Graph:
        """Give the structure as a networkx graph.

        Parameters
        ----------
        view : {"directed", "moral", "factor"}, optional
            "directed", the default for a BayesNet, has an arc from each parent to its child. "moral", the default
            otherwise, links the variables that share a factor. "factor" is bipartite, with a node `("factor", i)` for
            each factor.

        Returns
        -------
        networkx.Graph
            A DiGraph, for the directed view.

        Raises
        ------
        InputError
            If the model has no such view.

        Examples
        --------
        >>> import sepset
        >>> list(sepset.example("sprinkler").to_networkx().edges)
        [('C', 'S'), ('C', 'R'), ('S', 'W'), ('R', 'W')]
        """
        from sepset.model.graphs import graph_view

        return graph_view(self.variables, self.data.scopes(), view, directed=self.data.directed)


def wrapped[M: Model](kind: type[M], data: ModelData) -> M:
    """A model around data that is already checked."""
    model = kind.__new__(kind)
    model.data = data
    return model


def check_model(model: object, diagrams: bool = False, dynamic: bool = False) -> ModelData:
    """The data of what a user gave as a model, which is an influence diagram or dynamic only where that is allowed."""
    if not isinstance(model, Model):
        raise wrong_kind("a model", model, "build a BayesNet, or use sepset.read(path)")
    if model.data.recall is not None and not diagrams:
        raise InputError(
            "an influence diagram has no probabilities until its decisions are made: use decide, and to ask about the"
            " strategy's outcomes, save its to_bayesnet()"
        )
    if model.data.template is not None and not dynamic:
        raise InputError(
            "a dynamic network has no fixed number of steps: use track for a sequence, or unroll it to a BayesNet"
        )
    return model.data
