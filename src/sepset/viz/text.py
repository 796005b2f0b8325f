"""Tables and traces as plain text."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from itertools import islice, product, zip_longest
from typing import TYPE_CHECKING, Any

from sepset.errors import counted

if TYPE_CHECKING:
    from sepset.model.factor import Factor
    from sepset.textbook.steps import Step, Trace

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_WIDTH, _MOST_ROWS = 100, 64
_LETTERS = {
    "ψ": "a potential, a product of tables",
    "σ": "a separator's table",
    "′": "the new value",
    "β": "a belief, a node's own table times the messages into it",
    "μ": "a message",
    "τ": "a partial result",
    "e": "the evidence",
}
_LETTER = re.compile(r"(?<!\w)([ψσβμτe])(?=[\d′]*\(|_\{)|(?<=[ψσ])(′)|(?:(?<=^P\()|(?<=\| ))(e)(?=\) [=≈])")


def printable(value: Any) -> str:
    """With control characters spelt out, so that they can neither drive a terminal nor break XML."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(value))


def aligned(rows: Iterable[Sequence[Any]], gap: str = "  ") -> list[str]:
    from rich.cells import cell_len

    cells = [[printable(value) for value in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells)]
    return [
        gap.join(text + " " * (width - cell_len(text)) for text, width in zip(row, widths)).rstrip() for row in cells
    ]


def count_text(count: int) -> str:
    return f"{count:,}" if count < 10**12 else weight_text(math.log(count), 2)


def weight_text(log: float, digits: int = 6) -> str:
    """Prints a weight from its logarithm, so that one beyond the range of float64 still shows."""
    if abs(log) < 700 or log == -math.inf:
        return f"{math.exp(log):.{digits}g}"
    exponent = math.floor(log / math.log(10))
    return f"{math.exp(log - exponent * math.log(10)):.{digits}g}e{exponent:+d}"


def factor_rows(factor: Factor, most: int) -> tuple[list[tuple[Any, ...]], int]:
    """The first rows, each its labels and then its weight; and how many more there are."""
    logs = factor._logs().ravel()
    rows = [(*labels, weight_text(log)) for labels, log in islice(zip(product(*factor.states.values()), logs), most)]
    return rows, len(logs) - len(rows)


def letters_in(step: Step) -> dict[str, str]:
    """The letters that a step uses, with their meanings."""
    used = {letter for text in (step.formula, step.note) for found in _LETTER.findall(text) for letter in found}
    return {letter: meaning for letter, meaning in _LETTERS.items() if letter in used}


def quantity_of(trace: Trace) -> str:
    """What the result is."""
    if trace.algorithm == "max-product" and trace.target is None:
        return "most probable explanation"
    return trace.steps[-1].outputs[0].name


def caveat_of(trace: Trace) -> str:
    remarks = [
        "A max-marginal weighs each state by the best explanation that has it. It is not the state's probability."
        * (trace.algorithm == "max-product" and trace.target is not None),
        "The graph has loops, so this is approximate." * (not trace.exact),
        "The rounds stopped early, before the messages had settled." * (not trace.converged),
    ]
    return " ".join(filter(None, remarks))


def pointer_rows(step: Step) -> list[tuple[Any, ...]]:
    """The back-pointers of a step as rows of text, under a heading."""
    best = [(state, *chosen.values()) for state, chosen in step.pointers.items()]
    return [
        (
            step.receiver if step.receiver is not None else step.focus[0],
            *(f"best {v}" for v in next(iter(step.pointers.values()))),
        ),
        *best,
    ]


def _side_by_side(blocks: list[list[str]]) -> list[str]:
    from rich.cells import cell_len

    lines: list[str] = []
    while blocks:
        count, width = 0, 0
        while count < len(blocks) and (not count or width + max(map(cell_len, blocks[count])) <= _WIDTH):
            count, width = count + 1, width + max(map(cell_len, blocks[count])) + 5
        lines += [
            "",
            *(f"    {line}".rstrip() for line in aligned(zip_longest(*blocks[:count], fillvalue=""), " " * 5)),
        ]
        blocks = blocks[count:]
    return lines


def trace_text(trace: Trace) -> str:
    lines, defined = [], set[str]()
    for number, step in enumerate(trace.steps, 1):
        lines += [
            f"{number}. {printable(step.title)}",
            *(f"    {printable(line)}" for line in step.formula.split("\n")),
        ]
        used = letters_in(step)
        letters = "; ".join(f"{letter}: {own}" for letter, own in used.items() if letter not in defined)
        defined.update(used)
        lines += [f"    {printable(text)}" for text in (letters, step.note, operations_text(step)) if text]
        blocks = []
        for name, factor in (*step.inputs, *step.outputs):
            rows, more = factor_rows(factor, _MOST_ROWS)
            heading = [(*factor.variables, "")] * bool(factor.variables)
            blocks.append([printable(name), *aligned(heading + rows), *[f"... {more:,} more rows"] * bool(more)])
        if step.pointers:
            blocks.append(["back-pointers", *aligned(pointer_rows(step))])
        beliefs = step.beliefs.values() if step.kind not in ("result", "half-round") else ()
        lines += [*_side_by_side(blocks), *[""] * bool(beliefs), *(f"    {printable(own)}" for own in beliefs), ""]
    lines += filter(None, [caveat_of(trace)])
    total = trace.multiplications + trace.additions
    summary = f"{operations_text(trace) or 'No arithmetic'}: {total:,} operations"
    return "\n".join([*lines, f"{summary}, against {count_text(trace.enumeration_operations)} by enumeration"])


def operations_text(work: Step | Trace) -> str:
    counts = (work.multiplications, "multiplication"), (work.additions, "addition")
    return " and ".join(counted(count, word) for count, word in counts if count)
