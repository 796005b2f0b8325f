"""A trace and its steps, as data."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sepset.display import Displayed, trace_page, trace_text
from sepset.model.base import Model
from sepset.model.factor import Factor
from sepset.typing import Label


class Table(NamedTuple):
    """A factor with the name that the formulas give it."""

    name: str
    factor: Factor


@dataclass(frozen=True, repr=False)
class Step:
    """One step of a Trace.

    Attributes
    ----------
    kind : str
        Such as "eliminate", "message" or "belief".
    title, formula, note : str
        What it does, in words and in symbols.
    view : str
        The graph that it happens on: "model", "moral", "factor" or "junction".
    inputs, outputs : tuple
        The tables that went in and came out, each with a `name` and a `factor`.
    previous : mapping
        From the name of an output to the `Factor` that it replaces.
    multiplications, additions : int
        Divisions count as multiplications, and comparisons as additions.
    focus : tuple
        The nodes of that graph which it is about. A factor is `("factor", i)`, and a clique a frozenset.
    variable, clique, fill_edges : label, tuple, tuple
        What it eliminated, the clique formed, and the edges that this added.
    sender, receiver : node
        The ends of a message.
    links : tuple
        In a round, the sender and the receiver of each output.
    pointers : mapping
        For each state of the receiver, the best states of the sender's other variables.
    beliefs : mapping
        The marginals that it arrived at, or in max-product the max-marginals.

    Examples
    --------
    >>> import sepset
    >>> trace = sepset.trace(sepset.example("sprinkler"), target="W", order=["C", "S", "R"])
    >>> [step.variable for step in trace.steps if step.kind == "eliminate"]
    ['C', 'S', 'R']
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
    previous: dict[str, Factor] = field(default_factory=dict)
    links: tuple[tuple[Any, Any], ...] = ()

    def __repr__(self) -> str:
        return f"<Step: {self.title}>"


@dataclass(frozen=True, repr=False, eq=False)
class Trace(Displayed):
    """Every step of a textbook algorithm, which `trace` returns. `str` gives it as text.

    Attributes
    ----------
    model, evidence, algorithm, target : Model, dict, str, label
        The question, with names and labels as the model spells them.
    steps : tuple of Step
        In order.
    result : Distribution, float or Assignment
        The target's Distribution, or with no target P(e). For max-product, the target's normalised max-marginal, or
        with no target the best Assignment.
    exact : bool
        False after rounds on a graph with loops.
    enumeration_operations : int
        The multiplications and additions that enumeration would take.

    Examples
    --------
    >>> import sepset
    >>> trace = sepset.trace(sepset.example("asia"), target="dysp")
    >>> trace.multiplications + trace.additions < trace.enumeration_operations
    True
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
    def converged(self) -> bool:
        """False if rounds stopped at `max_iter`, before the messages had settled."""
        return all(step.kind != "stopped" for step in self.steps)

    @property
    def multiplications(self) -> int:
        """The multiplications and divisions of all the steps."""
        return sum(step.multiplications for step in self.steps)

    @property
    def additions(self) -> int:
        """The additions and comparisons of all the steps."""
        return sum(step.additions for step in self.steps)

    def __repr__(self) -> str:
        return (
            f"<Trace of {self.algorithm}: {len(self.steps)} steps, {self.multiplications:,} multiplications,"
            f" {self.additions:,} additions>"
        )

    def __str__(self) -> str:
        return trace_text(self)

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str:
        """Make one page that steps through the trace, and needs no network.

        Parameters
        ----------
        path : str or path, optional
            Where to save it.

        Returns
        -------
        str
            The page.

        Examples
        --------
        >>> import sepset
        >>> "<svg" in sepset.trace(sepset.example("sprinkler"), target="R").to_html()
        True
        """
        return trace_page(self, path)
