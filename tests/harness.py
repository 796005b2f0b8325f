"""Random small models, their answers by enumeration, and the checks that every engine passes."""

import math
import warnings
from contextlib import contextmanager
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from hypothesis import strategies as st
from scipy.special import ndtr

import sepset
from sepset import (
    CPT,
    BayesNet,
    Decision,
    Factor,
    FactorGraph,
    Gaussian,
    InfluenceDiagram,
    Likelihood,
    NoisyMax,
    NoisyOr,
    Utility,
)
from sepset.planning.search import COST_PER_SECOND, Strategy

seeds = st.integers(0, 2**32)


def two_nodes(b_states=(0, 1)):
    """A -> B, where P(A=1 | B=1) = 16/19."""
    nodes = [CPT("A", [0.6, 0.4]), CPT("B", [[0.9, 0.1], [0.2, 0.8]], ["A"])]
    return BayesNet(nodes, {"B": b_states})


def people():
    sex = CPT("sex", {"f": 0.5, "m": 0.5})
    height = Gaussian("height", {"m": 1.78, "f": 1.65}, 0.07, parents="sex")
    return BayesNet([sex, height, Gaussian("weight", [-82, -78], 9, {"height": 90}, "sex")])


def random_grid(height, width, states=2, seed=0, strength=1.0):
    rng = np.random.default_rng(seed)
    unary, pairwise = rng.normal(size=(height, width, states)), rng.normal(size=(states, states))
    return FactorGraph.grid(strength * unary, strength * pairwise)


@contextmanager
def brief_search():
    """For a model that no plan could save. Only `test_too_wide` need wait for the planner's longest search."""
    budget = Strategy.budget
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Strategy, "budget", lambda self, cost: min(budget(self, cost), 0.1 * COST_PER_SECOND))
        yield


def _random_cards(rng, most_entries):
    choices = [[2], [1, 2, 3], [2, 3, 4, 5], [2, 3, 7, 9, 11]][rng.integers(4)]
    cards = rng.choice(choices, rng.integers(1, 2 + math.log2(most_entries)))
    return cards[np.cumprod(cards, dtype=float) <= most_entries].tolist()


def _random_weights(rng, shape, zeros):
    """With zeros, determinism, ties and axes that make no difference, as real models have."""
    style = rng.random()
    if zeros and shape and style < 0.3:
        if len(shape) == 2 and shape[0] == shape[1]:
            return np.eye(shape[0])[rng.permutation(shape[0])] * rng.uniform(0.5, 1, shape)
        return np.eye(shape[-1])[rng.integers(shape[-1], size=shape[:-1])]
    varying = [size if style < 0.8 or rng.random() < 0.5 else 1 for size in shape]
    weights = rng.integers(1, 3, varying) if 0.6 < style < 0.8 else rng.uniform(0.05, 1, varying)
    return np.broadcast_to(weights * (rng.random(varying) >= zeros), shape).astype(float)


def random_network(rng, most_entries=2000):
    cards, zeros = _random_cards(rng, most_entries), rng.choice([0, 0.2, 0.6])
    nodes = []
    for v, card in enumerate(cards):
        parents = rng.permutation(v)[: rng.integers(5)].tolist()
        table = _random_weights(rng, (*(cards[p] for p in parents), card), zeros)
        table[..., 0] += table.sum(-1) == 0
        nodes.append(CPT(f"v{v}", table / table.sum(-1, keepdims=True), [f"v{p}" for p in parents]))
    states = {f"v{v}": [f"s{s}" for s in range(card)] for v, card in enumerate(cards)}
    return BayesNet([nodes[i] for i in rng.permutation(len(nodes))], states)


