"""Whole processes, from an empty cache of kernels and from a full one."""

import gzip
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import sepset
from benchmarks import networks
from benchmarks.measure import Table, duration, timed

OURS = """import sepset
print(sepset.infer(sepset.read("alarm.bif"), {"BP": "LOW"}).marginal("HYPOVOLEMIA").to_numpy().tolist())"""
PYAGRUM = """import pyagrum
engine = pyagrum.LazyPropagation(pyagrum.loadBN("alarm.bif"))
engine.setEvidence({"BP": "LOW"})
print(engine.posterior("HYPOVOLEMIA").tolist())"""
SERVICE = """import sepset, time
net, times = sepset.read("alarm.bif"), []
while len(times) < 20_000:
    began = time.perf_counter()
    sepset.infer(net, {"BP": net.states["BP"][len(times) % 3]}).marginals()
    times.append(time.perf_counter() - began)
print(times)"""
COMMANDS = {
    "numpy": [
        "query alarm.bif -e BP=LOW",
        "query alarm.bif -e BP=LOW --most-probable",
        "info alarm.bif",
        "trace alarm.bif HYPOVOLEMIA -e BP=LOW",
        "query hepar2.bif",
        "query insurance.bif",
    ],
    "numpy, pandas": [
        "predict alarm.bif gaps.csv --target HYPOVOLEMIA",
        "fit rows.csv --structure alarm.bif -o fitted.bif",
        "explain alarm.bif HYPOVOLEMIA=TRUE -e BP=LOW -e HRBP=HIGH -e CVP=LOW",
    ],
}


class Processes:
    """Runs Python in a folder of models and cases, with Python's own bytecode cached as after an ordinary install."""

    def __init__(self, folder):
        self.folder = Path(folder)
        unset = "SEPSET_COMPILE", "PYTHONDONTWRITEBYTECODE"
        self.environment = {name: value for name, value in os.environ.items() if name not in unset}
        for name in ("alarm", "hepar2", "insurance", "munin1"):
            (self.folder / f"{name}.bif").write_bytes(gzip.decompress(networks.path_of(name).read_bytes()))
        rows = sepset.infer(sepset.read(self.folder / "alarm.bif")).sample(200, seed=0)
        rows.to_csv(self.folder / "rows.csv", index=False)
        gaps = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)
        gaps.drop(columns="HYPOVOLEMIA").to_csv(self.folder / "gaps.csv", index=False)

    def run(self, arguments, cache=None):
        """Its output and its seconds. By default the cache is a new, empty one."""
        environment = self.environment | {"NUMBA_CACHE_DIR": cache or tempfile.mkdtemp(dir=self.folder)}
        command = [sys.executable, *arguments]
        return timed(lambda: subprocess.check_output(command, cwd=self.folder, env=environment, stderr=subprocess.PIPE))

    def side_by_side(self, ours, yardstick, cache, repeats=9):
        """The outputs and median times of ours cold, ours warm and the yardstick, which take turns."""
        runs = [(self.run(ours), self.run(ours, cache), self.run(yardstick)) for _ in range(repeats)]
        return [output for output, _ in runs[0]], [statistics.median(t for _, t in each) for each in zip(*runs)]


def startup(_):
    """Scripts and commands, beside pyAgrum and beside importing NumPy; then a large job, and a loop of small ones."""
    with tempfile.TemporaryDirectory() as folder:
        processes, full = Processes(folder), str(Path(folder, "full"))
        _, compiling = processes.run(["-m", "sepset", "compile"], full)
        table = Table("Starting up", "process", "no cache", "cached", "yardstick", "its time", "ours over it")

        def row(name, ours, yardstick_name, yardstick):
            outputs, (cold, warm, theirs) = processes.side_by_side(ours, ["-c", yardstick], full)
            assert outputs[0] == outputs[1]
            ratios = f"{cold / theirs:.1f}, {warm / theirs:.1f}"
            table.row(name, None, duration(cold), duration(warm), yardstick_name, duration(theirs), ratios)
            return outputs

        ours, _, theirs = row("A script: one marginal of alarm", ["-c", OURS], "the same in pyAgrum", PYAGRUM)
        assert np.allclose(json.loads(ours), json.loads(theirs), atol=1e-6)
        for modules, commands in COMMANDS.items():
            for command in commands:
                row(f"`{command}`", ["-m", "sepset", *command.split()], f"`import {modules}`", f"import {modules}")
        table.close()

        table = Table("Longer work", "process", "no cache", "cached")
        large = [processes.run(["-m", "sepset", "query", "munin1.bif"], cache) for cache in (None, full)]
        assert large[0][0] == large[1][0]
        table.row("`query munin1.bif`", None, *(duration(seconds) for _, seconds in large))
        loops = [np.array(json.loads(processes.run(["-c", SERVICE], cache)[0])) for cache in (None, full)]
        for name, figure in {
            "20,000 queries of alarm: the first": lambda times: times[0],
            "the longest": np.max,
            "the last thousand, each": lambda times: np.median(times[-1000:]),
            "all": np.sum,
        }.items():
            table.row(name, None, *(duration(figure(times)) for times in loops))
        table.row("`compile`", None, duration(compiling), duration(processes.run(["-m", "sepset", "compile"], full)[1]))
    return table.close()
