"""Weights that older versions saved. R and S stand for the kernel's axes, C for inputs and K for outputs."""

from typing import Any

from torch import Tensor

from .. import constants


def current_layout(saved: Tensor, layer: Any, key: str) -> Tensor:
    """`saved` as `(out, *kernel, in)`, or as it is if its shape is that of no layout of this layer."""
    size, inputs, outputs = layer.kernel_size, layer.in_channels, layer.out_channels
    shapes = {"KRSC": (outputs, *size, inputs), "RSCK": (*size, inputs, outputs), "RSKC": (*size, outputs, inputs)}
    stated = constants.SAVED_WEIGHT_LAYOUT
    if stated and stated not in shapes:
        raise ValueError(f"SAVED_WEIGHT_LAYOUT must be one of {', '.join(shapes)}, not {stated!r}")
    fitting = [layout for layout, shape in shapes.items() if saved.shape == shape]
    if not fitting:
        return saved
    if layer.conv1x1:  # Every version reads these numbers as (in, out), whatever their shape.
        return saved.reshape(shapes["KRSC"])
    layout = stated if stated in fitting else fitting[0]
    if layout == "KRSC":
        return saved
    if len(fitting) > 1 and layout != stated and inputs > 1:
        raise ValueError(
            f"{key} has an old layout, and its shape {tuple(saved.shape)} does not tell which: set spconv.constants."
            'SAVED_WEIGHT_LAYOUT to "RSCK" if spconv 1 or mmcv saved it, or to "RSKC" if spconv 2.0 or 2.1 did'
        )
    return saved.movedim(-1 if layout == "RSCK" else -2, 0).contiguous()
