"""Every kind of HMM, against enumeration and hmmlearn; and the CRF's rules and its names from sklearn-crfsuite."""

import copy
import json
import math
import pickle
import warnings
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.base import clone

import sepset
from sepset import CRF, HMM, ImpossibleEvidence, InputError, infer
from sepset.engines.chains import short

GAUSSIAN = ["diagonal", "spherical", "full", "tied"]
KINDS = ["symbols", "multinomial", "poisson", *GAUSSIAN, *(f"{kind} mixture" for kind in ["poisson", *GAUSSIAN])]
STICKY = [[0.95, 0.05], [0.05, 0.95]]
COIN = HMM.from_tables([0.5, 0.5], [[0.9, 0.1], [0.2, 0.8]], [[0.7, 0.3], [0.1, 0.9]])


def options_of(kind):
    name, _, mixture = kind.partition(" ")
    own = {"emissions": "gaussian", "covariance": name} if name in GAUSSIAN else {"emissions": name}
    return own | {"mixtures": 2 if mixture else 1}


def random_hmm(kind, k=3, seed=0, apart=1.0):
    rng, hmm = np.random.default_rng(seed), HMM(k, **options_of(kind))
    shape = (k, 2) if hmm.mixtures > 1 else (k,)
    hmm.start_, hmm.transition_ = rng.dirichlet([2] * k), 0.3 * rng.dirichlet([2] * k, k) + 0.7 * np.eye(k)
    if hmm.mixtures > 1:
        hmm.weights_ = rng.dirichlet([9, 9], k)
    if hmm.emissions == "poisson":
        hmm.rates_ = rng.uniform(0.5, 3, (*shape, 3)) ** apart
    elif hmm.emissions != "gaussian":
        hmm.emission_ = rng.dirichlet([2 / apart] * 3, k)
    elif hmm.covariance in ("full", "tied"):
        roots = rng.normal(size=(*shape[: len(shape) - (hmm.covariance == "tied")], 3, 6)) / 2
        hmm.covariances_ = roots @ roots.swapaxes(-1, -2)
    else:
        hmm.variances_ = rng.uniform(0.5, 2, shape if hmm.covariance == "spherical" else (*shape, 3))
    if hmm.emissions == "gaussian":
        hmm.means_ = apart * rng.normal(size=(*shape, 3))
    return hmm


def draw(hmm, n, seed=0, gaps=0.0):
    x, states = hmm.sample(n, seed, **{"trials": 6} if hmm.emissions == "multinomial" else {})
    return np.where(np.random.default_rng(seed).random(x.shape) < gaps, np.nan, x) if gaps else x, states


def density(hmm, state, x):
    """By SciPy."""
    if not (seen := ~np.isnan(x)).any():
        return 1.0
    if hmm.emissions == "symbols":
        return hmm.emission_[state, int(x)]
    if hmm.emissions == "multinomial":
        own = hmm.emission_[state, seen]
        return stats.multinomial.pmf(x[seen], int(x[seen].sum()), own / own.sum())

    def component(at):
        if hmm.emissions == "poisson":
            return stats.poisson.pmf(x[seen], hmm.rates_[at][seen]).prod()
        return stats.multivariate_normal.pdf(x[seen], hmm.means_[at][seen], hmm.covariances_[at][seen][:, seen])

    return sum(hmm.weights_[state, m] * component((state, m)) for m in (0, 1)) if hmm.mixtures > 1 else component(state)


def tables(hmm):
    return {name: table for name, table in hmm._named().items() if name != "symbols_"}


@pytest.fixture(params=["short", "general"])
def route(request, monkeypatch):
    if request.param == "general":
        monkeypatch.setattr(short.Steps, "chains", short.Steps.general)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("k", "n"), [(3, 5), (9, 3)])
