"""Edges between nodes that stand anywhere: straight where they can be, and otherwise round the boxes in the way.

Each stage works on all the edges at once, since a picture is drawn again at every edit.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from sepset.model.arrays import Flags, Floats, Ints, starts
from sepset.viz.layout import Edge, isotonic

# How near a box an edge is planned, and how near it may then come. Boxes are over twice the first apart.
_CLEARANCE, _LEAST_CLEARANCE = 5.0, 2.0
_BERTH, _LANE = 12.0, 7.0  # Given room: between a corner and the first edge round it, and between that and the next.
_SHAFT, _PORT = 9.0, 10.0  # For an arrowhead: what stays straight at each end, and the room between two ends.
_FREE_ROUNDS, _AT_ONCE = 10, 1024


class Boxes(NamedTuple):
    centres: Floats
    sizes: Floats
    radii: Floats  # of their corners
    diamonds: Flags

    def border(self, nodes: Ints, inside: Floats, outside: Floats) -> Floats:
        """Where each line leaves its node's outline, by bisection."""
        centres, halves, radii = self.centres[nodes], self.sizes[nodes] / 2, self.radii[nodes]
        reach = np.abs(outside - inside) / (2 * halves)
        outside = inside + (outside - inside) / np.maximum(reach.max(axis=1, keepdims=True), 1)
        for _ in range(11):
            middle = (inside + outside) / 2
            offset = np.abs(middle - centres)
            rounded = np.hypot(*np.maximum(offset - halves + radii[:, None], 0).T) <= radii
            within = np.where(self.diamonds[nodes], (offset / halves).sum(axis=1) <= 1, rounded)[:, None]
            inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
        return outside


