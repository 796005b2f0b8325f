"""One target for every row of a table with 30% of its cells missing."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import sepset
from benchmarks import networks
from benchmarks.exact import THOROUGH, best_route, circuit_programs, load_kernels, pyagrum_engine, pyagrum_marginals
from benchmarks.measure import Table, best_of, cell, duration, fastest, isolated, per_call, ratio, timed, times

ROWS = 100_000
SMALL, LARGE = ["alarm", "hepar2", "hailfinder", "win95pts"], ["andes", "pigs"]


def table_for(name, n_rows=ROWS):
    """The network, a pandas frame of strings, and a target."""
    net, rng = networks.load(name), np.random.default_rng(0)
    target = net.variables[rng.integers(len(net.variables))]
    frame = sepset.infer(net).sample(n_rows, seed=0).drop(columns=target)
    return net, frame.mask(rng.random(frame.shape) < 0.3).astype("str"), target


def rows_of(name):
    """The first rows as evidence. Peers are not charged for making these, nor for building a frame."""
    net, frame, target = table_for(name)
    return (
        net,
        [{k: v for k, v in row.items() if isinstance(v, str)} for row in frame[:3000].to_dict("records")],
        target,
    )


def ours(name):
    _, frame, target = table_for(name)
    sepset.predict_proba(sepset.example("asia"), np.full((99, 8), [-1, 0] * 4), "asia", errors="null")
    sepset.predict_proba(networks.load("insurance"), table_for("insurance", 999)[1], "Age")
    models = [networks.load(name) for _ in range(3)]  # Each is planned anew.
    found, time = fastest(lambda: sepset.predict_proba(models.pop(), frame, target), 3)
    return {"answers": list(found.to_numpy()[:3]), "time": time / ROWS}


def our_loop(name):
    load_kernels()
    net, rows, target = rows_of(name)
    sepset.infer(net, method=THOROUGH).marginals()
    answers, time = per_call(lambda row: sepset.infer(net, row).marginal(target).to_numpy(), rows)
    return {"answers": answers, "time": time}


def pyagrum_loop(name, engine, threads):
    net, rows, target = rows_of(name)
    peer = sepset.to_pyagrum(net)
    inference = pyagrum_engine(peer, engine, threads)
    inference.setTargets({target})
    answers, time = per_call(lambda row: pyagrum_marginals(inference, row, [target])[0], rows)
    return {"answers": answers, "time": time}


def circuit_loop(name):
    net, rows, target = rows_of(name)
    circuit, indicators = networks.to_circuit(net)
    results = []
    for program, _ in circuit_programs(circuit, [circuit.rvs[net.variables.index(target)]]):

        def marginal(row, program=program):
            return program.compute_conditioned(*[indicators[name][label] for name, label in row.items()])[:-1].copy()

        answers, time = per_call(marginal, rows)
        results.append({"answers": answers, "time": time})
    return best_of(results)


def rate(result):
    return result.get("failed") or f"{1 / result['time']:,.0f}"


def beside_peers(chosen):
    """100,000 rows, pandas to pandas and planning included, beside row loops."""
    columns = "sepset", "sepset's loop", "ratio", "pyAgrum", "ratio", "circuit", "ratio"
    table = Table("Rows a second", "network", *columns)
    routes = [("LazyPropagation", 1), ("LazyPropagation", 2), ("VariableElimination", 1)]
    for name in [name for name in SMALL + LARGE if not chosen or name in chosen]:
        batch, loop = isolated(ours, name), isolated(our_loop, name)
        peers = [best_route(pyagrum_loop, name, routes=routes), isolated(circuit_loop, name)] if name in SMALL else []
        gains = [ratio(batch, other) for other in (loop, *peers)]
        cells = [text for other, gain in zip((loop, *peers), gains) for text in (rate(other), times(gain))]
        table.row(name, min(filter(None, gains[1:]), default=None), rate(batch), *cells, *[""] * (6 - len(cells)))
    return table.close()


def interfaces(_):
    """alarm through each kind of table, small and large."""
    import polars

    net, frame, target = table_for("alarm", 1_000_000)
    codes = sepset.infer(net).sample(len(frame), seed=0).apply(lambda column: column.cat.codes).to_numpy()
    kinds = {
        "pandas, strings": frame,
        "pandas, objects": frame.astype(object),
        "pandas, categories": frame.astype("category"),
        "Polars, strings": polars.from_pandas(frame),
        "Arrow, strings": pa.table(frame),
        "array of positions": np.where(np.random.default_rng(0).random(codes.shape) < 0.3, -1, codes),
    }
    table = Table("One call on alarm", "table", "10 rows", "10,000 rows", "1,000,000 rows")
    for kind, cases in kinds.items():
        taken = [fastest(lambda part=cases[:n]: sepset.predict_proba(net, part, target))[1] for n in (10, 10**4, 10**6)]
        table.row(kind, None, *map(duration, taken))
    return table.close()


def _command(path, target):
    report = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))"
    arguments = ["predict", str(networks.path_of("alarm")), str(path), "-t", target, "-o", f"{path}.out{path.suffix}"]
    command = [sys.executable, "-c", f"{report}; from sepset.cli import main; main()", *arguments]
    done, time = timed(lambda: subprocess.run(command, check=True, capture_output=True, text=True))
    return {"time": time, "memory": 1024 * int(done.stdout.split("VmHWM:")[1].split()[0])}


def streaming(_):
    """`sepset predict` on alarm, whole processes, at two sizes. Needs Linux."""

    _, frame, target = table_for("alarm")
    block = pa.table(frame.assign(id=np.arange(ROWS)))
    table = Table("sepset predict", "file", "1 million rows", "memory", "10 million rows", "memory")
    for kind, writer in (("csv", pa.csv.CSVWriter), ("parquet", pa.parquet.ParquetWriter)):
        cells = []
        for copies in (1, 10, 100):  # The first compiles.
            with tempfile.TemporaryDirectory() as folder:
                with writer(path := Path(folder, f"cases.{kind}"), block.schema) as file:
                    for _ in range(copies):
                        file.write_table(block)
                result = _command(path, target)
            cells += [cell(result), cell(result, "memory")] * (copies > 1)
        table.row(kind, None, *cells)
    return table.close()
