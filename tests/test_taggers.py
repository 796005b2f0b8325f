"""The HMM, the CRF and the PyTorch layer."""

import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_predict, cross_val_score

import sepset
from sepset import CRF, HMM, ImpossibleEvidence, InputError, infer
from sepset.sequences.features import encode_tokens
from sepset.sequences.tagger import encode_labels, sequences_of
from sepset.sequences.training import Corpus
from tests.data import ROOT

CASINO = HMM.from_tables([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], [[0.7, 0.3], [0.1, 0.9]], ["fair", "bent"], ["H", "T"])


def tosses(count, length=40, seed=0):
    rng = np.random.default_rng(seed)
    y = infer(CASINO.chain([None] * length)).sample(count, seed=seed).to_numpy().tolist()
    return [["H" if rng.random() < (0.7 if state == "fair" else 0.1) else "T" for state in path] for path in y], y


def tokens(X):
    return [
        [
            {"toss": toss, "run": toss == before, "at": i / 40}
            for i, (before, toss) in enumerate(pairwise("H" + "".join(x)))
        ]
        for x in X
    ]


@pytest.mark.parametrize("gaussian", [False, True])
@pytest.mark.parametrize("k", [2, 19])
def test_the_hmm_agrees_with_hmmlearn(k, gaussian):
    pytest.importorskip("hmmlearn")
    from benchmarks.sequences import hmm_pair

    rng = np.random.default_rng(0)
    (ours, peer), lengths = hmm_pair(k, rng, "diagonal" if gaussian else "symbols"), [300, 1, 99, 600]
    flat = rng.normal(size=(1000, 3)) if gaussian else rng.integers(20, size=(1000, 1))
    X = np.split(flat, np.cumsum(lengths)[:-1])
    np.testing.assert_allclose(np.concatenate(ours.predict_proba(X)), peer.predict_proba(flat, lengths), rtol=1e-9)
    assert ours.score(X) == pytest.approx(peer.score(flat, lengths))
    assert infer(ours.chain(X[0])).most_probable().log_score == pytest.approx(peer.decode(X[0])[0])
    ours.fit(X), peer.fit(flat, lengths)
    assert ours.history_ == pytest.approx(list(peer.monitor_.history)) and ours.score(X) == pytest.approx(
        peer.score(flat, lengths)
    )


def test_gaps_filtering_and_impossible_sequences():
    hmm = HMM.from_tables([0.5, 0.5], np.eye(2), [[0.7, 0.3], [0.1, 0.9]])
    assert np.exp(hmm.score_samples([[0, None], [0, np.nan], [], [None]])) == pytest.approx([0.4, 0.4, 1, 1])
    assert hmm.predict([[], [1, None]]) == [[], [1, 1]] and hmm.predict([]) == [] == hmm.predict_proba([])
    x = list("HTTHTTT")
    np.testing.assert_allclose(CASINO.filter([x])[0], [CASINO.predict_proba([x[: t + 1]])[0][-1] for t in range(7)])
    strict = HMM.from_tables([1, 0], np.eye(2), np.eye(2))
    assert strict.score_samples([[0, 0], [0, 1]]).tolist() == [0, -math.inf]
    for decode in (strict.predict, strict.predict_proba):
        with pytest.raises(ImpossibleEvidence, match="sequence 1"):
            decode([[0, 0], [0, 1]])
    with pytest.raises(InputError, match="'edge' at position 1 of sequence 0"):
        CASINO.predict([["H", "edge"]])


def test_labels_are_counted_and_unvisited_states_keep_valid_rows():
    hmm = HMM(3).fit([list("aab"), ["b", None]], [list("xxy"), list("xy")])
    assert hmm.classes_.tolist() == [0, "x", "y"] and hmm.symbols_ == ("a", "b")
    np.testing.assert_allclose(hmm.transition_, [[1 / 3] * 3, [0, 1 / 3, 2 / 3], [1 / 3] * 3])
    np.testing.assert_allclose(hmm.emission_, [[0.5, 0.5], [2 / 3, 1 / 3], [0, 1]])


