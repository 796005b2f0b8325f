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


class Page(str):
    """The text of an HTML page, which a notebook shows in a frame."""

    def _repr_html_(self) -> str:
        from sepset.viz.page import framed

        return framed(str(self))


def draw(
    subject: Model | Posterior | Plan | Structure | pd.DataFrame,
    path: str | os.PathLike[str] | None = None,
    view: str | None = None,
    *,
    strengths: pd.DataFrame | None = None,
    interactive: bool = False,
) -> Drawing | Page:
    """Draw a model, a posterior, a plan or a graph as an SVG picture, or as a page to click.

    Parameters
    ----------
    subject : Model, Posterior, Plan, graph or pandas.DataFrame
        A posterior shows each variable's probabilities, a plan its junction tree, and a dynamic network two steps.
        A graph is from networkx, or a list of pairs. The frame of `arc_strength` shows the arcs of most resamples.
    path : str or path, optional
        Where to save it. Its name must end in ".svg", or in ".html" for an interactive page.
    view : {"directed", "moral", "factor", "junction"}, optional
        By default "directed" for a network, and otherwise "moral".
    strengths : pandas.DataFrame, optional
        From `arc_strength`, to set the width of each line. A graph's arcs may instead have the attribute "strength".
    interactive : bool, default False
        Give one offline page, in which findings can be clicked. It takes a discrete model, or a posterior of one.

    Returns
    -------
    str
        The text of the picture or the page, which a notebook shows.

    Raises
    ------
    InputError
        If the subject has no such view, or the path has another ending.
    TooExpensive
        If the graph is too large to read, or the model too large for a page to compute.

    Examples
    --------
    >>> import sepset
    >>> "<svg" in sepset.draw(sepset.example("asia"))
    True
    """
    from sepset.errors import InputError
    from sepset.formats.source import path_text
    from sepset.viz.scenes import scene_of
    from sepset.viz.svg import render, save

    stem, ending = os.path.splitext(os.path.basename("" if path is None else path_text(path)))
    if interactive or ending.lower() in (".html", ".htm"):
        from sepset.viz.offline import offline_page

        if view is not None or strengths is not None:
            raise InputError("an interactive page has one view, and no strengths; draw those as SVG")
        page = Page(offline_page(subject, stem or "sepset"))
        save(page, path, (".html", ".htm"))
        return page
    scene = scene_of(subject, view)
    if strengths is not None:
        from sepset.viz.graphs import with_strengths

        scene = with_strengths(scene, strengths)
    picture = Drawing(render(scene))
    save(picture, path, (".svg", ".html"))
    return picture
