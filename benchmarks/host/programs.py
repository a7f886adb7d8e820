"""Narrow networks on a dozen voxels, so that all the work of a step is the host's."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from hypervox import nn

from ..common.libraries import LIBRARIES
from ..common.networks import CLASSES, IN_CHANNELS, NETWORKS

GRID = (1, 48, 48, 48)
# Our own model, and the plain networks in the names of each front end. Their shapes depend on the coordinates alone.
CONVOLUTIONAL = ("MinkUNet18", "me unet", "spconv unet", "spconv detector", "torchsparse unet")
PROGRAMS = (*CONVOLUTIONAL, "PointTransformerV3Small")
MULTIPLES_OF_8 = {"unet": (32, 8, 16, 8, 16, 16, 8, 8, 8), "detector": (8, 16, 8, 16)}

Forward = Callable[[torch.nn.Module, Tensor, Tensor], Tensor]


def few_voxels() -> Tensor:
    drawn = np.random.default_rng(0).integers(40, size=(12, 4)) * [0, 1, 1, 1]
    return torch.from_numpy(np.unique(drawn, axis=0)).int()


def _native(net: torch.nn.Module, features: Tensor, coordinates: Tensor) -> Tensor:
    return net(nn.SparseTensor(features, coordinates.clone())).F


def _plain(net: torch.nn.Module, features: Tensor, coordinates: Tensor) -> Tensor:
    return net(features, coordinates.clone(), GRID)


def build(program: str, widths: dict[str, Sequence[int]]) -> tuple[torch.nn.Module, Forward]:
    """A network, and the function that runs it from raw coordinates. `widths` are those of the plain networks."""
    if program == "MinkUNet18":
        narrow = type("Narrow", (nn.models.MinkUNet18,), {"PLANES": MULTIPLES_OF_8["unet"][1:]})
        return narrow(IN_CHANNELS, CLASSES), _native
    if program == "PointTransformerV3Small":
        return nn.models.PointTransformerV3Small(IN_CHANNELS, CLASSES), _native
    library, network = program.split()
    return NETWORKS[network](LIBRARIES[library](), widths[network]), _plain
