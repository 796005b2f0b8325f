"""Edits, notes, and the findings and interventions that go with them."""

import math
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from pytest import approx

import sepset
from sepset import CPT, BayesNet, Deterministic, InputError, Likelihood, NoisyMax, NoisyOr, Notes, infer
from sepset.methods.exact import _marginals_task
from tests.harness import (
    Enumeration,
    check_maxima,
    check_sums,
    random_evidence,
    random_network,
    random_noisy_network,
    seeds,
    two_nodes,
)

THOROUGH = sepset.Exact(effort="thorough")


def new_numbers(rng, net, name):
    """With zeros in other places, and now and then an entry that needs logarithms."""
    shape = [len(net.states[v]) for v in (*net.parents[name], name)]
    table = rng.random(shape) * rng.choice([0, 1e-250, 1], shape, p=[0.3, 0.05, 0.65])
    table[..., -1] += table.sum(-1) == 0
    return CPT(name, table / table.sum(-1, keepdims=True), net.parents[name])


@pytest.mark.kernels
@given(seeds)
def test_new_numbers_equal_enumeration_by_the_shared_plan(seed):
    rng = np.random.default_rng(seed)
    first = net = random_network(rng) if seed % 4 else random_noisy_network(rng)
    infer(net, method=THOROUGH).marginals()
    for _ in range(3):
        name = net.variables[rng.integers(len(net.variables))]
        net = net.replace(node := new_numbers(rng, net, name))
        assert (net.cpt(name).table == node.table).all()
        check_sums(net, random_evidence(rng, net), rng)
    check_maxima(net, random_evidence(rng, net), rng)
    check_sums(first, random_evidence(rng, first), rng)


def test_new_numbers_need_no_new_plan(asia, monkeypatch):
    infer(asia, method=THOROUGH).marginals()
    infer(asia.replace(CPT("smoke", [0.3, 0.7]))).marginals()
    monkeypatch.setattr("sepset.engines.exact.tasks.marginals.marginals", None)

    def lung(p):
        net = asia.replace(CPT("either", np.full((2, 2, 2), 0.5), ["lung", "tub"])).replace(CPT("smoke", [p, 1 - p]))
        return infer(net, {"xray": "yes"}).marginals()["lung"]["yes"]

    chances = np.linspace(0, 1, 200)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lung, chances)) == approx(0.01 + 0.09 * chances)


def test_a_much_used_edit_gets_plans_of_its_own(asia):
    net = asia.replace(CPT("smoke", [0.2, 0.8]))
    for _ in range(20_000):
        found = infer(net, {"asia": "no"}).marginals()
    assert _marginals_task(net.data)._spent == math.inf and found["lung"]["yes"] == approx(0.028)
    assert pickle.loads(pickle.dumps(net)).data.origin is None


def test_nodes_are_added_and_arcs_change(asia):
    net = asia.replace(CPT("cough", [[0.8, 0.2], [0.1, 0.9]], "age"), CPT("age", [0.5, 0.5]), states=["yes", "no"])
    assert net.variables[-2:] == ("cough", "age") and infer(net).marginal("cough")["yes"] == approx(0.45)
    assert infer(net.replace(CPT("lung", [0.3, 0.7])), {"smoke": "no"}).marginal("lung")["yes"] == approx(0.3)
    assert net.remove("age", "cough").variables == asia.variables and len(asia.variables) == 8


