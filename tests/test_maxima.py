import json
import math
import os
import pickle
import subprocess
import sys
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from pytest import approx

import sepset
from sepset import CPT, Anytime, BayesNet, Exact, Factor, FactorGraph, GraphCut, InputError, impute, infer
from sepset.engines.bounds import relaxation
from sepset.engines.bounds.minibucket import MiniBuckets
from sepset.engines.cuts import maxflow
from sepset.engines.exact.cpu import lowering
from sepset.engines.exact.limits import Limits
from sepset.engines.exact.problem.reduced import reduced_model
from sepset.engines.exact.program import planner
from sepset.engines.exact.tasks import maxima
from sepset.engines.scoring import log_score
from sepset.engines.search.anytime import Search
from sepset.engines.search.branching import BranchAndBound
from sepset.engines.search.pruning import best_above
from sepset.engines.search.shifting import Shifted
from sepset.methods.engines import plan_cache
from sepset.model.evidence import NO_EVIDENCE
from tests.data import answers, needs_data, network
from tests.harness import (
    Enumeration,
    check_maxima,
    random_case,
    random_evidence,
    random_grid,
    random_noisy_network,
    seeds,
    two_nodes,
)
from tests.test_formats import UAI
from tests.test_tables import evidence_of, random_positions


def one_off():
    return mock.patch.object(maxima, "_GENERAL_ENTRIES", -1)


def never_exact():
    return mock.patch.object(Search, "_solve_exactly", return_value=False)


@pytest.mark.kernels
@given(seeds, st.sampled_from([2000, 50_000]))
def test_exact_with_a_general_plan(seed, entries):
    model, _, rng = random_case(seed, entries)
    for _ in range(2):
        check_maxima(model, random_evidence(rng, model), rng)


@pytest.mark.kernels
@given(seeds, st.booleans())
def test_exact_with_evidence_sliced_away(seed, simplified):
    dense = mock.patch.multiple(lowering, _TINY_TERMS=0, _SMALL_TERMS=0)
    with one_off(), dense, mock.patch.object(planner, "SLOW", -1 if simplified else 1e9):
        check_maxima(*random_case(seed))


@given(seeds)
def test_helper_variables_are_summed(seed):
    rng = np.random.default_rng(seed)
    net = random_noisy_network(rng)
    check_maxima(net, random_evidence(rng, net), rng)


@pytest.mark.parametrize("seed", range(4))
def test_slices(seed):
    rng, pairs = np.random.default_rng(seed), [(a, b) for a in range(12) for b in range(a)]
    field = FactorGraph.pairwise(rng.normal(size=(12, 2)), pairs, rng.integers(2, size=(len(pairs), 2, 2)))
    method, scores = Exact(max_memory=20_000, effort="quick"), np.logaddexp.reduce(Enumeration(field).logs, 0)
    check_maxima(field, {}, rng, method, marginal=False)
    assert infer(field, {}, method).most_probable(range(1, 12)).log_score == approx(scores.max())


def test_sprinkler():
    best = pickle.loads(pickle.dumps(infer(sepset.example("sprinkler"), {"W": "T"}).most_probable()))
    assert best == {"C": "T", "S": "F", "R": "T", "W": "T"}
    assert (best.log_score, best.upper_bound, best.optimal) == (approx(math.log(0.324)), best.log_score, True)


@pytest.mark.parametrize("method", [Exact(), Anytime(5)])
def test_mpe_is_not_marginal_map(method):
    posterior = infer(BayesNet([CPT("A", [0.4, 0.6]), CPT("B", [[1, 0], [0.5, 0.5]], "A")]), {}, method)
    assert (posterior.most_probable(), posterior.most_probable(["A"])) == ({"A": 0, "B": 0}, {"A": 1})


def test_ties_break_alike_in_every_process_whatever_came_before():
    code = """if True:
        import sys, numpy as np, sepset
        names = [f"v{i}" for i in range(30)]
        pairs = [(name, names[(i * 7 + 3) % 30]) for i, name in enumerate(names)]
        model = sepset.FactorGraph(sepset.Factor(pair, 1 - np.eye(3)) for pair in pairs)
        for _ in range(int(sys.argv[1])):
            sepset.infer(model, {"v1": 1}, sepset.Exact(effort="thorough")).marginals()
            sepset.infer(model, {"v2": 1}, sepset.Exact(effort="thorough")).most_probable()
        print(sepset.infer(model, {"v0": 2}).top_k(3), sepset.infer(model).sample(3, seed=0).to_dict())
    """
    runs = [
        subprocess.run([sys.executable, "-c", code, n], capture_output=True, env=os.environ | {"PYTHONHASHSEED": n})
        for n in "03"
    ]
    assert runs[0].stdout == runs[1].stdout != b""


