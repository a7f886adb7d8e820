"""Voxels, superpoints and collation. Works on NumPy arrays, and on torch tensors if it is given them."""

from ._collate import Batch, batch_coordinates, collate
from ._events import EventVoxels, is_on_event, voxelize_events
from ._pyramid import Pyramid, pyramid
from ._superpoints import Superpoints, local_features, superpoints
from ._voxelize import Voxels, voxelize

__all__ = [
    "Batch",
    "EventVoxels",
    "Pyramid",
    "Superpoints",
    "Voxels",
    "batch_coordinates",
    "collate",
    "is_on_event",
    "local_features",
    "pyramid",
    "superpoints",
    "voxelize",
    "voxelize_events",
]
