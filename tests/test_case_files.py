import csv
import gzip
import io
import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from pytest import approx

import sepset
from sepset.formats import cases
from tests.harness import seeds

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
    rows = "".join(f"p{i},{'yse' if i == 7 else 'yes' if i % 2 else 'no'}\n" for i in range(150))
    said = cli("fit", write("cases.csv", "id,smoke\n" + rows), "-o", tmp_path / "net.json").err
    assert "its own 'id'" in said and "'smoke' is 'yse' in just one row" in said and "cause to effect" in said


def with_notes(notes):
    return "id,xray,notes\n" + "".join(f"{i},{'yes' if i % 3 else 'no'},{notes.get(i, 'ok')}\n" for i in range(1, 3001))


@pytest.mark.parametrize("row", [10, 2500])
@pytest.mark.parametrize("later", [{}, {2600: '6" tall'}, {2600: '6"'}, {2501: 'about 6"'}])
def test_a_stray_quote_loses_no_row(cli, write, tmp_path, row, later):
    path = write("cases.csv", with_notes({row: '"says hi'} | later))
    with pytest.raises(sepset.InputError, match=f"line {row + 1}: a quote"):
        sepset.read_cases(path)
    outcome = cli("predict", "asia", path, "-t", "lung", "-o", tmp_path / "out.csv")
    assert outcome.status == 2 and f"line {row + 1}" in outcome.err and not (tmp_path / "out.csv").exists()


def test_real_quotes_and_long_cells_read(write):
    notes = {5: '"two\nlines, and ""more"""', 6: '6" tall', 7: "x" * 200_000, 2900: '"a\r\nb"'}
    found = sepset.read_cases(write("cases.csv", with_notes(notes)))["notes"]
    assert len(found) == 3000 and list(found[4:7]) == ['two\nlines, and "more"', '6" tall', "x" * 200_000]


@given(seeds)
def test_files_read_as_the_csv_module_reads_them(tmp_path_factory, seed):
    rng, path = np.random.default_rng(seed), tmp_path_factory.getbasetemp() / "random.csv"
    separator, width = ",;\t|"[rng.integers(4)], rng.integers(2, 5)
    words = ["yes", "no", "", "a b", "1,5", "x;y", 'say "hi"', "two\nlines", "3", "é|"]
    rows = [[f"r{i}", *(words[w] for w in rng.integers(10, size=width - 1))] for i in range(rng.integers(1, 30))]
    rows.insert(0, [f"c{i}" for i in range(width)])
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=rng.integers(2).item(), lineterminator="\n").writerows(rows)
    path.write_bytes((text := text.getvalue()).encode())
    assert cells_of(path) == rows
    # With stray quotes at the start or the end of cells, every row must still be there, or the file refused.
    lines = [separator.join(re.sub(r"\W", "", cell) for cell in row) for row in rows]
    for at in rng.integers(1, len(lines), rng.integers(1, 3)):
        head, _, cell = lines[at].rpartition(separator)
        lines[at] = head + separator + ['"' + cell, cell + 'x"', cell + 'x" y'][rng.integers(3)]
    path.write_bytes((text := "\n".join(lines) + "\n").encode())
    expected = list(csv.reader(io.StringIO(text), delimiter=separator))
    try:
        assert cells_of(path) == expected
    except sepset.InputError as error:
        assert re.search(r"line \d+", str(error)) and any("\n" in cell for row in expected for cell in row)
    else:
        # Two quotes can pair into a real cell, and a few lines that share no value with other rows cannot show it.
        assert len(expected) == len(rows) or (len(expected) > len(rows) - 4 and text.count('"') == 2)


@pytest.mark.parametrize(
    "text",
    [
        "smoke,cancer\nyes,no,\nno,no,\n",
        "smoke,cancer,\nyes,no\nno,no\n",
        "smoke,cancer\nyes,no,,\nno,no,,\n",
        '"smoke"\t"cancer"\n"1"\t"yes"\t"no"\n"2"\t"no"\t"no"\n',
        '"smoke" "cancer"\n"1" "yes" "no"\n"2" "no" "no"\n',
        "smoke;cancer\nann;yes;no\nbob;no;no\n",
        "Cases\nsmoke,cancer\nyes,no\nno,no\n",
        "Exported,2024,\n\nsmoke,cancer,notes\nyes,no,\nno,no,\n",
        "smoke,cancer,\nyes,no,\nno,no,see me\n",
    ],
)
def test_the_header_is_found(write, text):
    frame = sepset.read_cases(write("cases.csv", text))
    assert frame[["smoke", "cancer"]].to_numpy().tolist() == [["yes", "no"], ["no", "no"]]
    assert frame.attrs["skipped_lines"] == [1] * text.startswith(("Cases", "Exported"))


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("smoke,xray\nann,yes,no\n", 1),
        ("Cases\nsmoke,xray\nyes,no\n", 2),
        ("Cases, March\nsmoke,xray\n" + "yes,no\nno,no\n" * 6, 2),
    ],
)
def test_a_line_that_could_be_either_needs_a_model_or_a_choice(write, asia, cli, text, line):
    with pytest.raises(sepset.InputError, match=r"could be line 1 .* or line 2 .*header="):
        sepset.read_cases(path := write("cases.csv", text))
    for frame in (sepset.read_cases(path, asia), sepset.read_cases(path, header=line)):
        assert frame[["smoke", "xray"]].iloc[0].tolist() == ["yes", "no"]
    outcome = cli("predict", "asia", path, "-t", "lung")
    assert "evidence from smoke, xray" in outcome.err and ("skipped line 1" in outcome.err) == (line == 2)
    assert "--header 2" in cli("fit", path, "-o", path.with_suffix(".json")).err


