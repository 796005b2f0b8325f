"""Worked examples, and the kinds of fault that inference libraries are known for."""

import gc
import math
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pytest import approx

import sepset
from sepset import CPT, BayesNet, Exact, Factor, FactorGraph, Likelihood, infer
from tests.harness import random_grid, two_nodes


@pytest.fixture(params=["quick", "thorough"])
def ask(request):
    """`infer`, with evidence sliced away or entered as weights."""
    return lambda model, evidence=None: infer(model, evidence, Exact(effort=request.param))


def test_sprinkler(ask):
    net = sepset.example("sprinkler")
    assert ask(net).marginal("W")["T"] == approx(0.62235)
    assert ask(net, {"W": "T"}).marginal("R")["T"] == approx(0.660159, abs=1e-6)
    assert ask(net, {"W": "T", "S": "T"}).marginal("R")["T"] == approx(0.233279, abs=1e-6)
    assert ask(net, {"C": "T", "S": "F", "R": "T", "W": "T"}).log_z == approx(math.log(0.324))
    assert net.n_parameters == 9


def test_sprinkler_with_a_drier_lawn(ask):
    net = sepset.example("sprinkler")
    wet = CPT(
        "W", {("T", "T"): [0.99, 0.01], ("T", "F"): [0.9, 0.1], ("F", "T"): [0.8, 0.2], ("F", "F"): [0, 1]}, ["S", "R"]
    )
    drier = BayesNet([*map(net.cpt, "CSR"), wet], net.states)
    assert ask(drier).marginal("C", "S", "R", "W")["T", "F", "T", "T"] == approx(0.288)


def test_chain(ask):
    marginals = ask(sepset.example("chain"), {"D": 1}).marginals()
    assert [marginals[name][1] for name in "DCBA"] == approx([1, 0.9, 0.82, 0.756])


def test_asia(ask, asia):
    assert ask(asia).marginal("dysp")["yes"] == approx(0.4359706)
    assert ask(asia, {"xray": "yes", "dysp": "yes"}).marginal("lung")["yes"] == approx(0.621253, abs=1e-6)


@pytest.mark.parametrize("order", ["ones first", "zeros first", "shuffled"])
def test_underflow(ask, order):
    net = BayesNet([CPT("class", [0.5, 0.5]), *(CPT(i, [[0.9, 0.1], [0.1, 0.9]], ["class"]) for i in range(2000))])
    votes = np.repeat([1, 0], [1001, 999])
    votes = {"ones first": votes, "zeros first": votes[::-1], "shuffled": np.random.default_rng(0).permutation(votes)}
    posterior = ask(net, dict(enumerate(votes[order])))
    assert posterior.marginal("class")[1] == approx(81 / 82, rel=1e-10)
    assert posterior.log_z == approx(999 * math.log(0.09) + math.log(0.41))


def test_a_state_that_underflows_and_then_proves_the_only_one(ask):
    factors = [Factor("x", [1, 1e-300])] * 9 + [Factor(["x", "y"], [[1, 0], [1, 1]])]
    posterior = ask(FactorGraph(factors), {"y": 1})
    assert posterior.marginal("x")[1] == 1
    assert posterior.log_z == approx(9 * math.log(1e-300))


@pytest.mark.parametrize("scale", [1e300, 1e-300, 1e-320])
def test_overflow(ask, scale):
    posterior = ask(FactorGraph([Factor("x", [3 * scale, 7 * scale]), Factor("x", [scale, scale])]))
    assert posterior.marginal("x").to_numpy() == approx([0.3, 0.7])
    assert posterior.log_z == approx(2 * math.log(scale) + math.log(10))


def test_wide_range(ask):
    chain = FactorGraph.pairwise([[1000, 999], [0, 0]], [(0, 1)], np.zeros((2, 2)))
    assert ask(chain).marginal(0).to_numpy() == approx([0.731059, 0.268941], abs=1e-6)


def test_log_weights_far_beyond_float64s_range(ask):
    posterior = ask(FactorGraph([Factor("x", log_table=[0, -1e5]), Factor("x", log_table=[-1e5 - 1, 0])]))
    assert posterior.marginal("x")[1] == approx(0.731059, abs=1e-6)


@pytest.mark.parametrize(
    "question",
    [
        lambda p: p.marginal("smoke"),
        lambda p: p.marginal("asia"),
        lambda p: p.marginal("lung"),
        lambda p: p.marginal("asia", "smoke"),
        lambda p: p.marginals(),
        lambda p: p.sample(1),
        lambda p: p.info,
    ],
)
def test_impossible_evidence(ask, asia, question):
    posterior = ask(asia, {"lung": "yes", "either": "no", "xray": "yes"})
    with pytest.raises(sepset.ImpossibleEvidence, match="lung=yes, either=no") as raised:
        question(posterior)
    assert pickle.loads(pickle.dumps(raised.value)).findings == {"lung": "yes", "either": "no"}
    assert posterior.log_z == posterior.log_probability == -math.inf
    assert ask(asia).marginal("smoke")["yes"] == approx(0.5)


