"""GeNIe's dynamic networks. Nodes on the plate repeat, and <dynamic> has a further table for each order of their arcs.

The table of order k is over the node's ordinary parents, and then its temporal parents of each order up to k.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from sepset.errors import InputError, warn
from sepset.formats.markup import Document, grandchildren, text_of
from sepset.formats.network import MAX_IMPLIED_ENTRIES, table_size
from sepset.formats.positions import every_position
from sepset.model.arrays import Floats
from sepset.model.base import wrapped
from sepset.model.data import NetworkData
from sepset.model.dynamic import DynamicNet, over_time, template_of
from sepset.model.labels import Labels
from sepset.model.nodes import edits
from sepset.model.nodes.base import Bound
from sepset.model.nodes.cpt import CPT
from sepset.model.template import MOST_LAG, Definition, Lag, Lagged

_KINDS = ("plate", "anchor", "normal", "contemporal")
_MARGIN = 80  # of the plate, around its icons' centres

type Reader = Callable[[Element, list[str], tuple[Labels, ...]], Bound]


def check_kinds(document: Document, nodes: list[Element]) -> None:
    for node in nodes:
        name, kind = node.get("id"), node.get("dynamic", "normal")
        if node.tag in ("decision", "utility", "mau", "maux"):
            raise document.error(
                id(node),
                f"{name!r} is a {node.tag} node, and sepset does not read dynamic networks with decisions or utilities."
                " In GeNIe, unroll the network and save that",
            )
        if kind not in _KINDS:
            raise document.error(
                id(node),
                f"{name!r} is a {kind} node, but a sequence here has no last step. In GeNIe, unroll the network",
            )


def take_later(
    document: Document, root: Element, nodes: list[Element], first: NetworkData, read: Reader
) -> tuple[list[Definition], list[int]]:
    """The later nodes, which it takes out of the root; and the static variables."""
    kinds, index = [node.get("dynamic", "normal") for node in nodes], first.names.exact
    tables, found = dict[tuple[int, int], Element](), list[Definition]()
    for element in (element for slices in root.findall("dynamic") for element in slices):
        id_, text = element.get("id", ""), element.get("order", "")
        if id_ not in index or kinds[index[id_]] != "plate":
            raise document.error(id(element), f"{id_!r} has a temporal table, but is no node on the plate")
        if not (text.isdecimal() and len(text) < 9 and 1 <= int(text) <= MOST_LAG):
            raise document.error(id(element), f"the order of a table of {id_!r} must be from 1 to {MOST_LAG:,}")
        if tables.setdefault((index[id_], int(text)), element) is not element:
            raise document.error(id(element), f"{id_!r} has two tables of order {text}")
    lagged, ours = dict[int, list[Lagged]](), _is_ours(root)
    for (v, order), element in sorted(tables.items(), key=lambda item: item[0]):
        name, new = first.variables[v], text_of(element.find("parents")).split()
        for parent in (parent for parent in new if parent not in index or kinds[index[parent]] != "plate"):
            raise document.error(id(element), f"{parent!r}, a temporal parent of {name!r}, is no node on the plate")
        if len(set(new)) < len(new):
            raise document.error(id(element), f"the table of {name!r} lists a variable twice")
        if new and lagged.get(v) and not ours:
            warn(
                f"in {document.name}, {name!r} has temporal parents of several orders. The file does not say how they"
                " are arranged in its table, and they were read with the most recent first: compare with GeNIe"
            )
        lagged.setdefault(v, []).extend((index[parent], order) for parent in new)
        parents = [*((u, 0) for u in first.parents(v) if kinds[u] != "anchor"), *lagged[v]]
        names = [str(Lag(first.variables[u], lag) if lag else first.variables[u]) for u, lag in parents]
        own = read(element, names, (*(first.states[u] for u, _ in parents), first.states[v]))
        found.append(Definition(v, parents, own, element.tag == "deterministic"))
    for v, node in enumerate(nodes):
        above = {kinds[u] for u in first.parents(v)}
        if "anchor" in above and kinds[v] == "plate" and (v, 1) not in tables:
            raise document.error(id(node), f"{first.variables[v]!r} has an anchor parent, but no table for later steps")
        if "plate" in above and kinds[v] != "plate":
            raise document.error(id(node), f"{first.variables[v]!r} is off the plate, but has a parent on it")
    for slices in root.findall("dynamic"):
        slices[:] = []
    return found, [v for v, kind in enumerate(kinds) if kind != "plate"]


def _is_ours(root: Element) -> bool:
    return any(each.get("app", "").startswith("sepset") for each in grandchildren(root, "extensions", "genie"))


def in_plate_form(model: DynamicNet) -> DynamicNet:
    """The same distribution, where each variable's tables have the parents that GeNIe gives them."""
    model.data.require_discrete("xdsl", "json can hold that")
    template, names, states = template_of(model.data), model.variables, model.data.states
    net, first, later = template.network, list[CPT](), list[Definition]()
    for name in (name for name, own in zip(names, states) if len(own) == 1):
        raise InputError(f"xdsl cannot hold a dynamic network in which {name!r} has one state; json can")

    def widened(node: int, parents: list[Lagged]) -> Floats:
        own, family = template.parents(node), [states[u] for u, _ in (*parents, template.meanings[node])]
        if table_size(family) > MAX_IMPLIED_ENTRIES:
            raise InputError(f"in xdsl, the table of {net.variables[node]!r} would be too large; json can hold it")
        table = net.rows(node).reshape([len(each) for each in net.family(node)])
        table = table.transpose([*np.argsort([parents.index(parent) for parent in own]), len(own)])
        table = np.expand_dims(table, tuple(i for i, parent in enumerate(parents) if parent not in own))
        return np.broadcast_to(table, [len(each) for each in family]).ravel()

    for v in range(template.n):
        nodes = sorted(
            (node for node in template.nodes if template.meanings[node][0] == v), key=template.since.__getitem__
        )
        if v in template.static and not template.static.issuperset(model.data.parents(v)):
            raise InputError(f"xdsl cannot hold the static {names[v]!r}, whose parent is not static; json can")
        parents = [*dict.fromkeys(parent for node in nodes for parent in template.parents(node) if not parent[1])]
        if parents != template.parents(nodes[0]):
            shape = [len(states[u]) for u, _ in (*parents, (v, 0))]
            first.append(CPT(names[v], np.reshape(widened(nodes[0], parents), shape), [names[u] for u, _ in parents]))
        # Each order of arc needs a table, even where the node in force stays the same.
        lags = sorted({parent for node in nodes for parent in template.parents(node) if parent[1]}, key=lambda p: p[1])
        for order in sorted({*(lag for _, lag in lags), *(template.since[node] for node in nodes[1:])}):
            node = template.in_force(order)[v]
            if order == 1 and all(lag > 1 for _, lag in lags):
                if np.array_equal(widened(node, parents), widened(nodes[0], parents)):
                    continue
                lags.insert(0, (v, 1))  # Only a temporal arc makes a table change.
            own = [*parents, *(parent for parent in _in_order(template.parents(nodes[-1]), lags) if parent[1] <= order)]
            table = net.distribution(node) if own == template.parents(node) else widened(node, own)
            later.append(Definition(v, own, table, node in net.deterministic))
    try:
        return wrapped(DynamicNet, over_time(edits.with_nodes(model.data, first, None), later, template.static))
    except InputError as error:
        raise InputError(
            f"in xdsl the arcs within a step are the same at every step, and then {error}; json can hold it"
        ) from None


