"""What describes a `PT-v3m1`: the sizes that its weights tell, and the settings that they do not."""

import dataclasses
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ..._arguments import per_axis
from ...topology.curves import Curve

# Each order's curve, and the columns of the coordinates that it reads, sample first.
ORDERS: dict[str, tuple[Curve, list[int]]] = {
    "z": ("morton", [0, 1, 2, 3]),
    "z-trans": ("morton", [0, 2, 1, 3]),
    "hilbert": ("hilbert", [0, 1, 2, 3]),
    "hilbert-trans": ("hilbert", [0, 2, 1, 3]),
}
_DEFAULT_HEADS = {"enc": (2, 4, 8, 16, 32), "dec": (4, 4, 8, 16)}
_DEFAULT_PATCH_SIZE = 1024

PerLevel = int | Sequence[int]


class Stage(NamedTuple):
    """The blocks of one level of the encoder or the decoder. `hidden` is the width of their perceptrons."""

    channels: int
    depth: int
    hidden: int


class Sizes(NamedTuple):
    """Stages go from fine to coarse. With no decoder, the network is in Pointcept's `enc_mode`."""

    in_channels: int
    encoder: list[Stage]
    decoder: list[Stage]
    qkv_bias: bool
    head: Literal["seg_head", "cls_head"] | None
    classes: int


def _per_level(value: PerLevel, levels: int, name: str) -> tuple[int, ...]:
    if isinstance(value, Sequence) and len(value) != levels:
        raise ValueError(f"{name} needs one value, or {levels} for these weights, not {value}")
    return per_axis(value, levels, name)


@dataclasses.dataclass(frozen=True)
class Settings:
    """Arguments of `PT-v3m1`, with its names, and the defaults that its published checkpoints were trained with."""

    order: str | Sequence[str] = tuple(ORDERS)
    stride: PerLevel = 2
    enc_num_head: PerLevel | None = None
    dec_num_head: PerLevel | None = None
    enc_patch_size: PerLevel = _DEFAULT_PATCH_SIZE
    dec_patch_size: PerLevel | None = None
    enable_flash: bool = True
    shuffle_orders: bool = True
    drop_path: float = 0.3
    attn_drop: float = 0.0
    pdnorm_conditions: Sequence[str] = ("ScanNet", "S3DIS", "Structured3D")
    condition: str | None = None  # Pointcept reads this from each batch.

    def orders(self) -> list[str]:
        names = [self.order] if isinstance(self.order, str) else list(self.order)
        if not names or any(name not in ORDERS for name in names):
            raise ValueError(f"order must be one or more of {', '.join(ORDERS)}, not {self.order!r}")
        return names

    def strides(self, sizes: Sizes) -> tuple[int, ...]:
        strides = _per_level(self.stride, len(sizes.encoder) - 1, "stride")
        if any(stride.bit_count() != 1 for stride in strides):
            raise ValueError(f"stride must be powers of 2, not {self.stride}")
        return strides

    def heads(self, side: Literal["enc", "dec"], stages: list[Stage]) -> tuple[int, ...]:
        name = f"{side}_num_head"
        given = getattr(self, name)
        heads = _per_level(_DEFAULT_HEADS[side][: len(stages)] if given is None else given, len(stages), name)
        if any(stage.depth and stage.channels % count for stage, count in zip(stages, heads, strict=True)):
            widths = tuple(stage.channels for stage in stages)
            raise ValueError(f"{name} is {heads}, which does not divide the weights' {side}_channels, {widths}")
        return heads

    def patch_sizes(self, sizes: Sizes) -> list[int]:
        """One for each level. Pointcept cuts a level into patches once, for the first block that runs there."""
        found = list(_per_level(self.enc_patch_size, len(sizes.encoder), "enc_patch_size"))
        if not sizes.decoder:
            return found
        given = _DEFAULT_PATCH_SIZE if self.dec_patch_size is None else self.dec_patch_size
        for level, size in enumerate(_per_level(given, len(sizes.decoder), "dec_patch_size")):
            if not sizes.encoder[level].depth:
                found[level] = size
            elif size != found[level] and self.dec_patch_size is not None and not self.enable_flash:
                raise NotImplementedError("with enable_flash=False, dec_patch_size must equal enc_patch_size")
        return found
