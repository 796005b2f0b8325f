"""The workbench's JSON interface: its answers, its guards, and its one file."""

import builtins
import gzip
import io
import json
import signal
import subprocess
import sys
import threading
import urllib.request

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import example, infer
from sepset.workbench import app
from sepset.workbench.arguments import fields_of
from sepset.workbench.document import Document, Version
from sepset.workbench.edits import EDITS
from sepset.workbench.session import Session
from tests.harness import people, random_grid
from tests.served import serving

FINDINGS = {"xray": "yes", "dysp": "yes"}


@pytest.fixture(scope="module")
def clinic():
    with serving(example("asia")) as client:
        yield client


@pytest.mark.parametrize("more", [[], ["--most-probable"]])
def test_a_query_answers_as_the_command_does(clinic, cli, more):
    printed = json.loads(
        cli("query", "asia", "lung", "-e", "xray=yes", "-e", "dysp=yes", "--format", "json", *more).out
    )
    answer = clinic.post("query", evidence=FINDINGS, variables=["lung"], most_probable=bool(more))
    assert pd.json_normalize(answer).iloc[0].to_dict() == pytest.approx(pd.json_normalize(printed).iloc[0].to_dict())


def test_every_kind_of_finding(clinic, asia):
    answer = clinic.post(
        "query", evidence={"xray": {"yes": 4, "no": 1}, "dysp": [True], "tub": None}, do=[["smoke", "no"]]
    )
    truth = infer(sepset.do(asia, {"smoke": "no"}), {"xray": sepset.Likelihood([4, 1]), "dysp": "yes"})
    assert answer["marginals"]["lung"] == pytest.approx(dict(truth.marginal("lung")))
    with serving(people()) as client:
        weight = infer(people(), {"height": 1.8}).marginal("weight")
        found = client.post("query", evidence={"height": 1.8})["marginals"]["weight"]
        assert found == pytest.approx({"mean": weight.mean, "sd": weight.sd})
        assert max(client.post("beliefs", evidence={"height": "1,8"})["beliefs"][2]["heights"]) == 1


def test_an_approximate_answer_says_so(asia):
    with serving(asia, sepset.LoopyBP()) as client:
        assert client.post("query", evidence=FINDINGS)["exact"] is False
        assert "approximate" in client.post("beliefs", evidence=FINDINGS)["remarks"][0]


def test_an_explanation_and_its_trace(clinic):
    found = clinic.post("explain", target="lung", state="yes", evidence=FINDINGS | {"smoke": "yes"})
    assert found["posterior"] == pytest.approx(0.7237, abs=1e-4) and found["next_tests"][0]["variable"] == "either"
    assert found["sensitivity"][0]["text"] == "P(tub=yes | asia=no)"
    page = clinic.send(clinic.post("trace", target="lung")["address"], method="GET", Authorization="")
    assert "Variable elimination" in page.text and page.headers["Content-Security-Policy"].startswith("sandbox")


def test_a_diagram_and_a_dynamic_network():
    with serving(example("oil")) as client:
        oil, test, _, drill, cost, profit = client.post("beliefs")["beliefs"]
        assert test["utilities"] == pytest.approx([22.5, 20]) and drill["probabilities"] == pytest.approx([0.59, 0.41])
        assert cost["utility"] + profit["utility"] == pytest.approx(22.5) and oil["probabilities"][0] == pytest.approx(
            0.5
        )
        assert client.post("beliefs", evidence={"test": "no"})["beliefs"][3]["probabilities"] == [1, 0]
        assert client.post("decide", worth=["oil"])["value_of_information"] == pytest.approx({"oil": 32.5})
        assert "decide" in client.post("query", status=400)["error"]
        client.post("new", example="umbrella")
        steps = [{"umbrella": seen} for seen in ("yes", "yes", "no", "yes", "yes")]
        assert client.post("track", steps=steps)["series"][0][0][:3] == pytest.approx(
            [0.867339, 0.820419, 0.307484], abs=1e-6
        )
        assert client.post("track", steps=steps, smooth=False)["series"][0][0][0] == pytest.approx(0.818182, abs=1e-6)


@pytest.mark.parametrize(
    ("body", "status", "message"),
    [
        ('{"evidence": {"xrya": "yes"}}', 400, "xray"),
        ('{"evidence": {"xray": "maybe"}}', 400, "maybe"),
        ('{"evidence": {"xray": "yes", "xray": "no"}}', 400, "twice"),
        ('{"evidnce": {}}', 400, "it takes evidence"),
        ('{"variables": "lung"}', 400, "must be a list"),
        ("[1]", 400, "JSON object"),
        ("{", 400, "not valid JSON"),
        ("[" * 1_000_000, 400, "not valid JSON"),
        ('{"revision": 1}', 409, "another page"),
        ('{"evidence": {"lung": "yes", "either": "no", "asia": "no"}}', 422, "rules out lung=yes, either=no together"),
    ],
    ids=range(10),
)
def test_mistakes(clinic, body, status, message):
    assert message in clinic.post("query", body, status=status)["error"]


