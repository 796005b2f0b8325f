import math
import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from pytest import approx
from sklearn.exceptions import InconsistentVersionWarning

import sepset
from sepset import CPT, BayesNet, Factor, FactorGraph, InputError, Likelihood, infer
from tests import released
from tests.harness import Enumeration, assert_close, random_field, seeds, two_nodes


def observed(labels, value):
    net = BayesNet([CPT("x", np.full(len(labels), 1 / len(labels)))], labels)
    return infer(net, {"x": value}).evidence.get("x", "missing")


@pytest.mark.parametrize(
    ("labels", "value", "meant"),
    [
        (["Low", "High"], " hIGH ", "High"),
        (["a", "A"], "A", "A"),
        (["01", "1"], "01", "01"),
        (["01", "02"], 2, "02"),
        (["0.5", "1.5"], 1.5, "1.5"),
        ([10, 20], "1e1", 10),
        ([2**60, 2**60 + 1], str(2**60 + 1), 2**60 + 1),
        (["FALSE", "TRUE"], True, "TRUE"),
        (["t", "f"], np.False_, "f"),
        (["No", "Yes"], True, "Yes"),
        (["present", "absent"], False, "absent"),
        ([1, 0], True, 1),
        (["0", "1"], False, "0"),
        ([False, True], "true", True),
        ([False, True], "1", True),
        (["None", "Mild"], "None", "None"),
        (["NA", "EU"], "NA", "NA"),
        *((["a", "b"], mark, "missing") for mark in (None, math.nan, pd.NA, "", " ", "NA", "n/a", "?", "*")),
    ],
)
def test_values_match_labels(labels, value, meant):
    found = observed(labels, value)
    assert (found, type(found)) == (meant, type(meant))


@pytest.mark.parametrize(
    ("labels", "value", "message"),
    [
        (["ab", "AB"], "Ab", "could mean 'ab' or 'AB'"),
        (["01", "1.0"], 1, "could mean"),
        (["low", "high"], 0, "the states are 'low', 'high'"),
        (["low", "high"], True, "no state True"),
        ([1, 2], True, "no state True"),
        (["a", "b"], "None", "no state 'None'"),
        (["a", "b"], ["a"], "no state"),
        ([f"state{i}" for i in range(30)], "stat17", "did you mean 'state17'"),
    ],
)
def test_values_that_match_no_label_or_two(labels, value, message):
    with pytest.raises(InputError, match=message):
        observed(labels, value)