def _in_order(listed: list[Lagged], lags: list[Lagged]) -> list[Lagged]:
    """By their orders; and within one, as the last node lists them, so that its table need not change."""
    return sorted(
        lags, key=lambda parent: (parent[1], listed.index(parent) if parent in listed else len(listed), parent)
    )


def add_plate(
    root: Element, net: NetworkData, ids: list[str], table: Callable[[NetworkData, int, int], Element]
) -> None:
    """Puts the nodes on the plate. `table` gives the element of a network's node, for the variable that it defines."""
    template, nodes = template_of(net), {node.get("id"): node for node in root.findall("nodes/*")}
    for v, id_ in enumerate(ids):
        nodes[id_].attrib.pop("dynamic", None)
        nodes[id_].attrib |= {} if v in template.static else {"dynamic": "plate"}
    if (slices := root.find("dynamic")) is None:
        root.insert([child.tag for child in root].index("nodes") + 1, slices := Element("dynamic", numslices="10"))
    slices.extend(_later(net, ids, table))
    centres = [centre for v, centre in enumerate(every_position(net)) if v not in template.static] or [(0, 0)]
    for extension in (each for each in grandchildren(root, "extensions", "genie") if each.find("plate") is None):
        box = np.append(np.min(centres, axis=0) - _MARGIN, np.max(centres, axis=0) + _MARGIN).clip(0)
        extension.insert(0, plate := Element("plate", leftwidth="10", rightwidth="10"))
        plate.text = " ".join(f"{side:.0f}" for side in box)


def _later(net: NetworkData, ids: list[str], table: Callable[[NetworkData, int, int], Element]) -> Iterator[Element]:
    template = template_of(net)
    for node in template.nodes[template.n :]:
        v, order = template.meanings[node][0], template.since[node]
        element = table(template.network, node, v)
        element.attrib = {"id": ids[v], "order": str(order)}
        element.insert(0, parents := Element("parents"))
        parents.text = " ".join(ids[u] for u, lag in template.parents(node) if lag == order)
        yield element