@needs_data
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name", ["alarm", "andes", "barley", "hailfinder", "hepar2", "munin1", "pathfinder", "pigs", "water"]
)
def test_scores_agree_with_toulbar2(name, tmp_path):
    pytoulbar2 = pytest.importorskip("pytoulbar2")
    net, evidence = network(name), answers("bnlearn")[name][0]["evidence"]
    sepset.write(net, tmp_path / "model.uai")
    peer = pytoulbar2.CFN(resolution=7, verbose=-1)
    peer.Read(str(tmp_path / "model.uai"))
    for variable, label in evidence.items():
        peer.Assign(net.variables.index(variable), net.states[variable].index(label))
    theirs, ours = evidence_of(net, peer.Solve()[0]), infer(net, evidence).most_probable()
    assert [infer(net, theirs).log_z, infer(net, ours).log_z] == approx([ours.log_score] * 2, abs=1e-4)


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore::sepset.SepsetWarning")
@given(seeds, st.sampled_from([3, 21]))
def test_impute_equals_row_by_row(seed, n_rows):
    model, _, rng = random_case(seed, 10_000)
    rows = random_positions(rng, model, n_rows)
    for row, filled in zip(rows, impute(model, rows, errors="null")):
        posterior = infer(model, evidence_of(model, row))
        assert list(filled) == list(row if posterior.log_z == -math.inf else posterior.most_probable().to_numpy())


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, lambda c: pd.DataFrame(c, dtype="category")])
def test_impute_frames(make, asia):
    frame = make({"id": ["a", "b", "c"], "Lung": ["YES", None, "maybe"], "xray": [None, "no", None]})
    with pytest.warns(sepset.SepsetWarning, match="1 of 3"):
        filled = impute(asia, frame, errors="null")
    assert type(filled) is type(frame)
    expected = {"id": ["a", "b", "c"], "Lung": ["yes", "no", "maybe"], "xray": ["yes", "no", None]}
    assert pa.table(filled).to_pydict() == expected
    assert pa.table(frame)["xray"].null_count == 2


def test_impute_names_an_impossible_row(asia):
    with pytest.raises(sepset.ImpossibleEvidence, match="in row x"):
        impute(asia, pd.DataFrame({"lung": "yes", "either": ["yes"] * 20 + ["no"]}, [*range(20), "x"]))


def random_attractive_field(rng, k, zeros):
    n = rng.integers(1, 13 if k == 2 else 7)
    factors = [Factor(v, rng.integers(not zeros, 9, k)) for v in range(n)]
    for _ in range(3 * n * (n > 1)):
        distance = np.minimum(np.abs(np.subtract.outer(range(k), range(k))), rng.integers(1, 3))
        logs = rng.integers(-2, 3, k) + rng.integers(-2, 3, (k, 1)) - rng.choice([0, 1, rng.random() * 3]) * distance
        if zeros and k == 2 and rng.random() < 0.2:
            logs = logs + np.where(
                [[[0, 1], [0, 0]], [[0, 1], [1, 0]], [[1, 1], [0, 0]], [[0, 1], [1, 1]]][rng.integers(4)], -np.inf, 0
            )
        factors.append(Factor(rng.permutation(n)[:2].tolist(), log_table=logs))
    return FactorGraph(factors)


@pytest.mark.kernels
@settings(max_examples=300)
@given(seeds, st.booleans(), st.sampled_from([1, 10**6]))
def test_a_binary_cut_is_exact(seed, zeros, split):
    rng = np.random.default_rng(seed)
    field = random_attractive_field(rng, 2, zeros)
    evidence = random_evidence(rng, field)
    with mock.patch.object(maxflow, "_WORTH_SPLITTING", split):
        check_maxima(field, evidence, rng, GraphCut(), k=1, marginal=False)
        assert (
            Enumeration(field, evidence).log_z == -math.inf
            or infer(field, evidence, GraphCut()).most_probable().optimal
        )


@pytest.mark.kernels
@pytest.mark.parametrize("strength", [0.3, 1, 4])
def test_a_large_cut_agrees_with_elimination(strength):
    grid = FactorGraph.grid(np.random.default_rng(0).normal(size=(3000, 8, 2)), strength * np.eye(2))
    assert infer(grid, {5: 1}, GraphCut()).most_probable() == infer(grid, {5: 1}).most_probable()


