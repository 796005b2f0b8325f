"""The textbook algorithms, and their pages."""

import json
import math
import pickle
import shutil
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings

import sepset
from sepset import CPT, BayesNet, Factor, InputError, LoopyBP, draw, infer, trace
from sepset.textbook import ALGORITHMS
from tests.harness import assert_close, random_case, random_evidence, random_grid, random_tree, seeds

NAMES = ["</script><b>", "雨 & 雪", "{{ 7*7 }}"]
MARKUP = BayesNet(
    [
        CPT(NAMES[0], [0.3, 0.7]),
        CPT(NAMES[1], [[0.9, 0.1], [0.2, 0.8]], NAMES[:1]),
        CPT(NAMES[2], np.eye(2), NAMES[1:2]),
    ],
    ["=1+1", '"><img src=x onerror=alert(1)>'],
)


def test_the_sprinkler_takes_27_operations_against_55():
    net = sepset.example("sprinkler")
    steps, whole = trace(net, {"W": "T"}, order=["C", "R", "S"]), trace(net, {"W": "T"}, "enumeration")
    eliminated = [step for step in steps.steps if step.kind == "eliminate"]
    assert [(step.multiplications, step.additions) for step in eliminated] == [(16, 4), (4, 2), (0, 1)]
    assert eliminated[0].outputs[0].factor.variables == ("S", "R") and eliminated[0].clique == ("C", "S", "R")
    assert_close(eliminated[0].outputs[0].factor.table.ravel(), [0.065, 0.235, 0.385, 0.315])
    assert_close(eliminated[1].outputs[0].factor.table, [0.27585, 0.3465])
    assert (steps.multiplications + steps.additions, steps.enumeration_operations) == (27, 55)
    assert (whole.multiplications, whole.additions) == (48, 7)
    assert steps.result == pytest.approx(0.62235) == whole.result
    assert pickle.loads(pickle.dumps(steps)).result == steps.result


def test_the_chains_messages():
    found = trace(sepset.example("chain"), {"D": 1}, "sum-product")
    inward = [step for step in found.steps if step.title.startswith("Inward")]
    assert (inward[0].sender, inward[-1].receiver) == ("A", "D")
    assert all(np.ptp(step.outputs[0].factor.table) == 0 for step in inward)
    beliefs = found.steps[-2].beliefs
    assert [beliefs[v][1] for v in "CBA"] == pytest.approx([0.9, 0.82, 0.756]) and found.result == pytest.approx(0.5)


@settings(max_examples=60)
@given(seeds)
def test_every_algorithm_agrees_with_infer(seed):
    model, evidence, rng = random_case(seed, 300)
    if tree := seed % 3 == 0:
        model = random_tree(rng, 300)
        evidence = random_evidence(rng, model)
    posterior, target = infer(model, evidence), model.variables[rng.integers(len(model.variables))]
    for algorithm in ["enumeration", "elimination", "hugin", "shafer-shenoy", *["sum-product"] * tree]:
        ordered = algorithm in ("elimination", "hugin") and seed % 2
        order = [model.variables[i] for i in rng.permutation(len(model.variables))] if ordered else None
        whole = trace(model, evidence, algorithm, order=order)
        assert whole.steps[-1 - (algorithm in ("hugin", "shafer-shenoy"))].outputs[0].factor.log_table == pytest.approx(
            posterior.log_probability, rel=1e-9, abs=1e-8
        )
        if posterior.log_z == -math.inf:
            with pytest.raises(sepset.ImpossibleEvidence):
                trace(model, evidence, algorithm, target)
            continue
        found = trace(model, evidence, algorithm, target, order)
        assert_close(found.result.to_numpy(), posterior.marginal(target).to_numpy())
        assert algorithm != "enumeration" or found.multiplications + found.additions == found.enumeration_operations
        assert str(found) and (seed % 8 or found.to_html())
    if tree and posterior.log_z > -math.inf:
        assert trace(model, evidence, "max-product").result.log_score == pytest.approx(
            posterior.most_probable().log_score
        )


def test_rounds_on_loops_reach_the_fast_engines_answer(asia):
    evidence = {"dysp": "yes", "xray": "yes"}
    fast = infer(asia, evidence, LoopyBP())
    found = trace(asia, evidence, "sum-product", "lung", damping=0.2)
    assert not found.exact and found.result["yes"] == pytest.approx(fast.marginal("lung")["yes"], abs=1e-5)
    assert math.log(trace(asia, evidence, "sum-product").result) == pytest.approx(fast.log_z, abs=1e-5)
    assert trace(asia, evidence, "max-product").result == infer(asia, evidence).most_probable()
    with pytest.warns(sepset.ConvergenceWarning):
        trace(asia, evidence, "sum-product", max_iter=2)


