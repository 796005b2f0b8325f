"""A model as one page in which findings can be clicked, and which computes their effect by itself."""

from __future__ import annotations

import base64
import json
from collections.abc import Iterator
from typing import Any

from sepset.model.base import Model
from sepset.model.evidence import NO_EVIDENCE, Evidence
from sepset.model.mistakes import wrong_kind
from sepset.query.posterior import Posterior, inference_of
from sepset.viz.exported import exported
from sepset.viz.live import drawing, outline
from sepset.viz.records import Record
from sepset.viz.scripts import scripts_in
from sepset.viz.svg import templates

_MOST_OPENED = 400  # variables, past which a picture with every bar would only make the file larger


def _findings(evidence: Evidence) -> Iterator[Record]:
    yield from ({"variable": v, "states": [state]} for v, state in evidence.hard.items())
    for v, weights in evidence.soft.items():
        own = {"states": weights.nonzero()[0].tolist()} if v in evidence.sets else {"weights": weights.tolist()}
        yield {"variable": v, **own}


def offline_page(subject: Any, title: str) -> str:
    if not isinstance(subject, Model | Posterior):
        raise wrong_kind("a model or a posterior, for an interactive page", subject, "draw that as SVG")
    model = subject.model if isinstance(subject, Posterior) else subject
    evidence = inference_of(subject).evidence if isinstance(subject, Posterior) else NO_EVIDENCE
    program, n, drawings = exported(model), len(model.variables), [drawing(model)]
    if len(drawings[0]["folded"]) < n:
        drawings.append(drawing(model, range(n)))
    elif n <= _MOST_OPENED:
        drawings.append(drawing(model, ()))
    content = {"model": outline(model), "drawings": drawings, "program": program, "findings": list(_findings(evidence))}
    modules = {
        f"sepset/{name}": f"data:text/javascript;base64,{base64.b64encode(text.encode()).decode()}"
        for name, text in scripts_in("sepset.viz").items()
    }
    # With no "<" in it, no text of the model can end the element that holds it.
    data = json.dumps(content, separators=(",", ":")).replace("<", "\\u003c")
    page = templates().get_template("offline.html")
    return page.render(title=title, imports=json.dumps({"imports": modules}), data=data)
