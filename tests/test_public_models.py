"""The answers that were published with the public models."""

import math

import numpy as np
import pytest

import sepset
from tests.data import DATA, answers, names_in, needs_data, network

pytestmark = needs_data

# The published answers of these two are not those of the files. See the tests at the end.
MISPUBLISHED = {"relational_3", "linkage_15"}
SLOW = {"relational_1", "linkage_23"}


def competition_model(name):
    folder = DATA / "uai" / "MAR"
    return sepset.read(folder / f"{name}.uai.gz"), sepset.read_evidence(folder / f"{name}.uai.evid")


def published(name, task):
    return np.array((DATA / "uai" / "MAR" / f"{name}.uai.{task}").read_text().split()[1:], float)


@pytest.mark.parametrize("effort", ["quick", "auto", "thorough"])
@pytest.mark.parametrize("name", names_in("bnlearn", ".bif.gz"))
def test_bnlearn(name, effort):
    net, method = network(name), sepset.Exact(effort=effort, max_memory="2GB")
    for case in answers("bnlearn")[name]:
        every = sepset.infer(net, case["evidence"], method)
        for variable, expected in case["marginals"].items():
            alone = sepset.infer(net, case["evidence"], method)
            for found in (every.marginals()[variable], alone.marginal(variable)):
                assert dict(found) == pytest.approx(expected, abs=1e-9)
            assert [every.log_z, alone.log_z] == pytest.approx([case["log_z"]] * 2, abs=1e-9)


def test_booleans():
    alarm = network("alarm")
    assert sepset.infer(alarm, {"HISTORY": True}).marginal("BP") == sepset.infer(alarm, {"HISTORY": "TRUE"}).marginal(
        "BP"
    )


@pytest.mark.parametrize("name", [n for n in names_in("uai/MAR", ".uai.gz") if n not in MISPUBLISHED | SLOW])
def test_competition(name):
    posterior = sepset.infer(*competition_model(name))
    found = np.concatenate([[len(each), *each.values()] for each in posterior.marginals().values()])
    np.testing.assert_allclose(found, published(name, "MAR")[1:], atol=1e-6)
    assert posterior.log_z / math.log(10) == pytest.approx(published(name, "PR")[0], rel=1e-5)


def test_relational_3_against_the_factor_algebra():
    model, evidence = competition_model("relational_3")
    heaviest = sum(factor.log_table.max() for factor in model.factors) + 1000 * math.log(2)
    assert published("relational_3", "PR")[0] * math.log(10) > heaviest  # So it cannot be this file's Z.
    factors = [f.restrict({v: evidence[v] for v in f.variables if v in evidence}) for f in model.factors]
    for variable in sepset.plan(model, evidence).order:
        bucket = [factor for factor in factors if variable in factor.variables]
        factors = [factor for factor in factors if variable not in factor.variables]
        factors.append(math.prod(bucket[1:], start=bucket[0]).sum_out(variable))
    assert sepset.infer(model, evidence).log_z == pytest.approx(sum(f.log_table for f in factors), rel=1e-12)


def test_linkage_15():
    """The expected value is from NumPy's matrix products on the file's own tables, not simplified."""
    assert sepset.infer(*competition_model("linkage_15")).log_z / math.log(10) == pytest.approx(-73.8729074533)
