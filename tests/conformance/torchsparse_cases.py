"""Programs written against torchsparse whose results must not change: `OLD` for 1.4, `NEW` for 2.1."""

from contextlib import contextmanager
from importlib import import_module

import numpy as np
import torch
from torch import nn

from tests.conformance.fronts_kit import Kit, Suite, each

SHAPE = [5, 6, 7]


class NewKit(Kit):
    columns, space = [0, 1, 2, 3], slice(1, 4)

    def coordinates(self, low=0, **options):
        return self.tensor((self.cells(SHAPE, **options) + np.int32([0, low, low, low]))[:, self.columns])

    def sparse(self, ts, channels=3, low=0, samples=(0, 1), **options):
        cells = self.coordinates(low, samples=samples)
        features = self.normal(len(cells), channels)
        return ts.SparseTensor(features, cells, **options), features

    def result(self, out, *leaves, **options):
        found = self.rows(out.C, out.F, *leaves, **options) | {"stride": out.s}
        return found | ({"range": out.spatial_range} if getattr(out, "spatial_range", None) else {})


class OldKit(NewKit):
    columns, space = [1, 2, 3, 0], slice(0, 3)


OLD, NEW = Suite(OldKit), Suite(NewKit)


def both(**variants):
    return lambda function: OLD.case(**variants)(NEW.case(**variants)(function))


def modules():
    return import_module("torchsparse.nn"), import_module("torchsparse.nn.functional")


def window(kernel_size, stride=1, **more):
    return dict(kernel_size=kernel_size, stride=stride, **more)


@contextmanager
def configured(**settings):
    """2.1's settings, changed in the way that its users change them."""
    store = modules()[1].conv_config
    config = store.get_default_conv_config()
    before = {name: config[name] for name in settings}
    for name, value in settings.items():
        setattr(config, name, value)
    store.set_global_conv_config(config)
    try:
        yield
    finally:
        config.update(before)
        store.clear_global_conv_config()


# Convolution

WINDOWS = {
    "k1": window(1, bias=True),
    "k2": window(2),
    "k3": window(3),
    "k4": window(4),
    "k5": window(5, bias=True),
    "k313": window((3, 1, 3)),
    "k133": window([1, 3, 3]),
    "k231": window((2, 3, 1)),
    "dilation_is_ignored": window(3, dilation=2),
    "k2_s2": window(2, 2),
    "k3_s2": window(3, 2, bias=True),
    "k3_s3": window(3, 3),
    "k4_s2": window(4, 2),
    "k3_s221": window(3, (2, 2, 1)),
    "k311_s211": window((3, 1, 1), (2, 1, 1)),
    "k221_s221": window((2, 2, 1), (2, 2, 1)),
}
PAIRS = {name: WINDOWS[name] for name in ["k3", "k2_s2", "k3_s2", "k3_s3", "k3_s221"]}


@both(**WINDOWS, one_sample=window(3, samples=(0,)))
@OLD.case(negative=window(3, low=-3), negative_k2_s2=window(2, 2, low=-3), shifted_k3_s2=window(3, 2, low=3))
@NEW.case(
    k1_s2=window(1, 2),
    padded=window(3, 2, padding=1),
    padded_011=window(3, 2, padding=(0, 1, 1)),
    in_range=window(3, extent=(2, 8, 8, 8)),
    in_range_k2_s2=window(2, 2, extent=(2, 8, 8, 8)),
    in_range_padded=window(3, 2, padding=1, extent=(2, *SHAPE)),
)
def conv(kit, ts, low=0, samples=(0, 1), extent=None, **options):
    """2.1 sorts the rows that a strided layer makes, and SPVCNN's results depend on which comes first."""
    x, features = kit.sparse(ts, low=low, samples=samples, **({"spatial_range": extent} if extent else {}))
    layer = kit.layer(modules()[0].Conv3d(3, 2, **options))
    return kit.result(layer(x), features, module=layer, ordered=options["stride"] == 1 or not isinstance(kit, OldKit))


@NEW.case(
    **{name: WINDOWS[name] for name in ["k2", "k3", "k4", "k2_s2", "k3_s2", "k3_s3"]},
    padded=window(3, 2, padding=1),
    negative=window(3, low=-3),
    negative_k2_s2=window(2, 2, low=-3),
    minkowski_k3_s2=window(3, 2, mode="minkowski"),
)
def conv_hashmap_mode(kit, ts, mode="spconv", **options):
    with configured(kmap_mode="hashmap", downsample_mode=mode):
        return conv(kit, ts, **options)


