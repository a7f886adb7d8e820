"""Training batches. Each crop follows from the seed, the step and its place in the batch, and from nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from hypervox import quantize

from ..data.classes import IGNORED
from ..inputs.features import network_input
from . import augmentation
from .settings import Settings
from .training_set import TrainingSet

# The share of crops that are centred on a class drawn evenly, however rare it is.
_AIMED = 0.5


class Batch(NamedTuple):
    """The network's four arguments, how many points of each class every scored row stands for, and its weight."""

    coordinates: torch.Tensor
    features: torch.Tensor
    voxel_of_point: torch.Tensor
    points: torch.Tensor
    votes: torch.Tensor
    weights: torch.Tensor


@dataclass
class Batches(torch.utils.data.Dataset):
    """`batches[step]` has the crops at `places`. Workers, processes and resumed runs share no random state."""

    data: TrainingSet
    places: Sequence[int]
    settings: Settings

    def __getitem__(self, step: int) -> Batch:
        make = self._crop if self.data.features.VERSION > 1 else self._crop_of_version_1
        crops = [make(np.random.default_rng([self.settings.seed, step, place])) for place in self.places]
        cells, features, voxel_of_point, points, votes, weights = zip(*crops or [self._nothing()], strict=True)
        firsts = np.cumsum([0, *map(len, cells)])
        shifted = [rows + first for rows, first in zip(voxel_of_point, firsts, strict=False)]
        joined = map(np.concatenate, (features, shifted, points, votes, weights))
        return Batch(*map(torch.from_numpy, (quantize.batch_coordinates(list(cells)), *joined)))

    def _crop(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        data = self.data
        aim = int(random.choice(np.flatnonzero(data.sizes.any(0)))) if random.random() < _AIMED else None
        sizes = data.labelled_voxels if aim is None else data.sizes[:, aim]
        scan = data.scans[random.choice(len(sizes), p=sizes / sizes.sum())]
        positions, encoded, kinds = scan.crop(self.settings.crop_voxels, random, aim)
        if self.settings.augment:
            positions, encoded, kinds = augmentation.augmented(positions, encoded, kinds, data.features, random)
        voxels, inputs, points = network_input(positions, data.features.of_points(positions, encoded))
        # Points of one voxel teach much the same, so about one for each is scored.
        scored = np.flatnonzero(kinds != IGNORED)
        scored = scored[random.random(len(scored)) * len(scored) < len(voxels)]
        votes = (data.class_of_kind[kinds[scored], None] == np.arange(data.sizes.shape[1])).astype(np.float32)
        weights = data.weights[kinds[scored]].astype(np.float32)
        return voxels.coordinates, inputs, voxels.inverse[scored], points.take(scored, 0), votes, weights

    def _crop_of_version_1(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        data, classes = self.data, self.data.sizes.shape[1]
        scan = data.scans[random.choice(len(data.scans), p=data.labelled_voxels / data.labelled_voxels.sum())]
        positions, features, kinds = scan.crop(self.settings.crop_voxels, random)
        if self.settings.augment:
            positions = augmentation.moved(positions, random)
            augmentation.shift(features[:, : data.features.field_channels], random)
        voxels, inputs, _ = network_input(positions, features)
        known, labels = kinds != IGNORED, data.class_of_kind[kinds]
        votes = np.bincount(voxels.inverse[known] * classes + labels[known], minlength=len(voxels) * classes)
        rows, weights = np.arange(len(voxels)), np.ones(len(voxels), np.float32)
        return voxels.coordinates, inputs, rows, inputs[:, :-1], votes.reshape(-1, classes).astype(np.float32), weights

    def _nothing(self) -> tuple[np.ndarray, ...]:
        channels, classes = self.data.features.channels, self.data.sizes.shape[1]
        features, points, votes = (np.empty((0, width), np.float32) for width in (channels, channels - 1, classes))
        return np.empty((0, 3), np.int32), features, np.empty(0, np.int64), points, votes, np.empty(0, np.float32)
