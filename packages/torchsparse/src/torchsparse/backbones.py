"""The original's two networks, with its names for their parameters."""

import sys
from itertools import pairwise

from torch import nn

from .nn import BatchNorm, Conv3d, ReLU
from .operators import cat
from .tensor import SparseTensor
from .utils.utils import PerAxis, make_ntuple

__all__ = ["SparseResNet21D", "SparseResUNet42"]


class SparseConvBlock(nn.Sequential):
    """A convolution, a batch norm and a ReLU."""

    transposed = False

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: PerAxis, stride: PerAxis = 1, dilation: int = 1
    ) -> None:
        conv = Conv3d(in_channels, out_channels, kernel_size, stride, dilation=dilation, transposed=self.transposed)
        super().__init__(conv, BatchNorm(out_channels), ReLU(True))


class SparseConvTransposeBlock(SparseConvBlock):
    """The same with a transposed convolution."""

    transposed = True


class SparseResBlock(nn.Module):
    """A residual block of two convolutions."""

    def __init__(
        self, in_channels: int, out_channels: int, kernel_size: PerAxis, stride: PerAxis = 1, dilation: int = 1
    ) -> None:
        super().__init__()
        first = SparseConvBlock(in_channels, out_channels, kernel_size, stride, dilation)
        second = Conv3d(out_channels, out_channels, kernel_size, dilation=dilation)
        self.main = nn.Sequential(*first, second, BatchNorm(out_channels))
        self.shortcut: nn.Module = nn.Identity()
        if in_channels != out_channels or max(make_ntuple(stride, 3)) > 1:
            self.shortcut = nn.Sequential(Conv3d(in_channels, out_channels, 1, stride), BatchNorm(out_channels))
        self.relu = ReLU(True)

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.relu(self.main(x) + self.shortcut(x))


class SparseResNet21D(nn.ModuleList):
    """An encoder for detection. It returns the result of each of its five stages."""

    def __init__(self, *, in_channels: int = 4, width_multiplier: float = 1.0) -> None:
        super().__init__()
        widths = [in_channels, *(int(width * width_multiplier) for width in (16, 32, 64, 128))]
        for fine, coarse, stride in zip(widths[:-1], widths[1:], (1, 2, 2, 2), strict=True):
            first = SparseConvBlock(fine, coarse, 3, stride)
            self.append(nn.Sequential(first, SparseResBlock(coarse, coarse, 3), SparseResBlock(coarse, coarse, 3)))
        self.append(nn.Sequential(SparseConvBlock(widths[-1], widths[-1], (1, 3, 1), (1, 2, 1))))

    def forward(self, x: SparseTensor) -> list[SparseTensor]:
        results = [x]
        for stage in self:
            results.append(stage(results[-1]))
        return results[1:]


def _two_blocks(in_channels: int, out_channels: int) -> tuple[nn.Module, nn.Module]:
    return SparseResBlock(in_channels, out_channels, 3), SparseResBlock(out_channels, out_channels, 3)


class SparseResUNet42(nn.Module):
    """A U-Net for segmentation. It returns the results of its stem, its four encoders and its four decoders."""

    def __init__(self, *, in_channels: int = 4, width_multiplier: float = 1.0) -> None:
        super().__init__()
        widths = [int(width * width_multiplier) for width in (32, 32, 64, 128, 256, 256, 128, 96, 96)]
        first = SparseConvBlock(in_channels, widths[0], 3)
        self.stem = nn.Sequential(*first, *SparseConvBlock(widths[0], widths[0], 3))
        self.encoders = nn.ModuleList()
        for fine, coarse in pairwise(widths[:5]):
            self.encoders.append(nn.Sequential(SparseConvBlock(fine, fine, 2, 2), *_two_blocks(fine, coarse)))
        self.decoders = nn.ModuleList()
        for coarse, fine, skip in zip(widths[4:8], widths[5:], widths[3::-1], strict=True):
            upsample = SparseConvTransposeBlock(coarse, fine, 2, 2)
            fuse = nn.Sequential(*_two_blocks(fine + skip, fine))
            self.decoders.append(nn.ModuleDict({"upsample": upsample, "fuse": fuse}))

    def forward(self, x: SparseTensor) -> list[SparseTensor]:
        results = [self.stem(x)]
        for encoder in self.encoders:
            results.append(encoder(results[-1]))
        for decoder, skip in zip(self.decoders, results[3::-1], strict=True):
            upsample, fuse = decoder.children()
            results.append(fuse(cat([upsample(results[-1]), skip])))
        return results


for _name in ("modules", "modules.blocks", "resnet", "unet"):  # The original is a package of these.
    sys.modules[f"{__name__}.{_name}"] = sys.modules[__name__]
