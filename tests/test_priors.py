"""An expert's network as the prior, and nodes that keep their form."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import sepset
from sepset import CPT, BayesNet, Deterministic, Gaussian, InputError, Lag, NoisyMax, NoisyOr, fit
from tests.harness import Enumeration, people, random_network, random_noisy_network, seeds, two_nodes

few = settings(max_examples=settings().max_examples // 4)


def sample(net, n, seed=0, missing=0.0):
    frame = sepset.infer(net).sample(n, seed=seed)
    return frame.mask(np.random.default_rng(seed).random(frame.shape) < missing)


def clinic(strengths=(0.8, 0.3), leak=0.1, mild=0.5):
    causes = [CPT("flu", [0.6, 0.4]), CPT("cold", [0.5, 0.5])]
    rows = {"flu": [[1, 0, 0], [0.2, mild, 0.8 - mild]], "cold": [[1, 0, 0], [0.6, 0.3, 0.1]]}
    ache = NoisyMax("ache", rows, [0.9, 0.07, 0.03], ["none", "mild", "bad"])
    ill = Deterministic("ill", lambda flu, cold: flu | cold, ["flu", "cold"])
    return BayesNet([*causes, NoisyOr("fever", dict(zip(["flu", "cold"], strengths)), leak), ache, ill])


def test_a_network_worth_ten_rows():
    found = fit(pd.DataFrame({"A": [1] * 10, "B": [1] * 10}), two_nodes().annotate("A", title="Cause"), sample_size=10)
    np.testing.assert_allclose(found.model.cpt("A").table, [0.3, 0.7])
    np.testing.assert_allclose(found.model.cpt("B").table, [[0.9, 0.1], [0.8 / 14, 13.2 / 14]])
    assert found.model.notes["A"].title == "Cause" and found.unseen == {"B": [(0,)]}


@few
@given(seeds)
def test_the_prior_is_that_many_rows_of_the_network(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng, 200)
    frame, fixed = sample(net, 30, seed, rng.choice([0, 0.3])), net.variables[0]
    found, truth = fit(frame, net, sample_size=7, fixed=fixed, tol=1e-13, max_iter=5000), Enumeration(net)
    assert np.array_equal(found.model.cpt(fixed).table, net.cpt(fixed).table)
    rows = [Enumeration(found.model, row.dropna().to_dict()) for _, row in frame.iterrows()]
    assert found.log_likelihood == pytest.approx(sum(row.log_z for row in rows))
    for name in net.variables[1:]:
        family = (*net.parents[name], name)
        counts = 7 * truth.marginal(*family) + sum(row.marginal(*family) for row in rows)
        totals = counts.sum(axis=-1, keepdims=True)
        np.testing.assert_allclose(found.model.cpt(name).table * totals, counts, atol=1e-3)


def test_a_row_that_nothing_bears_on_stays_as_given():
    net = two_nodes().replace(CPT("A", [1, 0]))
    assert fit(pd.DataFrame({"A": [0], "B": [1]}), net, sample_size=1).model.cpt("B").table[1].tolist() == [0.2, 0.8]


@pytest.mark.parametrize("missing", [0, 0.2])
def test_noisy_parameters_are_learned(missing):
    found = fit(sample(clinic(), 20_000, missing=missing), clinic((0.5, 0.5), 0.3, 0.1))
    fever, ache = found.model.node("fever"), found.model.node("ache")
    assert isinstance(fever, NoisyOr) and isinstance(ache, NoisyMax) and found.converged and found.unseen == {}
    assert isinstance(found.model.node("ill"), Deterministic) and found.model.n_parameters == clinic().n_parameters
    np.testing.assert_allclose([*fever.strengths.values(), fever.leak], [0.8, 0.3, 0.1], atol=0.02)
    np.testing.assert_allclose(found.model.cpt("ache").table, clinic().cpt("ache").table, atol=0.03)


@few
@given(seeds)
def test_em_on_noisy_nodes_climbs_to_the_likelihood_that_it_reports(seed):
    rng = np.random.default_rng(seed)
    net = random_noisy_network(rng)
    frame = sample(net, 40, seed)
    frame = frame.mask(rng.random(frame.shape) < rng.choice([0, 0.3], frame.shape[1]))
    found = fit(frame, net, sample_size=rng.choice([None, 5]), fixed=["e0"][: rng.integers(2)], max_iter=5, tol=0)
    assert found.log_likelihood == pytest.approx(sepset.score_samples(found.model, frame).sum())
    assert (np.diff(found.objectives) > -1e-9).all() and type(found.model.node("e1")) is type(net.node("e1"))


def test_a_heavy_prior_keeps_every_kind_of_node():
    net = clinic().replace(Gaussian("heat", [37, 39], 0.5, parents="fever"), Gaussian("pulse", -40, 5, {"heat": 3}))
    frame = sample(net.replace(NoisyOr("fever", {"flu": 0.1, "cold": 0.1}), Gaussian("pulse", 70, 1, {"heat": 0})), 20)
    model = fit(frame, net, sample_size=1e9).model
    assert model.node("fever").strengths == pytest.approx({"flu": 0.8, "cold": 0.3})
    assert (model.node("pulse").slopes["heat"], model.node("pulse").sd) == pytest.approx((3, 5), rel=1e-5)


def test_a_wide_noisy_network_needs_no_large_table():
    rng = np.random.default_rng(0)
    causes = [CPT(f"d{i}", [0.8, 0.2]) for i in range(60)]
    links = [{f"d{i}": 0.05 for i in rng.permutation(60)[:40]} for _ in range(12)]
    net = BayesNet([*causes, *(NoisyOr(f"s{i}", own, 0.05) for i, own in enumerate(links))])
    found = fit(sample(net, 300), net, sample_size=100, max_iter=3, tol=0, method=sepset.Exact(max_seconds=5))
    assert np.mean([*found.model.node("s0").strengths.values()]) == pytest.approx(0.05, abs=0.02)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_gaussian_nodes(missing):
    net, rng = people(), np.random.default_rng(0)
    frame = sample(net.replace(Gaussian("height", [1.5, 1.9], 0.1, parents="sex")), 200, missing=missing)
    found = fit(frame, net, sample_size=100, tol=1e-12, max_iter=1000)
    many = sample(net, 200_000, 1)
    weights = np.append(np.ones(200), np.full(200_000, 100 / 200_000))
    expected = fit(pd.concat([frame, many]), net, 0, weights=weights, tol=1e-10, max_iter=1000).model
    for name in ("height", "weight"):
        ours, theirs = found.model.node(name), expected.node(name)
        np.testing.assert_allclose([ours.intercept, ours.sd], [theirs.intercept, theirs.sd], rtol=0.02)
    held = fit(frame.mask(rng.random(frame.shape) < missing), net, fixed="weight").model
    assert held.node("weight").sd.tolist() == [9, 9] and held.node("height").intercept[0] < 1.55


def test_a_dynamic_network():
    net, frame = sepset.example("umbrella"), pd.DataFrame({"rain": ["yes"] * 6, "umbrella": "no"})
    model = fit(frame, net, sample_size=10, fixed="umbrella").model
    np.testing.assert_allclose(model.node("rain").table, [[0.85, 0.15], [0.3, 0.7]])
    assert model.node("umbrella").table[0].tolist() == [0.9, 0.1]
    frame.loc[4, "rain"] = "no"
    with pytest.raises(sepset.ImpossibleEvidence, match="at step 4"):
        fit(frame, net.replace(later=[Deterministic("rain", lambda before: before, Lag("rain"))]))


@pytest.mark.parametrize("missing", [False, True])
def test_a_row_that_a_kept_node_rules_out_is_named(missing):
    frame = sample(clinic(), 10).set_axis(list("abcdefghij"))
    frame.loc["d", ["flu", "ill"]] = 1, 0
    frame["ache"] = frame["ache"].mask(np.arange(10) < 5 * missing)
    for net in (clinic(), clinic().remove("fever", "ache")):
        with pytest.raises(sepset.ImpossibleEvidence, match="in row d: the model rules out flu=1, ill=0"):
            fit(frame, net)


def test_bad_input():
    frame = sample(two_nodes(), 5)
    for structure, options, message in [
        ([("A", "B")], {"sample_size": 5}, "must be a network"),
        (two_nodes(), {"sample_size": 0}, "positive"),
        (two_nodes(), {"fixed": "C"}, "no variable 'C'"),
        (two_nodes(), {"fixed": "B", "states": {"A": [0, 1, 2]}}, "other states"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(frame, structure, **options)
