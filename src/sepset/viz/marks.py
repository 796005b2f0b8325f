"""The pictures of a trace, and what each step marks on them, by the numbers of their nodes and edges."""

from __future__ import annotations

from typing import Any

import numpy as np

from sepset.model.factor import Factor
from sepset.textbook.messages import TOLERANCE, moved_by
from sepset.textbook.steps import Step, Trace
from sepset.viz.scenes import Scene, junction_scene, model_scene

_MESSAGE_ROOM, _MOST_WEIGHTS = 44.0, 30  # between a factor graph's layers; and in the chart of a message


def _picture_of(step: Step) -> str:
    """A network and its moral graph are one picture, so that no node moves when the arrows go."""
    return "model" if step.view == "moral" else step.view


def _weights(message: Factor) -> list[float]:
    """As shares. A message with too many states to chart has none."""
    logs = message.log_table
    if len(logs) > _MOST_WEIGHTS or logs.max() == -np.inf:
        return []
    weights = np.exp(logs - logs.max())
    return list((weights / weights.sum()).round(3).tolist())


class TraceMarks:
    """`steps` holds a `Mark`, as trace.js declares it, for each step."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        firsts = {_picture_of(step): step for step in reversed(trace.steps)}
        self.scenes = {name: self._scene(step) for name, step in reversed(firsts.items())}
        self._nodes = {name: scene.positions() for name, scene in self.scenes.items()}
        self._edges = {
            name: {edge: i for i, edge in enumerate(scene.edges + scene.extras)} for name, scene in self.scenes.items()
        }
        self.steps = list(map(self._mark, trace.steps))

    def _scene(self, first: Step) -> Scene:
        trace, model = self._trace, self._trace.model
        if first.tree is not None:
            return junction_scene(first.tree, model.data.names.exact.__getitem__)
        if first.view == "factor":
            scene = model_scene(model, "factor", trace.evidence)
            scene.spacing = _MESSAGE_ROOM
            return scene
        moral = not model.data.directed or any(step.view == "moral" for step in trace.steps)
        scene = model_scene(model, "moral" if moral else "directed", trace.evidence)
        scene.arrows, place = model.data.directed, scene.positions()
        scene.extras += [(place[a], place[b]) for s in trace.steps if s.kind != "moralise" for a, b in s.fill_edges]
        return scene

    def _link(self, name: str, a: Any, b: Any) -> dict[str, Any]:
        pair, numbers = (self._nodes[name][a], self._nodes[name][b]), self._edges[name]
        return {"edge": numbers[pair if pair in numbers else pair[::-1]], "forward": pair in numbers}

    def _messages(self, step: Step) -> list[dict[str, Any]]:
        if step.view == "junction" and step.kind == "message":
            ends = step.sender, step.receiver
            separator = ends if ends in self._nodes["junction"] else ends[::-1]
            halves = (step.sender, separator), (separator, step.receiver)
            return [self._link("junction", *half) | {"moved": True, "weights": []} for half in halves]
        links = ((step.sender, step.receiver),) if step.kind == "message" else step.links
        return [
            self._link("factor", *link)
            | {"moved": not step.links or moved_by(step.previous[name], new) >= TOLERANCE, "weights": _weights(new)}
            for link, (name, new) in zip(links, step.outputs)
        ]

    def _mark(self, step: Step) -> dict[str, Any]:
        name, trace = _picture_of(step), self._trace
        place, added = self._nodes[name], [self._link(name, *edge)["edge"] for edge in step.fill_edges]
        separators = [(step.sender, step.receiver), (step.receiver, step.sender)]
        gone = [place[step.variable]] if step.kind == "eliminate" else []
        # Elimination starts by fixing the observed variables, which takes them out of the graph.
        fixed = [place[v] for v in step.focus if step.kind == "start" and v != trace.target]
        return {
            "picture": name,
            "arrows": step.view == "model" or step.kind == "moralise",
            "lit": [place[node] for node in (*step.focus, *separators) if node in place],
            "gone": gone,
            "cut": [i for v in (*gone, *fixed) for edge, i in self._edges[name].items() if v in edge],
            "married": added * (step.kind == "moralise"),
            "filled": added * (step.kind != "moralise"),
            "sent": self._messages(step),
        }

    def key(self, name: str) -> list[tuple[str, str]]:
        """The classes and the meaning of each kind of mark that a picture ever has."""
        scene, own = self.scenes[name], [mark for mark in self.steps if mark["picture"] == name]
        kinds, sent = {node.kind for node in scene.nodes}, [message for mark in own for message in mark["sent"]]
        n_filled, eliminating = sum(len(mark["filled"]) for mark in own), any(mark["gone"] for mark in own)
        entries = [
            ("node lit", "in this step", any(mark["lit"] for mark in own)),
            ("node observed", "evidence", any(node.observed for node in scene.nodes)),
            ("node leaving", "being summed out", eliminating),
            ("node gone", "summed out", eliminating),
            ("node clique", "clique", "clique" in kinds),
            ("node separator", "separator", "separator" in kinds),
            ("node factor", "factor", "factor" in kinds),
            ("edge married", "joins parents", len(scene.extras) > n_filled),
            ("edge filled", "fill edge", n_filled),
            ("edge lit", "new in this step", sent or any(mark["filled"] or mark["married"] for mark in own)),
            ("edge sent", "sent before", sent),
            ("message", "a message, with a bar for each state", any(message["weights"] for message in sent)),
        ]
        return [(classes, meaning) for classes, meaning, shown in entries if shown]
