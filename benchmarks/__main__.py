"""Runs the benchmarks and prints their tables as Markdown."""

import argparse
import subprocess
import sys

from benchmarks import (
    approximate,
    chart,
    cluster,
    competition,
    decisions,
    diagnosis,
    effects,
    exact,
    gaussian,
    gradients,
    learning,
    maxima,
    pages,
    reading,
    scale,
    sequences,
    startup,
    tables,
    temporal,
)
from benchmarks.measure import DATA

BENCHMARKS = {
    "prepared": exact.prepared,
    "circuit": exact.circuit,
    "cold": exact.cold,
    "single": exact.single,
    "edited": exact.edited,
    "log-z": competition.log_z,
    "competition": competition.marginals,
    "tables": tables.beside_peers,
    "table-kinds": tables.interfaces,
    "streaming": tables.streaming,
    "mpe": maxima.exact,
    "cut": maxima.cut,
    "anytime": maxima.anytime,
    "marginal-map": maxima.marginal_map,
    "loopy": approximate.loopy,
    "many-states": approximate.many_states,
    "ldpc": approximate.ldpc,
    "errors": approximate.errors,
    "timed-marginals": approximate.timed_marginals,
    "clinic": diagnosis.clinic,
    "explaining": diagnosis.explaining,
    "decisions": decisions.with_recall,
    "limids": decisions.without_recall,
    "hmm": sequences.hmm,
    "tagging": sequences.tagging,
    "dynamic": temporal.dynamic,
    "kalman": temporal.kalman,
    "layer": sequences.layer,
    "factor-marginals": gradients.factor_marginals,
    "log-z-layer": gradients.log_z,
    "log-z-gpu": gradients.log_z_on_gpu,
    "gpu": gradients.on_gpu,
    "em": learning.em,
    "structure": learning.structure,
    "orders": learning.orders,
    "pc": learning.pc,
    "bootstrap": learning.bootstrap,
    "gaussian": gaussian.moments,
    "gaussian-fit": gaussian.fitting,
    "gaussian-structure": gaussian.structure,
    "effects": effects.coverage,
    "effect-peers": effects.beside_peers,
    "cluster": cluster.two_workers,
    "reading": reading.beside_pyagrum,
    "layouts": reading.with_layouts,
    "cases": reading.beside_pandas,
    "workbook": reading.workbook,
    "trees": scale.trees,
    "growth": scale.growth,
    "memory": scale.memory,
    "clicks": pages.clicks,
    "startup": startup.startup,
}
# The models on which the ratios are least, or an empty list for all that the benchmark has.
QUICK = {
    "prepared": ["alarm", "diabetes", "insurance", "munin3", "pathfinder"],
    "cold": ["alarm", "insurance"],
    "edited": ["alarm"],
    "log-z": ["ObjectDetection_27", "Promedus_11"],
    "mpe": ["alarm", "munin1", "pigs"],
    "cut": [],
    "many-states": [],
    "ldpc": [],
    "decisions": ["mdp1-", "pomdp2-", "rand-c30"],
    "hmm": [],
    "dynamic": [],
    "kalman": [],
    "tagging": [],
    "layer": [],
    "log-z-layer": ["alarm", "ring of 12, 128 states"],
    "em": ["insurance"],
    "structure": ["insurance"],
    "gaussian": ["ecoli70"],
    "gaussian-fit": ["ecoli70"],
    "gaussian-structure": ["ecoli70"],
    "cases": ["alarm"],
    "trees": [],
}

if __name__ == "__main__":
    listing = "\n".join(f"  {name:16} {run.__doc__}" for name, run in BENCHMARKS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks", epilog=listing, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("benchmarks", nargs="*", help="by default, all")
    parser.add_argument("--models", nargs="+", default=[], help="only these networks, models or families")
    parser.add_argument("--quick", action="store_true", help="the closest contests, in under ten minutes")
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the ratios")
    options = parser.parse_args()
    if unknown := set(options.benchmarks) - set(BENCHMARKS):
        parser.error(f"no benchmark is called {', '.join(unknown)}")
    if not DATA.is_dir():
        parser.error(f"the public data is not in {DATA}; set SEPSET_DATA")
    subprocess.run([sys.executable, "-m", "sepset", "compile"], check=True)
    models = QUICK if options.quick else dict.fromkeys(BENCHMARKS, options.models)
    ratios = {name: BENCHMARKS[name](options.models or models.get(name, [])) for name in options.benchmarks or models}
    if options.chart:
        chart.draw(ratios, options.chart)