ODD = [
    None,
    True,
    -1,
    10**30,
    0.5,
    float("nan"),
    "",
    "lung",
    "\ud800",
    [],
    [[]],
    [None],
    [{}],
    [["lung", [[]]]],
    {"lung": {"a": []}},
    {"self": 1},
]


@pytest.mark.parametrize("name", ["asia", "chain", "oil", "umbrella"])
def test_no_value_of_any_field_is_a_fault_of_the_server(name):
    session, first = Session(Document(Version(example(name))), sepset.Exact()), example(name).variables[0]
    state = example(name).states[first][0]
    sound = {"variable": first, "target": first, "parent": example(name).variables[1], "state": state, "to": "new"}
    sound |= {"steps": [{}], "format": "json", "targets": [first], "kind": "noisy", "cells": [], "notes": {}}
    sound |= {"positions": [], "edges": [0, 1], "edits": [{"edit": "move", "positions": []}]}
    app._answer(session, "cases/load", f"{first},note\n{state},x\n".encode(), {"name": "cases.csv"})
    for request, function in (app.HANDLERS | EDITS).items():
        needed = {key: sound.get(key) for key, (_, is_required) in fields_of(function).items() if is_required}
        for fields in (needed | {key: value} for key in fields_of(function) for value in ODD if "file" not in needed):
            body = {"edits": [{"edit": request, **fields}]} if request in EDITS else fields
            session.document = Document(Version(example(name)))
            response = app._answer(session, "edit" if request in EDITS else request, json.dumps(body).encode(), {})
            assert response.status_code < 500, (request, fields)


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [
        ("/api/query", {"Authorization": ""}, 401),
        ("/api/query", {"Authorization": "Bearer wrong"}, 401),
        ("/api/query", {"Authorization": "Bearer é"}, 401),
        ("/api/nothing", {"Authorization": ""}, 401),
        ("/%61pi/query", {"Authorization": ""}, 401),
        ("/api/query", {"Host": "example.org"}, 403),
        ("/", {"Host": "127.0.0.1.example.org"}, 403),
        ("/api/query", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/api/query", {"Origin": "null"}, 403),
        ("/api/query", {"Content-Length": str(10**7)}, 413),
        ("/api/open", {"Content-Length": str(10**9)}, 413),
        ("/api/nothing", {}, 404),
    ],
)
def test_guards(clinic, path, headers, status):
    response = clinic.send(path, **headers)
    assert response.status == status and set(json.loads(response.text)) == {"error"}


def test_a_body_of_unknown_length_is_capped_too(clinic, monkeypatch):
    monkeypatch.setattr(app, "MOST_JSON_BYTES", 100)
    assert clinic.send("/api/query", iter([b" " * 101])).status == 413


def test_the_page_holds_no_secret_and_only_its_own_files_are_served(clinic):
    assert clinic.server.socket.getsockname()[0] == "127.0.0.1"
    page = clinic.send("/", method="GET", Authorization="")
    assert clinic.server.token not in page.text and "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    for path in ("/static/../app.py", "/static/%2e%2e%2fapp.py", "/static/app.py", "/pages/guess"):
        assert clinic.send(path, method="GET").status == 404
    code = clinic.server.single_use_address.partition(str(clinic.server.port))[2]
    assert [clinic.send(code, method="GET").headers["Location"] for _ in "12"] == [
        f"/#token={clinic.server.token}",
        None,
    ]


def test_a_slow_query_holds_up_nothing_and_stops_when_it_is_left():
    with serving(random_grid(26, 26), sepset.Exact(effort="quick", max_memory="50MB", max_seconds=1e6)) as client:
        before, slow = set(threading.enumerate()), client.begin("/api/query")
        slow.sock.settimeout(1)
        with pytest.raises(TimeoutError):
            slow.sock.recv(1)
        working = [each for each in set(threading.enumerate()) - before if each.daemon]
        assert working and len(client.post("model")["variables"]) == 676
        slow.close()
        for thread in working:
            thread.join(30)
        assert not any(thread.is_alive() for thread in working)


@pytest.mark.parametrize("name", ["asia.xdsl", "asia.bif.gz"])
def test_saving_never_overwrites_a_changed_file(asia, tmp_path, name):
    sepset.write(asia, path := tmp_path / name)
    with serving(path) as client:
        for old, new in ("smoke", "smoker"), ("smoker", "smokes"):
            assert client.edit("rename_node", old, to=new)["unsaved"] and not client.post("save")["unsaved"]
            assert new in sepset.read(path).variables
        client.edit("remove_node", "xray")
        sepset.write(example("sprinkler"), path)
        assert "changed on disk" in client.post("save", status=409, accept_losses=True)["error"]
        assert sepset.read(path).variables == example("sprinkler").variables
        assert "xray" not in client.post("export", format="json")["text"]


def test_saving_asks_before_losing_part_of_the_file(asia, tmp_path):
    sepset.write(asia, path := tmp_path / "asia.bif")
    path.write_text(text := "// From the clinic\n" + path.read_text())
    with serving(path) as client:
        assert "comments" in client.post("save")["losses"][0] and path.read_text() == text
        assert client.post("save", accept_losses=True)["saved"] and path.read_text() != text
        client.post("new", example="sprinkler")
        assert "download" in client.post("save", status=400)["error"]
        assert client.post("undo")["has_file"]


