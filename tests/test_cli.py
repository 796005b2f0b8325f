import csv
import io
import json
import math
import os
import pty
import select
import signal
import subprocess
import sys
from functools import partial

import pytest

import sepset
from sepset.runtime.files import replacing
from tests.test_formats import BIF, UAI


def grid_file(write, side):
    edges = [(v, v + step) for v in range(side * side) for step in (1, side) if (v + 1) % side or step > 1]
    scopes = [f"2 {a} {b}" for a, b in edges if b < side * side]
    lines = ["MARKOV", side * side, "2 " * side * side, len(scopes), *scopes, "4 2 1 1 3\n" * len(scopes)]
    return write("grid.uai", "\n".join(map(str, lines)))


def test_query_as_json(cli):
    result = json.loads(cli("query", "asia", "lung", "-e", "xray=yes", "-e", "DYSP = Yes", "--format", "json").out)
    assert result == {
        "marginals": {"lung": pytest.approx({"yes": 0.621253, "no": 0.378747}, abs=1e-6)},
        "log_z": pytest.approx(-2.649733, abs=1e-6),
        "exact": True,
    }


def test_query_as_csv(cli):
    rows = list(csv.reader(io.StringIO(cli("query", "chain", "-e", "D=1", "--format", "csv").out)))
    assert rows[0] == ["variable", "state", "probability"]
    assert [float(p) for _, state, p in rows[1:] if state == "1"] == pytest.approx([0.756, 0.82, 0.9, 1], rel=1e-14)


def test_text_stays_text(cli, write):
    path = write("a.bif", BIF.replace("calm", "=1+1").replace("gale", "[red]</script>\x1b[2J").replace("sec", "-2"))
    table = cli("query", path, "-e", "wind==1+1").out
    assert "=1+1" in table
    assert "[red]</script>\\x1b[2J" in table
    sheet = cli("query", path, "--format", "csv").out
    assert "wind,'=1+1,0.4" in sheet
    assert "wet,-2," in sheet


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("query asia -e xrays=yes", 2, "did you mean 'xray'"),
        ("query asia -e xray=maybe", 2, "the states are 'yes', 'no'"),
        ("query asia -e xray", 2, "expected NAME=STATE"),
        ("query asia -e xray=yes -e xray=no", 2, "both as 'yes' and as 'no'"),
        ("query asia --max-memory much", 2, "--max-memory must be"),
        ("query asia --format xml", 2, "'xml' is not one of"),
        ("query nowhere.bif", 2, "no file nowhere.bif"),
        ("query asia smoke -e lung=yes -e either=no -e xray=yes", 3, "lung=yes, either=no together"),
        ("query asia --max-seconds 1e-9", 4, "--max-seconds"),
    ],
)
def test_mistakes(cli, arguments, status, message):
    outcome = cli(*arguments.split())
    assert (outcome.status, outcome.out) == (status, "")
    assert message in outcome.err


def test_info(cli):
    facts = json.loads(cli("info", "sprinkler", "--format", "json").out)
    assert facts.items() >= {"variables": 4, "arcs": 4, "parameters": 9, "width": 2, "table_entries": 16}.items()
    assert json.loads(cli("info", "sprinkler", "-e", "S=T", "--format", "json").out)["width"] == 1


@pytest.mark.parametrize("layout", ["1 1 2", "1\n1 1 2"])
def test_solve(cli, write, tmp_path, layout):
    arguments = "solve", write("a.uai", UAI), "--evidence", write("a.evid", layout), "--task"
    task, value = cli(*arguments, "PR").out.split()
    assert (task, float(value)) == ("PR", pytest.approx(math.log10(0.58)))
    assert cli(*arguments, "MAR", "-o", tmp_path / "out") == (0, "", f"sepset: wrote {tmp_path / 'out'}\n")
    task, *numbers = (tmp_path / "out").read_text().split()
    assert (task, list(map(float, numbers))) == ("MAR", pytest.approx([2, 2, 42 / 58, 16 / 58, 3, 0, 0, 1]))


