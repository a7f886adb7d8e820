"""The arguments that a convolution and its weight gradient share."""

from torch import Tensor

from .._backends import load_backend
from .._flops import holds_values
from .._values import Parts

# A kernel map, its reverse, and the back end that laid them out.
MAPS = "Tensor[] parts, bool mirrored, Tensor[] reverse_parts, bool reverse_mirrored, str backend"


def reversed_maps(
    parts: Parts, mirrored: bool, reverse_parts: Parts, reverse_mirrored: bool, backend: str
) -> tuple[Parts, bool, Parts, bool, str]:
    """The arguments `MAPS` of the convolution that goes the other way."""
    if parts and not reverse_parts:
        raise RuntimeError("this convolution has no reverse map: it was built, or traced, with gradients off")
    return reverse_parts, reverse_mirrored, parts, mirrored, backend


def count_pairs(features: Tensor, volume: int, parts: Parts, backend: str) -> int:
    """How many pairs of an input and an output row the map joins."""
    if not parts:
        return features.shape[0]
    return load_backend(backend).count_pairs(parts) if holds_values(parts[0]) else parts[0].shape[0] * volume
