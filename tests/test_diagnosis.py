"""Large noisy-OR networks, and the functions that explain a posterior."""

import csv
import io
import json
import math
from itertools import permutations

import mpmath
import numpy as np
import pytest
from hypothesis import given, settings

import sepset
from benchmarks.diagnosis import arrays, quickscore
from examples.synthetic_clinic import patient, synthetic_clinic
from sepset import CPT, BayesNet, InputError, Likelihood, NoisyOr, conflict, explain, infer, next_tests, sensitivity
from sepset.diagnosis import sensitivity as sensitivity_module
from tests.harness import Enumeration, random_case, random_evidence, random_network, random_noisy_network, seeds


@pytest.fixture(scope="module")
def clinic():
    return synthetic_clinic()


def test_rare_findings_keep_their_digits(clinic):
    net, diseases = clinic
    findings = dict.fromkeys(net.variables[600:612], "present") | dict.fromkeys(net.variables[700:800], "absent")
    with mpmath.workdps(80):
        expected = quickscore(*(np.frompyfunc(mpmath.mpf, 1, 1)(each) for each in arrays(net, diseases, findings)))
    found = infer(net, findings).marginals(diseases).to_numpy()[:, 1]
    np.testing.assert_allclose(found, expected.astype(float), rtol=1e-9)


def test_the_width_is_at_most_the_number_present(clinic):
    net, diseases = clinic
    widest = sorted(net.variables[600:], key=lambda name: -len(net.parents[name]))
    findings = dict.fromkeys(widest[:8], "present") | dict.fromkeys(widest[8:], "absent")
    assert len(net.parents[widest[7]]) > 80
    posterior = infer(net, findings, sepset.Exact(max_seconds=0.5))
    assert posterior.marginals(diseases).exact and posterior.log_z > -math.inf
    assert (infer(net, patient(net, diseases)[1]).sample(3).shape) == (3, 4600)


@pytest.mark.parametrize(
    "method", [sepset.LoopyBP(), sepset.ImportanceSampling(samples=2000), sepset.Gibbs(samples=1000)]
)
@pytest.mark.filterwarnings("ignore::sepset.ConvergenceWarning")
def test_approximate_methods_take_wide_nodes(clinic, method):
    net, diseases = clinic
    findings = patient(net, diseases, 8)[1]
    found, exact = (infer(net, findings, each).marginals(diseases).to_numpy() for each in (method, sepset.Exact()))
    assert np.abs(found - exact).mean() < 0.005


def test_messages_cross_a_wide_node_in_one_round():
    causes = {f"c{i}": 0.5 for i in range(2000)}
    net = BayesNet([*(CPT(c, [0.999, 0.001]) for c in causes), NoisyOr("a", causes), NoisyOr("b", causes)])
    assert infer(net, {"a": 1}, sepset.LoopyBP(damping=0)).info.iterations < 8


def log_odds(model, evidence, name):
    marginal = Enumeration(model, evidence).marginal(name)
    return math.log(marginal[0] / marginal[1:].sum())


def smooth_case(seed):
    rng = np.random.default_rng(seed)
    nodes, cards = [], rng.integers(2, 4, 6)
    for v, card in enumerate(cards):
        parents = rng.permutation(v)[:2].tolist()
        nodes.append(CPT(v, rng.dirichlet([2] * card, cards[parents]), parents))
    evidence = {int(v): int(rng.integers(2)) for v in rng.permutation(5)[: rng.integers(5)] + 1}
    if seed % 3 == 0:
        evidence[5] = Likelihood(rng.random(cards[5]))
    return BayesNet(nodes), evidence


@settings(max_examples=30)
@given(seeds)
def test_shares_are_shapley_values(seed):
    net, evidence = smooth_case(seed)
    frame, expected = explain(infer(net, evidence), 0, 0), dict.fromkeys(evidence, 0.0)
    for order in permutations(evidence):
        path = [log_odds(net, {v: evidence[v] for v in order[:i]}, 0) for i in range(len(order) + 1)]
        for v, gain in zip(order, np.diff(path)):
            expected[v] += gain / math.factorial(len(order))
    assert frame["share"].to_dict() == pytest.approx(expected, abs=1e-10)
    for v in evidence:
        rest = {u: finding for u, finding in evidence.items() if u != v}
        assert frame.loc[v, "without"] == pytest.approx(Enumeration(net, rest).marginal(0)[0])
    sampled = explain(infer(net, evidence), 0, 0, permutations=60)
    assert sampled["share"].sum() == pytest.approx(frame["share"].sum(), abs=1e-10)
    assert (
        (sampled["share"] - frame["share"]).abs() <= 5 * sampled["error"].reindex(frame.index).sort_index().max() + 1e-9
    ).all()


