"""Models and estimators of each kind. Run with version 0.1.0, this file saved them in `released.pickle`."""

import pickle
from pathlib import Path

import numpy as np

import sepset

PATH = Path(__file__).with_suffix(".pickle")


def models():
    fever = sepset.NoisyMax("fever", {"flu": [[1, 0, 0], [0.2, 0.5, 0.3]]}, [0.9, 0.1, 0], ["none", "mild", "high"])
    nodes = [sepset.CPT("flu", [0.9, 0.1]), sepset.NoisyOr("cough", {"flu": 0.7}, 0.1), fever]
    scores = np.arange(8).reshape(4, 2) % 3
    return [
        sepset.BayesNet(nodes),
        sepset.example("asia"),
        sepset.example("asia").to_factor_graph(),
        sepset.FactorGraph.grid(scores.reshape(2, 2, 2), np.eye(2)),
        sepset.FactorGraph.parity([[1, 1, 1]]),
        sepset.Chain(scores, np.eye(2), states=["a", "b"]),
    ]


TOKENS = [[{"word": "dogs"}, {"word": "bark"}]]


def estimators():
    """Each with something to predict."""
    return [
        (sepset.HMM(prior=1).fit([["a", "b", "b"]], [["x", "y", "x"]]), [["a", "b"]]),
        (sepset.CRF().fit(TOKENS, [["noun", "verb"]]), TOKENS),
        (sepset.BayesNetClassifier().fit([["grey"], ["blue"]], ["rain", "dry"]), [["grey"]]),
    ]


if __name__ == "__main__":
    PATH.write_bytes(pickle.dumps((models(), estimators()), 4))
