"""The junction tree, with Hugin's updates and with Shafer and Shenoy's messages."""

from __future__ import annotations

from itertools import combinations
from typing import Any

import numpy as np

from sepset.methods.exact import Exact
from sepset.model.bayesnet import BayesNet
from sepset.query.plans import plan
from sepset.textbook.elimination import fill_in, moral_neighbours
from sepset.textbook.recorder import Recorder, listed, names_of
from sepset.textbook.steps import Table
from sepset.typing import Label

type Clique = frozenset[Label]


class _Tree:
    """Built in three steps, and then each clique's potential."""

    def __init__(self, recorder: Recorder, order: Any) -> None:
        import networkx as nx

        self._recorder = recorder
        found = plan(recorder.graph, (), Exact(order=order))
        model = recorder.model
        arcs = model.to_networkx().to_undirected()
        families = model.parents.values() if isinstance(model, BayesNet) else ()
        married = {
            recorder.in_order(pair): None
            for each in families
            for pair in combinations(each, 2)
            if not arcs.has_edge(*pair)
        }
        note = (
            "Link the parents of each variable. From the next step on, the arrows are dropped."
            if families
            else "Link the variables that share a factor."
        )
        recorder.write("moralise", "Moralise", _edges(married), "moral", note=note, fill_edges=tuple(married))

        neighbours = moral_neighbours(recorder)
        fill = tuple(edge for v in found.order for edge in fill_in(neighbours, v, recorder))
        note = f"Eliminate in the order {listed(found.order)}, linking each variable's neighbours."
        recorder.write("triangulate", "Triangulate", _edges(fill), "moral", note=note, fill_edges=fill)

        self.tree = found.junction_tree() or nx.empty_graph([frozenset()])
        for clique in self.tree:
            recorder.check_rows(clique)
        note = "The maximal cliques, joined so that those with any one variable are connected."
        recorder.write(
            "build",
            "Build the junction tree",
            "  ".join(f"{{{self.shown(c)}}}" for c in self.tree),
            "junction",
            note=note,
            tree=self.tree,
        )

        root = next((clique for clique in self.tree if recorder.target in clique), nx.center(self.tree)[0])
        outward = list(nx.bfs_edges(self.tree, root))
        self.root = root
        self.schedule = [(b, a, "Collect") for a, b in reversed(outward)]
        self.schedule += [(a, b, "Distribute") for a, b in outward]
        self.potentials = {clique: self._potential(clique) for clique in self.tree}

    def shown(self, clique: Clique) -> str:
        return listed(self._recorder.in_order(clique))

    def home(self, variables: Any) -> Clique:
        """The smallest clique that has all these variables."""
        clique: Clique = min((clique for clique in self.tree if clique >= set(variables)), key=self._recorder.rows_of)
        return clique

    def _potential(self, clique: Clique) -> Table:
        recorder = self._recorder
        tables = [
            t for t in (*recorder.factors, *recorder.findings.values()) if self.home(t.factor.variables) == clique
        ]
        potential = Table(f"ψ({self.shown(clique)})", recorder.product(tables, clique))
        title, formula = f"Fill the clique {{{self.shown(clique)}}}", f"{potential.name} = {names_of(tables)}"
        recorder.write(
            "potential",
            title,
            formula,
            "junction",
            tables,
            [potential],
            focus=(clique,),
            clique=recorder.in_order(clique),
        )
        return potential

    def write_message(
        self, a: Clique, b: Clique, phase: str, formula: str, inputs: list[Table], outputs: list[Table], **more: Any
    ) -> None:
        title = f"{phase}: {{{self.shown(a)}}} to {{{self.shown(b)}}}"
        more |= {"sender": a, "receiver": b, "focus": (a, b)}
        self._recorder.write("message", title, formula, "junction", inputs, outputs, **more)

    def conclude(self, beliefs: dict[Clique, Table], letter: str) -> Any:
        self._compare_neighbours(beliefs, letter)
        recorder, kept = self._recorder, [v for v in self.root if v == self._recorder.target]
        total = Table(f"τ({listed(kept)})", recorder.marginal(beliefs[self.root].factor, kept))
        formula = f"{total.name} = Σ_{{{self.shown(self.root - set(kept))}}} {beliefs[self.root].name}"
        marginals = {}
        if total.factor.log_table.max() > -np.inf:
            for v in recorder.model.variables:
                belief = beliefs[self.home([v])].factor
                marginals[v] = recorder.distribution(belief.sum_out([u for u in belief.variables if u != v]))
        note = "Any variable's marginal can be read from a clique that has it."
        recorder.write(
            "belief",
            "Read off the answer",
            formula,
            "junction",
            [beliefs[self.root]],
            [total],
            focus=(self.root,),
            beliefs=marginals,
            note=note,
        )
        note = (
            f"{total.name} is the sum of {beliefs[self.root].name}{f', for each state of {listed(kept)}' * bool(kept)}."
        )
        return recorder.conclude(total, "junction", note)

    def _compare_neighbours(self, beliefs: dict[Clique, Table], letter: str) -> None:
        sums, gap = list[Table](), 0.0
        for a, b in self.tree.edges:
            pair = [
                Table(
                    f"Σ_{{{self.shown(c - (a & b))}}} {beliefs[c].name}", beliefs[c].factor.sum_out(list(c - (a & b)))
                )
                for c in (a, b)
            ]
            first, second = (table.factor.log_table for table in pair)
            sums += pair
            gap = max(gap, float(np.abs(first[first != second] - second[first != second]).max(initial=0)))
        note = "A and B are neighbouring cliques, and S is the variables that they share."
        note += f" The tables of each pair {f'differ by at most a relative {gap:.1g}' if gap else 'are equal'}."
        formula = f"Σ_{{A − S}} {letter}(A) = Σ_{{B − S}} {letter}(B)"
        if sums:
            title = "Neighbouring cliques agree"
            self._recorder.write("agree", title, formula, "junction", (), sums, note=note, focus=tuple(self.tree))


