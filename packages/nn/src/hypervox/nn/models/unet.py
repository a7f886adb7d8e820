"""The MinkUNet family, with the parameter names of published checkpoints."""

from torch import nn

from hypervox.kernels.internals import member

from ..layers.batch_norm import BatchNorm
from ..layers.blocks import BasicBlock, Bottleneck, run_unit
from ..layers.convolution import Convolution, ConvolutionTranspose
from ..layers.relu import ReLU
from ..layers.stacks import cat
from ..tensors.sparse import SparseTensor
from .stages import Block, initialise, residual_stage

# Each stage's strided convolution, norm and blocks.
_DOWN = tuple((f"conv{i}p{2 ** (i - 1)}s2", f"bn{i}", f"block{i}") for i in range(1, 5))
_UP = tuple((f"convtr{i}p{2 ** (8 - i)}s2", f"bntr{i}", f"block{i + 1}") for i in range(4, 8))
_STEM = ("conv0p1s1", "bn0")


class MinkUNetBase(nn.Module):
    """A U-Net of four residual stages down and four up, which gives `out_channels` scores for each input row.

    A subclass sets `BLOCK`, the blocks per stage in `LAYERS`, the stages' widths in `PLANES` and the stem's width in
    `INIT_DIM`. `D` is the dimension.
    """

    BLOCK: Block = BasicBlock
    LAYERS: tuple[int, ...] = (2, 2, 2, 2, 2, 2, 2, 2)
    PLANES: tuple[int, ...] = (32, 64, 128, 256, 256, 128, 96, 96)
    INIT_DIM = 32

    def __init__(self, in_channels: int, out_channels: int, D: int = 3) -> None:
        super().__init__()
        self.D = D
        self.conv0p1s1 = Convolution(in_channels, self.INIT_DIM, 5, dimension=D)
        self.bn0 = BatchNorm(self.INIT_DIM)
        width = self.INIT_DIM
        skips = []
        for (conv, norm, blocks), planes, count in zip(_DOWN + _UP, self.PLANES, self.LAYERS, strict=True):
            if (conv, norm, blocks) in _DOWN:
                skips.append(width)
                self.add_module(conv, Convolution(width, width, 2, 2, dimension=D))
                self.add_module(norm, BatchNorm(width))
            else:
                self.add_module(conv, ConvolutionTranspose(width, planes, 2, 2, dimension=D))
                self.add_module(norm, BatchNorm(planes))
                width = planes + skips.pop()
            self.add_module(blocks, residual_stage(self.BLOCK, width, planes, count, D))
            width = planes * self.BLOCK.expansion
        self.final = Convolution(width, out_channels, 1, bias=True, dimension=D)
        self.relu = ReLU(inplace=True)
        initialise(self)

    def _unit(self, conv: str, norm: str) -> list[nn.Module]:
        return [member(self, conv), member(self, norm), member(self, "relu")]

    def foldable_layers(self) -> list[nn.Module]:
        """Each convolution outside the blocks, with the norm and the ReLU that follow it, for `fuse`."""
        return [layer for conv, norm, *_ in (_STEM, *_DOWN, *_UP) for layer in self._unit(conv, norm)]

    def forward(self, x: SparseTensor) -> SparseTensor:
        x = run_unit(self._unit(*_STEM), x)
        skips = []
        for conv, norm, blocks in _DOWN:
            skips.append(x)
            x = getattr(self, blocks)(run_unit(self._unit(conv, norm), x))
        for conv, norm, blocks in _UP:
            x = getattr(self, blocks)(cat(run_unit(self._unit(conv, norm), x), skips.pop()))
        return self.final(x)


class MinkUNet14(MinkUNetBase):
    """A MinkUNet of 8 basic blocks."""

    LAYERS = (1, 1, 1, 1, 1, 1, 1, 1)


class MinkUNet18(MinkUNetBase):
    """A MinkUNet of 16 basic blocks."""

    LAYERS = (2, 2, 2, 2, 2, 2, 2, 2)


class MinkUNet34(MinkUNetBase):
    """A MinkUNet of 23 basic blocks."""

    LAYERS = (2, 3, 4, 6, 2, 2, 2, 2)


class MinkUNet50(MinkUNetBase):
    """A MinkUNet of 23 bottleneck blocks."""

    BLOCK = Bottleneck
    LAYERS = (2, 3, 4, 6, 2, 2, 2, 2)


class MinkUNet101(MinkUNetBase):
    """A MinkUNet of 40 bottleneck blocks."""

    BLOCK = Bottleneck
    LAYERS = (2, 3, 4, 23, 2, 2, 2, 2)


class MinkUNet14A(MinkUNet14):
    """`MinkUNet14` with decoder widths 128, 128, 96, 96."""

    PLANES = (32, 64, 128, 256, 128, 128, 96, 96)


class MinkUNet14B(MinkUNet14):
    """`MinkUNet14` with decoder widths 128, 128, 128, 128."""

    PLANES = (32, 64, 128, 256, 128, 128, 128, 128)


class MinkUNet14C(MinkUNet14):
    """`MinkUNet14` with decoder widths 192, 192, 128, 128."""

    PLANES = (32, 64, 128, 256, 192, 192, 128, 128)


class MinkUNet14D(MinkUNet14):
    """`MinkUNet14` with decoder widths 384, 384, 384, 384."""

    PLANES = (32, 64, 128, 256, 384, 384, 384, 384)


class MinkUNet18A(MinkUNet18):
    """`MinkUNet18` with decoder widths 128, 128, 96, 96."""

    PLANES = (32, 64, 128, 256, 128, 128, 96, 96)


class MinkUNet18B(MinkUNet18):
    """`MinkUNet18` with decoder widths 128, 128, 128, 128."""

    PLANES = (32, 64, 128, 256, 128, 128, 128, 128)


class MinkUNet18D(MinkUNet18):
    """`MinkUNet18` with decoder widths 384, 384, 384, 384."""

    PLANES = (32, 64, 128, 256, 384, 384, 384, 384)


class MinkUNet34A(MinkUNet34):
    """`MinkUNet34` with decoder widths 256, 128, 64, 64."""

    PLANES = (32, 64, 128, 256, 256, 128, 64, 64)


class MinkUNet34B(MinkUNet34):
    """`MinkUNet34` with decoder widths 256, 128, 64, 32."""

    PLANES = (32, 64, 128, 256, 256, 128, 64, 32)


class MinkUNet34C(MinkUNet34):
    """`MinkUNet34` with decoder widths 256, 128, 96, 96."""

    PLANES = (32, 64, 128, 256, 256, 128, 96, 96)
