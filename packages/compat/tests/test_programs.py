"""The habits of programs written for MinkowskiEngine."""

import importlib
import pickle
import pkgutil
import subprocess
import sys

import pytest
import torch

import MinkowskiEngine as ME
from MinkowskiEngine.MinkowskiCommon import get_minkowski_function
from MinkowskiEngine.MinkowskiSparseTensor import _get_coordinate_map_key
from MinkowskiEngine.modules.resnet_block import BasicBlock
from MinkowskiEngine.utils.coords import get_coords_map
from MinkowskiEngine.utils.gradcheck import gradcheck

SUBMODULES = [found.name for found in pkgutil.iter_modules(ME.__path__) if found.name.startswith("Minkowski")]


@pytest.fixture
def x():
    torch.manual_seed(0)
    cells = ME.utils.batched_coordinates([torch.randint(-4, 4, (20, 2)).unique(dim=0) for _ in range(2)])
    return ME.SparseTensor(torch.randn(len(cells), 2, dtype=torch.float64), cells, requires_grad=True)


@pytest.mark.parametrize("name", SUBMODULES)
def test_a_bare_name_is_the_submodule(name):
    before = getattr(ME, name)
    assert importlib.import_module(name) is importlib.import_module(f"MinkowskiEngine.{name}")
    assert getattr(ME, name) is before


def test_import_is_silent_in_any_order_and_claims_no_common_name(tmp_path):
    program = (
        "import importlib.util as u, MinkowskiConvolution as m; m.MinkowskiConvolution; assert not u.find_spec('utils')"
    )
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def test_selecting_modules_by_class():
    net = torch.nn.Sequential(
        BasicBlock(2, 2, dimension=2),
        ME.MinkowskiConvolutionTranspose(2, 2, 3, dimension=2),
        ME.MinkowskiGenerativeConvolutionTranspose(2, 2, 3, dimension=2),
        ME.MinkowskiSyncBatchNorm(2),
    )
    kinds = ME.MinkowskiConvolution, ME.MinkowskiConvolutionTranspose, ME.MinkowskiBatchNorm
    assert [sum(isinstance(module, kind) for module in net.modules()) for kind in kinds] == [2, 1, 3]


def test_a_block_that_adds_in_place(x):
    class Block(BasicBlock):
        def forward(self, x):
            out = self.norm2(self.conv2(self.relu(self.norm1(self.conv1(x)))))
            out += x
            return self.relu(out)

    block = Block(2, 2, dimension=2).double()
    outs = [forward(block, x).F for forward in (Block.forward, BasicBlock.forward)]
    torch.testing.assert_close(*([out, *torch.autograd.grad(out.square().sum(), x.F)] for out in outs))


@pytest.mark.parametrize("kind", [ME.MinkowskiConvolution, ME.MinkowskiGenerativeConvolutionTranspose])
def test_a_layer_that_calls_its_own_function(x, kind):
    class Doubled(kind):
        def forward(self, x, coordinates=None):
            shape, manager = self.kernel_generator, x._manager
            key = _get_coordinate_map_key(x, coordinates, shape.expand_coordinates)
            out = self.conv.apply(
                x._F, 2 * self.kernel, shape, self.convolution_mode, x.coordinate_map_key, key, manager
            )
            return ME.SparseTensor(out, coordinate_map_key=key, coordinate_manager=manager)

    layer = Doubled(2, 3, 3, dimension=2).double()
    found, plain = layer(x), kind.forward(layer, x)
    assert torch.equal(found._C, plain._C) and torch.equal(found.F, 2 * plain.F)
    layer.conv = own = torch.nn.Identity()
    assert layer.conv is own


def keyed(x):
    """Each function's name, arguments and equal layer, with `key` for the output's."""
    manager, own, key, mode = x._manager, x.coordinate_map_key, ME.CoordinateMapKey(3), ME.PoolingMode
    shape, mask = ME.KernelGenerator(3, 2, dimension=2), x.C[:, 1] > 0
    coarse, kept = ME.MinkowskiSumPooling(2, 2, dimension=2)(x), ME.MinkowskiPruning()(x, mask)
    up, theirs = ME.MinkowskiConvolutionTranspose(2, 2, 3, 2, dimension=2).double(), coarse.coordinate_map_key
    return key, {
        "ConvolutionTranspose": (
            (coarse.F, up.kernel, shape, ME.ConvolutionMode.DEFAULT, theirs, key, manager),
            up(coarse),
        ),
        "LocalPooling": (
            (x.F, mode.LOCAL_MAX_POOLING, shape, own, key, manager),
            ME.MinkowskiMaxPooling(3, 2, dimension=2)(x),
        ),
        "LocalPoolingTranspose": (
            (coarse.F, mode.LOCAL_AVG_POOLING, shape, theirs, key, manager),
            ME.MinkowskiPoolingTranspose(3, 2, dimension=2)(coarse),
        ),
        "GlobalPooling": ((x.F, mode.GLOBAL_SUM_POOLING_KERNEL, own, key, manager), ME.MinkowskiGlobalSumPooling()(x)),
        "Pruning": ((x.F, mask, own, key, manager), kept),
        "Union": (([kept.coordinate_map_key, own], key, manager, kept.F, x.F), kept + x),
    }