@pytest.mark.parametrize("share", [0, 0.1])
def test_baum_welch_finds_the_tables(share):
    (X, y), rng = tosses(600), np.random.default_rng(1)
    hmm = HMM(2, prior=0.1).fit(X, [[label if rng.random() < share else None for label in path] for path in y])
    order = np.argsort(-hmm.emission_[:, 0])
    np.testing.assert_allclose(hmm.emission_[order], CASINO.emission_, atol=0.03)
    np.testing.assert_allclose(hmm.transition_[order][:, order], CASINO.transition_, atol=0.03)
    assert np.diff(hmm.history_).min() > -1e-8 and (not share or hmm.classes_[order].tolist() == ["fair", "bent"])


def test_gaussian_states_far_from_zero_and_with_gaps():
    rng, states = np.random.default_rng(0), np.repeat([0, 1, 2, 0, 2, 1], 100)
    x = np.where(rng.random(600) < 0.1, np.nan, 1e9 + 100 * states + rng.normal(size=600))
    for hmm in (HMM(3).fit([x]), HMM().fit([pd.DataFrame({"x": x})], [states])):
        np.testing.assert_allclose(np.sort(hmm.means_[:, 0]) - 1e9, [0, 100, 200], atol=0.3)
        np.testing.assert_allclose(hmm.variances_, 1, atol=0.3)


@pytest.mark.parametrize(
    "options", [{}, {"c1": 0.5}, {"c2": 1, "all_possible_states": True, "all_possible_transitions": True}]
)
def test_the_crf_reaches_crfsuites_optimum(options):
    peer_type = pytest.importorskip("sklearn_crfsuite").CRF
    X, y = tosses(40, 12)
    X = [
        [token | {"near": {"id": f"w{(i * j) % 31}", "tags": ["a", "b"][: j % 3]}} for j, token in enumerate(x)]
        for i, x in enumerate(tokens(X))
    ]
    ours = CRF(**options, max_iterations=500, tol=1e-12).fit(X, y)
    peer = peer_type(**{"c1": 0, "c2": 0.1} | options, epsilon=1e-9, delta=1e-12).fit(X, y)
    assert ours.objective_ == pytest.approx(peer.training_log_.last_iteration["loss"], abs=1e-4)
    expected = [[token[label] for label in ours.classes_] for token in peer.predict_marginals_single(X[0])]
    np.testing.assert_allclose(ours.predict_proba(X[:1])[0], expected, atol=1e-3)
    assert not options.get("c1") or len(ours.top_weights(None)) < 0.8 * len(CRF().fit(X, y).top_weights(None))


@pytest.mark.parametrize("pair_features", [(), ["toss", "at"]])
def test_the_gradient_is_the_finite_difference(pair_features):
    (X, y), index, rng = tosses(5, 6), {}, np.random.default_rng(0)
    sequences, offsets = sequences_of([*tokens(X), []])
    encoded = encode_tokens(sequences, offsets, index, grow=True)
    field, observed, *_ = CRF(pair_features=pair_features)._lay_out(
        encoded, offsets, *encode_labels([*y, []], offsets), index
    )
    weights = rng.normal(size=len(observed))
    corpus = Corpus(field, encoded, offsets)
    log_z, gradient = corpus.expectations(weights, 2)
    steps = [corpus.expectations(weights + 1e-7 * step, 1)[0] - log_z for step in np.eye(len(weights))]
    np.testing.assert_allclose(gradient, np.array(steps) / 1e-7, atol=1e-4)


def test_pair_features_let_a_transition_depend_on_the_input(tmp_path):
    flips = np.random.default_rng(0).integers(2, size=(40, 8))
    X, y = (
        [[{"flip": str(flip), "first": str(flip) * (t == 0)} for t, flip in enumerate(x)] for x in flips],
        flips.cumsum(1) % 2,
    )
    tagger = CRF(pair_features=["flip"]).fit(X, y)
    assert tagger.score(X, y) == 1 and CRF().fit(X, y).score(X, y) < 0.8
    assert tagger.top_weights(4)["feature"].str.startswith(("flip", "first")).all()
    tagger.save(tmp_path / "tagger.json")
    assert list(infer(CRF.load(tmp_path / "tagger.json").chain(X[3])).most_probable().values()) == y[3].tolist()


