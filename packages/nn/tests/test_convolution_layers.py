"""Convolution layers against dense ones."""

import random

import pytest
import torch
from torch.nn import functional as dense

from hypervox import nn
from packages.nn.tests import oracle
from packages.nn.tests.oracle import assert_same_function, cell_set, grid, random_sparse, read, shifted


def draw(seed, dimension):
    torch.manual_seed(seed)
    pick = random.Random(f"{seed} {dimension}").choice
    options = {
        name: [pick(values) for _ in range(dimension)]
        for name, values in (("kernel_size", [1, 2, 3, 4]), ("stride", [1, 1, 2, 3]), ("dilation", [1, 1, 2]))
    }
    groups = pick([1, 1, 2, 3])
    return groups * pick([1, 2]), groups * pick([1, 2]), pick([1, 2]), options | {"groups": groups}


def dense_layer(layer, array):
    """torch's convolution at stride 1, padded so that cell `u` of the result is the layer's value at `u`."""
    shape, dimension, groups = layer.kernel_generator, layer.dimension, layer.groups
    sizes, dilation = shape.kernel_size, shape.kernel_dilation
    weight = layer.kernel.reshape(*sizes[::-1], *layer.kernel.shape[-2:]).permute(*range(dimension + 1, -1, -1))
    before = [size // 2 * d if size % 2 else 0 for size, d in zip(sizes, dilation, strict=True)]
    after = [(size - 1) * d - b for size, d, b in zip(sizes, dilation, before, strict=True)]
    padding = [side for pair in zip(before[::-1], after[::-1], strict=True) for side in pair]
    if not layer.is_transpose:
        convolve = getattr(dense, f"conv{dimension}d")
        return convolve(dense.pad(array, padding), weight, layer.bias[0], dilation=dilation, groups=groups)
    weight = weight.unflatten(0, (groups, -1)).transpose(1, 2).flatten(0, 1)
    weight = weight.clone(memory_format=torch.contiguous_format)
    out = getattr(dense, f"conv_transpose{dimension}d")(array, weight, layer.bias[0], dilation=dilation, groups=groups)
    return dense.pad(out, [-side for side in padding])


def reached(x, layer, step, sign):
    shape = layer.kernel_generator
    offsets = dense.pad(torch.tensor(oracle.cube(shape.kernel_size, shape.kernel_dilation)), (1, 0))
    return (x.C[:, None] + sign * step * offsets).flatten(0, 1)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_convolution(dimension, seed):
    inputs, outputs, step, options = draw(seed, dimension)
    expand = seed % 4 == 3
    layer = nn.Convolution(inputs, outputs, bias=True, expand_coordinates=expand, dimension=dimension, **options)
    x = random_sparse(dimension, inputs, step=step)
    out = layer.double()(x)
    assert out.tensor_stride == [step * stride for stride in options["stride"]]
    if expand:
        cells = reached(x, layer, step, -1)
        assert cell_set(out.C) == cell_set(cells[(cells[:, 1:] % torch.tensor(out.tensor_stride) == 0).all(1)])
    else:
        assert cell_set(out.C) == oracle.strided(x, options["stride"])
    assert_same_function(out.F, read(dense_layer(layer, grid(x, step)), out.C, step), x.F, *layer.parameters())


@pytest.mark.parametrize("seed", range(8, 14))
@pytest.mark.parametrize("kind", [nn.ConvolutionTranspose, nn.GenerativeConvolutionTranspose])
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_transposed(dimension, kind, seed):
    inputs, outputs, step, options = draw(seed, dimension)
    layer, fine = kind(inputs, outputs, bias=True, dimension=dimension, **options), random_sparse(dimension, step=step)
    coarse = nn.SumPooling(1, options["stride"], dimension=dimension)(fine)
    x = coarse.with_features(torch.randn(len(coarse), inputs, dtype=torch.float64, requires_grad=True))
    out = layer.double()(x)
    assert out.tensor_stride == fine.tensor_stride
    if kind is nn.ConvolutionTranspose:
        assert out.coordinate_map_key == fine.coordinate_map_key
    else:
        assert cell_set(out.C) == cell_set(reached(x, layer, step, 1))
    assert_same_function(out.F, read(dense_layer(layer, grid(x, step)), out.C, step), x.F, *layer.parameters())


CUBE, CROSS = nn.RegionType.HYPER_CUBE, nn.RegionType.HYPER_CROSS
CUSTOM = [(0, 0, 0, 1), (2, -1, 0, 0), (0, 0, 0, 1), (-1, -1, 1, 0)]
SHAPES = {
    "cube": ({"kernel_size": [3, 2, 1, 3]}, oracle.cube([3, 2, 1, 3])),
    "cross": (
        {"kernel_size": [3, 1, 1, 5], "region_type": CROSS},
        [(0, 0, 0, 0), (1, 0, 0, 0), (-1, 0, 0, 0), *((0, 0, 0, t) for t in (1, 2, -2, -1))],
    ),
    "hybrid": (
        {"kernel_size": [3, 1, 1, 3], "region_type": nn.RegionType.HYBRID, "axis_types": [CUBE] * 3 + [CROSS]},
        [(0, 0, 0, 0), (-1, 0, 0, 0), (1, 0, 0, 0), (0, 0, 0, -1), (0, 0, 0, 1)],
    ),
    "custom": ({"kernel_size": 2, "region_type": nn.RegionType.CUSTOM, "region_offsets": CUSTOM}, CUSTOM),
    "one offset": ({"region_type": nn.RegionType.CUSTOM, "region_offsets": CUSTOM[:1]}, CUSTOM[:1]),
}


@pytest.mark.parametrize("stride", [1, 2])
@pytest.mark.parametrize("name", SHAPES)
def test_every_shape_in_every_layer_in_four_dimensions(name, stride):
    options, offsets = SHAPES[name]
    shape, x = nn.KernelGenerator(stride=stride, dimension=4, **options), random_sparse(4, rows=150, step=2)
    down, up = (kind(2, 2, kernel_generator=shape).double() for kind in (nn.Convolution, nn.ConvolutionTranspose))
    channelwise = nn.ChannelwiseConvolution(2, kernel_generator=shape).double()
    coarse = down(x)
    for layer, source, sign, weigh in (
        (down, x, 1, lambda rows, k: rows @ down.kernel.reshape(-1, 2, 2)[k]),
        (up, coarse, -1, lambda rows, k: rows @ up.kernel.reshape(-1, 2, 2)[k]),
        (channelwise, x, 1, lambda rows, k: rows * channelwise.kernel[k]),
        (nn.SumPooling(kernel_generator=shape), x, 1, lambda rows, k: rows),
        (nn.PoolingTranspose(kernel_generator=shape), coarse, -1, lambda rows, k: rows),
    ):
        out, array = layer(source), grid(source, 2)
        rows = [read(shifted(array, [sign * move for move in offset]), out.C, 2) for offset in offsets]
        assert_same_function(out.F, sum(map(weigh, rows, range(len(rows)))), x.F, *layer.parameters())


@pytest.mark.parametrize(("channels", "groups"), [(48, 48), (80, 2), (70, 14)])
def test_groups_in_several_bundles(channels, groups):
    layer = nn.Convolution(channels, 2 * channels, 3, bias=True, dimension=1, groups=groups).double()
    x = random_sparse(1, channels)
    assert_same_function(layer(x).F, read(dense_layer(layer, grid(x)), x.C), x.F, *layer.parameters())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("dimension", [1, 2, 3])
def test_channelwise(dimension, seed):
    _, _, step, options = draw(seed, dimension)
    del options["groups"]
    layer = nn.ChannelwiseConvolution(3, bias=True, dimension=dimension, **options).double()
    x = random_sparse(dimension, 3, step=step)
    out, array = layer(x), grid(x, step)
    offsets = oracle.cube(options["kernel_size"], options["dilation"])
    terms = [read(shifted(array, offset), out.C, step) * layer.kernel[k] for k, offset in enumerate(offsets)]
    assert cell_set(out.C) == oracle.strided(x, options["stride"])
    assert_same_function(out.F, sum(terms) + layer.bias, x.F, *layer.parameters())


@pytest.mark.parametrize("groups", [1, 2])
@pytest.mark.parametrize("same_set", [True, False])
def test_fused_residual_and_relu(same_set, groups):
    layer, x = nn.Convolution(2, 2, 3, bias=True, dimension=2, groups=groups).double(), random_sparse(2)
    other = x * 2 if same_set else random_sparse(2, coordinate_manager=x.coordinate_manager)
    arguments = x, layer.kernel, layer.kernel_generator, layer.bias
    fused = nn.functional.convolution(*arguments, groups=groups, residual=other, relu=True)
    assert_same_function(fused.F, (layer(x) + other).F.relu(), x.F, layer.kernel)


def test_expanding_leaves_a_shared_kernel_generator_alone():
    shape = nn.KernelGenerator(3, dimension=1)
    plain, growing = (nn.Convolution(1, 1, kernel_generator=shape, expand_coordinates=e) for e in (False, True))
    x = oracle.sparse({(0, 0): 1})
    assert (len(plain(x)), len(growing(x))) == (1, 3)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: nn.Convolution(1, 1, 3), ValueError, "dimension must be given"),
        (lambda x: nn.Convolution(1, 1, dimension=1), ValueError, "kernel_size must be"),
        (lambda x: nn.Convolution(1, 1, [3, 3], dimension=1), ValueError, "one per axis"),
        (lambda x: nn.Convolution(3, 4, 3, dimension=1, groups=2), ValueError, "do not divide"),
        (lambda x: nn.Convolution(1, 1, 3, dimension=2)(x), ValueError, "has dimension 2, but its input has 1"),
        (lambda x: nn.Convolution(2, 1, 3, dimension=1)(x), ValueError, "have 1 channels, but the kernel takes 2"),
        (lambda x: nn.Convolution(2, 2, 3, dimension=1, groups=2)(x), ValueError, "the kernel takes 2"),
        (lambda x: nn.ChannelwiseConvolution(2, 3, dimension=1)(x), ValueError, "the kernel takes 2"),
        (lambda x: nn.Convolution(1, 1, 3, dimension=1)(x.F), TypeError, "takes a SparseTensor, not Tensor"),
        (lambda x: nn.Convolution(1, 1, 3, dimension=1).double()(x), TypeError, "float64"),
        (lambda x: nn.ConvolutionTranspose(1, 1, 2, 2, dimension=1)(x), ValueError, "cannot be upsampled"),
        (lambda x: nn.Convolution(1, 1, 3, dimension=1)(x, oracle.sparse({(0, 0, 0): 1})), ValueError, "dimensions"),
        (lambda x: nn.Convolution(1, 1, 2, 2, dimension=1)(nn.GlobalPooling()(x)), ValueError, "global pooling"),
        (lambda x: nn.KernelGenerator(3, region_type=2, dimension=1), ValueError, "needs region_offsets"),
    ],
)
def test_mistakes_are_named(call, error, message):
    with pytest.raises(error, match=message):
        call(oracle.sparse({(0, 0): 1}))
