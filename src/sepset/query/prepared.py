"""The engines that a model keeps between questions."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sepset.model.arrays import Floats
from sepset.model.base import Model
from sepset.model.bayesnet import BayesNet
from sepset.model.evidence import Evidence
from sepset.model.noisy import as_chains
from sepset.model.packed import PARITY

if TYPE_CHECKING:
    from sepset.engines.exact.limits import Options
    from sepset.engines.exact.plan_cache import PlanCache
    from sepset.engines.propagation.wiring import Network


def exact_engine(model: Model) -> PlanCache:
    engine: PlanCache | None = model._prepared.get("exact")
    if engine is None:
        from sepset.engines.exact.plan_cache import PlanCache
        from sepset.engines.exact.problem.build import ProblemBuilder

        links = as_chains(model._packed, model._noisy)[1] if isinstance(model, BayesNet) and model._noisy else None
        builder = ProblemBuilder(model._unfolded(), model._directed, len(model.variables), links)
        engine = model._prepared.setdefault("exact", PlanCache(builder))
    return engine


def message_network(model: Model, *, tables: bool = False, maximising: bool = False) -> Network:
    """A parity check has its own rule, or with `tables` a table.

    Then, and for `maximising`, so has a noisy node unless it is wide: its helpers are only right for sums.
    """
    from sepset.engines.propagation.wiring import Network

    checks = not (tables or model._directed) and bool((model._packed.kinds == PARITY).any())
    noisy = model if (tables or maximising) and isinstance(model, BayesNet) and model._noisy else None
    key = "checks" if checks else "noisy" if noisy else "messages"
    if key not in model._prepared:
        packed = model._packed if checks else noisy._tabulated(4096) if noisy else model._unfolded()
        model._prepared[key] = Network(packed, len(model._names))
    network: Network = model._prepared[key]
    return network


def exact_marginals(
    model: Model, evidence: Evidence, asked: list[int] | None, options: Options
) -> tuple[Floats, float]:
    from sepset.engines.exact.tasks.marginals import marginals

    result = marginals(exact_engine(model), evidence, asked, options)
    return result.values, result.log_z
