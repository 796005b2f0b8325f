"""The Bayesian Interchange Format, as bnlearn, JavaBayes, pgmpy and pyAgrum write it."""

from __future__ import annotations

from collections.abc import Iterator

from sepset.formats.keyed import Dialect, drop_comments, quoted, read_network, write_tables
from sepset.formats.source import Source
from sepset.formats.spelling import QUOTABLE, as_network, spell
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
    yield "network unknown {\n}\n"
    for name, states in zip(*spelt):
        listed = ", ".join(map(quoted, states))
        yield f"variable {quoted(name)} {{\n  type discrete [ {len(states)} ] {{ {listed} }};\n}}\n"
    yield from write_tables(net, spelt, _DIALECT)
