"""FlexGEMM's coordinates as sets of cells."""

from torch import Tensor

from hypervox.nn import topology


def check_coords(coords: Tensor) -> None:
    if coords.shape[1:] != (4,):
        raise ValueError(f"the coordinates must have the shape (rows, 4), batch index first, not {tuple(coords.shape)}")


def cells_of(coords: Tensor) -> topology.Cells:
    check_coords(coords)
    return topology.Cells(coords)