def random_noisy_network(rng):
    """Some of its nodes are wide enough for the engine to need helper variables."""
    cards = rng.integers(2, 4, rng.integers(9)).tolist()
    nodes = [CPT(f"v{v}", rng.dirichlet([1] * card)) for v, card in enumerate(cards)]
    states = {f"v{v}": [f"s{s}" for s in range(card)] for v, card in enumerate(cards)}
    for name in ("e0", "e1"):
        causes = [cause for cause in states if rng.random() < 0.85]
        if rng.random() < 0.5:
            states[name] = ["s0", "s1"][:: rng.choice([1, -1])]
            nodes.append(NoisyOr(name, {cause: rng.random() for cause in causes}, rng.choice([0, 0.1]), "s1"))
        else:
            states[name], rows = rng.permutation(["s0", "s1", "s2"]).tolist(), {}
            for cause in causes:
                rows[cause] = rng.permutation([[1, 0, 0], *rng.dirichlet([1] * 3, len(states[cause]) - 1)])
            nodes.append(NoisyMax(name, rows, rng.dirichlet([1] * 3), ["s0", "s1", "s2"]))
    return BayesNet(nodes, states)


def random_field(rng, most_entries=2000):
    cards, zeros = _random_cards(rng, most_entries), rng.choice([0, 0, 0.1, 0.3])
    spread = rng.choice([1, 1, 1, 200, 2000])  # The last two overflow and underflow.
    factors = []
    for _ in range(rng.integers(2 * len(cards) + 2)):
        scope = rng.permutation(len(cards))[: rng.choice([0, 1, 2, 2, 2, 3, 4, 5])].tolist()
        table = _random_weights(rng, tuple(cards[v] for v in scope), zeros)
        with np.errstate(divide="ignore"):
            logs = spread * np.log(table)
        linear = rng.random() < 0.5 and spread <= 200
        factors.append(Factor(scope, np.exp(logs)) if linear else Factor(scope, log_table=logs))
    return FactorGraph(factors, {v: range(card) for v, card in enumerate(cards)})


def random_evidence(rng, model, soft=True):
    evidence, rate = {}, rng.choice([0, 0.2, 0.5])
    for name, labels in model.states.items():
        if rng.random() >= rate:
            continue
        if soft and rng.random() < 0.3:
            weights = rng.random(len(labels)) * (rng.random(len(labels)) > 0.2) * rng.choice([1, 1e-200, 1e200])
            evidence[name] = Likelihood(dict(zip(labels, weights)))
        else:
            evidence[name] = labels[rng.integers(len(labels))]
    return evidence


def random_case(seed, most_entries=2000, soft=True):
    rng = np.random.default_rng(seed)
    model = (random_network if rng.random() < 0.5 else random_field)(rng, most_entries)
    return model, random_evidence(rng, model, soft), rng


class Enumeration:
    """The whole joint table, in logarithms."""

    def __init__(self, model, evidence=None):
        self.variables = list(model.variables)
        self.logs = np.zeros([len(labels) for labels in model.states.values()])
        graph = model.to_factor_graph() if isinstance(model, BayesNet) else model
        for factor in graph.factors:
            self._add(factor.variables, factor.log_table)
        for name, finding in (evidence or {}).items():
            soft = isinstance(finding, Likelihood)
            weights = finding._weights if soft else [label == finding for label in model.states[name]]
            with np.errstate(divide="ignore"):
                self._add([name], np.log(np.array(weights, float)))
        peak = self.logs.max()
        self.log_z = peak if peak == -math.inf else peak + math.log(np.exp(self.logs - peak).sum())

    def _add(self, variables, log_table):
        axes = [self.variables.index(name) for name in variables]
        padded = log_table.reshape(log_table.shape + (1,) * (self.logs.ndim - len(axes)))
        self.logs += np.moveaxis(padded, range(len(axes)), axes)

    def marginal(self, *variables):
        kept = [self.variables.index(name) for name in variables]
        return np.einsum(np.exp(self.logs - self.log_z), range(self.logs.ndim), kept)


def assert_close(found, expected):
    """Relative, so that a tiny probability is right too, and a zero is exactly zero."""
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-300)


def assert_minimal_clash(model, evidence, clash):
    assert Enumeration(model, {name: evidence[name] for name in clash}).log_z == -math.inf
    for spared in clash:
        assert Enumeration(model, {name: evidence[name] for name in clash if name != spared}).log_z > -math.inf


