"""Every use of a model, each as a function that tries it on a Kind and checks the result."""

import io
import json
import math
import pickle
import re
from dataclasses import asdict
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from pytest import approx

import sepset
from sepset import Intervals, infer
from sepset.textbook import ALGORITHMS
from tests.conftest import run_command
from tests.harness import Enumeration
from tests.kinds import numbers

FEATURES = {}


def feature(*names):
    """Registers a check. With several names, it is given the last word of each."""

    def register(check):
        for name in names:
            FEATURES[name] = partial(check, name.split()[-1]) if len(names) > 1 else check
        return check

    return register


def answer_of(model, k):
    """The usual question, put to another form of the same model."""
    if isinstance(model, sepset.DynamicNet):
        return numbers(sepset.Belief(model).update(k.evidence).marginal(k.target))
    if isinstance(model, sepset.InfluenceDiagram):
        assert sepset.decide(model).expected_utility == approx(best_utility(k))
        model = sepset.decide(model).to_bayesnet()
    return numbers(infer(model, k.evidence).marginal(k.target))


def assert_same(model, k):
    assert answer_of(model, k) == approx(k.answer)
    if isinstance(k.given, sepset.DynamicNet):
        assert sepset.track(model, k.rows[:5]).log_likelihood == approx(
            sepset.track(k.given, k.rows[:5]).log_likelihood
        )


def best_utility(k):
    """Skip the test, and treat where that pays given c."""
    return float(np.max([[10, -2], [-9, 0]] @ np.asarray(infer(k.model).marginal("a", "c")), axis=0).sum())


def posterior(k, method=sepset.Exact()):  # noqa: B008
    return infer(k.given, k.evidence, method)


def log_p(k):
    return k.exact.log_z - infer(k.model).log_z


def likeliest(k):
    return k.model.states[k.target][int(np.argmax(k.answer))]


# Queries


@feature("infer")
def _(k):
    found = numbers(posterior(k).marginal(k.target))
    assert found == approx(k.by_hand or Enumeration(k.model, k.exact.evidence).marginal(k.target))


@feature("Posterior.marginals")
def _(k):
    assert numbers(posterior(k).marginals()[k.target]) == approx(k.answer)


@feature("Posterior.marginal")
def _(k):
    joint = posterior(k).marginal(k.target, k.middle)
    if isinstance(joint, sepset.Density):
        assert [joint.mean[0], joint.sd[0]] == approx(k.answer)
    else:
        assert np.asarray(joint).sum(axis=1) == approx(k.answer)


@feature("Posterior.given")
def _(k):
    assert numbers(infer(k.given).given(k.evidence).marginal(k.target)) == approx(k.answer)


@feature("Posterior.log_probability")
def _(k):
    assert posterior(k).log_probability == approx(log_p(k))


@feature("Posterior.most_probable")
def _(k):
    found = posterior(k).most_probable()
    assert set(found) >= {k.target, k.middle}
    if k.model.states[k.target]:
        assert posterior(k).most_probable([k.target])[k.target] == likeliest(k)


@feature("Posterior.top_k")
def _(k):
    scores = [found.log_score for found in posterior(k).top_k(2)]
    assert len(scores) == (2 if any(k.model.states.values()) else 1)
    assert [scores[0], max(scores)] == approx([k.exact.most_probable().log_score] * 2)


def assert_drawn(rows, k):
    column = rows[k.target]
    assert (column if k.state == "mean" else column == k.state).mean() == approx(k.answer[0], rel=0.1, abs=0.06)


@feature("Posterior.sample")
def _(k):
    assert_drawn(posterior(k).sample(1000, seed=0), k)


@feature("Posterior.factor_marginals")
def _(k):
    assert [joint.sum() for joint in posterior(k).factor_marginals()] == approx([1] * len(k.model.data.packed.at))


@feature("plan")
def _(k):
    assert 0 <= sepset.plan(k.given, [k.seen]).width <= 2


METHODS = {
    "Exact": sepset.Exact(order="min-fill"),
    "Anytime": sepset.Anytime(seconds=5),
    "LoopyBP": sepset.LoopyBP(),
    "MiniBucket": sepset.MiniBucket(),
    "Gibbs": sepset.Gibbs(samples=4000, seed=0),
    "ImportanceSampling": sepset.ImportanceSampling(samples=4000, seed=0),
}


