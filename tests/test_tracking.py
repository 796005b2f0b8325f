"""Dynamic networks: filtering, smoothing, forecasts and paths."""

import math
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings

import sepset
from sepset import CPT, Belief, DynamicNet, Exact, Gaussian, InputError, Lag, Likelihood, LoopyBP, simulate, track
from sepset.engines.temporal import discrete
from tests.data import dynamic_network, needs_data
from tests.harness import Enumeration, Process, check_tracking, seeds

umbrella = sepset.example("umbrella")
days = pd.DataFrame({"umbrella": ["yes", "yes", "no", "yes", "yes"]})
STAY, SENSOR = [[0.9, 0.1], [0.2, 0.8]], [[0.8, 0.2], [0.3, 0.7]]
few = settings(max_examples=settings().max_examples // 3)


def chains(count, driver=None, static=()):
    """Hidden chains with a sensor each. A driver is a parent of them all."""
    first = [CPT(f"x{i}", [0.5, 0.5]) for i in range(count)] + [CPT(f"y{i}", SENSOR, f"x{i}") for i in range(count)]
    table, more = ([STAY, SENSOR], [driver]) if driver else (STAY, [])
    later = [CPT(f"x{i}", table, [*more, Lag(f"x{i}")]) for i in range(count)]
    return DynamicNet(first + [CPT(name, [0.4, 0.6]) for name in more], later, static=static)


def sensors(model, length, seed=0):
    return simulate(model, length, seed=seed).filter(regex="^[^x]")


def test_the_umbrella():
    run = track(umbrella, days)
    assert run.filtered("rain")["rain=yes"].round(6).tolist() == [0.818182, 0.883357, 0.190668, 0.730794, 0.867339]
    assert run.smoothed("rain")["rain=yes"].round(6).tolist() == [0.867339, 0.820419, 0.307484, 0.820419, 0.867339]
    assert round(run.log_likelihood, 6) == -3.372502
    assert run.exact and list(run.smoothed(["umbrella", "rain"])) == [
        "umbrella=yes",
        "umbrella=no",
        "rain=yes",
        "rain=no",
    ]


@pytest.mark.kernels
@few
@given(seeds)
def test_discrete_networks_against_the_unrolled_one(seed):
    rng = np.random.default_rng(seed)
    process = Process(rng, "d" * rng.integers(1, 6), noisy=rng.random() < 0.3)
    frame = process.observations(rng.integers(1, 8))
    with pytest.MonkeyPatch.context() as patch:
        if rng.random() < 0.4:  # Each pattern of gaps then gets a plan of its own.
            patch.setattr(discrete, "_NARROW", 0)
            patch.setattr(discrete, "_PLAN_ENTRIES", 0)
        path = check_tracking(process, frame).most_probable()
    net, evidence = process.unrolled(len(frame)), process.evidence(frame)
    assert evidence.items() <= process.evidence(path).items()
    assert all(path[name].nunique() == 1 for name in process.static)
    best = sepset.infer(net, evidence).most_probable().log_score
    assert sepset.infer(net, process.evidence(path)).log_probability == pytest.approx(best)


@few
@given(seeds)
def test_unrolling_against_enumeration(seed):
    process = Process(np.random.default_rng(seed), "ddd", noisy=True)
    frame = process.observations(3)
    ours, by_hand = process.model.unroll(3), process.unrolled(3)
    assert ours.variables == by_hand.variables
    np.testing.assert_allclose(Enumeration(ours).logs, Enumeration(by_hand).logs)
    truth, run = Enumeration(by_hand, process.evidence(frame)), track(process.model, frame)
    assert run.log_likelihood == pytest.approx(truth.log_z)
    np.testing.assert_allclose(run.smoothed("v2").iloc[1], truth.marginal(process.at("v2", 1)))


@few
@given(seeds)
def test_many_sequences_in_any_order_and_in_little_memory(seed):
    rng = np.random.default_rng(seed)
    kinds = rng.choice(["dddd", "ggg"])
    process = Process(rng, kinds)
    parts = {f"id{i}": process.observations(rng.choice([1, 3, 40])) for i in range(3)}
    ids = rng.permutation([name for name, part in parts.items() for _ in part.index])
    frame = pd.concat(part.set_axis(np.flatnonzero(ids == name)) for name, part in parts.items()).sort_index()
    memory = 8 * 20 * (3**8 if kinds == "dddd" else 400) if rng.random() < 0.3 else 30_000
    run = track(process.model, frame.assign(id=ids), "id", Exact(max_memory=memory))
    try:
        smoothed = run.smoothed()
    except sepset.TooExpensive:
        smoothed = track(process.model, frame.assign(id=ids), "id").smoothed()
    filtered, ahead = run.filtered(), run.forecast(2)
    assert ahead["id"].tolist() == [name for name in dict.fromkeys(ids) for _ in range(2)]
    alone = {name: track(process.model, part) for name, part in parts.items()}
    assert run.log_likelihood == pytest.approx(sum(each.log_likelihood for each in alone.values()))
    for name, each in alone.items():
        np.testing.assert_allclose(smoothed[ids == name], each.smoothed(), atol=1e-9)
        np.testing.assert_allclose(filtered[ids == name], each.filtered(), atol=1e-9)
        np.testing.assert_allclose(ahead[ahead["id"] == name].iloc[:, 1:], each.forecast(2), atol=1e-9)


@needs_data
@pytest.mark.parametrize("name", ["umbrella", "water", "bat"])
def test_the_public_networks(name):
    model, frame, document = dynamic_network(name)
    run, expected = track(model, frame), document["smoothed_first_state_at_0_499_999"]
    assert run.log_likelihood == pytest.approx(document["log_likelihood"], rel=1e-12)
    np.testing.assert_allclose(run.smoothed(list(expected)).iloc[[0, 499, 999], ::2].T, list(expected.values()))


@needs_data
def test_smoothing_keeps_to_its_memory():
    model, frame, _ = dynamic_network("bat")
    whole, limited = track(model, frame), track(model, frame, method=Exact(max_memory="1.5MB"))
    expected, path = whole.smoothed("Xdot"), whole.most_probable()
    tracemalloc.start()
    found = limited.smoothed("Xdot")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5e6 < 8 * 1024 * len(frame) / 4
    np.testing.assert_allclose(found, expected)
    assert limited.most_probable().equals(path)


@pytest.mark.parametrize("options", [{}, {"driver": "u"}, {"driver": "xs", "static": "xs"}])
def test_chains_that_are_apart_stay_apart(options):
    """With no link, with an observed one, and with a hidden one that never changes."""
    model, tight = chains(25, **options), Exact(max_memory="2MB", max_seconds=1)
    frame = sensors(model, 200)
    smoothed = (run := track(model, frame, method=tight)).smoothed("x3")
    belief = Belief(model, tight)
    for row in frame[:5].to_dict("records"):
        belief = belief.update(row)
    assert belief.marginal("x3")[0] == pytest.approx(run.filtered("x3").iloc[4, 0])
    assert run.forecast(2, "x3").shape == (2, 2)
    if "static" in options:
        known = [track(model, frame.assign(xs=state)) for state in (0, 1)]
        assert run.log_likelihood == pytest.approx(np.logaddexp(*(each.log_likelihood for each in known)))
    else:
        alone = track(chains(4, **options), frame.filter(regex="^(y3|u)$"))
        np.testing.assert_allclose(smoothed, alone.smoothed("x3"))


def test_a_long_lag_with_a_few_gaps_is_cheap():
    rng = np.random.default_rng(0)
    later = [CPT("v", rng.dirichlet([1] * 5, (5, 5)), [Lag("v", 1), Lag("v", 24)])]
    model = DynamicNet([CPT("v", [0.2] * 5)], later)
    frame = simulate(model, 100, seed=0)
    frame.iloc[[30, 31, 55, 99]] = None
    evidence = {f"v[{step}]": cell for step, cell in frame["v"].dropna().items()}
    expected = sepset.infer(model.unroll(100), evidence).marginal("v[31]").to_numpy()
    np.testing.assert_allclose(track(model, frame).smoothed().iloc[31], expected)


def test_a_long_hidden_lag_is_planned_once(monkeypatch):
    monkeypatch.setattr(discrete, "_MOST_PLANS", 8)
    model = DynamicNet([CPT("x", [0.5, 0.5]), CPT("y", SENSOR, "x")], [CPT("x", STAY, Lag("x", 20))])
    first = track(model, frame := sensors(model, 60)).smoothed()
    monkeypatch.setattr(discrete, "Step", None)
    monkeypatch.setattr(discrete, "StepProgram", None)
    pd.testing.assert_frame_equal(track(model, frame).smoothed(), first)


def test_too_wide_an_interface_is_refused_and_then_approximated():
    model = chains(45, driver="xd")
    frame = sensors(model, 6)
    for question in (lambda: track(model, frame).smoothed("x0"), lambda: Belief(model).update().update()):
        with pytest.raises(sepset.TooExpensive, match=r"too wide.*LoopyBP"):
            question()
    run = track(model, frame, method=LoopyBP())
    results = [run.filtered("x0"), run.smoothed("x0"), run.forecast(2, "x0"), run.most_probable()]
    assert not run.exact and "approximate" in repr(run) and all(each.attrs["exact"] is False for each in results)
    belief = Belief(model, LoopyBP()).update(frame.iloc[0]).update(frame.iloc[1])
    assert not belief.marginal("x0").exact and belief.marginal("x0")[0] == pytest.approx(results[0].iloc[1, 0])
    small = chains(5, driver="xd")
    frame = sensors(small, 30)
    exact, loopy = track(small, frame), track(small, frame, method=LoopyBP())
    np.testing.assert_allclose(loopy.smoothed(), exact.smoothed(), atol=0.05)
    np.testing.assert_allclose(loopy.filtered(), exact.filtered(), atol=0.05)
    assert loopy.log_likelihood == pytest.approx(exact.log_likelihood, rel=0.01)


def test_the_frontier_is_right_where_nothing_is_tied():
    first = [CPT("s", [0.3, 0.7]), CPT("a", SENSOR, "s"), CPT("x", [0.5, 0.5]), CPT("y", SENSOR, "x")]
    model = DynamicNet(first, [CPT("x", STAY, Lag("x", 2))], static="s")
    frame = simulate(model, 8, seed=1).assign(x=None, s=[None] * 5 + [1, None, 1])
    exact, loopy = track(model, frame), track(model, frame, method=LoopyBP())
    np.testing.assert_allclose(loopy.filtered(), exact.filtered(), atol=1e-7)
    np.testing.assert_allclose(loopy.log_likelihoods(), exact.log_likelihoods(), atol=1e-7)


@pytest.mark.kernels
@pytest.mark.parametrize("static", [True, False])
def test_nothing_underflows(static):
    """The first half leaves one state 10^-3000 as likely as the other, and the second half takes that back."""
    first = [CPT("x", [0.5, 0.5]), CPT("y", [[0.999, 0.001], [0.001, 0.999]], "x")]
    model = DynamicNet(first, [], static="x") if static else DynamicNet(first, [CPT("x", np.eye(2), Lag("x"))])
    run = track(model, pd.DataFrame({"y": [0] * 1000 + [1] * 1001}))
    np.testing.assert_allclose(run.smoothed("x")["x=0"], 0.001, rtol=1e-8)
    np.testing.assert_allclose(run.filtered("x")["x=0"].iloc[-3:], [0.999, 0.5, 0.001], rtol=1e-8)
    assert run.log_likelihood == pytest.approx(1000 * math.log(0.999 * 0.001) + math.log(0.5))
    assert set(run.most_probable()["x"]) == {1}


def test_a_belief_is_a_value_of_constant_size():
    frame, beliefs = simulate(umbrella, 500, seed=0)[["umbrella"]], [Belief(umbrella)]
    for row in frame.to_dict("records"):
        beliefs.append(beliefs[-1].update(row))
    assert len(pickle.dumps(beliefs[-1])) < len(pickle.dumps(beliefs[5])) + 50
    assert beliefs[0].marginal("umbrella")["yes"] == pytest.approx(0.55) and beliefs[0].log_likelihood == 0
    assert beliefs[-1].steps == 500 and repr(beliefs[1]) == "<Belief after 1 step>"
    assert beliefs[-1].log_likelihood == pytest.approx(track(umbrella, frame).log_likelihood, rel=1e-14)
    again = pickle.loads(pickle.dumps(beliefs[7])).update(frame.iloc[7])
    assert again.marginal("rain") == beliefs[8].marginal("rain")
    with ThreadPoolExecutor(4) as pool:
        found = pool.map(lambda step: beliefs[step].update(frame.iloc[step]).log_likelihood, range(200))
    assert list(found) == [belief.log_likelihood for belief in beliefs[1:201]]


def test_soft_findings():
    steps = [{"umbrella": Likelihood([1e-200, 3e200])}, {"rain": Likelihood([2, 1]), "umbrella": {"yes", "no"}}]
    evidence = {f"{name}[{step}]": finding for step, own in enumerate(steps) for name, finding in own.items()}
    belief, posterior = Belief(umbrella).update(steps[0]).update(steps[1]), sepset.infer(umbrella.unroll(2), evidence)
    assert belief.log_likelihood == pytest.approx(posterior.log_z)
    assert belief.marginal("rain")["yes"] == pytest.approx(posterior.marginal("rain[1]")["yes"])


@pytest.mark.parametrize("method", [Exact(), LoopyBP()])
def test_an_impossible_step_is_named(method):
    first = [CPT("worn", [0.9, 0.1]), CPT("seen", np.eye(2), "worn"), CPT("noise", [0.5, 0.5])]
    model = DynamicNet(first, [CPT("worn", [[0.9, 0.1], [0, 1]], Lag("worn"))])
    frame = pd.DataFrame({"unit": list("abbabb"), "seen": [0, 0, 1, 1, None, 0], "noise": 0}, list("uvwxyz"))
    run = track(model, frame, "unit", method)
    assert run.log_likelihood == -math.inf
    for question in (run.filtered, run.smoothed, run.most_probable, run.sample, lambda: run.forecast(1)):
        if question == run.sample and not run.exact:
            continue
        with pytest.raises(sepset.SepsetError) as raised:
            question()
        if run.exact or question != run.most_probable:
            assert "at step 3 of sequence 'b' (row z)" in str(raised.value) and raised.value.row == "z"
            assert raised.value.findings == {"seen": 0} | ({} if run.exact else {"noise": 0})
    belief = Belief(model, method).update({"seen": 1})
    with pytest.raises(sepset.ImpossibleEvidence, match=r"at step 1: .* seen=0 after the steps before") as raised:
        belief.update({"seen": 0})
    assert pickle.loads(pickle.dumps(raised.value)).step == 1 and belief.update().marginal("worn")[1] == 1


def test_a_clash_that_only_a_static_variable_shows():
    first = [CPT("s", [0.5, 0.5]), *(CPT(x, [0.5, 0.5]) for x in "ab"), *(CPT(x * 2, np.eye(2), x) for x in "ab")]
    copy = np.broadcast_to(np.eye(2)[:, None], (2, 2, 2))
    model = DynamicNet(first, [CPT(x, copy, ["s", Lag(x)]) for x in "ab"], static="s")
    with pytest.raises(sepset.ImpossibleEvidence, match="at step 2"):
        track(model, pd.DataFrame({"aa": [0, 0, None, None], "bb": [0, None, 1, None]})).smoothed("s")
    with pytest.raises(sepset.ImpossibleEvidence, match="at step 2, where the static 's' changes"):
        track(model, pd.DataFrame({"s": [0, None, 1]}))
    with pytest.raises(sepset.ImpossibleEvidence, match="static 's' changes"):
        Belief(model).update({"s": 0}).update().update({"s": 1})


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_each_kind_of_table_gives_its_own_kind(convert):
    table = convert({"who": ["b", "a", "b"], "umbrella": ["yes", None, "no"], "note": [1, 2, 3]})
    run = track(umbrella, table, "who")
    results = [run.filtered("rain"), run.smoothed(), run.most_probable(), run.forecast(2, "rain"), run.sample(2, 0)]
    assert {type(each) for each in results} == {type(table)} and [*map(len, results)] == [3, 3, 3, 4, 6]
    np.testing.assert_allclose(np.asarray(results[0]["rain=yes"]), [0.818182, 0.5, 0.173804], atol=1e-6)
    assert np.asarray(results[3]["who"]).tolist() == list("bbaa")
    assert np.asarray(results[4]["who"]).tolist() == list("babbab")


def test_tables_with_nothing_in_them():
    run = track(umbrella, days[:0])
    assert run.smoothed("rain").shape == (0, 2) and run.most_probable().shape == (0, 2) and run.log_likelihood == 0
    np.testing.assert_allclose(run.forecast(2, "umbrella"), [[0.55, 0.45]] * 2)
    assert len(track(umbrella, days[:0].assign(id=1), "id").forecast(2)) == 0
    np.testing.assert_allclose(track(umbrella, pd.DataFrame(index=range(2))).filtered("rain"), 0.5)


def test_samples_follow_the_model_and_the_findings():
    process = Process(np.random.default_rng(3), "ddgdg", noisy=True)
    drawn = simulate(process.model, 5, 20_000, seed=0)
    assert drawn.equals(simulate(process.model, 5, 20_000, seed=0))
    last, posterior = drawn[4::5], sepset.infer(process.unrolled(5))
    for name in process.names:
        expected = posterior.marginal(process.at(name, 4))
        if name in process.cards:
            np.testing.assert_allclose(last[name].value_counts(True, False), expected.to_numpy(), atol=0.015)
        else:
            np.testing.assert_allclose([last[name].mean(), last[name].std()], [expected.mean, expected.sd], atol=0.08)
    run = track(umbrella, days)
    paths = run.sample(4000, seed=1)
    np.testing.assert_allclose(
        (paths["rain"] == "yes").groupby(level=0).mean(), run.smoothed("rain").iloc[:, 0], atol=0.03
    )


def test_noisy_nodes_stay_compact():
    causes = [CPT(f"c{i}", [0.9, 0.1]) for i in range(40)]
    strengths = {f"c{i}": 0.1 for i in range(40)} | {Lag("e"): 0.5}
    model = DynamicNet([*causes, CPT("e", [1, 0])], [sepset.NoisyOr("e", strengths)])
    assert track(model, pd.DataFrame({"e": [0, 1, None]})).filtered("e").iloc[2, 0] == pytest.approx(0.5 * 0.99**40)
    assert simulate(model, 2, 5000, seed=0)["e"][1::2].astype(int).mean() == pytest.approx(1 - 0.99**40, abs=0.02)
    assert model.rename({"e": "f"}).unroll(2).node("f[1]").strengths["f[0]"] == 0.5


def test_edits_and_notes():
    model = umbrella.annotate("rain", title="Rain today", state_titles={"yes": "wet"})
    model = model.rename({"umbrella": "u"}).replace([Gaussian("t", [10, 20], 3, parents="rain")]).remove("u")
    assert model.variables == ("rain", "t") and model.n_parameters == 7 and model.notes["rain"].title == "Rain today"
    assert Belief(model).update({"Rain today": "wet"}).update().marginal("t").mean == pytest.approx(13)
    assert model.unroll(2).notes["rain[1]"].title == "Rain today[1]"
    assert model.node("rain", 0).parents == () and pickle.loads(pickle.dumps(model)).later[0].parents[0].steps == 1
    with pytest.raises(InputError, match="needs a variable"):
        umbrella.replace(later=[CPT("rain", SENSOR, Lag("umbrella"))]).remove("umbrella")


A, B = CPT("a", [0.5, 0.5]), CPT("b", SENSOR, "a")


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: Lag("a", 0), "from 1 to 1,000"),
        (lambda: Lag(Lag("a")), "add up the steps"),
        (lambda: DynamicNet([CPT("a", STAY, Lag("a"))], []), "first step has no Lag"),
        (lambda: DynamicNet([A], [CPT("z", STAY, Lag("a"))]), "`first` lacks"),
        (lambda: DynamicNet([A], [A, CPT("a", STAY, Lag("a"))]), "both take over at step 1"),
        (lambda: DynamicNet([A], [CPT("a", [0.2, 0.3, 0.5])]), "has 2 states"),
        (lambda: DynamicNet([A], [Gaussian("a", 0, 1)]), "Gaussian in one"),
        (lambda: DynamicNet([A, B], [CPT("a", STAY, "b")]), "cycle"),
        (lambda: DynamicNet([A], [A], static="a"), "cannot have a later node"),
        (lambda: DynamicNet([A, B], [CPT("b", STAY, Lag("a"))], static="a"), "takes no Lag"),
        (lambda: DynamicNet([A, Gaussian("g", 0, 1)], [CPT("a", STAY, Lag("g"))]), "child of the Gaussian"),
        (lambda: DynamicNet([sepset.Decision("d")], []), "InfluenceDiagram"),
        (lambda: sepset.BayesNet([A, CPT("b", STAY, Lag("a"))]), "only a DynamicNet"),
        (lambda: sepset.infer(umbrella), "use track"),
        (lambda: sepset.predict_proba(umbrella, days, "rain"), "use track"),
        (lambda: track(sepset.example("asia"), days), "expected a DynamicNet"),
        (lambda: track(umbrella, days.rename(columns={"umbrella": "umbrela"})), "looks like 'umbrella'"),
        (lambda: track(umbrella, days.replace("no", "maybe")), "row 2.*maybe"),
        (lambda: track(umbrella, days, "id"), "no column 'id'"),
        (lambda: track(umbrella, days.assign(id=[1, 1, None, 2, 2]), "id"), "row 2 has no id"),
        (lambda: track(umbrella, days, method=Exact(order="min-fill")), "give no order"),
        (lambda: track(umbrella, days).forecast(0), "steps must be"),
        (lambda: track(umbrella, days).filtered("snow"), "no variable 'snow'"),
    ],
)
def test_bad_input(action, message):
    with pytest.raises(InputError, match=message):
        action()


