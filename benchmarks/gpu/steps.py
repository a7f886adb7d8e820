"""The inputs, networks and steps that the stages share. A peer's process uses them too, so hypervox is not imported."""

import copy
import importlib
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from ..common.libraries import LIBRARIES, Grid, Sparse, Spconv, grid_of
from ..common.networks import IN_CHANNELS, NETWORKS, Network
from ..common.scans import Scan
from .settings import Settings

REHEARSED_POINTS = 150
REHEARSED_WIDTHS = {"unet": (8, 16, 8), "detector": (8, 16)}
LOSS_SCALE = 1 / 4096  # Of a sum over the voxels. Their mean would make float16 gradients underflow.


class Inputs(NamedTuple):
    features: Tensor
    coordinates: Tensor
    grid: Grid


class Outcome(NamedTuple):
    output: Sparse
    gradients: Sequence[Tensor] = ()


Step = Callable[[], Outcome]


def inputs_of(settings: Settings, scan: Scan, batch: int, device: str = "cuda", turn: int = 0) -> Inputs:
    """The same in every process."""
    coordinates = torch.from_numpy(scan.coordinates(batch, turn, REHEARSED_POINTS if settings.rehearsal else None))
    features = torch.randn(len(coordinates), IN_CHANNELS, generator=torch.Generator().manual_seed(turn))
    return Inputs(features.to(device), coordinates.to(device), grid_of(coordinates))


def network_of(settings: Settings, library: str, name: str) -> Network:
    torch.manual_seed(0)
    widths = REHEARSED_WIDTHS[name] if settings.rehearsal else NETWORKS[name].WIDTHS
    return NETWORKS[name](LIBRARIES[library](), widths)


def _allow_tf32(net: Network, allowed: bool) -> None:
    torch.set_float32_matmul_precision("high" if allowed else "highest")
    if isinstance(net.library, Spconv):  # It does not follow torch's setting.
        importlib.import_module(f"{net.library.package}.constants").SPCONV_ALLOW_TF32 = allowed


def steps_of(net: Network, scenes: Sequence[Inputs], precision: str) -> dict[str, Step]:
    """Inference and a training step, on copies of `net`. Each takes the scenes in turn, from raw coordinates.

    In float16, training runs under autocast. Inference casts the model, because spconv ignores autocast in evaluation.
    """
    _allow_tf32(net, precision == "tf32")
    device = scenes[0].features.device
    wide = torch.float64 if precision == "float64" else torch.float32
    is_half = precision == "float16"

    def forward_of(model: Network, dtype: torch.dtype) -> Callable[[], Sparse]:
        turns = itertools.cycle([scene._replace(features=scene.features.to(dtype)) for scene in scenes])
        model.to(device, dtype)

        def forward() -> Sparse:
            features, coordinates, grid = next(turns)
            return model.sparse_forward(model.library.tensor(features, coordinates.clone(), grid))

        return forward

    trained = copy.deepcopy(net).train()
    training = forward_of(trained, wide)
    inference = forward_of(copy.deepcopy(net).eval(), torch.float16 if is_half else wide)

    def train() -> Outcome:
        with torch.autocast("cuda", torch.float16, is_half):
            output = training()
        loss = LOSS_SCALE * trained.library.features(output).to(wide).square().sum()
        return Outcome(output, torch.autograd.grad(loss, list(trained.parameters())))

    return {"infer": torch.no_grad()(lambda: Outcome(inference())), "train": train}
