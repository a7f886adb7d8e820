"""Which torchsparse this process is, and the order of its columns."""

import re
import warnings
from importlib import metadata

import torch
from torch import Tensor


def _installed() -> str | None:
    try:
        return metadata.version("torchsparse").partition("+")[0]
    except metadata.PackageNotFoundError:
        return None


_STAND_IN = _installed()
VERSION = _STAND_IN or "2.1.0"
_RELEASE = tuple(map(int, re.findall(r"\d+", VERSION)[:2]))

NEW = _RELEASE >= (2, 1)
"""Whether the sample comes first, and a stride divides the coordinates."""

IS_2_0 = not NEW and _RELEASE >= (2,)
"""2.0 is 1.4, except that it strides towards zero and `sparse_quantize` shifts nothing."""

OTHER_GENERATION = (
    f"hypervox is acting as torchsparse {VERSION}. If this program was written for {'1.4' if NEW else '2.1'}, "
    f"install that stand-in: hypervox stand-in torchsparse=={'1.4.0' if NEW else '2.1.0'}"
)


def _counts_up(column: Tensor) -> bool:
    """Whether a column could be the samples of a collated batch: 0, then 1, and so on."""
    if column[0] != 0:
        return False
    steps = column.diff()
    return bool(((steps == 0) | (steps == 1)).all())


def warn_of_old_columns(coords: Tensor) -> None:
    """With no stand-in, nobody has chosen 2.1, and 1.4's columns would give wrong values. A GPU is not waited for."""
    if _STAND_IN or torch.compiler.is_compiling() or not coords.is_cpu or len(coords) < 16:
        return
    if _counts_up(coords[:, 3]) and not _counts_up(coords[:, 0]):
        warnings.warn(
            f"these coords seem to have the sample last, but 2.1 has it first. {OTHER_GENERATION}", stacklevel=2
        )


def rolled(rows: Tensor, shift: int) -> Tensor:
    """``rows.roll(shift, 1)``, which a trace cannot follow without knowing the number of rows."""
    return torch.cat([rows[:, -shift:], rows[:, :-shift]], 1)


def check_coords(coords: Tensor) -> None:
    if not isinstance(coords, Tensor):
        raise TypeError(f"coords must be a torch.Tensor, not {type(coords).__name__}: batch with sparse_collate")
    if coords.dim() != 2 or coords.shape[1] != 4:
        columns = "sample, x, y, z" if NEW else "x, y, z, sample"
        raise ValueError(f"coords must have the four columns ({columns}), not the shape {tuple(coords.shape)}")


def sample_first(coords: Tensor) -> Tensor:
    """A tensor's coordinates in hypervox's order."""
    check_coords(coords)
    return coords if NEW else rolled(coords, 1)


def own_order(cells: Tensor) -> Tensor:
    """The inverse of `sample_first`."""
    return cells if NEW else rolled(cells, -1)
