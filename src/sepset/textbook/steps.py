"""A trace and its steps, as data."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sepset.model.base import Model
from sepset.model.factor import Factor
from sepset.model.labels import Label


class Table(NamedTuple):
    """A factor with the name that the formulas give it."""

    name: str
    factor: Factor


@dataclass(frozen=True, repr=False)
class Step:
    """One step of an algorithm. Divisions count as multiplications, and comparisons as additions.

    kind: such as "eliminate", "message" or "belief".
    view: the graph that it happens on: "model", "moral", "factor" or "junction".
    inputs, outputs: the tables that went in and came out.
    focus: the nodes of that graph which it is about. A factor is `("factor", i)`, and a clique a frozenset.
    variable, clique, fill_edges: what it eliminated, the clique formed, and the edges that this added.
    sender, receiver: the ends of a message.
    pointers: for each state of the receiver, the best states of the sender's other variables.
    beliefs: the marginals that it arrived at.
    """

    kind: str
    title: str
    formula: str
    view: str
    inputs: tuple[Table, ...] = ()
    outputs: tuple[Table, ...] = ()
    multiplications: int = 0
    additions: int = 0
    note: str = ""
    focus: tuple[Any, ...] = ()
    variable: Label | None = None
    clique: tuple[Label, ...] = ()
    fill_edges: tuple[tuple[Any, Any], ...] = ()
    sender: Any = None
    receiver: Any = None
    pointers: dict[Label, dict[Label, Label]] = field(default_factory=dict)
    beliefs: dict[Label, Any] = field(default_factory=dict)
    tree: Any = None  # The junction tree, in the step that builds it.

    def __repr__(self) -> str:
        return f"<Step: {self.title}>"


@dataclass(frozen=True, repr=False, eq=False)
class Trace:
    """What `trace` returns.

    result: the target's Distribution, or with no target P(e). For max-product, the target's normalised
        max-marginal, or with no target the best Assignment.
    exact: false after rounds on a graph with loops.
    enumeration_operations: the multiplications and additions that enumeration would take.
    """

    model: Model
    evidence: dict[Label, Any]
    algorithm: str
    target: Label | None
    steps: tuple[Step, ...]
    result: Any
    exact: bool
    enumeration_operations: int

    @property
    def multiplications(self) -> int:
        return sum(step.multiplications for step in self.steps)

    @property
    def additions(self) -> int:
        return sum(step.additions for step in self.steps)

    def __repr__(self) -> str:
        return (
            f"<Trace of {self.algorithm}: {len(self.steps)} steps, {self.multiplications:,} multiplications,"
            f" {self.additions:,} additions>"
        )

    def __str__(self) -> str:
        from sepset.viz.text import trace_text

        return trace_text(self)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """One page that steps through the trace, and needs no network. It is also saved, if a path is given."""
        from sepset.viz.page import trace_page

        return trace_page(self, path)

    def _repr_html_(self) -> str:
        from sepset.viz.page import framed

        return framed(self.to_html())
