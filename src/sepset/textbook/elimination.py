"""Enumeration, and variable elimination."""

from __future__ import annotations

from itertools import combinations
from typing import Any

from sepset.model.labels import Label
from sepset.query.methods import Exact
from sepset.query.plans import plan
from sepset.textbook.blackboard import Blackboard, listed, names_of
from sepset.textbook.steps import Table


def _likelihoods(board: Blackboard) -> list[Table]:
    """The evidence that stays a table: what is soft, and what is on the target."""
    return [table for v, table in board.findings.items() if v not in board.observed or v == board.target]


def _restricted(board: Blackboard, table: Table) -> Table:
    """The rows that agree with the evidence."""
    seen = {v: board.observed[v] for v in table.factor.variables if v in board.observed and v != board.target}
    shown = listed(f"{v}={label}" for v, label in seen.items())
    return Table(f"{table.name}[{shown}]", table.factor.restrict(seen)) if seen else table


def enumeration_counts(board: Blackboard) -> tuple[int, int]:
    """The multiplications and additions, which are known without doing them."""
    variables = board.model.variables
    n_tables = len(board.factors) + len(_likelihoods(board))
    kept = [v for v in variables if v == board.target]
    agreeing = board.rows_of(v for v in variables if v not in board.observed or v in kept)
    return max(n_tables - 1, 0) * board.rows_of(variables), agreeing - board.rows_of(kept)


def enumeration(board: Blackboard) -> Any:
    variables, tables = board.model.variables, board.factors + _likelihoods(board)
    joint = Table(f"ψ({listed(variables)})", board.product(tables, variables))
    board.write(
        "product",
        "Fill the whole table",
        f"{joint.name} = {names_of(tables)}",
        "model",
        tables,
        [joint],
        focus=variables,
    )

    agreeing = _restricted(board, joint)
    kept = [v for v in variables if v == board.target]
    total = Table(f"τ({listed(kept)})", board.marginal(agreeing.factor, kept))
    summed = tuple(v for v in agreeing.factor.variables if v not in kept)
    formula = f"{total.name} = Σ_{{{listed(summed)}}} {agreeing.name}"
    board.write("sum", "Add the rows that agree with the evidence", formula, "model", [agreeing], [total], focus=summed)
    return board.conclude(total, "model")


def fill_in(neighbours: dict[Label, set[Label]], variable: Label, board: Blackboard) -> tuple[tuple[Label, Label], ...]:
    """Removes a variable from a graph, and links its neighbours. Returns the new edges."""
    around = board.in_order(neighbours.pop(variable))
    added = tuple((a, b) for a, b in combinations(around, 2) if b not in neighbours[a])
    for v in around:
        neighbours[v] = (neighbours[v] | set(around)) - {v, variable}
    return added


def elimination(board: Blackboard, order: Any) -> Any:
    tables = [_restricted(board, table) for table in board.factors] + _likelihoods(board)
    fixed = [v for v in board.model.variables if v in board.observed or v == board.target]
    order = plan(board.graph, fixed, Exact(order=order)).order
    formula = f"Σ_{{{listed(order)}}} {names_of(tables)}" if order else names_of(tables)
    note = "Observed variables are fixed, which leaves only their rows. " * bool(board.observed)
    note += f"The order of elimination is {listed(order)}." * bool(order)
    board.write("start", "The sum to work out", formula, "model", (), tables, note=note, focus=tuple(board.observed))

    moral = board.graph.to_networkx("moral")
    gone = set(board.observed) - {board.target}
    neighbours = {v: set(moral[v]) - gone for v in moral if v not in gone}
    for number, variable in enumerate(order, 1):
        bucket = [table for table in tables if variable in table.factor.variables]
        product = board.product(bucket, [variable])
        rest = [v for v in product.variables if v != variable]
        message = Table(f"τ{number}({listed(rest)})", board.marginal(product, rest))
        tables = [table for table in tables if variable not in table.factor.variables] + [message]
        board.write(
            "eliminate",
            f"Eliminate {variable}",
            f"{message.name} = Σ_{{{variable}}} {names_of(bucket)}",
            "moral",
            bucket,
            [message],
            variable=variable,
            clique=product.variables,
            focus=product.variables,
            fill_edges=fill_in(neighbours, variable, board),
        )

    kept = [v for v in fixed if v == board.target]
    if len(tables) != 1 or list(tables[0].factor.variables) != kept:
        total = Table(f"τ({listed(kept)})", board.product(tables, kept))
        board.write(
            "product",
            "Multiply what is left",
            f"{total.name} = {names_of(tables)}",
            "moral",
            tables,
            [total],
            focus=tuple(kept),
        )
        tables = [total]
    return board.conclude(tables[0], "moral")