def test_a_model_with_no_weight(ask):
    posterior = ask(FactorGraph([Factor("x", [1, 0]), Factor("x", [0, 1]), Factor("y", [1, 1])]), {"y": 0})
    assert posterior.log_z == posterior.log_probability == -math.inf
    with pytest.raises(sepset.ImpossibleEvidence) as raised:
        posterior.marginal("y")
    assert not raised.value.findings


def test_equal_factors(ask):
    assert ask(FactorGraph([Factor("x", [1, 3])] * 2)).marginal("x").to_numpy() == approx([0.1, 0.9])


def test_loose_parts(ask):
    net = two_nodes()
    loose = BayesNet([net.cpt("A"), net.cpt("B"), CPT("C", [0.3, 0.7])])
    assert ask(loose, {"B": 1}).marginal("A")[1] == approx(16 / 19)
    assert ask(loose, {"B": 1}).marginal("A", "C")[1, 1] == approx(0.7 * 16 / 19)


@pytest.mark.parametrize("label", [1, 1.0, "1", " 1.0 ", np.int8(1)])
def test_labels_that_look_like_positions(ask, label):
    assert ask(two_nodes((2, 1)), {"B": label}).marginal("A")[1] == approx(16 / 19)
    with pytest.raises(sepset.InputError, match="no state 0 of 'B'"):
        ask(two_nodes((2, 1)), {"B": 0})


def test_soft_evidence(ask):
    assert ask(two_nodes(), {"B": Likelihood({1: 4, 0: 1})}).marginal("A")[1] == approx(68 / 107)


def test_determinism(ask):
    xor = [[[1, 0], [0, 1]], [[0, 1], [1, 0]]]
    nodes = [CPT("A", [0.5, 0.5]), CPT("B", np.eye(2), "A"), CPT("C", np.eye(2), "A"), CPT("D", xor, ["B", "C"])]
    assert ask(BayesNet(nodes)).marginal("D")[1] == 0


def test_long_and_thin():
    n, sticky = 100_000, [[1 - 1e-5, 1e-5], [1e-5, 1 - 1e-5]]
    net = BayesNet([*(CPT(v, sticky, [v - 1]) for v in range(n - 1, 0, -1)), CPT(0, [0.5, 0.5])])
    agree = (1 + (1 - 2e-5) ** (n - 1)) / 2
    assert infer(net, {n - 1: 1}).marginals()[0][1] == approx(agree, rel=1e-9)
    assert sepset.plan(net).width == 1


def test_many_axes(ask):
    names = [f"v{i}" for i in range(60)]
    wide = Factor([*names, "x"], np.reshape([1, 3], (1,) * 60 + (2,)))
    other = Factor([f"w{i}" for i in range(60)], np.full((1,) * 60, 2))
    assert ask(FactorGraph([wide, other])).marginal(*names, "x")[(0,) * 60 + (1,)] == approx(0.75)
    assert (wide * other).sum_out(names, other.variables).table.tolist() == [2, 6]


def test_too_wide():
    with pytest.raises(sepset.TooExpensive, match=r"needs [\d.]+ [TP]B of memory.*max_seconds"):
        infer(random_grid(40, 40)).marginals()


def test_far_too_wide():
    with pytest.raises(sepset.TooExpensive, match="bytes of memory"):
        infer(random_grid(120, 120)).log_z  # noqa: B018


def test_evidence_can_make_a_wide_model_easy():
    grid = random_grid(40, 40)
    checkers = {v: 0 for v in grid.variables if (v // 40 + v % 40) % 2}
    assert infer(grid, checkers, Exact(effort="thorough")).marginals().to_numpy().sum() == approx(1600)


def test_a_joint_too_large_is_refused():
    with pytest.raises(sepset.TooExpensive, match="joint of these 90 variables"):
        infer(random_grid(1, 90)).marginal(*range(90))


def test_an_empty_model(ask):
    posterior = ask(FactorGraph([]))
    assert (posterior.log_z, len(posterior.marginals())) == (0, 0)


def test_shared_use():
    grid = random_grid(12, 12, 3)
    cases = [{v: v % 3, 143 - v: 1} for v in range(40)]

    def answer(model, evidence):
        return infer(model, evidence).marginals().to_numpy()

    copy = pickle.loads(pickle.dumps(grid))
    serial = [answer(copy, case) for case in cases]
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_allclose(list(threads.map(answer, [grid] * 40, cases)), serial, rtol=1e-10)


def test_samples_do_not_depend_on_what_was_asked_before():
    first = infer(random_grid(12, 12), {3: 1}).sample(50, seed=7)
    used = random_grid(12, 12)
    for method in (Exact(effort="thorough"), Exact(), Exact(effort="quick")):
        infer(used, {3: 1}, method).marginals()
        infer(used, {3: 0}, method).sample(2)
    assert infer(used, {3: 1}, Exact(threads=1)).sample(50, seed=7).equals(first)
    assert not infer(used, {3: 1}).sample(50, seed=8).equals(first)


def test_plans_do_not_keep_a_model_alive():
    model = random_grid(5, 5)
    infer(model, method=Exact(effort="thorough")).marginals().to_numpy()
    gc.disable()
    try:
        reference = weakref.ref(model)
        del model
        assert reference() is None
    finally:
        gc.enable()
