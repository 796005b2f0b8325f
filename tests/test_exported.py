"""The offline page's engine: programs that Python exports, run by Node."""

import json
import math
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from scipy.special import softmax

import sepset
from sepset import CPT, BayesNet, Chain, Factor, FactorGraph, Likelihood, NoisyOr
from sepset.viz.exported import exported
from tests import harness
from tests.data import answers, needs_data, network
from tests.harness import assert_close, seeds


@pytest.fixture(scope="module")
def node():
    """A function of a program and lists of weights, which gives an answer for each list."""
    if not shutil.which("node"):
        pytest.skip("Node.js is not on the PATH")
    command = ["node", Path(__file__).with_name("programs.mjs")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def run(program, *cases):
            print(json.dumps({"program": program, "cases": cases}, allow_nan=False), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run


def weights_of(model, evidence):
    def weights(labels, finding):
        return list(finding._weights) if isinstance(finding, Likelihood) else [int(s == finding) for s in labels]

    return [weights(labels, evidence[v]) if v in evidence else None for v, labels in model.states.items()]


def check_with_enumeration(node, model, cases, method=sepset.Exact()):  # noqa: B008
    """One prepared program takes all the cases, so that none may leave a trace in the next."""
    for evidence, found in zip(cases, node(exported(model, method), *(weights_of(model, case) for case in cases))):
        truth = harness.Enumeration(model, evidence)
        assert float(found["logZ"]) == pytest.approx(truth.log_z, rel=1e-11, abs=1e-10)
        if truth.log_z == -math.inf:
            harness.assert_minimal_clash(model, evidence, [model.variables[v] for v in found["clash"]])
            continue
        assert found["clash"] == []
        for name, marginal in zip(model.variables, found["marginals"], strict=True):
            assert_close(marginal, truth.marginal(name))


def check_with_library(node, model, evidence):
    (found,), posterior = node(exported(model), weights_of(model, evidence)), sepset.infer(model, evidence)
    assert_close(
        np.concatenate(found["marginals"]), [p for own in posterior.marginals().values() for p in own.values()]
    )
    assert float(found["logZ"]) == pytest.approx(posterior.log_z, rel=1e-11, abs=1e-10)


def random_chain(rng):
    length, k = rng.integers(1, 6), rng.integers(1, 4)
    return Chain(rng.normal(size=(length, k)), rng.choice([1, 2000]) * rng.normal(size=(k, k)))


@pytest.mark.parametrize(
    "make", [harness.random_network, harness.random_field, harness.random_noisy_network, random_chain]
)
@given(seed=seeds)
def test_it_agrees_with_enumeration(node, make, seed):
    rng = np.random.default_rng(seed)
    model = make(rng)
    # A thorough plan is always of the simplified problem, and a quick one seldom.
    method = sepset.Exact(effort="thorough" if rng.random() < 0.15 else "auto")
    check_with_enumeration(node, model, [harness.random_evidence(rng, model) for _ in range(2)], method)


def test_functions_checks_weighted_edges_and_orders(node):
    rng = np.random.default_rng(0)
    coins = [CPT(name, rng.dirichlet([1, 1])) for name in "ab"]
    differ = sepset.Deterministic("c", lambda a, b: int(a != b), ["a", "b"])
    net = BayesNet([*coins, differ], {name: [0, 1] for name in "abc"})
    check_with_enumeration(node, net, [{}, {"c": 1}, {"a": 0, "b": 0, "c": 1}], sepset.Exact(order=["c", "a"]))
    code = FactorGraph.parity([[1] * 11, [1, 1, 1] + [0] * 8])
    check_with_enumeration(node, code, [{0: 1, 5: Likelihood([1, 3])}, {0: 1, 1: 0, 2: 0, 7: 1}])
    field = FactorGraph.pairwise(rng.normal(size=(3, 2)), [[0, 1], [1, 2], [0, 2]], np.eye(2), weights=[0.5, 2, 3])
    check_with_enumeration(node, field, [{}, {1: 1}], sepset.Exact(max_memory=1))


@needs_data
@pytest.mark.parametrize(
    "name", ["alarm", "hepar2", "insurance", "win95pts", "hailfinder", "pathfinder", "andes", "water", "pigs"]
)
def test_public_networks(node, name):
    net = network(name)
    check_with_library(node, net, max((case["evidence"] for case in answers("bnlearn")[name]), key=len))


def test_thousands_of_rare_findings(node):
    signs = [CPT(f"s{i}", [[1e-200, 1], [1.001e-200, 1]], "cause") for i in range(2000)]
    net = BayesNet([CPT("cause", [0.5, 0.5]), *signs])
    program = exported(net)
    assert len(program["tables"]) == 2
    (found,) = node(program, [None] + [[1, 0]] * 2000)
    odds = 1.001**2000
    assert_close(found["marginals"][0], [1 / (1 + odds), odds / (1 + odds)])
    assert float(found["logZ"]) == pytest.approx(2000 * math.log(1e-200) + math.log((1 + odds) / 2), rel=1e-14)


def test_entries_further_apart_than_the_range_of_floats(node):
    logs = np.array([[2000, -2000, -np.inf], [-2000.5, -2001, 1e5]])
    wide = FactorGraph([Factor(["a", "b"], log_table=logs), Factor(["c"], [5e-324, 1.7e308])])
    cases = [{}, {"b": 1}, {"b": 1, "c": 0}, {"a": 0, "b": 2, "c": 1}, {"c": Likelihood([1.7e308, 5e-324])}]
    check_with_enumeration(node, wide, cases)
    (found,) = node(exported(FactorGraph([Factor(["a"], log_table=[-1e300, -690, 0])])), [None])
    assert_close(found["marginals"][0], softmax([-1e300, -690, 0]))


def test_a_noisy_node_stays_small(node):
    causes = [CPT(f"c{i}", [0.99, 0.01]) for i in range(200)]
    effect = NoisyOr("effect", {f"c{i}": (1 + i) / 201 for i in range(200)}, 0.01, "yes")
    net = BayesNet([*causes, effect], ["no", "yes"])
    assert len(json.dumps(exported(net))) < 60_000
    check_with_library(node, net, {"effect": "yes", "c7": "no"})


def test_every_digit_is_kept():
    table = np.random.default_rng(0).random(5) * [1, 1e-300, 1e300, 0, 1e17]
    program = json.loads(json.dumps(exported(FactorGraph([Factor(["a"], table)]), sepset.Exact(effort="quick"))))
    assert {"weights": table.tolist()} in program["tables"]


def test_models_with_nothing_in_them_or_nothing_possible(node):
    assert node(exported(BayesNet([])), []) == [{"logZ": "0", "marginals": [], "clash": []}]
    never = FactorGraph([Factor(["a"], [1, 0]), Factor(["a"], [0, 1])])
    for effort in ("quick", "thorough"):
        found = node(exported(never, sepset.Exact(effort=effort)), [None], [[1, 0]])
        assert found == [{"logZ": "-Infinity", "marginals": [], "clash": []}] * 2


def test_a_clash_among_many_findings(node):
    copies = [CPT(f"v{i}", np.eye(2), f"v{i - 1}") for i in range(1, 300)]
    weights = [[1, 1]] * 300
    weights[17], weights[260] = [1, 0], [0, 1]
    (found,) = node(exported(BayesNet([CPT("v0", [0.5, 0.5]), *copies])), weights)
    assert found["clash"] == [17, 260]


@pytest.mark.parametrize("weights", [[1], [1, 1, 1], [1, -1], [1, "many"]])
def test_bad_weights_are_an_error(node, weights):
    bad, good = node(exported(harness.two_nodes()), [None, weights], [None, [0, 1]])
    assert bad == {"error": "RangeError: variable 1 needs 2 finite weights of 0 or more"}
    assert_close(good["marginals"][0], [3 / 19, 16 / 19])


def test_other_kinds_of_model_are_refused():
    rng = np.random.default_rng(0)
    for model, reason in [
        (harness.people(), "'height' is Gaussian; use `sepset serve`"),
        (harness.random_diagram(rng, True), r"influence diagram.*to_bayesnet\(\)"),
        (harness.Process(rng, "dd").model, "unroll the dynamic network"),
        ("asia", "expected a model"),
    ]:
        with pytest.raises(sepset.InputError, match=reason):
            exported(model)
    with pytest.raises(sepset.InputError, match="needs exact inference"):
        exported(harness.two_nodes(), sepset.LoopyBP())


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: harness.random_grid(20, 20), r"take about \S+ operations, and the limit is 5e\+07"),
        (lambda: harness.random_grid(60, 60), "no plan was found"),
        (lambda: Chain(np.zeros((10**6, 2)), np.eye(2)), r"take at least 5e\+08 operations"),
        (lambda: Chain(np.zeros((101, 400)), np.eye(400)), r"tables have 1.6e\+07 entries, and the limit is 1e\+07"),
        (lambda: harness.random_grid(1, 2, 1100), r"takes about 2\d\.?\d? MB, and the limit is 20 MB"),
    ],
)
def test_large_models_are_refused(make, reason):
    with pytest.raises(sepset.TooExpensive, match=f"too large for an offline page: .*{reason}.*sepset serve"):
        exported(make())