@feature(*METHODS)
def _(name, k):
    assert numbers(posterior(k, METHODS[name]).marginal(k.target)) == approx(k.answer, rel=0.05, abs=0.04)
    assert list(sepset.predict_proba(k.given, k.case, k.target, METHODS[name]).iloc[0]) == approx(k.answer, abs=0.1)
    found = posterior(k, METHODS[name])
    if name != "Gibbs":
        assert found.log_z == approx(k.exact.log_z, abs=0.1)
    if name not in ("LoopyBP", "MiniBucket"):
        assert_drawn(found.sample(1000, seed=0), k)
    if name in ("Exact", "Anytime", "LoopyBP"):
        assert found.most_probable().log_score == approx(k.exact.most_probable().log_score)


@feature("MeanField")
def _(k):
    assert k.exact.log_z - 1 < posterior(k, sepset.MeanField()).log_z <= k.exact.log_z + 1e-9


@feature("GraphCut")
def _(k):
    assert posterior(k, sepset.GraphCut()).most_probable().log_score == approx(k.exact.most_probable().log_score)


@feature("nn.LogZ")
def _(k):
    torch = pytest.importorskip("torch")
    layer = sepset.nn.LogZ(k.given)
    graph = k.model.to_factor_graph() if isinstance(k.model, sepset.BayesNet) else k.model
    tables = [torch.tensor(np.array(factor.log_table)) for factor in graph.factors]
    assert float(layer(tables)) == approx(infer(k.model).log_z, abs=1e-9)


# Tables of cases


@feature("predict_proba")
def _(k):
    assert list(sepset.predict_proba(k.given, k.case, k.target).iloc[0]) == approx(k.answer)


@feature("predict")
def _(k):
    found = np.ravel(sepset.predict(k.given, k.case, k.target))[0]
    assert found == approx(k.answer[0]) if k.state == "mean" else found == likeliest(k) or k.answer == approx([0.5] * 2)


@feature("score_samples")
def _(k):
    assert list(sepset.score_samples(k.given, k.case)) == approx([log_p(k)])


@feature("impute")
def _(k):
    gaps = k.rows[:5].copy()
    gaps[k.target] = None
    filled = sepset.impute(k.given, gaps)
    assert filled.notna().all(axis=None) and np.isfinite(sepset.score_samples(k.model, filled)).all()


@feature("read_cases")
def _(k):
    Path("cases.csv").write_text("Some cases\n" + k.rows.to_csv(index=False))
    found = sepset.read_cases("cases.csv", k.given)
    assert list(sepset.score_samples(k.model, found)) == approx(list(sepset.score_samples(k.model, k.rows)))


# Diagnosis


@feature("diagnose")
def _(k):
    assert list(sepset.diagnose(posterior(k), {k.target: [k.state]})["probability"]) == approx(k.answer[:1])


@feature("explain")
def _(k):
    found = sepset.explain(posterior(k), k.target, k.state)
    without = infer(k.model).marginal(k.target)[k.state]
    assert len(found) == 1 and approx(without) in list(found.select_dtypes("number").iloc[0])


@feature("next_tests")
def _(k):
    found = sepset.next_tests(posterior(k), k.target, candidates=[k.middle])
    assert len(found) == 1 and (found.select_dtypes("number") > 0).any(axis=None)


@feature("sensitivity")
def _(k):
    found = sepset.sensitivity(posterior(k), k.target, k.state)
    assert np.abs(found["derivative"]).max() > 0


@feature("conflict")
def _(k):
    other = {k.middle: k.exact.sample(1, seed=0)[k.middle].tolist()[0]}
    both = posterior(k).given(other)
    alone = infer(k.model, other).log_z - infer(k.model).log_z
    assert sepset.conflict(both).measure == approx(alone + k.exact.log_z - both.log_z, abs=1e-9)


# These are given the thing itself, where they take a posterior.
@feature("bare diagnose", "bare explain", "bare next_tests", "bare sensitivity", "bare conflict")
def _(name, k):
    about = {"diagnose": [{k.target: [k.state]}], "next_tests": [k.target], "conflict": []}
    ask, arguments = getattr(sepset, name), about.get(name, [k.target, k.state])
    assert str(ask(k.given, *arguments)) == str(ask(k.exact, *arguments))


# Causes


@feature("d_separated")
def _(k):
    assert not sepset.d_separated(k.given, k.target, k.middle) and not sepset.d_separated(k.given, k.target, k.seen)


@feature("markov_blanket")
def _(k):
    assert k.middle in sepset.markov_blanket(k.given, k.target)