def test_variables_match_as_labels_do(asia):
    assert infer(asia, {" XRAY": True}).evidence == {"xray": "yes"}
    assert asia.states["Lung"] == ("yes", "no")
    assert "lungs" not in asia.states
    with pytest.raises(InputError, match="did you mean 'lung'"):
        infer(asia).marginal("lungs")
    with pytest.raises(InputError, match="names 'xray' twice"):
        infer(asia, {"xray": "yes", "XRAY": "no"})


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: CPT("B", [[0.5, 0.5], [0.5, 0.4]], "A"), r"row \[1\] of the table of 'B' sums to 0.9"),
        (lambda: CPT("B", {"a": [0.5, 0.4], "b": [1, 0]}, "A"), "row 'a' of the table of 'B'"),
        (lambda: CPT("A", [1.5, -0.5]), "'A' has a negative or NaN"),
        (lambda: CPT("A", [math.nan, 1]), "'A' has a negative or NaN"),
        (lambda: CPT("A", [math.inf, 1]), "'A' sums to inf"),
        (lambda: CPT("B", [0.5, 0.5], "A"), "'B' has shape"),
        (lambda: CPT("B", [[1], [0.5, 0.5]], "A"), "'B' must be a rectangular"),
        (lambda: CPT("B", np.ones((1, 1, 1)), {"A", "C"}), "a set has no order"),
        (lambda: CPT(1.5, [1]), "must be a string"),
        (lambda: BayesNet([CPT("A", [1]), CPT("B", np.eye(2), "A")]), "'B' has shape"),
        (lambda: BayesNet([CPT("A", [1]), CPT("A", [1])]), "'A' is defined twice"),
        (lambda: BayesNet([CPT("B", [[1]], "A")]), "of 'B' is never defined.*'A'"),
        (lambda: BayesNet([CPT("A", [[1]], "B"), CPT("B", [[1]], "A")]), "cycle: 'A' -> 'B' -> 'A'"),
        (lambda: BayesNet([CPT("A", [1])], ["x", "y"]), "'A' has 2 states"),
        (lambda: BayesNet([CPT("A", [1, 0])], ["x", "x"]), "'x' stands twice"),
        (lambda: BayesNet([CPT("A", [1])], {"C": ["x"]}), "no variable 'C'"),
        (lambda: BayesNet([CPT("A", [1, 0]), CPT("B", {0: [1]}, "A")]), "'B' has no row for {'A': 1}"),
        (lambda: BayesNet([CPT("A", [1]), CPT("B", {0: [1], "0": [1]}, "A")]), "given twice"),
        (lambda: Factor("x", [1, -1]), r"-1.0 at \[1\]"),
        (lambda: Factor("x", log_table=[0, math.inf]), "or -inf"),
        (lambda: Factor("x", [1], log_table=[0]), "once"),
        (lambda: Factor(["x", "x"], np.eye(2)), "'x' stands twice"),
        (lambda: FactorGraph([Factor("x", [1]), Factor("x", [1, 1])]), "'x' has 1 states in one factor and 2"),
        (lambda: FactorGraph([Factor("x", [1, 1], states=["a", "b"])], ["b", "a"]), "'x' is given the states"),
        (lambda: FactorGraph.pairwise(np.zeros((2, 2)), [(0, 2)], np.eye(2)), "edge 0"),
        (lambda: FactorGraph.pairwise(np.zeros((2, 2)), [(1, 1)], np.eye(2)), "edge 0"),
        (lambda: FactorGraph.pairwise(np.zeros((2, 2)), [(0, 0.5)], np.eye(2)), "integers"),
        (lambda: FactorGraph.grid(np.zeros((2, 2, 3)), np.eye(2)), r"must be \(3, 3\)"),
        (lambda: infer(two_nodes(), {"B": Likelihood({0: 1})}), "one weight for each"),
        (lambda: infer(two_nodes(), ["B"]), "must map variables"),
        (lambda: infer("asia"), "expected a model"),
        (lambda: sepset.Exact(max_memory="lots"), "max_memory"),
        (lambda: sepset.Exact(order="best"), "min-fill"),
        (lambda: sepset.Exact(threads=0), "threads"),
        (lambda: infer(two_nodes(), method=sepset.Exact(order=["A", "C"])), "no variable 'C'"),
        (lambda: infer(two_nodes()).marginal("A", "A"), "'A' stands twice"),
        (lambda: sepset.example("alarm"), "choose from 'sprinkler'"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_rounded_rows_are_rescaled():
    assert CPT("A", [0.33, 0.33, 0.33]).table == approx([1 / 3] * 3, rel=1e-15)


def test_rows_keyed_by_label():
    rows = {("f", 1): [0.4, 0.6], ("t", 0): [0.1, 0.9], (False, 0): [0.3, 0.7], ("T", "1"): [0.2, 0.8]}
    net = BayesNet([CPT("A", [1, 0]), CPT("B", [1, 0]), CPT("C", rows, ["A", "B"])], {"A": ["t", "f"]})
    assert net.cpt("C").table[..., 0].tolist() == [[0.1, 0.2], [0.3, 0.4]]
    assert net.parents["C"] == ("A", "B")


def test_a_model_cannot_be_changed_through_its_arrays():
    table = np.array([0.25, 0.75])
    models = BayesNet([CPT("x", table)]), FactorGraph([Factor("x", table)])
    table[:] = 0
    for view in (models[0].cpt("x").table, models[1].factors[0].table):
        with pytest.raises(ValueError, match="read-only"):
            view[0] = 1
    for model in models:
        posterior = infer(model)
        posterior.marginals()["x"].to_numpy()[:] = 0
        assert posterior.marginal("x")[1] == 0.75


def test_grid_links_each_pixel_to_the_right_and_below():
    rng = np.random.default_rng(0)
    unary, table = rng.normal(size=(2, 3, 2)), rng.normal(size=(2, 2))
    edges = [(0, 1), (1, 2), (3, 4), (4, 5), (0, 3), (1, 4), (2, 5)]
    factors = [Factor(v, log_table=row) for v, row in enumerate(unary.reshape(6, 2))]
    spelt_out = FactorGraph(factors + [Factor(edge, log_table=table) for edge in edges])
    assert_close(Enumeration(FactorGraph.grid(unary, table)).logs, Enumeration(spelt_out).logs)


@given(seeds)
def test_factor_algebra(seed):
    field = random_field(np.random.default_rng(seed))
    truth, product = Enumeration(field), Factor([], 1)
    for factor in [*(Factor(v, np.ones(len(labels))) for v, labels in field.states.items()), *field.factors]:
        product *= factor
    for found, expected in [
        (product, truth.logs),
        (product.sum_out(0), np.logaddexp.reduce(truth.logs, 0)),
        (product.max_out(0), truth.logs.max(0)),
        (product.restrict({0: field.states[0][-1]}), truth.logs[-1]),
    ]:
        np.testing.assert_allclose(found.log_table, expected, rtol=1e-12, atol=1e-10)


def test_factors_keep_their_labels(asia):
    lung = asia.to_factor_graph().factors[3]
    assert lung.restrict({"smoke": "no"}).table.tolist() == [0.01, 0.99]
    assert lung.restrict({"smoke": "no", "lung": "no"}).table == 0.99
    assert lung.sum_out("smoke").normalize().table == approx([0.055, 0.945])
    assert FactorGraph([lung]).states["lung"] == ("yes", "no")


def test_graph_views():
    net = sepset.example("sprinkler")
    arcs = {("C", "S"), ("C", "R"), ("S", "W"), ("R", "W")}
    assert set(net.to_networkx().edges) == arcs
    assert nx.utils.edges_equal(net.to_networkx("moral").edges, [*arcs, ("S", "R")])
    assert nx.utils.graphs_equal(net.to_factor_graph().to_networkx(), net.to_networkx("moral"))
    assert set(net.to_networkx("factor")["factor", 3]) == {"S", "R", "W"}


def test_results(asia):
    posterior = pickle.loads(pickle.dumps(infer(asia, {"xray": Likelihood([4, 1])}, sepset.Exact(threads=1))))
    joint, marginals = pickle.loads(pickle.dumps((posterior.marginal("lung", "tub"), posterior.marginals())))
    assert joint.to_pandas()["yes", "no"] == joint["yes", "no"] == joint.to_numpy()[0, 1]
    assert marginals.to_pandas()["lung", "yes"] == marginals["lung"].to_pandas()["yes"]
    assert list(posterior.marginals(["tub", "asia"])) == ["tub", "asia"]
    assert posterior.info == sepset.Info(True, True, 1, (posterior.log_z, posterior.log_z))
    assert list(posterior.sample(0).columns) == list(asia.variables)


def test_marginals_are_padded_with_zeros():
    posterior = infer(BayesNet([CPT("a", [0.5, 0.5]), CPT("b", [0.25, 0.25, 0.5]), CPT("c", [1])]))
    assert posterior.marginals().to_numpy().tolist() == [[0.5, 0.5, 0], [0.25, 0.25, 0.5], [1, 0, 0]]
    assert posterior.marginals(["c", "a"]).to_numpy().tolist() == [[1, 0], [0.5, 0.5]]


def test_models_that_the_first_release_pickled_open_whole(tmp_path):
    # scikit-learn warns of any estimator that another version of it pickled.
    with warnings.catch_warnings(action="ignore", category=InconsistentVersionWarning):
        models, estimators = pickle.loads(released.PATH.read_bytes())
    for (old, X), (new, _) in zip(estimators, released.estimators(), strict=True):
        assert np.allclose(old.predict_proba(X), new.predict_proba(X), atol=1e-4)
    for old, new in zip(models, released.models(), strict=True):
        assert type(old) is type(new) and old.data.is_chain == new.data.is_chain
        assert repr(sepset.infer(old).marginals()) == repr(sepset.infer(new).marginals())
        sepset.write(pickle.loads(pickle.dumps(old)), tmp_path / "old.json")
        sepset.write(new, tmp_path / "new.json")
        assert (tmp_path / "old.json").read_text() == (tmp_path / "new.json").read_text()


def test_a_table_in_pgmpys_layout_is_recognised():
    columns = np.array([[0.1, 0.2, 0.3, 0.4], [0.9, 0.8, 0.7, 0.6]])
    with pytest.raises(InputError, match="transpose it and then reshape it"):
        CPT("c", columns, ["a", "b"])
    with pytest.raises(InputError, match=r"then one for 'c'$"):
        CPT("c", columns.T, ["a", "b"])
