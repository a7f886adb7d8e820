"""The network. It has the blocks of our own Point Transformer V3, but joins and orders them as Pointcept does."""

import functools
import itertools
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from hypervox import kernels

from ..._checks import require
from ...layers.batch_norm import BatchNorm
from ...layers.convolution import Convolution
from ...layers.nonlinearities import Dropout
from ...layers.pointwise import Linear
from ...layers.pooling import GlobalAvgPooling, MaxPooling
from ...layers.relu import ReLU
from ...tensors.sparse import SparseTensor
from ...topology import Cells, Groups, patches_along, take_rows, whole_samples
from ...topology.coordinates import uploaded
from ..transformer_parts import Ascent, Block, normed, rising_rates
from .design import ORDERS, Settings, Sizes
from .names import pointcept_views

_NORM = functools.partial(BatchNorm, eps=1e-3, momentum=0.01)


class _Skip(NamedTuple):
    """What a level of the encoder leaves for the way up. `parents` are rows of the next coarser level."""

    x: SparseTensor
    patches: list[Groups]
    parents: Tensor


def _grid(cells: Cells) -> Tensor:
    """The int64 coordinates in steps of the spacing: Pointcept's `batch` and `grid_coord`."""
    coordinates = cells.coordinates.long()
    return coordinates // uploaded([1, *cells.spacing], coordinates)


def _curve_depth(cells: Cells) -> Tensor:
    """The bits of the batch's extent. It stays a tensor, so that a traced program takes any extent."""
    steps = _grid(cells)[:, 1:].flatten()
    require((steps >= 0).all(), "Pointcept's network takes no negative coordinates: subtract each sample's least")
    extent = nn.functional.pad(steps, (0, 1)).amax(0) + 1
    return (extent >= uploaded([2**bit for bit in range(32)], extent)).sum()


def _before_pooling(x: SparseTensor, depth: Tensor, stride: int) -> tuple[SparseTensor, Tensor]:
    """What to pool, and the depth of the curves after that.

    Pointcept merges no cells where the stride exceeds the curves' cube. Here they then move apart, to a block each.
    """
    bits = stride.bit_length() - 1
    merges = depth >= bits
    if stride > 2:  # A cube that is narrower than 2 has one cell anyway.
        samples, places = x.C.split([1, 3], 1)
        apart = torch.cat([samples, torch.where(merges, places, places * stride)], 1)
        x = x.with_cells(Cells(kernels.CellSet(apart, x.cells.cell_set.order), x.cells.spacing), x.F)
    return x, torch.where(merges, depth - bits, depth)


def _head(sizes: Sizes) -> nn.Module:
    if sizes.head == "seg_head":
        stages = sizes.decoder[:1] or sizes.encoder
        return Linear(sum(stage.channels for stage in stages), sizes.classes)
    if sizes.head == "cls_head":
        widths = ((sizes.decoder[0] if sizes.decoder else sizes.encoder[-1]).channels, 256, 128)
        hidden = ((Linear(*pair), BatchNorm(pair[1]), ReLU(), Dropout(0.5)) for pair in itertools.pairwise(widths))
        return nn.Sequential(GlobalAvgPooling(), *itertools.chain(*hidden), Linear(widths[-1], sizes.classes))
    return nn.Identity()


