"""The set of cells behind a tensor's coordinates, which programs are free to replace or edit."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from hypervox.nn.topology import Cells, Geometry, take_rows

from ._generation import NEW, own_order, sample_first


class Link(NamedTuple):
    """What a strided layer leaves for the transposed one. `key` is its input's stride, its kernel and its stride."""

    key: tuple[tuple[int, ...], ...]
    fine: "Rows"
    geometry: Geometry
    spatial_range: tuple[int, ...] | None


def spacing_at(stride: tuple[int, ...]) -> tuple[int, ...]:
    return (1, 1, 1) if NEW else stride


def _counted_copy(coords: Tensor) -> Tensor:
    """A copy whose edits torch counts, which it does not for one made in inference mode."""
    if torch.compiler.is_compiling():
        return coords.clone()
    with torch.inference_mode(False):
        return coords.clone()


class Rows:
    """An immutable record of the cell of each row.

    Attributes:
        cells: The distinct cells.
        kept: The coordinates as they were, which no program sees.
        shown: The coordinates that layers hand out.
        repeats: If cells repeat, the first row of each cell and the cell of each row.
        origin: The strided layer that made these cells, if any.
    """

    def __init__(
        self,
        cells: Cells,
        kept: Tensor,
        shown: Tensor | None = None,
        repeats: tuple[Tensor, Tensor] | None = None,
        origin: Link | None = None,
    ) -> None:
        self.cells, self.kept, self.repeats, self.origin = cells, kept, repeats, origin
        eager = not torch.compiler.is_compiling()
        if shown is None or (eager and not shown.is_cpu and shown.is_inference()):
            shown = _counted_copy(kept)
        self.shown = shown
        self.edits = shown._version if eager and not shown.is_cpu else None

    @staticmethod
    def given(coords: Tensor, stride: tuple[int, ...]) -> "Rows":
        """The rows of a program's own coordinates."""
        columns, spacing = sample_first(coords), spacing_at(stride)
        if torch.compiler.is_compiling():  # A trace cannot branch on repeats, so it checks that there are none.
            return Rows(Cells(columns, spacing), coords.detach().clone(), coords)
        cells, first, places = Cells.distinct(columns, spacing)
        repeats = None if cells.rows == len(coords) else (_counted_copy(first.int()), _counted_copy(places.int()))
        return Rows(cells, coords.detach().clone(), coords, repeats)

    @staticmethod
    def made(cells: Cells, origin: Link | None = None) -> "Rows":
        """The rows of a layer's result."""
        return Rows(cells, own_order(cells.coordinates), origin=origin)

    def describe(self, coords: Tensor) -> bool:
        """Whether `coords` still holds these rows. A GPU is waited for only if it is another tensor, or was edited."""
        kept = self.kept
        if torch.compiler.is_compiling():
            if coords is not self.shown:
                return False
            torch._assert_async(
                (coords == kept).all(), "compiled code cannot follow coords edited in place: assign them"
            )
            return True
        if not isinstance(coords, Tensor) or coords.device != kept.device or coords.dtype != kept.dtype:
            return False
        unedited = coords is self.shown and self.edits is not None and coords._version == self.edits
        return unedited or (coords.shape == kept.shape and torch.equal(coords, kept))

    def shown_as(self, coords: Tensor | None) -> "Rows":
        """The same rows, handed out as these equal coordinates, or as a new copy."""
        return Rows(self.cells, self.kept, coords, self.repeats, self.origin)

    def restored(self, device: torch.device) -> "Rows":
        """The same rows on `device`, whatever has been done to the coordinates handed out."""
        if self.kept.device == device:
            return self.shown_as(self.shown if self.describe(self.shown) else None)
        repeats = self.repeats and (self.repeats[0].to(device), self.repeats[1].to(device))
        return Rows(self.cells.to(device), self.kept.to(device), None, repeats, self.origin)

    def per_cell(self, feats: Tensor) -> Tensor:
        """The features of each cell: those of its first row."""
        if self.repeats is None:
            return feats
        if len(feats) != len(self.kept):
            raise ValueError(f"{len(feats)} rows of features do not match {len(self.kept)} of coordinates")
        return take_rows(feats, self.repeats[0])

    def per_row(self, feats: Tensor) -> Tensor:
        """The features of each row, from those of each cell."""
        return feats if self.repeats is None else take_rows(feats, self.repeats[1])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"edits": None}  # A copied tensor counts its edits anew.
