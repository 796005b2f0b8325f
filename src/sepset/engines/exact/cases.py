"""Scoring a table of cases: with one program for all rows, or where that is too wide, a row at a time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from sepset.engines.exact.batch import Batch, Codes, batch_layout, gathered_last
from sepset.engines.exact.engine import MOST_BATCHES, Engine, Options, with_entry
from sepset.engines.exact.limits import too_many_rows
from sepset.engines.exact.program import Layout
from sepset.engines.exact.simplify import simplify
from sepset.errors import TooExpensive
from sepset.model.arrays import Flags, Floats, Ints
from sepset.model.evidence import Evidence
from sepset.planning.search import COST_PER_SECOND, first_order, search
from sepset.planning.tree import rooted_at
from sepset.runtime.progress import report
from sepset.runtime.threads import each

_GATHER_COST = 30  # of a gathered leaf, as entries of a clique
_CHEAP_ROW = 3e6  # No row planned by itself costs much less.
_SHARE_COST = 2e7  # of the rows that a thread takes at once
_MOST_SHARE = 4000  # rows' worth of planning


class Cases(NamedTuple):
    variables: Ints  # of each column
    codes: Codes

    def evidence(self, row: int) -> Evidence:
        seen = self.codes[:, row] >= 0
        return Evidence(dict(zip(self.variables[seen].tolist(), self.codes[seen, row].tolist())), {})

    def twins(self) -> Iterator[int]:
        """For each row, the first that equals it."""
        first: dict[bytes, int] = {}
        return (first.setdefault(cells.tobytes(), row) for row, cells in enumerate(self.codes.T))


def score_cases(engine: Engine, cases: Cases, targets: list[int], options: Options) -> Floats:
    """(target states + 1, rows): each target's posterior, and last log Z. No target may have a column."""
    n_rows = cases.codes.shape[1]
    answers = np.empty((int(engine.poser.cards[targets].sum()) + 1, n_rows))
    if not n_rows:
        return answers
    sometimes, always = cases.codes.max(axis=1) >= 0, cases.codes.min(axis=1) >= 0
    scale = 4 ** math.ceil(math.log(n_rows, 4))
    pattern = cases.variables.tobytes(), sometimes.tobytes(), always.tobytes()
    key = pattern, tuple(targets), scale, options.limits.memory, options.strategy.heuristic, options.effort
    plans = engine.batches if options.strategy.stages is None else {}
    batch = plans[key] if key in plans else _plan(engine, cases, sometimes, always, targets, scale, options)
    if options.strategy.stages is None:
        engine.batches = with_entry(plans, key, batch, MOST_BATCHES)
    if batch is None:
        return score_singly(
            partial(engine.marginals, asked=targets, options=options), cases, engine.poser.first_state, targets
        )

    share_rows(lambda first, end: batch.score(cases.codes, first, end, answers), n_rows, batch.layout, options)
    return answers


def share_rows(work: Callable[[int, int], None], n_rows: int, layout: Layout, options: Options) -> None:
    """Calls `work(first, end)` for stretches of rows, on as many threads as there is memory for."""
    if (seconds := layout.cost * n_rows / layout.rows / COST_PER_SECOND) > options.limits.seconds:
        raise too_many_rows(n_rows, seconds, options.limits)
    share = layout.rows * math.ceil(_SHARE_COST / layout.cost)

    def stretch(first: int) -> None:
        work(first, min(first + share, n_rows))
        report("scoring", first / n_rows)

    each(stretch, range(0, n_rows, share), min(options.strategy.threads, options.limits.memory // layout.peak_bytes))


def _plan(
    engine: Engine, cases: Cases, sometimes: Flags, always: Flags, targets: list[int], n_rows: int, options: Options
) -> Batch | None:
    """The cheaper of two batches: with the full columns gathered, or as probes. None if single rows are better."""
    poser, memory = engine.poser, options.limits.memory
    strategy = options.strategy._replace(share=0.0 if options.effort == "quick" else min(0.05 * n_rows, _MOST_SHARE))
    choices = []
    for fixed in (always, np.zeros_like(always))[: 1 + always.any()]:
        columns, gathered = np.flatnonzero(sometimes & ~fixed), np.flatnonzero(fixed)
        evidence = Evidence(dict.fromkeys(cases.variables[gathered].tolist(), 0), {})
        posed = poser.pose(evidence, np.append(cases.variables[columns], targets).astype(np.int64))
        engine.entries_of(posed, options)
        posed, n_gathered = gathered_last(posed, cases.variables[gathered])
        problem = posed if n_gathered else simplify(posed, merge=strategy.stages is None)
        if problem is not None and n_gathered + problem.n_probes:
            first = first_order(problem.graph, strategy)
            choices.append((first.entries + _GATHER_COST * n_gathered, problem, first, n_gathered, columns, gathered))
    if not choices:
        return None
    _, problem, first, n_gathered, columns, gathered = min(choices, key=lambda choice: choice[0])
    tree = search(problem.graph, strategy, first) if first.entries < 100 * memory else None
    if tree is None or 64 * tree.sizes.max() > min(memory, 2**33):
        return None
    if len(targets) == 1:
        tree = rooted_at(problem.graph, tree, tree.n_leaves - 1)
    layout = batch_layout(problem, tree, n_gathered, len(targets), memory, strategy.share * tree.cost)
    row_cost = layout.cost / min(layout.rows, n_rows)
    if layout.peak_bytes > memory or (
        row_cost > _CHEAP_ROW and row_cost > _single_cost(engine, cases, targets, options)
    ):
        return None
    columns = np.append(columns, [-1] * len(targets)).astype(np.int64)
    fixed_columns = dict(zip(cases.variables[gathered].tolist(), gathered.tolist()))
    return Batch(problem, layout, n_gathered, columns, fixed_columns, poser.cards[targets])


def _single_cost(engine: Engine, cases: Cases, targets: list[int], options: Options) -> float:
    asked = np.array(targets, np.int64)
    try:
        return engine.plan(engine.poser.pose(cases.evidence(0), asked), asked, options)[1]
    except TooExpensive:
        return math.inf


def score_singly(
    answer: Callable[[Evidence], tuple[Floats, float]], cases: Cases, first: Ints, targets: list[int]
) -> Floats:
    """As `score_cases`, by a function that gives marginals and log Z. Equal rows are done once."""
    places = [place for v in targets for place in range(first[v], first[v + 1])]
    answers = np.zeros((len(places) + 1, cases.codes.shape[1]))
    for row, twin in enumerate(cases.twins()):
        if twin < row:
            answers[:, row] = answers[:, twin]
        else:
            marginals, answers[-1, row] = answer(cases.evidence(row))
            answers[:-1, row] = 0 if answers[-1, row] == -math.inf else marginals[places]
            report("scoring", row / answers.shape[1])
    return answers
