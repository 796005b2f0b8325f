"""Reading large files of models and of cases."""

import tempfile
from pathlib import Path

import pandas as pd

import sepset
from benchmarks import networks
from benchmarks.measure import DATA, Table, duration, fastest, times
from benchmarks.tables import table_for


def _compare(table, path, size):
    import pyagrum as gum

    model, ours = fastest(lambda: sepset.read(path))
    peer, theirs = fastest(lambda: gum.loadBN(str(path)))
    assert abs(model.data.packed.values.sum() - sum(peer.cpt(v).sum() for v in peer.nodes())) < 0.1
    table.row(path.name, theirs / ours, size, duration(ours), duration(theirs), times(theirs / ours))


def beside_pyagrum(chosen):
    """Reading BIF as bnlearn wrote it, and NET as pyAgrum writes it, beside pyAgrum."""
    import pyagrum as gum

    table = Table("Reading", "file", "size", "sepset", "pyAgrum", "ratio")
    with tempfile.TemporaryDirectory() as folder:
        for name in chosen or ["munin", "diabetes", "mildew"]:
            bif, net = networks.unzipped(name, Path(folder)), Path(folder, f"{name}.net")
            gum.saveBN(sepset.to_pyagrum(networks.load(name)), str(net), allowModificationWhenSaving=True)
            for path in (bif, net):
                _compare(table, path, f"{path.stat().st_size / 1e6:.1f} MB")
    return table.close()


def with_layouts(_):
    """Reading files that hold a layout, as GeNIe and Hugin saved them, beside pyAgrum."""
    table = Table("Reading layouts too", "file", "size", "sepset", "pyAgrum", "ratio")
    genie = [f"xdsl/genie__{name}.xdsl" for name in ("alarm", "Hepar_II", "andes")]
    with tempfile.TemporaryDirectory() as folder:
        sepset.write(networks.load("munin"), munin := Path(folder, "munin.xdsl"))
        for path in (
            *(DATA / "formats" / name for name in (*genie, "net/unbbayes__alarm.net", "net/amidst__Pigs.net")),
            munin,
        ):
            _compare(table, path, f"{path.stat().st_size / 1e3:,.0f} kB")
    return table.close()


def workbook(_):
    """Reading a sheet of 20,000 cases of alarm, beside pandas with each of its engines."""
    table, (net, frame, _) = (
        Table("Reading a workbook", "engine", "sepset", "pandas", "ratio"),
        table_for("alarm", 20_000),
    )
    with tempfile.TemporaryDirectory() as folder:
        frame.to_excel(path := Path(folder, "alarm.xlsx"), index=False, engine="xlsxwriter")
        cases, ours = fastest(lambda: sepset.read_cases(path, net))
        assert cases.astype(object).fillna("").equals(frame.astype(object).fillna(""))
        for engine in ("calamine", "openpyxl"):
            _, theirs = fastest(lambda engine=engine: pd.read_excel(path, engine=engine, dtype=str))
            table.row(engine, theirs / ours, duration(ours), duration(theirs), times(theirs / ours))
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
