"""EM and structure learning, beside pyAgrum."""

import tempfile
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import networkx as nx
import numpy as np

import sepset
from benchmarks import networks
from benchmarks.measure import Table, best_of, cell, fastest, isolated, ratio, timed, times

NETWORKS = ("alarm", "insurance", "hepar2")
EM_ROWS = 1000


def sampled(name, n_rows, missing=0.0):
    """A network, and a frame of text."""
    net = networks.load(name)
    frame = sepset.infer(net).sample(n_rows, seed=1).astype(str)
    return net, frame.mask(np.random.default_rng(0).random(frame.shape) < missing)


def one_round(net, frame):
    """EM by the book: a query for each row and family, and a prior count of 1."""
    counts = {v: np.ones(net.cpt(v).table.shape) for v in net.variables}
    for row in frame.to_dict("records"):
        posterior = sepset.infer(net, {v: label for v, label in row.items() if isinstance(label, str)})
        for v, table in counts.items():
            table += posterior.marginal(*net.parents[v], v).to_numpy()
    nodes = [sepset.CPT(v, table / table.sum(-1, keepdims=True), net.parents[v]) for v, table in counts.items()]
    return sepset.BayesNet(nodes, net.states)


def em_problem(name):
    """A start halfway from the true tables to uniform ones, since pyAgrum stops at a round that gains nothing."""
    net, frame = sampled(name, EM_ROWS, 0.2)
    tables = {v: net.cpt(v).table for v in net.variables}
    nodes = [sepset.CPT(v, (table + 1 / table.shape[-1]) / 2, net.parents[v]) for v, table in tables.items()]
    return sepset.BayesNet(nodes, net.states), frame


def ours_em(name):
    net, frame = em_problem(name)
    sepset.fit(frame, net, max_iter=1, tol=0)
    found, time = fastest(lambda: sepset.fit(frame, net, prior=1, max_iter=3, tol=0))
    expected = one_round(sepset.fit(frame, net, prior=1, max_iter=2, tol=0).model, frame)
    assert all(np.allclose(found.model.cpt(v).table, expected.cpt(v).table, rtol=0, atol=1e-9) for v in net.variables)
    return {"time": time, "answers": [sepset.score_samples(found.model, frame).mean()]}


def pyagrum_em(name, threads):
    import pyagrum

    net, frame = em_problem(name)
    template = sepset.to_pyagrum(net)

    def learn():
        learner = pyagrum.BNLearner(frame.fillna("?"), template, ["?"])
        learner.setNumberOfThreads(threads)
        learner.useSmoothingPrior(1)
        learner.useEMWithDiffCriterion(1e-12, 0)
        learner.EMsetMaxIter(3)
        return learner.learnParameters(template, False)

    found, time = timed(learn)
    return {"time": time, "answers": [sepset.score_samples(sepset.from_pyagrum(found), frame).mean()]}


def em(chosen):
    """Three rounds of EM from the same network, on 1,000 rows with a fifth of the cells missing."""
    table = Table("EM", "network", "sepset", "pyAgrum", "ratio")
    for name in chosen or NETWORKS:
        ours = isolated(ours_em, name)
        peer = best_of([isolated(pyagrum_em, name, threads, limit=300) for threads in (1, 2)])
        gain = ratio(ours, peer, 0.1)  # In log-likelihood a row, since sepset's start also has the rows' counts.
        table.row(name, gain, cell(ours), cell(peer), times(gain))
    return table.close()


def ours_structure(net, frame):
    sepset.learn_structure(frame[:100])
    return fastest(lambda: list(sepset.learn_structure(frame).edges), 3)


def ours_without_orders(net, frame):
    """Tabu search alone, which no option gives."""
    from sepset.learning import climbing

    with patch.object(climbing, "recombined", lambda scores, arcs, *_: arcs):
        return ours_structure(net, frame)


def ours_pc(net, frame):
    sepset.learn_structure(frame[:100], search="pc")
    return fastest(lambda: list(sepset.learn_structure(frame, search="pc").edges), 3)


def pyagrum_pc(net, frame):
    return pyagrum_structure(net, frame, lambda learner: learner.usePC().useG2Test().setPCAlpha(0.01))


def pyagrum_miic(net, frame):
    return pyagrum_structure(net, frame, lambda learner: learner.useMIIC())


def _climbing(learner):
    learner.useScoreBIC().useNoPrior().useGreedyHillClimbing()


def pyagrum_structure(net, frame, choose=_climbing):
    """Its fastest route: from a file that is already written, with the states known or not, on one or two threads."""
    import pyagrum

    def learn(path, known, threads):
        learner = pyagrum.BNLearner(str(path), *known)
        learner.setNumberOfThreads(threads)
        choose(learner)
        return [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in learner.learnDAG().arcs()]

    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(path := Path(folder, "rows.csv"), index=False)
        routes = [(path, known, threads) for known in ([], [sepset.to_pyagrum(net)]) for threads in (1, 2)]
        return min((fastest(lambda route=route: learn(*route), 3, 0.5) for route in routes), key=lambda run: run[1])


