"""Fitting a tree into the memory allowed, by recomputing and then by slicing."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.limits import Limits, too_large, too_slow
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout
from sepset.engines.exact.sparse import find_sparsity
from sepset.model.arrays import Ints
from sepset.model.packed import Hypergraph
from sepset.planning.search import COST_PER_SECOND, Strategy, improve
from sepset.planning.slicing import next_to_slice, sliced
from sepset.planning.tree import Tree

_LARGEST_TABLE = 2**31  # Offsets are 32-bit.
_SLICE_COST = 150_000  # of loading a slice
_WORTH_A_WORKER = 0.1 * COST_PER_SECOND
_SPARSITY_COST, _SPARSITY_BYTES = 25, 16  # of finding zeros: for each term, and for each entry


class Fitted(NamedTuple):
    layout: Layout
    sliced: tuple[int, ...]
    n_slices: int
    checkpoints: int

    @property
    def cost(self) -> float:
        return self.n_slices * (self.layout.cost + _SLICE_COST)

    def states_of(self, index: int, cards: Ints) -> Ints | None:
        """In that slice, the state of every sliced variable, and 0 for the others; or None if there are none."""
        if not self.sliced:
            return None
        states = np.zeros(len(cards), np.int64)
        for variable in reversed(self.sliced):
            index, states[variable] = divmod(index, int(cards[variable]))
        return states


def fit(graph: Hypergraph, tree: Tree, layouts: Callable[..., Layout], limits: Limits, strategy: Strategy) -> Fitted:
    """`layouts(tree, checkpoints=, spare=)` gives the layouts to choose from."""
    whole = tree
    n_slices = 1
    workers = limits.cluster.workers if limits.cluster else 1
    variables: list[int] = []
    while True:
        seconds = n_slices * (tree.cost + _SLICE_COST) / COST_PER_SECOND / workers
        if seconds > limits.seconds:
            raise too_slow(whole, seconds, limits, bool(variables))
        largest = tree.sizes.max()
        uneven = n_slices % workers > 0 and n_slices < 4 * workers and tree.cost > _WORTH_A_WORKER
        if (
            largest <= _LARGEST_TABLE
            and 8 * largest <= limits.memory
            and not (uneven and next_to_slice(tree, strategy.summed) >= 0)
        ):
            for checkpoints in (0, 24, 8, 4, 2):
                layout = layouts(tree, checkpoints=checkpoints, spare=limits.spare)
                if layout.peak_bytes <= limits.memory:
                    fitted = Fitted(layout, tuple(variables), n_slices, checkpoints)
                    if (seconds := fitted.cost / COST_PER_SECOND / workers) > limits.seconds:
                        raise too_slow(whole, seconds, limits, bool(variables))
                    return fitted
            if layout.bookkeeping > limits.memory or largest == 1:  # Slicing shrinks only the tables.
                raise too_large("this model", layout.peak_bytes, limits)
        variables.append(next_to_slice(tree, strategy.summed))
        if variables[-1] < 0:
            raise too_large("this question", 8 * tree.sizes.sum(), limits)
        n_slices *= int(graph.cards[variables[-1]])
        graph, tree = sliced(graph, tree, variables[-1])
        allowance = min(0.02 * strategy.share * n_slices * tree.cost, 0.1 * COST_PER_SECOND)
        tree = improve(graph, tree, strategy._replace(share=0.0, allowance=allowance), gently=True)


def lay_out_for_reuse(
    problem: Problem, tree: Tree, layouts: Callable[..., Layout], memory: int, allowance: float
) -> Layout:
    """`layouts(tree, sparsity=)`, leaving out zeros if the allowance covers finding them."""
    if _SPARSITY_COST * tree.terms.sum() <= allowance and _SPARSITY_BYTES * tree.sizes.sum() <= min(memory, 2**34):
        sparse = layouts(tree, sparsity=find_sparsity(problem, tree))
        if sparse.peak_bytes <= memory:
            return sparse
    return layouts(tree)
