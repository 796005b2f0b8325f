"""Kernels as plain Python and as machine code: the same answers, and the choice between them."""

import importlib
import math
import os
import pickle
import pkgutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from fractions import Fraction
from functools import partial

import mpmath
import numpy as np
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sepset
from sepset.engines.exact.problem.build import ancestors
from sepset.learning import scores
from sepset.precompile.tour import tour
from sepset.runtime import plain, simd
from sepset.runtime.jit import Kernel, calling_through
from sepset.runtime.semiring import LOGS
from tests import harness, tiers
from tests.harness import seeds

few = settings(max_examples=max(1, settings.default.max_examples // 3))


@given(seeds)
@few
def test_python_agrees_with_enumeration(seed):
    model, evidence, rng = harness.random_case(seed, 300)
    with calling_through(tiers.PLAIN):
        harness.check_sums(model, evidence, rng)
        harness.check_maxima(model, evidence, rng)
        harness.check_samples(model, evidence, rng, count=300)
        for method in (sepset.LoopyBP(max_iter=5), sepset.MeanField(max_iter=5), sepset.MiniBucket(max_iter=2)):
            harness.check_estimate(model, evidence, method)
        noisy = harness.random_noisy_network(rng)
        harness.check_sums(noisy, harness.random_evidence(rng, noisy), rng)


def answers(seed):
    model, evidence, _ = harness.random_case(seed)
    posterior = sepset.infer(model, evidence)
    if posterior.log_z == -math.inf:
        return None
    found = [posterior.log_z, [each.to_numpy().tolist() for each in posterior.marginals().values()]]
    found += [[dict(best) for best in posterior.top_k(4, some)] for some in (None, model.variables[:2])]
    return found, posterior.sample(20, seed=seed).to_numpy().tolist()


@given(seeds)
@few
def test_numbers_ties_and_samples_are_identical(seed):
    with calling_through(tiers.PLAIN):
        as_python = answers(seed)
    assert as_python == answers(seed)


def test_every_kernel_gives_the_same_bits_either_way():
    with calling_through(both := tiers.BothTiers(math.inf, math.inf)):
        tour()
    # That one waits on other threads, and so is never tried as Python.
    assert {kernel.__name__ for kernel, _ in tiers.precompiled() - both.compared} == {"assist"}


def test_the_tour_calls_every_kernel():
    for module in pkgutil.walk_packages(sepset.__path__, "sepset."):
        if not module.name.startswith(
            ("sepset.__main__", "sepset.nn", "sepset.engines.exact.device", "sepset.learning.partitions")
        ):
            importlib.import_module(module.name)
    assert {kernel for kernel, _ in tiers.precompiled()} == set(Kernel.every)


def test_other_types_of_input_need_no_other_code(asia):
    """The tests' own way of calling kernels fails on any signature that `sepset compile` does not build."""
    rng, buffers = np.random.default_rng(0), []
    grid = sepset.FactorGraph.grid(rng.normal(size=(2, 3, 3)).astype("f4").T, np.eye(2, dtype=int).T)
    data = pickle.dumps((asia, grid), 5, buffer_callback=buffers.append)
    for model in (grid, *pickle.loads(data, buffers=[bytes(buffer) for buffer in buffers])):
        for method in (sepset.Exact(), sepset.LoopyBP(damping=0, schedule="residual", tol=1, max_iter=np.int8(9))):
            assert sepset.infer(model, method=method).marginal(model.variables[0]).to_numpy().sum() == pytest.approx(1)
    assert sepset.infer(grid, method=sepset.GraphCut()).most_probable() == sepset.infer(grid).most_probable()
    received = np.asfortranarray([[-2, 1, -2], [3, 3, -1]], np.float32)
    assert sepset.decode_ldpc([[1, 1, 0], [0, 1, 1]], received, np.int32(5)).bits.tolist() == [[1] * 3, [0] * 3]
    rows, weights = sepset.infer(asia).sample(60, seed=0)[::2], np.arange(60)[::2]
    assert set(sepset.learn_structure(rows, "bdeu", max_parents=np.int16(1), sample_size=2, weights=weights)) == set(
        rows
    )
    points = rng.normal(size=(4, 20)).T[::2, ::2]
    assert sepset.HMM(2, max_iter=2, restarts=1, tol=0).fit([points]).predict_proba([points])[0].shape == (10, 2)


@given(*[st.floats(allow_nan=False, allow_infinity=False, width=32).map(lambda x: x / 3)] * 3)
def test_a_fused_product_is_rounded_once(x, y, z):
    assert simd._fused(x, y, z) == float(Fraction(x) * Fraction(y) + Fraction(z))
    assert simd._fused(abs(x), abs(y), abs(z)) == float(abs(Fraction(x) * Fraction(y)) + abs(Fraction(z)))


@given(st.floats(-700, 700), st.floats(1e-9, 1e9))
def test_the_series_keep_their_digits(x, positive):
    assert simd.exp(x) == pytest.approx(math.exp(x), rel=5e-16, abs=0)
    assert simd.add(x / 20, 0.0, LOGS) == pytest.approx(np.logaddexp(x / 20, 0), rel=1e-15, abs=0)
    assert scores._log_gamma(positive) == pytest.approx(float(mpmath.loggamma(positive)), rel=1e-14, abs=1e-14)


def test_an_attempt_changes_all_or_nothing():
    def fill(values, same, count):
        for i in plain.NAMES["range"](count):
            values[i % 4] = same[0] + 1
            plain.count_turns(1)
        return np.int64(count)

    values, looks = np.zeros(5), iter([True] * 3)
    with pytest.raises(plain.GivenUp):
        plain.attempt(fill, (values, values, 10_000), lambda seconds: next(looks, False))
    with pytest.raises(plain.GivenUp):
        plain.attempt(fill, (values, values[:2], 2), lambda seconds: True)
    assert not values.any()

    def beside(seconds):
        values[4] += 1  # As another thread might.
        return True

    assert type(plain.attempt(fill, (values, values, 4000), beside)) is int
    assert values[0] == 1000 and values[4] > 1


def test_a_kernel_that_python_refuses_is_compiled(asia, monkeypatch):
    monkeypatch.setattr(plain, "run", lambda *_: 1 / 0)
    monkeypatch.setattr(ancestors.machine_code, "is_ready", lambda signature: False)
    with calling_through(Kernel.run_cheaper):
        assert sepset.infer(asia).marginal("lung")["yes"] == pytest.approx(0.055)


def start(script, cache, **more):
    environment = {name: value for name, value in os.environ.items() if name != "SEPSET_COMPILE"}
    environment |= {"NUMBA_CACHE_DIR": str(cache), **more}
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job would ignore it.
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", script], env=environment, text=True, preexec_fn=heed, **pipes)


def outcome(script, cache, **more):
    """What the script prints, and whether it says that it is compiling."""
    with start(script, cache, **more) as process:
        out, err = process.communicate()
    assert process.returncode == 0 and err in ("", "sepset: compiling for this processor; later runs skip this\n"), err
    return out.strip(), bool(err)


def test_small_jobs_import_only_what_they_need(tmp_path):
    script = """
import contextlib, io, sys
from sepset.cli import main
for command in ("query asia -e xray=yes", "query asia --most-probable", "info asia", "trace asia lung"):
    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(command.split())
print({"numba", "llvmlite", "pandas", "networkx", "scipy", "joblib", "logging", "sepset.cli.fit"} & set(sys.modules))
"""
    assert outcome(script, tmp_path) == ("set()", False)


SELECT = """
import sys, numpy as np
from sepset.engines.exact.problem.restrict import select
from sepset.model.packed import Hypergraph
def call(n, kind=np.int64):
    graph = Hypergraph(np.full(n, 2), np.arange(n + 1), np.arange(n))
    assert len(select(graph, np.arange(n, dtype=kind), graph.cards).variables) == n
def signatures():
    return len(select.machine_code.dispatcher.signatures) if "numba" in sys.modules else 0
"""
LARGE = SELECT + "call(2_000_000); print(signatures())"


def test_large_work_and_long_loops_are_compiled_and_new_small_work_is_not(tmp_path):
    script = f"""{SELECT}
call(10); print(signatures())
while not signatures():
    call(10)
call(10, np.int32); print(signatures())
call(2_000_000, np.int32); print(signatures())
"""
    assert outcome(script, tmp_path) == ("0\n1\n2", True)
    assert outcome(script, tmp_path) == ("0\n2\n2", False)


def test_the_environment_chooses_a_tier(tmp_path):
    script = SELECT + "call(300_000); print(signatures())"
    assert outcome(script, tmp_path, SEPSET_COMPILE="never") == outcome(script, tmp_path, NUMBA_DISABLE_JIT="1")
    assert not list(tmp_path.iterdir())
    assert outcome(SELECT + "call(1); print(signatures())", tmp_path, SEPSET_COMPILE="Always") == ("1", True)
    with start("from sepset.cli import main; main(['query', 'asia'])", tmp_path, SEPSET_COMPILE="yes") as process:
        assert "must be auto, always or never, not 'yes'" in process.communicate()[1] and process.returncode == 2


def test_a_damaged_or_unwritable_cache_stops_no_answer(tmp_path):
    assert outcome(LARGE, tmp_path) == ("1", True)
    (path,) = tmp_path.rglob("*.nbc")
    data = path.read_bytes()
    for damaged in (b"", data[: len(data) // 2], data[:500] + bytes(500) + data[1000:]):
        path.write_bytes(damaged)
        assert outcome(LARGE, tmp_path) == ("1", True)
    assert outcome("import os; os.access = lambda *_: False" + LARGE, tmp_path) == ("1", False)
    assert outcome(LARGE, path) == ("1", True)  # A file is in the folder's place.


@pytest.mark.parametrize("threads", [1, 2])
def test_ctrl_c_ends_compiling(tmp_path, threads):
    script = f"""
import threading, numpy as np, sepset
from sepset.engines.propagation import visits
grid = sepset.FactorGraph.grid(np.zeros((200, 200, 2)), np.eye(2))
from numba.core import event
class Announcer(event.Listener):
    def on_start(self, compiling):
        if compiling.data["dispatcher"].__name__ == "sweep":
            print("compiling sweep", flush=True)
    def on_end(self, compiling):
        pass
event.register("numba:compile", Announcer())
try:
    sepset.infer(grid, method=sepset.LoopyBP(schedule="parallel", threads={threads})).marginal(0)
except KeyboardInterrupt:
    while any(not t.daemon and not t.name.startswith("sepset") for t in threading.enumerate()[1:]):
        threading.Event().wait(0.05)
    print(len(visits.sweep.machine_code.dispatcher.signatures), sepset.infer(sepset.example("asia")).marginal("lung"))
"""
    with start(script, tmp_path) as process:
        assert process.stdout.readline() == "compiling sweep\n"
        process.send_signal(signal.SIGINT)
        assert process.stdout.read().endswith("0 P(lung) = {'yes': 0.055, 'no': 0.945}\n") and process.wait() == 0


def compiling(names, touring=False):
    """The command, but for these kernels alone. Unless it is to make its own tour, it is given this process's jobs."""
    known = pickle.dumps([job for job in tiers.precompiled() if job.kernel.__name__ in names])
    return f"""
import pickle, sepset.precompile
from sepset.cli import main
every_job = sepset.precompile.every_job if {touring} else lambda: pickle.loads({known})
sepset.precompile.every_job = lambda: [job for job in every_job() if job.kernel.__name__ in {names}]
main(["compile"])
"""


def test_the_compile_command(tmp_path):
    for touring, expected in (
        (True, f"compiled 2 kernels into {tmp_path}"),
        (False, "all 2 kernels were compiled already"),
    ):
        with start(compiling(["select", "tally"], touring), tmp_path) as process:
            assert expected in process.communicate()[1] and process.returncode == 0
    assert outcome(LARGE, tmp_path) == ("1", False)
    with start(compiling(["select"]), next(tmp_path.rglob("*.nbc"))) as process:
        assert "cannot write the kernels to" in process.communicate()[1] and process.returncode == 2


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_the_command(tmp_path, how):
    with start(compiling(["run", "sweep"]), tmp_path) as process:
        while not (workers := psutil.Process(process.pid).children()):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(how)
        assert process.wait() == (130 if how == signal.SIGINT else -how)
    for worker in workers:
        with suppress(psutil.NoSuchProcess):
            while worker.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.05)
    assert not list(tmp_path.rglob("*.nbc"))