@both(**PAIRS)
@NEW.case(padded=window(3, 2, padding=1))
def transpose_back(kit, ts, **options):
    """Onto the rows, in their order, that the matching layer started from."""
    spnn, _ = modules()
    x, features = kit.sparse(ts)
    up = spnn.Conv3d(2, 2, options["kernel_size"], options["stride"], bias=True, transposed=True)
    net = kit.layer(nn.Sequential(spnn.Conv3d(3, 3, 3), spnn.Conv3d(3, 2, **options), up))
    return kit.result(ts.cat([net(x), x]), features, module=net, ordered=True)


@NEW.case(k2=window(2, 2), k3=window(3, 2))
def generative(kit, ts, **options):
    x, features = kit.sparse(ts, low=1, stride=2, spatial_range=(2, 64, 64, 64))
    layer = kit.layer(modules()[0].Conv3d(3, 2, transposed=True, generative=True, **options))
    with configured(kmap_mode="hashmap"):
        return kit.result(layer(x), features, module=layer)


@both()
def unet(kit, ts):
    spnn, _ = modules()

    def block(*arguments, **options):
        return nn.Sequential(
            spnn.Conv3d(*arguments, **options), spnn.BatchNorm(arguments[1]), spnn.LeakyReLU(0.2, True)
        )

    x, features = kit.sparse(ts)
    ups = [block(3, 3, 2, 2, transposed=True) for _ in range(2)]
    net = kit.layer(nn.ModuleList([block(3, 3), block(3, 3, 2, 2), block(3, 3), block(3, 3, 2, 2), *ups, block(6, 3)]))
    fine = net[0](x)
    middle = net[2](net[1](fine))
    coarse = net[3](middle)
    out = net[5](net[6](ts.cat([net[4](coarse), middle]))) + fine
    return kit.result(out, features, module=net, ordered=True) | {"coarse": kit.result(coarse)["C"]}


@both()
def conv_function(kit, ts):
    x, features = kit.sparse(ts)
    kernel, bias = kit.normal(8, 3, 2), kit.normal(2)
    return kit.result(modules()[1].conv3d(x, kernel, 2, bias, 2), features, kernel, bias)


@both()
def caches_travel_by_assignment(kit, ts):
    spnn, _ = modules()
    x, features = kit.sparse(ts)
    net = kit.layer(
        nn.ModuleList([spnn.Conv3d(3, 2), spnn.Conv3d(2, 2, 2, 2), spnn.Conv3d(2, 2, 2, 2, transposed=True)])
    )
    low = net[1](net[0](x))
    fresh = ts.SparseTensor(low.F, low.C, low.s)
    fresh.F = fresh.feats * 2
    for name in ("cmaps", "kmaps") if isinstance(kit, OldKit) else ("_caches",):
        setattr(fresh, name, getattr(low, name))
    return kit.result(net[2](fresh), features, module=net, ordered=True)


@both(k3=window(3), k1=window(1, bias=True), transposed=window(2, 2, transposed=True, bias=True))
def fresh_layer(kit, ts, **options):
    """One seed gives the same first weights as it did."""
    torch.manual_seed(int(kit.rng.randint(2**31)))
    layer = modules()[0].Conv3d(3, 2, **options)
    names = "in_channels out_channels kernel_size stride dilation transposed kernel_volume"
    return dict(layer.state_dict()) | {name: getattr(layer, name) for name in names.split()}


# Other layers


@both(
    ReLU={"kind": "ReLU"},
    LeakyReLU={"kind": "LeakyReLU"},
    BatchNorm={"kind": "BatchNorm", "arguments": (4,)},
    GroupNorm={"kind": "GroupNorm", "arguments": (2, 4)},
)
@NEW.case(SiLU={"kind": "SiLU"})
def rowwise(kit, ts, kind, arguments=()):
    x, features = kit.sparse(ts, 4, stride=2)
    layer = kit.layer(getattr(modules()[0], kind)(*arguments))
    lineage = isinstance(layer, nn.BatchNorm1d if kind == "BatchNorm" else getattr(nn, kind))
    return kit.result(layer(x), features, module=layer, ordered=True) | {"lineage": lineage}


@both()
def functions_of_features(kit, ts):
    x, features = kit.sparse(ts)
    scaled = import_module("torchsparse.nn.utils").fapply(x, torch.mul, other=3)
    return kit.result(modules()[1].leaky_relu(scaled) + modules()[1].relu(x, inplace=False), features, ordered=True)


@both(**each("kind", "GlobalAvgPool GlobalMaxPool"))
def global_pool(kit, ts, kind):
    x, features = kit.sparse(ts, samples=(0, 1, 2))
    return kit.plain(getattr(modules()[0], kind)()(x), features)


@OLD.case()
def crop(kit, ts):
    x, features = kit.sparse(ts)
    return kit.result(modules()[0].SparseCrop((1, 0, 1), (4, 5, 6))(x), features, ordered=True)


@NEW.case()
def dense(kit, ts):
    x, features = kit.sparse(ts, spatial_range=(2, *SHAPE))
    return kit.plain(x.dense(), features)


