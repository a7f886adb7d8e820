"""Stable sorting in few launches.

torch's radix sort takes about 13 launches for 32-bit keys and 21 for each 64-bit word, and on a scan the host needs
longer to issue them than the card to run them. So short arrays are merged instead, 24 sorted runs at a time: a key's
place is the number of keys that come before it, and a binary search of each run counts those.
"""

from collections.abc import Callable

import torch
import triton.language as tl
from torch import Tensor

from .runtime import blocks, kernel, launch, packed

_FAN_IN = tl.constexpr(24)
_RUNS_AT_ONCE = tl.constexpr(8)  # A thread's searches are independent, so their loads overlap.
_BLOCK = 128

MOST_MERGED = _FAN_IN.value**4
"""The keys that four launches sort. Beyond that the searches would take longer than the radix sort's passes."""


@kernel
def _merge_kernel(
    keys_ptr: tl.tensor,
    rows_ptr: tl.tensor,
    merged_keys_ptr: tl.tensor,
    merged_rows_ptr: tl.tensor,
    count: tl.tensor,
    run: tl.tensor,
    halvings: tl.tensor,
    TWO_WORDS: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    position = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)[None, :]
    inside = position < count
    key = tl.load(keys_ptr + position, inside, 0)
    if TWO_WORDS:
        second = tl.load(keys_ptr + count + position, inside, 0)
    group = position - position % (run * _FAN_IN)
    before = tl.full((_RUNS_AT_ONCE, BLOCK), 0, tl.int32)
    for first in range(0, tl.minimum((count + run - 1) // run, _FAN_IN), _RUNS_AT_ONCE):
        start = group + (first + tl.arange(0, _RUNS_AT_ONCE)[:, None]) * run
        end = tl.minimum(start + run, count)
        passed = start - 1  # The last key of each run that is known to come before.
        for halving in range(halvings):
            probe = passed + (1 << (halvings - 1 - halving))
            exists = probe < end
            is_before = probe < position  # Among equal keys.
            if TWO_WORDS:
                other = tl.load(keys_ptr + count + probe, exists)
                is_before = (other < second) | ((other == second) & is_before)
            other = tl.load(keys_ptr + probe, exists)
            is_before = (other < key) | ((other == key) & is_before)
            passed = tl.where(exists & is_before, probe, passed)
        before += passed + 1 - start
    place = group + tl.sum(before, 0, keep_dims=True)
    row = tl.where(run == 1, position, tl.load(rows_ptr + position, inside & (run > 1), 0))
    tl.store(merged_rows_ptr + place, row, inside)
    tl.store(merged_keys_ptr + place, key, inside)
    if TWO_WORDS:
        tl.store(merged_keys_ptr + count + place, second, inside)


def _merged(keys: Tensor) -> Tensor:
    words, count = keys.shape
    keys = packed(keys)
    rows = None
    run = 1
    while rows is None or run < count:
        merged_keys, merged_rows = keys.new_empty(words, count), keys.new_empty(count, dtype=torch.int32)
        tensors = (keys, merged_rows if rows is None else rows, merged_keys, merged_rows)
        sizes = (count, run, run.bit_length())
        launch(_merge_kernel, (blocks(count, _BLOCK),), *tensors, *sizes, TWO_WORDS=words == 2, BLOCK=_BLOCK)
        keys = merged_keys
        rows = merged_rows
        run = run * _FAN_IN.value
    return rows


def _radix_sorted(keys: Tensor) -> Tensor:
    return keys[0].argsort(stable=True).int()


def argsort(words: Tensor) -> Tensor:
    """The int32 permutation that sorts the columns of `(W, N)` integers stably, the first word foremost."""
    sort: Callable[[Tensor], Tensor] = _merged
    width = 2
    if words.shape[1] > MOST_MERGED:
        for part in words.split(width):
            _merged(part[:, :0])  # This only compiles, so that a smaller scene later on does not stall.
        sort = _radix_sorted
        width = 1
    if words.shape[0] <= width:
        return sort(words)
    *leading, last = words.split(width)
    order = sort(last)
    for part in reversed(leading):
        order = order.index_select(0, sort(part.index_select(1, order)))
    return order
