"""The edits that the workbench's page makes, and its grids."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given

import sepset
from sepset import CPT, BayesNet, InputError, Intervals, NoisyOr, example, infer
from sepset.workbench.edits import Cycle, edited
from sepset.workbench.grids import BadRows, described
from tests.harness import Enumeration, people, random_network, random_noisy_network, seeds
from tests.test_priors import clinic, few


def edit(model, name, variable, **fields):
    return edited(model, {"edit": name, "variable": variable, **fields})


def joint(net, variables):
    return Enumeration(net).marginal(*variables)


@few
@given(seeds)
def test_what_is_added_changes_nothing_and_can_be_taken_away(seed):
    rng = np.random.default_rng(seed)
    net = random_noisy_network(rng) if seed % 2 else random_network(rng, 100)
    v, before = net.variables[rng.integers(len(net.variables))], joint(net, net.variables)
    grown = edit(edit(net, "add_node", "new", states=["p", "q", "r"]), "add_arc", v, parent="new")
    np.testing.assert_allclose(joint(grown, net.variables), before, atol=1e-12)
    grown = edit(grown, "add_state", v, state="extra")
    np.testing.assert_allclose(np.delete(joint(grown, net.variables), -1, net.variables.index(v)), before, atol=1e-12)
    back = edit(edit(grown, "remove_state", v, state="extra"), "remove_node", "new")
    np.testing.assert_allclose(joint(back, net.variables), before, atol=1e-12)
    assert all(type(back.node(name)) is type(net.node(name)) for name in net.variables if name != v)
    np.testing.assert_allclose(joint(edit(net, "set_kind", v, kind="table"), net.variables), before, atol=1e-12)


@pytest.mark.parametrize("model", [clinic(), people(), example("oil"), example("umbrella")], ids=repr)
@few
@given(seeds)
def test_any_edits_give_a_model_that_saves_or_a_reason(model, tmp_path, seed):
    rng = np.random.default_rng(seed)

    def any_of(options):
        return options[rng.integers(len(options))] if options else "none"

    for turn in range(12):
        v, u = any_of(model.variables), any_of(model.variables)
        state, lag = any_of(model.states[v] if model.variables else ()), any_of([0, 0, 0, 0, 1, 2])
        name, fields = any_of(
            [
                (
                    "add_node",
                    {"variable": f"n{turn}", "kind": any_of(["table", "noisy", "gaussian", "decision", "utility"])},
                ),
                *[("add_arc", {"parent": u, "lag": lag})] * 3,
                ("remove_arc", {"parent": u, "lag": lag}),
                ("remove_node", {}),
                ("rename_node", {"to": f"r{turn}"}),
                ("add_state", {"state": f"s{turn}"}),
                ("remove_state", {"state": state}),
                ("rename_state", {"state": state, "to": f"t{turn}"}),
                ("set_kind", {"kind": any_of(["table", "noisy"])}),
                ("set_numbers", {"cells": [[0, 0, "0.25"]], "rescale": True, "since": lag}),
            ]
        )
        try:
            model = edited(model, {"edit": name, "variable": v} | fields)
        except InputError, BadRows:
            continue
    sepset.write(model, tmp_path / "model.json")
    back = sepset.read(tmp_path / "model.json")
    for v, since in product(model.variables, (0, 9)):
        ours, theirs = described(model, v, since, 0), described(back, v, since, 0)
        np.testing.assert_allclose(ours.pop("rows"), theirs.pop("rows"), atol=1e-12)
        assert ours == theirs and type(back) is type(model)


def test_a_lost_parent_is_averaged_over_and_a_lost_state_shared_out(asia):
    np.testing.assert_allclose(edit(asia, "remove_node", "smoke").cpt("lung").table, [0.055, 0.945])
    oil = edit(example("oil"), "remove_state", "oil", state="wet")
    assert oil.cpt("oil").table == pytest.approx([5 / 7, 2 / 7]) and oil.node("profit").table[0].tolist() == [-70, 200]


def test_a_cycle_is_named(asia):
    with pytest.raises(Cycle, match="smoke → lung → either → xray → smoke"):
        edit(asia, "add_arc", "smoke", parent="xray")
    with pytest.raises(InputError, match="already a node called 'LUNG'"):
        edit(asia, "rename_node", "tub", to="LUNG")


def test_cells_as_people_type_them(asia):
    net = edit(asia, "set_numbers", "lung", cells=[[0, 0, "25%"], [0, 1, " 0,75"], [1, 0, 0.5], [1, 1, "5e-1"]])
    assert net.cpt("lung").table.tolist() == [[0.25, 0.75], [0.5, 0.5]]
    with pytest.raises(BadRows) as caught:
        edit(asia, "set_numbers", "dysp", cells=[[0, 0, 0.905], [1, 0, "yes"], [2, 0, -1], [2, 1, 2], [3, 0, ""]])
    assert list(caught.value.faults.values()) == [
        "the sum is 1.005, not 1",
        "'yes' is not a number",
        "a probability must be from 0 to 1",
        "'' is not a number",
    ]
    assert edit(asia, "set_numbers", "smoke", cells=[[0, 0, 3], [0, 1, 1]], rescale=True).cpt("smoke").table[0] == 0.75


def test_noisy_nodes_go_by_their_strengths():
    grid = described(clinic(), "fever", 0, 0)
    assert (grid["keys"], grid["rows"]) == ([["flu", "1"], ["cold", "1"], ["leak", ""]], [[0.8], [0.3], [0.1]])
    fever = edit(clinic(), "set_numbers", "fever", cells=[[1, 0, "40%"], [2, 0, 0]]).node("fever")
    assert isinstance(fever, NoisyOr) and (fever.strengths, fever.leak) == ({"flu": 0.8, "cold": 0.4}, 0)
    net = edit(clinic(), "set_numbers", "ache", cells=[[4, 0, 1], [4, 1, 0], [4, 2, 0]])
    assert infer(net, {"flu": 0, "cold": 0}).marginal("ache")["none"] == 1


def test_gaussians_and_intervals():
    net = edit(edit(people(), "add_node", "age", kind="gaussian"), "add_arc", "weight", parent="age")
    assert described(net, "weight", 0, 0)["columns"] == ["slope on height", "slope on age", "intercept", "sd"]
    assert edit(net, "set_numbers", "weight", cells=[[1, 1, "-2"]]).node("weight").slopes["age"].tolist() == [0, -2]
    with pytest.raises(InputError, match="only a Gaussian"):
        edit(net, "add_arc", "sex", parent="age")
    nodes = [CPT("age", [0.2, 0.8]), CPT("ill", [[0.9, 0.1], [0.5, 0.5]], "age")]
    net = edit(BayesNet(nodes, {"age": Intervals([0, 18, 100])}), "set_edges", "age", edges=["0", "18", "65,5", "inf"])
    assert net.cpt("age").table == pytest.approx([0.2, 0.4, 0.4]) and infer(net, {"age": 200}).marginal("ill")[0] == 0.5


def test_the_kind_of_model_follows_its_nodes(asia):
    diagram = edit(edit(asia, "add_node", "treat", kind="decision"), "add_node", "again", kind="decision")
    assert diagram.decisions == ("treat", "again")
    assert isinstance(edit(edit(diagram, "remove_node", "treat"), "remove_node", "again"), BayesNet)
    weather = edit(edit(BayesNet([]), "add_node", "rain"), "add_arc", "rain", parent="rain", lag=1)
    weather = edit(weather, "set_numbers", "rain", since=1, cells=[[0, 0, 0.9], [0, 1, 0.1]])
    assert infer(weather.unroll(2)).marginal("rain[1]")["yes"] == pytest.approx(0.7)