@feature("do")
def _(k):
    forced = sepset.do(k.given, k.evidence)
    assert type(forced) is type(k.given)
    if isinstance(forced, sepset.DynamicNet):
        found = sepset.Belief(forced).update().marginal(k.target)
    elif isinstance(forced, sepset.InfluenceDiagram):
        found = infer(sepset.decide(forced).to_bayesnet(), k.evidence).marginal(k.target)
    else:
        found = infer(forced).marginal(k.target)
    assert numbers(found) == approx(numbers(infer(k.model).marginal(k.target)))


@feature("identify")
def _(k):
    assert sepset.identify(k.given, k.seen, k.target).outcome == (k.seen,)


@feature("Estimand.estimate")
def _(k):
    setting = {k.target: k.rows[k.target].tolist()[0]}
    found = sepset.identify(k.given, k.seen, k.target).estimate(k.rows, setting, resamples=10, seed=0)
    assert numbers(found) == approx(numbers(infer(sepset.do(k.model, setting)).marginal(k.seen)), abs=0.15)


# Learning


@feature("fit")
def _(k):
    found = sepset.fit(k.rows, k.given)
    assert math.isfinite(found.log_likelihood)
    if isinstance(k.given, sepset.DynamicNet):  # One sequence says little of the first step.
        assert found.log_likelihood == approx(sepset.track(k.given, k.rows).log_likelihood, rel=0.05)
    else:
        assert answer_of(found.model, k) == approx(k.answer, rel=0.3, abs=0.15)
    if isinstance(k.given, sepset.Model):
        assert type(found.model) is type(k.given) and found.model.notes == k.given.notes
        assert found.model.states == k.given.states


@feature("score_structure")
def _(k):
    assert sepset.score_structure(k.rows, k.given) > sepset.score_structure(k.rows, [])


@feature("essential_graph")
def _(k):
    assert set(sepset.essential_graph(k.given).edges) >= {(k.target, k.middle), (k.middle, k.target)}


@feature("cross_validate")
def _(k):
    found = sepset.cross_validate(k.rows, k.target, k.given, folds=2, seed=0)
    assert found.accuracy > 0.6


@feature("BayesNetClassifier")
def _(k):
    X, y = k.rows.drop(columns=k.target), k.rows[k.target]
    assert sepset.BayesNetClassifier(k.given).fit(X, y).score(X, y) > 0.6


# Decisions and time


@feature("decide")
def _(k):
    assert sepset.decide(k.given).expected_utility == approx(best_utility(k))


@feature("value_of_information")
def _(k):
    perfect = 0.35 * 10
    assert np.ravel(sepset.value_of_information(k.given, "a", "treat"))[0] == approx(perfect - best_utility(k))


@feature("track")
def _(k):
    assert list(sepset.track(k.given, k.case).filtered(k.target).iloc[0]) == approx(k.answer)


@feature("Belief")
def _(k):
    assert numbers(sepset.Belief(k.given).update(k.evidence).marginal(k.target)) == approx(k.answer)


@feature("simulate")
def _(k):
    rows = sepset.simulate(k.given, 5, seed=0)
    assert len(rows) == 5 and math.isfinite(sepset.track(k.given, rows[list(k.given.variables)]).log_likelihood)


# The models' own methods


@feature("Model.annotate")
def _(k):
    noted = k.given.annotate(k.target, unit="kg")
    assert noted.notes[k.target].unit == "kg"
    assert_same(noted, k)


@feature("Model.rename")
def _(k):
    renamed = k.given.rename({k.target: "new"})
    assert renamed.notes["new"] == k.given.notes[k.target]
    assert_same(renamed.rename({"new": k.target}), k)


@feature("Model.replace")
def _(k):
    edit = k.given.replace
    node = k.given.node(k.seen)
    assert_same(edit([node]) if isinstance(k.given, sepset.DynamicNet) else edit(node), k)


@feature("Model.remove")
def _(k):
    gone = ["gain", "treat", "c"] if isinstance(k.given, sepset.InfluenceDiagram) else [k.seen]
    assert set(k.given.remove(*gone).variables) == set(k.given.variables) - set(gone)


@feature("Model.node")
def _(k):
    assert k.given.node(k.seen).variable == k.seen


@feature("Model.cpt")
def _(k):
    assert k.given.cpt(k.seen).table.sum(axis=-1) == approx(1)