@pytest.mark.parametrize(
    "name", ["ConvolutionTranspose", "LocalPooling", "LocalPoolingTranspose", "GlobalPooling", "Pruning", "Union"]
)
def test_functions_fill_in_the_key(x, name):
    key, cases = keyed(x)
    function, (arguments, expected) = getattr(ME, f"Minkowski{name}Function"), cases[name]
    assert torch.equal(function.apply(*arguments), expected.F)
    assert torch.equal(x._manager.get_coordinates(key), expected.C)
    leaves = [a.detach().requires_grad_() if torch.is_tensor(a) and a.requires_grad else a for a in arguments]
    assert gradcheck(function(), tuple(leaves))


def test_functions_of_samples(x):
    manager, key, glob = x._manager, x.coordinate_map_key, ME.CoordinateMapKey(3)
    normal = ME.MinkowskiInstanceNormFunction.apply(x.F, key, glob, manager)
    assert torch.equal(normal, ME.MinkowskiInstanceNorm(2).double()(x).F) and glob == manager.origin()
    rows = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).double()
    for mode, operation in zip(ME.BroadcastMode, (torch.add, torch.mul), strict=True):
        out = ME.MinkowskiBroadcastFunction.apply(x.F, rows, mode, key, glob, manager)
        assert torch.equal(out, operation(x.F, rows[x.C[:, 0]]))
    field = ME.TensorField(x.F, x.C.float(), coordinate_manager=manager)
    arguments = x.F, ME.PoolingMode.GLOBAL_MAX_POOLING_DEFAULT, field.coordinate_field_map_key, glob, manager
    assert torch.equal(ME.MinkowskiGlobalPoolingFunction.apply(*arguments), ME.MinkowskiGlobalMaxPooling()(x).F)


def test_direct_max_pooling():
    maps = torch.tensor([2, 0, 1]), torch.tensor([0, 0, 2])
    out = ME.MinkowskiDirectMaxPoolingFunction.apply(*maps, torch.tensor([[-1.0], [-2.0], [-3.0]]), 3)
    assert out.tolist() == [[-1], [0], [-2]]


def test_finding_generated_cells_in_a_target(x):
    manager = x.coordinate_manager
    target, _ = manager.insert_and_map(x.C[:3], string_id="target")
    out = ME.MinkowskiSumPooling(2, 2, dimension=2)(x)
    pairs = manager.kernel_map(out.coordinate_map_key, manager.stride(target, 2), kernel_size=1, region_type=1)
    steps = torch.tensor([1, 2, 2])
    assert out.C[pairs[0][0]].unique(dim=0).tolist() == (x.C[:3] // steps * steps).unique(dim=0).tolist()


def test_kernel_helpers(x):
    axes = [ME.RegionType(0), ME.RegionType(1)]
    kind, offsets, volume = ME.convert_region_type(ME.RegionType.HYBRID, 1, 3, 1, 1, None, axes, 2)
    assert (kind, volume) == (ME.RegionType(2), 5) and offsets.tolist() == [[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]]
    assert ME.get_kernel_volume(ME.RegionType.HYPER_CROSS, [3, 5], None, None, 2) == 7
    assert len(x._manager.kernel_map(1, 1, region_type=kind, region_offset=offsets)) == 5
    region = pickle.loads(pickle.dumps(ME.KernelRegion(3, 1, 1, kind, None, 2)))
    assert (region.kernel_size, region.D) == ([3, 3], 2)


def test_names_from_forks(x):
    depthwise = ME.MinkowskiDepthwiseConvolution(2, kernel_size=3, bias=True, dimension=2).double()
    channelwise = ME.MinkowskiChannelwiseConvolution(2, 3, bias=True, dimension=2).double()
    channelwise.load_state_dict(depthwise.state_dict())
    assert torch.equal(depthwise(x).F, channelwise(x).F)


def test_functional_forms_and_losses(x):
    target = (x.F[:, 0] > 0).long()
    assert torch.equal(ME.MinkowskiFunctional.leaky_relu(x, 0.5).F, torch.maximum(x.F, x.F / 2))
    assert ME.MinkowskiFunctional.cross_entropy(x, target) == torch.nn.functional.cross_entropy(x.F, target)
    adaptive = ME.MinkowskiAdaptiveLogSoftmaxWithLoss(2, 3, [1], div_value=1.0).double()
    torch.testing.assert_close(adaptive(x, target).loss, ME.MinkowskiFunctional.nll_loss(adaptive(x), target))


def test_diagnostics(capsys):
    ME.print_diagnostics()
    assert torch.__version__ in capsys.readouterr().out and ME.is_cuda_available() == torch.cuda.is_available()


def test_a_pruned_set_is_found_by_its_name(x):
    kept = ME.MinkowskiPruning()(x, x.F[:, 0] > 0)
    assert torch.equal(x.coordinate_manager.get_coordinates(ME.CoordinateMapKey([1, 1], "pruned")), kept.C)


def test_the_map_to_a_coarser_tensor(x):
    coarse = ME.MinkowskiSumPooling(2, 2, dimension=2)(x)
    rows, parents = get_coords_map(x, coarse)
    assert rows.tolist() == list(range(len(x)))
    assert torch.equal(coarse.C[parents], x.C - x.C % 2 * torch.tensor([0, 1, 1]).int())
    with pytest.raises(ValueError, match="is finer than"):
        get_coords_map(coarse, x)


def test_asking_for_a_compiled_kernel_names_the_way_out(x):
    with pytest.raises(ValueError, match="no compiled function ConvolutionForward: call `apply`"):
        get_minkowski_function("ConvolutionForward", x.F)
