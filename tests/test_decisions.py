"""Influence diagrams, against trying every strategy."""

import math
import pickle
from itertools import product
from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import sepset
from sepset import (
    CPT,
    Anytime,
    Decision,
    Exact,
    ImpossibleEvidence,
    InfluenceDiagram,
    InputError,
    TooExpensive,
    Utility,
    decide,
    value_of_information,
)
from sepset.model.dag import reach
from tests.data import needs_data, textbook_diagram
from tests.harness import Enumeration, Strategies, random_diagram, seeds


@pytest.fixture
def oil():
    return sepset.example("oil")


def early_findings(rng, diagram):
    """Some decisions fixed, and findings on some variables that no other decision comes before."""
    fixed = {v for v in diagram.decisions if rng.random() < 0.15}
    parents = {v: () if v in fixed else above for v, above in diagram.parents.items()}
    evidence = {}
    for v, labels in diagram.states.items():
        if v in fixed or (labels and rng.random() < 0.2 and not reach(parents, [v]) & ({*diagram.decisions} - fixed)):
            soft = v not in fixed and rng.random() < 0.4
            evidence[v] = (
                sepset.Likelihood(rng.random(len(labels)).round(1)) if soft else labels[rng.integers(len(labels))]
            )
    return evidence


def check_strategy(strategy, truth):
    """It is worth what it says, and its policies and risk profile are those of its own network."""
    diagram, size = strategy.diagram, np.abs(truth.totals).max()
    close = {"rel": 0, "abs": 1e-11 * size}
    net = strategy.to_bayesnet()
    played = Enumeration(net, truth.evidence)
    assert list(net.variables) == truth.variables
    joint = np.exp(played.logs - played.log_z)
    assert (joint * truth.totals).sum() == pytest.approx(strategy.expected_utility, **close)
    profile = strategy.risk_profile()
    assert profile.utility.is_monotonic_increasing and profile.utility.is_unique and profile.probability.min() > 0
    for total, probability in profile.itertuples(index=False):
        assert joint[np.abs(truth.totals - total) <= 1e-12 * size].sum() == pytest.approx(probability)
    assert profile.probability.sum() == pytest.approx(1)
    for name in diagram.decisions:
        scope, frame = net.parents[name], strategy.policy(name)
        assert set(scope) <= set(truth.known[name]) and list(frame.index.names) == (list(scope) or [None])
        keys = [key if len(scope) > 1 else (key,)[: len(scope)] for key in frame.index]
        axes = [truth.variables.index(v) for v in scope]
        possible = np.einsum(truth.weights, range(joint.ndim), axes) > 0
        assert keys == [key for key, can in zip(product(*(diagram.states[v] for v in scope)), possible.flat) if can]
        for key, (choice, *utilities) in zip(keys, frame.itertuples(index=False)):
            assert strategy.choose(name, dict(zip(scope, key))) == choice
            own = utilities[list(frame.columns[1:]).index(choice)]
            at = tuple(
                diagram.states[v].index(key[scope.index(v)]) if v in scope else slice(None) for v in truth.variables
            )
            if joint[at].any():
                assert (joint[at] * truth.totals[at]).sum() / joint[at].sum() == pytest.approx(own, **close)
            assert not strategy.optimal or own == pytest.approx(max(utilities), **close)


@given(seeds, st.booleans())
@example(3886, False)  # One policy avoids a situation of another.
def test_it_is_the_best_of_all_strategies(seed, recall):
    diagram = random_diagram(rng := np.random.default_rng(seed), recall)
    truth = Strategies(diagram, evidence := early_findings(rng, diagram))
    if not truth.weights.any():
        with pytest.raises(ImpossibleEvidence):
            decide(diagram, evidence)
        return
    strategy = decide(diagram, evidence)
    assert strategy.optimal and strategy.upper_bound == strategy.expected_utility
    assert strategy.expected_utility == pytest.approx(truth.best(), rel=0, abs=1e-10 * np.abs(truth.totals).max())
    check_strategy(strategy, truth)


@pytest.mark.kernels
@given(seeds, st.booleans(), st.sampled_from([1, 4096]))
def test_so_it_is_by_the_routes_for_larger_sums(seed, recall, large):
    diagram = random_diagram(rng := np.random.default_rng(seed), recall)
    if (truth := Strategies(diagram, evidence := early_findings(rng, diagram))).weights.any():
        with patch.multiple("sepset.engines.decisions.expectations", _TINY=0, _LARGE=large):
            strategy = decide(diagram, evidence)
            assert strategy.expected_utility == pytest.approx(
                truth.best(), rel=0, abs=1e-10 * np.abs(truth.totals).max()
            )
            check_strategy(strategy, truth)


