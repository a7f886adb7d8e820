"""Whole networks on the Triton kernels: results, autocast, waits for the device, and tracing."""

import copy

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from hypervox import kernels

nn = pytest.importorskip("hypervox.nn")


class SmallUNet(torch.nn.Module):
    """Two coordinate sets, and maps of three kinds."""

    def __init__(self):
        super().__init__()
        self.stem, self.norm = nn.Convolution(3, 8, 3, dimension=2), nn.BatchNorm(8)
        self.down, self.block = nn.Convolution(8, 16, 2, 2, dimension=2), nn.BasicBlock(16, 16, dimension=2)
        self.up, self.head = (
            nn.ConvolutionTranspose(16, 8, 2, 2, dimension=2),
            nn.Convolution(16, 5, 1, bias=True, dimension=2),
        )

    def forward(self, features, cells):
        fine = self.norm(self.stem(nn.SparseTensor(features, cells)))
        return self.head(nn.cat(self.up(self.block(self.down(fine))), fine)).F


@pytest.fixture
def scene(random_cells):
    torch.manual_seed(0)
    cells = random_cells(220, 2, 16, distinct=False)
    return SmallUNet(), torch.randn(len(cells), 3), cells


def step(net, features, cells):
    out = net(features, cells)
    return out, *torch.autograd.grad(out.float().square().mean(), list(net.parameters()))


def moved(scene, device):
    return [copy.deepcopy(part).to(device) for part in scene]


def assert_near(found, expected, share):
    for ours, theirs in zip(found, expected, strict=True):
        assert (ours.cpu().double() - theirs).norm() <= share * theirs.norm()


@pytest.mark.usefixtures("guarded_memory")
def test_a_unet_matches_the_reference(device, scene):
    found = step(*moved(scene, device))
    net, features, cells = scene
    with kernels.use_backend("reference"):
        assert_near(found, step(net.double(), features.double(), cells), 1e-4)


def check_autocast(device, scene, dtype):
    net, features, cells = moved(scene, device)
    for layer in net.modules():  # So that training and evaluation compute the same thing.
        if isinstance(layer, torch.nn.BatchNorm1d):
            layer.running_mean = layer.running_var = None
            layer.track_running_stats = False
    with torch.autocast(device.type, dtype):
        out = net(features, cells)
        with torch.no_grad():
            evaluated = net.eval()(features, cells)
    gradients = torch.autograd.grad(out.float().square().mean(), list(net.parameters()))
    assert out.dtype == evaluated.dtype == dtype and torch.equal(out, evaluated)
    assert {gradient.dtype for gradient in gradients} == {torch.float32}
    with kernels.use_backend("reference"):
        expected = step(scene[0].double(), scene[1].double(), scene[2])
    assert_near([out], expected[:1], 8 * torch.finfo(dtype).eps)
    assert_near(gradients, expected[1:], 0.2)  # Rounding flips a few ReLUs.


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(device, scene, dtype):
    check_autocast(device, scene, dtype)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_on_the_cpu_back_end(scene, dtype):
    check_autocast(torch.device("cpu"), scene, dtype)


class Waits(TorchDispatchMode):
    """Counts the operators that would make the host wait on a GPU, looking inside those of hypervox too."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        data_dependent = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output} & set(operator.tags)
        if data_dependent:
            self.found.append(operator.name())
        if operator.namespace != "hypervox":
            return operator(*arguments, **options or {})
        with self:
            return operator._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments, **options or {})


def test_the_host_waits_once_per_set(device, scene):
    net, features, cells = moved(scene, device)
    with Waits() as inference, torch.no_grad():
        net.eval()(features, cells)
    with Waits() as training:
        step(net.train(), features, cells)
    assert len(inference.found) == len(training.found) == 2, (inference.found, training.found)


def test_operators_trace_as_one_graph(device, random_cells):
    def convolve(features, weight, cells):
        fine = kernels.cell_set(cells)
        coarse = kernels.stride(cells, (2,))[0]
        maps = (
            kernels.kernel_map(a, b, (0, 1), (sign,), True) for a, b, sign in ((fine, coarse, 1), (coarse, fine, -1))
        )
        return kernels.convolution(features, weight, *maps).square().sum()

    cells = random_cells(30, 1, 40).to(device)
    leaves = [torch.randn(shape, device=device, requires_grad=True) for shape in ((len(cells), 3), (2, 3, 4))]
    found = torch.compile(convolve, fullgraph=True, backend="aot_eager")(*leaves, cells)
    expected = convolve(*leaves, cells)
    torch.testing.assert_close(*((out, *torch.autograd.grad(out, leaves)) for out in (found, expected)))


@pytest.mark.parametrize("training", [False, True])
def test_traced_maps_have_the_real_shapes(device, random_cells, training):
    cells = kernels.cell_set(random_cells(30, 1, 40).to(device))
    arguments = (*cells, *cells, [0, 1], [1], training, "triton")
    torch.library.opcheck(
        torch.ops.hypervox.kernel_map.default, arguments, test_utils=("test_schema", "test_faketensor")
    )
