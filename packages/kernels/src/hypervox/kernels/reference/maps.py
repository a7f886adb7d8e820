"""Neighbour maps, by binary search one column at a time, and their pairs by offset."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._offsets import offset_rows, upload


class Map(NamedTuple):
    """The parts of a kernel map."""

    table: Tensor  # (M, K): the source row of each neighbour, or -1.
    pairs: Tensor  # (2, P): source rows and target rows, offset by offset.
    counts: Tensor  # (K,): the pairs of each offset. It is on the host, so that reading it costs no wait.


def neighbour_table(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
) -> Tensor:
    moves = upload(offset_rows(offsets, scale), target.device)
    if not len(source):
        return target.new_full((len(target), len(moves)), -1)
    # Ranking each prefix among the source's prefixes keeps keys within 63 bits for any dimension.
    source_rank = torch.zeros(len(source), dtype=torch.int64, device=source.device)
    target_rank = source_rank.new_zeros(len(target), len(moves))
    found = torch.ones_like(target_rank, dtype=torch.bool)
    for column in range(source.shape[1]):
        wanted = target[:, column, None] + moves[:, column]
        source_keys = source_rank * 2**32 + source[:, column]
        target_keys = target_rank * 2**32 + wanted.int()
        prefixes, rows = source_keys.sort(stable=True)
        source_rank = torch.searchsorted(prefixes, source_keys)
        target_rank = torch.searchsorted(prefixes, target_keys).clamp(max=len(source) - 1)
        found &= (wanted == wanted.int()) & (prefixes[target_rank] == target_keys)
    return torch.where(found, rows[target_rank], -1).int()


def _map_of(table: Tensor) -> Map:
    present = (table >= 0).T
    counts = present.sum(1).cpu()  # The map's one wait. `nonzero` would be a second.
    ranks = present.flatten().cumsum(0)
    places = torch.searchsorted(ranks, torch.arange(1, int(counts.sum()) + 1, device=table.device))
    offsets, targets = places // max(len(table), 1), places % max(len(table), 1)
    return Map(table, torch.stack([table[targets, offsets], targets.int()]), counts)


def kernel_map(
    source: Tensor,
    source_order: Tensor,
    target: Tensor,
    target_order: Tensor,
    offsets: Sequence[int],
    scale: Sequence[int],
    training: bool,
) -> list[Tensor]:
    return list(_map_of(neighbour_table(source, source_order, target, target_order, offsets, scale)))


def pairs_by_offset(parts: Sequence[Tensor]) -> Iterable[tuple[Tensor, Tensor]]:
    """The source rows and the target rows that each offset joins.

    A table alone serves too, at the cost of a wait. Other back ends pass one, and so do programs exported by 0.1.
    """
    _, pairs, counts = _map_of(parts[0]) if len(parts) == 1 else Map(*parts)
    sources, targets = (rows.split(counts.tolist()) for rows in pairs.unbind())
    return zip(sources, targets, strict=True)


def fake_kernel_map(target: Tensor, volume: int, training: bool) -> list[Tensor]:
    pairs = target.new_empty(2, torch.library.get_ctx().new_dynamic_size())
    return [target.new_empty(target.shape[0], volume), pairs, target.new_empty(volume, dtype=torch.int64, device="cpu")]


def count_pairs(parts: Sequence[Tensor]) -> int:
    return int((parts[0] >= 0).sum())
