"""BatchNorm keeps the state that torch's own module would."""

import copy

import pytest
import torch

from hypervox import nn


def tensor(features):
    return nn.SparseTensor(features, torch.nn.functional.pad(torch.arange(len(features))[:, None], (1, 0)))


@pytest.mark.parametrize("options", [{}, {"momentum": None}, {"affine": False}, {"track_running_stats": False}])
def test_matches_batch_norm_1d_over_several_steps(options):
    torch.manual_seed(0)
    ours, theirs = nn.BatchNorm(3, **options), torch.nn.BatchNorm1d(3, **options)
    for rows, training in [(40, True), (0, True), (300, True), (7, False), (2, False)]:
        features = torch.randn(rows, 3) * 2 + 1
        torch.testing.assert_close(ours.train(training)(tensor(features)).F, theirs.train(training)(features))
        torch.testing.assert_close(ours.bn.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(("layer", "inner"), [(nn.BatchNorm(1), "bn"), (nn.ReLU(), "module")])
def test_hooks_on_the_inner_module_run(layer, inner):
    getattr(layer, inner).register_forward_hook(lambda module, inputs, out: torch.full_like(out, 7))
    assert layer(tensor(torch.randn(2, 1))).F.tolist() == [[7], [7]]


def test_wrong_channels_are_named():
    with pytest.raises(ValueError, match="2 channels, but the norm takes 3"):
        nn.BatchNorm(3)(tensor(torch.ones(4, 2)))


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("hooked", [None, "norm2", "norm2.bn", "relu", "relu.module"])
def test_a_block_equals_its_layers_called_in_turn_and_calls_their_hooks(hooked, training):
    torch.manual_seed(0)
    block, x = nn.BasicBlock(3, 3, dimension=1).train(training), tensor(torch.randn(30, 3))
    if hooked:
        block.get_submodule(hooked).register_forward_hook(lambda module, inputs, out: out * 2)
    twin = copy.deepcopy(block)
    found = block(x).F
    expected = twin.relu(twin.norm2(twin.conv2(twin.relu(twin.norm1(twin.conv1(x))))) + x).F
    torch.testing.assert_close((found, block.state_dict()), (expected, twin.state_dict()))
    gradients = [
        torch.autograd.grad(out.sum(), list(net.parameters())) for out, net in ((found, block), (expected, twin))
    ]
    torch.testing.assert_close(*gradients)