def test_bio_constraints_hold_whatever_the_features_say():
    X, y = [[{"w": w} for w in "abc"]] * 5, [["O", "B-X", "I-X"]] * 5
    odd = [[{"w": "c"}, {"w": "a"}, {"w": "c"}, {"unseen": 1}]]
    assert CRF().fit(X, y).predict(odd)[0][0] == "I-X"
    for best in infer(CRF(constraints="bio").fit(X, y).chain(odd[0])).top_k(100):
        assert ("O", "I-X") not in pairwise(["O", *best.values()])
    with pytest.raises(InputError, match="'I-X' at position 0 of sequence 0 breaks"):
        CRF(constraints="bio").fit([X[0][:1]], [["I-X"]])


@pytest.mark.parametrize("tagger", [HMM(prior=1), CRF(c1=0.1)], ids=["HMM", "CRF"])
def test_estimators_clone_pickle_save_and_share(tagger, tmp_path):
    X, y = tosses(30)
    X, name = tokens(X) if isinstance(tagger, CRF) else X, type(tagger).__name__
    assert cross_val_score(tagger, X, y, cv=3).min() > 0.7
    with pytest.raises(InputError, match="not fitted"):
        tagger.predict(X)
    fitted = clone(tagger).fit(X, y)
    fitted.save(tmp_path / "tagger.json")
    first_release = type(tagger).load(ROOT / "tests" / "saved" / f"{name.lower()}-1.json")
    for copy in (pickle.loads(pickle.dumps(fitted)), type(tagger).load(tmp_path / "tagger.json"), first_release):
        np.testing.assert_allclose(
            copy.predict_proba(X), fitted.predict_proba(X), atol=1e-2 if copy is first_release else 1e-14
        )
    with ThreadPoolExecutor(4) as pool:
        assert [path for (path,) in pool.map(fitted.predict, [[x] for x in X])] == fitted.predict(X)
    with pytest.raises(InputError, match="sequence 2 has 40 tokens and 39 labels"):
        fitted.fit(X[:3], [*y[:2], y[2][1:]])
    with pytest.raises(InputError, match=f"{name}.load"):
        sepset.read(tmp_path / "tagger.json")
    document = json.loads((tmp_path / "tagger.json").read_text())
    for change in ({"version": 2}, {"classes": ["only"]}, {"options": {"code": 1}}, {"kind": "BayesNet"}):
        (tmp_path / "bad.json").write_text(json.dumps(document | change))
        with pytest.raises(InputError, match=r"bad\.json"):
            type(tagger).load(tmp_path / "bad.json")


@pytest.mark.parametrize(
    ("X", "fault"),
    [
        ([{"a": 1}], "put it in a list"),
        ([["word"]], "neither a dict"),
        ([[{"a": None}]], "'a' at position 0"),
        ([[{"a": math.nan}]], "finite"),
    ],
)
def test_bad_tokens_are_named(X, fault):
    with pytest.raises(InputError, match=fault):
        CRF().fit(X, [["x"]])


def test_importing_sepset_does_not_import_torch():
    script = "import sepset, sys; sepset.CRF; assert 'torch' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("scale", [1, 1000])
