"""Expected utilities, as questions to the exact engine.

The engine sums products of weights. So a helper variable says which part is being summed: the bare probability, or
that times the gains, or times the losses. Nothing is shifted or subtracted before the end, which keeps every digit.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from sepset.engines.decisions.network import Network
from sepset.engines.exact.limits import Options, too_large
from sepset.engines.exact.plan_cache import PlanCache
from sepset.engines.exact.problem.build import ProblemBuilder
from sepset.engines.exact.tasks.any_tables import AnyTables
from sepset.engines.exact.tasks.marginals import one_off
from sepset.engines.exact.tasks.tables import summed_to
from sepset.model.arrays import Floats, log_of
from sepset.model.evidence import NO_EVIDENCE
from sepset.model.packed import pack

_TINY, _MOST_OPERANDS = 60_000, 32  # NumPy goes through that many terms in less time than any plan takes to make.
_CHEAP = 3e6  # the cost of a question that is mostly planning, so that its plan is worth keeping
_LARGE = 4096  # entries of a joint, past which an indicator on it costs more than simplifying could save
_BYTES_AN_ENTRY = 32  # of a joint, with the copies that are made of it
_NONE = np.empty(0, np.int64)


class Expected(NamedTuple):
    """For each joint state of some variables. The last two are 0 where the first is."""

    weights: Floats  # in proportion to its probability, if all the ancestors' tables were given
    means: Floats  # of the total utility
    sizes: Floats  # the mean gains plus the mean losses, which sets the scale of rounding


class _Product(NamedTuple):
    """Tables whose product, at each state of the `last` helper, sums to the probability or to one sign's utility."""

    scopes: list[tuple[int, ...]]
    tables: list[Floats]
    last: tuple[int, ...]  # empty if every utility is 0
    signs: Floats
    scale: float

    def numbered(self, net: Network, another: tuple[int, ...]) -> tuple[list[int], list[list[int]]]:
        """With the variables numbered afresh: their sizes, and the scopes followed by that one."""
        numbers: dict[int, int] = {}
        scopes = [[numbers.setdefault(v, len(numbers)) for v in scope] for scope in (*self.scopes, another)]
        return [net.cards[v] if v < len(net.cards) else 1 + len(self.signs) for v in numbers], scopes

    def expected(self, sums: Floats) -> Expected:
        """From a row of sums for each state of the last helper."""
        weights, *parts = sums
        means, sizes = np.zeros((2, len(weights)))
        for sign, part in zip(self.signs, parts):
            part = self.scale * np.divide(part, weights, out=part, where=weights > 0)
            means += sign * part
            sizes += part
        return Expected(weights, means, sizes)


def _product(net: Network, utilities: Collection[int], nodes: Sequence[int]) -> _Product:
    """The nodes' own tables come first, in their order."""
    scopes = [(*net.parents[v], v) for v in nodes] + [(v,) for v in nodes if v in net.likelihoods]
    tables = [*map(net.table, nodes), *(net.likelihoods[v] for v in nodes if v in net.likelihoods)]
    payoffs = [net.utilities[v] for v in utilities]
    most, least = max((own.max() for own in payoffs), default=0), min((own.min() for own in payoffs), default=0)
    signs, scale = np.array([1.0] * bool(most > 0) + [-1.0] * bool(least < 0)), max(most, -least)
    n = 1 + len(signs)
    # The helpers make a chain, along which the sum moves once from the bare probability to a gain or a loss.
    last: tuple[int, ...] = ()
    for helper, (v, own) in enumerate(zip(utilities, payoffs) if n > 1 else (), len(net.cards)):
        table = np.zeros((n, n if last else 1, len(own)))
        table[range(table.shape[1]), range(table.shape[1])] = 1
        np.maximum(np.multiply.outer(signs, own / scale), 0, out=table[1:, 0])
        scopes.append((helper, *last, *net.parents[v]))
        tables.append(table.ravel())
        last = (helper,)
    return _Product(scopes, tables, last, signs, scale)


def _is_moderate(tables: list[Floats]) -> bool:
    """Whether no product of their entries can leave the range of float64."""
    entries, limit = np.concatenate(tables), 1e250 ** (1 / len(tables))
    return bool(entries.max() < limit and entries.min(initial=1, where=entries > 0) > 1 / limit)


