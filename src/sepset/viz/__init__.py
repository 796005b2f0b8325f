"""Pictures, pages and plain-text tables."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from sepset.model.base import Model
    from sepset.query.plans import Plan
    from sepset.query.posterior import Posterior


class Drawing(str):
    """The text of an SVG picture, which a notebook shows as the picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw(
    subject: Model | Posterior | Plan, path: str | os.PathLike[str] | None = None, view: str | None = None
) -> Drawing:
    """Draw a model, a posterior or a plan as an SVG picture.

    Parameters
    ----------
    subject : Model, Posterior or Plan
        A posterior shows each variable's probabilities, a plan its junction tree, and a dynamic network two steps.
    path : str or path, optional
        Where to save it. Its name must end in ".svg".
    view : {"directed", "moral", "factor", "junction"}, optional
        By default "directed" for a network, and otherwise "moral".

    Returns
    -------
    str
        The text of the picture, which a notebook shows as the picture.

    Raises
    ------
    InputError
        If the subject has no such view, or the path has another ending.
    TooExpensive
        If the graph is too large to read.

    Examples
    --------
    >>> import sepset
    >>> "<svg" in sepset.draw(sepset.example("asia"))
    True
    """
    from sepset.viz.scenes import scene_of
    from sepset.viz.svg import render, save

    picture = Drawing(render(scene_of(subject, view)))
    save(picture, path, (".svg",))
    return picture
