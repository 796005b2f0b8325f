"""A bare graph as a picture, with the strength of each arc as its width."""

from __future__ import annotations

import textwrap
from typing import Any

import networkx as nx

from sepset.errors import InputError
from sepset.model.structure import edges_of
from sepset.viz.layout import ranks_along_arcs
from sepset.viz.scenes import TITLE_WIDTH, Node, Scene, check_size

_COLUMNS = ["from", "to", "strength", "direction"]
_LEAST_STRENGTH, _CLEAR_DIRECTION = 0.5, 0.6  # of the arcs that a table of strengths shows by itself
WIDTHS = "A line is as wide as its arc is strong."


def _rows_of(strengths: Any) -> list[tuple[Any, Any, float, float]]:
    if not hasattr(strengths, "iloc") or not set(_COLUMNS) <= set(strengths.columns):
        raise InputError(f"strengths are a frame with the columns {_COLUMNS}, as arc_strength gives")
    return list(zip(*(strengths[name].tolist() for name in _COLUMNS)))


def graph_scene(subject: Any) -> Scene:
    """From a networkx graph, a list of pairs, or a table of strengths. A pair with an arc each way gets one line."""
    graph = subject
    if hasattr(subject, "columns"):
        rows, graph = _rows_of(subject), nx.DiGraph()
        graph.add_nodes_from(row[0] for row in rows)
        shown = (row for row in rows if row[2] >= _LEAST_STRENGTH and row[3] >= 1 - _CLEAR_DIRECTION)
        graph.add_weighted_edges_from((row[:3] for row in shown), "strength")
    elif not isinstance(subject, nx.Graph):
        graph = nx.DiGraph(edges_of(subject, "a graph"))
    check_size(len(graph), graph.number_of_edges())
    for v in nx.nodes_with_selfloops(graph):
        raise InputError(f"{v!r} has an arc to itself, which cannot be drawn")
    # The layout needs an order. Arrows set it, where they agree on one; lines then follow it.
    arrows = nx.DiGraph((a, b) for a, b in graph.edges() if not graph.has_edge(b, a))
    arrows.add_nodes_from(graph)
    loops, place = nx.condensation(arrows), {v: i for i, v in enumerate(graph)}
    first = {part: min(map(place.__getitem__, members)) for part, members in loops.nodes(data="members")}
    parts = nx.lexicographical_topological_sort(loops, first.__getitem__)
    order = {
        v: i
        for i, v in enumerate(v for part in parts for v in sorted(loops.nodes[part]["members"], key=place.__getitem__))
    }
    pairs = list(dict.fromkeys((a, b) if order[a] < order[b] else (b, a) for a, b in graph.edges()))
    edges = [(place[a], place[b]) for a, b in pairs]
    nodes = [
        Node(v, "variable", textwrap.wrap(str(v), TITLE_WIDTH, max_lines=6, placeholder="...") or [""]) for v in graph
    ]
    scene = Scene(nodes, edges, ranks_along_arcs(len(nodes), edges), arrows=True)
    scene.heads = {
        i: "start" if arrows.has_edge(b, a) else "" for i, (a, b) in enumerate(pairs) if not arrows.has_edge(a, b)
    }
    known = {frozenset((a, b)): own for a, b, own in graph.edges(data="strength") if own is not None}
    return with_widths(scene, known) if known else scene


def with_strengths(scene: Scene, strengths: Any) -> Scene:
    known, keys = {frozenset(row[:2]): row[2] for row in _rows_of(strengths)}, {node.key for node in scene.nodes}
    if known and not keys.intersection(name for pair in known for name in pair):
        raise InputError("the strengths are about none of this picture's variables")
    return with_widths(scene, known)


def with_widths(scene: Scene, known: dict[frozenset[Any], float]) -> Scene:
    for strength in (own for own in known.values() if not (isinstance(own, int | float) and 0 <= own <= 1)):
        raise InputError(f"an arc's strength must be a number from 0 to 1, not {strength!r:.80}")
    scene.strengths = [known.get(frozenset((scene.nodes[a].key, scene.nodes[b].key)), 0.0) for a, b in scene.edges]
    scene.caption = f"{scene.caption} {WIDTHS}".strip()
    return scene
