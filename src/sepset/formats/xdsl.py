"""GeNIe's XDSL. Submodels are layout only, so their nodes are read like any other."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from sepset.errors import InputError
from sepset.formats.markup import Element, parse
from sepset.formats.network import NetworkBuilder
from sepset.formats.source import Source
from sepset.formats.spelling import IDENTIFIER, as_network, numbers, spell
from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.labels import Labels
from sepset.model.nodes.noisy import Influences, NoisyMax

_KINDS = {"equation": "continuous", "mau": "utility"}
_FIRST_AGRUM, _LAST_AGRUM = (1, 5), (3, 3)  # from the first to write XDSL, to the latest that was tried


def read(source: Source) -> Model:
    root = parse(source).one("smile")
    builder, nodes = NetworkBuilder(root.source), root.one("nodes").children
    for node in nodes:
        if "dynamic" in node.attributes:
            raise root.source.unsupported(node.line, "temporal", _id(node))
        if node.tag not in ("cpt", "deterministic", "noisymax"):
            raise root.source.unsupported(node.line, _KINDS.get(node.tag, node.tag), _id(node))
        builder.declare(_id(node), [_id(state) for state in node.all("state")], node.line)
    for slices in root.all("dynamic"):
        for node in slices.children:
            raise root.source.unsupported(node.line, "temporal", _id(node))
    for node in nodes:
        name = _id(node)
        parents = node.one("parents").text.split() if node.all("parents") else []
        if len(parents) > 1 and _is_reversed(root):
            parents.reverse()
        family = builder.family(name, parents, node.line, compact=node.tag == "noisymax")
        if node.tag == "noisymax":
            builder.define_compact(_noisy_max(node, parents, family))
        elif node.tag == "deterministic":
            builder.define(name, _deterministic(node.one("resultingstates"), name, family))
        else:
            builder.define(name, node.one("probabilities").numbers())
    return builder.build()


def _is_reversed(root: Element) -> bool:
    """pyAgrum lists a table's parents fastest first, where GeNIe lists them slowest first."""
    for genie in (child for extensions in root.all("extensions") for child in extensions.all("genie")):
        if (app := genie.attributes.get("app", "")).lower().startswith(("agrum", "pyagrum")):
            version = re.search(r"(\d{1,4})\.(\d{1,4})", app)
            if not version or not _FIRST_AGRUM <= (int(version[1]), int(version[2])) <= _LAST_AGRUM:
                raise genie.error(
                    f"{app!r} saved this file. Versions 1.5 to 3.3 list each table's parents in reverse order, and it"
                    " is not known whether this one does; save the network as BIF, or use from_pyagrum"
                )
            return True
    return False


def _id(element: Element) -> str:
    if not element.attributes.get("id"):
        raise element.error(f"<{element.tag}> has no id")
    return element.attributes["id"]


def _deterministic(results: Element, name: str, family: tuple[Labels, ...]) -> Floats:
    labels = results.text.split()
    rows = int(np.prod([len(states) for states in family[:-1]]))
    if len(labels) != rows:
        raise results.error(f"{name!r} has {len(labels)} resulting states, but needs {rows}")
    table = np.zeros((rows, len(family[-1])))
    try:
        table[np.arange(rows), [family[-1].state(label, name) for label in labels]] = 1
    except InputError as error:
        raise results.error(error) from None
    return table


def _noisy_max(node: Element, parents: list[str], family: tuple[Labels, ...]) -> NoisyMax:
    """A row for each parent's states in the order of `strengths`, then the leak. The last state is off."""
    name = _id(node)
    counts = [len(states) for states in family[:-1]]
    width = len(family[-1])
    in_order = np.array([state for count in counts for state in range(count)])
    strengths = node.one("strengths").numbers() if node.all("strengths") else in_order
    values = node.one("parameters").numbers()
    if len(strengths) != sum(counts) or len(values) != (sum(counts) + 1) * width:
        raise node.error(f"{name!r} needs {sum(counts)} strengths and {(sum(counts) + 1) * width} parameters")
    rows, causes, at = values.reshape(-1, width)[:, ::-1], {}, 0
    for parent, count in zip(parents, counts):
        order = strengths[at : at + count]
        if sorted(order) != list(range(count)):
            raise node.error(f"the strengths of {name!r} must list each state of {parent!r} once")
        causes[parent], at = rows[at + np.argsort(order)], at + count
    try:
        return NoisyMax(name, causes, rows[-1], family[-1].labels[::-1])
    except InputError as error:
        raise node.error(error) from None


def write(model: Model) -> Iterator[str]:
    net = as_network(model, "xdsl")
    spelt = spell(model, "xdsl", IDENTIFIER, r"\w+")
    yield '<?xml version="1.0" encoding="UTF-8"?>\n<smile version="1.0" id="unknown" numsamples="10000">\n<nodes>\n'
    for v in net.data.parents_first():  # GeNIe reads a node only after its parents.
        parents = " ".join(spelt.names[parent] for parent in net.data.parents(v))
        kind, body = _body(net, v)
        yield f'  <{kind} id="{spelt.names[v]}">\n'
        yield from (f'    <state id="{state}" />\n' for state in spelt.states[v])
        yield f"    <parents>{parents}</parents>\n" * bool(parents) + f"    {body}\n  </{kind}>\n"
    yield "</nodes>\n</smile>\n"


def _body(net: BayesNet, v: int) -> tuple[str, str]:
    """A noisy node stays compact if it has GeNIe's shape: the last state off, and a state of each cause idle."""
    noisy = net.data.compact.get(v)
    if isinstance(noisy, Influences) and noisy.rows and noisy.levels == sorted(noisy.levels, reverse=True):
        orders = [np.argsort(rows[:, 0], kind="stable") for rows in noisy.rows]
        if all(rows[order[-1], 0] == 1 for rows, order in zip(noisy.rows, orders)):
            table = np.vstack([*(rows[order] for rows, order in zip(noisy.rows, orders)), noisy.leak])[:, ::-1]
            strengths = numbers(np.concatenate(orders))
            return "noisymax", f"<strengths>{strengths}</strengths>\n    <parameters>{numbers(table)}</parameters>"
    return "cpt", f"<probabilities>{numbers(net.data.rows(v))}</probabilities>"
