"""The coordinate manager: the sets and maps of `hypervox.nn.topology`, by key."""

from collections.abc import Callable, Hashable, Sequence
from typing import ClassVar

from numpy.typing import ArrayLike
from torch import Tensor

from .. import topology
from .._arguments import PerAxis, per_axis, require_dimension
from ..topology import Cells, Plan, Points, Sites
from ..topology.cache import WeakCache
from ..topology.coordinates import check_coordinates
from ..topology.rows import first_rows, pairs
from .kernel_generator import KernelGenerator, RegionType
from .keys import CoordinateMapKey, Names, unused_name
from .samples import rows_by_sample


class CoordinateManager:
    """Gives keys to the coordinate sets of related tensors, and the maps between them. Threads may share it.

    Only a program that works with keys needs this. The manager builds and caches nothing: that is left to
    `hypervox.nn.topology`. It keeps the first set of each tensor stride. Every tensor that a method returns is the
    caller's own, to edit at will. The arguments after `D`, the number of spatial axes, change nothing.

    >>> import torch
    >>> manager = CoordinateManager(1)
    >>> key, _ = manager.insert_and_map(torch.tensor([[0, 3], [0, 2], [0, 7]]))
    >>> manager.get_coordinates(manager.stride(key, 2)).tolist()
    [[0, 2], [0, 6]]
    """

    tensor_type: ClassVar[type]
    """The class of the sparse tensors that layers return on this manager. Its constructor is not called."""
    field_type: ClassVar[type]
    """The same for fields."""
    key_type: ClassVar[type[CoordinateMapKey]] = CoordinateMapKey
    """The class of its keys."""

    def __init__(
        self,
        D: int | None = None,
        num_threads: int | None = None,
        coordinate_map_type: object = None,
        allocator_type: object = None,
        minkowski_algorithm: object = None,
    ) -> None:
        self.D = require_dimension(D, "D")
        self.minkowski_algorithm = minkowski_algorithm
        self.names = Names()
        self._copies = WeakCache()

    # Between keys and sets

    def key_of(self, sites: Sites) -> CoordinateMapKey:
        """The key of a set of `hypervox.nn.topology`."""
        key = self.key_type(self.D + 1)
        key.refer_to(sites, self.names)
        return key

    def _added(self, sites: Sites, name: str = "") -> CoordinateMapKey:
        self.names.add(sites, name)
        return self.key_of(sites)

    def _sites_of(self, key: CoordinateMapKey | PerAxis, points: bool = False) -> Sites:
        if not isinstance(key, CoordinateMapKey):
            stride = per_axis(key, self.D, "tensor_stride", least=0)
            if (first := self.names.find(stride, points=points)) is None:
                raise ValueError(f"the coordinate manager has no set of tensor stride {list(stride)}")
            return first
        if key.sites is not None:
            return key.sites
        steps, name = key.get_key()
        if (named := self.names.find(tuple(steps), name, points)) is None:
            raise ValueError(f"the coordinate manager has no set for {key}")
        key.refer_to(named, self.names)
        return named

    def cells_of(self, key: CoordinateMapKey | PerAxis) -> Cells:
        """The set of a sparse tensor's key, or the first set of a tensor stride."""
        cells = self._sites_of(key)
        if not isinstance(cells, Cells):
            raise TypeError("these are the coordinates of a TensorField: call sparse() on it first")
        return cells

    def points_of(self, key: CoordinateMapKey | PerAxis) -> Points:
        """The points of a field's key, or the first points of a tensor stride."""
        points = self._sites_of(key, points=True)
        if not isinstance(points, Points):
            raise TypeError(f"{key} is the key of a SparseTensor, not of a TensorField")
        return points

    # Sets

    def insert_and_map(
        self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Add the distinct rows of `(N, 1 + D)` coordinates. Returns their key, first rows, and each row's place."""
        check_coordinates(coordinates, self.D)
        cells, index, inverse = Cells.distinct(coordinates, per_axis(tensor_stride, self.D, "tensor_stride", least=0))
        return self._added(cells, string_id), (index, inverse)

    def get_coordinates(self, coords_key_or_tensor_strides: CoordinateMapKey | PerAxis) -> Tensor:
        """A set's coordinates. A tensor stride names the first set of that stride."""
        return self.cells_of(coords_key_or_tensor_strides).coordinates.clone()

    def first_key(self, tensor_stride: PerAxis) -> CoordinateMapKey:
        """The key of the first set of a tensor stride."""
        return self.key_of(self.cells_of(tensor_stride))

    def size(self, coordinate_map_key: CoordinateMapKey) -> int:
        """The number of rows in a set."""
        return self._sites_of(coordinate_map_key).rows

    def stride(self, coordinate_map_key: CoordinateMapKey, stride: PerAxis, string_id: str = "") -> CoordinateMapKey:
        """The key of the cells ``floor(c / s) * s``, where `s` is the set's tensor stride times `stride`."""
        return self._added(self.cells_of(coordinate_map_key).blocks(stride), string_id)

    def get_unique_coordinate_map_key(self, tensor_stride: PerAxis) -> tuple[list[int], str]:
        """A tensor stride and a name that no set has, for `insert_and_map`."""
        return list(per_axis(tensor_stride, self.D, "tensor_stride", least=0)), unused_name()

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
        source = self.cells_of(in_key)
        target = self.cells_of(out_key)
        if region_offset is None and per_axis(kernel_size, self.D, "kernel_size") == (1,) * self.D:
            region_type = RegionType.HYPER_CUBE
        size = None if region_type == RegionType.CUSTOM else kernel_size
        shape = KernelGenerator(size, stride, dilation, False, region_type, region_offset, dimension=self.D)
        if not (is_pool and shape.is_block):
            found = [pairs(column) for column in Plan(source, target, shape.geometry, is_transpose).table().unbind(1)]
        elif is_transpose:
            found = [pairs(source.parents_of(target))]
        else:
            found = [pairs(target.parents_of(source)).flip(0)]
        return {offset: rows.int() for offset, rows in enumerate(found) if rows.shape[1]}

    get_kernel_map = kernel_map

    def stride_map(self, in_key: CoordinateMapKey, stride_key: CoordinateMapKey) -> tuple[Tensor, Tensor]:
        """The rows of a set, and the rows of a coarser set that hold them."""
        parents, children = pairs(self.cells_of(stride_key).parents_of(self.cells_of(in_key)))
        return children, parents

    def union_map(self, in_keys: Sequence[CoordinateMapKey], out_key: CoordinateMapKey) -> list[Tensor]:
        """Set `out_key` to the union of the sets. Returns, for each, its `(2, N)` rows over their rows in the union."""
        sets = [self.cells_of(key) for key in in_keys]
        union = topology.union(*sets)
        out_key.set_key(self.key_of(union))
        return [pairs(union.rows_of(cells)).flip(0) for cells in sets]

    def interpolation_map_weight(
        self, key: CoordinateMapKey, samples: Tensor, *, normalize: bool = False
    ) -> tuple[Tensor, Tensor, Tensor]:
        """For each corner of each of `(Q, 1 + D)` points that the set has: its row, the point's row and its weight."""
        table, weights = Points(samples).corners_in(self.cells_of(key), normalize=normalize)
        queries, columns = (table >= 0).nonzero().unbind(1)
        return table[queries, columns], queries.int(), weights[queries, columns]

    # Samples

    def origin(self) -> CoordinateMapKey:
        """The key that global pooling gives to the manager's first coordinates: one cell of stride 0 per sample."""
        for oldest, *_ in self.names.first.values():
            return self._added(topology.samples(oldest))
        raise ValueError("the coordinate manager holds no coordinates yet")

    origin_field = origin

    def number_of_unique_batch_indices(self) -> int:
        """The number of samples in the manager's first coordinates."""
        return self.size(self.origin())

    def origin_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """A set's batch indices, ascending, and the rows of each index from 0 to the largest."""
        sites = self._sites_of(key)
        return topology.samples(sites).coordinates[:, 0].long(), rows_by_sample(sites)

    def origin_field_map(self, key: CoordinateMapKey) -> tuple[Tensor, list[Tensor]]:
        """`origin_map` for a field."""
        return self.origin_map(self.key_of(self.points_of(key)))

    # Fields

    def insert_field(self, coordinates: Tensor, tensor_stride: PerAxis = 1, string_id: str = "") -> CoordinateMapKey:
        """Add `(N, 1 + D)` continuous coordinates, and return their key."""
        check_coordinates(coordinates, self.D)
        return self._added(Points(coordinates.clone(), spacing=tensor_stride), string_id)

    def get_coordinate_field(self, coords_key_or_tensor_strides: CoordinateMapKey | PerAxis) -> Tensor:
        """A field's coordinates, as floats. A tensor stride names the first field of that stride."""
        positions = self.points_of(coords_key_or_tensor_strides).positions
        return positions.clone() if positions.is_floating_point() else positions.float()

    def field_to_sparse_insert_and_map(
        self, field_map_key: CoordinateMapKey, sparse_tensor_stride: PerAxis, sparse_tensor_string_id: str = ""
    ) -> tuple[CoordinateMapKey, tuple[Tensor, Tensor]]:
        """Add the cells that hold a field's points. Returns their key, their first points and each point's cell."""
        stride = per_axis(sparse_tensor_stride, self.D, "tensor_stride")
        key = self._added(self.points_of(field_map_key).voxels(stride), sparse_tensor_string_id)
        return key, self.get_field_to_sparse_map(field_map_key, key)

    def get_field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The first point of each cell of a set, and the cell of each point of a field; -1 where there is none."""
        points = self.points_of(field_map_key)
        cells = self.cells_of(sparse_map_key)
        return first_rows(*cells.children_in(points)).long(), cells.parents_of(points).long()

    def field_to_sparse_map(
        self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey
    ) -> tuple[Tensor, Tensor]:
        """The int32 cell rows and point rows of those points of a field that lie in a cell of a set."""
        cells, points = pairs(self.cells_of(sparse_map_key).parents_of(self.points_of(field_map_key))).int()
        return cells, points

    def field_to_sparse_keys(self, field_map_key: CoordinateMapKey) -> list[CoordinateMapKey]:
        """The keys of the sets that were made from a field."""
        return [self.key_of(cells) for cells in self.points_of(field_map_key).known_voxels()]

    def exists_field_to_sparse(self, field_map_key: CoordinateMapKey, sparse_map_key: CoordinateMapKey) -> bool:
        """Whether a set was made from a field."""
        return sparse_map_key in self.field_to_sparse_keys(field_map_key)

    def copy_in(self, place: Hashable, convert: Callable[[Sites], Sites]) -> "CoordinateManager":
        """The manager of the tensors that have moved from this one to `place`, for as long as any of them lives."""
        copy = self._copies.get(place, lambda: type(self)(D=self.D))
        for name, lineage in list(self.names.first.items()):
            copy.names.first.setdefault(name, [convert(sites) for sites in lineage[::-1]][::-1])
        return copy

    def __repr__(self) -> str:
        strides = [list(stride) for is_field, stride in self.names.first if not is_field]
        return f"CoordinateManager(D={self.D}, strides={strides})"
