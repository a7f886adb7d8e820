"""Batch normalisation with a residual and a ReLU: two launches each way, and one with fixed statistics.

The first kernel leaves float64 sums for each piece of the rows. Every program of the second adds those up for itself,
which is quicker than a launch in between. Processes that share their moments exchange the sums there.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from .. import reference
from .._registry import is_eager
from .._values import Norm
from ..internals import SingleLevelFunction
from ..reference.batch_norm import norm_gradients
from . import tiles
from .products import TYPES
from .runtime import card_of, compiles_for, kernel, launch, packed

_PIECES_AT_ONCE = tl.constexpr(32)


@triton.jit
def _places(block: tl.tensor, rows: tl.tensor, channel: tl.tensor, channels: tl.tensor, ROWS: tl.constexpr) -> Any:
    row = (tl.arange(0, ROWS).to(tl.int64) + block * ROWS)[:, None]
    return row * channels + channel[None, :], (row < rows) & (channel < channels)[None, :]


@triton.jit
def _total(sums_ptr: tl.tensor, pieces: tl.tensor, channel: tl.tensor, channels: tl.tensor) -> tl.tensor:
    """Adds up a `(pieces, channels)` plane."""
    total = tl.full(channel.shape, 0.0, tl.float64)
    for first in range(0, pieces, _PIECES_AT_ONCE):
        place, inside = _places(first // _PIECES_AT_ONCE, pieces, channel, channels, _PIECES_AT_ONCE)
        total += tl.sum(tl.load(sums_ptr + place, inside, 0.0), 0)
    return total


@kernel
def _moments_kernel(
    features_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """Writes three planes: each piece's number of rows, their sum, and the sum of their squares."""
    piece = tl.program_id(1)
    pieces = tl.num_programs(1)
    channels = vectors * VECTOR
    channel = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    # Summed about a rough mean, since squares of values far from 0 would lose the variance in float32.
    place, inside = _places(piece, rows, channel, channels, ROWS)
    rough = tl.sum(tl.load(features_ptr + place, inside, 0.0).to(tl.float32), 0)
    rough /= tl.maximum(tl.minimum(rows - piece * ROWS, ROWS), 1)
    totals, squares = tl.full((ROWS, CHANNELS), 0.0, tl.float32), tl.full((ROWS, CHANNELS), 0.0, tl.float32)
    count = tl.full((), 0, tl.int32)
    for block in range(piece, (rows - 1) // ROWS + 1, pieces):
        place, inside = _places(block, rows, channel, channels, ROWS)
        values = tl.where(inside, tl.load(features_ptr + place, inside, 0.0).to(tl.float32) - rough[None, :], 0.0)
        totals += values
        squares += values * values
        count += tl.minimum(rows - block * ROWS, ROWS)
    total = tl.sum(totals, 0).to(tl.float64)
    square = tl.sum(squares, 0).to(tl.float64)
    shift = rough.to(tl.float64)
    sums_ptr += piece * channels + channel
    tl.store(sums_ptr, count.to(tl.float64), channel < channels)
    tl.store(sums_ptr + pieces * channels, total + count * shift, channel < channels)
    tl.store(sums_ptr + 2 * pieces * channels, square + (2 * total + count * shift) * shift, channel < channels)


@triton.jit
def _track(running_ptr: tl.tensor, value: tl.tensor, momentum: tl.tensor, wanted: tl.tensor) -> None:
    old = tl.load(running_ptr, wanted, 0.0).to(tl.float32)
    tl.store(running_ptr, (old + (value - old) * momentum).to(running_ptr.dtype.element_ty), wanted)


@kernel
def _normalise_kernel(
    features_ptr: tl.tensor,
    residual_ptr: tl.tensor,
    out_ptr: tl.tensor,
    state_weight_ptr: tl.tensor,
    state_bias_ptr: tl.tensor,
    state_mean_ptr: tl.tensor,
    state_variance_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    moments_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    summed_pieces: tl.tensor,
    has_residual: tl.tensor,
    relu: tl.tensor,
    tracks: tl.tensor,
    momentum: tl.tensor,
    eps: tl.tensor,
    OWN_MOMENTS: tl.constexpr,
    KEEPS: tl.constexpr,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """With `KEEPS`, writes the mean, the inverse standard deviation and the number of rows, for the backward pass."""
    piece = tl.program_id(1)
    channels = vectors * VECTOR
    channel = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    exists = channel < channels
    if OWN_MOMENTS:
        plane = summed_pieces * channels
        wide_count = tl.maximum(_total(sums_ptr, summed_pieces, channel, channels), 1.0)
        wide_mean = _total(sums_ptr + plane, summed_pieces, channel, channels) / wide_count
        spread = _total(sums_ptr + 2 * plane, summed_pieces, channel, channels) / wide_count - wide_mean * wide_mean
        count, mean = wide_count.to(tl.float32), wide_mean.to(tl.float32)
        variance = tl.where(spread < 0, 0.0, spread).to(tl.float32)
        tracked = exists & (piece == 0) & (tracks != 0) & (count > 1)
        _track(state_mean_ptr + channel, mean, momentum, tracked)
        _track(state_variance_ptr + channel, variance * (count / (count - 1)), momentum, tracked)
    else:
        count = tl.full((CHANNELS,), 1.0, tl.float32)
        mean = tl.load(state_mean_ptr + channel, exists, 0.0).to(tl.float32)
        variance = tl.load(state_variance_ptr + channel, exists, 1.0).to(tl.float32)
    inverse_std = tl.rsqrt(variance + eps)
    if KEEPS:
        tl.store(moments_ptr + channel, mean, exists & (piece == 0))
        tl.store(moments_ptr + channels + channel, inverse_std, exists & (piece == 0))
        tl.store(moments_ptr + 2 * channels + channel, count, exists & (piece == 0))
    scale = inverse_std * tl.load(state_weight_ptr + channel, exists, 0.0).to(tl.float32)
    shift = tl.load(state_bias_ptr + channel, exists, 0.0).to(tl.float32)
    for block in range(piece, (rows - 1) // ROWS + 1, tl.num_programs(1)):
        place, inside = _places(block, rows, channel, channels, ROWS)
        values = tl.load(features_ptr + place, inside, 0.0).to(tl.float32)
        values = (values - mean[None, :]) * scale[None, :] + shift[None, :]
        values += tl.load(residual_ptr + place, inside & (has_residual != 0), 0.0).to(tl.float32)
        values = tl.where((values < 0) & (relu != 0), 0.0, values)  # Unlike `maximum`, this keeps NaN.
        tl.store(out_ptr + place, values.to(out_ptr.dtype.element_ty), inside)


@triton.jit
def _passed(gradient_ptr: tl.tensor, out_ptr: tl.tensor, place: tl.tensor, inside: tl.tensor, relu: tl.tensor) -> Any:
    """The gradient before the ReLU."""
    out = tl.load(out_ptr + place, inside & (relu != 0), 1.0).to(tl.float32)
    return tl.where(out <= 0, 0.0, tl.load(gradient_ptr + place, inside, 0.0).to(tl.float32))


@kernel
def _gradient_sums_kernel(
    features_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    out_ptr: tl.tensor,
    moments_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    relu: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    """Writes two planes: each piece's part of the weight's gradient, and of the bias's."""
    piece = tl.program_id(1)
    pieces = tl.num_programs(1)
    channels = vectors * VECTOR
    channel = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    exists = channel < channels
    mean, inverse_std = tl.load(moments_ptr + channel, exists), tl.load(moments_ptr + channels + channel, exists)
    products, totals = tl.full((ROWS, CHANNELS), 0.0, tl.float32), tl.full((ROWS, CHANNELS), 0.0, tl.float32)
    for block in range(piece, (rows - 1) // ROWS + 1, pieces):
        place, inside = _places(block, rows, channel, channels, ROWS)
        gradient = _passed(gradient_ptr, out_ptr, place, inside, relu)
        products += gradient * (tl.load(features_ptr + place, inside, 0.0).to(tl.float32) - mean[None, :])
        totals += gradient
    tl.store(sums_ptr + piece * channels + channel, (tl.sum(products, 0) * inverse_std).to(tl.float64), exists)
    tl.store(sums_ptr + (pieces + piece) * channels + channel, tl.sum(totals, 0).to(tl.float64), exists)


@kernel
def _gradient_kernel(
    features_ptr: tl.tensor,
    gradient_ptr: tl.tensor,
    out_ptr: tl.tensor,
    moments_ptr: tl.tensor,
    sums_ptr: tl.tensor,
    state_weight_ptr: tl.tensor,
    of_features_ptr: tl.tensor,
    of_residual_ptr: tl.tensor,
    of_weight_ptr: tl.tensor,
    of_bias_ptr: tl.tensor,
    rows: tl.tensor,
    vectors: tl.tensor,
    relu: tl.tensor,
    summed_pieces: tl.tensor,
    has_residual: tl.tensor,
    own_moments: tl.tensor,
    ROWS: tl.constexpr,
    CHANNELS: tl.constexpr,
    VECTOR: tl.constexpr,
) -> None:
    piece = tl.program_id(1)
    channels = vectors * VECTOR
    channel = tl.program_id(0) * CHANNELS + tl.arange(0, CHANNELS)
    exists = channel < channels
    of_weight = _total(sums_ptr, summed_pieces, channel, channels).to(tl.float32)
    of_bias = _total(sums_ptr + summed_pieces * channels, summed_pieces, channel, channels).to(tl.float32)
    tl.store(of_weight_ptr + channel, of_weight.to(of_weight_ptr.dtype.element_ty), exists & (piece == 0))
    tl.store(of_bias_ptr + channel, of_bias.to(of_bias_ptr.dtype.element_ty), exists & (piece == 0))
    mean, inverse_std = tl.load(moments_ptr + channel, exists), tl.load(moments_ptr + channels + channel, exists)
    count = tl.load(moments_ptr + 2 * channels + channel, exists, 1.0)
    gain = (inverse_std * tl.load(state_weight_ptr + channel, exists, 0.0).to(tl.float32))[None, :]
    shift, stretch = (of_bias / count)[None, :], (of_weight * inverse_std / count)[None, :]
    for block in range(piece, (rows - 1) // ROWS + 1, tl.num_programs(1)):
        place, inside = _places(block, rows, channel, channels, ROWS)
        gradient = _passed(gradient_ptr, out_ptr, place, inside, relu)
        tl.store(of_residual_ptr + place, gradient.to(of_residual_ptr.dtype.element_ty), inside & (has_residual != 0))
        centred = tl.load(features_ptr + place, inside & (own_moments != 0), 0.0).to(tl.float32) - mean[None, :]
        gradient -= tl.where(own_moments != 0, shift + centred * stretch, 0.0)
        tl.store(of_features_ptr + place, (gradient * gain).to(of_features_ptr.dtype.element_ty), inside)


def _layout(features: Tensor) -> tuple[tuple[int, int], tuple[int, int], dict[str, int]]:
    """The grid, the sizes that every kernel takes, and the tile."""
    rows, channels = features.shape
    tile = tiles.norm_tile(channels)
    grid = tiles.norm_grid(rows, channels, card_of(features.device).multiprocessors)
    return grid, (rows, channels // tile["VECTOR"]), tile


def _normalise(
    features: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, norm: Norm, relu: bool, keeps: bool
) -> tuple[Tensor, Tensor]:
    features = packed(features)
    grid, sizes, tile = _layout(features)
    channels = features.shape[1]
    pieces = grid[1]
    sums = moments = out = torch.empty_like(features)
    if norm.training:
        sums = features.new_empty(3, pieces, channels, dtype=torch.float64)
        launch(_moments_kernel, grid, features, sums, *sizes, **tile)
        if norm.total is not None:
            sums = sums.sum(1)
            pieces = 1
            norm.total(sums)
    if keeps:
        moments = features.new_empty(3, channels, dtype=torch.float32)
    running = (weight, weight) if norm.mean is None else (norm.mean, norm.variance)
    tensors = (features, features if residual is None else packed(residual), out, weight, bias, *running, sums, moments)
    flags = (int(residual is not None), int(relu), int(norm.mean is not None), float(norm.momentum), float(norm.eps))
    launch(_normalise_kernel, grid, *tensors, *sizes, pieces, *flags, OWN_MOMENTS=norm.training, KEEPS=keeps, **tile)
    return out, moments


class _Normalise(SingleLevelFunction):  # No transform is on, so `torch.autograd.Function` need not look for one.
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, residual: Tensor | None, norm: Norm, relu: bool
    ) -> Tensor:
        out, moments = _normalise(features, weight, bias, residual, norm, relu, keeps=True)
        ctx.save_for_backward(features, weight, moments, out if relu else None)
        ctx.own_moments = norm.training
        ctx.eps = norm.eps
        ctx.total = norm.total
        return out

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, moments, out = ctx.saved_tensors
        has_residual = ctx.needs_input_grad[3]
        relu = int(out is not None)
        if torch.is_grad_enabled() or not is_eager(gradient):  # For a second derivative, torch must see every step.
            if ctx.total is not None:
                raise NotImplementedError("a batch norm that processes share has only plain first derivatives")
            gradient = gradient if out is None else torch.ops.aten.threshold_backward(gradient, out, 0)
            found = norm_gradients(gradient, features, weight, None if ctx.own_moments else moments[:2], ctx.eps)
            return *found, gradient if has_residual else None, None, None
        features, gradient = packed(features), packed(gradient)
        grid, sizes, tile = _layout(features)
        inputs = (features, gradient, features if out is None else packed(out), moments)
        pieces = grid[1]
        sums = own = features.new_empty(2, pieces, features.shape[1], dtype=torch.float64)
        launch(_gradient_sums_kernel, grid, *inputs, sums, *sizes, relu, **tile)
        if ctx.total is not None:
            sums = sums.sum(1)
            pieces = 1
            own = sums.to(weight.dtype, copy=True)
            ctx.total(sums)
        of_features, of_weight, of_bias = map(torch.empty_like, (features, weight, weight))
        of_residual = torch.empty_like(features) if has_residual else None
        results = (of_features, of_features if of_residual is None else of_residual, of_weight, of_bias)
        flags = (relu, pieces, int(has_residual), int(ctx.own_moments))
        launch(_gradient_kernel, grid, *inputs, sums, weight, *results, *sizes, *flags, **tile)
        if ctx.total is not None:  # Each process reports its own part, as for any parameter.
            of_weight, of_bias = own
        return of_features, of_weight, of_bias, of_residual, None, None


def _is_supported(features: Tensor, norm: Norm, residual: Tensor | None) -> bool:
    """Whether the kernels serve. torch takes the other types, and names the fault in wrong arguments."""
    mean, variance, weight, bias, training, momentum, _, total = norm
    dtype = features.dtype
    shape = features.shape
    device = features.get_device()
    if not compiles_for(features, TYPES) or len(shape) != 2 or not shape[1] or isinstance(momentum, Tensor):
        return False
    if total is None and shape[0] <= training:  # Among processes, all must make the same choice, whatever their rows.
        return False
    if residual is not None and (residual.dtype, residual.shape, residual.get_device()) != (dtype, shape, device):
        return False
    if mean is None or variance is None:
        if mean is not variance or not training:
            return False
    elif mean.requires_grad or variance.requires_grad:
        return False
    if not is_eager(mean, variance, weight, bias, residual):
        return False
    kinds = {
        (part.dtype, part.shape, part.is_contiguous(), part.get_device())
        for part in (mean, variance, weight, bias)
        if part is not None
    }
    return kinds <= {(dtype, shape[1:], True, device)} or kinds == {(torch.float32, shape[1:], True, device)}


def batch_norm(features: Tensor, norm: Norm, residual: Tensor | None, relu: bool) -> Tensor:
    # With nothing to join or to share, torch's own costs the host less, since it launches from C++.
    if not (relu or residual is not None or norm.total) or not _is_supported(features, norm, residual):
        return reference.batch_norm(features, norm, residual, relu)
    weight = features.new_ones(features.shape[1], dtype=torch.float32) if norm.weight is None else norm.weight
    bias = torch.zeros_like(weight) if norm.bias is None else norm.bias
    inputs = (features, weight, bias, residual)
    if torch.is_grad_enabled() and any(part is not None and part.requires_grad for part in inputs):
        return _Normalise.apply(*inputs, norm, relu)
    return _normalise(*inputs, norm, relu, keeps=False)[0]
