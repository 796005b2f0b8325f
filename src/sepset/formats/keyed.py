"""What BIF and DSC share: blocks that declare variables, and tables whose rows are keyed by the parents."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sepset.errors import InputError
from sepset.formats.blocks import Block, Syntax, keyword
from sepset.formats.network import NetworkBuilder, table_size
from sepset.formats.numbers import child_slowest, parse_numbers, parse_rows
from sepset.formats.properties import understood
from sepset.formats.source import Source, excerpt
from sepset.formats.spelling import Annotated, Spelt, numbers
from sepset.model.arrays import Floats
from sepset.model.bayesnet import BayesNet
from sepset.model.labels import Labels
from sepset.model.nodes.cpt import BadRow, order_rows

# A backslash escapes a quote, unless that would leave the text open, as in a Windows path that ends in one.
_STRING = r'(?>"(?:[^"\\\n]++|\\.)*+"(?=\s*+(?:[,;|(){}"=]|\Z))|"[^"\n]*+")'
SYNTAX = Syntax(_STRING)
# A property runs to its semicolon, and what looks like a comment in it is its own text.
_PROPERTY = rf'(?<![^\s;{{])(?i:property)\s(?:{_STRING}|[^;{{}}"\n]){{0,2000}}+;'
_SWALLOWED = re.compile(r"(?im)^\s*(?:\(.*\)[\s:=]*|(?:table|default)\s+)[\d.]")
_TYPE = re.compile(
    r"type\s*+[:=]?\s*+discrete\s*+\[\s*+(\d{1,9})\s*+\]\s*+(?:=|choice\s++of)?\s*+\{(.*)\}", re.IGNORECASE | re.DOTALL
)
_BARE = re.compile(r'(?:[^\s,;|(){}\[\]"/]|/(?![/*]))+')
_ROW = re.compile(r"\s*+\(([^)]*+)\)[ :=]*+([^;]*+);")


class Dialect(NamedTuple):
    variable: str  # the keyword of a declaration
    others: tuple[str, ...]  # of blocks that say nothing about the distribution
    by_position: bool  # Rows are keyed `(0, 1) :` and not by label, and any attribute may stand in a declaration.


def drop_comments(source: Source) -> None:
    source.drop_comments(f"{_PROPERTY}|{_STRING}", "//", "/*")


def read_network(source: Source, dialect: Dialect, start: int = 0) -> BayesNet:
    expected = f"a 'network', {dialect.variable!r} or 'probability' block"
    builder = NetworkBuilder(source)
    blocks = list(SYNTAX.blocks(source, expected, start))
    # Large networks repeat their parts, so each distinct body is parsed once.
    states: dict[str, tuple[list[str], list[str]]] = {}
    tables: dict[Any, Floats] = {}
    for block in blocks:
        if block.kind == dialect.variable:
            name = block.name(source)
            if block.body not in states:
                states[block.body] = _states(source, block, name, dialect)
            labels, properties = states[block.body]
            builder.declare(name, labels, block.at)
            take_properties(builder, name, properties)
        elif block.kind != "probability" and block.kind not in dialect.others:
            raise source.error(block.at, f"expected {expected}, found {excerpt(source.text[block.at : block.body_at])}")
    for block in blocks:
        if block.kind == "probability":
            name, *parents = _family(builder, block)
            family = builder.family(name, parents, block.at)
            if dialect.by_position:
                family = tuple([_positions(len(each)) for each in family])
            parsed = partial(_any_table, source, block, name, parents, family)
            if (table := tables.get((block.body, family))) is None:
                table = _plain_table(block.body, family)
                table = tables[block.body, family] = parsed()[0] if table is None else table
            builder.define(name, table, partial(_row_position, block, parsed))
    if dialect.by_position:
        return builder.build()
    parts = next(([block.heading, *_properties(block)] for block in blocks if block.kind == "network"), [""])
    return builder.annotated(builder.build(), "bif", parts, worth_keeping=len(parts) > 1)


def _properties(block: Block) -> list[str]:
    """The text of each, after its keyword."""
    statements = map(str.strip, block.statements())
    return [text for statement in statements if keyword(statement) == "property" and (text := statement[8:].strip())]


def take_properties(builder: NetworkBuilder, name: str, texts: list[str]) -> None:
    """Gives the builder a variable's properties, as BIF and XMLBIF have them: `key = value`, or any other text."""
    if texts := [*filter(None, texts)]:
        pairs = [_key_and_value(text) for text in texts]
        fields = understood(dict(pairs), builder.states[builder.index[name]])
        builder.annotate(name, fields, [text for text, (key, _) in zip(texts, pairs) if key not in fields])


def _key_and_value(text: str) -> tuple[str, str]:
    key, _, value = text.strip('"').partition("=")
    return key.strip(), value.strip().strip('"')


def property_lines(annotated: Annotated) -> list[str]:
    _, properties, unparsed = annotated
    kept = [text for text in map(str, unparsed.parts) if _key_and_value(text)[0] not in properties]
    return [
        f"{key} = {text}" if key in ("position", "cost") else f'{key} = "{text}"' for key, text in properties.items()
    ] + kept


@lru_cache(maxsize=64)
def _positions(count: int) -> Labels:
    return Labels(tuple(map(str, range(count))))