def test_every_kind_agrees_with_enumeration(kind, k, n, route):
    hmm = random_hmm(kind, k, seed=n)
    if k == 3:
        hmm.transition_ = [[0.5, 0.5, 0], [0, 0.6, 0.4], [0.1, 0, 0.9]]
    x = draw(hmm, n, gaps=0.3)[0]
    x[1] = np.nan
    emitted = np.array([[density(hmm, state, row) for state in range(k)] for row in x])
    paths = np.array(list(product(range(k), repeat=n)))
    weights = hmm.start_[paths[:, 0]] * hmm.transition_[paths[:, :-1], paths[:, 1:]].prod(1)
    weights *= emitted[range(n), paths].prod(1)
    assert hmm.score([x]) == pytest.approx(math.log(weights.sum()), abs=1e-10)
    marginals = np.array([np.bincount(column, weights, k) for column in paths.T]) / weights.sum()
    np.testing.assert_allclose(hmm.predict_proba([x, x[:0], x])[2], marginals, atol=1e-12)
    np.testing.assert_allclose(hmm.filter([x])[0][-1], marginals[-1], atol=1e-12)
    best, (path,) = hmm.decode([x])
    assert best == pytest.approx(math.log(weights.max()))
    assert weights.reshape([k] * n)[tuple(path)] == pytest.approx(weights.max())


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "poisson mixture"])
def test_every_kind_agrees_with_hmmlearn(kind):
    pytest.importorskip("hmmlearn")
    from benchmarks.sequences import hmm_pair, observations

    rng, lengths = np.random.default_rng(0), [300, 1, 99]
    (ours, peer), X = hmm_pair(3, rng, kind), observations(kind, 400, rng)
    np.testing.assert_allclose(ours.predict_proba(X, lengths), peer.predict_proba(X, lengths), rtol=1e-9)
    assert ours.decode(X, lengths)[0] == pytest.approx(peer.decode(X, lengths)[0])
    assert ours.predict(X, lengths).tolist() == peer.predict(X, lengths).tolist()
    np.testing.assert_allclose(ours.stationary_, peer.get_stationary_distribution())
    if ours.mixtures > 1:
        # hmmlearn counts one state's weights alone, and takes spreads about the means of the round before.
        assert ours.aic(X, lengths) == pytest.approx(peer.aic(X, lengths) + 2 * 4)
        ours.set_params(frozen=["means"]), peer.set_params(params="stcw")
    else:
        assert ours.bic(X, lengths) == pytest.approx(peer.bic(X, lengths))
    ours.fit(X, lengths=lengths), peer.fit(X, lengths)
    assert ours.history_ == pytest.approx(list(peer.monitor_.history))
    assert ours.score(X, lengths=lengths) == pytest.approx(peer.score(X, lengths))


@pytest.mark.kernels
@pytest.mark.parametrize("kind", KINDS)
def test_training_with_gaps_climbs_to_a_maximum(kind):
    truth = random_hmm(kind, 2, apart=2)
    x = draw(truth, 400, gaps=0.2)[0]
    hmm = copy.deepcopy(truth).set_params(warm_start=True, tol=1e-12, max_iter=3000).fit([x])
    best = hmm.score([x])
    assert np.diff(hmm.history_).min() > -1e-9
    for name, table in tables(hmm).items():
        for step in (1e-3, -1e-3) if name != "start_" else ():
            moved = copy.deepcopy(hmm)
            setattr(moved, name, table + step * (tables(truth)[name] - table))
            assert moved.score([x]) <= best + 1e-7


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_found_saved_and_copied(kind, tmp_path):
    truth = random_hmm(kind, 2, seed=1, apart=3)
    x, states = draw(truth, 600, gaps=0.05)
    hmm = HMM(2, **options_of(kind)).fit([x])
    assert hmm.score([x]) > truth.score([x]) and np.diff(hmm.history_).min() > -1e-9
    for y in (states, np.where(np.arange(600) % 9, None, states)):
        labelled = clone(hmm).fit(x, y, lengths=[250, 0, 350])
        assert labelled.score([x], [states]) > truth.score([x], [states]) - 0.05
    hmm.save(path := tmp_path / "hmm.json")
    assert json.loads(path.read_text())["version"] == (1 if kind in ("symbols", "diagonal") else 2)
    for other in (HMM.load(path), pickle.loads(pickle.dumps(hmm)), clone(hmm).fit([x])):
        np.testing.assert_equal(tables(other), tables(hmm))
        assert other.get_params() == hmm.get_params() and other.bic([x]) == hmm.bic([x])


