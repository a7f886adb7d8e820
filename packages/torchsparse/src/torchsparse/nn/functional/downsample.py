"""The cells of a strided or a generative layer."""

from typing import TYPE_CHECKING

from torch import Tensor

from hypervox.nn.topology import Cells

from ... import _windows
from ..._generation import NEW, own_order, sample_first
from ..._windows import Triple
from ...tensor import get_allow_negative_coordinates
from ...utils.utils import PerAxis, make_ntuple
from .conv_config import checked

__all__ = ["spdownsample", "spupsample_generative"]


def coarse_cells(
    cells: Cells, size: Triple, stride: Triple, padding: Triple, spatial_range: Triple | None, mode: str | None
) -> Cells:
    """`mode` is the `downsample_mode` under 2.1's ``kmap_mode="hashmap"``, and otherwise None."""
    if not NEW:
        return _windows.old_cells(cells, size, stride)
    if mode is not None and (mode == "minkowski" or _windows.is_block(size, stride)):
        return _windows.floored_cells(cells, stride)
    return _windows.new_cells(cells, size, stride, padding, spatial_range, get_allow_negative_coordinates())


def _downsampled(
    coords: Tensor, spacing: PerAxis, size: PerAxis, stride: PerAxis, padding: PerAxis, extent: Triple | None, mode: str
) -> Tensor:
    cells = Cells.distinct(sample_first(coords), spacing)[0]
    found = coarse_cells(cells, make_ntuple(size, 3), make_ntuple(stride, 3), make_ntuple(padding, 3), extent, mode)
    return own_order(found.coordinates)


def spupsample_generative(
    _coords: Tensor,
    stride: PerAxis = 2,
    kernel_size: PerAxis = 2,
    padding: PerAxis = 0,
    spatial_range: PerAxis | None = None,
) -> Tensor:
    """The sorted coordinates that a generative layer writes. `spatial_range` is the result's. `padding` is ignored."""
    cells = Cells.distinct(sample_first(_coords))[0]
    extent = None if spatial_range is None else make_ntuple(spatial_range, 4)
    found = _windows.generated_cells(cells, make_ntuple(kernel_size, 3), make_ntuple(stride, 3), extent)
    return own_order(found.coordinates)


if TYPE_CHECKING or NEW:

    def spdownsample(
        _coords: Tensor,
        stride: PerAxis = 2,
        kernel_size: PerAxis = 2,
        padding: PerAxis = 0,
        spatial_range: PerAxis | None = None,
        downsample_mode: str = "spconv",
    ) -> Tensor:
        """The sorted coordinates that a strided layer writes under ``kmap_mode="hashmap"``.

        In 1.4 the parameters are `coords`, `stride`, `kernel_size` and `tensor_stride`.
        """
        extent = None if spatial_range is None else make_ntuple(spatial_range, 4)
        mode = checked("downsample_mode", downsample_mode)
        return _downsampled(_coords, 1, kernel_size, stride, padding, extent, mode)

else:

    def spdownsample(
        coords: Tensor, stride: PerAxis = 2, kernel_size: PerAxis = 2, tensor_stride: PerAxis = 1
    ) -> Tensor:
        """The coordinates that a strided layer writes, sorted by sample, x, y and z."""
        return _downsampled(coords, tensor_stride, kernel_size, stride, 0, None, "spconv")
