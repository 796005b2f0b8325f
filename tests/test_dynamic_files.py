"""Dynamic networks in files, in pictures and on the command line."""

import io
import json
import os
import subprocess
import sys
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings

import sepset
from sepset import CPT, DynamicNet, InputError, Lag, track
from tests.data import DATA, needs_data
from tests.harness import Process, seeds
from tests.test_kalman import local_level
from tests.test_tracking import SENSOR, STAY, chains, sensors, umbrella

XDSL = """<smile version="1.0" id="n"><nodes>
<cpt id="start" dynamic="anchor"><state id="a"/><state id="b"/><probabilities>0.2 0.8</probabilities></cpt>
<cpt id="x" dynamic="plate"><state id="on"/><state id="off"/><parents>start</parents>
<probabilities>1 0 0 1</probabilities></cpt>
</nodes><dynamic numslices="4">
<cpt id="x" order="1"><parents>x</parents><probabilities>0.9 0.1 0.3 0.7</probabilities></cpt>
</dynamic></smile>"""
DAYS = "day,umbrella\n1,yes\n2,yes\n3,\n4,no\n"


@settings(max_examples=settings().max_examples // 3)
@given(seeds)
def test_saving_keeps_the_distribution(tmp_path_factory, seed):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.getbasetemp()
    process = Process(rng, rng.choice(["dddd", "ddgg"]), noisy=True)
    model, frame = process.model.annotate("v0", title="First"), process.observations(6, always=("v0", "v1"))
    expected = track(model, frame).smoothed()
    for path in (folder / "dynamic.json", folder / "dynamic.xdsl"):
        try:
            sepset.write(model, path)
        except InputError as error:
            assert path.suffix == ".xdsl" and "json can" in str(error)
            continue
        again = sepset.read(path)
        assert set(again.static) == set(model.static) and again.notes["v0"].title == "First"
        np.testing.assert_allclose(track(again, frame).smoothed()[list(expected)], expected, atol=1e-12)
        assert path.suffix == ".xdsl" or [*map(repr, again.later)] == [*map(repr, model.later)]


@needs_data
def test_genies_own_files(tmp_path):
    model = sepset.read(DATA / "practice" / "my_first_bn__tutorial6.xdsl")
    assert model.static == ("Location",) and model.node("Rain").parents == ("Location", Lag("Rain"))
    assert model.node("Rain").table[1].tolist() == [[0.001, 0.999], [0.01, 0.99]]
    for name in ("my_first_bn__tutorial6", "Decision__Test2", "Decision__illegal_diving"):
        model = sepset.read(source := DATA / "practice" / f"{name}.xdsl")
        sepset.write(model, tmp_path / "kept.json")
        sepset.write(sepset.read(tmp_path / "kept.json"), path := tmp_path / "again.xdsl")
        old, new = (ElementTree.parse(each) for each in (source, path))
        for part in ("nodes/*", "dynamic", "dynamic/*", "extensions/genie/plate"):
            assert [each.attrib for each in new.findall(part)] == [each.attrib for each in old.findall(part)]
        frame = sepset.simulate(model, 5, seed=0).iloc[:, ::2]
        assert track(sepset.read(path), frame).log_likelihood == pytest.approx(track(model, frame).log_likelihood)


def test_an_anchor_is_a_parent_of_the_first_step_alone(write):
    model = sepset.read(write("a.xdsl", XDSL))
    np.testing.assert_allclose(track(model, pd.DataFrame(index=range(2))).filtered("x")["x=on"], [0.2, 0.42])


def test_arcs_of_several_orders_are_read_with_a_warning(write):
    second = '<cpt id="x" order="2"><parents>x</parents><probabilities>1 0 0 1 1 0 0 1</probabilities></cpt></dynamic>'
    with pytest.warns(sepset.SepsetWarning, match="most recent first"):
        model = sepset.read(write("a.xdsl", XDSL.replace("</dynamic>", second)))
    assert model.node("x").parents == (Lag("x", 1), Lag("x", 2))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("anchor", "terminal", "line 2: 'start' is a terminal node"),
        ('order="1"', 'order="0"', "line 6: the order"),
        ("0.3 0.7", "0.3", "line 6: .* has 3 numbers, but needs 4"),
        ("0.3 0.7", "0.3 0.3", "line 6: .* sums to 0.6"),
        ("<parents>x", "<parents>start", "line 6: 'start', a temporal parent"),
        ('<cpt id="x" order', '<cpt id="z" order', "line 6: 'z' has a temporal table"),
        ('order="1"', 'order="2"', "line 3: 'x' has an anchor parent, but no table"),
    ],
)
def test_bad_xdsl(write, old, new, message):
    with pytest.raises(InputError, match=message):
        sepset.read(write("a.xdsl", XDSL.replace(old, new)))


@pytest.mark.parametrize(
    "change", [{"lags": [1, 1]}, {"lags": [-1]}, {"lags": [0]}, {"lags": [[]]}, {"table": [1]}, {"name": "z"}]
)
def test_bad_json(tmp_path, change):
    sepset.write(umbrella, path := tmp_path / "a.json")
    document = json.loads(path.read_text())
    document["later"][0] |= change
    path.write_text(json.dumps(document))
    with pytest.raises(InputError, match=r"a\.json: "):
        sepset.read(path)


def test_other_formats_say_what_to_use(tmp_path):
    for model, name in [(umbrella, "a.bif"), (umbrella, "a.uai"), (local_level(), "a.xdsl")]:
        with pytest.raises(InputError, match="json"):
            sepset.write(model, tmp_path / name)
    with pytest.raises(InputError):
        sepset.to_pgmpy(umbrella)


