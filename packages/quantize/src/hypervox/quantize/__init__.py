"""Points and events to voxels, and collation. Works on NumPy arrays, and on torch tensors if it is given them."""

from ._collate import Batch, batch_coordinates, collate
from ._events import EventVoxels, voxelize_events
from ._pyramid import Pyramid, pyramid
from ._voxelize import Voxels, voxelize

__all__ = [
    "Batch",
    "EventVoxels",
    "Pyramid",
    "Voxels",
    "batch_coordinates",
    "collate",
    "pyramid",
    "voxelize",
    "voxelize_events",
]
