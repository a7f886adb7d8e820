"""Two networks as users write them, with separate convolutions, norms, ReLUs and sums, in any library's names."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor, nn

from .libraries import Grid, Library, Sparse

IN_CHANNELS = 4
CLASSES = 20


def _unit(library: Library, convolution: nn.Module, channels: int) -> nn.Module:
    return library.chain(convolution, library.norm(channels), library.relu())


class _Block(nn.Module):
    def __init__(self, library: Library, inputs: int, outputs: int, level: int) -> None:
        super().__init__()
        self.body = library.chain(
            library.submanifold(inputs, outputs, 3, level),
            library.norm(outputs),
            library.relu(),
            library.submanifold(outputs, outputs, 3, level),
            library.norm(outputs),
        )
        self.skip: nn.Module = nn.Identity()
        if inputs != outputs:
            self.skip = library.chain(library.submanifold(inputs, outputs, 1, level), library.norm(outputs))
        self.relu = library.chain(library.relu())

    def forward(self, x: Sparse) -> Sparse:
        return self.relu(self.body(x) + self.skip(x))


def _stage(library: Library, inputs: int, outputs: int, level: int) -> nn.Module:
    return nn.Sequential(_Block(library, inputs, outputs, level), _Block(library, outputs, outputs, level))


class Network(nn.Module):
    """Starts from raw coordinates, so that each call builds its own kernel maps."""

    WIDTHS: Sequence[int]

    def __init__(self, library: Library) -> None:
        super().__init__()
        self.library = library

    def sparse_forward(self, x: Sparse) -> Sparse:
        raise NotImplementedError

    def forward(self, features: Tensor, coordinates: Tensor, grid: Grid | None = None) -> Tensor:
        return self.library.features(self.sparse_forward(self.library.tensor(features, coordinates, grid)))


class UNet(Network):
    """MinkUNet18. Its widths are the stem's, then those on the way down, then as many on the way up."""

    WIDTHS = (32, 32, 64, 128, 256, 256, 128, 96, 96)

    def __init__(self, library: Library, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__(library)
        depth = len(widths) // 2
        self.stem = _unit(library, library.submanifold(IN_CHANNELS, widths[0], 5, 0), widths[0])
        self.downs = nn.ModuleList()
        for level, (fine, coarse) in enumerate(pairwise(widths[: depth + 1])):
            down = _unit(library, library.down(fine, fine, 2, level), fine)
            self.downs.append(nn.Sequential(down, _stage(library, fine, coarse, level + 1)))
        self.ups = nn.ModuleList()
        self.merges = nn.ModuleList()
        for level, (coarse, fine) in zip(reversed(range(depth)), pairwise(widths[depth:]), strict=True):
            self.ups.append(_unit(library, library.up(coarse, fine, level), fine))
            self.merges.append(_stage(library, fine + widths[level], fine, level))
        self.head = library.submanifold(widths[-1], CLASSES, 1, 0)

    def sparse_forward(self, x: Sparse) -> Sparse:
        x = self.stem(x)
        skips = []
        for down in self.downs:
            skips.append(x)
            x = down(x)
        for up, merge in zip(self.ups, self.merges, strict=True):
            x = merge(self.library.cat(up(x), skips.pop()))
        return self.head(x)


class Detector(Network):
    """The residual backbone of SECOND and CenterPoint: narrow layers, and strided 3x3x3 ones that add voxels."""

    WIDTHS = (16, 32, 64, 128)

    def __init__(self, library: Library, widths: Sequence[int] = WIDTHS) -> None:
        super().__init__(library)
        stem = _unit(library, library.submanifold(IN_CHANNELS, widths[0], 3, 0), widths[0])
        self.layers = nn.Sequential(stem, _stage(library, widths[0], widths[0], 0))
        for level, (fine, coarse) in enumerate(pairwise(widths)):
            self.layers.append(_unit(library, library.down(fine, coarse, 3, level), coarse))
            self.layers.append(_stage(library, coarse, coarse, level + 1))

    def sparse_forward(self, x: Sparse) -> Sparse:
        return self.layers(x)


NETWORKS = {"unet": UNet, "detector": Detector}


def adopt_statistics(net: nn.Module, *inputs: object) -> None:
    """Give the norms the statistics of one input. With their defaults, deep layers add next to nothing to a result."""
    norms = {norm: norm.momentum for norm in net.modules() if isinstance(norm, nn.BatchNorm1d)}
    for norm in norms:
        norm.momentum = 1.0
    net.train()(*inputs)
    for norm, momentum in norms.items():
        norm.momentum = momentum
