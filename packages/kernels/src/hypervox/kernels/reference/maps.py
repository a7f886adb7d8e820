"""Neighbour maps, by binary search one column at a time. A kernel map is the table alone."""

from collections.abc import Sequence

import torch
from torch import Tensor

from .._offsets import offset_rows


def _place(values: Tensor, wanted: Tensor, found: Tensor) -> Tensor:
    place = torch.searchsorted(values, wanted).clamp(max=len(values) - 1)
    found &= values[place] == wanted
    return place


def neighbour_table(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> Tensor:
    moves = torch.from_numpy(offset_rows(offsets, scale)).to(target.device)
    if not len(source):
        return target.new_full((len(target), len(moves)), -1)
    # Ranking each prefix among the source's distinct prefixes keeps keys within 63 bits for any dimension.
    source_rank = torch.zeros(len(source), dtype=torch.int64, device=source.device)
    target_rank = source_rank.new_zeros(len(target), len(moves))
    found = torch.ones_like(target_rank, dtype=torch.bool)
    for column in range(source.shape[1]):
        wanted = target[:, column, None] + moves[:, column]
        found &= wanted == wanted.int()
        prefixes, source_rank = (source_rank * 2**32 + source[:, column]).unique(return_inverse=True)
        target_rank = _place(prefixes, target_rank * 2**32 + wanted.int(), found)
    return torch.where(found, source_rank.argsort()[target_rank], -1).int()


def kernel_map(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
    training: bool,
) -> list[Tensor]:
    return [neighbour_table(source, source_order, target, target_order, offsets, scale)]


def fake_kernel_map(target: Tensor, volume: int, training: bool) -> list[Tensor]:
    return [target.new_empty(target.shape[0], volume)]


def count_pairs(parts: Sequence[Tensor]) -> int:
    return int((parts[0] >= 0).sum())
