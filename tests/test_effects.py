"""Average effects, instruments, and separation in a bare graph."""

import pickle
import re
from itertools import combinations

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

import sepset
from benchmarks.effects import FRONT_DOOR, WORLDS, back_door, trials
from sepset import InputError, NotIdentifiable, SepsetWarning, d_separated, do, identify, infer, markov_blanket
from tests.test_causal import world


def sample(name, n, seed=0):
    return WORLDS[name](np.random.default_rng(seed), n)


def covers(effect, truth):
    return effect.interval[0] <= truth <= effect.interval[1]


def test_the_formula_gives_the_true_effect_in_any_subgroup_or_refuses():
    adjusted = []
    for seed in range(150):
        rng, nodes = np.random.default_rng(seed), list("ABCDE")
        edges, confounded = ([pair for pair in combinations(nodes, 2) if rng.random() < p] for p in (0.5, 0.25))
        net, x, y = world(nodes, edges, confounded, rng), nodes[rng.integers(3)], nodes[rng.integers(3, 5)]
        graph = nx.DiGraph(net.to_networkx().subgraph(nodes))
        given = {v: 1 for v in nodes if v not in {x, y, *nx.descendants(graph, x)} and rng.random() < 0.5}
        joint = infer(net).marginal(*nodes)
        frame = pd.DataFrame(list(joint), columns=nodes).assign(n=[1e9 * joint[each] for each in joint])
        scale = 7 if seed % 2 else 1
        try:
            estimand = identify(graph, y, x, confounded)
            effect = estimand.effect(frame.assign(**{y: frame[y] * scale}), given=given, weights="n", level=0.5)
        except NotIdentifiable:
            continue
        treated, control = (infer(do(net, {x: state}), given).marginal(y)[1] for state in (1, 0))
        assert effect.value == pytest.approx(scale * (treated - control), abs=1e-9)
        adjusted.append((effect.method, effect.adjusted is None, bool(given)))
    assert {("frequencies", other, given) for other in (True, False) for given in (True, False)} <= set(adjusted)


def test_a_subgroup_that_opens_a_path_is_adjusted_for_or_refused():
    frame = pd.DataFrame(np.random.default_rng(0).integers(2, size=(400, 5)), columns=list("abgxy"))
    estimand = identify([tuple(pair) for pair in ("ax", "ag", "bg", "by", "xy")], "y", "x")
    assert estimand.effect(frame).adjusted == ()
    assert estimand.effect(frame, given={"g": 1}).adjusted == ("b", "g")
    assert estimand.effect(frame.drop(columns="b"), given={"g": 1}).adjusted == ("a", "g")
    with pytest.raises(NotIdentifiable, match="given 'g'"):
        identify([("x", "y"), ("g", "a")], "y", "x", [("x", "g"), ("g", "y")]).effect(frame, given={"g": 1})


@pytest.mark.parametrize(
    ("name", "method", "samples"),
    [
        ("strata, numeric", "frequencies", 40),
        ("strata, rare events", "frequencies", 30),
        ("front door, numeric", "frequencies", 40),
        ("front door, gaps in the mediator", "frequencies", 30),
        ("curved", "doubly robust", 20),
    ],
)
def test_intervals_cover(name, method, samples):
    found = trials(WORLDS[name], 400, samples)
    assert list(found.method) == [method] * samples and found.covers.mean() >= 0.85
    assert found.width.mean() < (10 if "rare" in name else 7) * np.sqrt(np.mean(found.error**2))


def test_two_plain_groups_get_welchs_interval():
    from scipy.stats import ttest_ind

    rng = np.random.default_rng(0)
    treated, control = rng.normal(3, 5, 6), rng.normal(0, 1, 60)
    effect = back_door([]).effect(pd.DataFrame({"x": [1] * 6 + [0] * 60, "y": [*treated, *control]}))
    low, high = ttest_ind(treated, control, equal_var=False).confidence_interval()
    assert effect.interval == pytest.approx((low, high), abs=0.05 * (high - low))


def test_no_event_leaves_room_for_some():
    frame = pd.DataFrame({"x": [0, 1] * 20, "y": False, "z": np.arange(40.0)})
    assert back_door([]).effect(frame).interval == pytest.approx((-0.139, 0.139), abs=0.02)  # The mid-p interval
    assert back_door(["z"]).effect(frame).interval[1] > 0.14


