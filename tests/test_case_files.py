import csv
import gzip
import io
import json

import pandas as pd
import pytest
from pytest import approx

import sepset
from sepset.formats import cases

CLEAN = "id,xray,dysp\n01,yes,no\nZoë,,yes\nNone,no,\nNA,yes,yes\n"
CELLS = [["01", "yes", "no"], ["Zoë", "", "yes"], ["None", "no", ""], ["NA", "yes", "yes"]]


def cells_of(path):
    frame = sepset.read_cases(path)
    return [list(frame), *frame.fillna("").to_numpy().tolist()]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        gzip.compress(CLEAN.encode()),
        *(CLEAN.replace(",", other) for other in (";", "\t", "|", " , ")),
        *(CLEAN.replace("\n", other) for other in ("\r\n", "\r", "\n\n", "\n  \n", "\n,,\n", ",\n")),
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        *(title + CLEAN for title in ("Cases\n", "\n\nCases, March\n\n", "Cases,,\n,,\n", "sep=,\n", "# a\n# b\n")),
        "Cases, March\n" + CLEAN.replace(",", ";"),
        "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.splitlines()),
    ],
    ids=lambda _: "",
)
def test_files_as_people_save_them(write, content):
    assert cells_of(write("cases.csv", content)) == [["id", "xray", "dysp"], *CELLS]


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("A,B\n,1\n,\n", [["", "1"], ["", ""]]),
        ("A,B\n,\n,\n,1\n,\n,\n", [["", ""], ["", ""], ["", "1"]]),
        ('B\n1\n\n""\n0\n', [["1"], [""], [""], ["0"]]),
        (",B\n0,1\n", [["0", "1"]]),
        ('A,B\n"two\nlines, and a comma",1\n', [["two\nlines, and a comma", "1"]]),
        ("A,B\n", []),
        ("A,B", []),
    ],
)
def test_a_row_with_no_findings_is_still_a_case(write, text, rows):
    assert cells_of(write("cases.csv", text))[1:] == rows


def test_blocks_join_up(write, monkeypatch):
    monkeypatch.setattr(cases, "_BLOCK_BYTES", 64)
    rows = [["a", ""], ["a", "b"], *[["", ""]] * 70, ["é", "b"], *[["", "b"]] * 30]
    text = "\n".join(map(",".join, [["A", "B"], *rows]))
    for encoding in ("utf-8", "cp1252", "utf-16"):
        assert cells_of(write("cases.csv", text.encode(encoding)))[1:] == rows


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        (CLEAN + "5,yes\n", "line 6 has 2 cells"),
        (b"PK\x03\x04", "workbook"),
        (b"PAR1", "cannot read"),
        (CLEAN.replace("Zoë", "Z\0oë"), "NULL byte"),
    ],
)
def test_bad_files(write, content, message):
    with pytest.raises(sepset.InputError, match=message):
        sepset.read_cases(write("cases.csv", content))


@pytest.mark.parametrize("source", ["csv", "parquet"])
@pytest.mark.parametrize("ending", ["csv", "tsv", "parquet", "json", "jsonl"])
def test_predict(cli, write, asia, tmp_path, source, ending):
    path, out = write("cases.csv", CLEAN), tmp_path / f"out.{ending}"
    frame = sepset.read_cases(path)
    if source == "parquet":
        frame.to_parquet(path := tmp_path / "cases.parquet")
    outcome = cli("predict", "asia", path, "--target", "lung", "-o", out)
    assert (outcome.status, outcome.out) == (0, "")
    assert "evidence from xray, dysp" in outcome.err
    records = {"json": json.loads, "jsonl": lambda text: map(json.loads, text.splitlines())}.get(ending)
    found = pd.DataFrame(records(out.read_text())) if records else sepset.read_cases(out)
    assert list(found) == ["id", "lung=yes", "lung=no"]
    assert list(found["id"]) == list(frame["id"])
    assert list(map(float, found["lung=yes"])) == list(sepset.predict_proba(asia, frame, "lung")["lung=yes"])


def test_predict_streams_blocks_to_standard_output(cli, write, monkeypatch):
    monkeypatch.setattr(cases, "_BLOCK_BYTES", 64)
    path = write("cases.csv", "id,xray\n" + "".join(f"={i},yes\n" for i in range(50)) + "-1,\n")
    rows = list(csv.reader(io.StringIO(cli("predict", "asia", path, "-t", "lung", "--labels").out)))
    assert rows[0] == ["id", "predicted lung", "lung=yes", "lung=no"]
    assert [row[0] for row in rows[1:]] == [*(f"'={i}" for i in range(50)), "-1"]
    assert [float(row[2]) for row in rows[1:]] == approx([0.488711] * 50 + [0.055], abs=1e-6)


@pytest.mark.parametrize(
    ("row", "status", "message"), [("maybe,no", 2, "row 41, column 'lung'"), ("yes,no", 3, "in row 41: ")]
)
def test_a_failed_run_leaves_the_output_as_it_was(cli, write, monkeypatch, row, status, message):
    monkeypatch.setattr(cases, "_BLOCK_BYTES", 64)
    path, out = write("cases.csv", "lung,either\n" + "no,no\n" * 40 + row), write("out.csv", "old")
    outcome = cli("predict", "asia", path, "-t", "smoke", "-o", out)
    assert (outcome.status, out.read_text(), len(list(out.parent.iterdir()))) == (status, "old", 2)
    assert message in outcome.err
    said = cli("predict", "asia", path, "-t", "smoke", "-o", out, "--errors", "null").err
    assert "1 of 41 rows" in said and "(row 41" in said
    assert out.read_text().endswith("\n,\n")


def test_an_input_is_never_replaced_by_results(cli, write, tmp_path):
    path, link, evidence = write("cases.csv", CLEAN), tmp_path / "link.csv", write("asia.evid", "1 0 0")
    link.symlink_to(path)
    for arguments in (
        ["predict", "asia", path, "-t", "lung", "-o", path],
        ["predict", "asia", path, "-t", "lung", "-o", link],
        ["solve", "asia", "--task", "PR", "--evidence", evidence, "-o", evidence],
    ):
        outcome = cli(*arguments)
        assert outcome.status == 2 and "which is an input" in outcome.err
    assert (path.read_text("utf-8"), evidence.read_text()) == (CLEAN, "1 0 0")


def test_keep_sets_the_truth_beside_the_prediction(cli, write):
    path = write("cases.csv", "xray,lung\nno,yes\n")
    (row,) = json.loads(cli("predict", "asia", path, "-t", "lung,tub", "--keep", "--labels", "--format", "json").out)
    assert list(row.items())[:4] == [("xray", "no"), ("lung", "yes"), ("predicted lung", "no"), ("predicted tub", "no")]


def test_a_spreadsheets_booleans_and_gaps(asia, write):
    saved = sepset.read_cases(write("saved.csv", "xray;dysp\nTRUE;FALSE\n#N/A;true\n"))
    clean = pd.DataFrame({"xray": ["yes", None], "dysp": ["no", "yes"]})
    assert sepset.predict_proba(asia, saved, "lung").equals(sepset.predict_proba(asia, clean, "lung"))


def test_fit_remarks_on_ids_and_slips(cli, write, tmp_path):
    rows = "".join(f"{i},{'yse' if i == 7 else 'yes' if i % 2 else 'no'}\n" for i in range(150))
    said = cli("fit", write("cases.csv", "id,smoke\n" + rows), "-o", tmp_path / "net.json").err
    assert "its own 'id'" in said and "'smoke' is 'yse' in just one row" in said and "cause to effect" in said
