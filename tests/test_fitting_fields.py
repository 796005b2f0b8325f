"""Fitting a factor graph's tables."""

import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import sepset
from sepset import Factor, FactorGraph, InputError, TooExpensive, fit, infer
from tests.harness import Enumeration, brief_search, random_field, random_grid, seeds


def moderate_field(rng):
    """One of the harness's, with its zeros, but with weights that a sample can show."""
    while True:
        model = random_field(rng, 200)
        factors = [
            Factor(f.variables, log_table=np.where(f.log_table > -np.inf, rng.normal(size=f.log_table.shape), -np.inf))
            for f in model.factors
        ]
        model = FactorGraph(factors, dict(model.states))
        if infer(model).log_z > -math.inf:
            return model


def weighted_grid(rng):
    return FactorGraph.grid(
        rng.normal(size=(2, 3, 2)), rng.normal(size=(2, 2)), (rng.normal(size=(2, 2)), rng.normal(size=(1, 3)))
    )


def by_enumeration(model, frame, pseudo):
    """The log-likelihood or the pseudo-likelihood."""
    truth, total = Enumeration(model), 0.0
    for row in frame.astype(float).to_numpy():
        at = [slice(None) if np.isnan(cell) else int(cell) for cell in row]
        own = np.logaddexp.reduce(truth.logs[tuple(at)], axis=None)
        others = [
            np.logaddexp.reduce(truth.logs[(*at[:v], slice(None), *at[v + 1 :])], axis=None) for v in range(len(at))
        ]
        total += sum(own - other for other in others) if pseudo else own - truth.log_z
    return total


def moved(model, change):
    data = model.data
    copy = object.__new__(FactorGraph)
    copy.data = data.changed(packed=data.packed._replace(values=data.packed.values + change), cache={})
    return copy