def test_the_layer_agrees_with_enumeration(scale):
    torch = pytest.importorskip("torch")
    torch.manual_seed(0)
    layer = sepset.nn.CRF(3, bio_labels=["O", "B-X", "I-X"], allowed_end=[1, 0, 1]).double()
    emissions, tags = (
        scale * torch.randn(4, 3, 3, dtype=torch.float64),
        torch.tensor([[1, 2, 2, 0], [-100, 1, -100, 2], [0] * 4]).T,
    )
    mask = torch.tensor([[1, 1, 1, 1], [0, 1, 0, 1], [0, 0, 0, 0]]).T
    found, paths, marginals = (
        layer(emissions, tags, mask, "none"),
        layer.decode(emissions, mask),
        layer.marginals(emissions, mask),
    )
    for i in range(2):
        rows, scores = emissions[mask[:, i] == 1, i], {}
        for path in product(range(3), repeat=len(rows)):
            if path[-1] != 1 and (0, 2) not in pairwise((0, *path)):
                steps = (
                    layer.transitions[path[:-1], path[1:]].sum()
                    + layer.start_transitions[path[0]]
                    + layer.end_transitions[path[-1]]
                )
                scores[path] = (rows[range(len(rows)), path].sum() + steps).item()
        log_z = np.logaddexp.reduce(list(scores.values()))
        assert found[i].item() == pytest.approx(scores[tuple(tags[mask[:, i] == 1, i].tolist())] - log_z, abs=1e-9)
        assert tuple(paths[i]) == max(scores, key=scores.get)
        assert marginals[3, i, 0].item() == pytest.approx(
            sum(math.exp(s - log_z) for p, s in scores.items() if p[-1] == 0)
        )
    assert (found[2].item(), paths[2]) == (0, [])

    def likelihoods(emissions, *parameters):
        named = dict(zip(layer.state_dict(), parameters))
        return torch.func.functional_call(layer, named, (emissions, tags, mask, "none"))

    assert torch.autograd.gradcheck(likelihoods, (emissions.requires_grad_(), *layer.parameters()), eps=1e-5, atol=1e-5)


@pytest.mark.parametrize("reduction", ["none", "sum", "mean", "token_mean"])
def test_the_layer_stands_in_for_pytorch_crf(reduction):
    torch, peer = pytest.importorskip("torch"), pytest.importorskip("torchcrf").CRF(5, batch_first=True)
    layer = sepset.nn.CRF(5, batch_first=True)
    layer.load_state_dict(peer.state_dict())
    emissions, tags, mask = (
        torch.randn(3, 7, 5),
        torch.randint(5, (3, 7)),
        torch.arange(7) < torch.tensor([[7], [1], [4]]),
    )
    for each in (layer, peer):
        each(emissions, tags, mask, reduction).sum().backward()
    torch.testing.assert_close(layer(emissions, tags, mask, reduction), peer(emissions, tags, mask, reduction))
    torch.testing.assert_close(*([p.grad for p in each.parameters()] for each in (layer, peer)), atol=1e-4, rtol=0)
    assert layer.decode(emissions, mask) == peer.decode(emissions, mask)
    with pytest.raises(ValueError, match="tags must have shape"):
        layer(emissions, tags[:2])


@pytest.mark.parametrize(
    "oddity", [{}, {"rare": "x", "n": 2}, {"run": 0.5}, {"toss": 3}, {"near": ["a"]}, {"at": None}]
)
def test_many_tokens_read_as_a_few_do(oddity):
    X = tokens(tosses(20)[0])
    X[7][3] |= oddity

    def read(sequences):
        index = {}
        start, features, values = encode_tokens(*sequences_of(sequences), index, grow=True)
        names = list(index)
        return [{names[f]: value for f, value in zip(features[a:b], values[a:b])} for a, b in pairwise(start)]

    if None in oddity.values():
        with pytest.raises(InputError, match="'at' at position 3 of sequence 7"):
            read(X)
    else:
        assert read(X) == [token for x in X for token in read([x])]


@pytest.mark.parametrize("oddity", [{}, {"toss": "edge", "new": 2}, {"run": np.float32(3)}, {"near": ["a"]}, {7: True}])
def test_one_sequence_is_tagged_as_in_a_corpus(oddity):
    X, y = tosses(20)
    crf = CRF().fit(X := tokens(X), y)
    X[7][3] |= oddity
    for x, expected in zip(X, crf.predict_proba(tuple(X))):
        np.testing.assert_allclose(crf.predict_proba([x])[0], expected, rtol=1e-9)
    whole = crf.predict(tuple(X))
    assert [crf.predict([x])[0] for x in X] == whole == pickle.loads(pickle.dumps(crf)).predict(X)
    renamed = [[f"{label}!" for label in labels] for labels in y]
    assert crf.fit(X, renamed).predict(X[:1])[0][0].endswith("!")
    with pytest.raises(InputError, match="position 0 of sequence 0"):
        crf.predict([[{"run": math.nan}]])


