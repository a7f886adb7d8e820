"""Batch norm, ReLU, addition and concatenation against torch's own."""

import pytest
import torch
from torch.nn import functional

from hypervox import kernels


def normal(*shape, seed=0, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed), dtype=dtype)


def run_norm(norm, rows, training, affine, dtype=torch.float64, shift=0):
    x = (normal(rows, 7) + shift).to(dtype).requires_grad_()
    running = normal(7, seed=1).to(dtype), normal(7, seed=2).abs().to(dtype)
    parameters = [normal(7, seed=s).to(dtype).requires_grad_() for s in (3, 4)] if affine else []
    out = norm(x, *running, *(parameters or (None, None)), training, 0.3, 1e-3)
    return [out, *running, *torch.autograd.grad(out, [x, *parameters], normal(7, rows, seed=5).T.to(dtype))]


@pytest.mark.parametrize("rows", [0, 2, 255, 257, 9000])
@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("affine", [True, False])
def test_batch_norm_matches_torch(rows, training, affine):
    expected = run_norm(functional.batch_norm, rows, training, affine)
    torch.testing.assert_close(run_norm(kernels.batch_norm, rows, training, affine), expected, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize("rows", [0, 40])
@pytest.mark.parametrize("training", [True, False])
def test_traced_batch_norm_matches_torch(rows, training):
    torch.compiler.reset()
    traced = torch.compile(kernels.batch_norm, fullgraph=True, backend="aot_eager")
    torch.testing.assert_close(
        run_norm(traced, rows, training, True), run_norm(functional.batch_norm, rows, training, True)
    )


def test_float32_variance_survives_a_large_mean():
    x = normal(9000, 3, dtype=torch.float32) + 10_000
    variance = torch.zeros(3)
    kernels.batch_norm(x, torch.zeros(3), variance, training=True, momentum=1.0)
    torch.testing.assert_close(variance, x.double().var(0).float(), rtol=1e-5, atol=0)


def test_batch_norm_is_bit_identical_for_any_number_of_threads():
    previous, runs = torch.get_num_threads(), []
    try:
        for count in (1, 3):
            torch.set_num_threads(count)
            runs.append(run_norm(kernels.batch_norm, 9000, True, True, torch.float32))
    finally:
        torch.set_num_threads(previous)
    torch.testing.assert_close(*runs, rtol=0, atol=0)


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("inplace", [True, False])
def test_first_and_second_derivatives(training, inplace):
    def chain(x, weight, bias):
        y = kernels.batch_norm(x, normal(3, seed=1), normal(3, seed=2).abs(), weight, bias, training)
        return kernels.concatenate([kernels.add(kernels.relu(y, inplace), x), x]) ** 2

    inputs = [normal(*shape, seed=seed).requires_grad_() for seed, shape in enumerate([(6, 3), (3,), (3,)])]
    assert torch.autograd.gradcheck(chain, inputs)
    assert torch.autograd.gradgradcheck(chain, inputs)


@pytest.mark.parametrize("rows", [0, 5, 9000])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_row_operations_match_torch(rows, dtype):
    a, b = (3 * normal(rows, 8, seed=seed) for seed in (0, 1))
    a, b = a.to(dtype), b.to(dtype)
    torch.testing.assert_close(kernels.add(a, b), a + b)
    torch.testing.assert_close(kernels.add(a, b[:, :1]), a + b[:, :1])
    torch.testing.assert_close(kernels.concatenate([a, b[:, :3]]), torch.cat([a, b[:, :3]], 1))
    torch.testing.assert_close(kernels.relu(a), a.clamp(min=0))


def view_made_without_gradients(x):
    with torch.no_grad():
        return x[:]


@pytest.mark.parametrize("protected", ["leaf", "view of a leaf", "one of several views", "view without gradients"])
def test_refused_relu_in_place_changes_nothing(protected):
    leaf = torch.full((2, 2), -1.0, requires_grad=True)
    target = {
        "leaf": lambda: leaf,
        "view of a leaf": lambda: leaf[:],
        "one of several views": lambda: leaf.clone().split(1)[0],
        "view without gradients": lambda: view_made_without_gradients(leaf.clone()),
    }[protected]()
    with pytest.raises(RuntimeError, match=r"leaf|view"):
        kernels.relu(target, inplace=True)
    assert (target.detach() == -1).all()


@pytest.mark.parametrize("backends", [("cpp", "cpp"), ("cpp", "reference"), ("reference", "cpp")])
@pytest.mark.parametrize(("rows", "training"), [(1, False), (5, False), (5, True)])
def test_later_training_leaves_the_gradient_of_an_earlier_call(rows, training, backends):
    x, weight = normal(rows, 3).requires_grad_(), normal(3, seed=1).requires_grad_()
    running = normal(3, seed=2), normal(3, seed=3).exp()
    alone = functional.batch_norm(x, *(part.clone() for part in running), weight, None, training)
    with kernels.use_backend(backends[0]):
        out = kernels.batch_norm(x, *running, weight, None, training)
    with kernels.use_backend(backends[1]):
        kernels.batch_norm(normal(9, 3), *running, training=True)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), [x, weight]) for y in (out, alone)))
