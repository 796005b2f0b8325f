"""The public models, which are not part of the project. Tests that need them skip when they are absent."""

import json
import os
from functools import cache
from pathlib import Path

import pytest

import sepset

ROOT = Path(__file__).resolve().parents[1]
DATA = Path(os.environ.get("SEPSET_DATA", ROOT.parent / "shared" / "data"))

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data is absent: set SEPSET_DATA")


def names_in(folder, ending):
    found = sorted(path.name.removesuffix(ending) for path in (DATA / folder).glob(f"*{ending}"))
    return found or ["absent"]


def network(name):
    return sepset.read(DATA / "bnlearn" / f"{name}.bif.gz")


@cache
def answers(folder):
    return json.loads((DATA / folder / "answers.json").read_text())
