"""The part of the tour that goes through dynamic networks."""

from __future__ import annotations

from typing import cast

import numpy as np

import sepset


def dynamic_networks(rng: np.random.Generator) -> None:
    level = sepset.Gaussian("level", 0, 1, {sepset.Lag("level"): 1})
    # A reading so sharp that the steps need logarithms.
    first = [sepset.Gaussian("reading", [0, 1], 0.01, parents="rain"), sepset.Gaussian("level", 0, 1)]
    net = cast(sepset.DynamicNet, sepset.example("umbrella")).replace(first, [level])
    sepset.track(net, sepset.simulate(net, 2, seed=rng).drop(columns="rain")).most_probable()
    sepset.fit(sepset.simulate(net, 3, 3, seed=rng).drop(columns="rain"), net, max_iter=1, sequences="sequence")
