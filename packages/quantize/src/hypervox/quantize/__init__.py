"""Points and events to voxels, and collation. Works on NumPy arrays, and on torch tensors if it is given them."""

from ._collate import Batch, batch_coordinates, collate
from ._voxelize import Voxels, voxelize

__all__ = ["Batch", "Voxels", "batch_coordinates", "collate", "voxelize"]