def test_a_variable_keeps_its_states_unless_it_is_given_others(asia):
    assert asia.replace(CPT("smoke", {"no": 0.9, "yes": 0.1})).cpt("smoke").table.tolist() == [0.1, 0.9]
    shouted = BayesNet([CPT("smoke", [0.9, 0.1])], ["NO", "YES"]).cpt("smoke")
    assert infer(asia.replace(shouted)).marginal("smoke")["yes"] == 0.1
    turned = asia.replace(CPT("smoke", [0.9, 0.1]), states={"smoke": ["no", "yes"]})
    assert infer(turned).marginal("lung")["yes"] == approx(0.019)
    graded = asia.annotate("xray", state_titles=["shadow", "clear"]).replace(
        CPT("xray", [[0.9, 0.05, 0.05], [0, 0.9, 0.1]], "either"), states=["yes", "no", "blurred"]
    )
    assert graded.notes["xray"].state_titles == {"yes": "shadow", "no": "clear"}
    assert infer(graded, {"xray": "shadow"}).marginal("either")["yes"] == 1


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda net: net.replace(CPT("smoke", np.eye(2), "lung")), "cycle"),
        (lambda net: net.replace(CPT("smoke", [0.2, 0.3, 0.5])), "to change its states, pass states="),
        (lambda net: net.replace(CPT("smoke", [0.5, 0.5]), states=["a", "b"]), "its child 'lung' needs a new node"),
        (lambda net: net.replace(CPT("Smoke", [0.5, 0.5])), "could be a new variable, or 'smoke'"),
        (lambda net: net.replace(CPT("x", np.eye(2), "smok")), "never defined"),
        (lambda net: net.replace(CPT("x", [1]), CPT("x", [1])), "defined twice"),
        (lambda net: net.replace(CPT("x", [1]), states={"lung": ["a", "b"]}), "only `rename`"),
        (lambda net: net.replace("smoke"), "is not one"),
        (lambda net: net.remove("either", "xray"), "'either' cannot be removed, since it is a parent of 'dysp'"),
        (lambda net: net.rename({"lung": "tub"}), "'tub' stands twice"),
        (lambda net: net.rename({"lugn": "x"}), "did you mean 'lung'"),
        (lambda net: net.rename(states={"lung": {"yes": "no"}}), "'no' stands twice"),
        (lambda net: net.rename({"lung": "tub", "tub": "lung"}, {"lung": {"yes": "y"}}), "old variable or its new"),
        (lambda net: net.annotate("lung", colour="red"), "no note 'colour'"),
        (lambda net: net.annotate("lung", role="disease"), "'fault', 'observation' or 'auxiliary'"),
        (lambda net: net.annotate("lung", cost=-1), "not negative"),
        (lambda net: net.annotate("lung", position=(1, math.nan)), "two numbers"),
        (lambda net: net.annotate("lung", title=3), "must be text"),
        (lambda net: net.annotate("lung", state_titles={"maybe": "x"}), "no state 'maybe'"),
    ],
)
def test_bad_edits_name_their_cause(asia, edit, message):
    with pytest.raises(InputError, match=message):
        edit(asia)


@given(seeds)
def test_renaming_and_removing_keep_the_distribution(seed):
    rng = np.random.default_rng(seed)
    net = random_network(rng) if seed % 2 else random_noisy_network(rng)
    names = dict(zip(net.variables, map(str, np.roll([f"{v}'" for v in net.variables], 1))))
    states = {v: dict(zip(labels, labels[::-1])) for v, labels in net.states.items()}
    renamed = net.rename(names, states)
    rebuilt = BayesNet([renamed.node(v) for v in renamed.variables], dict(renamed.states))
    for model in (renamed, rebuilt):
        np.testing.assert_allclose(Enumeration(model).logs, Enumeration(net).logs)
    check_sums(renamed, random_evidence(rng, renamed), rng)
    leaf = net.variables[net.data.parents_first()[-1]]
    if len(net.variables) > 1:
        smaller = net.remove(leaf)
        np.testing.assert_allclose(
            Enumeration(smaller).marginal(*smaller.variables), Enumeration(net).marginal(*smaller.variables), atol=1e-14
        )


def test_every_edit_keeps_the_notes(asia):
    fields = {"title": "Dyspnoea", "text": "Short of breath", "position": (3, 4.5), "unit": "-", "cost": 0}
    net = asia.annotate("dysp", **fields, role="fault", state_titles={"yes": "breathless"}, faults="yes")
    expected = Notes(**fields, role="fault", state_titles={"yes": "breathless"}, faults=("yes",))
    rows = infer(net).sample(50, seed=0).rename(columns={"dysp": "Dyspnoea"})
    for edited in (
        net.replace(CPT("dysp", [0.5, 0.5])),
        net.replace(CPT("Dyspnoea", np.full((2, 2, 2), 0.5), ["bronc", "either"])),
        net.remove("xray"),
        net.rename({"asia": "travel"}),
        sepset.do(net, {"dysp": "breathless"}),
        net.to_factor_graph(),
        sepset.fit(rows, net).model,
        pickle.loads(pickle.dumps(net)),
    ):
        assert edited.notes["dysp"] == expected and edited.notes["smoke"] == Notes()
        assert infer(edited, {"dyspnoea": "Breathless"}).evidence == {"dysp": "yes"}
    assert net.rename({"dysp": "d"}, {"d": {"yes": "y"}}).notes["d"].state_titles == {"y": "breathless"}
    net.notes["dysp"].state_titles.clear()
    assert net.notes["dysp"] == expected and asia.notes["dysp"] == Notes()
    with pytest.raises(InputError, match="no variable 'Dyspnoea'"):
        infer(net.annotate("dysp", title=None), {"Dyspnoea": "yes"})


