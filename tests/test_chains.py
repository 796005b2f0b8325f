"""The chain kernels, and Chain as a model."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given

import sepset
from sepset import Chain, Exact, InputError, infer
from sepset.engines.chains import chains
from sepset.model.arrays import starts
from tests.harness import Enumeration, check_maxima, check_samples, check_sums, random_evidence, seeds

pytestmark = pytest.mark.kernels


def scores(rng, *shapes):
    spread, zeros = rng.choice([1, 1, 30, 1000]), rng.choice([0, 0, 0.3])
    return [np.where(rng.random(shape) < zeros, -np.inf, spread * rng.normal(size=shape).round(1)) for shape in shapes]


@given(seeds)
def test_a_chain_answers_as_enumeration_does(seed):
    rng = np.random.default_rng(seed)
    k = rng.choice([1, 2, 3, 5, 9, 17, 37])
    n = rng.integers(1, 1 + max(2, int(math.log(2000, max(k, 2)))))
    model = Chain(*scores(rng, (n, k), (k, k) if rng.random() < 0.5 else (n - 1, k, k), k, k))
    evidence = random_evidence(rng, model)
    check_sums(model, evidence, rng)
    check_maxima(model, evidence, rng)
    check_samples(model, evidence, rng)


@given(seeds)
def test_many_sequences_with_their_pairs(seed):
    rng = np.random.default_rng(seed)
    k, lengths, own = rng.choice([2, 3, 6]), rng.integers(5, size=rng.integers(1, 5)), rng.random() < 0.5
    offsets, shares = starts(lengths), rng.normal(size=len(lengths))
    table, transitions, start, end = scores(rng, (4, k), (offsets[-1], k, k) if own else (k, k), k, k)
    rows, expected = rng.integers(4, size=offsets[-1]), np.zeros((offsets[-1], k, k))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(chains, "_PART_COST", rng.choice([1, 600, 10**6]))
        batch = chains.Chains(table, transitions, offsets, start, end, rows=rows, threads=rng.integers(1, 3))
        (log_z, marginals, pairs), (best, path) = batch.smooth(shares), batch.best()
    np.testing.assert_allclose(batch.log_z(), log_z)
    for i, (first, last) in enumerate(zip(offsets, offsets[1:])):  # noqa: RUF007
        truth = Enumeration(
            Chain(table[rows[first:last]], transitions[first + 1 : last] if own else transitions, start, end)
        )
        assert (log_z[i], best[i]) == pytest.approx((truth.log_z, truth.logs.max()), abs=1e-9)
        for t in range(last - first if truth.log_z > -math.inf else 0):
            assert truth.logs[tuple(path[first:last])] == pytest.approx(best[i], abs=1e-9)
            np.testing.assert_allclose(marginals[first + t, :k], truth.marginal(t), rtol=1e-9, atol=1e-60)
            expected[first + t] = shares[i] * truth.marginal(t - 1, t) if t else 0
    np.testing.assert_allclose(pairs, expected if own else expected.sum(axis=0), atol=1e-9)


def test_wide_ranges_and_states_that_come_back_from_nothing():
    assert infer(Chain([[1000, 999], [0, 0]], np.zeros((2, 2)))).marginal(0)[0] == pytest.approx(0.731059, abs=1e-6)
    # No transition leaves a state. The first half favours one by e^2000, and the second half the other.
    emissions, stay = np.repeat([[0, -2.0], [-2.0, 0]], 1000, axis=0), [[0, -np.inf], [-np.inf, 0]]
    found = chains.Chains(emissions, np.array(stay), np.array([0, 2000])).smooth()
    np.testing.assert_allclose(found.marginals[:, :2], 0.5)


def test_a_long_chain_agrees_with_the_general_engine():
    rng = np.random.default_rng(0)
    model = pickle.loads(pickle.dumps(Chain(rng.normal(size=(20_000, 3)), rng.normal(size=(3, 3)), states=list("abc"))))
    fast, general = (infer(model, {7: "b"}, Exact(order=order)) for order in (None, "min-fill"))
    np.testing.assert_allclose(fast.marginals().to_numpy(), general.marginals().to_numpy(), rtol=1e-9)
    assert fast.log_z == pytest.approx(general.log_z) and fast.most_probable() == general.most_probable()


def test_a_million_steps_build_no_graph():
    model = Chain(np.zeros((10**6, 2)), np.log([[0.9, 0.1], [0.1, 0.9]]), [0, -np.inf])
    assert infer(model).marginals().to_numpy()[[1, -1], 0] == pytest.approx([0.9, 0.5])
    assert not infer(model).most_probable().to_numpy().any() and "_packed" not in vars(model)


def test_bad_shapes_and_saving(tmp_path):
    for arguments in (
        (np.zeros(3), np.eye(3)),
        (np.zeros((3, 2)), np.zeros((3, 2, 2))),
        (np.zeros((3, 2)), np.eye(2), [0]),
    ):
        with pytest.raises(InputError, match="has shape"):
            Chain(*arguments)
    assert infer(Chain(np.zeros((0, 2)), np.eye(2))).log_z == 0
    model = Chain(np.eye(2), np.eye(2), states=["x", "y"])
    sepset.write(model, tmp_path / "chain.json")
    assert infer(sepset.read(tmp_path / "chain.json")).marginal(1)["y"] == pytest.approx(infer(model).marginal(1)["y"])
