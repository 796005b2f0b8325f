"""Most probable explanations: exact, by graph cut, and against the clock."""

import math
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np

import sepset
from benchmarks import networks
from benchmarks.exact import cases_for, pyagrum_engine
from benchmarks.measure import DATA, Table, best_of, cell, duration, fastest, isolated, per_call, ratio, timed, times

SECONDS = 10


def log_score(model, states):
    """Of state positions, by the library's sums and so independently of any search."""
    return sepset.infer(model, {v: model.states[v][s] for v, s in zip(model.variables, states, strict=True)}).log_z


def load_kernels():
    rng = np.random.default_rng(0)
    for side in (7, 30):
        grid = sepset.FactorGraph.grid(rng.normal(size=(side, side, 3)), rng.normal(size=(3, 3)))
        for variables in (None, range(0, side * side, 3)):
            sepset.infer(grid, {}, sepset.Anytime(0.3)).most_probable(variables)


def ours_exact(name, cases):
    sepset.infer(networks.load("child" if name != "child" else "alarm")).most_probable()
    sepset.infer(sepset.FactorGraph.grid(np.ones((8, 8, 4)), np.eye(4))).most_probable()
    net = networks.load(name)
    _, prepare = timed(lambda: sepset.infer(net, cases[-1][0]).most_probable())
    answers, time = per_call(lambda case: sepset.infer(net, case[0]).most_probable().to_numpy(), cases[:-1])
    return {"answers": [log_score(net, states) for states in answers], "time": time, "prepare": prepare}


def pyagrum_exact(name, cases, threads):
    """Its mpe() raises "Empty tensor" for much evidence, so it is timed on the cases that it answers."""
    import pyagrum as gum

    net, taken, spent = networks.load(name), [], 0.0
    peer = sepset.to_pyagrum(net)
    inference = pyagrum_engine(peer, "LazyPropagation", threads)

    def explain(evidence):
        inference.setEvidence(evidence)
        with suppress(gum.FatalError):
            return inference.mpe()

    for evidence, _ in cases:
        found, time = timed(lambda evidence=evidence: explain(evidence))
        if found is not None:
            score = log_score(net, [found[variable] for variable in net.variables])
            if abs(score - sepset.infer(net, evidence).most_probable().log_score) > 1e-6:
                return {"failed": "another score"}
            taken.append(time)
        if (spent := spent + time) > 1:
            break
    return {"time": float(np.mean(taken))} if taken else {"failed": "raises"}


def toulbar2_solve(path, evidence, seconds=0):
    """State positions, and the time to solve, without that to read."""
    import pytoulbar2

    problem = pytoulbar2.CFN(resolution=7, verbose=-1)
    problem.Read(str(path))

    def solve():
        for variable, state in evidence.items():
            problem.Assign(variable, state)
        return problem.Solve(timeLimit=seconds)

    result, time = timed(solve)
    return (result[0] if result else None), time


def toulbar2_exact(name, cases):
    net, answers, taken = networks.load(name), [], []
    with tempfile.TemporaryDirectory() as folder:
        sepset.write(net, path := Path(folder, "model.uai"))
        for evidence, _ in cases[:30]:
            fixed = {net.variables.index(v): net.states[v].index(label) for v, label in evidence.items()}
            states, time = toulbar2_solve(path, fixed)
            answers.append(states)
            taken.append(time)
            if len(taken) >= 3 and sum(taken) > 0.5:
                break
    return {"answers": [log_score(net, states) for states in answers[:3]], "time": float(np.mean(taken))}


def exact(chosen):
    """Exact MPE with new evidence each call, beside pyAgrum and toulbar2."""
    table = Table("Exact MPE", "network", "first call", "prepared", "pyAgrum", "ratio", "toulbar2", "ratio")
    gains = {"pyAgrum": [], "toulbar2": [], "toulbar2, as a first call,": []}
    for name in networks.names(chosen):
        cases = cases_for(name)
        ours, agrum = isolated(ours_exact, name, cases), isolated(pyagrum_exact, name, cases, 1, limit=20)
        if agrum.get("time", 0) > 0.01:
            agrum = best_of([agrum, isolated(pyagrum_exact, name, cases, 2, limit=20)])
        peers = agrum, isolated(toulbar2_exact, name, cases, limit=20)
        found = [agrum["time"] / ours["time"] if "time" in agrum else None, ratio(ours, peers[1], 1e-4)]
        first = found[1] and peers[1]["time"] / ours["prepare"]
        for listed, gain in zip(gains.values(), [*found, first], strict=True):
            listed += [gain] if gain else []
        cells = [text for peer, gain in zip(peers, found, strict=True) for text in (cell(peer), times(gain))]
        table.row(name, min(filter(None, found), default=None), cell(ours, "prepare"), cell(ours), *cells)
    print(
        "\n"
        + "; ".join(f"{times(np.exp(np.log(g).mean()))} {peer}" for peer, g in gains.items() if g)
        + " in geometric mean."
    )
    return table.close()


def noisy_image(side, noise):
    """Log scores for background and foreground, from blobs under Gaussian noise."""
    rng = np.random.default_rng(0)
    y, x = np.mgrid[:side, :side] / side
    image = (np.sin(9 * x + 3 * y * y) + np.cos(13 * y * x + 5 * y) > 0) + rng.normal(0, noise, (side, side))
    return -np.stack((image**2, (image - 1) ** 2), axis=-1) / (2 * noise**2)


