"""Reading large files of models and of cases."""

import tempfile
from pathlib import Path

import pandas as pd

import sepset
from benchmarks import networks
from benchmarks.measure import Table, duration, fastest, times
from benchmarks.tables import table_for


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


def beside_pandas(chosen):
    """Reading a CSV of 100,000 cases with 30% of its cells empty, beside pandas."""
    table = Table("Reading cases", "network", "size", "sepset", "pandas", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen or ["alarm", "hepar2"]:
            net, frame, _ = table_for(name)
            frame.to_csv(path := Path(folder, f"{name}.csv"), index=False)
            cases, ours = fastest(lambda p=path, net=net: sepset.read_cases(p, net))
            options = {"dtype": str, "keep_default_na": False, "na_values": [""]}
            theirs = min(
                fastest(lambda p=path, e=e, o=options: pd.read_csv(p, engine=e, **o))[1] for e in ("c", "pyarrow")
            )
            assert cases.astype(object).fillna("").equals(frame.astype(object).fillna(""))
            size = f"{path.stat().st_size / 1e6:.0f} MB"
            table.row(name, theirs / ours, size, duration(ours), duration(theirs), times(theirs / ours))
    return table.close()
