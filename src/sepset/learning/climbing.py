"""Hill climbing over directed acyclic graphs, with tabu moves and restarts."""

from __future__ import annotations

import math
from typing import TypeAlias

import numpy as np

from sepset.learning.scores import Scores
from sepset.model.arrays import Flags, Floats, Ints
from sepset.runtime.buffers import integers
from sepset.runtime.jit import kernel
from sepset.runtime.progress import report

_Move: TypeAlias = tuple[int, int, int]  # its kind, and the arc's parent and child

_ADD, _REMOVE, _REVERSE = range(3)
_TENURE, _PATIENCE = 12, 20  # moves
_FEWEST_RESTARTS, _MOST_RESTARTS, _LEAST_WORK = 10, 100, 5e7


class Climber:
    """Hill climbing over graphs. Its matrices are indexed by parent and then by child."""

    def __init__(self, scores: Scores, arcs: Flags, required: Flags, allowed: Flags, max_parents: int) -> None:
        self._scores = scores
        self._rules = required, allowed, max_parents
        n = len(arcs)
        self._arcs = arcs.copy()
        self._own = np.zeros(n)
        self._gains = np.zeros((n, n))
        self._near = np.ones((n, n), np.bool_)  # the arcs whose gains are worked out
        self._rescore(range(n))
        self.best, self._best_score = arcs.copy(), self._own.sum()
        # Scores that differ by rounding alone are ties, which go to the first move.
        self._slack = 1e-11 * abs(self._best_score) + 1e-9

    def _rescore(self, children: Ints | range | list[int]) -> None:
        for child in children:
            parents = tuple(np.flatnonzero(self._arcs[:, child]).tolist())
            self._own[child], self._gains[:, child] = self._scores.around(int(child), parents, self._near[child])

    def _choose(self, gains: Floats, barred: Flags) -> _Move | None:
        self._scores.work += 2 * gains.size
        move = _best_move(self._arcs, gains, barred, *self._rules, self._slack)
        return move if move[1] >= 0 else None

    def _make(self, kind: int, parent: int, child: int) -> None:
        self._arcs[parent, child], self._arcs[child, parent] = kind == _ADD, kind == _REVERSE
        self._rescore([child, parent][: 1 + (kind == _REVERSE)])

    def _climb(self, patience: int) -> None:
        """Past a peak it goes on for some moves, downhill if need be, but leaves a pair that it has lately changed."""
        until = np.zeros(self._arcs.shape, np.int64)
        step = 0
        idle = 0
        peak = self._own.sum()
        free = np.zeros(self._arcs.shape, np.bool_)
        while move := self._choose(self._gains, free):
            kind, parent, child = move
            gain = self._gains[parent, child] + (self._gains[child, parent] if kind == _REVERSE else 0)
            if self._own.sum() + gain <= peak + self._slack:  # Only a move to a new peak may break the bar.
                move = self._choose(self._gains, until > step) if until[parent, child] > step else move
                if idle >= patience or move is None:
                    return
            self._make(*move)
            step, score = step + 1, self._own.sum()
            until[move[1], move[2]] = until[move[2], move[1]] = step + _TENURE
            idle, peak = (0, score) if score > peak + self._slack else (idle + 1, peak)
            if score > self._best_score + self._slack:
                self.best, self._best_score = self._arcs.copy(), score

    def _from_best(self, anywhere: bool) -> None:
        """Most of a move's cost is in weighing new arcs, and those that matter join variables two steps apart."""
        links = (self.best | self.best.T).astype(np.float32)
        self._arcs = self.best.copy()
        self._near = (links + links @ links > 0) | anywhere
        self._rescore(range(len(links)))

    def search(self, restarts: int | None, rng: np.random.Generator) -> Flags:
        """By default it restarts until it has counted half as much again as the first climb did.

        It stops sooner once as many restarts in a row as there are variables have found nothing.
        """
        self._climb(0)
        fruitless = 0
        budget = self._scores.work + max(self._scores.work / 2, _LEAST_WORK) if restarts is None else math.inf
        for done in range(1 + (count := _MOST_RESTARTS if restarts is None else restarts)):
            report("searching", max(done / (count + 1), self._scores.work / budget))
            self._from_best(anywhere=False)
            if done:
                self._shake(rng)
            before = self._best_score
            self._climb(_PATIENCE)
            fruitless = 0 if self._best_score > before else fruitless + 1
            if self._scores.work > budget or (restarts is None and fruitless >= max(len(self._arcs), _FEWEST_RESTARTS)):
                break
        self._from_best(anywhere=True)
        self._climb(0)
        return self.best

    def _shake(self, rng: np.random.Generator) -> None:
        """Turns round or removes the arcs about a few variables. Wrong turns gather where a variable has many arcs."""
        degrees = (self._arcs | self._arcs.T).sum(axis=0) ** 2 + 1e-9
        near = np.zeros(len(degrees), np.bool_)
        near[rng.choice(len(degrees), 1 + len(degrees) // 12, p=degrees / degrees.sum())] = True
        chosen = self._arcs & (near | near[:, None])
        while chosen.any():
            # Adding the opposite arc is given a gain, so that turning beats removing wherever it is legal.
            gains = np.where(
                chosen, rng.random(chosen.shape), np.where(chosen.T & (self._gains > -np.inf), 0.1, -np.inf)
            )
            if not (move := self._choose(gains, ~chosen)):
                return
            self._make(*move)
            chosen[move[1:]] = False


@kernel
def _best_move(
    arcs: Flags, gains: Floats, barred: Flags, required: Flags, allowed: Flags, max_parents: int, slack: float
) -> tuple[int, int, int]:
    """The kind of the best move and the ends of its arc, which are -1 if no move is legal."""
    n = len(arcs)
    n_parents = integers(n, 0)
    waiting = integers(n, 0)
    order = integers(n, 0)
    count = 0
    for a in range(n):
        for b in range(n):
            n_parents[b] += arcs[a, b]
            waiting[a] += arcs[a, b]
        order[count], count = a, count + (waiting[a] == 0)
    # Children first: whether a path of two arcs or more leads from one variable to another.
    far = np.zeros((n, n), np.bool_)
    for i in range(n):
        child = order[i]
        for a in range(n):
            if arcs[a, child]:
                for b in range(n):
                    far[a, b] |= far[child, b] | arcs[child, b]
                waiting[a] -= 1
                if not waiting[a]:
                    order[count], count = a, count + 1
    best, most = (0, -1, -1), -math.inf
    for a in range(n):
        for b in range(n):
            if barred[a, b] or required[a, b]:
                continue
            if not arcs[a, b]:
                legal = allowed[a, b] and n_parents[b] < max_parents and not (arcs[b, a] or far[b, a])
                if legal and gains[a, b] > most + slack:
                    best, most = (_ADD, a, b), gains[a, b]
                continue
            if gains[a, b] > most + slack:
                best, most = (_REMOVE, a, b), gains[a, b]
            if (
                allowed[b, a]
                and n_parents[a] < max_parents
                and not far[a, b]
                and gains[a, b] + gains[b, a] > most + slack
            ):
                best, most = (_REVERSE, a, b), gains[a, b] + gains[b, a]
    return best
