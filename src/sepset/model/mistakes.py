"""What to say when something is given in place of a model, or a model is asked for what another kind has."""

from __future__ import annotations

import os

from sepset.errors import InputError
from sepset.model.data import ModelData

CUT_GAUSSIANS = "to cut the Gaussians into intervals, use fit(cases, model, bins=4)"

_FROM_FACTORS = "a factor graph has factors, and no nodes or arrows: build another FactorGraph from its .factors"
_UNROLL = "a dynamic network has no fixed number of steps: unroll it to a BayesNet"
_UNDECIDED = "an influence diagram has no probabilities until its decisions are made: use decide(...).to_bayesnet()"
_UNDIRECTED = "a factor graph has no arrows, so use a BayesNet, or find some for its samples with learn_structure"

# For each attribute that only some kinds have, what the others offer.
_STATIC = {"unroll": "it has no steps, so use it as it is"}
_OF_FACTOR_GRAPHS = _STATIC | dict.fromkeys(("replace", "remove", "node", "cpt", "parents"), _FROM_FACTORS)
_OF_FACTOR_GRAPHS["to_factor_graph"] = "it is a factor graph already, so use it as it is"
_OF_DYNAMIC = dict.fromkeys(("cpt", "parents"), "a dynamic network's nodes depend on the step: use node(name, step)")
_OF_DYNAMIC |= dict.fromkeys(("to_factor_graph", "factors"), _UNROLL)
_OF_DIAGRAMS = _STATIC | dict.fromkeys(("to_factor_graph", "factors"), _UNDECIDED)
_OF_NETWORKS = _STATIC | {"factors": "a network has nodes: use to_factor_graph().factors"}


class NoAttribute(InputError, AttributeError):
    """What this model or result lacks, though others have it. Also an AttributeError, so that `hasattr` can ask."""


def lacking(kind: str, model: ModelData, attribute: str) -> NoAttribute | None:
    """The error for an attribute that other kinds of model have."""
    own = _OF_NETWORKS if model.directed else _OF_FACTOR_GRAPHS
    own = _OF_DYNAMIC if model.template is not None else _OF_DIAGRAMS if model.recall is not None else own
    advice = own.get(attribute)
    return NoAttribute(f"this {kind} has no {attribute!r}; {advice}") if advice else None


def wrong_kind(expected: str, given: object, otherwise: str = "") -> InputError:
    """The error for an argument of another kind, with the way from it to a model if there is one."""
    advice = way_to_model(given) or otherwise
    shown = "a bare graph" if hasattr(given, "is_directed") else f"{given!r:.80}"
    return InputError(f"expected {expected}, not {shown}{f': {advice}' * bool(advice)}")


def no_arrows(expected: str, given: object) -> InputError:
    """The same, where only a directed model would do."""
    return wrong_kind(expected, given, _UNDIRECTED if _is_model(given) else "")


def way_to_model(given: object) -> str:
    """How to get a model from what users mistake for one. Most such classes are in higher layers, so it asks them."""
    if isinstance(given, str | os.PathLike):
        return "sepset.read(path) opens a file, and sepset.example(name) an example"
    if isinstance(given, type):
        return ""
    for attribute in ("model", "model_"):
        if _is_model(getattr(given, attribute, None)):
            return f"pass its .{attribute}"
    if (library := type(given).__module__.partition(".")[0].lower()) in ("pgmpy", "pyagrum"):
        return f"convert it with sepset.from_{library}"
    ways = {
        "to_bayesnet": "pass its .to_bayesnet(), or its .diagram",
        "chain": "it has methods of its own, and its .chain(x) is the model of one sequence",
        "is_directed": "sepset.fit(frame, graph).model gives it tables",
    }
    return next((way for attribute, way in ways.items() if hasattr(given, attribute)), "")


def _is_model(thing: object) -> bool:
    return isinstance(getattr(thing, "data", None), ModelData)
