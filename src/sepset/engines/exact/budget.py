"""Fitting a tree into the memory allowed, by recomputing and then by slicing; and refusing what cannot fit."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout
from sepset.engines.exact.sparse import find_sparsity
from sepset.errors import TooExpensive
from sepset.model.arrays import Ints
from sepset.model.packed import Hypergraph
from sepset.planning.search import COST_PER_SECOND, Strategy, improve
from sepset.planning.slicing import next_to_slice, sliced
from sepset.planning.tree import Tree
from sepset.runtime.cluster import Cluster
from sepset.runtime.memory import format_bytes

_LARGEST_TABLE = 2**31  # Offsets are 32-bit.
_SLICE_COST = 150_000  # of loading a slice
_WORTH_A_WORKER = 0.1 * COST_PER_SECOND
_SPARSITY_COST, _SPARSITY_BYTES = 25, 16  # of finding zeros: for each term, and for each entry
_ADVICE = (
    "Observing more variables, or asking about fewer, can make a model narrower;"
    " and Anytime(seconds=...) (--seconds) gives the best approximation in that time"
)


class Limits(NamedTuple):
    memory: int
    seconds: float
    cluster: Cluster | None = None  # whose workers each have that memory, and share that time

    @property
    def spare(self) -> int:
        """Entries so few that recomputing them would save nothing."""
        return self.memory // 8 // 16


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
            raise _too_slow(whole, seconds, limits, bool(variables))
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
                        raise _too_slow(whole, seconds, limits, bool(variables))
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


def too_large(what: str, needed: float, limits: Limits) -> TooExpensive:
    return TooExpensive(
        f"{what} needs {format_bytes(needed)} of memory, and max_memory is {format_bytes(limits.memory)}."
        " Raise max_memory, or ask about fewer variables."
    )


def too_many_rows(n_rows: int, seconds: float, limits: Limits) -> TooExpensive:
    return TooExpensive(f"scoring {n_rows:,} rows would take about {format_seconds(seconds)}. {_time_advice(limits)}")


def _time_advice(limits: Limits) -> str:
    return f"The limit is {format_seconds(limits.seconds)}: to allow more, raise max_seconds (--max-seconds)."


def too_wide(strategy: Strategy) -> TooExpensive:
    if strategy.most_work < math.inf:
        return TooExpensive(f"no elimination order narrow enough for exact inference was found. {_ADVICE}.")
    return TooExpensive(
        f"exact inference needs over {format_bytes(8 * strategy.widest)} of memory in every elimination"
        f" order that was tried. {_ADVICE}."
    )


def _too_slow(whole: Tree, seconds: float, limits: Limits, in_slices: bool) -> TooExpensive:
    largest = whole.sizes.max()
    size = f"its largest table has 2^{math.log2(largest):.0f} entries and needs {format_bytes(8 * largest)} of memory"
    how = f" in slices that fit max_memory={format_bytes(limits.memory)}" if in_slices else ""
    return TooExpensive(
        f"exact inference would take at least {format_seconds(seconds)}{how}; {size}. {_time_advice(limits)} {_ADVICE}."
    )


def format_seconds(seconds: float) -> str:
    for unit, length in (("years", 31_557_600), ("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} seconds"
