"""Training batches. Each crop follows from the seed, the step and its place in the batch, and from nothing else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from hypervox import quantize

from ._classes import IGNORED
from ._features import ALIGNMENT, network_input
from ._training_set import TrainingSet

_MAX_STRETCH = 0.15
_FIELD_SHIFT = 0.2


@dataclass
class Batches(torch.utils.data.Dataset):
    """`batches[step]` has the coordinates, the features and the points per class of the voxels of some crops.

    So workers, other processes and a resumed run need share no random state.
    """

    data: TrainingSet
    places: Sequence[int]
    crop_voxels: int
    augment: bool
    seed: int

    def __getitem__(self, step: int) -> tuple[torch.Tensor, ...]:
        crops = [self._crop(np.random.default_rng([self.seed, step, place])) for place in self.places]
        widths = (3, self.data.features.channels, len(self.data.classes))
        nothing = tuple(np.empty((0, width), np.float32) for width in widths)
        return tuple(map(torch.from_numpy, quantize.collate(crops or [nothing])))

    def _crop(self, random: np.random.Generator) -> tuple[np.ndarray, ...]:
        sizes = np.array([scan.labelled_voxels for scan in self.data.scans])
        scan = self.data.scans[random.choice(len(sizes), p=sizes / sizes.sum())]
        rows = scan.crop(self.crop_voxels, random)
        positions, features, labels = (part.take(rows, 0) for part in (scan.positions, scan.features, scan.labels))
        if self.augment:
            positions = moved(positions, random)
            fields = self.data.features.field_channels
            features[:, :fields] += random.normal(0, _FIELD_SHIFT, fields).astype(np.float32)
        voxels, inputs = network_input(positions, features)
        classes, known = len(self.data.classes), labels != IGNORED
        votes = np.bincount(voxels.inverse[known] * classes + labels[known], minlength=len(voxels) * classes)
        return voxels.coordinates, inputs, votes.reshape(-1, classes).astype(np.float32)


def moved(positions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Turn about the vertical, perhaps mirror, stretch, and shift against the grid."""
    angle, mirror = random.uniform(0, 2 * np.pi), random.choice([-1, 1])
    across, upward = 1 + random.uniform(-_MAX_STRETCH, _MAX_STRETCH, 2)
    cos, sin = across * np.cos(angle), across * np.sin(angle)
    # Not a matrix product, whose BLAS threads would compete with torch's.
    x, y, z = (positions - positions[0]).T
    shift = random.uniform(0, ALIGNMENT, 3)
    return np.stack([mirror * (cos * x - sin * y), sin * x + cos * y, upward * z], axis=1) + shift
