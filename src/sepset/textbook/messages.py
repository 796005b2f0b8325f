"""Sum-product and max-product on a factor graph: two passes on a tree, and rounds on loops."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from sepset.engines.estimate import Best
from sepset.errors import TooExpensive, counted, warn_unconverged
from sepset.methods.loopy_bp import LoopyBP
from sepset.model.factor import Factor
from sepset.query.results import Assignment, Distribution, SearchInfo
from sepset.textbook.recorder import Recorder, factor_name, listed, names_of
from sepset.textbook.steps import Table
from sepset.typing import Label

TOLERANCE = 1e-6  # A message that moves less has settled.


class MaxMarginal(Distribution):
    """Each state's best weight, normalised. These are not the states' probabilities."""

    __slots__ = ()

    def _title(self) -> str:
        return f"max-marginal({listed(self.variables)})"


def name_of(node: Any) -> Any:
    return factor_name(node[1]) if isinstance(node, tuple) else node


def moved_by(old: Factor, new: Factor) -> float:
    return float(np.abs(new.table - old.table).max())


def _best(factor: Factor) -> dict[Label, Label]:
    """The states at a factor's largest entry."""
    entry = np.unravel_index(factor.log_table.argmax(), factor.log_table.shape)
    return {v: labels[i] for (v, labels), i in zip(factor.states.items(), entry)}


