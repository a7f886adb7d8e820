"""The stages that time the native API on the first scan: MinkUNet18 in each form, and the other layers."""

import copy
import functools

import torch
from torch import Tensor

from hypervox import kernels, nn

from ..common import Results
from ..common.networks import CLASSES, IN_CHANNELS
from ..cpu import layers as layer_timing
from .measuring import measure
from .settings import Settings
from .steps import LOSS_SCALE, Inputs, inputs_of


class _OnRawInputs(torch.nn.Module):
    def __init__(self, net: torch.nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, features: Tensor, coordinates: Tensor) -> Tensor:
        return self.net(nn.SparseTensor(features, coordinates.clone())).F


def _minkunet18(settings: Settings) -> torch.nn.Module:
    torch.manual_seed(0)
    rehearsed = {"PLANES": (8,) * 8, "LAYERS": (1,) * 8}
    kind = type("Small", (nn.models.MinkUNet18,), rehearsed) if settings.rehearsal else nn.models.MinkUNet18
    return _OnRawInputs(kind(IN_CHANNELS, CLASSES)).cuda()


def _forms(net: torch.nn.Module, scene: Inputs, is_rehearsal: bool) -> Results:
    features, coordinates, _ = scene
    frozen = copy.deepcopy(net).eval()
    halved = copy.deepcopy(frozen).half()
    inference = {
        "float32": (frozen, features),
        "float16": (halved, features.half()),
        "fused float16": (nn.fuse(halved), features.half()),
        "int8": (nn.to_int8(frozen, [(features, coordinates)]), features),
    }

    def train(autocast: bool) -> None:
        with torch.autocast("cuda", torch.bfloat16, autocast):
            logits = net(features, coordinates)
        torch.autograd.grad(LOSS_SCALE * logits.float().square().sum(), list(net.parameters()))

    with kernels.use_backend("reference"):
        infer = torch.no_grad()(functools.partial(frozen, features, coordinates))
        exact = infer()
        yield {"step": "infer", "form": "float32 reference", **measure(infer, is_rehearsal)}
        yield {"step": "train", "form": "float32 reference", **measure(lambda: train(False), is_rehearsal)}
    for form, (model, given) in inference.items():
        infer = torch.no_grad()(functools.partial(model, given, coordinates))
        error = ((infer() - exact).norm() / exact.norm()).item()
        yield {"step": "infer", "form": form, **measure(infer, is_rehearsal), "error": float(f"{error:.2g}")}
    for form, autocast in {"float32": False, "bfloat16": True}.items():
        yield {"step": "train", "form": form, **measure(functools.partial(train, autocast), is_rehearsal)}


def forms(settings: Settings) -> Results:
    for batch in settings.batches:
        scene = inputs_of(settings, settings.scans[0], batch)
        for row in _forms(_minkunet18(settings), scene, bool(settings.rehearsal)):
            yield {"batch": batch, **row}


def layers(settings: Settings) -> Results:
    coordinates = inputs_of(settings, settings.scans[0], max(settings.batches)).coordinates
    if settings.rehearsal:
        yield layer_timing.measure(coordinates[:20], channels=8, repeats=1)
    else:
        yield layer_timing.measure(coordinates, channels=64, repeats=5)
