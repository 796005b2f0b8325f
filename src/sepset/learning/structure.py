"""Learning which variables depend on which."""

from __future__ import annotations

import math
from typing import Any

import networkx as nx
import numpy as np

from sepset.errors import InputError, TooExpensive
from sepset.learning.climbing import Climber
from sepset.learning.gaps import with_gaps_filled
from sepset.learning.scores import BDEU, BIC, LIKELIHOOD, MOST_ENTRIES, Scores
from sepset.model.arrays import Flags
from sepset.model.bayesnet import parents_first
from sepset.model.labels import Labels, one_or_many
from sepset.query.data import Data, column_names, declared_states, read_data
from sepset.query.options import check_choice, check_count, check_positive, generator, thread_count
from sepset.query.structure import edges_of
from sepset.runtime.cluster import is_lazy

MOST_VARIABLES = 2000


def learn_structure(
    frame: Any,
    score: str = "bic",
    require: Any = (),
    forbid: Any = (),
    max_parents: int | None = None,
    *,
    search: str = "hill-climbing",
    sample_size: float = 1.0,
    restarts: int | None = None,
    states: Any = None,
    weights: Any = None,
    ignore: Any = (),
    seed: Any = 0,
    threads: int | None = None,
) -> nx.DiGraph:
    """A graph over the frame's columns that scores well. Its arrows are not causes.

    score: "bic", or "bdeu" with the equivalent `sample_size`.
    require, forbid: edges (parent, child).
    search: "hill-climbing", with tabu moves and restarts; or "chow-liu", the likeliest tree.
    restarts: by default up to 100, for about half as much work as the first climb.
    states, weights, ignore: as for `fit`.
    """
    if is_lazy(frame):
        raise InputError("learn_structure works in one process: give it frame.sample(frac=...).compute()")
    check_choice(score := score.lower() if isinstance(score, str) else score, "score", ("bic", "bdeu"))
    check_choice(search, "search", ("hill-climbing", "chow-liu"))
    columns = column_names(frame, [*one_or_many(ignore), *[weights] * isinstance(weights, str)])
    if len(columns) > MOST_VARIABLES:
        raise TooExpensive(f"the frame has {len(columns):,} columns, and the search takes {MOST_VARIABLES:,}")
    # In one order, so that the columns' own cannot break a tie.
    names = Labels(tuple(sorted(columns.labels, key=lambda name: (isinstance(name, str), name))))
    n = len(columns)
    data = read_data(frame, names, declared_states(names, states), weights=weights, threads=threads)
    rng = generator(seed)
    workers = thread_count(threads)
    if not n or not data.weights.any():
        raise InputError("the frame has no cell to learn from")
    limit = n if max_parents is None else check_count(max_parents, "max_parents", 0)
    required, allowed = _constraints(data, require, forbid, limit)
    kind = BIC if score == "bic" else BDEU
    strength = check_positive(sample_size, "sample_size")
    restarts = None if restarts is None else check_count(restarts, "restarts", 0)

    def improve(complete: Data, arcs: Flags, last: bool) -> Flags:
        if search == "chow-liu":
            return likeliest_tree(complete, workers)
        climber = Climber(Scores(complete, kind, strength, workers), arcs, required, allowed, limit)
        return climber.search(restarts if last else 2, rng)

    if search == "chow-liu" and (required.any() or allowed.sum() < n * (n - 1) or not limit):
        raise InputError("a Chow-Liu tree takes no constraints; use hill climbing with max_parents=1")
    return graph_of(with_gaps_filled(data, improve, required, rng, workers), names, columns)


def graph_of(arcs: Flags, names: Labels, nodes: Labels) -> nx.DiGraph:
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
        if math.prod(len(data.states[u]) for u in (*parents, v)) > MOST_ENTRIES:
            raise TooExpensive(
                f"with its required parents, the table of {names.labels[v]!r} has over {MOST_ENTRIES:,} entries"
            )
    return required, ~forbidden & ~np.eye(len(names), dtype=np.bool_)


def likeliest_tree(data: Data, threads: int, given: int | None = None) -> Flags:
    """Chow and Liu's (1968). With `given`, that variable is a parent of all the others, and they form the tree."""
    scores, n = Scores(data, LIKELIHOOD, 0, threads), len(data.names)
    arcs, outside = np.zeros((n, n), np.bool_), np.arange(n) != given
    arcs[~outside] = outside
    best, link = np.full(n, -np.inf), np.full(n, -1)
    while outside.any():  # Prim's algorithm, from the first variable.
        v = int(np.flatnonzero(outside)[best[outside].argmax()])
        arcs[link[v], v], outside[v] = arcs[link[v], v] or link[v] >= 0, False
        information = scores.around(v, () if given is None else (given,))[1].round(7)
        best, link = np.maximum(best, information), np.where(information > best, v, link)
    return arcs