def check_sums(model, evidence, rng, method=sepset.Exact()):  # noqa: B008
    """Every summing query, each on a new Posterior, against enumeration."""
    truth = Enumeration(model, evidence)
    chosen = [model.variables[i] for i in rng.permutation(len(model.variables))[:3]]

    def posterior():
        return sepset.infer(model, evidence, method)

    assert posterior().log_z == pytest.approx(truth.log_z, rel=1e-11, abs=1e-10)
    if truth.log_z == -math.inf:
        assert posterior().log_probability == -math.inf
        for ask in (lambda p: p.marginals(), lambda p: p.marginal(chosen[0]), lambda p: p.marginal(*chosen)):
            with pytest.raises(sepset.ImpossibleEvidence) as raised:
                ask(posterior())
        assert_minimal_clash(model, evidence, raised.value.findings)
        return
    every = posterior()
    for name, distribution in every.marginals().items():
        assert_close(distribution.to_numpy(), truth.marginal(name))
    assert every.log_z == pytest.approx(truth.log_z, rel=1e-11, abs=1e-10)
    assert every.log_probability == pytest.approx(truth.log_z - Enumeration(model).log_z, rel=1e-9, abs=1e-9)
    assert_close(posterior().marginal(chosen[0]).to_numpy(), truth.marginal(chosen[0]))
    assert_close(posterior().marginal(*chosen).to_numpy(), truth.marginal(*chosen))
    for name, distribution in posterior().marginals(chosen[:2]).items():
        assert_close(distribution.to_numpy(), truth.marginal(name))
    check_factor_marginals(posterior(), truth)


def check_factor_marginals(posterior, truth):
    joints, scopes = posterior.factor_marginals(), list(posterior.model.data.scopes())
    assert len(joints) == len(scopes) and joints.exact
    for joint, scope in zip(joints, scopes):
        assert joint.shape == truth.marginal(*scope).shape
        assert_close(joint, truth.marginal(*scope))


def check_samples(model, evidence, rng, method=sepset.Exact(), count=3000):  # noqa: B008
    """No sample is impossible, and the frequencies of a joint are within chance of its probabilities."""
    truth, posterior = Enumeration(model, evidence), sepset.infer(model, evidence, method)
    if truth.log_z == -math.inf:
        with pytest.raises(sepset.ImpossibleEvidence):
            posterior.sample(count, seed=1)
        return
    frame = posterior.sample(count, seed=1)
    states = np.array([frame[name].cat.codes for name in model.variables])
    assert (truth.logs[tuple(states)] > -math.inf).all()
    axes = rng.permutation(len(states))[:3]
    expected = truth.marginal(*(model.variables[axis] for axis in axes))
    counts = np.zeros(expected.shape)
    np.add.at(counts, tuple(states[axes]), 1)
    assert (np.abs(counts - count * expected) <= 5.5 * np.sqrt(count * expected) + 5).all()


def scores_over(truth, variables):
    """The log weight of each assignment to the variables, with the rest summed out."""
    axes = [truth.variables.index(name) for name in variables]
    rest = tuple(axis for axis in range(truth.logs.ndim) if axis not in axes)
    return np.logaddexp.reduce(truth.logs, rest).transpose(np.argsort(np.argsort(axes)))


def check_maxima(model, evidence, rng, method=sepset.Exact(), k=7, marginal=True):  # noqa: B008
    """MPE, marginal MAP and the k best against enumeration. What is not called optimal must be bounded."""
    truth, posterior = Enumeration(model, evidence), sepset.infer(model, evidence, method)
    some = [model.variables[i] for i in rng.permutation(len(model.variables))[: rng.integers(5)]]
    for variables in (None, some)[: 1 + marginal]:
        if truth.log_z == -math.inf:
            with pytest.raises(sepset.ImpossibleEvidence):
                posterior.most_probable(variables)
            continue
        names = model.variables if variables is None else variables
        scores = scores_over(truth, names)
        ranked = np.sort(scores[scores > -math.inf])[::-1][:k]
        found = posterior.top_k(k, variables) if k > 1 else [posterior.most_probable(variables)]
        assert len({tuple(best.values()) for best in found}) == len(found) == len(ranked)
        assert k == 1 or found[0] == posterior.most_probable(variables)
        for best, expected in zip(found, ranked):
            assert list(best.items()) == [(v, model.states[v][s]) for v, s in zip(names, best.to_numpy())]
            own, slack = scores[tuple(best.to_numpy())], 1e-9 * (1 + abs(expected))
            assert -math.inf < best.log_score <= own + slack
            assert best.log_score >= own - slack or not best.info.score_is_exact
            assert best.upper_bound >= expected - slack
            assert own >= expected - slack or not best.optimal
            assert best.optimal or not isinstance(method, sepset.Exact)


