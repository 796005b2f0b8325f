"""A trace as one HTML page. Users' text is in its markup alone, escaped; its script sees only numbers."""

from __future__ import annotations

import os
import re
from itertools import accumulate
from typing import Any

from markupsafe import Markup

from sepset.textbook.steps import Step, Trace
from sepset.viz.scenes import Scene, junction_scene, model_scene
from sepset.viz.svg import render, save, templates
from sepset.viz.text import count_text, factor_rows, operations_text, pointer_rows, printable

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


def _scenes(trace: Trace) -> dict[str, Scene]:
    scenes, model = {}, trace.model
    for step in trace.steps:
        if step.tree is not None:
            scenes[step.view] = junction_scene(step.tree, model.data.names.exact.__getitem__)
        elif step.view not in scenes:
            view = step.view if step.view != "model" else "directed" if model.data.directed else "moral"
            scenes[step.view] = model_scene(model, view, trace.evidence)
        scene = scenes[step.view]
        known = set(map(frozenset, scene.edges + scene.extras))
        position = scene.positions()
        scene.extras += [edge for a, b in step.fill_edges if frozenset(edge := (position[a], position[b])) not in known]
    return scenes


def _marks(trace: Trace, scenes: dict[str, Scene]) -> list[dict[str, Any]]:
    """For each step, the numbers of what to light up, to add, and to fade. A message is [edge, is it forward]."""
    marks = []
    places = {view: scene.positions() for view, scene in scenes.items()}
    links = {view: {edge: i for i, edge in enumerate(scene.edges + scene.extras)} for view, scene in scenes.items()}

    def edge(step: Step, a: Any, b: Any) -> list[int]:
        pair, numbers = (places[step.view][a], places[step.view][b]), links[step.view]
        return [numbers[pair], 1] if pair in numbers else [numbers[pair[::-1]], 0]

    for step in trace.steps:
        place, route = places[step.view], [step.sender, step.receiver] * (step.kind == "message")
        if route and step.view == "junction":
            route.insert(1, tuple(route) if tuple(route) in place else tuple(route[::-1]))
        marks.append(
            {
                "view": step.view,
                "lit": [place[node] for node in (*step.focus, *route) if node in place],
                "gone": [place[step.variable]] if step.kind == "eliminate" else [],
                "added": [edge(step, a, b)[0] for a, b in step.fill_edges],
                "sent": [edge(step, a, b) for a, b in zip(route, route[1:])],  # noqa: RUF007
            }
        )
    return marks


def trace_page(trace: Trace, path: str | os.PathLike[str] | None) -> str:
    scenes = _scenes(trace)
    running = list(accumulate(step.multiplications + step.additions for step in trace.steps))
    page = (
        templates()
        .get_template("trace.html")
        .render(
            trace=trace,
            title=_TITLES.get(trace.algorithm, trace.algorithm.capitalize()),
            pictures=[Markup(render(scene, view)) for view, scene in scenes.items()],
            marks=_marks(trace, scenes),
            ends={view: scene.edges + scene.extras for view, scene in scenes.items()},
            running=running,
            most=max(running[-1], trace.enumeration_operations, 1),
            rows=lambda factor: factor_rows(factor, _MOST_ROWS),
            formula=_formula,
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
