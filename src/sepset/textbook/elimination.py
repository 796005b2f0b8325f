"""Enumeration, and variable elimination."""

from __future__ import annotations

from itertools import combinations
from typing import Any

from sepset.methods.exact import Exact
from sepset.query.plans import plan
from sepset.textbook.recorder import Recorder, listed, names_of
from sepset.textbook.steps import Table
from sepset.typing import Label


def _likelihoods(recorder: Recorder) -> list[Table]:
    """The evidence that stays a table: what is soft, and what is on the target."""
    return [table for v, table in recorder.findings.items() if v not in recorder.observed or v == recorder.target]


def _restricted(recorder: Recorder, table: Table) -> Table:
    """The rows that agree with the evidence."""
    seen = {v: recorder.observed[v] for v in table.factor.variables if v in recorder.observed and v != recorder.target}
    shown = listed(f"{v}={label}" for v, label in seen.items())
    return Table(f"{table.name}[{shown}]", table.factor.restrict(seen)) if seen else table


def enumeration_counts(recorder: Recorder) -> tuple[int, int]:
    """The multiplications and additions, which are known without doing them."""
    variables = recorder.model.variables
    n_tables = len(recorder.factors) + len(_likelihoods(recorder))
    kept = [v for v in variables if v == recorder.target]
    agreeing = recorder.rows_of(v for v in variables if v not in recorder.observed or v in kept)
    return max(n_tables - 1, 0) * recorder.rows_of(variables), agreeing - recorder.rows_of(kept)


def enumeration(recorder: Recorder) -> Any:
    variables, tables = recorder.model.variables, recorder.factors + _likelihoods(recorder)
    joint = Table(f"ψ({listed(variables)})", recorder.product(tables, variables))
    recorder.write(
        "product",
        "Fill the whole table",
        f"{joint.name} = {names_of(tables)}",
        "model",
        tables,
        [joint],
        focus=variables,
    )

    agreeing = _restricted(recorder, joint)
    kept = [v for v in variables if v == recorder.target]
    total = Table(f"τ({listed(kept)})", recorder.marginal(agreeing.factor, kept))
    summed = tuple(v for v in agreeing.factor.variables if v not in kept)
    formula = f"{total.name} = Σ_{{{listed(summed)}}} {agreeing.name}"
    recorder.write(
        "sum", "Add the rows that agree with the evidence", formula, "model", [agreeing], [total], focus=summed
    )
    return recorder.conclude(total, "model")


def moral_neighbours(recorder: Recorder) -> dict[Label, set[Label]]:
    """The variables that share a factor with each."""
    neighbours = {v: set[Label]() for v in recorder.model.variables}
    for table in recorder.factors:
        for v in table.factor.variables:
            neighbours[v] |= set(table.factor.variables) - {v}
    return neighbours


def fill_in(
    neighbours: dict[Label, set[Label]], variable: Label, recorder: Recorder
) -> tuple[tuple[Label, Label], ...]:
    """Removes a variable from a graph, and links its neighbours. Returns the new edges."""
    around = recorder.in_order(neighbours.pop(variable))
    added = tuple((a, b) for a, b in combinations(around, 2) if b not in neighbours[a])
    for v in around:
        neighbours[v] = (neighbours[v] | set(around)) - {v, variable}
    return added


def elimination(recorder: Recorder, order: Any) -> Any:
    tables = [_restricted(recorder, table) for table in recorder.factors] + _likelihoods(recorder)
    fixed = [v for v in recorder.model.variables if v in recorder.observed or v == recorder.target]
    order = plan(recorder.graph, fixed, Exact(order=order)).order
    formula = f"Σ_{{{listed(order)}}} {names_of(tables)}" if order else names_of(tables)
    note = "Observed variables are fixed, which leaves only their rows. " * bool(recorder.observed)
    note += f"The order of elimination is {listed(order)}." * bool(order)
    recorder.write(
        "start", "The sum to work out", formula, "model", (), tables, note=note, focus=tuple(recorder.observed)
    )

    gone = set(recorder.observed) - {recorder.target}
    neighbours = {v: around - gone for v, around in moral_neighbours(recorder).items() if v not in gone}
    for number, variable in enumerate(order, 1):
        bucket = [table for table in tables if variable in table.factor.variables]
        product = recorder.product(bucket, [variable])
        rest = [v for v in product.variables if v != variable]
        message = Table(f"τ{number}({listed(rest)})", recorder.marginal(product, rest))
        tables = [table for table in tables if variable not in table.factor.variables] + [message]
        recorder.write(
            "eliminate",
            f"Eliminate {variable}",
            f"{message.name} = Σ_{{{variable}}} {names_of(bucket)}",
            "moral",
            bucket,
            [message],
            variable=variable,
            clique=product.variables,
            focus=product.variables,
            fill_edges=fill_in(neighbours, variable, recorder),
        )

    kept = [v for v in fixed if v == recorder.target]
    if len(tables) != 1 or list(tables[0].factor.variables) != kept:
        total = Table(f"τ({listed(kept)})", recorder.product(tables, kept))
        recorder.write(
            "product",
            "Multiply what is left",
            f"{total.name} = {names_of(tables)}",
            "moral",
            tables,
            [total],
            focus=tuple(kept),
        )
        tables = [total]
    return recorder.conclude(tables[0], "moral")
