"""What a picture shows: nodes and edges, with no geometry yet."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import TooExpensive
from sepset.formats.positions import every_position
from sepset.model.base import Model
from sepset.model.dynamic import DynamicNet
from sepset.model.mistakes import wrong_kind
from sepset.model.nodes.decisions import Choice, Payoffs
from sepset.model.notes import NO_NOTES, Notes
from sepset.options import check_choice
from sepset.query.density import Density, below
from sepset.query.plans import Plan, plan
from sepset.query.posterior import Posterior
from sepset.textbook.recorder import factor_name
from sepset.viz.layout import Edge, ranks_along_arcs, ranks_by_distance

MOST_NODES, MOST_EDGES = 2500, 6000
_MOST_BARS, TITLE_WIDTH = 12, 28
_STRETCHES, _MOST_DRAWN = 60, 2000  # of a curve; and components
_KINDS: dict[type, str] = {Choice: "decision", Payoffs: "utility"}


class Curve(NamedTuple):
    """A density, as the probabilities of equal stretches over the greatest of them."""

    heights: list[float]  # none if only the moments are known
    ends: tuple[str, str]
    caption: str


class Node(NamedTuple):
    key: Any
    kind: str  # "variable", "decision", "utility", "factor", "clique" or "separator"
    lines: list[str]
    observed: bool = False
    bars: tuple[tuple[str, float], ...] = ()
    curve: Curve | None = None


@dataclass
class Scene:
    """`edges` agree with the ranks. `extras` need not, and are dashed, as moral and fill edges are."""

    nodes: list[Node]
    edges: list[Edge]
    ranks: list[int]
    arrows: bool = False
    sideways: bool = False
    caption: str = ""
    extras: list[Edge] = field(default_factory=list)
    centres: list[tuple[float, float]] | None = None  # where the nodes were saved, which then stands for a layout
    scale: float | None = None  # of those; by default, as much as the nodes need
    live: bool = False  # True if a script will set the bars, and take clicks on them
    heads: dict[int, str] = field(default_factory=dict)  # of edges whose arrow is at the "start", or is "" and absent
    strengths: list[float] = field(default_factory=list)  # of the edges, from 0 to 1, if they have any
    spacing: float | None = None  # between layers, if more is needed than the edges take

    def positions(self) -> dict[Any, int]:
        return {node.key: i for i, node in enumerate(self.nodes)}


def _numbered(nodes: list[Node], edges: Iterable[tuple[Any, ...]]) -> list[Edge]:
    position = {node.key: i for i, node in enumerate(nodes)}
    return [(position[a], position[b]) for a, b in edges]


def _bars(distribution: Mapping[Any, float], titles: Mapping[Any, str]) -> tuple[tuple[str, float], ...]:
    bars = [(titles.get(label) or str(label), p) for label, p in distribution.items()]
    if len(bars) <= _MOST_BARS:
        return tuple(bars)
    ranked = sorted(range(len(bars)), key=lambda i: -bars[i][1])
    rest = ranked[_MOST_BARS - 1 :]
    return *(bars[i] for i in sorted(ranked[: _MOST_BARS - 1])), (
        f"({len(rest)} others)",
        sum(bars[i][1] for i in rest),
    )


def curve_of(density: Density, unit: str | None = None) -> Curve:
    mean, sd = density.mean, density.sd
    digits = max(3, min(9, 2 + math.ceil(math.log10(abs(mean) / sd)))) if mean and sd else 3 if sd else 6
    parts = _figure(0.0 if abs(mean) < 1e-6 * sd else mean, digits), f"± {_figure(sd, 3)}" * (sd > 0), unit
    caption = " ".join(filter(None, parts))
    if not sd or density.moments_only:
        return Curve([], ("", ""), caption + " (moments only)" * (sd > 0))
    weights, means, sds = density._normals("a picture")
    if len(weights) > _MOST_DRAWN:  # Evenly spaced draws show the shape as well as a million components would.
        chosen = np.searchsorted(
            weights[ranked := means.argsort()].cumsum(), (np.arange(_MOST_DRAWN) + 0.5) / _MOST_DRAWN
        )
        weights, means, sds = np.full(_MOST_DRAWN, 1 / _MOST_DRAWN), means[ranked[chosen]], sds[ranked[chosen]]
    seen = weights >= min(0.002, weights.max())
    low, high = (means - 3.3 * sds - 0.1 * sd)[seen].min(), (means + 3.3 * sds + 0.1 * sd)[seen].max()
    shares = np.diff(below(np.linspace(low, high, _STRETCHES + 1), weights, means, sds))
    return Curve((shares / (shares.max() or 1)).tolist(), (_figure(low, digits), _figure(high, digits)), caption)


def _figure(number: float, digits: int) -> str:
    return f"{float(f'{number:.{digits}g}'):.{max(digits, 6)}g}"


def model_scene(
    model: Model,
    view: str,
    evidence: Mapping[Any, Any],
    marginals: Mapping[Any, Any] | None = None,
    notes: Mapping[int, Notes] = {},
) -> Scene:
    nodes = []
    for i, v in enumerate(model.variables):
        own, found = notes.get(i, NO_NOTES), evidence.get(v)
        lines = (textwrap.wrap(own.title, TITLE_WIDTH, max_lines=6, placeholder="...") if own.title else []) or [str(v)]
        if not marginals and isinstance(found, str | int | float):
            lines[-1] += f" = {own.state_titles.get(found, found)}"  # type: ignore[arg-type]
        elif not marginals and v in evidence:
            lines.append("(likelihood)")
        curve = curve_of(marginals[v], own.unit) if marginals and i in model.data.gaussians else None
        bars = _bars(marginals[v], own.state_titles) if marginals and not curve else ()
        nodes.append(
            Node(v, _KINDS.get(type(model.data.compact.get(i)), "variable"), lines, v in evidence, bars, curve)
        )
    if view == "factor":
        scopes = list(model.data.scopes())
        nodes += [Node(("factor", i), "factor", [factor_name(i)]) for i in range(len(scopes))]
        links = [(v, ("factor", i))[:: -1 if v == scope[-1] else 1] for i, scope in enumerate(scopes) for v in scope]
        edges = _numbered(nodes, links)
    else:
        edges = _numbered(nodes, model.to_networkx().edges)
    if model.data.directed:
        scene = Scene(nodes, edges, ranks_along_arcs(len(nodes), edges), arrows=view == "directed")
    else:
        scene = Scene(nodes, edges, ranks_by_distance(len(nodes), edges, False), sideways=True)
    if view == "moral":
        drawn = set(map(frozenset, edges))
        scene.extras = [e for e in _numbered(nodes, model.to_networkx("moral").edges) if frozenset(e) not in drawn]
    return scene


def junction_scene(tree: Any, position: Callable[[Any], int]) -> Scene:
    def lines(variables: Iterable[Any]) -> list[str]:
        wrapped: list[str] = []
        for name in map(str, sorted(variables, key=position)):
            wrapped += [f"{wrapped.pop()}, {name}" if wrapped and len(wrapped[-1]) + len(name) < 14 else name]
        return [f"{line}," for line in wrapped[:-1]] + wrapped[-1:] or ["∅"]

    nodes = [Node(clique, "clique", lines(clique)) for clique in tree]
    nodes += [Node((a, b), "separator", lines(a & b)) for a, b in tree.edges]
    edges = _numbered(nodes, [link for a, b in tree.edges for link in ((a, (a, b)), ((a, b), b))])
    return Scene(nodes, edges, ranks_by_distance(len(nodes), edges, True))


def scene_of(subject: Any, view: str | None) -> Scene:
    if isinstance(subject, Plan):
        check_choice(view or "junction", "a plan's view", ["junction"])
        check_size(2 * len(subject._junction.parent), 0)
        return junction_scene(subject.junction_tree(), {v: i for i, v in enumerate(subject._variables)}.__getitem__)
    if not isinstance(subject, Model | Posterior):
        if isinstance(subject, str) or not isinstance(subject, Iterable):
            raise wrong_kind("a model, a posterior, a plan or a graph to draw", subject)
        from sepset.viz.graphs import graph_scene

        check_choice(view or "directed", "a bare graph's view", ["directed"])
        return graph_scene(subject)
    model, evidence = (subject.model, subject.evidence) if isinstance(subject, Posterior) else (subject, {})
    if isinstance(model, DynamicNet):
        from sepset.viz.steps import two_steps

        check_choice(view or "directed", "a dynamic network's view", ["directed"])
        return two_steps(model.data)
    views = ["directed"] * model.data.directed + ["moral", "factor", "junction"] * (model.data.recall is None)
    check_choice(view := view or views[0], "this model's view", views)
    arities = model.data.packed.graph.start[1:] - model.data.packed.graph.start[:-1]
    check_size(
        len(model.data.names) + len(arities) * (view == "factor"),
        int((arities * (arities - 1) // 2 if view == "moral" else arities - 1).sum()),
    )
    if view == "junction":
        scene = scene_of(
            plan(model, [v for v, found in evidence.items() if isinstance(found, str | int | float)]), None
        )
        # An observed variable is in no clique, so the findings stand beside the tree.
        scene.nodes += [Node(v, "variable", [f"{v} = {found}"], observed=True) for v, found in evidence.items()]
        scene.ranks = [*scene.ranks, *[max(scene.ranks, default=-1) + 1] * len(evidence)]
        return scene
    marginals = subject.marginals() if isinstance(subject, Posterior) else None
    scene = model_scene(model, view, evidence, marginals, model.data.notes)
    # Some programs save every node at one place, which is no layout.
    saved = {notes.position for notes in model.data.notes.values() if notes.position}
    if view != "factor" and 2 * len(saved) > len(model.variables):
        scene.centres = every_position(model.data)
    remarks = ["Dashed lines join parents."] * bool(scene.extras)
    if marginals is not None and not marginals.exact:
        remarks.append(f"The probabilities are approximate ({marginals._accuracy}).")
    scene.caption = " ".join(remarks)
    return scene


def check_size(nodes: int, edges: int) -> None:
    if nodes > MOST_NODES or edges > MOST_EDGES:
        raise TooExpensive(
            f"this picture would have {nodes:,} nodes and {edges:,} edges;"
            f" the limits are {MOST_NODES:,} and {MOST_EDGES:,}"
        )
