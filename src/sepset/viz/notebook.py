"""Models and results in a notebook. None leaves a notebook to show the plain text."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import islice
from typing import Any

from sepset.engines.estimate import Accuracy
from sepset.errors import SepsetError
from sepset.learning.report import Validation
from sepset.model.base import Model
from sepset.query.density import Density, moments_text
from sepset.query.plans import Plan
from sepset.query.posterior import Posterior
from sepset.query.results import Assignment, Distribution, Marginals
from sepset.textbook.steps import Trace
from sepset.viz.page import framed
from sepset.viz.scenes import Node, Scene, curve_of, scene_of
from sepset.viz.svg import render, templates

_MOST_VARIABLES, _MOST_ROWS = 80, 60


def html_of(subject: object) -> str | None:
    match subject:
        case Model():
            return _picture(subject, len(subject.data.names))
        case Posterior():
            return _picture(subject, len(subject.model.data.names))
        case Plan():
            return _picture(subject, len(subject._variables))
        case Distribution():
            return _distributions({", ".join(map(str, subject.variables)): subject}, subject._accuracy)
        case Density() if len(subject.variables) == 1:
            node = Node(subject.variables[0], "variable", [str(subject.variables[0])], curve=curve_of(subject))
            return (
                templates()
                .get_template("notebook.html")
                .render(picture=render(Scene([node], [], [0])), heading=repr(subject))
            )
        case Marginals():
            return _distributions(subject, subject._accuracy)
        case Assignment():
            return _assignment(subject)
        case Trace():
            return framed(subject.to_html())
        case Validation():
            return framed(subject.to_html())
    return None


def _picture(subject: Any, n_variables: int) -> str | None:
    if not 0 < n_variables <= _MOST_VARIABLES:
        return None
    try:
        return (
            templates()
            .get_template("notebook.html")
            .render(picture=render(scene_of(subject, None)), heading=repr(subject))
        )
    except SepsetError:
        return None


def _distributions(distributions: Mapping[Any, Any], accuracy: Accuracy) -> str:
    def rows() -> Any:
        for name, distribution in distributions.items():
            if isinstance(distribution, Density):
                yield name, moments_text(distribution.mean, distribution.sd), None
                continue
            for index, (label, p) in enumerate(distribution.items()):
                yield "" if index else name, ", ".join(map(str, label)) if isinstance(label, tuple) else label, p

    shown = list(islice(rows(), _MOST_ROWS + 1))
    columns = "variable", "state", "probability" if accuracy is Accuracy.EXACT else f"approximately ({accuracy})"
    return templates().get_template("notebook.html").render(columns=columns, rows=shown, most=_MOST_ROWS)


def _assignment(best: Assignment) -> str:
    heading = f"log score {best.log_score:.6g}{'' if best.optimal else ', not proven the best'}"
    rows = [(name, label, None) for name, label in islice(best.items(), _MOST_ROWS + 1)]
    template = templates().get_template("notebook.html")
    return template.render(heading=heading, columns=("variable", "state"), rows=rows, most=_MOST_ROWS)
