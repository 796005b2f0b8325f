"""The README's and the manual's examples run, and print what they show."""

import doctest
import re
import runpy
import shlex
import sys

import pytest

import sepset
from tests.data import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# A block of a file's text, named by a line such as "`cases.csv`:" just before it.
BLOCK = re.compile(r"(?:^`([\w.]+)`:\n\n)?^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, text = {"sepset": sepset}, page.read_text("utf-8")
    for file, language, block in BLOCK.findall(text):
        if file:
            (tmp_path / file).write_text(block, "utf-8")
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
            assert runner.run(test, clear_globs=False).failed == 0
            names = test.globs
        elif language == "console":
            for command, shown in re.findall(r"^\$ sepset (.*)\n((?:(?!\$ ).*\n)*)", block, re.MULTILINE):
                outcome = cli(*shlex.split(command))
                assert doctest.OutputChecker().check_output(shown, outcome.err + outcome.out, doctest.ELLIPSIS), outcome
    for link in re.findall(r"\]\(([^)#:]+)[)#]", text):
        assert (page.parent / link).exists()


def test_every_public_name_is_in_the_manual():
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert [name for name in sepset.__all__ if not re.search(rf"\b{name}\b", manual)] == []


def test_the_image_example(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["images.py", str(tmp_path / "images.png")])
    result = runpy.run_path(str(ROOT / "examples" / "images.py"))
    assert (result["denoised"] != result["flower"]).mean() < 0.02
    assert (result["segments"] != result["regions"]).mean() < 0.02
    assert (tmp_path / "images.png").stat().st_size > 0
