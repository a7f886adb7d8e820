"""Operators between a spconv or torchsparse tensor and a plain tensor or a number, eager and traced."""

import pytest
import torch

import spconv.pytorch as spconv
import torchsparse
from tests import kit

FRONTS = {
    "spconv": (lambda features, cells: spconv.SparseConvTensor(features, cells, [8] * 3, 2), "features"),
    "torchsparse": (torchsparse.SparseTensor, "F"),
    "points": (torchsparse.tensor.PointTensor, "F"),
}


def every_operator(x, other):
    results = [x + other, x - other, x * other, x / other, other + x, other - x, other * x, other / x]
    x += other
    results.append(x)
    x *= other
    results.append(x)
    x -= other
    results.append(x)
    x /= other
    return [*results, x]


class Arithmetic(torch.nn.Module):
    def __init__(self, front):
        super().__init__()
        self.build, self.name = FRONTS[front]

    def forward(self, features, cells, plain):
        x = self.build(features, cells)
        results = [*every_operator(x, plain), *every_operator(x, 3), *every_operator(x, x * 2)]
        total = features.clone()
        total -= x * 3
        return [getattr(result, self.name) for result in [*results, total]]


def expected(features, other):
    f, o = features, other
    return [f + o, f - o, f * o, f / o, o + f, o - f, o * f, o / f, f + o, (f + o) * o, (f + o) * o - o, f + o - 1]


@pytest.mark.parametrize("route", ["eager", "compile", "export", "strict export"])
@pytest.mark.parametrize("front", FRONTS)
def test_operators_act_on_the_features(front, route):
    model = Arithmetic(front)
    features, cells = kit.scan(20, dtype=torch.float64)
    plain = torch.tensor([2.0, -3.0, 5.0], dtype=torch.float64)
    if route == "compile":
        torch.compiler.reset()
        model = torch.compile(model, fullgraph=True, backend="eager")
    elif route != "eager":
        model = torch.export.export(model, (features, cells, plain), strict=route != "export").module()
    right = [*expected(features, plain), *expected(features, 3), *expected(features, 2 * features), -2 * features]
    torch.testing.assert_close(model(features.clone(), cells, plain), right)


@pytest.mark.parametrize("front", FRONTS)
def test_other_functions_of_torch_refuse_a_sparse_tensor(front):
    x = FRONTS[front][0](*kit.scan(3))
    for call in (lambda: torch.relu(x), lambda: torch.ones(3, 3) @ x, lambda: torch.add(x, x, alpha=2)):
        with pytest.raises(TypeError):
            call()
