"""Minimum cuts, and alpha-expansion."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np

from sepset.engines.estimate import Best
from sepset.errors import InputError
from sepset.methods.base import MPE, Asked, Method
from sepset.methods.fields import THREADS
from sepset.model.data import ModelData
from sepset.model.evidence import Evidence
from sepset.model.pairwise import as_pairwise
from sepset.options import thread_count


@dataclass(frozen=True, kw_only=True)
class GraphCut(Method, name="graph-cut"):
    """The most probable explanation of a pairwise model, by minimum cuts.

    It is exact for two states, if every factor is submodular. With more states every factor must be a metric, and
    alpha-expansion gives an assignment that no move of any variables to one state improves.

    Parameters
    ----------
    threads : int, optional
        By default, every core that the process may use.

    Raises
    ------
    InputError
        If an option is not valid. A question raises it too, if a factor is not of that form.

    Examples
    --------
    >>> import numpy as np
    >>> import sepset
    >>> noisy = np.eye(2)[[[0, 0, 0], [0, 1, 0], [0, 0, 0]]]
    >>> field = sepset.FactorGraph.grid(noisy, np.eye(2))
    >>> sepset.infer(field, method=sepset.GraphCut()).most_probable().to_numpy()
    array([0, 0, 0, 0, 0, 0, 0, 0, 0])
    """

    threads: int | None = field(default=None, metadata=THREADS)

    answers = MPE

    def best(self, model: ModelData, evidence: Evidence, asked: Asked, count: int) -> list[Best]:
        from sepset.engines.cuts.moves import first_unfit, solve

        if asked is not None or count > 1:
            return super().best(model, evidence, asked, count)

        def refuse(factor: int, fault: str) -> InputError:
            names = [model.variables[v] for v in model.packed.graph.scope(factor)]
            return InputError(f"GraphCut cannot take factor {factor} over {names}, which {fault}; use Exact or Anytime")

        pairwise, factors, constant = model.pairwise, None, 0.0
        if pairwise is None:
            if len(wide := np.flatnonzero(np.diff(model.packed.graph.start) > 2)):
                raise refuse(int(wide[0]), "has more than two variables")
            pairwise, factors, constant = as_pairwise(model.tabulated())
        pairwise = pairwise._replace(unary=pairwise.with_evidence({}, evidence.soft))
        n, k = pairwise.unary.shape
        fixed, free = np.zeros(n, np.int64), np.ones(n, np.bool_)
        fixed[list(evidence.hard)] = list(evidence.hard.values())
        free[list(evidence.hard)] = False
        if (edge := first_unfit(pairwise, free)) is not None:
            fault = (
                "is not submodular: it favours unequal states"
                if k == 2
                else "is not a metric, as alpha-expansion needs"
            )
            raise refuse(n + edge if factors is None else int(factors[edge]), fault)
        states, score, bound, moves = solve(pairwise, fixed, free, thread_count(self.threads))
        if bound + constant == -math.inf:
            return []
        if score == -math.inf:
            raise InputError("alpha-expansion found no assignment of positive weight; use Exact or Anytime")
        return [Best(score + constant, states, bound + constant, bound == score, iterations=moves)]
