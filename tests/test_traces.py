"""The textbook algorithms, and their pages."""

import json
import math
import pickle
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
        assert whole.steps[-1].outputs[0].factor.log_table == pytest.approx(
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


def test_rounds_show_the_messages_both_ways_and_say_how_they_ended(asia, cli):
    found = trace(asia, {"dysp": "yes"}, "sum-product", "lung")
    first, second, third, *_, last, ending, _ = found.steps[1:]
    assert len(first.links) == len(first.outputs) == 16 and second.links == tuple(link[::-1] for link in first.links)
    assert all(third.previous[name] is factor for name, factor in first.outputs)
    assert found.converged and ending.title == f"The messages settled after {last.title.split()[1][:-1]} rounds"
    with pytest.warns(sepset.ConvergenceWarning):
        stopped = [trace(asia, {"dysp": "yes"}, algorithm, max_iter=2) for algorithm in ("sum-product", "max-product")]
    for each in stopped:
        assert not each.converged and each.steps[-2].title == "Stopped early, after 2 rounds"
        assert "stopped early" in str(each).splitlines()[-2] and "stopped early" in each.to_html().split("<section")[-1]
    arguments = "trace", "asia", "--algorithm", "sum-product", "--max-iter", 2, "--format"
    assert json.loads(cli(*arguments, "json").out)["converged"] is False
    assert "Unsettled result" in cli(*arguments, "csv").out


@pytest.mark.parametrize(("algorithm", "letter"), [("hugin", "ψ"), ("shafer-shenoy", "β")])
def test_a_junction_tree_is_built_first_and_agrees_before_the_answer(asia, algorithm, letter):
    steps = trace(asia, {"either": "no"}, algorithm, "bronc").steps
    assert [step.kind for step in steps[:3]] == ["moralise", "triangulate", "build"]
    assert [step.kind for step in steps[-3:]] == ["agree", "belief", "result"]
    assert set(steps[0].fill_edges) == {("tub", "lung"), ("bronc", "either")} and len(steps[1].fill_edges) == 1
    agree = steps[-3]
    assert agree.formula == f"Σ_{{A − S}} {letter}(A) = Σ_{{B − S}} {letter}(B)" and "A and B are" in agree.note
    assert all(f" {letter}(" in name for name, _ in agree.outputs)
    for first, second in zip(agree.outputs[::2], agree.outputs[1::2]):
        assert_close(first.factor.table, second.factor.table)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_greek_letter_is_defined_where_it_is_used(asia, algorithm):
    found = trace(asia, {"dysp": "yes"}, algorithm, "lung")
    for step, section in zip(found.steps, found.to_html().split("<section")[1:], strict=True):
        assert all(f"<dfn>{letter}</dfn>" in section for letter in set(step.formula) & set("ψσβμτ′"))
    assert all(f"{letter}: " in str(found) for letter in set(str(found)) & set("ψσβμτ′"))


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


@pytest.fixture
def opened(chromium, tmp_path):
    """Opens a trace's page, which must raise no error and fetch nothing."""
    page, problems = chromium.new_page(), []
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or problems.append(request.url))

    def opened(found, step=1, width=1280):
        page.set_viewport_size({"width": width, "height": 720})
        found.to_html(path := tmp_path / f"{len(list(tmp_path.iterdir()))}.html")
        page.goto(f"{path.as_uri()}#{step}")
        return page

    yield opened
    page.close()
    assert problems == []


