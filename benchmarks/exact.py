"""Exact inference on the bnlearn networks: prepared, from a file, and one marginal at a time."""

import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

import sepset
from benchmarks import networks
from benchmarks.measure import Table, best_of, cell, duration, fastest, isolated, per_call, ratio, timed, times

THOROUGH = sepset.Exact(effort="thorough")
PYAGRUM_ROUTES = [(engine, threads) for engine in ("LazyPropagation", "ShaferShenoyInference") for threads in (1, 2)]
# The circuits of the other networks take compiled-knowledge over a minute to build.
COMPILABLE = "alarm andes hailfinder hepar2 insurance mildew pathfinder pigs water win95pts".split()  # noqa: SIM905


@cache
def cases_for(name):
    return networks.draw_cases(networks.load(name), 3000)


def load_kernels():
    """On other models, so that nothing about the timed one is known."""
    rng = np.random.default_rng(0)
    for method in (sepset.Exact(), THOROUGH):
        grid = sepset.FactorGraph.grid(rng.normal(size=(8, 8, 4)), rng.normal(size=(4, 4)))
        sepset.infer(grid, {0: 1}, method).marginals()
        sepset.infer(sepset.example("asia"), {"xray": "yes"}, method).marginal("tub")


def ours_prepared(name, cases):
    load_kernels()
    net = networks.load(name)
    _, prepare = timed(lambda: sepset.infer(net, cases[-1][0], THOROUGH).marginals())
    answers, time = per_call(lambda case: sepset.infer(net, case[0]).marginals().to_numpy(), cases[:-1])
    return {"answers": answers, "time": time, "prepare": prepare}


def pyagrum_engine(peer, engine, threads):
    import pyagrum as gum

    inference = getattr(gum, engine)(peer)
    inference.setNumberOfThreads(threads)
    return inference


def pyagrum_marginals(inference, evidence, variables):
    inference.setEvidence(evidence)
    inference.makeInference()
    return [inference.posterior(name).toarray() for name in variables]


def pyagrum_prepared(name, cases, engine, threads):
    net = networks.load(name)
    peer = sepset.to_pyagrum(net)
    inference = pyagrum_engine(peer, engine, threads)
    pyagrum_marginals(inference, cases[-1][0], net.variables)
    answers, time = per_call(lambda case: pyagrum_marginals(inference, case[0], net.variables), cases[:-1])
    return {"answers": [networks.padded(rows) for rows in answers], "time": time}


def circuit_programs(circuit, outputs=None):
    """The circuit's marginals on each of its quick back ends, with the time to build them."""
    import ck.pgm_circuit.marginals_program as module
    from ck.circuit_compiler import NamedCircuitCompiler

    compile_results = module.compile_results
    for back_end in (NamedCircuitCompiler.CYTHON_VM, NamedCircuitCompiler.LLVM_VM):
        # MarginalsProgram takes no back end, so its default is replaced.
        module.compile_results = partial(compile_results, compiler=back_end)
        yield timed(lambda: module.MarginalsProgram(circuit, outputs))


def circuit_prepared(name, cases):
    net, results = networks.load(name), []
    (circuit, indicators), compiling = timed(lambda: networks.to_circuit(net))
    for program, building in circuit_programs(circuit):

        def marginals(case, program=program):
            return program.compute_conditioned(*[indicators[name][label] for name, label in case[0].items()]).copy()

        answers, time = per_call(marginals, cases[:-1])
        ends = np.cumsum([len(labels) for labels in net.states.values()])
        answers = [networks.padded(np.split(flat, ends)[:-1]) for flat in answers]
        results.append({"answers": answers, "time": time, "prepare": compiling + building})
    return best_of(results)


def best_route(function, *arguments, routes=PYAGRUM_ROUTES):
    """The best route. One that fails on one thread is not tried on two."""
    results, failed = [], set()
    for engine, threads in routes:
        if engine not in failed:
            results.append(isolated(function, *arguments, engine, threads, limit=30))
            failed |= {engine} if "failed" in results[-1] else set()
    return best_of(results)


def prepared(chosen):
    """All marginals after one thorough query, beside pyAgrum."""
    table = Table("All marginals, prepared", "network", "preparing", "sepset", "memory", "pyAgrum", "memory", "ratio")
    for name in networks.names(chosen):
        ours = isolated(ours_prepared, name, cases_for(name))
        peer = best_route(pyagrum_prepared, name, cases_for(name))
        gain = ratio(ours, peer)
        cells = cell(ours, "prepare"), cell(ours), cell(ours, "memory"), cell(peer), cell(peer, "memory")
        table.row(name, gain, *cells, times(gain))
    return table.close()


def circuit(chosen):
    """The same, beside compiled-knowledge's arithmetic circuits."""
    chosen = chosen or COMPILABLE
    table = Table("All marginals, beside a circuit", "network", "preparing", "sepset", "compiling", "circuit", "ratio")
    preparing = compiling = 0.0
    for name in networks.names(chosen):
        ours = isolated(ours_prepared, name, cases_for(name))
        peer = isolated(circuit_prepared, name, cases_for(name))
        if peer.get("prepare", 0) > 60:
            peer = {"failed": "over 60 s to compile"}
        if gain := ratio(ours, peer):
            preparing, compiling = preparing + ours["prepare"], compiling + peer["prepare"]
        table.row(name, gain, cell(ours, "prepare"), cell(ours), cell(peer, "prepare"), cell(peer), times(gain))
    print(f"\nPreparing these took {duration(preparing)} in all, against {duration(compiling)} of compiling.")
    return table.close()


