"""Small models from the textbooks."""

from __future__ import annotations

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from sepset.errors import InputError
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.diagram import InfluenceDiagram
from sepset.model.dynamic import DynamicNet
from sepset.model.factor import Factor
from sepset.model.factorgraph import FactorGraph
from sepset.model.labels import Labels
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.decisions import Decision, Utility
from sepset.model.template import Lag


def _binary(variable: str, first: Any, *parents: str) -> CPT:
    """A two-state node, from the probability of its first state."""
    p = np.array(first, float)
    return CPT(variable, np.stack((p, (1 - p).round(12)), axis=-1), parents)


def _sprinkler() -> Model:
    """Cloudy weather, the sprinkler, rain and wet grass."""
    nodes = [
        _binary("C", 0.5),
        _binary("S", [0.1, 0.5], "C"),
        _binary("R", [0.8, 0.1], "C"),
        _binary("W", [[0.99, 0.9], [0.9, 0.0]], "S", "R"),
    ]
    return BayesNet(nodes, states=["T", "F"])


def _asia() -> Model:
    """The chest clinic of Lauritzen and Spiegelhalter (1988)."""
    nodes = [
        _binary("asia", 0.01),
        _binary("tub", [0.05, 0.01], "asia"),
        _binary("smoke", 0.5),
        _binary("lung", [0.1, 0.01], "smoke"),
        _binary("bronc", [0.6, 0.3], "smoke"),
        _binary("either", [[1, 1], [1, 0]], "lung", "tub"),
        _binary("xray", [0.98, 0.05], "either"),
        _binary("dysp", [[0.9, 0.8], [0.7, 0.1]], "bronc", "either"),
    ]
    return BayesNet(nodes, states=["yes", "no"])


def _chain() -> Model:
    """A - B - C - D, where neighbours tend to agree."""
    return FactorGraph(Factor(pair, [[0.9, 0.1], [0.1, 0.9]]) for pair in pairwise("ABCD"))


def _oil() -> Model:
    """Raiffa's (1968) oil wildcatter, who may pay for a seismic test before choosing whether to drill."""
    seismic = [[0.6, 0.3, 0.1, 0], [0.3, 0.4, 0.3, 0], [0.1, 0.4, 0.5, 0]]
    nodes = [
        CPT("oil", [0.5, 0.3, 0.2]),
        Decision("test"),
        CPT("result", [seismic, [[0, 0, 0, 1]] * 3], ["test", "oil"]),
        Decision("drill", ["test", "result"]),
        Utility("cost", [-10, 0], "test"),
        Utility("profit", [[-70, 50, 200], [0, 0, 0]], ["drill", "oil"]),
    ]
    states = {"oil": ["dry", "wet", "soaking"], "result": ["diffuse", "open", "closed", "none"]}
    return InfluenceDiagram(nodes, states | {name: ["yes", "no"] for name in ("test", "drill")})


def _umbrella() -> Model:
    """Rain from day to day, seen only through whether someone brings an umbrella (Russell and Norvig)."""
    first = [_binary("rain", 0.5), _binary("umbrella", [0.9, 0.2], "rain")]
    return DynamicNet(first, [_binary("rain", [0.7, 0.3], Lag("rain", 1))], states=["yes", "no"])


EXAMPLES: dict[str, Callable[[], Model]] = {
    "sprinkler": _sprinkler,
    "asia": _asia,
    "chain": _chain,
    "oil": _oil,
    "umbrella": _umbrella,
}


def example(name: str) -> Model:
    """Give one of the built-in models.

    Parameters
    ----------
    name : {"sprinkler", "asia", "chain", "oil", "umbrella"}
        Which one.

    Returns
    -------
    Model
        A small model to try things on.

    Raises
    ------
    InputError
        If there is no example of that name.

    Examples
    --------
    >>> import sepset
    >>> sepset.example("asia")
    <BayesNet: 8 variables, 8 arcs>
    """
    names = list(EXAMPLES)
    found = Labels(tuple(names)).matches(name)
    if not found:
        raise InputError(f"there is no example {name!r}; choose from {', '.join(map(repr, names))}")
    return EXAMPLES[names[found[0]]]()
