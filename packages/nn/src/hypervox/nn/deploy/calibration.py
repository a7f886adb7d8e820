"""Running a float network on examples, to learn the ranges of its convolutions' inputs and results."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from hypervox.kernels.internals import tree_leaves

# Other inputs pass the examples' extremes, and clipping them costs more than a scale that is this much coarser.
_HEADROOM = 1.5
# A channel that was quiet in the examples may wake. It gets room to matter this much, beside the loudest.
_QUIET_SHARE = 0.125
# What int8 weights answer as the float weight did.
_HARMLESS = (Tensor.device.__get__, Tensor.dtype.__get__)  # type: ignore[attr-defined]


def call(model: nn.Module, example: object) -> None:
    if type(example) is tuple:
        model(*example)
    else:
        model(dict(example) if type(example) is dict else example)  # A `forward` may edit the dictionary.


def _storages(values: Iterable[object]) -> set[torch.UntypedStorage]:
    return {value.untyped_storage() for value in values if isinstance(value, Tensor) and value.layout == torch.strided}


def _extremes(rows: Tensor) -> Tensor:
    return torch.stack([rows.amin(0), rows.amax(0)]).float()


def _least_widths(kernel: Tensor, widths: Tensor) -> Tensor:
    """For each input channel, a width that adds little to the rounding error of any output channel."""
    strength = kernel.abs().amax(0).float()
    loudest = (strength * widths[:, None]).amax(0)
    as_loud = torch.where(strength > 0, loudest / strength, torch.inf).amin(1)
    return _QUIET_SHARE * as_loud.clamp(max=widths.max())


class Calibration(TorchFunctionMode):
    """Watches the convolutions in `kernels`, each with its `(K, in, out)` weight, which stays where it is."""

    def __init__(self, kernels: Mapping[nn.Module, Tensor]) -> None:
        super().__init__()
        self._kernels = kernels
        self._weights = _storages(kernels.values())
        self._read_from_outside: set[torch.UntypedStorage] = set()
        self._extremes: dict[nn.Module, list[Tensor]] = {}
        self._running: list[nn.Module] = []

    def observe(self, model: nn.Module, example: object) -> None:
        with contextlib.ExitStack() as hooks:
            for layer in self._kernels:
                hooks.enter_context(layer.register_forward_pre_hook(lambda layer, _: self._running.append(layer)))
                hooks.enter_context(layer.register_forward_hook(lambda *_: self._running.clear()))
            with self:
                call(model, example)

    def ranges(self, layer: nn.Module) -> tuple[Tensor, Tensor, Tensor] | None:
        """The input, output and checked ranges of `Int8Weights`, or None if the convolution must stay in floats."""
        kernel = self._kernels[layer]
        if layer not in self._extremes or kernel.untyped_storage() in self._read_from_outside:
            return None
        inputs, outputs = self._extremes[layer]
        low, high = inputs
        least = _least_widths(kernel, high - low)
        # Inputs are quantized together with 0, so their range grows away from 0.
        widths = high.clamp(min=0) - low.clamp(max=0)
        input_range = inputs * torch.where(widths > 1e-30, least / widths, 0).clamp(min=_HEADROOM)
        # Results may be far from 0 until a norm has shifted them, so theirs grows about its centre.
        centre = outputs.mean(0)
        output_range = centre + _HEADROOM * (outputs - centre)
        # An input that fits in a byte but is far from the examples would still overflow the later layers' ranges.
        margin = torch.maximum((_HEADROOM - 1) * (high - low) / 2, least) + widths / 255
        return input_range, output_range, torch.stack([low - margin, high + margin])

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if not self._running:
            if function not in _HARMLESS:
                self._read_from_outside |= _storages(tree_leaves((args, kwargs))) & self._weights
        elif function is torch.ops.hypervox.convolution.default:
            (layer,) = self._running
            features, weight, *_ = args
            if weight.shape == self._kernels[layer].shape and len(features) and len(result):
                found = [_extremes(features), _extremes(result)]
                both = zip(self._extremes.get(layer, found), found, strict=True)
                self._extremes[layer] = [_extremes(torch.cat(pair)) for pair in both]
        return result
