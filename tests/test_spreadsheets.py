"""Workbooks in and out, and the options for sheets that do not speak the model's language."""

import datetime
import io
import re
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from pytest import approx

import sepset
from sepset import InputError, SepsetWarning
from sepset.formats import source

ROWS = [["id", "smoke", "xray"], ["007", "yes", "no"], ["008", None, "yes"], ["=1+1", "no", None]]


def workbook(sheets, change=None):
    with xlsxwriter.Workbook(
        file := io.BytesIO(), {"strings_to_formulas": False, "default_date_format": "yyyy"}
    ) as book:
        book.set_properties({"created": datetime.datetime(2020, 1, 1)})  # So that the bytes are the same each time.
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
        if change:
            change(sheet)
    return file.getvalue()


def edited(book, part, change):
    with (
        zipfile.ZipFile(io.BytesIO(book)) as old,
        zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if part in name else old.read(name))
    return file.getvalue()


def cells(frame):
    return [list(frame), *frame.astype(object).where(frame.notna(), None).to_numpy().tolist()]


@pytest.mark.parametrize(
    "sheets",
    [
        {"Cases": ROWS},
        {"Empty": [], "Cases": [["Ward 3"], [], *([None, *row] for row in ROWS)]},
        {"Read me": [["Written in May"], ["smoke", "Smokes daily"], ["xray", "A shadow"]], "Cases": [*ROWS, [], [" "]]},
    ],
)
def test_workbooks_as_people_save_them(write, asia, sheets):
    frame = sepset.read_cases(write("cases.xlsx", workbook(sheets)), asia)
    assert cells(frame) == ROWS and frame.attrs["sheet"] == "Cases"


def test_a_choice_of_sheet(write, asia, cli):
    path = write("cases.xlsx", workbook({"May": ROWS, "June": ROWS[:2]}))
    assert cells(sepset.read_cases(path, sheet="june")) == ROWS[:2]
    assert "'May' or 'June': pass --sheet" in cli("predict", "asia", path, "-t", "lung").err
    with pytest.raises(InputError, match="no sheet 'July'; its sheets are 'May', 'June'"):
        sepset.read_cases(path, asia, sheet="July")
    with pytest.raises(InputError, match="no sheet to choose"):
        sepset.read_cases(write("a.csv", "a\n1\n"), sheet="May")


def test_kinds_of_cell(write):
    def more(sheet):
        sheet.write_formula(1, 5, "=1/0", None, "#DIV/0!")
        sheet.write_formula(2, 5, '="y"&"es"', None, "yes")
        sheet.merge_range(1, 6, 2, 6, "north")

    day = datetime.date(2020, 2, 29)
    rows = [["n", "x", "truth", "mixed", "day", "formula", "site"], [1, 0.5, True, 1, day], [None, 2, False, "01", day]]
    found = cells(sepset.read_cases(write("a.xlsx", workbook({"a": rows}, more))))
    assert found[1:] == [[1, 0.5, True, "1", day, "#DIV/0!", "north"], [None, 2, False, "01", day, "yes", "north"]]


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("sheet1", lambda xml: xml.replace(b'r="C3"', b'r="XFD1048576"'), "reaches row 1,048,576 and column 16,384"),
        ("sheet1", lambda xml: xml.replace(b"<sheetData>", b"<a>" * 300 + b"<sheetData>"), "more than 200 deep"),
        ("sheet1", lambda xml: xml + b" " * 3_000_000, "more than 2 MB"),
        ("sheet1", lambda xml: re.sub(rb'"B2" t="s"><v>\d+</v>', b'"B2"><f>A1</f><v/>', xml), "cell B2: the formula"),
        ("sharedStrings", lambda xml: b'<!DOCTYPE a [<!ENTITY b "c">]>' + xml, "an entity is refused"),
        ("xl/workbook.xml", lambda xml: xml[:-30], r"xl/workbook.xml, line \d+: the XML is malformed"),
    ],
)
def test_what_a_workbook_may_not_hold(write, monkeypatch, part, change, message):
    monkeypatch.setattr(source, "MAX_BYTES", 2_000_000)
    with pytest.raises(InputError, match=message):
        sepset.read_cases(write("a.xlsx", edited(workbook({"a": ROWS}), part, change)))


def test_a_long_text_may_not_be_used_without_end(write, monkeypatch):
    monkeypatch.setattr(source, "MAX_BYTES", 2_000_000)
    with pytest.raises(InputError, match="sheet 'a' holds more than 2 MB"):
        sepset.read_cases(write("a.xlsx", workbook({"a": [["x" * 30_000]] * 2000})))


@pytest.mark.parametrize("part", ["", "sheet1", "sharedStrings", "xl/workbook.xml", "workbook.xml.rels", "styles"])
def test_mutations_give_cases_or_an_input_error(write, part):
    book, rng = workbook({"a": [*ROWS, [1, 2.5, True]]}), np.random.default_rng(0)
    pieces = [b"", b"<", b">", b'"', b"99999999", b"-1", b"\xff", b"&", b"</c>", b"Z"]

    def mutated(data):
        at = rng.integers(len(data))
        return data[:at] + pieces[rng.integers(len(pieces))] + data[at + rng.choice([0, 1, 9]) :]

    for _ in range(150):
        try:
            assert sepset.read_cases(write("a.xlsx", edited(book, part, mutated) if part else mutated(book))).attrs
        except InputError as error:
            assert "a.xlsx" in str(error)


