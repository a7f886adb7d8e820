"""What sparse tensors and tensor fields have in common."""

import abc
import copy
import numbers
import operator
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor

from hypervox import kernels

from .._checks import require_rows
from ..topology.coordinates import check_coordinates
from ..topology.sites import lasting
from .containers import register_container
from .keys import CoordinateMapKey
from .manager import CoordinateManager
from .modes import SparseTensorQuantizationMode, default_manager

Self = TypeVar("Self", bound="TensorBase")
Operation = Callable[[Any, Any], Tensor]


# The kind of tensor that lives on cells, and that on points. Through this, neither needs to import the other.
_KINDS: dict[str, Any] = {}


def _check_features(features: Tensor) -> None:
    if not isinstance(features, Tensor):
        raise TypeError(f"features must be a torch.Tensor, not {type(features).__name__}")
    if features.dim() != 2:
        raise ValueError(f"features must have the shape (rows, channels), not {tuple(features.shape)}")


def tensor_on(features: Tensor, key: CoordinateMapKey, manager: CoordinateManager) -> Any:
    """A layer's result, of the kind that lives on the key's set. Its rows are known to match, so nothing is checked."""
    tensor = object.__new__(_KINDS["points"] if key.is_field() else manager.tensor_type or _KINDS["cells"])
    tensor._bind(features, key, manager)
    return tensor


def checked_inputs(
    features: Tensor,
    coordinates: Tensor | None,
    key: CoordinateMapKey | None,
    manager: CoordinateManager | None,
    device: torch.device | str | int | None,
) -> tuple[Tensor, Tensor | None, CoordinateManager]:
    """A constructor's features and coordinates on their device, and its manager."""
    _check_features(features)
    if device is not None:
        features = features.to(device)
    if coordinates is None:
        if key is None or manager is None:
            raise ValueError("give coordinates, or both a key and its coordinate_manager")
        return features, None, manager
    if key is not None:
        raise ValueError("give coordinates or a key, not both")
    check_coordinates(coordinates)
    require_rows(features.shape[0], coordinates.shape[0], "{} rows of features do not match {} of coordinates")
    if device is not None:
        coordinates = coordinates.to(device)
    if coordinates.device != features.device:
        raise ValueError(f"the features are on {features.device}, but the coordinates are on {coordinates.device}")
    return features, coordinates, default_manager(coordinates.shape[1] - 1) if manager is None else manager


