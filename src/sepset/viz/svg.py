"""A scene as SVG."""

from __future__ import annotations

import os
import unicodedata
from functools import cache
from itertools import pairwise
from typing import Any

import jinja2
import numpy as np
from markupsafe import Markup

from sepset.errors import InputError
from sepset.formats.source import path_text
from sepset.model.arrays import Floats
from sepset.runtime.files import write_text
from sepset.viz.layout import lay_out, spread_out
from sepset.viz.scenes import Node, Scene
from sepset.viz.text import printable

_FONT = {"variable": 15, "decision": 15, "utility": 15, "factor": 12, "clique": 14, "separator": 12}
_BAR_FONT, _ROW, _BAR, _FIGURE, _MARGIN = 12, 16, 46, 46, 16
_CURVE, _END_FONT = 36, 11
_TREND = 12  # beside a live figure, for the arrow that shows which way it moved


@cache
def templates() -> jinja2.Environment:
    """Every value is escaped, and its control characters spelt out."""

    def finalize(value: Any) -> Any:
        return value if isinstance(value, Markup) else f"{value:.1f}" if isinstance(value, float) else printable(value)

    loader = jinja2.PackageLoader("sepset.viz")
    return jinja2.Environment(loader=loader, autoescape=True, finalize=finalize, trim_blocks=True, lstrip_blocks=True)


def save(text: str, path: str | os.PathLike[str] | None, endings: tuple[str, ...]) -> None:
    if path is not None:
        if os.path.splitext(name := path_text(path))[1].lower() not in ("", *endings):
            raise InputError(f"the name of this file must end in {endings[0]}, unlike {name}")
        write_text(name, iter([text]))


def _text_width(text: str, size: float) -> float:
    """A little over what common sans-serif fonts take, since the reader's font is unknown."""

    def ems(letter: str) -> float:
        if unicodedata.east_asian_width(letter) in "WF" or letter in "MWmw@%":
            return 1.02
        return 0.38 if letter in "ijlftr.,:;|!'() " else 0.76 if letter.isupper() or letter in "=<>+" else 0.65

    return size * sum(map(ems, printable(text)))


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


def _border(centre: Floats, size: Floats, towards: Floats, diamond: bool) -> Floats:
    """Where the line from a node's centre leaves it."""
    reach = 2 * np.abs(towards - centre) / size
    point: Floats = centre + (towards - centre) / max(reach.sum() if diamond else reach.max(), 1)
    return point


def _arc(a: int, b: int, centres: Floats, sizes: Floats, diamond: bool) -> tuple[str, Floats]:
    """The gentlest curve between two nodes that meets the fewest others; and its middle."""
    start, end, t = centres[a], centres[b], np.linspace(0, 1, 40)[:, None]
    across = (end - start)[::-1] * [1, -1] / np.hypot(*(end - start))

    # Only the nodes near the line can be met.
    reach = 90 + np.hypot(*sizes.T) / 2
    near = np.hypot(*(centres - (start + end) / 2).T) < np.hypot(*(end - start)) / 2 + reach
    near &= np.abs((centres - start) @ across) < reach

    def hits(bend: float) -> int:
        points = start + t * (end - start) + 2 * t * (1 - t) * bend * across
        inside = (2 * np.abs(points[:, None] - centres[near]) < sizes[near] + 10).all(axis=2).any(axis=0)
        return int(inside.sum())

    bend = 0 if hits(0) <= 2 else min((0, 40, -40, 70, -70, 110, -110, 160, -160), key=hits)
    control = (start + end) / 2 + bend * across
    first, last = _border(start, sizes[a], control, False), _border(end, sizes[b], control, diamond)
    return f"M{_point(first)} Q{_point(control)} {_point(last)}", (first + last) / 4 + control / 2


def _point(point: Floats) -> str:
    return f"{point[0]:.1f},{point[1]:.1f}"


