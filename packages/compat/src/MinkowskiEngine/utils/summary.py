"""A table of a model's layers."""

import contextlib
from typing import Any

import torch
from torch import nn


def summary(model: nn.Module, summary_input: Any) -> tuple[int, int]:
    """Print each layer's output shape and parameter count. Returns the total and trainable numbers of parameters.

    The model runs once in evaluation mode, so its running statistics stay as they are.
    """
    rows = [("Layer", "Output shape", "Parameters")]

    def record(layer: nn.Module, _: Any, output: Any) -> None:
        shape = str(list(output.shape)) if hasattr(output, "shape") else type(output).__name__
        rows.append((type(layer).__name__, shape, f"{sum(p.numel() for p in layer.parameters()):,}"))

    def watch(layer: nn.Module, stack: contextlib.ExitStack) -> None:
        # A sparse layer that wraps one torch module counts as a single layer.
        children = list(layer.children())
        is_wrapper = len(children) == 1 and type(layer).__module__.startswith(("hypervox.", "MinkowskiEngine."))
        if not children or (is_wrapper and not isinstance(layer, nn.Sequential)):
            stack.enter_context(layer.register_forward_hook(record))
        else:
            for child in children:
                watch(child, stack)

    with contextlib.ExitStack() as stack, torch.no_grad():
        for layer in model.modules():
            stack.callback(setattr, layer, "training", layer.training)
        watch(model.eval(), stack)
        model(summary_input)
    total = sum(p.numel() for p in model.parameters())
    trainable = sum(p.numel() for p in model.parameters() if p.requires_grad)
    rows += [("Total", "", f"{total:,}"), ("Trainable", "", f"{trainable:,}")]
    print("\n".join(f"{name:<42}{shape:>20}{count:>14}" for name, shape, count in rows))
    return total, trainable