@pytest.mark.kernels
@given(seeds)
def test_no_expansion_improves_on_alpha_expansion(seed):
    rng = np.random.default_rng(seed)
    field = random_attractive_field(rng, 4, False)
    evidence = random_evidence(rng, field, soft=False)
    check_maxima(field, evidence, rng, GraphCut(), k=1, marginal=False)
    best, logs = infer(field, evidence, GraphCut()).most_probable(), Enumeration(field, evidence).logs
    for alpha in range(4):
        assert logs[np.ix_(*([state, alpha] for state in best.values()))].max() <= best.log_score + 1e-9


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (1 + np.eye(2)[::-1], r"factor 1 over \[0, 1\], which is not submodular"),
        (np.exp(-(np.subtract.outer(range(3), range(3)) ** 2.0)), "is not a metric"),
        (np.ones((2, 2, 2)), "more than two variables"),
    ],
)
def test_a_model_that_does_not_qualify_for_a_cut(table, message):
    field = FactorGraph([Factor([], 1), Factor(range(table.ndim), table)])
    with pytest.raises(InputError, match=message):
        infer(field, method=GraphCut()).most_probable()


@pytest.mark.parametrize(
    "ask", [lambda p: p.marginals(), lambda p: p.log_z, lambda p: p.top_k(2), lambda p: p.most_probable("A")]
)
def test_a_cut_names_the_method_for_other_questions(ask):
    with pytest.raises(InputError, match="use Exact"):
        ask(infer(sepset.example("chain"), method=GraphCut()))


@given(seeds)
def test_anytime_is_exact_where_that_fits(seed):
    model, evidence, rng = random_case(seed)
    check_maxima(model, evidence, rng, Anytime(600), k=1)
    assert (
        Enumeration(model, evidence).log_z == -math.inf or infer(model, evidence, Anytime(600)).most_probable().optimal
    )


def rounds(count):
    """A clock that moves only when it is read, so that a search does the same work on any machine."""
    return mock.patch.object(Search, "_used", side_effect=(i / count for i in range(10**6)))


def never_proving():
    return mock.patch.object(Search, "_prove", return_value=None)


@pytest.mark.kernels
@given(seeds, st.sampled_from([1, 2**20]), st.booleans())
def test_branch_and_bound_finds_the_best_above_any_floor(seed, memory, pruning):
    model, _, rng = (
        random_case(seed) if seed % 2 else (random_grid(3, 3, 3, seed, 2.0), {}, np.random.default_rng(seed))
    )
    best = Enumeration(model, {}).logs.max()
    builder, limits = plan_cache(model.data).builder, Limits(2**20, math.inf)
    if (reduced := reduced_model(builder, NO_EVIDENCE, builder.everything, limits)) is None or not len(reduced.logs.at):
        return
    shifted = Shifted(reduced.logs)
    shifted.sweep()
    for floor in max(best, -1e5) + np.array([1e-6, -1e-6, -rng.exponential(5)]):
        # Even tiny models are split, and the cache may have one slot.
        with (
            mock.patch.object(relaxation, "BYTES_AN_ENTRY", 2**20),
            mock.patch("sepset.engines.search.pruning._NARROW", 0),
        ):
            search = BranchAndBound(MiniBuckets(reduced, 2**20, 1), memory)
            found = (
                best_above(shifted, floor, limits, lambda: True) if pruning else search.best_above(floor, lambda: True)
            )
        assert found is None if best < floor else log_score(reduced.logs, found) == pytest.approx(best, abs=1e-7)


@given(seeds)
def test_the_search_proves_what_it_finds(seed):
    model, evidence, rng = random_case(seed)
    with never_exact(), rounds(500):
        check_maxima(model, evidence, rng, Anytime(1, threads=1), k=1, marginal=False)
    if Enumeration(model, evidence).log_z > -math.inf:
        with never_exact(), rounds(500):
            assert infer(model, evidence, Anytime(1, threads=1)).most_probable().optimal


@pytest.mark.parametrize("variables", [None, [0]])
def test_the_search_proves_that_five_pigeons_have_no_four_holes(variables):
    with np.errstate(divide="ignore"):
        pigeons = FactorGraph.pairwise(
            np.zeros((5, 4)), [(a, b) for a in range(5) for b in range(a)], np.log(1 - np.eye(4))
        )
    with never_exact(), rounds(300), pytest.raises(sepset.ImpossibleEvidence):
        infer(pigeons, {}, Anytime(1, threads=1)).most_probable(variables)


@given(seeds)
def test_the_bound_on_marginal_map_holds_and_is_not_far_off(seed):
    grid, asked = random_grid(3, 3, 2, seed), [0, 4, 8]
    with never_exact(), rounds(60), mock.patch.object(Search, "_planning", return_value=0):
        found = infer(grid, {}, Anytime(1, threads=1)).most_probable(asked)
    assert -1e-9 <= found.upper_bound - infer(grid).most_probable(asked).log_score <= 3 * math.log(2) / 8 + 1e-9