@pytest.mark.parametrize("kind", KINDS)
def test_samples_have_the_moments_of_a_far_forecast(kind):
    hmm = random_hmm(kind)
    (x, states), ahead = draw(hmm, 40_000), hmm.forecast([], 200)
    np.testing.assert_allclose(ahead.states[[0, -1]], [hmm.start_, hmm.stationary_])
    np.testing.assert_allclose(np.bincount(states) / len(x), hmm.stationary_, atol=0.03)
    x = {"symbols": lambda: np.eye(3)[x], "multinomial": lambda: x / 6}.get(kind, lambda: x)()
    np.testing.assert_allclose(x.mean(axis=0), ahead.observations[-1], atol=0.06)
    if ahead.covariances is not None:
        np.testing.assert_allclose(np.cov(x.T), ahead.covariances[-1], atol=0.12)
    np.testing.assert_equal(draw(hmm, 5, 7), draw(hmm, 5, 7))


@pytest.mark.parametrize("seed", range(3))
def test_regimes_that_differ_only_in_correlation_are_told_apart(seed):
    truth = HMM.from_gaussians([0.5, 0.5], STICKY, np.zeros((2, 2)), [[[1, r], [r, 1]] for r in (0.8, -0.8)])
    x, states = truth.sample(2000, seed)
    hmm = HMM(2, covariance="full").fit([x])
    assert abs(hmm.score([x], [states]) - 0.5) > 0.4 and hmm.bic([x]) < HMM(2, tol=1e-3).fit([x]).bic([x])
    np.testing.assert_allclose(np.sort(hmm.covariances_[:, 0, 1]), [-0.8, 0.8], atol=0.15)


def test_components_that_lie_far_apart_join_their_own_states():
    truth = random_hmm("full mixture", 5, seed=3, apart=3)
    x = draw(truth, 2000, seed=1)[0]
    assert clone(truth).fit([x]).score([x]) > truth.score([x])


def test_filtering_and_forecasts_go_on_from_a_belief(route):
    assert COIN.forecast([0], 1).observations[0, 0] == pytest.approx(0.5875)
    X = [draw(COIN, 9, seed)[0] for seed in range(2)]
    whole, beliefs = COIN.filter(X), [rows[-1] for rows in COIN.filter([x[:4] for x in X])]
    rest = COIN.filter([X[0][4:], [], X[1][4:]], belief=[beliefs[0], [1, 0], beliefs[1]])
    np.testing.assert_allclose(rest[::2], [rows[4:] for rows in whole])
    np.testing.assert_allclose(COIN.filter(X[0][4:], [5], belief=pd.Series(beliefs[0])), whole[0][4:])
    later = COIN.score_samples([x[4:] for x in X], belief=beliefs)
    assert later + COIN.score_samples([x[:4] for x in X]) == pytest.approx(COIN.score_samples(X))
    np.testing.assert_allclose(COIN.forecast([], 2, belief=whole[0][-1]).states, COIN.forecast(X[0], 2).states)
    swap = HMM.from_tables([1, 0], [[0, 1], [1, 0]], np.eye(2))
    assert swap.sample(3, belief=[1, 0])[1].tolist() == [1, 0, 1]


def test_the_long_run_of_any_chain():
    for start, transition, expected in (
        ([1, 0], [[0, 1], [1, 0]], [0.5, 0.5]),
        ([1, 0], [[1, 1e-30], [3e-30, 1]], [0.75, 0.25]),
        ([1, 0, 0], [[0.6, 0.1, 0.3], [0, 1, 0], [0, 0, 1]], [0, 0.25, 0.75]),
    ):
        assert HMM.from_tables(start, transition, np.eye(len(start))).stationary_ == pytest.approx(expected)


def test_rows_end_to_end_may_have_any_form():
    x = [0, 1, None, 1, 0]
    expected = np.concatenate(COIN.predict_proba([x[:2], x[2:]]))
    masked = np.ma.masked_equal([0, 1, 9, 1, 0], 9)
    for rows in (x, [[v] for v in x], np.array(x, float)[:, None], pd.DataFrame({"a": x}), pd.Series(x), masked):
        np.testing.assert_array_equal(COIN.predict_proba(rows, np.array([2, 3])), expected)
    assert HMM().fit("abab", "xyxy", lengths=[1, 3]).predict("ab", [2]).tolist() == ["x", "y"]
    with pytest.raises(InputError, match="position 1 of sequence 1"):
        COIN.predict([0, 0, 0, 7], [2, 2])


