"""The set of cells behind a tensor's coordinates, which programs are free to replace or edit."""

from typing import NamedTuple

import torch
from torch import Tensor

from hypervox.kernels.internals import build_for_cache
from hypervox.nn.topology import Cells, Geometry, Placement, Snapshot

from ._generation import NEW, check_coords, own_order, sample_first, warn_of_old_columns


class Link(NamedTuple):
    """What a strided layer leaves for the transposed one. `key` is its input's stride, its kernel and its stride."""

    key: tuple[tuple[int, ...], ...]
    fine: "Rows"
    geometry: Geometry
    spatial_range: tuple[int, ...] | None


class Rows:
    """An immutable record of the cell of each row.

    Attributes:
        snapshot: Its tensor is the coordinates that layers hand out.
        origin: The strided layer that made these cells, if any.
    """

    def __init__(self, placement: Placement, snapshot: Snapshot, origin: Link | None = None) -> None:
        self.placement = placement
        self.snapshot = snapshot
        self.origin = origin

    @staticmethod
    def of(coords: Tensor, stride: tuple[int, ...], *earlier: "Rows | None") -> "Rows":
        """The rows of a program's coordinates. They are those of an earlier record, if that still describes them."""
        check_coords(coords)
        return build_for_cache(lambda: _look_up(coords, (1, 1, 1) if NEW else stride, earlier), (coords,))

    @staticmethod
    def made(cells: Cells, origin: Link | None = None) -> "Rows":
        """The rows of a layer's result."""
        snapshot = build_for_cache(lambda: Snapshot(own_order(cells.coordinates)), (cells.coordinates,))
        return Rows(Placement(cells), snapshot, origin)

    def restored(self, device: torch.device) -> "Rows":
        """The same rows on `device`, whatever has been done to the coordinates handed out."""
        return build_for_cache(lambda: self._restore(device), (self.snapshot.values,))

    def _restore(self, device: torch.device) -> "Rows":
        values = self.snapshot.values
        if values.device != device:
            return Rows(self.placement.to(device), Snapshot(values.to(device)), self.origin)
        if self.snapshot.matches(self.snapshot.tensor):
            return self
        return Rows(self.placement, Snapshot(values), self.origin)


def _watched(values: Tensor, coords: Tensor) -> Snapshot:
    """On a GPU, layers hand out a copy of an inference tensor: each would have to wait to compare the tensor itself."""
    is_uncounted = not torch.compiler.is_compiling() and not coords.is_cpu and coords.is_inference()
    return Snapshot(values, None if is_uncounted else coords)


def _look_up(coords: Tensor, spacing: tuple[int, ...], earlier: tuple[Rows | None, ...]) -> Rows:
    for known in earlier:
        if known is not None and known.placement.cells.spacing == spacing and known.snapshot.matches(coords):
            if coords is known.snapshot.tensor:
                return known
            return Rows(known.placement, _watched(known.snapshot.values, coords), known.origin)
    warn_of_old_columns(coords)
    placement = Placement.of(sample_first(coords), spacing)
    values = placement.coordinates if NEW and coords.dtype == torch.int32 else coords.detach().clone()
    return Rows(placement, _watched(values, coords))
