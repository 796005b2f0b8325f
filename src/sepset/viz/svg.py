"""A scene as SVG."""

from __future__ import annotations

import os
import unicodedata
from functools import cache
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from sepset.errors import InputError
from sepset.formats.source import path_text
from sepset.model.arrays import Floats
from sepset.runtime.files import write_text
from sepset.viz.curves import paths_through
from sepset.viz.layout import fits_better_sideways, lay_out, spread_out
from sepset.viz.routing import Boxes, paths_round
from sepset.viz.scenes import Node, Scene
from sepset.viz.text import printable

_FONT = {"variable": 15, "decision": 15, "utility": 15, "factor": 12, "clique": 14, "separator": 12}
_BAR_FONT, _ROW, _BAR, _FIGURE, _MARGIN = 12, 16, 46, 46, 16
_CURVE, _END_FONT = 36, 11
_TREND = 12  # beside a live figure, for the arrow that shows which way it moved
_TAIL, _HEAD, _MOST_GROWTH = 6, 12, 150  # The room at a node's side for an edge, for an arrowhead, and for them all.


@cache
def templates() -> jinja2.Environment:
    """Every value is escaped, and its control characters spelt out."""

    def finalize(value: Any) -> Any:
        return f"{value:.1f}" if isinstance(value, float) else value if isinstance(value, Markup) else printable(value)

    loader = jinja2.PackageLoader("sepset.viz")
    return jinja2.Environment(loader=loader, autoescape=True, finalize=finalize, trim_blocks=True, lstrip_blocks=True)


def save(text: str, path: str | os.PathLike[str] | None, endings: tuple[str, ...]) -> None:
    if path is not None:
        if os.path.splitext(name := path_text(path))[1].lower() not in ("", *endings):
            raise InputError(f"the name of this file must end in {' or '.join(endings[:2])}, unlike {name}")
        write_text(name, iter([text]))


@cache
def _ems(letter: str) -> float:
    if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%":
        return 1.02
    return 0.38 if letter in "ijlftr.,:;|!'() " else 0.76 if letter.isupper() or letter in "=<>+" else 0.65


def _text_width(text: str, size: float) -> float:
    """A little over what common sans-serif fonts take, since the reader's font is unknown."""
    return size * sum(map(_ems, printable(text)))


def sizes_of(scene: Scene) -> Floats:
    return np.array([_size(node, scene.live) for node in scene.nodes]).reshape(-1, 2)


def _size(node: Node, live: bool) -> tuple[float, float]:
    font = _FONT[node.kind]
    width = max(_text_width(line, font) for line in node.lines) + font * 1.3
    height = (len(node.lines) * 1.25 + 0.9) * font
    if node.kind == "utility":  # A diamond whose sides pass through the text's corners.
        return 1.5 * width, 3 * (height - 0.9 * font) + 4
    if node.curve:
        texts = _text_width(node.curve.caption, _BAR_FONT), _text_width("  ".join(node.curve.ends), _END_FONT)
        drawn = bool(node.curve.heights)
        return max(width, max(texts) + 16, 116 * drawn), height + _ROW + (_CURVE + _END_FONT) * drawn
    if node.bars:
        labels = max(_text_width(label, _BAR_FONT) for label, _ in node.bars)
        titles = 28 + 1.25 * font * (len(node.lines) - 1)
        return max(width, labels + _BAR + _FIGURE + _TREND * live + 22), titles + _ROW * len(node.bars)
    return max(width, height), height


def _percent(p: float) -> str:
    """A probability as a percentage. Only a certainty shows as 0% or 100%."""
    return f"{p:.0%}" if p in (0, 1) else "<0.1%" if p < 0.0005 else ">99.9%" if p >= 0.9995 else f"{p:.1%}"


def _radius(node: Node) -> float:
    if node.kind in ("decision", "utility"):
        return 0
    return 2 if node.kind in ("factor", "separator") else 7 if node.bars or node.curve else 15


def _in_layers(scene: Scene, sizes: Floats) -> tuple[Floats, Floats, list[Floats], int]:
    """The nodes' centres and sizes, the edges' routes, and the axis along which the layers follow each other."""
    small = any(node.kind in ("factor", "separator") for node in scene.nodes)
    spacing = scene.spacing or (26.0 if small else 42.0)
    down = 0 if scene.sideways or fits_better_sideways(sizes, scene.ranks, spacing) else 1
    # A bare name's box grows to give each of its edges a place.
    plain = np.array([not (node.bars or node.curve or node.kind == "utility") for node in scene.nodes])
    edges = scene.edges + scene.extras
    leaving, arriving = (np.bincount(own, minlength=len(sizes)) for own in np.array(edges, int).reshape(-1, 2).T)
    needed = np.maximum(_TAIL * leaving, (_HEAD if scene.arrows else _TAIL) * arriving).clip(max=_MOST_GROWTH)
    sizes[:, 1 - down] = np.maximum(sizes[:, 1 - down], needed * plain)
    axes = [1 - down, down]
    centres, routes = lay_out(sizes[:, axes], scene.ranks, edges, spacing)
    return centres[:, axes], sizes, [route[:, axes] for route in routes], down


def _arranged(scene: Scene) -> tuple[Boxes, list[str], Floats]:
    """The nodes' boxes, each edge's path, and points that hold them all."""
    sizes, routes, down = sizes_of(scene), list[Floats](), 1
    if scene.centres:
        centres = spread_out(np.array(scene.centres, float), sizes, scene.scale)
    elif scene.nodes:
        centres, sizes, routes, down = _in_layers(scene, sizes)
    else:
        centres = sizes
    diamonds = np.array([node.kind == "utility" for node in scene.nodes])
    boxes, edges = (
        Boxes(centres, sizes, np.array(list(map(_radius, scene.nodes))), diamonds),
        scene.edges + scene.extras,
    )
    layered = {i: route for i, route in enumerate(routes) if len(route)}
    through = iter(paths_through(boxes, [edges[i] for i in layered], list(layered.values()), down))
    others, bends = paths_round(boxes, [edge for i, edge in enumerate(edges) if i not in layered])
    around = iter(others)
    paths = [next(through if i in layered else around) for i in range(len(edges))]
    return boxes, paths, np.vstack([centres - sizes / 2, centres + sizes / 2, bends, *routes])


def render(scene: Scene, name: str = "graph") -> str:
    """Nodes and edges come in the scene's order, for a page to light them up by."""
    boxes, paths, points = _arranged(scene)
    points = points if len(points) else np.zeros((1, 2))
    low, high = points.min(axis=0) - _MARGIN, points.max(axis=0) + _MARGIN
    if scene.caption:
        high = np.maximum(high + np.array([0, _ROW]), low + _text_width(scene.caption, _BAR_FONT) * np.array([1.15, 0]))
    places = np.hstack((boxes.centres - boxes.sizes / 2, boxes.sizes)).tolist()
    template = templates().get_template("graph.svg")
    return template.render(
        scene=scene,
        name=name,
        boxes=[(node, _FONT[node.kind], _radius(node), *place) for node, place in zip(scene.nodes, places)],
        edges=zip(scene.edges + scene.extras, paths),
        low=low,
        high=high,
        percent=_percent,
        row=_ROW,
        bar=_BAR,
        figure=_FIGURE + _TREND * scene.live,
        curve=_CURVE,
    )
