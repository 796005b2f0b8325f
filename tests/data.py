"""The public models, which are not part of the project. Tests that need them skip when they are absent."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import sepset

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SEPSET_DATA", ROOT.parent / "shared" / "data"))

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is absent: set SEPSET_DATA")


def names_in(folder, ending):
    found = sorted(path.name.removesuffix(ending) for path in (DATA / folder).glob(f"*{ending}"))
    return found or ["absent"]


def network(name):
    return sepset.read(DATA / "bnlearn" / f"{name}.bif.gz")


@cache
def answers(folder):
    return json.loads((DATA / folder / "answers.json").read_text())


def textbook_diagram(name, recall):
    """One of the small decision problems, and its best expected utility."""
    document = json.loads((DATA / "decision" / f"{name}.json").read_text())
    states, nodes = {node["name"]: node["states"] for node in document["nodes"] if "states" in node}, []
    for node in document["nodes"]:
        name, parents = node["name"], node["parents"]
        if node["type"] == "decision":
            nodes.append(sepset.Decision(name, parents))
        else:
            table = np.reshape(node["table"], [len(states[v]) for v in (*parents, name) if v in states])
            nodes.append((sepset.CPT if name in states else sepset.Utility)(name, table, parents))
    return sepset.InfluenceDiagram(nodes, states, recall), document["meu"]


def dynamic_network(name):
    """One of the public dynamic networks, a frame of its observations, and its file's contents."""
    import pandas as pd

    document = json.loads((DATA / "dynamic" / f"{name}.json").read_text())
    states = {node["name"]: node["states"] for node in document["nodes"]}

    def cpt(name, parents, table):
        shape = [len(states[v]) for v in (*(parent for parent, _ in parents), name)]
        return sepset.CPT(name, np.reshape(table, shape), [sepset.Lag(v, lag) if lag else v for v, lag in parents])

    first = [cpt(node["name"], **node["initial"]) for node in document["nodes"]]
    later = [cpt(node["name"], **node["transition"]) for node in document["nodes"]]
    observed = [node["name"] for node in document["nodes"] if node["observed"]]
    columns = zip(observed, np.transpose(document["observations"]))
    frame = pd.DataFrame({name: np.array(states[name])[codes] for name, codes in columns})
    return sepset.DynamicNet(first, later, states), frame, document