class _Lines(NamedTuple):
    """The points of every edge, end to end."""

    points: Floats
    ends: Ints  # The node that a point is inside, or -1 for a bend.
    outward: Floats  # At a box's corner, the diagonal away from it.

    def only(self, kept: Flags) -> _Lines:
        return _Lines(self.points[kept], self.ends[kept], self.outward[kept])

    def edges(self) -> Ints:
        """The edge of each point."""
        return (np.cumsum(self.ends >= 0) - 1) // 2

    def tips(self) -> tuple[Ints, Ints]:
        """Both ends of each edge, and the points next to them."""
        tips = np.flatnonzero(self.ends >= 0)
        return tips, tips + np.tile([1, -1], len(tips) // 2)


def _crossings(boxes: Boxes, margin: float, p: Floats, q: Floats) -> tuple[Ints, Ints, Floats, Floats]:
    """Each segment and box that meet, and the shares of the way from p to q at which it enters and leaves."""
    low, high = boxes.centres - boxes.sizes / 2 - margin, boxes.centres + boxes.sizes / 2 + margin
    # Only a run of the boxes, in order along the picture's longer side, can be near a segment.
    along = int((np.ptp(low, axis=0) / (high - low).max(axis=0)).argmax())
    order, least, most = low[:, along].argsort(), np.minimum(p, q).T, np.maximum(p, q).T
    first = np.maximum.accumulate(high[order, along]).searchsorted(least[along])
    counts = low[order, along].searchsorted(most[along]) - first
    step = np.where(p == q, 1e-9, q - p)
    found = []
    for at in range(0, len(p) or 1, _AT_ONCE):
        own = counts[at : at + _AT_ONCE]
        s = np.repeat(np.arange(at, at + len(own)), own)
        b = order[np.arange(len(s)) + np.repeat(first[at : at + _AT_ONCE] - starts(own)[:-1], own)]
        near = (low[:, 1 - along][b] < most[1 - along][s]) & (high[:, 1 - along][b] > least[1 - along][s])
        s, b = s[near], b[near]
        one, other = (low[b] - p[s]) / step[s], (high[b] - p[s]) / step[s]
        enter, leave = np.maximum(*np.minimum(one, other).T).clip(0), np.minimum(*np.maximum(one, other).T).clip(max=1)
        met = enter < leave
        found.append((s[met], b[met], enter[met], leave[met]))
    s, b, enter, leave = map(np.concatenate, zip(*found))
    return s, b, enter, leave


def _in_the_way(boxes: Boxes, margin: float, lines: _Lines, i: Ints, j: Ints) -> tuple[Ints, Ints, Floats, Floats]:
    """The crossings from points i to points j, but for the boxes that they are inside."""
    s, b, enter, leave = _crossings(boxes, margin - 1e-3, lines.points[i], lines.points[j])
    other = (b != lines.ends[i[s]]) & (b != lines.ends[j[s]])
    return s[other], b[other], enter[other], leave[other]


def _detoured(boxes: Boxes, lines: _Lines) -> _Lines:
    """Bends each blocked segment at the corner that juts furthest across it, until none is blocked."""
    pending = np.arange(0, len(lines.points), 2)
    for turn in count():
        s, b, enter, leave = _in_the_way(boxes, _CLEARANCE, lines, pending, pending + 1)
        if not len(s):
            break
        p, halves = lines.points[pending[s]], boxes.sizes[b] / 2 + _CLEARANCE
        step = lines.points[pending[s] + 1] - p
        normal = step[:, ::-1] * [1, -1]
        normal *= np.where((normal * (p - boxes.centres[b])).sum(axis=1) < -1e-6, -1, 1)[:, None]
        outward = np.where(normal < 0, -1.0, 1.0)
        corners = boxes.centres[b] + outward * halves
        order = np.lexsort((((p - corners) * normal).sum(axis=1), s))
        worst = order[np.unique(s[order], return_index=True)[1]]
        points, ways = [corners[worst]], [outward[worst]]
        if turn >= _FREE_ROUNDS:  # Keeping to the old line up to the box meets no new one, so this must end.
            share = 1e-3 / np.abs(step).max(axis=1)
            before, after = ((p + t.clip(0, 1)[:, None] * step)[worst] for t in (enter - share, leave + share))
            points, ways = [before, *points, after], [0 * before, *ways, 0 * after]
        at = np.repeat(pending[s[worst]] + 1, len(points))
        lines = _Lines(
            np.insert(lines.points, at, np.hstack(points).reshape(-1, 2), axis=0),
            np.insert(lines.ends, at, -1),
            np.insert(lines.outward, at, np.hstack(ways).reshape(-1, 2), axis=0),
        )
        new = at + np.arange(len(at))
        pending = np.union1d(new - 1, new)
    return lines


def _taut(boxes: Boxes, lines: _Lines) -> _Lines:
    """Without the bends whose neighbours can see each other."""
    doubtful = lines.ends < 0
    while doubtful.any():
        # Of two bends in a row only one may go at a time.
        tried = doubtful & ((np.arange(len(doubtful)) % 2 == 0) | ~(np.roll(doubtful, 1) | np.roll(doubtful, -1)))
        bends = np.flatnonzero(tried)
        needless = np.delete(bends, _in_the_way(boxes, _CLEARANCE, lines, bends - 1, bends + 1)[0])
        kept = np.ones(len(doubtful), bool)
        doubtful[bends] = kept[needless] = False
        doubtful[needless - 1] = doubtful[needless + 1] = True
        doubtful, lines = (doubtful & (lines.ends < 0))[kept], lines.only(kept)
    return lines


def _in_lanes(boxes: Boxes, lines: _Lines) -> _Lines:
    """Moves bends away from their corners, each to its own distance. The edge that turns most stays innermost."""
    bends, edges = np.flatnonzero(lines.outward[:, 0]), lines.edges()
    steps = np.diff(lines.points @ [1, 1j])
    turning = np.bincount(edges[bends], np.abs(np.angle(steps[bends] * steps[bends - 1].conj())))
    bends = bends[np.lexsort((-turning[edges[bends]], *lines.points[bends].T[::-1]))]
    corners, outward = lines.points[bends], lines.outward[bends]
    _, first, corner, sharing = np.unique(corners @ [1, 1j], True, True, True)
    wanted, widest = _BERTH + _LANE * (np.arange(len(bends)) - first[corner]), _BERTH + _LANE * sharing
    room = np.ones(len(first))
    reach = corners[first] + outward[first] * 1.5 * widest[:, None]
    s, _, enter, _ = _crossings(boxes, _LEAST_CLEARANCE, corners[first], reach)
    np.minimum.at(room, s, enter)
    shifts = np.zeros_like(lines.points)
    shifts[bends] = outward * (wanted * room[corner])[:, None]
    return _shifted(boxes, lines, shifts)


def _fanned(boxes: Boxes, lines: _Lines) -> _Lines:
    """Moves apart the ends that would meet a node at one spot, by aiming them beside its centre."""
    tips, following = lines.tips()
    nodes = lines.ends[tips]
    halves, step = boxes.sizes[nodes] / 2, lines.points[following] - lines.points[tips]
    length, angles = np.hypot(*step.T), np.angle(step @ [1, 1j])
    to_border = length / (np.abs(step) / halves).max(axis=1)
    # Seen from the centre, each end takes up an angle. Nodes are set far apart, so that one fit serves them all.
    order = np.lexsort((angles, nodes))
    taken = np.minimum(_PORT / to_border, 4 / np.bincount(nodes)[nodes])[order]
    packed = (angles + 20 * nodes)[order] - (np.cumsum(taken) - taken / 2)
    turns = np.empty(len(tips))
    turns[order] = isotonic(packed, np.ones(len(tips), np.int64)) - packed
    aside = turns * to_border * length / np.maximum(length - to_border, length / 2)
    shifts = np.zeros_like(lines.points)
    shifts[tips] = step[:, ::-1] * [-1, 1] * (aside / length)[:, None]
    within = halves * np.where(boxes.diamonds[nodes], 0.45, 0.7)[:, None]
    shifts[tips] /= np.maximum((np.abs(shifts[tips]) / within).max(axis=1, keepdims=True), 1)
    return _shifted(boxes, lines, shifts)


def _shifted(boxes: Boxes, lines: _Lines, shifts: Floats) -> _Lines:
    """Moves each point by as much of its shift as leaves its segments clear."""
    changed, joined = np.flatnonzero(shifts.any(axis=1)), np.flatnonzero(np.diff(lines.edges()) == 0)
    while True:
        moved, i = lines._replace(points=lines.points + shifts), np.intersect1d([changed - 1, changed], joined)
        blocked = i[_in_the_way(boxes, _LEAST_CLEARANCE, moved, i, i + 1)[0]]
        changed = np.union1d(blocked, blocked + 1)
        if not len(changed := changed[shifts[changed].any(axis=1)]):
            return moved
        shifts[changed] *= 0.55 * (np.abs(shifts[changed]).max(axis=1, keepdims=True) > 1.5)


def _rounded(boxes: Boxes, points: Floats, ends: Flags) -> tuple[Floats, Floats]:
    """Where the curve at each bend starts and ends: the widest that stays clear."""
    bends, before, after = np.flatnonzero(~ends), points.copy(), points.copy()
    for side, beside in ((before, bends - 1), (after, bends + 1)):
        step = points[beside] - points[bends]
        length = np.hypot(*step.T).clip(1e-9)
        side[bends] += step * np.where(ends[beside], (1 - _SHAFT / length).clip(0.4), 0.5)[:, None]
    t = np.linspace(0, 1, 5)[:, None, None]
    while len(bends):
        arms = np.stack((before[bends], after[bends])) - points[bends]
        curve = points[bends] + (1 - t) ** 2 * arms[0] + t**2 * arms[1]
        # The chords lie inside the curve, on the side of the box that it turns round.
        met = _crossings(boxes, _LEAST_CLEARANCE + 1, curve[:-1].reshape(-1, 2), curve[1:].reshape(-1, 2))[0]
        tight = np.unique(met % len(bends))
        bends, arms = bends[tight], arms[:, tight]
        lengths = np.hypot(arms[..., 0], arms[..., 1]).clip(1e-9)
        limit = 0.55 * lengths.max(axis=0)
        before[bends], after[bends] = points[bends] + arms * (limit * (limit > 2) / lengths).clip(max=1)[..., None]
        bends = bends[limit > 2]
    return before, after


def texts_of(points: Floats) -> list[str]:
    return [f"{x:.1f},{y:.1f}" for x, y in points.tolist()]


def paths_round(boxes: Boxes, edges: Sequence[Edge]) -> tuple[list[str], Floats]:
    """Each edge as an SVG path that enters no box; and points that hold them all."""
    if not edges:
        return [], np.empty((0, 2))
    nodes = np.array(edges).ravel()
    lines = _Lines(boxes.centres[nodes], nodes, np.zeros((len(nodes), 2)))
    for stage in (_detoured, _taut, _in_lanes, _fanned):
        lines = stage(boxes, lines)
    (points, ends, _), (tips, following) = lines, lines.tips()
    points[tips] = boxes.border(nodes, points[tips], points[following])
    before, at, after = map(texts_of, np.insert(_rounded(boxes, points, ends >= 0), 1, points, axis=0))
    paths = []
    for first, end in pairwise([*tips[::2].tolist(), len(points)]):
        bends = "".join(f" L{before[i]} Q{at[i]} {after[i]}" for i in range(first + 1, end - 1))
        paths.append(f"M{at[first]}{bends} L{at[end - 1]}")
    return paths, points
