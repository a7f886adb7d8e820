"""The arrays that the voxelizers of `spconv.utils` take and return."""

from types import SimpleNamespace

import numpy as np

from .core_cc.tensorview_bind import Activation

__all__ = ["Tensor", "from_numpy", "gemm"]

gemm = SimpleNamespace(Activation=Activation)


class Tensor:
    """A view of a NumPy array."""

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    @property
    def shape(self) -> list[int]:
        """The extent of each axis."""
        return list(self._array.shape)

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self._array.ndim

    def dim(self, axis: int) -> int:
        """The extent of one axis."""
        return self._array.shape[axis]

    def cpu(self) -> "Tensor":
        """Itself."""
        return self

    def numpy(self) -> np.ndarray:
        """A copy of the values."""
        return self._array.copy()

    def numpy_view(self) -> np.ndarray:
        """The array itself."""
        return self._array


def from_numpy(arr: np.ndarray) -> Tensor:
    """Wrap an array, without a copy."""
    return Tensor(np.asarray(arr))
