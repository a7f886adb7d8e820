"""What sparse tensors and tensor fields have in common."""

import numbers
import operator
from collections.abc import Callable, Hashable
from typing import Any, ClassVar, TypeVar

import torch
from torch import Tensor

from hypervox.kernels.internals import build_for_cache

from .._checks import OTHER_ROWS, require_rows
from ..topology import Cells, Points, Sites
from ..topology.coordinates import check_coordinates, moved
from .arithmetic import Operation, RowArithmetic
from .containers import register_container
from .keys import CoordinateMapKey
from .manager import CoordinateManager
from .merging import SparseTensorQuantizationMode
from .samples import rows_by_sample
from .sharing import default_manager

Self = TypeVar("Self", bound="TensorBase")


def _check_features(features: Tensor, rows: int) -> None:
    if not isinstance(features, Tensor):
        raise TypeError(f"features must be a torch.Tensor, not {type(features).__name__}")
    if features.dim() != 2:
        raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")
    require_rows(features.shape[0], rows, OTHER_ROWS)


class TensorBase(RowArithmetic):
    """The base of `SparseTensor` and `TensorField`: `(N, C)` features on `(N, 1 + D)` coordinates.

    As on a torch tensor, only `requires_grad_`, `+=`, `-=` and `*=` work in place.
    """

    __array_ufunc__ = None  # A NumPy number on the left defers to the reflected operator.

    manager_type: ClassVar[type[CoordinateManager]] = CoordinateManager
    quantization_mode: SparseTensorQuantizationMode
    _F: Tensor
    _sites: Any
    _lineage: list[Sites]  # Keeps the finer sets alive, for a transposed layer to return to.
    _manager: CoordinateManager
    _coordinates: Tensor | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        register_container(cls, "_F", lambda x: id(x._sites))

    def _begin(
        self,
        features: Tensor,
        coordinates: Tensor | Sites | None,
        key: CoordinateMapKey | None,
        manager: CoordinateManager | None,
        device: torch.device | str | int | None,
    ) -> Any:
        """Check a constructor's arguments, and keep the features and the manager. Returns the coordinates."""
        if key is not None and coordinates is not None:
            raise ValueError("give coordinates or a key, not both")
        if key is not None:
            finder = manager or CoordinateManager(key.get_coordinate_size() - 1)
            coordinates = self._sites_of(key, finder)
        if coordinates is None:
            raise ValueError("the coordinates are missing: give coordinates, or the key of a set")
        rows = coordinates.coordinates if isinstance(coordinates, Sites) else coordinates
        check_coordinates(rows, None if manager is None else manager.D)
        _check_features(features, rows.shape[0])
        self._F = features if device is None else features.to(device)
        self._manager = manager or default_manager(self.manager_type, rows.shape[1] - 1)
        if rows.device == self._F.device:
            return coordinates
        if device is None:
            raise ValueError(f"the features are on {features.device}, but the coordinates are on {rows.device}")
        return coordinates.to(self._F.device)

    def _sites_of(self, key: CoordinateMapKey, manager: CoordinateManager) -> Sites:
        raise NotImplementedError

    def _place(self, sites: Sites) -> None:
        self._manager.names.add(sites)
        self._sites = sites
        self._lineage = sites.lineage()
        self._coordinates = None

    def _result(self, sites: Sites, features: Tensor) -> Any:
        """A tensor of this manager, of the kind that lives on `sites`."""
        _check_features(features, sites.coordinates.shape[0])
        manager = self._manager
        result: Any = object.__new__(manager.field_type if isinstance(sites, Points) else manager.tensor_type)
        result._F = features
        result._manager = manager
        result._sites = sites
        result._lineage = self._lineage if sites is self._sites else sites.lineage()
        return result

    def with_features(self: Self, features: Tensor) -> Self:
        """A tensor with other `(N, C')` features on the same coordinates."""
        return self._result(self._sites, features)

    def with_cells(self, cells: Cells, features: Tensor) -> Any:
        """A `SparseTensor` with `(M, C)` features on another set, such as a plan's target.

        On a set derived from this tensor's, it has the same samples, and a transposed layer finds its way back.
        """
        if cells is not self._sites:
            if cells.dimension != self.D:
                raise ValueError(f"the cells have dimension {cells.dimension}, but the tensor has {self.D}")
            cells.descend_from(self._sites)
            if cells.origin is self._sites.origin or 0 in cells.spacing:
                self._manager.names.add(cells)
        return self._result(cells, features)

    def aligned(self, other: "TensorBase") -> Tensor:
        """The features of a tensor that has the same coordinates, in the order of these rows."""
        raise NotImplementedError

    @property
    def F(self) -> Tensor:
        """The `(N, C)` features."""
        return self._F

    @property
    def sites(self) -> Any:
        """The coordinates as `Cells` or `Points` of `hypervox.nn.topology`."""
        # Code that walks a batch replaces the features, and a layer that gathers rows would overlook a surplus.
        require_rows(self._F.shape[0], self._sites.coordinates.shape[0], OTHER_ROWS)
        return self._sites

    @property
    def C(self) -> Tensor:
        """The `(N, 1 + D)` coordinates, batch index first. They are a copy: editing them moves nothing."""
        if self._coordinates is None:
            shared = self._sites.positions if isinstance(self._sites, Points) else self._sites.coordinates
            self._coordinates = build_for_cache(lambda: shared.clone(), (shared,))
        return self._coordinates

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self._manager.D

    features = F
    coordinates = C
    dimension = D

    @property
    def tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        return list(self._sites.spacing)

    @property
    def coordinate_manager(self) -> CoordinateManager:
        """The manager that gives keys to this tensor's set, and to those derived from it."""
        return self._manager

    @property
    def coordinate_key(self) -> CoordinateMapKey:
        """The key of the coordinates in that manager."""
        return self._manager.key_of(self._sites)

    # Samples. Lists have an item for each batch index from 0 to the largest, and coordinates lose their first column.

    def _by_sample(self, values: Tensor) -> list[Tensor]:
        samples = self.decomposition_permutations
        if not samples:
            return []
        in_order = values.index_select(0, torch.cat(samples).to(values.device))
        # Autograd forbids editing the views that split returns.
        return [part.clone() for part in in_order.split([len(rows) for rows in samples])]

    @property
    def decomposition_permutations(self) -> list[Tensor]:
        """The rows of each sample, ascending."""
        return rows_by_sample(self.sites)

    @property
    def decomposed_coordinates(self) -> list[Tensor]:
        """The `(N_i, D)` coordinates of each sample."""
        return self._by_sample(self.C[:, 1:])

    @property
    def decomposed_features(self) -> list[Tensor]:
        """The `(N_i, C)` features of each sample."""
        return self._by_sample(self._F)

    @property
    def decomposed_coordinates_and_features(self) -> tuple[list[Tensor], list[Tensor]]:
        """`decomposed_coordinates` and `decomposed_features`."""
        return self.decomposed_coordinates, self.decomposed_features

    def _rows_at(self, batch_index: int) -> Tensor:
        samples = self.decomposition_permutations
        return samples[batch_index] if batch_index < len(samples) else self._F.new_empty(0, dtype=torch.int64)

    def coordinates_at(self, batch_index: int) -> Tensor:
        """The `(N_i, D)` coordinates of one sample."""
        return self.C[self._rows_at(batch_index).to(self.C.device), 1:]

    def features_at(self, batch_index: int) -> Tensor:
        """The `(N_i, C)` features of one sample."""
        return self._F[self._rows_at(batch_index)]

    def coordinates_and_features_at(self, batch_index: int) -> tuple[Tensor, Tensor]:
        """The coordinates and features of one sample."""
        return self.coordinates_at(batch_index), self.features_at(batch_index)

    # As on a torch tensor

    @property
    def shape(self) -> torch.Size:
        """`(N, C)`."""
        return self._F.shape

    @property
    def device(self) -> torch.device:
        """The device of the features."""
        return self._F.device

    @property
    def dtype(self) -> torch.dtype:
        """The type of the features."""
        return self._F.dtype

    @property
    def requires_grad(self) -> bool:
        """Whether the features record gradients."""
        return self._F.requires_grad

    def size(self, dim: int | None = None) -> Any:
        """`(N, C)`, or one of the two."""
        return self._F.shape if dim is None else self._F.shape[dim]

    def get_device(self) -> int:
        """The index of the features' GPU, or -1."""
        return self._F.get_device()

    def __len__(self) -> int:
        return self._F.shape[0]

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Set whether the features record gradients, and return this tensor."""
        self._F.requires_grad_(requires_grad)
        return self

    def _converted(self: Self, features: Tensor) -> Self:
        """Unlike a layer's result, a conversion keeps all that the tensor has, such as its `inverse_mapping`."""
        result = object.__new__(type(self))
        for name, value in self.__dict__.items():
            setattr(result, name, value)
        result._F = features
        return result

    def _move(self: Self, place: Hashable, convert: Callable[[Any], Any]) -> Self:
        # The finest set goes first, and must be alive for the others to find it.
        finest_first = [convert(sites) for sites in self._lineage[::-1]]
        self._manager = self._manager.copy_in(place, convert)
        self._place(finest_first[-1])
        for name in {"unique_index", "inverse_mapping"} & self.__dict__.keys():
            setattr(self, name, convert(getattr(self, name)))
        return self

    def to(self: Self, *args: Any, **kwargs: Any) -> Self:
        """Another tensor, with the features of `torch.Tensor.to`. The coordinates follow them to another device.

        Related tensors that move to one device share their sets there too.
        """
        result = self._converted(self._F.to(*args, **kwargs))
        device = result.device
        if device == self._sites.coordinates.device:
            return result
        return result._move(device, lambda part: moved(part, device) if isinstance(part, Tensor) else part.to(device))

    def cpu(self: Self) -> Self:
        """``to("cpu")``."""
        return self.to("cpu")

    def cuda(self: Self, device: torch.device | int | None = None) -> Self:
        """``to("cuda")``, or to the given GPU."""
        return self.to("cuda" if device is None else device)

    def pin_memory(self: Self) -> Self:
        """Another tensor, with its features and coordinates in pinned memory. A `DataLoader` calls this."""
        return self._converted(self._F.pin_memory())._move("pinned", lambda part: part.pin_memory())

    def float(self: Self) -> Self:
        """Another tensor, with float32 features."""
        return self._converted(self._F.float())

    def double(self: Self) -> Self:
        """Another tensor, with float64 features."""
        return self._converted(self._F.double())

    def half(self: Self) -> Self:
        """Another tensor, with float16 features."""
        return self._converted(self._F.half())

    def bfloat16(self: Self) -> Self:
        """Another tensor, with bfloat16 features."""
        return self._converted(self._F.bfloat16())

    def detach(self: Self) -> Self:
        """Another tensor, whose features share their memory with these but record no gradient."""
        return self._converted(self._F.detach())

    def clone(self: Self) -> Self:
        """Another tensor, with a copy of the features."""
        return self._converted(self._F.clone())

    # Arithmetic

    def _merged(self: Self, other: Any, operation: Operation) -> Self:
        return self.with_features(operation(self._F, self.aligned(other)))

    def combine_rows(self: Self, operation: Operation, other: Any) -> Self:
        """``operation(features, other)``, where a sparse `other` stands for its features on the same cells."""
        if isinstance(other, TensorBase):
            if other._sites is not self._sites:
                return self._merged(other, operation)
            other = other._F
        elif not isinstance(other, (Tensor, numbers.Number)):
            return NotImplemented
        return self.with_features(operation(self._F, other))

    def _update(self: Self, operation: Operation, other: Any) -> Self:
        if isinstance(other, TensorBase) and other._sites is self._sites:
            other = other._F
        if not isinstance(other, (Tensor, numbers.Number)):
            return NotImplemented  # Python then takes the plain operator, which may make a new set.
        self._F = operation(self._F, other)
        return self

    def __iadd__(self: Self, other: Any) -> Self:  # type: ignore[misc]
        return self._update(operator.iadd, other)

    def __isub__(self: Self, other: Any) -> Self:  # type: ignore[misc]
        return self._update(operator.isub, other)

    def __imul__(self: Self, other: Any) -> Self:  # type: ignore[misc]
        return self._update(operator.imul, other)

    def __neg__(self: Self) -> Self:
        return self.with_features(-self._F)

    def __repr__(self) -> str:
        parts = f"coordinates={self.C}", f"features={self._F}", f"tensor_stride={self.tensor_stride}"
        return "\n  ".join([f"{type(self).__name__}(", *parts]) + "\n)"


def require_kind(value: object, kind: type, what: str) -> None:
    if not isinstance(value, kind):
        wanted = "SparseTensor or a TensorField" if kind is TensorBase else kind.__name__
        raise TypeError(f"{what} takes a {wanted}, not {type(value).__name__}")