def learned(name, n_rows, learner):
    net, frame = sampled(name, n_rows)
    edges, time = learner(net, frame)
    graph, truth = nx.empty_graph(net.variables, nx.DiGraph), net.to_networkx()
    graph.add_edges_from(edges)
    return {"time": time, "score": bic(frame, graph) - bic(frame, truth), "distance": distance(graph, truth)}


def bic(frame, graph):
    found = sepset.fit(frame, graph, prior=0)
    return found.log_likelihood - found.model.n_parameters * np.log(len(frame)) / 2


def essential_graph(graph):
    """Each pair's arc if every equivalent graph has it, and otherwise None; by Meek's rules."""

    def linked(a, b):
        return graph.has_edge(a, b) or graph.has_edge(b, a)

    def is_compelled(a, b):
        open_ = [c for c in graph.pred[b] if linked(a, c) and (c, b) in fixed and not {(a, c), (c, a)} & fixed]
        return (
            any((c, a) in fixed and not linked(c, b) for c in graph.pred[a])
            or any((a, c) in fixed and (c, b) in fixed for c in graph[a])
            or any(not linked(c, d) for c, d in combinations(open_, 2))
        )

    fixed = {(a, b) for a, b in graph.edges if any(c != a and not linked(a, c) for c in graph.pred[b])}
    while new := {edge for edge in graph.edges if edge not in fixed and is_compelled(*edge)}:
        fixed |= new
    return {frozenset(edge): edge if edge in fixed else None for edge in graph.edges}


def distance(graph, truth):
    """The pairs on which two graphs' essential graphs differ."""
    ours, theirs = essential_graph(graph), essential_graph(truth)
    return sum(ours.get(pair, 0) != theirs.get(pair, 0) for pair in ours | theirs)


def structure(chosen):
    """Learning a graph by BIC, beside pyAgrum's hill climbing. Scores are less the true graph's."""
    figures = "score", "distance"
    table = Table("Structure learning", "network, rows", "sepset", *figures, "pyAgrum", *figures, "ratio")
    for name in chosen or NETWORKS:
        for n_rows in (2000, 50_000):
            ours, peer = (
                isolated(learned, name, n_rows, each, limit=200) for each in (ours_structure, pyagrum_structure)
            )
            cells = [text for r in (ours, peer) for text in (cell(r), f"{r['score']:,.0f}", str(r["distance"]))]
            gain = peer["time"] / ours["time"] if ours["score"] >= peer["score"] - 1e-6 else None
            table.row(f"{name}, {n_rows:,}", gain, *cells, times(gain) or "a lower score")
    return table.close()


def orders(chosen):
    """What the search over orders adds to hill climbing with tabu moves. Scores are less the true graph's."""
    figures = "score", "distance"
    table = Table("Searching over orders", "network, rows", "with", *figures, "without", *figures)
    for name in chosen or NETWORKS:
        results = (isolated(learned, name, 20_000, each) for each in (ours_structure, ours_without_orders))
        cells = [text for r in results for text in (cell(r), f"{r['score']:,.0f}", str(r["distance"]))]
        table.row(f"{name}, 20,000", None, *cells)
    return table.close()


def pc(chosen):
    """PC on 20,000 rows, beside pyAgrum's PC and its MIIC, which also goes by tests."""
    table = Table("PC", "network", "sepset", "distance", "pyAgrum's PC", "distance", "MIIC", "distance", "ratio")
    for name in chosen or NETWORKS:
        ours, *peers = (isolated(learned, name, 20_000, each, limit=60) for each in (ours_pc, pyagrum_pc, pyagrum_miic))
        cells = [text for r in (ours, *peers) for text in (cell(r), str(r.get("distance", "")))]
        gain = min(peer["time"] for peer in peers if "time" in peer) / ours["time"]
        table.row(name, gain, *cells, times(gain))
    return table.close()


def ours_bootstrap(name):
    frame = sampled(name, 20_000)[1]
    sepset.arc_strength(frame, 2)
    return {"time": timed(lambda: sepset.arc_strength(frame, 200))[1] / 200}


def bootstrap(chosen):
    """Each of 200 bootstrap searches on 20,000 rows, beside one search by pyAgrum, which is spared the resampling."""
    table = Table("Bootstrap", "network", "sepset", "pyAgrum", "ratio")
    for name in chosen or NETWORKS:
        ours, peer = isolated(ours_bootstrap, name, limit=300), isolated(learned, name, 20_000, pyagrum_structure)
        table.row(name, gain := peer["time"] / ours["time"], cell(ours), cell(peer), times(gain))
    return table.close()
