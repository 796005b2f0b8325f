"""A small model of every kind, and the things that are mistaken for models."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import networkx as nx
import numpy as np
import pandas as pd

import sepset
from sepset import CPT, BayesNet, Decision, Deterministic, DynamicNet, FactorGraph, Gaussian, Lag, NoisyOr, Utility

YES_NO = ["yes", "no"]
LINK = [[0.9, 0.1], [0.3, 0.7]]


@dataclass
class Kind:
    """`given` is what a user passes. `target` is asked about once `seen` has `value`, and `middle` lies between."""

    given: object
    target: object = "a"
    middle: object = "b"
    seen: object = "c"
    value: object = "yes"
    by_hand: tuple = field(default=())  # The target's answer, where enumeration cannot give it.
    stand_in: object = None  # A model that answers queries, and has the same variables, where `given` is none.

    @property
    def model(self):
        return self.stand_in or self.given

    @property
    def evidence(self):
        return {self.seen: self.value}

    @property
    def state(self):
        """The target's first state, or for a Gaussian its mean."""
        return (self.model.states[self.target] or ["mean"])[0]

    @cached_property
    def exact(self):
        return sepset.infer(self.model, self.evidence)

    @cached_property
    def answer(self):
        return numbers(self.exact.marginal(self.target))

    @cached_property
    def rows(self):
        if isinstance(self.given, DynamicNet):
            return sepset.simulate(self.given, 250, seed=0)[list(self.given.variables)].reset_index(drop=True)
        return sepset.infer(self.model).sample(250, seed=0)

    @property
    def case(self):
        """The evidence as a table of one row."""
        return pd.DataFrame({self.seen: [self.value]})


def numbers(marginal):
    return [marginal.mean, marginal.sd] if isinstance(marginal, sepset.Density) else list(np.asarray(marginal).ravel())


def _links(a="a", b="b", c="c"):
    return [CPT(a, [0.35, 0.65]), CPT(b, LINK, a), CPT(c, [[0.8, 0.2], [0.25, 0.75]], b)]


def _diagram(recall):
    acts = [Decision("test"), Decision("treat", ["c", "test"] if recall else ["c"])]
    gains = [Utility("fee", [-1, 0], "test"), Utility("gain", [[10, -2], [-9, 0]], ["treat", "a"])]
    diagram = sepset.InfluenceDiagram([*_links(), *acts, *gains], YES_NO, recall=recall)
    return Kind(diagram, stand_in=PLAIN)


def _dynamic(first, later, static=(), states=YES_NO, **fields):
    return Kind(DynamicNet(first, later, states, static), stand_in=BayesNet(first, states), **fields)


PLAIN = BayesNet(_links(), YES_NO)
_noisy = [CPT("a", [0.35, 0.65]), NoisyOr("b", {"a": 0.8}, leak=0.2), Deterministic("c", lambda b: b, "b")]
_cut = {name: sepset.Intervals([0, 10, math.inf]) for name in "abc"}
_noted = (
    PLAIN.annotate("a", title="The cause", role="fault", state_titles={"yes": "broken"}, text="Why.", position=(9, 9))
    .annotate("b", role="observation", cost=3, unit="m")
    .annotate("c", title="The sign", role="observation", state_titles={"yes": "lit"})
)
_sums = [Gaussian("a", 1, 2), Gaussian("b", 0, 1, {"a": 1}), Gaussian("c", 0, 2, {"b": 1})]
_of_sums = {"value": 4.0, "by_hand": (1 + 3 * 4 / 9, math.sqrt(4 - 16 / 9))}
_switched = [CPT("a", [0.5, 0.5]), Gaussian("b", [2, 0], 1, parents="a"), Gaussian("c", 0, 1, {"b": 1})]
_on = 1 / (1 + math.exp(-1))  # Given c = 2, the means 2 and 0 have this share and the rest.
_mixed = BayesNet(_switched, {"a": YES_NO})
_unary = np.log([[0.3, 0.7], [0.5, 0.6], [0.8, 0.3], [0.4, 0.5]])
_agree = np.log([[2.0, 1.0], [1.0, 3.0]])
_by_number = {"target": 0, "middle": 1, "seen": 2, "value": 1}
_persists = [CPT("a", LINK, Lag("a", 1))]
_plain = Kind(PLAIN)

MODELS = {
    "plain": _plain,
    "noisy": Kind(BayesNet(_noisy, YES_NO)),
    "intervals": Kind(BayesNet(_links(), _cut), value=4.5),
    "notes": Kind(_noted, value="lit"),
    "labels": Kind(BayesNet(_links(7, 0, 1), {7: [True, False], 0: [5, 3], 1: [1, 0]}), 7, 0, 1, 0),
    "gaussian": Kind(BayesNet(_sums), **_of_sums),
    "mixed": Kind(_mixed, value=2.0, by_hand=(_on, 1 - _on)),
    "mixture": Kind(_mixed, "b", "a", value=2.0, by_hand=(1 + _on, math.sqrt(0.5 + _on * (1 - _on)))),
    "factors": Kind(PLAIN.to_factor_graph()),
    "grid": Kind(FactorGraph.grid(_unary[None], _agree, (np.array([[1, 0.5, 2]]), np.ones((0, 4)))), **_by_number),
    "parity": Kind(FactorGraph.parity([[1, 1, 0, 0], [0, 1, 1, 1]]), **_by_number),
    "chain": Kind(sepset.Chain(_unary, _agree), **_by_number),
    "diagram": _diagram(True),
    "forgetful": _diagram(False),
    "dynamic": _dynamic(_links(), _persists),
    "kalman": _dynamic(_sums, [Gaussian("a", 0, 1, {Lag("a", 1): 0.5})], states=None, **_of_sums),
    "static": _dynamic(_links(), [CPT("b", [LINK, LINK[::-1]], ["a", Lag("b", 1)])], ["a"]),
}
MISTAKES = {
    name: replace(_plain, given=given, stand_in=PLAIN)
    for name, given in {
        "Fit": sepset.fit(_plain.rows, PLAIN),
        "Posterior": sepset.infer(PLAIN, {"c": "yes"}),
        "Strategy": sepset.decide(MODELS["diagram"].given),
        "HMM": sepset.HMM.from_tables([0.5, 0.5], LINK, LINK),
        "graph": nx.DiGraph([("a", "b"), ("b", "c")]),
        "path": "net.bif",
    }.items()
}
KINDS = MODELS | MISTAKES
