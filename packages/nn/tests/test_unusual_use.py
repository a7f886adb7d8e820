"""Contradictory arguments, assigned features, and layers of one channel."""

import functools
import inspect
import warnings

import numpy as np
import pytest
import torch

from hypervox import nn
from packages.nn.tests.oracle import random_cells

KERNEL_LAYERS = [
    functools.partial(nn.Convolution, 1, 1),
    functools.partial(nn.GenerativeConvolutionTranspose, 1, 1),
    functools.partial(nn.ChannelwiseConvolution, 1),
    nn.MaxPooling,
    nn.PoolingTranspose,
]


@pytest.mark.parametrize("layer", KERNEL_LAYERS)
@pytest.mark.parametrize(("name", "value"), [("kernel_size", 5), ("stride", [1, 2]), ("dilation", torch.tensor(2))])
def test_a_generator_overrules_other_arguments_with_a_warning(layer, name, value):
    with pytest.warns(UserWarning, match=f"{name}=.* is ignored, since the kernel_generator has") as caught:
        shape = layer(kernel_generator=nn.KernelGenerator(3, 2, dimension=2), **{name: value}).kernel_generator
    assert caught[0].filename == __file__
    assert (shape.kernel_size, shape.kernel_stride, shape.kernel_dilation) == ([3, 3], [2, 2], [1, 1])


@pytest.mark.parametrize("layer", KERNEL_LAYERS)
def test_arguments_that_agree_with_the_generator_pass_silently(layer):
    cube = nn.KernelGenerator(range(3, 5), 2, dimension=2)
    custom = nn.KernelGenerator(region_type=nn.RegionType.CUSTOM, region_offsets=[[0, 1]], dimension=2)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert layer(kernel_generator=cube).kernel_generator.kernel_size == [3, 4]
        layer(np.array([3, 4]), 2, False, kernel_generator=cube)
        layer(3, kernel_generator=custom)


GATHERS = {
    "convolution": lambda x, field: nn.Convolution(1, 1, 3, dimension=2)(x),
    "pooling": lambda x, field: nn.MaxPooling(2, 2, dimension=2)(x),
    "global pooling": lambda x, field: nn.GlobalPooling()(x),
    "union": lambda x, field: nn.Union()(x, field.with_features(field.F[:30]).splat()),
    "interpolation": lambda x, field: x.features_at_coordinates(field.C),
    "interpolate": lambda x, field: x.interpolate(field),
    "slice": lambda x, field: x.slice(field),
    "samples": lambda x, field: x.decomposed_features,
    "sample": lambda x, field: x.features_at(0),
    "sparse": lambda x, field: field.sparse(),
    "splat": lambda x, field: field.splat(),
}


@pytest.mark.parametrize("name", GATHERS)
def test_assigned_features_must_match_the_coordinates(name):
    field = nn.TensorField(torch.ones(30, 1), random_cells(2).float())
    x = field.sparse()
    x._F = field._F = torch.ones(31, 1)
    with pytest.raises(ValueError, match="31 rows of features do not match 30"):
        GATHERS[name](x, field)


def test_a_block_pools_the_whole_of_each_given_coarser_cell():
    x = nn.SparseTensor(torch.tensor([[1.0], [2.0], [4.0]]), torch.tensor([[0, 0], [0, 3], [0, 6]]))
    coarse = x.coordinate_manager.stride(x.coordinate_map_key, 4)
    assert nn.SumPooling(2, 2, dimension=1)(x, coarse).F.tolist() == [[3], [4]]


def test_integer_points_stay_integers():
    cells = torch.tensor([[0, 2**24 + 1], [0, 5], [0, 5]], dtype=torch.int32)
    x = nn.SparseTensor(torch.ones(3, 1), cells)
    for field in (nn.TensorField(torch.ones(3, 1), cells), x.slice(x)):
        torch.testing.assert_close(field.C, cells, rtol=0, atol=0)


def test_layers_of_one_channel_compile():
    layers = torch.nn.Sequential(
        nn.SELayer(4), nn.Linear(4, 1), nn.Sinusoidal(1, 1), nn.Convolution(1, 1, 1, dimension=2), nn.Linear(1, 2)
    )

    def run(features, cells):
        return layers(nn.SparseTensor(features, cells)).F

    features, cells = torch.randn(30, 4, requires_grad=True), random_cells(2)
    outs = [f(features, cells) for f in (run, torch.compile(run, fullgraph=True, dynamic=True, backend="aot_eager"))]
    torch.testing.assert_close(
        *([out, *torch.autograd.grad(out.square().sum(), [features, *layers.parameters()])] for out in outs)
    )


@pytest.mark.parametrize("width", [1, 2, 3])
@pytest.mark.parametrize("value", [torch.inf, torch.nan])
def test_groups_keep_what_is_not_finite_apart(width, value):
    layer, features = nn.Convolution(2 * width, 4, 3, dimension=2, groups=2), torch.ones(30, 2 * width)
    features[:, 0] = value
    out = layer(nn.SparseTensor(features.requires_grad_(), random_cells(2))).F
    out.backward(torch.tensor([value, 1, 1, 1]).expand(30, 4))
    assert not out[:, :2].isfinite().any()
    assert all(part.isfinite().all() for part in (out[:, 2:], features.grad[:, width:], layer.kernel.grad[..., 2:]))


def test_a_block_of_any_size_pools_but_does_not_convolve():
    x = nn.SparseTensor(torch.tensor([[1.0], [3.0]]), torch.tensor([[0, 0, 0, 0], [0, 127, 5, 99]]))
    pooled = nn.MaxPooling(128, 128, dimension=3)(x)
    assert pooled.F.tolist() == [[3]] and nn.Upsample(128, dimension=3)(pooled).F.tolist() == [[3], [3]]
    with pytest.raises(ValueError, match="the limit is"):
        nn.Convolution(1, 1, 128, 128, dimension=3)


def test_dense_fills_absent_cells_with_a_given_value():
    x = nn.SparseTensor(torch.tensor([[1.0]]), torch.tensor([[0, 1]]))
    assert x.dense((1, 1, 3), default_value=-torch.inf)[0].tolist() == [[[-torch.inf, 1, -torch.inf]]]


def test_spmm_takes_float_indices_and_a_column_of_values():
    rows, cols, matrix = torch.tensor([0.0, 0, 1]), torch.arange(3.0), torch.tensor([[1.0], [10.0], [100.0]])
    assert nn.functional.spmm(rows, cols, torch.tensor([[1.0], [2.0], [3.0]]), (2, 3), matrix).tolist() == [[21], [300]]
    with pytest.raises(ValueError, match="whole numbers"):
        nn.functional.spmm(rows + 0.5, cols, None, (2, 3), matrix)


def test_given_features_are_checked():
    x = nn.SparseTensor(torch.ones(30, 2), random_cells(2))
    for change in (lambda: x.with_features(x.F[1:]), lambda: nn.functional.glu(x, 0)):
        with pytest.raises(ValueError, match="rows of features do not match 30"):
            change()
    with pytest.raises(ValueError, match="rows, channels"):
        x + torch.ones(4, 30, 2)


def test_no_signature_marks_a_missing_argument_by_a_number():
    kinds = [kind for kind in map(vars(nn).get, nn.__all__) if isinstance(kind, type)]
    defaults = [(kind, *entry) for kind in kinds for entry in inspect.signature(kind.__init__).parameters.items()]
    assert [(kind, name) for kind, name, parameter in defaults if parameter.default == -1] == []
