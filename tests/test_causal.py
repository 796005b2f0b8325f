"""Separation, interventions and identification."""

import json
import pickle
from contextlib import suppress
from itertools import combinations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import sepset
from sepset import CPT, BayesNet, InputError, NotIdentifiable, d_separated, do, identify, infer, markov_blanket
from tests.harness import random_field, random_network, seeds, two_nodes

GRAPHS = {
    "back-door": (["ZX", "ZY", "XY"], [], "Σ_{Z} P(Z) P(Y | Z, X)"),
    "front-door": (["XM", "MY"], ["XY"], "Σ_{M} P(M | X) Σ_{X'} P(X') P(Y | X', M)"),
    "napkin": (["WR", "RX", "XY"], ["WX", "WY"], None),
}


@given(seeds)
def test_separation_is_networkxs(seed):
    rng = np.random.default_rng(seed)
    model = (random_network if seed % 3 else random_field)(rng, 10**5)
    graph, moral, parts = model.to_networkx(), model.to_networkx("moral"), rng.integers(5, size=len(model.variables))
    x, y, known = ({v for v, part in zip(model.variables, parts) if part == i} for i in range(3))
    if graph.is_directed():
        assert d_separated(model, x, y, known) == nx.is_d_separator(graph, x, y, known)
    else:
        graph.remove_nodes_from(known)
        assert d_separated(model, x, y, known) == (not any(nx.has_path(graph, a, b) for a in x for b in y))
    assert all(markov_blanket(model, v) == set(moral[v]) for v in model.variables)


def test_a_colliders_descendant_opens_it(asia):
    assert d_separated(asia, "tub", "smoke") and not d_separated(asia, "tub", "smoke", "xray")
    with pytest.raises(InputError, match="'tub' is in more than one"):
        d_separated(asia, "tub", "smoke", ["tub"])


def test_interventions(cli):
    assert infer(do(two_nodes(), {"B": 1})).marginal("A")[1] == pytest.approx(0.4)
    y = np.array([[[0.5, 0.5], [0.5, 0.5]], [[0.4, 0.8], [0.7, 0.9]]])
    nodes = [CPT("U", [0.5, 0.5]), CPT("W", [0.5, 0.5]), CPT("X", [[0.8, 0.2], [0.2, 0.8]], ["U"])]
    after = do(BayesNet([*nodes, CPT("Y", np.stack((1 - y, y), -1), ["X", "U", "W"])]), {"X": 1})
    assert [infer(after, given).marginal("Y")[1] for given in ({}, {"W": 1})] == pytest.approx([0.7, 0.85])
    shown = json.loads(cli("query", "sprinkler", "C", "--do", "S=T", "--format", "json").out)
    assert shown["marginals"]["C"]["T"] == pytest.approx(0.5) and cli("query", "chain", "--do", "A=1").status == 2
    with pytest.raises(InputError, match="one state"):
        do(two_nodes(), {"B": None})


def world(nodes, edges, confounded, rng):
    """A network with a hidden variable for each confounded pair."""
    edges = [*edges, *((f"u{i}", v) for i, pair in enumerate(confounded) for v in pair)]
    parents = {v: [a for a, b in edges if b == v] for v in [*nodes, *(f"u{i}" for i in range(len(confounded)))]}
    return BayesNet([CPT(v, rng.dirichlet([1, 1], [2] * len(above)), above) for v, above in parents.items()])


