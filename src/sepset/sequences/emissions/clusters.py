"""First guesses at which positions share a state."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from sepset.model.arrays import Floats, Ints
from sepset.model.labels import MISSING
from sepset.sequences.emissions.base import Hints, normalised, places_of

_MOST_POINTS = 6000
_MOST_PAIRED = 24  # dimensions, up to which a window is described by the products of all their pairs
_MOST_PARTS = 500
_ROUNDS = 5


def k_means(points: Floats, k: int, rng: np.random.Generator) -> Ints:
    """Each point's cluster, after a few of Lloyd's rounds from the seeds of greedy k-means++."""
    norms = (points**2).sum(axis=1)
    distances, seeds = np.full(len(points), 1e30), []
    for _ in range(k):
        tried = rng.choice(len(points), 3, p=distances / distances.sum())
        after = np.minimum(distances, np.maximum(norms + norms[tried, None] - 2 * points[tried] @ points.T, 1e-30))
        best = after.sum(axis=1).argmin()
        distances = after[best]
        seeds.append(tried[best])
    centres = points[seeds]
    for _ in range(_ROUNDS):
        groups: Ints = (points @ (2 * centres.T) - (centres**2).sum(axis=1)).argmax(axis=1)
        for group, places in places_of(groups):
            centres[group] = points[places].mean(axis=0)
    return groups


def grouping(features: Callable[[Ints], Floats], k: int, mixtures: int, hints: Hints) -> tuple[Ints, Ints]:
    """Some positions, and a state for each. `features` describes any positions."""
    n, rng = int(hints.offsets[-1]), hints.rng
    if hints.left_to_right and hints.attempt == 0:  # Each sequence in equal parts.
        rows = _some(n, _MOST_POINTS, rng)
        owners = np.searchsorted(hints.offsets, rows, side="right") - 1
        groups = (rows - hints.offsets[owners]) * k // np.diff(hints.offsets)[owners]
    elif mixtures > 1 and hints.attempt % 3 == 0 and n > 1 and not hints.left_to_right:
        firsts = _some(n - 1, _MOST_POINTS // 2, rng)
        rows = np.concatenate((firsts, firsts + 1))
        groups = _by_company(features(rows), k, min(2 * k * mixtures, _MOST_PARTS), rng)
    else:
        # States that differ only in their spread or correlation show in stretches, and never in single points.
        length = min(8 << hints.attempt // 2 % 2, n // (4 * k)) if hints.attempt % 2 else 1
        length = max(length, 1)
        rows = (_some(n // length, _MOST_POINTS // length + k, rng)[:, None] * length + np.arange(length)).ravel()
        described = features(rows) if length == 1 else _windows(features(rows), length)
        groups = k_means(described, k, rng).repeat(length)
        if hints.left_to_right:
            groups = _in_order(groups, rows, k, hints.offsets)
    if hints.known is None:
        return rows, groups
    shown = {state: at[_some(len(at), _MOST_POINTS // k + 20, rng)] for state, at in places_of(hints.known)}
    shown.pop(MISSING, None)
    spare = ~np.isin(groups, list(shown))
    labelled = np.concatenate([rows[:0], *shown.values()])
    return np.concatenate((rows[spare], labelled)), np.concatenate((groups[spare], hints.known[labelled]))


def _some(n: int, most: int, rng: np.random.Generator) -> Ints:
    return np.arange(n) if n <= most else rng.choice(n, most, replace=False)


def _windows(points: Floats, length: int) -> Floats:
    """The first and second moments of each stretch of that length."""
    windows = points.reshape(-1, length, points.shape[1]).clip(-3, 3)
    if points.shape[1] > _MOST_PAIRED:
        seconds = (windows**2).mean(axis=1)
    else:
        seconds = (windows.swapaxes(1, 2) @ windows).reshape(len(windows), -1) / length
    return np.hstack((windows.mean(axis=1), 0.5 * seconds))


def _by_company(points: Floats, k: int, n_parts: int, rng: np.random.Generator) -> Ints:
    """A state's components may lie far apart, but they have the same neighbours in time.

    The second half of the points are those that follow the first half.
    """
    parts = k_means(points, n_parts, rng)
    neighbours = np.zeros((n_parts, n_parts))
    np.add.at(neighbours, (parts, np.roll(parts, len(parts) // 2)), 1)
    return k_means(np.sqrt(normalised(neighbours))[parts], k, rng)


def _in_order(groups: Ints, rows: Ints, k: int, offsets: Ints) -> Ints:
    """Numbers the groups by how early in their sequences they tend to come."""
    places = rows - offsets[np.searchsorted(offsets, rows, side="right") - 1]
    means = np.bincount(groups, places, k) / np.maximum(np.bincount(groups, minlength=k), 1)
    return means.argsort().argsort()[groups]
