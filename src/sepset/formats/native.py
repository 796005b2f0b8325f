"""sepset's own format: JSON that keeps everything about a model."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator
from importlib import import_module
from typing import Any, cast

import numpy as np

from sepset.errors import InputError
from sepset.formats.network import MAX_IMPLIED_ENTRIES
from sepset.formats.source import Source
from sepset.model.arrays import Floats, as_floats, as_weights, starts
from sepset.model.base import Model, wrapped
from sepset.model.bayesnet import BayesNet, network_of
from sepset.model.data import ModelData, NetworkData
from sepset.model.dynamic import DynamicNet, over_time
from sepset.model.factorgraph import check_multiples, graph_of
from sepset.model.intervals import Intervals
from sepset.model.labels import Labels, as_labels
from sepset.model.nodes.assembly import discrete_child
from sepset.model.nodes.base import Node
from sepset.model.nodes.decisions import Choice, Decision, Payoffs, Utility, child_of_utility
from sepset.model.nodes.deterministic import one_hot
from sepset.model.nodes.gaussian import Gaussian
from sepset.model.nodes.noisy import Influences, NoisyMax, NoisyNode, NoisyOr
from sepset.model.notes import NO_NOTES, Unparsed, UnparsedNode, amended, known
from sepset.model.packed import LINEAR, LOG, PARITY, pack
from sepset.model.states import REAL, assign_states
from sepset.model.template import Definition, Lag, Template
from sepset.typing import Label

VERSION = 4
_SINCE = {
    "notes": 2,
    "unparsed": 2,
    "results": 2,
    "intervals": 3,
    "sd": 3,
    "weight": 3,
}  # the version that added each key
_PRUNING = {"xdsl": "genie", "dne": "dne", "net": "hugin"}  # The module that knows what of such a file is outdated.


def parse_document(source: Source, version: int) -> dict[str, Any]:
    """A file that sepset saved, of at most this version."""
    try:
        document = json.loads(source.text)
    except json.JSONDecodeError as error:
        raise source.error(error.pos, f"the JSON is malformed: {error.msg}") from None
    except RecursionError, ValueError:
        raise InputError(f"{source.name} is nested too deeply, or has a number too long, to be a model") from None
    if not isinstance(document, dict) or document.get("format") != "sepset":
        raise InputError(f'{source.name}: it is not a sepset model: it lacks "format": "sepset"')
    if document.get("version") not in range(1, version + 1):
        found = f"{document.get('version')!r:.20}"
        raise InputError(f"{source.name}: it has version {found}, and this sepset reads up to {version}: upgrade it")
    return document


def read(source: Source) -> Model:
    document = parse_document(source, VERSION)
    try:
        if document.get("kind") in ("HMM", "CRF"):
            raise InputError(f"it holds a tagger, which sepset.{document['kind']}.load opens")
        variables = _field(document, "variables", list)
        names = Labels(as_labels([_field(entry, "name", str | int) for entry in variables], "the variables"))
        declared = assign_states(names, {entry["name"]: _states(entry) for entry in variables})
        kind = _field(document, "kind", str)
        if kind not in ("BayesNet", "FactorGraph", "InfluenceDiagram", "DynamicNet"):
            raise InputError(f"there is no kind of model {kind!r}")
        if kind == "FactorGraph" and REAL in declared:
            raise InputError("only a BayesNet can have Gaussian variables")
        model = (_factor_graph if kind == "FactorGraph" else _network)(document, names, [s for s in declared if s])
        if kind == "InfluenceDiagram":
            model.data.recall = _field(document, "recall", bool)
        model = _annotated(model, document)
        return _over_time(model, document) if kind == "DynamicNet" else model
    except InputError as error:
        raise InputError(f"{source.name}: {error}") from None


def _field(entry: Any, key: str, kind: Any) -> Any:
    if not isinstance(entry, dict) or not isinstance(entry.get(key), kind):
        owner = f" of {entry['name']!r}" if isinstance(entry, dict) and isinstance(entry.get("name"), str | int) else ""
        raise InputError(f'the field "{key}"{owner} is missing, or holds the wrong kind of value')
    return entry[key]


def _states(entry: dict[str, Any]) -> Any:
    if "sd" in entry or "utilities" in entry:
        return REAL
    labels = _field(entry, "states", list)
    if "intervals" not in entry:
        return labels
    own = _field(entry, "intervals", dict)
    rules = {"inclusive": _field(own, "inclusive", bool), "span": own.get("span")}
    return Intervals(_field(own, "edges", list), labels, _field(own, "closed", str), **rules)


def _annotated(model: Model, document: dict[str, Any]) -> Model:
    data, notes, nodes = model.data, {}, {}
    for v, entry in enumerate(document["variables"]):
        if "notes" in entry:
            notes[v] = amended(NO_NOTES, _field(entry, "notes", dict), data.variables[v], data.states[v])
        if "unparsed" in entry:
            own = _field(entry, "unparsed", dict)
            ids = {label: id_ for label, id_ in zip(data.states[v].labels, _texts(own, "states")) if id_}
            marks = _field(own, "same_states", bool), _field(own, "same_table", bool)
            nodes[v] = UnparsedNode(_field(own, "id", str), ids, _texts(own, "parts"), *marks)
    data = data.with_notes(notes)
    if "unparsed" in document:
        data.unparsed = Unparsed(
            _field(document["unparsed"], "format", str), _texts(document["unparsed"], "parts"), nodes
        )
    return wrapped(type(model), data)


def _texts(entry: Any, key: str) -> tuple[str, ...]:
    return tuple(_field({key: text}, key, str) for text in _field(entry, key, list))


def _scope(names: Labels, listed: Any, what: str) -> list[int]:
    scope = [names.variable(name) for name in listed]
    if len(set(scope)) < len(scope):
        raise InputError(f"{what} lists a variable twice")
    return scope


def _check_size(table: Floats, states: list[Labels], scope: list[int], what: str) -> None:
    if table.ndim != 1 or len(table) != math.prod(len(states[v]) for v in scope):
        raise InputError(f"{what} must list one number for each combination of states")


def _network(document: dict[str, Any], names: Labels, states: list[Labels]) -> Model:
    scopes, tables, compact, deterministic = [], [], dict[int, Node](), []
    for v, entry in enumerate(document["variables"]):
        what = f"the table of {entry['name']!r}"
        scopes.append(_scope(names, [*_field(entry, "parents", list), entry["name"]], what))
        for u in (u for u in scopes[-1][:-1] if "utilities" in document["variables"][u]):
            raise child_of_utility(entry["name"], names.labels[u])
        if "utilities" in entry:
            tables.append(np.empty(0))
            _check_size(values := as_floats(entry["utilities"], what), states, scopes[-1][:-1], what)
            compact[v] = Utility(
                entry["name"], values.reshape([len(states[u]) for u in scopes[-1][:-1]]), entry["parents"]
            )
        elif entry.get("decision") is True:
            tables.append(np.empty(0))
            compact[v] = Decision(entry["name"], entry["parents"])
        elif states[v] is REAL:
            tables.append(np.empty(0))
            compact[v] = _gaussian(entry, [states[u] for u in scopes[-1][:-1]])
        elif gaussian := [names.labels[u] for u in scopes[-1] if states[u] is REAL]:
            raise discrete_child(entry["name"], gaussian[0])
        elif "table" in entry:
            tables.append(as_weights(entry["table"], what))
            _check_size(tables[-1], states, scopes[-1], what)
        elif "results" in entry:
            results = [states[v].state(label, entry["name"]) for label in _field(entry, "results", list)]
            if len(results) * len(states[v]) > MAX_IMPLIED_ENTRIES + 3 * len(results):
                raise InputError(f"{what} would have over {MAX_IMPLIED_ENTRIES:,} entries, which is the limit")
            tables.append(one_hot(results, len(states[v])).ravel())
            _check_size(tables[-1], states, scopes[-1], what)
            deterministic.append(v)
        else:
            tables.append(np.empty(0))
            compact[v] = _noisy_node(entry)
    return network_of(names, states, scopes, tables, compact, deterministic)


def _over_time(first: Model, document: dict[str, Any]) -> Model:
    data, later = first.data, []
    if not isinstance(data, NetworkData) or any(isinstance(node, Choice | Payoffs) for node in data.compact.values()):
        raise InputError("a dynamic network cannot hold decisions or utilities")
    for entry in _field(document, "later", list):
        v, lags = data.names.variable(_field(entry, "name", str | int)), _field(entry, "lags", list)
        if len(lags) != len(_field(entry, "parents", list)) or "utilities" in entry or "decision" in entry:
            raise InputError(f"a later node of {entry['name']!r} must be a chance node with a lag for each parent")
        parents = [(data.names.variable(name), lag) for name, lag in zip(entry["parents"], lags)]
        names = [data.variables[u] if lag == 0 else Lag(data.variables[u], lag) for u, lag in parents]
        # It is read as the last node of a small network, whose other nodes only give it its parents' states.
        states = [data.states[u] for u, _ in (*parents, (v, 0))]
        roots = [
            {
                "name": name,
                "parents": [],
                "table": [1 / (len(own) or 1)] * len(own),
                "intercept": [0],
                "sd": [1],
                "slopes": [],
            }
            for name, own in zip(names, states)
        ]
        own = {"variables": [*roots, entry | {"name": data.variables[v], "parents": names}]}
        net = cast(NetworkData, _network(own, Labels((*names, data.variables[v])), states).data)
        later.append(Definition(v, parents, net.distribution(len(names)), len(names) in net.deterministic))
    static = data.positions(_field(document, "static", list), "the static variables")
    return wrapped(DynamicNet, over_time(data, later, static))


def _later(template: Template, node: int) -> dict[str, Any]:
    names, parents = template.network.variables, template.parents(node)
    family = {"name": names[node], "parents": [names[u] for u, _ in parents], "lags": [lag for _, lag in parents]}
    return family | _distribution(template.network, node)


def _gaussian(entry: dict[str, Any], family: list[Labels]) -> Gaussian:
    name, parents, shape = entry["name"], entry["parents"], [len(states) for states in family if states is not REAL]
    listed = [_field(entry, "intercept", list), _field(entry, "sd", list), *_field(entry, "slopes", list)]
    numbers = as_floats(listed, f"the numbers of {name!r}")
    if numbers.shape != (2 + len(parents) - len(shape), math.prod(shape)):
        raise InputError(f"{name!r} needs an intercept, an sd and each slope for each state of its discrete parents")
    intercept, sd, *slopes = numbers.reshape(len(numbers), *shape)
    return Gaussian(name, intercept, sd, dict(zip(parents[len(shape) :], slopes)), parents[: len(shape)])


def _noisy_node(entry: dict[str, Any]) -> NoisyNode:
    def for_each(members: list[Any], key: str) -> dict[Any, Any]:
        if len(_field(entry, key, list)) != len(members):
            raise InputError(f'the field "{key}" of {entry["name"]!r} must have {len(members)} entries')
        return dict(zip(members, entry[key]))

    name, parents = entry["name"], entry["parents"]
    if "strengths" in entry:
        leak = _field(entry, "leak", int | float)
        return NoisyOr(name, for_each(parents, "strengths"), leak, for_each([*parents, name], "present"))
    return NoisyMax(name, for_each(parents, "rows"), _field(entry, "leak", list), _field(entry, "levels", list))


def _factor_graph(document: dict[str, Any], names: Labels, states: list[Labels]) -> Model:
    tables, kinds = [], []
    for index, entry in enumerate(_field(document, "tables", list)):
        log = isinstance(entry, dict) and "log_weights" in entry
        values = _field(entry, "log_weights" if log else "weights", list)
        tables.append(as_weights([-math.inf if x is None else x for x in values], f"table {index}", log=log))
        kinds.append(LOG if log else LINEAR)
    scopes, used, powers = [], [], {}
    for index, entry in enumerate(_field(document, "factors", list)):
        scopes.append(_scope(names, _field(entry, "variables", list), f"factor {index}"))
        if entry.get("parity") is True:
            if any(len(states[v]) != 2 for v in scopes[-1]):
                raise InputError(f"factor {index} is a parity check, so each of its variables must have two states")
            used.append(len(tables))
            continue
        used.append(int(_field(entry, "table", int)))
        if not 0 <= used[-1] < len(tables):
            raise InputError(f"factor {index} names table {used[-1]}, which is not there")
        _check_size(tables[used[-1]], states, scopes[-1], f"the table of factor {index}")
        if "weight" in entry:
            if kinds[used[-1]] != LOG:
                raise InputError(f"factor {index} has a weight, so its table must hold log_weights")
            powers[index] = _field(entry, "weight", int | float)
    packed = pack([len(each) for each in states], scopes, tables, np.append(kinds, PARITY)[used].tolist())
    packed = packed._replace(at=starts([table.size for table in tables])[used])
    if powers:
        packed = packed._replace(powers=as_floats([powers.get(f, 1) for f in range(len(used))], "the weights"))
        sharers = defaultdict(list)
        for f in powers:
            sharers[used[f]].append(f)
        for number, own in sharers.items():
            check_multiples(packed.powers[own], tables[number], f"the weights on table {number}")
    return graph_of(names, states, packed)


def write(model: Model) -> Iterator[str]:
    """Writes the model as JSON, with one line for each variable, table and factor."""
    sections: dict[str, list[Any]] = {"variables": [_declared(*each) for each in model.states.items()]}
    if template := model.data.template:
        model = wrapped(BayesNet, model.data)
        sections["later"] = [_later(template, node) for node in template.nodes[template.n :]]
    if isinstance(model, BayesNet):
        for v, entry in enumerate(sections["variables"]):
            entry.update(parents=model.parents[entry["name"]], **_distribution(model.data, v))
    else:
        powers, packed = model.data.packed.powers, model.data.packed._replace(powers=np.empty(0))
        tabled = np.flatnonzero(packed.kinds != PARITY)
        numbers = np.full(len(packed.at), -1)
        _, first, numbers[tabled] = np.unique(packed.at[tabled], return_index=True, return_inverse=True)
        sections["tables"] = [
            {
                "log_weights" if packed.kinds[f] == LOG else "weights": [
                    None if x == -math.inf else x for x in packed.table(f).tolist()
                ]
            }
            for f in tabled[first]
        ]
        sections["factors"] = [
            {"variables": scope} | ({"table": n} if n >= 0 else {"parity": True})
            for scope, n in zip(model.data.scopes(), numbers.tolist())
        ]
        for f in np.flatnonzero(powers != 1).tolist():
            sections["factors"][f]["weight"] = powers.item(f)
    recall = model.data.recall
    kind = "FactorGraph" if not isinstance(model, BayesNet) else "BayesNet" if recall is None else "InfluenceDiagram"
    if (unparsed := model.data.unparsed) and unparsed.format in _PRUNING:
        unparsed = import_module(f"sepset.formats.{_PRUNING[unparsed.format]}").pruned(model.data, unparsed)
    for v, entry in enumerate(sections["variables"]):
        entry |= _annotations(model.data, v, unparsed)
    # A file is of the oldest version that can hold it, so that as many releases as possible can open it.
    keys = {key for entries in sections.values() for entry in entries for key in entry}
    version = max([3 if recall is not None else 2 if unparsed else 1, *(_SINCE.get(key, 1) for key in keys)])
    kind, version = ("DynamicNet", 4) if template else (kind, version)
    yield f'{{"format": "sepset", "version": {version}, "kind": "{kind}"'
    yield "" if recall is None else f', "recall": {json.dumps(recall)}'
    if template:
        yield f', "static": {json.dumps([model.variables[v] for v in sorted(template.static)])}'
    if unparsed:
        yield f',\n"unparsed": {json.dumps({"format": unparsed.format, "parts": [*map(str, unparsed.parts)]})}'
    for key, entries in sections.items():
        yield f',\n"{key}": ['
        yield from (f"{',' * bool(i)}\n  {json.dumps(entry)}" for i, entry in enumerate(entries))
        yield "\n]"
    yield "}\n"


def _declared(name: Label, states: tuple[Label, ...]) -> dict[str, Any]:
    entry: dict[str, Any] = {"name": name, "states": states} if states else {"name": name}
    if isinstance(states, Intervals):
        edges = [edge if math.isfinite(edge) else str(edge) for edge in states.edges]  # JSON has no infinity.
        entry["intervals"] = {"edges": edges, "closed": states.closed, "inclusive": states.inclusive}
        entry["intervals"] |= {"span": states.span} if states.span else {}
    return entry


def _annotations(data: ModelData, v: int, unparsed: Unparsed | None) -> dict[str, Any]:
    entry, labels = dict[str, Any](), data.states[v].labels
    if notes := known(data.notes.get(v, NO_NOTES)):
        titles = notes.get("state_titles")
        entry["notes"] = notes | ({"state_titles": [titles.get(label) for label in labels]} if titles else {})
    if unparsed and (node := unparsed.nodes.get(v)):
        ids = [node.states.get(label, "") for label in labels]
        entry["unparsed"] = node._asdict() | {"states": ids, "parts": [*map(str, node.parts)]}
    return entry


def _distribution(net: NetworkData, v: int) -> dict[str, Any]:
    node, family = net.compact.get(v), net.family(v)
    if isinstance(node, Choice | Payoffs):
        return {"utilities": node.values.tolist()} if isinstance(node, Payoffs) else {"decision": True}
    if v in net.gaussians:
        *slopes, intercept, sd = net.gaussians[v].rows.T.tolist()
        return {"intercept": intercept, "sd": sd, "slopes": slopes}
    if v in net.deterministic:
        return {"results": [family[-1].labels[state] for state in net.rows(v).argmax(axis=1).tolist()]}
    if not isinstance(node, Influences):
        return {"table": net.rows(v).ravel().tolist()}
    levels = [family[-1].labels[state] for state in node.levels]
    if node.present is None:
        return {"levels": levels, "leak": node.leak.tolist(), "rows": [rows.tolist() for rows in node.rows]}
    return {
        "strengths": [rows.item(state, 1) for rows, state in zip(node.rows, node.present)],
        "leak": node.leak.item(1),
        "present": [*(states.labels[state] for states, state in zip(family, node.present)), levels[1]],
    }