def cut(_):
    """A binary graph cut from arrays to labels, beside PyMaxflow."""
    import maxflow

    sepset.infer(sepset.FactorGraph.grid(noisy_image(8, 1), np.eye(2)), method=sepset.GraphCut()).most_probable()
    table = Table("Binary graph cut", "image", "sepset", "PyMaxflow", "ratio")
    for side, noise, strength in ((512, 0.5, 1.0), (512, 1.0, 1.0), (512, 1.0, 3.0), (64, 1.0, 1.0), (1500, 1.0, 1.0)):
        unary = noisy_image(side, noise)

        def ours(unary=unary, strength=strength):
            grid = sepset.FactorGraph.grid(unary, strength * np.eye(2))
            return sepset.infer(grid, method=sepset.GraphCut()).most_probable().to_numpy()

        def theirs(unary=unary, strength=strength, side=side):
            graph = maxflow.Graph[float](side * side, 2 * side * side)
            nodes = graph.add_grid_nodes((side, side))
            graph.add_grid_edges(nodes, strength, np.array([[0, 0, 0], [0, 0, 1], [0, 1, 0]]), symmetric=True)
            graph.add_grid_tedges(nodes, -unary[..., 1], -unary[..., 0])
            graph.maxflow()
            return graph.get_grid_segments(nodes).ravel()

        mine, time = fastest(ours, 9)
        peer, peer_time = fastest(theirs, 9)
        assert np.array_equal(mine, peer)
        name = f"{side} x {side}, noise {noise:g}, coupling {strength:g}"
        table.row(name, peer_time / time, duration(time), duration(peer_time), times(peer_time / time))
    return table.close()


def best_known(task, chosen):
    rows = [line.split() for line in (DATA / "uai" / task / "best_known.tsv").read_text().splitlines()[1:]]
    return {name: float(score) for name, score in rows if not chosen or {name, name.split("_")[0]} & set(chosen)}


def hard_model(task, name):
    return sepset.read(DATA / "uai" / "MPE" / f"{name}.uai.gz"), sepset.read_evidence(
        DATA / "uai" / task / f"{name}.uai.evid"
    )


def toulbar2_anytime(name):
    model, evidence = hard_model("MPE", name)
    with tempfile.TemporaryDirectory() as folder:
        sepset.write(model, path := Path(folder, "model.uai"))
        states, time = toulbar2_solve(path, evidence, SECONDS)
    # It stops before its limit only with a proof.
    score = log_score(model, states) / math.log(10) if states else -math.inf
    return {"score": score, "proven": bool(states) and time < 0.9 * SECONDS}


def anytime(chosen):
    """MPE of the 2022 competition's models in 10 s, beside the best known scores and toulbar2."""
    from concurrent.futures import ThreadPoolExecutor

    load_kernels()
    known = best_known("MPE", chosen)
    with ThreadPoolExecutor(2) as pair:  # toulbar2 uses one core.
        peers = list(pair.map(lambda name: isolated(toulbar2_anytime, name, limit=40), known))
    table = Table("MPE in 10 seconds, as log10", "model", "best known", "sepset", "its bound", "time", "toulbar2")
    reached, matched, unproven = 0, 0, []
    for (name, best), result in zip(known.items(), peers, strict=True):
        peer, proven = result.get("score", -math.inf), result.get("proven", False)
        model, evidence = hard_model("MPE", name)
        found, time = timed(sepset.infer(model, evidence, sepset.Anytime(SECONDS)).most_probable)
        score = log_score(model, found.to_numpy()) / math.log(10)
        reached, matched = reached + (score >= best - 0.05), matched + (score >= peer - 1e-6)
        bound = "optimal" if found.optimal else f"{found.upper_bound / math.log(10):.2f}"
        table.row(
            name, None, f"{best:.1f}", f"{score:.2f}", bound, duration(time), f"{peer:.2f}" + ", optimal" * proven
        )
        unproven += [name] * (proven and not found.optimal)
    print(f"\nThe best known score on {reached} of {len(known)}; at least toulbar2's on {matched}.")
    print(f"toulbar2 alone has a proof for {', '.join(unproven) or 'none'}.")
    return table.close()


def marginal_map(chosen):
    """Marginal MAP of the same models in 10 s, beside the best known scores."""
    load_kernels()
    columns = "model", "best known", "sepset", "which is", "its bound", "time"
    table = Table("Marginal MAP in 10 seconds, as log10", *columns)
    reached = 0
    known, beyond = best_known("MMAP", chosen), 0
    for name, best in known.items():
        model, evidence = hard_model("MMAP", name)
        asked = list(map(int, (DATA / "uai" / "MMAP" / f"{name}.uai.query").read_text().split()[1:]))
        posterior = sepset.infer(model, evidence, sepset.Anytime(SECONDS))
        found, time = timed(lambda posterior=posterior, asked=asked: posterior.most_probable(asked))
        reached += found.log_score / math.log(10) >= best - 0.05
        kind = "optimal" if found.optimal else "its exact score" if found.info.score_is_exact else "a lower bound"
        beyond += found.upper_bound / math.log(10) < best - 0.05
        score, bound = (f"{value / math.log(10):.2f}" for value in (found.log_score, found.upper_bound))
        table.row(name, None, f"{best:.1f}", score, kind, bound, duration(time))
    print(f"\nThe best known score on {reached} of {len(known)}. On {beyond} others it is above the bound.")
    return table.close()
