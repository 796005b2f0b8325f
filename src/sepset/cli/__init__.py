"""The `sepset` command."""

from __future__ import annotations

import atexit
import gc
import io
import os
import sys
import warnings
from contextlib import suppress
from importlib import import_module

import click

from sepset import __version__
from sepset.cli.output import say
from sepset.cli.wording import for_command
from sepset.errors import ConvergenceWarning, ImpossibleEvidence, SepsetError, SepsetWarning, TooExpensive

# Each has a module of its name, which is imported only if it is asked for.
_COMMANDS = ["query", "info", "solve", "predict", "convert", "explain", "diagnose", "decide"]
_COMMANDS += ["track", "fit", "validate", "trace", "draw", "serve", "compile"]
_INTERRUPTED = 130


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command:
        if cmd_name not in _COMMANDS:
            ctx.fail(f"No such command {cmd_name!r}; the commands are {', '.join(_COMMANDS)}.")
        command: click.Command = import_module(f"sepset.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"show_default": True, "max_content_width": 100})
@click.version_option(__version__, message="sepset %(version)s")
def _sepset() -> None:
    """Probabilities and explanations from Bayesian networks and other discrete graphical models."""


def _run(arguments: list[str] | None) -> None:
    try:
        _sepset.main(arguments, "sepset", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:  # Ctrl-C
        sys.exit(_INTERRUPTED)
    sys.exit(0)


def main(arguments: list[str] | None = None) -> None:
    atexit.register(gc.freeze)  # A last search for cycles among Numba's objects would add a fifth to a short run.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings(record=True, action="always", category=SepsetWarning) as caught:
            try:
                _run(arguments)
            except SystemExit as stop:
                sys.stdout.flush()
                for warning in caught:
                    say(for_command(str(warning.message)))
                if stop.code == _INTERRUPTED and arguments is None:
                    os._exit(_INTERRUPTED)  # Python's own exit would wait for LLVM, which may be compiling.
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