def assert_true_effect(estimand, net, nodes, setting):
    joint = infer(net).marginal(*nodes)
    found = estimand.estimate(
        pd.DataFrame(list(joint), columns=nodes), setting, weights=list(joint.values()), resamples=1
    )
    np.testing.assert_allclose(
        found.to_numpy(), infer(do(net, setting)).marginal(*estimand.outcome).to_numpy(), rtol=1e-9
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_the_classic_graphs(name):
    edges, confounded = ([tuple(pair) for pair in pairs] for pairs in GRAPHS[name][:2])
    estimand, nodes = identify(edges, outcome="Y", do="X", confounded=confounded), sorted({*sum(edges, ())})
    assert GRAPHS[name][2] in (estimand.formula, None)
    assert estimand.adjustment_sets == (({"Z"},) if name == "back-door" else ())
    net = world(nodes, edges, confounded, np.random.default_rng(0))
    assert_true_effect(pickle.loads(pickle.dumps(estimand)), net, nodes, {"X": 1})


def test_the_bow_and_the_instrument_are_not_identifiable():
    for edges in ([("X", "Y")], [("Z", "X"), ("X", "Y")]):
        with pytest.raises(NotIdentifiable, match="'X' to 'Y'"):
            identify(edges, outcome="Y", do="X", confounded=[("X", "Y")])


@settings(max_examples=300)
@given(seeds)
def test_each_formula_is_the_true_intervention(seed):
    rng = np.random.default_rng(seed)
    nodes = list("ABCDEF"[: rng.integers(3, 7)])
    edges, confounded = ([pair for pair in combinations(nodes, 2) if rng.random() < p] for p in (0.5, 0.3))
    net, chosen = world(nodes, edges, confounded, rng), rng.permutation(nodes).tolist()
    y, x = chosen[: rng.integers(1, 3)], chosen[2 : rng.integers(3, 5)]
    graph = nx.DiGraph(net.to_networkx().subgraph(nodes))
    try:
        estimand = identify(graph, y, x, confounded)
    except NotIdentifiable:
        # Tian and Pearl (2002): one cause needs a confounded path to a child of its own.
        tied = nx.Graph([*confounded, *zip(nodes, nodes)])
        assert len(x) > 1 or any(nx.has_path(tied, x[0], child) for child in graph[x[0]])
        with pytest.raises(NotIdentifiable):
            identify(net, y, x, hidden=net.variables[len(nodes) :])
        return
    setting = {v: int(rng.integers(2)) for v in x}
    assert_true_effect(estimand, net, nodes, setting)
    assert_true_effect(identify(net, y, x, hidden=net.variables[len(nodes) :]), net, nodes, setting)


def test_every_minimal_adjustment_set_is_listed():
    edges = [("A", "X"), ("A", "B"), ("B", "Y"), ("C", "X"), ("C", "D"), ("D", "Y"), ("X", "M"), ("M", "Y")]
    assert set(identify(edges, "Y", "X").adjustment_sets) == set(map(frozenset, product("AB", "CD")))


@given(seed=seeds)
def test_adjustment_sets_agree_with_trying_every_subset(seed):
    rng = np.random.default_rng(seed)
    graph = nx.DiGraph([(6, 7), *(pair for pair in combinations(range(8), 2) if rng.random() < 0.4)])
    hidden = [v for v in graph if v < 6 and rng.random() < 0.15]
    others, back_door = set(graph) - {6, 7, *hidden}, nx.restricted_view(graph, [], [(6, 7)])
    subsets = (frozenset(each) for size in range(7) for each in combinations(others, size))
    valid = [each for each in subsets if nx.is_d_separator(back_door, {6}, {7}, set(each))]
    if valid:
        found = identify(graph, 7, 6, hidden=hidden).adjustment_sets
        assert set(found) == {each for each in valid if not any(other < each for other in valid)}


def test_estimates_have_intervals_and_need_their_strata():
    edges = [("Z", "X"), ("Z", "Y"), ("X", "Y")]
    net, estimand = world("ZXY", edges, [], np.random.default_rng(3)), identify(edges, "Y", "X")
    frame, truth = infer(net).sample(5000, seed=0), infer(do(net, {"X": 1})).marginal("Y")[1]
    low, high = estimand.estimate(frame, do={"X": 1}).interval[1]
    assert low < truth < high < low + 0.15
    with pytest.raises(InputError, match="no row has Z=1, X=1"):
        estimand.estimate(frame[(frame["Z"] == 0) | (frame["X"] == 0)], do={"X": 1})
    with pytest.raises(InputError, match="'Z' has no column"):
        estimand.estimate(frame[["X", "Y"]], do={"X": 1})
    with pytest.raises(InputError, match="cycle"):
        sepset.identify([*edges, ("Y", "Z")], "Y", "X")


def test_a_factor_beside_a_nested_sum_is_kept():
    edges, confounded = [("x", "a"), ("a", "b"), ("b", "c")], [("x", "b"), ("b", "c")]
    net = world("xabc", edges, confounded, np.random.default_rng(0))
    assert_true_effect(identify(edges, ["a", "c"], "x", confounded), net, list("xabc"), {"x": 1})


@settings(max_examples=10 * settings().max_examples)
@given(seeds)
def test_several_outcomes_and_treatments_on_sparse_graphs(seed):
    rng = np.random.default_rng(seed)
    nodes = list("ABCDEFG"[: rng.integers(4, 8)])
    edges = [(a, b) for a, b in combinations(nodes, 2) if rng.random() < (0.8 if ord(b) == ord(a) + 1 else 0.15)]
    confounded = [(a, b) for a, b in combinations(nodes, 2) if rng.random() < 0.25]
    x = [nodes[0], *rng.permutation(nodes[1:-2])[: rng.integers(3)].tolist()]
    y = rng.permutation([v for v in nodes if v not in x])[: rng.integers(2, 4)].tolist()
    net = world(nodes, edges, confounded, rng)
    with suppress(NotIdentifiable):
        estimand = identify(nx.DiGraph(net.to_networkx().subgraph(nodes)), y, x, confounded)
        assert_true_effect(estimand, net, nodes, {v: int(rng.integers(2)) for v in x})


def test_a_confounded_name_must_be_known():
    with pytest.raises(InputError, match="'smok'; did you mean 'smoke'"):
        identify([("smoke", "cancer")], "cancer", "smoke", confounded=[("smok", "cancer")])
    with pytest.raises(InputError, match="no variable 'gene'"):
        identify([("smoke", "cancer")], "cancer", "smoke", confounded=[("gene", "cancer"), ("gene", "smoke")])
    assert identify([], "y", "x", confounded=[("x", "y")]).formula == "P(y)"


def test_no_event_in_a_few_rows_leaves_room_for_some():
    frame = pd.DataFrame({"X": [1] * 20 + [0] * 20, "Y": [0] * 30 + [1] * 10})
    effect = identify([("X", "Y")], "Y", "X").estimate(frame, {"X": 1}, resamples=4000)
    assert effect.interval[1] == pytest.approx((0, 1 - 0.025 ** (1 / 20)), abs=0.01)
    assert effect.to_pandas().attrs == {"exact": False}


def test_a_thin_stratum_widens_an_interval_by_no_more_than_its_weight():
    estimand, rng = identify([("Z", "X"), ("Z", "Y"), ("X", "Y")], "Y", "X"), np.random.default_rng(0)
    frame = pd.DataFrame({"Z": 0, "X": np.arange(5000) % 2, "Y": rng.random(5000) < 0.3})
    low, high = estimand.estimate(frame.assign(Z=np.arange(5000) < 2), {"X": 1}).interval[True]
    assert low < 0.3 < high < low + 0.045


@pytest.mark.parametrize(("strata", "treated", "rate"), [(1, 20, 0.05), (100, 1, 0.5), (100, 3, 0.02), (60, 40, 0.3)])
def test_intervals_cover_and_are_not_much_wider_than_they_need_be(strata, treated, rate):
    estimand, rng = identify([("Z", "X"), ("Z", "Y"), ("X", "Y")], "Y", "X"), np.random.default_rng(0)
    frame = pd.DataFrame(product(range(strata), range(2), range(treated)), columns=["Z", "X", "row"])
    ends = np.array(
        [
            estimand.estimate(
                frame.assign(Y=rng.random(len(frame)) < rate), {"X": 1}, resamples=200, states={"Y": [False, True]}
            ).interval[True]
            for _ in range(40)
        ]
    )
    n = strata * treated
    assert ((ends[:, 0] <= rate) & (rate <= ends[:, 1])).mean() >= 0.9
    assert np.diff(ends).mean() < 5 * np.sqrt(rate * (1 - rate) / n) + 3 * np.sqrt(strata) / n
