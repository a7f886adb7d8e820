"""The recipe of the models that `train` makes."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
import torch

from hypervox import io

from .._networks import PointHead, PointSegmenter, Segmenter, build_network
from ..data.classes import IGNORED, Classes
from ..data.units import ScanUnits
from ..inputs.features import Features
from ..inputs.voxels import Inputs
from ..training import augmentation
from ..training.lessons import Roles, ground_range, with_hall
from ..training.patches import Patches, Sample
from ..training.settings import Settings
from ..training.stakes import stakes_of

# The share of crops that are centred on a class drawn evenly, however rare it is.
_AIMED = 0.5
# The shares of crops that are thinned to as little as `_SPARSE_SHARE` of their points, and to less.
_THINNED = 0.35
_VERY_SPARSE = 0.04
_SPARSE_SHARE = 0.1
# The share of crops that are also made into a hall.
_HALLS = 0.15
_BARE_HILLS = 0.6
# A crop whose ground spans this many voxels of height is hilly already.
_HILLY = 10


class Examples(Protocol):
    """What crops are drawn from: a `TrainingSet`."""

    features: Features
    scans: list[Patches]
    sizes: np.ndarray
    labelled_voxels: np.ndarray
    class_of_kind: np.ndarray
    weights: np.ndarray
    roles: Roles


class Crop(NamedTuple):
    """One sample of a `Batch`."""

    cells: np.ndarray
    features: np.ndarray
    voxel_of_point: np.ndarray
    points: np.ndarray
    votes: np.ndarray
    weights: np.ndarray
    stakes: np.ndarray


class Recipe:
    """All that a checkpoint's version decides: its features, its network, how it takes a scan and how it is trained.

    A stored model must go on labelling and resuming as it did. So a change to any of these needs a new version, and a
    subclass that keeps the old one.
    """

    version: ClassVar[int] = 3
    features: ClassVar[type[Features]] = Features
    # The entries that this version's files lack, with the values that stand for them.
    absent: ClassVar[Mapping[str, tuple[()] | None]] = {}
    # What the labeller's `join="auto"` means.
    automatic_join: ClassVar[str] = "auto"
    # Whether a class that has the codes 3, 4 and 5 is written as each of them, by the height above the ground.
    tells_vegetation_by_height: ClassVar[bool] = True
    # The share of the steps after which the batch norms are frozen, and the stakes count. Any sooner, the stakes keep
    # the network from learning the finer classes.
    settles_after: ClassVar[float] = 0.5
    # The length to which each step's gradient is cut.
    max_gradient: ClassVar[float | None] = 0.3

    def network(self, architecture: str, features: Features, classes: int) -> Segmenter:
        backbone = build_network(architecture, features.channels, PointHead.WIDTH)
        return PointSegmenter(backbone, features.point_channels, classes)

    def unseen(self, classes: Classes, cloud: io.PointCloud) -> np.ndarray:
        """Which points the network is not shown."""
        return classes.set_aside(cloud)

    def voxel_edges(self, voxel_size: float, unit: float | None, units: ScanUnits | None, name: str) -> np.ndarray:
        """A voxel's edges in the coordinates of the scan `name`. An unknown unit is taken to be the other side's."""
        if units is None:
            return np.full(3, float(voxel_size))
        return voxel_size * ((unit or units.nominal) / np.array(units.ground))

    def prepared(self, features: Features, positions: np.ndarray, encoded: np.ndarray) -> np.ndarray:
        """What is kept of a training scan's features. Augmentation changes a point's surroundings, so not those."""
        return encoded

    def crops(self, data: Examples, settings: Settings, randoms: Sequence[np.random.Generator]) -> list[Crop]:
        """A crop or two for each generator, which alone decides them."""
        if not randoms:
            return []
        drawn = [(sample, random) for random in randoms for sample in self.samples(data, settings, random)]
        samples, randoms = zip(*drawn, strict=True)
        positions, encoded, _, context = zip(*samples, strict=True)
        inputs = data.features.of_samples(positions, encoded, context)
        parts = by_sample(inputs, [len(part) for part in positions])
        return [_scored(data, *crop) for crop in zip(samples, parts, randoms, strict=True)]

    def samples(self, data: Examples, settings: Settings, random: np.random.Generator) -> list[Sample]:
        """A crop's points as the network is to see them, and at times a hall that is made of them."""
        scan, aim = drawn_scan(data, random)
        if not settings.augment:
            return [scan.crop(settings.crop_voxels, random, aim)]
        share = _SPARSE_SHARE ** random.random() if random.random() < _THINNED else 1
        voxels = settings.crop_voxels
        if random.random() < _VERY_SPARSE:  # a larger crop, so that there is still something to see
            share = _SPARSE_SHARE ** random.uniform(1, 2.5)
            voxels = round(voxels / _SPARSE_SHARE)
        crop = scan.crop(voxels, random, aim)
        # Hills tilt the roofs too, so land that has its own gets no more.
        hilly = ground_range(crop, data.roles) < _HILLY
        samples = [augmentation.augmented(crop, share, data.features, data.roles, random, hilly=hilly)]
        if random.random() < _HALLS and (hall := with_hall(crop, data.roles, random)):
            # Bare ground comes both level and hilly, or the network would take every bare hill for a roof.
            hilly = data.roles.roof not in hall.kinds and random.random() < _BARE_HILLS
            samples.append(augmentation.augmented(hall, share, data.features, data.roles, random, hilly=hilly))
        return samples

    def loss(self, cross_entropy: torch.Tensor, soft_iou_loss: torch.Tensor) -> torch.Tensor:
        return cross_entropy + soft_iou_loss

    def orthogonalised(self, network: Segmenter) -> Sequence[torch.nn.Parameter]:
        """The parameters whose steps are orthogonalised: kernels and hidden matrices. AdamW takes the rest."""
        matrices = {layer.weight for layer in network.backbone.modules() if isinstance(layer, torch.nn.Linear)}
        return [parameter for parameter in network.parameters() if parameter.dim() == 3 or parameter in matrices]


