"""MinkUNet18, built alike from MinkowskiEngine's names or from spconv's, and the arithmetic that it needs."""

import collections
import collections.abc
import importlib
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

DOWN, UP = (32, 64, 128, 256), (256, 128, 96, 96)
ENGINES = ("me", "spconv", "spconv_triton")


def import_minkowski() -> Any:
    """Whichever `MinkowskiEngine` this interpreter has."""
    collections.Sequence = collections.abc.Sequence  # The original's release predates Python 3.10.
    return importlib.import_module("MinkowskiEngine")


class MinkowskiLayers:
    def __init__(self) -> None:
        me = import_minkowski()
        self.norm, self.relu, self.cat = me.MinkowskiBatchNorm, me.MinkowskiReLU, me.cat
        self.convolution, self.transposed = me.MinkowskiConvolution, me.MinkowskiConvolutionTranspose
        self.chain, self.tensor = nn.Sequential, me.SparseTensor

    def conv(self, cin: int, cout: int, size: int, level: int) -> nn.Module:
        return self.convolution(cin, cout, kernel_size=size, dimension=3)

    def down(self, cin: int, cout: int, level: int) -> nn.Module:
        return self.convolution(cin, cout, kernel_size=2, stride=2, dimension=3)

    def up(self, cin: int, cout: int, level: int) -> nn.Module:
        return self.transposed(cin, cout, kernel_size=2, stride=2, dimension=3)

    def features(self, x: Any) -> Tensor:
        return x.F


class SpconvLayers:
    def __init__(self, package: str) -> None:
        self.sp = importlib.import_module(f"{package}.pytorch")
        self.chain = self.sp.SparseSequential

    def conv(self, cin: int, cout: int, size: int, level: int) -> nn.Module:
        return self.sp.SubMConv3d(cin, cout, size, bias=False, indice_key=f"same{size}_{level}")

    def down(self, cin: int, cout: int, level: int) -> nn.Module:
        return self.sp.SparseConv3d(cin, cout, 2, 2, bias=False, indice_key=f"down{level}")

    def up(self, cin: int, cout: int, level: int) -> nn.Module:
        return self.sp.SparseInverseConv3d(cin, cout, 2, bias=False, indice_key=f"down{level}")

    def norm(self, channels: int) -> nn.Module:
        return self.chain(nn.BatchNorm1d(channels))

    def relu(self, inplace: bool) -> nn.Module:
        return self.chain(nn.ReLU(inplace))

    def cat(self, a: Any, b: Any) -> Any:
        return a.replace_feature(torch.cat([a.features, b.features], 1))

    def tensor(self, features: Tensor, coordinates: Tensor) -> Any:
        batch, *extent = (coordinates.max(0).values + 1).tolist()
        return self.sp.SparseConvTensor(features, coordinates, [-(-e // 16) * 16 for e in extent], batch)

    def features(self, x: Any) -> Tensor:
        return x.features


class Block(nn.Module):
    def __init__(self, net: "UNet", cin: int, cout: int, level: int) -> None:
        super().__init__()
        layers = net.layers
        first = (net.conv(cin, cout, 3, level), layers.norm(cout), layers.relu(True))
        self.body = layers.chain(*first, net.conv(cout, cout, 3, level), layers.norm(cout))
        self.skip = layers.chain(net.conv(cin, cout, 1, level), layers.norm(cout)) if cin != cout else nn.Identity()
        self.relu = layers.relu(True)

    def forward(self, x: Any) -> Any:
        return self.relu(self.body(x) + self.skip(x))


class UNet(nn.Module):
    """MinkUNet18 on one of `ENGINES`. `products` lists (kernel size, level, in x out) for the arithmetic count."""

    def __init__(self, engine: str, cin: int = 4, classes: int = 20) -> None:
        super().__init__()
        self.layers = layers = MinkowskiLayers() if engine == "me" else SpconvLayers(engine)
        self.products: list[tuple[int, int, int]] = []
        self.stem = self.unit(self.conv(cin, 32, 5, 0), 32)
        self.downs, self.ups, self.merges = nn.ModuleList(), nn.ModuleList(), nn.ModuleList()
        width, skips = 32, []
        for level, cout in enumerate(DOWN):
            skips.append(width)
            self.products.append((2, level, width * width))
            down = self.unit(layers.down(width, width, level), width)
            self.downs.append(nn.Sequential(down, self.stage(width, cout, level + 1)))
            width = cout
        for level, cout in zip(reversed(range(len(DOWN))), UP, strict=True):
            self.products.append((2, level, width * cout))
            self.ups.append(self.unit(layers.up(width, cout, level), cout))
            self.merges.append(self.stage(cout + skips[level], cout, level))
            width = cout
        self.head = self.conv(width, classes, 1, 0)

    def conv(self, cin: int, cout: int, size: int, level: int) -> nn.Module:
        self.products.append((size, level, cin * cout))
        return self.layers.conv(cin, cout, size, level)

    def unit(self, conv: nn.Module, channels: int) -> nn.Module:
        return self.layers.chain(conv, self.layers.norm(channels), self.layers.relu(True))

    def stage(self, cin: int, cout: int, level: int) -> nn.Module:
        return nn.Sequential(Block(self, cin, cout, level), Block(self, cout, cout, level))

    def forward(self, features: Tensor, coordinates: Tensor) -> Tensor:
        x, skips = self.stem(self.layers.tensor(features, coordinates)), []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(self.layers.cat(up(x), skips.pop()))
        return self.layers.features(self.head(x))

    def useful_flop(self, cells: np.ndarray) -> int:
        """2 x pairs x in x out, over every convolution of one forward pass."""
        pairs = {key: count_pairs(cells, *key) for key in {product[:2] for product in self.products}}
        return sum(2 * pairs[size, level] * width for size, level, width in self.products)


def count_pairs(coordinates: np.ndarray, size: int, level: int) -> int:
    cells = coordinates.astype(np.int64)
    cells[:, 1:] = (cells[:, 1:] >> level) + 2
    if cells.max() >= 2**16 - 2:
        raise ValueError("the scan is more than 65,000 voxels wide; choose larger voxels")
    place = 1 << np.array([48, 32, 16, 0])
    keys = np.unique(cells @ place)
    if size <= 2:
        return len(keys)
    steps = (np.indices((size,) * 3).reshape(3, -1).T - size // 2) @ place[1:]
    return sum(int((keys[np.searchsorted(keys, keys + s) % len(keys)] == keys + s).sum()) for s in steps)