def test_frames_of_covariances_are_read_by_their_labels():
    x, states = draw(random_hmm("full", 2), 200)
    frame, names = pd.DataFrame(x, columns=list("uvw")), np.array(["calm", "wild"])[states]
    fitted, groups = HMM(covariance="full").fit([frame], [names]), frame.groupby(names)
    covariances = groups.cov(ddof=0).iloc[::-1, [1, 0, 2]]
    given = HMM.from_gaussians(fitted.start_, fitted.transition_, groups.mean(), covariances)
    np.testing.assert_allclose(given.covariances_, fitted.covariances_)
    assert given.score(frame[["w", "u", "v"]], lengths=[200]) == pytest.approx(fitted.score([frame]))


@pytest.mark.parametrize(
    "allowed", [np.eye(3) + np.eye(3, k=1), {(0, 0), (0, 1), (1, 1), (1, 2), (2, 2)}, {0: [0, 1], 1: [1, 2], 2: [2]}]
)
def test_forbidden_transitions_stay_zero(allowed, tmp_path):
    rng, states = np.random.default_rng(0), np.repeat([0, 1, 2], [30, 8, 20])
    X = [np.array([5, -5, 0])[states] + rng.normal(size=58) for _ in range(6)]
    HMM(3, allowed_transitions=allowed, prior=0.5).fit(X).save(tmp_path / "hmm.json")
    hmm = HMM.load(tmp_path / "hmm.json")
    for fitted in (hmm, clone(hmm).fit(X, [states] * 6), clone(hmm).fit(X, [states] + [None] * 5)):
        assert np.count_nonzero(fitted.transition_) == 5 and fitted.score(X, [states] * 6) > 0.98
    assert hmm.n_parameters_ == 2 + 2 + 3 + 3
    with pytest.raises(
        InputError, match="1 at position 20 of sequence 0 breaks allowed_transitions: it may not follow 2"
    ):
        hmm.fit(X[:1], [states[::-1]])
    hmm.set_params(warm_start=True).transition_ = np.full((3, 3), 1 / 3)
    with pytest.raises(InputError, match="lets 2 follow 0"):
        hmm.fit(X)


@pytest.mark.parametrize("kind", KINDS)
def test_frozen_tables_stay_as_they_were_set(kind, tmp_path):
    truth = random_hmm(kind, 2)
    x = draw(truth, 150)[0]
    for name, table in tables(truth).items():
        hmm = HMM(2, **options_of(kind), frozen=[name[:-1]], max_iter=4, tol=0, restarts=2)
        setattr(hmm, name, table)
        hmm.fit([x]).save(tmp_path / "hmm.json")
        hmm = HMM.load(tmp_path / "hmm.json").fit([x])
        assert [key for key, own in tables(hmm).items() if np.array_equal(own, tables(truth)[key])] == [name]
        assert hmm.n_parameters_ < truth.n_parameters_ and np.diff(hmm.history_).min() > -1e-9
    assert truth.set_params(frozen=["emission", "start"]).n_parameters_ == 2


@pytest.mark.parametrize("kind", [*GAUSSIAN, "full mixture"])
def test_flat_or_scarce_data_gives_a_finite_model(kind):
    rng = np.random.default_rng(0)
    u = rng.normal(size=60) + np.repeat([0, 8], 30)
    collinear = np.column_stack((u, 2 * u + 1, np.full(60, 0.1)))
    for x in (collinear, np.zeros((20, 2)), collinear[:2], np.where(rng.random((60, 3)) < 0.1, np.nan, collinear)):
        with warnings.catch_warnings(record=True, action="always", category=sepset.SepsetWarning) as caught:
            hmm = HMM(2, **options_of(kind), max_iter=40, tol=0, restarts=2).fit([x])
        spiked = len(x) == 2 and kind != "tied" and np.linalg.eigvalsh(hmm.covariances_)[..., -1].min() < 1e-8
        assert ["too few points" in str(each.message) for each in caught] == [True] * int(spiked)
        assert np.isfinite(hmm.score([x])) and np.diff(hmm.history_).min() > -1e-2
        setattr(hmm, name := list(tables(hmm))[-1], getattr(hmm, name))
        hmm = clone(hmm).set_params(min_variance=0.01).fit([x])
        assert np.linalg.eigvalsh(hmm.covariances_).min() > 0.01 - 1e-12 and np.diff(hmm.history_).min() > -1e-9