def _paths(scene: Scene, centres: Floats, sizes: Floats, routes: list[Floats], down: int) -> list[str]:
    """Edges leave and enter a node at points spread along its side. `down` is the axis along the layers' order."""
    ends: dict[tuple[int, bool], list[tuple[float, int, int]]] = {}
    for edge, (pair, route) in enumerate(zip(scene.edges, routes)):
        for node, end, following in zip(pair, (0, -1), (1, -2)) if len(route) else ():
            side = bool(route[following, down] > centres[node, down])
            ends.setdefault((node, side), []).append((route[following, 1 - down], edge, end))
    ports = [route[[0, -1]] if len(route) else route for route in routes]
    for (node, side), members in ends.items():
        step = min(0.6 * sizes[node, 1 - down] / len(members), 16)
        for i, (_, edge, end) in enumerate(sorted(members)):
            routes[edge][end, 1 - down] += (i - (len(members) - 1) / 2) * step
            ports[edge][end] = routes[edge][end]
            aside = abs(ports[edge][end, 1 - down] - centres[node, 1 - down]) / sizes[node, 1 - down]
            depth = 1 - 2 * aside if scene.nodes[node].kind == "utility" else 1
            ports[edge][end, down] = centres[node, down] + (side - 0.5) * sizes[node, down] * depth
    paths = []
    for route, port in zip(routes, ports):
        if len(route):  # Short straight ends, along which arrows point.
            route[[0, -1], down] += np.array([3, -7]) * np.sign(route[-1, down] - route[0, down])
        path = f"M{_point(port[0])} L{_point(route[0])}" if len(route) else ""
        for here, there in pairwise(route):
            half = (there - here) * (np.arange(2) == down) * 0.45
            path += f" C{_point(here + half)} {_point(there - half)} {_point(there)}"
        paths.append(path and f"{path} L{_point(port[1])}")
    return paths


def render(scene: Scene, name: str = "graph") -> str:
    """Nodes and edges carry their positions in the scene, for a page to light them up by."""
    sizes = sizes_of(scene)
    axes = slice(None, None, -1 if scene.sideways else 1)
    centres, routes = sizes, list[Floats]()
    if scene.centres:
        centres, routes = spread_out(np.array(scene.centres), sizes, scene.scale), [np.empty((0, 2))] * len(scene.edges)
    elif scene.nodes:
        small = any(node.kind in ("factor", "separator") for node in scene.nodes)
        centres, routes = lay_out(sizes[:, axes], scene.ranks, scene.edges, 26.0 if small else 42.0)
        centres, routes = centres[:, axes], [route[:, axes] for route in routes]
    paths = _paths(scene, centres, sizes, routes, 0 if scene.sideways else 1) + [""] * len(scene.extras)
    corners = [centres - sizes / 2, centres + sizes / 2, *routes] if scene.nodes else [np.zeros((1, 2))]
    for i, (a, b) in enumerate(scene.edges + scene.extras):
        if not paths[i]:
            paths[i], middle = _arc(a, b, centres, sizes, scene.nodes[b].kind == "utility")
            corners.append(middle[None])
    low, high = np.vstack(corners).min(axis=0) - _MARGIN, np.vstack(corners).max(axis=0) + _MARGIN
    if scene.caption:
        high = np.maximum(high + np.array([0, _ROW]), low + _text_width(scene.caption, _BAR_FONT) * np.array([1.15, 0]))
    boxes = [
        (node, _FONT[node.kind], *(centre - size / 2), *size) for node, centre, size in zip(scene.nodes, centres, sizes)
    ]
    template = templates().get_template("graph.svg")
    return template.render(
        scene=scene,
        name=name,
        boxes=boxes,
        paths=paths,
        low=low,
        high=high,
        percent=_percent,
        row=_ROW,
        bar=_BAR,
        figure=_FIGURE + _TREND * scene.live,
        curve=_CURVE,
    )
