"""Launchers of attention. The kernels take heads of one width, in whole 16-byte groups of channels."""

from typing import NamedTuple

import torch
from torch import Tensor

from .. import reference
from .._values import Attention
from .attention_kernels import _attention_kernel, _key_gradient_kernel, _query_gradient_kernel
from .products import GROUP, TYPES, groups, precision_of, product_options
from .runtime import EARLY_TRITON, absent, blocks, card_of, compiles_for, launch, packed, power_of_two

_WIDEST_HEAD = 128


class _Launch(NamedTuple):
    """What the three kernels have in common."""

    arguments: tuple[object, ...]
    options: dict[str, int]

    def grid(self, rows: Tensor) -> tuple[int, int]:
        return blocks(rows.shape[0], self.options["BLOCK"]), rows.shape[1]

    def new_rows(self, like: Tensor) -> Tensor:
        return like.new_empty((*like.shape[:2], self.options["CHANNELS"]))


def _has_kernels(call: Attention) -> bool:
    return compiles_for(call.query, TYPES) and max(call.key.shape[2], call.value.shape[2]) <= _WIDEST_HEAD


def _padded(rows: Tensor, channels: int) -> Tensor:
    return packed(rows if rows.shape[2] == channels else torch.constant_pad_nd(rows, (0, channels - rows.shape[2])))


def _trimmed(rows: Tensor, like: Tensor) -> Tensor:
    return rows if rows.shape[2] == like.shape[2] else rows[:, :, : like.shape[2]].contiguous()


def _readable(rows: Tensor, channels: int) -> Tensor:
    """Rows may lie any whole number of groups apart, as the thirds of one projection do."""
    is_aligned = not (rows.data_ptr() % 16 or rows.stride(0) % GROUP.value or rows.is_neg())
    is_dense = rows.shape[2] == channels and rows.stride()[1:] == (channels, 1)
    return rows if is_aligned and is_dense else _padded(rows, channels)


def _order(order: Tensor | None, rows: Tensor) -> Tensor:
    return torch.arange(len(rows), dtype=torch.int32, device=rows.device) if order is None else packed(order)


def _options(call: Attention) -> dict[str, int]:
    """The tiles are the largest that spill no registers. None has been timed."""
    card = card_of(call.query.device)
    precision = precision_of(call.query.dtype, card)
    channels = GROUP.value * groups(max(call.key.shape[2], call.value.shape[2]))
    width = max(power_of_two(channels), 16)
    if precision == "half" and not EARLY_TRITON:  # Triton 3.2 crashes on Hopper's products of 64 rows.
        block, step = 64, 32
    else:
        block, step = (16 if precision == "ieee" and width > 64 else 32), 16
    constants = {"CHANNELS": channels, "WIDTH": width, "BLOCK": block, "STEP": step, "DROPS": call.seed is not None}
    return constants | product_options(precision, 4 if width <= 64 else 8, 1, card) | card.registers(255)


def _prepared(call: Attention) -> _Launch:
    options = _options(call)
    features = [_readable(rows, options["CHANNELS"]) for rows in (call.query, call.key, call.value)]
    arguments: tuple[Tensor | float, ...] = (
        *features,
        packed(call.starts),
        packed(call.ends),
        _order(call.query_order, call.query),
        _order(call.key_order, call.key),
        absent(call.query.device, torch.int64) if call.seed is None else packed(call.seed),
        len(call.query),
        len(call.key),
        *(rows.stride(0) // GROUP.value for rows in features),
        call.scale,
        int(call.dropout * 2**24),
        1 / (1 - call.dropout),
    )
    return _Launch(arguments, options)


def attention(call: Attention) -> tuple[Tensor, Tensor]:
    if not _has_kernels(call):
        return reference.attention(call)
    common = _prepared(call)
    out = common.new_rows(call.query)
    log_sums = out.new_empty((out.shape[1], out.shape[0]), dtype=torch.float32)
    launch(_attention_kernel, common.grid(out), *common.arguments, out, log_sums, **common.options)
    return _trimmed(out, call.value), log_sums


def attention_gradients(
    call: Attention, out: Tensor, log_sums: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    if not _has_kernels(call):
        return reference.attention_gradients(call, out, log_sums, gradient)
    common = _prepared(call)
    out, gradient = (_padded(rows, common.options["CHANNELS"]) for rows in (out, gradient))
    of_query, of_key, of_value = map(common.new_rows, (call.query, call.key, call.value))
    query_blocks, _heads = grid = common.grid(of_query)
    shared = (packed(log_sums), gradient, log_sums.new_empty(log_sums.shape))
    reach = call.starts.new_empty((2, query_blocks))
    launch(_query_gradient_kernel, grid, *common.arguments, out, *shared, reach, of_query, **common.options)
    own = (reach.cummax(1).values, of_key, of_value, query_blocks, query_blocks.bit_length())
    options = common.options | {"STEP": 16}  # It holds twice as many sums.
    launch(_key_gradient_kernel, common.grid(of_key), *common.arguments, *shared, *own, **options)
    return _trimmed(of_query, call.query), _trimmed(of_key, call.key), _trimmed(of_value, call.value)