class PointceptTransformer(nn.Module):
    """What `PointTransformerV3.from_pointcept` returns. `head` makes scores of the features, and may be replaced."""

    def __init__(self, sizes: Sizes, settings: Settings) -> None:
        super().__init__()
        self.sizes = sizes
        self.settings = settings
        self.orders = settings.orders()
        self.strides = settings.strides(sizes)
        self.patch_sizes = settings.patch_sizes(sizes)
        down = [stage.channels for stage in sizes.encoder]
        up = [*(stage.channels for stage in sizes.decoder), down[-1]]
        self.stem = normed(Convolution(sizes.in_channels, down[0], 5, dimension=3), down[0], norm=_NORM)
        self.descents = nn.ModuleList(
            normed(Linear(fine, coarse), coarse, MaxPooling(stride, stride, dimension=3), norm=_NORM)
            for (fine, coarse), stride in zip(itertools.pairwise(down), self.strides, strict=True)
        )
        self.encoder = self._stages("enc")
        self.ascents = nn.ModuleList(
            Ascent(up[level + 1], down[level], up[level], bias=True, norm=_NORM) for level in range(len(sizes.decoder))
        )
        self.decoder = self._stages("dec") if sizes.decoder else nn.ModuleList()
        self.head = _head(sizes)

    def _stages(self, side: Literal["enc", "dec"]) -> nn.ModuleList:
        stages = self.sizes.encoder if side == "enc" else self.sizes.decoder
        heads = self.settings.heads(side, stages)
        rates = rising_rates(self.settings.drop_path, [stage.depth for stage in stages])
        block = functools.partial(Block, qkv_bias=self.sizes.qkv_bias, attention_dropout=self.settings.attn_drop)
        return nn.ModuleList(
            nn.ModuleList(
                block(stage.channels, heads[level], self.patch_sizes[level], stage.hidden, rate, dimension=3)
                for rate in sorted(rates[level], reverse=side == "dec")
            )
            for level, stage in enumerate(stages)
        )

    def to_pointcept(self) -> dict[str, Tensor]:
        """A copy of the weights with Pointcept's names and layouts, which it and `from_pointcept` both load."""
        return {name: view.clone(memory_format=torch.contiguous_format) for name, view in pointcept_views(self).items()}

    def _patch_size(self, cells: Cells, level: int) -> int | Tensor:
        size = self.patch_sizes[level]
        if self.settings.enable_flash:
            return size
        # Without flash-attn all patches are equally long, so none is longer than the batch's shortest sample.
        _, starts, ends = whole_samples(cells)
        return nn.functional.pad(ends - starts, (0, 1), value=size).amin(0)

    def _patches(self, cells: Cells, depth: Tensor, level: int) -> list[Groups]:
        """A level's patches along each order. The encoder's blocks take them in turn, and so do the decoder's."""
        shuffles = self.training and self.settings.shuffle_orders
        blocks = [stages[level].depth for stages in (self.sizes.encoder, self.sizes.decoder) if level < len(stages)]
        names = self.orders if shuffles else self.orders[: max(1, *blocks)]
        grid = _grid(cells)
        orders = [
            kernels.curve_order(grid.index_select(1, uploaded(columns, grid)), curve, depth)
            for curve, columns in (ORDERS[name] for name in names)
        ]
        if shuffles:  # On the device, so that training is one graph too.
            orders = list(torch.stack(orders).index_select(0, torch.randperm(len(orders), device=grid.device)))
        size = self._patch_size(cells, level)
        return [patches_along(cells, order, size) for order in orders]

    @staticmethod
    def _run(
        stage: nn.Module, x: SparseTensor, patches: list[Groups], skip: SparseTensor | None = None
    ) -> SparseTensor:
        """In Pointcept's decoder, the first convolution of a level reads the `skip` without the unpooled features."""
        for place, block in enumerate(stage.children()):
            x = block(x, patches[place % len(patches)], skip if place == 0 else None)
        return x

    def _decode(self, x: SparseTensor, skips: list[_Skip]) -> SparseTensor:
        for level, skip in reversed(list(enumerate(skips))):
            x, projected = self.ascents[level](x, skip.x, skip.parents)
            x = self._run(self.decoder[level], x, skip.patches, projected)
        return x

    def forward(self, x: SparseTensor) -> SparseTensor:
        x = self.stem(x)
        depth = _curve_depth(x.cells)
        patches = self._patches(x.cells, depth, 0)
        x = self._run(self.encoder[0], x, patches)
        skips = []
        for level, (descend, stride) in enumerate(zip(self.descents, self.strides, strict=True), 1):
            fine, depth = _before_pooling(x, depth, stride)
            coarse = descend(fine)
            skips.append(_Skip(x, patches, coarse.cells.parents_of(fine.cells)))
            patches = self._patches(coarse.cells, depth, level)
            x = self._run(self.encoder[level], coarse, patches)
        if self.sizes.decoder:
            x = self._decode(x, skips)
        elif self.sizes.head == "seg_head":  # It reads the features of every level, finest first.
            for skip in reversed(skips):
                x = skip.x.with_features(kernels.concatenate([skip.x.F, take_rows(x.F, skip.parents)]))
        elif skips:  # Pointcept's pooled rows lie along the first order.
            order = patches[0].order
            cells = Cells(kernels.cell_set(x.C.index_select(0, order)), x.cells.spacing)
            x = x.with_cells(cells, take_rows(x.F, order))
        return self.head(x)
