"""The `sepset` command."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import warnings
from contextlib import suppress

import typer

from sepset import __version__
from sepset.cli import convert, explain, fit, info, predict, query, show, solve
from sepset.cli.output import say
from sepset.cli.wording import for_command
from sepset.errors import ConvergenceWarning, ImpossibleEvidence, SepsetError, SepsetWarning, TooExpensive

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    query.query,
    info.info,
    solve.solve,
    predict.predict,
    convert.convert,
    explain.explain,
    fit.fit,
    show.trace,
    show.draw,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"sepset {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(False, "--version", callback=_show_version, help="Show the version and exit."),
) -> None:
    """Probabilities and explanations from Bayesian networks and other discrete graphical models."""


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # A last search for cycles among Numba's objects would add a fifth to a short run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True, action="always", category=SepsetWarning) as caught:
            try:
                app(arguments, prog_name="sepset")
            except SystemExit as stop:
                sys.stdout.flush()
                for warning in caught:
                    say(for_command(str(warning.message)))
                sys.exit(stop.code or 5 * any(warning.category is ConvergenceWarning for warning in caught))
    except SepsetError as error:
        say(for_command(str(error)))
        sys.exit(3 if isinstance(error, ImpossibleEvidence) else 4 if isinstance(error, TooExpensive) else 2)
    except OSError as error:  # Files are opened where their errors are named, so this is standard output.
        say(f"cannot write the output: {error.strerror or error}")
        with suppress(OSError, ValueError):  # Python would try again as it exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(2)
    except MemoryError:
        say("the machine ran out of memory; set --max-memory to what is free")
        sys.exit(4)