def test_many_findings_are_sampled_and_do_not_underflow():
    net = BayesNet([CPT("c", [0.5, 0.5]), *(CPT(i, [[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]], ["c"]) for i in range(50))])
    frame = explain(infer(net, dict.fromkeys(range(50), 1)), "c", 1)
    assert not frame.attrs["exact"] and frame["share"].tolist() == pytest.approx([math.log(1e9)] * 50)


def test_certainty_is_reported(asia):
    frame = explain(infer(asia, {"either": "no", "smoke": "yes", "xray": "yes"}), "lung", "yes")
    assert frame["certain"].to_dict() == {"either": True, "smoke": False, "xray": False}
    assert frame["share"].sum() == -math.inf and not frame.isna().any(axis=None)
    assert explain(infer(asia, {"lung": "yes"}), "lung", "yes")["share"].tolist() == [math.inf]
    assert explain(infer(asia), "lung", "yes").empty


@settings(max_examples=40)
@given(seeds)
def test_bits_are_mutual_information(seed):
    model, evidence, _ = random_case(seed)
    truth, target = Enumeration(model, evidence), model.variables[0]
    if truth.log_z == -math.inf:
        with pytest.raises(sepset.ImpossibleEvidence):
            next_tests(infer(model, evidence), target)
        return
    frame = next_tests(infer(model, evidence), target)
    assert set(frame.index) == {
        v for v in model.variables[1:] if isinstance(evidence.get(v, Likelihood([1])), Likelihood)
    }
    assert frame["bits"].is_monotonic_decreasing
    for name, bits in frame["bits"].items():
        joint = truth.marginal(target, name)
        entropies = [-(p[p > 0] * np.log2(p[p > 0])).sum() for p in (joint.sum(0), joint.sum(1), joint)]
        assert bits == pytest.approx(entropies[0] + entropies[1] - entropies[2], abs=1e-9)


def test_costs_and_candidates(asia, clinic):
    posterior = infer(asia, {"dysp": "yes"})
    assert next_tests(posterior, "lung").index[:2].tolist() == ["either", "xray"]
    assert next_tests(posterior, "lung", {"xray": 100}, candidates=["xray", "smoke"]).index.tolist() == [
        "smoke",
        "xray",
    ]
    with pytest.raises(InputError, match="cost of 'xray'"):
        next_tests(posterior, "lung", {"xray": -1})
    net, diseases = clinic
    effects = [name for name in net.variables if diseases[0] in net.parents[name]][:40]
    assert (next_tests(infer(net), diseases[0], candidates=effects)["bits"] > 0).all()


@settings(max_examples=60)
@given(seeds)
def test_derivatives_are_finite_differences(seed):
    rng = np.random.default_rng(seed)
    net = random_noisy_network(rng) if seed % 4 == 0 else random_network(rng, 300)
    evidence, target = random_evidence(rng, net), net.variables[rng.integers(len(net.variables))]
    if infer(net, evidence).log_z == -math.inf:
        return
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sensitivity_module, "_MOST_ENTRIES", 1e6 * (seed % 3))
        frame = sensitivity(infer(net, evidence), target, "s0")
    frame = frame[frame["kind"] == "entry"] if "kind" in frame else frame
    assert len(frame) == sum(net.cpt(v).table.size for v in net.variables if isinstance(net.node(v), CPT))
    for row in frame.iloc[rng.permutation(len(frame))[:6]].itertuples():
        table = net.cpt(row.variable).table.copy()
        line = table[tuple(net.states[p].index(label) for p, label in zip(net.parents[row.variable], row.given))]
        own, step = (
            np.arange(len(line)) == net.states[row.variable].index(row.state),
            1e-8 * (1 - 2 * (row.probability > 0.5)),
        )
        if len(line) > 1:
            others = line * ~own if (line * ~own).any() else 1.0 * ~own
            line += step * (own - others / others.sum())
        nodes = [CPT(v, table, net.parents[v]) if v == row.variable else net.node(v) for v in net.variables]
        before, after = (infer(each, evidence).marginal(target)["s0"] for each in (net, BayesNet(nodes, net.states)))
        assert row.derivative == pytest.approx((after - before) / step, rel=1e-3, abs=1e-6)


