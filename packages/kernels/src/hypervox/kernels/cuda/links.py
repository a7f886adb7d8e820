"""Which output owns each entry of an index, and the index reversed. `reference/gather.py` has the contract."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from .runtime import blocks, kernel, launch, packed

GATHER_TYPES = (torch.float16, torch.bfloat16, torch.float32, torch.float64)


class Links(NamedTuple):
    """An index, as the kernels' arguments of the same names."""

    index_ptr: Tensor
    starts_ptr: Tensor
    entries: int
    outputs: int
    width: int  # Of a table.
    halvings: int  # That search the starts; 0 for a table.


def links_of(index: Tensor, starts: Tensor | None) -> Links:
    index = packed(index)
    if starts is None:
        return Links(index, index, index.numel(), index.shape[0], index.shape[1], 0)
    if not len(starts):
        raise ValueError("starts must ascend within the index")
    return Links(index, packed(starts), index.numel(), len(starts) - 1, 0, len(starts).bit_length())


@triton.jit
def owner_of(
    position: tl.tensor, starts_ptr: tl.tensor, outputs: tl.tensor, width: tl.tensor, halvings: tl.tensor
) -> tl.tensor:
    """The output that owns each int64 position, or -1."""
    begun = tl.full(position.shape, 0, tl.int64)
    for halving in range(halvings):
        ahead = begun + (1 << (halvings - 1 - halving))
        exists = ahead <= outputs.to(tl.int64) + 1
        begun = tl.where(exists & (tl.load(starts_ptr + ahead - 1, exists, 0) <= position), ahead, begun)
    owner = tl.where(halvings == 0, position // tl.maximum(width, 1), begun - 1)
    return tl.where(owner < outputs, owner, -1)


@kernel
def _link_kernel(
    index_ptr: tl.tensor,
    starts_ptr: tl.tensor,
    entries: tl.tensor,
    outputs: tl.tensor,
    width: tl.tensor,
    halvings: tl.tensor,
    keys_ptr: tl.tensor,
    owners_ptr: tl.tensor,
    rows: tl.tensor,
    BLOCK: tl.constexpr,
) -> None:
    position = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    owner = owner_of(position, starts_ptr, outputs, width, halvings)
    source = tl.load(index_ptr + position, position < entries, -1)
    present = (source >= 0) & (source < rows) & (owner >= 0)
    tl.store(keys_ptr + position, tl.where(present, source, rows), position < entries)
    tl.store(owners_ptr + position, tl.where(present, owner, -1).to(tl.int32), position < entries)


def reverse_links(index: Tensor, starts: Tensor | None, rows: int) -> tuple[Tensor, Tensor, Tensor]:
    links = links_of(index, starts)
    keys, owners = index.new_empty(links.entries), index.new_empty(links.entries)
    launch(_link_kernel, (blocks(links.entries, 128),), *links, keys, owners, rows, BLOCK=128)
    keys, positions = keys.sort(stable=True)
    bounds = torch.searchsorted(keys, torch.arange(rows + 1, dtype=torch.int32, device=index.device), out_int32=True)
    return owners.index_select(0, positions), bounds, positions.int()
