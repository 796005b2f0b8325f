import gzip

import numpy as np
import pytest

import sepset
from sepset import InputError
from sepset.formats import source

BIF = """network lawn {
}
variable rain {
  type discrete [ 2 ] { None, <5/day };
}
variable wind {
  type discrete [ 2 ] { calm, gale };
}
variable wet {
  type discrete [ 2 ] { sec, trempé };
}
probability ( rain ) {
  table 0.7, 0.3;
}
probability ( wind ) {
  table 0.4, 0.6;
}
probability ( wet | rain, wind ) {
  (None, calm) 0.9, 0.1;
  (<5/day, calm) 0.2, 0.8;
  (None, gale) 1.0, 0.0;
  (<5/day, gale) 0.5, 0.5;
}
"""
ROWS = BIF[BIF.index("  (None, calm)") : -2]

UAI = """BAYES
2
2 3
2
2 0 1
1 0

6
0.1 0.2 0.7
0.3 0.3 0.4
2
0.6 0.4
"""


def assert_is_the_lawn(net):
    assert dict(net.states) == {"rain": ("None", "<5/day"), "wind": ("calm", "gale"), "wet": ("sec", "trempé")}
    assert net.parents["wet"] == ("rain", "wind")
    assert net.cpt("wet").table[..., 0].tolist() == [[0.9, 1.0], [0.2, 0.5]]


@pytest.mark.parametrize(
    "content",
    [
        BIF,
        gzip.compress(BIF.encode()),
        *(BIF.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        BIF.replace("\n", "\r\n"),
        BIF.replace("\n", "\r"),
        BIF.replace("\n", ""),
        BIF.replace(",", " "),
        BIF.replace(";\n", "; // a { remark\n /* and ;\n another */"),
        BIF.replace("variable", "VARIABLE").replace("table", "Table").replace("type discrete", "TYPE DISCRETE"),
        BIF.replace("wet", '"wet"').replace("calm", '"calm"').replace("{\n", '{ property "a; b // }";\n'),
        BIF.replace(ROWS, "".join(reversed(ROWS.splitlines()))),
        BIF.replace("(None, gale)", "default"),
        BIF.replace(ROWS, "table 0.9 1 0.2 0.5 0.1 0 0.8 0.5;"),
    ],
    ids=lambda _: "",
)
def test_bif_as_people_save_it(write, content):
    assert_is_the_lawn(sepset.read(write("lawn.BIF", content)))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2, 0.8", "0.2, 0.7", r"line 20: row \('<5/day', 'calm'\) of the table of 'wet' sums to 0.9"),
        ("0.2, 0.8", "0.2", "line 20: 'wet' has 2 states, but this row has 1"),
        ("0.2, 0.8", "0.2, O.8", "line 20: expected a number, found 'O.8'"),
        ("0.2, 0.8", "nan, 0.8", "line 20: .* NaN"),
        ("(None, gale)", "(None, storm)", "line 21: .*no state 'storm' of 'wind'"),
        ("(None, gale)", "(None, calm)", "line 21: .*given twice"),
        ("  (None, gale) 1.0, 0.0;\n", "", "line 18: .*no row for {'rain': 'None', 'wind': 'gale'}"),
        ("| rain", "| rein", "line 18: the variable 'rein', a parent of 'wet', is never declared; did you mean 'rain'"),
        ("[ 2 ] { calm", "[ 3 ] { calm", "line 7: 'wind' declares 3 states but lists 2"),
        ("variable wind", "variable rain", "line 6: .*declared twice"),
        ("probability ( wind ) {\n  table 0.4, 0.6;\n}\n", "", "line 6: the variable 'wind' has no table"),
        ("( wind ) {\n  table", "( wind | wet ) {\n  default", "line 18: the network has a cycle"),
        ("0.5, 0.5;\n}", "0.5, 0.", "line 18: a closing brace or quote is missing"),
        ("table 0.7, 0.3", "table 0.7", "line 12: the table of 'rain' has 1 numbers, but needs 2"),
        ("network", "nitwork", "line 1: expected a 'network'"),
        (BIF, "", "line 1: the file declares no variable"),
    ],
)
def test_bad_bif_names_its_line(write, old, new, message):
    with pytest.raises(InputError, match=f"lawn.bif, {message}"):
        sepset.read(write("lawn.bif", BIF.replace(old, new)))


def test_uai(write):
    net = sepset.read(write("a.uai.gz", gzip.compress(f"# a remark\n{UAI}".encode())))
    assert (net.variables, net.parents[1]) == ((0, 1), (0,))
    assert net.cpt(1).table.tolist() == [[0.1, 0.2, 0.7], [0.3, 0.3, 0.4]]


@pytest.mark.parametrize(("old", "new", "z"), [("BAYES", "MARKOV", 1), ("0.6 0.4", "0.3 0.2", 0.5)])
def test_uai_that_is_not_a_network_is_a_factor_graph(write, old, new, z):
    model = sepset.read(write("a.txt", UAI.replace(old, new)), format="uai")
    assert isinstance(model, sepset.FactorGraph)
    assert sepset.infer(model).log_z == pytest.approx(np.log(z))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("BAYES", "CSP", "line 1: expected MARKOV or BAYES"),
        ("2 3", "2 0", "line 3: expected a variable's number of states"),
        ("2 3", "2 3000000000", "line 3: the file declares 3,000,000,002 states"),
        ("2 0 1", "2 0 2", r"line 5: expected a variable's number \(at most 1\)"),
        ("2 0 1", "2 1 1", "line 5: .*twice"),
        ("6\n", "5\n", "line 8: factor 0 over \\[0, 1\\] needs 6 entries, not 5"),
        ("0.3 0.3", "0.3 -0.3", "line 10: expected a finite number"),
        ("0.6 0.4", "0.6", "line 12: the file ends inside the table of factor 1"),
        ("0.6 0.4", "0.6 0.4\n1", "line 13: expected the end of the file"),
    ],
)
def test_bad_uai_names_its_line(write, old, new, message):
    with pytest.raises(InputError, match=message):
        sepset.read(write("a.uai", UAI.replace(old, new)))


@pytest.mark.parametrize(
    ("text", "evidence"),
    [
        ("2 4 1 0 3", {4: 1, 0: 3}),
        ("1\n2 4 1 0 3\n", {4: 1, 0: 3}),
        ("1 6 0", {6: 0}),
        ("1\n0", {}),
        ("0", {}),
        ("", {}),
    ],
)
def test_evidence_in_both_layouts(write, text, evidence):
    assert sepset.read_evidence(write("a.evid", text)) == evidence


@pytest.mark.parametrize("text", ["0\n2 0", "2 1 0", "2\n1 0 1\n1 0 0", "2 0 0 0 1", "1 x 0"])
def test_bad_evidence(write, text):
    with pytest.raises(InputError, match=r"a.evid, line \d"):
        sepset.read_evidence(write("a.evid", text))


def test_files_that_cannot_be_read(write, tmp_path, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2_000_000)
    for path, message in [
        (tmp_path / "absent.bif", "No such file"),
        (write("a.model", BIF), "cannot tell the format"),
        (write("cut.bif.gz", gzip.compress(BIF.encode())[:-20]), "cannot read"),
        (write("bomb.bif.gz", gzip.compress(b" " * 3_000_000)), "more than 2 MB"),
    ]:
        with pytest.raises(InputError, match=message):
            sepset.read(path)