def test_a_narrow_state_far_from_zero_keeps_its_covariance():
    rng, states = np.random.default_rng(0), np.repeat([0, 1], 300)
    x = 1e6 + np.where(states[:, None], rng.normal(30_000, 5000, (600, 2)), rng.normal(0, 0.01, (600, 2)))
    expected = [np.cov(x[states == state].T, ddof=0) for state in (0, 1)]
    np.testing.assert_allclose(HMM(covariance="full").fit([x], [states]).covariances_, expected, rtol=1e-6)


def test_counts_may_be_large_or_impossible():
    hmm = HMM(2, emissions="poisson")
    hmm.start_, hmm.transition_, hmm.rates_ = [0.5, 0.5], np.eye(2), [0, 300]
    x = [255, 256, 400]
    assert hmm.score([x]) == pytest.approx(math.log(0.5) + stats.poisson.logpmf(x, 300).sum(), abs=1e-11)
    assert hmm.predict([[0, 0], [0, 1]]) == [[0, 0], [1, 1]]
    hmm.start_ = [1, 0]
    with pytest.raises(ImpossibleEvidence, match="sequence 1"):
        hmm.predict_proba([0, 0, 1], [1, 2])


@pytest.mark.parametrize("mixtures", [1, 2])
def test_many_counts_score_as_a_few_do(mixtures):
    rng = np.random.default_rng(0)
    x = np.where(rng.random(12_000) < 0.1, np.nan, rng.poisson(4, 12_000))
    hmm = HMM(2, emissions="poisson", mixtures=mixtures, max_iter=2, tol=0, restarts=1).fit([x])
    assert hmm.score_samples(x, [600] * 20) == pytest.approx([hmm.score([part]) for part in np.split(x, 20)], rel=1e-12)


@pytest.mark.parametrize("emissions", ["poisson", "multinomial"])
def test_a_guess_from_some_points_rules_out_no_count(emissions):
    x = np.zeros((100_000, 2))
    x[:, 0], x[7, 1] = 3, 1
    assert np.isfinite(HMM(2, emissions=emissions, max_iter=1, tol=0, restarts=2).fit([x]).score([x]))


def setting(name, table, **options):
    return lambda: setattr(HMM(2, **options), name, table)


