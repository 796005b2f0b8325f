"""The question, and Factor arithmetic that counts its operations and writes down steps."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from sepset.engines.estimate import Accuracy
from sepset.errors import TooExpensive
from sepset.model.bayesnet import BayesNet
from sepset.model.factor import Factor
from sepset.model.factorgraph import graph_of
from sepset.query.posterior import Posterior, infer, inference_of
from sepset.query.results import Distribution
from sepset.textbook.steps import Step, Table
from sepset.typing import Label

MOST_NODES, MOST_ROWS, MOST_ENTRIES = 400, 20_000, 500_000


def listed(names: Iterable[Any]) -> str:
    return ", ".join(map(str, names))


def names_of(tables: Iterable[Table]) -> str:
    return " · ".join(table.name for table in tables) or "1"


def factor_name(index: int) -> str:
    return f"f{index + 1}"


def size_of(factor: Factor) -> int:
    return math.prod(map(len, factor.states.values()))


def _too_large(what: str, count: int, unit: str, limit: int) -> TooExpensive:
    size = f"{count:,}" if count < 10**12 else f"about 10^{len(str(count)) - 1}"
    return TooExpensive(
        f"this trace is too large to read: {what} {size} {unit}, and the limit is {limit:,}."
        " infer() (sepset query) gives the answer without the steps."
    )


class Recorder:
    def __init__(self, posterior: Posterior, target: Any) -> None:
        self.posterior, self.model, self.evidence = posterior, posterior.model, posterior.evidence
        model, whole = self.model, self.model.data.packed.graph
        self.target: Label | None = None if target is None else model.variables[model.data.names.variable(target)]
        if (count := len(whole.cards) + len(whole.start) - 1) > MOST_NODES:
            raise _too_large("the model has", count, "variables and factors", MOST_NODES)
        for scope in model.data.scopes():
            self.check_rows(scope)
        self.graph = graph_of(model.data.names, model.data.states, model.data.tabulated())
        self.factors = [Table(self._name_of(i, factor), factor) for i, factor in enumerate(self.graph.factors)]
        hard, soft = inference_of(posterior).evidence[:2]
        self.observed = {model.variables[v]: model.data.states[v].labels[state] for v, state in sorted(hard.items())}
        # The evidence as tables: a 1 at the state observed, or a likelihood's weights.
        self.findings: dict[Label, Table] = {}
        for v, weights in sorted([*soft.items(), *((v, np.arange(whole.cards[v]) == s) for v, s in hard.items())]):
            self.findings[model.variables[v]] = Table(
                f"e({model.variables[v]})", self.factor([model.variables[v]], weights)
            )
        self.steps: list[Step] = []
        self.exact = True
        self._multiplications = self._additions = self._entries = 0

    def _name_of(self, index: int, factor: Factor) -> str:
        if not isinstance(self.model, BayesNet):
            return f"{factor_name(index)}({listed(factor.variables)})"
        *parents, child = factor.variables
        return f"P({child}{' | ' * bool(parents)}{listed(parents)})"

    def rows_of(self, variables: Iterable[Label]) -> int:
        return math.prod(len(self.model.states[v]) for v in variables)

    def check_rows(self, variables: Iterable[Label]) -> None:
        if (rows := self.rows_of(variables)) > MOST_ROWS:
            raise _too_large("one table would have", rows, "rows", MOST_ROWS)

    def in_order(self, variables: Iterable[Label]) -> tuple[Label, ...]:
        return tuple(sorted(set(variables), key=self.model.data.names.exact.__getitem__))

    def factor(self, variables: Sequence[Label], table: Any = 1.0) -> Factor:
        self.check_rows(variables)
        states = [self.model.data.states[self.model.data.names.exact[v]] for v in variables]
        shape = [len(each) for each in states]
        return Factor._of(variables, states, shape, np.broadcast_to(np.asarray(table, float), math.prod(shape)), False)

    def product(self, tables: Sequence[Table], over: Iterable[Label] = ()) -> Factor:
        """Multiplies tables, at n - 1 multiplications for n entries. `over` adds variables that none need have."""
        ones = self.factor(self.in_order([*over, *(v for table in tables for v in table.factor.variables)]))
        self._multiplications += max(len(tables) - 1, 0) * size_of(ones)
        return reduce(Factor.product, (table.factor for table in tables), ones)

    def quotient(self, numerator: Factor, denominator: Factor) -> Factor:
        self._multiplications += size_of(numerator)
        return numerator / denominator

    def marginal(self, factor: Factor, kept: Iterable[Label], maximising: bool = False) -> Factor:
        """Sums or maximises out all but the kept variables. Adding n terms counts as n - 1 additions."""
        kept = set(kept)
        others = [v for v in factor.variables if v not in kept]
        result = factor.max_out(others) if maximising else factor.sum_out(others)
        self._additions += size_of(factor) - size_of(result)
        return result

    def write(
        self,
        kind: str,
        title: str,
        formula: str,
        view: str,
        inputs: Iterable[Table] = (),
        outputs: Iterable[Table] = (),
        **more: Any,
    ) -> None:
        """Records a step, with the operations since the last."""
        step = Step(
            kind, title, formula, view, tuple(inputs), tuple(outputs), self._multiplications, self._additions, **more
        )
        self._multiplications = self._additions = 0
        self._entries += sum(size_of(table.factor) for table in (*step.inputs, *step.outputs))
        if self._entries > MOST_ENTRIES:
            raise _too_large("its tables have at least", self._entries, "rows in all", MOST_ENTRIES)
        self.steps.append(step)

    def normalised(self, factor: Factor) -> Factor:
        if factor.max_out(factor.variables).log_table == -math.inf:
            raise inference_of(self.posterior).impossible()
        return factor.normalize()

    def distribution(self, belief: Factor, kind: type[Distribution] = Distribution) -> Distribution:
        states = [belief._states_at(0)]
        return kind(belief.variables, states, self.normalised(belief).table.ravel(), Accuracy.of(self.exact))

    def conclude(self, total: Table, view: str, note: str = "") -> Distribution | float:
        """Writes the last step, from the weight of the evidence: for each state of the target, if there is one."""
        given, equals = " | e" * bool(self.evidence), "=" if self.exact else "≈"
        if self.target is not None:
            result = self.distribution(total.factor)
            answer = Table(f"P({self.target}{given})", total.factor.normalize())
            formula = f"{answer.name} {equals} {total.name} / Σ_{{{self.target}}} {total.name}"
            self.write(
                "result",
                "Normalise",
                formula,
                view,
                [total],
                [answer],
                note=note,
                focus=(self.target,),
                beliefs={self.target: result},
            )
            return result
        log_p = float(total.factor.log_table)
        formula = f"P(e) {equals} {total.name}"
        if not isinstance(self.model, BayesNet) and log_p > -math.inf:
            log_z = infer(self.model).log_z if self.evidence else log_p
            log_p -= log_z
            formula = f"{formula} / Z"
            note = f"{note} Z is the same sum with no evidence: log Z = {log_z:.6g}.".lstrip()
        answer = Table("P(e)", Factor([], log_table=log_p))
        self.write("result", "The probability of the evidence", formula, view, [total], [answer], note=note)
        return math.exp(log_p) if log_p < 709 else math.inf
