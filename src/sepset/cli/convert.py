"""`sepset convert`."""

from __future__ import annotations

import os

import click

from sepset.cli import arguments as args
from sepset.cli.output import say
from sepset.errors import InputError
from sepset.formats import format_of, read, write
from sepset.formats.losses import losses
from sepset.formats.source import load
from sepset.model.dynamic import DynamicNet


@click.command("convert")
@click.argument("source", metavar="IN")
@click.argument("target", metavar="OUT")
@click.option("--from", "read_as", metavar="FORMAT", help="In place of IN's ending.")
@click.option("--to", "write_as", metavar="FORMAT", help="In place of OUT's ending.")
@click.option("--unroll", type=click.IntRange(1), metavar="STEPS", help="Save a dynamic network as a plain one.")
def command(source: str, target: str, read_as: str | None, write_as: str | None, unroll: int | None) -> None:
    """Save a model in another format.

    IN is a model file, or an example's name. OUT's ending gives the format; add .gz to compress.
    """
    format = format_of(target, write_as)
    args.refuse_overwriting(target, source)
    model = args.open_model(source) if read_as is None else read(source, read_as)
    if unroll:
        if not isinstance(model, DynamicNet):
            raise InputError(f"--unroll is for a dynamic network, and {source} has no steps; leave the option out")
        model = model.unroll(unroll)
    write(model, target, format)
    original = (load(source), format_of(source, read_as)) if os.path.isfile(source) else None
    for remark in losses(model.data, target, format, original):
        say(remark)
