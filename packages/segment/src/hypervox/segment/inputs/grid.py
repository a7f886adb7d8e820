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


def corner_of(*parts: np.ndarray) -> list[float]:
    """The corner of the coarsest grid that lies just below all these positions."""
    corner = []
    for axis in range(parts[0].shape[1]):
        least = min(part[:, axis].min(initial=np.inf) for part in parts) // ALIGNMENT * ALIGNMENT
        span = np.floor(max(part[:, axis].max(initial=-np.inf) for part in parts)) - least
        if span > MAX_EXTENT:
            raise ValueError(
                f"the coordinates are out of range: {'xyz'[axis]} spans {span:.3g} voxels, "
                f"and the limit is {MAX_EXTENT:.3g}; remove stray points, or use larger voxels"
            )
        corner.append(float(least))
    return corner


def local_cells(positions: np.ndarray) -> np.ndarray:
    """int32 cells, counted from an aligned corner near the points."""
    cells = np.empty(positions.shape, np.int32)
    for axis, least in enumerate(corner_of(positions)):
        cells[:, axis] = np.floor(positions[:, axis]) - least
    return cells
