"""Sparse tensors and fields under `torch.func`."""

import pytest
import torch

from hypervox import nn
from packages.nn.tests.oracle import random_cells, random_sparse


def network():
    layers = nn.Convolution(2, 3, 3, 2, dimension=2), nn.InstanceNorm(3), nn.MaxPooling(3, dimension=2)
    return torch.nn.Sequential(*layers, nn.GenerativeConvolutionTranspose(3, 2, 2, 2, dimension=2)).double()


TRANSFORMS = {
    "grad": lambda function, features: torch.func.grad(lambda f: function(f).square().sum())(features),
    "jvp": lambda function, features: torch.func.jvp(function, (features,), (features,)),
    "functionalize": lambda function, features: torch.func.functionalize(function)(features),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_what_a_transform_caches_serves_later_calls(name):
    model, features, points = network(), torch.randn(30, 2).double(), random_cells(2) + torch.tensor([0, 0.25, 0.5])

    def run(field, features):
        x = field.with_features(features).sparse()
        return (model(x) + x).interpolate(field).F + field.C[:, 1:]

    used, fresh = (nn.TensorField(features, points) for _ in range(2))
    TRANSFORMS[name](lambda f: run(used, f), features)
    torch.testing.assert_close(run(used, features), run(fresh, features), rtol=0, atol=0)


def test_transforms_take_and_return_sparse_tensors():
    model, x = network(), random_sparse(2)
    out, pull_back = torch.func.vjp(model, x)
    probe = torch.randn_like(out.F)
    (gradient,) = pull_back(out.with_features(probe))
    assert gradient.coordinate_map_key == x.coordinate_map_key and torch.equal(gradient.unique_index, x.unique_index)
    torch.testing.assert_close(gradient.F, torch.autograd.grad(model(x).F, x.F, probe)[0])


def test_gradient_of_a_tangent_is_that_of_autograd():
    layer, x = nn.Convolution(2, 2, 3, 2, dimension=2).double().requires_grad_(False), random_sparse(2)
    direction = torch.randn_like(x.F)

    def loss(features):
        return layer(x.with_features(features)).F.sin().sum()

    found = torch.func.grad(lambda f: torch.func.jvp(loss, (f,), (direction,))[1])(x.F)
    torch.testing.assert_close(found, torch.autograd.functional.hvp(loss, x.F, direction)[1])


def test_export_refuses_a_sparse_input():
    with pytest.raises(TypeError, match="build the SparseTensor inside"):
        torch.export.export(nn.ReLU(), (random_sparse(2),))
