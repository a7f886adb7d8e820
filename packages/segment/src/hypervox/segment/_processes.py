"""This process's device, and its place among those that torchrun started."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import TypeVar

import torch
from torch import distributed

T = TypeVar("T")
# One process may label a large file while the others wait for it.
_PATIENCE = timedelta(hours=6)


@dataclass(frozen=True)
class Process:
    device: torch.device
    rank: int = 0
    count: int = 1

    @classmethod
    def current(cls, device: str | torch.device | None) -> "Process":
        if not {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= os.environ.keys():
            return cls(_device(device, 0))
        rank, local_rank, count = (int(os.environ[name]) for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE"))
        return cls(_device(device, local_rank), rank, count)

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, items: Sequence[T]) -> Sequence[T]:
        return items[self.rank :: self.count]

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Join the other processes, if there are any."""
        if self.count == 1 or distributed.is_initialized():
            yield
            return
        distributed.init_process_group("nccl" if self.device.type == "cuda" else "gloo", timeout=_PATIENCE)
        try:
            yield
        finally:
            distributed.destroy_process_group()

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """The sum over all processes, which must be connected."""
        if self.count > 1:
            values = values.detach().to(self.device, copy=True)
            distributed.all_reduce(values)
        return values

    def gathered(self, item: T) -> list[T]:
        """Every process's item. They must be connected."""
        items = [item] * self.count
        if self.count > 1:
            distributed.all_gather_object(items, item)
        return items


def _device(name: str | torch.device | None, local_rank: int) -> torch.device:
    name = str(name or ("cuda" if torch.cuda.is_available() else "cpu"))
    kind, colon, number = name.lower().partition(":")
    if kind not in ("cpu", "cuda") or (colon and not number.isdecimal()):
        raise ValueError(f"`device` must be cpu, cuda or cuda:N, not {name!r}")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number) if colon else local_rank
    if index >= torch.cuda.device_count():
        raise ValueError(f"there is no device cuda:{index}: torch sees {torch.cuda.device_count()} GPUs")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