@pytest.mark.parametrize("name", ["stepped", "mixed"])
def test_the_default_model_learns_a_large_world(name):
    estimand, frame, truth = sample(name, 12_000)
    effect = estimand.effect(frame, folds=2, level=0.99)
    assert covers(effect, truth) and np.diff(effect.interval) < 0.4 * truth


@pytest.mark.parametrize("column", ["x", "y", "z0"])
def test_gaps_that_depend_on_other_columns_do_not_mislead(column):
    estimand, frame, truth = sample("linear", 3000)
    cause = frame.z0 if column == "y" else frame.y
    empty = np.random.default_rng(1).random(3000) < np.where(cause > cause.mean(), 0.6, 0.05)
    effect = estimand.effect(frame.assign(**{column: frame[column].mask(empty)}), folds=2, level=0.99)
    assert covers(effect, truth) and np.diff(effect.interval) < 0.5
    assert f"Assumes that the gaps in {column!r} ({empty.sum():,} rows) are missing at random given" in repr(effect)


def test_subgroups_by_range_and_with_gaps():
    estimand, frame, _ = sample("curved", 900)
    assert covers(estimand.effect(frame, given={"z1": pd.Interval(-0.5, 0.5)}), 1.08)
    estimand, frame, _ = sample("strata, numeric", 500)
    both = estimand.effect(frame, given={"z0": {0, 1}})
    assert both.value == pytest.approx(estimand.effect(frame[frame.z0 < 2]).value)
    with pytest.warns(SepsetWarning, match="10 rows whose gaps hide whether z1=1"):
        estimand.effect(frame.assign(z1=frame.z1.mask(frame.index < 10)), given={"z1": 1})


def test_the_result_depends_on_neither_the_tables_form_nor_threads():
    estimand, frame, _ = sample("mixed", 300)
    effect = estimand.effect(frame)
    assert (
        effect == estimand.effect(pa.table(frame[frame.columns[::-1]]), threads=1) == pickle.loads(pickle.dumps(effect))
    )
    assert effect == pickle.loads(pickle.dumps(estimand)).effect(pytest.importorskip("polars").from_pandas(frame))
    assert effect != estimand.effect(frame, seed=1)
    estimand, frame, _ = sample("linear", 300)
    assert estimand.effect(frame.assign(y=frame.y * 1e-9, z0=frame.z0 * 1e12)).value == pytest.approx(
        estimand.effect(frame).value * 1e-9, rel=1e-6, abs=0
    )


def test_weights_are_counts():
    estimand, frame, _ = sample("strata, numeric", 200)
    counts = np.arange(200) % 3
    for model in (None, LinearRegression()):
        weighted = estimand.effect(frame, model=model, weights=counts)
        assert weighted.interval == pytest.approx(
            estimand.effect(frame.loc[frame.index.repeat(counts)], model=model).interval
        )
    with pytest.raises(InputError, match="whole numbers"):
        estimand.effect(frame, model=model, weights=counts / 2)


def test_a_model_of_the_users():
    estimand, frame, truth = sample("linear, gaps in a confounder", 500)
    effect = estimand.effect(frame, model=(make_pipeline(LinearRegression()), LogisticRegression()), folds=2)
    assert covers(effect, truth)
    estimand, frame, _ = sample("strata, two states", 300)
    forest = ExtraTreesRegressor(3)
    assert estimand.effect(frame, model=forest, folds=2) == estimand.effect(frame, model=forest, folds=2)
    assert estimand.effect(frame, model=LogisticRegression()).method == "doubly robust"


def test_neither_an_overconfident_model_nor_a_wild_number_spoils_it():
    estimand, frame, truth = sample("linear", 500)
    assert covers(estimand.effect(frame, model=ExtraTreesClassifier(5), folds=2), truth)
    wild = estimand.effect(frame.assign(z1=frame.z1.mask(frame.index == 0, 1e15)), folds=2)
    assert covers(wild, truth) and np.diff(wild.interval) < 1


def test_several_treatments_and_several_states():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"a": rng.choice(["u", "v", "w"], 600), "b": rng.integers(2, size=600), "z": rng.normal(size=600)}
    )
    frame["y"] = (frame.a == "v") + 2 * frame.b + frame.z + rng.normal(0, 0.1, 600)
    estimand = identify([("z", "a"), ("z", "y"), ("a", "y"), ("b", "y")], "y", ["a", "b"])
    assert estimand.effect(frame, {"a": "v", "b": 1}, {"a": "w", "b": 0}).value == pytest.approx(3, abs=0.05)
    with pytest.raises(InputError, match="treated must map each of"):
        estimand.effect(frame)


