"""Dynamic Bayesian networks."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from sepset.errors import InputError, TooExpensive, counted
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.labels import as_labels, one_or_many
from sepset.model.mistakes import wrong_kind
from sepset.model.nodes import edits
from sepset.model.nodes.assembly import assembled, checked_states
from sepset.model.nodes.base import Node
from sepset.model.nodes.decisions import Decision, Utility
from sepset.model.states import REAL
from sepset.model.template import Definition, Lag, Lagged, Template
from sepset.typing import Label, Names, States

if TYPE_CHECKING:
    import networkx as nx

MOST_UNROLLED = 2_000_000  # variables


class DynamicNet(Model):
    """A Bayesian network over time, whose nodes repeat at every step. `track` and `Belief` answer for it.

    Parameters
    ----------
    first : list of CPT, Deterministic, NoisyOr, NoisyMax or Gaussian
        A node for every variable, whose parents are in the same step. It holds until a later one takes over.
    later : list of such nodes
        Their parents may be a `Lag`. Each takes over at the first step at which all its parents exist, or if it has no
        Lag, at step 1. A variable may have several, with different longest lags.
    states : list or mapping, optional
        As for a BayesNet.
    static : str, int or list, optional
        Variables that keep their first value for the whole sequence.

    Raises
    ------
    InputError
        As a BayesNet would; or if two nodes of a variable take over at one step, or a static variable has a later node.

    Examples
    --------
    >>> from sepset import CPT, DynamicNet, Lag
    >>> first = [CPT("rain", [0.5, 0.5]), CPT("umbrella", [[0.9, 0.1], [0.2, 0.8]], "rain")]
    >>> DynamicNet(first, [CPT("rain", [[0.7, 0.3], [0.3, 0.7]], Lag("rain", 1))], states=["yes", "no"])
    <DynamicNet: 2 variables, 1 later node>
    """

    data: NetworkData  # of the first step

    def __init__(
        self, first: Iterable[Node], later: Iterable[Node], states: States | None = None, static: Names = ()
    ) -> None:
        data = assembled(_checked(first, "first"), states)
        definitions = [_defined(data, node) for node in _checked(later, "later")]
        self.data = over_time(data, definitions, data.positions(one_or_many(static), "static"))

    def __repr__(self) -> str:
        later, static = len(self._template.nodes) - len(self.variables), len(self.static)
        size = f"{counted(len(self.variables), 'variable')}{f' ({static:,} static)' * bool(static)}"
        return f"<DynamicNet: {size}, {counted(later, 'later node')}>"

    @property
    def _template(self) -> Template:
        return template_of(self.data)

    @property
    def first(self) -> tuple[Node, ...]:
        """Each variable's node at step 0."""
        return tuple(map(self.data.node, range(len(self.variables))))

    @property
    def later(self) -> tuple[Node, ...]:
        """The nodes that take over, in the order given."""
        return tuple(map(self._template.network.node, self._template.nodes[len(self.variables) :]))

    @property
    def static(self) -> tuple[Label, ...]:
        """The variables that keep one value."""
        return tuple(self.variables[v] for v in sorted(self._template.static))

    @property
    def n_parameters(self) -> int:
        """The number of free parameters. A node counts once, at however many steps it holds."""
        network = self._template.network
        inputs = sum(len(states) - 1 if states.labels else 2 for states in network.states[: self._template.n_inputs])
        return wrapped(BayesNet, network).n_parameters - inputs

    def node(self, variable: Label, step: int | None = None) -> Node:
        """Give the node that a variable has at a step.

        Parameters
        ----------
        variable : str or int
            The variable's name.
        step : int, optional
            Counted from 0. By default, any step from which on nothing changes.

        Returns
        -------
        CPT, Deterministic, NoisyOr, NoisyMax or Gaussian
            Labelled with the network's states.

        Raises
        ------
        InputError
            If there is no such variable.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("umbrella").node("rain").to_pandas()
        rain       yes   no
        rain[t-1]
        yes        0.7  0.3
        no         0.3  0.7
        """
        template, v = self._template, self.data.names.variable(variable)
        nodes = template.in_force(template.phases[-1] if step is None else _count(step, "step", 0))
        return template.network.node(nodes.get(v, template.nodes[v]))

    def unroll(self, steps: int) -> BayesNet:
        """Give the plain network of some steps, for any question that a BayesNet answers.

        Parameters
        ----------
        steps : int
            How many.

        Returns
        -------
        BayesNet
            Over "rain[0]", "rain[1]" and so on. A static variable keeps its bare name.

        Raises
        ------
        TooExpensive
            If it would have over two million variables.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("umbrella").unroll(2).variables
        ('rain[0]', 'umbrella[0]', 'rain[1]', 'umbrella[1]')
        """
        data, places = unrolled(self._template, _count(steps, "steps", 1))
        as_labels(data.variables, "the unrolled variables")
        notes = {
            place[v]: own
            if v in self._template.static
            else replace(own, title=own.title and f"{own.title}[{step}]", position=None)
            for v, own in self.data.notes.items()
            for step, place in enumerate(places)
        }
        return wrapped(BayesNet, data.with_notes(notes))

    def replace(
        self, first: Iterable[Node] = (), later: Iterable[Node] = (), states: States | None = None
    ) -> DynamicNet:
        """Give the network with these nodes added, or in place of others.

        Parameters
        ----------
        first : list of nodes, optional
            For new variables, or in place of their first nodes.
        later : list of nodes, optional
            Each replaces any node of its variable that takes over at the same step.
        states : list or mapping, optional
            As for `BayesNet.replace`.

        Returns
        -------
        DynamicNet
            With the notes that this one has.

        Raises
        ------
        InputError
            If the result would not be a valid network.

        Examples
        --------
        >>> from sepset import CPT, Lag, example
        >>> steady = example("umbrella").replace(later=[CPT("rain", [[0.9, 0.1], [0.1, 0.9]], Lag("rain", 1))])
        >>> steady.node("rain").table[0]
        array([0.9, 0.1])
        """
        data = edits.with_nodes(self.data, _checked(first, "first"), states)
        new = [_defined(data, node) for node in _checked(later, "later")]
        taken = {(node.variable, node.since) for node in new}
        old = [_defined(data, node) for node in self.later if _takes_over(data, node) not in taken]
        return wrapped(DynamicNet, over_time(data, old + new, self._template.static))

    def remove(self, *variables: Label) -> DynamicNet:
        """Give the network without some variables.

        Parameters
        ----------
        *variables : str or int
            Their names.

        Returns
        -------
        DynamicNet
            With the other variables' notes.

        Raises
        ------
        InputError
            If there is no such variable, or a remaining node needs it.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("umbrella").remove("umbrella")
        <DynamicNet: 1 variable, 1 later node>
        """
        data = edits.without(self.data, [name for each in variables for name in one_or_many(each)])
        later = [_defined(data, node) for node in self.later if node.variable in data.names.exact]
        static = [data.names.exact[name] for name in self.static if name in data.names.exact]
        return wrapped(DynamicNet, over_time(data, later, static))

    def rename(
        self, variables: Mapping[Any, Label] | None = None, states: Mapping[Any, Mapping[Any, Label]] | None = None
    ) -> DynamicNet:
        """Give the network with other names for some variables or states.

        Parameters
        ----------
        variables : mapping, optional
            From old names to new.
        states : mapping, optional
            From a variable to a mapping from old labels to new.

        Returns
        -------
        DynamicNet
            With the same numbers and notes.

        Raises
        ------
        InputError
            If there is no such variable or state, or two would have one name.

        Examples
        --------
        >>> import sepset
        >>> sepset.example("umbrella").rename({"rain": "wet"}).later
        (<CPT of 'wet' given [Lag('wet', 1)]>,)
        """
        data = edits.renamed(self.data, variables, states)
        return wrapped(DynamicNet, over_time(data, self._template.definitions(), self._template.static))

    def to_networkx(self, view: str | None = None) -> nx.Graph:
        """Give the structure of a step, once every later node has taken over, as a networkx graph.

        Parameters
        ----------
        view : {"directed", "moral", "factor"}, optional
            As for a BayesNet.

        Returns
        -------
        networkx.Graph
            It has a node for each variable, and for each Lag.

        Examples
        --------
        >>> import sepset
        >>> list(sepset.example("umbrella").to_networkx().edges)
        [('rain', 'umbrella'), (Lag('rain', 1), 'rain')]
        """
        return wrapped(BayesNet, self._template.window(self._template.phases[-1])).to_networkx(view)


