"""Two one-thread Dask workers beside one, and what a task and a slice cost."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import sepset
from benchmarks import networks
from benchmarks.measure import Table, duration, timed, times
from sepset.engines.exact.tasks.marginals import one_off
from sepset.methods.engines import plan_cache
from sepset.methods.exact import engine_options
from sepset.model.evidence import NO_EVIDENCE
from sepset.runtime.cluster import Cluster


def grid(side):
    rng = np.random.default_rng(0)
    return sepset.FactorGraph.grid(rng.normal(size=(side, side, 2)), rng.normal(size=(2, 2)))


def log_z(model, method):
    return sepset.infer(model, {}, method).log_z


def nothing(shared, item):
    return None


def slicing_costs(model, client):
    """The operations of the plans that so many workers would get, as the planner counts them."""
    engine, options = plan_cache(model.data), engine_options(sepset.Exact(max_memory="8GB"))
    for workers in (1, 2, 10, 100):
        limits = options.limits._replace(cluster=Cluster.of(client)._replace(workers=workers))
        nothing_asked = engine.builder.everything[:0]
        problem = engine.builder.build(NO_EVIDENCE, nothing_asked)
        executor, _ = one_off(engine, problem, nothing_asked, 0, options._replace(limits=limits))
        yield workers, executor.slicing.n_slices, executor.cost


def two_workers(chosen):
    """Ten million Parquet rows, and log Z of a sliced grid."""
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    net, results = networks.load("alarm"), {}
    frame = sepset.infer(net).sample(500_000, seed=0)
    frame = frame.mask(np.random.default_rng(0).random(frame.shape) < 0.3)
    with tempfile.TemporaryDirectory() as folder:
        for part in range(20):
            frame.to_parquet(Path(folder, f"{part}.parquet"))
        for workers in (1, 2):
            options = {
                "n_workers": workers,
                "threads_per_worker": 1,
                "dashboard_address": "127.0.0.1:0",
                "host": "127.0.0.1",
            }
            with LocalCluster(**options) as cluster, Client(cluster) as client:
                method = sepset.Exact(client=client, max_memory="50MB")
                rows = dd.read_parquet(folder)
                jobs = {
                    "10 million Parquet rows": lambda rows=rows: (
                        sepset.predict_proba(net, rows, ["LVFAILURE"]).sum().compute().iloc[0]
                    )
                }
                for side in (25, 27):
                    job = partial(log_z, grid(side), method)
                    jobs |= {
                        f"log Z of a {side} x {side} grid, in slices of 50 MB": job,
                        f"the same {side} x {side} again, with its tree kept": job,
                    }
                sepset.predict_proba(net, rows.partitions[:4], ["LVFAILURE"]).sum().compute()  # Loads the kernels.
                log_z(grid(18), sepset.Exact(client=client, max_memory="1MB"))
                for name, job in jobs.items():
                    results.setdefault(name, []).append(timed(job))
                task = timed(lambda: list(Cluster.of(client).map(nothing, None, range(500), 128)))[1] / 500
                costs = list(slicing_costs(grid(27), client)) if workers == 2 else []
    table = Table("Dask workers of one thread", "work", "one worker", "two", "ratio")
    for name, ((one, slow), (two, fast)) in results.items():
        np.testing.assert_allclose(one, two)
        table.row(name, slow / fast, duration(slow), duration(fast), times(slow / fast))
    print(f"\nAn empty task costs {duration(task)}.")
    for workers, slices, cost in costs:
        print(
            f"{workers} workers of 8 GB: {slices} slices of the larger grid, {cost / costs[0][2]:.2f}x the operations."
        )
    return table.close()
