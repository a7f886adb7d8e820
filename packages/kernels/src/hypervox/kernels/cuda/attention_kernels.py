"""The kernels of attention. `reference/attention.py` has the contract, and `attention.py` launches them.

A program owns `BLOCK` successive positions of one head, whatever their groups, and walks the other side `STEP` at a
time under a mask. So every sum has one owner. Scores are kept as powers of 2.

A masked weight is 0, but 0 times NaN is NaN. So what is not finite is taken out of each product's second factor, and
reaches its own group through the scores.
"""

import triton
import triton.language as tl

from .products import GROUP, multiply_add
from .runtime import kernel

_LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _rows(order_ptr: tl.tensor, position: tl.tensor, count: tl.tensor) -> tl.tensor:
    """The int64 row at each position. Positions past the end repeat the last, so that loads need no mask."""
    row = tl.load(order_ptr + tl.minimum(position, count - 1))
    return tl.minimum(tl.maximum(row, 0), count - 1).to(tl.int64)


@triton.jit
def _load(ptr: tl.tensor, row: tl.tensor, groups: tl.tensor, CHANNELS: tl.constexpr, WIDTH: tl.constexpr) -> tl.tensor:
    """This program's head, of rows that lie so many `groups` apart."""
    channel = tl.arange(0, WIDTH)[None, :]
    place = (row * groups * GROUP)[:, None] + tl.program_id(1) * CHANNELS + channel
    return tl.load(ptr + place, channel < CHANNELS, 0.0)


@triton.jit
def _store(ptr: tl.tensor, row: tl.tensor, inside: tl.tensor, values: tl.tensor, CHANNELS: tl.constexpr) -> None:
    channel = tl.arange(0, values.shape[1])[None, :]
    place = ((row * tl.num_programs(1) + tl.program_id(1)) * CHANNELS)[:, None] + channel
    tl.store(ptr + place, values.to(ptr.dtype.element_ty), inside[:, None] & (channel < CHANNELS))


@triton.jit
def _ranges(
    starts_ptr: tl.tensor, ends_ptr: tl.tensor, position: tl.tensor, queries: tl.tensor, keys: tl.tensor
) -> tuple[tl.tensor, tl.tensor]:
    """An empty range is made one that widens no block's."""
    start = tl.maximum(tl.load(starts_ptr + position, position < queries, 0), 0)
    end = tl.minimum(tl.load(ends_ptr + position, position < queries, 0), keys)
    return tl.where(start < end, start, keys), tl.where(start < end, end, 0)


@triton.jit
def _is_finite(values: tl.tensor) -> tl.tensor:
    return tl.abs(values.to(tl.float32)) < float("inf")


@triton.jit
def _finite(values: tl.tensor) -> tl.tensor:
    return tl.where(_is_finite(values), values, tl.zeros_like(values))


@triton.jit
def _dots(left: tl.tensor, right: tl.tensor, TF32: tl.constexpr, WIDEN: tl.constexpr) -> tl.tensor:
    """Of each row of `left` with each of `right`."""
    return multiply_add(left, tl.trans(right), tl.zeros((left.shape[0], right.shape[0]), tl.float32), TF32, WIDEN)


@triton.jit
def _mixed(word: tl.tensor) -> tl.tensor:
    word = word.to(tl.uint32)
    word = (word ^ word >> 16) * 0x85EBCA6B
    word = (word ^ word >> 13) * 0xC2B2AE35
    return word ^ word >> 16


@triton.jit
def _gains(seed_ptr: tl.tensor, query: tl.tensor, key: tl.tensor, threshold: tl.tensor, gain: tl.tensor) -> tl.tensor:
    """What dropout multiplies each weight by."""
    salt = _mixed(_mixed(tl.load(seed_ptr) + tl.program_id(1)) + query.to(tl.uint32))
    bits = _mixed(salt ^ key.to(tl.uint32) * 0x9E3779B9) >> 8
    return tl.where(bits.to(tl.int32) >= threshold, gain, 0.0)


