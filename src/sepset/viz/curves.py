"""The edges of a layered picture as curves, which leave and enter a node at points spread along its side."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from sepset.model.arrays import Floats, Ints, starts
from sepset.viz.layout import Edge
from sepset.viz.routing import Boxes, texts_of

_PORT, _SHAFTS = (
    16.0,
    (3.0, -7.0),
)  # the most between two edges at a node; and the straight ends that arrows point along


def _ports(boxes: Boxes, nodes: Ints, tips: Floats, following: Floats, down: int) -> Floats:
    """How far from the middle of its node's side each edge ends: in the order in which the edges lead away."""
    sides = 2 * nodes + (following[:, down] > tips[:, down])
    order = np.lexsort((following[:, 1 - down], sides))
    _, first, side, counts = np.unique(sides[order], True, True, True)
    places = np.empty(len(nodes))
    steps = np.minimum(0.8 * boxes.sizes[nodes[order], 1 - down] / counts[side], _PORT)
    places[order] = (np.arange(len(nodes)) - first[side] - (counts[side] - 1) / 2) * steps
    return places


def _tracks(here: Floats, there: Floats, gaps: Floats, down: int) -> Floats:
    """How far through its gap each curve runs sideways. Those that run side by side take turns, and so stay apart."""
    forward = there[:, down] > here[:, down]
    top, bottom = np.where(forward, [here[:, 1 - down], there[:, 1 - down]], [there[:, 1 - down], here[:, 1 - down]])
    way, tracks = np.sign(bottom - top), np.full(len(here), 0.5)
    sloping = np.flatnonzero(np.abs(bottom - top) > np.abs(there - here)[:, down] / 8)
    groups = np.unique(gaps[sloping] + 1j * way[sloping], return_inverse=True)[1]
    for group in np.flatnonzero(np.bincount(groups) > 1):
        own = sloping[groups == group]
        own = own[(top[own] * way[own]).argsort()]
        start, end = top[own] * way[own], bottom[own] * way[own]
        runs = np.cumsum(start > np.append(np.inf, np.maximum.accumulate(end[:-1])))
        counts, turns = np.bincount(runs)[runs], np.arange(len(own)) - runs.searchsorted(runs)
        tracks[own] += (counts - 1 - 2 * turns) / (2.2 * counts + 3)
    return np.where(forward, tracks, 1 - tracks)


def paths_through(boxes: Boxes, edges: Sequence[Edge], routes: list[Floats], down: int) -> list[str]:
    """Each route, of a pair of points for each gap between layers, as an SVG path. `down` is the layers' axis."""
    if not edges:
        return []
    points, bounds, nodes = np.vstack(routes), starts(np.array(list(map(len, routes)))), np.array(edges).ravel()
    tips, inward = np.stack((bounds[:-1], bounds[1:] - 1), axis=1).ravel(), np.tile([1, -1], len(edges))
    gaps = np.minimum(points[::2, down], points[1::2, down])
    points[tips, 1 - down] += _ports(boxes, nodes, points[tips], points[tips + inward], down)
    points[tips, down] += np.tile(_SHAFTS, len(edges)) * inward * np.sign(points[tips + inward] - points[tips])[:, down]
    along = np.arange(2) == down
    ends = texts_of(boxes.border(nodes, np.where(along, boxes.centres[nodes], points[tips]), points[tips]))
    here, there = points[::2], points[1::2]
    level = here + (there - here) * _tracks(here, there, gaps, down)[:, None]
    columns = map(texts_of, (here, np.where(along, level, here), np.where(along, level, there), there))
    curves = [f" L{start} C{first} {second} {end}" for start, first, second, end in zip(*columns)]
    return [
        f"M{ends[2 * i]}{''.join(curves[first:end])} L{ends[2 * i + 1]}"
        for i, (first, end) in enumerate(pairwise((bounds // 2).tolist()))
    ]