@feature("Model.to_factor_graph")
def _(k):
    assert_same(k.given.to_factor_graph(), k)


@feature("Model.unroll")
def _(k):
    unrolled = k.given.unroll(2)
    target = k.target if k.target in k.given.static else f"{k.target}[0]"
    assert numbers(infer(unrolled, {f"{k.seen}[0]": k.value}).marginal(target)) == approx(k.answer)


@feature("Model.parents")
def _(k):
    assert set(k.given.parents[k.seen]) < {k.target, k.middle}


@feature("Model.factors")
def _(k):
    assert_same(sepset.FactorGraph(k.given.factors, dict(k.given.states)), k)


@feature("Model.to_networkx")
def _(k):
    graph = k.given.to_networkx()
    assert len(graph) >= len(k.given.variables) and graph.number_of_edges() >= 2
    assert nx.is_bipartite(k.given.to_networkx("factor")) and not k.given.to_networkx("moral").is_directed()


@feature("pickle")
def _(k):
    copy = pickle.loads(pickle.dumps(k.given))
    assert type(copy) is type(k.given) and copy.notes == k.given.notes
    assert_same(copy, k)


# Files and other libraries


@feature(*(f"write {name}" for name in ("json", "xdsl", "dne", "net", "bif", "xmlbif", "dsc")))
def _(ending, k):
    sepset.write(k.given, f"model.{ending}")
    copy = sepset.read(f"model.{ending}")
    assert list(map(str, copy.variables)) == list(map(str, k.given.variables))
    if ending == "dsc":  # It holds no titles.
        state = k.exact.evidence[k.seen]
        assert numbers(infer(copy, {k.seen: state}).marginal(k.target)) == approx(k.answer)
    else:
        assert_same(copy, k)
        for name, notes in k.given.notes.items():  # A format may add titles and positions of its own.
            assert all(getattr(copy.notes[name], part) == note for part, note in asdict(notes).items() if note)
            assert isinstance(copy.states[name], Intervals) == isinstance(k.given.states[name], Intervals)


@feature("write uai", "write fg")
def _(ending, k):
    sepset.write(k.given, f"model.{ending}")
    place, state = k.model.variables.index, k.model.states[k.seen].index(k.exact.evidence[k.seen])
    found = infer(sepset.read(f"model.{ending}"), {place(k.seen): state})
    assert [*numbers(found.marginal(place(k.target))), found.log_z] == approx([*k.answer, k.exact.log_z])


@feature("to_pgmpy", "to_pyagrum")
def _(name, k):
    pytest.importorskip(peer := name.removeprefix("to_"))
    copy = getattr(sepset, f"from_{peer}")(getattr(sepset, name)(k.given))
    assert numbers(infer(copy, k.exact.evidence).marginal(k.target)) == approx(k.answer)


@feature("from_pgmpy", "from_pyagrum")
def _(name, k):
    pytest.importorskip(name.removeprefix("from_"))
    assert_same(getattr(sepset, name)(k.given), k)


# Views


def assert_shows(picture, k):
    text = " ".join(ElementTree.fromstring(picture).itertext())
    assert str(k.seen) in text or k.model.notes[k.seen].title in text


@feature("draw")
def _(k):
    assert_shows(sepset.draw(k.given), k)


@feature("draw directed", "draw moral", "draw factor", "draw junction")
def _(view, k):
    assert_shows(sepset.draw(k.given, view=view), k)


@feature("draw posterior")
def _(k):
    assert_shows(sepset.draw(posterior(k)), k)


@feature("draw interactive")
def _(k):
    assert "<script" in sepset.draw(k.given, interactive=True)


@feature("_repr_html_")
def _(k):
    assert "<svg" in k.given._repr_html_()


@feature("Posterior._repr_html_")
def _(k):
    assert str(k.seen) in posterior(k)._repr_html_()


@feature(*(f"trace {name}" for name in ALGORITHMS))
def _(algorithm, k):
    found = sepset.trace(k.given, k.evidence, algorithm, k.target)
    assert found.steps and str(found) and "<script" in found.to_html()
    truth = Enumeration(k.model, k.exact.evidence)
    if algorithm == "max-product":
        best = np.exp(np.moveaxis(truth.logs, truth.variables.index(k.target), 0).reshape(2, -1).max(axis=1))
        assert numbers(found.result) == approx(best / best.sum(), abs=1e-5)
    else:
        assert numbers(found.result) == approx(k.answer, abs=1e-5)


# Commands


