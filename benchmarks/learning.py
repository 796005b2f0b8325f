"""EM and structure learning, beside pyAgrum and pgmpy."""

from itertools import combinations

import networkx as nx
import numpy as np

import sepset
from benchmarks import networks
from benchmarks.measure import Table, best_of, cell, fastest, isolated, timed, times

NETWORKS = ("alarm", "insurance", "hepar2")


def sampled(name, n_rows, missing=0.0):
    """A network, and a frame of text."""
    net = networks.load(name)
    frame = sepset.infer(net).sample(n_rows, seed=1).astype(str)
    return net, frame.mask(np.random.default_rng(0).random(frame.shape) < missing)


def ours_em(name):
    net, frame = sampled(name, 5000, 0.2)
    sepset.fit(frame, net, max_iter=1, tol=0)
    found, time = fastest(lambda: sepset.fit(frame, net, max_iter=3, tol=0))
    return {"time": time, "fit": sepset.score_samples(found.model, frame).mean()}


def pyagrum_em(name):
    import pyagrum

    net, frame = sampled(name, 5000, 0.2)
    template = sepset.to_pyagrum(net)

    def learn():
        learner = pyagrum.BNLearner(frame.fillna("?"), template, ["?"])
        learner.useSmoothingPrior(1)
        learner.useEMWithDiffCriterion(1e-12)
        learner.EMsetMaxIter(3)
        return learner.learnParameters(template.dag())

    found, time = timed(learn)
    return {"time": time, "fit": sepset.score_samples(sepset.from_pyagrum(found), frame).mean()}


def em(chosen):
    """Three rounds of EM on 5,000 rows with a fifth of the cells missing."""
    table = Table("EM", "network", "sepset", "log-likelihood a row", "pyAgrum", "log-likelihood a row", "ratio")
    for name in chosen or NETWORKS:
        ours, peer = isolated(ours_em, name), isolated(pyagrum_em, name, limit=300)
        gain = peer["time"] / ours["time"] if "time" in peer else None
        table.row(
            name,
            gain,
            *(text for each in (ours, peer) for text in (cell(each), f"{each.get('fit', np.nan):.3f}")),
            times(gain),
        )
    return table.close()


def learned(name, library, threads=2):
    net, frame = sampled(name, 100_000)
    if library == "sepset":
        sepset.learn_structure(frame[:100])
        edges, time = fastest(lambda: list(sepset.learn_structure(frame).edges), 2)
    elif library == "pyAgrum":
        import pyagrum

        def learn():
            learner = pyagrum.BNLearner(frame)
            learner.setNumberOfThreads(threads)
            learner.useScoreBIC().useNoPrior().useGreedyHillClimbing()
            return [(learner.nameFromId(a), learner.nameFromId(b)) for a, b in learner.learnDAG().arcs()]

        edges, time = timed(learn)
    else:
        from pgmpy.estimators import HillClimbSearch

        search = HillClimbSearch(frame.astype("category"))
        edges, time = timed(lambda: list(search.estimate("bic-d", show_progress=False).edges()))
    graph = nx.empty_graph(net.variables, nx.DiGraph)
    graph.add_edges_from(edges)
    return {
        "time": time,
        "score": bic(frame, graph) - bic(frame, net.to_networkx()),
        "distance": distance(graph, net.to_networkx()),
    }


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
    """Hill climbing with BIC on 100,000 rows. Scores are less the true graph's."""
    table = Table("Structure learning", "network", "library", "time", "score", "distance", "ratio")
    for name in chosen or NETWORKS:
        results = {"sepset": isolated(learned, name, "sepset")}
        results["pyAgrum"] = best_of([isolated(learned, name, "pyAgrum", threads, limit=120) for threads in (1, 2)])
        results["pgmpy"] = isolated(learned, name, "pgmpy", limit=150)
        for library, found in results.items():
            gain = found["time"] / results["sepset"]["time"] if "time" in found and library != "sepset" else None
            figures = (f"{found['score']:,.0f}", str(found["distance"])) if "time" in found else ("", "")
            table.row(name, gain if library == "pyAgrum" else None, library, cell(found), *figures, times(gain))
    return table.close()
