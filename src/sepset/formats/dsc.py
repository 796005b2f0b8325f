"""Microsoft's DSC format, as bnlearn writes it."""

from __future__ import annotations

import re
from collections.abc import Iterator

from sepset.formats.keyed import Dialect, drop_comments, read_network, write_tables
from sepset.formats.source import Source
from sepset.formats.spelling import QUOTABLE, as_network, spell
from sepset.model.base import Model

_DIALECT = Dialect("node", ("belief", "network", "properties"), by_position=True)
_TITLE = re.compile(r'\s*+belief\s++network\s*+(?:"[^"\n]*+"|\S++)(?!\s*+\{)', re.IGNORECASE)


def read(source: Source) -> Model:
    drop_comments(source)
    title = _TITLE.match(source.text)
    return read_network(source, _DIALECT, title.end() if title else 0)


def write(model: Model) -> Iterator[str]:
    net = as_network(model, "dsc")
    spelt = spell(model, "dsc", r"[\w.\-]+", QUOTABLE, strict=True)
    yield 'belief network "unknown"\n'
    for name, states in zip(*spelt):
        listed = ", ".join(f'"{state}"' for state in states)
        yield f"node {name} {{\n  type : discrete [ {len(states)} ] = {{ {listed} }};\n}}\n"
    yield from write_tables(net, spelt, _DIALECT)
