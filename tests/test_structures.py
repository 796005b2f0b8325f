"""Tiers, PC, essential graphs, scores and bootstrap strengths."""

import math
from itertools import combinations, product
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from scipy import stats

import sepset
from sepset import CPT, BayesNet, Gaussian, InputError, arc_strength, essential_graph, learn_structure, score_structure
from sepset.learning.independence import Tests as Independence
from sepset.learning.structure import Search
from tests.data import network
from tests.harness import seeds
from tests.test_priors import sample

SEARCHES = pytest.mark.parametrize("search", ["hill-climbing", "pc"])


def colliders(graph):
    pairs = ((a, b, z) for z in graph for a, b in combinations(sorted(graph.pred[z]), 2))
    return {(a, b, z) for a, b, z in pairs if not graph.has_edge(a, b) and not graph.has_edge(b, a)}


def pairs_off(graph, truth):
    ours, theirs = (set(essential_graph(each).edges) for each in (graph, truth))
    return len({frozenset(arc) for arc in ours ^ theirs})


def factory():
    """Two causes of a measurement, which has an effect of its own."""
    causes = [CPT("shift", [0.5, 0.5]), Gaussian("load", 0, 1), CPT("fault", [[0.8, 0.2], [0.3, 0.7]], ["shift"])]
    return BayesNet([*causes, Gaussian("heat", [0, 1], 1, {"load": 1}, ["fault"]), Gaussian("wear", 0, 1, {"heat": 1})])


@given(seeds)
def test_an_essential_graph_is_the_union_of_the_equivalent_ones(seed):
    rng = np.random.default_rng(seed)
    order = rng.permutation(int(rng.integers(1, 7))).tolist()
    graph = nx.empty_graph(order, nx.DiGraph)
    graph.add_edges_from([pair for pair in combinations(order, 2) if rng.random() < 0.6][:8])
    union = set()
    for arcs in product(*((arc, arc[::-1]) for arc in graph.edges)):
        if nx.is_directed_acyclic_graph(other := nx.DiGraph(arcs)) and colliders(other) == colliders(graph):
            union.update(arcs)
    assert set(essential_graph(graph).edges) == union and list(essential_graph(graph)) == order


@SEARCHES
@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("net", [sepset.example("sprinkler"), factory()], ids=["discrete", "mixed"])
def test_the_true_class_is_found(search, missing, net):
    graph = learn_structure(sample(net, 4000, missing=missing), search=search)
    assert nx.is_directed_acyclic_graph(graph) and pairs_off(graph, net) == 0


def test_pc_on_alarm_whatever_the_columns_order_and_the_threads():
    net = network("alarm")
    frame = sample(net, 20_000)
    graph = learn_structure(frame, search="pc")
    assert pairs_off(graph, net) <= 4
    assert set(learn_structure(frame.iloc[:, ::-1], search="pc", threads=1).edges) == set(graph.edges)


@pytest.mark.parametrize("unit", [1e-6, 1, 1e6])
def test_pc_on_gaussians_in_any_units(unit):
    slopes = {"a": {}, "b": {}, "c": {"a": 1, "b": -1}, "d": {"c": 0.7}, "e": {"d": 0.5, "a": 0.5}}
    net = BayesNet([Gaussian(name, 50, 1, own) for name, own in slopes.items()])
    assert pairs_off(learn_structure(sample(net, 3000) * unit, search="pc"), net) == 0


@SEARCHES
@given(seed=seeds)
def test_any_rules_hold_on_any_table(search, seed):
    rng, names = np.random.default_rng(seed), list("abcdef")
    common = rng.integers(2, size=(200, 3))
    frame = pd.DataFrame((common @ rng.integers(2, size=(3, 6)) + (rng.random((200, 6)) < 0.1)) % 3, columns=names)
    order, cut = rng.permutation(names).tolist(), int(rng.integers(1, 4))
    require, forbid, *_ = rng.permutation(list(combinations(order, 2))).tolist()
    tiers = [order[:cut], order[cut:5]]
    graph = learn_structure(frame, require=[require], forbid=[forbid], tiers=tiers, search=search)
    assert nx.is_directed_acyclic_graph(graph) and graph.has_edge(*require) and not graph.has_edge(*forbid)
    assert not any(graph.has_edge(late, early) for early, late in product(*tiers))


@SEARCHES
def test_a_measurement_in_an_earlier_tier_is_cut(search):
    graph = learn_structure(sample(factory(), 2000), tiers=[["heat"], ["fault"]], search=search)
    assert graph.has_edge("heat", "fault") and graph.nodes["heat"]["kind"] == "intervals"
    assert graph.nodes["wear"]["kind"] == "gaussian"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tiers": [["C"], ["C"]]}, "twice"),
        ({"tiers": [["Cloudy"]]}, "Cloudy"),
        ({"tiers": {"C", "R"}}, "list of lists"),
        ({"tiers": [["C"], ["R"]], "require": [("R", "C")]}, "earlier tier"),
        ({"alpha": 0.05}, 'search="pc"'),
        ({"search": "pc", "alpha": 5}, "alpha"),
        ({"search": "pc", "max_parents": 2}, "max_parents"),
    ],
)
def test_bad_rules(options, message):
    with pytest.raises(InputError, match=message):
        learn_structure(sample(sepset.example("sprinkler"), 20), **options)