def test_a_bad_cell_can_count_as_missing():
    with pytest.warns(sepset.SepsetWarning, match="1 of 5 rows"):
        run = track(umbrella, days.replace("no", "maybe"), errors="missing")
    assert run.log_likelihood == track(umbrella, days.replace("no", None)).log_likelihood


def at_hours(*hours, **columns):
    times = pd.Timestamp("2026-03-01") + pd.to_timedelta(hours, "h")
    return pd.DataFrame({"time": times, "umbrella": "yes"} | columns)


WITH_TIMES = [
    lambda frame: frame,
    lambda frame: frame.set_index("time"),
    lambda frame: frame.assign(time=frame.time.dt.strftime("%Y-%m-%dT%H:%M:%S+02:00")),
    lambda frame: pl.from_pandas(frame.assign(time=frame.time.dt.tz_localize("UTC"))),
    lambda frame: pa.table(frame.astype({"time": str})),
]


@pytest.mark.parametrize("convert", WITH_TIMES)
def test_timestamps_that_are_not_steps_bring_a_warning(convert):
    for hours, message in [
        ((0, 1, 2, 7), "moves on by 1:00:00 at row .* and by 5:00:00 at row"),
        ((3, 2, 1), "goes back in time"),
        ((0, 0, 1, 1), "repeats a time .* name the column of ids"),
    ]:
        with pytest.warns(sepset.SepsetWarning, match=message):
            track(umbrella, convert(at_hours(*hours)))
    machines = convert(at_hours(0, 5, 1, 6, 2.1, machine=list("ababa")))
    assert track(umbrella, machines, "machine").log_likelihood < 0


