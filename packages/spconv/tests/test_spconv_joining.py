"""`SparseSequential` joins a batch norm to its ReLU, unless a hook waits for either."""

import copy

import pytest
import torch

import spconv.pytorch as spconv
from hypervox import kernels
from hypervox.nn import fuse
from tests import kit


def scan():
    return spconv.SparseConvTensor(*kit.scan(100, 4), [8, 8, 8], 2)


def chain(norm=torch.nn.BatchNorm1d, relu=torch.nn.ReLU):
    torch.manual_seed(0)
    return spconv.SparseSequential(spconv.SubMConv3d(4, 4, 3), norm(4), relu())


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize("kinds", [(), (spconv.SparseBatchNorm, spconv.SparseReLU)], ids=["torch", "spconv"])
def test_a_joined_norm_and_relu_equal_torch_s(kinds, training, monkeypatch):
    model = chain(*kinds).train(training)
    other = copy.deepcopy(model)
    expected = other[1](other[0](scan()).features).relu()
    monkeypatch.setattr(kernels, "relu", None)
    found = model(scan()).features
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(model.state_dict(), other.state_dict())
    gradients = [torch.autograd.grad(out.sum(), net[0].weight) for out, net in ((found, model), (expected, other))]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("prepare", [torch.nn.Module.train, fuse], ids=["plain", "fused"])
def test_global_hooks_see_every_layer(prepare):
    model, seen = prepare(chain()), []
    with torch.nn.modules.module.register_module_forward_hook(lambda layer, *_: seen.append(layer)):
        model(scan())
    assert seen == [*model, model]


def test_a_norm_s_own_hook_sees_its_result_before_the_relu():
    model, lows = chain(), []
    model[1].register_forward_hook(lambda layer, inputs, out: lows.append(out.min().item()))
    assert model(scan()).features.min() == 0 and lows[0] < 0
