"""The coordinate manager's public face."""

from collections.abc import Sequence
from typing import Any

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .._arguments import PerAxis, per_axis
from ..topology import Cells, Plan, Points
from ..topology.coordinates import cells_of_points, check_coordinates, moved
from ..topology.rows import first_rows, pairs
from . import targets
from .kernel_generator import KernelGenerator, RegionType
from .keys import CoordinateMapKey, PointSet, Samples, key_of, naming
from .store import AnySet, SetStore

_MAX_BATCH = 2**20


class CoordinateManager(SetStore):
    """Names the coordinate sets of related tensors, and gives the maps between them. Threads may share it.

    It keeps the first set of each tensor stride. Any other set lives as long as a key refers to it, and repeating an
    operation reuses its set. Every tensor that a method returns is the caller's own, to edit at will. The arguments
    after `D` are accepted for MinkowskiEngine's sake and change nothing.

    >>> manager = CoordinateManager(1)
    >>> key, _ = manager.insert_and_map(torch.tensor([[0, 3], [0, 2], [0, 7]]))
    >>> manager.get_coordinates(manager.stride(key, 2)).tolist()
    [[0, 2], [0, 6]]
    """

    tensor_type: type | None = None
    """The subclass of `SparseTensor`, if any, that layers return on this manager. Its constructor is not called."""

    def __init__(
        self,
        D: int = 0,
        num_threads: int = -1,
        coordinate_map_type: object = None,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
    ) -> None:
        if D < 1:
            raise ValueError(f"the dimension must be positive, not {D}")
        super().__init__(D)
        self.minkowski_algorithm = minkowski_algorithm

    def _named(self, key: CoordinateMapKey | PerAxis, points: bool = False) -> Any:
        """The set of a key, or the first set of a tensor stride."""
        if isinstance(key, CoordinateMapKey):
            return self._resolve_points(key) if points else self._resolve(key)
        stride = per_axis(key, self.D, "tensor_stride", least=0)
        first = self._first_points if points else self._first
        if stride not in first:
            raise ValueError(f"the coordinate manager has no set of tensor stride {list(stride)}")
        return first[stride]

    # Sets

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Add the distinct rows of `(N, 1 + D)` coordinates. Returns their key, first rows, and each row's place."""
        check_coordinates(coordinates, self.D)
        stride = per_axis(tensor_stride, self.D, "tensor_stride", least=0)
        cells, index, inverse = Cells.distinct(coordinates, stride)
        return key_of(self._add(cells, name=string_id)), (index, inverse)

    def get_coordinates(self, coords_key_or_tensor_strides: CoordinateMapKey | PerAxis) -> Tensor:
        """A set's coordinates. A tensor stride names the first set of that stride."""
        return self._named(coords_key_or_tensor_strides).sites.coordinates.clone()

    def first_key(self, tensor_stride: PerAxis) -> CoordinateMapKey:
        """The key of the first set of a tensor stride."""
        return key_of(self._named(tensor_stride))

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        """The number of rows in a set."""
        return self._find(coordinate_map_key).sites.rows

    def stride(self, coordinate_map_key: CoordinateMapKey, stride: PerAxis, string_id: str = "") -> CoordinateMapKey:
        """The key of the cells ``floor(c / s) * s``, where `s` is the set's tensor stride times `stride`."""
        return targets.strided_key(self, coordinate_map_key, per_axis(stride, self.D, "stride"), string_id)

    def get_unique_coordinate_map_key(self, tensor_stride: PerAxis) -> tuple[list[int], str]:
        """A tensor stride and a name that no set has, for `insert_and_map`."""
        with naming():
            self._created += 1
            return list(per_axis(tensor_stride, self.D, "tensor_stride", least=0)), f"#{self._created}"

    # Maps between sets

    def kernel_map(
        self,
        in_key: CoordinateMapKey | PerAxis,
        out_key: CoordinateMapKey | PerAxis,
        stride: PerAxis = 1,
        kernel_size: PerAxis = 3,
        dilation: PerAxis = 1,
        region_type: RegionType = RegionType.HYPER_CUBE,
        region_offset: ArrayLike | Tensor | None = None,
        is_transpose: bool = False,
        is_pool: bool = False,
    ) -> dict[int, Tensor]:
        """For each offset that joins any cells, the int32 `(2, pairs)` of input rows over output rows.

        A pooling window as large as its stride has all its pairs under offset 0.
        """
        source, target = self._named(in_key).sites, self._named(out_key).sites
        if region_offset is None and per_axis(kernel_size, self.D, "kernel_size", least=-1) == (1,) * self.D:
            region_type = RegionType.HYPER_CUBE
        shape = KernelGenerator(kernel_size, stride, dilation, False, region_type, region_offset, dimension=self.D)
        if not (is_pool and shape._is_block):
            found = [pairs(column) for column in Plan(source, target, shape.geometry, is_transpose).table().unbind(1)]
        elif is_transpose:
            found = [pairs(source.parents_of(target))]
        else:
            found = [pairs(target.parents_of(source)).flip(0)]
        return {offset: rows.int() for offset, rows in enumerate(found) if rows.shape[1]}

    get_kernel_map = kernel_map

    def stride_map(self, in_key: CoordinateMapKey, stride_key: CoordinateMapKey) -> tuple[Tensor, Tensor]:
        """The rows of a set, and the rows of a coarser set that hold them."""
        parents, children = pairs(self._resolve(stride_key).sites.parents_of(self._resolve(in_key).sites))
        return children, parents

    def union_map(self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey) -> list[Tensor]:
        """Set `out_key` to the union of the sets. Returns, for each, its `(2, N)` rows over their rows in the union."""
        out_key.set_key(targets.union_key(self, in_keys))
        union = self._resolve(out_key).sites
        return [pairs(union.rows_of(self._resolve(key).sites)).flip(0) for key in in_keys]

    def interpolation_map_weight(self, key: CoordinateMapKey, samples: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """For each corner of each of `(Q, 1 + D)` points that the set has: its row, the point's row and its weight."""
        table, weights = Points(samples).corners_in(self._resolve(key).sites)
        queries, columns = (table >= 0).nonzero().unbind(1)
        return table[queries, columns], queries.int(), weights[queries, columns]

    # Samples

    def _oldest(self) -> AnySet:
        sets: list[AnySet] = [*self._first.values(), *self._first_points.values()]
        if not sets:
            raise ValueError("the coordinate manager holds no coordinates yet")
        return min(sets, key=lambda found: found.serial)

    def origin(self) -> CoordinateMapKey:
        """The key that global pooling gives to the manager's first coordinates: one cell of stride 0 per sample."""
        return key_of(targets.origin(self, self._oldest()))

    origin_field = origin

    def number_of_unique_batch_indices(self) -> int:
        """The number of samples in the manager's first coordinates."""
        return self.size(self.origin())

    def _sample_rows(self, found: AnySet) -> tuple[Tensor, Tensor, list[int]]:
        """The batch indices, the rows sorted by them, and the number of rows for each index from 0 to the largest."""
        origin = targets.origin(self, found).sites
        batches = origin.coordinates[:, 0].long()
        index, starts = origin.children_in(found.sites)
        counts = dict(zip(batches.tolist(), starts.diff().tolist(), strict=True))
        if counts and not 0 <= min(counts) <= max(counts) < _MAX_BATCH:
            span = f"{min(counts)} to {max(counts)}"
            raise ValueError(f"a list of samples needs batch indices from 0 to {_MAX_BATCH - 1}, not {span}")
        return batches, index.long(), [counts.get(batch, 0) for batch in range(max(counts, default=-1) + 1)]

    def origin_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """A set's batch indices, ascending, and the rows of each index from 0 to the largest."""
        batches, rows, counts = self._sample_rows(self._find(key))
        return batches, list(rows.split(counts)) if counts else []

    def origin_field_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """`origin_map` for a field."""
        return self.origin_map(key_of(self._resolve_points(key)))

    # Fields

    def insert_field(self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = "") -> CoordinateMapKey:
        """Add `(N, 1 + D)` continuous coordinates, and return their key."""
        check_coordinates(coordinates, self.D)
        stride = per_axis(tensor_stride, self.D, "tensor_stride")
        given = coordinates.clone()
        points = Points(given if given.is_floating_point() else given.float(), cells_of_points(given))
        return key_of(self._add_points(points, stride, string_id))

    def get_coordinate_field(self, coords_key_or_tensor_strides: CoordinateMapKey | PerAxis) -> Tensor:
        """A field's coordinates. A tensor stride names the first field of that stride."""
        return self._named(coords_key_or_tensor_strides, points=True).sites.positions.clone()

    def field_to_sparse_insert_and_map(
        self, field_map_key: CoordinateMapKey, sparse_tensor_stride: PerAxis, sparse_tensor_string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Add the cells that hold a field's points. Returns their key, their first points and each point's cell."""
        stride = per_axis(sparse_tensor_stride, self.D, "tensor_stride")
        key = key_of(targets.voxels(self, self._resolve_points(field_map_key), stride, sparse_tensor_string_id))
        return key, self.get_field_to_sparse_map(field_map_key, key)

    def get_field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The first point of each cell of a set, and the cell of each point of a field; -1 where there is none."""
        points, cells = self._resolve_points(field_map_key).sites, self._resolve(sparse_map_key).sites
        return first_rows(*cells.children_in(points)).long(), cells.parents_of(points).long()

    def field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The int32 cell rows and point rows of those points of a field that lie in a cell of a set."""
        found = self._resolve(sparse_map_key).sites
        cells, points = pairs(found.parents_of(self._resolve_points(field_map_key).sites)).int()
        return cells, points

    def field_to_sparse_keys(self, field_map_key: CoordinateMapKey) -> list[CoordinateMapKey]:
        """The keys of the living sets that were made from a field."""
        made = ("voxels", self._resolve_points(field_map_key).serial)
        return [key_of(found) for name, found in self._registry.living().items() if name[:2] == made]

    def exists_field_to_sparse(self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey) -> bool:
        """Whether a set was made from a field."""
        return sparse_map_key in self.field_to_sparse_keys(field_map_key)

    # Other devices

    def _on(self, device: torch.device) -> "CoordinateManager":
        """The manager of the tensors that have moved from this one to `device`, for as long as any of them lives."""
        with naming():
            twin = self._registry.get(("manager", device))
            if twin is None:
                twin = type(self)(D=self.D)
                self._registry.put(("manager", device), twin)
                for found in self._first.values():
                    twin._adopt(key_of(found), device)
        return twin

    def _adopt(self, key: CoordinateMapKey, device: torch.device) -> CoordinateMapKey:
        """The key of a copy, on `device`, of another manager's set and of those that it was strided from."""
        found: Any = key._set
        recipe = ("moved", found.serial)
        with naming():
            copy = self._registry.get(recipe)
            if copy is None and isinstance(found, PointSet):
                copy = self._add_points(found.sites.to(device), found.stride, found.name)
                self._registry.put(recipe, copy)
            elif copy is None:
                samples = Samples(("moved", found.samples.serial), moved(found.samples.coordinates, device))
                copy = self._add(found.sites.to(device), samples, recipe, found.name)
        return key_of(copy, None if key._finer is None else self._adopt(key._finer, device))

    def __repr__(self) -> str:
        return f"CoordinateManager(D={self.D}, strides={[list(stride) for stride in self._first]})"
