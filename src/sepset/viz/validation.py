"""The result of cross-validation as one HTML page, with no script."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
from markupsafe import Markup

from sepset.errors import TooExpensive
from sepset.learning.report import Validation
from sepset.viz.graphs import graph_scene
from sepset.viz.svg import render, save, templates

# A colour of the look, with a dash and a shape of dot for those who cannot tell colours apart.
_PENS = [
    ("accent", "", "M-1,0 a1,1 0 0 0 2,0 a1,1 0 0 0 -2,0"),
    ("lit", "7 3", "M-.9,-.9 H.9 V.9 H-.9 Z"),
    ("choice", "2 3", "M0,-1.4 L1.3,.9 H-1.3 Z"),
    ("forced", "9 3 2 3", "M0,-1.3 L1.3,0 0,1.3 -1.3,0 Z"),
    ("found", "4 4", "M0,1.4 L1.3,-.9 H-1.3 Z"),
    ("ink", "1 2", "M-.4,-1.2 h.8 v.8 h.8 v.8 h-.8 v.8 h-.8 v-.8 h-.8 v-.8 h.8 Z"),
]
_SIDE, _MOST_STATES = 300, 40  # of a chart; and in the confusion matrix
_FULL_BIN = 10  # rows. A line through thinner bins would show only their noise.


def _points(x: Any, y: Any) -> list[tuple[float, float]]:
    """In a chart's own units, without those that fall on one spot."""
    return list(
        dict.fromkeys(zip((_SIDE * np.array(x)).round(1).tolist(), (_SIDE * (1 - np.array(y))).round(1).tolist()))
    )


def validation_page(report: Validation, path: str | os.PathLike[str] | None) -> str:
    confusion, roc, calibration, curves = report.confusion, report.roc, report.calibration, []
    totals, aucs = dict(zip(confusion.index, confusion.sum(axis=1))), report.aucs
    for state, (colour, dash, shape) in zip(sorted(aucs, key=lambda label: -totals[label]), _PENS):
        own, bins = roc[roc["state"] == state], calibration[calibration["state"] == state]
        full = bins[bins["count"] >= _FULL_BIN]
        sizes = 2.5 + 7 * np.sqrt(bins["count"] / calibration["count"].max())
        curves.append(
            {
                "state": state,
                "auc": f"{aucs[state]:.3f}",
                "colour": colour,
                "dash": dash,
                "shape": shape,
                "roc": _points(own["false_positive_rate"], own["true_positive_rate"]),
                "calibration": _points(full["predicted"], full["observed"]),
                "dots": list(zip(_SIDE * bins["predicted"], _SIDE * (1 - bins["observed"]), sizes)),
            }
        )
    try:
        picture = Markup(render(graph_scene(graph := report.graph)))
    except TooExpensive:
        picture = Markup()
    by_fold, counts = report.by_fold, confusion.to_numpy()
    figures = [
        ("Accuracy", report.accuracy, report.baseline_accuracy, by_fold["accuracy"], ".1%"),
        ("Log loss", report.log_loss, report.baseline_log_loss, by_fold["log_loss"], ".3f"),
        ("AUC", report.auc, 0.5, None, ".3f"),
    ]
    page = (
        templates()
        .get_template("validation.html")
        .render(
            report=report,
            figures=figures,
            folds=len(by_fold),
            unscored=len(report.folds) - report.n_rows,
            labels=list(confusion.index) if len(confusion) <= _MOST_STATES else [],
            counts=counts.tolist(),
            shades=(counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)).tolist(),
            curves=curves,
            undrawn=len(aucs) - len(curves),
            side=_SIDE,
            picture=picture,
            learned=any(own is not None for *_, own in graph.edges(data="strength")),
            shown=format,
        )
    )
    save(page, path, (".html", ".htm"))
    return page
