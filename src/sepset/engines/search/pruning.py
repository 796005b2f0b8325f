"""Is any assignment above a floor? Shifting, pruning and simplifying in turn, and then branch and bound.

After cost shifting, an entry that falls short of its table's best by more than the bound exceeds the floor is in no
such assignment. With those entries at zero the model simplifies, and shifting then bounds it more tightly.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sepset.engines.bounds.minibucket import MiniBuckets
from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem.build import ProblemBuilder
from sepset.engines.exact.problem.reduced import Reduced, reduced_model
from sepset.engines.search.branching import BranchAndBound
from sepset.engines.search.clock import OutOfTime
from sepset.engines.search.shifting import Shifted
from sepset.model.arrays import Ints
from sepset.model.evidence import NO_EVIDENCE
from sepset.model.packed import Packed
from sepset.planning.greedy import Ordering
from sepset.planning.search import Strategy, best_order

_SWEEPS = 48
_NARROW = 1e5  # entries in all cliques, below which elimination is quicker than more pruning
_LEAST_GAIN = 0.03  # of the entries that are left, for pruning to go on


def simplified(logs: Packed, asked: Ints, limits: Limits) -> Reduced | None:
    return reduced_model(ProblemBuilder(logs, False, len(logs.graph.cards)), NO_EVIDENCE, asked, limits)


def best_above(shifted: Shifted, floor: float, limits: Limits, going: Callable[[], bool]) -> Ints | None:
    """The best assignment if it scores over the floor, and otherwise None. Raises `OutOfTime` once `going` is false."""
    everything, stages, left = np.arange(len(shifted.field.start) - 1), [], np.inf
    while True:
        if (logs := shifted.pruned(floor)) is None or (reduced := simplified(logs, everything, limits)) is None:
            return None
        stages.append(reduced)
        before, left = left, int(np.count_nonzero(reduced.logs.values > -np.inf))
        if left >= (1 - _LEAST_GAIN) * before or reduced.ordering[1] < _NARROW:
            break
        shifted = Shifted(reduced.logs)
        for _ in range(_SWEEPS):
            if not going():
                raise OutOfTime
            shifted.sweep()
    graph, (order, entries) = reduced.logs.graph, reduced.ordering
    strategy = Strategy(allowance=min(entries, 20 * limits.memory), widest=math.inf, most_work=5e6)
    order = best_order(graph, strategy, Ordering(order, entries, 0)).order if entries > limits.memory else order
    search = BranchAndBound(MiniBuckets(reduced, limits.memory, 1, order), limits.memory / 4)
    if (states := search.best_above(floor, going)) is None:
        return None
    for stage in reversed(stages):
        states = stage.states_of(states)
    return states.astype(np.int64)