def random_tree(rng, most_entries=2000):
    """A factor graph with no loop, whose factors have up to four variables."""
    cards, zeros, spread = _random_cards(rng, most_entries), rng.choice([0, 0.2]), rng.choice([1, 1, 100, 2000])
    scopes, reached = [[v] for v in range(len(cards)) if rng.random() < 0.5], 1
    while reached < len(cards):
        new = list(range(reached, min(reached + rng.choice([1, 1, 2, 3]), len(cards))))
        scopes.append(rng.permutation([*new, *[rng.integers(reached)] * (rng.random() < 0.9)]).tolist())
        reached += len(new)
    with np.errstate(divide="ignore"):
        logs = [spread * np.log(_random_weights(rng, tuple(cards[v] for v in s), zeros)) for s in scopes]
    states = {v: range(card) for v, card in enumerate(cards)}
    return FactorGraph([Factor(scope, log_table=table) for scope, table in zip(scopes, logs)], states)


def check_estimate(model, evidence, method):
    """What holds for every method: true bounds, true zeros, and exactness or errors where it claims them."""
    truth, posterior = Enumeration(model, evidence), sepset.infer(model, evidence, method)
    try:
        with warnings.catch_warnings(record=True, action="always") as caught:
            marginals, info = posterior.marginals(), posterior.info
    except sepset.ImpossibleEvidence:
        assert truth.log_z == -math.inf
        return None
    except sepset.TooExpensive as error:
        assert "found no assignment" in str(error)
        return None
    assert [warning.category for warning in caught] == [sepset.ConvergenceWarning] * (not info.converged)
    lower, upper = info.log_z_bounds
    slack = 1e-9 * (1 + abs(truth.log_z)) if truth.log_z > -math.inf else 0
    assert lower - slack <= truth.log_z <= upper + slack
    assert marginals.exact == info.exact
    assert (info.accuracy == "error unknown") == ("error unknown" in repr(marginals)) or not len(marginals)
    for name in model.variables if truth.log_z > -math.inf else ():
        found, expected = marginals[name].to_numpy(), truth.marginal(name)
        assert found.min() >= 0 and found.sum() == pytest.approx(1)
        if info.exact:
            assert_close(found, expected)
        elif info.converged and info.standard_errors:
            assert (np.abs(found - expected) <= 6 * info.standard_errors[name].to_numpy() + 1e-3).all()
            assert not found[scores_over(truth, [name]) == -math.inf].any()
    if info.converged and info.log_z_error is not None:
        assert abs(posterior.log_z - truth.log_z) <= 6 * info.log_z_error + 1e-3 + slack
    return posterior


def random_mixed_nodes(rng):
    """Discrete nodes, and Gaussians as (name, discrete parents, slopes, intercept, sd), each after its parents.

    The numbers are small multiples of a quarter, so that exact relations hold exactly in a finding.
    """
    discrete = random_network(rng, 12) if rng.random() < 0.75 else BayesNet([])
    exact, gaussians = rng.choice([0, 0, 0.3, 0.7]), []
    for i in range(rng.integers(1, 8)):
        switches = [v for v in rng.permutation(discrete.variables).tolist() if rng.random() < 0.4]
        shape = [len(discrete.states[v]) for v in switches]
        slopes = {f"x{j}": rng.integers(-6, 7, shape) / 4 for j in rng.permutation(i)[: rng.integers(4)]}
        sd = rng.integers(1, 9, shape) / 4 * (rng.random(shape) >= exact)
        gaussians.append((f"x{i}", switches, slopes, rng.integers(-8, 9, shape) / 4, sd))
    return discrete, gaussians


