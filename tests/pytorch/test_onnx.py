"""What an ONNX file owes beyond the usual scan: its checks, its long sums, and the specification's corner cases.

An export takes seconds, so each module here returns many results.
"""

import pytest
import torch

import spconv.pytorch as sp
import torchsparse
from hypervox import kernels, nn
from hypervox.nn import topology
from tests import kit

onnx = pytest.importorskip("onnx")


class Function(torch.nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function = function
        self.layers = torch.nn.ModuleList(layers)

    def forward(self, features, cells):
        return self.function(features, cells, *self.layers)


@pytest.fixture
def path(tmp_path):
    torch.manual_seed(0)
    return tmp_path / "model.onnx"


def test_sums_of_many_rows_lose_no_digits(path):
    def sums(features, cells):
        x = nn.SparseTensor(features, cells)
        pooled = [nn.functional.global_pool(x, how).F for how in ("sum", "mean")]
        deviation = kernels.group_reduce(features, cells[:, 0], "std", 1)
        torchs = [features.sum(0), features.mean(0), features.var(0), features.norm(dim=0), features.cumsum(0)[-1]]
        return [*pooled, deviation, nn.functional.instance_norm(x).F[:2], *torchs]

    cells = torch.nn.functional.pad(torch.arange(200_000)[:, None], (1, 0)).int()
    features = torch.tensor([[0.1, 0.7], [0.3, 0.1]]).repeat(200_000 // 2, 1)
    nn.to_onnx(Function(sums), (features[:10], cells[:10]), path)
    exact = features.double()
    mean, variance = exact.mean(0), exact.var(0)
    expected = [exact.sum(0)[None], mean[None], variance.sqrt()[None], (exact[:2] - mean) / variance.sqrt()]
    expected += [exact.sum(0), mean, variance, exact.norm(dim=0), exact.sum(0)]
    found = [result.double() for result in kit.run_onnx(path, features, cells)]
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=0)


def merges(features, cells):
    columns, owners, counts = cells[:, :3].unique(dim=0, return_inverse=True, return_counts=True)
    heights, places = cells[:, 2:].unique(return_inverse=True)
    start = features.new_ones(columns.shape[0], 3)
    index = owners[:, None].expand(-1, 3)
    scattered = [
        start.scatter_reduce(0, index, features, how, include_self=include_self)
        for how in ("sum", "mean", "prod", "amin", "amax")
        for include_self in (False, True)
    ]
    added = [start.index_add(0, owners, features), start.index_put((owners,), features, accumulate=True)]
    floored = counts.scatter_reduce(0, owners, -cells[:, 3].long(), "mean")
    return [columns, owners, counts, heights, places, *scattered, *added, floored, features[:, 0].argsort()]


def test_torchs_own_merging_of_rows(path):
    nn.to_onnx(Function(merges), kit.scan(20), path)
    for rows in (0, 1, 700):
        inputs = kit.scan(rows, low=-3)
        torch.testing.assert_close(kit.run_onnx(path, *inputs), merges(*inputs))
    assert "ScatterND" not in {node.op_type for node in onnx.load(path).graph.node}  # It races on repeated indices.


def test_torchsparse_functions(path):
    def functions(features, cells, norm):
        x = torchsparse.SparseTensor(features, cells)
        functional = torchsparse.nn.functional
        hashes = functional.sphash(cells)
        voxel_hashes = functional.sphash(cells // 2).unique()
        voxels = functional.sphashquery(functional.sphash(cells // 2), voxel_hashes)
        means = functional.spvoxelize(features, voxels, functional.spcount(voxels, voxel_hashes.shape[0]))
        return [functional.global_avg_pool(x), functional.global_max_pool(x), norm(x).F, hashes, means]

    model = Function(functions, torchsparse.nn.GroupNorm(2, 4)).requires_grad_(False)
    nn.to_onnx(model, kit.scan(20, 4), path)
    for rows in (0, 1, 300):
        inputs = kit.scan(rows, 4, samples=3, low=-3)
        torch.testing.assert_close(kit.run_onnx(path, *inputs), model(*inputs))


def test_the_file_keeps_to_the_specification_on_tiny_scans(path):
    def network(features, cells, down, up):
        x = nn.SparseTensor(features, cells)
        return [up(down(x)).F, features[:, 0].sort().values, (features > 0).any(), (features > 0).all()]

    layers = nn.Convolution(3, 5, 2, 2, dimension=3), nn.ConvolutionTranspose(5, 2, 2, 2, dimension=3)
    model = Function(network, *layers).requires_grad_(False)
    nn.to_onnx(model, kit.scan(20), path)
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path)
    counts = [node.input[1] for node in graph.graph.node if node.op_type == "TopK"]
    graph.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, counts))
    onnx.save(graph, path)
    for rows in (0, 1):
        found = kit.run_onnx(path, *kit.scan(rows))
        torch.testing.assert_close(found[:4], model(*kit.scan(rows)))
        assert min(found[4:]) > 0


def distinct_cells(features, cells):
    return topology.Cells(cells).coordinates


def many_rows(features, cells):
    return features if features.shape[0] > 10 else -features


def one_row(features, cells):
    return -features if features.shape[0] == 1 else features


def even_rows(features, cells):
    return -features if features.shape[0] % 2 else features


def some_cells(features, cells):
    kept, _ = topology.Cells.distinct(cells)[0].select(cells[:, 0] == 0)
    coarse = topology.plan(kept, topology.Geometry([(0, 0, 0)], stride=2)).target
    return features if coarse.rows > 0 else -features


def few_samples(features, cells):
    with torch.autocast("cpu", enabled=False):  # Torch traces such a block into a graph of its own.
        return kernels.group_reduce(features, cells[:, 0], "sum", 2)


def checked_value(features, cells):
    torch._check(cells[:, 0].max().item() < 2)
    return features


@pytest.mark.parametrize(
    ("function", "breach", "message"),
    [
        (distinct_cells, kit.scan(20, repeats=1), "not as the trace assumed"),
        (many_rows, kit.scan(10), r"assumed features.shape\[0\] >"),
        (one_row, kit.scan(1), r"assumed Ne\(features.shape\[0\], 1\)"),
        (even_rows, kit.scan(21), "assumed Eq.*Mod"),
        (some_cells, (torch.ones(1, 3), torch.ones(1, 4, dtype=torch.int32)), "not as the trace assumed"),
        (few_samples, kit.scan(20, samples=3), "check|out of data bounds"),
        (checked_value, kit.scan(20, samples=3), "not as the trace assumed"),
    ],
    ids=lambda value: getattr(value, "__name__", "-"),
)
def test_what_the_trace_assumed_is_checked(function, breach, message, path):
    nn.to_onnx(Function(function), kit.scan(20), path)
    torch.testing.assert_close(kit.run_onnx(path, *kit.scan(50))[0], function(*kit.scan(50)))
    with pytest.raises(Exception, match=message):
        kit.run_onnx(path, *breach)


def test_declared_ranges_and_relations_are_checked(path):
    rows = torch.export.Dim("rows", max=30)
    inputs = kit.scan(40)
    model = Function(lambda features, cells: features.sum(0) + cells.sum())
    nn.to_onnx(model, (inputs[0][:5], inputs[1][:6]), path, dynamic_shapes=({0: rows}, {0: rows + 1}))
    fitting = inputs[0][:30], inputs[1][:31]
    torch.testing.assert_close(kit.run_onnx(path, *fitting)[0], model(*fitting))
    with pytest.raises(Exception, match="<= 30"):
        kit.run_onnx(path, inputs[0][:31], inputs[1][:32])
    with pytest.raises(Exception, match=r"Eq\(cells.shape\[0\], features.shape\[0\] \+ 1\)"):
        kit.run_onnx(path, inputs[0][:9], inputs[1][:9])


def test_a_refusal_names_its_cause(path):
    def branching(features, cells, down):
        coarse = down(sp.SparseConvTensor(features, cells, [8] * 3, 2))
        return coarse.features if coarse.features.max() > 0 else -coarse.features

    with pytest.raises(NotImplementedError, match=r"branching.*Python value.*coarse.features.max\(\) > 0"):
        nn.to_onnx(Function(branching, sp.SparseConv3d(3, 3, 2, 2)), kit.scan(20), path)
    with pytest.raises(NotImplementedError, match="fixes the rows of features at 20"):
        nn.to_onnx(Function(lambda features, cells: features / len(features)), kit.scan(20), path)
    with pytest.raises(FileNotFoundError, match="absent"):
        nn.to_onnx(Function(many_rows), kit.scan(20), path.parent / "absent" / "model.onnx")
    assert not list(path.parent.iterdir())
