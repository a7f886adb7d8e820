"""The same layers in the names of each library. Whatever answers to the import name is used: ours, or the original."""

import collections
import collections.abc
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

Sparse = Any  # Each library has its own class.
Grid = Sequence[int]  # The batch size, and then the extent of each axis.


def grid_of(coordinates: Tensor) -> Grid:
    """Each extent is a multiple of 16, so that four halvings lose no voxel."""
    batch, *extents = (coordinates.amax(0) + 1).tolist()
    return [batch, *(-(-extent // 16) * 16 for extent in extents)]


class Library:
    """Convolutions take their channels in and out, a kernel size, and the level of their finer side.

    An instance keeps classes and functions but no module, so that a network which holds it can be copied.
    """

    chain: Callable[..., nn.Module]
    norm: Callable[[int], nn.Module]
    relu: Callable[[], nn.Module]
    submanifold: Callable[[int, int, int, int], nn.Module]
    down: Callable[[int, int, int, int], nn.Module]  # With stride 2.
    up: Callable[[int, int, int], nn.Module]  # Undoes a `down` of size 2.
    cat: Callable[[Sparse, Sparse], Sparse]
    tensor: Callable[[Tensor, Tensor, Grid | None], Sparse]

    def features(self, x: Sparse) -> Tensor:
        return x.F


class Minkowski(Library):
    def __init__(self) -> None:
        collections.Sequence = collections.abc.Sequence  # The original's release predates Python 3.10.
        me = importlib.import_module("MinkowskiEngine")
        self.chain = nn.Sequential
        self.norm = me.MinkowskiBatchNorm
        self.relu = functools.partial(me.MinkowskiReLU, True)
        self.cat = me.cat
        self._convolution = me.MinkowskiConvolution
        self._transposed = me.MinkowskiConvolutionTranspose
        self._tensor = me.SparseTensor

    def submanifold(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        return self._convolution(inputs, outputs, size, dimension=3)

    def down(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        return self._convolution(inputs, outputs, size, 2, dimension=3)

    def up(self, inputs: int, outputs: int, level: int) -> nn.Module:
        return self._transposed(inputs, outputs, 2, 2, dimension=3)

    def tensor(self, features: Tensor, coordinates: Tensor, grid: Grid | None) -> Sparse:
        return self._tensor(features, coordinates)


class Spconv(Library):
    def __init__(self, package: str = "spconv") -> None:
        sp = importlib.import_module(f"{package}.pytorch")
        self.package = package
        self.chain = sp.SparseSequential
        self.norm = nn.BatchNorm1d
        self.relu = functools.partial(nn.ReLU, True)
        self._submanifold = sp.SubMConv3d
        self._strided = sp.SparseConv3d
        self._inverse = sp.SparseInverseConv3d
        self._tensor = sp.SparseConvTensor

    def submanifold(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        return self._submanifold(inputs, outputs, size, bias=False, indice_key=f"same{size}_{level}")

    def down(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        return self._strided(inputs, outputs, size, 2, padding=size // 3, bias=False, indice_key=f"down{level}")

    def up(self, inputs: int, outputs: int, level: int) -> nn.Module:
        return self._inverse(inputs, outputs, 2, bias=False, indice_key=f"down{level}")

    def cat(self, first: Sparse, second: Sparse) -> Sparse:
        return first.replace_feature(torch.cat([first.features, second.features], 1))

    def tensor(self, features: Tensor, coordinates: Tensor, grid: Grid | None) -> Sparse:
        batch, *extents = grid or grid_of(coordinates)
        return self._tensor(features, coordinates, extents, batch)

    def features(self, x: Sparse) -> Tensor:
        return x.features


class Torchsparse(Library):
    def __init__(self) -> None:
        torchsparse = importlib.import_module("torchsparse")
        layers = importlib.import_module("torchsparse.nn")
        self.chain = nn.Sequential
        self.norm = layers.BatchNorm
        self.relu = functools.partial(layers.ReLU, True)
        self._convolution = layers.Conv3d
        self._cat = torchsparse.cat
        self._tensor = torchsparse.SparseTensor

    def submanifold(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        return self._convolution(inputs, outputs, size)

    def down(self, inputs: int, outputs: int, size: int, level: int) -> nn.Module:
        return self._convolution(inputs, outputs, size, 2, padding=size // 3)

    def up(self, inputs: int, outputs: int, level: int) -> nn.Module:
        return self._convolution(inputs, outputs, 2, 2, transposed=True)

    def cat(self, first: Sparse, second: Sparse) -> Sparse:
        return self._cat([first, second])

    def tensor(self, features: Tensor, coordinates: Tensor, grid: Grid | None) -> Sparse:
        return self._tensor(features, coordinates, spatial_range=tuple(grid or grid_of(coordinates)))


LIBRARIES: dict[str, Callable[[], Library]] = {
    "me": Minkowski,
    "spconv": Spconv,
    "spconv_triton": functools.partial(Spconv, "spconv_triton"),
    "torchsparse": Torchsparse,
}
