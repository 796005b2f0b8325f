"""A model as a page needs it: an outline of its variables, and a picture whose bars a script will set."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.data import ModelData, NetworkData
from sepset.model.intervals import Bins
from sepset.model.nodes.decisions import Choice, Payoffs
from sepset.model.nodes.noisy import Influences
from sepset.model.notes import NO_NOTES, known
from sepset.viz.layout import ranks_along_arcs, ranks_by_distance, scale_for
from sepset.viz.records import Record
from sepset.viz.scenes import Curve, Node, Scene, scene_of
from sepset.viz.svg import render, sizes_of

_MOST_OPEN, _MOST_STATES, _MOST_LETTERS = 120, 24, 22  # nodes that start unfolded; bars in one; letters in a label
_MOST_BARS = 200  # even in a node that is unfolded by hand
_ARC_ROOM = 45
_WIDEST = "-000000.00"  # Room is kept for a figure that is still to come.


def kind_of_model(model: ModelData) -> str:
    plain = "network" if model.directed else "factor graph"
    return "dynamic network" if model.template else "diagram" if model.recall is not None else plain


def kind_of_node(model: ModelData, v: int) -> str:
    kinds = {Choice: "decision", Payoffs: "utility", Influences: "noisy", type(None): "table"}
    if isinstance(model, NetworkData) and v in model.deterministic:
        return "deterministic"
    return "gaussian" if v in model.gaussians else kinds[type(model.compact.get(v))]


def _state_texts(model: ModelData, v: int) -> list[str]:
    titles = model.notes.get(v, NO_NOTES).state_titles
    return [titles.get(label) or str(label) for label in model.states[v].labels]


def outline(model: Model) -> Record:
    data = model.data
    variables = [
        {
            "name": name,
            "title": data.notes.get(v, NO_NOTES).title or str(name),
            "kind": kind_of_node(data, v),
            "states": list(data.states[v].labels),
            "state_titles": _state_texts(data, v),
            "numeric": v in data.gaussians or isinstance(data.states[v], Bins),
            "static": bool(data.template and v in data.template.static),
            "notes": {key: own for key, own in known(data.notes.get(v, NO_NOTES)).items() if key != "state_titles"},
        }
        for v, name in enumerate(data.variables)
    ]
    return {"kind": kind_of_model(data), "variables": variables}


def folded_at_first(model: ModelData, n_drawn: int) -> set[int]:
    return {v for v, own in enumerate(model.states) if n_drawn > _MOST_OPEN or len(own) > _MOST_STATES}


def _opened(node: Node, model: ModelData, v: int) -> Node:
    if node.kind == "utility":
        return node._replace(lines=[*node.lines, _WIDEST[:7]])
    if v in model.gaussians:
        caption = f"{_WIDEST} ± {_WIDEST[2:]} {model.notes.get(v, NO_NOTES).unit or ''}"
        return node._replace(curve=Curve([] if model.template else [0.0], ("", ""), caption))
    texts = _state_texts(model, v)
    labels = [text if len(text) <= _MOST_LETTERS else f"{text[:12]}…{text[13 - _MOST_LETTERS :]}" for text in texts]
    return node._replace(bars=tuple((label, 0.0) for label in labels) if len(labels) <= _MOST_BARS else ())


class _Drawn(NamedTuple):
    scene: Scene
    shown: list[tuple[int, int]]  # each node's variable, and how many steps ago


def _whole(model: Model) -> _Drawn:
    scene = replace(scene_of(model, None), caption="")
    return _Drawn(scene, [node.key if model.data.template else (v, 0) for v, node in enumerate(scene.nodes)])


def _around(whole: _Drawn, variable: int) -> _Drawn:
    """A variable with its Markov blanket, laid out afresh."""
    scene, own = whole.scene, {i for i, (v, _) in enumerate(whole.shown) if v == variable}
    children = {b for a, b in scene.edges if a in own and scene.arrows}
    kept = sorted(own | {end for a, b in scene.edges if a in own or b in own or b in children for end in (a, b)})
    place = {i: new for new, i in enumerate(kept)}
    edges = [(place[a], place[b]) for a, b in scene.edges if a in place and b in place]
    ranks = ranks_along_arcs(len(kept), edges) if scene.arrows else ranks_by_distance(len(kept), edges, False)
    part = replace(scene, nodes=[scene.nodes[i] for i in kept], edges=edges, ranks=ranks, centres=None, extras=[])
    return _Drawn(part, [whole.shown[i] for i in kept])


def _spaced(centres: Floats, sizes: Floats) -> list[tuple[float, float]]:
    """The rows and columns of two steps, with room for bars and for the arcs between them."""
    gaps = [np.diff(np.unique(axis)).min(initial=np.inf) for axis in centres.T]
    return [(x, y) for x, y in (centres * np.maximum(1, (sizes.max(axis=0) + _ARC_ROOM) / gaps)).tolist()]


def drawing(
    model: Model, folded: Collection[int] | None = None, scale: float | None = None, around: int | None = None
) -> Record:
    """A page passes back the `scale` of the saved positions, so that an edit moves nothing else."""
    data, whole = model.data, _whole(model)
    scene, shown = whole if around is None else _around(whole, around)
    folded = folded_at_first(data, len(shown)) if folded is None else folded
    scene.nodes = [node if v in folded else _opened(node, data, v) for node, (v, _) in zip(scene.nodes, shown)]
    scene.live = True
    if data.template and scene.centres:
        scene.centres, scale = _spaced(np.array(scene.centres), sizes_of(scene)), 1
    scene.scale = (scale or scale_for(np.array(scene.centres), sizes_of(scene))) if scene.centres else None
    return {
        "svg": render(scene),
        "nodes": shown,
        "edges": scene.edges + scene.extras,
        "folded": sorted(folded),
        "scale": scene.scale,
    }
