"""What the commands that learn a network share: their options, and their remarks on a table."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce, wraps
from typing import TYPE_CHECKING, Any, NamedTuple

import click

from sepset.cli import arguments as args
from sepset.cli.case_files import report_skipped
from sepset.errors import InputError
from sepset.formats import read_cases
from sepset.learning.remarks import doubts, empty_marks, numeric_columns, some
from sepset.model.base import Model
from sepset.model.interval_labels import intervals_in
from sepset.model.labels import Labels
from sepset.typing import Label

if TYPE_CHECKING:
    import pandas as pd

_OPTIONS = (
    click.option("--structure", metavar="MODEL", help="Keep its arcs and states."),
    click.option("--sample-size", type=float, metavar="N", help="Its tables are the prior, worth this many rows."),
    args.repeated("--fixed", metavar="NAME", help="A node of it that stays as it is."),
    click.option(
        "--prior", type=float, metavar="X", help="A count for every entry; by default 1, or with a sample size 0."
    ),
    args.repeated("--hidden", metavar="NAME", help="A variable with no column."),
    args.repeated("--ignore", metavar="COLUMN", help="Leave it out."),
    click.option("--weights", metavar="COLUMN", help="It holds each row's count."),
    args.repeated("--states", metavar="NAME=A,B,...", help="A variable's states, or intervals as in <10,10-20,>=20."),
    args.repeated("--gaussian", metavar="NAME", help="A measurement that has few distinct values."),
    click.option("--bins", type=click.IntRange(1), metavar="N", help="Cut each measurement into intervals."),
    click.option("--score", metavar="auto|bic|bdeu", help="Of a structure; by default auto."),
    click.option("--search", metavar="NAME", help="hill-climbing, the default; pc; or chow-liu."),
    click.option("--alpha", type=float, metavar="X", help="The level of pc's tests; by default 0.01."),
    click.option("--max-parents", type=int, metavar="N", help="Of any variable."),
    args.repeated("--tier", metavar="A,B,...", help="Variables that no later tier may point to."),
    args.repeated("--require", metavar="PARENT,CHILD", help="An arc that must be there."),
    args.repeated("--forbid", metavar="PARENT,CHILD", help="An arc that must not."),
    click.option(
        "--max-iter", type=int, metavar="N", help="The most rounds; by default 100, or for a factor graph 1,000."
    ),
    click.option("--seed", default=0, metavar="N", help="For random choices."),
)


class Learning(NamedTuple):
    """The options, as the keywords of the functions that take them."""

    structure: str | None
    seed: int
    table: dict[str, Any]
    searching: dict[str, Any]
    fitting: dict[str, Any]

    def read(self, cases: str, reading: dict[str, Any]) -> tuple[pd.DataFrame, Any, dict[str, Any]]:
        """The cases, any structure, and the keywords that say how to take the columns."""
        from sepset.tables.training import netica_columns

        graph = None if self.structure is None else args.open_model(self.structure)
        frame = read_cases(cases, graph, **reading)
        report_skipped(frame.attrs["skipped_lines"], frame.attrs["blank_rows"], frame.attrs.get("sheet"))
        unused = [*self.table["ignore"], *[""] * ("" in frame)]  # pandas and R save their rows' numbers with no name.
        weights, unused = netica_columns(frame, self.table["weights"], unused, graph.data.names if graph else None)
        return frame, graph, self.table | {"weights": weights, "ignore": unused}

    def remarks(self, frame: pd.DataFrame, net: Model, table: dict[str, Any], named: list[str | None]) -> Iterator[str]:
        """On how the columns were taken. Some were `named` for other uses."""
        yield from numeric_columns(net, given=self.structure is not None)
        if table["weights"] == "NumCases":
            yield "each row counts as many times as its NumCases says"
        known = Labels((*self.table["ignore"], *filter(None, [table["weights"], *named])))
        if spare := [name for name in frame if not net.data.names.matches(name) and not known.matches(name)]:
            yield f"passed over {', '.join(name or 'a column with no name' for name in spare)}"
        yield from empty_marks(frame, net, "declare it with --states")

    def doubts(self, frame: pd.DataFrame, net: Model, table: dict[str, Any]) -> Iterator[str]:
        if self.structure is None and not table["weights"]:
            yield from doubts(frame, net, "leave it out with --ignore")


def with_learning(command: Callable[..., None]) -> Any:
    """Adds the options, which the command gets as `learning`."""

    @wraps(command)
    def run(structure: str | None, seed: int, **arguments: Any) -> None:
        def taken(*names: str) -> dict[str, Any]:
            return {name: value for name in names if (value := arguments.pop(name)) not in (None, ())}

        states = _states(arguments.pop("states"), arguments.pop("gaussian")) or None
        table = {name: arguments.pop(name) for name in ("weights", "ignore", "bins")} | {"states": states}
        fitting = taken("prior", "hidden", "fixed", "sample_size", "max_iter")
        searching = taken("score", "search", "alpha", "max_parents", "tier", "require", "forbid")
        for name in sorted(searching if structure else fitting.keys() & {"hidden", "fixed", "sample_size"}):
            fault = "guides a search, and --structure needs none" if structure else "needs --structure"
            raise InputError(f"--{name.replace('_', '-')} {fault}")
        searching |= {name: _edges(searching[name]) for name in searching.keys() & {"require", "forbid"}}
        if "tier" in searching:
            searching["tiers"] = [[name.strip() for name in tier.split(",")] for tier in searching.pop("tier")]
        return command(**arguments, learning=Learning(structure, seed, table, searching, fitting))

    return reduce(lambda function, option: option(function), reversed(_OPTIONS), run)


def check_format(net: Model, format: str) -> None:
    if net.data.gaussians and format not in ("json", "net"):
        raise InputError(
            f"{some([net.variables[v] for v in net.data.gaussians])} would be Gaussian, which {format} cannot hold;"
            " save the model as .json or .net, cut the measurements into intervals with --bins 4,"
            " or leave ids out with --ignore"
        )


def _states(texts: Sequence[str], gaussian: Sequence[str]) -> dict[str, Sequence[Label]]:
    declared: dict[str, Sequence[Label]] = {name: [] for name in gaussian}
    for text in texts:
        name, equals, listed = text.partition("=")
        if not equals or name in declared:
            raise InputError(f"--states takes NAME=A,B,... once for each variable, not {text!r}")
        labels = [label.strip() for label in listed.split(",")]
        declared[name] = intervals_in(labels) or labels
    return declared


def _edges(texts: Sequence[str]) -> list[list[str]]:
    for text in texts:
        if text.count(",") != 1:
            raise InputError(f"expected PARENT,CHILD, not {text!r}")
    return [text.split(",") for text in texts]
