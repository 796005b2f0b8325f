"""Fast, exact inference in Bayesian networks and other discrete graphical models."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from sepset.errors import (
    ConvergenceWarning,
    ImpossibleEvidence,
    InputError,
    NotIdentifiable,
    SepsetError,
    SepsetWarning,
    TooExpensive,
)
from sepset.formats import read, read_alist, read_cases, read_evidence, write
from sepset.formats.peers import from_pgmpy, from_pyagrum, to_pgmpy, to_pyagrum
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.cpt import CPT
from sepset.model.evidence import Likelihood
from sepset.model.examples import example
from sepset.model.factor import Factor
from sepset.model.factorgraph import FactorGraph
from sepset.model.noisy import NoisyMax, NoisyOr
from sepset.query.decoding import Decoded, decode_ldpc
from sepset.query.methods import Anytime, Exact, Gibbs, GraphCut, ImportanceSampling, LoopyBP, MeanField, MiniBucket
from sepset.query.plans import Plan, plan
from sepset.query.posterior import Posterior, infer
from sepset.query.results import Assignment, Distribution, Info, Marginals, SearchInfo
from sepset.query.spreading import propagate_labels
from sepset.query.tables import impute, predict, predict_proba, score_samples

if TYPE_CHECKING:
    from sepset.causal.estimand import Effect, Estimand, identify
    from sepset.causal.intervention import do
    from sepset.causal.separation import d_separated, markov_blanket
    from sepset.diagnosis.findings import Conflict, conflict, explain
    from sepset.diagnosis.information import next_tests
    from sepset.diagnosis.sensitivity import sensitivity
    from sepset.learning.classifier import BayesNetClassifier
    from sepset.learning.parameters import Fit, fit
    from sepset.learning.structure import learn_structure
    from sepset.sequences.crf import CRF
    from sepset.sequences.hmm import HMM
    from sepset.textbook import trace
    from sepset.textbook.steps import Step, Trace
    from sepset.viz import draw
from sepset.model.chain import Chain

__version__ = "0.1.0"

__all__ = [
    "CPT",
    "CRF",
    "HMM",
    "Anytime",
    "Assignment",
    "BayesNet",
    "BayesNetClassifier",
    "Chain",
    "Conflict",
    "ConvergenceWarning",
    "Decoded",
    "Distribution",
    "Effect",
    "Estimand",
    "Exact",
    "Factor",
    "FactorGraph",
    "Fit",
    "Gibbs",
    "GraphCut",
    "ImportanceSampling",
    "ImpossibleEvidence",
    "Info",
    "InputError",
    "Likelihood",
    "LoopyBP",
    "Marginals",
    "MeanField",
    "MiniBucket",
    "Model",
    "NoisyMax",
    "NoisyOr",
    "NotIdentifiable",
    "Plan",
    "Posterior",
    "SearchInfo",
    "SepsetError",
    "SepsetWarning",
    "Step",
    "TooExpensive",
    "Trace",
    "conflict",
    "d_separated",
    "decode_ldpc",
    "do",
    "draw",
    "example",
    "explain",
    "fit",
    "from_pgmpy",
    "from_pyagrum",
    "identify",
    "impute",
    "infer",
    "learn_structure",
    "markov_blanket",
    "next_tests",
    "plan",
    "predict",
    "predict_proba",
    "propagate_labels",
    "read",
    "read_alist",
    "read_cases",
    "read_evidence",
    "score_samples",
    "sensitivity",
    "to_pgmpy",
    "to_pyagrum",
    "trace",
    "write",
]

# Imported on first use, since some of them load large libraries.
_LAZY = {
    "learning.classifier": ["BayesNetClassifier"],
    "learning.structure": ["learn_structure"],
    "learning.parameters": ["fit", "Fit"],
    "sequences.crf": ["CRF"],
    "sequences.hmm": ["HMM"],
    "causal.estimand": ["identify", "Estimand", "Effect"],
    "causal.intervention": ["do"],
    "causal.separation": ["d_separated", "markov_blanket"],
    "diagnosis.sensitivity": ["sensitivity"],
    "diagnosis.information": ["next_tests"],
    "diagnosis.findings": ["explain", "conflict", "Conflict"],
    "textbook": ["trace"],
    "textbook.steps": ["Step", "Trace"],
    "viz": ["draw"],
}


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    if name == "nn":
        return import_module("sepset.nn")
    for module, names in _LAZY.items():
        if name in names:
            return globals().setdefault(name, getattr(import_module(f"sepset.{module}"), name))
    raise AttributeError(f"module 'sepset' has no attribute {name!r}")
