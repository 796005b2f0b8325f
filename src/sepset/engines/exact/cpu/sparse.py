"""Finding the terms that are zero whatever the evidence, so that steps can leave them out.

An entry of a table is live if some assignment of positive weight passes through it. Evidence only
takes such assignments away, so a dead entry never affects Z or a posterior.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sepset.engines.exact.cpu.axes import MOST_AXES, split_offsets, step_axes
from sepset.engines.exact.cpu.dense import Code
from sepset.engines.exact.problem.build import Problem
from sepset.engines.exact.program.program import LEFT, OUT, RIGHT
from sepset.model.arrays import Flags, Ints, starts
from sepset.model.packed import LINEAR
from sepset.planning.tree import Tree
from sepset.runtime.jit import kernel, unsigned

# In dense multiply-adds.
LISTED_TERM_COST = 4.0
DENSE_STEP_COST = 200.0

_REACH, _SUPPORT, _LIST = range(3)
_STRANDS = 4


class Sparsity(NamedTuple):
    counts: Ints  # of each node's listed terms, or -1 for a leaf or a dense step
    code: Code  # the terms of the listed steps, end to end
    sizes: Ints  # of each node's table; between listed steps it holds live entries only
    kept: Flags  # which entries of the leaves' dense tables remain


def find_sparsity(problem: Problem, tree: Tree) -> Sparsity:
    n_leaves, dense = tree.n_leaves, tree.sizes.astype(np.int64)
    at, steps = starts(dense), np.arange(n_leaves, len(dense))
    leaves = np.empty(at[n_leaves])
    problem.tables(tree.scopes, leaves)
    kinds = problem.packed.kinds[problem.factors]
    nonzero = leaves != np.repeat(np.where(kinds == LINEAR, 0.0, -np.inf), dense[:n_leaves])
    counts = np.zeros(len(dense), np.int64)
    no_code = np.empty(0, np.uint32)
    no_places = np.empty(0, np.uint32)
    reached, live = np.zeros(at[-1], np.bool_), np.zeros(at[-1], np.bool_)
    reached[: len(nonzero)] = nonzero
    _visit(tree, steps, _REACH, at, reached, live, counts, no_places, no_code)
    live[-1] = reached[-1]
    _visit(tree, steps[::-1].copy(), _SUPPORT, at, reached, live, counts, no_places, no_code)

    listed = LISTED_TERM_COST * counts < tree.terms + tree.sizes + DENSE_STEP_COST
    listed[:n_leaves] = True
    packed = np.zeros(len(dense), np.bool_)
    for children in (tree.left[steps], tree.right[steps]):
        packed[children] = listed[children] & listed[steps]
    listed[:n_leaves] = False
    kept = np.logical_or(live, np.repeat(~packed, dense), out=reached)
    places = np.cumsum(kept, dtype=np.uint32) - kept
    code = np.empty(3 * counts[listed].sum(), np.uint32)
    _visit(tree, np.flatnonzero(listed), _LIST, at, live, live, counts, places, code)
    sizes = np.diff(np.append(places[at[:-1]], places[-1] + 1)).astype(np.int64)
    return Sparsity(np.where(listed, counts, -1), code, sizes, kept[: len(nonzero)].copy())


@kernel
def _visit(
    tree: Tree,
    steps: Ints,
    task: int,
    at: Ints,
    reached: Flags,
    live: Flags,
    counts: Ints,
    places: NDArray[np.uint32],
    code: Code,
) -> None:
    """Goes through the steps' terms whose two operands are reached: have positive weight from below."""
    axes = np.zeros((MOST_AXES, 4), np.int64)
    end = 0
    for node in steps:
        outer, inner = split_offsets(axes, 0, step_axes(tree, node, axes))
        out, left, right = at[node], at[tree.left[node]], at[tree.right[node]]
        found = strand = position = 0
        for i in range(len(outer)):
            out_i, left_i, right_i = out + outer[i, OUT], left + outer[i, LEFT], right + outer[i, RIGHT]
            for j in range(len(inner)):
                c = unsigned(out_i + inner[j, OUT])
                a, b = unsigned(left_i + inner[j, LEFT]), unsigned(right_i + inner[j, RIGHT])
                if task == _REACH:
                    reached[c] |= reached[a] & reached[b]
                elif live[c] and reached[a] and reached[b]:
                    found += 1
                    if task == _SUPPORT:
                        live[a] = live[b] = True
                        continue
                    term = end + 3 * position
                    code[term + OUT] = places[c] - places[out]
                    code[term + LEFT], code[term + RIGHT] = (places[a] - places[left], places[b] - places[right])
                    # Neighbouring terms add to the same entry and would wait for each other: deal them apart.
                    position += _STRANDS
                    if position >= counts[node]:
                        strand += 1
                        position = strand
        counts[node] = found
        end += 3 * found
