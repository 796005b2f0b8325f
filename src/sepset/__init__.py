"""Fast, exact inference in Bayesian networks and other discrete graphical models."""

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

__version__ = "0.1.0"

__all__ = [
    "CPT",
    "Anytime",
    "Assignment",
    "BayesNet",
    "ConvergenceWarning",
    "Decoded",
    "Distribution",
    "Exact",
    "Factor",
    "FactorGraph",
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
    "TooExpensive",
    "decode_ldpc",
    "example",
    "from_pgmpy",
    "from_pyagrum",
    "impute",
    "infer",
    "plan",
    "predict",
    "predict_proba",
    "propagate_labels",
    "read",
    "read_alist",
    "read_cases",
    "read_evidence",
    "score_samples",
    "to_pgmpy",
    "to_pyagrum",
    "write",
]
