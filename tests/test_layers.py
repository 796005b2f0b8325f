"""`nn.LogZ`, and what both layers do on a device. Each test runs on the CPU, and on a GPU if there is one."""

import copy
import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings

import sepset
from sepset import Factor, FactorGraph, InputError
from tests.harness import Enumeration, brief_search, random_field, random_grid, scores_over, seeds

torch = pytest.importorskip("torch")
pytestmark = [
    pytest.mark.parametrize("device", ["cpu", *["cuda"] * torch.cuda.is_available()]),
    pytest.mark.filterwarnings("ignore:.*torch.jit.script.*"),  # PyTorch's forward mode uses it.
]
some = settings(max_examples=settings.default.max_examples // 3)


@pytest.fixture(params=["quick", "in PyTorch"])
def route(request, monkeypatch):
    """The second is what a device with neither our kernels nor CUDA graphs takes."""
    if request.param != "quick":
        monkeypatch.setattr("sepset.nn.log_z.can_read", lambda _: False)
        monkeypatch.setattr("sepset.nn.chains._suits_kernels", lambda _: False)


def tables_of(model, device, dtype=torch.float64):
    return [torch.tensor(f.log_table, dtype=dtype, device=device, requires_grad=True) for f in model.factors]


def with_tables(model, tables):
    factors = [Factor(f.variables, log_table=t.numpy(force=True)) for f, t in zip(model.factors, tables)]
    return FactorGraph(factors, dict(model.states))


@pytest.mark.kernels
@some
@given(seeds)
def test_log_z_and_its_gradients_agree_with_enumeration(device, route, seed):
    rng = np.random.default_rng(seed)
    if not (model := random_field(rng)).factors:
        return
    dtype, n = (torch.float64, torch.float32)[rng.integers(2)], rng.choice([1, 2, 11])
    layer, own = sepset.nn.LogZ(model), tables_of(model, device, dtype)
    # Some tables differ from row to row, in their zeros too.
    scales = torch.linspace(1, 2, n, dtype=dtype, device=device)
    tables = [
        torch.stack(
            [
                (scale * t).masked_fill(torch.tensor(rng.random(t.shape) < 0.03).to(device), -math.inf)
                for scale in scales
            ]
        )
        if not f or rng.random() < 0.5
        else t
        for f, t in enumerate(own)
    ]
    tables = [t.detach().requires_grad_() for t in tables]
    size = 1 + sum(t.detach().nan_to_num(0, 0, 0).abs().max().item() for t in tables)
    slack = size * (1e-12 if dtype == torch.float64 else 5e-7)
    for _ in range(4 if device == "cuda" else 1):  # The last ones replay a graph.
        log_z, marginals = layer(tables), layer.marginals(tables)
    assert log_z.dtype == dtype and log_z.device.type == device
    for row in {0, n - 1}:
        truth = Enumeration(with_tables(model, [t[row] if t.dim() > o.dim() else t for t, o in zip(tables, own)]))
        assert log_z[row].item() == pytest.approx(truth.log_z, abs=slack)
        gradients = torch.autograd.grad(log_z[row], tables, retain_graph=True)
        found = [g[row] if g.dim() > o.dim() else g for g, o in zip(gradients, own)] + [m[row] for m in marginals]
        for variables, values in zip([f.variables for f in model.factors] + [[v] for v in model.variables], found):
            expected = truth.marginal(*variables) if truth.log_z > -math.inf else np.zeros(values.shape)
            np.testing.assert_allclose(values.numpy(force=True), expected, atol=slack, rtol=slack)
            assert not values.numpy(force=True)[np.isneginf(scores_over(truth, variables))].any()


def loop_with_a_zero(device):
    model = random_grid(2, 2, 2)
    tables = [t.detach().expand(2, *t.shape).clone() for t in tables_of(model, device)]
    tables[0][0, 1] = tables[5][1, 0, 1] = tables[6][1, 0] = -math.inf
    return sepset.nn.LogZ(model), [t.requires_grad_() for t in tables]


def test_there_are_derivatives_of_any_order(device, route):
    layer, tables = loop_with_a_zero(device)
    noise = {"nondet_tol": 1e-12}  # A GPU adds in any order.
    for function in (lambda *own: layer(own), lambda *own: tuple(layer.marginals(own))):
        assert torch.autograd.gradcheck(function, tables, check_forward_ad=True, check_batched_grad=True, **noise)
        assert torch.autograd.gradgradcheck(function, tables, fast_mode=True, **noise)
    value = layer(tables).sum()
    for _ in range(5):
        value = torch.autograd.grad(value, tables[1], create_graph=True)[0][:, 0].sum()
    assert value.isfinite() and value != 0


def test_it_works_under_torch_func(device):
    layer, tables = loop_with_a_zero(device)
    first, *others = (t[0].detach() for t in tables[::-1])

    def log_z(table):
        return layer([*others[::-1], table])

    joint = torch.func.grad(log_z)(first).flatten()
    torch.testing.assert_close(torch.func.hessian(log_z)(first).reshape(4, 4), joint.diag() - joint.outer(joint))
    both = torch.stack((first, 2 * first))
    torch.testing.assert_close(torch.vmap(log_z)(both), log_z(both))
    torch.testing.assert_close(
        torch.vmap(lambda scale: scale * layer(tables))(both[:, 0, 0])[1], both[1, 0, 0] * layer(tables)
    )


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_marginals_come_where_gradients_are_off(device, route, mode):
    (layer, tables), crf = loop_with_a_zero(device), sepset.nn.CRF(3).to(device)
    emissions = torch.randn(5, 2, 3, device=device)
    with mode():
        found = [(layer(tables), layer.marginals(tables), crf.marginals(emissions + 0)) for _ in range(4)][-1]
        path = crf.decode(emissions + 0)
    assert not found[1][0].requires_grad and not found[2].requires_grad and path == crf.decode(emissions)
    torch.testing.assert_close(found, (layer(tables), layer.marginals(tables), crf.marginals(emissions)))
    layer(tables).sum().backward()


def test_float32_keeps_its_digits_on_a_long_chain(device, route):
    chain = sepset.Chain(np.random.default_rng(0).normal(size=(300, 3)).astype("f4") + 1000, np.eye(3))
    marginals = sepset.nn.LogZ(chain).marginals(tables_of(chain, device, torch.float32))
    expected = sepset.infer(chain).marginals().to_numpy()
    np.testing.assert_allclose(torch.stack(marginals).numpy(force=True), expected, atol=2e-5)


@pytest.mark.parametrize("scale", [1, 500])
def test_large_tables_are_right_at_any_scale(device, scale):
    rng = np.random.default_rng(0)
    ring = FactorGraph([Factor([v, (v + 1) % 4], log_table=scale * rng.normal(size=(128, 128))) for v in range(4)])
    layer, tables, posterior = sepset.nn.LogZ(ring), tables_of(ring, device), sepset.infer(ring)
    for _ in range(4):
        log_z = layer(tables)
        assert log_z.item() == pytest.approx(posterior.log_z, rel=1e-12)
        found = torch.autograd.grad(log_z, tables[1])[0].numpy(force=True)
        np.testing.assert_allclose(found, posterior.marginal(1, 2).to_numpy(), rtol=1e-8, atol=1e-300)


def test_batch_axes_broadcast_and_tables_may_be_shared(device):
    grid = random_grid(2, 3, 2)
    layer, unary = sepset.nn.LogZ(grid), torch.randn(4, 1, 6, 2, device=device)
    shared = torch.randn(3, 2, 2, device=device, requires_grad=True)
    log_z = layer([*unary.unbind(2), *[shared] * 7])
    one = sepset.infer(FactorGraph.grid(unary[3, 0].reshape(2, 3, 2).numpy(force=True), shared[1].numpy(force=True)))
    assert log_z.shape == (4, 3) and log_z[3, 1].item() == pytest.approx(one.log_z)
    assert torch.autograd.grad(log_z[3, 1], shared)[0].sum((1, 2)).tolist() == pytest.approx([0, 7, 0])
    assert layer([*unary[:0].unbind(2), *[shared] * 7]).shape == (0, 3)
    assert layer([*unary.half().unbind(2), *[shared.bfloat16()] * 7]).dtype == torch.float32
    for other in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        torch.testing.assert_close(other([*unary.unbind(2), *[shared] * 7]), log_z)


def test_a_network_has_a_factor_for_each_family(device, asia):
    tables = tables_of(asia.to_factor_graph(), device)
    marginals = sepset.nn.LogZ(asia, sepset.Exact(order=["lung"])).marginals(tables)
    assert marginals[asia.variables.index("lung")].tolist() == pytest.approx([0.055, 0.945])


@pytest.mark.parametrize("value", [math.inf, math.nan])
def test_an_overflowing_row_spoils_only_itself(device, value):
    layer, tables = loop_with_a_zero(device)
    tables[1].data[0, 0] = value
    assert layer(tables).isfinite().tolist() == [False, True]


def test_unfit_tables_are_named(device):
    layer, tables = loop_with_a_zero(device)
    for given_, message in [
        (tables[1:], "has 8 factors, and 7 tables"),
        ([*tables[:7], tables[0][0]], r"table 7, over \[1, 3\].*last axes are \(2, 2\)"),
        ([*tables[:7], torch.zeros(3, 2, 2, device=device)], "do not broadcast"),
        ([*tables[:7], np.zeros((2, 2))], "table 7 must be a tensor, not ndarray"),
        ([*tables[:7], torch.zeros(2, 2, device="meta")], "7 is on meta"),
        (tables[0], "must be a list"),
    ]:
        with pytest.raises(InputError, match=message):
            layer(given_)
    with brief_search(), pytest.raises(sepset.TooExpensive):
        sepset.nn.LogZ(random_grid(40, 40))


def test_no_pass_copies_to_the_host(device):
    """A tensor on "meta" has no values, so anything that read one would fail."""
    grid, crf = random_grid(3, 3, 40), sepset.nn.CRF(3, bio_labels=["O", "B-X", "I-X"]).to("meta")
    tables = [torch.empty(2, *f.log_table.shape, device="meta", requires_grad=True) for f in grid.factors]
    emissions, layer = torch.empty(7, 2, 3, device="meta", requires_grad=True), sepset.nn.LogZ(grid)
    tags, mask = (torch.empty(7, 2, device="meta", dtype=dtype) for dtype in (torch.long, torch.bool))
    for found, given_ in [
        (layer(tables), tables[0]),
        (layer.marginals(tables)[4], tables[0]),
        (crf(emissions, tags, mask), emissions),
        (crf.marginals(emissions, mask), emissions),
    ]:
        assert found.is_meta and torch.autograd.grad(found.sum(), given_)[0].shape == given_.shape


@pytest.mark.parametrize("shape", [(9, 4, 3), (1, 2, 3), (40, 30, 3), (0, 2, 3)])
def test_the_crf_gives_the_kernels_answers_anywhere(device, monkeypatch, shape):
    torch.manual_seed(0)
    crf = sepset.nn.CRF(3, bio_labels=["O", "B-X", "I-X"]).double()
    given_ = 100 * torch.randn(shape, dtype=torch.float64), torch.randint(2, shape[:2]), torch.rand(shape[:2]) < 0.6

    def answers(crf, emissions, tags, mask):
        found = crf(emissions.requires_grad_(), tags, mask, "none")
        assert found.device == emissions.device
        gradients = torch.autograd.grad(found.sum(), [emissions, *crf.parameters()], materialize_grads=True)
        return found, gradients, crf.marginals(emissions, mask), crf.decode(emissions, mask)

    expected = answers(crf, *given_)
    monkeypatch.setattr("sepset.nn.chains._suits_kernels", lambda _: False)
    found = answers(copy.deepcopy(crf).to(device), *(each.detach().to(device) for each in given_))
    torch.testing.assert_close(found, expected, check_device=False)


def test_the_crfs_marginals_have_derivatives(device, route):
    crf = sepset.nn.CRF(3, bio_labels=["O", "B-X", "I-X"]).to(device, torch.float64)
    emissions = torch.randn(4, 2, 3, dtype=torch.float64, device=device, requires_grad=True)
    mask = torch.tensor([[1, 1, 0, 1], [0, 1, 0, 0]]).T
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda own, _: crf.marginals(own, mask), (emissions, crf.transitions))


def test_the_crf_names_bad_input_on_any_device(device, route):
    crf, emissions = sepset.nn.CRF(2, allowed_start=[1, 0]).to(device), torch.zeros(3, 2, 2, device=device)
    with pytest.raises(InputError, match="from 0 to 1"):
        crf(emissions, torch.full((3, 2), 2))
    for value, error, message in ((-math.inf, sepset.ImpossibleEvidence, "1"), (math.nan, InputError, "NaN")):
        emissions[0, 1, 0] = value
        for ask in (crf.decode, crf.marginals):
            with pytest.raises(error, match=message):
                ask(emissions)