@kernel
def _attention_kernel(
    query_ptr: tl.tensor,
    key_ptr: tl.tensor,
    value_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    ends_ptr: tl.tensor,
    query_order_ptr: tl.tensor,
    key_order_ptr: tl.tensor,
    seed_ptr: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    query_groups: tl.tensor,
    key_groups: tl.tensor,
    value_groups: tl.tensor,
    scale: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
    out_ptr: tl.tensor,
    log_sums_ptr: tl.tensor,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    DROPS: tl.constexpr,
    TF32: tl.constexpr,
    WIDEN: tl.constexpr,
) -> None:
    position = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    start, end = _ranges(starts_ptr, ends_ptr, position, queries, keys)
    row = _rows(query_order_ptr, position, queries)
    query = _load(query_ptr, row, query_groups, CHANNELS, WIDTH)
    highest = tl.full((BLOCK,), -3e38, tl.float32)
    total = tl.zeros((BLOCK,), tl.float32)
    sums = tl.zeros((BLOCK, WIDTH), tl.float32)
    for first in range(tl.min(start), tl.max(end), STEP):
        other = first + tl.arange(0, STEP)
        other_row = _rows(key_order_ptr, other, keys)
        value = _load(value_ptr, other_row, value_groups, CHANNELS, WIDTH)
        key = _load(key_ptr, other_row, key_groups, CHANNELS, WIDTH)
        key = tl.where(_is_finite(value), key, tl.full(key.shape, float("nan"), tl.float32).to(key.dtype))
        scores = _dots(query, key, TF32, WIDEN) * (scale * _LOG2_E)
        attends = (other[None, :] >= start[:, None]) & (other[None, :] < end[:, None])
        scores = tl.where(attends, scores, float("-inf"))
        higher = tl.maximum(highest, tl.max(scores, 1))
        fading = tl.exp2(highest - higher)
        highest = higher
        weights = tl.exp2(scores - highest[:, None])
        total = total * fading + tl.sum(weights, 1)
        if DROPS:
            weights *= _gains(seed_ptr, position[:, None], other[None, :], threshold, gain)
        sums = multiply_add(weights.to(value.dtype), _finite(value), sums * fading[:, None], TF32, WIDEN)
    total = tl.where(start < end, total, 1.0)
    _store(out_ptr, row, position < queries, sums / total[:, None], CHANNELS)
    place = tl.program_id(1).to(tl.int64) * queries + position
    tl.store(log_sums_ptr + place, tl.where(start < end, highest + tl.log2(total), 0.0), position < queries)


