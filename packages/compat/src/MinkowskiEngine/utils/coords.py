"""Maps between sparse tensors."""

from torch import Tensor

from hypervox.nn import SparseTensor


def get_coords_map(x: SparseTensor, y: SparseTensor) -> tuple[Tensor, Tensor]:
    """The rows of `x`, and the rows that hold them in `y`, a tensor of the same manager that is at least as coarse."""
    if any(0 < coarse < fine for fine, coarse in zip(x.tensor_stride, y.tensor_stride, strict=True)):
        raise ValueError(f"y, of stride {y.tensor_stride}, is finer than x, of stride {x.tensor_stride}")
    return x.coordinate_manager.stride_map(x.coordinate_map_key, y.coordinate_map_key)