POINTS = np.random.default_rng(0).normal(size=(10, 2))


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda: HMM(2).fit(POINTS, [4, 6]), r"give lengths="),
        (lambda: HMM(2).fit(POINTS, lengths=[4, 5]), "add up to 9, but X has 10 rows"),
        (lambda: HMM(2).fit(POINTS, [0] * 9, lengths=[10]), "y has 9 rows"),
        (lambda: HMM(2).fit(POINTS, lengths=[11, -1]), "none of them negative"),
        (lambda: HMM(2).fit(POINTS, lengths=10), "a list of integers"),
        (lambda: HMM(2, covariance="diag").fit([POINTS]), "'diagonal'"),
        (lambda: HMM(2, emissions="poisson", covariance="full").fit([[1, 2]]), "covariance is for 'gaussian'"),
        (lambda: HMM(2, emissions="symbols", mixtures=2).fit([[1, 2]]), "mixtures is for"),
        (lambda: HMM(2, min_variance=-1).fit([POINTS]), "min_variance must be"),
        (lambda: HMM(2, emissions="poisson").fit([[1, 2.5]]), "position 1 of sequence 0 holds 2.5"),
        (lambda: HMM(2, emissions="poisson").fit([[1, -2]]), "a count is a whole number"),
        (lambda: HMM(2, emissions="multinomial").fit([[1, 2]]), 'emissions="symbols"'),
        (lambda: HMM(2, covariance="full").fit([np.full((4, 2), np.nan)]), "no observation"),
        (lambda: HMM(2, frozen=["transition"]).fit([POINTS]), "transition_ is not set"),
        (lambda: HMM(2, frozen="stmc").fit([POINTS]), "frozen names 'stmc'"),
        (lambda: HMM(2, allowed_transitions=np.eye(3)).fit([POINTS]), r"shape \(3, 3\)"),
        (lambda: HMM(2, allowed_transitions=STICKY).fit([POINTS]), "must hold booleans"),
        (lambda: HMM(2, allowed_transitions=[(0, 1), (1, 1)]).fit([POINTS]), "a table or two pairs"),
        (lambda: HMM(2, allowed_transitions={(0, 1)}).fit([POINTS]), "no state follow 1"),
        (lambda: random_hmm("full").set_params(covariance="tied", warm_start=True).fit([POINTS]), "do not suit"),
        (lambda: random_hmm("full").predict([POINTS]), "has 3 dimensions"),
        (lambda: random_hmm("multinomial").sample(3), "give trials"),
        (lambda: COIN.sample(3, trials=2), "trials is for multinomial"),
        (lambda: COIN.filter([[0]], belief=[0.5, 0.6]), "sums to 1.1"),
        (lambda: COIN.filter([[0]], belief=np.eye(2)), "belief has shape"),
        (lambda: COIN.forecast([0], 0), "steps must be"),
        (lambda: COIN.forecast([[0, 1]], 1), "one sequence"),
        (lambda: COIN.forecast(3), "x must be one sequence"),
        (lambda: HMM(2).stationary_, "not fitted"),
        (setting("covariances_", [np.eye(2), [[1, 2], [2, 1]]], covariance="full"), "state 1 is not positive definite"),
        (setting("covariances_", [[1, 0.5], [0, 1]], covariance="tied"), "not symmetric"),
        (setting("covariances_", [np.eye(2), 2 * np.eye(2)], covariance="tied"), "differs"),
        (setting("covariances_", np.eye(2), covariance="full"), r"must be \(2 states, dimensions, dimensions\)"),
        (setting("covariances_", [np.eye(2)] * 2), 'needs covariance="full"'),
        (setting("variances_", [[1, 2], [1, 1]], covariance="spherical"), "the same in every dimension"),
        (setting("rates_", [1, 2]), 'needs emissions="poisson"'),
        (setting("rates_", [1, -2], emissions="poisson"), "not be negative"),
        (setting("weights_", np.full((2, 3), 1 / 3), mixtures=2), "3 columns"),
        (setting("lambdas_", [1, 2]), "here it is rates_"),
    ],
)
def test_bad_input_is_named(call, fault):
    with pytest.raises(InputError, match=fault):
        call()


def spans(scheme):
    b, i, e, s = scheme.upper().replace("O", "")
    y = [["O", f"{b}-X", f"{i}-X", f"{e}-X"], [f"{s}-X", "O", f"{b}-Y", f"{e}-Y"], [f"{s}-Y", f"{s}-X"]]
    return [[{"w": label.lower(), "bias": 1} for label in labels] for labels in y], y


def reopened(tagger, path):
    tagger.save(path / "crf.json")
    return CRF.load(path / "crf.json")


def test_the_crf_has_crfsuites_names():
    X, y = spans("bioes")
    peer = pytest.importorskip("sklearn_crfsuite").CRF(c2=0.1, epsilon=1e-9, delta=1e-12).fit(X, y)
    ours = CRF(tol=1e-12, max_iterations=500).fit(X, y)
    assert ours.state_features_ == pytest.approx(peer.state_features_, abs=1e-4)
    assert ours.transition_features_ == pytest.approx(peer.transition_features_, abs=1e-4)
    assert sorted(ours.attributes_) == sorted(peer.attributes_)
    assert ours.predict_single(X[0]) == peer.predict_single(X[0]) and ours.predict_single([]) == []
    assert ours.predict_marginals(X)[2] == ours.predict_marginals_single(X[2])
    assert ours.predict_marginals(X)[2] == [pytest.approx(each, abs=1e-4) for each in peer.predict_marginals(X)[2]]