def _states(source: Source, block: Block, name: str, dialect: Dialect) -> tuple[list[str], list[str]]:
    """A variable's labels, and its properties."""
    labels = None
    for index, statement in enumerate(map(str.strip, block.statements())):
        if labels is None and (found := _TYPE.fullmatch(statement)):
            labels = SYNTAX.words(found[2], int(found[1]))
            if len(labels) != int(found[1]):
                raise source.error(
                    block.position(index), f"{name!r} declares {found[1]} states but lists {len(labels)}"
                )
        elif re.match(r"(?i)type\W+continuous", statement):
            raise source.unsupported(block.position(index), "continuous", name)
        elif keyword(statement) == "type" or (
            statement and keyword(statement) != "property" and not dialect.by_position
        ):
            message = f"expected one 'type discrete [n] {{...}};' for {name!r}, found {excerpt(statement)}"
            raise source.error(block.position(index), message)
    if labels is None:
        raise source.error(block.at, f"{name!r} has no 'type discrete' line")
    return labels, [] if dialect.by_position else _properties(block)


def _family(builder: NetworkBuilder, block: Block) -> list[str]:
    """The child and its parents."""
    heading = block.heading
    inside = heading[1:-1] if heading[:1] == "(" and heading[-1:] == ")" else ""
    names = [*map(str.strip, inside.replace("|", ",").split(","))]
    if not all(map(builder.index.__contains__, names)):
        names = SYNTAX.words(inside)
    if not names:
        raise builder.source.error(block.at, f"expected 'probability (child | parents)', found {excerpt(heading)}")
    return names


def _plain_table(body: str, family: tuple[Labels, ...]) -> Floats | None:
    """A table that is nothing but its rows, spelt as most programs do, read with no loop in Python. Otherwise None."""
    with suppress(InputError, KeyError):
        if len(family) == 1:
            text, _, rest = body.strip().removeprefix("table ").partition(";")
            return None if rest else parse_rows([text], "", len(family[0].labels))
        parts = _ROW.split(body.rstrip())
        if not any(parts[::3]) and len(parts) // 3 == table_size(family[:-1]):
            rows = dict(zip(parts[1::3], parts[2::3]))
            keys: Any = product(*[states.labels for states in family[:-1]])
            return parse_rows([*map(rows.pop, map(", ".join, keys))], "", len(family[-1].labels))
    return None


def _any_table(
    source: Source, block: Block, name: str, parents: list[str], family: tuple[Labels, ...]
) -> tuple[Floats, Any]:
    """The table; and for errors, the statement of each row given, and which of those each row of the table is."""
    statements, width = block.statements(), len(family[-1].labels)
    keys, texts, places = [], [], []
    whole: dict[str, tuple[int, str]] = {}
    for index, statement in enumerate(statements):
        statement = statement.lstrip()
        if statement[:1] == "(":
            key, _, row = statement.rpartition(")")
            keys.append(key)
            texts.append(row.lstrip(" :="))
            places.append(index)
        elif (word := keyword(statement)) == "property":
            if _SWALLOWED.search(re.sub(_STRING, "", statement)):
                raise source.error(block.position(index), "this property has no semicolon, and runs into a row")
        elif statement:
            kind = word or ("" if parents else "table")  # DSC gives a root's numbers alone.
            if kind not in ("table", "default") or kind in whole:
                raise source.error(block.position(index), f"expected a row of {name!r}, found {excerpt(statement)}")
            whole[kind] = index, statement[len(word) :].lstrip(" :=")
    try:
        if "table" in whole:
            if keys:
                raise InputError(f"{name!r} has both a 'table' and rows")
            return child_slowest(parse_numbers(whole["table"][1]), width), ([whole["table"][0]], None)
        default = len(texts) if "default" in whole else None
        if default is not None:
            places.append(whole["default"][0])
            texts.append(whole["default"][1])
        rows = parse_rows(texts, name, width)
        labels = [tuple(SYNTAX.words(key[1:], len(parents))) for key in keys]
        order = order_rows(name, parents, family[:-1], labels, default)
    except InputError as error:
        at = block.position(places[error.row]) if isinstance(error, BadRow) else block.at
        raise source.error(at, error) from None
    return rows[order], (places, order)


def _row_position(block: Block, parsed: Callable[[], tuple[Floats, Any]], row: int) -> int:
    statements, order = parsed()[1]
    return block.position(statements[0 if order is None else order[row]])


def _usual_keys(parents: Sequence[Sequence[Any]]) -> tuple[list[str], Any]:
    """Every row's key as bnlearn writes them, first parent fastest; and where each row of the table is among them."""
    keys = [f"({label}" for label in parents[0]]
    for labels in parents[1:]:
        keys = [f"{start}, {label}" for label in labels for start in keys]
    shape = [len(labels) for labels in reversed(parents) if len(labels) > 1]
    return keys, np.arange(len(keys)).reshape(shape).T.ravel()


def quoted(name: str) -> str:
    return name if _BARE.fullmatch(name) else f'"{name}"'


def write_tables(net: BayesNet, spelt: Spelt, dialect: Dialect) -> Iterator[str]:
    for v, name in enumerate(spelt.names):
        parents, rows = net.data.parents(v), net.data.rows(v)
        given = " | " + ", ".join(quoted(spelt.names[p]) for p in parents) if parents else ""
        yield f"probability ( {quoted(name)}{given} ) {{\n"
        if parents:
            labels = [
                range(len(spelt.states[p])) if dialect.by_position else [*map(quoted, spelt.states[p])] for p in parents
            ]
            keys, order = _usual_keys(labels)
            mark = " :" if dialect.by_position else ""
            yield from (f"  {key}){mark} {numbers(row, ', ')};\n" for key, row in zip(keys, rows[np.argsort(order)]))
        else:
            yield f"  {'' if dialect.by_position else 'table '}{numbers(rows, ', ')};\n"
        yield "}\n"
