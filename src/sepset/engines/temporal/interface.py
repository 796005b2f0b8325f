"""The shape of a step: its factors, and the interface over which it passes a message on (Murphy, 2002).

The message is a product of factors. Each comes from one group of the step's factors, which the variables that are
summed out tie together. So parts that are independent, or are so given what is carried or observed, never meet.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import NamedTuple

from sepset.model.arrays import Ints
from sepset.model.packed import Packed
from sepset.model.template import Lagged, Template

type Scope = tuple[Lagged, ...]
type Interface = tuple[Scope, ...]  # A message has a table over each of these, end to end.


class Source(IntEnum):
    """Where a factor's entries come from."""

    UNIT = 0
    TABLE = 1
    ROW = 2  # each row's own likelihoods
    FINDING = 3
    PAST = 4  # the message that comes in
    FUTURE = 5  # the derivative of the likelihood by the message that goes out


class Factor(NamedTuple):
    source: Source
    at: int  # in that source; for a finding, its variable
    scope: Scope


class Local(NamedTuple):
    """A likelihood that each row brings, at the steps where the variable has that node, or if None at all steps."""

    variable: int
    node: int | None
    factor: Factor


class Pattern(NamedTuple):
    """All that decides a step's shape, but for the message that comes in."""

    phase: int
    known: frozenset[int]  # observed in this row, and sliced out of the tables
    active: frozenset[int]  # The others bear on nothing that is observed or asked.
    locals: tuple[Local, ...]


class Step:
    """`groups[i]` are the factors whose product, summed to `kept[i]`, is the table i of the next message."""

    def __init__(self, template: Template, packed: Packed, pattern: Pattern, before: Interface) -> None:
        self.cards: Ints = packed.graph.cards
        self.pattern, self.before, self._template = pattern, before, template
        self._carried = {member for scope in before for member in scope}
        self.size = sum(map(self.entries, before))
        self.factors = [*self._messages(Source.PAST, before), *_tables(template, packed, pattern)]
        nodes = template.in_force(pattern.phase)
        self.factors += [
            local.factor
            for local in pattern.locals
            if local.variable in pattern.active and local.node in (None, nodes.get(local.variable))
        ]
        self.groups, self.kept = self._grouped()
        static = template.static
        self.after: Interface = tuple(tuple((v, lag + (v not in static)) for v, lag in own) for own in self.kept)
        self.size_after = sum(map(self.entries, self.after))

    def entries(self, scope: Scope) -> int:
        return math.prod([self.cards.item(v) for v, _ in scope])

    def is_known(self, member: Lagged) -> bool:
        """Whatever was not known in its own step has been carried since."""
        v, lag = member
        if lag or (self.pattern.phase and v in self._template.static):
            return member not in self._carried
        return v in self.pattern.known

    def hidden(self, factor: Factor) -> Scope:
        return tuple(member for member in factor.scope if not self.is_known(member))

    def futures(self) -> list[Factor]:
        return list(self._messages(Source.FUTURE, self.kept))

    def _messages(self, source: Source, scopes: Sequence[Scope]) -> Iterator[Factor]:
        at = 0
        for scope in scopes:
            yield Factor(source, at, scope)
            at += self.entries(scope)

    def _is_kept(self, member: Lagged) -> bool:
        v, lag = member
        return v in self.pattern.active and (v in self._template.static or lag < self._template.memory[v])

    def _grouped(self) -> tuple[list[list[Factor]], list[Scope]]:
        scopes, holders = [*map(self.hidden, self.factors)], dict[Lagged, list[int]]()
        for i, scope in enumerate(scopes):
            for member in scope:
                holders.setdefault(member, []).append(i)
        kept, left, parts = set(filter(self._is_kept, holders)), dict.fromkeys(range(len(scopes))), []
        while left:
            part, own = [left.popitem()[0]], set[Lagged]()
            for i in part:
                own.update(kept.intersection(scopes[i]))
                for member in (member for member in scopes[i] if member not in kept):
                    part += [j for j in holders.pop(member, ()) if left.pop(j, False) is None]
            parts.append((own, part))
        # A part whose scope lies within another's joins it, so that a message never has more tables than it needs.
        groups, homes = dict[Scope, list[int]](), dict[Lagged | None, list[Scope]]()
        for own, part in sorted(parts, key=lambda each: (-len(each[0]), sorted(each[0]))):
            home = next((scope for scope in homes.get(min(own, default=None), ()) if own.issubset(scope)), None)
            if home is None:
                home = tuple(sorted(own))
                for key in (None, *own):
                    homes.setdefault(key, []).append(home)
            groups.setdefault(home, []).extend(part)
        order = sorted(groups) or [()]
        return [[self.factors[i] for i in sorted(groups.get(scope, ()))] for scope in order], order


def _tables(template: Template, packed: Packed, pattern: Pattern) -> Iterator[Factor]:
    """The discrete nodes in force, each with any helpers that it unfolds to."""
    meanings, gaussians = template.meanings, template.network.gaussians
    pending = [node for v, node in template.in_force(pattern.phase).items() if v in pattern.active]
    for node in (node for node in pending if node not in gaussians):
        scope = packed.graph.scope(node)
        pending += [helper for helper in scope[:-1] if helper >= len(meanings)]
        yield Factor(
            Source.TABLE, packed.at.item(node), tuple(meanings[i] if i < len(meanings) else (i, 0) for i in scope)
        )
