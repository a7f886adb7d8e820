"""What users do on a GPU besides an eager U-Net. Each result is held to the CPU's, or to the eager one.

Most need a real GPU. `--workflows-on-cpu` tries the tests themselves without one.
"""

import copy

import pytest
import torch

from hypervox import nn
from tests import kit


@pytest.fixture(autouse=True)
def gpu(request):
    """The device, which may be the imitated one."""
    torch.manual_seed(0)
    if request.config.getoption("--workflows-on-cpu"):
        return "cpu"
    if not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    return "cuda"


@pytest.fixture
def device(request, gpu):
    if hasattr(request.config, "card"):
        pytest.skip("needs a real GPU")
    return gpu


class OnRawInputs(torch.nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, features, coordinates):
        return self.net(nn.SparseTensor(features, coordinates)).F


def small_unet(device):
    layers = torch.nn.Sequential(
        nn.Convolution(4, 16, 2, 2, dimension=3),
        nn.BatchNorm(16),
        nn.ReLU(),
        nn.BasicBlock(16, 16, dimension=3),
        nn.ConvolutionTranspose(16, 8, 2, 2, dimension=3),
    )
    return OnRawInputs(layers).to(device)


def scan(rows, device, seed=0):
    return tuple(part.to(device) for part in kit.scan(rows, 4, (32, 32, 16), seed=seed))


def gradients(net, *inputs):
    net.zero_grad()
    net(*inputs).square().sum().backward()
    return torch.cat([parameter.grad.flatten() for parameter in net.parameters()])


LAYERS = {
    "grouped": lambda: nn.Convolution(8, 8, 3, groups=2, dimension=3),
    "depthwise": lambda: nn.ChannelwiseConvolution(8, 3, dimension=3),
    "generative": lambda: nn.GenerativeConvolutionTranspose(8, 8, 2, 1, dimension=3),
    "max_pooling": lambda: nn.MaxPooling(2, 2, dimension=3),
    "global_pooling": nn.GlobalAvgPooling,
    "instance_norm": lambda: nn.InstanceNorm(8),
    "group_norm": lambda: nn.GroupNorm(2, 8),
}


@pytest.mark.parametrize("name", LAYERS)
def test_other_layers(gpu, name):
    features, coordinates = kit.scan(30, 8, (4, 4, 4))
    net = OnRawInputs(LAYERS[name]())
    found = copy.deepcopy(net).to(gpu)(features.to(gpu), coordinates.to(gpu))
    assert kit.relative_error(found.cpu(), net(features, coordinates)) < 1e-5


def test_the_transformer(device):
    net = OnRawInputs(nn.models.PointTransformerV3Small(4, 20)).eval()
    with torch.no_grad():
        found = copy.deepcopy(net).to(device)(*scan(3000, device))
        assert kit.relative_error(found.cpu(), net(*scan(3000, "cpu"))) < 1e-3


def test_compiling(device):
    net = small_unet(device)
    compiled = torch.compile(net, fullgraph=True, dynamic=True)
    for rows in (500, 4000):
        inputs = scan(rows, device)
        assert kit.relative_error(gradients(compiled, *inputs), gradients(net, *inputs)) < 1e-3


def test_exporting(device, tmp_path):
    net = small_unet(device).eval()
    inputs = scan(4000, device)
    rows = {0: torch.export.Dim("rows")}
    with torch.no_grad():
        program = torch.export.export(nn.fuse(net), scan(500, device), dynamic_shapes=(rows, rows))
        path = torch._inductor.aoti_compile_and_package(program, package_path=str(tmp_path / "net.pt2"))
        for exported in (program.module(), torch._inductor.aoti_load_package(path)):
            assert kit.relative_error(exported(*inputs), net(*inputs)) < 1e-4


def test_onnx_from_a_model_on_the_device(device, tmp_path):
    pytest.importorskip("onnxscript")
    net = small_unet(device).eval()
    nn.to_onnx(net, scan(500, device), tmp_path / "net.onnx")
    (found,) = kit.run_onnx(tmp_path / "net.onnx", *scan(4000, "cpu"))
    assert kit.relative_error(found, net(*scan(4000, device)).cpu()) < 1e-4


@torch.no_grad()
def test_a_cuda_graph_of_a_pass_over_known_voxels(device):
    if device == "cpu":
        pytest.skip("needs a real GPU")
    net = nn.fuse(small_unet(device).net)
    x = nn.SparseTensor(*scan(4000, device))
    kept = net(x)  # It compiles the kernels, and builds the kernel maps.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        out = net(x)
    x.F.neg_()
    graph.replay()
    assert torch.equal(out.F, net(x).F) and not torch.equal(out.F, kept.F)


@torch.no_grad()
def test_a_huge_scene_equals_its_parts(device):
    net = nn.fuse(small_unet(device))
    features, coordinates = scan(20000, device)
    copies = 900 if device == "cuda" else 4
    shifts = torch.tensor([[0, 64 * (n % 30), 64 * (n // 30), 0] for n in range(copies)], device=device).int()
    whole = net(features.repeat(copies, 1), (shifts[:, None] + coordinates).flatten(0, 1))
    assert kit.relative_error(whole[-len(features) :], net(features, coordinates)) < 1e-5


def test_distributed_training_in_one_process(device, tmp_path):
    net = small_unet(device)
    inputs = scan(4000, device)
    backend = "nccl" if device == "cuda" else "gloo"
    torch.distributed.init_process_group(backend, (tmp_path / "store").as_uri(), rank=0, world_size=1)
    try:
        synchronised = nn.SyncBatchNorm.convert_sync_batchnorm(copy.deepcopy(net))
        found = gradients(torch.nn.parallel.DistributedDataParallel(synchronised), *inputs)
    finally:
        torch.distributed.destroy_process_group()
    assert kit.relative_error(found, gradients(net, *inputs)) < 1e-3


def test_the_command(device, tmp_path):
    for library in ("laspy", "lazrs", "matplotlib", "pyproj", "tqdm"):
        pytest.importorskip(library)
    from hypervox import io
    from hypervox.cli import main

    def labels(name, *options):
        paths = [str(tmp_path / "model.pt"), str(tmp_path / "synthetic-test.laz")]
        assert main(["predict", *paths, f"--out={tmp_path / name}.laz", "--quiet", *options]) == 0
        return io.read_points(tmp_path / f"{name}.laz").fields["classification"]

    assert main(["doctor"]) == 0
    assert main(["demo", f"--out={tmp_path}", "--steps=30", f"--device={device}", "--quiet"]) == 0
    expected = labels("cpu", "--device=cpu")
    assert len(set(expected)) > 1
    assert (labels("float32", f"--device={device}") == expected).mean() > 0.999
    assert (labels("int8", f"--device={device}", "--precision=int8") == expected).mean() > 0.98