class TensorBase(abc.ABC):
    """The base of `SparseTensor` and `TensorField`: `(N, C)` features on `(N, 1 + D)` coordinates."""

    __array_ufunc__ = None  # A NumPy number on the left defers to the reflected operator.

    _F: Tensor
    _manager: CoordinateManager
    _coordinates: Tensor | None = None
    quantization_mode: SparseTensorQuantizationMode

    def __init_subclass__(cls, lives_on: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        if lives_on is not None:
            _KINDS[lives_on] = cls
        register_container(cls, "_F", lambda x: (id(x.coordinate_manager), x.coordinate_key))

    @abc.abstractmethod
    def _bind(self, features: Tensor, key: CoordinateMapKey, manager: CoordinateManager) -> None: ...

    @property
    @abc.abstractmethod
    def coordinate_key(self) -> CoordinateMapKey:
        """The key of the coordinates."""

    @abc.abstractmethod
    def _fetch_coordinates(self) -> Tensor: ...

    def _like(
        self: Self, features: Tensor, key: CoordinateMapKey | None = None, manager: CoordinateManager | None = None
    ) -> Self:
        """A layer's result on these coordinates, or on another set of their kind, unchecked."""
        key, manager = self.coordinate_key if key is None else key, self._manager if manager is None else manager
        return tensor_on(features, key, manager)

    @abc.abstractmethod
    def _aligned(self, other: Any) -> Tensor:
        """The features of a tensor that has the same coordinates, in the order of these rows."""

    def _check_rows(self) -> None:
        """Users assign `_F`, and an operation that gathers rows would overlook a surplus."""
        rows = self._manager._find(self.coordinate_key).sites.rows
        require_rows(self._F.shape[0], rows, "{} rows of features do not match {} of coordinates")

    def with_features(self: Self, features: Tensor) -> Self:
        """A tensor with other `(N, C')` features on the same coordinates."""
        _check_features(features)
        result = self._like(features)
        result._check_rows()
        return result

    @property
    def F(self) -> Tensor:
        """The `(N, C)` features."""
        return self._F

    @property
    def C(self) -> Tensor:
        """The `(N, 1 + D)` coordinates, batch index first. They are a copy: editing them moves nothing."""
        if self._coordinates is None:
            self._coordinates = lasting(self._fetch_coordinates, self._manager._find(self.coordinate_key).sites)
        return self._coordinates

    @property
    def _C(self) -> Tensor:
        return self.C

    @_C.setter
    def _C(self, coordinates: Tensor | None) -> None:
        self._coordinates = coordinates

    @property
    def D(self) -> int:
        """The number of spatial axes."""
        return self._manager.D

    features, coordinates, dimension, _D = F, C, D, D

    @property
    def tensor_stride(self) -> list[int]:
        """The distance between neighbouring cells, per axis."""
        return self.coordinate_key.get_tensor_stride()

    @property
    def coordinate_manager(self) -> CoordinateManager:
        """The manager that holds the coordinates."""
        return self._manager

    # Samples. Lists have an item for each batch index from 0 to the largest, and coordinates lose their first column.

    def _by_sample(self, values: Tensor) -> list[Tensor]:
        self._check_rows()
        _, rows, counts = self._manager._sample_rows(self._manager._find(self.coordinate_key))
        # Autograd forbids editing the views that split returns.
        return [part.clone() for part in values.index_select(0, rows.to(values.device)).split(counts)] if counts else []

    @property
    def decomposition_permutations(self) -> list[Tensor]:
        """The rows of each sample, ascending."""
        return self._manager.origin_map(self.coordinate_key)[1]

    _batchwise_row_indices = _sorted_batchwise_row_indices = decomposition_permutations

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
        self._check_rows()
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

    def _set_features(self: Self, features: Tensor) -> Self:
        self._F = features
        return self

    def requires_grad_(self: Self, requires_grad: bool = True) -> Self:
        """Set whether the features record gradients, and return this tensor."""
        return self._set_features(self._F.requires_grad_(requires_grad))

    def float(self: Self) -> Self:
        """Change this tensor's features to float32, and return it."""
        return self._set_features(self._F.float())

    def double(self: Self) -> Self:
        """Change this tensor's features to float64, and return it."""
        return self._set_features(self._F.double())

    def detach(self: Self) -> Self:
        """Cut this tensor's features from the graph, and return it."""
        return self._set_features(self._F.detach())

    def to(self: Self, *args: Any, **kwargs: Any) -> Self:
        """Another tensor, with the features of `torch.Tensor.to`. The coordinates follow them to another device.

        Tensors that move from one manager to one device share a manager there too.
        """
        features = self._F.to(*args, **kwargs)
        if features.device == self._F.device:
            return self._like(features)
        manager = self._manager._on(features.device)
        return self._like(features, manager._adopt(self.coordinate_key, features.device), manager)

    def cpu(self: Self) -> Self:
        """``to("cpu")``."""
        return self.to("cpu")

    def cuda(self: Self, device: torch.device | int | None = None) -> Self:
        """``to("cuda")``, or to the given GPU."""
        return self.to("cuda" if device is None else device)

    def pin_memory(self: Self) -> Self:
        """Another tensor, with its features and coordinates in pinned memory. A `DataLoader` calls this."""
        key: CoordinateMapKey | None = self.coordinate_key
        while key is not None:
            self._manager._find(key).pin_memory()
            key = key._finer
        return copy.copy(self)._set_features(self._F.pin_memory())

    # Arithmetic

    def _merged(self: Self, other: Self, operation: Operation) -> Self:
        return self._like(operation(self._F, self._aligned(other)))

    def _apply(self: Self, other: Any, operation: Operation) -> Self:
        if isinstance(other, TensorBase):
            return self._merged(other, operation)  # type: ignore[arg-type]
        if not isinstance(other, (Tensor, numbers.Number)):
            return NotImplemented
        return self.with_features(operation(self._F, other))

    def _update(self: Self, other: Any, operation: Operation) -> Self:
        if isinstance(other, TensorBase):
            if other.coordinate_key._set is not self.coordinate_key._set:
                return NotImplemented  # Python then takes the plain operator, which may make a new set.
            other = other._F
        elif not isinstance(other, (Tensor, numbers.Number)):
            return NotImplemented
        return self._set_features(operation(self._F, other))

    def __add__(self: Self, other: Any) -> Self:
        return self._apply(other, kernels.add if isinstance(other, TensorBase) else operator.add)

    def __sub__(self: Self, other: Any) -> Self:
        return self._apply(other, operator.sub)

    def __mul__(self: Self, other: Any) -> Self:
        return self._apply(other, operator.mul)

    def __truediv__(self: Self, other: Any) -> Self:
        return self._apply(other, operator.truediv)

    def __pow__(self: Self, other: Any) -> Self:
        return self._apply(other, operator.pow)

    def __rsub__(self: Self, other: Any) -> Self:
        return self._apply(other, lambda a, b: b - a)

    def __rtruediv__(self: Self, other: Any) -> Self:
        return self._apply(other, lambda a, b: b / a)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self: Self) -> Self:
        return self._like(-self._F)

    def __iadd__(self: Self, other: Any) -> Self:
        return self._update(other, operator.iadd)

    def __isub__(self: Self, other: Any) -> Self:
        return self._update(other, operator.isub)

    def __imul__(self: Self, other: Any) -> Self:
        return self._update(other, operator.imul)

    def __repr__(self) -> str:
        parts = f"coordinates={self.C}", f"features={self._F}", f"key={self.coordinate_key}"
        return "\n  ".join([f"{type(self).__name__}(", *parts]) + "\n)"


def require_kind(value: object, kind: type, what: str) -> None:
    if not isinstance(value, kind):
        wanted = "SparseTensor or a TensorField" if kind is TensorBase else kind.__name__
        raise TypeError(f"{what} takes a {wanted}, not {type(value).__name__}")
