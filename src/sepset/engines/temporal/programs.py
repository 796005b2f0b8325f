"""A step as a program of the exact engine.

Each group of factors has a tree whose last step is with the message from the future. So the forward pass leaves the
next message just below that step, and the reverse pass gives every posterior, and the message for the step before.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.cpu.interpreter import ENTRIES, KIND, PARENT, Instructions, Kind
from sepset.engines.exact.cpu.lowering import lay_out, lower
from sepset.engines.exact.cpu.traceback import NO_RANKS, back_pointers
from sepset.engines.exact.cpu.work_queue import QUEUE_SIZE
from sepset.engines.exact.cpu.workspace import Workspace
from sepset.engines.exact.program.program import Program
from sepset.engines.temporal import kernels
from sepset.engines.temporal.interface import Factor, Source, Step
from sepset.engines.temporal.kernels import Inputs, Leaves, Machine, Messages, Mode, Outputs, Sink, Traceback, sweep
from sepset.errors import TooExpensive
from sepset.model.arrays import Ints, ranges, starts
from sepset.model.packed import Hypergraph
from sepset.planning.search import COST_PER_SECOND, Strategy, search
from sepset.planning.tree import arrange, rooted_at
from sepset.runtime.jit import specialised
from sepset.runtime.progress import report
from sepset.runtime.semiring import LOGS, MAXIMA, WEIGHTS, Semiring

# The effort is fixed, and not set by the length, so that ties are broken alike whatever was asked before.
_REUSED = Strategy(share=100.0, longest=0.2 * COST_PER_SECOND)
_MOST_ENTRIES = 2**31
_COST_AT_ONCE = 0.1 * COST_PER_SECOND  # so that Ctrl-C is seen soon
_FIRST_LOGS = 4  # rows that run on logarithms, before weights are tried again
_UNIT = Factor(Source.UNIT, 0, ())


class Wanted(NamedTuple):
    """What a program observes and reads off. In a row of its output, the targets' states lie end to end."""

    findings: frozenset[int]  # the variables that may be observed
    targets: tuple[int, ...] = ()
    locals_at: int | None = None  # where the posteriors of the rows' likelihoods go, if they are wanted
    counting: bool = False
    backward: bool = False
    maximising: bool = False  # Each target then has one entry, for its best state.


@lru_cache(maxsize=1024)
def tree_of(cards: tuple[int, ...], scopes: tuple[tuple[int, ...], ...], reused: bool) -> tuple[Ints, Ints]:
    """The children in a tree that is rooted at the last leaf."""
    graph = _graph(cards, scopes)
    if (tree := search(graph, _REUSED if reused else Strategy())) is None:
        raise too_wide(2.0**90)
    tree = rooted_at(graph, tree, len(scopes) - 1)
    return tree.left[len(scopes) :], tree.right[len(scopes) :]


def _graph(cards: Sequence[int], scopes: Sequence[Sequence[int]]) -> Hypergraph:
    variables = np.array([v for scope in scopes for v in scope], np.int64)
    return Hypergraph(np.array(cards, np.int64), starts([*map(len, scopes)]), variables)


def too_wide(entries: float, memory: str = "") -> TooExpensive:
    return TooExpensive(
        f"the interface between steps is too wide for exact inference: it needs a table of {min(entries, 1e300):.3g}"
        f" entries{memory}. LoopyBP gives an approximate answer"
    )


