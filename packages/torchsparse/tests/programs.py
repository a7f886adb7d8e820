"""Inputs and small networks that run in either generation."""

import torch
from torch import nn

import torchsparse
import torchsparse.nn as spnn
import torchsparse.nn.functional as F
from tests import kit
from torchsparse import SparseTensor

NEW = torchsparse.__version__ >= "2.1"
SAMPLE, SPACE = (0, slice(1, 4)) if NEW else (3, slice(0, 3))


def columns(rows):
    """From (sample, x, y, z) to this generation's order."""
    rows = torch.as_tensor(rows)
    return rows if NEW else rows.roll(-1, 1)


def scan(rows=60, seed=0, extent=6):
    feats, cells = kit.scan(rows, 3, (extent,) * 3, seed=seed)
    return feats, columns(cells)


def cloud(rows=200, seed=0):
    feats, cells = scan(rows, seed)
    points = cells.float()
    points[:, SPACE] = torch.rand(rows, 3, generator=torch.Generator().manual_seed(seed)) * 5.99
    return feats, points


def maps(x):
    return x._caches if NEW else x


def rebuilt(x, feats, coords):
    """A new tensor with the maps of `x` handed over."""
    out = SparseTensor(feats, coords, x.s)
    for name in ("_caches",) if NEW else ("cmaps", "kmaps"):
        setattr(out, name, getattr(x, name))
    return out


def unit(*sizes, **options):
    return nn.Sequential(spnn.Conv3d(*sizes, **options), spnn.BatchNorm(sizes[1]), spnn.ReLU(True))


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem, self.down = unit(3, 4, 3), unit(4, 4, 2, 2)
        self.up, self.head = unit(4, 4, 2, 2, transposed=True), spnn.Conv3d(8, 2, 1, bias=True)

    def forward(self, x):
        fine = self.stem(x)
        return self.head(torchsparse.cat([self.up(self.down(fine)) + fine, fine]))


def rows_near(x, points, size):
    """The `(N, size**3)` rows of `x` around each point, by the means that programs of this generation use."""
    step = x.s[0]
    cells = torch.div(points[:, SPACE], step, rounding_mode="floor").int()
    cells = torch.cat([cells if NEW else cells * step, points[:, SAMPLE, None].int()], 1)
    if not NEW:
        return F.sphashquery(F.sphash(cells, spnn.utils.get_kernel_offsets(size, step)), F.sphash(x.C)).T
    table = torchsparse.backend.GPUHashTable(2 * x.C.shape[0])
    table.insert_coords(x.C[:, [1, 2, 3, 0]])
    sizes, strides = (torchsparse.utils.make_tensor((n,) * 3, torch.int32, cells.device) for n in (size, 1))
    return table.lookup_coords(cells, sizes, strides, size**3)[: cells.shape[0]] - 1


def gathered(x, points, feats):
    owners = rows_near(x, points, 1)[:, 0]
    return F.spvoxelize(feats, owners, F.spcount(owners, x.C.shape[0]))


def interpolated(x, points):
    corners = rows_near(x, points, 2)
    weights = F.calc_ti_weights(points[:, SPACE], corners if NEW else corners.T, x.s[0])
    return F.spdevoxelize(x.F, corners, weights if NEW else weights.T)


class PointVoxel(nn.Module):
    """Goes from points to voxels and back at two strides, and rebuilds a tensor by hand on the way."""

    def __init__(self):
        super().__init__()
        self.stem, self.down, self.up = unit(3, 8, 3), unit(8, 8, 2, 2), unit(8, 8, 2, 2, transposed=True)
        self.lift, self.head = nn.Linear(3, 8), nn.Linear(8, 2)

    def forward(self, feats, points, cells):
        x = SparseTensor(None, cells)
        x.F = gathered(x, points, feats)
        coarse = self.down(self.stem(x))
        mixed = interpolated(coarse, points) + self.lift(feats)
        fine = self.up(rebuilt(coarse, gathered(coarse, points, mixed), coarse.C))
        return self.head(interpolated(fine, points) + mixed)


def point_inputs(rows=200, seed=0):
    feats, points = cloud(rows, seed)
    return feats, points, points.floor().int().unique(dim=0)
