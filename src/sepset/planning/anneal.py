"""Local search on a contraction tree: simulated annealing over rotations.

A rotation turns (A B) C into (A C) B. It changes one table and two steps, so it can be priced from
five scopes, and a series of them can reach any tree. A move is judged by the ratio of the two steps'
cost after it to their cost before, so that cheap parts of the tree stay in order too.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.model.arrays import Floats, Ints
from sepset.model.packed import Hypergraph
from sepset.planning.tree import Tree, arrange
from sepset.runtime.buffers import integers
from sepset.runtime.jit import kernel
from sepset.runtime.random import uniform

MOVE_COST = 300  # of a rotation, in dense multiply-adds
_SPARE_AXES = 10
_HOT, _WARM, _COLD, _FROZEN = 1.5, 6.0, 12.0, 100.0


def cooling(sweeps: int, gently: bool = False) -> Floats:
    """Inverse temperatures. A short run has no time to recover from a hot start."""
    frozen = sweeps // 16 + 2
    hottest = _WARM if gently or sweeps < 100 else _HOT
    return np.append(np.linspace(hottest, _COLD, sweeps - frozen), np.full(frozen, _FROZEN))


class _State(NamedTuple):
    children: Ints  # (nodes, 2)
    scopes: NDArray[np.int32]  # (nodes, most axes + 1); column 0 is the number of axes
    sizes: Floats
    terms: Floats
    cards: Floats


class TreeAnnealer:
    """One chain of the search, which can be run a few sweeps at a time."""

    def __init__(self, graph: Hypergraph, tree: Tree, entry_cost: float, seed: int) -> None:
        self._graph, self._entry_cost, self._draw = graph, entry_cost, seed << 40
        widths = np.diff(tree.scopes.start)
        scopes = np.zeros((len(widths), widths.max() + 1 + _SPARE_AXES), np.int32)
        scopes[:, 0] = widths
        scopes[:, 1:][np.arange(scopes.shape[1] - 1) < widths[:, None]] = tree.scopes.variables
        children = np.stack((tree.left, tree.right), axis=1)
        self._state = _State(children, scopes, tree.sizes.copy(), tree.terms.copy(), graph.cards.astype(float))

    def run(self, betas: Floats) -> None:
        """One sweep over the tree at each inverse temperature."""
        _sweep(self._state, betas, self._entry_cost, self._draw)
        self._draw += 2 * len(betas) * len(self._state.sizes)

    def tree(self) -> Tree:
        return arrange(self._graph, *np.ascontiguousarray(self._state.children.T))


@kernel
def _sweep(state: _State, betas: Floats, entry_cost: float, draw: int) -> None:
    children, scopes, sizes, terms, cards = state
    n_leaves, most_axes = (len(sizes) + 1) // 2, scopes.shape[1] - 1
    in_a = integers(len(cards), -1)
    in_b = integers(len(cards), -1)
    in_top = integers(len(cards), -1)
    fresh = integers(2 * most_axes + 1, 0)
    for beta in betas:
        for top in range(n_leaves, len(sizes)):
            draw += 2
            choice = int(4 * uniform(draw))
            side = choice & 1 if children[top, choice & 1] >= n_leaves else 1 - (choice & 1)
            middle, c = children[top, side], children[top, 1 - side]
            if middle < n_leaves:
                continue
            a, b = children[middle, choice >> 1], children[middle, 1 - (choice >> 1)]

            for i in range(scopes[b, 0]):
                in_b[np.uint32(scopes[b, i + 1])] = draw
            for i in range(scopes[top, 0]):
                in_top[np.uint32(scopes[top, i + 1])] = draw
            width, size, lower, upper = 0, 1.0, 1.0, sizes[b]
            for child in (a, c):
                for i in range(scopes[child, 0]):
                    v = np.uint32(scopes[child, i + 1])
                    card = cards[v]
                    new = in_a[v] != draw
                    kept = new & ((in_b[v] == draw) | (in_top[v] == draw))
                    in_a[v], fresh[width] = draw, v
                    width += kept
                    lower *= card if new else 1.0
                    size *= card if kept else 1.0
                    upper *= card if kept & (in_b[v] != draw) else 1.0

            before = terms[middle] + terms[top] + entry_cost * sizes[middle]
            after = lower + upper + entry_cost * size
            if width > most_axes:
                continue
            if after > before and beta * math.log(after / before) > -math.log(uniform(draw + 1)):
                continue
            children[middle, 1 - (choice >> 1)], children[top, 1 - side] = c, b
            terms[middle], terms[top], sizes[middle] = lower, upper, size
            scopes[middle, 0] = width
            for i in range(width):
                scopes[middle, i + 1] = fresh[i]
