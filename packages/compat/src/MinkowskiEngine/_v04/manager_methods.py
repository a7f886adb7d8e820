"""The methods that only the manager of 0.4 has. Programs for 0.5 may call them too."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from hypervox import nn
from hypervox.nn import CoordinateMapKey

from ..MinkowskiCommon import StrideType

KeyOrStride = CoordinateMapKey | StrideType


class MethodsOf04(nn.CoordinateManager):
    """Its flags for creation and duplicates change nothing."""

    def initialize(
        self,
        coords: Tensor,
        coords_key: Any,
        force_creation: bool = False,
        force_remap: bool = False,
        allow_duplicate_coords: bool = False,
        return_inverse: bool = False,
    ) -> tuple[Tensor, Tensor]:
        """Add the distinct coordinates, and set the key to them. Returns their first rows and each row's place."""
        key, maps = self.insert_and_map(coords, coords_key.getTensorStride())
        coords_key.set_key(key)
        return maps

    def create_coords_key(
        self,
        coords: Tensor,
        tensor_stride: StrideType = 1,
        force_creation: bool = False,
        force_remap: bool = False,
        allow_duplicate_coords: bool = False,
    ) -> CoordinateMapKey:
        """Add the distinct coordinates, and return their key."""
        return self.insert_and_map(coords, tensor_stride)[0]

    def reduce(self) -> CoordinateMapKey:
        """`origin`."""
        return self.origin()

    def transposed_stride(
        self,
        coords_key: CoordinateMapKey,
        stride: StrideType,
        kernel_size: StrideType,
        dilation: StrideType,
        force_creation: bool = False,
    ) -> CoordinateMapKey:
        """The key of every cell that a transposed layer reaches."""
        shape = nn.KernelGenerator(kernel_size, stride, dilation, dimension=self.D)
        return self._added(nn.topology.transposed_plan(self.cells_of(coords_key), shape.geometry).target)

    def get_coords(self, coords_key_or_tensor_strides: KeyOrStride) -> Tensor:
        """`get_coordinates`, on the CPU."""
        return self.get_coordinates(coords_key_or_tensor_strides).cpu()

    def get_batch_size(self) -> int:
        """`number_of_unique_batch_indices`."""
        return self.number_of_unique_batch_indices()

    def get_batch_indices(self) -> set[int]:
        """The batch indices of the first coordinates."""
        return set(self.get_coordinates(self.origin())[:, 0].tolist())

    def set_origin_coords_key(self, coords_key: CoordinateMapKey) -> None:
        """Set the key to `origin`."""
        coords_key.set_key(self.origin())

    def get_row_indices_per_batch(
        self, coords_key: CoordinateMapKey, out_coords_key: CoordinateMapKey | None = None
    ) -> list[Tensor]:
        """The rows of each sample, on the CPU."""
        if out_coords_key is not None:
            self.set_origin_coords_key(out_coords_key)
        batches, rows = self.origin_map(coords_key)
        return [rows[batch].cpu() for batch in batches.tolist()]

    def get_row_indices_at(self, coords_key: CoordinateMapKey, batch_index: int) -> Tensor:
        """The rows of one sample, on the CPU."""
        return (self.get_coords(coords_key)[:, 0] == batch_index).nonzero()[:, 0]

    def get_coords_map(
        self, in_key_or_tensor_strides: KeyOrStride, out_key_or_tensor_strides: KeyOrStride
    ) -> tuple[Tensor, Tensor]:
        """The rows of a set, and the rows of a coarser set that hold them, on the CPU."""
        keys = (_key(self, given) for given in (in_key_or_tensor_strides, out_key_or_tensor_strides))
        fine, coarse = self.stride_map(*keys)
        return fine.cpu(), coarse.cpu()

    def get_union_map(
        self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey
    ) -> tuple[list[Tensor], list[Tensor]]:
        """Set `out_key` to the union. Returns each set's rows, then their rows in the union, on the CPU."""
        return sides([pairs.cpu() for pairs in self.union_map(in_keys, out_key)])

    def get_coords_size_by_coords_key(self, coords_key: CoordinateMapKey) -> int:
        """`size`."""
        return self.size(coords_key)

    def get_mapping_by_tensor_strides(self, in_tensor_strides: StrideType, out_tensor_strides: StrideType) -> Tensor:
        """For each row of the first set of one stride, the row that holds it in that of a coarser one, or -1."""
        fine, coarse = self.get_coords_map(in_tensor_strides, out_tensor_strides)
        return coarse.new_full((self.size(_key(self, in_tensor_strides)),), -1).index_put_((fine,), coarse)

    def permute_label(
        self, label: Tensor, max_label: int, target_tensor_stride: StrideType, label_tensor_stride: StrideType = 1
    ) -> Tensor:
        """The commonest label, from 0 to `max_label` - 1, in each cell of a coarser stride; the least, if they tie."""
        if len(label) and not 0 <= label.min() <= label.max() < max_label:
            raise ValueError(f"the labels must be from 0 to {max_label - 1}")
        fine, coarse = self.get_coords_map(label_tensor_stride, target_tensor_stride)
        votes = coarse.new_zeros(self.size(_key(self, target_tensor_stride)), max_label)
        votes.index_put_((coarse, label.cpu().long()[fine]), votes.new_ones(()), accumulate=True)
        return votes.argmax(1).to(label.device)

    def print_diagnostics(self, coords_key: CoordinateMapKey) -> None:
        """Print a set's key and size."""
        print(f"{coords_key}: {self.size(coords_key)} rows")


def sides(maps: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
    return [pairs[0] for pairs in maps], [pairs[1] for pairs in maps]


def _key(manager: nn.CoordinateManager, given: KeyOrStride) -> CoordinateMapKey:
    return given if isinstance(given, CoordinateMapKey) else manager.first_key(given)
