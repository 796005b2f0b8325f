"""Whatever carries labels is read by them, and what could be read in two ways is refused."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from pytest import approx

import sepset
from sepset import CPT, HMM, BayesNet, BayesNetClassifier, Chain, Factor, FactorGraph, InputError, NoisyMax, infer
from tests.harness import Enumeration, random_network, seeds, two_nodes


def shuffled(table, rng):
    """With its rows, columns and levels in a random order, and perhaps stacked or transposed."""
    table = table.iloc[rng.permutation(len(table))]
    if table.index.nlevels > 1:
        table = table.reorder_levels(rng.permutation(table.index.nlevels).tolist())
    if table.ndim == 1:
        return table
    table = table.iloc[:, rng.permutation(table.shape[1])]
    if table.index.names == [None]:
        return table.iloc[0] if rng.random() < 0.5 else table
    return [table, table.T, table.stack(future_stack=True)][rng.integers(3)]


@given(seeds)
def test_tables_go_back_in_whatever_their_order(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng, 300)
    if seed % 3 == 0:
        net = BayesNet(CPT(v, net.cpt(v).table, net.parents[v]) for v in net.variables)
    nodes = [CPT(v, shuffled(net.cpt(v).to_pandas(), rng), rng.permutation(net.parents[v])) for v in net.variables]
    np.testing.assert_allclose(Enumeration(BayesNet(nodes, net.states)).logs, Enumeration(net).logs, rtol=1e-12)
    reordered = {v: [labels[i] for i in rng.permutation(len(labels))] for v, labels in net.states.items()}
    joint = infer(net).marginal(*net.variables[:3])
    factor = Factor(net.variables[:3], shuffled(joint.to_pandas(), rng))
    for copy in (BayesNet(nodes), BayesNet(map(net.cpt, net.variables), reordered), FactorGraph([factor])):
        assert dict(infer(copy).marginal(*net.variables[:3])) == approx(dict(joint))


@pytest.mark.parametrize(
    "change",
    [
        lambda frame: frame.sort_index(),
        lambda frame: frame[["no", "yes"]].rename_axis(None).rename_axis(columns=None),
        lambda frame: frame.sort_index().to_dict("index"),
        lambda frame: frame.stack(future_stack=True).sort_index().to_dict(),
        lambda frame: [{"no": 0.9, "yes": 0.1}, {"yes": 0.01, "no": 0.99}],
        lambda frame: pl.DataFrame(frame[["no", "yes"]].to_dict("list")),
    ],
)
def test_a_table_of_asia_in_each_form(asia, change):
    lung = CPT("lung", change(asia.cpt("lung").to_pandas()), ["smoke"])
    net = BayesNet([lung if v == "lung" else asia.cpt(v) for v in asia.variables], ["yes", "no"])
    assert infer(net, {"smoke": "yes"}).marginal("lung")["yes"] == approx(0.1)


def test_a_root_takes_a_series_a_mapping_or_a_distribution(asia):
    for table in (pd.Series({"no": 0.99, "yes": 0.01}), {"no": 0.99, "yes": 0.01}, infer(asia).marginal("asia")):
        assert BayesNet([CPT("asia", table)], ["yes", "no"]).cpt("asia").table == approx([0.01, 0.99])


def test_labels_that_do_not_fit_are_named(asia):
    frame = asia.cpt("lung").to_pandas()
    for table, states, fault in (
        (frame.rename_axis("bronc"), ["yes", "no"], "an axis named 'bronc'"),
        (frame.rename(index={"no": "never"}), ["yes", "no"], "no state 'never' of 'smoke'"),
        (frame.iloc[[0, 0]], ["yes", "no"], "two entries"),
        (frame.iloc[:1], ["yes", "no"], "has the labels"),
        (pd.DataFrame(frame.to_numpy()), [1, 0], "could be states .* or positions"),
    ):
        with pytest.raises(InputError, match=fault):
            BayesNet([CPT("smoke", [0.5, 0.5]), CPT("lung", table, ["smoke"])], states)
    with pytest.raises(InputError, match="no entry for"):
        CPT("dysp", asia.cpt("dysp").to_pandas().iloc[1:], ["bronc", "either"])


def test_factors_agree_on_labels_in_any_order():
    f, g = Factor("x", pd.Series({"a": 1, "b": 2})), Factor("x", pd.Series({"b": 5, "a": 3}))
    assert (f * g).table.tolist() == [3, 10] and (g / f).table.tolist() == [2.5, 3]
    assert dict(infer(FactorGraph([f, g], {"x": ["b", "a"]})).marginal("x")) == approx({"a": 3 / 13, "b": 10 / 13})
    assert infer(FactorGraph([Factor("x", pd.Series([1, 3], [0, 1]))], {"x": [1, 0]})).marginal("x")[1] == approx(0.75)
    with pytest.raises(InputError, match="two orders"):
        FactorGraph([f, g, Factor("x", [1, 2])])


def test_other_models_read_labels_too():
    states, unary, pair = ["a", "b"], np.array([[0.0, 1], [2, 0], [0, 0]]), np.array([[1.0, 0], [0.5, 2]])
    emissions, steps = pd.DataFrame(unary, list("xyx"), states), pd.DataFrame(pair, states, states).iloc[::-1]
    expected = Enumeration(Chain(unary, pair, [0, 3])).logs
    chain = Chain(emissions, steps.iloc[:, ::-1], pd.Series({"b": 3, "a": 0}))
    assert chain.states[0] == ("a", "b") and np.array_equal(Enumeration(chain).logs, expected)
    field = FactorGraph.pairwise(pd.DataFrame(unary, columns=states).iloc[::-1], [[0, 1], [1, 2]], steps)
    assert np.array_equal(Enumeration(field).logs, Enumeration(Chain(unary, pair)).logs)
    rows = pd.DataFrame([[0.0, 1], [0.3, 0.7]], ["no", "yes"], ["bad", "none"])
    node = NoisyMax("ache", {"flu": rows}, {"bad": 0, "none": 1}, ["none", "bad"])
    assert infer(BayesNet([CPT("flu", {"yes": 1, "no": 0}), node])).marginal("ache")["bad"] == approx(0.3)
    hmm = HMM.from_tables(
        pd.Series({"a": 1, "b": 0}),
        pd.DataFrame([[0.2, 0.8], [0.9, 0.1]], ["b", "a"], ["a", "b"]),
        pd.DataFrame([[0.4, 0.6], [0.3, 0.7]], ["b", "a"], ["T", "H"]),
    )
    assert hmm.score([["H", "T"]]) == approx(math.log(0.7 * (0.9 * 0.3 + 0.1 * 0.4)))


def test_weights_and_classes_follow_their_rows():
    frame, weights = pd.DataFrame({"x": list("abb")}, [7, 8, 9]), pd.Series({9: 1, 8: 1, 7: 8})
    assert sepset.fit(frame, [], 0, weights=weights).model.cpt("x").table == approx([0.8, 0.2])
    with pytest.raises(InputError, match="other labels"):
        sepset.fit(frame, [], weights=weights.reset_index(drop=True))
    with pytest.raises(InputError, match=r"by label.*by position"):
        BayesNetClassifier().fit(frame, weights)
    X = pd.DataFrame({0: [0, 0, 1, 1], 1: [0, 1, 0, 1]})
    assert BayesNetClassifier().fit(X, X[0]).predict(X[[1, 0]]).tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("spellings", [["AA", "Aa", "aa"], ["3.1", "3.10"], ["1", "01"], [True, 1]])
def test_spellings_are_not_merged_by_a_guess(spellings):
    frame = pd.DataFrame({"g": pd.Series(spellings * 2, dtype=object), "y": [0, 1] * len(spellings)})
    estimand = sepset.identify([("g", "y")], "y", "g")
    for call in (
        lambda: sepset.fit(frame, []),
        lambda: sepset.learn_structure(frame),
        lambda: estimand.estimate(frame, {"g": spellings[0]}),
    ):
        with pytest.raises(InputError, match=f"(?=.*{spellings[0]!r})(?=.*{spellings[1]!r}).*states="):
            call()
    with pytest.raises(InputError, match=f"(?=.*{spellings[0]!r})(?=.*{spellings[1]!r})(?!.*states=).*categorical"):
        BayesNetClassifier().fit(frame[["g"]], frame["y"])  # It has no `states`.


def test_declared_spellings_mean_what_is_declared(cli, write, tmp_path):
    cells = ["AA", "Aa", " Aa", "aa"]
    plain, three = pd.DataFrame({"g": cells}), ["AA", "Aa", "aa"]
    assert sepset.fit(plain, [], 0, {"g": three}).model.cpt("g").table == approx([0.25, 0.5, 0.25])
    assert sepset.fit(plain, [], 0, {"g": ["aa", "b"]}).model.cpt("g").table == approx([1, 0])
    assert list(sepset.learn_structure(plain, states={"g": three})) == ["g"]
    for frame in (
        pd.DataFrame({"g": pd.Categorical(three)}),
        pl.DataFrame({"g": three}, {"g": pl.Categorical}),
        pa.table({"g": pa.array(three).dictionary_encode()}),
    ):
        assert sepset.fit(frame, []).model.states["g"] == tuple(three)
    arguments = "fit", write("cases.csv", "\n".join(["g", *cells])), "-o", tmp_path / "net.json"
    assert "--states 'g'=A,B" in (refused := cli(*arguments)).err and refused.status == 2
    assert cli(*arguments, "--states", "g=AA,Aa,aa").status == 0
    assert sepset.read(tmp_path / "net.json").states["g"] == tuple(three)


@pytest.mark.parametrize("kind", [float, int, str, lambda n: f"{n},5", np.float32])
def test_measurements_are_not_states(kind):
    frame = pd.DataFrame({"mass": [kind(n) for n in range(1, 22)], "y": np.arange(21) % 2})
    assert len(sepset.fit(frame[:20], []).model.states["mass"]) == 20
    assert len(sepset.fit(frame.astype("category"), []).model.states["mass"]) == 21
    for net in (sepset.fit(frame, []).model, BayesNetClassifier().fit(frame[["mass"]], frame["y"]).model_):
        assert isinstance(net.node("mass"), sepset.Gaussian)


def test_codes_are_not_measurements_but_wine_is():
    from sklearn.datasets import load_wine

    assert len(sepset.fit(pd.DataFrame({"zip": [f"{n:03}" for n in range(150)]}), []).model.states["zip"]) == 150
    X, y = load_wine(return_X_y=True)
    assert BayesNetClassifier().fit(X, y).score(X, y) > 0.98


@pytest.mark.parametrize("name", ["smoking", "dyspnoea", "Tuberculosis", "visit to Asia", "hasBronchitis", "is_tub"])
def test_a_column_that_resembles_a_variable_is_not_passed_over(asia, name, cli, write):
    frame = pd.DataFrame({name: ["yes", "no", "yse", None], "xray": "yes"})
    for call in (lambda f: sepset.predict_proba(asia, f, "lung"), lambda f: sepset.impute(asia, f)):
        with pytest.raises(InputError, match=f"{name!r} is not a variable, but looks like"):
            call(frame)
        found = call(frame.assign(**{name: [3, 4, 5, 6]}))
        assert found.attrs == {"used": ["xray"], "passed_over": [name]}
    outcome = cli("predict", "asia", write("cases.csv", frame.to_csv(index=False)), "-t", "lung")
    assert outcome.status == 2 and f"--ignore {name!r}" in outcome.err


def test_no_column_or_option_is_dropped(asia):
    frame = pd.DataFrame({"smoke": ["yes"], "xray": ["no"]})
    for call, fault in (
        (lambda: sepset.predict(asia, frame, "lung", ignore="smok"), "no such column; did you mean 'smoke'"),
        (lambda: sepset.predict(asia, frame.set_index("smoke"), "lung"), "reset_index"),
        (lambda: sepset.fit(frame, [("smoke", "xray")], hidden="lnug"), "no variable 'lnug'"),
        (lambda: sepset.fit(frame, [("smoke", "xray")], ignore="smoke"), "cannot be left out"),
        (lambda: sepset.trace(asia, damping=0.5), "neither damping"),
        (lambda: sepset.propagate_labels(asia.to_networkx(), {"lung": 1}, weight="w"), "attribute 'w'"),
        (lambda: sepset.propagate_labels(pd.DataFrame({"src": [1], "dst": [2]}), {}), "list of edges"),
    ):
        with pytest.raises(InputError, match=fault):
            call()


def test_masks_are_gaps_and_narrow_floats_match():
    masked = np.ma.array([[0, 1], [0, 1]], mask=[[1, 0], [1, 1]], dtype=np.uint8)
    assert sepset.predict_proba(two_nodes(), masked, "A")[:, 1] == approx([16 / 19, 0.4])
    assert sepset.impute(two_nodes(), masked).tolist() == [[1, 1], [0, 0]]
    net, cells = two_nodes(["0.7", "0.1"]), np.array([0.1, np.nan], np.float32)
    assert infer(net, {"B": cells[0]}).marginal("A")[1] == approx(16 / 19)
    frames = pd.DataFrame({"B": cells}), pl.DataFrame({"B": cells}), pa.table({"B": cells})
    for frame in (*frames, frames[0].astype("category"), frames[0].astype("Float32")):
        assert np.exp(sepset.score_samples(net, frame)) == approx([0.38, 1])
        assert sepset.fit(frame, []).model.states["B"] == ("0.1",)


def test_arrow_tables_of_every_shape(asia):
    booleans = pa.Table.from_pandas(pd.DataFrame({"xray": [True, None]}, dtype="boolean"))
    assert sepset.impute(asia, booleans).to_pandas()["xray"].tolist() == ["yes", "no"]
    parts = [pa.array(part).dictionary_encode(null_encoding="encode") for part in (["no", None], [None, "yes"])]
    found = sepset.score_samples(asia, pa.table({"xray": pa.chunked_array(parts)}))
    assert np.exp(found) == approx([0.88970996, 1, 1, 0.11029004])
    for kind in (pa.string(), parts[0].type):
        assert len(sepset.impute(asia, pa.table({"xray": pa.chunked_array([], kind)}))) == 0


def test_a_classifiers_columns_may_have_any_name():
    X = pd.DataFrame({"x": list("abab"), "self": None})
    for features in (X, X[["x"]]):
        assert BayesNetClassifier().fit(features, X["x"].rename("self")).score(features, X["x"]) == 1


def test_numbers_that_are_labels_never_stand_for_positions(asia):
    for table in ({0: 0.9, 1: 0.1}, pd.Series([0] * 9 + [1], name="a").value_counts(normalize=True)):
        with pytest.raises(InputError, match="no state 0"):
            BayesNet([CPT("a", table)], ["yes", "no"])
    frame = asia.cpt("lung").to_pandas()
    net = BayesNet([asia.cpt("smoke"), CPT("lung", [frame.loc["no"], frame.loc["yes"]], ["smoke"])], ["yes", "no"])
    assert net.cpt("lung").table[0, 0] == approx(0.1)
    with pytest.raises(InputError, match="some rows with labels"):
        CPT("lung", [[0.1, 0.9], frame.loc["no"]], ["smoke"])
    assert infer(Chain(pd.DataFrame([[9, 0], [0, 9]]).iloc[::-1], np.zeros((2, 2)))).most_probable() == {0: 0, 1: 1}


def test_taggers_do_not_pair_by_position_what_has_labels():
    x, y = pd.Series(list("aabb")), pd.Series(list("AABB"))
    with pytest.raises(InputError, match="sequence 0 of y has the labels"):
        HMM().fit([x], [y[::-1]])
    hmm = HMM().fit([x.to_frame("word")], [y.to_frame("tag")])
    assert hmm.emission_.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="has the columns"):
        hmm.score([x.to_frame("other")])
    with pytest.raises(InputError, match="single letters"):
        hmm.score(list("ab"))
