"""Hugin's NET language, as Hugin, SamIam, UnBBayes, bnlearn and pyAgrum write it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice, pairwise

from sepset.errors import InputError
from sepset.formats.blocks import Block, Syntax, keyword
from sepset.formats.network import NetworkBuilder
from sepset.formats.numbers import parse_numbers
from sepset.formats.source import Source, excerpt
from sepset.formats.spelling import IDENTIFIER, as_network, numbers, spell
from sepset.model.arrays import Floats
from sepset.model.base import Model

# Text may span lines and escape a quote, but a Windows path may also end in a backslash.
_SYNTAX = Syntax(r'"(?:[^"\\]++|\\\\|\\"(?!;[ \t]*\n)|\\)*+"')
_EXPECTED = "a 'net', 'node' or 'potential' block"
_UNSUPPORTED = ("continuous", "decision", "utility", "temporal", "function", "instance")


def read(source: Source) -> Model:
    source.drop_comments(_SYNTAX.string, "%")
    builder, potentials = NetworkBuilder(source), []
    for block in _SYNTAX.blocks(source, _EXPECTED, outer="class"):
        if block.kind == "discrete":
            kind = keyword(block.heading)
            block = block._replace(kind=kind, heading=block.heading[len(kind) :].strip())
        if block.kind == "node":
            builder.declare(block.name(source), _states(source, block), block.at)
        elif block.kind == "potential":
            potentials.append(block)
        elif block.kind in _UNSUPPORTED:
            name = [word for word in _SYNTAX.words(block.heading.replace(":", " ")) if word != "node"][:1]
            raise source.unsupported(block.at, block.kind, "".join(name))
        elif block.kind != "net":
            raise source.error(
                block.at, f"expected {_EXPECTED}, found {excerpt(source.text[block.at : block.body_at])}"
            )
    tables: dict[str, Floats] = {}  # Large networks repeat their tables.
    for block in potentials:
        child, _, parents = block.heading.removeprefix("(").removesuffix(")").partition("|")
        if len(names := _SYNTAX.words(child)) != 1:
            raise source.error(block.at, f"expected 'potential (child | parents)', found {excerpt(block.heading)}")
        family = builder.family(names[0], _SYNTAX.words(parents), block.at)
        if block.body not in tables:
            tables[block.body] = _data(source, block, names[0])
        builder.define(names[0], tables[block.body], partial(_row_position, block, len(family[-1])))
    return builder.build()


def _attributes(block: Block) -> dict[str, tuple[int, str]]:
    """Each attribute's statement and value."""
    pairs = (statement.partition("=") for statement in block.statements())
    return {name.strip().lower(): (index, value.strip()) for index, (name, _, value) in enumerate(pairs)}


def _states(source: Source, block: Block) -> list[str]:
    attributes = _attributes(block)

    def listed(name: str) -> list[str]:
        index, value = attributes.get(name, (0, "()"))
        if value[:1] != "(" or value[-1:] != ")":
            raise source.error(block.position(index), f"expected '{name} = (...);', found {excerpt(value)}")
        return [word.replace("\\\\", "\\") for word in _SYNTAX.words(value[1:-1])]

    labels = listed("states")
    if any(labels) or not (values := listed("state_values")):
        return labels
    # A numeric node may leave its labels empty.
    interval = "interval" in attributes.get("subtype", (0, ""))[1].lower()
    return [f"{low} - {high}" for low, high in pairwise(values)] if interval else values


def _data(source: Source, block: Block, name: str) -> Floats:
    attributes = _attributes(block)
    if len(re.findall(r"(?i)(?:^|;)\s*data\s*=", block.body) if block.body.count("=") > 1 else ()) > 1:
        raise source.error(block.at, f"the table of {name!r} is given twice")
    if "data" not in attributes:
        advice = "; have Hugin generate it from its expressions" if "model_data" in attributes else ""
        raise source.error(block.at, f"the potential of {name!r} has no 'data' table{advice}")
    index, value = attributes["data"]
    try:
        return parse_numbers(value.replace("(", " ").replace(")", " "))
    except InputError as error:
        raise source.error(block.position(index), f"in the table of {name!r}, {error}") from None


def _row_position(block: Block, width: int, row: int) -> int:
    index, _ = _attributes(block)["data"]
    name, _, value = block.statements()[index].lstrip().partition("=")
    number = next(islice(re.finditer(r"[^\s(),]+", value), row * width, None))
    return block.position(index) + len(name) + 1 + number.start()


def write(model: Model) -> Iterator[str]:
    net = as_network(model, "net")
    spelt = spell(model, "net", IDENTIFIER, r'[^"\\\n\r\x00\ud800-\udfff]+')
    yield "net\n{\n}\n"
    for name, states in zip(*spelt):
        listed = " ".join(f'"{state}"' for state in states)
        yield f"node {name}\n{{\n  states = ( {listed} );\n}}\n"
    for v, name in enumerate(spelt.names):
        parents = net.data.parents(v)
        rows = [f"({numbers(row)})" for row in net.data.rows(v)]
        for count in (len(spelt.states[parent]) for parent in reversed(parents)):
            rows = ["(" + "\n    ".join(rows[i : i + count]) + ")" for i in range(0, len(rows), count)]
        given = " | " + " ".join(spelt.names[parent] for parent in parents) if parents else ""
        yield f"potential ( {name}{given} )\n{{\n  data = {rows[0]};\n}}\n"