@pytest.mark.kernels
def test_the_tests_agree_with_scipy():
    frame = sample(factory(), 3000).assign(noise=np.random.default_rng(1).integers(3, size=3000))
    data = Search.of(frame).data

    def p(*names):
        return math.exp(Independence(data, 1).log_p(np.array([[data.names.variable(name) for name in names]]))[0])

    counts = pd.crosstab(frame["shift"], frame["noise"])
    assert p("shift", "noise") == pytest.approx(stats.chi2_contingency(counts, lambda_="log-likelihood")[1], abs=1e-3)
    residuals = [frame[x] - np.polyval(np.polyfit(frame["heat"], frame[x], 1), frame["heat"]) for x in ("load", "wear")]
    assert p("load", "wear", "heat") == pytest.approx(stats.pearsonr(*residuals)[1], abs=1e-3)
    assert p("noise", "load") == pytest.approx(
        stats.f_oneway(*(x for _, x in frame.groupby("noise")["load"]))[1], abs=1e-3
    )


@pytest.mark.kernels
@pytest.mark.parametrize(("rows", "given", "measured"), [(150, 2, 0), (400, 3, 0), (40, 0, 0), (150, 1, 2)])
def test_sparse_counts_keep_the_level(rows, given, measured):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.choice(3, (rows, 40), p=[0.6, 0.3, 0.1]))
    frame[list(range(10 * measured))] = rng.normal(size=(rows, 10 * measured))
    tests = np.array([rng.permutation(40)[: 2 + given] for _ in range(1500)])
    log_p = Independence(Search.of(frame).data, 1).log_p(tests)
    assert 0.01 < np.mean(log_p < math.log(0.05)) < 0.08  # The sparsest err on the side of independence.


def test_scores_by_hand():
    frame = pd.DataFrame({"A": [0, 0, 0, 1, 1], "B": [0, 0, 1, 1, 1]})
    likelihood = 3 * math.log(3 / 5) + 2 * math.log(2 / 5) + 2 * math.log(2 / 3) + math.log(1 / 3)
    for score, price in ("log-likelihood", 0), ("AIC", 3), ("bic", 1.5 * math.log(5)):
        for arc in ("A", "B"), ("B", "A"):
            assert score_structure(frame, [arc], score) == pytest.approx(likelihood - price)
    # Each row's probability given those before it, with a quarter of a row in each of the four cells.
    marginal = (0.25 / 1) * (1.25 / 2) * (0.25 / 3) * (0.25 / 4) * (1.25 / 5)
    assert score_structure(frame, [("A", "B")], "bdeu") == pytest.approx(math.log(marginal))
    counted = frame.value_counts().reset_index()
    assert score_structure(counted, [("A", "B")], weights="count") == pytest.approx(
        score_structure(frame, [("A", "B")])
    )


def test_scores_of_gaussians_and_of_gaps():
    frame = sample(factory(), 500)[["load"]]
    likelihood = stats.norm(frame["load"].mean(), frame["load"].std(ddof=0)).logpdf(frame["load"]).sum()
    assert score_structure(frame, []) == pytest.approx(likelihood - math.log(500))
    gaps = sample(factory(), 1000, missing=0.2)
    assert score_structure(gaps, factory()) > score_structure(gaps, [("load", "heat")])
    with pytest.raises(InputError, match="bdeu"):
        score_structure(gaps, factory(), "bdeu")


@SEARCHES
@pytest.mark.parametrize(("net", "missing"), [(sepset.example("sprinkler"), 0), (factory(), 0), (factory(), 0.05)])
def test_strengths(search, net, missing):
    frame = sample(net, 1500, missing=missing)
    found = arc_strength(frame, 10, search=search)
    assert list(found) == ["from", "to", "strength", "direction"]
    strong = found[found["strength"] > 0.7]
    assert set(zip(strong["from"], strong["to"])) == set(net.to_networkx().to_undirected().to_directed().edges)
    assert np.allclose(found.groupby(found[["from", "to"]].apply(frozenset, axis=1))["direction"].sum(), 1)
    pd.testing.assert_frame_equal(arc_strength(frame.iloc[:, ::-1], 10, search=search, threads=1), found)


def test_tiers_settle_a_direction():
    found = arc_strength(sample(sepset.example("sprinkler"), 1500), 5, tiers=[["C"], ["R", "S"]])
    assert found.set_index(["from", "to"]).loc[[("C", "R"), ("R", "C")], "direction"].tolist() == [1, 0]
    with pytest.raises(InputError, match="did you mean 'tiers'"):
        arc_strength(found, tier=[])


def lines(picture):
    return [
        path.attrib
        for path in ElementTree.fromstring(picture).iter()
        if "stroke-width" in path.attrib and path.tag.endswith("path")
    ]


def test_strengths_are_widths_and_open_edges_are_lines():
    strengths = pd.DataFrame([("C", "R", 1.0, 1.0), ("R", "W", 0.6, 1.0), ("C", "W", 0.1, 1.0)])
    strengths.columns = ["from", "to", "strength", "direction"]
    strong, weak = (float(line["stroke-width"]) for line in lines(sepset.draw(strengths)))
    assert strong > weak
    net = sepset.example("sprinkler")
    assert len({line["stroke-width"] for line in lines(sepset.draw(net, strengths=strengths))}) == 3
    assert sepset.draw(essential_graph(net)).count("marker-end") == 2
    assert "&lt;b&gt;" in sepset.draw([("<b>", "x")]) and "<svg" in sepset.draw([(1, 2), (2, 3), (3, 1)])