def test_what_else_has_two_readings(write):
    with pytest.raises(sepset.InputError, match="could be the header or a case"):
        sepset.read_cases(write("cases.csv", "yes,no\nyes,yes\nno,no\n"))
    with pytest.raises(sepset.InputError, match="by ',' or by ';'"):
        sepset.read_cases(path := write("cases.csv", "mass, kg;sex\n1,5;f\n2,5;m\n"))
    assert list(sepset.read_cases(path, separator=";")) == ["mass, kg", "sex"]


def test_a_blank_case_is_kept_and_other_blank_rows_are_counted(write):
    assert len(sepset.read_cases(write("cases.csv", "level,b\nlow,x\nmid,x\n,\nhigh,y\n"))) == 4
    for text in ("Patient ID,b\n1,x\n,\n2,x\n,\n", "a,b\n1,x\n2,x\n,\n,\n"):
        frame = sepset.read_cases(write("cases.csv", text))
        assert (len(frame), frame.attrs["blank_rows"]) == (2, 2)


def test_parquet_keeps_declared_states_and_may_be_gzipped(write, cli, tmp_path):
    levels, path = ["low", "mid", "high"], tmp_path / "cases.parquet"
    for save in (
        pd.DataFrame({"level": pd.Categorical(["high", "low"], levels, ordered=True)}).to_parquet,
        pl.DataFrame({"level": ["high", "low"]}, {"level": pl.Enum(levels)}).write_parquet,
    ):
        save(path)
        for name in (path, write("cases.parquet.gz", gzip.compress(path.read_bytes()))):
            assert sepset.fit(sepset.read_cases(name), [], 0).model.cpt("level").table.tolist() == [0.5, 0, 0.5]
            assert cli("fit", name, "-o", tmp_path / "net.json").status == 0
            assert sepset.read(tmp_path / "net.json").states["level"] == tuple(levels)


def test_fit_says_what_it_passed_over(cli, write, tmp_path):
    path = write("cases.csv", "Survey\n\n,region,x\n" + "".join(f"{i},{['EU', 'NA'][i % 2]},a\n" for i in range(30)))
    said = cli("fit", path, "-o", tmp_path / "net.json").err
    assert "skipped line 1" in said and "passed over a column with no name" in said and "'NA', as in 'region'" in said


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (
            "smoke,notes\n" + "yes,ok\n" * 9 + 'no,"says hi, then left\n' + "yes,ok\n" * 2988 + 'no,grew 6"\nyes,ok\n',
            11,
        ),
        ('smoke\nyes\n"no\n' + "yes\nno\n" * 500 + 'yes"\nno\n', 3),
        ('id,notes\np1,a\np2,"\np3,"\np4,c\n', 3),
    ],
    ids=lambda _: "",
)
def test_quotes_that_pair_around_rows_are_refused_unless_trusted(write, text, line):
    with pytest.raises(sepset.InputError, match=f"line {line}: a quote .*multiline=True"):
        sepset.read_cases(path := write("cases.csv", text))
    assert len(sepset.read_cases(path, multiline=True)) == len(list(csv.reader(io.StringIO(text)))) - 1


@pytest.mark.parametrize(
    "text",
    [
        "smoke,xray\nyes,no\nno,no\nyes,yes\n\nSource: survey\nNote: provisional\nContact: Ann\n",
        "id,name,notes\n" + "".join(f"p{i},n{i}\n" for i in range(100)),
        "smoke,xray,dysp\nyes,no\n",
        "weight, kg\nlow\nmid\nmid\nhigh\n",
        "weight\n61,5\n72,5\n83,7\n",
        "Exported by,Ann\nDate,2024-01-01\nsmoke,xray\n" + "yes,no\nno,yes\n" * 100,
    ],
    ids=lambda _: "",
)
def test_no_part_of_a_table_is_skipped_as_a_title(write, text):
    with pytest.raises(sepset.InputError, match=r"line \d"):
        sepset.read_cases(write("cases.csv", text))


@pytest.mark.parametrize(
    ("text", "first", "n_rows"),
    [
        ('id,city,addr\n1,Leeds,"1 High St\nHeadingley, Leeds, UK"\n2,Leeds,none\n', "id", 2),
        ("name,city,smoke,\nann,Rome,yes,\nbob,Oslo,no,\ndi,Kiev,maybe,check\ncy,Bern,yes,\n", "name", 4),
        ("size,colour\nbig,red\n" + "small,blue\n" * 12, "size", 13),
        ("Sales,,\nid,2020,2021\n" + "".join(f"{i},{i + 5},7\n" for i in range(100)), "id", 100),
        ("id,region\n1,europe\n2,asia\n3,africa\n", "id", 3),
        ('"x"\n"1" "yes"\n"2" "no"\n', "", 2),
    ],
    ids=lambda _: "",
)
def test_plain_tables_are_not_doubted(write, asia, text, first, n_rows):
    for model in (None, asia):
        frame = sepset.read_cases(write("cases.csv", text), model)
        assert (frame.columns[0], len(frame)) == (first, n_rows)