def test_results_go_to_a_workbook_with_text_as_text(write, cli, tmp_path):
    rows = [[*row, more] for row, more in zip(ROWS, ["age", 40, 41.5, None])]
    outcome = cli("predict", "asia", write("a.xlsx", workbook({"a": rows})), "-t", "lung", "-o", tmp_path / "out.xlsx")
    found = cells(sepset.read_cases(tmp_path / "out.xlsx"))
    assert outcome.status == 0 and [row[:2] for row in found] == [
        ["id", "age"],
        ["007", 40],
        ["008", 41.5],
        ["=1+1", None],
    ]
    assert found[3][2] == approx(0.01) and b"<f>" not in zipfile.ZipFile(tmp_path / "out.xlsx").read(
        "xl/worksheets/sheet1.xml"
    )
    bad = write("b.csv", "smoke\nyes\noften\n")
    assert cli("predict", "asia", bad, "-t", "lung", "-o", tmp_path / "out.xlsx").status == 2
    assert cells(sepset.read_cases(tmp_path / "out.xlsx")) == found


FOREIGN = "Survey of May\nid;Smoker?;xray\nY;Y;-99\n-99;N;pos\nc;unknown;Y\n"
MEANT = [["id", "smoke", "xray"], ["Y", "yes", None], ["-99", "no", "yes"], ["c", None, "yes"]]


def test_columns_values_and_marks_are_mapped(write, asia, cli):
    path, values = write("a.csv", FOREIGN), {"y": "yes", "n": "no", "xray": {"pos": "yes"}}
    frame = sepset.read_cases(path, asia, columns={"smoker?": "smoke"}, values=values, missing=[-99, "unknown"])
    assert cells(frame) == MEANT
    options = (
        "--column Smoker?=smoke --value Y=yes --value N=no --value-in xray pos=yes --missing -99 --missing unknown"
    )
    outcome = cli(
        "predict", "asia", path, "-t", "lung", *options.split(), "--output-separator", "same", "--decimal-comma"
    )
    found = pd.read_csv(io.StringIO(outcome.out), sep=";", decimal=",")
    assert found["lung=yes"].tolist() == approx(sepset.predict_proba(asia, frame, "lung")["lung=yes"].tolist())
    for options, message in [
        ({"columns": {"Smokr": "smoke"}}, "no column 'Smokr'; did you mean"),
        ({"columns": {"Smoker?": "smok"}}, "no variable 'smok'"),
        ({"values": {"dysp": {"a": "yes"}}}, "no column 'dysp'"),
    ]:
        with pytest.raises(InputError, match=message):
            sepset.read_cases(path, asia, **options)


def test_numbers_are_mapped_too(tmp_path, asia):
    pq.write_table(
        pa.table({"smoke": [1, 2, -99], "xray": pa.array(["a", "b", "a"]).dictionary_encode()}), tmp_path / "a.parquet"
    )
    values = {"smoke": {1: "yes", 2: "no"}, "xray": {"a": "yes", "b": "no"}}
    frame = sepset.read_cases(tmp_path / "a.parquet", asia, values=values, missing=-99)
    assert cells(frame)[1:] == [["yes", "yes"], ["no", "no"], [None, "yes"]]


def test_bad_cells_may_count_as_missing_and_each_row_has_its_reason(asia, write, cli, tmp_path):
    frame = pd.DataFrame({"smoke": ["often", "yes", "no"], "tub": ["no", "yes", "no"], "either": ["?!", "no", None]})
    reasons = ["'often' is no state of 'smoke'; '?!' is no state of 'either'"]
    reasons += ["impossible evidence: the model rules out tub=yes, either=no together", None]
    with pytest.warns(SepsetWarning, match="2 of 3 rows"):
        found = sepset.predict_proba(asia, frame, "lung", errors="null", reasons=True)
    assert cells(found[["reason"]])[1:] == [[each] for each in reasons] and found["lung=yes"].isna().sum() == 2
    with pytest.warns(SepsetWarning) as caught:
        found = sepset.predict_proba(asia, frame, "lung", errors="missing")
    assert found["lung=yes"].tolist() == approx([0.055, np.nan, 0.01], nan_ok=True)
    assert "counts as missing (row 0, column 'smoke'" in str(caught[0].message) and len(caught) == 2
    path = write("a.csv", frame.to_csv(index=False))
    outcome = cli(
        "predict", "asia", path, "-t", "lung", "--errors", "missing", "--reasons", "-o", tmp_path / "a.parquet"
    )
    assert pq.read_table(tmp_path / "a.parquet")["reason"].to_pylist() == reasons and "counts as missing" in outcome.err
    assert (
        "--reasons needs --errors null or --errors missing"
        in cli("predict", "asia", path, "-t", "lung", "--reasons").err
    )
