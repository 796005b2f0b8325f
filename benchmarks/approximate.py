"""Belief propagation beside its peers, and every approximate method's error on the competition's models."""

import math
import os
import statistics
import subprocess
import tempfile
import warnings
from pathlib import Path

import numpy as np

import sepset
from benchmarks import competition
from benchmarks.grids import numpy_grid
from benchmarks.measure import DATA, Table, cell, duration, fastest, isolated, ratio, timed, times

FIFTY_ROUNDS = sepset.LoopyBP(damping=0.5, tol=0, max_iter=50)


def images(side, states):
    rng = np.random.default_rng(0)
    return rng.normal(size=(6, side, side, states)), 0.3 * rng.normal(size=(states, states))


def ours_grid(side, states, repeats=6):
    unaries, pairwise = images(side, states)
    sepset.infer(sepset.FactorGraph.grid(unaries[0, :40, :40], pairwise), method=FIFTY_ROUNDS).marginals()
    building, running = [], []
    for unary in unaries[:repeats]:
        # Topology is done by the first query, so building includes a run of one round.
        model, taken = timed(lambda unary=unary: sepset.FactorGraph.grid(unary, pairwise))
        building.append(taken + timed(sepset.infer(model, method=sepset.LoopyBP(max_iter=1)).marginals)[1])
        answer, taken = timed(lambda model=model: sepset.infer(model, method=FIFTY_ROUNDS).marginals().to_numpy())
        running.append(taken)
    return {"answers": [answer], "time": min(running), "building": min(building)}


def pgmax_grid(side, states):
    if "PGMAX_PYTHON" not in os.environ:
        return {"failed": "PGMAX_PYTHON is not set"}
    with tempfile.TemporaryDirectory() as folder:
        given = Path(folder, "given.npz")
        result = Path(folder, "result.npz")
        unary, pairwise = images(side, states)
        np.savez(given, unary=unary, pairwise=pairwise, rounds=50, damping=0.5)
        script = Path(__file__).with_name("pgmax_peer.py")
        subprocess.run([os.environ["PGMAX_PYTHON"], script, given, result], check=True, capture_output=True)
        found = np.load(result)
        return {
            "answers": [found["answer"].reshape(-1, states)],
            **{key: float(found[key]) for key in ("time", "building")},
        }


def loopy(chosen):
    """50 rounds of loopy belief propagation on grids, beside PGMax."""
    table = Table("Loopy belief propagation", "grid", "running", "PGMax", "ratio", "building", "PGMax", "ratio")
    for side, states in ((256, 2), (128, 8), (160, 3)):
        ours, peer = isolated(ours_grid, side, states), pgmax_grid(side, states)
        gain = ratio(ours, peer, 1e-4)  # PGMax works in float32.
        built = cell(ours, "building"), cell(peer, "building"), times(gain and peer["building"] / ours["building"])
        table.row(f"{side} x {side} x {states}", gain, cell(ours), cell(peer), times(gain), *built)
    large = isolated(ours_grid, 1000, 2, 1)
    print(f"\n1,000 x 1,000 x 2 takes {cell(large)}, in a process of {cell(large, 'memory')}.")
    return table.close()


def wide_grid(states, kind, library, rounds=20):
    unaries, random = images(128, states)
    apart = np.abs(np.subtract.outer(np.arange(states), np.arange(states)))
    pairwise = {"random": random, "Potts": np.eye(states), "truncated linear": -0.4 * np.minimum(apart, 4)}[kind]
    method = sepset.LoopyBP(damping=0.5, tol=0, max_iter=rounds)
    work = {
        "sepset": lambda: (
            sepset.infer(sepset.FactorGraph.grid(unaries[0], pairwise), {}, method).marginals().to_numpy()
        ),
        "NumPy": lambda: numpy_grid(unaries[0], pairwise, rounds),
    }[library]
    answer, time = fastest(work, 3)
    return {"answers": [answer], "time": time}


def many_states(chosen):
    """20 rounds on a 128 x 128 grid with many states, from arrays to marginals, beside NumPy."""
    table = Table("Propagation with many states", "states and table", "sepset", "NumPy", "ratio")
    for states in (32, 64):
        for kind in ("random", "Potts", "truncated linear"):
            ours, peer = (isolated(wide_grid, states, kind, library) for library in ("sepset", "NumPy"))
            gain = ratio(ours, peer)
            table.row(f"{states}, {kind}", gain, cell(ours), cell(peer), times(gain))
    return table.close()


