"""Learning a dynamic network's tied nodes."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import sepset
from sepset import CPT, DynamicNet, Gaussian, InputError, Lag, fit, simulate, track
from tests.data import DATA, needs_data
from tests.harness import Process, seeds
from tests.test_kalman import local_level, regimes

umbrella = sepset.example("umbrella")
few = settings(max_examples=settings().max_examples // 4)


def test_counting_never_crosses_from_one_sequence_to_the_next():
    frame = pd.DataFrame({"id": list("abaabb"), "rain": ["yes", "no", "yes", "no", "no", "no"], "umbrella": "yes"})
    found = fit(frame, umbrella.annotate("rain", title="Rain"), prior=0, sequences="id")
    np.testing.assert_allclose(found.model.node("rain").table, [[0.5, 0.5], [0, 1]])
    np.testing.assert_allclose(found.model.node("rain", 0).table, [0.5, 0.5])
    assert found.iterations == 1 and found.log_likelihood == pytest.approx(4 * np.log(0.5))
    assert found.model.notes["rain"].title == "Rain" and found.unseen == {}
    assert fit(frame[:1], umbrella, ignore="id").unseen == {"umbrella": [("no",)], "rain[1]": [("yes",), ("no",)]}


@few
@given(seeds)
def test_a_round_of_em_against_the_unrolled_network(seed):
    """With so small a step from the given tables, one round must give the expected counts under the fitted ones."""
    process = Process(np.random.default_rng(seed), "dddd")
    frame = pd.concat(process.observations(5).assign(id=i) for i in range(3))
    once, twice = (fit(frame, process.model, max_iter=n, tol=0, restarts=1, sequences="id").model for n in (1, 2))
    net, counts = once.unroll(5), {}
    for _, part in frame.groupby("id"):
        families = sepset.infer(net, process.evidence(part.drop(columns="id"))).factor_marginals()
        for step in range(5):
            for name in (name for name in process.names if not step or name not in process.static):
                key = name, max(since for since in process.nodes[name] if since <= step)
                counts[key] = counts.get(key, 0) + families[net.variables.index(process.at(name, step))]
    for (name, since), own in counts.items():
        before, after = once.node(name, since).table, twice.node(name, since).table
        if not np.allclose(before, after, rtol=0, atol=1e-14) and after.min() > 1e-4:
            np.testing.assert_allclose(after, (own + 1) / (own + 1).sum(axis=-1, keepdims=True))


@pytest.mark.kernels
@few
@given(seeds)
def test_em_climbs_and_reports_its_model(seed):
    rng = np.random.default_rng(seed)
    process = Process(rng, rng.choice(["ddd", "ggg", "dgg"]))
    parts = [process.observations(6, always=process.cards if "v2" not in process.cards else ()) for _ in range(12)]
    frame = pd.concat(part.assign(id=i) for i, part in enumerate(parts))
    with warnings.catch_warnings(action="ignore", category=sepset.SepsetWarning):
        found = fit(frame, process.model, max_iter=4, sequences="id")
    assert found.log_likelihood == pytest.approx(track(found.model, frame, "id").log_likelihood)
    assert (np.diff(found.objectives) > -1e-8).all()


def test_a_hidden_chain_is_found_from_uniform_tables():
    sharp = umbrella.replace(later=[CPT("rain", [[0.95, 0.05], [0.1, 0.9]], Lag("rain"))])
    frame = simulate(sharp, 5000, seed=0)[["umbrella"]]
    flat = np.full((2, 2), 0.5)
    blank = umbrella.replace([CPT("umbrella", flat, "rain")], [CPT("rain", flat, Lag("rain"))])
    assert fit(frame, blank, max_iter=500).log_likelihood > track(sharp, frame).log_likelihood - 1
    np.testing.assert_allclose(fit(frame, umbrella).model.node("rain").table, sharp.node("rain").table, atol=0.02)


@needs_data
def test_the_variances_of_the_nile():
    frame = pd.read_csv(DATA / "dynamic" / "nile.csv")
    found = fit(frame, local_level(step=10, noise=300), max_iter=2000, tol=1e-5)
    assert found.log_likelihood > -641.585578 and found.model.node("level", 0).sd == 1e7**0.5


def test_a_switching_autoregression():
    frame = simulate(regimes(0.5), 4000, seed=0)
    for found in (fit(frame, regimes(0.1)), fit(frame, regimes(0.1), hidden="mode")):
        node = found.model.node("y")
        np.testing.assert_allclose([node.slopes[Lag("y")], node.sd], [[0.5, -0.5], [1, 2]], atol=0.1)


def test_what_the_data_does_not_bear_on_is_kept():
    model = umbrella.replace(
        [sepset.NoisyOr("mud", {"rain": 0.7}), Gaussian("t", [1, 2], 3, parents="rain")], states={"mud": ["no", "yes"]}
    )
    found = fit(simulate(model, 50, seed=0)[["umbrella"]], model, max_iter=500).model
    assert found.node("mud").strengths == {"rain": 0.7} and found.node("t").intercept.tolist() == [1, 2]


def test_bad_input():
    frame = simulate(umbrella, 5, seed=0)
    for options, message in [({"weights": [1] * 5}, "no weights"), ({"sequences": "id"}, "no column 'id'")]:
        with pytest.raises(InputError, match=message):
            fit(frame, umbrella, **options)
    with pytest.raises(InputError, match="for a DynamicNet"):
        fit(frame, [], sequences="rain")
    with pytest.raises(InputError, match="no row"):
        fit(frame[:0], umbrella)
    with pytest.raises(InputError, match="no exact filter"):
        fit(pd.DataFrame({"y": [1.0, None, 2.0]}), DynamicNet(regimes(0.5).first, regimes(0.5).later))


def test_fitting_doubts_uneven_timestamps_and_refuses_a_bare_lag():
    weather = sepset.example("umbrella")
    days = sepset.simulate(weather, 6, seed=0).assign(day=pd.to_datetime([0, 1, 2, 9, 10, 11], unit="D"))
    with pytest.warns(sepset.SepsetWarning, match="'day'"):
        sepset.fit(days, weather)
    with pytest.raises(sepset.InputError, match="give a DynamicNet"):
        sepset.fit(days, [(sepset.Lag("rain"), "rain")])