def at_each_step(page, expression):
    """Its values from here to the end. It may call `all` for the elements on show, and `box` for the first's box."""
    return page.evaluate(
        """() => {
          const all = (selector) => [...document.querySelectorAll(":is(aside, section):not([hidden])")]
            .flatMap((part) => [...part.querySelectorAll(selector)]);
          const box = (selector) => all(selector)[0]?.getBoundingClientRect().toJSON();
          const values = [], next = document.querySelector("#next");
          for (;; next.click()) {
            values.push(EXPRESSION);
            if (next.disabled) return values;
          }
        }""".replace("EXPRESSION", expression)
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_step_shows_its_title_and_picture_and_the_last_its_answer(opened, algorithm):
    found = trace(MARKUP, {NAMES[2]: "=1+1"}, algorithm, NAMES[0])
    page = opened(found)
    headings = "all('h2').map((each) => each.innerText)"
    seen = at_each_step(page, f"[{headings}, all('.picture').length, all('.picture .node.lit').length]")
    for step, (titles, pictures, lit) in zip(found.steps, seen, strict=True):
        assert (titles, pictures) == ([step.title], 1) and (lit or step.kind not in ("message", "eliminate"))
    figure = page.locator(".answer:visible .number").first
    assert figure.inner_text() == f"{found.result['=1+1']:.6g}" and figure.bounding_box()["height"] > 30
    assert ("max-marginal" in page.inner_text(".answer")) == (algorithm == "max-product")
    assert "evidence" in page.text_content(".key") and not page.locator("img, section b:not(.counts *)").count()


def test_stepping_through_the_page_in_a_browser(opened, asia):
    traces = [trace(MARKUP, {NAMES[2]: "=1+1"}, algorithm, NAMES[0]) for algorithm in ALGORITHMS]
    traces.append(trace(asia, {"dysp": "yes"}, target="asia", order=["either"]))
    for found in traces:
        page = opened(found)
        for number, step in enumerate(found.steps, 1):
            assert page.locator("section:visible h2").inner_text() == step.title
            assert page.locator("svg:visible:not(.key svg)").count() == 1  # The key's icons are no pictures.
            assert step.kind not in ("message", "eliminate") or page.locator("svg:visible .node.lit").count()
            page.keyboard.press("ArrowRight") if number % 2 or step is found.steps[-1] else page.click("#next")
        assert page.is_disabled("#next") and not page.locator("img").count()
        page.click("#previous")
        assert page.inner_text("#position") == f"{len(found.steps) - 1} / {len(found.steps)}"
        page.click("#reset")
        assert page.is_disabled("#previous")
    page = opened(found, 3)
    assert page.inner_text("#position").startswith("3 / ")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_step_has_an_address(opened, asia):
    page = opened(trace(asia, {"dysp": "yes"}, "hugin", "lung"), 10)
    page.click("#next")
    page.keyboard.press("ArrowRight")
    page.reload()
    assert page.url.endswith("#12") and page.inner_text("#position") == "12 / 22"
    page.click("#previous")
    assert page.url.endswith("#11")
    page.click("#reset")
    assert page.url.endswith("#1") and page.is_disabled("#previous")
    page.set_content(trace(asia)._repr_html_())
    page.frames[1].click("#next")
    assert page.frames[1].inner_text("#position").startswith("2 / ")


def test_moralising_keeps_the_arrows_and_changed_tables_are_in_view(opened, asia):
    found = trace(asia, {"dysp": "yes"}, "hugin", "lung")
    arrows = "all('.picture .edge').filter((edge) => getComputedStyle(edge).markerEnd != 'none').length"
    bottoms = "all('.out').map((each) => each.getBoundingClientRect().bottom)"
    changed = f"{bottoms}, all('td.old').length, all('.down').length"
    seen = at_each_step(opened(found), f"[{arrows}, all('.picture .edge.lit').length, {changed}]")
    assert [each[:2] for each in seen[:2]] == [[8, 2], [0, 1]]
    messages = [(step, *each[2:]) for step, each in zip(found.steps, seen) if step.kind == "message"]
    assert len(messages) == 10
    for step, bottoms, olds, marked in messages:
        pairs = [(step.previous[name].table, new.table) for name, new in step.outputs if name in step.previous]
        assert max(bottoms) <= 720 and olds == sum(old.size for old, _ in pairs) > 0
        assert marked == sum((new < old * (1 - 1e-9)).sum() for old, new in pairs)


def test_rounds_chart_each_message_and_no_box_moves(opened, asia):
    with pytest.warns(sepset.ConvergenceWarning):
        found = trace(asia, {"dysp": "yes"}, "sum-product", "lung", max_iter=4)
    charts = "all('.picture .message path').map((bars) => bars.getAttribute('d'))"
    places = "['.picture .node', '.beliefs', '.messages'].map(box)"
    seen = at_each_step(opened(found, 2), f"[{charts}, all('td.bar u').length, {places}]")[:-2]
    assert all((len(bars), old, boxes) == (16, 16, seen[0][2]) for bars, old, boxes in seen)
    assert len({tuple(bars) for bars, *_ in seen}) == 8 and seen[0][2][2]["bottom"] <= 720


@pytest.mark.parametrize("algorithm", ["max-product", "hugin"])
def test_on_a_phone_each_step_starts_in_view_and_can_be_read(opened, asia, algorithm):
    page = opened(trace(asia, {"dysp": "yes"}, algorithm, "lung"), width=390)
    size = "parseFloat(getComputedStyle(text).fontSize) * (text.getScreenCTM?.().a ?? 1)"
    least = f"Math.min(...all('text, sub, td, small, li').map((text) => {size}))"
    seen = at_each_step(page, f"[box('h2').top, {least}, document.documentElement.scrollWidth, scrollTo(0, 9999)]")
    assert all(0 < top < 500 and font >= 11 and width <= 390 for top, font, width, _ in seen)


def test_max_marginals_are_not_called_probabilities(cli):
    text = str(sepset.trace(sepset.example("sprinkler"), {"W": "T"}, "max-product", "R"))
    assert "max-marginal(R) ≈" in text and "P(R) ≈" not in text
    printed = cli("trace", "chain", "A", "--algorithm", "max-product", "--format", "json").out
    assert json.loads(printed)["quantity"] == "max-marginal(A)"
