"""GeNIe's XDSL. Submodels are layout only, so their nodes are read like any other."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import partial
from xml.etree.ElementTree import Element, SubElement

import numpy as np

from sepset.errors import InputError
from sepset.formats import genie
from sepset.formats.markup import Document, grandchildren, lines_of, text_of
from sepset.formats.network import NetworkBuilder, table_size
from sepset.formats.padding import SPARE, padded, unpadded
from sepset.formats.source import Source
from sepset.formats.spelling import IDENTIFIER, Spelt, as_network, numbers, spell
from sepset.formats.weighted_sums import utility_weights
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet
from sepset.model.data import NetworkData
from sepset.model.dynamic import DynamicNet, over_time
from sepset.model.interval_labels import labelled_intervals
from sepset.model.labels import Labels
from sepset.model.nodes.base import Bound
from sepset.model.nodes.cpt import CPT
from sepset.model.nodes.decisions import Choice, Payoffs
from sepset.model.nodes.deterministic import one_hot
from sepset.model.nodes.noisy import Influences, NoisyMax

_ADVICE: Mapping[str, str] = {
    "equation": "{!r} is a continuous node, and sepset does not read GeNIe's equations. In GeNIe,"
    " discretize the network and save that as XDSL",
    "noisyadder": "{!r} is a noisyadder node, which sepset does not read. In GeNIe, change its type to a general chance"
    " node",
}
_SUMS = ("mau", "maux")
_FIRST_AGRUM, _LAST_AGRUM = (1, 5), (3, 3)  # from the first to write XDSL, to the latest that was tried


def read(source: Source) -> Model:
    document = Document(source)
    if document.top[0].tag != "smile":
        document.lower()
    root = document.one(document.top, "smile")
    builder, nodes = NetworkBuilder(document), list(document.one(root, "nodes"))
    if dynamic := any(node.get("dynamic") for node in nodes) or bool(grandchildren(root, "dynamic", "*")):
        from sepset.formats import plates

        plates.check_kinds(document, nodes)
    nodes, sums = [node for node in nodes if node.tag not in _SUMS], [node for node in nodes if node.tag in _SUMS]
    for node in nodes:
        name = _id(document, node)
        if node.tag in _ADVICE:
            raise document.error(id(node), _ADVICE[node.tag].format(name))
        if node.tag == "utility":
            builder.declare_utility(name, id(node))
            continue
        if node.tag not in ("cpt", "deterministic", "noisymax", "decision"):
            raise document.unsupported(id(node), node.tag, name)
        states = node.findall("state")
        edges = [] if node.find("intervals") is None else document.numbers(node, "intervals").tolist()
        # States that are intervals need have no ids.
        unnamed = labelled_intervals(edges, None) if edges and not any(state.get("id") for state in states) else None
        builder.declare(name, [*map(str, unnamed)] if unnamed else [_id(document, s) for s in states], id(node), edges)
    backwards, weights = None, utility_weights(document, nodes, sums) if sums else {}
    for name, node in zip(builder.index, nodes):
        parents = text_of(document.one(node, "parents")).split() if node.find("parents") is not None else []
        if len(parents) > 1 and (backwards := _is_reversed(document, root) if backwards is None else backwards):
            parents.reverse()
        if node.tag == "decision":
            builder.define_decision(name, parents, id(node))
            continue
        if node.tag == "utility":
            builder.define_utility(name, parents, weights.get(name, 1) * document.numbers(node, "utilities"), id(node))
            continue
        family = builder.family(name, parents, id(node), compact=node.tag == "noisymax")
        if node.tag == "noisymax":
            builder.define_compact(_noisy_max(document, node, parents, family))
        elif node.tag == "deterministic":
            builder.define_function(name, _results(document, document.one(node, "resultingstates"), name, family))
        else:
            builder.define(name, document.numbers(node, "probabilities"))
    net = builder.build()
    later = plates.take_later(document, root, nodes, net.data, partial(_later, document)) if dynamic else None
    net = builder.annotated(net, "xdsl", genie.take_notes(root, nodes, builder))
    if later:
        try:
            return wrapped(DynamicNet, over_time(net.data, *later))
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
    return unpadded(net) if SPARE in source.text else net


def _later(document: Document, element: Element, parents: list[str], family: tuple[Labels, ...]) -> Bound:
    """One of the tables of a dynamic network's later steps."""
    name = _id(document, element)
    if element.tag == "noisymax":
        return _noisy_max(document, element, parents, family)._bind(family)
    if element.tag == "deterministic":
        return one_hot(_results(document, document.one(element, "resultingstates"), name, family), len(family[-1]))
    if element.tag != "cpt":
        raise document.unsupported(id(element), element.tag, name)
    table = document.numbers(element, "probabilities")
    try:
        if table.size != (size := table_size(family)):
            raise InputError(f"the table of {name!r} over {parents} has {table.size} numbers, but needs {size}")
        return CPT(name, table.reshape([*map(len, family)]), parents)._bind(family)
    except InputError as error:
        raise document.error(id(element), error) from None


