"""A simplified problem as a plain model of log tables, for the engines that search, bound or sample."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem.build import Problem, ProblemBuilder
from sepset.engines.exact.problem.simplify import simplify
from sepset.model.arrays import Floats, Ints, log_of, starts
from sepset.model.evidence import Evidence
from sepset.model.packed import LOG, Hypergraph, Packed
from sepset.planning.greedy import whole_order


class Reduced:
    """`logs` has the factors, end to end. The indicators lead back to the states of the `asked` variables."""

    def __init__(self, problem: Problem, asked: Ints, first_state: Ints) -> None:
        packed, n_plain = problem.packed, len(problem.factors) - problem.n_indicators
        whole = packed.graph
        end = packed.at[n_plain] if problem.n_indicators else len(packed.values)
        graph = Hypergraph(whole.cards, whole.start[: n_plain + 1], whole.variables[: whole.start[n_plain]])
        values = packed.values[:end].copy()
        linear = np.repeat(packed.kinds[:n_plain] != LOG, graph.table_sizes())
        values[linear] = log_of(values[linear])
        self.logs = Packed(graph, np.full(n_plain, LOG), packed.at[:n_plain], values)
        self.asked, self.first_state = asked, starts(graph.cards)
        self.summed = (graph.cards > 1) & ~problem.in_indicators()
        self._places = packed.values[end:].astype(np.int32)
        self._indicator_at = packed.at[n_plain:] - end
        # An indicator over no variable has one entry. So has the variable that it asked about, which can stand in.
        self._leaders = asked.copy()
        self._leaders[np.diff(whole.start[n_plain:]) > 0] = whole.variables[whole.start[n_plain] :]
        self._model_first_state = first_state

    @cached_property
    def ordering(self) -> tuple[Ints, float]:
        """An elimination order, and the entries in its cliques."""
        graph = self.logs.graph
        return whole_order(graph, np.zeros(len(graph.cards), np.int64), 2.0**200, most_work=5e6)

    def states_of(self, states: Any) -> Any:
        """The asked variables' own states. Variables are the last axis."""
        return self._places[self._indicator_at + states[..., self._leaders]]

    def marginals_of(self, marginals: Floats) -> Floats:
        """The marginals with an entry for every state of the model. Variables that were not asked about get zeros."""
        sizes = self.logs.graph.cards[self._leaders]
        answer = np.zeros(self._model_first_state[-1])
        entries = np.arange(len(self._places)) + np.repeat(self.first_state[self._leaders] - self._indicator_at, sizes)
        found = np.where(np.repeat(sizes, sizes) > 1, marginals[entries], 1.0)
        answer[np.repeat(self._model_first_state[self.asked], sizes) + self._places] = found
        return answer


def reduced_model(builder: ProblemBuilder, evidence: Evidence, asked: Ints, limits: Limits) -> Reduced | None:
    """The model with the evidence simplified away, or None if that shows that nothing is possible."""
    built = builder.build(evidence, asked)
    builder.checked_entries(built, limits)
    problem = simplify(built)
    return problem and Reduced(problem, asked, builder.first_state)
