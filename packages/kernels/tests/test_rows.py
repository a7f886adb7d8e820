"""Batch norm, ReLU, addition and concatenation against torch's own."""

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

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


def test_relu_in_place_leaves_a_leaf_as_it_was():
    leaf = torch.tensor([[-1.0]], requires_grad=True)
    with pytest.raises(RuntimeError, match="leaf"):
        kernels.relu(leaf, inplace=True)
    assert leaf.item() == -1


def unit_gradients(norm, relu, product, wrap=lambda unit, x: unit(x)):
    """Gradients of norm, ReLU and product, and whether the ReLU's output outlived the forward pass."""
    x, weight, bias, kernel = (
        normal(*shape, seed=seed).requires_grad_() for seed, shape in enumerate([(6, 3), (3,), (3,), (1, 3, 2)])
    )
    seen = []

    def unit(x):
        hidden = relu(norm(x, None, None, weight, bias, True))
        seen.append(StorageWeakRef(hidden.untyped_storage()))
        return product(hidden, kernel)

    out = wrap(unit, x)
    kept = not seen[0].expired()
    first = torch.autograd.grad(out.square().sum(), [x, weight, bias, kernel], create_graph=True)
    return [*first, *torch.autograd.grad(sum(g.square().sum() for g in first), [x, weight, bias, kernel])], kept


@pytest.mark.parametrize("inplace", [True, False])
@pytest.mark.parametrize("checkpointed", [True, False])
def test_rectified_norm_is_recomputed_rather_than_kept(inplace, checkpointed):
    expected, kept_by_torch = unit_gradients(functional.batch_norm, torch.relu, lambda x, w: x @ w[0])
    wrap = [lambda unit, x: checkpoint(unit, x, use_reentrant=False)] if checkpointed else []
    found, kept = unit_gradients(kernels.batch_norm, lambda x: kernels.relu(x, inplace), kernels.convolution, *wrap)
    torch.testing.assert_close(found, expected)
    assert kept_by_torch and not kept


@pytest.mark.parametrize(
    "edit",
    [lambda x: x.data.sub_(1), lambda x: x.data.copy_(x.flip(0)), lambda x: setattr(x, "data", x.detach().sign())],
)
@pytest.mark.parametrize("after_relu", [True, False])
def test_features_edited_behind_autograd_are_not_recomputed(edit, after_relu):
    def edited(x):
        edit(x)
        return x

    def with_edit(relu):
        return (lambda x: edited(relu(x))) if after_relu else (lambda x: relu(edited(x)))

    expected, _ = unit_gradients(functional.batch_norm, with_edit(torch.relu), lambda x, w: x @ w[0])
    found, _ = unit_gradients(kernels.batch_norm, with_edit(kernels.relu), kernels.convolution)
    torch.testing.assert_close(found[3], expected[3])


def test_changing_the_input_of_a_recomputed_norm_is_an_error():
    x, kernel = normal(6, 3).requires_grad_() * 2, normal(1, 3, 2).requires_grad_()
    out = kernels.convolution(kernels.relu(kernels.batch_norm(x, None, None, training=True)), kernel)
    x.add_(1)
    with pytest.raises(RuntimeError, match="inplace"):
        torch.autograd.grad(out.sum(), kernel)