def _is_reversed(document: Document, root: Element) -> bool:
    """pyAgrum lists a table's parents fastest first, where GeNIe lists them slowest first."""
    for extension in grandchildren(root, "extensions", "genie"):
        if (app := extension.get("app", "")).lower().startswith(("agrum", "pyagrum")):
            version = re.search(r"(\d{1,4})\.(\d{1,4})", app)
            if not version or not _FIRST_AGRUM <= (int(version[1]), int(version[2])) <= _LAST_AGRUM:
                raise document.error(
                    id(extension),
                    f"{app!r} saved this file. Versions 1.5 to 3.3 list each table's parents in reverse order, and it"
                    " is not known whether this one does; save the network as BIF, or use from_pyagrum",
                )
            return True
    return False


def _id(document: Document, element: Element) -> str:
    if not (name := element.get("id")):
        raise document.error(id(element), f"<{element.tag}> has no id")
    return name


def _results(document: Document, results: Element, name: str, family: tuple[Labels, ...]) -> list[int]:
    try:
        if len(labels := text_of(results).split()) != (rows := table_size(family[:-1])):
            raise InputError(f"{name!r} has {len(labels)} resulting states, but needs {rows}")
        return [family[-1].state(label, name) for label in labels]
    except InputError as error:
        raise document.error(id(results), error) from None


def _noisy_max(document: Document, node: Element, parents: list[str], family: tuple[Labels, ...]) -> NoisyMax:
    """A row for each parent's states in the order of `strengths`, then the leak. The last state is off."""
    name, counts, width = _id(document, node), [len(states) for states in family[:-1]], len(family[-1])
    in_order = np.array([state for count in counts for state in range(count)])
    strengths = in_order if node.find("strengths") is None else document.numbers(node, "strengths")
    values = document.numbers(node, "parameters")
    try:
        if len(strengths) != sum(counts) or len(values) != (sum(counts) + 1) * width:
            raise InputError(f"{name!r} needs {sum(counts)} strengths and {(sum(counts) + 1) * width} parameters")
        rows, causes, at = values.reshape(-1, width)[:, ::-1], {}, 0
        for parent, count in zip(parents, counts):
            order = strengths[at : at + count]
            if sorted(order) != list(range(count)):
                raise InputError(f"the strengths of {name!r} must list each state of {parent!r} once")
            causes[parent], at = rows[at + np.argsort(order)], at + count
        return NoisyMax(name, causes, rows[-1], family[-1].labels[::-1])
    except InputError as error:
        raise document.error(id(node), error) from None


def write(model: Model) -> Iterator[str]:
    if isinstance(model, DynamicNet):
        from sepset.formats import plates

        model = wrapped(BayesNet, plates.in_plate_form(model).data)
    net = padded(as_network(model, "xdsl"))
    spelt = spell(net, "xdsl", IDENTIFIER, IDENTIFIER)
    # GeNIe reads a node only after its parents.
    nodes = {v: _node(net.data, v, spelt) for v in net.data.parents_first()}
    root = genie.with_notes(net.data, spelt, nodes)
    if net.data.template:
        plates.add_plate(root, net.data, spelt.names, lambda own, node, v: _table(own, node, spelt.states[v]))
    yield '<?xml version="1.0" encoding="UTF-8"?>\n'
    yield from lines_of(root)


def _table(net: NetworkData, v: int, ids: list[str]) -> Element:
    kind, body = _definition(net, v, ids)
    node = Element(kind)
    for tag, text in body.items():
        SubElement(node, tag).text = text
    return node


def _node(net: NetworkData, v: int, spelt: Spelt) -> Element:
    node, parents = _table(net, v, spelt.states[v]), Element("parents")
    node.set("id", spelt.names[v])
    parents.text = " ".join(spelt.names[parent] for parent in net.parents(v))
    node[:0] = [*(Element("state", id=state) for state in spelt.states[v]), *[parents] * bool(parents.text)]
    return node


def _definition(net: NetworkData, v: int, ids: list[str]) -> tuple[str, dict[str, str]]:
    """A noisy node stays compact if it has GeNIe's shape: the last state off, and a state of each cause idle."""
    node = net.compact.get(v)
    if isinstance(node, Choice | Payoffs):
        return ("utility", {"utilities": numbers(node.values)}) if isinstance(node, Payoffs) else ("decision", {})
    if isinstance(node, Influences) and node.rows and node.levels == sorted(node.levels, reverse=True):
        orders = [np.argsort(rows[:, 0], kind="stable") for rows in node.rows]
        if all(rows[order[-1], 0] == 1 for rows, order in zip(node.rows, orders)):
            table = np.vstack([*(rows[order] for rows, order in zip(node.rows, orders)), node.leak])[:, ::-1]
            return "noisymax", {"strengths": numbers(np.concatenate(orders)), "parameters": numbers(table)}
    if v in net.deterministic:
        return "deterministic", {"resultingstates": " ".join(ids[s] for s in net.rows(v).argmax(axis=1).tolist())}
    return "cpt", {"probabilities": numbers(net.rows(v))}
