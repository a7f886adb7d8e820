"""Convolution and the gradient of its weight: two operators that are each other's derivatives."""

from typing import Any

import torch
from torch import Tensor

from .._autograd import Context, Derivatives, OptionalTensors, product_rule
from .._backends import backend_for, load_backend
from .._registry import define, is_eager
from .._values import KernelMap, Parts, Weights
from ..cpu import replay, rows
from ..internals import Operator
from ._kernel_maps import MAPS, count_pairs, reversed_maps

_NO_EPILOGUE = (None, None, False)  # The bias, the residual and the ReLU.


def check_operands(
    features: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    residual: Tensor | None,
    parts: Parts,
    is_int8: bool = False,
) -> None:
    sizes = weight.shape
    if features.dim() != 2 or len(sizes) != 3:
        raise ValueError(
            "convolution takes features (rows, in) and a weight (offsets, in, out), "
            f"not {tuple(features.shape)} and {tuple(sizes)}"
        )
    if features.shape[1] != sizes[1]:
        raise ValueError(f"the features have {features.shape[1]} channels, but the kernel takes {sizes[1]}")
    if not parts and sizes[0] != 1:
        raise ValueError(f"a kernel of {sizes[0]} offsets needs a map")
    if bias is not None and bias.shape != (sizes[2],):
        raise ValueError(f"the bias must have the shape ({sizes[2]},), not {tuple(bias.shape)}")
    if residual is not None and residual.shape != (_output_rows(features, parts), sizes[2]):
        raise ValueError(f"the residual's shape {tuple(residual.shape)} is not that of the output")
    if not features.is_floating_point():
        raise TypeError(f"convolution needs floating-point features, not {features.dtype}")
    device = features.device
    if parts and parts[0].device != device:
        raise ValueError(f"the features are on {device}, but their coordinates are on {parts[0].device}")
    for name, other in (("kernel", weight), ("bias", bias), ("residual", residual)):
        if other is not None and other.device != device:
            raise ValueError(f"the features are on {device}, but the {name} is on {other.device}")
        if other is not None and other.dtype != features.dtype and not is_int8:
            raise TypeError(f"the features are {features.dtype}, but the {name} is {other.dtype}")


def _output_rows(features: Tensor, parts: Parts) -> int:
    return parts[0].shape[0] if parts else features.shape[0]


def _convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, relu: bool, *maps: Any
) -> Tensor:
    parts, mirrored, _, _, backend = maps
    check_operands(features, weight, bias, residual, parts)
    return load_backend(backend).convolution(features, weight, bias, residual, relu, parts, mirrored)


def _fake_convolve(
    features: Tensor, weight: Tensor, bias: Tensor | None, residual: Tensor | None, relu: bool, parts: Parts, *_: object
) -> Tensor:
    check_operands(features, weight, bias, residual, parts)
    return features.new_empty(_output_rows(features, parts), weight.shape[2])


def _save_convolve(ctx: Context, output: Tensor, features: Tensor, weight: Tensor, *others: object) -> None:
    _bias, _residual, relu, *maps = others
    ctx.save_for_backward(features if weight.requires_grad else None, weight, output if relu else None)
    ctx.save_for_forward(features, weight, output)
    ctx.options = (relu, *maps)


def _convolve_backward(ctx: Context, gradient: Tensor) -> OptionalTensors:
    features, weight, output = ctx.saved_tensors
    relu, *maps = ctx.options
    gradient = gradient * (output > 0) if relu else gradient.contiguous()
    wanted = ctx.needs_input_grad
    return (
        convolve(gradient, weight.mT, *_NO_EPILOGUE, *reversed_maps(*maps)) if wanted[0] else None,
        weight_gradient(features, gradient, weight.shape[0], *maps) if wanted[1] else None,
        gradient.sum(0) if wanted[2] else None,
        gradient if wanted[3] else None,
    )


def _convolve_tangent(
    operator: Operator, saved: list[Tensor], options: tuple[object, ...], *tangents: Tensor | None
) -> Tensor:
    *factors, output = saved
    relu, *maps = options
    if tangents[0] is None and tangents[1] is None:
        found = torch.zeros_like(output)
    else:
        found = product_rule(operator, factors, (*_NO_EPILOGUE, *maps), *tangents)
    found = sum((added for added in tangents[2:4] if added is not None), found)  # The bias and the residual.
    return found * (output > 0) if relu else found


