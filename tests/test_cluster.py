"""Dask, with a real scheduler and worker processes on loopback."""

import os
import signal
import socket
import threading
import time
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest

import sepset
from sepset import Exact, InputError, infer
from sepset.runtime.progress import watching
from tests.harness import people, random_grid
from tests.test_priors import clinic, sample

dask, dd, distributed = map(pytest.importorskip, ["dask", "dask.dataframe", "distributed"])
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        # A cluster gives up a worker that is absent 15 s after it was killed, as one that is killed twice may be.
        dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def cases(asia):
    frame = infer(asia).sample(3000, seed=0).astype(str)
    return frame.mask(np.random.default_rng(1).random(frame.shape) < 0.3).set_axis(range(10, 3010))


def tasks_run(client):
    return client.run(lambda dask_worker: dask_worker.state.executed_count)


@pytest.mark.parametrize("function", [sepset.predict_proba, sepset.predict, sepset.score_samples, sepset.impute])
def test_lazy_frames_give_the_one_machine_answers(function, client, asia, cases):
    arguments, before = [["lung"]] * (function in (sepset.predict_proba, sepset.predict)), tasks_run(client)
    lazy = function(asia, dd.from_pandas(cases, 5), *arguments)
    assert tasks_run(client) == before
    assert sum(b"Hypergraph" in distributed.protocol.pickle.dumps(task) for task in lazy.optimize().dask.values()) == 1
    found, expected = lazy.compute(), function(asia, cases, *arguments)
    pd.testing.assert_frame_equal(
        *(pd.DataFrame(np.asarray(each), cases.index).infer_objects() for each in (found, expected))
    )
    assert found.index.equals(cases.index)


def test_counts_add_up_over_partitions(client, asia, cases):
    frame, edges = (
        cases.sort_values("lung").assign(n=np.arange(3000) % 3).reset_index(drop=True),
        list(asia.to_networkx().edges),
    )
    expected = sepset.fit(frame, edges, weights="n", max_iter=3, tol=0)
    for table, method in ((dd.from_pandas(frame, 20), Exact()), (frame, Exact(client=client))):
        found = sepset.fit(table, edges, weights="n", max_iter=3, tol=0, method=method)
        assert found.history == pytest.approx(expected.history) and found.model.states == expected.model.states


def test_slices_go_to_every_worker(client):
    model, before = random_grid(17, 17), tasks_run(client)
    here, there = infer(model, {3: 1}), infer(model, {3: 1}, Exact(client=client, max_memory="500kB"))
    expected = here.marginals().to_numpy()  # First, or each worker would compile the same kernels.
    np.testing.assert_allclose(there.marginals().to_numpy(), expected, rtol=1e-10)
    assert all(count > before[worker] for worker, count in tasks_run(client).items())
    assert there.log_z == pytest.approx(here.log_z) and there.top_k(2) == here.top_k(2)


@contextmanager
def killing_a_worker(client):
    """Once some of the work is done."""
    victims = [next(iter(client.run(os.getpid).values()))]
    with watching(lambda stage, fraction: stage != "planning" and fraction and victims and os.kill(victims.pop(), 9)):
        yield
    assert not victims
    client.wait_for_workers(2, timeout=120)


def test_a_killed_worker_changes_nothing(client, asia, cases):
    model = random_grid(19, 19)
    with killing_a_worker(client):
        found = infer(model, {}, Exact(client=client, max_memory="500kB")).log_z
    assert found == pytest.approx(infer(model).log_z, rel=1e-12)
    with killing_a_worker(client):
        history = sepset.fit(dd.from_pandas(cases, 6), asia, max_iter=4, tol=0).history
    assert history == pytest.approx(sepset.fit(cases, asia, max_iter=4, tol=0).history)

    scored = sepset.predict_proba(asia, dd.from_pandas(cases, 40), ["lung"]).persist()
    distributed.wait(scored, return_when="FIRST_COMPLETED")
    os.kill(next(iter(client.run(os.getpid).values())), 9)
    pd.testing.assert_frame_equal(scored.compute(), sepset.predict_proba(asia, cases, ["lung"]))
    client.wait_for_workers(2, timeout=120)


def test_ctrl_c_cancels_the_tasks(client, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts by ignoring it.
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))

    def interrupt():
        while not any("_task" in str(keys) for keys in client.processing().values()):
            time.sleep(0.05)
        os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):  # Left alone, this would run for minutes.
        infer(random_grid(24, 24), {}, Exact(client=client, max_memory="20MB", max_seconds=1e12)).marginals()
    while any(client.processing().values()):
        time.sleep(0.05)
    assert client.gather(client.map(abs, [-1, -2, -3, -4])) == [1, 2, 3, 4]


