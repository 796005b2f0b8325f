"""Running a problem's slices and merging their results, here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, Generic, TypeVar

from sepset.engines.exact.budget import fit
from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem import Problem
from sepset.engines.exact.program import Layout, lower
from sepset.model.arrays import Ints
from sepset.planning.search import COST_PER_SECOND, Strategy
from sepset.planning.tree import Tree
from sepset.runtime.progress import part_of, report

T = TypeVar("T")

_TASKS_A_WORKER, _TASK_COST = 4, 20 * COST_PER_SECOND


class Sliced(Generic[T]):
    """A problem with its tree, fitted to the limits. A subclass says how to solve a slice and merge two results."""

    def __init__(
        self,
        problem: Problem,
        tree: Tree,
        answer_at: Ints,
        limits: Limits,
        strategy: Strategy,
        layouts: Callable[..., Layout],
    ) -> None:
        self.problem = problem
        self._answer_at = answer_at
        self._threads = strategy.threads
        self._cluster = limits.cluster
        self.fitted = fit(problem.graph, tree, layouts, limits, strategy)
        self._layouts = partial(layouts, spare=limits.spare)
        self._lower()

    def _lower(self) -> None:
        self._program = lower(self.fitted.layout, self._answer_at)
        self._log_loose = self.problem.log_loose()

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in ("problem", "_answer_at", "fitted", "_layouts")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A worker lays the tree out again, since its vectors may have another width."""
        vars(self).update(state, _threads=1, _cluster=None)
        layout = self._layouts(self.fitted.layout.tree, checkpoints=self.fitted.checkpoints)
        self.fitted = self.fitted._replace(layout=layout)
        self._lower()

    def _solver(self, size: int) -> Callable[[Ints | None], T]:
        """A function of a slice's states. `size` is that of the result that is wanted."""
        raise NotImplementedError

    def _merge(self, first: T, second: T, size: int) -> T:
        raise NotImplementedError

    def _over(self, slices: range, size: int) -> T:
        solve, merged = self._solver(size), None
        for done, index in enumerate(slices):
            with part_of(done, len(slices)):
                found = solve(self.fitted.states_of(index, self.problem.graph.cards))
            merged = found if merged is None else self._merge(merged, found, size)
        assert merged is not None
        return merged

    def _over_all(self, size: int) -> T:
        n, cluster = self.fitted.n_slices, self._cluster
        if cluster is None or n == 1:
            return self._over(range(n), size)
        # Enough tasks to keep every worker busy, and none so long that losing it would cost much.
        count = min(n, cluster.workers * max(_TASKS_A_WORKER, int(self.fitted.cost / _TASK_COST / cluster.workers)))
        groups = [(range(first, end), size) for first, end in pairwise(n * i // count for i in range(count + 1))]
        report("computing", 0)
        with closing(cluster.map(_on_worker, self, groups, 64 * cluster.workers)) as results:
            merged: T = next(results)
            for done, found in enumerate(results, 2):
                merged = self._merge(merged, found, size)
                report("computing", done / count)
        return merged


def _on_worker(job: Sliced[T], group: tuple[range, int]) -> T:
    from sepset.runtime.cluster import whole_worker

    with whole_worker() as job._threads:
        return job._over(*group)
