"""Belief propagation between the copies of a split model, with exact inference inside it (Choi and Darwiche, 2006).

With every variable split it is loopy belief propagation, and with none it is exact.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from sepset.engines.bounds.relaxation import Relaxation, clipped_logs
from sepset.engines.estimate import IMPOSSIBLE, Estimate, proven

_TOLERANCE, _MOST_ROUNDS, _LEAST_LOG = 1e-6, 200, -40.0


def compensate(relaxed: Relaxation, going: Callable[[], bool]) -> Estimate:
    cavities = np.zeros(relaxed.first_state[-1])
    counts = np.repeat(relaxed.n_copies, relaxed.split.graph.cards)
    step, last = 1.0, math.inf
    for rounds in range(1, _MOST_ROUNDS + 1):  # noqa: B007
        beliefs, log_z = relaxed.run(cavities)
        if log_z == -math.inf:
            return IMPOSSIBLE
        if relaxed.is_exact:
            return proven(relaxed.marginals(beliefs), log_z)
        messages = np.where(beliefs > 0, clipped_logs(beliefs) - cavities, -200.0)
        total = relaxed.over_copies(messages)
        agreed = relaxed.normalised(total)
        residual = float(np.abs(np.exp(agreed) - beliefs).max())
        if residual < _TOLERANCE or not going():
            break
        step = min(1.1 * step, 0.9) if residual < last else max(step / 1.5, 0.2)
        last = residual
        cavities += step * (np.maximum(relaxed.normalised(total - messages), _LEAST_LOG) - cavities)
    # Bethe's correction: the log total of each variable's belief, shared among its copies.
    log_z += float(((total - agreed) / counts)[relaxed.first_state[:-1]].sum())
    return Estimate(relaxed.marginals(beliefs), log_z, converged=residual < 1e-4, iterations=rounds, residual=residual)