def drawn_scan(data: Examples, random: np.random.Generator) -> tuple[Patches, int | None]:
    """The scan to crop, and perhaps the class to centre the crop on."""
    aim = int(random.choice(np.flatnonzero(data.sizes.any(0)))) if random.random() < _AIMED else None
    sizes = data.labelled_voxels if aim is None else data.sizes[:, aim]
    return data.scans[random.choice(len(sizes), p=sizes / sizes.sum())], aim


def by_sample(inputs: Inputs, sizes: Sequence[int]) -> Iterator[list[np.ndarray]]:
    """The five parts of the `inputs`, for each of the samples of so many points. The cells lack their sample."""
    cells, voxels, voxel_of_point, points, heights = (part.numpy() for part in inputs)
    for start, stop in itertools.pairwise(np.cumsum([0, *sizes])):
        own = voxel_of_point[start:stop]
        rows = slice(own[0], own.max() + 1)
        yield [cells[rows, 1:], voxels[rows], own - own[0], points[start:stop], heights[start:stop]]


def _scored(data: Examples, sample: Sample, inputs: list[np.ndarray], random: np.random.Generator) -> Crop:
    cells, voxels, voxel_of_point, points, heights = inputs
    # Points of one voxel teach much the same, so about one for each is scored.
    scored = np.flatnonzero(sample.kinds != IGNORED)
    scored = scored[random.random(len(scored)) * len(scored) < len(voxels)]
    classes = data.class_of_kind[sample.kinds]
    votes = (classes[scored, None] == np.arange(data.sizes.shape[1])).astype(np.float32)
    weights = data.weights[sample.kinds[scored]].astype(np.float32)
    if data.roles.ground is None:
        stakes = np.zeros_like(weights)
    else:
        stakes = stakes_of(sample.positions, classes == data.class_of_kind[data.roles.ground], heights, scored)
    return Crop(cells, voxels, voxel_of_point[scored], points.take(scored, 0), votes, weights, stakes)