@pytest.mark.parametrize("scheme", ["bioes", "bilou", "bmes"])
def test_a_scheme_allows_whole_spans_alone(scheme, tmp_path):
    X, y = spans(scheme)
    fitted, (b, i, e, s) = CRF(constraints=scheme).fit(X, y), scheme.upper().replace("O", "")
    tagger = reopened(fitted, tmp_path)
    alone = ["O", f"{s}-X", f"{s}-Y"]
    pairs = [(f"{b}-{kind}", f"{e}-{kind}") for kind in "XY"]
    legal = {*product(alone, repeat=3), (f"{b}-X", f"{i}-X", f"{e}-X")}
    legal |= {path for one, two in product(alone, pairs) for path in ((one, *two), (*two, one))}
    x = X[0][:3]
    paths = infer(tagger.chain(x)).top_k(1000)
    assert {tuple(path.values()) for path in paths} == legal
    for given in ([x], (x,)):
        assert tagger.predict(given) == [list(paths[0].values())]
        assert tagger.predict_marginals(given)[0][-1][f"{i}-X"] == 0
    chances = [infer(tagger.chain(x), dict(enumerate(labels))).log_probability for x, labels in zip(X, y)]
    assert fitted.objective_ == pytest.approx(0.1 * (tagger.top_weights(None)["weight"] ** 2).sum() - sum(chances))
    with pytest.raises(InputError, match=r"position 2 of sequence 0 breaks .* may not end a sequence"):
        tagger.fit([x, X[1]], [y[0][:3], y[1]])
    with pytest.raises(InputError, match=f"need labels such as {e}-X"):
        tagger.fit([x], [["O", "B-X", "I-X"]])


def test_the_layer_takes_a_scheme():
    torch = pytest.importorskip("torch")
    layer = sepset.nn.CRF(5, bio_labels=["O", "B-X", "I-X", "E-X", "S-X"], scheme="bioes")
    assert layer.decode(torch.tensor([[[0.0, 9, 9, 0, 0]]] * 3)) == [[1, 2, 3]]


CYCLE = [("a", "b"), ("b", "c"), ("c", "a"), ("c", "c")]
FLAGS = [[(u, v) in CYCLE for v in "abc"] for u in "abc"]


@pytest.mark.parametrize(
    "allowed",
    [CYCLE, FLAGS, {"a": "b", "b": ["c"], "c": {"a", "c"}}, pd.DataFrame(FLAGS, list("abc"), list("abc")).iloc[::-1]],
)
def test_a_crf_keeps_to_any_allowed_transitions(allowed, tmp_path):
    X, y = [[{"w": w} for w in "abcc"]], [list("abcc")]
    fitted = CRF(allowed_transitions=allowed, allowed_start=["a", "b"], allowed_end={"c"}).fit(X, y)
    for tagger in (fitted, pickle.loads(pickle.dumps(fitted)), clone(reopened(fitted, tmp_path)).fit(X, y)):
        found = {tuple(path.values()) for path in infer(reopened(tagger, tmp_path).chain(X[0])).top_k(100)}
        assert found == {p for p in product("abc", repeat=4) if {*pairwise(p)} <= {*CYCLE} and p[0] != "c" == p[3]}
    with pytest.raises(ImpossibleEvidence):
        fitted.predict_single(X[0][:1])
    with pytest.raises(InputError, match="may not follow 'a'"):
        fitted.fit(X, [list("acbc")])
    with pytest.raises(InputError, match="no state 'd'"):
        CRF(allowed_transitions=[*CYCLE, ("a", "d")]).fit(X, y)


@pytest.mark.parametrize("options", [{}, {"covariance": "full"}, {"covariance": "spherical"}, {"mixtures": 2}])
def test_a_state_that_shrinks_onto_an_outlier_brings_a_warning(options):
    x = np.vstack((np.random.default_rng(0).normal(size=(60, 2)), [[300, -300]]))
    with pytest.warns(sepset.SepsetWarning, match="shrank onto too few points"):
        HMM(2, tol=1e-3, **options).fit([x])
    assert HMM(2, min_variance=0.01, tol=1e-3, **options).fit([x]).variances_.min() > 0.0099


def test_a_run_with_a_spike_does_not_win():
    x = np.append(np.random.default_rng(2).normal(np.repeat([0, 3, 0, 3], 10)), 7)
    assert HMM(3, restarts=8, tol=1e-3).fit([x]).variances_.min() > 1e-6


def test_whole_numbers_that_were_taken_for_symbols_say_so():
    with pytest.raises(AttributeError, match="emissions='gaussian'"):
        _ = COIN.means_
