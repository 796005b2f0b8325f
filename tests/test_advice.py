"""What a refusal suggests is there to be used, and does the job."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sepset
from sepset import CPT, Decision, InputError, Utility, infer
from tests.kinds import MODELS, PLAIN, YES_NO

N = 300
ESTIMAND = sepset.identify([("z", "x"), ("z", "y"), ("x", "y")], "y", "x")
ARCS = [("z", "x"), ("x", "y")]
READERS = {
    "fit": (lambda frame: sepset.fit(frame, ARCS), {"ignore", "states", "hidden"}),
    "score_structure": (lambda frame: sepset.score_structure(frame, ARCS), {"ignore", "states"}),
    "effect": (lambda frame: ESTIMAND.effect(frame, 1, 0), {"states"}),
    "estimate": (lambda frame: ESTIMAND.estimate(frame, {"x": 1}), {"states"}),
}
COLUMNS = {
    "ids": ([f"id{i}" for i in range(N)], "looks like ids", {"ignore", "states"}),
    "dates": (pd.date_range("2020-01-01", periods=N), "dates or times", {"ignore"}),
    "few dates": (pd.date_range("2020-01-01", periods=3).repeat(N // 3), "dates or times", {"ignore"}),
    "dates as text": (pd.date_range("2020-01-01", periods=N).astype(str), "dates or times", {"ignore"}),
    "empty": ([None] * N, "is empty", {"ignore", "states"}),
    "spellings": (["a", "A"] * (N // 2), "could be one state or 2", {"states"}),
    "absent": (None, "has no column", {"hidden"}),
}


def suggested(error):
    return {name for name in ("ignore", "states", "hidden") if f"{name}=" in str(error)}


@pytest.mark.parametrize("column", COLUMNS)
@pytest.mark.parametrize("reader", READERS)
def test_a_bad_column_suggests_only_arguments_that_the_function_has(reader, column):
    (read, arguments), (cells, cause, remedies) = READERS[reader], COLUMNS[column]
    frame = pd.DataFrame({"x": [0, 1] * (N // 2), "y": [0, 1, 1] * (N // 3)} | ({} if cells is None else {"z": cells}))
    with pytest.raises(InputError, match=cause) as caught:
        read(frame)
    assert suggested(caught.value) == arguments & remedies
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_the_classifier_and_discretize_suggest_no_arguments():
    frame = pd.DataFrame({"id": COLUMNS["ids"][0], "size": np.linspace(0, 1, N)})
    for call in (
        lambda: sepset.BayesNetClassifier().fit(frame, [0, 1] * (N // 2)),
        lambda: sepset.discretize(frame, method="mdl", target="id"),
    ):
        with pytest.raises(InputError, match=r"looks like ids\. Drop it") as caught:
            call()
        assert suggested(caught.value) == set()


@pytest.mark.parametrize("name", ["gaussian", "mixed"])
def test_bins_make_a_gaussian_network_discrete(name):
    net = sepset.fit(MODELS[name].rows, MODELS[name].given, bins=4).model
    assert len(net.to_factor_graph().states["c"]) == 4


def test_the_command_takes_intervals_for_a_measured_target(cli, tmp_path):
    MODELS["gaussian"].rows.to_csv(cases := tmp_path / "cases.csv", index=False)
    options = ["validate", cases, "-t", "a", "--folds", 2, "--save", tmp_path / "net.json"]
    assert "--states 'a'='<10,10-20,>=20'" in cli(*options).err
    assert cli(*options, "--states", "a=<0,0-2,>=2").status == 0
    assert sepset.read(tmp_path / "net.json").states["a"].edges == approx((-np.inf, 0, 2, np.inf))


def test_hasattr_still_tells_the_kinds_apart():
    assert not hasattr(MODELS["grid"].given, "replace") and not hasattr(PLAIN, "unroll")
    with pytest.raises(AttributeError, match="'BayesNet' object has no attribute 'replce'"):
        PLAIN.replce  # noqa: B018


def test_an_array_of_a_distribution_holds_its_probabilities():
    marginal = infer(MODELS["labels"].given).marginal(7)
    assert np.asarray(marginal) == approx([0.35, 0.65]) and np.argmax(marginal) == 1
    assert pd.Series(marginal).to_dict() == approx({True: 0.35, False: 0.65})
    turned = sepset.BayesNet([CPT("a", infer(PLAIN).marginal("a"))], ["no", "yes"])
    assert infer(turned).marginal("a")["yes"] == approx(0.35)


def test_a_renamed_chain_has_its_own_states_and_the_same_numbers():
    chain = MODELS["chain"].given.annotate(0, unit="m")
    graph = chain.rename({0: "first"}, {0: {1: "on"}})
    assert (graph.states["first"], graph.states[1], graph.notes["first"].unit) == ((0, "on"), (0, 1), "m")
    assert dict(infer(graph, {"first": "on"}).marginal(3)) == approx(dict(infer(chain, {0: 1}).marginal(3)))


def test_a_forced_decision_leaves_later_ones_what_they_recalled():
    nodes = [CPT("coin", [0.5, 0.5]), Decision("look", "coin"), Decision("guess", "look")]
    game = sepset.InfluenceDiagram([*nodes, Utility("prize", np.eye(2), ["coin", "guess"])], YES_NO)
    forced = sepset.do(game, {"look": "no"})
    assert forced.decisions == ("guess",) and sepset.decide(forced).expected_utility == approx(1)
    forgetful = sepset.InfluenceDiagram([game.node(name) for name in game.variables], YES_NO, recall=False)
    assert sepset.decide(sepset.do(forgetful, {"look": "no"})).expected_utility == approx(0.5)
    with pytest.raises(InputError, match="'prize' is a utility"):
        sepset.do(game, {"prize": 1})
