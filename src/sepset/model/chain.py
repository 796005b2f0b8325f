"""Linear chains, as hidden Markov models and conditional random fields give for one sequence."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from sepset.errors import InputError
from sepset.model.data import PairwiseData
from sepset.model.factorgraph import FactorGraph, log_scores
from sepset.model.labels import Labels, as_labels
from sepset.model.pairwise import Pairwise
from sepset.typing import Label, Numbers


class Chain(FactorGraph):
    """The variables 0 to T - 1 in a row, each with the same K states.

    Parameters
    ----------
    log_emissions : array of shape (T, K)
        Each position's log weight for each state.
    log_transitions : array of shape (K, K) or (T - 1, K, K)
        One table of log weights for all steps, or one for each. Rows are the earlier state.
    log_start, log_end : array of shape (K,), optional
        Log weights for the first state and for the last.
    states : list, optional
        The K labels. By default they are a labelled table's own, or else 0 to K - 1.

    Raises
    ------
    InputError
        If the shapes disagree.

    Examples
    --------
    >>> import numpy as np
    >>> import sepset
    >>> chain = sepset.Chain([[2, 0], [0, 1], [2, 0]], np.eye(2), states=["sun", "rain"])
    >>> list(sepset.infer(chain).most_probable().values())
    ['sun', 'sun', 'sun']
    """

    def __init__(
        self,
        log_emissions: Numbers,
        log_transitions: Numbers,
        log_start: Numbers | None = None,
        log_end: Numbers | None = None,
        *,
        states: Iterable[Label] | None = None,
    ) -> None:
        labels = None if states is None else Labels(as_labels(states, "the states"))
        unary, labels = log_scores(log_emissions, "log_emissions", labels, 1, empty=True)
        if unary.ndim != 2 or not unary.shape[1]:
            raise InputError(f"log_emissions has shape {unary.shape}; it must be (positions, states)")
        n, k = unary.shape
        tables, labels = log_scores(log_transitions, "log_transitions", labels, 2, empty=True)
        if tables.shape not in ((k, k), steps := (max(n - 1, 0), k, k)):
            raise InputError(f"log_transitions has shape {tables.shape}; it must be {(k, k)} or {steps}")
        for given, what, row in ((log_start, "log_start", unary[:1]), (log_end, "log_end", unary[-1:])):
            scores, labels = log_scores(np.zeros(k) if given is None else given, what, labels, 1)
            if scores.shape != (k,):
                raise InputError(f"{what} has shape {scores.shape}; it must be {(k,)}")
            row += scores
        edges = np.arange(max(n - 1, 0), dtype=np.uint32)[:, None] + np.array([0, 1], np.uint32)
        if labels is not None and len(labels) != k:
            raise InputError(f"there are {len(labels)} states, but the scores are for {k}")
        self.data = PairwiseData(Pairwise(unary, edges, tables.reshape(-1, k, k)), labels, is_chain=True)
