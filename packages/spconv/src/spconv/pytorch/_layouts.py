"""Weights that older versions saved. R and S stand for the kernel's axes, C for inputs and K for outputs."""

from torch import Tensor

from .. import constants


def current_layout(saved: Tensor, shape: list[int], conv1x1: bool, key: str) -> Tensor:
    """`saved` in the `shape` `(out, *kernel, in)`, or as it is if no layout of that weight has its shape."""
    outputs, *size, inputs = shape
    shapes = {"KRSC": (outputs, *size, inputs), "RSCK": (*size, inputs, outputs), "RSKC": (*size, outputs, inputs)}
    stated = constants.SAVED_WEIGHT_LAYOUT
    if stated and stated not in shapes:
        raise ValueError(f"SAVED_WEIGHT_LAYOUT must be one of {', '.join(shapes)}, not {stated!r}")
    fitting = [layout for layout in shapes if saved.shape == shapes[layout]]
    if not fitting:
        return saved
    if conv1x1:  # Every version reads these numbers as (in, out), whatever their shape.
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
