import math
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import sepset
from sepset import CPT, BayesNet, Exact, InputError, predict, predict_proba, score_samples
from sepset.engines.exact.tasks import cases
from sepset.model.evidence import Cases
from tests.data import needs_data, network
from tests.harness import Enumeration, assert_close, random_case, random_grid, seeds, two_nodes


def random_positions(rng, model, n_rows):
    """Each column is observed never, sometimes or always."""
    cards = [len(labels) for labels in model.states.values()]
    missing = rng.random((n_rows, len(cards))) < rng.choice([0, 0, 0.3, 0.7, 1], len(cards))
    return np.where(missing, -1, rng.integers(cards, size=missing.shape))


def evidence_of(model, row, without=()):
    return {v: model.states[v][s] for v, s in zip(model.variables, row) if s >= 0 and v not in without}


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore::sepset.SepsetWarning")
@given(seeds, st.sampled_from([300, 20_000]), st.sampled_from([1, 9, 70]), st.sampled_from([-1e9, 30, 1e9]))
def test_tables_equal_enumeration_row_by_row(seed, entries, n_rows, gather_cost):
    model, _, rng = random_case(seed, entries)
    rows, prior = random_positions(rng, model, n_rows), Enumeration(model).log_z
    targets = [model.variables[i] for i in rng.permutation(len(model.variables))[: rng.integers(1, 3)]]
    with mock.patch.object(cases, "_GATHER_COST", gather_cost):
        found, scores = predict_proba(model, rows, targets, errors="null"), score_samples(model, rows)
    for row in rng.permutation(n_rows)[:8]:
        log_z = Enumeration(model, evidence_of(model, rows[row])).log_z
        assert scores[row] == approx(log_z if log_z == -math.inf else log_z - prior, rel=1e-9, abs=1e-9)
        truth = Enumeration(model, evidence_of(model, rows[row], targets))
        if truth.log_z == -math.inf:
            assert np.isnan(found[row]).all()
        else:
            assert_close(found[row], np.concatenate([truth.marginal(target) for target in targets]))


@needs_data
@pytest.mark.parametrize("missing", [0, 0.3, 0.95])
@pytest.mark.parametrize("name", ["alarm", "hailfinder", "andes", "pigs", "munin1"])
def test_tables_equal_infer(name, missing):
    net, rng = network(name), np.random.default_rng(0)
    frame = sepset.infer(net).sample(20 if name == "munin1" else 300, seed=0)
    frame, target = frame.mask(rng.random(frame.shape) < missing), net.variables[7]
    found, scores = predict_proba(net, frame, target).to_numpy(), score_samples(net, frame)
    for row in (0, 11, len(frame) - 1):
        assert_close(found[row], sepset.infer(net, frame.drop(columns=target).iloc[row]).marginal(target).to_numpy())
        assert scores[row] == approx(sepset.infer(net, frame.iloc[row]).log_z, rel=1e-11)


def test_a_model_too_wide_for_one_plan_is_scored_by_row():
    grid, rng = random_grid(30, 30), np.random.default_rng(0)
    rows = np.where(rng.random((40, 900)) < 0.4, -1, rng.integers(2, size=(40, 900)))
    found = predict_proba(grid, rows, 31, Exact(max_memory="100MB"))
    assert_close(found[5], sepset.infer(grid, evidence_of(grid, rows[5], [31])).marginal(31).to_numpy())


@pytest.mark.parametrize("gaps", [False, True])
def test_each_row_is_scaled_by_itself(gaps):
    net = BayesNet([CPT("class", [0.5, 0.5]), *(CPT(i, [[0.9, 0.1], [0.1, 0.9]], ["class"]) for i in range(2000))])
    votes = np.repeat([-1, 1, 0], [1, 1001, 999])
    rows = np.array([votes, np.ones_like(votes), np.full_like(votes, -1) if gaps else np.zeros_like(votes)] * 40)
    assert predict_proba(net, rows, "class")[:, 1] == approx([81 / 82, 1, 0.5 * gaps] * 40, rel=1e-10)
    assert score_samples(net, rows)[1] == approx(math.log(0.5) + 2000 * math.log(0.9))


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
@pytest.mark.parametrize("cells", [[1, None], [1.0, math.nan], ["1", ""], [" 1.0", "NA"], [True, None]])
def test_missing_cells_in_every_kind_of_frame(make, cells):
    frame = make({"id": ["x", "y"], "B": cells, "A": [0, 0]})
    found, best = predict_proba(two_nodes(), frame, "A"), predict(two_nodes(), frame, ["A"])
    assert type(found) is type(best) is type(frame)
    assert pa.table(found).to_pydict() == {"A=0": approx([3 / 19, 0.6]), "A=1": approx([16 / 19, 0.4])}
    assert pa.table(best).to_pydict() == {"A": [1, 0]}
    assert score_samples(two_nodes(), frame) == approx(np.log([0.06, 0.6]))