def template_of(data: NetworkData) -> Template:
    assert data.template is not None
    return data.template


def check_dynamic(model: object) -> NetworkData:
    """The first step of what a user gave as a dynamic network."""
    if not isinstance(model, DynamicNet):
        held = getattr(model, "model", model)
        if isinstance(held, Model) and not isinstance(held, DynamicNet):
            advice = "use predict_proba for a table of separate cases, or infer for one case or for samples"
            advice = advice if held.data.recall is None else "use decide"
            raise InputError(f"expected a DynamicNet, not {model!r:.80}, which has no steps: {advice}")
        if isinstance(held, DynamicNet) or isinstance(model, str | os.PathLike):
            raise wrong_kind("a DynamicNet", model)
        raise InputError(f"expected a DynamicNet, not {model!r:.80}: build one from its first and later nodes")
    return model.data


def over_time(first: NetworkData, later: Sequence[Definition], static: Iterable[int]) -> NetworkData:
    """The data of a first step, as that of a dynamic network."""
    static, names, seen = frozenset(static), first.variables, set[tuple[int, int]]()
    for node in later:
        name = names[node.variable]
        if node.variable in static:
            raise InputError(f"{name!r} is static, so it cannot have a later node")
        if (node.variable, node.since) in seen:
            raise InputError(f"two later nodes of {name!r} would both take over at step {node.since}")
        seen.add((node.variable, node.since))
        for v, lag in node.parents:
            if lag and v in static:
                raise InputError(f"{names[v]!r} is static, so as a parent of {name!r} it takes no Lag")
            if lag and Lag(names[v], lag) in first.names.exact:
                raise InputError(f"the variable '{Lag(names[v], lag)}' has the name of a Lag; rename it")
    return first.changed(template=Template(first, later, static))


