"""A dynamic network as a picture of two steps: a column for each, and a row for each variable."""

from __future__ import annotations

import textwrap

from sepset.model.data import NetworkData
from sepset.model.dynamic import template_of
from sepset.model.notes import NO_NOTES
from sepset.model.template import Lagged, Template
from sepset.viz.scenes import TITLE_WIDTH, Node, Scene, check_size

_ROW, _LINE, _COLUMN, _LETTER = 62, 19, 150, 10


def _rows(template: Template, parents: dict[int, list[Lagged]]) -> list[int]:
    """The variables, each as near below its parents in the same step as can be."""
    above = {v: {u for u, lag in own if not lag} - template.static for v, own in parents.items()}
    children, order = dict[int, list[int]](), list[int]()
    for v, own in above.items():
        for parent in own:
            children.setdefault(parent, []).append(v)
    ready = [v for v in reversed(above) if not above[v]]
    while ready:
        order.append(v := ready.pop())
        for child in sorted(children.get(v, ()), key=lambda u: u not in children):
            above[child].remove(v)
            ready += [child] * (not above[child])
    return order


def two_steps(model: NetworkData) -> Scene:
    """Once every later node has taken over. Static variables stand above, and longer lags further left."""
    template = template_of(model)
    nodes, static = template.in_force(max(1, template.phases[-1])), sorted(template.static)
    parents = {v: template.parents(nodes[v]) for v in range(template.n) if v not in template.static}
    arcs = [(parent, (v, 0)) for v, own in parents.items() for parent in own]
    arcs += [((u, u not in static), (v, 1)) for v, own in parents.items() for u, lag in own if not lag]
    arcs += [((u, u not in static), (v, 0)) for v in static for u in model.parents(v)]
    keys = [*((v, 0) for v in static), *((v, lag) for lag in (1, 0) for v in parents), *(parent for parent, _ in arcs)]
    place = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    check_size(len(place), len(arcs))

    def lines(v: int, lag: int) -> list[str]:
        title = model.notes.get(v, NO_NOTES).title or ""
        *first, last = textwrap.wrap(title, TITLE_WIDTH, max_lines=6, placeholder="...") or [str(model.variables[v])]
        return [*first, last if v in template.static else f"{last}[t{f'-{lag}' * bool(lag)}]"]

    drawn = [Node(key, "variable", lines(*key)) for key in place]
    width = _COLUMN + _LETTER * max((len(line) for node in drawn for line in node.lines), default=0)
    height = _ROW + _LINE * (max((len(node.lines) for node in drawn), default=1) - 1)
    rows = {v: row for row, v in enumerate([*static, *_rows(template, parents)])}
    # A steep arc would pass through the nodes beside its ends.
    width = max(width, height * max([0, *(abs(rows[u] - rows[v]) for (u, a), (v, b) in arcs if a != b)]))
    columns = {lag: -column for column, lag in enumerate(sorted({0, 1, *(lag for _, lag in place)}))}
    centres = [(width * (-0.5 if v in template.static else columns[lag]), float(height * rows[v])) for v, lag in place]
    return Scene(drawn, [(place[a], place[b]) for a, b in arcs], [0] * len(drawn), arrows=True, centres=centres)
