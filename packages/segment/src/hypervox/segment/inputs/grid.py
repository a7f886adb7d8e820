"""Positions in voxels, and their cells."""

import numpy as np

# Every grid, the networks' coarsest included, repeats after this many voxels.
ALIGNMENT = 16
MAX_EXTENT = 2**29
# Beyond this, float64 no longer places a point within its voxel.
_FARTHEST = 2.0**44


def in_voxels(xyz: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Positions in voxels from the origin, so that a place has the same cell in every file and block."""
    farthest = max(-float(xyz.min(initial=0)), float(xyz.max(initial=0)))
    shortest = np.abs(edges).min()  # the last is negative where z is a depth
    if farthest >= _FARTHEST * shortest:
        raise ValueError(f"a coordinate of magnitude {farthest:g} is out of range for voxels of {shortest:g}")
    return xyz / edges


def local_cells(positions: np.ndarray) -> np.ndarray:
    """int32 cells, counted from an aligned corner near the points."""
    cells = np.empty(positions.shape, np.int32)
    for axis, values in enumerate(positions.T):
        values = np.floor(values)
        values -= values.min() // ALIGNMENT * ALIGNMENT
        if values.max() > MAX_EXTENT:
            raise ValueError(
                f"the coordinates are out of range: {'xyz'[axis]} spans {values.max():.3g} voxels, "
                f"and the limit is {MAX_EXTENT:.3g}; remove stray points, or use larger voxels"
            )
        cells[:, axis] = values
    return cells
