"""The score of a given graph."""

from __future__ import annotations

import math

import numpy as np

from sepset.errors import InputError
from sepset.learning.parameters import fit
from sepset.model.arrays import starts
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.structure import structure_of
from sepset.options import check_choice, check_positive
from sepset.runtime.cluster import is_lazy
from sepset.tables.frames import as_frame
from sepset.tables.remedies import offering
from sepset.tables.training import netica_columns, read_data, row_weights
from sepset.typing import DeclaredStates, Names, Structure, TableLike, Weights


def score_structure(
    frame: TableLike,
    graph: Structure,
    score: str = "bic",
    *,
    sample_size: float = 1.0,
    states: DeclaredStates = None,
    bins: int | None = None,
    weights: Weights = None,
    ignore: Names = (),
) -> float:
    """Score a graph on a table. Higher is better, among graphs over the same variables and states.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table
        A row for each case. With empty cells, the likelihood is that of the others, as EM maximises it.
    graph : list of pairs, networkx.DiGraph or BayesNet
        As for `fit`. A network gives its arcs and states alone.
    score : {"bic", "aic", "log-likelihood", "bdeu"}, default "bic"
        The greatest log-likelihood, less for "bic" half the parameters times the log of the rows, and for "aic" the
        parameters. "bdeu" is the log marginal likelihood of a discrete table with no empty cell.
    sample_size : float, default 1
        The equivalent sample size of "bdeu".
    states : list or mapping, optional
        As for `fit`.
    bins : int, optional
        Cut every measurement into this many intervals, with equal shares of the rows.
    weights : array or str, optional
        Each row's count, or the name of a column that holds them.
    ignore : str or list, optional
        Columns to leave out.

    Returns
    -------
    float
        In natural logarithms.

    Raises
    ------
    InputError
        As `fit` would; or if "bdeu" meets a Gaussian or an empty cell.

    Examples
    --------
    >>> import sepset
    >>> net = sepset.example("sprinkler")
    >>> cases = sepset.infer(net).sample(1000, seed=0)
    >>> sepset.score_structure(cases, net) > sepset.score_structure(cases, [("R", "W")])
    True
    """
    score = score.lower() if isinstance(score, str) else score
    check_choice(score, "score", ("bic", "aic", "log-likelihood", "bdeu"))
    if (strength := check_positive(sample_size, "sample_size")) != 1 and score != "bdeu":
        raise InputError('sample_size is for score="bdeu"')
    if is_lazy(frame):
        raise InputError("a graph is scored on a table in memory: compute() the Dask frame first")
    if isinstance(graph, Model):
        structure_of(graph)  # `fit` takes other kinds too, for which the penalties here would be wrong.
    if isinstance(graph, BayesNet):
        own = {name: labels for name, labels in graph.states.items() if labels or bins is None}
        graph, states = graph.to_networkx(), own if states is None else states
    with offering("ignore", "states"):
        found = fit(frame, graph, 0, states, max_iter=1000, bins=bins, weights=weights, ignore=ignore)
    net = found.model.data
    weights = netica_columns(frame, weights, ignore, net.names)[0]
    if not (total := row_weights(as_frame(frame), weights).sum()):
        raise InputError("the table has no row to score")
    if score != "bdeu":
        price = {"bic": math.log(total) / 2, "aic": 1}.get(score, 0)
        return float(found.log_likelihood - price * found.model.n_parameters)
    from scipy.special import gammaln

    net.require_discrete('score="bdeu"', "use BIC, or bins")
    if read_data(frame, net.names, net.states).codes.min() < 0:
        raise InputError('score="bdeu" needs a table with no empty cell; BIC takes any')
    counts, sizes, widths = found._counts, net.packed.graph.table_sizes(), net.packed.row_widths()
    priors = (strength / sizes).repeat(sizes)
    row_counts, row_priors = (np.add.reduceat(each, starts(widths)[:-1]) for each in (counts, priors))
    of_cells, of_rows = (
        gammaln(counts + priors) - gammaln(priors),
        gammaln(row_counts + row_priors) - gammaln(row_priors),
    )
    return float(of_cells.sum() - of_rows.sum())
