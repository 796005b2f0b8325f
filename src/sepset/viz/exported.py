"""A model's exact program as JSON, which `static/program.js` runs in a page that has no server."""

from __future__ import annotations

import json
import math
from typing import Any

import numpy as np

from sepset.engines.exact.program.planner import Planned
from sepset.engines.exact.tasks.export import as_lists, general_plan
from sepset.errors import InputError, TooExpensive
from sepset.methods.engines import plan_cache
from sepset.methods.exact import EXACT, Exact, engine_options, require_exact
from sepset.model.arrays import Floats
from sepset.model.base import Model, check_model
from sepset.model.data import ModelData
from sepset.runtime.memory import format_bytes

# A click at this cost takes a second or two. It is `Tree.cost`, and more for each step however small.
MOST_COST, _STEP_COST = 5 * 10**7, 500
MOST_BYTES = 20 * 10**6
MOST_ENTRIES = 10**7  # in the tables, before any that are alike are merged
_HOPELESS = 10**5 * MOST_COST  # entries in an order's cliques, from which no search would come within the limit
_SAMPLE = 1000


def exported(model: Model, method: Exact = EXACT) -> dict[str, Any]:
    """The plan for any findings, with its tables. `method` shapes the plan.

    Raises InputError if the model is not a finite set of discrete variables, and TooExpensive past the limits above.
    """
    data, method = _discrete(model), require_exact(method, "an offline page")
    program = {"states": data.cards.tolist(), **as_lists(_affordable_plan(data, method))}
    if (size := _bytes_as_json(program)) > MOST_BYTES:
        raise _refusal(f"its program takes about {format_bytes(size)}, and the limit is {format_bytes(MOST_BYTES)}")
    return program | {"tables": [{kind: _numbers(own[kind]) for kind in own} for own in program["tables"]]}


def _discrete(model: Model) -> ModelData:
    data = check_model(model, diagrams=True, dynamic=True)
    if data.recall is not None:
        raise InputError(
            "an offline page cannot make an influence diagram's decisions: use `sepset serve`, or draw the network of"
            " its best strategy, from `sepset decide -o` or to_bayesnet()"
        )
    if data.template is not None:
        raise InputError("an offline page has no steps: use `sepset serve`, or unroll the dynamic network")
    data.require_discrete("an offline page", "use `sepset serve`, or learn the model with bins")
    return data


def _affordable_plan(data: ModelData, method: Exact) -> Planned | None:
    # Each variable brings a step, so the longest models are refused before they are even packed.
    _check_cost(_STEP_COST * len(data.names), "at least")
    plans, options = plan_cache(data), engine_options(method, data)
    graph = plans.builder.packed.graph
    steps_cost = _STEP_COST * (len(data.names) + len(graph.start) - 2)
    _check_cost(steps_cost, "at least")
    if (entries := graph.total_entries()) > MOST_ENTRIES:
        raise _refusal(f"its tables have {entries:.3g} entries, and the limit is {MOST_ENTRIES:.3g}")
    # Nothing runs here, so the method's own limit on memory has no say.
    options = options._replace(limits=options.limits._replace(memory=8 * MOST_ENTRIES))
    try:
        planned = general_plan(plans, options, _HOPELESS)
    except TooExpensive as error:
        raise _refusal(f"no plan was found that comes near the limit of {MOST_COST:.3g} operations a click") from error
    if planned is not None:
        _check_cost(planned.tree.cost + steps_cost, "about")
    return planned


def _check_cost(cost: float, how: str) -> None:
    if cost > MOST_COST:
        raise _refusal(f"a click would take {how} {cost:.3g} operations, and the limit is {MOST_COST:.3g}")


def _bytes_as_json(program: dict[str, Any]) -> float:
    """From a sample of the tables' entries, since writing millions of them would make a refusal slow."""
    entries = np.concatenate([array for table in program["tables"] for array in table.values()])
    sample = _numbers(np.random.default_rng(0).choice(entries, _SAMPLE))
    write = json.JSONEncoder(separators=(",", ":")).encode
    return len(write(program | {"tables": []})) + len(write(sample)) * len(entries) / _SAMPLE


def _numbers(entries: Floats) -> list[float | None]:
    """JSON has no infinity, and writes 0 in fewer characters than 0.0."""
    return [None if x == -math.inf else int(x) if abs(x) < 1e15 and x.is_integer() else x for x in entries.tolist()]


def _refusal(reason: str) -> TooExpensive:
    return TooExpensive(f"this model is too large for an offline page: {reason}. Use `sepset serve`.")
