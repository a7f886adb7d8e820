"""A table from integers to numbers."""

import torch
from torch import Tensor

from hypervox.nn.topology import Cells, Placement, Sites

__all__ = ["HashTable"]


class HashTable:
    """Maps int32 or int64 keys to values, on any device. It grows as needed, whatever `max_size`.

    Keys are a sorted set of cells that each `insert` makes anew, so insert many at a time.

    >>> table = HashTable(torch.device("cpu"), torch.int64, torch.int64)
    >>> table.insert(torch.tensor([2**40, -3]), torch.tensor([7, 8]))
    >>> [part.tolist() for part in table.query(torch.tensor([-3, 0]))]
    [[8, 0], [False, True]]
    """

    def __init__(
        self, device: torch.device, key_dtype: torch.dtype, value_dtype: torch.dtype, max_size: int = -1
    ) -> None:
        if key_dtype not in (torch.int32, torch.int64):
            raise ValueError(f"keys must be int32 or int64, not {key_dtype}")
        self.key_dtype = key_dtype
        self.value_dtype = value_dtype
        self._keys = torch.empty(0, dtype=key_dtype, device=device)
        self._values = torch.empty(0, dtype=value_dtype, device=device)
        self._cells = Cells(self._as_cells(self._keys))

    def _as_cells(self, keys: Tensor, values: Tensor | None = None) -> Tensor:
        if keys.dim() != 1 or keys.dtype != self.key_dtype:
            raise ValueError(f"keys must be flat and {self.key_dtype}, not {keys.dtype} of {tuple(keys.shape)}")
        if values is not None and (values.shape != keys.shape or values.dtype != self.value_dtype):
            raise ValueError(f"values must be {len(keys)} of {self.value_dtype}, not {values.dtype} {values.shape}")
        wide = keys.long()
        return torch.stack([wide >> 32, (wide & (2**32 - 1)) - 2**31], 1).int()

    def _find(self, keys: Tensor, values: Tensor | None) -> Tensor:
        return self._cells.parents_of(Sites(self._as_cells(keys, values)))

    def insert(self, keys: Tensor, values: Tensor | None = None) -> None:
        """Add keys, with the value 0 unless values are given. A key keeps the last value that it was given."""
        placement = Placement.of(torch.cat([self._cells.coordinates, self._as_cells(keys, values)]))
        values = self._values.new_zeros(len(keys)) if values is None else values.detach()
        self._keys = torch.cat([self._keys, keys])[placement.first_rows()]
        self._values = placement.merge(torch.cat([self._values, values])[:, None], "last")[:, 0]
        self._cells = placement.cells

    def query(self, keys: Tensor, values: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return each key's value, in `values` if that is given, and a mask of the keys that are absent."""
        rows = self._find(keys, values)
        found = torch.nn.functional.pad(self._values, (0, 1))[rows]
        absent = rows < 0
        return found if values is None else values.copy_(torch.where(absent, values, found)), absent

    def insert_exist_keys(self, keys: Tensor, values: Tensor) -> Tensor:
        """Set the values of the keys that are present, and return a uint8 mask of the others."""
        absent = self._find(keys, values) < 0
        self.insert(keys[~absent], values[~absent])
        return absent.to(torch.uint8)

    def _count(self) -> Tensor:
        dtype = torch.int64 if self._keys.is_cpu else self.key_dtype
        return self._keys.new_full((1,), len(self._keys), dtype=dtype)

    def assign_arange_(self) -> Tensor:
        """Number the keys from 0, in order of first insertion, and return their count."""
        self._values = torch.arange(len(self._keys), dtype=self.value_dtype, device=self._keys.device)
        return self._count()

    def items(self, max_size: int = -1) -> tuple[Tensor, Tensor, Tensor]:
        """Return all the keys, their values and their count."""
        return self._keys.clone(), self._values.clone(), self._count()