@pytest.mark.kernels
@settings(max_examples=settings.default.max_examples // 2)
@given(seeds)
def test_no_change_to_the_tables_does_better(seed):
    rng = np.random.default_rng(seed)
    model, kind = (
        (moderate_field if rng.random() < 0.7 else weighted_grid)(rng),
        rng.choice(["whole", "gaps", "pseudo"]),
    )
    frame = infer(model).sample(30, seed=0)
    frame = frame.mask(rng.random(frame.shape) < 0.3 * (kind == "gaps"))
    found = fit(frame, model, l2=0.3, tol=1e-13, likelihood="pseudo" if kind == "pseudo" else "exact")

    def objective(model):
        logs = model.data.packed.values
        return by_enumeration(model, frame, kind == "pseudo") - 0.3 * np.sum(logs**2, where=logs > -np.inf)

    assert found.converged and found.objectives[-1] == pytest.approx(objective(found.model))
    assert kind == "pseudo" or found.log_likelihood == pytest.approx(by_enumeration(found.model, frame, False))
    assert (np.isinf(found.model.data.packed.values) == np.isinf(model.data.packed.values)).all()
    change = 1e-4 * rng.normal(size=model.n_parameters)
    assert objective(moved(found.model, change)) == pytest.approx(objective(moved(found.model, -change)), abs=1e-7)


def test_the_fitted_marginals_are_the_frequencies():
    ring = [Factor([v, (v + 1) % 4], [[3, 1], [1, 2]]) for v in range(4)]
    frame = infer(FactorGraph(ring, ["off", "on"])).sample(2000, seed=0)
    found = fit(frame, FactorGraph([Factor(f.variables, np.ones((2, 2))) for f in ring], ["off", "on"]))
    for factor, joint in zip(ring, infer(found.model).factor_marginals()):
        np.testing.assert_allclose(joint, pd.crosstab(*(frame[v] for v in factor.variables), normalize=True), atol=1e-5)
    assert found.log_likelihood == pytest.approx(sepset.score_samples(found.model, frame).sum())
    assert list(found.history) == sorted(found.history) and found.unseen == {}
    counted = frame.value_counts().reset_index(name="n")
    assert fit(counted, found.model, weights="n").log_likelihood == pytest.approx(found.log_likelihood)


@pytest.mark.parametrize("likelihood", ["exact", "pseudo"])
def test_a_shared_table_is_recovered_and_stays_shared(likelihood):
    truth = FactorGraph.grid(np.zeros((4, 4, 2)), 0.8 * np.eye(2))
    found = fit(infer(truth).sample(3000, seed=0), random_grid(4, 4), likelihood=likelihood)
    table = found.model.factors[-1].log_table
    assert np.trace(table) - np.trace(table[::-1]) == pytest.approx(1.6, abs=0.1)
    assert found.model.n_parameters == truth.n_parameters
    assert infer(found.model, {0: 1}, sepset.GraphCut()).most_probable() == infer(found.model, {0: 1}).most_probable()
    assert ("pseudo-likelihood" in repr(found)) == math.isnan(found.log_likelihood) == (likelihood == "pseudo")


def test_a_chain_stays_a_chain_and_parity_checks_stay():
    chain = sepset.Chain(np.zeros((5, 2)), np.eye(2), states=["a", "b"])
    found = fit(frame := infer(chain).sample(200, seed=0), chain)
    assert type(found.model) is sepset.Chain
    assert found.log_likelihood == pytest.approx(sepset.score_samples(found.model, frame).sum())
    assert infer(found.model, dict(frame.iloc[0])).log_probability == pytest.approx(
        sepset.score_samples(found.model, frame[:1])[0]
    )
    code = FactorGraph.parity([[1, 1, 1]])
    assert fit(infer(code).sample(10, seed=0), code).log_likelihood == pytest.approx(10 * math.log(1 / 4))


def test_a_hidden_variable_leaves_its_saddle():
    truth = FactorGraph([Factor(["h", v], [[9, 1], [1, 9]]) for v in "abc"])
    frame = infer(truth).sample(1000, seed=0).drop(columns="h")
    blank = FactorGraph([Factor(["h", v], np.ones((2, 2))) for v in "abc"])
    assert fit(frame, blank, hidden="h").log_likelihood >= sepset.score_samples(truth, frame).sum()
    with pytest.raises(InputError, match="'h'"):
        fit(frame, blank)
    with pytest.raises(InputError, match="no row shows 'h' together with all its neighbours"):
        fit(frame, blank, hidden="h", likelihood="pseudo")


def test_a_wide_graph_needs_the_pseudo_likelihood():
    grid, rng = random_grid(40, 40), np.random.default_rng(0)
    frame = pd.DataFrame(rng.integers(2, size=(20, 1600)))
    with brief_search(), pytest.raises(TooExpensive, match='pass likelihood="pseudo"'):
        fit(frame, grid)
    with pytest.warns(sepset.SepsetWarning, match=r"leaves out 4\.\d% of its terms"):
        assert fit(frame.mask(rng.random(frame.shape) < 0.01), grid, l2=1, likelihood="pseudo").converged


def test_what_cannot_be_fitted_is_named(asia):
    equal, frame = FactorGraph([Factor(["a", "b"], np.eye(2))]), pd.DataFrame({"a": [0, 1], "b": [0, 0]})
    for options, message in [
        ({}, r"a zero of factor 0, over \['a', 'b'\], forbids"),
        ({"likelihood": "pseudo"}, "a zero in the graph forbids"),
        ({"prior": 1}, "l2 smooths it"),
        ({"l2": -1}, "l2"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(frame, equal, **options)
    with pytest.raises(InputError, match="l2 and likelihood are for factor graphs"):
        fit(frame, [("a", "b")], l2=1)
    with pytest.warns(sepset.ConvergenceWarning, match="raise max_iter"):
        fit(infer(asia).sample(50, seed=0), asia.to_factor_graph(), max_iter=2)
