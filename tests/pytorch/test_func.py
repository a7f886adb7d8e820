"""`torch.func` through a whole model that builds its sparse tensor inside, against autograd and finite differences."""

import pytest
import torch
from torch import func

from hypervox import nn


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(
            nn.Convolution(2, 3, 3, dimension=2),
            nn.BatchNorm(3, track_running_stats=False),
            nn.ReLU(inplace=True),
            nn.MaxPooling(2, 2, dimension=2),
            nn.ChannelwiseConvolution(3, 3, dimension=2),
            nn.InstanceNorm(3),
            nn.ConvolutionTranspose(3, 2, 2, 2, bias=True, dimension=2),
        )

    def forward(self, features, points):
        field = nn.TensorField(features, points)
        return self.layers(field.sparse()).slice(field).F


@pytest.fixture
def case():
    """The model as a function of its features and first kernel, and those."""
    torch.manual_seed(0)
    model, points = Model().double(), torch.rand(60, 3) * torch.tensor([0, 7, 7])

    def run(features, kernel):
        return func.functional_call(model, {"layers.0.kernel": kernel}, (features, points))

    return run, (torch.randn(60, 2).double(), model.layers[0].kernel.detach())


def test_grad_and_vjp_are_autograd(case):
    run, inputs = case
    leaves = [x.clone().requires_grad_() for x in inputs]
    expected = torch.autograd.grad(run(*leaves).sin().sum(), leaves)
    torch.testing.assert_close(func.grad(lambda *x: run(*x).sin().sum(), (0, 1))(*inputs), expected)
    out, pull = func.vjp(run, *inputs)
    torch.testing.assert_close(pull(out.cos()), expected)


def test_tangents_are_finite_differences(case):
    run, inputs = case
    steps = tuple(map(torch.randn_like, inputs))
    ahead, behind = (run(*(x + size * step for x, step in zip(inputs, steps, strict=True))) for size in (1e-6, -1e-6))
    torch.testing.assert_close(func.jvp(run, inputs, steps)[1], (ahead - behind) / 2e-6, rtol=1e-5, atol=1e-6)
    leaves = [x.clone().requires_grad_() for x in inputs]
    assert torch.autograd.gradcheck(run, leaves, check_forward_ad=True, fast_mode=True)


def test_functionalize_and_vmap_change_nothing(case):
    run, (features, kernel) = case
    expected = run(features, kernel)
    torch.testing.assert_close(func.functionalize(run)(features, kernel), expected)
    torch.testing.assert_close(torch.vmap(run, (0, None))(torch.stack([-features, features]), kernel)[1], expected)