def test_the_picture_has_two_steps():
    first = [CPT("<s>", [0.5, 0.5]), CPT("x", SENSOR, "<s>"), CPT("y", SENSOR, "x")]
    picture = ElementTree.fromstring(sepset.draw(DynamicNet(first, [CPT("x", STAY, Lag("x", 3))], static="<s>")))
    texts = [each.text for each in picture.iter("{http://www.w3.org/2000/svg}text")]
    assert texts == ["<s>", "x[t-1]", "y[t-1]", "x[t]", "y[t]", "x[t-3]"]
    assert "rain[t-1]" in umbrella._repr_html_()


def test_an_intervention_holds_at_every_step():
    run = track(sepset.do(umbrella, {"rain": "no"}), pd.DataFrame({"umbrella": ["yes", None]}))
    np.testing.assert_allclose(run.smoothed(), [[0, 1, 1, 0], [0, 1, 0.2, 0.8]])


def read(outcome):
    assert outcome.status == 0, outcome.err
    return pd.read_csv(io.StringIO(outcome.out))


def piped(monkeypatch, text, size=5):
    """Standard input that comes a few bytes at a time."""

    class Trickle(io.BytesIO):
        def read1(self, _):
            return self.read(size)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(Trickle(text.encode())))
    return "-"


def test_the_command(cli, write):
    cases = write("days.csv", DAYS)
    run = track(umbrella, sepset.read_cases(cases, umbrella))
    found = read(outcome := cli("track", "umbrella", cases, "--target", "rain", "--forecast", 2))
    assert found["ahead"].tolist() == [0, 0, 0, 0, 1, 2] and "log-likelihood -1.9443" in outcome.err
    np.testing.assert_allclose(found.iloc[:, 2:], pd.concat([run.filtered("rain"), run.forecast(2, "rain")]))
    np.testing.assert_allclose(read(cli("track", "umbrella", cases, "--smooth")).iloc[:, 1:], run.smoothed())
    assert read(cli("track", "umbrella", cases, "--most-probable"))["predicted rain"].tolist() == ["yes"] * 3 + ["no"]
    assert "approximate" in cli("track", "umbrella", cases, "--method", "loopy-bp").err
    assert cli("fit", cases, "--structure", "umbrella", "-o", saved := cases.with_suffix(".xdsl")).status == 0
    assert cli("convert", saved, plain := cases.with_suffix(".bif"), "--unroll", 3).status == 0
    assert len(sepset.read(plain).variables) == 6 and "<svg" in cli("draw", saved).out
    assert json.loads(cli("info", saved, "--format", "json").out)["longest_lag"] == 1


@pytest.mark.parametrize("kind", ["discrete", "gaussian", "driven"])
def test_a_pipe_gives_what_a_file_does(cli, write, monkeypatch, tmp_path, kind):
    model = local_level() if kind == "gaussian" else Process(np.random.default_rng(5), "dddd").model
    model = chains(15, driver="u") if kind == "driven" else model
    frame = sensors(model, 40) if kind == "driven" else sepset.simulate(model, 40, seed=0).iloc[:, 1:]
    frame.iloc[::3, 0] = None
    text = "Readings\r\n" + frame.assign(who=list("abbb") * 10).to_csv(index=False, sep=";", lineterminator="\r\n")
    sepset.write(model, path := tmp_path / "model.json")
    options = "--sequences", "who", "--forecast", 2, "--target", model.variables[0]
    expected = read(cli("track", path, write("cases.csv", text), *options))
    pd.testing.assert_frame_equal(read(cli("track", path, piped(monkeypatch, text, 100), *options)), expected)


def test_each_row_is_answered_before_the_next_comes():
    command = [sys.executable, "-m", "sepset", "track", "umbrella", "-", "-t", "rain"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **pipes, text=True, env=os.environ | {"PYTHONUNBUFFERED": ""}) as process:
        print("umbrella\nyes", file=process.stdin, flush=True)
        assert "rain=yes" in process.stdout.readline() and process.stdout.readline().startswith("0.8181")
        print(file=process.stdin, flush=True)
        assert process.stdout.readline().startswith("0.6272")
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("text", "status", "message"),
    [
        ("", 2, "no header"),
        ("day,umbrella\n1,yes\n2,no,3\n", 2, "standard input, line 3 has 3 cells"),
        ('day,umbrella\n1,yes\n"2,no\n3,no\n', 2, "line 3: a quote opens"),
        ("umbrella\nyes\nperhaps\n", 2, "row 2, column 'umbrella'"),
    ],
)
def test_a_bad_stream(cli, monkeypatch, text, status, message):
    outcome = cli("track", "umbrella", piped(monkeypatch, text))
    assert outcome.status == status and message in outcome.err


def test_an_impossible_row_leaves_no_file(cli, write, tmp_path):
    sepset.write(sepset.do(umbrella, {"rain": "no"}), model := tmp_path / "dry.json")
    outcome = cli("track", model, write("a.csv", "rain\nno\nyes\n"), "-o", output := tmp_path / "out.csv")
    assert outcome.status == 3 and "at step 1 (row 2)" in outcome.err and not output.exists()


@pytest.mark.parametrize("model", ["umbrella", "oil"])
def test_commands_for_fixed_networks_refuse_the_others(cli, write, model):
    name = sepset.example(model).variables[0]
    cases = write("cases.csv", f"{sepset.example(model).variables[1]}\n")
    for command, *more in [("query",), ("predict", cases, "-t", name), ("explain", name), ("trace",), ("diagnose",)]:
        outcome = cli(command, model, *more)
        assert outcome.status == 2 and ("sepset track" in outcome.err or "sepset decide" in outcome.err), command