@NEW.case()
def generative_add(kit, ts):
    tensors, features = zip(kit.sparse(ts), kit.sparse(ts), strict=False)
    return kit.result(ts.generative_add(*tensors), *features)


# Points and voxels


@both(
    k3={"size": 3},
    k2_s4={"size": 2, "stride": 4},
    k4={"size": 4},
    k231={"size": (2, 3, 1)},
    k315={"size": (3, 1, 5), "dilation": 2},
)
def kernel_offsets(kit, ts, **options):
    return {"offsets": import_module("torchsparse.nn.utils").get_kernel_offsets(**options)}


@both()
def hashes(kit, ts):
    """Programs sort by these numbers, so the numbers themselves are promised."""
    F = modules()[1]
    cells, offsets = kit.coordinates(-3), kit.tensor(kit.rng.randint(-1, 2, (5, 3)).astype(np.int32))
    own, shifted = F.sphash(cells), F.sphash(cells, offsets)
    return {"own": own, "shifted": shifted, "rows": F.sphashquery(shifted, own).long()}


@both()
def voxelize(kit, ts):
    F = modules()[1]
    owner, features = kit.tensor(kit.rng.choice([0, 1, 2, 4, 5], 30)), kit.normal(30, 3)
    counts = F.spcount(owner.int(), 7)
    return kit.plain(F.spvoxelize(features, owner, counts), features) | {
        "counts": counts,
        "skipping": F.spcount(owner.int() - 1, 7),
    }


@both(s1={"scale": 1}, s4={"scale": 4})
def devoxelize(kit, ts, scale):
    F = modules()[1]
    points, features = kit.tensor(kit.rng.uniform(-9, 9, (30, 3)).astype(np.float32)), kit.normal(12, 3)
    corners = kit.tensor(np.maximum(kit.rng.randint(-9, 12, (30, 8)), -1))
    corners[0] = -1
    if isinstance(kit, OldKit):
        weights = F.calc_ti_weights(points, corners.T, scale).T.contiguous()
    else:
        weights = F.calc_ti_weights(points, corners, scale)
    return kit.plain(F.spdevoxelize(features, corners, weights), features) | {"weights": weights}


@OLD.case(k2=window(2, 2), k3=window(3, 2))
def downsample(kit, ts, **options):
    cells = kit.coordinates(1)
    cells[:, kit.space] *= 2
    return {"cells": modules()[1].spdownsample(cells, tensor_stride=2, **options)}


@OLD.case()
def point_tensor(kit, ts):
    z = ts.PointTensor(kit.normal(9, 2), kit.normal(9, 4))
    z.additional_features["counts"][1] = z.idx_query[1] = 5
    total = z + z
    return {
        "F": total.F,
        "C": total.C,
        "kept": [total.additional_features["counts"][1], total.idx_query[1], len(total.weights)],
    }


@NEW.case(k1={"size": 1}, k2={"size": 2})
def backend_hash_table(kit, ts, size):
    """Takes (x, y, z, sample) rows; answers with row numbers from 1, padded to a multiple of 128 rows."""
    cells, queries = (kit.coordinates(rows=99)[:, [1, 2, 3, 0]].contiguous() for _ in range(2))
    keys, values = kit.tensor(np.zeros(198, np.int64)), kit.tensor(np.zeros(198, np.int32))
    table = import_module("torchsparse.backend").GPUHashTable(keys, values)
    table.insert_coords(cells)
    sizes, strides = (ts.utils.make_tensor((n,) * 3, device=cells.device, dtype=torch.int32) for n in (size, 1))
    return {"rows": table.lookup_coords(queries, sizes, strides, size**3)[:99]}


@both(scalar={"size": 0.5}, per_axis={"size": (1, 0.5, 2)})
def quantize(kit, ts, size):
    """1.4 moves the cells so that each axis starts at zero; 2.1 leaves them where they are."""
    function = import_module("torchsparse.utils.quantize").sparse_quantize
    points = kit.rng.uniform(-1, 1, (60, 3))
    cells, first, owner = function(points, size, return_index=True, return_inverse=True)
    return {"cells": cells, "first": first, "owner": owner, "alone": function(points, size)}


@both()
def collate(kit, ts):
    def sample(rows):
        scan = ts.SparseTensor(kit.rng.rand(rows, 2).astype(np.float32), kit.cells(SHAPE, rows)[:, 1:])
        return {"scan": scan, "pose": kit.rng.rand(3), "name": str(rows), "more": {"label": torch.tensor(rows)}}

    batch = import_module("torchsparse.utils.collate").sparse_collate_fn([sample(5), sample(3)])
    return {
        "C": batch["scan"].C,
        "F": batch["scan"].F,
        "pose": batch["pose"],
        "name": batch["name"],
        "label": batch["more"]["label"],
    }
