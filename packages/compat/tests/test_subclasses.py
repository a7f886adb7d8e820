"""What subclasses and initialisers expect of MinkowskiEngine's layers."""

import pickle

import pytest
import torch

import MinkowskiEngine as ME
from MinkowskiEngine.MinkowskiConvolution import MinkowskiConvolutionBase
from MinkowskiEngine.MinkowskiFunctional import _wrap_tensor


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