def mixed_network(discrete, gaussians, rng, units=None):
    """With its nodes in any order, and each Gaussian multiplied by its unit."""
    units, nodes = units or {name: 1 for name, *_ in gaussians}, [*map(discrete.node, discrete.variables)]
    for name, switches, slopes, intercept, sd in gaussians:
        scaled = {parent: slope * units[name] / units[parent] for parent, slope in slopes.items()}
        nodes.append(Gaussian(name, intercept * units[name], sd * units[name], scaled, switches))
    return BayesNet([nodes[i] for i in rng.permutation(len(nodes))], dict(discrete.states))


def random_numbers(rng, discrete, gaussians):
    """Findings on some Gaussians. Most are possible, even where an sd is 0."""
    states, values = {v: rng.integers(len(labels)) for v, labels in discrete.states.items()}, {}
    for name, switches, slopes, intercept, sd in gaussians:
        at = tuple(states[v] for v in switches)
        noise = sd[at] * rng.integers(-8, 9) / 4 + (rng.random() < 0.03)
        values[name] = float(intercept[at] + sum(slope[at] * values[p] for p, slope in slopes.items()) + noise)
    rate = rng.choice([0, 0.3, 0.6, 1])
    return {name: value for name, value in values.items() if rng.random() < rate}


class DenseMixture:
    """The posterior by dense algebra in exact fractions, for every joint state of the discrete variables."""

    def __init__(self, discrete, gaussians, evidence):
        self.names, n = [name for name, *_ in gaussians], len(gaussians)
        self.discrete = Enumeration(discrete, {v: found for v, found in evidence.items() if v in discrete.variables})
        logs = self.discrete.logs
        self.means, self.covariances = np.zeros((*logs.shape, n)), np.zeros((*logs.shape, n, n))
        masses, self.continuous = np.zeros(logs.shape), {}
        for states in np.ndindex(logs.shape):
            mean, covariance = self._prior(gaussians, dict(zip(discrete.variables, states)))
            free = []
            for i in (i for i, name in enumerate(self.names) if name in evidence):
                miss, variance = Fraction(evidence[self.names[i]]) - mean[i], covariance[i, i]
                if variance:
                    logs[states] -= (float(miss**2 / variance) + math.log(2 * math.pi * variance)) / 2
                    gain = covariance[i] / variance
                    mean, covariance = mean + gain * miss, covariance - np.outer(gain, covariance[i])
                    free.append(self.names[i])
                else:
                    logs[states], masses[states] = -math.inf if miss else logs[states], masses[states] + 1
            self.means[states], self.covariances[states], self.continuous[states] = mean, covariance, free
        logs[masses < masses[logs > -math.inf].max(initial=0)] = -math.inf
        self.log_z = self.discrete.log_z = float(np.logaddexp.reduce(logs, None))
        # With point masses on different variables in different states, the weights would depend on the units.
        self.free = {tuple(own) for states, own in self.continuous.items() if logs[states] > -math.inf}

    def _prior(self, gaussians, states):
        n = len(gaussians)
        mean, root = np.full(n, Fraction(0)), np.full((n, n), Fraction(0))
        for i, (_, switches, slopes, intercept, sd) in enumerate(gaussians):
            at = tuple(states[v] for v in switches)
            mean[i], root[i, i] = Fraction(intercept[at]), Fraction(sd[at])
            for parent, slope in slopes.items():
                j = self.names.index(parent)
                mean[i], root[i] = mean[i] + Fraction(slope[at]) * mean[j], root[i] + Fraction(slope[at]) * root[j]
        return mean, root @ root.T

    def components(self, names):
        places, weights = [*map(self.names.index, names)], np.exp(self.discrete.logs - self.log_z).ravel()
        covariances = self.covariances[..., places, :][..., places].reshape(len(weights), len(names), -1)
        return weights, self.means[..., places].reshape(len(weights), -1), covariances

    def moments(self, *names):
        weights, means, covariances = self.components(names)
        away = means - weights @ means
        return weights @ means, np.tensordot(weights, covariances, 1) + (away.T * weights) @ away


