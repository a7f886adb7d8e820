"""How rows that share a cell merge."""

import enum
from typing import Literal

from torch import Tensor

from hypervox import kernels

from .._checks import require
from ..topology.rows import first_rows, take_rows


class SparseTensorQuantizationMode(enum.Enum):
    """What becomes of the rows that share a cell.

    `RANDOM_SUBSAMPLE` keeps the first, and `NO_QUANTIZATION` refuses them. Booleans merge by OR. Splatting is done by
    `TensorField.splat`, not by a mode.
    """

    RANDOM_SUBSAMPLE = 0
    UNWEIGHTED_AVERAGE = 1
    UNWEIGHTED_SUM = 2
    NO_QUANTIZATION = 3
    MAX_POOL = 4
    SPLAT_LINEAR_INTERPOLATION = 5


_REDUCTIONS: dict[str, Literal["sum", "mean", "max"]] = {
    "UNWEIGHTED_AVERAGE": "mean",
    "UNWEIGHTED_SUM": "sum",
    "MAX_POOL": "max",
}


def check_quantization_mode(mode: SparseTensorQuantizationMode) -> None:
    if not isinstance(mode, SparseTensorQuantizationMode):
        raise TypeError(f"quantization_mode must be a SparseTensorQuantizationMode, not {mode!r}")
    if mode is SparseTensorQuantizationMode.SPLAT_LINEAR_INTERPOLATION:
        raise ValueError("to splat, make a TensorField with another quantization_mode and call its splat()")


def merge_rows(features: Tensor, index: Tensor, starts: Tensor, mode: SparseTensorQuantizationMode) -> Tensor:
    """One row for each segment."""
    if mode.name in _REDUCTIONS:
        return kernels.gather_reduce(features, index, starts, _REDUCTIONS[mode.name])
    if mode is SparseTensorQuantizationMode.NO_QUANTIZATION:
        require((starts[1:] - starts[:-1] <= 1).all(), "NO_QUANTIZATION was asked for, but some rows share a cell")
    return take_rows(features, first_rows(index, starts))
