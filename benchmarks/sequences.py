"""HMMs beside hmmlearn, the CRF beside sklearn-crfsuite, and the layer beside pytorch-crf."""

import logging

import numpy as np

import sepset
from benchmarks.measure import DATA, Table, duration, fastest, timed, times
from examples.parts_of_speech import features, read_conllu

ROUNDS = 5  # of Baum-Welch
TRAINING_ROUNDS = 50


def hmm_pair(k, rng, gaussian=False):
    """The same random model, in sepset and in hmmlearn, ready to train from there."""
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    start, transition = rng.dirichlet([2] * k), rng.dirichlet([2] * k, k)
    options = {"implementation": "scaling", "init_params": "", "n_iter": ROUNDS, "tol": -np.inf}
    if gaussian:
        means, variances = rng.normal(size=(k, 3)), rng.uniform(0.5, 2, (k, 3))
        ours = sepset.HMM.from_gaussians(start, transition, means, variances)
        peer = hmm.GaussianHMM(k, covars_prior=0, **options)
        peer.means_, peer.covars_ = means, variances
    else:
        emission = rng.dirichlet([2] * 20, k)
        ours = sepset.HMM.from_tables(start, transition, emission)
        peer = hmm.CategoricalHMM(k, n_features=20, **options)
        peer.emissionprob_ = emission
    peer.startprob_, peer.transmat_ = start, transition
    return ours.set_params(warm_start=True, max_iter=ROUNDS, tol=0), peer


def hmm_row(k, total, length, gaussian):
    rng = np.random.default_rng(k)
    ours, peer = hmm_pair(k, rng, gaussian)
    flat = rng.normal(size=(total, 3)) if gaussian else rng.integers(20, size=(total, 1))
    X = np.split(flat if gaussian else flat[:, 0], total // length)
    lengths = [length] * (total // length)
    hmm_pair(k, rng, gaussian)[0].fit([X[0][:9]]).predict([X[0][:9]])
    results = []
    for mine, theirs in ((ours.predict_proba, peer.predict_proba), (ours.predict, peer.predict)):
        answer, time = fastest(lambda f=mine: f(X), 7, 0.3)
        expected, peer_time = fastest(lambda f=theirs: f(flat, lengths), 3, 0.3)
        # Paths that tie may differ.
        assert np.isclose(np.concatenate(answer), expected, rtol=0, atol=1e-8).mean() > (
            0.95 if expected.ndim == 1 else 1 - 1e-12
        )
        results.append((time, peer_time))
    results.append((timed(lambda: ours.fit(X))[1] / ROUNDS, timed(lambda: peer.fit(flat, lengths))[1] / ROUNDS))
    np.testing.assert_allclose(ours.transition_, peer.transmat_, atol=1e-8)
    return results


def hmm(chosen):
    """Posteriors, Viterbi and a round of Baum-Welch, beside hmmlearn."""
    tasks = "posteriors", "Viterbi", "Baum-Welch"
    table = Table("HMMs", "states", "sequences", *(name for task in tasks for name in (task, "ratio")))
    for k, total, gaussian in ((2, 200_000, 0), (8, 200_000, 0), (32, 40_000, 0), (256, 2000, 0), (6, 100_000, 1)):
        for length in (total, 20):
            results = hmm_row(k, total, length, gaussian)
            name = f"{k}{', Gaussian' * gaussian}"
            table.ratios |= {f"{task}, {name} x {length}": peer / ours for task, (ours, peer) in zip(tasks, results)}
            cells = [text for ours, peer in results for text in (duration(ours), times(peer / ours))]
            table.row(name, None, f"{total // length:,} x {length:,}", *cells)
    return table.close()


def tagging(chosen):
    """Part-of-speech tagging on EWT, beside sklearn-crfsuite, for the same number of rounds."""
    import sklearn_crfsuite

    (X, y), (test, truth) = (
        read_conllu(DATA / "sequence" / f"en_ewt-ud-{part}.conllu.gz") for part in ("train", "dev")
    )
    X, test = ([features(words) for words in part] for part in (X, test))
    sepset.CRF().fit(X[:50], y[:50]).predict(X[:1])
    tasks = "training", "a corpus", "one sentence a call"
    table = Table(
        "CRF tagging", "labels, c1", *(name for task in tasks for name in (task, "ratio")), "accuracy", "theirs"
    )
    for kept, c1 in ((None, 0), (None, 0.1), ({"NOUN", "VERB", "ADJ", "PUNCT"}, 0.1)):
        tags, right = (
            [[tag if not kept or tag in kept else "X" for tag in row] for row in part] for part in (y, truth)
        )
        ours = sepset.CRF(c1, 0.1, TRAINING_ROUNDS, tol=0)
        peer = sklearn_crfsuite.CRF(c1=c1, c2=0.1, max_iterations=TRAINING_ROUNDS)
        taken = [
            [timed(lambda each=each, tags=tags: each.fit(X, tags))[1] for each in (ours, peer)],
            [fastest(lambda each=each: each.predict(test))[1] for each in (ours, peer)],
            [
                fastest(lambda f=one: [f(words) for words in test])[1]
                for one in (lambda words, ours=ours: ours.predict([words]), peer.predict_single)
            ],
        ]
        assert ours.objective_ <= peer.training_log_.last_iteration["loss"]
        name = f"{len(ours.classes_)}, {c1}"
        table.ratios |= {f"{task} with {name}": theirs / mine for task, (mine, theirs) in zip(tasks, taken)}
        shares = (np.mean(np.concatenate(each.predict(test)) == np.concatenate(right)) for each in (ours, peer))
        cells = [text for mine, theirs in taken for text in (duration(mine), times(theirs / mine))]
        table.row(name, None, *cells, *(f"{share:.1%}" for share in shares))
    return table.close()


def layer(chosen):
    """The PyTorch layer, beside pytorch-crf."""
    import torch
    import torchcrf

    table = Table("The CRF layer", "batch x length x tags", "forward and backward", "ratio", "decoding", "ratio")
    for batch, length, k in ((8, 20, 5), (32, 50, 9), (64, 128, 17), (16, 200, 80)):
        torch.manual_seed(0)
        ours = sepset.nn.CRF(k, batch_first=True)
        peer = torchcrf.CRF(k, batch_first=True)
        ours.load_state_dict(peer.state_dict())
        emissions = torch.randn(batch, length, k, requires_grad=True)
        tags = torch.randint(k, (batch, length))
        mask = torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1))
        cells = []
        tasks = {
            "training": lambda crf, e=emissions, t=tags, m=mask: torch.autograd.grad(
                crf(e, t, m), (e, crf.transitions)
            )[0],
            "decoding": lambda crf, e=emissions, m=mask: crf.decode(e.detach(), m),
        }
        for task, work in tasks.items():
            (answer, time), (expected, peer_time) = (fastest(lambda c=crf, w=work: w(c), 20) for crf in (ours, peer))
            assert answer == expected if task == "decoding" else torch.allclose(answer, expected, atol=1e-3)
            table.ratios[f"{task} {batch} x {length} x {k}"] = peer_time / time
            cells += [duration(time), times(peer_time / time)]
        table.row(f"{batch} x {length} x {k}", None, *cells)
    return table.close()
