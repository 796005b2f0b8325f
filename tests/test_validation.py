"""Cross-validation, its page and its command; and the classifier on a user's graph."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn import metrics
from sklearn.base import clone

import sepset
from sepset import InputError, cross_validate
from tests.test_priors import sample
from tests.test_structures import factory


@pytest.fixture
def rows(asia):
    return sample(asia, 600, missing=0.05).set_axis(range(100, 700))


@pytest.mark.parametrize("states", [2, 3])
def test_the_figures_are_scikit_learns(states):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(states, size=400), rng.integers(1, 4, 400)
    frame = pd.DataFrame({"y": y, "x": y + rng.normal(size=400), "z": (y + (rng.random(400) < 0.4)) % 2})
    report = cross_validate(frame, "y", folds=4, weights=weights)
    shares, by = report.predictions.to_numpy(), {"sample_weight": weights}
    assert report.accuracy == pytest.approx(metrics.accuracy_score(y, shares.argmax(axis=1), **by))
    assert report.log_loss == pytest.approx(metrics.log_loss(y, shares, **by))
    assert report.auc == pytest.approx(
        metrics.roc_auc_score(y, shares[:, 1] if states == 2 else shares, multi_class="ovr", **by)
    )
    assert np.array_equal(report.confusion, metrics.confusion_matrix(y, shares.argmax(axis=1), **by))
    last = report.calibration.query(f"state == {states - 1}")
    assert np.average(last["observed"], weights=last["count"]) == pytest.approx(
        np.average(y == states - 1, weights=weights)
    )


@pytest.mark.parametrize("options", [{}, {"bins": 3}, {"search": "pc"}, {"tiers": [["heat"], ["fault"]]}])
def test_a_fold_learns_nothing_from_its_own_rows(options):
    frame = sample(factory(), 900, missing=0.03)
    report = cross_validate(frame, "fault", folds=3, **options)
    held_out, spoilt = frame.index[report.folds == 0], frame.copy()
    spoilt.loc[held_out[1:], ["heat", "load", "wear"]] = np.random.default_rng(1).normal(90, 9, (len(held_out) - 1, 3))
    again = cross_validate(spoilt, "fault", folds=3, **options).predictions
    assert again.loc[held_out[0]].equals(report.predictions.loc[held_out[0]])
    assert not again.loc[held_out[1:]].equals(report.predictions.loc[held_out[1:]])


def test_each_fold_is_fit_and_predict_proba(asia, rows):
    report = cross_validate(rows, "bronc", asia, 3, sample_size=20, fixed="either")
    assert report.n_rows == rows["bronc"].count() and report.predictions.index.equals(rows.index)
    assert np.ptp(rows.groupby([report.folds, "bronc"]).size().xs("yes", level=1)) <= 1
    net = sepset.fit(rows[report.folds != 1], asia, sample_size=20, fixed="either").model
    expected = sepset.predict_proba(net, rows[report.folds == 1].drop(columns="bronc"), "bronc")
    pd.testing.assert_frame_equal(report.predictions[report.folds == 1], expected)


def test_any_frame_order_or_threads(rows):
    text = rows.astype(str).reset_index(drop=True)
    expected = cross_validate(text, "bronc", folds=3).predictions
    for frame in (text.iloc[:, ::-1], pl.from_pandas(text), pa.Table.from_pandas(text)):
        pd.testing.assert_frame_equal(
            cross_validate(frame, "bronc", folds=3, threads=1).predictions, expected, atol=1e-9
        )


def test_groups_keep_repeated_rows_from_flattering():
    rng = np.random.default_rng(0)
    patients = pd.DataFrame(
        {"ill": rng.integers(2, size=60), "ward": rng.integers(20, size=60), "bed": rng.integers(9, size=60)}
    )
    visits, graph = (
        pd.concat([patients.reset_index(names="id")] * 8, ignore_index=True),
        [("ward", "ill"), ("bed", "ill")],
    )
    assert cross_validate(visits, "ill", graph, ignore="id").accuracy > 0.8
    report = cross_validate(visits, "ill", graph, groups="id")
    assert report.accuracy < 0.65 and report.folds.groupby(visits["id"]).nunique().max() == 1


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("heat", {}, "is a measurement"),
        ("falt", {}, "fault"),
        ("fault", {"folds": 1}, "folds"),
        ("fault", {"folds": 99}, "only 50 rows"),
        ("fault", {"structure": [], "search": "pc"}, "guides a search"),
        ("fault", {"fixed": "load"}, "needs a structure"),
        ("fault", {"bin": 3}, "did you mean 'bins'"),
        ("fault", {"client": "tcp://here"}, "Client"),
    ],
)
def test_bad_requests(target, options, message):
    with pytest.raises(InputError, match=message):
        cross_validate(sample(factory(), 50), target, **options)


def test_the_command_and_its_page(cli, rows, tmp_path):
    rows.rename(columns={"bronc": "<b>"}).to_csv(cases := tmp_path / "cases.csv", index=False)
    page, saved = tmp_path / "report.html", tmp_path / "net.json"
    done = cli(
        "validate",
        cases,
        "-t",
        "<b>",
        "--folds",
        3,
        "--tier",
        "smoke,asia",
        "--tier",
        "<b>",
        "-o",
        page,
        "--save",
        saved,
        "--format",
        "json",
    )
    report = cross_validate(sepset.read_cases(cases), "<b>", folds=3, tiers=[["smoke", "asia"], ["<b>"]])
    figures = json.loads(done.out)
    assert (figures["accuracy"], figures["auc"]) == pytest.approx((report.accuracy, report.auc))
    assert "counted in no figure" in done.err and sepset.read(saved).parents == report.model.parents
    text = page.read_text()
    assert text == report.to_html() and "Predicting &lt;b&gt;" in text and "<script" not in text
    assert all(f"<h2>{part}" in text for part in ("Confusion", "ROC", "Calibration", "The network"))
    assert "accuracy" in cli("validate", cases, "-t", "dysp", "--folds", 2).out
    assert "must end in .html" in cli("validate", cases, "-t", "dysp", "-o", saved).err


def test_the_command_updates_a_network(cli, asia, rows, tmp_path):
    rows.to_csv(cases := tmp_path / "cases.csv", index=False)
    cli("fit", cases, "--structure", "asia", "--sample-size", 50, "--fixed", "either", "-o", tmp_path / "net.json")
    expected = sepset.fit(rows, asia, sample_size=50, fixed="either").model
    np.testing.assert_allclose(sepset.read(tmp_path / "net.json").cpt("dysp").table, expected.cpt("dysp").table)
    assert "--fixed needs --structure" in cli("fit", cases, "--fixed", "either", "-o", tmp_path / "other.json").err


def test_a_classifier_on_a_given_graph(asia):
    frame = sample(asia, 500).astype(str)
    X, y = frame.drop(columns="bronc"), frame["bronc"]
    classifier = clone(sepset.BayesNetClassifier(asia.to_networkx())).fit(X, y)
    expected = sepset.predict_proba(sepset.fit(frame, asia.to_networkx()).model, X, "bronc")
    np.testing.assert_allclose(classifier.predict_proba(X), expected)
    assert sepset.BayesNetClassifier([("bronc", "dysp")]).fit(X, y.to_numpy()).model_.parents["dysp"] == ("bronc",)
    with pytest.raises(InputError, match="dyspnoea"):
        sepset.BayesNetClassifier([("bronc", "dyspnoea")]).fit(X, y)