def _edges(edges: Any) -> str:
    return listed(f"{a} — {b}" for a, b in edges) or "No edge is added"


def hugin(recorder: Recorder, order: Any) -> Any:
    """Each separator keeps what last passed through it, and the receiver multiplies by the change."""
    tree = _Tree(recorder, order)
    potentials, separators = tree.potentials, dict[frozenset[Clique], Table]()
    for a, b, phase in tree.schedule:
        old = separators.get(frozenset((a, b)))
        new = Table(f"σ{'′' * bool(old)}({tree.shown(a & b)})", recorder.marginal(potentials[a].factor, a & b))
        change = Table("", recorder.quotient(new.factor, old.factor)) if old else new
        updated = Table(f"ψ′({tree.shown(b)})", recorder.product([potentials[b], change]))
        formula = f"{new.name} = Σ_{{{tree.shown(a - b)}}} {potentials[a].name}"
        formula += f"\n{updated.name} = {potentials[b].name} · {new.name}"
        formula += f" / {old.name}, where 0 / 0 = 0" if old else ""
        inputs = [potentials[a], potentials[b], *filter(None, [old])]
        previous = {updated.name: potentials[b].factor} | ({new.name: old.factor} if old else {})
        tree.write_message(a, b, phase, formula, inputs, [new, updated], previous=previous)
        separators[frozenset((a, b))], potentials[b] = new, potentials[b]._replace(factor=updated.factor)
    return tree.conclude(potentials, "ψ")


def shafer_shenoy(recorder: Recorder, order: Any) -> Any:
    """Potentials never change. A message is the sender's, times what its other neighbours have sent."""
    tree, messages = _Tree(recorder, order), dict[tuple[Clique, Clique], Table]()
    for number, (a, b, phase) in enumerate(tree.schedule, 1):
        tables = [tree.potentials[a], *(messages[other, a] for other in tree.tree[a] if other != b)]
        message = messages[a, b] = Table(
            f"μ{number}({tree.shown(a & b)})", recorder.marginal(recorder.product(tables), a & b)
        )
        tree.write_message(
            a, b, phase, f"{message.name} = Σ_{{{tree.shown(a - b)}}} {names_of(tables)}", tables, [message]
        )
    beliefs = {}
    for clique in tree.tree:
        tables = [tree.potentials[clique], *(messages[other, clique] for other in tree.tree[clique])]
        belief = beliefs[clique] = Table(f"β({tree.shown(clique)})", recorder.product(tables))
        title = f"The belief of {{{tree.shown(clique)}}}"
        recorder.write(
            "belief", title, f"{belief.name} = {names_of(tables)}", "junction", tables, [belief], focus=(clique,)
        )
    return tree.conclude(beliefs, "β")