@pytest.mark.parametrize("algorithm", ["hugin", "shafer-shenoy"])
def test_a_junction_tree_is_built_first_and_agrees_last(asia, algorithm):
    steps = trace(asia, {"either": "no"}, algorithm, "bronc").steps
    assert [step.kind for step in steps[:3]] == ["moralise", "triangulate", "build"] and steps[-1].kind == "agree"
    assert set(steps[0].fill_edges) == {("tub", "lung"), ("bronc", "either")} and len(steps[1].fill_edges) == 1
    for first, second in zip(steps[-1].outputs[::2], steps[-1].outputs[1::2]):
        assert_close(first.factor.table, second.factor.table)


def test_division_takes_zero_over_zero_as_zero():
    assert (Factor(["a", "b"], [[0, 0], [3, 6]]) / Factor("a", [0, 3])).table.tolist() == [[0, 0], [1, 2]]
    with pytest.raises(InputError, match="is zero where"):
        Factor("a", [1, 1]) / Factor("a", [0, 1])


def test_what_is_too_large_to_read_is_refused():
    for model, algorithm in ((random_grid(5, 5), "enumeration"), (random_grid(40, 40), "elimination")):
        with pytest.raises(sepset.TooExpensive, match=r"\d,\d\d\d.*infer"):
            trace(model, algorithm=algorithm)
    with pytest.raises(sepset.TooExpensive, match="10,000 nodes"):
        draw(random_grid(100, 100))


def test_notebooks_show_everything_escaped():
    posterior = infer(MARKUP)
    results = posterior.marginals(), posterior.marginal(*NAMES[:2]), posterior.most_probable()
    for shown in (MARKUP, posterior, sepset.plan(MARKUP), trace(MARKUP), *results):
        assert "雨" in shown._repr_html_() and "<b>" not in shown._repr_html_() and "<img" not in shown._repr_html_()
    assert random_grid(30, 30)._repr_html_() is None


def test_the_commands(cli, tmp_path):
    arguments = "trace", "sprinkler", "-e", "W=T", "--order", "C,R,S"
    assert "27 operations, against 55" in cli(*arguments).out
    assert json.loads(cli(*arguments, "--format", "json").out)["result"] == pytest.approx(0.62235)
    assert cli(*arguments, "-o", tmp_path / "steps.html").status == 0 and (tmp_path / "steps.html").exists()
    assert cli("draw", "asia", "-e", "dysp=yes", "-o", tmp_path / "net.svg").status == 0
    for picture in ((tmp_path / "net.svg").read_text(), cli("draw", "asia", "--bare").out):
        assert len(ElementTree.fromstring(picture).findall("{*}g")) == 8
    assert cli("trace", "asia", "--algorithm", "magic").status == 2


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
def test_stepping_through_the_page_in_a_browser(asia, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    traces = [trace(MARKUP, {NAMES[2]: "=1+1"}, algorithm, NAMES[0]) for algorithm in ALGORITHMS]
    traces.append(trace(asia, {"dysp": "yes"}, target="asia", order=["either"]))
    problems = []
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", lambda error: problems.append(error))
        page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))
        for found in traces:
            found.to_html(tmp_path / "steps.html")
            page.goto((tmp_path / "steps.html").as_uri())
            for number, step in enumerate(found.steps, 1):
                assert page.locator("section:visible h2").inner_text() == step.title
                assert page.locator("svg:visible").count() == 1
                assert step.kind not in ("message", "eliminate") or page.locator("svg:visible .node.lit").count()
                page.keyboard.press("ArrowRight") if number % 2 or step is found.steps[-1] else page.click("#next")
            assert page.is_disabled("#next") and not page.locator("img").count()
            page.click("#previous")
            assert page.inner_text("#position") == f"{len(found.steps) - 1} / {len(found.steps)}"
            page.click("#reset")
            assert page.is_disabled("#previous")
        page.goto("about:blank")
        page.goto((tmp_path / "steps.html").as_uri() + "#3")
        assert page.inner_text("#position").startswith("3 / ")
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert problems == []


def test_max_marginals_are_not_called_probabilities():
    text = str(sepset.trace(sepset.example("sprinkler"), {"W": "T"}, "max-product", "R"))
    assert "max-marginal(R) ≈" in text and "P(R) ≈" not in text
