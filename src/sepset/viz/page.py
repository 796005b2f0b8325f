"""A trace as one HTML page. Users' text is in its markup alone, escaped; its script sees only numbers."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

from markupsafe import Markup

from sepset.model.factor import Factor
from sepset.textbook.messages import TOLERANCE, moved_by, name_of
from sepset.textbook.steps import Step, Table, Trace
from sepset.viz.marks import TraceMarks
from sepset.viz.svg import render, save, templates
from sepset.viz.text import (
    caveat_of,
    count_text,
    factor_rows,
    letters_in,
    operations_text,
    pointer_rows,
    printable,
    quantity_of,
)

_MOST_ROWS = 256
_TITLES = {
    "elimination": "Variable elimination",
    "hugin": "Junction tree, Hugin updates",
    "shafer-shenoy": "Junction tree, Shafer–Shenoy messages",
}


def _formula(text: str) -> Markup:
    """A formula as HTML, with subscripts where an operator or a message has one."""
    lines = (str(Markup.escape(printable(line))) for line in text.split("\n"))
    return Markup(
        "<br>".join(
            re.sub(r"(?<=[ΣΠμZ])_\{([^{}]*)\}|(?<=\bmax)_\{([^{}]*)\}", r"<sub>\1\2</sub>", line) for line in lines
        )
    )


def _trend(old: str, new: str, rose: bool) -> str:
    """A change too small to show in the figures is not marked."""
    return "" if old == new else "up" if rose else "down"


def _rows(factor: Factor, old: Factor | None) -> tuple[list[tuple[Any, ...]], int]:
    """The first rows, each its labels, old weight, weight and trend; and how many more there are."""
    rows, more = factor_rows(factor, _MOST_ROWS)
    if old is None:
        return [(row[:-1], None, row[-1], "") for row in rows], more
    changes = zip(rows, factor_rows(old, _MOST_ROWS)[0], (factor.log_table > old.log_table).ravel().tolist())
    return [(row[:-1], was[-1], row[-1], _trend(was[-1], row[-1], rose)) for row, was, rose in changes], more


def _tables(step: Step) -> tuple[list[Table], list[Table]]:
    """A step's results, the last change first so that it is in view; and the inputs that are not shown beside them."""
    inputs = [table for table in step.inputs if not any(table.factor is old for old in step.previous.values())]
    return list(step.outputs[:: -1 if step.previous else 1]), inputs


def _beliefs(trace: Trace) -> Iterator[dict[Any, list[tuple[Any, ...]]]]:
    """For each step and variable: each state with its last belief if there were rounds, its belief, and its trend."""
    last: dict[Any, Any] = {}
    for step in trace.steps:
        shown: dict[Any, list[tuple[Any, ...]]] = {v: [] for v in step.beliefs}
        for v, belief in step.beliefs.items():
            for state, p in islice(belief.items(), _MOST_ROWS):
                was = last.get(v, belief)[state]
                shown[v].append((state, was, p, _trend(f"{was:.6f}", f"{p:.6f}", p > was)))
        last = step.beliefs if step.links else {}
        yield shown


def _shares(factor: Factor) -> str:
    return " ".join([*(f"{p:.3f}" for p in factor.table[:12]), *"…" * (len(factor.table) > 12)])


def trace_page(trace: Trace, path: str | os.PathLike[str] | None) -> str:
    marks = TraceMarks(trace)
    running = list(accumulate(step.multiplications + step.additions for step in trace.steps))
    page = (
        templates()
        .get_template("trace.html")
        .render(
            trace=trace,
            title=_TITLES.get(trace.algorithm, trace.algorithm.capitalize()),
            pictures=[(Markup(render(scene, name)), marks.key(name)) for name, scene in marks.scenes.items()],
            marks=marks.steps,
            beliefs=list(_beliefs(trace)),
            quantity=quantity_of(trace),
            caveat=caveat_of(trace),
            running=running,
            most=max(running[-1], trace.enumeration_operations, 1),
            tables=_tables,
            rows=_rows,
            name_of=name_of,
            shares=_shares,
            moved_by=moved_by,
            tolerance=TOLERANCE,
            formula=_formula,
            letters=letters_in,
            count=count_text,
            operations=operations_text,
            pointers=pointer_rows,
        )
    )
    save(page, path, (".html", ".htm"))
    return page


def framed(page: str) -> str:
    """Puts a page in a frame, since a notebook's own styles and keys must not mix with the page's."""
    frame = Markup(
        '<iframe sandbox="allow-scripts" srcdoc="{}" style="width: 100%; height: 640px; border: 0"></iframe>'
    )
    return str(frame.format(page))
