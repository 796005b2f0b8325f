"""A question put to the exact engine, as a sum of products over some of a model's factors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from sepset.engines.exact.restrict import PROBE, Substitution, restrict, select
from sepset.model.arrays import Flags, Floats, Ints, starts
from sepset.model.evidence import Evidence
from sepset.model.packed import LINEAR, Hypergraph, Packed, join, pack
from sepset.runtime.buffers import integers
from sepset.runtime.jit import kernel


class Problem(NamedTuple):
    """The factors `factors` of `packed`, probes last, with each fixed variable's axis sliced away."""

    packed: Packed
    factors: Ints
    graph: Hypergraph  # of those factors; a variable that is fixed or plays no part has one state
    fixed: Substitution
    n_probes: int

    def tables(self, scopes: Hypergraph, out: Floats, states: Ints | None = None) -> None:
        """Writes the factors' tables over these scopes. `states` gives the variables that they slice."""
        fixed = self.fixed if states is None else self.fixed._replace(at=self.fixed.at + states)
        restrict(self.packed, self.factors, scopes, fixed, out)

    def with_factors(self, extra: Packed) -> Problem:
        """With more factors, just before the probes."""
        packed, n_plain = join(self.packed, extra), len(self.factors) - self.n_probes
        factors = np.insert(self.factors, n_plain, np.arange(len(self.packed.at), len(packed.at)))
        return self._replace(packed=packed, factors=factors, graph=select(packed.graph, factors, self.graph.cards))

    def in_probes(self) -> Flags:
        """Which variables some probe is over."""
        flags = np.zeros(len(self.graph.cards), np.bool_)
        flags[self.graph.variables[self.graph.start[len(self.factors) - self.n_probes] :]] = True
        return flags

    def log_loose(self) -> float:
        """A variable that is in no factor multiplies Z by its number of states."""
        loose = self.graph.cards.copy()
        loose[self.graph.variables] = 1
        return float(np.log(loose).sum())


def identity(cards: Ints) -> Substitution:
    at = starts(cards)
    return Substitution(np.arange(len(cards)), at[:-1], np.arange(at[-1]) - np.repeat(at[:-1], cards))


class Poser:
    """Poses the problems of one model. In an answer, variable v's states begin at `first_state[v]`."""

    def __init__(self, packed: Packed, directed: bool, n_own: int) -> None:
        self.cards = cards = packed.graph.cards
        self.first_state = starts(cards[:n_own])  # Later variables are helpers, which no one asks about.
        self.directed, self._n_factors = directed, len(packed.at)
        self._identity = identity(cards)
        self.everything = n = np.arange(n_own)
        places = self._identity.states.astype(float)
        probes = Packed(
            Hypergraph(cards, np.arange(len(n) + 1), n), np.full(len(n), PROBE), self.first_state[:-1], places
        )
        # A tree needs two leaves, so two factors that weigh 1 stand by.
        self._units = np.arange(2) + self._n_factors + len(n)
        self._packed = join(packed, probes, pack(cards, [[], []], [np.ones(1)] * 2))

    def pose(self, evidence: Evidence, asked: Ints, *, joint: bool = False, prune: bool = True) -> Problem:
        """With a probe on each asked variable, or one on their joint."""
        observed = np.fromiter(evidence.hard, np.int64, len(evidence.hard))
        if self.directed and prune and len(asked) < len(self.cards):
            # Barren nodes, the ancestors of nothing asked or observed, sum to 1.
            seeds = np.concatenate((asked, observed, np.fromiter(evidence.soft, np.int64)))
            factors, cards = ancestors(self._packed.graph, seeds)
        else:
            factors, cards = np.arange(self._n_factors), self.cards.copy()
        cards[observed] = 1
        at = self._identity.at.copy()
        at[observed] += np.fromiter(evidence.hard.values(), np.int64, len(observed))

        packed, probes = self._packed, asked + self._n_factors
        if evidence.soft or joint:
            scopes, tables = [[v] for v in evidence.soft], list(evidence.soft.values())
            factors = np.concatenate((factors, len(packed.at) + np.arange(len(scopes))))
            kinds = [LINEAR] * len(scopes)
            if joint:
                probes = np.array([len(packed.at) + len(scopes)])
                scopes.append(asked.tolist())
                tables.append(np.arange(self.cards[asked].prod(), dtype=float))
                kinds.append(PROBE)
            packed = join(packed, pack(self.cards, scopes, tables, kinds))
        factors = np.concatenate((factors, self._units[len(factors) :], probes))
        fixed = Substitution(self._identity.leader, at, self._identity.states)
        return Problem(packed, factors, select(packed.graph, factors, cards), fixed, len(probes))


@kernel
def ancestors(graph: Hypergraph, seeds: Ints) -> tuple[Ints, Ints]:
    """The seeds and their ancestors, in order; and the numbers of states, with 1 for every other variable."""
    n = len(graph.cards)
    cards, pending = integers(n, 0), integers(len(seeds) + len(graph.variables), 0)
    count = len(seeds)
    for i in range(count):
        pending[i] = seeds[i]
    while count:
        count -= 1
        v = pending[count]
        if not cards[v]:
            cards[v] = graph.cards[v]
            for i in range(graph.start[v], graph.start[v + 1] - 1):
                pending[count] = graph.variables[i]
                count += 1
    for v in range(n):
        if cards[v]:
            pending[count] = v
            count += 1
        else:
            cards[v] = 1
    return pending[:count], cards
