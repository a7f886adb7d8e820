"""Which torchsparse this process is, and the order of its columns."""

import re
from importlib import metadata

import torch
from torch import Tensor


def _installed() -> str:
    try:
        return metadata.version("torchsparse").partition("+")[0]
    except metadata.PackageNotFoundError:
        return "2.1.0"


VERSION = _installed()
_RELEASE = tuple(map(int, re.findall(r"\d+", VERSION)[:2]))

NEW = _RELEASE >= (2, 1)
"""Whether the sample comes first, and a stride divides the coordinates."""

IS_2_0 = not NEW and _RELEASE >= (2,)
"""2.0 is 1.4, except that it strides towards zero and `sparse_quantize` shifts nothing."""


def rolled(rows: Tensor, shift: int) -> Tensor:
    """``rows.roll(shift, 1)``, which a trace cannot follow without knowing the number of rows."""
    return torch.cat([rows[:, -shift:], rows[:, :-shift]], 1)


def sample_first(coords: Tensor) -> Tensor:
    """A tensor's coordinates in hypervox's order."""
    if not isinstance(coords, Tensor):
        raise TypeError(f"coords must be a torch.Tensor, not {type(coords).__name__}: batch with sparse_collate")
    if coords.dim() != 2 or coords.shape[1] != 4:
        columns = "sample, x, y, z" if NEW else "x, y, z, sample"
        raise ValueError(f"coords must have the four columns ({columns}), not the shape {tuple(coords.shape)}")
    return coords if NEW else rolled(coords, 1)


def own_order(cells: Tensor) -> Tensor:
    """The inverse of `sample_first`."""
    return cells if NEW else rolled(cells, -1)
