"""Growth with size, and the memory limit."""

import numpy as np

import sepset
from benchmarks.exact import load_kernels
from benchmarks.measure import Table, cell, fastest, isolated, ratio, timed

SHAPES = "chain", "star", "random tree"


def random_tree(shape, n):
    """The children, their parents, and a table for each variable."""
    rng, children = np.random.default_rng(0), np.arange(1, n)
    parents = {"chain": children - 1, "star": 0 * children, "random tree": rng.integers(children)}[shape]
    return children, parents, rng.dirichlet([1, 1], (n, 2))


def tree_marginals(shape, method, n=1_000_000):
    children, parents, tables = random_tree(shape, n)
    edges, pairwise = np.stack((parents, children), 1), np.log(tables[1:])

    def work():
        model = sepset.FactorGraph.pairwise(np.zeros((n, 2)), edges, pairwise)
        return sepset.infer(model, {n - 1: 1}, method).marginals().to_numpy()

    answer, time = fastest(work, 2, 30)
    return {"answers": [answer], "time": time}


def trees(_):
    """From arrays to all marginals of a tree of a million variables, beside the two passes of LoopyBP."""
    table = Table("A tree of a million variables", "shape", "Exact", "memory", "LoopyBP", "ours over it")
    for shape in SHAPES:
        exact, passes = (isolated(tree_marginals, shape, method) for method in (sepset.Exact(), sepset.LoopyBP()))
        gain = ratio(exact, passes)
        table.row(shape, None, cell(exact), cell(exact, "memory"), cell(passes), f"{1 / gain:.1f}" if gain else "")
    return table.close()


def tree_query(shape, n, builder):
    load_kernels()
    children, parents, tables = random_tree(shape, n)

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
        for shape in SHAPES:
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
