"""`sepset solve`."""

from __future__ import annotations

import sys
from contextlib import ExitStack, nullcontext
from enum import StrEnum

import click

from sepset.cli import arguments as args
from sepset.cli.methods import with_method
from sepset.cli.output import say
from sepset.cli.verdicts import explaining
from sepset.errors import InputError
from sepset.formats import uai
from sepset.formats.source import load
from sepset.methods.base import Method
from sepset.model.base import check_model
from sepset.query.posterior import infer
from sepset.runtime.files import replacing
from sepset.runtime.progress import progress
from sepset.viz.records import describe_approximation


class Task(StrEnum):
    PR = "PR"
    MAR = "MAR"
    MPE = "MPE"
    MMAP = "MMAP"


@args.model_command("solve")
@click.option(
    "--task",
    type=args.OneOf(Task),
    required=True,
    help="log10 Z, all marginals, the best explanation, or marginal MAP.",
)
@args.evidence_file
@click.option("--query", "query_file", metavar="FILE", help="The variables for MMAP.")
@args.output("FILE", "For the result.")
@with_method()
def command(
    model_name: str, task: Task, evidence_file: str | None, query_file: str | None, output: str | None, method: Method
) -> None:
    """Solve a task of the UAI competitions, and print the result in their format."""
    args.refuse_overwriting(output, model_name, evidence_file, query_file)
    model = args.open_model(model_name)
    check_model(model).require_discrete("the competitions' format", "use `sepset query`")
    posterior = infer(model, args.gather_evidence(model, (), evidence_file), method)

    if (task == Task.MMAP) != (query_file is not None):
        raise InputError("--task MMAP needs --query, and no other task takes it")
    asked = None if query_file is None else uai.read_query(load(query_file))
    if asked and max(asked) >= len(model.variables):
        raise InputError(f"{query_file}: the model has no variable {max(asked)}")

    # The file is opened first, so that a bad path does not waste a long run, and closed before any exit.
    with ExitStack() as ending, nullcontext(sys.stdout.buffer) if output is None else replacing(output) as file:
        if task in (Task.MPE, Task.MMAP):
            best = ending.enter_context(
                explaining(posterior, asked and [model.variables[v] for v in asked], base10=True)
            )
            result = uai.explanation_result(best.to_numpy().tolist(), asked)
        else:
            with progress():
                if task == Task.PR:
                    result = uai.probability_result(posterior.log_z)
                else:
                    result = uai.marginals_result(each.to_numpy() for each in posterior.marginals().values())
            if not posterior.info.exact:
                say(describe_approximation(posterior.info, base10=True))
        file.write(result.encode())
        file.flush()
    if output is not None:
        say(f"wrote {output}")