@pytest.mark.kernels
@given(seeds, st.sampled_from([1e-6, 1e-3, 0.1]))
@example(20010579, 1e-3)
def test_the_search_keeps_its_promises(seed, seconds):
    model, evidence, rng = random_case(seed)
    for marginal in (False, True):
        with never_exact(), rounds(60):
            try:
                check_maxima(model, evidence, rng, Anytime(seconds, threads=1), k=1, marginal=marginal)
            except sepset.TooExpensive as error:
                assert "no assignment of positive weight" in str(error)


@pytest.mark.parametrize("variables", [None, range(0, 196, 5)])
def test_the_search_finds_the_optimum_of_a_spin_glass(variables):
    rng, grid = np.random.default_rng(0), random_grid(14, 14)
    edges = grid.to_networkx().edges
    couplings = 3 * rng.normal(size=(len(edges), 1, 1)) * (2 * np.eye(2) - 1)
    glass = FactorGraph.pairwise(rng.normal(size=(196, 2)), edges, couplings)
    with never_exact(), never_proving(), rounds(600):
        found = infer(glass, {}, Anytime(0.05, threads=1)).most_probable(variables)
    best = infer(glass).most_probable()
    assert infer(glass, found).log_z >= infer(glass, {v: best[v] for v in found}).log_z - 1e-9
    assert found.upper_bound >= found.log_score >= best.log_score - 1e-9


def test_the_search_starts_feasibly_in_spite_of_zeros():
    pairs = [(a, b) for a in range(40) for b in range(a) if (a - b) % 5]
    with np.errstate(divide="ignore"):
        colouring = FactorGraph.pairwise(np.zeros((40, 5)), pairs, np.log(1 - np.eye(5)))
    with never_proving(), rounds(300):
        found = infer(colouring, {}, Anytime(1, threads=1)).most_probable()
    assert found.optimal
    assert all(found[a] != found[b] for a, b in pairs)


def test_commands(cli, write):
    result = json.loads(cli("query", "sprinkler", "-e", "W=T", "--most-probable", "--format", "json").out)
    assert (result["assignment"], result["optimal"]) == ({"C": "T", "S": "F", "R": "T", "W": "T"}, True)
    assert (
        cli("query", "chain", "-e", "D=1", "--most-probable", "--method", "graph-cut", "--format", "csv").out.count(
            ",1"
        )
        == 4
    )
    arguments = "solve", write("a.uai", UAI), "--task"
    assert cli(*arguments, "MPE", "--evidence", write("a.evid", "1 1 0")) == (0, "MPE\n2 1 0\n", "")
    assert cli(*arguments, "MMAP", "--query", write("a.query", "1 1"), "--seconds", 60) == (0, "MMAP\n1 1 2\n", "")
    assert "needs --query" in cli(*arguments, "MMAP").err


def test_ctrl_c_prints_the_best_so_far(cli, tmp_path):
    sepset.write(random_grid(30, 30, 3), path := tmp_path / "grid.uai")
    with never_exact(), mock.patch.object(Search, "_explore", side_effect=KeyboardInterrupt):
        outcome = cli("solve", path, "--task", "MPE", "--seconds", 5, "-o", tmp_path / "out")
    assert (outcome.status, len((tmp_path / "out").read_text().split())) == (130, 902)
    assert "best so far" in outcome.err


def test_bad_options():
    for build in (lambda: Anytime(0), lambda: Anytime(math.inf), lambda: infer(two_nodes()).top_k(0)):
        with pytest.raises(InputError):
            build()


def test_many_assignments_keep_to_the_limits(asia):
    grid = FactorGraph.grid(np.random.default_rng(0).normal(size=(8, 8, 2)), np.eye(2))
    chain = sepset.Chain(np.zeros((64, 2)), np.eye(2))
    for model in (grid, chain):
        for method in (Exact(max_memory="20MB"), Exact(max_seconds=3), Anytime(3)):
            with pytest.raises(sepset.TooExpensive, match="500,000 assignments"):
                infer(model, {}, method).top_k(500_000)
    assert len(infer(asia).top_k(10**12)) == 128 and len(infer(grid).top_k(10**12, [0, 1])) == 4
    with pytest.raises(sepset.TooExpensive, match="this chain"):
        infer(sepset.Chain(np.zeros((100_000, 2)), np.eye(2)), {}, Exact(max_memory="2MB")).marginals()


@pytest.mark.parametrize("offset", [0, 5])
def test_a_metric_in_single_precision_is_a_metric(offset):
    steps, unary = np.arange(8), np.random.default_rng(0).normal(size=(4, 4, 8))
    table = offset - 0.4 * abs(steps[:, None] - steps)
    single, double = (
        infer(FactorGraph.grid(unary, table.astype(kind)), {}, GraphCut()).most_probable() for kind in ("f4", "f8")
    )
    assert single == double
    table[0, 7] -= 1e-4
    with pytest.raises(InputError, match="not a metric"):
        infer(FactorGraph.grid(unary, table), {}, GraphCut()).most_probable()
