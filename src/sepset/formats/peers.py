"""Conversion from and to the model objects of pgmpy and pyAgrum, which are imported only on use."""

from __future__ import annotations

import warnings
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError, TooExpensive, needs_library
from sepset.formats.spelling import spell, weights
from sepset.model.base import Model, check_model
from sepset.model.bayesnet import BayesNet
from sepset.model.factor import Factor
from sepset.model.factorgraph import FactorGraph
from sepset.model.interval_labels import from_pandas
from sepset.model.intervals import Intervals
from sepset.model.labels import label_for
from sepset.model.mistakes import CUT_GAUSSIANS
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.gaussian import Gaussian
from sepset.model.nodes.noisy import MAX_EXPANDED_ENTRIES
from sepset.typing import Label

if TYPE_CHECKING:
    import pgmpy.models
    import pyagrum


def _library(module: str) -> Any:
    with needs_library("this conversion"):
        return import_module(module)


def _pyagrum() -> Any:
    """Its compiled parts warn as they load, and crash the process if warnings are errors. One loads on first use."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        gum = _library("pyagrum")
        gum.MarkovRandomField()
    return gum


def _all_factors(model: Model, library: str) -> list[tuple[list[int], Any]]:
    """Neither library has a factor over no variable, or a variable in no factor."""
    cards = model.data.cards
    factors = [(s, t) if s else ([0], np.full(cards[0], t[0])) for s, t in weights(model, library, cover=True)]
    return [(scope, table.reshape(cards[scope])) for scope, table in factors]


def from_pgmpy(
    model: pgmpy.models.DiscreteBayesianNetwork
    | pgmpy.models.LinearGaussianBayesianNetwork
    | pgmpy.models.DiscreteMarkovNetwork
    | pgmpy.models.FactorGraph,
) -> Model:
    """Convert a pgmpy model.

    Parameters
    ----------
    model : DiscreteBayesianNetwork, LinearGaussianBayesianNetwork, DiscreteMarkovNetwork or FactorGraph of pgmpy
        It must be static. States that `pandas.cut` made become Intervals.

    Returns
    -------
    Model
        A BayesNet from a Bayesian network, and otherwise a FactorGraph.

    Raises
    ------
    InputError
        If it is another kind of model, or a variable has no table.

    Examples
    --------
    >>> import sepset
    >>> sepset.from_pgmpy(sepset.to_pgmpy(sepset.example("asia")))
    <BayesNet: 8 variables, 8 arcs>
    """
    models, discrete = _library("pgmpy.models"), _library("pgmpy.factors.discrete")
    if isinstance(model, models.LinearGaussianBayesianNetwork):
        return _from_linear_gaussian(model)
    directed = isinstance(model, models.DiscreteBayesianNetwork)
    if not (directed or isinstance(model, models.DiscreteMarkovNetwork | models.FactorGraph)):
        raise _not_theirs("a discrete or linear Gaussian, static pgmpy model", model, "pgmpy")
    factors = model.cpds if directed else model.factors
    for factor in factors:
        if not isinstance(factor, discrete.DiscreteFactor):
            raise InputError(f"{factor!r} is not a table")
    # A variable's own table sets the order of its states. pgmpy lets others list them differently.
    states = {v: factor.state_names[v] for factor in factors for v in factor.variables}
    states |= {factor.variable: factor.state_names[factor.variable] for factor in factors if directed}

    def table(factor: Any) -> Any:
        values = np.asarray(factor.values)
        for axis, v in enumerate(factor.variables):
            if set(factor.state_names[v]) != set(states[v]):
                raise InputError(
                    f"{v!r} has the states {states[v]} in one table and {factor.state_names[v]} in another"
                )
            values = values.take([factor.state_names[v].index(label) for label in states[v]], axis)
        return values

    variables = [node for node in model.nodes if not isinstance(node, discrete.DiscreteFactor)]
    own = {factor.variable: factor for factor in factors} if directed else states
    if missing := [v for v in variables if v not in own]:
        raise InputError(f"the variable {missing[0]!r} has no table")
    labels = {v: from_pandas(states[v]) or list(map(label_for, states[v])) for v in variables}
    if not directed:
        return FactorGraph([Factor(f.variables, table(f)) for f in factors], labels)
    for v in variables:
        if set(own[v].variables[1:]) != set(model.predecessors(v)):
            raise InputError(f"the table of {v!r} is not over its parents in the graph")
    return BayesNet([CPT(v, np.moveaxis(table(own[v]), 0, -1), own[v].variables[1:]) for v in variables], labels)


def _from_linear_gaussian(model: Any) -> BayesNet:
    own, nodes = {cpd.variable: cpd for cpd in model.cpds}, []
    for v in model.nodes:
        if v not in own or set(own[v].evidence) != set(model.predecessors(v)):
            raise InputError(f"the variable {v!r} has no distribution over its parents in the graph")
        intercept, *slopes = np.ravel(own[v].beta).tolist()
        if len(slopes) != len(own[v].evidence):
            raise InputError(f"the distribution of {v!r} needs an intercept, and a slope for each parent")
        nodes.append(Gaussian(v, intercept, own[v].std, dict(zip(own[v].evidence, slopes))))
    return BayesNet(nodes)


def _not_theirs(expected: str, given: object, library: str) -> InputError:
    advice = f"for the other way, use to_{library}" if isinstance(given, Model) else "for a file, use sepset.read"
    return InputError(f"expected {expected}, not a {type(given).__name__}; {advice}")


def _to_linear_gaussian(model: Model) -> Any:
    data, peer = model.data, _library("pgmpy.models").LinearGaussianBayesianNetwork()
    if len(data.gaussians) < len(data.names):
        raise InputError(f"pgmpy has no network with both discrete and Gaussian variables; {CUT_GAUSSIANS}")
    peer.add_nodes_from(model.variables)
    peer.add_edges_from(model.to_networkx().edges)
    for v, (*parents, name) in enumerate(data.scopes()):
        *slopes, intercept, sd = data.gaussians[v].rows[0].tolist()
        peer.add_cpds(_library("pgmpy.factors.continuous").LinearGaussianCPD(name, [intercept, *slopes], sd, parents))
    return peer


def to_pgmpy(
    model: Model,
) -> (
    pgmpy.models.DiscreteBayesianNetwork
    | pgmpy.models.LinearGaussianBayesianNetwork
    | pgmpy.models.DiscreteMarkovNetwork
):
    """Convert a model for pgmpy, which must be installed.

    Parameters
    ----------
    model : Model
        A BayesNet, a FactorGraph or a Chain.

    Returns
    -------
    DiscreteBayesianNetwork, LinearGaussianBayesianNetwork or DiscreteMarkovNetwork
        The last is for an undirected model.

    Raises
    ------
    InputError
        If pgmpy cannot hold the model.

    Examples
    --------
    >>> import sepset
    >>> sepset.to_pgmpy(sepset.example("asia")).get_parents("lung")
    ['smoke']
    """
    models, discrete = _library("pgmpy.models"), _library("pgmpy.factors.discrete")
    if check_model(model).gaussians:
        return _to_linear_gaussian(model)
    peer = models.DiscreteBayesianNetwork() if isinstance(model, BayesNet) else models.DiscreteMarkovNetwork()
    peer.add_nodes_from(model.variables)
    peer.add_edges_from(model.to_networkx().edges)
    for scope, table in _all_factors(model, "pgmpy"):
        names = [model.variables[v] for v in scope]
        labels = {name: list(model.states[name]) for name in names}
        if isinstance(model, BayesNet):
            *counts, count = table.shape
            columns = table.reshape(-1, count).T
            peer.add_cpds(discrete.TabularCPD(names[-1], count, columns, names[:-1] or None, counts or None, labels))
        else:
            peer.add_factors(discrete.DiscreteFactor(names, table.shape, table.copy(), labels))
    return peer


def from_pyagrum(model: pyagrum.BayesNet | pyagrum.MarkovRandomField) -> Model:
    """Convert a pyAgrum model.

    Parameters
    ----------
    model : pyagrum.BayesNet or pyagrum.MarkovRandomField
        Aggregators and noisy nodes become full tables, and a discretized variable's states become Intervals.

    Returns
    -------
    Model
        A BayesNet or a FactorGraph.

    Raises
    ------
    InputError
        If it is another kind of model.

    Examples
    --------
    >>> import sepset
    >>> sepset.from_pyagrum(sepset.to_pyagrum(sepset.example("asia")))
    <BayesNet: 8 variables, 8 arcs>
    """
    gum = _pyagrum()
    if not isinstance(model, gum.BayesNet | gum.MarkovRandomField):
        raise _not_theirs("a pyAgrum BayesNet or MarkovRandomField", model, "pyagrum")
    variables = [model.variable(node) for node in sorted(model.nodes())]
    states = {variable.name(): _states_of(variable) for variable in variables}

    def table(tensor: Any) -> Any:
        """Aggregators and noisy nodes store no table, and their `toarray` reads memory that is not theirs."""
        if tensor.domainSize() > MAX_EXPANDED_ENTRIES:
            raise TooExpensive(f"the table of {tensor.names[0]!r} would have {tensor.domainSize():,} entries")
        stored = gum.Tensor()
        for variable in tensor.variablesSequence():
            stored.add(variable)
        return stored.fillWith(tensor).toarray()

    # A tensor lists its variables fastest first.
    if isinstance(model, gum.BayesNet):
        return BayesNet([CPT(v, table(model.cpt(v)), model.cpt(v).names[:0:-1]) for v in states], states)
    tensors = [model.factor(scope) for scope in model.factors()]
    return FactorGraph([Factor(tensor.names[::-1], table(tensor)) for tensor in tensors], states)


def _states_of(variable: Any) -> tuple[Label, ...]:
    labels: tuple[Label, ...] = variable.labels()
    if variable.varType() != _pyagrum().VarType_DISCRETIZED:
        return labels
    # The labels round the edges. An empirical variable's outer intervals take in everything beyond them.
    ticks = variable.asDiscretizedVar().ticks()
    edges = [-np.inf, *ticks[1:-1], np.inf] if variable.isEmpirical() else ticks
    return Intervals(edges, labels, inclusive=True, span=(ticks[0], ticks[-1]) if variable.isEmpirical() else None)


def _variable(name: str, labels: list[str], states: tuple[Label, ...]) -> Any:
    """A discretized variable, if pyAgrum would give it the same labels."""
    gum = _pyagrum()
    if isinstance(states, Intervals) and all(";" in label for label in labels):
        ticks = [states.span[0], *states.edges[1:-1], states.span[1]] if states.span else list(states.edges)
        if np.isfinite(ticks).all() and (np.diff(ticks) > 0).all():
            variable = gum.DiscretizedVariable(name, name, ticks)
            variable.setEmpirical(states.span is not None)
            if _states_of(variable) == states:
                return variable
    return gum.LabelizedVariable(name, name, labels)


def to_pyagrum(model: Model) -> pyagrum.BayesNet | pyagrum.MarkovRandomField:
    """Convert a model for pyAgrum, which must be installed. Names and labels become text.

    Parameters
    ----------
    model : Model
        A BayesNet, a FactorGraph or a Chain.

    Returns
    -------
    pyagrum.BayesNet or pyagrum.MarkovRandomField
        The second is for an undirected model.

    Raises
    ------
    InputError
        If pyAgrum cannot hold the model.

    Examples
    --------
    >>> import sepset
    >>> sepset.to_pyagrum(sepset.example("asia")).sizeArcs()
    8
    """
    gum = _pyagrum()
    check_model(model).require_discrete("pyAgrum's network", CUT_GAUSSIANS)
    names, states = spell(model, "pyAgrum", r"(?s).+", r"(?s).*", strict=True)
    peer = gum.BayesNet() if isinstance(model, BayesNet) else gum.MarkovRandomField()
    for name, labels, own in zip(names, states, model.data.states):
        peer.add(_variable(name, labels, own.labels))
    merged: dict[frozenset[str], Factor] = {}  # A MarkovRandomField holds one factor for each set of variables.
    for scope, table in _all_factors(model, "pyAgrum"):
        members = [names[v] for v in scope]
        if isinstance(model, BayesNet):
            for parent in members[-2::-1]:
                peer.addArc(parent, members[-1])
            peer.cpt(members[-1]).fillWith(table.ravel().tolist())
        else:
            key, factor = frozenset(members), Factor(members, table)
            merged[key] = merged[key] * factor if key in merged else factor
    for factor in merged.values():
        tensor = peer.addFactor(list(factor.variables))
        axes = [factor.variables.index(name) for name in tensor.names[::-1]]
        tensor.fillWith(factor.table.transpose(axes).ravel().tolist())
    return peer