def random_mixed_case(seed, soft=True):
    rng = np.random.default_rng(seed)
    discrete, gaussians = random_mixed_nodes(rng)
    return discrete, gaussians, random_evidence(rng, discrete, soft) | random_numbers(rng, discrete, gaussians), rng


def check_mixed(discrete, gaussians, evidence, rng, method=sepset.Exact()):  # noqa: B008
    """Every summing query on a network with Gaussian nodes, in random units, against dense algebra."""
    truth = DenseMixture(discrete, gaussians, evidence)
    units = {name: 10.0 ** rng.choice([0, -9, -3, 6]) if len(truth.free) < 2 else 1 for name in truth.names}
    net = mixed_network(discrete, gaussians, rng, units)

    def posterior():
        return sepset.infer(
            net, {v: found * units[v] if v in units else found for v, found in evidence.items()}, method
        )

    def assert_near(found, expected):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-8)

    if truth.log_z == -math.inf:
        assert posterior().log_z == -math.inf
        with pytest.raises(sepset.ImpossibleEvidence):
            posterior().marginals()
        return
    assert_near(posterior().log_z, truth.log_z - sum(math.log(units[name]) for name in min(truth.free)))
    for name, found in posterior().marginals().items():
        if name in units:
            (mean,), ((variance,),) = truth.moments(name)
            assert_near([found.mean / units[name], (found.sd / units[name]) ** 2], [mean, variance])
        else:
            assert_near(found.to_numpy(), truth.discrete.marginal(name))
    names = rng.permutation(truth.names)[:3].tolist()
    joint, scale, (mean, covariance) = posterior().marginal(*names), [units[v] for v in names], truth.moments(*names)
    assert_near(np.divide(joint.mean, scale), mean)
    assert_near(joint.covariance / np.outer(scale, scale), covariance)
    weights, means, variances = (each.ravel() for each in truth.components(names[:1]))
    points = mean[0] + np.array([-1.01, 0.013, 0.52])
    below = ndtr((points[:, None] - means) / np.maximum(np.sqrt(variances), 1e-100)) @ weights
    assert_near(posterior().marginal(names[0]).cdf(points * scale[0]), below)
    if len(discrete.variables) > 1:
        assert_near(
            posterior().marginal(*discrete.variables[:2]).to_numpy(), truth.discrete.marginal(*discrete.variables[:2])
        )


def random_diagram(rng, recall, most_strategies=3000):
    """With zeros, ties, noisy nodes, and utilities of either sign and very different sizes."""
    while True:
        nodes, states, last, zeros = [], {}, None, rng.choice([0, 0.3])
        for i in range(rng.integers(2, 9)):
            name, parents = f"v{i}", rng.permutation(list(states))[: rng.integers(4)].tolist()
            card = int(rng.choice([1, 2, 2, 2, 2, 3]))
            if rng.random() < 0.4:
                parents = list(dict.fromkeys(parents[:2] + [last] * (recall and last is not None)))
                nodes.append(Decision(last := name, parents))
            elif card == 2 and parents and all(len(states[p]) == 2 for p in parents) and rng.random() < 0.3:
                nodes.append(NoisyOr(name, {p: rng.random() for p in parents}, 0.1, "s1"))
            else:
                table = _random_weights(rng, (*(len(states[p]) for p in parents), card), zeros)
                table[..., 0] += table.sum(-1) == 0
                nodes.append(CPT(name, table / table.sum(-1, keepdims=True), parents))
            states[name] = [f"s{s}" for s in range(card)]
        scale = rng.choice([1, 1, 1e-200, 1e200])
        for i in range(rng.integers(4)):
            parents = rng.permutation(list(states))[: rng.choice([0, 1, 2, 3, 3, 4])].tolist()
            shape = [len(states[p]) for p in parents]
            table = rng.integers(-3, 4, shape) if rng.random() < 0.3 else rng.normal(rng.integers(-2, 3), 1, shape)
            nodes.append(Utility(f"u{i}", scale * table, parents))
        diagram = InfluenceDiagram([nodes[i] for i in rng.permutation(len(nodes))], states, recall)
        if Strategies(diagram).count <= most_strategies:
            return diagram