def nudged(net, row, step):
    """The network with one parameter of a noisy node moved, and the rest of its row rescaled."""
    node = net.node(row.variable)
    if isinstance(node, NoisyOr):
        strengths = {cause: p + step * (cause == row.cause) for cause, p in node.strengths.items()}
        node = NoisyOr(node.variable, strengths, node.leak + step * (row.kind == "leak"), "s1")
    else:
        noisy = net.data.compact[net.variables.index(row.variable)]
        leak, rows = noisy.leak, noisy.rows
        leak, rows = leak.copy(), {cause: table.copy() for cause, table in zip(node.parents, rows)}
        line = leak if row.kind == "leak" else rows[row.cause][net.states[row.cause].index(row.given[0])]
        own = np.array(node.levels) == row.state
        others = line * ~own if (line * ~own).any() else 1.0 * ~own
        line += step * (own - others / others.sum())
        node = sepset.NoisyMax(node.variable, rows, leak, node.levels)
    return BayesNet([node if v == row.variable else net.node(v) for v in net.variables], net.states)


@settings(max_examples=60)
@given(seeds)
def test_noisy_parameters_have_derivatives_too(seed):
    rng = np.random.default_rng(seed)
    net = random_noisy_network(rng)
    evidence, target = random_evidence(rng, net), net.variables[rng.integers(len(net.variables))]
    if infer(net, evidence).log_z == -math.inf:
        return
    frame = sensitivity(infer(net, evidence), target, "s0").query("kind != 'entry'")
    for name in ("e0", "e1"):
        n_rows = 1 + sum(len(net.states[cause]) for cause in net.parents[name])
        is_or = isinstance(net.node(name), NoisyOr)
        assert (frame["variable"] == name).sum() == (1 + len(net.parents[name]) if is_or else 3 * n_rows)
    for row in [*frame.head(3).itertuples(), *frame.sample(min(5, len(frame)), random_state=0).itertuples()]:
        step = 1e-8 * (1 - 2 * (row.probability > 0.5))
        before, after = (infer(each, evidence).marginal(target)["s0"] for each in (net, nudged(net, row, step)))
        assert row.derivative == pytest.approx((after - before) / step, rel=1e-3, abs=1e-6)


def test_the_command_shows_noisy_parameters_in_every_format(cli, tmp_path):
    nodes = [CPT("flu", [0.5, 0.5]), CPT("cold", [0.5, 0.5]), NoisyOr("fever", {"flu": 0.1, "cold": 0.02}, 0.01)]
    sepset.write(BayesNet(nodes, ["no", "yes"]), path := tmp_path / "net.json")
    arguments = "explain", path, "flu=yes", "-e", "fever=yes"
    assert "leak of fever=yes" in (out := cli(*arguments).out) and "strength of flu=yes on fever=yes" in out
    whole = json.loads(cli(*arguments, "--format", "json").out)
    rows = list(csv.DictReader(io.StringIO(cli(*arguments, "--format", "csv").out)))
    for section, column in (("findings", "share"), ("next_tests", "bits"), ("sensitivity", "derivative")):
        found = [float(row[column]) for row in rows if row["section"] == section]
        assert found == [row[column] for row in whole[section]] != []
    assert [float(rows[-1][name]) for name in ("prior", "posterior")] == [whole["prior"], whole["posterior"]]


def test_a_faulty_sensor_fits_worst():
    sensors = [CPT(f"s{i}", [[0.95, 0.05], [0.05, 0.95]], ["x"]) for i in range(4)]
    net = BayesNet([CPT("x", [0.5, 0.5]), *sensors])
    found = conflict(infer(net, {"s0": 1, "s1": 1, "s2": 0, "s3": 1}))
    assert found.worst == "s2" and found.measure == pytest.approx(
        math.log(0.5**4 / (0.5 * (0.95**3 * 0.05 + 0.05**3 * 0.95)))
    )
    assert conflict(infer(net, {"s0": 1, "s1": 1})).measure < 0 and conflict(infer(net)).worst is None


def test_the_command(cli):
    arguments = "explain", "asia", "lung=yes", "-e", "xray=yes", "-e", "either=no"
    assert "decisive" in cli(*arguments).out and "fits worst" in cli(*arguments).out
    assert json.loads(cli(*arguments, "--format", "json").out)["findings"][0]["certain"]
    assert cli("explain", "chain", "A=1", "-e", "D=1", "--format", "csv").out.startswith("finding,state,share")
    assert cli("explain", "asia", "lung=maybe").status == 2
