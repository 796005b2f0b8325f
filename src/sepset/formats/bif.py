"""The Bayesian Interchange Format, as bnlearn, JavaBayes, pgmpy and pyAgrum write it."""

from __future__ import annotations

from collections.abc import Iterator

from sepset.formats.keyed import Dialect, drop_comments, property_lines, quoted, read_network, write_tables
from sepset.formats.source import Source
from sepset.formats.spelling import QUOTABLE, annotated_variables, as_network, kept_parts, spell
from sepset.model.base import Model

_DIALECT = Dialect("variable", ("network",), by_position=False)


def read(source: Source) -> Model:
    if source.is_markup:  # Weka gives XMLBIF this ending.
        from sepset.formats import xmlbif

        return xmlbif.read(source)
    drop_comments(source)
    return read_network(source, _DIALECT)


def write(model: Model) -> Iterator[str]:
    net, spelt = as_network(model, "bif"), spell(model, "bif", QUOTABLE, QUOTABLE)
    title, *properties = kept_parts(net.data, "bif") or [""]
    yield f"network {title or 'unknown'} {{\n{_lines(properties)}}}\n"
    for name, states, annotated in zip(*spelt, annotated_variables(net.data, "bif", spelt, ())):
        kind = f"  type discrete [ {len(states)} ] {{ {', '.join(map(quoted, states))} }};\n"
        yield f"variable {quoted(name)} {{\n{kind}{_lines(property_lines(annotated))}}}\n"
    yield from write_tables(net, spelt, _DIALECT)


def _lines(properties: list[str]) -> str:
    return "".join(f"  property {text};\n" for text in properties)