def test_a_name_comes_before_a_title_and_a_shared_title_is_refused(asia):
    net = asia.annotate("tub", title="lung").annotate("xray", title="Sign").annotate("dysp", title="Sign")
    assert infer(net, {"lung": "yes"}).evidence == {"lung": "yes"}
    with pytest.raises(InputError, match="could mean 'xray' or 'dysp'"):
        infer(net, {"Sign": "yes"})
    with pytest.raises(InputError, match="looks like 'smoke'"):
        frame = pd.DataFrame({"Uses tobaco": ["yes"], "xray": ["no"]})
        sepset.predict(asia.annotate("smoke", title="Uses tobacco"), frame, "lung")


def test_any_model_has_notes():
    grid = sepset.FactorGraph.grid(np.zeros((2, 2, 2)), np.eye(2)).annotate(3, title="corner", state_titles=["a", "b"])
    assert infer(grid, {"corner": "b"}).evidence == {3: 1} and grid.notes[0] == Notes()


def test_deterministic_nodes(asia):
    calls = []
    either = Deterministic("either", lambda *labels: calls.append(labels) or "yes" in labels, ["lung", "tub"])
    net = pickle.loads(pickle.dumps(asia.replace(either)))
    assert (net.cpt("either").table == asia.cpt("either").table).all() and len(calls) == 4
    assert (
        net.node("either").function("no", "yes") == "yes"
        and type(net.replace(asia.node("either")).node("either")) is CPT
    )
    count = Deterministic("count", lambda *labels: calls.append(labels) or labels.count("yes"), ["xray", "dysp"])
    net = asia.replace(Deterministic("both", lambda n: n == 2, "count"), count)
    assert (net.states["count"], net.states["both"], len(calls)) == ((0, 1, 2), (False, True), 8)
    assert infer(net).marginal("both")[True] == approx(infer(asia).marginal("xray", "dysp")["yes", "yes"])
    with pytest.raises(InputError, match=r"fails for \{'lung': 'no'\}: KeyError"):
        asia.replace(Deterministic("x", lambda lung: {"yes": 1}[lung], "lung"))
    with pytest.raises(InputError, match="no state 'maybe' of 'xray'"):
        asia.replace(Deterministic("xray", lambda _: "maybe", "either"))
    with pytest.raises(sepset.TooExpensive, match="a few at a time"):
        BayesNet([*(CPT(v, [0.5, 0.5]) for v in range(40)), Deterministic("sum", max, range(40))])


def test_noisy_nodes_take_the_place_of_tables_and_the_reverse(asia):
    noisy = asia.replace(NoisyOr("dysp", {"bronc": 0.7, "either": 0.6}, 0.1))
    graded = NoisyMax("dysp", {"bronc": [[0.5, 0.5], [1, 0]], "either": [[0.2, 0.8], [1, 0]]}, [1, 0], ["no", "yes"])
    for net, expected in ((noisy, 0.73), (noisy.replace(graded), 0.5), (noisy.replace(asia.cpt("dysp")), 0.8)):
        for _ in range(5):
            assert infer(net, {"bronc": "yes", "either": "no"}).marginals()["dysp"]["yes"] == approx(expected)


def test_a_finding_may_be_a_set(cli, tmp_path):
    net = BayesNet([CPT("W", [0.5, 0.3, 0.2]), CPT("Y", [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], "W")], {"W": list("abc")})
    posterior = infer(net, {"W": {"b", "A"}})
    assert posterior.marginal("Y")[1] == approx(0.25) and posterior.log_z == approx(math.log(0.8))
    assert posterior.evidence == {"W": {"a", "b"}} == infer(net, posterior.evidence).evidence
    assert infer(net, {"W": {"c"}}).evidence == {"W": "c"}
    assert sepset.explain(posterior, "Y", 1)["without"].tolist() == approx([0.38])
    for finding, message in (
        (set(), "empty set"),
        ({"a", "z"}, "no state 'z'"),
        (["a", "b"], "a set, or a Likelihood"),
    ):
        with pytest.raises(InputError, match=message):
            infer(net, {"W": finding})
    with pytest.raises(sepset.ImpossibleEvidence, match=r"W=a\|b"):
        infer(sepset.do(net, {"W": "c"}), {"W": {"a", "b"}}).marginals()
    sepset.write(net, path := tmp_path / "w.bif")
    assert "Y,1,0.25" in cli("query", path, "Y", "-e", "W=a|b", "--format", "csv").out
    assert "W=a|b" in cli("explain", path, "Y=1", "-e", "W=b|a").out
    for command in ("draw", "trace", "info"):
        assert cli(command, path, "-e", "W=a|b").status == 0


