"""Reading large model files."""

import tempfile
from pathlib import Path

import sepset
from benchmarks import networks
from benchmarks.measure import Table, duration, fastest, times


def beside_pyagrum(chosen):
    """Reading BIF as bnlearn wrote it, and NET as pyAgrum writes it, beside pyAgrum."""
    import pyagrum as gum

    table = Table("Reading", "file", "size", "sepset", "pyAgrum", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen or ["munin", "diabetes", "mildew"]:
            bif, net = networks.unzipped(name, Path(folder)), Path(folder, f"{name}.net")
            gum.saveBN(sepset.to_pyagrum(networks.load(name)), str(net), allowModificationWhenSaving=True)
            for path in (bif, net):
                model, ours = fastest(lambda p=path: sepset.read(p))
                peer, theirs = fastest(lambda p=path: gum.loadBN(str(p)))
                assert abs(model.data.packed.values.sum() - sum(peer.cpt(v).sum() for v in peer.names())) < 0.1
                size = f"{path.stat().st_size / 1e6:.1f} MB"
                table.row(path.name, theirs / ours, size, duration(ours), duration(theirs), times(theirs / ours))
    return table.close()
