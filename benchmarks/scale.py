"""Growth with size, the memory limit, and starting up."""

import numpy as np

import sepset
from benchmarks.exact import load_kernels
from benchmarks.measure import Table, cell, fastest, isolated, timed


def tree_query(shape, n, builder):
    load_kernels()
    rng, children = np.random.default_rng(0), np.arange(1, n)
    parents = {"chain": children - 1, "star": 0 * children, "random tree": rng.integers(children)}[shape]
    tables = rng.dirichlet([1, 1], (n, 2))

    def build():
        if builder == "pairwise":
            return sepset.FactorGraph.pairwise(np.zeros((n, 2)), np.stack((parents, children), 1), np.log(tables[1:]))
        nodes = [sepset.CPT(v, tables[v], [parent]) for v, parent in enumerate(parents.tolist(), 1)]
        return sepset.BayesNet([sepset.CPT(0, tables[0, 0]), *nodes])

    def work():
        model = build()
        sepset.plan(model)
        sepset.infer(model, {n - 1: 1}).marginals()

    return {"time": fastest(work, 2)[1]}


def growth(_):
    """Building, planning and querying trees of two sizes."""
    table = Table("Growth with size", "model", "variables", "time", "with ten times as many", "memory", "growth")
    for builder, n in (("BayesNet", 10_000), ("pairwise", 100_000)):
        for shape in ("chain", "star", "random tree"):
            small, large = (isolated(tree_query, shape, size, builder) for size in (n, 10 * n))
            factor = f"{large['time'] / small['time']:.1f}" if "time" in large else ""
            table.row(f"{shape}, {builder}", None, f"{n:,}", cell(small), cell(large), cell(large, "memory"), factor)
    return table.close()


def grid_query(side, max_memory):
    load_kernels()
    rng = np.random.default_rng(0)
    grid = sepset.FactorGraph.grid(rng.normal(size=(side, side, 2)), rng.normal(size=(2, 2)))
    answer, time = timed(lambda: sepset.infer(grid, method=sepset.Exact(max_memory=max_memory)).marginals())
    return {"answer": answer.to_numpy(), "time": time}


def memory(_):
    """A 22 x 22 binary grid under several limits on memory."""
    table = Table("A 22 x 22 grid under a memory limit", "max_memory", "time", "peak memory", "largest difference")
    table.row("a 2 x 2 grid, for scale", None, "", cell(isolated(grid_query, 2, None), "memory"), "")
    results = {limit: isolated(grid_query, 22, limit) for limit in (None, "200MB", "50MB")}
    for limit, result in results.items():
        error = f"{np.abs(result['answer'] - results[None]['answer']).max():.0e}" if "answer" in result else ""
        table.row(limit or "default", None, cell(result), cell(result, "memory"), error)
    return table.close()
