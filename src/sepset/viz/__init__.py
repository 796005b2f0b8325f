"""Pictures, pages and plain-text tables."""

from __future__ import annotations

import os
from typing import Any


class Drawing(str):
    """The text of an SVG picture, which a notebook shows as the picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw(subject: Any, path: str | os.PathLike[str] | None = None, view: str | None = None) -> Drawing:
    """An SVG picture of a model; of a posterior, with each variable's probabilities; or of a plan's junction tree.

    view: "directed" (a network's default), "moral" (otherwise the default), "factor" or "junction".
    """
    from sepset.viz.scenes import scene_of
    from sepset.viz.svg import render, save

    picture = Drawing(render(scene_of(subject, view)))
    save(picture, path, (".svg",))
    return picture