def test_a_bad_cell_is_our_error(client, asia, cases):
    cases.loc[2000, "xray"] = "blurred"
    with pytest.raises(InputError, match="row 2000, column 'xray'"):
        sepset.predict(asia, dd.from_pandas(cases, 4), ["lung"]).compute()
    with pytest.raises(InputError, match="looks like 'xray'"):
        sepset.predict(asia, dd.from_pandas(cases.rename(columns={"xray": "xrays"}), 4), ["lung"])


def test_another_version_is_refused(client, asia, cases):
    def pretend(version):
        __import__("sepset").__version__ = version

    client.run(pretend, "0.0.1")
    try:
        with pytest.raises(InputError, match=r"has sepset 0\.0\.1"):
            infer(asia, {}, Exact(client=client)).marginals()
        with pytest.raises(InputError, match=r"has sepset 0\.0\.1"):
            sepset.score_samples(asia, dd.from_pandas(cases, 2)).compute()
    finally:
        client.run(pretend, sepset.__version__)


def test_the_commands(client, cli, cases, tmp_path):
    cases.to_csv(tmp_path / "cases.csv", index_label="id")
    sepset.write(random_grid(16, 16), tmp_path / "grid.uai")
    for command in (
        ("predict", "asia", tmp_path / "cases.csv", "-t", "lung"),
        ("solve", tmp_path / "grid.uai", "--task", "MPE", "--max-memory", "500kB"),
        ("fit", tmp_path / "cases.csv", "--structure", "asia", "-o", tmp_path / "net.bif"),
    ):
        before = sum(tasks_run(client).values())
        assert cli(*command, "--scheduler", client.scheduler.address) == cli(*command)
        assert sum(tasks_run(client).values()) > before


def test_an_unreachable_scheduler(cli, monkeypatch):
    monkeypatch.setattr("sepset.runtime.cluster._CONNECTING", 0.5)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        outcome = cli("solve", "asia", "--task", "PR", "--scheduler", f"127.0.0.1:{unused.getsockname()[1]}")
    assert outcome.status == 2 and "cannot reach a Dask scheduler" in outcome.err


def test_categorical_frames_are_completed_and_empty_columns_are_hidden(client, asia, cases):
    frame = cases[:40].assign(asia=cases["asia"].where(cases["asia"] == "no"))
    for lazy in (dd.from_pandas(frame, 8).astype("category"), dd.from_pandas(frame.astype("category"), 8)):
        found = sepset.impute(asia, lazy).compute()
        assert found.astype(str).to_numpy().tolist() == sepset.impute(asia, frame).to_numpy().tolist()
    frame = cases.assign(lung=None)
    assert sepset.fit(dd.from_pandas(frame, 3), asia).history == pytest.approx(sepset.fit(frame, asia).history)


def test_gaussians_are_scored_and_fitted_on_a_cluster(client):
    frame = infer(net := people()).sample(900, seed=0).astype({"sex": str})
    frame = frame.mask(np.random.default_rng(1).random(frame.shape) < 0.2)
    lazy, graph = dd.from_pandas(frame, 4), net.to_networkx()
    pd.testing.assert_frame_equal(
        *(
            pd.DataFrame(each)
            for each in (
                sepset.predict_proba(net, lazy, "weight").compute(),
                sepset.predict_proba(net, frame, "weight"),
            )
        )
    )
    assert sepset.impute(net, lazy).compute()["height"].tolist() == pytest.approx(
        sepset.impute(net, frame)["height"].tolist()
    )
    expected = sepset.fit(frame, graph).history
    assert (
        sepset.fit(lazy, graph).history
        == pytest.approx(expected)
        == sepset.fit(frame, graph, method=Exact(client=client)).history
    )
    assert sepset.fit(lazy, graph, states=sepset.discretize(frame)).columns["height"] == "intervals"
    with pytest.raises(InputError, match="discretize"):
        sepset.fit(lazy, graph, bins=3)


def test_folds_and_resamples_on_a_cluster(client, cases):
    here, there = (sepset.cross_validate(cases[:300], "bronc", folds=2, client=own) for own in (None, client))
    pd.testing.assert_frame_equal(here.predictions, there.predictions)
    before, rows = tasks_run(client), cases.dropna()
    pd.testing.assert_frame_equal(sepset.arc_strength(rows, 6, client=client), sepset.arc_strength(rows, 6))
    assert tasks_run(client) != before


def test_a_prior_and_noisy_nodes_on_a_cluster(client):
    rows = sample(clinic(), 600, missing=0.1)
    start, options = clinic((0.5, 0.5)), {"sample_size": 10, "fixed": "flu", "max_iter": 3, "tol": 0}
    here, there = (sepset.fit(frame, start, **options) for frame in (rows, dd.from_pandas(rows, 3)))
    assert there.history == pytest.approx(here.history)
    assert there.model.node("fever").leak == pytest.approx(here.model.node("fever").leak)