class Strategies:
    """An influence diagram's whole joint table, for trying every strategy."""

    def __init__(self, diagram, evidence=None):
        self.diagram, self.evidence = diagram, evidence or {}
        self.variables = [v for v in diagram.variables if v not in diagram.utilities]
        self.known, earlier = {}, []
        for name in diagram.decisions:
            self.known[name] = list(dict.fromkeys([*earlier, *diagram.parents[name]]))
            earlier = [*self.known[name], name] if diagram.recall else []
        uniform = {v: CPT(v, np.full(len(diagram.states[v]), 1 / len(diagram.states[v]))) for v in diagram.decisions}
        net = BayesNet(
            [uniform.get(v) or diagram.node(v) for v in self.variables], {v: diagram.states[v] for v in self.variables}
        )
        self.weights = np.exp(Enumeration(net, evidence).logs)
        self.totals = np.zeros(self.weights.shape)
        for name in diagram.utilities:
            self.totals = self.totals + self.spread(diagram.node(name).table, diagram.parents[name])

    def spread(self, table, scope):
        padded = table.reshape(table.shape + (1,) * (len(self.variables) - len(scope)))
        return np.moveaxis(padded, range(len(scope)), [self.variables.index(v) for v in scope])

    def shape(self, scope):
        return [len(self.diagram.states[v]) for v in scope]

    @property
    def count(self):
        """Of the strategies, but for the last decision's policies, which need not be listed."""
        sizes = [(len(self.diagram.states[v]), math.prod(self.shape(known))) for v, known in self.known.items()]
        return math.prod(options**situations for options, situations in sizes[:-1])

    def best(self):
        """The highest expected utility. A decision that has a finding takes that option."""
        *others, last = [v for v in self.known if v not in self.evidence] or [None]
        policies = [
            [
                self.spread(np.eye(k)[list(choices)].reshape(*self.shape(self.known[v]), k), [*self.known[v], v])
                for choices in product(range(k), repeat=math.prod(self.shape(self.known[v])))
            ]
            for v in others
            for k in self.shape([v])
        ]
        values = []
        for chosen in product(*policies):
            weights, axes = math.prod(chosen, start=self.weights), range(len(self.variables))
            kept = [self.variables.index(v) for v in (*self.known[last], last)] if last else []
            gains = np.einsum(weights / weights.sum() * self.totals, axes, kept)
            values.append(gains.max(axis=-1).sum() * gains.shape[-1] if last else gains)
        return max(values)


