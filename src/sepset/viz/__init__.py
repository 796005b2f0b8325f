"""Pictures, pages and plain-text tables."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd

    from sepset.model.base import Model
    from sepset.query.plans import Plan
    from sepset.query.posterior import Posterior
    from sepset.typing import Structure


class Drawing(str):
    """The text of an SVG picture, which a notebook shows as the picture."""

    def _repr_svg_(self) -> str:
        return str(self)


def draw(
    subject: Model | Posterior | Plan | Structure | pd.DataFrame,
    path: str | os.PathLike[str] | None = None,
    view: str | None = None,
    *,
    strengths: pd.DataFrame | None = None,
) -> Drawing:
    """Draw a model, a posterior, a plan or a graph as an SVG picture.

    Parameters
    ----------
    subject : Model, Posterior, Plan, graph or pandas.DataFrame
        A posterior shows each variable's probabilities, a plan its junction tree, and a dynamic network two steps.
        A graph is from networkx, or a list of pairs. The frame of `arc_strength` shows the arcs of most resamples.
    path : str or path, optional
        Where to save it. Its name must end in ".svg".
    view : {"directed", "moral", "factor", "junction"}, optional
        By default "directed" for a network, and otherwise "moral".
    strengths : pandas.DataFrame, optional
        From `arc_strength`, to set the width of each line. A graph's arcs may instead have the attribute "strength".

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

    scene = scene_of(subject, view)
    if strengths is not None:
        from sepset.viz.graphs import with_strengths

        scene = with_strengths(scene, strengths)
    picture = Drawing(render(scene))
    save(picture, path, (".svg",))
    return picture
