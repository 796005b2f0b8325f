"""`sepset compile`."""

from __future__ import annotations

import click

from sepset.cli.output import say
from sepset.errors import counted
from sepset.options import thread_count
from sepset.runtime.progress import progress, report


@click.command("compile")
@click.option("--threads", type=int, metavar="N", help="How many cores to use; by default, all.")
def command(threads: int | None) -> None:
    """Compile every kernel now, for an image or a service."""
    from sepset.precompile import precompile
    from sepset.runtime.cache import writable_folder

    with progress():
        report("listing kernels", 0)
        built, total = precompile(thread_count(threads))
    if built:
        say(f"compiled {counted(built, 'kernel')} into {writable_folder()}; all {total} are ready")
    else:
        say(f"all {total} kernels were compiled already")
