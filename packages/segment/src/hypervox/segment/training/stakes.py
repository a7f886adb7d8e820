"""How far a terrain would move if a point were wrongly put into the ground class, or left out. Lengths are in voxels.

An IoU counts a roof that is taken for ground as it counts a tuft of grass. A terrain is ruined by the one, and hardly
changed by the other. So the loss has a second term, for ground or not, in which each point counts by its stake.
"""

import numpy as np
import torch
from torch import Tensor

from hypervox import coords

# A stake rises by 1 for each such height.
_STEP = 2.0
_MOST = 12.0
# A terrain survives the loss of many of its points, but not the gain of one. So the ground's own count for less.
_MOST_OF_GROUND = 3.0
_NEIGHBOURS = 3


def stakes_of(positions: np.ndarray, is_ground: np.ndarray, heights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """float32 stakes for some `rows` of a crop, whose points have the `heights` of `Inputs`.

    Other points count by how far they lie above or below the ground round them. The ground counts where it stands
    out from the features' guess at it, as on a crag or at the brink of a cliff.
    """
    ground = positions[is_ground]
    gaps = np.full(len(rows), np.inf)
    if len(ground):
        nearest = coords.nearest(ground[:, :2], positions[rows, :2], k=min(_NEIGHBOURS, len(ground))).index
        rises = positions[rows, 2] - ground[nearest.T, 2]
        gaps = np.maximum(rises.min(0), -rises.max(0))  # negative between the lowest and the highest, as on a slope
    of_others = (gaps / _STEP - 1).clip(0, _MOST)
    of_ground = (np.abs(heights[rows]) / _STEP - 0.25).clip(0, _MOST_OF_GROUND)
    return np.where(is_ground[rows], of_ground, of_others).astype(np.float32)


def staked_entropy(logs: Tensor, truth: Tensor, stakes: Tensor, ground: int) -> Tensor:
    """The cross-entropy of ground or not, summed by the `(N,)` stakes. `logs` and `truth` are `(classes, N)`."""
    others = torch.cat([logs[:ground], logs[ground + 1 :]]).logsumexp(0)
    return -(stakes * torch.where(truth[ground] > 0, logs[ground], others)).sum()