def test_an_interrupted_write_leaves_the_old_file(write):
    path = write("out", "old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [each.read_text() for each in path.parent.iterdir()] == ["old"]


def test_a_long_run_shows_progress_and_stops_at_ctrl_c(write):
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "sepset", "solve", grid_file(write, 26), "--task", "MAR", "--max-memory", "300MB"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job would ignore it.
    with subprocess.Popen(
        command, stderr=theirs, stdout=subprocess.PIPE, env=os.environ | {"TERM": "xterm"}, preexec_fn=heed
    ) as process:
        os.close(theirs)
        try:
            shown = b""
            while b"computing" not in shown and select.select([ours], [], [], 300)[0]:
                shown += os.read(ours, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
            assert b"computing" in shown
            assert not process.stdout.read()
        finally:
            process.kill()
            os.close(ours)


def test_starting_loads_nothing_heavy():
    code = "import sys, sepset, sepset.cli; print({'numba', 'pandas', 'networkx', 'scipy'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


def test_info_lists_variables(cli):
    listed = json.loads(cli("info", "sprinkler", "--variables", "--format", "json").out)
    assert listed["W"] == {"states": ["T", "F"], "parents": ["S", "R"]}
    assert cli("info", "chain", "--variables").out.split("\n")[1].split() == ["A", "0,", "1"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["-e", "xray=yes", "dysp=no"], "its own -e"), (["--do", "smoke=yes", "-e", "smoke=no"], "by --do, but observed")],
)
def test_slips_in_a_query_are_named(cli, arguments, message):
    outcome = cli("query", "asia", *arguments)
    assert outcome.status == 2 and message in outcome.err


def test_solve_gives_bounds_in_the_base_of_its_result(cli):
    outcome = cli("solve", "chain", "--task", "PR", "--method", "mean-field")
    assert f"log10 Z is between {float(outcome.out.split()[1]):.6g} and" in outcome.err


def test_explain_lists_only_what_matters(cli):
    found = json.loads(cli("explain", "asia", "lung=yes", "-e", "lung=yes", "--format", "json").out)
    assert found["next_tests"] == found["sensitivity"] == []
    found = json.loads(cli("explain", "asia", "lung=yes", "--candidates", "dysp,xray", "--format", "json").out)
    assert [test["variable"] for test in found["next_tests"]] == ["xray", "dysp"]


def run_process(*arguments, stdout, **environment):
    command = [sys.executable, "-m", "sepset", *map(str, arguments)]
    return subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, env=os.environ | environment)


def test_a_file_that_the_shell_has_opened_is_added_to(write):
    log = write("log", "before\n")
    with open(log, "a") as file:
        assert run_process("convert", "asia", "/dev/stdout", "--to", "uai", stdout=file).returncode == 0
    assert log.read_text().startswith("before\nBAYES\n")


def test_a_full_disk_is_one_line():
    with open("/dev/full", "w") as file:
        outcome = run_process("info", "asia", "--variables", stdout=file)
    assert (outcome.returncode, outcome.stderr) == (2, b"sepset: cannot write the output: No space left on device\n")


def test_csv_is_utf_8_in_any_locale(write):
    arguments = "info", write("a.bif", BIF.replace("calm", "Łódź")), "--variables", "--format", "csv"
    assert "Łódź".encode() in run_process(*arguments, stdout=subprocess.PIPE, PYTHONIOENCODING="cp1252").stdout


@pytest.mark.parametrize(
    "arguments",
    [
        "draw asia --bare -e xray=yes",
        "info asia --variables -e xray=yes",
        "trace asia -o a.html --format json",
        "predict asia cases.csv -t lung -o a.csv --format json",
        "fit cases.csv --structure asia --score bdeu -o a.json",
    ],
)
def test_an_option_that_would_do_nothing_is_refused(cli, write, monkeypatch, arguments):
    monkeypatch.chdir(write("cases.csv", "xray\nyes\n").parent)
    assert cli(*arguments.split()).status == 2 and os.listdir() == ["cases.csv"]


def test_no_part_of_an_answer_is_left_out(cli):
    picture = cli("draw", "asia", "--view", "junction", "-e", "xray=yes", "-e", "smoke=no").out
    assert "xray = yes" in picture and "smoke = no" in picture
    *_, last = csv.reader(io.StringIO(cli("trace", "asia", "lung", "--format", "csv").out))
    assert last[0] == "Result" and json.loads(last[1])["yes"] == pytest.approx(0.055)


def test_messages_name_the_options_of_whoever_asked(cli, write):
    with pytest.raises(sepset.TooExpensive, match=r"raise max_seconds\.$") as raised:
        sepset.infer(sepset.example("asia"), {}, sepset.Exact(max_seconds=1e-9)).marginals()
    said = cli("query", "asia", "--max-seconds", 1e-9).err
    assert "--" not in str(raised.value) and "--seconds" in said and "max_" not in said and "Anytime" not in said
    assert "'max_iter'" in cli("query", "asia", "max_iter").err and "max_iter.bif" in cli("query", "max_iter.bif").err


def test_a_finding_is_read_as_a_cell_of_a_file_is(cli):
    assert cli("query", "asia", "lung", "-e", "smoke=TRUE").out == cli("query", "asia", "lung", "-e", "smoke=yes").out
    assert "0.1" in cli("query", "asia", "lung", "-e", "smoke=TRUE").out