@kernel
def _query_gradient_kernel(
    query_ptr: tl.tensor,
    key_ptr: tl.tensor,
    value_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    ends_ptr: tl.tensor,
    query_order_ptr: tl.tensor,
    key_order_ptr: tl.tensor,
    seed_ptr: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    query_groups: tl.tensor,
    key_groups: tl.tensor,
    value_groups: tl.tensor,
    scale: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
    out_ptr: tl.tensor,
    log_sums_ptr: tl.tensor,
    incoming_ptr: tl.tensor,
    means_ptr: tl.tensor,
    reach_ptr: tl.tensor,
    of_query_ptr: tl.tensor,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    DROPS: tl.constexpr,
    TF32: tl.constexpr,
    WIDEN: tl.constexpr,
) -> None:
    """For the keys' kernel it leaves each query's weighted mean of its weights' gradients, and each block's reach."""
    block = tl.program_id(0)
    position = block * BLOCK + tl.arange(0, BLOCK)
    start, end = _ranges(starts_ptr, ends_ptr, position, queries, keys)
    tl.store(reach_ptr + block, tl.max(end), tl.program_id(1) == 0)
    tl.store(reach_ptr + 2 * tl.num_programs(0) - 1 - block, -tl.min(start), tl.program_id(1) == 0)

    row = _rows(query_order_ptr, position, queries)
    groups = tl.num_programs(1) * (CHANNELS // GROUP)
    incoming = _load(incoming_ptr, row, groups, CHANNELS, WIDTH)
    mean = tl.sum(incoming.to(tl.float32) * _load(out_ptr, row, groups, CHANNELS, WIDTH).to(tl.float32), 1)
    place = tl.program_id(1).to(tl.int64) * queries + position
    tl.store(means_ptr + place, mean, position < queries)
    log_sum = tl.load(log_sums_ptr + place, position < queries, 0.0)
    query = _load(query_ptr, row, query_groups, CHANNELS, WIDTH)
    of_query = tl.zeros((BLOCK, WIDTH), tl.float32)
    for first in range(tl.min(start), tl.max(end), STEP):
        other = first + tl.arange(0, STEP)
        other_row = _rows(key_order_ptr, other, keys)
        key = _load(key_ptr, other_row, key_groups, CHANNELS, WIDTH)
        weights = tl.exp2(_dots(query, key, TF32, WIDEN) * (scale * _LOG2_E) - log_sum[:, None])
        of_weights = _dots(incoming, _load(value_ptr, other_row, value_groups, CHANNELS, WIDTH), TF32, WIDEN)
        if DROPS:
            of_weights *= _gains(seed_ptr, position[:, None], other[None, :], threshold, gain)
        attends = (other[None, :] >= start[:, None]) & (other[None, :] < end[:, None])
        of_scores = tl.where(attends, weights * (of_weights - mean[:, None]), 0.0)
        of_query = multiply_add(of_scores.to(key.dtype), _finite(key), of_query, TF32, WIDEN)
    _store(of_query_ptr, row, position < queries, of_query * scale, CHANNELS)


@triton.jit
def _count_up_to(ascending_ptr: tl.tensor, count: tl.tensor, halvings: tl.tensor, limit: tl.tensor) -> tl.tensor:
    """How many of the numbers are at most `limit`."""
    passed = tl.zeros_like(limit)
    for halving in range(halvings):
        ahead = passed + (1 << (halvings - 1 - halving))
        is_passed = (ahead <= count) & (tl.load(ascending_ptr + ahead - 1, ahead <= count, 0) <= limit)
        passed = tl.where(is_passed, ahead, passed)
    return passed


@kernel
def _key_gradient_kernel(
    query_ptr: tl.tensor,
    key_ptr: tl.tensor,
    value_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    ends_ptr: tl.tensor,
    query_order_ptr: tl.tensor,
    key_order_ptr: tl.tensor,
    seed_ptr: tl.tensor,
    queries: tl.tensor,
    keys: tl.tensor,
    query_groups: tl.tensor,
    key_groups: tl.tensor,
    value_groups: tl.tensor,
    scale: tl.tensor,
    threshold: tl.tensor,
    gain: tl.tensor,
    log_sums_ptr: tl.tensor,
    incoming_ptr: tl.tensor,
    means_ptr: tl.tensor,
    reach_ptr: tl.tensor,
    of_key_ptr: tl.tensor,
    of_value_ptr: tl.tensor,
    query_blocks: tl.tensor,
    halvings: tl.tensor,
    CHANNELS: tl.constexpr,
    WIDTH: tl.constexpr,
    BLOCK: tl.constexpr,
    STEP: tl.constexpr,
    DROPS: tl.constexpr,
    TF32: tl.constexpr,
    WIDEN: tl.constexpr,
) -> None:
    """`reach` is `(2, query_blocks)`: the greatest end so far, and from the last block back, minus the least start."""
    lowest = tl.program_id(0) * BLOCK
    blocks_before = _count_up_to(reach_ptr, query_blocks, halvings, lowest)
    blocks_after = _count_up_to(reach_ptr + query_blocks, query_blocks, halvings, -lowest - BLOCK)
    position = lowest + tl.arange(0, BLOCK)
    row = _rows(key_order_ptr, position, keys)
    key = _load(key_ptr, row, key_groups, CHANNELS, WIDTH)
    value = _load(value_ptr, row, value_groups, CHANNELS, WIDTH)
    of_key = tl.zeros((BLOCK, WIDTH), tl.float32)
    of_value = tl.zeros((BLOCK, WIDTH), tl.float32)
    for first in range(blocks_before * BLOCK, (query_blocks - blocks_after) * BLOCK, STEP):
        other = first + tl.arange(0, STEP)
        start, end = _ranges(starts_ptr, ends_ptr, other, queries, keys)
        other_row = _rows(query_order_ptr, other, queries)
        query = _load(query_ptr, other_row, query_groups, CHANNELS, WIDTH)
        incoming = _load(incoming_ptr, other_row, tl.num_programs(1) * (CHANNELS // GROUP), CHANNELS, WIDTH)
        place = tl.program_id(1).to(tl.int64) * queries + other
        mean = tl.load(means_ptr + place, other < queries, 0.0)
        log_sum = tl.where(_is_finite(mean), tl.load(log_sums_ptr + place, other < queries, 0.0), float("nan"))
        attends = (position[:, None] >= start[None, :]) & (position[:, None] < end[None, :])
        weights = tl.where(attends, tl.exp2(_dots(key, query, TF32, WIDEN) * (scale * _LOG2_E) - log_sum[None, :]), 0.0)
        gains = _gains(seed_ptr, other[None, :], position[:, None], threshold, gain) if DROPS else 1.0
        of_value = multiply_add((weights * gains).to(key.dtype), _finite(incoming), of_value, TF32, WIDEN)
        of_scores = tl.where(attends, weights * (_dots(value, incoming, TF32, WIDEN) * gains - mean[None, :]), 0.0)
        of_key = multiply_add(of_scores.to(key.dtype), _finite(query), of_key, TF32, WIDEN)
    _store(of_key_ptr, row, position < keys, of_key * scale, CHANNELS)
    _store(of_value_ptr, row, position < keys, of_value, CHANNELS)
