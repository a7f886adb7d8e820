"""What subclasses and initialisers expect of MinkowskiEngine's layers."""

import pickle
import subprocess
import sys

import pytest
import torch

import MinkowskiEngine as ME
from hypervox import nn
from MinkowskiEngine.MinkowskiConvolution import MinkowskiConvolutionBase
from MinkowskiEngine.MinkowskiFunctional import _wrap_tensor
from MinkowskiEngine.modules import resnet_block, senet_block


@pytest.fixture
def x():
    return ME.SparseTensor(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([[0, 0], [0, 1], [1, 0]]))


def test_layers_have_the_names_that_they_are_imported_by():
    exported = {name: getattr(ME, name) for name in ME.__all__}
    layers = {name: kind for name, kind in exported.items() if torch.nn.Module in getattr(kind, "__mro__", ())}
    assert len(layers) > 60 and [kind.__name__ for kind in layers.values()] == list(layers)
    assert pickle.loads(pickle.dumps(layers)) == layers
    assert repr(ME.MinkowskiConvolution(1, 1, 3, dimension=1)).startswith("MinkowskiConvolution(")


@pytest.mark.parametrize(
    ("kind", "arguments", "passed"),
    [
        (ME.MinkowskiConvolution, (2, 2, 3), ()),
        (ME.MinkowskiConvolutionTranspose, (2, 2, 3), (True,)),
        (ME.MinkowskiGenerativeConvolutionTranspose, (2, 2, 3), (True,)),
        (ME.MinkowskiChannelwiseConvolution, (2, 3), ()),
        (ME.MinkowskiInstanceNorm, (2,), ()),
    ],
)
def test_the_constructor_calls_an_overridden_initialiser(kind, arguments, passed):
    class Constant(kind):
        def reset_parameters(self, *given):
            assert given == passed
            for parameter in self.parameters():
                parameter.data.fill_(0.5)

    layer = Constant(*arguments) if kind is ME.MinkowskiInstanceNorm else Constant(*arguments, dimension=1)
    assert torch.nn.utils.parameters_to_vector(layer.parameters()).unique().tolist() == [0.5]


def test_a_subclass_of_the_base_initialises_itself():
    class Scaled(MinkowskiConvolutionBase):
        def __init__(self):
            super().__init__(1, 1, 3, dimension=1)
            self.scale = 2.0
            self.reset_parameters()

        def reset_parameters(self):
            self.kernel.data.fill_(self.scale)

    assert Scaled().kernel.flatten().tolist() == [2, 2, 2]


def test_layers_hold_their_functions(x):
    key, manager = x.coordinate_map_key, x.coordinate_manager
    pool, pooled, kept, joined = ME.MinkowskiGlobalSumPooling(), *(ME.CoordinateMapKey(2) for _ in range(3))
    sums = pool.pooling.apply(x.F, pool.pooling_mode, key, pooled, manager)
    assert sums.flatten().tolist() == [4, 8]
    for layer, expected in [
        (ME.MinkowskiBroadcastAddition(), [5, 7, 16]),
        (ME.MinkowskiBroadcastMultiplication(), [4, 12, 64]),
    ]:
        assert layer.broadcast.apply(x.F, sums, layer.operation_type, key, pooled, manager)[:, 0].tolist() == expected
    large = ME.MinkowskiPruning().pruning.apply(x.F, x.F[:, 0] > 2, key, kept, manager)
    assert ME.MinkowskiUnion().union.apply([key, kept], joined, manager, x.F, large)[:, 0].tolist() == [1, 6, 16]
    assert ME.MinkowskiInterpolation().interp.apply(x.F, torch.tensor([[0, 0.5]]), key, manager)[0].item() == 2
    normalised = ME.MinkowskiInstanceNorm(1).inst_norm.apply(x.F, key, None, manager)
    assert normalised[:, 0].tolist() == pytest.approx([-1, 1, 0])
    assert ME.MinkowskiChannelwiseConvolution(2, 3, dimension=2).kernel_shape == (9, 2)


def test_wrapping_features(x):
    for given in (x, ME.TensorField(x.F, x.C.float())):
        out = _wrap_tensor(given, -given.F)
        assert type(out) is type(given) and out.coordinate_key == given.coordinate_key and torch.equal(out.F, -x.F)


def test_importing_any_front_end_changes_nothing_in_the_engine():
    program = """
import sys
from hypervox import nn

def state():
    modules = [module for name, module in sys.modules.items() if name.startswith(("hypervox.nn", "hypervox.kernels"))]
    found = {(module.__name__, name): value for module in modules for name, value in vars(module).items()}
    kinds = {value for value in found.values() if isinstance(value, type) and value.__module__.startswith("hypervox")}
    return found | {kind: (kind.__name__, dict(vars(kind))) for kind in kinds}

before = state()
import MinkowskiEngine, spconv.pytorch, torchsparse
after = state()
assert [name for name in before if before[name] is not after[name] and before[name] != after[name]] == []
"""
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("name", ["float", "double", "detach"])
def test_conversions_work_in_place_on_every_result(name, x):
    field = ME.TensorField(x.F, x.C.float())
    dense = torch.ones(1, 1, 2)
    results = [x, x + x, ME.MinkowskiGlobalPooling()(field), field, x.slice(field), field.splat(), nn.ReLU()(x)]
    for result in [*results, ME.to_sparse(dense), ME.to_sparse_all(dense), ME.MinkowskiToSparseTensor()(dense)]:
        assert type(result) in (ME.SparseTensor, ME.TensorField) and getattr(result, name)() is result
    assert x.dtype == (torch.float64 if name == "double" else torch.float32)


def test_native_objects_count_as_their_counterparts():
    assert isinstance(nn.Convolution(1, 1, 1, dimension=1), (ME.MinkowskiConvolution, MinkowskiConvolutionBase))
    assert isinstance(nn.SparseTensor(torch.ones(1, 1), torch.zeros(1, 2)), ME.SparseTensor)
    assert isinstance(ME.MinkowskiReLU(), ME.MinkowskiModuleBase)
    assert not isinstance(nn.ConvolutionTranspose(1, 1, 1, dimension=1), ME.MinkowskiConvolution)
    assert not isinstance(ME.MinkowskiChannelwiseConvolution(1, 1, dimension=1), ME.MinkowskiDepthwiseConvolution)


def test_blocks_are_made_of_minkowski_layers():
    blocks = torch.nn.Sequential(resnet_block.Bottleneck(4, 1, dimension=1), senet_block.SEBasicBlock(4, 4, D=1))
    blocks = ME.MinkowskiSyncBatchNorm.convert_sync_batchnorm(blocks)
    assert not [
        layer for layer in blocks.modules() if type(layer).__name__ in nn.__all__ and "hypervox" in str(type(layer))
    ]


def test_minus_one_means_not_given():
    shape = ME.KernelGenerator(-1, region_type=ME.RegionType.CUSTOM, region_offsets=[[0], [2]], dimension=1)
    assert ME.MinkowskiConvolution(1, 1, -1, kernel_generator=shape, dimension=-1).kernel.shape == (2, 1, 1)
    with pytest.raises(ValueError, match="kernel_size must be given"):
        ME.MinkowskiMaxPooling(-1, dimension=1)