class Process:
    """A random dynamic network, and the same written out by hand. `kinds` has "d" or "g" for each variable."""

    def __init__(self, rng, kinds, noisy=False):
        names = [f"v{v}" for v in range(len(kinds))]
        self.cards = {name: rng.choice([1, 2, 2, 2, 3]) for name, kind in zip(names, kinds) if kind == "d"}
        self.states = {name: [f"s{s}" for s in range(card)] for name, card in self.cards.items()}
        self.static = [name for name in names if rng.random() < 0.15]
        self._rng, self._zeros, self._noisy, self.names = rng, rng.choice([0, 0, 0.3]), noisy, names
        self.nodes = {name: {} for name in names}  # by the step at which each takes over
        moving = [name for name in names if name not in self.static]
        for since in range(4):
            # The order within a step is the same at all steps, so that no mixture of nodes has a cycle.
            for i, name in enumerate(names):
                if since and (name in self.static or rng.random() > [1, 0.8, 0.25, 0.1][since]):
                    continue
                choices = [(u, 0) for u in names[:i]] + [(u, lag) for u in moving for lag in range(1, since + 1)]
                choices = [(u, lag) for u, lag in choices if u in self.cards or name not in self.cards]
                parents = [choices[k] for k in rng.permutation(len(choices))[: rng.integers(4)]]
                self.nodes[name][max([min(since, 1), *(lag for _, lag in parents)])] = self._maker(name, parents)
        first, later = (
            [
                make(lambda u, lag: sepset.Lag(u, lag) if lag else u)
                for own in self.nodes.values()
                for since, make in own.items()
                if bool(since) == late
            ]
            for late in (False, True)
        )
        self.model = sepset.DynamicNet(first, later, self.states, self.static)

    def _maker(self, name, parents):
        """The node, as a function of how variables are named."""
        rng, discrete = self._rng, [parent for parent in parents if parent[0] in self.cards]
        shape = [self.cards[u] for u, _ in discrete]
        if name not in self.cards:
            slopes = {parent: rng.uniform(-1, 1, shape) for parent in parents if parent not in discrete}
            intercept, sd = rng.normal(size=shape), rng.uniform(0.5, 2, shape)
            return lambda at: Gaussian(
                at(name, 0), intercept, sd, {at(*p): own for p, own in slopes.items()}, [at(*p) for p in discrete]
            )
        if self._noisy and self.cards[name] == 2 and min(shape, default=0) > 1:
            strengths = dict(zip(parents, rng.random(len(parents))))
            return lambda at: NoisyOr(at(name, 0), {at(*p): own for p, own in strengths.items()}, 0.1, "s1")
        table = _random_weights(rng, (*shape, self.cards[name]), self._zeros)
        table[..., 0] += table.sum(-1) == 0
        return lambda at: CPT(at(name, 0), table / table.sum(-1, keepdims=True), [at(*p) for p in parents])

    def at(self, name, step):
        return name if name in self.static else f"{name}[{step}]"

    def unrolled(self, length):
        steps = [(name, step) for step in range(length) for name in self.names if not step or name not in self.static]
        nodes = [
            self.nodes[name][max(since for since in self.nodes[name] if since <= step)](
                lambda u, lag, step=step: self.at(u, step - lag)
            )
            for name, step in steps
        ]
        return BayesNet(nodes, {self.at(name, step): self.states[name] for name, step in steps if name in self.cards})

    def observations(self, length, always=(), never=()):
        """A frame drawn from the model, with gaps."""
        frame = sepset.simulate(self.model, length, seed=self._rng)
        for name in self.names:
            rate = 0 if name in always else 1 if name in never else self._rng.choice([0, 0.4, 1, 1])
            frame[name] = frame[name].mask(self._rng.random(length) < rate)
        return frame

    def evidence(self, frame):
        cells = ((name, step, cell) for name in frame for step, cell in enumerate(frame[name]))
        return {self.at(name, step): cell for name, step, cell in cells if cell == cell}

    def expected(self, frame, steps):
        """What `track` should give at these steps: by the frame's findings, on the network written out by hand."""
        posterior, rows = sepset.infer(self.unrolled(max(len(frame), max(steps) + 1)), self.evidence(frame)), []
        for step in steps:
            found = {name: posterior.marginal(self.at(name, step)) for name in self.names}
            rows.append([x for v, d in found.items() for x in (d.values() if v in self.cards else (d.mean, d.sd))])
        return np.array(rows)


def check_tracking(process, frame, forecast=True, method=sepset.Exact()):  # noqa: B008
    run, length = sepset.track(process.model, frame, method=method), len(frame)
    posterior, close = sepset.infer(process.unrolled(length), process.evidence(frame)), {"rtol": 1e-8, "atol": 1e-9}
    filtered = np.vstack([process.expected(frame[: step + 1], [step]) for step in range(length)])
    np.testing.assert_allclose(run.log_likelihood, posterior.log_probability, **close)
    np.testing.assert_allclose(run.log_likelihoods().sum(), posterior.log_probability, **close)
    np.testing.assert_allclose(run.filtered(), filtered, **close)
    np.testing.assert_allclose(run.smoothed(), process.expected(frame, range(length)), **close)
    if forecast:
        np.testing.assert_allclose(run.forecast(2), process.expected(frame, [length, length + 1]), **close)
    belief = sepset.Belief(process.model, method)
    for row, expected in zip(frame.to_dict("records"), filtered):
        belief = belief.update(row)
        first = belief.marginal(process.names[0])
        first = list(first.values()) if process.names[0] in process.cards else [first.mean, first.sd]
        np.testing.assert_allclose(first, expected[: len(first)], **close)
    np.testing.assert_allclose(belief.log_likelihood, posterior.log_probability, **close)
    return run
