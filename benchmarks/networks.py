"""The bnlearn networks, random questions about them, and the same networks built in each peer."""

import gzip
import shutil

import numpy as np

import sepset
from benchmarks.measure import DATA


def path_of(name):
    return DATA / "bnlearn" / f"{name}.bif.gz"


def load(name):
    return sepset.read(path_of(name))


def names(chosen):
    """The chosen networks, or else all of 25 or more variables."""
    every = sorted(path.name.removesuffix(".bif.gz") for path in (DATA / "bnlearn").glob("*.bif.gz"))
    return [name for name in every if (name in chosen if chosen else len(load(name).variables) >= 25)]


def unzipped(name, folder):
    path = folder / f"{name}.bif"
    with gzip.open(path_of(name)) as source, open(path, "wb") as target:
        shutil.copyfileobj(source, target)
    return path


def draw_cases(net, count, seed=0):
    """Evidence on a random half of the leaves, from samples so that it is possible; and a target for each."""
    rng = np.random.default_rng(seed)
    parents = {parent for among in net.parents.values() for parent in among}
    leaves = [name for name in net.variables if name not in parents]
    samples = {name: column.to_numpy() for name, column in sepset.infer(net).sample(count, seed=seed).items()}
    cases = []
    for row in range(count):
        observed = [leaves[i] for i in rng.permutation(len(leaves))[: (len(leaves) + 1) // 2]]
        evidence = {name: samples[name][row] for name in observed}
        while (target := net.variables[rng.integers(len(net.variables))]) in evidence:
            pass
        cases.append((evidence, target))
    return cases


def padded(rows):
    table = np.zeros((len(rows), max(map(len, rows))))
    for into, row in zip(table, rows, strict=True):
        into[: len(row)] = row
    return table


def to_circuit(net):
    """compiled-knowledge's arithmetic circuit, and its indicator for each variable and label."""
    from ck.pgm import PGM
    from ck.pgm_compiler import NamedPGMCompiler

    peer = PGM()
    variables = {name: peer.new_rv(name, net.states[name]) for name in net.variables}
    for name in net.variables:
        factor = peer.new_factor(*(variables[each] for each in (*net.parents[name], name)))
        factor.set_dense().set_flat(*net.cpt(name).table.ravel())
    indicators = {name: dict(zip(net.states[name], variables[name], strict=True)) for name in variables}
    return NamedPGMCompiler.VE_MIN_FILL(peer), indicators
