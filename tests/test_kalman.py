"""Gaussian nodes over time."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from scipy.stats import norm

import sepset
from sepset import CPT, Belief, DynamicNet, Gaussian, InputError, Lag, simulate, track
from tests.data import DATA, needs_data
from tests.harness import Process, check_tracking, seeds

few = settings(max_examples=settings().max_examples // 3)


def local_level(prior=1e7**0.5, step=1469.1**0.5, noise=15099**0.5):
    first = [Gaussian("level", 0, prior), Gaussian("volume", 0, noise, {"level": 1})]
    return DynamicNet(first, [Gaussian("level", 0, step, {Lag("level"): 1})])


def regimes(slope=0.0):
    mode = CPT("mode", [[0.9, 0.1], [0.2, 0.8]], Lag("mode"))
    later = [mode, *[Gaussian("y", [0, 3], [1, 2], {Lag("y"): [slope, -slope]}, "mode")] * bool(slope)]
    return DynamicNet([CPT("mode", [0.5, 0.5]), Gaussian("y", [0, 3], [1, 2], parents="mode")], later)


@pytest.mark.kernels
@few
@given(seeds)
def test_gaussian_networks_against_the_unrolled_one(seed):
    """Some have discrete parents, which are then observed."""
    rng = np.random.default_rng(seed)
    process = Process(rng, "d" * rng.integers(3) + "g" * rng.integers(1, 6))
    frame = process.observations(rng.integers(1, 8), always=process.cards)
    run = check_tracking(process, frame, forecast=not process.cards)
    gaussians = [name for name in process.names if name not in process.cards]
    np.testing.assert_allclose(run.most_probable()[gaussians], run.smoothed(gaussians).iloc[:, ::2], atol=1e-12)


@few
@given(seeds)
def test_gaussian_observations_of_discrete_states(seed):
    rng = np.random.default_rng(seed)
    process = Process(rng, "ddgg")
    sources = process.model.data.template.sources
    parents = [name for v, name in enumerate(process.names) if v > 1 and v in sources[2] | sources[3]]
    frame = process.observations(rng.integers(1, 5), always=parents + [v for v in process.static if v > "v1"])
    path = check_tracking(process, frame, forecast=not parents).most_probable()
    net, evidence = process.unrolled(len(frame)), process.evidence(frame)
    hidden = [name for name in net.variables if net.states[name] and name not in evidence]
    best = sepset.infer(net, evidence).most_probable(hidden) if hidden else {}
    scores = [sepset.infer(net, evidence | dict(own)).log_z for own in (best, process.evidence(path[["v0", "v1"]]))]
    assert scores[0] == pytest.approx(scores[1])


@needs_data
def test_the_nile():
    assert round(track(local_level(), pd.read_csv(DATA / "dynamic" / "nile.csv")).log_likelihood, 6) == -641.585578


def test_against_statsmodels():
    pytest.importorskip("statsmodels")
    from benchmarks.temporal import state_space

    model, peer = state_space(4, 2, np.random.default_rng(0))
    frame = simulate(model, 2000, seed=0).filter(like="y")
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.3)
    run, theirs, states = track(model, frame), peer(frame.to_numpy())(), [f"x{i}" for i in range(4)]
    assert run.log_likelihood == pytest.approx(theirs.llf, rel=1e-11)
    for ours, kind in ((run.smoothed(states), "smoothed"), (run.filtered(states), "filtered")):
        np.testing.assert_allclose(ours.iloc[:, ::2].T, getattr(theirs, f"{kind}_state"), atol=1e-8)
        np.testing.assert_allclose(ours.iloc[:, 1::2] ** 2, getattr(theirs, f"{kind}_state_cov").diagonal(), atol=1e-8)


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(unit):
    frame = simulate(local_level(), 50, seed=0)[["volume"]]
    scaled = local_level(*(unit * variance**0.5 for variance in (1e7, 1469.1, 15099)))
    np.testing.assert_allclose(track(scaled, frame * unit).smoothed() / unit, track(local_level(), frame).smoothed())


@pytest.mark.kernels
def test_a_vast_prior_beside_a_sharp_sensor():
    """A line with no noise of its own: the smoother must give least squares, even before the first reading."""
    first = [Gaussian("at", 0, 1e6), Gaussian("speed", 0, 1e6), Gaussian("seen", 0, 1e-4, {"at": 1})]
    later = [Gaussian("at", 0, 0, {Lag("at"): 1, Lag("speed"): 1}), Gaussian("speed", 0, 0, {Lag("speed"): 1})]
    steps = np.arange(500.0)
    seen = np.where(steps < 3, np.nan, 2 + 0.5 * steps + 1e-4 * np.random.default_rng(0).normal(size=500))
    smoothed = track(DynamicNet(first, later), pd.DataFrame({"seen": seen})).smoothed(["speed", "at"]).iloc[0]
    line, covariance = np.polyfit(steps[3:], seen[3:], 1, cov="unscaled")
    np.testing.assert_allclose(smoothed.iloc[::2], line, rtol=1e-7)
    np.testing.assert_allclose(smoothed.iloc[1::2], 1e-4 * np.sqrt(covariance.diagonal()), rtol=1e-5)


@pytest.mark.kernels
def test_exact_observations():
    first = [Gaussian("a", 0, 3), Gaussian("b", 0, 4), Gaussian("sum", 0, 0, {"a": 0.3, "b": 0.7})]
    model = DynamicNet(first, [], static=["a", "b"])
    run = track(model, pd.DataFrame({"sum": [1.0] * 20}))
    assert run.log_likelihood == pytest.approx(norm.logpdf(1, 0, math.hypot(0.9, 2.8)))
    expected = sepset.infer(model.unroll(1), {"sum[0]": 1.0}).marginal("a")
    np.testing.assert_allclose(run.smoothed("a"), [[expected.mean, expected.sd]] * 20)
    with pytest.raises(sepset.ImpossibleEvidence, match="at step 2"):
        track(model, pd.DataFrame({"sum": [1, 1, 1.001]})).filtered()


def test_many_filters_that_are_apart_stay_apart():
    first = [Gaussian(f"x{i}", 0, 1) for i in range(300)]
    model = DynamicNet(first, [Gaussian(f"x{i}", 0, 1, {Lag(f"x{i}"): 0.5}) for i in range(300)])
    run = track(model, simulate(model, 20, seed=0), method=sepset.Exact(max_memory="100kB"))
    np.testing.assert_allclose(run.forecast(1).iloc[0, 1::2], 1)


def test_an_outlier_and_a_mixture():
    run = track(regimes(), pd.DataFrame({"y": [0.0, 1e4, 0.0]}))
    assert run.smoothed("mode").iloc[1].tolist() == [0, 1] and run.log_likelihood == pytest.approx(-(9997**2) / 8, 1e-6)
    density = Belief(regimes()).update({"mode": 0}).update().marginal("y")
    np.testing.assert_allclose(density.components, [[0.9, 0, 1], [0.1, 3, 2]])


def test_hidden_states_of_both_kinds_are_refused_by_name():
    frame = pd.DataFrame({"y": [0.5, 1.0, None, 2.0]})
    with pytest.raises(InputError, match=r"Gaussian 'y' is hidden at step 2, and the discrete 'mode'.*no exact filter"):
        track(regimes(0.5), frame).smoothed("mode")
    with pytest.raises(InputError, match="'y' is hidden at step 0"):
        Belief(regimes(0.5)).update().update({"y": 1.0, "mode": 1})
    with pytest.raises(InputError, match="'y' is hidden at step 2"):
        track(regimes(0.5), frame[:2]).forecast(2, "y")
    assert track(regimes(0.5), frame[:2]).forecast(5, "mode").shape == (5, 2)
    sampled = track(regimes(0.5), frame, method=sepset.ImportanceSampling()).smoothed("mode")
    expected = sepset.infer(regimes(0.5).unroll(4), {"y[0]": 0.5, "y[1]": 1.0, "y[3]": 2.0}).marginal("mode[2]")
    assert sampled.iloc[2, 0] == pytest.approx(expected[0], abs=0.02) and not sampled.attrs["exact"]


def test_an_unstable_system_says_so():
    model = DynamicNet([Gaussian("x", 1, 1)], [Gaussian("x", 0, 1, {Lag("x"): 10})])
    with pytest.raises(InputError, match="too large for float64"):
        track(model, pd.DataFrame({"x": [1.0]})).forecast(400)
