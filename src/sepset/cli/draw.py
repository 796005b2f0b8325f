"""`sepset draw`."""

from __future__ import annotations

from collections.abc import Sequence

import click

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.errors import InputError
from sepset.methods.base import Method
from sepset.methods.exact import Exact
from sepset.query.posterior import infer
from sepset.runtime.progress import progress


@args.model_command("draw")
@args.findings
@args.output("FILE", "An .svg picture, or an .html page to click. By default, standard output.")
@click.option("--view", metavar="NAME", help="directed, moral, factor or junction.")
@click.option("--bare", is_flag=True, help="Draw the structure alone, with no probabilities.")
@with_method()
def command(
    model_name: str, findings: Sequence[str], output: str | None, view: str | None, bare: bool, method: Method
) -> None:
    """Draw a model, with each variable's probabilities, as SVG or as a page."""
    from sepset import viz

    args.refuse_overwriting(output, model_name)
    if bare and findings:
        raise InputError("--bare draws the structure alone, and takes no findings")
    if (output or "").lower().endswith((".html", ".htm")) and (bare or not isinstance(method, Exact)):
        raise InputError("a page always computes exact probabilities, so it takes neither --bare nor another method")
    model = args.open_model(model_name)
    bare = bare or ((model.data.recall is not None or model.data.template is not None) and not findings)
    subject = model if bare else infer(model, args.gather_evidence(model, findings), method)
    with progress():
        picture = viz.draw(subject, output, view)
    if output is None:
        print(picture.encode("ascii", "xmlcharrefreplace").decode())
    else:
        say(f"wrote {output}")
