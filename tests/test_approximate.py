"""Bounds, samplers, and the best answer in a given time."""

import json
import math
import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings

import sepset
from sepset import (
    CPT,
    Anytime,
    BayesNet,
    Exact,
    Factor,
    FactorGraph,
    Gibbs,
    ImportanceSampling,
    InputError,
    LoopyBP,
    MeanField,
    MiniBucket,
    infer,
)
from sepset.engines.bounds.compensation import compensate
from sepset.engines.bounds.relaxation import Relaxation
from sepset.engines.sampling.setup import RelevantPart
from sepset.engines.search.sums import TimedSums
from sepset.methods.engines import message_graph, plan_cache
from sepset.methods.exact import engine_options
from sepset.model.evidence import encode
from tests.harness import (
    Enumeration,
    brief_search,
    check_estimate,
    check_samples,
    check_sums,
    random_case,
    random_evidence,
    random_grid,
    random_noisy_network,
    seeds,
)

pytestmark = pytest.mark.kernels
METHODS = [LoopyBP(), MeanField(), MiniBucket(), Gibbs(), ImportanceSampling(), Anytime(600)]
FINDINGS = {"xray": "yes", "dysp": "yes"}


def any_case(seed):
    model, evidence, rng = random_case(seed)
    if seed % 5 == 0:
        model = random_noisy_network(rng)
        evidence = random_evidence(rng, model)
    return model, evidence, rng


@given(seeds)
def test_mini_bucket_bounds_hold_at_any_size(seed):
    model, evidence, rng = any_case(seed)
    check_estimate(model, evidence, MiniBucket(max_memory=int(rng.choice([1, 500, 3000]))))


@settings(max_examples=30)
@given(seeds)
def test_what_fits_is_exact(seed):
    model, evidence, rng = any_case(seed)
    check_sums(model, evidence, rng, MiniBucket() if seed % 2 else Anytime(600))


def test_memory_and_rounds_tighten_the_bound():
    model = random_grid(12, 12)
    methods = [MiniBucket(max_memory=size, max_iter=rounds) for size, rounds in ((1, 1), (1, 30), (100_000, 30))]
    bounds = [infer(model, method=method).info.log_z_bounds for method in methods]
    assert bounds[0][1] > bounds[1][1] > bounds[2][1] > infer(model).log_z > bounds[2][0] > -math.inf


@given(seeds)
@example(1559)
def test_importance_sampling_is_within_its_errors(seed):
    model, evidence, rng = any_case(seed)
    forward = isinstance(model, BayesNet) and rng.random() < 0.5
    proposal = "likelihood-weighting" if forward else "mini-bucket"
    check_estimate(model, evidence, ImportanceSampling(proposal=proposal, max_memory=int(rng.choice([1, 10**6]))))


@given(seeds)
def test_gibbs_is_within_its_errors(seed):
    check_estimate(*any_case(seed)[:2], Gibbs(samples=4000, seed=seed))


@pytest.mark.parametrize("most_entries", [1, 9, 81])
def test_blocks_of_any_size_sample_the_same_distribution(most_entries):
    model = random_grid(5, 5, 3, strength=0.8)
    sampler = RelevantPart(plan_cache(model.data), encode(model.data, {12: 1}), engine_options(Exact())).gibbs(
        4, 0, most_entries
    )
    sampler.burn_in(200)
    found = sampler.run(3000)
    errors = np.abs(found.marginals - infer(model, {12: 1}).marginals().to_numpy().ravel())
    assert found.converged and (errors < 5 * found.errors).all() and found.errors.max() < 0.02


@settings(max_examples=25)
@given(seeds)
def test_samplers_give_samples(seed):
    model, evidence, rng = any_case(seed)
    check_samples(model, evidence, rng, Gibbs(samples=400) if seed % 2 else ImportanceSampling(), count=1000)


def test_gibbs_is_not_trapped_by_either(asia):
    posterior = infer(asia, FINDINGS, Gibbs())
    assert posterior.marginal("lung")["yes"] == pytest.approx(0.621253, abs=0.015)
    assert posterior.info.converged and posterior.info.r_hat < 1.01 and posterior.info.ess > 1000


