"""Every public name has a valid numpydoc docstring, with an example that runs and prints what it shows."""

import doctest
import inspect
import re
from importlib.util import find_spec

import pytest

import sepset

validate = pytest.importorskip("numpydoc.validate")

# The checks for parts that numpydoc itself calls optional: an extended summary, "See Also", and an opening blank line.
OPTIONAL = {"ES01", "SA01", "GL01"}
# Results are made by sepset, so their docstrings list attributes and not the constructor's parameters.
RESULTS = "Assignment Conflict Decoded Density Distribution Effect Estimand Fit Info Marginals Notes Plan Posterior"
RESULTS += " AverageEffect FactorMarginals SearchInfo Step Strategy Trace Track Validation"
NEEDS = {"nn.": "torch", "_pgmpy": "pgmpy", "_pyagrum": "pyagrum"}


def documented():
    """Each public class, function, method and property once, by the first name that reaches its docstring."""
    found, tops = {}, {name: getattr(sepset, name) for name in sepset.__all__ if name != "Label"}
    if find_spec("torch"):
        tops |= {f"nn.{name}": getattr(sepset.nn, name) for name in sepset.nn.__all__}
    for name, top in sorted(tops.items(), key=lambda pair: pair[0] != "Method"):
        found[id(top)] = name, top
        for owner in inspect.getmro(top) if inspect.isclass(top) else ():
            for attribute, member in vars(owner).items() if owner.__module__.startswith("sepset") else ():
                member = getattr(member, "__func__", member)
                own = isinstance(member, property) or (inspect.isfunction(member) and "sepset" in member.__module__)
                overrides = issubclass(top, sepset.Method) and top is not sepset.Method
                if own and not attribute.startswith("_") and not overrides:
                    found.setdefault(id(member), (f"{name}.{attribute}", member))
    return dict(found.values())


EVERYTHING = documented()
CALLABLES = [name for name, member in EVERYTHING.items() if not isinstance(member, property)]


def test_every_property_says_what_it_is():
    assert [name for name, member in EVERYTHING.items() if not (member.__doc__ or "").strip()] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_it_is_valid_numpydoc(name):
    allowed = OPTIONAL | ({"PR01"} if name in RESULTS.split() else set())
    assert [error for error in validate.validate(f"sepset.{name}")["errors"] if error[0] not in allowed] == []


@pytest.mark.parametrize("name", CALLABLES)
def test_its_example_runs(name, tmp_path, monkeypatch):
    for mark, library in NEEDS.items():
        if mark in name:
            pytest.importorskip(library)
    monkeypatch.chdir(tmp_path)
    test = doctest.DocTestParser().get_doctest(inspect.getdoc(EVERYTHING[name]), {}, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(test)
    assert outcome.attempted and not outcome.failed


@pytest.mark.parametrize("name", [name for name in CALLABLES if name not in RESULTS.split()])
def test_no_argument_or_result_is_typed_as_any(name):
    member = EVERYTHING[name]
    annotations = getattr(member.__init__ if inspect.isclass(member) else member, "__annotations__", {})
    assert [key for key, kind in annotations.items() if re.fullmatch(r"Any( \| None)?", str(kind))] == []
