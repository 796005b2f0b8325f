"""XMLBIF 0.3, and the earlier version that JavaBayes wrote."""

from __future__ import annotations

from collections.abc import Iterator
from html import escape

from sepset.errors import InputError
from sepset.formats.markup import Element, parse
from sepset.formats.network import NetworkBuilder
from sepset.formats.numbers import child_slowest, parse_rows
from sepset.formats.source import Source
from sepset.formats.spelling import as_network, numbers, spell
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.labels import Labels
from sepset.model.nodes.cpt import order_rows

# What XML allows, without outer spaces, which readers strip.
_TEXT = r"(?!\s)[^\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]*(?<!\s)"


def read(source: Source) -> Model:
    document = parse(source)
    network = (document if document.all("network") else document.one("bif")).one("network")
    builder = NetworkBuilder(network.source)
    for variable in network.all("variable"):
        name = variable.one("name").text
        for kind in (variable.attributes.get("type", "nature"), *(child.text for child in variable.all("type"))):
            if kind.lower() not in ("nature", "chance", "discrete"):
                raise network.source.unsupported(variable.line, kind.lower(), name)
        builder.declare(name, [state.text for state in variable.all("outcome", "value")], variable.line)
    for definition in network.all("definition", "probability"):
        name = definition.one("for").text
        parents = [parent.text for parent in definition.all("given")]
        family = builder.family(name, parents, definition.line)
        if definition.all("entry", "default"):
            builder.define(name, _entries(definition, name, parents, family))
        else:
            table = definition.one("table").numbers()
            builder.define(name, table if definition.tag == "definition" else child_slowest(table, len(family[-1])))
    return builder.build()


def _entries(definition: Element, name: str, parents: list[str], family: tuple[Labels, ...]) -> Floats:
    """The earlier version may also key rows by the parents' labels."""
    entries, defaults = definition.all("entry"), definition.all("default")
    if definition.all("table") or len(defaults) > 1:
        raise definition.error(f"the table of {name!r} is given twice")
    texts = [row.one("table").text for row in entries + defaults]
    keys = [tuple(value.text for value in entry.all("value")) for entry in entries]
    try:
        rows = parse_rows(texts, name, len(family[-1]))
        return rows[order_rows(name, parents, family[:-1], keys, len(keys) if defaults else None)]
    except InputError as error:
        raise definition.error(error) from None


def write(model: Model) -> Iterator[str]:
    net, spelt = as_network(model, "xmlbif"), spell(model, "xmlbif", _TEXT, _TEXT)
    names = [escape(name, quote=False) for name in spelt.names]
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<BIF VERSION="0.3">\n<NETWORK>\n<NAME>unknown</NAME>\n'
    for name, states in zip(names, spelt.states):
        yield f'<VARIABLE TYPE="nature">\n  <NAME>{name}</NAME>\n'
        yield from (f"  <OUTCOME>{escape(state, quote=False)}</OUTCOME>\n" for state in states)
        yield "</VARIABLE>\n"
    for v, name in enumerate(names):
        yield f"<DEFINITION>\n  <FOR>{name}</FOR>\n"
        yield from (f"  <GIVEN>{names[parent]}</GIVEN>\n" for parent in net.data.parents(v))
        yield f"  <TABLE>{numbers(net.data.rows(v))}</TABLE>\n</DEFINITION>\n"
    yield "</NETWORK>\n</BIF>\n"
