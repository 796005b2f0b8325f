"""The textbook algorithms on the Factor algebra, recorded step by step. They are the fast engines' slow twins."""

from __future__ import annotations

from typing import Any

from sepset.errors import InputError
from sepset.model.base import Model
from sepset.query.methods import LoopyBP
from sepset.query.options import check_choice
from sepset.query.posterior import infer
from sepset.textbook.blackboard import Blackboard
from sepset.textbook.elimination import elimination, enumeration, enumeration_counts
from sepset.textbook.junction import hugin, shafer_shenoy
from sepset.textbook.messages import FactorMessages
from sepset.textbook.steps import Trace

ALGORITHMS = ("enumeration", "elimination", "sum-product", "max-product", "hugin", "shafer-shenoy")


def trace(
    model: Model,
    evidence: Any = None,
    algorithm: str = "elimination",
    target: Any = None,
    order: Any = None,
    *,
    damping: float = 0.0,
    max_iter: int = 50,
) -> Trace:
    """Runs a textbook algorithm, and keeps every step.

    order: for elimination and the junction tree, as in `Exact`: variables to eliminate first, or a heuristic.
    damping, max_iter: for sum-product and max-product on a graph with loops.
    """
    check_choice(algorithm, "algorithm", ALGORITHMS)
    if order is not None and algorithm in ("enumeration", "sum-product", "max-product"):
        raise InputError(f"{algorithm} takes no order; elimination, hugin and shafer-shenoy do")
    if (damping, max_iter) != (0, 50) and not algorithm.endswith("product"):
        raise InputError(f"{algorithm} takes neither damping nor max_iter; sum-product and max-product do")
    rounds = LoopyBP(damping=damping, max_iter=max_iter, tol=1e-6)
    posterior = infer(model, evidence)
    board = Blackboard(posterior, target)
    if algorithm.endswith("product"):
        result = FactorMessages(board, maximising=algorithm == "max-product").run(rounds)
    elif algorithm == "enumeration":
        result = enumeration(board)
    else:
        result = {"elimination": elimination, "hugin": hugin, "shafer-shenoy": shafer_shenoy}[algorithm](board, order)
    steps, by_enumeration = tuple(board.steps), sum(enumeration_counts(board))
    return Trace(model, posterior.evidence, algorithm, board.target, steps, result, board.exact, by_enumeration)