def test_undo_redo_and_two_pages(asia):
    with serving(asia) as client:
        first = client.post("model")
        assert client.edit("remove_node", "xray")["undo"] == "remove node (xray)"
        client.post("edit", status=409, revision=first["revision"], edits=[{"edit": "remove_node", "variable": "tub"}])
        client.post("edit", status=400, edits=[{"edit": "remove_node", "variable": name} for name in ("tub", "xray")])
        assert "tub" in client.model.variables and not client.post("undo")["unsaved"] and client.model is asia
        client.post("undo", status=400)
        assert client.post("redo")["unsaved"]
        assert not client.post("new")["unsaved"] and client.session.document.has_unsaved


@pytest.mark.parametrize("kind", ["csv", "csv.gz", "parquet", "xlsx"])
def test_uploads_are_read_from_memory(asia, kind, tmp_path, monkeypatch):
    frame = infer(asia).sample(50, seed=0).astype(str).assign(note="@SUM(1)")
    frame.loc[1, "xray"] = "blurred"
    getattr(frame, f"to_{kind.removesuffix('.gz').replace('xlsx', 'excel')}")(
        path := tmp_path / f"cases.{kind}", index=False
    )
    sepset.write(asia, model := tmp_path / "asia.net")
    with serving() as client:
        files, opened, real = (model.read_bytes(), path.read_bytes()), [], builtins.open
        monkeypatch.setattr(builtins, "open", lambda name, *a, **k: opened.append(str(name)) or real(name, *a, **k))
        assert "line 1" in client.post(f"open?name={model}", b"junk", status=400)["error"]
        assert client.post("open?name=other.net", gzip.compress(files[0]))["kind"] == "network"
        assert client.post(f"cases/load?name=sheet.{kind}", files[1])["rows"] == 50
        good, bad = client.post("cases/rows", first=0, count=2)["rows"]
        assert len(good["findings"]) == 8 and len(bad["findings"]) == 7 and "blurred" in bad["problems"][0]
        scores = pd.read_csv(io.StringIO(client.post("cases/scores", targets=["bronc"])["text"]))
        assert not [name for name in opened if str(tmp_path) in name or "sheet." in name or "other." in name]
    expected = sepset.predict_proba(asia, frame.drop(index=1), "bronc")
    np.testing.assert_allclose(scores["bronc=yes"].drop(index=1), expected["bronc=yes"])
    assert "blurred" in scores["reason"][1] and set(scores["note"]) == {"'@SUM(1)"}


def test_learning_from_an_upload():
    frame = infer(people()).sample(500, seed=0)
    with serving() as client:
        assert "no model" in client.post("query", status=400)["error"]
        client.post("cases/load?name=people.csv", frame.to_csv(index_label="id", sep=";", decimal=",").encode())
        found = client.post("cases/learn", ignore=["id"])
        assert found["unsaved"] and "Gaussian: height, weight" in found["remarks"][0]
        assert client.model.parents["weight"] and client.model.variables == people().variables


def test_learning_says_how_it_read_the_sheet():
    rows = [f"{i},{'yes' if i % 2 else 'no'},{'wet' if i % 2 else 'dry'}" for i in range(200)]
    with serving() as client:
        client.post("cases/load?name=lawns.csv", "\n".join(["id,rain,lawn", *rows, "200,n/a,wte"]).encode())
        remarks = " ".join(client.post("cases/learn")["remarks"])
    assert "'n/a', as in 'rain', was taken for an empty cell" in remarks
    assert "every row has its own 'id'" in remarks and "'lawn' is 'wte' in just one row" in remarks


def test_a_sheet_is_no_model_to_serve(cli, write):
    assert "Learn from a table" in cli("serve", write("cases.csv", "a,b\n")).err


def test_the_command(tmp_path, asia, cli):
    sepset.write(asia, path := tmp_path / "asia.json")
    command = [sys.executable, "-m", "sepset", "serve", path, "--no-browser", "--token", "secret"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address, _, token = process.stdout.readline().strip().partition("#token=")

            def post(name, **fields):
                request = urllib.request.Request(
                    f"{address}api/{name}", json.dumps(fields).encode(), {"Authorization": "Bearer secret"}
                )
                with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
                    return json.load(response)

            for _ in range(3):  # Python answers first, and machine code later.
                assert post("query", evidence=FINDINGS)["marginals"]["lung"]["yes"] == pytest.approx(0.621253, abs=1e-6)
            assert token == "secret" and post("edit", edits=[{"edit": "remove_node", "variable": "xray"}])["unsaved"]
            taken = cli("serve", "--port", address.split(":")[2][:-1], "--no-browser")
            assert taken.status == 2 and "cannot listen" in taken.err
            process.send_signal(signal.SIGINT)
            assert any("unsaved edits" in line for line in process.stderr) and post("model")["unsaved"]
            process.send_signal(signal.SIGINT)
            assert process.wait(30) == 130 and "Traceback" not in process.stderr.read()
        finally:
            process.kill()
