"""The textbook algorithms on the Factor algebra, recorded step by step. They are the fast engines' slow twins."""

from __future__ import annotations

from collections.abc import Iterable

from sepset.errors import InputError
from sepset.methods.loopy_bp import LoopyBP
from sepset.model.base import Model
from sepset.options import check_choice
from sepset.query.posterior import infer
from sepset.textbook.elimination import elimination, enumeration, enumeration_counts
from sepset.textbook.junction import hugin, shafer_shenoy
from sepset.textbook.messages import TOLERANCE, FactorMessages
from sepset.textbook.recorder import Recorder
from sepset.textbook.steps import Trace
from sepset.typing import Findings, Label

ALGORITHMS = ("enumeration", "elimination", "sum-product", "max-product", "hugin", "shafer-shenoy")


def trace(
    model: Model,
    evidence: Findings | None = None,
    algorithm: str = "elimination",
    target: Label | None = None,
    order: str | Iterable[Label] | None = None,
    *,
    damping: float = 0.0,
    max_iter: int = 50,
) -> Trace:
    """Run a textbook algorithm, and keep every step.

    Parameters
    ----------
    model : Model
        A BayesNet, a FactorGraph or a Chain.
    evidence : mapping, optional
        From each observed variable to its label, or to a `Likelihood`. None and NaN mean unobserved.
    algorithm : str, default "elimination"
        One of "enumeration", "elimination", "sum-product", "max-product", "hugin" and "shafer-shenoy".
    target : str or int, optional
        The variable to ask about. By default the question is the probability of the evidence.
    order : str or list, optional
        For elimination and the junction tree, as in `Exact`: variables to eliminate first, or a heuristic.
    damping : float, default 0
        For sum-product and max-product on a graph with loops: the weight of the old message.
    max_iter : int, default 50
        The most rounds of those two.

    Returns
    -------
    Trace
        Print it, or step through it in a page.

    Raises
    ------
    InputError
        If an option does not belong to the algorithm.
    TooExpensive
        If the trace would be too large to read.

    Examples
    --------
    >>> import sepset
    >>> sepset.trace(sepset.example("sprinkler"), {"W": "T"}, target="R").result
    P(R) = {'T': 0.660159, 'F': 0.339841}
    """
    check_choice(algorithm, "algorithm", ALGORITHMS)
    if order is not None and algorithm in ("enumeration", "sum-product", "max-product"):
        raise InputError(f"{algorithm} takes no order; elimination, hugin and shafer-shenoy do")
    if (damping, max_iter) != (0, 50) and not algorithm.endswith("product"):
        raise InputError(f"{algorithm} takes neither damping nor max_iter; sum-product and max-product do")
    rounds = LoopyBP(damping=damping, max_iter=max_iter, tol=TOLERANCE)
    posterior = infer(model, evidence)
    model.data.require_discrete("a trace", "use infer for the answer without the steps")
    recorder = Recorder(posterior, target)
    if algorithm.endswith("product"):
        result = FactorMessages(recorder, maximising=algorithm == "max-product").run(rounds)
    elif algorithm == "enumeration":
        result = enumeration(recorder)
    else:
        result = {"elimination": elimination, "hugin": hugin, "shafer-shenoy": shafer_shenoy}[algorithm](
            recorder, order
        )
    steps, by_enumeration = tuple(recorder.steps), sum(enumeration_counts(recorder))
    return Trace(model, posterior.evidence, algorithm, recorder.target, steps, result, recorder.exact, by_enumeration)