def unrolled(template: Template, steps: int) -> tuple[NetworkData, list[list[int]]]:
    if (size := steps * template.n) > MOST_UNROLLED:
        raise TooExpensive(f"the unrolled network would have {size:,} variables, and the limit is {MOST_UNROLLED:,}")
    return template.unrolled(steps)


def _count(value: Any, what: str, least: int) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise InputError(f"{what} must be a whole number of at least {least}, not {value!r:.80}")
    return int(value)


def _checked(nodes: Any, what: str) -> list[Node]:
    listed = list(nodes) if isinstance(nodes, Iterable) else [nodes]
    for node in listed:
        if isinstance(node, Decision | Utility):
            raise InputError(f"a DynamicNet cannot hold {node!r:.80}; write the steps out in an InfluenceDiagram")
        if not isinstance(node, Node):
            raise InputError(f"`{what}` is a list of nodes such as CPT and Gaussian, and {node!r:.80} is not one")
        if isinstance(node.variable, Lag):
            raise InputError(f"{node.variable!r} can only be a parent; a node is for the present step")
        if what == "first" and (lags := [parent for parent in node._all_parents() if isinstance(parent, Lag)]):
            raise InputError(
                f"the first step has no {lags[0]!r}: put that node of {node.variable!r} in `later`, and give `first`"
                " one with no Lag"
            )
    return listed


def _lagged(first: NetworkData, parent: Label, child: Label) -> Lagged:
    name, steps = (parent.variable, parent.steps) if isinstance(parent, Lag) else (parent, 0)
    try:
        return first.names.variable(name), steps
    except InputError as error:
        raise InputError(f"a later node of {child!r} needs a variable that `first` lacks: {error}") from None


def _takes_over(first: NetworkData, node: Node) -> tuple[int, int]:
    lags = [parent.steps for parent in node._all_parents() if isinstance(parent, Lag)]
    return first.names.variable(node.variable), max([1, *lags])


def _defined(first: NetworkData, node: Node) -> Definition:
    (v, _), *parents = (_lagged(first, name, node.variable) for name in (node.variable, *node._all_parents()))
    if len({*parents}) < len(parents):
        raise InputError(f"the parents of {node.variable!r} name one variable twice: {list(node._all_parents())}")
    if (first.states[v] is REAL) != (node._default_states() is REAL):
        raise InputError(f"{node.variable!r} is Gaussian in one of its nodes, and discrete in another")
    checked_states(node, first.states[v])
    return Definition(v, parents, node)