def ours_cold(path, evidence):
    load_kernels()
    _, reading = fastest(lambda: sepset.read(path))
    answer, time = fastest(lambda: sepset.infer(sepset.read(path), evidence).marginals().to_numpy())
    return {"answers": [answer], "time": time, "reading": reading}


def pyagrum_cold(path, evidence, engine, threads):
    import pyagrum as gum

    variables = sepset.read(path).variables

    def answer():
        peer = gum.loadBN(str(path))
        return pyagrum_marginals(pyagrum_engine(peer, engine, threads), evidence, variables)

    rows, time = fastest(answer)
    return {"answers": [networks.padded(rows)], "time": time}


def cold(chosen):
    """From a file to all marginals, beside pyAgrum."""
    table = Table("From file to first answer", "network", "reading", "sepset", "memory", "pyAgrum", "memory", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in networks.names(chosen):
            arguments = networks.unzipped(name, Path(folder)), cases_for(name)[0][0]
            ours = isolated(ours_cold, *arguments)
            peer = best_route(pyagrum_cold, *arguments)
            gain = ratio(ours, peer, 1e-4)  # pyAgrum reads in single precision, and does not rescale rows.
            cells = cell(ours, "reading"), cell(ours), cell(ours, "memory"), cell(peer), cell(peer, "memory")
            table.row(name, gain, *cells, times(gain))
    return table.close()


def edits_for(name):
    """Each is a variable, new numbers for its table, and evidence that is possible under any such numbers."""
    net, rng = networks.load(name), np.random.default_rng(0)
    chosen = [net.variables[v] for v in rng.integers(len(net.variables), size=1000)]
    shapes = [net.cpt(v).table.shape for v in chosen]
    tables = [rng.dirichlet(np.ones(shape[-1]), shape[:-1]) for shape in shapes]
    return list(zip(chosen, tables, [evidence for evidence, _ in cases_for(name)]))


def ours_edited(name, edits):
    load_kernels()
    net = networks.load(name)
    parents = dict(net.parents)

    def answer(edit):
        variable, table, evidence = edit
        edited = net.replace(sepset.CPT(variable, table, parents[variable]))
        return sepset.infer(edited, evidence).marginals().to_numpy()

    sepset.infer(net, {}, THOROUGH).marginals()
    answer(edits[-1])
    answers, time = per_call(answer, edits[:-1])
    return {"answers": answers, "time": time}


def pyagrum_edited(name, edits, engine, threads):
    """It changes its network in place, and its engines do not notice, so each edit needs a new one."""
    net = networks.load(name)
    peer = sepset.to_pyagrum(net)
    before = {variable: peer.cpt(variable).toarray() for variable in net.variables}

    def answer(edit):
        variable, table, evidence = edit
        peer.cpt(variable)[:] = table
        rows = pyagrum_marginals(pyagrum_engine(peer, engine, threads), evidence, net.variables)
        peer.cpt(variable)[:] = before[variable]
        return rows

    answers, time = per_call(answer, edits[:-1])
    return {"answers": [networks.padded(rows) for rows in answers], "time": time}


def edited(chosen):
    """New numbers for a random table and then all marginals, beside pyAgrum."""
    table = Table("Replacing a table", "network", "sepset", "pyAgrum", "ratio")
    for name in chosen or ["alarm", "hepar2", "win95pts", "andes", "pigs"]:
        ours, peer = isolated(ours_edited, name, edits_for(name)), best_route(pyagrum_edited, name, edits_for(name))
        table.row(name, gain := ratio(ours, peer), cell(ours), cell(peer), times(gain))
    return table.close()


def ours_single(name, cases):
    load_kernels()
    net = networks.load(name)
    answers, time = per_call(lambda case: sepset.infer(net, case[0]).marginal(case[1]).to_numpy(), cases, 2.0)
    return {"answers": answers, "time": time}


def pyagrum_single(name, cases, engine, threads):
    peer = sepset.to_pyagrum(networks.load(name))
    inference = pyagrum_engine(peer, engine, threads)

    def marginal(case):
        inference.setTargets({case[1]})
        return pyagrum_marginals(inference, case[0], [case[1]])[0]

    answers, time = per_call(marginal, cases)
    return {"answers": answers, "time": time}


def pgmpy_single(name, cases):
    from pgmpy.inference import VariableElimination

    inference = VariableElimination(sepset.to_pgmpy(networks.load(name)))
    answers, time = per_call(lambda case: inference.query([case[1]], case[0], show_progress=False).values, cases)
    return {"answers": answers, "time": time}


def single(chosen):
    """One marginal with a new target and evidence each call, unprepared, beside the faster of pgmpy and pyAgrum."""
    table = Table("One marginal", "network", "sepset", "memory", "pyAgrum", "pgmpy", "ratio")
    routes = [*PYAGRUM_ROUTES, ("VariableElimination", 1)]
    for name in networks.names(chosen):
        cases = cases_for(name)[:1000]
        ours = isolated(ours_single, name, cases)
        peers = (best_route(pyagrum_single, name, cases, routes=routes), isolated(pgmpy_single, name, cases, limit=30))
        gain = min(filter(None, [ratio(ours, peer) for peer in peers]), default=None)
        table.row(name, gain, cell(ours), cell(ours, "memory"), *map(cell, peers), times(gain))
    return table.close()