def _convolve_flops(features: Tensor, weight: Tensor, *others: Any) -> int:
    _bias, _residual, _relu, parts, *_, backend = others
    return 2 * count_pairs(features, weight.shape[0], parts, backend) * weight.shape[1] * weight.shape[2]


convolve = define(
    f"convolution(Tensor features, Tensor weight, Tensor? bias, Tensor? residual, bool relu, {MAPS}) -> Tensor",
    _convolve,
    _fake_convolve,
    Derivatives(_save_convolve, _convolve_backward, _convolve_tangent),
    _convolve_flops,
)


def _weight_gradient(features: Tensor, gradient: Tensor, volume: int, *maps: Any) -> Tensor:
    parts, mirrored, _, _, backend = maps
    return load_backend(backend).weight_gradient(features, gradient, volume, parts, mirrored)


def _fake_weight_gradient(features: Tensor, gradient: Tensor, volume: int, *maps: object) -> Tensor:
    return features.new_empty(volume, features.shape[1], gradient.shape[1])


def _save_weight_gradient(ctx: Context, output: Tensor, features: Tensor, gradient: Tensor, *options: object) -> None:
    ctx.save_for_backward(features, gradient)
    ctx.save_for_forward(features, gradient)
    ctx.options = options


def _weight_gradient_backward(ctx: Context, weight: Tensor) -> OptionalTensors:
    features, gradient = ctx.saved_tensors
    _volume, *maps = ctx.options
    wanted = ctx.needs_input_grad
    return (
        convolve(gradient, weight.mT, *_NO_EPILOGUE, *reversed_maps(*maps)) if wanted[0] else None,
        convolve(features, weight, *_NO_EPILOGUE, *maps) if wanted[1] else None,
    )


def _weight_gradient_flops(features: Tensor, gradient: Tensor, volume: int, *maps: Any) -> int:
    parts, *_, backend = maps
    return 2 * count_pairs(features, volume, parts, backend) * features.shape[1] * gradient.shape[1]


weight_gradient = define(
    f"weight_gradient(Tensor features, Tensor gradient, int volume, {MAPS}) -> Tensor",
    _weight_gradient,
    _fake_weight_gradient,
    Derivatives(_save_weight_gradient, _weight_gradient_backward),
    _weight_gradient_flops,
)


def _autocast(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    is_kept = tensor.dtype in (dtype, torch.float64) or not tensor.is_floating_point()
    return tensor if is_kept else rows.cast(tensor, dtype)


def convolution(
    features: Tensor,
    weight: Tensor | Weights,
    forward: KernelMap | None = None,
    reverse: KernelMap | None = None,
    *,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """Convolve `(N, in)` features with a `(K, in, out)` weight, and return `(M, out)`.

    ``out[i] = relu(sum(features[neighbour(i, k)] @ weight[k] for k in range(K)) + bias + residual[i])``

    `forward` gives the neighbours; without it, `K` is 1 and each row reads itself. Gradients need the `reverse` map
    too. Under autocast the result has the autocast type.

    >>> cells = cell_set(torch.tensor([[0, 0], [0, 1]], dtype=torch.int32))
    >>> ahead = kernel_map(cells, cells, offsets=(0, 1), scale=(1,))
    >>> convolution(torch.tensor([[1.0], [2.0]]), torch.tensor([[[1.0]], [[10.0]]]), ahead).tolist()
    [[21.0], [2.0]]
    """
    if forward is None:
        forward = KernelMap(backend_for(features.device), ())
    if not isinstance(weight, Tensor):
        return weight.convolve(features, forward, bias, residual, relu)
    backend = forward.backend
    device = "cpu" if features.is_cpu else "cuda" if features.is_cuda else None
    if device and torch.is_autocast_enabled(device):
        dtype = torch.get_autocast_dtype(device)
        features = _autocast(features, dtype)
        weight = _autocast(weight, dtype)
        bias = None if bias is None else _autocast(bias, dtype)
        residual = None if residual is None else _autocast(residual, dtype)
    if reverse is not None and reverse.backend != backend:
        raise ValueError(f"the maps come from different back ends: {backend} and {reverse.backend}")
    reverse_map = ((), False) if reverse is None else (reverse.parts, reverse.mirrored)
    out = convolve(features, weight, bias, residual, relu, forward.parts, forward.mirrored, *reverse_map, backend)
    if backend == "cpp" and out.requires_grad and weight.requires_grad and is_eager(features, out):
        replay.drop_saved(out, features)
    return out