def test_an_unknown_word_may_count_as_missing(tmp_path):
    X, y = [["the", "dog"], ["a", "cat"]], [["DET", "NOUN"]] * 2
    with pytest.raises(sepset.InputError, match='unknown="missing"'):
        sepset.HMM().fit(X, y).predict([["the", "fox"]])
    sepset.HMM(unknown="missing").fit(X, y).save(path := tmp_path / "hmm.json.gz")
    assert path.read_bytes()[:2] == b"\x1f\x8b"
    tagger = sepset.HMM.load(path)
    assert tagger.predict([["the", "fox"]]) == [["DET", "NOUN"]]
    assert tagger.score_samples([["the", "fox"]]) == tagger.score_samples([["the", None]])


def test_a_crf_warns_if_it_knows_no_feature():
    tagger = sepset.CRF().fit([[{"word": "a"}, {"word": "b"}]], [["A", "B"]])
    with pytest.warns(sepset.SepsetWarning, match="check the keys"):
        tagger.predict([[{"Word": "a"}] * 100])


@pytest.mark.parametrize("shape", [(50, 1), (50, 2)])
def test_a_bare_table_has_two_readings(shape):
    x = np.random.default_rng(0).normal(size=shape)
    fitted = HMM(2, tol=1).fit([x])
    for table in (x, pd.DataFrame(x).add_prefix("price")):
        for call in (HMM(2).fit, fitted.predict, fitted.score, lambda X: CRF().fit(X, [[0]] * 50)):
            with pytest.raises(InputError, match=r"one sequence .* or a sequence in each row"):
                call(table)


def test_one_sequence_does_not_pass_for_many():
    words = HMM(unknown="missing").fit([["the", "dog"]], [["DET", "NOUN"]])
    for call in (lambda: HMM(2).fit([[0.1], [0.5], [0.2]]), lambda: HMM(2).fit(["sun", "rain", "sun"])):
        with pytest.raises(InputError, match="For one sequence pass"):
            call()
    with pytest.raises(InputError, match="'the', which could be one symbol"):
        words.predict(["the", "dog"])


def test_frames_are_read_by_their_columns(tmp_path):
    states = np.repeat([0, 1], 20)
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)) + np.outer(states, [9, -9]), columns=["u", "v"])
    HMM().fit([frame, frame[["v", "u"]]], [states] * 2).save(tmp_path / "hmm.json")
    hmm = HMM.load(tmp_path / "hmm.json")
    assert hmm.means_[1] == pytest.approx([9, -9], abs=0.7) and hmm.score([frame[["v", "u"]]], [states]) == 1
    assert CRF().fit([frame], [states]).score([frame[["v", "u"]]], [states]) == 1
    with pytest.raises(InputError, match="has the columns"):
        hmm.predict([frame.add_prefix("other ")])


def test_minus_one_is_not_guessed_at():
    for tagger, X in ((HMM(2), [list("abab")]), (CRF(), [[{"a": 1}] * 4])):
        with pytest.raises(InputError, match=r"-1.*None"):
            tagger.fit(X, [np.array([0, -1, 1, -1])])
    masked = HMM(2).fit([np.ma.masked_less([0, 1, -1, 1], 0)], [np.ma.masked_less([0, -1, 1, 1], 0)])
    assert masked.classes_.tolist() == [0, 1] == list(masked.symbols_)