@pytest.mark.parametrize("tie", [5.0, math.inf])
def test_chains_that_cannot_mix_say_so(tie):
    # Too wide for one block. The third state keeps simplification from merging the variables.
    table = np.where(np.array([[1, 0, 0], [0, 1, 1], [0, 1, 1]]), 0, -tie)
    model = FactorGraph.pairwise(np.tile([0.69, 0, 0], (30, 1)), np.transpose(np.triu_indices(30, 1)), table)
    with pytest.warns(sepset.ConvergenceWarning, match="not mixed"):
        assert not infer(model, method=Gibbs(samples=400)).info.converged


def test_rare_evidence_defeats_likelihood_weighting_and_it_says_so():
    nodes = [CPT(f"c{i}", [0.5, 0.5]) for i in range(30)]
    net = BayesNet(nodes + [CPT(f"e{i}", [[0.99, 0.01], [0.01, 0.99]], [f"c{i}"]) for i in range(30)])
    evidence = {f"e{i}": 1 for i in range(30)}
    with pytest.warns(sepset.ConvergenceWarning, match="worth only"):
        infer(net, evidence, ImportanceSampling(proposal="likelihood-weighting")).marginals()
    assert infer(net, evidence, ImportanceSampling()).log_z == pytest.approx(30 * math.log(0.5))


def test_even_weights_that_miss_the_mode_are_not_trusted():
    net = BayesNet([CPT("rare", [1 - 1e-9, 1e-9]), CPT("sign", [[1 - 1e-15, 1e-15], [0, 1]], ["rare"])])
    with pytest.warns(sepset.ConvergenceWarning, match="missed most"):
        info = infer(net, {"sign": 1}, ImportanceSampling(proposal="likelihood-weighting")).info
    assert info.ess == pytest.approx(10_000) and not info.converged


def test_prior_samples_need_no_elimination():
    side, table = 45, [[[0.9, 0.1], [0.5, 0.5]], [[0.5, 0.5], [0.1, 0.9]]]
    inner = [v for v in range(side * side) if v > side and v % side]
    net = BayesNet([CPT(v, table, [v - 1, v - side]) if v in inner else CPT(v, [0.5, 0.5]) for v in range(side * side)])
    frame = infer(net).sample(3000, seed=0).astype(int)
    assert frame[2000][(frame[1999] == 1) & (frame[1955] == 1)].mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize("method", [Gibbs, ImportanceSampling])
def test_a_seed_gives_one_answer_on_any_number_of_threads(method):
    model = random_grid(18, 18, strength=0.3)
    one, two, other = (
        infer(model, {}, method(samples=4000, seed=seed, threads=threads)).marginals().to_numpy()
        for seed, threads in ((1, 1), (1, 2), (2, 2))
    )
    assert (one == two).all() and (one != other).any()


def test_larger_exact_parts_improve_on_loopy_propagation():
    model = random_grid(12, 12, strength=1.5, seed=3)
    reduced = RelevantPart(plan_cache(model.data), encode(model.data, {}), engine_options(Exact())).reduced
    truth, loopy = infer(model), infer(model, method=LoopyBP())
    finest, coarse = (compensate(Relaxation(reduced, memory, 1), lambda: True) for memory in (1, 200_000))
    np.testing.assert_allclose(finest.marginals, loopy.marginals().to_numpy().ravel(), atol=1e-4)
    assert finest.log_z == pytest.approx(loopy.log_z, abs=1e-4)
    errors = [np.abs(found.marginals - truth.marginals().to_numpy().ravel()).mean() for found in (finest, coarse)]
    assert errors[1] < errors[0] / 2


@settings(max_examples=15)
@given(seeds)
def test_timed_sums_without_the_exact_engine(seed):
    model, evidence, _ = any_case(seed)
    truth, options = Enumeration(model, evidence), engine_options(Exact(max_memory=1))
    found = TimedSums(
        plan_cache(model.data), partial(message_graph, model.data), encode(model.data, evidence), 0.1, options
    )
    lower, upper = found.approximately().log_z_bounds
    assert lower - 1e-6 <= truth.log_z <= upper + 1e-6


