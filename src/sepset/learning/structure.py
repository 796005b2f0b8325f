"""Learning which variables depend on which."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from sepset.errors import InputError, TooExpensive
from sepset.learning.climbing import Climber
from sepset.learning.counts import MOST_ENTRIES
from sepset.learning.gaps import with_gaps_filled
from sepset.learning.measurements import kind_of, settled
from sepset.learning.scores import BDEU, BIC, LIKELIHOOD, Scores
from sepset.model.arrays import Flags
from sepset.model.dag import parents_first
from sepset.model.intervals import Bins
from sepset.model.labels import Labels, one_or_many
from sepset.model.structure import edges_of
from sepset.options import check_amount, check_choice, check_count, check_positive, generator, thread_count
from sepset.runtime.cluster import is_lazy
from sepset.tables.training import Data, column_names, declared_states, netica_columns, read_data
from sepset.typing import DeclaredStates, Names, Pairs, Seed, TableLike, Weights

MOST_VARIABLES = 2000
_ALPHA = 0.01
_MANY_PEAKS = 50  # variables, among which one search seldom gets every part right


def learn_structure(
    frame: TableLike,
    score: str = "auto",
    require: Pairs = (),
    forbid: Pairs = (),
    max_parents: int | None = None,
    *,
    tiers: Iterable[Names] = (),
    search: str = "hill-climbing",
    alpha: float | None = None,
    sample_size: float = 1.0,
    restarts: int | None = None,
    states: DeclaredStates = None,
    bins: int | None = None,
    weights: Weights = None,
    ignore: Names = (),
    seed: Seed = 0,
    threads: int | None = None,
) -> nx.DiGraph:
    """Search for a graph over a table's columns that scores well. Its arrows are not causes.

    A measurement is taken as `fit` takes it. As a Gaussian it gets no discrete child, unless one is required or
    is in a later tier.

    Parameters
    ----------
    frame : pandas, Polars or Arrow table
        A row for each case.
    score : {"auto", "bic", "bdeu"}, default "auto"
        What to maximise. A Gaussian's family always has BIC. "auto" is BIC, less the log of the number of columns for
        each arc into a Gaussian, which keeps out chance correlations.
    require, forbid : list of pairs, optional
        Edges (parent, child) that the graph must have, and that it must not.
    max_parents : int, optional
        The most parents that a variable may have.
    tiers : list of lists, optional
        Variables from the earliest to the latest. No arc leads into an earlier tier, and a variable in none is free.
    search : {"hill-climbing", "pc", "chow-liu"}, default "hill-climbing"
        Hill climbing has tabu moves, and searches over orders. "pc" goes by tests of independence, and not by a score.
        "chow-liu" gives the likeliest tree.
    alpha : float, default 0.01
        For "pc": two variables are parted once a test's p-value is above this.
    sample_size : float, default 1
        The equivalent sample size of "bdeu".
    restarts : int, optional
        How many times to shake the best graph and search again. By default 2 from 50 columns, and otherwise none.
    states : list or mapping, optional
        One list of labels for all variables, or a mapping to lists, to Intervals or to numbers of states. An empty list
        makes a variable Gaussian. By default, those in the data.
    bins : int, optional
        Cut every measurement into this many intervals, with equal shares of the rows.
    weights : array or str, optional
        Each row's count, or the name of a column that holds them.
    ignore : str or list, optional
        Columns to leave out.
    seed : int or numpy.random.Generator, default 0
        For the search's random moves.
    threads : int, optional
        By default, every core that the process may use.

    Returns
    -------
    networkx.DiGraph
        Pass it to `fit` for the tables. Each node's attribute "kind" is "discrete", "intervals" or "gaussian". Any
        intervals are in `graph.graph["intervals"]`, where `fit` finds them.

    Raises
    ------
    InputError
        If the constraints contradict one another, or name no column.

    Examples
    --------
    >>> import sepset
    >>> cases = sepset.infer(sepset.example("sprinkler")).sample(5000, seed=0)
    >>> sorted(sepset.learn_structure(cases).to_undirected()["W"])
    ['R', 'S']
    """
    rules = {"tiers": tiers, "search": search, "alpha": alpha, "sample_size": sample_size, "restarts": restarts}
    table = {"states": states, "bins": bins, "weights": weights, "ignore": ignore, "threads": threads}
    found = Search.of(frame, score, require, forbid, max_parents, **rules, **table)  # type: ignore[arg-type]
    graph = digraph_of(found.arcs(found.data, generator(seed), thread_count(threads)), found.data.names, found.columns)
    for name, own in zip(found.data.names.labels, found.data.states):
        graph.nodes[name]["kind"] = kind_of(own)
        if isinstance(own, Bins):
            graph.graph.setdefault("intervals", {})[name] = own.labels
    return graph


class Search(NamedTuple):
    """A table and the options of `learn_structure`, checked. The matrices are indexed by parent and then by child."""

    data: Data
    columns: Labels
    required: Flags
    allowed: Flags
    max_parents: int
    score: str
    search: str
    alpha: float
    sample_size: float
    restarts: int

    @classmethod
    def of(
        cls,
        frame: Any,
        score: str = "auto",
        require: Any = (),
        forbid: Any = (),
        max_parents: int | None = None,
        *,
        tiers: Any = (),
        search: str = "hill-climbing",
        alpha: float | None = None,
        sample_size: float = 1.0,
        restarts: int | None = None,
        states: Any = None,
        bins: int | None = None,
        weights: Any = None,
        ignore: Any = (),
        threads: int | None = None,
    ) -> Search:
        if is_lazy(frame):
            raise InputError("a structure is learned from a table in memory: give frame.sample(frac=...).compute()")
        score, search = (own.lower() if isinstance(own, str) else own for own in (score, search))
        check_choice(score, "score", ("auto", "bic", "bdeu"))
        check_choice(search, "search", ("hill-climbing", "pc", "chow-liu"))
        if search == "pc" and (score != "auto" or max_parents is not None or restarts is not None or sample_size != 1):
            raise InputError(
                'search="pc" goes by tests alone, and takes no score, max_parents, restarts or sample_size'
            )
        if search != "pc" and alpha is not None:
            raise InputError('alpha is the level of the tests of search="pc"')
        alpha = check_amount(check_positive(_ALPHA if alpha is None else alpha, "alpha"), "alpha", 1)
        weights, ignore = netica_columns(frame, weights, ignore, None)
        columns = column_names(frame, [*ignore, *[weights] * isinstance(weights, str)])
        if (n := len(columns)) > MOST_VARIABLES:
            raise TooExpensive(f"the frame has {n:,} columns, and the search takes {MOST_VARIABLES:,}")
        # In one order, so that the columns' own cannot break a tie.
        names = Labels(tuple(sorted(columns.labels, key=lambda name: (isinstance(name, str), name))))
        data = read_data(frame, names, declared_states(names, states), weights=weights, threads=threads)
        if not n or not data.weights.any():
            raise InputError("the frame has no cell to learn from")
        limit = n if max_parents is None else check_count(max_parents, "max_parents", 0)
        earlier, require = _earlier(names, tiers), edges_of(require, "require")
        parents = [np.flatnonzero(column).tolist() for column in earlier.T]
        for parent, child in require:
            if earlier[names.variable(child), names.variable(parent)]:
                raise InputError(f"the edge {(parent, child)} is required, but leads into an earlier tier")
            parents[names.variable(child)].append(names.variable(parent))
        data = settled(data, parents, bins)
        required, allowed = _constraints(data, require, forbid, limit)
        allowed &= ~earlier.T
        if search == "chow-liu" and (required.any() or allowed.sum() < n * (n - 1) or not limit):
            raise InputError("a Chow-Liu tree takes no constraints; use hill climbing with max_parents=1")
        gaussian = np.isin(np.arange(n), data.gaussians)
        allowed &= gaussian | ~gaussian[:, None]
        restarts = 2 * (n >= _MANY_PEAKS) if restarts is None else check_count(restarts, "restarts", 0)
        strength = check_positive(sample_size, "sample_size")
        return cls(data, columns, required, allowed, limit, score, search, alpha, strength, restarts)

    def arcs(self, data: Data, rng: np.random.Generator, threads: int) -> Flags:
        """From its table, or from a resample of that."""
        if self.search == "pc":
            from sepset.learning.pc import pc

            return pc(data, self.required, self.allowed, self.alpha, threads)

        def improve(complete: Data, arcs: Flags, last: bool) -> Flags:
            if self.search == "chow-liu":
                return likeliest_tree(complete, threads)
            kind, arc_cost = BDEU if self.score == "bdeu" else BIC, math.log(len(arcs)) * (self.score == "auto")
            scores = _scores(complete, kind, self.sample_size, threads, arc_cost)
            return Climber(scores, arcs, self.required, self.allowed, self.max_parents).search(
                self.restarts * last, rng
            )

        return with_gaps_filled(data, improve, self.required, rng, threads)


def _earlier(names: Labels, tiers: Any) -> Flags:
    """Whether one variable is in an earlier tier than another."""
    if isinstance(tiers, str | Set | Mapping) or not isinstance(tiers, Iterable):
        raise InputError(f"tiers must be a list of lists of variables, the earliest first, not {tiers!r:.80}")
    ranks = np.full(len(names), np.nan)
    for rank, tier in enumerate(tiers):
        for name in one_or_many(tier):
            if not np.isnan(ranks[v := names.variable(name)]):
                raise InputError(f"{name!r} stands twice in the tiers")
            ranks[v] = rank
    return ranks[:, None] < ranks


def _scores(data: Data, kind: int, sample_size: float, threads: int, arc_cost: float = 0.0) -> Scores:
    if not data.gaussians:
        return Scores(data, kind, sample_size, threads)
    from sepset.learning.mixed_scores import MixedScores

    return MixedScores(data, kind, sample_size, threads, arc_cost)


def digraph_of(arcs: Flags, names: Labels, nodes: Labels) -> nx.DiGraph:
    """`arcs` is [parent, child], in the order of `names`. The graph has its nodes in the order of `nodes`."""
    graph = nx.empty_graph(nodes.labels, nx.DiGraph)
    graph.add_edges_from((names.labels[a], names.labels[b]) for a, b in np.argwhere(arcs).tolist())
    return graph


def _constraints(data: Data, require: Any, forbid: Any, limit: int) -> tuple[Flags, Flags]:
    names = data.names
    required, forbidden = matrices = np.zeros((2, len(names), len(names)), np.bool_)
    for matrix, edges in zip(matrices, (edges_of(require, "require"), edges_of(forbid, "forbid"))):
        for a, b in edges:
            matrix[names.variable(a), names.variable(b)] = True
    if len(clash := np.argwhere(required & forbidden)):
        raise InputError(f"the edge {tuple(names.labels[v] for v in clash[0])} is both required and forbidden")
    parents_first(scopes := [[*np.flatnonzero(column).tolist(), v] for v, column in enumerate(required.T)], names)
    for *parents, v in scopes:
        if len(parents) > limit:
            raise InputError(f"{names.labels[v]!r} has {len(parents)} required parents, and max_parents is {limit}")
        if math.prod(len(data.states[u]) or 1 for u in (*parents, v)) > MOST_ENTRIES:
            raise TooExpensive(
                f"with its required parents, the table of {names.labels[v]!r} has over {MOST_ENTRIES:,} entries"
            )
    return required, ~forbidden & ~np.eye(len(names), dtype=np.bool_)


def likeliest_tree(data: Data, threads: int, given: int | None = None) -> Flags:
    """Chow and Liu's (1968). With `given`, that variable is a parent of all the others, and they form the tree."""
    scores, n = _scores(data, LIKELIHOOD, 0, threads), len(data.names)
    arcs, outside = np.zeros((n, n), np.bool_), np.arange(n) != given
    arcs[~outside], discrete = outside, ~np.isin(np.arange(n), data.gaussians)
    above = () if given is None else (given,)
    gains = np.array(
        [scores.around(v, above, scores.everyone)[1] if outside[v] else np.zeros(n) for v in range(n)]
    ).round(7)
    best, link = np.full(n, -np.inf), np.full(n, -1)
    while outside.any():  # Prim's algorithm, from the first variable. A Gaussian has no discrete child, so it waits.
        waiting = np.flatnonzero(outside & discrete if (outside & discrete).any() else outside)
        v = int(waiting[best[waiting].argmax()])
        arcs[link[v], v], outside[v] = arcs[link[v], v] or link[v] >= 0, False
        information = np.where(discrete, gains[v], gains[:, v])
        best, link = np.maximum(best, information), np.where(information > best, v, link)
    return arcs
