"""A sparse matrix times a dense one."""

from collections.abc import Sequence

from torch import Tensor

from hypervox import kernels

from .._checks import require, require_rows
from .pooling import Reduction


def spmm(
    rows: Tensor, cols: Tensor, vals: Tensor | None, size: Sequence[int], mat: Tensor, reduce: Reduction = "sum"
) -> Tensor:
    """``out[r] = reduce(vals[e] * mat[cols[e]] for each e with rows[e] == r)``, for a sparse matrix of `size`.

    `vals` is flat or one column. It may be None for ones, and must be for `"max"`.
    The result is differentiable in `vals` and `mat`.
    """
    if rows.dim() != 1 or cols.dim() != 1:
        raise ValueError("rows and cols must be flat tensors of integers")
    for index in (rows, cols):
        if index.is_floating_point():
            require((index == index.floor()).all(), "rows and cols must be whole numbers")
    require_rows(rows.shape[0], cols.shape[0], "{} rows do not match {} cols")
    require_rows(size[1], mat.shape[0], "a sparse matrix of {} columns cannot multiply one of {} rows")
    rows, cols = rows.to(mat.device).long(), cols.to(mat.device).long()
    inside = (rows >= 0) & (rows < size[0]) & (cols >= 0) & (cols < size[1])
    require(inside.all(), "an entry lies outside the size of the sparse matrix")
    order, starts = kernels.segments(rows.int(), size[0])
    if vals is not None:
        require_rows(vals.shape[0], rows.shape[0], "{} vals do not match {} rows")
        vals = (vals[:, 0] if vals.shape[1:] == (1,) else vals).index_select(0, order)
    return kernels.gather_reduce(mat, cols.int().index_select(0, order), starts, reduce, weights=vals)
