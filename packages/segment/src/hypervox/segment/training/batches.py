"""Training batches. Each crop follows from the seed, the step and its place in the batch, and from nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hypervox import quantize

from ..recipes.current import Crop
from .settings import Settings
from .training_set import TrainingSet


class Batch(NamedTuple):
    """The network's four arguments, and each scored row's points of each class, its weight and its stake."""

    coordinates: torch.Tensor
    features: torch.Tensor
    voxel_of_point: torch.Tensor
    points: torch.Tensor
    votes: torch.Tensor
    weights: torch.Tensor
    stakes: torch.Tensor


@dataclass
class Batches(torch.utils.data.Dataset):
    """`batches[step]` has the crops at `places`. Workers, processes and resumed runs share no random state."""

    data: TrainingSet
    places: Sequence[int]
    settings: Settings

    def __getitem__(self, step: int) -> Batch:
        randoms = [np.random.default_rng([self.settings.seed, step, place]) for place in self.places]
        crops = self.data.recipe.crops(self.data, self.settings, randoms)
        cells, features, voxel_of_point, *of_points = zip(*crops or [self._nothing()], strict=True)
        firsts = np.cumsum([0, *map(len, cells)])
        shifted = [rows + first for rows, first in zip(voxel_of_point, firsts, strict=False)]
        joined = map(np.concatenate, (features, shifted, *of_points))
        return Batch(*map(torch.from_numpy, (quantize.batch_coordinates(list(cells)), *joined)))

    def _nothing(self) -> Crop:
        channels = self.data.features.channels
        classes = self.data.sizes.shape[1]
        features, points, votes = (
            np.empty((0, width), np.float32) for width in (channels, self.data.features.point_channels, classes)
        )
        weights = np.empty(0, np.float32)
        return Crop(np.empty((0, 3), np.int32), features, np.empty(0, np.int64), points, votes, weights, weights)
