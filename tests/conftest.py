import gc
import io
import os
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

import sepset
from sepset.cli import main
from sepset.runtime.jit import calling_through
from tests import tiers

pytest_plugins = ["tests.browsers"]

# The libraries that the tests import hold millions of objects, and by default searching them for cycles is frequent.
gc.set_threshold(50_000)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("SEPSET_EXAMPLES", 100)),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _tier():
    """Tests run machine code. With SEPSET_BOTH_TIERS=SECONDS, each also spends that long comparing it with Python."""
    seconds = os.environ.get("SEPSET_BOTH_TIERS")
    tiers.precompiled()
    with calling_through(tiers.BothTiers(float(seconds), 0.2) if seconds else tiers.COMPILED):
        yield


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run_command(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), "utf-8", newline=""), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err), pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    out.flush()
    return Outcome(stop.value.code, out.buffer.getvalue().decode(), err.getvalue())


@pytest.fixture
def cli():
    return run_command


@pytest.fixture
def asia():
    return sepset.example("asia")


@pytest.fixture
def write(tmp_path):
    """Writes text or bytes to a new file of that name, and returns its path."""

    def write(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write
