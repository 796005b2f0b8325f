"""A causal diagram with hidden confounders, and the ID algorithm on it (Shpitser and Pearl, 2006)."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator

from sepset.causal.formula import Formula, Probability, free_in, product, ratio, total
from sepset.causal.separation import Adjacency, approach, connected, inverted
from sepset.errors import NotIdentifiable, counted
from sepset.model.dag import reach
from sepset.model.labels import Labels

type Nodes = frozenset[int]

MOST_ADJUSTMENTS = 20
_MOST_INSTRUMENTS = 10


class Diagram:
    """`parents` has the observed variables, parents first; `pairs` are those with a hidden common cause."""

    def __init__(self, names: Labels, parents: dict[int, set[int]], pairs: set[tuple[int, int]]) -> None:
        self._names, self._parents, self._order = names, parents, list(parents)
        self._spouses = {v: {a + b - v for a, b in pairs if v in (a, b)} for v in parents}
        # With each hidden cause as a node of its own.
        self._whole = {v: [*parents[v], *(pair for pair in pairs if v in pair)] for v in parents} | dict.fromkeys(
            pairs, ()
        )
        self._children = inverted(self._whole)

    def _ancestors(self, of: Iterable[int], within: Nodes, cut: Nodes = frozenset()) -> Nodes:
        """The ancestors of these variables, in the graph with no arrows into `cut`."""
        return frozenset(reach({v: () if v in cut else self._parents[v] & within for v in within}, of))

    def _districts(self, within: Nodes) -> list[Nodes]:
        links = {v: self._spouses[v] & within for v in within}
        districts, seen = list[Nodes](), set[int]()
        for v in self._order:
            if v in within and v not in seen:
                districts.append(frozenset(reach(links, [v])))
                seen |= districts[-1]
        return districts

    @property
    def observed(self) -> Nodes:
        return frozenset(self._order)

    def descendants(self, of: Nodes) -> Nodes:
        """These variables, and all that they affect."""
        return frozenset(reach(self._children, of))

    def _back_doors(self, x: Nodes) -> tuple[Adjacency, Adjacency]:
        """Parents and children in the graph with no arrows out of x."""
        parents = {v: [parent for parent in above if parent not in x] for v, above in self._whole.items()}
        return parents, inverted(parents)

    def adjustments(self, y: Nodes, x: Nodes, given: Nodes = frozenset()) -> list[Nodes]:
        """Minimal sets that meet the back-door criterion together with `given`, smallest first."""
        (parents, children), found = self._back_doors(x), list[Nodes]()
        allowed = self._ancestors(x | y | given, self.observed) - self.descendants(x) - y - given
        within = reach(parents, x | y | given)

        def near(start: Nodes, stops: Nodes) -> set[int]:
            return approach(parents, children, start, within, stops | given)

        # A minimal separator is the nearest to y, less what x cannot reach. Each other one lies past some
        # member of one already found (Kloks and Kratsch, 1998).
        pending = deque([allowed])
        while pending and len(found) < MOST_ADJUSTMENTS:
            among = pending.popleft()
            if (near_y := near(y, among)).isdisjoint(x):
                nearest = among & near_y
                if (chosen := nearest & near(x, nearest)) not in found:
                    found.append(chosen)
                    beyond = allowed - (near(y, chosen) - chosen)
                    pending += [beyond - {v} for v in sorted(chosen)]
        return sorted(found, key=len)

    def instruments(self, y: Nodes, x: Nodes) -> Iterator[tuple[int, Nodes]]:
        """Each variable that is tied to x, and to y only through x, with what must be given for that to hold.

        If any ancestors will do, so will the separator nearest to y (van der Zander, Textor and Liśkiewicz, 2015).
        """
        (parents, children), allowed = self._back_doors(x), self.observed - self.descendants(x | y)
        for z in sorted(allowed):
            within = reach(parents, y | {z})
            nearest = (allowed - {z}) & approach(parents, children, y, within, allowed - {z})
            for given in (frozenset[int](), nearest & approach(parents, children, [z], within, nearest)):
                tied_to_x, tied_to_y = (connected(parents, children, [z], {*ends}, {*given}) for ends in (x, y))
                if tied_to_x and not tied_to_y:
                    yield z, given
                    break

    def listed(self, nodes: Iterable[int]) -> str:
        return ", ".join(repr(self._names.labels[v]) for v in sorted(nodes))

    def _about_instruments(self, y: Nodes, x: Nodes) -> str:
        found = [
            self.listed([z]) + f" (given {self.listed(given)})" * bool(given)
            for z, given in sorted(self.instruments(y, x), key=lambda pair: len(pair[1]))
        ]
        if not found:
            return ""
        shown = ", ".join(found[:_MOST_INSTRUMENTS] + ["..."] * (len(found) > _MOST_INSTRUMENTS))
        return (
            f". The graph has {counted(len(found), 'instrument')}: {shown}. With a further assumption, such as a linear"
            " effect, two-stage least squares could estimate it"
        )

    def effect(self, y: Nodes, x: Nodes, sets: list[Nodes]) -> Formula:
        """P(y | do(x)), by the first of its `adjustments` if it has any."""
        if sets:
            return total(sets[0], product([*[Probability(sets[0])] * bool(sets[0]), Probability(y, x | sets[0])]))
        try:
            formula = self._identify(y, x, None, self.observed)
        except NotIdentifiable as error:
            raise NotIdentifiable(f"{error}{self._about_instruments(y & self.descendants(x), x)}") from None
        # The algorithm may fix variables whose states make no difference, and then any mean over them will do.
        spare = free_in(formula) - x - y
        return total(spare, product([Probability(spare), formula])) if spare else formula

    def _conditional(self, v: int, joint: Formula | None, within: Nodes) -> Formula:
        """The distribution of a variable given those before it. A `joint` of None is the observed one."""
        before = within.intersection(self._order[: self._order.index(v)])
        if joint is not None:
            return ratio(total(within - before - {v}, joint), total(within - before, joint))
        ancestors = reach(self._whole, [v, *before])
        return Probability(frozenset([v]), before & approach(self._whole, self._children, [v], ancestors, before))

    def _identify(self, y: Nodes, x: Nodes, joint: Formula | None, within: Nodes) -> Formula:
        if not x:
            return Probability(y) if joint is None else total(within - y, joint)
        if (relevant := self._ancestors(y, within)) != within:
            return self._identify(y, x & relevant, joint and total(within - relevant, joint), relevant)
        if idle := within - x - self._ancestors(y, within, cut=x):
            return self._identify(y, x | idle, joint, within)
        parts = self._districts(within - x)
        if len(parts) > 1:
            return total(within - x - y, product(self._identify(part, within - part, joint, within) for part in parts))
        district = next(each for each in self._districts(within) if each >= parts[0])
        if district == within:
            causes, effects = self.listed(x), self.listed(parts[0])
            raise NotIdentifiable(
                f"the effect cannot be identified: hidden confounders tie {causes} to {effects}, which it also"
                " affects, and nothing observed separates the two (a hedge)"
            )
        kernel = product(self._conditional(v, joint, within) for v in self._order if v in district)
        return (
            total(district - y, kernel) if district == parts[0] else self._identify(y, x & district, kernel, district)
        )
