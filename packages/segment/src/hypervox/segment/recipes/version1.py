"""The recipe of version 1 checkpoints, which label, resume and are fine-tuned as they were made."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, cast

import numpy as np
import torch
from torch import Tensor

from hypervox import io, nn

from .._messages import warn
from .._networks import Segmenter, build_network
from ..data.classes import IGNORED, Classes
from ..data.units import ScanUnits
from ..inputs.columns import Columns
from ..inputs.features import Features, Field
from ..inputs.voxels import on_one_grid, stacked
from ..training import augmentation
from ..training.settings import Settings
from .current import Crop, Examples, by_sample
from .version2 import NearFeatures, Version2, averaged

# The sides, in voxels, of the columns in which low points are sought.
SIDES = (2, 8, 16)
_SMALL_WIDTHS = (16, 32, 48, 64)


def heights_above_lowest(positions: Tensor, levels: dict[int, Columns]) -> list[Tensor]:
    """Each point's height above the lowest in its own column and the eight round it, for each size of column."""
    z = positions[:, 2]
    lowest = z
    found = []
    for side, columns in levels.items():
        lowest = columns.least_of_rows(lowest)
        if side in SIDES:
            found.append((z - columns.at_points(columns.around(lowest).amin(0))).float())
    return found


class PlainFeatures(NearFeatures):
    """Every field is standardised, and heights are above a plain minimum."""

    POINT_HEIGHTS = len(SIDES)
    COLUMN_SIDES = SIDES

    def is_standardised(self, field: Field) -> bool:
        return True

    def margin(self, overlap: int) -> int:
        return max(-(-overlap // side) * side + side for side in SIDES) if self.height else overlap

    def heights(self, positions: Tensor, levels: dict[int, Columns]) -> list[Tensor]:
        return [torch.log1p(4 * values) / 2 for values in heights_above_lowest(positions, levels)]


class VoxelSegmenter(Segmenter):
    """The U-Net gives the scores, which all the points of a voxel share."""

    def score(self, embeddings: Tensor, voxel_of_point: Tensor, points: Tensor) -> Tensor:
        return embeddings.index_select(0, voxel_of_point)

    def class_weights(self) -> list[Tensor]:
        last = [layer for layer in self.backbone.modules() if isinstance(layer, nn.ConvolutionBase)][-1]
        return [parameter.data.T for parameter in last.parameters()]

    def stored(self) -> torch.nn.Module:
        return self.backbone


class Version1(Version2):
    """It sees every point, converts no units, and learns by plain cross-entropy and AdamW from crops that only turn."""

    version = 1
    features = PlainFeatures
    absent: ClassVar[Mapping[str, tuple[()] | None]] = {"rest": None, "unit": None, "spacing": None, "optional": ()}
    automatic_join = "never"

    def network(self, architecture: str, features: Features, classes: int) -> Segmenter:
        return VoxelSegmenter(
            build_network(architecture, features.channels, classes, _SMALL_WIDTHS, concatenating=True)
        )

    def unseen(self, classes: Classes, cloud: io.PointCloud) -> np.ndarray:
        return np.zeros(len(cloud), bool)

    def voxel_edges(self, voxel_size: float, unit: float | None, units: ScanUnits | None, name: str) -> np.ndarray:
        if units is not None and units.is_distorted:
            warn(
                f"{name}: its CRS has a depth axis or a scale far from 1, which a model of version 1 does not convert; "
                "unless it was trained in this CRS, train a new model or project the points"
            )
        return np.full(3, float(voxel_size))

    def prepared(self, features: Features, positions: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        (points,) = on_one_grid([positions])
        parts = cast(PlainFeatures, features).in_context(points, features.by_field(stacked([encoded])))
        return torch.cat([torch.empty(len(positions), 0), *parts], 1).numpy()

    def crops(self, data: Examples, settings: Settings, randoms: Sequence[np.random.Generator]) -> list[Crop]:
        return [self._crop(data, settings, random) for random in randoms]

    def _crop(self, data: Examples, settings: Settings, random: np.random.Generator) -> Crop:
        scan = data.scans[random.choice(len(data.scans), p=data.labelled_voxels / data.labelled_voxels.sum())]
        positions, features, kinds, _ = scan.crop(settings.crop_voxels, random)
        if settings.augment:
            positions = augmentation.moved(positions, random)
            augmentation.shift(features[:, : data.features.field_channels], random)
        (points,) = on_one_grid([positions])
        ((cells, voxels, voxel_of_point, *_),) = by_sample(averaged(points, [stacked([features])]), [len(positions)])
        known = kinds != IGNORED
        votes = np.zeros((len(voxels), data.sizes.shape[1]), np.float32)
        np.add.at(votes, (voxel_of_point[known], data.class_of_kind[kinds[known]]), 1)
        rows = np.arange(len(voxels))
        weights = np.ones(len(voxels), np.float32)
        return Crop(cells, voxels, rows, voxels[:, :-1], votes, weights, np.zeros_like(weights))

    def loss(self, cross_entropy: Tensor, soft_iou_loss: Tensor) -> Tensor:
        return cross_entropy

    def orthogonalised(self, network: Segmenter) -> Sequence[torch.nn.Parameter]:
        return []