class StepProgram:
    """A step, either `closing` its sequence or passing a message on. Threads may share it."""

    def __init__(self, step: Step, wanted: Wanted, closing: bool, reused: bool) -> None:
        self._step, self._wanted, self._idle = step, wanted, list[Machine]()
        self._sweeps = dict[Semiring, Callable[..., int]]()
        sizes = [1 if wanted.maximising else step.cards.item(v) for v in wanted.targets]
        self._target_at = dict(zip(wanted.targets, starts(sizes).tolist()))
        groups = self._with_findings([list(step.factors)] if closing else [list(group) for group in step.groups])
        ends = [_UNIT] if closing else step.futures()
        # A lone table is summed only in a step with another.
        groups = [[*group, *[_UNIT] * (2 - len(group)), end] for group, end in zip(groups, ends)]
        factors = [factor for group in groups for factor in group]
        # The leaves that are read come last.
        order = sorted(range(len(factors)), key=lambda i: self._sink(factors[i])[0] != Sink.NONE)
        self._factors, n_outputs = [factors[i] for i in order], sum(self._sink(f)[0] != Sink.NONE for f in factors)

        # Each group has variables of its own, since they meet only in the next step.
        self._members, scopes, children = list[tuple[int, int]](), list[list[int]](), []
        place, roots, n_nodes = np.argsort(order), [], len(factors)
        for group in groups:
            ids = dict[tuple[int, int], int]()
            own = tuple(tuple(ids.setdefault(member, len(ids)) for member in step.hidden(f)) for f in group)
            left, right = tree_of(tuple(step.cards.item(v) for v, _ in ids), own, reused)
            nodes = np.append(place[len(scopes) : len(scopes) + len(own)], n_nodes + np.arange(len(left)))
            children.append(nodes[[left, right]])
            scopes += [[len(self._members) + v for v in scope] for scope in own]
            self._members += ids
            n_nodes += len(left)
            roots.append(n_nodes - 1)
        joined = [roots[0], *range(n_nodes, n_nodes + len(roots) - 2)][: len(roots) - 1]
        left, right = np.hstack([np.full((2, len(factors)), -1), *children, np.array([joined, roots[1:]], np.int64)])
        graph = _graph([step.cards.item(v) for v, _ in self._members], [scopes[i] for i in order])
        tree = arrange(graph, left, right)
        if tree.sizes.max() > _MOST_ENTRIES:
            raise too_wide(tree.sizes.max())

        read = starts(tree.sizes[len(factors) - n_outputs : len(factors)].astype(np.int64))
        self.layout = lay_out(
            Program.maximising(tree, read[:-1], summing_first=False)
            if wanted.maximising
            else Program.summing(tree, read[:-1], read.item(-1), keep=True)
        )
        # Helper threads and BLAS would need a return to Python within each step.
        self.layout.nodes[:, KIND] = np.minimum(self.layout.nodes[:, KIND], Kind.DENSE.value)
        self.cost, self.peak_bytes = (
            self.layout.cost,
            8 * self.layout.extent + 24 * int(tree.sizes[: len(factors)].sum()),
        )

    def _with_findings(self, groups: list[list[Factor]]) -> list[list[Factor]]:
        step, wanted = self._step, self._wanted
        homes = {member: group for group in groups for factor in group for member in step.hidden(factor)}
        for v in sorted(step.pattern.active.intersection([*wanted.findings, *wanted.targets])):
            if v in self._target_at or not step.is_known((v, 0)):
                homes.get((v, 0), groups[0]).append(Factor(Source.FINDING, v, ((v, 0),)))
        return groups

    def _sink(self, factor: Factor) -> tuple[Sink, int]:
        wanted, (source, at, _) = self._wanted, factor
        if source == Source.FINDING and at in self._target_at:
            return Sink.ROW, self._target_at[at]
        if source == Source.ROW and wanted.locals_at is not None:
            return Sink.ROW, wanted.locals_at + at
        if source == Source.TABLE and wanted.counting:
            return Sink.COUNTS, at
        return (Sink.PAST, at) if source == Source.PAST and wanted.backward else (Sink.NONE, 0)

    @cached_property
    def _leaves(self) -> Leaves:
        step, tree, nodes = self._step, self.layout.tree, self.layout.nodes
        table, axes, places = np.zeros((tree.n_leaves, kernels.LEAF_WIDTH), np.int64), list[tuple[int, ...]](), []
        for leaf, factor in enumerate(self._factors):
            strides, stride, first = {}, 1, len(axes)
            for member in reversed(factor.scope):
                strides[member], stride = stride, stride * step.cards.item(member[0])
            axes += [(*member, strides[member]) for member in factor.scope if step.is_known(member)]
            offsets = np.zeros(1, np.int64)
            for member in (self._members[v] for v in tree.scopes.scope(leaf)):
                offsets = np.add.outer(offsets, strides[member] * np.arange(step.cards.item(member[0]))).ravel()
            places.append(offsets)
            finding = factor.source == Source.FINDING
            varies = (
                factor.at in self._wanted.findings if finding else factor.source != Source.TABLE or len(axes) > first
            )
            above = nodes[leaf, PARENT]
            sibling = tree.left[above] + tree.right[above] - leaf
            table[leaf] = factor.source, factor.at, *self._sink(factor), first, len(axes), varies, sibling
        return Leaves(table, np.concatenate(places), np.array(axes, np.int64).reshape(-1, 3))

    @cached_property
    def _code(self) -> Instructions:
        code, n_leaves = lower(self.layout), self.layout.tree.n_leaves
        sizes = self.layout.nodes[n_leaves - len(code.result_at) : n_leaves, ENTRIES]
        return code._replace(places=ranges(0 * sizes, sizes))

    def _machine(self) -> Machine:
        """It has no findings, which tells the interpreter that its leaves are filled already."""
        registers = Workspace(self.layout, self._code, WEIGHTS).registers._replace(findings=np.empty(0, np.int32))
        queue, read = np.zeros(QUEUE_SIZE, np.int64), len(self._code.places)
        return Machine(self._code, registers, queue, self._leaves, np.empty(read), read > 0)

    def run(self, inputs: Inputs, messages: Messages, outputs: Outputs, rows: Ints, mode: Mode) -> None:
        """Runs these rows in turn, on weights wherever they will do."""
        try:
            machine = self._idle.pop()
        except IndexError:
            machine = self._machine()
        best, semiring = None, WEIGHTS
        if self._wanted.maximising:
            program, entries = self.layout.program, np.empty(len(self._code.result_at), np.int32)
            best, semiring = Traceback(program.tree, back_pointers(program.reductions), NO_RANKS, entries), MAXIMA

        def attempt(first: int, count: int, semiring: Semiring) -> int:
            arguments = machine, inputs, messages, outputs, rows[first : first + count], mode.value, best, semiring
            if self._sweeps.get(semiring, sweep) is sweep:
                self._sweeps[semiring] = specialised(sweep, *arguments)
            return self._sweeps[semiring](*arguments)

        done, at_once, on_logs = 0, max(1, int(_COST_AT_ONCE / self.cost)), _FIRST_LOGS
        while done < len(rows):
            done += (count := attempt(done, at_once, semiring))
            if count < at_once and done < len(rows):
                on_logs = _FIRST_LOGS if count else 2 * on_logs
                done += attempt(done, min(on_logs, 1 + at_once // 10), LOGS)
            if done < len(rows):
                report("tracking", done / len(rows))
        self._idle.append(machine)
