"""A small job for every family of kernels. Run as a script, it prints their numbers as JSON."""

import json
import warnings

import numpy as np

import sepset
from tests.harness import random_network


def numbers():
    rng = np.random.default_rng(0)
    asia = sepset.example("asia")
    field = sepset.FactorGraph.grid(rng.normal(size=(3, 3, 6)), 1.0 * np.eye(6))
    extreme = sepset.FactorGraph.grid(rng.normal(size=(2, 3, 2)) * 900, 900.0 * np.eye(2))
    for model in (asia, field, extreme, random_network(rng), sepset.Chain(rng.random((9, 3)), rng.random((3, 3)))):
        posterior = sepset.infer(model, {model.variables[-1]: sepset.infer(model).most_probable()[model.variables[-1]]})
        yield from (posterior.log_z, posterior.marginals().to_numpy(), [best.log_score for best in posterior.top_k(3)])
        yield [column.cat.codes for _, column in posterior.sample(10, seed=0).items()]
    small = sepset.FactorGraph.grid(rng.normal(size=(3, 3, 2)), 0.4 * np.eye(2))
    for kind in (sepset.LoopyBP, sepset.MeanField, sepset.MiniBucket):
        yield sepset.infer(small, {0: 1}, kind()).marginals().to_numpy()
    for kind in (sepset.Gibbs, sepset.ImportanceSampling):
        yield sepset.infer(asia, {"dysp": "yes"}, kind(samples=40)).marginals().to_numpy()
    for model in (small, field):
        yield sepset.infer(model, method=sepset.GraphCut()).most_probable().to_numpy()
    frame = sepset.infer(asia).sample(60, seed=0)
    gaps = frame.mask(rng.random(frame.shape) < 0.2)
    yield from (sepset.predict_proba(asia, gaps, "lung"), sepset.score_samples(asia, sepset.impute(asia, gaps)))
    yield from (sepset.fit(gaps, asia, max_iter=2, tol=0).history, len(sepset.learn_structure(frame, restarts=1).edges))
    yield np.sort(sepset.sensitivity(sepset.infer(asia, {"xray": "yes"}), "lung", "yes")["derivative"])
    yield sepset.decode_ldpc([[1, 1, 0], [0, 1, 1]], [-2.0, 0.5, -2.0]).bits
    X, y = rng.integers(3, size=(2, 4, 6)).tolist()
    tokens = [[{"word": str(word)} for word in sequence] for sequence in X]
    yield sepset.HMM(2, max_iter=3, restarts=1).fit(X).predict_proba(X)
    yield sepset.CRF(max_iterations=3).fit(tokens, y).predict_proba(tokens)


def as_lists():
    with warnings.catch_warnings(action="ignore", category=sepset.ConvergenceWarning):
        return [np.ravel(each).astype(float).tolist() for each in numbers()]


if __name__ == "__main__":
    print(json.dumps(as_lists()))
