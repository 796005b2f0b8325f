"""Blocked Gibbs sampling in several chains, and the checks on whether they have mixed."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from sepset.engines.estimate import Estimate
from sepset.engines.exact.problem.reduced import Reduced
from sepset.engines.sampling.blocks import choose_blocks, lay_out_blocks, run_sweeps
from sepset.engines.sampling.forward import Forward, States, tally
from sepset.engines.sampling.importance import Proposal
from sepset.model.arrays import Floats
from sepset.runtime.progress import report
from sepset.runtime.threads import each

MOST_R_HAT = 1.02
_BATCHES = 10  # in each half of a chain
_STARTS, _MOST_TRIES = 64, 20_000
_WORK_AT_ONCE = 1_000_000


def dispersed_starts(reduced: Reduced, rng: np.random.Generator, count: int) -> NDArray[np.int32]:
    """For a model with no zeros. Two are all in one state, as the modes of attractive models are."""
    cards = reduced.logs.graph.cards
    starts = rng.integers(cards, size=(count, len(cards)))
    starts[0], starts[1] = 0, cards - 1
    return starts.astype(np.int32)


def feasible_starts(proposal: Proposal, rng: np.random.Generator, size: int) -> NDArray[np.int32]:
    """Independent assignments of positive weight; perhaps none."""
    found, size = [], min(size, 2 * _STARTS)
    for _ in range(_MOST_TRIES // size if size > _STARTS else 20):
        states, scores, _ = proposal.draw(size, int(rng.integers(2**62)))
        found.append(states[scores > -math.inf])
        if sum(map(len, found)) >= min(_STARTS, size):
            break
    return np.concatenate(found)


class GibbsSampler:
    def __init__(
        self,
        reduced: Reduced,
        forward: Forward,
        starts: NDArray[np.int32],
        rngs: list[np.random.Generator],
        threads: int,
        most_entries: float | None = None,
    ) -> None:
        """A chain for each generator. Every start shows that its states are possible."""
        self._reduced, self._forward, self._rngs, self._threads = reduced, forward, rngs, threads
        self._blocks = lay_out_blocks(reduced.logs, choose_blocks(reduced, most_entries))
        self._starts = starts
        self._states = starts[np.arange(len(rngs)) % len(starts)]
        self._size = max(1, min(forward.size, _WORK_AT_ONCE // (1 + len(self._blocks.buckets.members))))
        self._failed = threading.Event()

    def _sweeps(self, chain: int, count: int, sums: Floats) -> Iterator[NDArray[np.int32]]:
        """The reduced variables' states, a stretch at a time."""
        blocks, n = self._blocks, self._states.shape[1]
        tables = blocks.buckets.tables._replace(values=blocks.buckets.tables.values.copy())
        blocks = blocks._replace(buckets=blocks.buckets._replace(tables=tables))
        scratch = np.empty(2 * blocks.largest), np.empty(blocks.largest, np.int64), np.full(n, -1)
        for first in range(0, count, self._size):
            if self._failed.is_set():
                return
            trace = np.empty((min(self._size, count - first), n), np.int32)
            key = int(self._rngs[chain].integers(2**62))
            run_sweeps(blocks, self._states[chain], key, scratch, self._reduced.first_state, sums, trace)
            yield trace

    def _complete(self, chain: int, trace: NDArray[np.int32]) -> States:
        return self._forward.complete(self._reduced.states_of(trace), int(self._rngs[chain].integers(2**62)))[0]

    def _in_chains(self, work: Callable[[int], object]) -> None:
        each(work, range(len(self._rngs)), self._threads, self._failed)

    def burn_in(self, sweeps: int) -> None:
        self._in_chains(lambda chain: sum(map(len, self._sweeps(chain, sweeps, np.empty(0)))))

    def samples(self, count: int) -> States:
        """Each chain's next sweeps, one chain after another."""
        samples: States = np.empty((len(self._forward.first_state) - 1, count), np.int32)
        ends = np.linspace(0, count, len(self._rngs) + 1).astype(int)

        def fill(chain: int) -> None:
            at = ends[chain]
            for trace in self._sweeps(chain, ends[chain + 1] - at, np.empty(0)):
                samples[:, at : at + len(trace)] = self._complete(chain, trace)
                at += len(trace)

        self._in_chains(fill)
        return samples

    def _batch_mean(self, chain: int, count: int) -> Floats:
        """A drawn variable counts by its conditional distribution, which varies less than its state does."""
        reduced, first_state = self._reduced, self._forward.first_state
        sums, counts = np.zeros(reduced.first_state[-1]), np.zeros(first_state[-1])
        for trace in self._sweeps(chain, count, sums):
            if len(reduced.asked) < len(first_state) - 1:
                tally(self._complete(chain, trace), first_state, np.ones(len(trace)), counts)
        totals = (
            np.repeat(np.add.reduceat(sums, reduced.first_state[:-1]), reduced.logs.graph.cards) if len(sums) else 1
        )
        drawn = np.zeros(len(first_state) - 1, np.bool_)
        drawn[reduced.asked] = True
        return np.where(
            np.repeat(drawn, np.diff(first_state)),
            reduced.marginals_of(sums / np.maximum(totals, 1e-300)),
            counts / count,
        )

    def run(self, sweeps: int) -> Estimate:
        """Estimates from this many more sweeps of each chain."""
        n_chains, n_batches = len(self._rngs), min(_BATCHES, sweeps // 2)
        lengths = [b - a for a, b in pairwise(np.linspace(0, sweeps, 2 * n_batches + 1).astype(int).tolist())]
        halves, squares = np.zeros((2, 2 * n_chains, self._forward.first_state[-1]))

        def run_chain(chain: int) -> None:
            for batch, length in enumerate(lengths):
                mean, half = self._batch_mean(chain, length), 2 * chain + batch // n_batches
                halves[half] += mean / n_batches
                squares[half] += mean**2 / n_batches
                report(
                    "sampling", (chain // self._threads + batch / len(lengths)) / math.ceil(n_chains / self._threads)
                )

        self._in_chains(run_chain)
        count = n_chains * sweeps
        p = np.minimum(halves.mean(axis=0), 1)
        between = halves.var(axis=0, ddof=1)
        # Split R-hat (Gelman and Rubin, 1992), of each state's indicator.
        within = np.maximum(halves * (1 - halves), 0).mean(axis=0)
        r_hat = math.sqrt(1 + (between / np.maximum(within, 1e-12)).max(initial=0))
        by_batches = np.maximum(squares.mean(axis=0) - p**2, 0) / (2 * n_batches * n_chains - 1)
        variances = np.maximum(by_batches, between / (2 * n_chains)) + 1 / count**2
        ess = float(np.where(p * (1 - p) > 10 / count, p * (1 - p) / variances, count).min(initial=count))
        return Estimate(
            p,
            math.nan,
            converged=r_hat < MOST_R_HAT and not self._never_reached(p),
            iterations=sweeps,
            r_hat=r_hat,
            ess=ess,
            errors=np.sqrt(variances),
        )

    def _never_reached(self, marginals: Floats) -> bool:
        """Whether zeros kept every chain from a state that several starts have. They would then agree, and be wrong."""
        if self._reduced.logs.values.min() > -math.inf:
            return False
        first_state, seen = self._forward.first_state, np.zeros(len(marginals))
        states = np.ascontiguousarray(self._reduced.states_of(self._starts).T)
        tally(states, first_state[self._reduced.asked], np.ones(len(self._starts)), seen)
        return bool(((seen >= 2) & (marginals == 0)).any())
