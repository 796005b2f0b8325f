"""The best strategy of an influence diagram, with recall or without."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from sepset.engines.decisions.expectations import Expected, Sums
from sepset.engines.decisions.induction import drop_idle_parents, first_best, optimise, solve_extremal
from sepset.engines.decisions.network import Network, Policy
from sepset.engines.decisions.search import Search, evaluated, following, improved, revealed
from sepset.runtime.progress import reporting

# Too rare to change any digit. It gives a situation that the strategy avoids the beliefs of the fewest slips.
TREMBLE = 1e-40
_FAINT = 1e-220  # Weights below this are within two slips of underflow.
_ROUNDS = 4  # One such choice can change the beliefs behind another.


class Solution(NamedTuple):
    policies: dict[int, Policy]
    value: float
    bound: float  # It equals the value if that is proven the best.


def with_recall(root: Network, decisions: Mapping[int, list[int]], sums: Sums) -> Solution:
    """`decisions` has each one's own parents, in order. It includes those that the evidence has fixed."""
    net, first_known, waiting = root.copy(), dict[int, int](), list[int]()
    for time, (decision, parents) in enumerate(decisions.items()):
        for v in (*parents, decision):
            first_known.setdefault(v, time)
        waiting += parents
        if decision in net.open:  # It takes over the parents of fixed ones, which would otherwise look barren.
            net.relink(decision, tuple(dict.fromkeys(waiting)))
            waiting = []
    net.prune(list(net.parents))
    for decision in reporting("deciding", [*reversed(net.open)], len(net.open)):
        optimise(net, decision, lambda v, now=first_known[decision]: first_known.get(v, now + 1) <= now, sums)  # type: ignore[misc]
    value = sums.overall(net).means.item()
    return Solution(net.policies, value, value)


def without_recall(root: Network, sums: Sums, going: Callable[[], bool]) -> Solution:
    net = root.copy()
    net.prune(list(net.parents))
    solve_extremal(net, sums)
    while net.open and drop_idle_parents(net):
        solve_extremal(net, sums)
    if not net.open:
        value = sums.overall(net).means.item()
        return Solution(_sensible_elsewhere(root, net.policies, sums) if net.arbitrary else net.policies, value, value)
    search = Search(net, sums, going)
    search.run()
    policies = _sensible_elsewhere(root, net.policies | search.found.policies, sums)
    return Solution(policies, search.found.value, search.bound)


def roughly(root: Network, sums: Sums, going: Callable[[], bool]) -> Solution:
    """For a diagram whose exact steps are too wide: a local search, and a bound that reveals the state."""
    first = {
        v: Policy((), root.allowed[v][1].argmax(axis=1) if v in root.allowed else np.zeros(1, int)) for v in root.open
    }
    net = root.copy()
    net.prune(list(net.parents))
    for decision in [*reversed(net.open)]:
        optimise(net, decision, revealed(net, decision).__contains__, sums)
    bound, found = sums.overall(net).means.item(), improved(root, evaluated(root, first, sums), sums, going)
    return Solution(found.policies, found.value, bound if bound > found.value + found.slack else found.value)


def options_in(root: Network, policies: dict[int, Policy], decision: int, sums: Sums) -> Expected:
    """For each situation of a policy and each option: the expected total, if all other decisions keep to theirs."""
    net = following(root, {v: policy for v, policy in policies.items() if v != decision})
    net.relink(decision, ())  # It keeps the uniform table that it came with.
    net.tremble = TREMBLE
    found = sums.overall(net, [*policies[decision].scope, decision])
    return Expected(*(own.reshape(-1, net.cards[decision]) for own in found))


def all_options(root: Network, policies: dict[int, Policy], sums: Sums) -> dict[int, Expected]:
    """What `options_in` gives, for many decisions at the cost of a few. It leaves out any that would lose digits.

    Each option is taken now and then, by a slip, so one network serves them all.
    """
    net = following(root, policies)
    net.tremble = TREMBLE
    return {
        v: Expected(*(own.reshape(-1, net.cards[v]) for own in found))
        for v, found in sums.by_family(net, policies).items()
        if found.weights.min(initial=1, where=found.weights > 0) > _FAINT
    }


def _sensible_elsewhere(root: Network, policies: dict[int, Policy], sums: Sums) -> dict[int, Policy]:
    """Makes each policy the best in the situations that the strategy avoids, too. That changes no value."""
    policies = dict(policies)
    for _ in range(_ROUNDS):
        changed = False
        for decision in reversed(root.open):
            scope, choices = policies[decision]
            if (avoided := sums.overall(following(root, policies), scope, utilities=False).weights == 0).any():
                _, means, sizes = options_in(root, policies, decision, sums)
                means = np.where(root.allowed[decision][1], means, -np.inf) if decision in root.allowed else means
                policies[decision] = Policy(scope, np.where(avoided, first_best(means, sizes)[0], choices))
                changed |= not np.array_equal(policies[decision].choices, choices)
        if not changed:
            break
    return policies
