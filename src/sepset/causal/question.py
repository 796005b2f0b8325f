"""What is asked of an average effect, checked against the graph before any table is read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from sepset.causal.diagram import Diagram, Nodes
from sepset.errors import InputError, UnknownName
from sepset.model.labels import Labels
from sepset.typing import Label


class Question(NamedTuple):
    """Variables are positions among `names`. Their values are still as the user wrote them."""

    names: Labels
    diagram: Diagram
    outcome: int
    treated: dict[int, Any]
    control: dict[int, Any]
    given: dict[int, Any]

    @property
    def treatments(self) -> Nodes:
        return frozenset(self.treated)


def ask(
    names: Labels,
    diagram: Diagram,
    outcome: tuple[Label, ...],
    do: tuple[Label, ...],
    treated: Any,
    control: Any,
    given: Any,
) -> Question:
    if len(outcome) > 1:
        raise InputError(f"an average effect has one outcome, not {list(outcome)}: identify each by itself")
    y, x = names.exact[outcome[0]], frozenset(names.exact[name] for name in do)
    arms = []
    for what, setting in (("treated", treated), ("control", control)):
        arms.append(_by_variable(names, setting, what) if hasattr(setting, "items") else {min(x): setting})
        if arms[-1].keys() != x:
            raise InputError(f"{what} must map each of {list(do)} to a state, not {setting!r:.80}")
    if not hasattr(given := {} if given is None else given, "items") or len(given) > len(names):
        raise InputError(f"given must map variables to their states, as {{'sex': 'f'}} does, not {given!r:.80}")
    try:
        subgroup = _by_variable(names, given, "given")
    except UnknownName as error:
        raise UnknownName(
            f"given must name variables of the graph, which shows whether they are safe to condition on: {error}"
        ) from None
    for v in subgroup:
        if v not in diagram.observed:
            raise InputError(f"given names {names.labels[v]!r}, which is hidden")
        if v == y or v in x:
            raise InputError(f"given names {names.labels[v]!r}, which is the {'outcome' if v == y else 'treatment'}")
        if v in diagram.descendants(x):
            raise InputError(
                f"given names {names.labels[v]!r}, a descendant of the treatment {diagram.listed(x)}: who is in that"
                " subgroup would depend on who is treated"
            )
    return Question(names, diagram, y, arms[0], arms[1], subgroup)


def _by_variable(names: Labels, values: Mapping[Any, Any], what: str) -> dict[int, Any]:
    found = {names.variable(name): value for name, value in values.items()}
    if len(found) < len(values):
        raise InputError(f"{what} names a variable twice")
    return found
