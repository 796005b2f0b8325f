import itertools
import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from pytest import approx

import sepset
from sepset import CPT, BayesNet, InputError, NoisyMax, NoisyOr
from tests.harness import assert_close, check_samples, check_sums, random_evidence, random_noisy_network, seeds


def wide(n, prior=0.1, strength=0.5):
    return BayesNet([*(CPT(i, [1 - prior, prior]) for i in range(n)), NoisyOr("e", dict.fromkeys(range(n), strength))])


@given(seeds)
def test_the_full_table_is_the_distribution_of_the_strongest_level(seed):
    rng = np.random.default_rng(seed)
    rows, leak = [rng.dirichlet([1] * 3, count) for count in (2, 3)], rng.dirichlet([1] * 3)
    effect = NoisyMax("e", {"a": rows[0], "b": rows[1]}, leak, ["off", "mild", "bad"])
    net = BayesNet([CPT("a", [1, 0]), CPT("b", [1, 0, 0]), effect], {"e": ["mild", "bad", "off"]})
    expected = np.zeros((2, 3, 3))
    for i, j, k in itertools.product(range(3), repeat=3):
        expected[..., max(i, j, k)] += np.outer(rows[0][:, i], rows[1][:, j]) * leak[k]
    assert_close(net.cpt("e").table, expected[..., [1, 2, 0]])


@given(seeds)
def test_compact_nodes_agree_with_their_full_tables(seed):
    rng = np.random.default_rng(seed)
    net = pickle.loads(pickle.dumps(random_noisy_network(rng)))
    check_sums(net, random_evidence(rng, net), rng, sepset.Exact(effort=rng.choice(["quick", "thorough"]).item()))
    check_samples(net, random_evidence(rng, net), rng)
    assert sorted(sepset.plan(net).order) == sorted(net.variables)


def test_wide_noisy_or():
    net = wide(40)
    assert sepset.infer(net, {"e": True}).marginals().to_numpy()[:40, 1] == approx([0.106985] * 40, abs=1e-6)
    assert sepset.predict_proba(net, np.array([[-1] * 40 + [1]]), 0)[0, 1] == approx(0.106985, abs=1e-6)
    assert net.n_parameters == 81
    with pytest.raises(sepset.TooExpensive, match="full table of 'e'"):
        net.cpt("e")


@pytest.mark.parametrize("n", [3, 30])
def test_a_rare_effect_keeps_its_digits(n):
    assert sepset.infer(wide(n, 1e-9, 1e-9), {"e": 1}).log_z == approx(math.log(n * 1e-18), rel=1e-14)


@pytest.mark.parametrize("present", ["on", {"a": "on"}])
def test_which_state_is_present(present):
    nodes = [CPT("a", [1, 0]), NoisyOr("e", {"a": 0.8}, 0.5, present)]
    net = BayesNet(nodes, {"a": ["off", "on"], "e": ["yes", "no"]})
    assert_close(net.cpt("e").table, [[0.5, 0.5], [0.9, 0.1]])
    assert net.node("e") is nodes[1]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: NoisyOr("e", {"a": 1.5}), "'e' must each be a number from 0 to 1"),
        (lambda: NoisyOr("e", ["a"]), "must be a mapping"),
        (lambda: BayesNet([CPT("a", [1, 0]), NoisyOr("e", {"a": 1})], ["x", "y"]), "give present="),
        (lambda: BayesNet([NoisyOr("e", {}, present="on")]), "has the state 'on'"),
        (lambda: BayesNet([NoisyOr("e", {"e": 1})]), "cycle"),
        (lambda: NoisyMax("e", {"a": [[1, 0], [0.5, 0.4]]}, [1, 0], [0, 1]), "NoisyMax of 'e'.*sums to 0.9"),
        (lambda: NoisyMax("e", {}, [1, 0], [0, 1, 2]), "an entry for each"),
        (lambda: BayesNet([CPT("a", [1]), NoisyMax("e", {"a": np.eye(2)}, [1, 0], [0, 1])]), "has shape"),
    ],
)
def test_bad_nodes(build, message):
    with pytest.raises(InputError, match=message):
        build()
