"""Opens the models that version 0.1.0 pickled, which held their arrays themselves."""

from __future__ import annotations

import sys
from typing import Any

from sepset.model.data import ModelData, NetworkData, PairwiseData
from sepset.model.nodes import cpt, noisy

# A pickle names the model's class first, so these are in place by the time that it names a node's.
sys.modules.update({"sepset.model.cpt": cpt, "sepset.model.noisy": noisy})


def migrated(model: object, state: dict[str, Any]) -> ModelData:
    names, states = state["_names"], state["_states"]
    if "_pairwise" in state:
        return PairwiseData(state["_pairwise"], states[0] if states else None, type(model).__name__ == "Chain")
    packed = state["_packed"]
    if "_compact" not in state:
        return ModelData(names, states, packed)
    compact = {v: node._bind([states[u] for u in packed.graph.scope(v)]) for v, node in state["_compact"].items()}
    return NetworkData(names, states, packed, compact)