def test_poor_overlap_is_named():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"age": rng.integers(20, 80, 1000), "site": rng.choice(list("abc"), 1000)})
    frame = frame.assign(x=rng.integers(2, size=1000), y=rng.normal(size=1000))
    estimand = back_door(["age", "site"])
    with pytest.raises(InputError, match=r"poor overlap: of the \d+ rows with site=c, none has x=False"):
        estimand.effect(frame.assign(x=frame.x | (frame.site == "c")), True, False)
    for edge in (50, 76):
        young = frame.assign(x=frame.x * (frame.age <= edge))
        with pytest.raises(InputError, match=f"rows with age > {edge}, none has x=1"):
            estimand.effect(young)
    assert covers(estimand.effect(young, given={"age": pd.Interval(0, edge)}), 0)
    _, frame, _ = sample("front door, numeric", 200)
    with pytest.raises(InputError, match=r"needs rows that have x=True, m=False.*no adjustment set"):
        FRONT_DOOR.effect(frame[frame.m | ~frame.x])


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": np.arange(100) / 7}, {}, "'x' is a measurement"),
        ({"x": ["yes", "no"] * 50}, {}, "no state 1 of 'x'.*treated= and control="),
        ({"y": ["up", "down"] * 50}, {}, "must be numbers, or have two states of which True matches one"),
        ({"m": np.arange(100) / 7}, {}, "'m', which are measurements"),
        ({"m": np.nan}, {"states": {"m": 2}}, "has a gap"),
        ({}, {"control": 1}, "both x=True"),
        ({}, {"given": {"m": 1}}, "'m', a descendant of the treatment"),
        ({}, {"given": {"x": 1}}, "is the treatment"),
        ({}, {"given": {"sex": 1}}, "variables of the graph"),
        ({}, {"given": "sex"}, "given must map"),
        ({}, {"model": LinearRegression()}, "needs an adjustment set"),
        ({}, {"model": LinearRegression}, "must be a scikit-learn regressor"),
        ({}, {"model": LinearSVC()}, "no predict_proba"),
        ({}, {"level": 95}, "level"),
    ],
)
def test_bad_input(change, options, message):
    with pytest.raises(InputError, match=message):
        FRONT_DOOR.effect(sample("front door, numeric", 100)[1].assign(**change), **options)


def test_instruments_are_named():
    edges = [("z", "x"), ("x", "y"), ("w", "v"), ("w", "y"), ("v", "x"), ("x", "d")]
    with pytest.raises(NotIdentifiable, match=r"has 2 instruments: 'z', 'v' \(given 'w'\)\."):
        identify(edges, "y", "x", confounded=[("x", "y")])
    with pytest.raises(NotIdentifiable, match=r"\(a hedge\)$"):
        identify(edges[:2], "y", "x", confounded=[("x", "y"), ("z", "y")])


def test_an_instrument_is_named_if_any_set_of_ancestors_makes_it_one():
    for seed in range(60):
        rng = np.random.default_rng(seed)
        graph = nx.DiGraph([("u", 5), ("u", 6), (5, 6), *(p for p in combinations(range(7), 2) if rng.random() < 0.35)])
        hidden, cut = ["u", *[0] * (0 in graph)], nx.restricted_view(graph, [], [(5, 6)])
        with pytest.raises(NotIdentifiable) as caught:
            identify(graph, 6, 5, hidden=hidden)
        for z in set(graph) - {5, 6, *hidden}:
            others = (nx.ancestors(cut, z) | nx.ancestors(cut, 6)) - {z, *hidden}
            sets = (set(each) for size in range(5) for each in combinations(others, size))
            valid = any(nx.is_d_separator(cut, z, 6, w) and not nx.is_d_separator(cut, z, 5, w) for w in sets)
            named = re.sub(r"\(given.*?\)", "", str(caught.value).partition("instrument")[2])
            assert (str(z) in named) == valid


def test_separation_in_a_bare_graph(asia):
    graph = asia.to_networkx()
    for bare in (graph, list(graph.edges), graph.edges):
        assert d_separated(bare, "tub", "smoke") and not d_separated(bare, "tub", "smoke", "xray")
        assert markov_blanket(bare, "lung") == markov_blanket(asia, "lung")
    loose = nx.Graph(graph)
    assert not d_separated(loose, "tub", "smoke") and d_separated(loose, "tub", "smoke", "either")
    assert markov_blanket(loose, "lung") == {"smoke", "either"}
    with pytest.raises(InputError, match="cycle"):
        sepset.d_separated([("a", "b"), ("b", "a")], "a", "b")