@pytest.mark.parametrize(
    "frame",
    [
        *(pd.DataFrame({"xray": ["no", None, "yes"]}, dtype=kind) for kind in ("category", "string[python]", object)),
        pd.DataFrame({"xray": pd.Categorical(["no", None, "yes"], ["unused", "yes", "no"])}),
        pd.DataFrame({" XRay": [False, None, True]}, dtype="boolean"),
        pd.DataFrame({"xray": [False, math.nan, "Yes"], 7: [[], [], []]}),
        *(
            pl.DataFrame({"xray": ["no", None, "yes"]}, {"xray": kind})
            for kind in (pl.Categorical, pl.Enum(["yes", "no"]))
        ),
        pa.table({"xray": pa.chunked_array([pa.array(part).dictionary_encode() for part in (["no", None], ["yes"])])}),
        pa.table({"xray": pa.chunked_array([["no"], [None, "yes"]]), "dysp": pa.nulls(3)}),
    ],
)
def test_kinds_of_column(asia, frame):
    assert score_samples(asia, frame) == approx(np.log([0.88970996, 1, 0.11029004]))


def test_true_is_not_the_label_1():
    with pytest.raises(InputError, match="row 1, column 'B'"):
        predict(two_nodes((2, 1)), pd.DataFrame({"B": [1, True]}, dtype=object), "A")


def test_the_index_is_kept(asia):
    frame = pd.DataFrame({"xray": ["yes", "no", "yes"]}, index=pd.Index(["c", "a", "c"], name="patient"))
    found = predict_proba(asia, frame, ["lung", "tub"])
    assert found.index.identical(frame.index)
    assert list(found) == ["lung=yes", "lung=no", "tub=yes", "tub=no"]
    assert predict_proba(asia, frame[:0], "lung").shape == (0, 2)


def test_bad_and_impossible_rows(asia):
    frame = pd.DataFrame({"lung": ["no", "yes", "no"], "either": ["no", "no", "maybe"], "xray": "yes"}, [10, 20, 30])
    with pytest.raises(InputError, match="row 30, column 'either': there is no state 'maybe'"):
        predict_proba(asia, frame, "smoke")
    with pytest.raises(sepset.ImpossibleEvidence, match=r"in row 20: .* lung=yes, either=no together"):
        predict(asia, frame[:2], "smoke")
    for ask in (predict, predict_proba):
        with pytest.warns(sepset.SepsetWarning, match="2 of 3 rows"):
            assert ask(asia, frame, "smoke", errors="null").isna().all(axis=1).tolist() == [False, True, True]
    with pytest.warns(sepset.SepsetWarning, match="1 of 3 rows"):
        assert score_samples(asia, frame, errors="null")[1:] == approx([-math.inf, math.nan], nan_ok=True)


@pytest.mark.parametrize("header", ["x-ray", "xrya", "xrey", "xry", "Smoker", "dyspn", "tab", "bronch"])
def test_a_misspelt_header_is_not_lost(asia, header):
    frame = pd.DataFrame({"asia": ["yes"], header: ["yes"]})
    with pytest.raises(InputError, match=f"{header!r} is not a variable, but looks like"):
        predict(asia, frame, "lung")
    assert predict(asia, frame, "lung", ignore=[header])["lung"].tolist() == ["no"]


def test_other_columns_are_passed_over(asia):
    frame = pd.DataFrame(dict.fromkeys(["id", "name", "date", "age", "notes", "xray", "xray2"], "yes"), [0])
    assert score_samples(asia, frame) == approx(np.log([0.11029004]))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (pd.DataFrame({"id": [1]}), "no column is a variable"),
        (pd.DataFrame({"B": [1], "b": [1]}), "both the variable 'B'"),
        (pd.DataFrame({"B": [[1]]}), "does not hold labels"),
        (pl.DataFrame({"B": [1]}).lazy(), "not a LazyFrame"),
        (np.zeros((1, 2)), "must hold integers"),
        (np.array([[0, 0], [0, 2]]), "row 1, column 1: 'B' has 2 states"),
    ],
)
def test_bad_tables(table, message):
    with pytest.raises(InputError, match=message):
        predict(two_nodes(), table, "A")


def test_arrays_give_arrays():
    assert predict(two_nodes(), np.array([[0, 1], [1, -1]], np.int8), "A").tolist() == [[1], [0]]


def test_rows_that_must_repeat_are_scored_once(asia):
    rows = np.full((3000, 8), -1)
    rows[:, [2, 6, 7]] = np.random.default_rng(0).integers(-1, 2, (3000, 3))
    distinct, which = Cases(np.arange(8), np.ascontiguousarray(rows.T, np.int32)).few_distinct()
    assert distinct.n_rows == 27 and (distinct.codes[:, which] == rows.T).all()
    found, scores = predict_proba(asia, rows, ["lung"]), score_samples(asia, rows)
    for row in range(0, 3000, 100):
        posterior = sepset.infer(asia, evidence_of(asia, rows[row]))
        assert found[row, 0] == approx(posterior.marginal("lung")["yes"]) and scores[row] == approx(posterior.log_z)


def test_complete_rows_score_as_their_findings_do(asia):
    rows = np.random.default_rng(0).integers(2, size=(40, 8))
    expected = [Enumeration(asia, evidence_of(asia, row)).log_z for row in rows]
    assert score_samples(asia, rows) == approx(expected) and -math.inf in expected
