"""Torch's own functions, which on a CPU write their results and gradients into the memory pool."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .. import _native, internals
from .._registry import is_eager
from .buffers import FLOATS, are_matrices, array, empty, uses_pool, view
from .replay import Affine, adopt_relu


def add(first: Tensor, second: Tensor) -> Tensor:
    """``first + second``."""
    is_pooled = isinstance(second, Tensor) and are_matrices(first, second) and first.shape == second.shape
    return _Add.apply(first, second) if is_pooled else first + second


class _Add(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, first: Tensor, second: Tensor) -> Tensor:
        return torch.add(first, second, out=empty(first.shape, first.dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        return gradient, gradient


def cast(values: Tensor, dtype: torch.dtype) -> Tensor:
    return _Cast.apply(values, dtype) if uses_pool(values) and is_eager(values) else values.to(dtype=dtype)


class _Cast(torch.autograd.Function):
    """In the pool, the weights' gradients take the pages that the activations give back."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, dtype: torch.dtype) -> Tensor:
        ctx.dtype = values.dtype
        axes = sorted(range(values.dim()), key=values.stride().__getitem__, reverse=True)  # A transposing copy is slow.
        out = empty(values.shape, dtype)
        strides = dict(zip(axes, out.view([values.shape[axis] for axis in axes]).stride(), strict=True))
        return out.as_strided_(values.shape, [strides[axis] for axis in range(values.dim())]).copy_(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return cast(gradient, ctx.dtype), None


def concatenate(parts: Sequence[Tensor]) -> Tensor:
    """``torch.cat(parts, 1)``."""
    is_pooled = len(parts) > 0 and are_matrices(*parts, types=(*FLOATS, torch.uint8))
    return _Concatenate.apply(*parts) if is_pooled else torch.cat(list(parts), 1)


class _Concatenate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *parts: Tensor) -> Tensor:
        ctx.widths = [part.shape[1] for part in parts]
        return torch.cat(parts, 1, out=empty((len(parts[0]), sum(ctx.widths)), parts[0].dtype))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, ...]:
        slices = gradient.split(ctx.widths, 1)
        if torch.is_grad_enabled() or not is_eager(gradient):
            return slices
        # A skip connection's slice would otherwise keep the whole gradient alive until the encoder's turn.
        return tuple(empty(part.shape, part.dtype).copy_(part) for part in slices)


def relu(features: Tensor, inplace: bool = False) -> Tensor:
    """`torch.nn.functional.relu`."""
    # torch refuses to change a leaf, or some kinds of view, before it writes; a Function is checked only afterwards.
    if not are_matrices(features) or (inplace and (features.is_leaf or internals.is_view(features))):
        return torch.nn.functional.relu(features, inplace)
    out = _Relu.apply(features, inplace)
    adopt_relu(features, out)
    return out


class _Relu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, inplace: bool) -> Tensor:
        if inplace:
            ctx.mark_dirty(features)
        out = features.relu_() if inplace else torch.clamp_min(features, 0, out=empty(features.shape, features.dtype))
        ctx.save_for_backward(out)
        ctx.channels = None
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (saved,) = ctx.saved_tensors
        replay = Affine(saved, *ctx.channels) if ctx.channels else None
        if torch.is_grad_enabled() or not is_eager(gradient, saved):
            return torch.ops.aten.threshold_backward(gradient, replay.rectified() if replay else saved, 0), None
        found = empty(saved.shape, saved.dtype)
        if replay:
            _native.rectified_gradient(*map(array, (*replay, gradient)), view(found), torch.get_num_threads())
        else:
            torch.ops.aten.threshold_backward(gradient, saved, 0, grad_input=found)
        return found, None
