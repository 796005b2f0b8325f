"""Choosing variables to slice: to fix at each state in turn, so that tables shrink and the results add up."""

from __future__ import annotations

import numpy as np

from sepset.model.arrays import Flags
from sepset.model.packed import Hypergraph
from sepset.planning.tree import Tree, arrange


def next_to_slice(tree: Tree, barred: Flags | None) -> int:
    """The variable that is in the largest tables and, so that little is repeated, in the dearest steps.

    -1 if every variable is barred.
    """
    scopes, steps = tree.scopes, slice(tree.n_leaves, None)
    bulk = (tree.sizes / tree.sizes.max()) ** 2
    work = tree.terms.copy()
    work[tree.left[steps]] += tree.terms[steps]
    work[tree.right[steps]] += tree.terms[steps]
    merit = np.repeat(2 * bulk / bulk.sum() + work / work.sum(), np.diff(scopes.start))
    total = np.bincount(scopes.variables, merit, len(scopes.cards)) * (1 if barred is None else ~barred)
    return int(total.argmax()) if total.any() else -1


def sliced(graph: Hypergraph, tree: Tree, variable: int) -> tuple[Hypergraph, Tree]:
    cards = graph.cards.copy()
    cards[variable] = 1
    graph = graph._replace(cards=cards)
    return graph, arrange(graph, tree.left, tree.right)
