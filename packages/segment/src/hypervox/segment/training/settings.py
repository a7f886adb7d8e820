"""The settings of a training run."""

import math
from dataclasses import dataclass

from .._messages import check_positive, check_whole

PRECISIONS = ("float32", "bfloat16", "float16")
_WARM_UP = 0.1


@dataclass(frozen=True)
class Settings:
    """What decides a run's weights, beside its scans and its network. `train` takes each as a keyword.

    Attributes:
        steps: Optimiser steps.
        batch_size: Crops in a step, over all processes. If it is not given, each process gets at least one.
        crop_voxels: The size of a crop.
        learning_rate: The highest rate. The rate rises for a tenth of the steps, and falls along a cosine.
        weight_decay: As in AdamW.
        augment: Vary each crop's heading, terrain, density, noise and sensor.
        precision: `"float32"`, or `"bfloat16"` or `"float16"` for mixed precision.
        seed: Decides the first weights and every crop.
    """

    steps: int = 600
    batch_size: int = 6
    crop_voxels: int = 3000
    learning_rate: float = 0.015
    weight_decay: float = 0.05
    augment: bool = True
    precision: str = "float32"
    seed: int = 0

    def __post_init__(self) -> None:
        check_whole("steps", self.steps, 1)
        check_whole("batch_size", self.batch_size, 1, 2**16)
        check_whole("crop_voxels", self.crop_voxels, 1)
        check_whole("seed", self.seed, 0, 2**32 - 1)
        check_positive("learning_rate", self.learning_rate)
        check_positive("weight_decay", self.weight_decay, or_zero=True)
        if self.precision not in PRECISIONS:
            raise ValueError(f"`precision` must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        for name, value in vars(self).items():  # a checkpoint cannot hold NumPy's numbers
            object.__setattr__(self, name, type(getattr(Settings, name))(value))


def rate_at(settings: Settings, step: int) -> float:
    """A linear rise, times a cosine fall. Steps count from 0."""
    rise = min(1.0, (step + 1) / (_WARM_UP * settings.steps))
    return settings.learning_rate * rise * (1 + math.cos(math.pi * step / settings.steps)) / 2