@pytest.mark.filterwarnings("ignore::sepset.ConvergenceWarning")
def test_anytime_answers_what_exact_refuses():
    model = random_grid(40, 40, strength=0.5)
    with brief_search(), pytest.raises(sepset.TooExpensive, match="Anytime"):
        infer(model).marginals()
    posterior = infer(model, method=Anytime(2))
    # A busy machine gets less far, so this asks only what holds at any stage.
    assert (
        np.abs(posterior.marginals().to_numpy() - infer(model, method=LoopyBP()).marginals().to_numpy()).mean() < 0.05
    )
    lower, upper = posterior.info.log_z_bounds
    assert not posterior.info.exact and lower <= posterior.log_z <= upper


@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
def test_each_method_through_each_interface(method, asia, cli, write):
    posterior, near = infer(asia, FINDINGS, method), 1 if isinstance(method, MeanField) else 0.03
    joint = posterior.marginal("lung", "bronc")
    np.testing.assert_allclose(joint.to_numpy(), infer(asia, FINDINGS).marginal("lung", "bronc").to_numpy(), atol=near)
    assert pickle.loads(pickle.dumps(posterior)).marginal("lung") == posterior.marginal("lung")
    expected = posterior.marginal("lung")["yes"]
    table = sepset.predict_proba(asia, pd.DataFrame([FINDINGS] * 2), ["lung"], method)
    assert table["lung=yes"].tolist() == pytest.approx([expected] * 2) and table.attrs.get("exact", True) == joint.exact
    name = type(method).__name__
    shown = json.loads(
        cli("query", "asia", "-e", "xray=yes", "-e", "dysp=yes", "--method", name, "--format", "json").out
    )
    assert shown["marginals"]["lung"]["yes"] == pytest.approx(expected) and shown["exact"] == joint.exact
    for command in (
        ("query", "asia"),
        ("solve", "asia", "--task", "MAR"),
        ("predict", "asia", write("c.csv", "dysp\nyes"), "-t", "lung"),
    ):
        outcome = cli(*command, "--method", name)
        assert outcome.status == 0 and ("approximate" in outcome.err) != joint.exact
    with pytest.raises(sepset.ImpossibleEvidence) as raised:
        infer(asia, {"lung": "yes", "either": "no", "xray": "yes"}, method).marginal("smoke")
    assert set(raised.value.findings) == {"lung", "either"}


@pytest.mark.parametrize("method", METHODS, ids=lambda method: type(method).__name__)
def test_hard_cases_through_each_method(method):
    children = [CPT(i, [[0.9, 0.1], [0.1, 0.9]], ["class"]) for i in range(2000)]
    posterior = infer(BayesNet([CPT("class", [0.5, 0.5]), *children]), {i: int(i < 1001) for i in range(2000)}, method)
    assert posterior.marginal("class")[1] == pytest.approx(81 / 82, abs=0.005)
    for scale in (1e300, 1e-300):
        model = FactorGraph([Factor("x", [3 * scale, 7 * scale]), Factor("x", [scale, scale])])
        assert infer(model, method=method).marginal("x")[0] == pytest.approx(0.3, abs=0.02)
    assert len(infer(FactorGraph([]), method=method).marginals()) == 0


def test_refusals_name_a_method_that_can(asia, cli):
    for method, ask, other in (
        (Gibbs(), lambda posterior: posterior.log_z, "ImportanceSampling"),
        (MeanField(), lambda posterior: posterior.most_probable(), "Exact"),
        (LoopyBP(), lambda posterior: posterior.top_k(2), "Exact"),
        (MiniBucket(), lambda posterior: posterior.sample(2), "Exact"),
    ):
        with pytest.raises(InputError, match=f"use {other}"):
            ask(infer(asia, FINDINGS, method))
    assert "--damping is for --method loopy-bp" in cli("query", "asia", "--damping", 0.5).err


@pytest.mark.parametrize(
    ("method", "option", "value"),
    [
        (LoopyBP, "damping", 1),
        (LoopyBP, "damping", -0.1),
        (LoopyBP, "schedule", "random"),
        (LoopyBP, "tol", math.nan),
        (MeanField, "max_iter", 0),
        (MiniBucket, "max_memory", "lots"),
        (Gibbs, "chains", 0),
        (Gibbs, "seed", -1),
        (ImportanceSampling, "samples", 2.5),
    ],
)
def test_options_out_of_range(method, option, value):
    with pytest.raises(InputError, match=option):
        method(**{option: value})