class FactorMessages:
    """Sum-product or max-product on the factor graph. A node is a variable, or `("factor", i)`."""

    def __init__(self, recorder: Recorder, maximising: bool) -> None:
        self._recorder = recorder
        self._maximising = maximising
        self._graph = recorder.graph.to_networkx("factor")
        self._kind = MaxMarginal if maximising else Distribution
        self._messages: dict[tuple[Any, Any], Table] = {}
        self._beliefs: dict[Label, Table] = {}  # the latest
        self._pointers: dict[Any, dict[Label, dict[Label, Label]]] = {}
        self._constants = [table for table in recorder.factors if not table.factor.variables]

    def run(self, rounds: LoopyBP) -> Any:
        import networkx as nx

        recorder = self._recorder
        tables = recorder.factors
        if recorder.model.data.directed:
            tables = [Table(f"{factor_name(i)} = {name}", factor) for i, (name, factor) in enumerate(tables)]
        note = "Each factor is a node, and is joined to its variables."
        recorder.write(
            "start",
            "The factor graph",
            names_of([*recorder.factors, *recorder.findings.values()]),
            "factor",
            (),
            [*tables, *recorder.findings.values()],
            note=note,
        )
        recorder.exact = not self._graph or nx.is_forest(self._graph)
        return self._two_passes() if recorder.exact else self._rounds(rounds)

    def _incoming(self, node: Any, but: Any = None) -> list[Table]:
        """A node's own table, and the messages from all its neighbours but one."""
        own = self._recorder.factors[node[1]] if isinstance(node, tuple) else self._recorder.findings.get(node)
        return [*filter(None, [own]), *(self._messages[other, node] for other in self._graph[node] if other != but)]

    def _message(self, sender: Any, receiver: Any) -> tuple[Table, Factor]:
        """A message, and the product that it was summed from."""
        a, b = name_of(sender), name_of(receiver)
        variable = receiver if isinstance(sender, tuple) else sender
        product = self._recorder.product(self._incoming(sender, receiver), [variable])
        return Table(
            f"μ_{{{a}→{b}}}({variable})", self._recorder.marginal(product, [variable], self._maximising)
        ), product

    def _belief(self, v: Label) -> Table:
        self._beliefs[v] = Table(f"β({v})", self._recorder.product(self._incoming(v), [v]))
        return self._beliefs[v]

    def _two_passes(self) -> Any:
        import networkx as nx

        recorder, roots, outward, seen = self._recorder, [], [], set[Any]()
        for v in (*(v for v in recorder.model.variables if v == recorder.target), *reversed(recorder.model.variables)):
            if v not in seen:
                roots.append(v)
                outward += nx.bfs_edges(self._graph, v)
                seen |= nx.node_connected_component(self._graph, v)
        for sender, receiver in reversed(outward):
            self._send(receiver, sender, "Inward")
        for sender, receiver in outward:
            self._send(sender, receiver, "Outward")

        beliefs = {v: self._belief(v) for v in recorder.model.variables}
        # Each loose part has its own total, and they multiply.
        totals = [
            beliefs[v]
            if v == recorder.target
            else Table(f"Z({v})", recorder.marginal(beliefs[v].factor, [], self._maximising))
            for v in roots
        ]
        kept = [v for v in roots if v == recorder.target]
        total = Table(f"τ({listed(kept)})", recorder.product(totals + self._constants))
        possible = total.factor.log_table.max() > -math.inf
        marginals = {v: recorder.distribution(table.factor, self._kind) for v, table in beliefs.items() if possible}
        formula = "β(x) = e(x) · Π_{f} μ_{f→x}(x)"
        recorder.write(
            "belief",
            "Multiply the messages into each variable",
            formula,
            "factor",
            (),
            beliefs.values(),
            beliefs=marginals,
            note="x is a variable, and f runs over its factors.",
            focus=recorder.model.variables,
        )
        if not self._maximising:
            return recorder.conclude(total, "factor")
        recorder.normalised(total.factor)
        states = {v: _best(beliefs[v].factor)[v] for v in roots}
        for v, node in outward:
            if isinstance(node, tuple) and (chosen := self._pointers[node][states[v]]):
                states |= chosen
                formula = f"{v} = {states[v]}  ⇒  {listed(f'{u} = {label}' for u, label in chosen.items())}"
                recorder.write(
                    "backtrack",
                    f"Follow the pointers of {factor_name(node[1])}",
                    formula,
                    "factor",
                    focus=(v, node, *chosen),
                    pointers=self._pointers[node],
                )
        return self._explanation(states, marginals, SearchInfo(True, True, 2, True))

    def _send(self, sender: Any, receiver: Any, phase: str) -> None:
        tables = self._incoming(sender, receiver)
        message, product = self._message(sender, receiver)
        others = [v for v in product.variables if v not in message.factor.variables]
        pointers = {}
        if self._maximising and isinstance(sender, tuple) and phase == "Inward":
            pointers = {s: _best(product.restrict({receiver: s})) for s in product.states[receiver]}
            self._pointers[sender] = pointers
        over = f"{'max' if self._maximising else 'Σ'}_{{{listed(others)}}} " * bool(others)
        a, b = name_of(sender), name_of(receiver)
        self._messages[sender, receiver] = message
        self._recorder.write(
            "message",
            f"{phase}: {a} to {b}",
            f"{message.name} = {over}{names_of(tables)}",
            "factor",
            tables,
            [message],
            sender=sender,
            receiver=receiver,
            focus=(sender, receiver),
            pointers=pointers if others else {},
        )

    def _rounds(self, settings: LoopyBP) -> Any:
        recorder = self._recorder
        links = [(f, v) for v in self._recorder.model.variables for f in self._graph[v]]
        uniform = {v: Table("", recorder.factor([v]).normalize()) for v in recorder.model.variables}
        self._messages = {link: uniform[v] for f, v in links for link in ((f, v), (v, f))}
        # Before any message, a variable believes its own evidence.
        marginals = {
            v: recorder.distribution(recorder.findings.get(v, own).factor, self._kind) for v, own in uniform.items()
        }
        for number in range(1, settings.max_iter + 1):
            self._half_round(number, [(v, f) for f, v in links], 0.0, marginals)
            change = self._half_round(number, links, settings.damping)
            marginals = recorder.steps[-1].beliefs
            if converged := change < settings.tol:
                break
        after = f"after {counted(number, 'round')}"
        title = f"The messages settled {after}" if converged else f"Stopped early, {after}"
        formula = f"largest move = {change:.2g} {'<' if converged else '≥'} {settings.tol:g}"
        note = "The graph has loops, so the beliefs are still approximate."
        if not converged:
            warn_unconverged(f"the messages had not settled {after}; raise max_iter or damping")
            note = "The messages had not settled, so the beliefs may be far off. Raise max_iter or damping."
        recorder.write("settled" if converged else "stopped", title, formula, "factor", beliefs=marginals, note=note)
        if self._maximising:
            states = {v: max(belief, key=belief.__getitem__) for v, belief in marginals.items()}
            return self._explanation(states, marginals, SearchInfo(False, converged, number, True))
        if recorder.target is not None:
            return recorder.conclude(self._beliefs[recorder.target], "factor")
        note = "Z_{Bethe} is the product of the totals of the nodes' beliefs, over that of the edges'."
        return recorder.conclude(Table("Z_{Bethe}", Factor([], log_table=self._bethe(links))), "factor", note)

    def _marginals(self) -> dict[Label, Distribution]:
        recorder = self._recorder
        return {v: recorder.distribution(self._belief(v).factor, self._kind) for v in recorder.model.variables}

    def _half_round(self, number: int, links: list[tuple[Any, Any]], damping: float, standing: Any = None) -> float:
        """Sends a message along each link, and returns the largest move. Only those from factors change the beliefs."""
        recorder, previous, change = self._recorder, {}, 0.0
        for link in links:
            name, new = self._message(*link)[0]
            new = recorder.normalised(new)
            old = previous[name] = self._messages[link].factor
            if damping:
                new = recorder.factor(new.variables, (new.table + damping * (old.table - new.table)) * (new.table > 0))
            self._messages[link] = Table(name, new)
            change = max(change, moved_by(old, new))
        way, formula = "variables to factors", "μ_{x→f} ∝ e(x) · Π_{g ≠ f} μ_{g→x}"
        note = "x is a variable, and f and g are its factors."
        if standing is None:
            way, note = "factors to variables", "f is a factor of x, and of others y."
            formula = f"μ_{{f→x}} ∝ {'max' if self._maximising else 'Σ'}_{{y}} f(x, y) · Π_{{y}} μ_{{y→f}}"
            formula += f", mixed with {damping:g} of the old" * bool(damping)
        recorder.write(
            "round" if standing is None else "half-round",
            f"Round {number}: {way}",
            formula,
            "factor",
            (),
            [self._messages[link] for link in links],
            beliefs=standing or self._marginals(),
            note=f"{note} Messages moved by up to {change:.2g}.",
            focus=tuple(dict.fromkeys(sender for sender, _ in links)),
            previous=previous,
            links=tuple(links),
        )
        return change

    def _bethe(self, links: list[tuple[Any, Label]]) -> float:
        """The totals of every node's belief, over those of every link's."""

        def log_total(tables: list[Table], over: list[Label]) -> float:
            return float(self._recorder.marginal(self._recorder.product(tables, over), []).log_table)

        nodes = sum(log_total(self._incoming(n), [n] * (not isinstance(n, tuple))) for n in self._graph)
        if nodes == -math.inf:
            return nodes
        return nodes - sum(log_total([self._messages[f, v], self._messages[v, f]], []) for f, v in links)

    def _explanation(self, states: dict[Label, Label], marginals: dict[Label, Any], info: SearchInfo) -> Any:
        recorder, model = self._recorder, self._recorder.model
        factors = [table.factor for table in (*recorder.factors, *recorder.findings.values())]
        score = sum(float(f.restrict({v: states[v] for v in f.variables}).log_table) for f in factors)
        if score == -math.inf:
            raise TooExpensive("max-product found no assignment of positive weight; use infer(...).most_probable()")
        weight = Table("weight", Factor([], log_table=score))
        formula = listed(f"{v} = {states[v]}" for v in model.variables)
        title = "The most probable explanation" if info.exact else "The states with the highest beliefs"
        recorder.write("result", title, formula, "factor", (), [weight], focus=model.variables)
        positions = np.array([model.states[v].index(states[v]) for v in model.variables], np.int64)
        bound = score if info.exact else math.inf
        best = Assignment(model.data, None, Best(score, positions, bound, info.exact, info.converged, info.iterations))
        if (target := recorder.target) is None:
            return best
        belief, found = self._beliefs[target], {target: marginals[target]}
        answer = Table(f"max-marginal({target})", belief.factor.normalize())
        formula = f"{answer.name} {'=' if info.exact else '≈'} {belief.name} / Σ_{{{target}}} {belief.name}"
        recorder.write("result", "Normalise", formula, "factor", [belief], [answer], focus=(target,), beliefs=found)
        return marginals[target]
