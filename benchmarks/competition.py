"""The UAI 2014 competition's models: log Z beside cotengra, and all marginals against the clock."""

import math

import numpy as np

import sepset
from benchmarks.exact import load_kernels
from benchmarks.measure import DATA, Table, cell, fastest, isolated, ratio, timed, times

FOLDER = DATA / "uai" / "MAR"


def names(chosen):
    every = sorted(path.name.removesuffix(".uai.gz") for path in FOLDER.glob("*.uai.gz"))
    return [name for name in every if not chosen or name in chosen or name.split("_")[0] in chosen]


def load(name):
    return sepset.read(FOLDER / f"{name}.uai.gz"), sepset.read_evidence(FOLDER / f"{name}.uai.evid")


def published_marginals(name):
    words = iter((FOLDER / f"{name}.uai.MAR").read_text().split()[2:])
    return [[float(next(words)) for _ in range(int(size))] for size in words]


def published_log10_z(name):
    return float((FOLDER / f"{name}.uai.PR").read_text().split()[1])


def ours_log_z(name):
    load_kernels()
    copies = [load(name) for _ in range(3)]  # A new model each time, so that no plan is reused.
    log_z, time = fastest(lambda: sepset.infer(*copies.pop()).log_z, 3)
    return {"answers": [log_z], "time": time}


def cotengra_log_z(name, threads):
    import cotengra
    from threadpoolctl import threadpool_limits

    model, evidence = load(name)
    tables, scopes = [], []
    for factor in model.factors:
        fixed = {v: evidence.get(v, 0) for v in factor.variables if v in evidence or len(model.states[v]) == 1}
        restricted = factor.restrict(fixed)
        tables.append(np.array(restricted.table))
        scopes.append(restricted.variables)

    def contract(tables, scopes):
        mantissa, exponent = cotengra.array_contract(tables, scopes, (), optimize="auto", strip_exponent=True)
        return math.log(mantissa) + exponent * math.log(10)

    contract([np.ones((2, 2))] * 40, [(i, (i + 1) % 40) for i in range(40)])  # Loads its modules.
    with threadpool_limits(threads):
        log_z, time = timed(lambda: contract(tables, scopes))
    return {"answers": [log_z], "time": time}


def log_z(chosen):
    """log Z, planning included, beside cotengra."""
    table = Table("log Z, planning included", "model", "sepset", "memory", "cotengra", "memory", "ratio")
    for name in names(chosen):
        ours, peer = isolated(ours_log_z, name), isolated(cotengra_log_z, name, 2, limit=30)
        if peer.get("memory", 0) > 150e6:  # Large enough for BLAS's threads to matter.
            peer = min(peer, isolated(cotengra_log_z, name, 1, limit=30), key=lambda r: r.get("time", math.inf))
        gain = ratio(ours, peer, 1e-6)
        table.row(name, gain, cell(ours), cell(ours, "memory"), cell(peer), cell(peer, "memory"), times(gain))
    return table.close()


def ours_marginals(name):
    load_kernels()

    def solve():
        posterior = sepset.infer(*load(name), sepset.Exact(max_memory="7GB"))
        return posterior.marginals(), posterior.log_z

    (marginals, found), time = timed(solve)
    flat = np.concatenate([each.to_numpy() for each in marginals.values()])
    published = np.concatenate(published_marginals(name))
    log10_z = published_log10_z(name)
    return {"time": time, "MAR": np.abs(flat - published).max(), "PR": abs(found / math.log(10) / log10_z - 1)}


def marginals(chosen):
    """From a file to all marginals within 8 GB, against the published answers."""
    table = Table("All marginals of the competition's models", "model", "time", "memory", "MAR error", "PR error")
    for name in names(chosen):
        ours = isolated(ours_marginals, name)
        errors = [f"{ours[task]:.0e}" if task in ours else "" for task in ("MAR", "PR")]
        table.row(name, None, cell(ours), cell(ours, "memory"), *errors)
    return table.close()