def test_tables_that_are_set_are_checked_and_in_effect():
    hmm = HMM.from_gaussians([0.5, 0.5], [[0.9, 0.1], [0.1, 0.9]], [0, 1], [1, 1])
    hmm.start_, hmm.transition_, hmm.means_, hmm.variances_ = [1, 0], [[0, 1], [1, 0]], [5, 7], [4, 4]
    assert hmm.score([[5, 7]]) == pytest.approx(-math.log(8 * math.pi))
    for name, table in (("start_", [1, 1]), ("means_", [1]), ("variances_", [0, 1]), ("transmat_", np.eye(2))):
        with pytest.raises(InputError):
            setattr(hmm, name, table)
    with pytest.raises(ValueError, match="read-only"):
        hmm.variances_[0] = -1
    with pytest.warns(sepset.SepsetWarning, match="afresh"):
        hmm.fit([[0.5, 1.5, 9.5, 8.5]], [[0, 0, 1, 1]])
    blank = HMM(2)
    blank.start_, blank.transition_ = CASINO.start_, CASINO.transition_
    with pytest.raises(InputError, match="only start_, transition_ is set"):
        blank.predict([[0]])
    blank.emission_ = CASINO.emission_
    assert blank.score([[0, 1]]) == CASINO.score(["HT"])


@pytest.mark.parametrize("whole", [True, False])
def test_zeros_of_given_tables_stay_zero(whole):
    hmm, X = HMM(3, warm_start=True, prior=0.1), [[0, 0, 1, 1, 1, 2, 2], [0, 1, 2, 2, 1]] * 5
    hmm.start_, hmm.transition_ = [1, 0, 0], [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]
    if whole:
        hmm.emission_ = [[0.8, 0.2, 0], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]
    for y in (None, [sorted(x) for x in X]):
        hmm.fit(X, y)
        assert np.count_nonzero(hmm.transition_) == 5 and hmm.start_.tolist() == [1, 0, 0]
        assert np.isfinite(hmm.history_).all() and (hmm.emission_[0, 2] == 0) == whole
    with pytest.raises(InputError, match="zero in transition_"):
        hmm.fit(X, X)


def test_a_narrow_state_keeps_its_variance_beside_a_wide_one():
    rng, states = np.random.default_rng(0), np.repeat([0, 1, 0, 1], 500)
    x = np.where(states, rng.normal(30_000, 5000, 2000), rng.normal(0, 0.01, 2000))
    expected = [x[states == 0].var(), x[states == 1].var()]
    assert HMM().fit([x], [states]).variances_[:, 0] == pytest.approx(expected, rel=1e-9)
    assert np.sort(HMM(2).fit([x]).variances_[:, 0]) == pytest.approx(expected, rel=1e-6)
    constant = HMM(2).fit([np.where(states, x, 0.1)])
    assert np.isfinite(constant.history_).all() and np.diff(constant.history_).min() > -1e-6


def test_a_state_with_no_data_is_reported():
    assert HMM(3).fit([list("aab")], [list("xxy")]).unseen_ == [0]
    assert HMM().fit([[0.5, None]], [list("xy")]).unseen_ == ["y"] and HMM(2).fit(tosses(5)[0]).unseen_ == []


def test_bio_constraints_apply_in_any_case_or_are_refused():
    X, odd = [[{"w": w} for w in "abc"]] * 5, [[{"w": "c"}]]
    assert CRF(constraints="bio").fit(X, [["o", "b-p", "i-p"]] * 5).predict(odd) != [["i-p"]]
    for labels in ([0, 1, 2], ["IN", "BE", "NN"]):
        with pytest.raises(InputError, match="need labels such as B-X"):
            CRF(constraints="bio").fit(X, [labels] * 5)


@pytest.mark.parametrize("form", [lambda x: x, np.ndarray.tolist, lambda x: [{"v": row} for row in x.tolist()], list])
def test_a_vector_is_a_feature_for_each_position(form, tmp_path):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=(60, 10))
    X = [form(np.eye(2)[path] + rng.normal(0, 0.2, (10, 2))) for path in y]
    CRF().fit(X[:30], y[:30]).save(tmp_path / "crf.json")
    tagger = CRF.load(tmp_path / "crf.json")
    assert tagger.score(X[30:], y[30:]) > 0.99
    with pytest.raises(InputError, match="lengths 2 and 3"):
        tagger.predict([form(np.zeros((4, 3)))])


