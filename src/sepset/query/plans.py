"""What exact inference would cost, from the structure alone."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from sepset.errors import InputError
from sepset.model.base import Model, check_model
from sepset.model.labels import Label, one_or_many
from sepset.query.methods import EXACT, Exact
from sepset.query.options import positions
from sepset.query.prepared import exact_engine
from sepset.runtime.memory import format_bytes

if TYPE_CHECKING:
    import networkx as nx

    from sepset.planning.junction import JunctionTree


@dataclass(frozen=True, repr=False, eq=False)
class Plan:
    """A way to compute every marginal.

    order: the unobserved variables, in the order in which they are summed out.
    width: the number of variables in the largest clique, less one.
    largest_table: the most entries in a clique. Unlike the width, it is not swollen by one-state variables.
    table_entries: the entries in all maximal cliques.
    flops: the multiplications and additions of the forward and reverse passes.
    peak_bytes: the memory that they need within `max_memory`, or in one piece if no way to fit was found.
    """

    order: tuple[Label, ...]
    width: int
    largest_table: int
    table_entries: int
    flops: int
    peak_bytes: int
    _variables: tuple[Any, ...] = field()
    _junction: JunctionTree = field()

    def __repr__(self) -> str:
        return (
            f"<Plan: width {self.width}, {self.table_entries:.3g} table entries, {self.flops:.3g} flops,"
            f" {format_bytes(self.peak_bytes)}>"
        )

    def _repr_html_(self) -> str | None:
        from sepset.viz.notebook import picture_html

        return picture_html(self, len(self._variables))

    def junction_tree(self) -> nx.Graph:
        """A tree whose nodes are the maximal cliques, as frozensets. Each edge has its "sepset"."""
        import networkx as nx

        junction, tree = self._junction, nx.Graph()
        cliques = [
            frozenset(self._variables[v] for v in junction.cliques.scope(i)) for i in range(len(junction.parent))
        ]
        tree.add_nodes_from((clique, {"entries": int(size)}) for clique, size in zip(cliques, junction.sizes))
        links = [(child, parent) for child, parent in enumerate(junction.parent.tolist()) if parent >= 0]
        for a, b in [*links, *pairwise(np.flatnonzero(junction.parent < 0).tolist())]:
            tree.add_edge(cliques[a], cliques[b], sepset=cliques[a] & cliques[b])
        return tree


def plan(model: Model, observed: Any = (), method: Exact = EXACT) -> Plan:
    """Plans every marginal, with these variables observed, and runs nothing.

    It does not look at the tables. Zeros and determinism can only make the real query cheaper.
    """
    from sepset.engines.exact.tasks.preview import preview

    check_model(model)
    if not isinstance(method, Exact):
        raise InputError(f"only sepset.Exact() has a plan, not {method!r}")
    seen = positions(model, one_or_many(observed), "the observed variables")
    order, junction, terms, peak_bytes = preview(exact_engine(model).builder, seen, method._options_for(model))
    names = (*model.variables, *(("helper", i) for i in range(len(junction.cliques.cards) - len(model.variables))))
    return Plan(
        order=tuple(map(model.variables.__getitem__, order[order < len(model.variables)].tolist())),
        width=int(np.diff(junction.cliques.start).max(initial=1)) - 1,
        largest_table=int(junction.sizes.max(initial=1)),
        table_entries=int(junction.sizes.sum()),
        flops=int(2 * terms),
        peak_bytes=peak_bytes,
        _variables=names,
        _junction=junction,
    )
