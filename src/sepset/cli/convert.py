"""`sepset convert`."""

from __future__ import annotations

import os

import click

from sepset.cli import arguments as args
from sepset.cli.output import say
from sepset.errors import InputError
from sepset.formats import NAMELESS, format_of, read, write
from sepset.formats.losses import left_behind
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
            raise InputError(f"--unroll is for a dynamic network, and {source} is none")
        model = model.unroll(unroll)
    write(model, target, format)
    if os.path.isfile(source) and (notes := left_behind(load(source), format_of(source, read_as), model.data, format)):
        say(f"{target} lacks these parts of {source}: {', '.join(notes)}")
    if format not in ("xdsl", "json") and (noisy := sum(node.full_size > 0 for node in model.data.compact.values())):
        say(f"{format} has no noisy nodes, so {noisy} of them became full tables")
    if format in NAMELESS:
        say(f"{format} holds no names, so variables and states are numbered from 0 in the model's order")
