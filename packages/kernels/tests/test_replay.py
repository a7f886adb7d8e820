"""The output of a ReLU after a batch norm is recomputed, and nothing that a caller does makes a gradient wrong."""

from types import SimpleNamespace

import pytest
import torch
from torch.multiprocessing.reductions import StorageWeakRef
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from hypervox import kernels

OURS = SimpleNamespace(norm=kernels.batch_norm, relu=kernels.relu, product=kernels.convolution)
TORCH = SimpleNamespace(norm=functional.batch_norm, relu=functional.relu, product=lambda x, w: x @ w[0])


def parameters(rows=6):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in [(rows, 3), (3,), (3,), (1, 3, 2)]]


def run_unit(library, inplace=False, wrap=lambda unit, x: unit(x), edit=lambda stage, tensor: None, rows=6):
    """Two orders of gradients of norm, ReLU and product, and the stages whose memory outlived the forward pass."""
    leaves = x, weight, bias, kernel = parameters(rows)
    storages = {}

    def stage(name, tensor):
        edit(name, tensor)
        storages.setdefault(name, StorageWeakRef(tensor.untyped_storage()))
        return tensor

    def unit(x):
        normed = stage("norm", library.norm(stage("source", x * 2), None, None, weight, bias, True))
        return library.product(stage("relu", library.relu(normed, inplace)), kernel)

    total = wrap(unit, x).square().sum()
    kept = {name for name, storage in storages.items() if not storage.expired()}
    plain = torch.autograd.grad(total, leaves, retain_graph=True)
    first = torch.autograd.grad(total, leaves, create_graph=True)
    return [*plain, *first, *torch.autograd.grad(sum(g.square().sum() for g in first), leaves)], kept


def hooked(unit, x):
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda copy: copy):
        return unit(x)


@pytest.mark.parametrize("inplace", [True, False])
@pytest.mark.parametrize(
    "wrap", [lambda unit, x: unit(x), lambda *call: checkpoint(*call, use_reentrant=False), hooked]
)
@pytest.mark.parametrize("rows", [6, 6000])
def test_rectified_norm_is_recomputed_rather_than_kept(inplace, wrap, rows):
    expected, kept_by_torch = run_unit(TORCH, rows=rows)
    found, kept = run_unit(OURS, inplace, wrap, rows=rows)
    torch.testing.assert_close(found, expected)
    assert kept_by_torch == {"source", "relu"} and not kept


def swap_channels(x):
    x[:, [0, 1]] = x[:, [1, 0]]


EDITS = {
    "swap": lambda x: swap_channels(x.data),
    "swap_in_numpy": lambda x: swap_channels(x.detach().numpy()),
    "shift": lambda x: x.data.sub_(1),
    "flip": lambda x: x.data.copy_(x.flip(0)),
    "rebind": lambda x: setattr(x, "data", x.detach().sign()),
    "transposed_memory": lambda x: setattr(x, "data", x.detach().T.contiguous().T),
}


@pytest.mark.parametrize("edit", [*EDITS.values(), swap_channels], ids=[*EDITS, "tracked"])
@pytest.mark.parametrize("inplace", [True, False])
def test_edit_between_norm_and_relu(edit, inplace):
    runs = (run_unit(it, inplace, edit=lambda stage, x: stage == "norm" and edit(x))[0] for it in (OURS, TORCH))
    torch.testing.assert_close(*runs)


@pytest.mark.parametrize("edit", [*EDITS.values(), swap_channels], ids=[*EDITS, "tracked"])
def test_edit_between_relu_and_product(edit):
    def edit_relu(stage, x):
        if stage == "relu":
            edit(x)

    # The oracle edits a copy, so that its ReLU keeps the values that it gave.
    oracle = SimpleNamespace(**vars(TORCH) | {"relu": lambda x, inplace: x.relu().clone()})
    torch.testing.assert_close(*(run_unit(it, edit=edit_relu)[0] for it in (OURS, oracle)))


def test_the_last_bit_of_the_last_value_counts():
    x, weight, bias, kernel = parameters(600)
    hidden = kernels.relu(kernels.batch_norm(x, None, None, weight, bias, True))
    hidden.data.view(torch.int64)[-1, -1] ^= 1
    chosen = torch.zeros(600, 2, dtype=torch.float64)
    chosen[-1] = 1
    assert torch.equal(torch.autograd.grad(kernels.convolution(hidden, kernel), kernel, chosen)[0][0, :, 0], hidden[-1])


@pytest.mark.parametrize("edit", [*EDITS.values(), lambda x: x.detach().add_(1)], ids=[*EDITS, "tracked"])
@pytest.mark.parametrize("training", [True, False])
def test_edits_after_the_forward_pass_change_nothing(edit, training):
    def gradients(library, edit):
        leaves = x, weight, bias, kernel = parameters()
        source, running = x * 2, (torch.zeros(3).double(), torch.ones(3).double())
        normed = library.norm(source, *running, weight, bias, training)
        hidden = library.relu(normed)
        out = library.product(hidden, kernel)
        for tensor in (source, normed, hidden, *(part.data.view(1, 3) for part in (*running, bias))):
            edit(tensor)
        return torch.autograd.grad(out.square().sum(), leaves)

    torch.testing.assert_close(gradients(OURS, edit), gradients(TORCH, lambda x: None))


def test_changing_the_source_before_the_relu_is_an_error_as_in_torch():
    x = parameters()[0]
    source = x * 2
    normed = kernels.batch_norm(source, None, None, training=True)
    source.masked_fill_(normed < 0, -1000)  # Which leaves the ReLU of the norm as it was.
    with pytest.raises(RuntimeError, match="inplace"):
        kernels.relu(normed).sum().backward()


@pytest.mark.parametrize("inside", range(3))
def test_checkpoint_round_one_stage(inside):
    def gradients(library):
        leaves = x, weight, bias, kernel = parameters()
        stages = (
            lambda x: library.norm(x, None, None, weight, bias, True),
            library.relu,
            lambda x: library.product(x, kernel),
        )
        for number, stage in enumerate(stages):
            x = checkpoint(stage, x, use_reentrant=False) if number == inside else stage(x)
        return torch.autograd.grad(x.square().sum(), leaves)

    torch.testing.assert_close(gradients(OURS), gradients(TORCH))


def test_infinity_and_nan_pass_as_in_torch():
    def gradient(library):
        x = torch.tensor([[torch.nan, torch.inf, -torch.inf, 0.0, 1.0]], requires_grad=True)
        hidden = library.relu(library.norm(x, torch.zeros(5), torch.ones(5)))
        return torch.autograd.grad(hidden, x, torch.ones(1, 5))[0] != 0

    assert torch.equal(gradient(OURS), gradient(TORCH))