class Sums:
    """Puts questions to the engine. Those of one shape, as each step of a long chain has, share a plan."""

    def __init__(self, options: Options) -> None:
        self.options, self._plans = options, dict[object, AnyTables | None]()

    def joint(self, cards: list[int], scopes: list[list[int]], tables: list[Floats], asked: list[int]) -> Floats:
        """The product of the tables, summed over all but the asked variables, and scaled. It may be all zeros."""
        if (
            0 < len(tables) < _MOST_OPERANDS > len(cards)
            and len(tables) * math.prod(cards) <= _TINY
            and _is_moderate(tables)
        ):
            operands: list[Any] = [
                part for own, scope in zip(tables, scopes) for part in (own.reshape([cards[v] for v in scope]), scope)
            ]
            with suppress(ValueError):  # An asked variable is in no table.
                total: Floats = np.einsum(*operands, asked).flatten()
                return total
        size, key = math.prod([cards[v] for v in asked]), (*cards, *map(tuple, scopes), tuple(asked))
        if key in self._plans:
            if (plan := self._plans[key]) is None:
                graph = pack(cards, [*scopes, asked], []).graph
                plan = self._plans[key] = AnyTables(graph, self.options._replace(effort="quick"))
            logs = np.zeros((1, plan.size))
            logs[0, : plan.at[-2]] = log_of(np.concatenate([_NONE, *tables]))
            return plan.run(logs, 1)[1][0, plan.at[-2] : plan.at[-1]]
        if _BYTES_AN_ENTRY * size > max(self.options.limits.memory, 2**20):
            what = f"a table over {len(asked)} variables"
            raise too_large(what, min(_BYTES_AN_ENTRY * size, 10**300), self.options.limits, "with less to know")
        plans = PlanCache(ProblemBuilder(pack(cards, scopes, tables), False, 0))
        if size > _LARGE:
            return summed_to(plans.builder.build(NO_EVIDENCE, _NONE), asked, self.options)
        problem = plans.builder.build(NO_EVIDENCE, _NONE, joints=[asked])
        executor, cost = one_off(plans, problem, np.zeros(1, np.int64), size, self.options)
        if executor is None:
            return np.zeros(size)
        if cost < _CHEAP + 20_000 * len(scopes):
            self._plans[key] = None
        return executor.run(threads=self.options.threads).values[:-1]

    def expected(self, net: Network, utilities: Collection[int], kept: Sequence[int], nodes: Sequence[int]) -> Expected:
        """Of the sum of these utilities, given each joint state of `kept`, from the tables of these nodes."""
        product = _product(net, utilities, nodes)
        cards, (*local, asked) = product.numbered(net, (*product.last, *kept))
        return product.expected(self.joint(cards, local, product.tables, asked).reshape(1 + len(product.signs), -1))

    def by_family(self, net: Network, asked: Collection[int]) -> dict[int, Expected]:
        """As `overall` gives for each of these nodes with its parents, but from one pass forth and back."""
        nodes = net.ancestors([*net.utilities, *asked])
        product = _product(net, sorted(net.utilities), nodes)
        cards, scopes = product.numbered(net, product.last)
        plan = AnyTables(pack(cards, scopes, []).graph, self.options._replace(effort="quick"))
        logs = np.zeros((n := 1 + len(product.signs), plan.size))
        logs[:, : plan.at[-2]] = log_of(np.concatenate(product.tables))
        logs[:, plan.at[-2] : plan.at[-1]] = log_of(np.eye(n))  # Each row sums one part.
        log_z, marginals = plan.run(logs, 1)
        marginals *= np.exp(log_z - log_z[0])[:, None]
        return {
            v: product.expected(marginals[:, plan.at[i] : plan.at[i + 1]]) for i, v in enumerate(nodes) if v in asked
        }

    def overall(self, net: Network, kept: Sequence[int] = (), *, utilities: bool = True) -> Expected:
        """Of all the utilities, in a network with no open decision."""
        wanted = sorted(net.utilities) if utilities else []
        return self.expected(net, wanted, kept, net.ancestors([*wanted, *kept]))