@settings(max_examples=settings().max_examples // 2)
@given(seeds, st.booleans(), st.sampled_from([0, 4096]))
def test_so_it_is_by_the_routes_for_long_diagrams(seed, recall, narrow):
    diagram = random_diagram(rng := np.random.default_rng(seed), recall)
    if (truth := Strategies(diagram, evidence := early_findings(rng, diagram))).weights.any():
        strategy = decide(diagram, evidence)
        with (
            patch("sepset.decisions.strategy._MANY_DECISIONS", 1),
            patch("sepset.engines.decisions.running._NARROW", narrow),
            patch("sepset.engines.decisions.totals._needs_no_total", return_value=False),
        ):
            check_strategy(strategy, truth)


def pigs(months, rng=None, recall=False):
    """Each month a test, and a choice to treat. With `rng` the tables are random, so that local search often fails."""

    def table(usual):
        return usual if rng is None else rng.dirichlet([0.7, 0.7], np.shape(usual)[:-1])

    nodes = [CPT("h0", table([0.1, 0.9]))]
    for t in range(months):
        steps = [[[0.5, 0.5], [0.9, 0.1]], [[0.1, 0.9], [0.2, 0.8]]]
        nodes += [
            CPT(f"t{t}", table([[0.8, 0.2], [0.1, 0.9]]), f"h{t}"),
            Decision(f"d{t}", f"t{t}"),
            Utility(f"u{t}", [-100, 0] if rng is None else rng.normal(0, 20, 2), f"d{t}"),
            CPT(f"h{t + 1}", table(steps), [f"h{t}", f"d{t}"]),
        ]
    return InfluenceDiagram([*nodes, Utility("sale", [300, 1000], f"h{months}")], ["yes", "no"], recall)


def team(rng):
    """Two or three who each see a part of the world, and are paid for acting together."""
    n, k = rng.integers(2, 4), rng.integers(2, 4)
    nodes = [CPT("w", rng.dirichlet([2] * 3))]
    for i in range(n):
        nodes += [CPT(f"s{i}", rng.dirichlet([1] * k, 3), "w"), Decision(f"d{i}", f"s{i}")]
    return InfluenceDiagram(
        [*nodes, Utility("u", rng.normal(size=(3, *[2] * n)), ["w", *(f"d{i}" for i in range(n))])], recall=False
    )


@given(seeds)
def test_the_search_finds_the_best_where_no_step_is_exact(seed):
    rng = np.random.default_rng(seed)
    diagram = pigs(3, rng) if rng.random() < 0.5 else team(rng)
    truth, strategy = Strategies(diagram), decide(diagram)
    assert strategy.optimal and strategy.expected_utility == pytest.approx(truth.best())
    check_strategy(strategy, truth)
    hasty = decide(diagram, method=Anytime(1e-3))
    assert hasty.expected_utility - 1e-9 <= strategy.expected_utility <= hasty.upper_bound + 1e-9
    assert not hasty.optimal or hasty.expected_utility == pytest.approx(strategy.expected_utility)
    check_strategy(hasty, truth)


@given(seeds)
def test_the_bound_that_reveals_the_state_proves_the_same(seed):
    diagram = pigs(4, np.random.default_rng(seed))
    with patch("sepset.engines.decisions.search._MOST_RECALLED", 0):
        assert decide(diagram).expected_utility == pytest.approx(Strategies(diagram).best())


def test_the_pigs():
    assert decide(pigs(3)).expected_utility == pytest.approx(726.8121)
    assert decide(pigs(3, recall=True)).expected_utility == pytest.approx(729.225)


@needs_data
@pytest.mark.parametrize("name", ["car_simple", "oil", "pigs4_limid", "pigs4_recall", "pigs4_trap"])
def test_the_public_answers(name):
    diagram, best = textbook_diagram(name, recall=False)
    assert decide(diagram).expected_utility == pytest.approx(best, abs=1e-6)


def test_a_search_that_runs_out_of_time_says_so():
    diagram = pigs(25)
    found = decide(diagram, method=Anytime(0.05))
    assert not found.optimal and found.upper_bound > found.expected_utility and "not proven" in repr(found)
    with pytest.raises(TooExpensive, match=r"was not ruled out.*Anytime"):
        decide(diagram, method=Exact(max_seconds=0.05))


def test_too_long_a_memory_is_refused_or_bounded():
    diagram = pigs(30, recall=True)
    with pytest.raises(TooExpensive, match="a policy that depends on 59 variables"):
        decide(diagram)
    found = decide(diagram, method=Anytime(1))
    assert not found.optimal and found.expected_utility < found.upper_bound < 1000


def test_an_observed_state_keeps_policies_small():
    rng, n = np.random.default_rng(0), 400
    steps, rewards = rng.dirichlet([1] * 3, (3, 3)), rng.integers(-3, 4, (3, 3))
    nodes, values = [CPT("s0", [1, 0, 0])], np.zeros(3)
    for t in range(n):
        nodes += [Decision(f"d{t}", f"s{t}"), Utility(f"u{t}", rewards, [f"s{t}", f"d{t}"])]
        nodes.append(CPT(f"s{t + 1}", steps, [f"s{t}", f"d{t}"]))
        values = (rewards + steps @ values).max(axis=1)
    strategy = decide(InfluenceDiagram(nodes))
    assert strategy.expected_utility == pytest.approx(values[0])
    assert strategy.policy("d200").index.names == ["s200"]
    assert strategy.choose(f"d{n - 1}", {f"s{n - 1}": 1, "s3": 0}) == rewards[1].argmax()
    assert strategy.risk_profile().prod(axis=1).sum() == pytest.approx(values[0])
    with patch("sepset.decisions.strategy.options_in", side_effect=AssertionError("a pass for one policy")):
        assert strategy.policy("d0").iloc[0, 1:].max() == pytest.approx(values[0])
    short = decide(InfluenceDiagram(nodes[:121]))
    assert short.risk_profile().prod(axis=1).sum() == pytest.approx(short.expected_utility)


def test_a_noisy_node_stays_compact():
    causes = [CPT(f"c{i}", [0.99, 0.01]) for i in range(80)]
    fault = sepset.NoisyOr("fault", {"skip": 0.5} | {cause.variable: 0.5 for cause in causes})
    nodes = [
        *causes,
        Decision("skip", "c0"),
        fault,
        Utility("loss", [0, -10], "fault"),
        Utility("fee", [-3, 0], "skip"),
    ]
    well = 0.995**79
    best = sum(p * max(-3 - 10 * (1 - well * q), -10 * (1 - well * q / 2)) for p, q in ((0.99, 1), (0.01, 0.5)))
    assert decide(InfluenceDiagram(nodes, [0, 1])).expected_utility == pytest.approx(best)


def test_a_huge_loss_that_is_avoided_costs_no_digits():
    table = [[-1e30, 0], [1e-9, 2e-9], [2e-9, 1.1e-9]]
    strategy = decide(InfluenceDiagram([CPT("x", [0.5, 0.5]), Decision("d"), Utility("u", table, ["d", "x"])]))
    assert strategy.choose("d") == 2 and strategy.expected_utility == pytest.approx(1.55e-9, rel=1e-12, abs=0)


def test_ties_go_to_the_first_option():
    table = [[0, 0, 0], [0.1, 0.2, -0.3], [-0.3, 0.1, 0.2]]
    assert (
        decide(InfluenceDiagram([CPT("x", [1 / 3] * 3), Decision("d"), Utility("u", table, ["d", "x"])])).choose("d")
        == 0
    )


def test_the_wildcatter(oil):
    strategy = pickle.loads(pickle.dumps(decide(oil)))
    policy = strategy.policy("drill")
    assert strategy.expected_utility == pytest.approx(22.5) and strategy.choose("test") == "yes"
    assert policy.choice.to_dict() == {
        ("yes", "diffuse"): "no",
        ("yes", "open"): "yes",
        ("yes", "closed"): "yes",
        ("no", "none"): "yes",
    }
    assert policy.loc["yes", "closed"].tolist() == ["yes", pytest.approx(77.5), pytest.approx(-10)]
    assert value_of_information(oil, "oil") == value_of_information(oil, "oil", "test") == pytest.approx(32.5)
    assert value_of_information(oil, "oil", "drill", {"test": "yes"}) == pytest.approx(22.5)
    assert value_of_information(oil, "result", "drill") == 0
    assert decide(oil, {"drill": "yes"}).expected_utility == pytest.approx(20)


@given(seeds, st.booleans())
def test_after_an_intervention_each_decision_knows_what_it_knew(seed, recall):
    diagram = random_diagram(rng := np.random.default_rng(seed), recall)
    before = Strategies(diagram)
    name = before.variables[rng.integers(len(before.variables))]
    state = rng.integers(len(labels := diagram.states[name]))
    nodes = {v: Decision(v, before.known[v]) if v in before.known else diagram.node(v) for v in diagram.variables}
    nodes[name] = CPT(name, np.eye(len(labels))[state])
    truth = Strategies(InfluenceDiagram(nodes.values(), {v: diagram.states[v] for v in before.variables}, recall=False))
    found = decide(sepset.do(diagram, {name: labels[state]})).expected_utility
    assert found == pytest.approx(truth.best(), rel=0, abs=1e-10 * np.abs(truth.totals).max())


def test_a_set_leaves_a_decision_those_options():
    nodes = [Decision("a"), Decision("b", "a"), Utility("u", [[1, 2], [9, 8], [3, 1]], ["a", "b"])]
    for recall in (True, False):
        strategy = decide(InfluenceDiagram(nodes, recall=recall), {"a": {0, 2}})
        assert strategy.expected_utility == 3 and list(strategy.policy("a").columns) == ["choice", 0, 2]
        assert strategy.policy("b").choice.to_dict() == {0: 1, 2: 0}


def test_a_utility_is_read_by_its_labels(oil):
    frame = pd.DataFrame({"soaking": [0, 200], "dry": [0, -70], "wet": [0, 50]}, ["no", "yes"])
    for table in (frame, frame.stack().to_dict(), frame.to_dict("index"), frame.T.rename_axis(index="oil")):
        same = oil.replace(Utility("profit", table, ["drill", "oil"]))
        assert same.node("profit").table.tolist() == oil.node("profit").table.tolist()
    alone = InfluenceDiagram([Decision("go"), Utility("fun", {"stay": 1, "leave": 2}, "go")])
    assert decide(alone).choose("go") == "leave"


def test_a_diagram_can_be_edited(oil):
    dear = oil.replace(Utility("cost", [-20, 0], "test")).rename({"test": "survey"}, {"test": {"no": "skip"}})
    assert decide(dear.annotate("oil", title="Oil")).choose("survey") == "skip" and dear.recall
    assert decide(oil.remove("cost")).expected_utility == pytest.approx(32.5)
    assert sepset.d_separated(oil, "test", "oil") and ("result", "drill") in oil.to_networkx().edges
    picture = sepset.draw(oil)
    assert picture.count("<polygon") == picture.count('rx="0"') == 2


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda oil: decide(oil, {"result": "open"}), "'result' comes after the open decision 'test'"),
        (lambda oil: decide(oil, {"cost": 0}), "'cost' is a utility"),
        (lambda oil: decide(oil, {"test": sepset.Likelihood([1, 2])}), "not a Likelihood"),
        (lambda oil: decide(oil, method=sepset.LoopyBP()), "for decisions, use Exact"),
        (lambda oil: decide(sepset.example("asia")), "expected an InfluenceDiagram"),
        (lambda oil: decide(oil).policy("oil"), r"'oil' is not a decision; those are \['test', 'drill'\]"),
        (lambda oil: decide(oil).choose("drill", {"test": "yes"}), r"depends on \['result'\]"),
        (lambda oil: decide(oil).choose("test", {"oil": "dry"}), "'oil' is not known when 'test' is decided"),
        (lambda oil: value_of_information(oil, "result", "test"), "cannot be known before it"),
        (lambda oil: value_of_information(oil, "cost"), "not a chance variable"),
        (lambda oil: oil.replace(Decision("drill")), "'test' and 'drill' have no order"),
        (lambda oil: oil.replace(CPT("mood", [[1, 0]], "cost")), "'mood' cannot be a child of the utility 'cost'"),
        (lambda oil: oil.replace(Utility("sum", [1], "cost")), "cannot be a child of the utility"),
        (lambda oil: oil.replace(Utility("cost", [1, 2, 3], "test")), r"has shape \(3,\)"),
        (lambda oil: oil.replace(sepset.Gaussian("x", 0, 1)), "'x' is Gaussian"),
        (lambda oil: oil.cpt("test"), "'test' is a decision, so it has no probabilities"),
        (lambda oil: Utility("u", [0, -math.inf], "test"), "finite numbers"),
        (lambda oil: InfluenceDiagram([Decision("d")]), "needs its options"),
        (lambda oil: sepset.BayesNet([Decision("d")], ["a"]), "an InfluenceDiagram can"),
        (lambda oil: sepset.example("asia").replace(Utility("u", [0, 1], "lung")), "an InfluenceDiagram can"),
        (lambda oil: sepset.infer(oil), "use decide"),
        (lambda oil: sepset.plan(oil), "use decide"),
        (lambda oil: sepset.score_samples(oil, pd.DataFrame({"oil": ["dry"]})), "use decide"),
        (lambda oil: sepset.fit(pd.DataFrame({"oil": ["dry"]}), oil), "use decide"),
        (lambda oil: sepset.do(oil, {"cost": 0}), "'cost' is a utility, which has no state to set"),
    ],
)
def test_what_has_no_meaning_is_named(oil, ask, message):
    with pytest.raises(InputError, match=message):
        ask(oil)


def test_a_situation_that_cannot_arise_is_named(oil):
    with pytest.raises(ImpossibleEvidence, match=r"test.*result"):
        decide(oil).choose("drill", {"test": "no", "result": "open"})
