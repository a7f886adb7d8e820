"""Dense arrays as sparse tensors, and the layers that change a tensor's kind."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..tensors.base import TensorBase, require_kind
from ..tensors.field import TensorField
from ..tensors.sparse import SparseTensor
from .module import SparseModule


def _check_rank(shape: Sequence[int]) -> None:
    if len(shape) < 3:
        raise ValueError(f"a dense array needs a batch axis, a channel axis and spatial axes, not {tuple(shape)}")


def dense_coordinates(shape: Sequence[int]) -> Tensor:
    """The int32 coordinates of every cell of a `(B, C, *extent)` array, the last axis fastest."""
    _check_rank(shape)
    return torch.cartesian_prod(*(torch.arange(size, dtype=torch.int32) for size in (shape[0], *shape[2:])))


def to_sparse(
    x: Tensor, format: str | None = None, coordinates: object = None, device: torch.device | str | None = None
) -> SparseTensor:
    """The cells of a dense array in which any channel is not 0.

    `format` names the axes: `B` first, one `C`, and any other letter for space. The default is `BCX...X`.
    `coordinates` is not used, as in MinkowskiEngine.

    >>> to_sparse(torch.tensor([[[0.0, 5.0, 0.0]]])).C.tolist()
    [[0, 1]]
    """
    _check_rank(x.shape)
    if format is not None and (len(format) != x.dim() or format.rfind("B") != 0 or format.count("C") != 1):
        raise ValueError(f"format must name {x.dim()} axes, with B first and one C, not {format!r}")
    rows = x.movedim(1 if format is None else format.index("C"), -1)
    cells = (rows != 0).any(-1).nonzero()
    return SparseTensor(rows[cells.unbind(1)], cells.int(), device=device)


def to_sparse_all(dense_tensor: Tensor, coordinates: Tensor | None = None) -> SparseTensor:
    """Every cell of a `(B, C, *extent)` array. `coordinates`, if given, stand in for its `dense_coordinates`."""
    _check_rank(dense_tensor.shape)
    if coordinates is None:
        coordinates = dense_coordinates(dense_tensor.shape)
    return SparseTensor(dense_tensor.movedim(1, -1).flatten(0, -2), coordinates, device=dense_tensor.device)


class ToSparseTensor(SparseModule):
    """`TensorField.sparse` of a field; `to_sparse` of an array, or `to_sparse_all` with zeros or `coordinates`."""

    def __init__(self, remove_zeros: bool = True, coordinates: Tensor | None = None) -> None:
        super().__init__()
        self.remove_zeros = remove_zeros
        self.coordinates = coordinates

    def forward(self, input: TensorField | Tensor) -> SparseTensor:
        if isinstance(input, TensorField):
            return input.sparse()
        if not isinstance(input, Tensor):
            raise TypeError(f"ToSparseTensor takes a TensorField or a torch.Tensor, not {type(input).__name__}")
        if self.remove_zeros and self.coordinates is None:
            return to_sparse(input)
        return to_sparse_all(input, self.coordinates)


class ToDenseTensor(SparseModule):
    """The array of `SparseTensor.dense`."""

    def __init__(self, shape: Sequence[int] | None = None) -> None:
        super().__init__()
        self.shape = shape

    def forward(self, input: SparseTensor) -> Tensor:
        require_kind(input, SparseTensor, "ToDenseTensor")
        return SparseTensor.dense(input, self.shape)[0]


class ToFeature(SparseModule):
    """The features of a sparse tensor or a field."""

    def forward(self, x: TensorBase) -> Tensor:
        require_kind(x, TensorBase, "ToFeature")
        return x.F
