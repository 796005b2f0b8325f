"""The model, evidence and result files of the UAI inference competitions."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from sepset.formats.source import Source
from sepset.formats.spelling import numbers, weights
from sepset.formats.words import Words
from sepset.model.arrays import Floats, starts
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet, network_of
from sepset.model.dag import BadNode
from sepset.model.factorgraph import numbered_graph
from sepset.model.labels import Labels, numbered
from sepset.model.nodes.cpt import NEGATIVE_ROUNDING
from sepset.model.packed import LINEAR, Hypergraph, Packed

# States that a file may declare beyond its own length. Only a variable in no factor needs any.
MAX_IMPLIED_STATES = 1_000_000


def read(source: Source) -> Model:
    words = Words(source)
    kind = words.words[0].upper() if words.left else ""
    if kind not in ("MARKOV", "BAYES"):
        raise words.unexpected("MARKOV or BAYES")
    words.at += 1
    n = words.integer("the number of variables")
    cards = [words.integer("a variable's number of states", 1) for _ in range(n)]
    check_states(words, sum(cards))
    scopes = [_scope(words, n) for _ in range(words.integer("the number of factors"))]
    first, counts = words.at, []
    for index, scope in enumerate(scopes):
        size = math.prod([cards[v] for v in scope])
        counts.append(words.at - first)
        if words.integer("the size of a table") != size:
            needed = f"{size:,}" if size < 10**18 else "over 10^18"
            message = f"factor {index} over {scope} needs {needed} entries, not {words.words[words.at - 1]}"
            raise words.error(message, words.at - 1)
        if size > words.left:
            raise words.error(f"the file ends inside the table of factor {index}", len(words.words))
        words.at += size
    values = np.delete(words.weights(first, NEGATIVE_ROUNDING * (kind == "BAYES")), counts)
    words.finish()
    variables = np.array([v for scope in scopes for v in scope], np.int64)
    graph = Hypergraph(np.array(cards, np.int64), starts([len(scope) for scope in scopes]), variables)
    at = np.array(counts, np.int64) - np.arange(len(counts))
    packed = Packed(graph, np.full(len(scopes), LINEAR), at, values)
    return (kind == "BAYES" and _as_network(packed, scopes)) or numbered_graph(packed)


def check_states(words: Words, count: int) -> None:
    if count > MAX_IMPLIED_STATES + len(words.words):
        message = f"the file declares {count:,} states, and the limit is {MAX_IMPLIED_STATES:,} more than its words"
        raise words.error(message, words.at - 1)


def _scope(words: Words, n: int) -> list[int]:
    count = words.integer("the number of variables in a factor", 0, n)
    scope = [words.integer("a variable's number", 0, n - 1) for _ in range(count)]
    if len(set(scope)) < count:
        raise words.error(f"the factor over {scope} lists a variable twice", words.at - 1)
    return scope


def _as_network(packed: Packed, scopes: list[list[int]]) -> BayesNet | None:
    """None for the many BAYES files, such as pedigrees, whose tables are not one CPT for each variable."""
    cards = packed.graph.cards.tolist()
    if sorted(scope[-1] if scope else -1 for scope in scopes) != list(range(len(cards))):
        return None
    factors = sorted(range(len(cards)), key=lambda factor: scopes[factor][-1])
    names, states = Labels(tuple(range(len(cards)))), list(map(numbered, cards))
    try:
        return network_of(names, states, [scopes[f] for f in factors], list(map(packed.table, factors)), {})
    except BadNode:
        return None


def write(model: Model) -> Iterator[str]:
    cards = model.data.cards.tolist()
    factors = list(weights(model, "uai"))
    yield f"{'BAYES' if model.data.directed else 'MARKOV'}\n{len(cards)}\n{' '.join(map(str, cards))}\n{len(factors)}\n"
    yield from (" ".join(map(str, [len(scope), *scope])) + "\n" for scope, _ in factors)
    yield from (f"\n{len(table)}\n{numbers(table)}\n" for _, table in factors)


def read_evidence(source: Source) -> dict[int, int]:
    """`k variable state ...`. The older layout begins with a count of samples, so its length is even."""
    words = Words(source)
    if not words.left:
        return {}
    if words.left % 2 == 0 and words.words[0] == "1":
        words.at += 1
    count = words.integer("the number of observed variables")
    if words.left != 2 * count:
        raise words.error(
            f"{count} findings need {2 * count} numbers, but {words.left} follow;"
            " an evidence file must hold exactly one sample",
            words.at - 1,
        )
    evidence: dict[int, int] = {}
    for _ in range(count):
        variable, state = words.integer("a variable's number"), words.integer("a state's number")
        if evidence.setdefault(variable, state) != state:
            raise words.error(f"variable {variable} is observed in two states", words.at - 1)
    return evidence


def read_query(source: Source) -> list[int]:
    """Reads a query file, which holds a count and then that many variables."""
    words = Words(source)
    variables = [words.integer("a variable's number") for _ in range(words.integer("the number of variables"))]
    words.finish()
    return variables


def explanation_result(states: Iterable[int], asked: list[int] | None) -> str:
    """The text of an MPE result, or of an MMAP result if some variables were asked about."""
    cells = list(map(str, states)) if asked is None else [f"{v} {state}" for v, state in zip(asked, states)]
    return f"{'MPE' if asked is None else 'MMAP'}\n{' '.join([str(len(cells)), *cells])}\n"


def probability_result(log_z: float) -> str:
    """The competition's PR, which is a logarithm to base 10."""
    return f"PR\n{log_z / math.log(10)!r}\n"


def marginals_result(marginals: Iterable[Floats]) -> str:
    rows = [" ".join(map(repr, [len(row), *row.tolist()])) for row in marginals]
    return f"MAR\n{' '.join([str(len(rows)), *rows])}\n"