def noisy_frames(name, rate):
    checks = sepset.read_alist(DATA / "ldpc" / f"{name}.alist")
    return checks, np.random.default_rng(0).random((300_000 // checks.shape[1], checks.shape[1])) < rate


def ours_ldpc(name, rate):
    checks, flips = noisy_frames(name, rate)
    llr = np.where(flips, -1, 1) * math.log((1 - rate) / rate)
    sepset.decode_ldpc(checks, llr[:2])
    decoded, time = fastest(lambda: sepset.decode_ldpc(checks, llr), 3)
    return {"time": time / len(llr), "errors": decoded.bits.any(axis=1).mean()}


def peer_ldpc(name, rate, schedule):
    import scipy.sparse
    from ldpc import BpDecoder

    checks, flips = noisy_frames(name, rate)
    options = {"bp_method": "product_sum", "schedule": schedule, "input_vector_type": "received_vector"}
    decoder = BpDecoder(scipy.sparse.csr_matrix(checks), error_rate=rate, max_iter=50, **options)
    words, time = timed(lambda: [decoder.decode(frame).any() for frame in flips.astype(np.uint8)])
    return {"time": time / len(flips), "errors": np.mean(words)}


CODES = [(name, rate) for name in ("MACKAY_504_1008", "WIMAX_288_576") for rate in (0.01, 0.06, 0.08)]
CODES += [("CCSDS_64_128", 0.03), ("MACKAY_4000_8000", 0.07)]


def ldpc(chosen):
    """Decoding frames with flipped bits, beside ldpc."""
    table = Table("LDPC decoding", "code", "flips", "frames/s", "frame errors", "ldpc", "frame errors", "ratio")
    for name, rate in CODES:
        ours = isolated(ours_ldpc, name, rate)
        peer = min((isolated(peer_ldpc, name, rate, each) for each in ("parallel", "serial")), key=lambda r: r["time"])
        cells = [text for each in (ours, peer) for text in (f"{1 / each['time']:,.0f}", f"{each['errors']:.1%}")]
        assert ours["errors"] <= 1.2 * peer["errors"] + 0.01
        table.ratios[f"{name} at {rate:.0%}"] = gain = peer["time"] / ours["time"]
        table.row(name, None, f"{rate:.0%}", *cells, times(gain))
    return table.close()


METHODS = {
    "LoopyBP()": sepset.LoopyBP(),
    "MeanField()": sepset.MeanField(),
    "MiniBucket()": sepset.MiniBucket(),
    "Gibbs(samples=2000)": sepset.Gibbs(samples=2000),
    "ImportanceSampling()": sepset.ImportanceSampling(),
    'Anytime(2, max_memory="10MB")': sepset.Anytime(2, max_memory="10MB"),
}
# The published answers of these two are not those of their files.
MISPUBLISHED = ("linkage_15", "relational_3")


def trial(name, method):
    """The mean Hellinger distance of the unobserved marginals, the error in log10 Z, the time, and the verdict."""
    model, evidence = competition.load(name)
    posterior = sepset.infer(model, evidence, method)
    with warnings.catch_warnings(action="ignore"):
        marginals, time = timed(posterior.marginals)
    distances = [
        math.sqrt(((np.sqrt(marginals[v].to_numpy()) - np.sqrt(row)) ** 2).sum() / 2)
        for v, row in enumerate(competition.published_marginals(name))
        if v not in evidence
    ]
    log_z = math.nan if isinstance(method, sepset.Gibbs) else posterior.log_z
    return np.mean(distances), abs(log_z / math.log(10) - competition.published_log10_z(name)), time, posterior.info


def warm_up():
    for method in METHODS.values():
        for name in ("Promedus_11", "Grids_15"):
            trial(name, method)


def errors(chosen):
    """Each approximate method's error and time, on the first two models of each family."""
    names = [name for name in competition.names(chosen) if name not in MISPUBLISHED]
    names = [name for i, name in enumerate(names) if chosen or i < 2 or name[:4] != names[i - 2][:4]]
    columns = "method", "answered", "converged", "Hellinger: mean", "median", "log10 Z: median", "time: median", "most"
    table = Table(f"Errors on {len(names)} models", *columns)
    warm_up()
    for label, method in METHODS.items():
        results = []
        for name in names:
            try:
                results.append(trial(name, method))
            except sepset.TooExpensive:
                continue
        distances, log_errors, taken, infos = zip(*results)
        figures = statistics.fmean(distances), statistics.median(distances), statistics.median(log_errors)
        counts = str(len(results)), str(sum(info.converged for info in infos))
        shown = ["" if math.isnan(figure) else f"{figure:.2g}" for figure in figures]
        table.row(f"`{label}`", None, *counts, *shown, duration(statistics.median(taken)), duration(max(taken)))
    return table.close()


def timed_marginals(chosen):
    """Anytime(seconds=20) beside loopy belief propagation, on the models that are too slow to solve exactly."""
    table = Table("Timed marginals", "model", "LoopyBP", "Anytime", "time", "log10 Z error", "bounds apart")
    warm_up()
    for name in chosen or ("linkage_23", "relational_1"):
        plain = trial(name, sepset.LoopyBP())
        distance, log_error, time, info = trial(name, sepset.Anytime(20))
        gap = "exact" if info.exact else f"{(info.log_z_bounds[1] - info.log_z_bounds[0]) / math.log(10):.1f}"
        table.row(name, None, f"{plain[0]:.2g}", f"{distance:.2g}", duration(time), f"{log_error:.2g}", gap)
    return table.close()