def test_dates_that_say_nothing_against_the_steps_bring_no_warning():
    months = pd.date_range("2026-01-01", periods=5, freq="MS")
    expected = track(umbrella, days).log_likelihood
    for frame, ignore in [
        (days.assign(month=months), ()),
        (days.assign(serviced=months[[0, 0, 0, 3, 3]], month=months.date), ()),
        (days.assign(built=months[0], note=["2026-01-01 was wet", None, "", "x", "y"], other=[1, "a", {}, 2, 3]), ()),
        (days.assign(month=months[::-1]), "month"),
    ]:
        assert track(umbrella, frame, ignore=ignore).log_likelihood == expected


def test_decide_points_to_track(cli):
    assert "`sepset track`" in cli("decide", "umbrella").err


def test_the_command_doubts_timestamps_across_blocks(cli, write, monkeypatch):
    text = at_hours(0, 0, 1, 1, 2, 4, machine=list("ababab")).to_csv(index=False)
    assert "with --sequences" in cli("track", "umbrella", path := write("readings.csv", text)).err
    assert "one step" not in cli("track", "umbrella", path, "--ignore", "time").err
    lines = iter(text.encode().splitlines(keepends=True))
    pipe = SimpleNamespace(readline=lambda _: next(lines), read1=lambda _: next(lines, b""))
    monkeypatch.setattr("sys.stdin", SimpleNamespace(buffer=pipe))
    said = cli("track", "umbrella", "-", "--sequences", "machine").err
    assert said.count("moves on by 1:00:00 at row 3 and by 3:00:00 at row 6") == 1
