"""What holds for all layers: derivatives, empty input, and features of any type."""

import pytest
import torch

from hypervox import nn
from packages.nn.tests.oracle import random_cells

D = {"dimension": 2}
POINTS = torch.tensor([[0, 0.3, -1.4], [2, 1.6, 0.2], [1, 0.5, 0.5], [0, 0.4, -1.2]], dtype=torch.float64)


class Call(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def there_and_back(layer):
    return torch.nn.Sequential(nn.MaxPooling(2, 2, **D), layer)


def field(x, **options):
    return nn.TensorField(x.F, x.C * torch.tensor([1, 0.6, 0.3], dtype=torch.float64), **options)


def pruned(x):
    return nn.Pruning()(x, x.C[:, 1] > 0)


LAYERS = {
    "convolution": lambda: nn.Convolution(2, 2, 3, 2, bias=True, **D),
    "grouped": lambda: nn.Convolution(2, 4, 3, groups=2, **D),
    "transposed": lambda: there_and_back(nn.ConvolutionTranspose(2, 2, 3, 2, **D)),
    "generative": lambda: nn.GenerativeConvolutionTranspose(2, 2, 2, **D),
    "channelwise": lambda: nn.ChannelwiseConvolution(2, 3, 2, bias=True, **D),
    "sum": lambda: nn.SumPooling(3, **D),
    "average": lambda: nn.AvgPooling(3, 2, **D),
    "block average": lambda: nn.AvgPooling(2, 2, **D),
    "max": lambda: nn.MaxPooling(3, **D),
    "unpooling": lambda: there_and_back(nn.AvgUnpooling(3, 2, **D)),
    "upsample": lambda: there_and_back(nn.Upsample(2, True, **D)),
    "global max": nn.GlobalMaxPooling,
    "broadcast": lambda: Call(lambda x: nn.BroadcastMultiplication()(x, nn.GlobalSumPooling()(x))),
    "instance norm": lambda: nn.InstanceNorm(2),
    "group norm": lambda: nn.GroupNorm(1, 2),
    "layer norm": lambda: nn.LayerNorm(2, eps=0.1),
    "sync batch norm": lambda: nn.SyncBatchNorm(2),
    "linear": lambda: nn.Linear(2, 3),
    "sinusoidal": lambda: nn.Sinusoidal(2, 3),
    "gelu": nn.GELU,
    "stack": lambda: nn.StackVar(nn.SumPooling(3, **D), nn.MaxPooling(3, **D)),
    "squeeze-excitation": lambda: nn.SEBasicBlock(2, 2, D=2),
    "pruning": lambda: Call(pruned),
    "union": lambda: Call(lambda x: nn.Union()(pruned(x), x)),
    "interpolation": lambda: Call(lambda x: nn.Interpolation()(x, POINTS)),
    "dense": lambda: Call(lambda x: nn.to_sparse_all(x.dense(min_coordinate=-4)[0])),
    "splat": lambda: Call(lambda x: field(x).splat()),
    "slice": lambda: Call(lambda x: field(x).sparse().cat_slice(field(x))),
}


def run(layer, features, cells):
    out = layer(nn.SparseTensor(features, cells))
    return out if isinstance(out, torch.Tensor) else out.F


@pytest.mark.parametrize("name", LAYERS)
def test_first_and_second_derivatives(name):
    layer, cells = LAYERS[name]().double(), random_cells(2, rows=24)
    parameters = dict(layer.named_parameters())

    def function(features, *values):
        state = dict(zip(parameters, values, strict=True))
        return run(lambda x: torch.func.functional_call(layer, state, x), features, cells)

    inputs = torch.randn(24, 2, dtype=torch.float64, requires_grad=True), *parameters.values()
    assert torch.autograd.gradcheck(function, inputs, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


def test_second_derivatives_of_interpolation_in_the_points():
    cells = random_cells(2, rows=80)

    def function(features, places):
        return nn.SparseTensor(features, cells).features_at_coordinates(torch.cat([POINTS[:, :1], places], 1))

    inputs = torch.randn(80, 1).double().requires_grad_(), POINTS[:, 1:].clone().requires_grad_()
    assert torch.autograd.gradcheck(function, inputs) and torch.autograd.gradgradcheck(function, inputs)


@pytest.mark.parametrize("name", LAYERS)
def test_empty_input(name):
    layer, features = LAYERS[name](), torch.zeros(0, 2, requires_grad=True)
    out = run(layer, features, torch.zeros(0, 3, dtype=torch.int32))
    out.sum().backward()
    assert out.shape[1] == run(layer, torch.randn(9, 2), random_cells(2, 9)).shape[1] and not out.any()
    assert features.grad.shape == (0, 2) and not any(p.grad.any() for p in layer.parameters())


@pytest.mark.parametrize("name", LAYERS)
def test_integer_and_boolean_features_act_as_their_values(name):
    layer, cells, features = LAYERS[name](), random_cells(2), torch.randint(-3, 4, (30, 2), dtype=torch.int16)
    torch.testing.assert_close(run(layer, features, cells).float(), run(layer, features.float(), cells))
    if name != "stack":  # Sums of booleans are ORs, which its variance would compare with maxima.
        found, expected = run(layer, features > 0, cells), run(layer, (features > 0).float(), cells)
        torch.testing.assert_close(found, expected != 0 if found.dtype == torch.bool else expected)


@pytest.mark.parametrize("name", LAYERS)
def test_bfloat16(name):
    layer, cells, features = LAYERS[name](), random_cells(2), torch.randn(30, 2).bfloat16()
    found = run(layer.bfloat16(), features, cells)
    assert found.dtype == torch.bfloat16
    torch.testing.assert_close(found.float(), run(layer.float(), features.float(), cells), rtol=0.03, atol=0.06)