def test_given_adds_changes_and_withdraws(asia):
    first = infer(asia, {"smoke": "yes", "xray": Likelihood([3, 1]), "dysp": {"yes", "no"}}, sepset.LoopyBP())
    second = first.given({"XRAY": "no", "smoke": None, "asia": "yes", "tub": None})
    assert second.evidence == {"asia": "yes", "xray": "no", "dysp": {"yes", "no"}} and "smoke" in first.evidence
    expected = infer(asia, second.evidence, sepset.LoopyBP()).marginal("lung")
    assert dict(second.marginal("lung")) == dict(expected)
    assert isinstance(second.given({"dysp": Likelihood([1, 2])}).evidence["dysp"], Likelihood)
    with pytest.raises(InputError, match="no variable 'smok'"):
        first.given({"smok": None})


def test_an_intervention_by_a_distribution(cli, asia):
    net = two_nodes()
    for chances in ({0: 0.2, 1: 0.8}, pd.Series([0.8, 0.2], [1, 0])):
        assert infer(sepset.do(net, {"A": chances})).marginal("B")[1] == approx(0.66)
    assert infer(sepset.do(net, {"B": infer(net).marginal("A")}), {"B": 1}).marginal("A")[1] == approx(0.4)
    for bad in ({0: 0.2, 1: 0.7}, {2: 1.0}, [0.2, 0.8], {0, 1}, None, Likelihood([1, 2])):
        with pytest.raises(InputError):
            sepset.do(net, {"A": bad})
    assert "lung,yes,0.028" in cli("query", "asia", "lung", "--do", "smoke=yes:0.2|no:0.8", "--format", "csv").out


@pytest.fixture
def clinic(asia):
    for name in ("tub", "lung", "bronc"):
        asia = asia.annotate(name, role="fault")
    for name, cost in (("asia", 0), ("smoke", None), ("xray", 100), ("dysp", 2)):
        asia = asia.annotate(name, role="observation", cost=cost)
    return asia.annotate("lung", title="Lung cancer")


def test_faults_are_ranked(clinic, asia):
    posterior = infer(clinic, {"xray": "yes", "dysp": "no"})
    found = sepset.diagnose(posterior)
    assert found.index.tolist() == ["lung", "bronc", "tub"] and found["title"]["lung"] == "Lung cancer"
    assert found["probability"].tolist() == approx([posterior.marginal(v)["yes"] for v in found.index])
    assert sepset.diagnose(posterior, {"tub": "no"})["probability"].tolist() == approx(
        [1 - found["probability"]["tub"]]
    )
    graded = BayesNet([CPT("pump", [0.7, 0.1, 0.2])], ["ok", "worn", "broken"])
    assert sepset.diagnose(infer(graded), "pump")["state"].tolist() == ["broken", "worn"]
    with pytest.raises(InputError, match="could be the fault"):
        sepset.diagnose(infer(graded.rename(states={"pump": {"ok": "new"}})), "pump")
    with pytest.raises(InputError, match="no variable of the model has the role 'fault'"):
        sepset.diagnose(infer(asia))


def test_tests_are_chosen_for_several_faults_by_the_notes(clinic, cli, tmp_path):
    posterior, faults = infer(clinic, {"smoke": "yes"}), ["tub", "lung", "bronc"]
    found = sepset.next_tests(posterior, faults)
    assert found.index.tolist() == ["asia", "dysp", "xray"] and found["cost"].tolist() == [0, 2, 100]
    assert found["bits_per_cost"]["asia"] == math.inf and found.equals(sepset.next_tests(posterior))
    for test in found.index:
        joint = Enumeration(clinic, {"smoke": "yes"}).marginal(*faults, test).reshape(8, 2)
        bits = (joint * np.log2(joint / joint.sum(0) / joint.sum(1, keepdims=True))).sum()
        assert found["bits"][test] == approx(bits)
    useless = sepset.next_tests(posterior, "bronc", {"xray": 0}, candidates=["xray", "dysp"])
    assert useless.index.tolist() == ["dysp", "xray"] and useless["bits_per_cost"]["xray"] == 0
    sepset.write(clinic, path := tmp_path / "clinic.xdsl")
    assert "either" not in cli("explain", path, "lung=yes").out.partition("The answer hangs")[0]
    lines = cli("diagnose", path, "-e", "xray=yes").out.splitlines()
    assert lines[1].startswith("bronc") and lines[2].startswith("Lung cancer") and lines[7].startswith("asia")
    assert "--fault" in cli("diagnose", "asia").err
    assert cli("diagnose", "asia", "--fault", "tub=no", "--format", "csv").out.splitlines()[1].startswith("tub,no,0.98")
