"""The Triton batch norm, against torch's own in float64."""

import pytest
import torch
from torch.nn import functional

from hypervox import kernels

pytestmark = pytest.mark.usefixtures("guarded_memory")


def draw(rows, channels):
    """Features, mean, variance, weight, bias and residual, in values that every type holds exactly."""
    shapes = [(rows, channels), *[(channels,)] * 4, (rows, channels)]
    values = [torch.randn(shape).mul(16).round().div(16).double() for shape in shapes]
    values[2] = values[2].abs() + 0.5
    values[4] += 1 / 64  # No sum is then exactly 0, where rounding would decide the ReLU.
    return values


def by_torch(x, mean, variance, weight, bias, training, residual=None, relu=False):
    out = functional.batch_norm(x, mean, variance, weight, bias, training) + (0 if residual is None else residual)
    return out.relu() if relu else out


def run(norm, values, training, relu, **options):
    x, mean, variance, weight, bias, residual = (None if part is None else part.clone() for part in values)
    leaves = [part.requires_grad_() for part in (x, weight, bias, residual) if part is not None]
    out = norm(x, mean, variance, weight, bias, training, residual=residual, relu=relu, **options)
    upstream = (torch.arange(out.numel()).view(out.shape) % 7 - 2).to(out)
    return [part for part in (out, mean, variance, *torch.autograd.grad(out, leaves, upstream)) if part is not None]


def on(device, values, dtype=torch.float32, state=torch.float32):
    return [None if part is None else part.to(device, dtype if part.dim() == 2 else state) for part in values]


def assert_near(found, expected, share=1e-5):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.shape == theirs.shape
        assert (ours.cpu().double() - theirs).norm() <= share * max(theirs.norm(), 1)


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("rows", "channels", "residual", "relu"),
    [(3, 1, True, False), (65, 35, True, True), (700, 8, True, True), (64, 64, False, True), (9, 4, False, False)],
)
def test_values_statistics_and_gradients(device, rows, channels, residual, relu, training):
    values = draw(rows, channels)
    values[5] = values[5] if residual else None
    assert_near(run(kernels.batch_norm, on(device, values), training, relu), run(by_torch, values, training, relu))


@pytest.mark.parametrize("state", [None, torch.float32])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_types(device, dtype, state):
    values = draw(90, 16)
    found = run(kernels.batch_norm, on(device, values, dtype, state or dtype), True, True)
    assert found[0].dtype == dtype
    assert_near(found, run(by_torch, values, True, True), 2 * torch.finfo(dtype).eps)


@pytest.mark.parametrize("absent", [(1, 2), (3, 4), (4,), (1, 2, 3, 4)], ids=str)
def test_absent_parts(device, absent):
    values = [None if place in absent else part for place, part in enumerate(draw(20, 5))]
    assert_near(run(kernels.batch_norm, on(device, values), True, True), run(by_torch, values, True, True))


def test_values_far_from_zero_keep_their_variance(device):
    values = draw(300, 4)
    values[0] += 4096
    found, expected = run(kernels.batch_norm, on(device, values), True, False), run(by_torch, values, True, False)
    assert_near(found[1:3], expected[1:3])
    assert_near(found, expected, 1e-3)


def test_strided_features_and_nan_without_gradients(device):
    x, *state, _ = draw(20, 6)
    x[3, 2] = torch.nan
    found = kernels.batch_norm(x.T.contiguous().float().to(device).T, *on(device, state), relu=True)
    torch.testing.assert_close(found.cpu(), by_torch(x, *state, False, relu=True).float(), equal_nan=True)


@pytest.mark.parametrize("training", [False, True])
def test_second_derivatives(device, training):
    def twice(norm, x, mean, variance, weight, bias, residual):
        leaves = [part.requires_grad_() for part in (x, weight, residual)]
        out = norm(x, mean, variance, weight, bias, training, residual=residual, relu=True)
        first = torch.autograd.grad(out.pow(3).sum(), leaves, create_graph=True)
        return torch.autograd.grad(sum(part.square().sum() for part in first), leaves)

    values = draw(9, 3)
    assert_near(twice(kernels.batch_norm, *on(device, values)), twice(by_torch, *values), 1e-4)


@pytest.mark.parametrize("own_rows", [0, 1, 70])
def test_shared_moments_are_those_of_all_the_rows(device, own_rows):
    values = draw(100, 5)
    x, _, _, weight, bias, residual = values
    out, mean, variance, *_ = run(by_torch, values, True, True)
    leaves = [part.clone().requires_grad_() for part in (x, weight, bias, residual)]
    upstream = torch.arange(x.numel()).view(x.shape).double() % 7 - 2
    gradients = torch.autograd.grad(
        by_torch(leaves[0], None, None, *leaves[1:3], True, leaves[3], True), leaves, upstream
    )
    passed, standard = gradients[3], functional.batch_norm(x, None, None, training=True)
    mine, others = slice(own_rows), slice(own_rows, None)
    theirs = iter([(torch.ones_like(x), x, x.square()), (passed * standard, passed)])

    def total(sums):
        sums += torch.stack([part[others].sum(0) for part in next(theirs)]).to(device)

    own = on(device, [part[mine] if part.dim() == 2 else part for part in values])
    of_parameters = (passed * standard)[mine].sum(0), passed[mine].sum(0)
    expected = out[mine], mean, variance, gradients[0][mine], *of_parameters, passed[mine]
    assert_near(run(kernels.batch_norm, own, True, True, total=total), expected)


def test_wrong_arguments_get_torchs_errors(device):
    x, *state, _ = on(device, draw(4, 3))
    with pytest.raises(ValueError, match="more than 1 value"):
        kernels.batch_norm(x[:1], *state, True, relu=True)
    with pytest.raises(RuntimeError, match="should contain 2 elements"):
        kernels.batch_norm(x[:, :2], *state, relu=True)
