"""The stage that measures how the CPU kernels scale, since machines with GPUs have the cores to show it."""

import itertools

import torch

from hypervox import kernels

from ..common import Results
from ..common.timing import median_seconds
from .jobs import cores
from .settings import Settings
from .steps import inputs_of, network_of, steps_of

THREADS = (1, 2, 4, 8, 16)
CHANNELS = 96
CUBE = [step for offset in itertools.product((-1, 0, 1), repeat=3) for step in offset]


def threads(settings: Settings) -> Results:
    """Milliseconds for a 3x3x3 layer's map, convolution and two gradients, and for MinkUNet18 in float32."""
    scene = inputs_of(settings, settings.scans[0], 1, "cpu")
    cells = scene.coordinates
    found = kernels.cell_set(cells)
    forward = kernels.kernel_map(found, found, CUBE, (1, 1, 1), training=True)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((len(cells), CHANNELS), (27, CHANNELS, CHANNELS))]
    out = kernels.convolution(*inputs, forward, forward.mirror())
    network = steps_of(network_of(settings, "me", "unet"), [scene], "float32")
    calls = {
        "map": lambda: kernels.kernel_map(found, found, CUBE, (1, 1, 1)),
        "convolution": torch.no_grad()(lambda: kernels.convolution(*inputs, forward)),
        "gradients": lambda: torch.autograd.grad(out, inputs, out.detach(), retain_graph=True),
        "infer": network["infer"],
        "train": network["train"],
    }
    alone: dict[str, float] = {}
    for count in (count for count in THREADS if count <= cores()):
        torch.set_num_threads(count)
        times = {name: 1000 * median_seconds(call, 3) for name, call in calls.items()}
        alone = alone or times
        gains = {f"{name}_gain": round(alone[name] / ms, 2) for name, ms in times.items()}
        yield {"threads": count, **{f"{name}_ms": round(ms, 1) for name, ms in times.items()}, **gains}
