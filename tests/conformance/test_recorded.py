"""Programs written against MinkowskiEngine's API whose results must not change.

`recorded.npz` has what MinkowskiEngine gave (0.5.4, commit 02fc608, CPU, float64 throughout).
Each case takes the `MinkowskiEngine` module, a device and a salt for its random inputs, and returns
named arrays. Rows are sorted by coordinate, except where the row order is itself promised.
Gradients come from a loss that depends on coordinates alone, so row order does not affect them.
"""

import zlib
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
import torch

import MinkowskiEngine as ME

CASES = {}


class Kit:
    """Reproducible inputs, and results in a form that is free of row order."""

    def __init__(self, me, name, device="cpu", salt=0):
        self.me, self.device = me, device
        self.rng = np.random.RandomState((zlib.crc32(name.encode()) + salt) % 2**32)

    def tensor(self, array):
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def normal(self, *shape):
        return self.tensor(self.rng.standard_normal(shape)).requires_grad_()

    def cells(self, dim=3, rows=40, stride=1, low=None, batches=2):
        """Distinct coordinates in random order, negative ones among them."""
        span = {1: 40, 2: 10, 3: 6, 4: 4}.get(dim, 2)
        low = -(span // 2) if low is None else low
        flat = self.rng.choice(batches * span**dim, rows, replace=False)
        cells = np.stack(np.unravel_index(flat, (batches,) + (span,) * dim), 1)
        cells[:, 1:] = (cells[:, 1:] + low) * stride
        return self.tensor(cells[np.argsort(cells[:, 0], kind="stable")].astype(np.int32))

    def points(self, dim=3, rows=60, scale=1.0):
        """Continuous coordinates that float32 holds exactly, several to a cell."""
        points = np.round(self.rng.uniform(-2, 2, (rows, dim + 1)) * 64) / 64 * scale
        points[:, 0] = np.sort(self.rng.randint(2, size=rows))
        return self.tensor(points)

    def sparse(self, dim=3, channels=3, stride=1, manager=None, **cell_options):
        cells = self.cells(dim, stride=stride, **cell_options)
        features = self.normal(len(cells), channels)
        x = self.me.SparseTensor(features, cells, tensor_stride=stride, coordinate_manager=manager)
        return x, features

    def layer(self, module):
        module = module.double().to(self.device)
        with torch.no_grad():
            for _, parameter in sorted(module.named_parameters()):
                parameter.copy_(0.5 * self.normal(*parameter.shape))
        return module

    def result(self, out, *leaves, module=None, ordered=False):
        cells = out.C.detach().cpu().numpy()
        order = np.arange(len(cells)) if ordered else np.lexsort(cells.T[::-1])
        found = {"C": cells[order], "F": out.F[torch.from_numpy(order).to(self.device)]}
        if isinstance(out, self.me.SparseTensor):
            found["tensor_stride"] = out.tensor_stride
        phase = cells.astype(np.float64) @ np.sqrt(np.arange(2, cells.shape[1] + 2))
        probe = self.tensor(np.sin(phase[:, None] + np.arange(out.F.shape[1])))
        return found | self.gradients((out.F * probe).sum(), leaves, module)

    def gradients(self, loss, leaves, module=None):
        named = {str(i): leaf for i, leaf in enumerate(leaves)}
        if module is not None:
            named |= dict(module.named_parameters())
        loss.backward()
        return {f"grad.{name}": leaf.grad for name, leaf in named.items()}


def run(name, me, device="cpu", salt=0):
    found = CASES[name](Kit(me, name, device, salt), me)
    return {k: v.detach().cpu().numpy() if torch.is_tensor(v) else np.asarray(v) for k, v in found.items()}


def case(**variants):
    """Register one case, or one for each keyword, called with that keyword's options."""

    def register(function):
        if not variants:
            CASES[function.__name__] = function
        for label, options in variants.items():
            CASES[f"{function.__name__}-{label}"] = partial(function, **options)
        return function

    return register


def each(option, names):
    return {name: {option: name} for name in names.split()}


# Convolution


@case(
    **{
        f"d{d}_k{k}_s{s}": {"dim": d, "kernel_size": k, "stride": s}
        for d in (1, 2, 3, 4)
        for k, s in ((3, 1), (2, 2), (3, 2))
    },
    d6_k2_s1={"dim": 6, "kernel_size": 2},
    k1={"kernel_size": 1, "bias": True},
    k1_s2={"kernel_size": 1, "stride": 2},
    k2_s1={"kernel_size": 2},
    k3_s3={"kernel_size": 3, "stride": 3},
    k4_s2={"kernel_size": 4, "stride": 2},
    k5={"kernel_size": 5, "bias": True},
    dilated={"kernel_size": 3, "dilation": 2},
    dilated_even={"kernel_size": 2, "dilation": 2},
    per_axis={"kernel_size": [3, 1, 2], "stride": [1, 2, 3], "dilation": [2, 1, 1]},
    on_stride4={"kernel_size": 3, "in_stride": 4},
    on_stride2_s2={"kernel_size": 3, "stride": 2, "in_stride": 2},
    expand={"kernel_size": 3, "expand_coordinates": True, "dim": 2},
    expand_s2={"kernel_size": 3, "stride": 2, "expand_coordinates": True, "dim": 2},
)
def conv(kit, me, dim=3, in_stride=1, **options):
    x, features = kit.sparse(dim, stride=in_stride)
    layer = kit.layer(me.MinkowskiConvolution(3, 2, dimension=dim, **options))
    return kit.result(layer(x), features, module=layer, ordered=options == {"kernel_size": 3})


@case(d3={"size": [3, 3, 3]}, d2_uneven={"size": [5, 3]}, d7={"size": [3] * 7})
def conv_cross(kit, me, size):
    x, features = kit.sparse(len(size))
    shape = me.KernelGenerator(size, region_type=me.RegionType.HYPER_CROSS, dimension=len(size))
    layer = kit.layer(me.MinkowskiConvolution(3, 2, kernel_generator=shape, dimension=len(size)))
    return kit.result(layer(x), features, module=layer)


@case(**each("given", "coordinates tensor key"))
def conv_onto(kit, me, given):
    x, features = kit.sparse()
    other, _ = kit.sparse(manager=x.coordinate_manager)
    target = {"coordinates": other.C, "tensor": other, "key": other.coordinate_map_key}[given]
    layer = kit.layer(me.MinkowskiConvolution(3, 2, kernel_size=3, dimension=3))
    found = kit.result(layer(x, target), features, module=layer, ordered=True)
    del found["tensor_stride"]  # the original gets it wrong for bare coordinates
    return found


@case()
def conv_function_fills_in_the_key(kit, me):
    x, features = kit.sparse(2)
    kernel, key = kit.normal(9, 3, 2), me.CoordinateMapKey(3)
    shape = me.KernelGenerator(3, stride=2, dimension=2)
    mode = import_module("MinkowskiEngineBackend._C").ConvolutionMode.DEFAULT
    out = me.MinkowskiConvolutionFunction().apply(x.F, kernel, shape, mode, x.coordinate_map_key, key, x._manager)
    return kit.result(me.SparseTensor(out, coordinate_map_key=key, coordinate_manager=x._manager), features, kernel)


@case(
    k2_s2={"size": 2, "stride": 2},
    k3_s2={"size": 3, "stride": 2},
    k3_s1={"size": 3, "stride": 1},
    k3_s3={"size": 3, "stride": 3},
)
def transpose_back(kit, me, size, stride):
    x, features = kit.sparse()
    net = kit.layer(
        torch.nn.Sequential(
            me.MinkowskiConvolution(3, 2, kernel_size=size, stride=stride, dimension=3),
            me.MinkowskiConvolutionTranspose(2, 2, kernel_size=size, stride=stride, bias=True, dimension=3),
        )
    )
    return kit.result(me.cat(net(x), x), features, module=net, ordered=True)


@case(
    plain_k2={"kind": "ConvolutionTranspose", "kernel_size": 2, "stride": 2},
    plain_k3={"kind": "ConvolutionTranspose", "kernel_size": 3, "stride": 2},
    expand_k2={"kind": "ConvolutionTranspose", "kernel_size": 2, "stride": 2, "expand_coordinates": True},
    generative_k2={"kind": "GenerativeConvolutionTranspose", "kernel_size": 2, "stride": 2},
    generative_k3={"kind": "GenerativeConvolutionTranspose", "kernel_size": 3, "stride": 2},
    generative_k4={"kind": "GenerativeConvolutionTranspose", "kernel_size": 4, "stride": 2},
    generative_s1={"kind": "GenerativeConvolutionTranspose", "kernel_size": 3, "stride": 1},
)
def transpose_new(kit, me, kind, **options):
    x, features = kit.sparse(2, stride=4, rows=15)
    layer = kit.layer(getattr(me, "Minkowski" + kind)(3, 2, dimension=2, **options))
    return kit.result(layer(x), features, module=layer)


@case()
def generate_prune_and_add_skip(kit, me):
    x, features = kit.sparse(2, channels=2)
    net = kit.layer(
        torch.nn.Sequential(
            me.MinkowskiConvolution(2, 2, kernel_size=2, stride=2, dimension=2),
            me.MinkowskiGenerativeConvolutionTranspose(2, 2, kernel_size=2, stride=2, dimension=2),
        )
    )
    grown = net(x)
    return kit.result(me.MinkowskiPruning()(grown, grown.F[:, 0] > 0) + x, features, module=net)


@case(k3={"kernel_size": 3, "bias": True}, k3_s2={"kernel_size": 3, "stride": 2}, k2_s2={"kernel_size": 2, "stride": 2})
def channelwise(kit, me, **options):
    x, features = kit.sparse()
    layer = kit.layer(me.MinkowskiChannelwiseConvolution(3, dimension=3, **options))
    return kit.result(layer(x), features, module=layer)


# Pooling and broadcast


@case(
    **{
        f"{kind}_k{k}_s{s}": {"kind": kind, "kernel_size": k, "stride": s}
        for kind in ("Sum", "Avg", "Max")
        for k, s in ((2, 2), (3, 2), (3, 1), (3, 3))
    }
)
def pool(kit, me, kind, **options):
    x, features = kit.sparse()
    return kit.result(getattr(me, f"Minkowski{kind}Pooling")(dimension=3, **options)(x), features)


@case(k2={"size": 2}, k3={"size": 3})
def unpool(kit, me, size):
    x, features = kit.sparse()
    pooled = me.MinkowskiSumPooling(size, 2, dimension=3)(x)
    return kit.result(me.MinkowskiPoolingTranspose(size, 2, dimension=3)(pooled), features, ordered=True)


@case(**each("kind", "GlobalPooling GlobalSumPooling GlobalAvgPooling GlobalMaxPooling"))
def global_pool(kit, me, kind):
    x, features = kit.sparse()
    return kit.result(getattr(me, "Minkowski" + kind)()(x), features)


@case(**each("kind", "Broadcast BroadcastAddition BroadcastMultiplication BroadcastConcatenation"))
def broadcast(kit, me, kind):
    x, features = kit.sparse()
    out = getattr(me, "Minkowski" + kind)()(x, me.MinkowskiGlobalAvgPooling()(x))
    return kit.result(out, features, ordered=True)


# Layers on features alone


@case(**each("kind", "BatchNorm InstanceNorm"))
def norm(kit, me, kind):
    x, features = kit.sparse()
    layer = kit.layer(getattr(me, "Minkowski" + kind)(3))
    found = kit.result(layer(x), features, module=layer, ordered=True)
    return found | {"eval": layer.eval()(x).F} | dict(layer.state_dict())


@case(
    **each("kind", "ELU Hardshrink Hardsigmoid Hardtanh Hardswish LeakyReLU LogSigmoid PReLU ReLU ReLU6 SELU CELU"),
    **each("kind", "GELU Sigmoid SiLU Softplus Softshrink Softsign Tanh Tanhshrink"),
    **{kind: {"kind": kind, "args": (1,)} for kind in ("Softmin", "Softmax", "LogSoftmax")},
    Threshold={"kind": "Threshold", "args": (0.1, -2.0)},
    Linear={"kind": "Linear", "args": (3, 2)},
    Sinusoidal={"kind": "Sinusoidal", "args": (3, 2)},
)
def pointwise(kit, me, kind, args=()):
    x, features = kit.sparse(rows=8)
    layer = kit.layer(getattr(me, "Minkowski" + kind)(*args))
    return kit.result(layer(x), features, module=layer, ordered=True)


@case(**each("kind", "Cat Sum Mean Var"))
def stack(kit, me, kind):
    x, features = kit.sparse(2)
    branches = [me.MinkowskiConvolution(3, 2, kernel_size=k, dimension=2) for k in (1, 3, 5)]
    net = kit.layer(getattr(me, "MinkowskiStack" + kind)(*branches))
    return kit.result(net(x), features, module=net, ordered=True)


@case(BasicBlock={"kind": "BasicBlock", "planes": 4}, Bottleneck={"kind": "Bottleneck", "planes": 1})
def residual(kit, me, kind, planes):
    from MinkowskiEngine.modules import resnet_block

    x, features = kit.sparse(2, channels=2)
    shortcut = me.MinkowskiConvolution(2, 4, kernel_size=1, stride=2, dimension=2)
    block = kit.layer(getattr(resnet_block, kind)(2, planes, stride=2, downsample=shortcut, dimension=2))
    return kit.result(block(x), features, module=block) | {"keys": sorted(block.state_dict())}


# Changing the set of coordinates


@case()
def prune(kit, me):
    x, features = kit.sparse()
    return kit.result(me.MinkowskiPruning()(x, x.F[:, 0] > 0), features)


@case(**each("how", "union add subtract"))
def combine(kit, me, how):
    a, fa = kit.sparse(2)
    b, fb = kit.sparse(2, manager=a.coordinate_manager, rows=30)
    out = {"union": me.MinkowskiUnion(), "add": lambda a, b: a + b, "subtract": lambda a, b: a - b}[how](a, b)
    return kit.result(out, fa, fb)


@case(**each("mode", "RANDOM_SUBSAMPLE UNWEIGHTED_AVERAGE UNWEIGHTED_SUM"))
def duplicates(kit, me, mode):
    cells, features = kit.points().floor().int(), kit.normal(60, 2)
    x = me.SparseTensor(features, cells, quantization_mode=getattr(me.SparseTensorQuantizationMode, mode))
    return kit.result(x, features, ordered=True) | {"index": x.unique_index, "inverse": x.inverse_mapping}


@case()
def float_coordinates_are_floored(kit, me):
    features = kit.normal(60, 2)
    return kit.result(me.SparseTensor(features, kit.points().float()), features, ordered=True)


@case()
def per_sample(kit, me):
    x, _ = kit.sparse()
    found = {"shape": x.shape, "D": x.D}
    for i, (cells, features) in enumerate(zip(*x.decomposed_coordinates_and_features, strict=False)):
        rows, order = x.decomposition_permutations[i].sort()
        found |= {f"C.{i}": cells[order], f"F.{i}": features[order], f"rows.{i}": rows}
    return found


# Dense tensors


@case(
    plain={}, shape={"shape": torch.Size([3, 3, 12, 11])}, uncontracted={"contract_stride": False}, shifted={"low": -5}
)
def to_dense(kit, me, low=1, **options):
    x, features = kit.sparse(2, stride=2, low=low)
    if low < 0:
        options["min_coordinate"] = torch.IntTensor([-12, -10])
    dense, corner, stride = x.dense(**options)
    found = {"dense": dense, "stride": stride} | ({"corner": corner} if low < 0 else {})
    return found | kit.gradients(dense.sin().sum(), [features])


@case(channels_first={}, channels_last={"format": "BXXC"}, all={"keep_zeros": True})
def from_dense(kit, me, keep_zeros=False, **options):
    leaf = kit.normal(2, 3, 4, 3)
    dense = leaf * (leaf > 1)
    return kit.result(me.to_sparse_all(dense) if keep_zeros else me.to_sparse(dense, **options), leaf, ordered=True)


# Continuous coordinates


@case(d2={"dim": 2}, d3={"dim": 3}, d3_stride2={"dim": 3, "stride": 2}, d4={"dim": 4})
def interpolate(kit, me, dim, stride=1):
    x, features = kit.sparse(dim, stride=stride)
    queries = kit.points(dim, scale=2.0)
    out, (rows, samples), weights = me.MinkowskiInterpolation(True, True)(x, queries)
    matrix = torch.zeros(len(queries), len(x), dtype=weights.dtype, device=kit.device)
    matrix[samples.long(), rows.long()] = weights.detach()
    found = {"F": out, "weights": matrix, "at": x.features_at_coordinates(queries)}
    return found | kit.gradients(out.sin().sum(), [features])


@case()
def interpolate_function(kit, me):
    x, features = kit.sparse(2)
    parts = me.MinkowskiInterpolationFunction().apply(x.F, kit.points(2), x.coordinate_map_key, x._manager)
    return {"F": parts[0], "parts": len(parts)} | kit.gradients(parts[0].sin().sum(), [features])


@case(
    **each("mode", "RANDOM_SUBSAMPLE UNWEIGHTED_AVERAGE UNWEIGHTED_SUM"),
    stride2={"mode": "UNWEIGHTED_AVERAGE", "stride": 2},
)
def field_to_sparse(kit, me, mode, stride=1):
    features = kit.normal(60, 2)
    field = me.TensorField(
        features, kit.points().float(), quantization_mode=getattr(me.SparseTensorQuantizationMode, mode)
    )
    return kit.result(field.sparse(stride), features)


@case(**each("how", "slice cat_slice"))
def field_round_trip(kit, me, how):
    features = kit.normal(60, 2)
    field = me.TensorField(features, kit.points().float())
    layer = kit.layer(me.MinkowskiConvolution(2, 2, kernel_size=3, dimension=3))
    return kit.result(getattr(layer(field.sparse()), how)(field), features, module=layer, ordered=True)


@case()
def field_splat(kit, me):
    features = kit.normal(20, 2)
    field = me.TensorField(features, kit.points(2, 20))
    splat = field.splat()
    return kit.result(splat, features) | {"back": splat.interpolate(field).F}


@case()
def field_global_max(kit, me):
    features = kit.normal(60, 2)
    return kit.result(me.MinkowskiGlobalMaxPooling()(me.TensorField(features, kit.points().float())), features)


# Coordinate manager, sparse matrices, utilities


@case(same={"stride": 1, "size": 3}, strided={"stride": 2, "size": 3}, blocks={"stride": 2, "size": 2})
def kernel_map(kit, me, stride, size):
    x, _ = kit.sparse()
    manager, key = x.coordinate_manager, x.coordinate_map_key
    out_key = manager.stride(key, stride)
    out_cells, found = manager.get_coordinates(out_key), {"size": manager.size(out_key)}
    for offset, (rows_in, rows_out) in manager.kernel_map(key, out_key, stride, size).items():
        pairs = torch.cat([x.C[rows_in.long()], out_cells[rows_out.long()]], 1).cpu().numpy()
        found[f"offset.{offset}"] = pairs[np.lexsort(pairs.T[::-1])]
    return found


@case(sum={"average": False}, average={"average": True})
def spmm(kit, me, average):
    rows, columns = kit.tensor(np.arange(12, dtype=np.int32) % 5), kit.tensor(kit.rng.permutation(12).astype(np.int32))
    matrix, size = kit.normal(12, 2), torch.Size([5, 12])
    if average:
        out = me.MinkowskiSPMMAverageFunction().apply(rows, columns, size, matrix)
    else:
        out = me.MinkowskiSPMMFunction().apply(rows, columns, kit.normal(12).detach(), size, matrix)
    return {"out": out} | kit.gradients(out.sin().sum(), [matrix])


@case(numpy={}, torch={"wrap": torch.from_numpy}, per_axis={"size": [0.5, 1.0, 2.0]}, unit={"size": None})
def quantize(kit, me, wrap=np.asarray, size=0.75):
    points, features = kit.rng.uniform(-2, 2, (80, 3)), kit.rng.standard_normal((80, 2))
    out = me.utils.sparse_quantize(
        wrap(points), wrap(features), quantization_size=size, return_index=True, return_inverse=True
    )
    return dict(zip(("C", "F", "index", "inverse"), out, strict=False)) | {
        "types": [type(part).__name__ for part in out]
    }


@case(numpy={}, torch={"wrap": torch.from_numpy})
def quantize_agreeing_labels(kit, me, wrap=np.asarray):
    points = kit.rng.uniform(-2, 2, (80, 3))
    labels = np.floor(points[:, 0] + 2).astype(np.int32)
    out = me.utils.sparse_quantize(wrap(points), wrap(points), wrap(labels), return_index=True, return_inverse=True)
    return dict(zip(("C", "F", "labels", "index", "inverse"), out, strict=False)) | {
        "types": [type(part).__name__ for part in out]
    }


@case(numpy={}, torch={"wrap": torch.from_numpy})
def quantize_float32_on_cell_borders(kit, me, wrap=np.asarray):
    points = (kit.rng.randint(-200, 200, (200, 3)) / 50).astype(np.float32)
    return {"C": me.utils.sparse_quantize(wrap(points), quantization_size=0.02)}


@case()
def collate(kit, me):
    samples = [
        (kit.rng.uniform(-3, 3, (n, 3)), kit.rng.standard_normal((n, 2)), kit.rng.randint(5, size=n)) for n in (4, 7, 5)
    ]
    found = dict(zip(("C", "F", "labels"), me.utils.batch_sparse_collate(samples), strict=False))
    found["limited"] = me.utils.SparseCollation(limit_numpoints=12)(samples)[0]
    found["float"] = me.utils.batched_coordinates([s[0] for s in samples], dtype=torch.float32)
    cells = found["C"].numpy()
    return found | {"fnv": me.utils.fnv_hash_vec(cells), "ravel": me.utils.ravel_hash_vec(cells)}


RECORDED = np.load(Path(__file__).with_name("recorded.npz"))
DEVICES = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("name", CASES)
def test_matches_recording(name, device):
    expected = {key.split("/", 1)[1]: RECORDED[key] for key in RECORDED.files if key.startswith(name + "/")}
    found = run(name, ME, device)
    assert expected and sorted(found) == sorted(expected)
    for key, value in expected.items():
        assert found[key].shape == value.shape, key
        if key == "C":
            assert found[key].dtype == value.dtype
        if value.dtype.kind == "f":
            np.testing.assert_allclose(found[key], value, rtol=1e-7, atol=1e-9, err_msg=key)
        else:
            np.testing.assert_array_equal(found[key], value, err_msg=key)
