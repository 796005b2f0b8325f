"""Small jobs that between them call every kernel, with every signature that it can have.

The tests fail if any of them calls a kernel with a signature that is not reached here.
"""

from __future__ import annotations

import warnings

import numpy as np

import sepset
from sepset.engines.exact.cpu.work_queue import QUEUE_SIZE, assist
from sepset.engines.exact.problem.reduced import reduced_model
from sepset.engines.search.annealing import Annealer
from sepset.engines.search.pruning import best_above
from sepset.engines.search.shifting import Shifted
from sepset.learning.mixed_rows import statistics_of
from sepset.methods.engines import plan_cache
from sepset.methods.exact import EXACT, engine_options
from sepset.model.evidence import NO_EVIDENCE
from sepset.planning.sweep import sweep_stages
from sepset.runtime.semiring import LOGS, MAXIMA, WEIGHTS

_ORDINARY, _EXTREME = 1.0, 2000.0  # Scores of the second size need logarithms.


def tour() -> None:
    with warnings.catch_warnings(action="ignore", category=sepset.SepsetWarning):  # The jobs are too small to be sound.
        for part in (_exact, _tables, _propagation, _sampling, _search, _sequences, _gaussians, _time):
            part(np.random.default_rng(0))


def _grid(rng: np.random.Generator, side: int, states: int, scale: float = _ORDINARY) -> sepset.FactorGraph:
    return sepset.FactorGraph.grid(scale * rng.normal(size=(side, side, states)), scale * np.eye(states))


def _exact(rng: np.random.Generator) -> None:
    for scale in (_ORDINARY, _EXTREME):
        for states in (2, 9):  # The larger has dense steps.
            posterior = sepset.infer(_grid(rng, 2, states, scale))
            posterior.marginal(0)
            posterior.sample(2, seed=0)
            posterior.most_probable()
            posterior.most_probable([0])
    sepset.infer(sepset.example("asia"), method=sepset.Exact(effort="thorough")).marginals()
    causes = [sepset.CPT(cause, [0.5, 0.5]) for cause in range(9)]
    sepset.infer(sepset.BayesNet([*causes, sepset.NoisyOr(9, dict.fromkeys(range(9), 0.5))]), {9: 1}).marginal(0)
    for semiring in (WEIGHTS, LOGS, MAXIMA):  # A job that threads would share is far too long to run as Python.
        assist(np.empty(1), np.empty(1, np.uint32), np.zeros(QUEUE_SIZE, np.int64), semiring, 1)


def _tables(rng: np.random.Generator) -> None:
    for rare in (0.1, 1e-300):
        table = [[1 - rare, rare], [rare, 1 - rare]]
        net = sepset.BayesNet([sepset.CPT(0, [0.5, 0.5]), *(sepset.CPT(v, table, [0]) for v in range(1, 9))])
        rows = sepset.infer(net).sample(16, seed=0)
        gaps = rows.mask(rng.random(rows.shape) < 0.3)
        sepset.predict_proba(net, gaps.drop(columns=0), [0])
        sepset.impute(net, gaps)
        sepset.score_samples(net, rows)
        sepset.fit(gaps, net.to_networkx(), prior=rare, max_iter=1)
        sepset.fit(gaps, net.to_factor_graph(), max_iter=1)
    sepset.fit(rows, net.to_factor_graph(), likelihood="pseudo", max_iter=1)
    sepset.learn_structure(rows.iloc[:, :2], search="pc")
    sepset.learn_structure(gaps.iloc[:4, :2], states=range(11))  # With so many states, the gaps are sampled.


def _propagation(rng: np.random.Generator) -> None:
    # A large model whose variables all have the same few states has kernels of its own.
    grids = [_grid(rng, 2, 2), _grid(rng, 2, 2, _EXTREME), *(_grid(rng, 23, states) for states in (2, 3, 4))]
    for schedule in ("sequential", "residual"):
        method = sepset.LoopyBP(schedule=schedule, max_iter=1)
        for grid in grids:
            sepset.infer(grid, method=method).marginal(0)
        sepset.infer(grids[0], method=method).most_probable()
    sepset.infer(grids[0], method=sepset.LoopyBP()).factor_marginals()
    sepset.infer(grids[0], method=sepset.MeanField()).marginals()
    sepset.decode_ldpc([[1, 1, 0], [0, 1, 1]], [[-2.0, 0.5, -2.0], [-2000.0, 0.5, -2000.0]])
    sepset.propagate_labels(grids[0].to_networkx(), {0: "a"})


def _sampling(rng: np.random.Generator) -> None:
    for method in (sepset.Gibbs(samples=16), sepset.ImportanceSampling(samples=16)):
        sepset.infer(sepset.example("asia"), {"xray": "yes"}, method).marginals()


def _search(rng: np.random.Generator) -> None:
    grid = _grid(rng, 2, 3)
    sepset.infer(grid, method=sepset.GraphCut()).most_probable()
    # Which kernels a timed search reaches depends on the clock, so they are called here one by one.
    builder, limits = plan_cache(grid.data).builder, engine_options(EXACT).limits
    reduced = reduced_model(builder, NO_EVIDENCE, builder.everything, limits)
    assert reduced is not None
    shifted = Shifted(reduced.logs)
    shifted.sweep()
    best_above(shifted, shifted.bound() - 99, limits, lambda: True)
    sweep_stages(reduced.logs.graph, 0, 1)
    Annealer(shifted.field, 1e-4, rng).run(shifted.decoded())


def _sequences(rng: np.random.Generator) -> None:
    for scale in (_ORDINARY, _EXTREME):
        posterior = sepset.infer(sepset.Chain(scale * rng.random((3, 2)), scale * rng.random((2, 2, 2))))
        posterior.marginals()
        posterior.sample(1, seed=0)
        posterior.most_probable()
    for emissions in ("symbols", "gaussian", "poisson"):
        sepset.HMM(2, emissions=emissions, max_iter=1, restarts=1).fit([[0, 1, 1]]).predict([[0]])
    sepset.HMM(2, covariance="full", mixtures=2, max_iter=1, restarts=1).fit([[0.5, 1.5, 1.25]])
    tagger = sepset.CRF(max_iterations=1).fit([[{"word": "a"}, {"word": "b"}]], [["x", "y"]])
    tagger.predict([[{"word": "a"}]])
    tagger.predict_proba([[{"word": "a"}]])


def _time(rng: np.random.Generator) -> None:
    # A reading so sharp that the steps need logarithms.
    first = [sepset.CPT(0, [0.5, 0.5]), sepset.Gaussian(1, [0, 1], 0.01, parents=0), sepset.Gaussian(2, 0, 1)]
    net = sepset.DynamicNet(first, [sepset.Gaussian(2, 0, 1, {sepset.Lag(2): 1})])
    run = sepset.track(net, sepset.simulate(net, 2, seed=rng).drop(columns=0))
    run.smoothed()
    run.most_probable()


def _gaussians(rng: np.random.Generator) -> None:
    switch, first = sepset.CPT(0, [0.5, 0.5]), sepset.Gaussian(1, [0, 1], 1, parents=0)
    net = sepset.BayesNet([switch, first, sepset.Gaussian(2, 0, 1, {1: 1})])
    rows = sepset.infer(net).sample(8, seed=0)
    sepset.learn_structure(rows, states=net.states)
    sepset.learn_structure(rows, states=net.states, search="pc")
    sepset.fit(rows.mask(np.eye(8, 3, dtype=bool)), net, max_iter=1)
    statistics = statistics_of(net.data)
    statistics.pooled(np.array([statistics.empty()] * 2))  # as the parts of a Dask frame are