def test_cross_val_predict_takes_sequences_of_any_length():
    X, y = ([each[: 5 + i] for i, each in enumerate(part)] for part in tosses(9))
    for tagger, given in ((CRF(), tokens(X)), (HMM(prior=1), X)):
        found = cross_val_predict(tagger, given, y, cv=3)
        assert list(found[:3]) == clone(tagger).fit(given[3:], y[3:]).predict(given[:3])
    assert np.array_equal(CASINO.predict(["HH", "HH"]), [["fair"] * 2] * 2)


def test_fitting_in_threads_leaves_blas_as_it_was():
    from threadpoolctl import threadpool_info

    X, y = tosses(200)
    before, X = threadpool_info(), tokens(X)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda rounds: CRF(max_iterations=rounds, tol=0).fit(X, y), [20, 200, 60]))
    assert threadpool_info() == before


@pytest.mark.filterwarnings("ignore:.*torch.jit.script.*")
def test_the_layer_has_pytorch_crfs_higher_derivatives():
    torch, peer = pytest.importorskip("torch"), pytest.importorskip("torchcrf").CRF(3).double()
    (layer := sepset.nn.CRF(3).double()).load_state_dict(peer.state_dict())
    emissions, tags = torch.randn(4, 2, 3, dtype=torch.float64), torch.randint(3, (4, 2))
    mask = torch.arange(4)[:, None] < torch.tensor([4, 2])

    def derivatives(crf):
        def score(e):
            return crf(e, tags, mask)

        (gradient,) = torch.autograd.grad(score(leaf := emissions.clone().requires_grad_()), leaf, create_graph=True)
        return (
            torch.autograd.functional.hessian(score, emissions),
            torch.autograd.grad(gradient.square().sum(), [leaf, crf.transitions]),
            torch.func.grad(score)(emissions),
            torch.func.hessian(score)(emissions),
            torch.func.jacfwd(torch.func.jacfwd(score))(emissions),
        )

    torch.testing.assert_close(derivatives(layer), derivatives(peer))
    gradient = torch.func.grad(lambda e: layer(e, tags, mask))
    torch.testing.assert_close(
        torch.vmap(gradient)(torch.stack((emissions, 2 * emissions)))[1], gradient(2 * emissions)
    )
    constrained = sepset.nn.CRF(3, bio_labels=["O", "B-X", "I-X"]).double()
    assert torch.autograd.gradgradcheck(lambda e: constrained(e, tags % 2, ~mask), [emissions.requires_grad_()])


@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_an_overflowing_batch_is_skipped_by_the_scaler(value):
    torch = pytest.importorskip("torch")
    layer, emissions = sepset.nn.CRF(3), torch.zeros(4, 2, 3)
    emissions[1, 0, 1], before = value, layer.transitions.detach().clone()
    scaler, optimiser = torch.amp.GradScaler("cpu"), torch.optim.SGD(layer.parameters(), 0.1)
    scaler.scale(loss := -layer(emissions, torch.zeros(4, 2, dtype=torch.long))).backward()
    scaler.step(optimiser)
    assert not loss.isfinite() and torch.equal(layer.transitions, before)


def test_the_layers_constraints_are_saved_with_it():
    torch, peer = pytest.importorskip("torch"), pytest.importorskip("torchcrf").CRF(3)
    saved, bare = sepset.nn.CRF(3, bio_labels=["O", "B-X", "I-X"]), sepset.nn.CRF(3)
    peer.load_state_dict(bare.state_dict())
    saved.load_state_dict(peer.state_dict())
    bare.load_state_dict(saved.state_dict())
    emissions = torch.tensor([[[0.0, 5, 50]]])
    assert peer.decode(emissions) == [[2]] and saved.decode(emissions) == bare.decode(emissions) == [[1]]
    for names in ({"B-X": 1, "I-X": 2, "O": 0}, pd.Series({1: "B-X", 2: "I-X", 0: "O"})):
        assert sepset.nn.CRF(3, bio_labels=names).decode(emissions) == [[1]]
    with pytest.raises(InputError, match="differ from this layer's"):
        sepset.nn.CRF(3, bio_labels=["I-X", "B-X", "O"]).load_state_dict(saved.state_dict())
