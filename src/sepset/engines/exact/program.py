"""Lowering a contraction tree to a flat program, and running that in a workspace."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.axes import LEFT, RIGHT
from sepset.engines.exact.dense import lower_dense
from sepset.engines.exact.listed import list_all_terms
from sepset.engines.exact.matrices import LEAST_TERMS, matrix_steps
from sepset.engines.exact.run import (
    AT,
    CODE,
    COUNT,
    DENSE,
    ENTRIES,
    GROWTH,
    MATRIX,
    NODE_WIDTH,
    PARENT,
    ROWS,
    SHARED,
    Instructions,
)
from sepset.engines.exact.schedule import OP_WIDTH, STEP, Schedule, schedule
from sepset.engines.exact.sharing import SCRATCH, SHARED_TERMS
from sepset.engines.exact.sparse import DENSE_STEP_COST, LISTED_TERM_COST, Sparsity
from sepset.model.arrays import Flags, Floats, Ints
from sepset.planning.tree import ENTRY_COST, Tree
from sepset.runtime.jit import lean_kernel

_OP_COST = 60.0  # of starting any operation, in dense multiply-adds
# Tiny steps are always listed. So are small ones if none is larger, since lowering is then quicker.
_TINY_TERMS, _SMALL_TERMS = 64, 512


class Layout(NamedTuple):
    """How a tree is to be run. It gives the memory and the time before anything large is allocated."""

    tree: Tree
    sparsity: Sparsity | None
    nodes: Ints
    wanted: Flags
    schedule: Schedule
    costs: Floats  # of each operation, in dense multiply-adds
    rows: int
    copies: int  # entries that a matrix product may need beside the workspace

    @property
    def cost(self) -> float:
        return float(self.costs.sum())

    @property
    def extent(self) -> int:
        """Entries in a workspace."""
        return self.schedule.extent + SCRATCH * bool(self.tree.terms.max() * self.rows >= SHARED_TERMS)

    @property
    def bookkeeping(self) -> int:
        """Bytes beside the tables, less the little that is lost in the interpreter's own."""
        code = self.sparsity.code.nbytes if self.sparsity else 0
        leaves = int(self.tree.sizes[: self.tree.n_leaves].sum())
        return max(0, 8 * (SCRATCH + leaves) + code + self.schedule.ops.nbytes + 4 * self.nodes.nbytes - 8_000_000)

    @property
    def peak_bytes(self) -> int:
        return 8 * (self.schedule.extent + self.copies) + self.bookkeeping

    @property
    def forward_cost(self) -> float:
        return float(self.costs[: self.schedule.n_forward].sum())


def lay_out(
    tree: Tree,
    n_inputs: int,
    n_read: int,
    *,
    keep: bool = False,
    rows: int = 1,
    sparsity: Sparsity | None = None,
    checkpoints: int = 0,
    spare: int = 0,
) -> Layout:
    """The last `n_inputs` leaves differ from row to row, and the last `n_read` have their posteriors read."""
    if sparsity:
        sizes, counts = sparsity.sizes, sparsity.counts
    else:
        listed = tree.terms <= (_SMALL_TERMS if tree.terms.max() <= _SMALL_TERMS else _TINY_TERMS)
        sizes = tree.sizes.astype(np.int64)
        counts = np.where(listed, tree.terms, -1).astype(np.int64)
    n = len(sizes)
    nodes = np.zeros((n, NODE_WIDTH), np.int64)
    wanted = np.empty(n, np.bool_)
    step_costs = np.zeros(n)
    _describe(tree, sizes, counts, n_inputs, n_read, rows, nodes, wanted, step_costs)
    copies = 0
    if rows == 1 and tree.terms.max() >= LEAST_TERMS:
        for step in matrix_steps(tree):
            family = [step, tree.left[step], tree.right[step]]
            if nodes[step, COUNT] < 0 and not (wanted[family] & (tree.left[family] < 0)).any():
                nodes[step, COUNT], copies = MATRIX, max(copies, int(sizes[family].sum()))
    # In a batch, a table that is the same for all rows is computed once and kept for the steps that are not.
    kept = np.full(n, keep) if keep or rows == 1 else nodes[:, ROWS] < nodes[nodes[:, PARENT], ROWS]
    plan = schedule(tree, nodes[:, ENTRIES].copy(), wanted, kept, checkpoints, spare)
    nodes[:, AT] = plan.at[: len(nodes)]
    return Layout(tree, sparsity, nodes, wanted, plan, step_costs[plan.ops[STEP::OP_WIDTH]], rows, copies)


@lean_kernel
def _describe(
    tree: Tree,
    sizes: Ints,
    counts: Ints,
    n_inputs: int,
    n_read: int,
    rows: int,
    nodes: Ints,
    wanted: Flags,
    costs: Floats,
) -> None:
    """Fills in `nodes`, but for addresses and dense code; whose adjoints are wanted; and each step's cost."""
    n = len(sizes)
    n_leaves, code = (n + 1) // 2, 0
    for node in range(n):
        a, b, terms = tree.left[node], tree.right[node], tree.terms[node]
        if node < n_leaves:
            wanted[node] = node >= n_leaves - n_read
            nodes[node, ROWS] = rows if node >= n_leaves - n_inputs else 1
        else:
            wanted[node] = wanted[a] or wanted[b]
            nodes[node, ROWS] = max(nodes[a, ROWS], nodes[b, ROWS])
            nodes[a, PARENT] = nodes[b, PARENT] = node
            for role, table in enumerate((node, a, b)):
                nodes[node, CODE + role] = code
                nodes[node, GROWTH + role] = math.ceil(math.log2(terms / tree.sizes[table]))
            if counts[node] >= 0:
                nodes[node, COUNT], code = counts[node], code + 3 * counts[node]
                costs[node] = _OP_COST + counts[node] * (LISTED_TERM_COST + nodes[node, ROWS] - 1)
            else:
                nodes[node, COUNT] = SHARED if terms * nodes[node, ROWS] >= SHARED_TERMS else DENSE
                costs[node] = DENSE_STEP_COST + (terms + ENTRY_COST * sizes[node]) * nodes[node, ROWS]
        nodes[node, ENTRIES], nodes[node, PARENT] = sizes[node] * nodes[node, ROWS], -1


def lower(layout: Layout, answer_at: Ints) -> Instructions:
    """Writes each step's code. The probes' places are left for a workspace to fill in."""
    tree, nodes = layout.tree, layout.nodes
    steps = np.arange(tree.n_leaves, len(nodes))
    counts = nodes[tree.n_leaves :, COUNT]
    listed = counts >= 0
    if layout.sparsity:
        code = layout.sparsity.code
    else:
        code = np.empty(3 * counts[listed].sum(), np.uint32)
        list_all_terms(tree, steps[listed], code, max(1, int(counts.max())))
    if not listed.all():
        dense = steps[~listed]
        roles = np.ones((len(dense), 3), np.bool_)
        roles[:, LEFT], roles[:, RIGHT] = layout.wanted[tree.left[dense]], layout.wanted[tree.right[dense]]
        nests, begins = lower_dense(tree, dense, roles, nodes[:, ROWS].copy())
        nodes[dense, CODE : CODE + 3] = begins + len(code)
        code = np.concatenate((code, nests))
    plan = layout.schedule
    return Instructions(
        plan.ops, nodes, code, answer_at, steps[:0], steps[:0], plan.n_forward, int(plan.at[-1]), False, np.empty(0)
    )
