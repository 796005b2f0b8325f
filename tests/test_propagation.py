"""Belief propagation, mean field, parity checks and label propagation."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

import sepset
from benchmarks.grids import numpy_grid
from sepset import ConvergenceWarning, Factor, FactorGraph, InputError, LoopyBP, MeanField, infer
from sepset.engines.propagation.graph import BANDED, CHECK, POTTS, RULE, WIDE
from sepset.methods import exact
from sepset.methods.engines import message_graph
from sepset.methods.loopy_bp import SCHEDULES
from tests.data import DATA, needs_data
from tests.harness import (
    Enumeration,
    check_estimate,
    check_maxima,
    check_sums,
    random_case,
    random_evidence,
    random_grid,
    random_noisy_network,
    random_tree,
    seeds,
)

pytestmark = pytest.mark.kernels
HAMMING = np.array([[1, 1, 0, 1, 1, 0, 0], [1, 0, 1, 1, 0, 1, 0], [0, 1, 1, 1, 0, 0, 1]])
quietly = pytest.mark.filterwarnings("ignore::sepset.ConvergenceWarning")


@given(seeds)
def test_a_tree_is_exact_in_two_passes(seed):
    rng = np.random.default_rng(seed)
    model = random_tree(rng)
    evidence, method = random_evidence(rng, model), LoopyBP(schedule=SCHEDULES[seed % 3], max_iter=1)
    check_sums(model, evidence, rng, method)
    check_maxima(model, evidence, rng, method, k=1, marginal=False)
    if posterior := check_estimate(model, evidence, method):
        assert (posterior.info.exact, posterior.info.iterations, posterior.most_probable().optimal) == (True, 2, True)


@given(seeds)
def test_exact_answers_a_large_forest_by_the_same_passes(seed):
    rng = np.random.default_rng(seed)
    model = random_tree(rng) if seed % 3 else random_case(seed)[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "_LARGE", 0)
        check_sums(model, random_evidence(rng, model), rng)


def test_a_large_tree_agrees_with_elimination():
    rng, children = np.random.default_rng(0), np.arange(1, 120_000)
    edges = np.stack((rng.integers(children), children), 1)
    tree = FactorGraph.pairwise(rng.normal(size=(120_000, 2)), edges, rng.normal(size=(2, 2)))
    ours, planned = (
        infer(tree, {np.int32(5): 1, "119999": 0}, sepset.Exact(order=order)) for order in (None, "min-fill")
    )
    np.testing.assert_allclose(ours.marginals().to_numpy(), planned.marginals().to_numpy(), atol=1e-10)
    assert ours.log_z == pytest.approx(planned.log_z) and ours.info.exact
    assert ours.marginal(np.float32(5))[1] == ours.marginal(119_999.0)[0] == 1
    for name in (120_000, -1, 0.5, math.inf):
        with pytest.raises(InputError):
            ours.marginal(name)


def wide_table(rng, kind, rows, columns):
    """Logarithms, and the rule that passes them if there are many states."""
    apart = np.abs(np.subtract.outer(np.arange(rows), np.arange(columns)))
    if kind == "random":
        return rng.normal(size=apart.shape), WIDE
    return np.where(
        apart <= (0 if kind == "Potts" else 3), rng.normal(size=apart.shape) if kind == "band" else 1.0, -0.5
    ), BANDED


@given(seeds)
def test_wide_messages_are_exact_on_a_chain(seed):
    rng = np.random.default_rng(seed)
    cards = [k := int(rng.integers(6, 31)), k, int(rng.integers(1, 9))]
    tables = [wide_table(rng, ("random", "Potts", "band")[seed % 3], *cards[i : i + 2])[0] for i in (0, 1)]
    tables = [
        np.exp(table * rng.choice([1, 150])) * (rng.random(table.shape) >= rng.choice([0, 0.3])) for table in tables
    ]
    model = FactorGraph([Factor([0], rng.random(k)), Factor([0, 1], tables[0]), Factor([1, 2], tables[1])])
    evidence = random_evidence(rng, model)
    check_sums(model, evidence, rng, LoopyBP())
    check_maxima(model, evidence, rng, LoopyBP(), k=1, marginal=False)


@quietly
@pytest.mark.parametrize("states", [33, 64])
@pytest.mark.parametrize("kind", ["random", "Potts", "band"])
def test_wide_messages_on_loops_are_matrix_products(kind, states):
    rng = np.random.default_rng(states)
    unary, (pairwise, rule) = rng.normal(size=(3, 4, states)), wide_table(rng, kind, states, states)
    grid = FactorGraph.grid(unary, pairwise)
    assert set(message_graph(grid.data).topology.links[:, RULE]) == {rule}
    found = infer(grid, method=LoopyBP(damping=0.5, tol=0, max_iter=4)).marginals().to_numpy()
    np.testing.assert_allclose(found, numpy_grid(unary, pairwise, 4), rtol=1e-10)


@given(seeds)
def test_loops_keep_zeros_and_bounds(seed):
    model, evidence, _ = random_case(seed)
    truth = Enumeration(model, evidence)
    check_estimate(model, evidence, MeanField())
    posterior = check_estimate(model, evidence, LoopyBP(schedule=SCHEDULES[seed % 3], max_iter=30))
    for name, label in evidence.items() if posterior else ():
        assert isinstance(label, sepset.Likelihood) or posterior.marginal(name)[label] == 1
    assert posterior or truth.log_z == -math.inf


@quietly
@given(seeds)
def test_max_product_scores_and_bounds_are_true(seed):
    model, evidence, rng = random_case(seed)
    model, evidence = (model, evidence) if seed % 4 else (random_noisy_network(rng), {})
    try:
        check_maxima(model, evidence, rng, LoopyBP(max_iter=30), k=1, marginal=False)
    except sepset.TooExpensive as error:
        assert "no assignment of positive weight" in str(error)


def textbook_round(model, to_factor, damping, messages):
    factors = [factor for factor in model.factors if len(factor.variables) > 1]
    for (f, v), old in list(messages.items()):
        others = [u for u in factors[f].variables if u != v]
        new = math.prod((Factor([u], to_factor[f, u]) for u in others), start=factors[f]).sum_out(others).normalize()
        messages[f, v] = (1 - damping) * new.table + damping * old


@quietly
@pytest.mark.parametrize("shape", [(3, 3, 3), (24, 24, 2)])
def test_parallel_rounds_are_the_textbooks(shape):
    model = random_grid(*shape, seed=1)
    priors = {f.variables[0]: f.table for f in model.factors if len(f.variables) == 1}
    pairs = [f for f in model.factors if len(f.variables) > 1]
    messages = {(f, v): np.full(shape[2], 1 / shape[2]) for f, pair in enumerate(pairs) for v in pair.variables}

    def beliefs():
        found = dict(priors)
        for (_, v), message in messages.items():
            found[v] = found[v] * message
        return found

    for _ in range(3):
        now = beliefs()
        textbook_round(model, {(f, v): now[v] / message for (f, v), message in messages.items()}, 0.4, messages)
    found = infer(model, method=LoopyBP(damping=0.4, max_iter=3)).marginals().to_numpy()
    np.testing.assert_allclose(found, [belief / belief.sum() for belief in beliefs().values()], rtol=1e-10)


def test_schedules_and_logarithms_reach_one_fixed_point():
    model = random_grid(6, 6, 3, strength=0.6)
    runs = [infer(model, {7: 1}, LoopyBP(schedule=schedule, tol=1e-12)) for schedule in SCHEDULES]
    # A loose part with a huge range forces logarithms, and changes nothing else.
    wide = FactorGraph([*model.factors, Factor([36], log_table=[0, -5000, 0])])
    runs.append(infer(wide, {7: 1}, LoopyBP(tol=1e-12)))
    for run, extra in zip(runs, [0, 0, 0, math.log(2)]):
        np.testing.assert_allclose(run.marginals().to_numpy()[:36], runs[0].marginals().to_numpy(), atol=1e-9)
        assert run.log_z - extra == pytest.approx(runs[0].log_z, abs=1e-8)
        assert run.info.converged and not run.info.exact and run.info.residual < 1e-12
    assert runs[0].log_z == pytest.approx(infer(model, {7: 1}).log_z, abs=0.05)
    assert "≈" in repr(runs[0].marginal(0))


def test_damping_does_not_hide_a_belief_that_hangs_on_tiny_messages():
    def pull(strength):
        return [[0, -strength], [-strength, 0]]

    factors = [Factor([0, 1], log_table=pull(100)), Factor([0, 2], log_table=pull(90))]
    factors += [Factor(pair, np.ones((2, 2))) for pair in ([0, 3], [3, 4], [4, 0])]
    found = infer(FactorGraph(factors), {1: 0, 2: 1}, LoopyBP(damping=0.5)).marginal(0)
    assert found[1] == pytest.approx(1 / (1 + math.exp(10)), rel=1e-3)


def test_evidence_that_cuts_every_loop_makes_it_exact(asia):
    assert infer(asia, {"smoke": "yes", "dysp": "yes"}, LoopyBP()).info.exact
    assert not infer(asia, {"dysp": "yes"}, LoopyBP()).info.exact


@quietly
@pytest.mark.parametrize("spread", [1, 400])
def test_potts_factors_equal_their_dense_twins(spread):
    rng = np.random.default_rng(0)
    table = spread * (np.diag(rng.normal(size=5)) - 0.3)
    potts = FactorGraph.grid(rng.normal(size=(3, 3, 5)), table)
    # A third variable with one state hides the pattern.
    twin = FactorGraph(
        [
            Factor([*f.variables, 9], log_table=f.log_table[..., None]) if len(f.variables) > 1 else f
            for f in potts.factors
        ]
    )
    assert set(message_graph(potts.data).topology.links[:, RULE]) == {POTTS}
    assert POTTS not in message_graph(twin.data).topology.links[:, RULE]
    assert_twins(potts, twin, {})


def assert_twins(model, twin, evidence):
    ours, dense = (infer(each, evidence, LoopyBP(max_iter=6)) for each in (model, twin))
    np.testing.assert_allclose(ours.marginals().to_numpy(), dense.marginals(model.variables).to_numpy(), rtol=1e-8)
    assert ours.log_z == pytest.approx(dense.log_z)
    assert ours.most_probable().log_score == pytest.approx(dense.most_probable().log_score)


@quietly
@pytest.mark.parametrize("spread", [1, 200])
def test_parity_checks_equal_their_dense_twins(spread):
    code, rng = FactorGraph.parity(HAMMING), np.random.default_rng(1)
    assert set(message_graph(code.data).topology.links[:, RULE]) == {CHECK}
    evidence = {v: sepset.Likelihood([1, math.exp(spread * rng.normal(-1))]) for v in range(7)}
    assert_twins(code, FactorGraph(code.factors, code.states), evidence)


def test_parity_checks_serve_every_method(tmp_path):
    rng = np.random.default_rng(0)
    checks = np.vstack([np.ones(12), rng.random((2, 12)) < 0.4, np.zeros(12), np.eye(12)[3]])
    code = FactorGraph.parity(scipy.sparse.coo_array(checks))
    words = sum(not (checks @ word % 2).any() for word in itertools.product((0, 1), repeat=12))
    assert infer(code).log_z == pytest.approx(math.log(words))
    check_sums(code, {0: 1, 5: sepset.Likelihood([1, 3])}, rng)
    check_maxima(code, {0: 1, 5: sepset.Likelihood([1, 3])}, rng)
    for method in (LoopyBP(), MeanField(), sepset.Gibbs(), sepset.MiniBucket(), sepset.ImportanceSampling()):
        check_estimate(code, {0: 1}, method)
    for ending in ("json", "uai", "fg"):
        sepset.write(code, tmp_path / f"code.{ending}")
        assert infer(sepset.read(tmp_path / f"code.{ending}")).log_z == pytest.approx(math.log(words))
    assert infer(FactorGraph.parity(np.ones((1, 3000))), method=LoopyBP()).log_z == pytest.approx(2999 * math.log(2))


def test_mean_field_is_exact_on_independent_variables():
    model = FactorGraph([Factor("a", [1, 3]), Factor(["b", "c"], np.outer([1, 2], [0, 4, 1]))])
    posterior = infer(model, method=MeanField())
    assert posterior.log_z == pytest.approx(math.log(60)) and posterior.marginal("c")[1] == pytest.approx(0.8)
    assert posterior.info.log_z_bounds == (posterior.log_z, math.inf)


def test_a_run_that_does_not_converge_warns_and_exits_with_5(cli, tmp_path):
    model = random_grid(5, 5, strength=2)
    with pytest.warns(ConvergenceWarning, match="2 rounds") as caught:
        info = infer(model, method=LoopyBP(max_iter=2)).info
    assert caught[0].filename == __file__ and not info.converged and info.residual > 1e-3
    sepset.write(model, tmp_path / "grid.uai")
    outcome = cli("query", tmp_path / "grid.uai", "--method", "bp", "--max-iter", 2, "--format", "json")
    assert (
        outcome.status == 5 and '"exact": false, "converged": false' in outcome.out and "not converged" in outcome.err
    )


def test_decoding_corrects_a_flip_and_fills_erasures():
    word = np.array([1, 0, 1, 1, 0, 1, 0])
    clean = 1.0 - 2 * word
    frames = [2 * clean, 2 * clean * [1, 1, 1, 1, -0.5, 1, 1], np.where([1, 0, 0, 0, 0, 0, 1], 0, np.inf * clean)]
    frames.append(900 * clean * [1, 1, 1, 1, 1, -0.5, 1])
    decoded = sepset.decode_ldpc(HAMMING, frames)
    assert (decoded.bits == word).all() and decoded.converged.all() and decoded.iterations[0] == 0
    assert not sepset.decode_ldpc(HAMMING, np.inf * clean * [-1, 1, 1, 1, 1, 1, 1]).converged
    assert sepset.decode_ldpc(HAMMING, np.empty((0, 7))).bits.shape == (0, 7)
    for checks, llr, fault in (
        (HAMMING, [1.0] * 6, "shape"),
        (HAMMING, [np.nan] * 7, "NaN"),
        (2 * HAMMING, [1] * 7, "holds 2"),
    ):
        with pytest.raises(InputError, match=fault):
            sepset.decode_ldpc(checks, llr)


def decoded_by_hand(checks, llr, max_iter):
    """Layered sum-product by the tanh rule: the bits, and the rounds taken."""
    total, messages = llr.copy(), np.zeros(checks.shape)
    for done in range(max_iter + 1):
        if done == max_iter or not (checks @ (total < 0) % 2).any():
            return (total < 0).tolist(), done
        for row, sent in zip(checks, messages):
            bits = row.nonzero()[0]
            others = total[bits] - sent[bits]
            sent[bits] = [2 * np.arctanh(np.tanh(np.delete(others, i) / 2).prod()) for i in range(len(bits))]
            total[bits] = others + sent[bits]


@given(seeds)
def test_each_frame_is_decoded_as_if_alone(seed):
    rng = np.random.default_rng(seed)
    checks = rng.permuted(np.arange(12) < rng.integers(3, 7, (5, 1)), axis=1).astype(int)
    llr = rng.normal(0.7, 1, (rng.integers(1, 20), 12))
    found = sepset.decode_ldpc(checks, llr, 3, threads=1 + seed % 2)
    assert list(zip(found.bits.tolist(), found.iterations)) == [decoded_by_hand(checks, frame, 3) for frame in llr]
    assert found.converged.tolist() == [not (checks @ bits % 2).any() for bits in found.bits]


@needs_data
@pytest.mark.parametrize("name", ["CCSDS_64_128", "MACKAY_504_1008", "WIMAX_288_576", "MACKAY_4000_8000"])
def test_public_codes(name):
    checks = sepset.read_alist(DATA / "ldpc" / f"{name}.alist")
    k, n = map(int, name.split("_")[1:])
    assert checks.shape == (n - k, n)
    flips = np.random.default_rng(0).random((20, n)) < 0.02
    decoded = sepset.decode_ldpc(checks, np.where(flips, -1, 1) * math.log(49))
    assert decoded.converged.all() and not decoded.bits.any()


def test_alist_files(write):
    text = "# a comment\n3 2\n2 2\n1 2 1\n2 2\n1 0\n1 2\n2 0\n1 2\n2 3\n"
    for variant in (text, text.replace(" 0", ""), text.replace("\n", "\r\n")):
        assert sepset.read_alist(write("h.alist", variant)).toarray().tolist() == [[1, 1, 0], [0, 1, 1]]
    for bad, fault in ((text[:-4] + "1 3\n", "disagree"), (text[:-2], "line 10"), (text[:-2] + "4", "at most 3")):
        with pytest.raises(InputError, match=fault):
            sepset.read_alist(write("h.alist", bad))


@given(seeds)
def test_propagated_labels_are_each_a_weighted_majority(seed):
    rng = np.random.default_rng(seed)
    graph = nx.gnm_random_graph(25, int(rng.integers(50)), seed)
    nx.set_edge_attributes(graph, {edge: int(rng.integers(1, 4)) for edge in graph.edges}, "weight")
    known = {int(node): "abc"[rng.integers(3)] for node in rng.permutation(25)[: rng.integers(6)]}
    labels = sepset.propagate_labels(graph, known)
    for node, label in labels.items():
        assert (label is None) == nx.node_connected_component(graph, node).isdisjoint(known)
        votes = {each: sum(edge["weight"] for u, edge in graph[node].items() if labels[u] == each) for each in "abc"}
        assert label == known[node] if node in known else label is None or votes[label] == max(votes.values())


def test_labels_spread_evenly_along_a_path():
    labels = sepset.propagate_labels([(i, i + 1) for i in range(7)], {0: "left", 7: "right"})
    assert list(labels.values()) == ["left"] * 4 + ["right"] * 4
    with pytest.raises(InputError, match="not in the graph"):
        sepset.propagate_labels([(0, 1)], {2: "x"})
