"""Each method, with each question, on each kind of model: it is right, or it refuses as the manual says."""

import math
import re
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import CPT, BayesNet, Chain, FactorGraph, InputError, NoisyOr, infer
from sepset.engines.estimate import Estimate
from sepset.methods import all_methods
from sepset.methods.approximate import Approximate
from tests.data import ROOT
from tests.harness import Enumeration, scores_over

UNARY, PULL = np.random.default_rng(0).normal(size=(4, 2)), 0.4 * np.eye(2)
CAUSES = [CPT(v, [0.6, 0.4]) for v in range(2)]
MODELS = {
    "network": BayesNet([*CAUSES, CPT(2, [[0.7, 0.3], [0.4, 0.6]], [0]), CPT(3, [[0.8, 0.2], [0.4, 0.6]], [2])]),
    "noisy": BayesNet([*CAUSES, NoisyOr(2, {0: 0.3, 1: 0.2}, 0.3), NoisyOr(3, {0: 0.2, 1: 0.3}, 0.4)]),
    "factors": FactorGraph(FactorGraph.grid(UNARY.reshape(2, 2, 2), PULL).factors),
    "grid": FactorGraph.grid(UNARY.reshape(2, 2, 2), PULL),
    "parity": FactorGraph.parity([[1, 1, 1, 0], [0, 1, 1, 1]]),
    "chain": Chain(UNARY, PULL),
}
# Every factor of a code ties, so these two are far from the truth, and must give what their own theory does. Messages
# stay uniform, and Bethe's estimate counts the words. Mean field holds one word, here 1001.
ON_A_CODE = {"LoopyBP": [[0.5, 0.25, 0.5], [math.log(2), -math.log(2)]], "MeanField": [[1, 0, 1], [0, 0]]}
TABLE = (ROOT / "docs" / "reference.md").read_text("utf-8").split("## Methods and questions")[1]
ROWS = {
    name: [cell.strip() for cell in cells.split("|")] for name, cells in re.findall(r"\n\| `(\w+)` \|(.*)\|", TABLE)
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("name", ROWS)
def test_the_manuals_table(name, kind):
    model, method, evidence = MODELS[kind], getattr(sepset, name)(), {3: 1}
    truth, frame = Enumeration(model, evidence), pd.DataFrame({3: [1], 0: [None], 1: [None], 2: [None]})
    log_p, best, posterior = truth.log_z - Enumeration(model).log_z, truth.logs.max(), infer(model, evidence, method)
    questions = [
        [
            (lambda: posterior.marginal(0)[1], truth.marginal(0)[1]),
            (lambda: posterior.marginal(0, 1)[1, 1], truth.marginal(0, 1)[1, 1]),
            (lambda: sepset.predict_proba(model, frame, [0], method)["0=1"][0], truth.marginal(0)[1]),
        ],
        [(lambda: posterior.log_z, truth.log_z), (lambda: sepset.score_samples(model, frame, method)[0], log_p)],
        [(lambda: (posterior.sample(3000, seed=0)[0] == 1).mean(), truth.marginal(0)[1])],
        [
            (lambda: posterior.most_probable().log_score, best),
            (lambda: truth.logs[tuple(sepset.impute(model, frame, method).sort_index(axis=1).iloc[0])], best),
        ],
        [(lambda: posterior.most_probable([0]).log_score, scores_over(truth, [0]).max())],
        [(lambda: posterior.top_k(2)[1].log_score, np.sort(truth.logs, axis=None)[-2])],
    ]
    qualifies = name != "GraphCut" or kind not in ("noisy", "parity")
    if kind == "parity" and name in ON_A_CODE:
        assert posterior.info.accuracy == "error unknown"
        for i, values in enumerate(ON_A_CODE[name]):
            questions[i] = [(ask, value) for (ask, _), value in zip(questions[i], values, strict=True)]
    for cell, asked in zip(ROWS[name], questions, strict=True):
        for ask, expected in asked:
            if cell and qualifies:
                assert ask() == pytest.approx(expected, abs=0.05)
            else:
                with pytest.raises(InputError, match=r"use (Exact|ImportanceSampling)"):
                    ask()


QUESTIONS = [
    lambda posterior: posterior.marginals(),
    lambda posterior: posterior.log_z,
    lambda posterior: posterior.sample(5, seed=0),
    lambda posterior: posterior.most_probable(),
    lambda posterior: posterior.most_probable([0]),
    lambda posterior: posterior.top_k(2),
]


@pytest.mark.parametrize("kind", all_methods().values())
def test_the_manual_says_which_questions_each_method_answers(kind):
    row = re.search(rf"^\| `{kind.__name__}` \|(.*)\|$", (ROOT / "docs" / "reference.md").read_text("utf-8"), re.M)
    model = sepset.FactorGraph.grid(np.zeros((2, 2, 2)), 0.3 * np.eye(2))
    assert getattr(sepset, kind.__name__) is kind
    for cell, ask in zip(row[1].split("|"), QUESTIONS, strict=True):
        with nullcontext() if cell.strip() else pytest.raises(sepset.InputError, match=kind.answers):
            ask(sepset.infer(model, {3: 1}, kind()))


def test_a_new_method_needs_only_its_estimate():
    @dataclass(frozen=True)
    class Uniform(Approximate):
        answers = "probabilities"

        def _estimate(self, model, evidence, asked):
            return Estimate(np.repeat(1 / model.cards, model.cards), math.nan)

    net = sepset.example("asia")
    posterior = sepset.infer(net, {"dysp": "yes"}, Uniform())
    assert posterior.marginal("lung", "tub")["yes", "no"] == 0.25 and posterior.info.accuracy == "error unknown"
    assert sepset.predict_proba(net, np.full((1, 8), -1), "lung", Uniform()).tolist() == [[0.5, 0.5]]
    with pytest.raises(sepset.InputError, match="Uniform gives probabilities only"):
        posterior.most_probable()


def test_an_exact_log_z_outlasts_a_later_estimate():
    @dataclass(frozen=True)
    class ExactForLittle(Approximate):
        def _estimate(self, model, evidence, asked):
            if asked == []:
                return sepset.Exact().marginals(model, evidence, asked)
            return Estimate(np.repeat(1 / model.cards, model.cards), -7.0)

    posterior = sepset.infer(sepset.example("asia"), {"smoke": "yes"}, ExactForLittle())
    assert posterior.log_z == pytest.approx(math.log(0.5))
    assert not posterior.marginals().exact and posterior.log_z == pytest.approx(math.log(0.5))


def test_anytime_never_refuses_a_chain_for_its_own_limits():
    posterior = sepset.infer(sepset.Chain(np.zeros((3000, 20)), np.eye(20)), method=sepset.Anytime(1, max_memory="1MB"))
    assert len(posterior.top_k(2)) == 2 and posterior.sample(seed=0).shape == (1, 3000) and posterior.info.exact