class Refused(Exception):
    """A command's message, when it exits as it does for bad input or too much work."""


def run(k, *words):
    """Runs a command, where MODEL and CASES are files of the Kind's model and rows."""
    save = sepset.HMM.save if isinstance(k.given, sepset.HMM) else sepset.write
    save(k.given, "MODEL.json")
    k.rows.to_csv("CASES.csv", index=False)
    status, out, err = run_command(*words)
    if status in (2, 4):
        raise Refused(err)
    assert status == 0, err
    return out


def finding(k):
    return ["-e", f"{k.seen}={k.value}"]


@feature("sepset query")
def _(k):
    found = json.loads(run(k, "query", "MODEL.json", k.target, *finding(k), "--format", "json"))
    assert list(found["marginals"][str(k.target)].values()) == approx(k.answer)


@feature("sepset query --most-probable")
def _(k):
    found = json.loads(run(k, "query", "MODEL.json", *finding(k), "--most-probable", "--format", "json"))
    assert found["log_score"] == approx(k.exact.most_probable().log_score)


@feature("sepset query --do")
def _(k):
    found = json.loads(run(k, "query", "MODEL.json", k.target, "--do", finding(k)[1], "--format", "json"))
    assert list(found["marginals"][str(k.target)].values()) == approx(numbers(infer(k.model).marginal(k.target)))


@feature("sepset query --method")
def _(k):
    found = json.loads(run(k, "query", "MODEL.json", k.target, *finding(k), "--method", "loopy-bp", "--format", "json"))
    assert list(found["marginals"][str(k.target)].values()) == approx(k.answer, abs=1e-4)


@feature("sepset info")
def _(k):
    summary = run(k, "info", "MODEL.json")
    assert str(len(k.given.variables)) in summary
    assert str(k.seen) in run(k, "info", "MODEL.json", "--variables")


@feature("sepset solve")
def _(k):
    found = run(k, "solve", "MODEL.json", "--task", "PR").split()[1]
    assert float(found) == approx(infer(k.model).log_z / math.log(10), abs=1e-5)


@feature("sepset predict", "sepset track")
def _(command, k):
    k.case.to_csv("case.csv", index=False)
    found = pd.read_csv(io.StringIO(run(k, command, "MODEL.json", "case.csv", "-t", k.target, "--format", "csv")))
    assert list(found.filter(regex=f"^{k.target}[=.]").iloc[0]) == approx(k.answer)


@feature("sepset convert")
def _(k):
    run(k, "convert", "MODEL.json", "copy.xdsl")
    assert_same(sepset.read("copy.xdsl"), k)


@feature("sepset convert --unroll")
def _(k):
    run(k, "convert", "MODEL.json", "copy.json", "--unroll", 2)
    assert sepset.read("copy.json").variables == k.given.unroll(2).variables


def assert_prints(text, number):
    assert approx(number, abs=1e-3) in map(float, re.findall(r"\d\.\d+", text))


@feature("sepset explain")
def _(k):
    assert_prints(run(k, "explain", "MODEL.json", f"{k.target}={k.state}", *finding(k)), k.answer[0])


@feature("sepset diagnose")
def _(k):
    assert_prints(run(k, "diagnose", "MODEL.json", "--fault", f"{k.target}={k.state}", *finding(k)), k.answer[0])


@feature("sepset decide")
def _(k):
    assert json.loads(run(k, "decide", "MODEL.json", "--format", "json"))["expected_utility"] == approx(best_utility(k))


@feature("sepset fit")
def _(k):
    run(k, "fit", "CASES.csv", "--structure", "MODEL.json", "-o", "fitted.json")
    assert answer_of(sepset.read("fitted.json"), k) == approx(answer_of(sepset.fit(k.rows, k.given).model, k))


@feature("sepset validate")
def _(k):
    words = ["CASES.csv", "--structure", "MODEL.json", "-t", k.target, "--folds", 2, "--format", "json"]
    assert json.loads(run(k, "validate", *words))["accuracy"] > 0.6


@feature("sepset trace")
def _(k):
    assert_prints(run(k, "trace", "MODEL.json", k.target, *finding(k)), k.answer[0])


@feature("sepset draw")
def _(k):
    assert_shows(run(k, "draw", "MODEL.json"), k)


@feature("sepset draw -o page.html")
def _(k):
    run(k, "draw", "MODEL.json", "-o", "page.html")
    assert "<script" in Path("page.html").read_text()
