"""Influence diagrams in files. Readers and writers see one as a network, some of whose nodes have no probabilities."""

from __future__ import annotations

from sepset.errors import InputError
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.diagram import InfluenceDiagram, checked_diagram, recalled, with_recall_as_arcs
from sepset.model.nodes.decisions import Choice, Payoffs

_RECALL = {"xdsl": True, "xmlbif": True, "dne": True, "net": False}  # as each format's own program solves it


def as_read(model: Model, name: str, format: str, recall: bool | None) -> Model:
    """A reader's network as a diagram, if it has a decision or a utility."""
    data = model.data
    if data.recall is None and not any(isinstance(node, Choice | Payoffs) for node in data.compact.values()):
        if recall is not None:
            raise InputError(f"recall is for influence diagrams, and {name} has no decision or utility")
        return model
    assert isinstance(data, NetworkData)
    usual = _RECALL.get(format, True) if data.recall is None else data.recall
    try:
        return wrapped(InfluenceDiagram, checked_diagram(data, usual if recall is None else recall))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def for_format(diagram: Model, format: str) -> Model:
    """The network to write, so that the format's own reading of it is the diagram's."""
    assert isinstance(diagram, InfluenceDiagram)
    if format != "json" and format not in _RECALL:
        forgets = not diagram.recall and recalled(diagram.data)
        able = ", ".join(name for name, recalls in _RECALL.items() if not (recalls and forgets))
        raise InputError(f"{format} cannot hold an influence diagram; json, {able} can")
    data, names = diagram.data, diagram.variables
    if diagram.recall and not _RECALL.get(format, True):
        data = with_recall_as_arcs(diagram).data
    elif not diagram.recall and _RECALL.get(format):
        for v, (forgotten, *_) in recalled(data).items():
            raise InputError(
                f"in {format} each decision recalls the past, but {names[v]!r} does not know {names[forgotten]!r};"
                " json and net can hold that"
            )
    if format == "xdsl":
        for name in (name for name, labels in diagram.states.items() if len(labels) == 1):
            raise InputError(f"xdsl cannot hold a diagram in which {name!r} has one state; json can")
    return wrapped(BayesNet, data)
