"""Point Transformer V3 (Wu and others, 2024), on voxels. Its parameters have names of our own."""

import itertools
from collections.abc import Mapping

import torch
from torch import nn

from ..layers.convolution import Convolution
from ..layers.pointwise import Linear
from ..layers.pooling import MaxPooling
from ..tensors.sparse import SparseTensor
from ..topology import patches
from ..topology.curves import Curve
from .pointcept import loading
from .pointcept.network import PointceptTransformer
from .transformer_parts import Ascent, Block, normed, rising_rates


class PointTransformerV3(nn.Module):
    """A U-Net of attention along space-filling curves, which gives `out_channels` scores for each input row.

    Blocks take Morton's and Hilbert's curves in turn, each also with its first two axes exchanged. In training, each
    stage shuffles the four. A subclass sets the channels and blocks of each level down (`ENCODER`, `ENCODER_DEPTHS`)
    and up (`DECODER`, `DECODER_DEPTHS`), finest first, and the other sizes. `D` is the dimension.
    """

    ENCODER: tuple[int, ...] = (32, 64, 128, 256, 512)
    ENCODER_DEPTHS: tuple[int, ...] = (2, 2, 2, 6, 2)
    DECODER: tuple[int, ...] = (64, 64, 128, 256)
    DECODER_DEPTHS: tuple[int, ...] = (2, 2, 2, 2)
    STEM_SIZE, HEAD_CHANNELS, PATCH_SIZE, EXPANSION = 5, 16, 1024, 4
    DROP_PATH = 0.3  # At the coarsest level. It rises from 0 at the finest.

    def __init__(self, in_channels: int, out_channels: int, D: int = 3) -> None:
        super().__init__()
        self.D, first, axes = D, self.ENCODER[0], tuple(range(D))
        curves: tuple[Curve, ...] = ("morton", "hilbert")
        self.patterns = [(curve, order) for order in (axes, (*axes[1::-1], *axes[2:])) for curve in curves]
        self.stem = normed(Convolution(in_channels, first, self.STEM_SIZE, dimension=D), first)
        self.descents = nn.ModuleList(
            normed(Linear(fine, coarse, bias=False), coarse, MaxPooling(2, 2, dimension=D))
            for fine, coarse in itertools.pairwise(self.ENCODER)
        )
        self.encoder = self._stages(self.ENCODER, self.ENCODER_DEPTHS)
        widths = zip((*self.DECODER[1:], self.ENCODER[-1]), self.ENCODER[:-1], self.DECODER, strict=True)
        self.ascents = nn.ModuleList(itertools.starmap(Ascent, widths))
        self.decoder = self._stages(self.DECODER, self.DECODER_DEPTHS)
        self.final = Convolution(self.DECODER[0], out_channels, 1, bias=True, dimension=D)

    @staticmethod
    def from_pointcept(state_dict: Mapping[str, object], **config: object) -> PointceptTransformer:
        """The network that weights of Pointcept's `PT-v3m1` describe, in evaluation mode.

        It takes a `SparseTensor` on Pointcept's `grid_coord`. A backbone gives Pointcept's `feat`, and a segmentor or a
        classifier its scores. The result's `to_pointcept()` gives the weights back, under Pointcept's names.

        Args:
            state_dict: The weights, or a whole checkpoint. They are copied.
            **config: Arguments of `PT-v3m1`, such as the whole `backbone` of a configuration. The weights do not tell
                `order`, `stride`, `enc_num_head`, `dec_num_head`, `enc_patch_size` or `enable_flash`. These default to
                those of Pointcept's configurations, which have four orders and patches of 1,024.
                For weights with PDNorm, `condition` names the data set whose norms to use.
        """
        return loading.load(state_dict, config)

    def _stages(self, widths: tuple[int, ...], depths: tuple[int, ...]) -> nn.ModuleList:
        return nn.ModuleList(
            nn.ModuleList(
                Block(width, width // self.HEAD_CHANNELS, self.PATCH_SIZE, self.EXPANSION * width, rate, self.D)
                for rate in rates
            )
            for width, rates in zip(widths, rising_rates(self.DROP_PATH, depths), strict=True)
        )

    def _run(self, stage: nn.Module, x: SparseTensor, turn: int) -> SparseTensor:
        count = len(self.patterns)
        order = torch.randperm(count, device="cpu").tolist() if self.training else range(count)
        for place, block in enumerate(stage.children(), turn):
            x = block(x, patches(x.cells, self.PATCH_SIZE, *self.patterns[order[place % count]]))
        return x

    def forward(self, x: SparseTensor) -> SparseTensor:
        skips = [self._run(self.encoder[0], self.stem(x), 0)]
        for descend, stage in zip(self.descents, self.encoder[1:], strict=True):
            skips.append(self._run(stage, descend(skips[-1]), 0))
        x = skips.pop()
        for level in reversed(range(len(skips))):  # The way up goes on with the curves where the way down left off.
            x, _ = self.ascents[level](x, skips[level], x.cells.parents_of(skips[level].cells))
            x = self._run(self.decoder[level], x, self.ENCODER_DEPTHS[level])
        return self.final(x)


class PointTransformerV3Small(PointTransformerV3):
    """`PointTransformerV3` for a CPU: a block of 32 to 64 channels in each stage, and patches of 64."""

    ENCODER, ENCODER_DEPTHS = (32, 32, 48, 64, 64), (1, 1, 1, 1, 1)
    DECODER, DECODER_DEPTHS = (32, 32, 48, 64), (1, 1, 1, 1)
    STEM_SIZE, PATCH_SIZE, EXPANSION, DROP_PATH = 3, 64, 2, 0.0
