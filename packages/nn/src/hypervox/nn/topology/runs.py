"""Runs of equal rows in a sorted table. No shape here depends on the values, so a GPU is never waited for."""

from __future__ import annotations  # Torch 2.6 cannot trace those of nested functions.

import torch
from torch import Tensor

from .cells import Cells


def run_bounds(table: Tensor) -> tuple[Tensor, Tensor]:
    """For each row of a sorted `(N, K)` table, the int32 start and end of the run of rows that equal it."""
    rows = table.shape[0]
    previous = torch.arange(-1, rows - 1, device=table.device).clamp(min=0)
    runs = (table != table.index_select(0, previous)).any(1).cumsum(0)
    ones = table.new_ones(rows, dtype=torch.int32)
    lengths = torch.zeros_like(ones).scatter_add(0, runs, ones)
    ends = lengths.cumsum(0, dtype=torch.int32).index_select(0, runs)
    return ends - lengths.index_select(0, runs), ends


def sample_bounds(cells: Cells) -> tuple[Tensor, Tensor]:
    """The `run_bounds` of the samples, in any order of the rows that is by ascending sample."""

    def build() -> tuple[Tensor, Tensor]:
        return run_bounds(cells.coordinates[:, :1].index_select(0, cells.cell_set.order))

    return cells.cached("sample bounds", build)
