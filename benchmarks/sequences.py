"""HMMs beside hmmlearn, the CRF beside sklearn-crfsuite, and the layer beside pytorch-crf."""

import copy
import logging

import numpy as np
from threadpoolctl import threadpool_limits

import sepset
from benchmarks.measure import DATA, Table, duration, fastest, timed, times
from examples.parts_of_speech import features, read_conllu

ROUNDS = 5  # of Baum-Welch
TRAINING_ROUNDS = 50
TRIALS = 12  # in each multinomial observation
OTHER_KINDS = ("spherical", "full", "tied", "diagonal mixture", "full mixture", "poisson", "multinomial")


def hmm_pair(k, rng, kind="symbols", width=3):
    """The same random model, in sepset and in hmmlearn, ready to train from there.

    The kind is "symbols", "poisson", "multinomial", or a covariance, which may be followed by " mixture".
    """
    from hmmlearn import hmm

    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    start, transition = rng.dirichlet([2] * k), rng.dirichlet([2] * k, k)
    options = {"implementation": "scaling", "init_params": "", "n_iter": ROUNDS, "tol": -np.inf}
    if kind in ("symbols", "multinomial", "poisson"):
        ours = sepset.HMM(k, emissions=kind)
        if kind == "poisson":
            peer = hmm.PoissonHMM(k, **options)
            ours.rates_ = peer.lambdas_ = rng.uniform(1, 9, (k, width))
        else:
            peer = (
                hmm.CategoricalHMM(k, n_features=20, **options)
                if kind == "symbols"
                else hmm.MultinomialHMM(k, TRIALS, **options)
            )
            ours.emission_ = peer.emissionprob_ = rng.dirichlet([2] * (20 if kind == "symbols" else width), k)
        ours.start_, ours.transition_ = start, transition
    else:
        covariance, _, mixture = kind.partition(" ")
        shape, options["covariance_type"] = (k, 3) if mixture else (k,), covariance.removesuffix("onal")
        means, weights = rng.normal(size=(*shape, width)), rng.dirichlet([9] * 3, k) if mixture else None
        spreads = rng.uniform(0.5, 2, shape if covariance == "spherical" else means.shape)
        if covariance in ("full", "tied"):
            roots = rng.normal(size=(*shape[: len(shape) - (covariance == "tied")], width, 3 * width))
            spreads = roots @ roots.swapaxes(-1, -2) / (3 * width)
        ours = sepset.HMM.from_gaussians(start, transition, means, spreads, covariance=covariance, weights=weights)
        peer = hmm.GMMHMM(k, 3, **options) if mixture else hmm.GaussianHMM(k, covars_prior=0, **options)
        peer.n_features, peer.means_, peer.covars_ = width, means, spreads
        if mixture:
            peer.weights_ = weights
            # Its `fit` would run k-means even with nothing to guess, and that is no part of a round.
            peer._init_covar_priors(), peer._fix_priors_shape()
            peer._init = lambda X, lengths: None
    peer.startprob_, peer.transmat_ = start, transition
    return ours.set_params(warm_start=True, max_iter=ROUNDS, tol=0), peer


def observations(kind, total, rng, width=3):
    """In hmmlearn's layout."""
    if kind == "symbols":
        return rng.integers(20, size=(total, 1))
    if kind == "multinomial":
        return rng.multinomial(TRIALS, [1 / width] * width, total)
    return rng.poisson(4, (total, width)) if kind == "poisson" else rng.normal(size=(total, width))


def hmm_row(kind, k, total, length, width):
    rng = np.random.default_rng(k)
    ours, peer = hmm_pair(k, rng, kind, width)
    flat, lengths = observations(kind, total, rng, width), [length] * (total // length)
    X, repeats = np.split(flat, len(lengths)), 7 if total > 100 else 300
    results = []
    for mine, theirs in ((ours.predict_proba, peer.predict_proba), (ours.predict, peer.predict)):
        answer, time = fastest(lambda f=mine: f(X), repeats, 0.3)
        expected, peer_time = fastest(lambda f=theirs: f(flat, lengths), repeats // 2, 0.3)
        # Paths that tie may differ.
        assert np.isclose(np.concatenate(answer), expected, rtol=0, atol=1e-8).mean() > (
            0.95 if expected.ndim == 1 else 1 - 1e-12
        )
        results.append((time, peer_time))

    def trained(model, train):
        copies = [copy.deepcopy(model) for _ in range(repeats // 2)]
        return fastest(lambda: train(copies.pop()), len(copies), 0.5)

    (mine, time), (theirs, peer_time) = trained(ours, lambda m: m.fit(X)), trained(peer, lambda m: m.fit(flat, lengths))
    if kind.endswith("mixture"):
        # hmmlearn takes a mixture's spreads about the means of the round before, so the two part after the first.
        mine, theirs = ours.set_params(max_iter=1).fit(X), peer.set_params(n_iter=1).fit(flat, lengths)
        np.testing.assert_allclose(mine.means_, theirs.means_, atol=1e-8)
    else:
        np.testing.assert_allclose(mine.history_, theirs.monitor_.history, rtol=1e-9)
    np.testing.assert_allclose(mine.transition_, theirs.transmat_, atol=1e-8)
    return [*results, (time / ROUNDS, peer_time / ROUNDS)]


def hmm_cases():
    """The kind, the states, the positions in all, the length of a sequence, and the dimensions."""
    sizes = [
        ("symbols", 2, 200_000, 1),
        ("symbols", 8, 200_000, 1),
        ("symbols", 32, 40_000, 1),
        ("symbols", 256, 2000, 1),
    ]
    sizes.append(("diagonal", 6, 100_000, 3))
    for kind in OTHER_KINDS:
        sizes += [(kind, 2, 40_000, 3), (kind, 32, 4000, 3)]
    sizes += [("full", 4, 20_000, 24), ("poisson", 2, 40_000, 1)]
    for kind, k, total, width in sizes:
        yield kind, k, total, total, width
        # With these kinds hmmlearn takes milliseconds for each short sequence.
        yield kind, k, 8000 // k // 20 * 20 if kind in OTHER_KINDS else total, 20, width
    yield from ((kind, 2, 100, 100, 3) for kind in ("symbols", "diagonal", *OTHER_KINDS))


def hmm(chosen):
    """Posteriors, Viterbi and a round of Baum-Welch, beside hmmlearn."""
    tasks = "posteriors", "Viterbi", "Baum-Welch"
    table = Table("HMMs", "states", "sequences", *(name for task in tasks for name in (task, "ratio")))
    for kind, k, total, length, width in hmm_cases():
        if chosen and kind not in chosen:
            continue
        rng = np.random.default_rng(0)
        for n in (9, 20_000):  # Short sequences have kernels of their own.
            hmm_pair(2, rng, kind)[0].fit([x := observations(kind, n, rng)]).predict([x])
        with threadpool_limits(1, "blas"):  # Its threads only slow hmmlearn down, on matrices so small.
            results = hmm_row(kind, k, total, length, width)
        name = f"{k}, {kind}{f', D = {width}' * (kind != 'symbols')}"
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