@pytest.mark.filterwarnings("ignore::sepset.ConvergenceWarning")
def test_timed_log_z_of_a_spin_glass_lies_inside_its_bounds():
    rng, side = np.random.default_rng(0), 18
    edges = sepset.FactorGraph.grid(np.zeros((side, side, 2)), np.eye(2)).data.pairwise.edges
    glass = sepset.FactorGraph.pairwise(np.zeros((side**2, 2)), edges, rng.normal(0, 9, (len(edges), 1, 1)) * np.eye(2))
    posterior = sepset.infer(glass, {}, sepset.Anytime(0.5, max_memory="5kB"))
    lower, upper = posterior.info.log_z_bounds
    assert -math.inf < lower <= posterior.log_z <= upper and lower - 1e-6 < sepset.infer(glass).log_z < upper + 1e-6


def test_a_probability_is_exact_only_if_its_total_is():
    triangle = FactorGraph.pairwise(np.zeros((3, 2)), [[0, 1], [1, 2], [0, 2]], [[0, 1.5], [1.5, 0]])
    posterior = infer(triangle, {0: 0}, LoopyBP())
    assert math.exp(posterior.log_probability) == pytest.approx(0.5) and posterior.info.exact
    grid = random_grid(40, 40, strength=0.2)
    stripes = {v: 0 for v in grid.variables if v // 40 % 2}
    posterior = infer(grid, stripes, LoopyBP())
    assert posterior.log_probability < 0 and not posterior.info.exact and posterior.marginals().exact
    posterior = infer(grid, stripes, LoopyBP())
    assert posterior.info.exact
    with pytest.warns(sepset.SepsetWarning, match="log_probability is approximate"):
        assert posterior.log_probability < 0


def test_samples_are_not_trusted_while_the_bounds_leave_room_for_a_mode():
    model, evidence, _ = any_case(1559)
    posterior = infer(model, evidence, ImportanceSampling(max_memory=1))
    for ask in (posterior.marginals, posterior.sample):
        with pytest.warns(sepset.ConvergenceWarning, match="missed most|leave room for a mode"):
            ask()
    assert not posterior.info.converged and posterior.info.accuracy == "error unknown"
    assert abs(posterior.log_z - Enumeration(model, evidence).log_z) < 6 * posterior.info.log_z_error


@pytest.mark.parametrize("method", [LoopyBP(), MeanField(), MiniBucket(max_memory=1)], ids=lambda m: type(m).__name__)
def test_an_unknown_error_is_called_that_wherever_it_is_shown(method, cli, tmp_path):
    sepset.write(model := random_grid(4, 4), path := tmp_path / "grid.json")
    posterior = infer(model, {}, method)
    results = posterior.marginal(0), posterior.marginal(0, 1), posterior.marginals()
    shown = [repr(posterior.info), sepset.draw(posterior), *map(repr, results), *(r._repr_html_() for r in results)]
    assert all("error unknown" in text for text in shown)
    assert all(result.to_pandas().attrs == {"exact": False} for result in results)
    options = "--method", type(method).__name__, *["--max-memory", 1] * isinstance(method, MiniBucket)
    outcome = cli("query", path, *options, "--format", "json")
    assert "error is unknown" in outcome.err and json.loads(outcome.out)["accuracy"] == "error unknown"
    assert "error is unknown" in cli("solve", path, "--task", "MAR", *options).err


def test_a_completion_that_is_not_proven_says_so():
    filled = sepset.impute(random_grid(3, 3), pd.DataFrame({0: [None]}), LoopyBP())
    assert filled.attrs["exact"] is False


def test_chains_do_not_all_miss_a_narrow_mode():
    edges, mode = np.transpose(np.triu_indices(40, 1)), np.eye(3)[np.random.default_rng(0).integers(3, size=40)]
    model = FactorGraph.pairwise(-7 * mode, edges, 0.5 * mode[edges[:, 0], :, None] * mode[edges[:, 1], None])
    with pytest.warns(sepset.ConvergenceWarning, match="not mixed"):
        infer(model, method=Gibbs(samples=400)).marginals()
