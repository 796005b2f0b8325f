"""The exact engine against enumeration, through each of its paths."""

import math
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sepset
from sepset import Exact
from sepset.engines.exact.cpu import lowering, matrices, workspace
from sepset.engines.exact.executor import Executor
from sepset.engines.exact.program import planner
from sepset.engines.exact.program.program import OUT
from sepset.engines.exact.program.schedule import OP_WIDTH, ROLE
from sepset.methods.engines import plan_cache
from sepset.methods.exact import ORDERS
from tests.harness import (
    Enumeration,
    assert_close,
    check_samples,
    check_sums,
    random_case,
    random_evidence,
    random_grid,
    seeds,
)

pytestmark = pytest.mark.kernels


def all_steps_dense():
    return mock.patch.multiple(lowering, _TINY_TERMS=0, _SMALL_TERMS=0)


def always_simplified():
    return mock.patch.object(planner, "SLOW", -1)


@given(seeds)
def test_one_off_plans(seed):
    check_sums(*random_case(seed), Exact(effort="quick"))


@given(seeds)
def test_default_effort_as_it_moves_to_a_general_plan(seed):
    model, _, rng = random_case(seed)
    for _ in range(3):
        check_sums(model, random_evidence(rng, model), rng)


@given(seeds, st.sampled_from([2000, 100_000]))
def test_general_plans(seed, entries):
    model, _, rng = random_case(seed, entries)
    for _ in range(3):
        check_sums(model, random_evidence(rng, model), rng, Exact(effort="thorough"))
    assert plan_cache(model.data).general or Enumeration(model).log_z == -math.inf


@given(seeds, st.sampled_from([2000, 100_000]))
def test_dense_kernel(seed, entries):
    with all_steps_dense():
        check_sums(*random_case(seed, entries), Exact(effort="quick"))


@given(seeds)
def test_simplifying(seed):
    with always_simplified():
        check_sums(*random_case(seed), Exact(effort="quick"))
        check_samples(*random_case(seed), Exact(effort="quick"))


@given(seeds, st.sampled_from([*ORDERS, "listed"]))
def test_chosen_orders(seed, order):
    model, evidence, rng = random_case(seed)
    listed = [model.variables[i] for i in rng.permutation(len(model.variables))[rng.integers(2) :]]
    check_sums(model, evidence, rng, Exact(order=listed if order == "listed" else order))


@given(seeds)
def test_samples(seed):
    check_samples(*random_case(seed))


@pytest.mark.parametrize("strength", [1, 300])
@pytest.mark.parametrize(("shape", "limit", "slices"), [((8, 60), 400_000, False), ((14, 14), 200_000, True)])
def test_recomputing_and_slicing(shape, limit, slices, strength):
    grid, method = random_grid(*shape, strength=strength), Exact(max_memory=limit)
    free, tight = sepset.infer(grid, {5: 1}), sepset.infer(grid, {5: 1}, method)
    with mock.patch.object(Executor, "run", autospec=True, side_effect=Executor.run) as spy:
        assert_close(tight.marginals().to_numpy(), free.marginals().to_numpy())
    assert tight.log_z == pytest.approx(free.log_z, rel=1e-13)
    executor = spy.call_args_list[0].args[0]
    layout, sliced = executor.layout, executor.slicing.variables
    assert layout.peak_bytes <= limit
    assert bool(sliced) == slices
    assert (layout.schedule.ops[ROLE::OP_WIDTH] == OUT).sum() > layout.schedule.n_forward  # Some ran twice.


@given(seeds, st.floats(0.5, 1))
def test_any_memory_limit_gives_the_answer_or_a_refusal(seed, share):
    model, evidence, rng = random_case(seed, 20_000)
    method = Exact(max_memory=1 + int(share * sepset.plan(model).peak_bytes), max_seconds=0.05, effort="quick")
    try:
        check_sums(model, evidence, rng, method)
        check_samples(model, evidence, rng, method)
    except sepset.TooExpensive as error:
        assert "max_memory" in str(error)


def test_samples_from_slices():
    rng = np.random.default_rng(0)
    pairs = [(a, b) for a in range(12) for b in range(a)]
    field = sepset.FactorGraph.pairwise(rng.normal(size=(12, 2)), pairs, 0.3 * rng.normal(size=(len(pairs), 2, 2)))
    check_samples(field, {}, rng, Exact(max_memory=15_000, effort="quick"), 20_000)


@settings(max_examples=25)
@given(seeds, st.sampled_from(["quick", "thorough"]))
def test_matrix_products(seed, effort):
    rng = np.random.default_rng(seed)
    cards = [2, *rng.integers(6, 11, 5).tolist()]
    scopes = [[0, 1, 2, 3], [3, 0, 4, 5, 2], [5, 1, 4], [1, 2, 4]]
    field = sepset.FactorGraph(sepset.Factor(s, rng.random([cards[v] for v in s]) * 1e150) for s in scopes)
    eager = mock.patch.multiple(matrices, LEAST_TERMS=0, _TERMS_PER_ENTRY=1, _TERMS_AT_ONCE=20_000)
    with eager, mock.patch.object(lowering, "LEAST_TERMS", 0):
        check_sums(field, random_evidence(rng, field), rng, Exact(effort=effort, threads=1 + seed % 2))


def test_a_large_matrix_product():
    tables = np.random.default_rng(0).random((3, 130, 130))
    triangle = sepset.FactorGraph(sepset.Factor([v, (v + 1) % 3], tables[v]) for v in range(3))
    with mock.patch.object(workspace, "multiply", side_effect=matrices.multiply) as spy:
        found = sepset.infer(triangle).marginals()[0].to_numpy()
    weights = np.diag(tables[0] @ tables[1] @ tables[2])
    assert_close(found, weights / weights.sum())
    assert spy.called


@settings(max_examples=12)
@given(seeds, st.sampled_from([(20, 2), (12, 3), (8, 5), (6, 11)]), st.sampled_from([1, 100]))
def test_large_steps_shared_among_threads(seed, shape, strength):
    (n, k), rng = shape, np.random.default_rng(seed)
    pairs = [(a, b) for a in range(n) for b in range(a) if rng.random() < 0.95]
    tables = strength * rng.normal(size=(len(pairs), k, k))
    field = sepset.FactorGraph.pairwise(rng.normal(size=(n, k)), pairs, tables)
    with mock.patch.object(workspace, "_WORTH_A_HELPER", 1000):
        alone, helped = (sepset.infer(field, {}, Exact(threads=t, effort="quick")).marginals() for t in (1, 2))
    truth = Enumeration(field)
    assert_close(helped.to_numpy(), [truth.marginal(v) for v in range(n)])
    assert np.array_equal(alone.to_numpy(), helped.to_numpy())
