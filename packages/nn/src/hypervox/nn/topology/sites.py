"""What sets of cells and sets of points share: a cache, and a memory of where they came from."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from hypervox.kernels.internals import build_for_cache

from .cache import Cache, Link, WeakCache
from .coordinates import moved

_Value = TypeVar("_Value")
_Set = TypeVar("_Set", bound="Sites")


class Sites:
    """The base of `Cells` and `Points`. Neither they nor the tensors that they return may be edited.

    A set keeps the sets that are derived from it, and those refer back to it only weakly. With no circle of references,
    what a training step leaves behind is freed at once.

    Attributes:
        coordinates: The int32 `(N, 1 + D)` cell of each row, sample first.
        spacing: The distance between neighbouring cells, per axis: the tensor stride.
    """

    def __init__(self, coordinates: Tensor, spacing: tuple[int, ...] = ()) -> None:
        self.coordinates = coordinates
        self.spacing = spacing
        self._cache = Cache()
        self._copies = WeakCache()  # On other devices, and in pinned memory.
        self._origin: Sites | None = None
        self._source: Link[Sites] = Link(None)  # The finer set that this one was strided from.
        self._blocks: dict[tuple[int, ...], Any] = {}  # The cells that hold these rows, by their spacing.

    @property
    def rows(self) -> int:
        """`N`. Unlike `len`, this may be symbolic while tracing."""
        return self.coordinates.shape[0]

    @property
    def dimension(self) -> int:
        """`D`, the number of spatial axes."""
        return self.coordinates.shape[1] - 1

    # The cache

    def cached(self, name: Hashable, build: Callable[[], _Value], partner: Sites | None = None) -> _Value:
        """Return ``build()``, computed once for each `name` and kept while this set, and any `partner`, lives.

        Threads that ask at once may each build, but all get the same object. Copies and pickles start with an empty
        cache. A value that refers to either set keeps it alive.
        """
        values = self._cache.own if partner is None or partner is self else self._cache.shared_with(partner)
        # Autograd cannot save what was made in inference mode, which a trace can tell only by this.
        entry = (name, torch.is_grad_enabled())
        found = values.get(entry)  # One look-up, since a name may hold all of a kernel's offsets.
        if found is None and entry not in values:
            sources = self._tensors() if partner is None else self._tensors() + partner._tensors()
            values.setdefault(entry, build_for_cache(build, sources))
            return values[entry]
        return found  # type: ignore[return-value]

    def derived(self, name: Hashable, build: Callable[[], _Set]) -> _Set:
        """`cached` for a set, which then descends from this one. It is the same set with gradients and without."""
        found = self._derived(self._cache.own, name, build)
        return cast(_Set, self if found is None else found)

    def _derived(self, sets: dict[Any, Any], name: Hashable, build: Callable[[], Sites]) -> Any:
        if name not in sets:
            found = build_for_cache(build, self._tensors())
            found.descend_from(self)
            sets.setdefault(name, None if found is self else found)  # A set must not keep itself.
        return sets[name]

    def _tensors(self) -> tuple[Tensor, ...]:
        return (self.coordinates,)

    # Descent

    @property
    def origin(self) -> Sites:
        """The rows that this set descends from. Their batch indices are its samples, even those pruned to nothing."""
        if self._origin is None:
            self._origin = Sites(self.coordinates)
        return self._origin

    def descend_from(self, source: Sites) -> None:
        """Give a new set the samples of `source`, and the way back to it or to what that was strided from.

        A set that already has an `origin` stays as it is, so ``cells.descend_from(cells)`` rules out any other descent.
        """
        if self._origin is None:
            self._origin = source.origin
            self._source = Link(source) if self._is_strided_from(source) else source._source

    def _is_strided_from(self, source: Sites) -> bool:
        is_coarser = any(own > theirs for own, theirs in zip(self.spacing, source.spacing, strict=True))
        return is_coarser and type(self) is type(source)  # No layer returns from cells to points.

    def lineage(self) -> list[Sites]:
        """This set, then the finer ones that it was strided from. Hold the list to keep the way back open."""
        source = self._source.target()
        return [self] if source is None else [self, *source.lineage()]

    # Copies

    def to(self: _Set, device: torch.device) -> _Set:
        """The same set on another device. Related sets stay related there, for as long as their copies live."""
        return self._copy(device, lambda tensor: moved(tensor, device))

    def pin_memory(self: _Set) -> _Set:
        """The same set in pinned memory."""
        return self._copy("pinned", lambda tensor: tensor.pin_memory())

    def _converted(self, convert: Callable[[Tensor], Tensor]) -> Any:
        """A set with these rows and no descent."""
        return Sites(convert(self.coordinates), self.spacing)

    def _copy(self, place: Hashable, convert: Callable[[Tensor], Tensor]) -> Any:
        copy = self._copies.get(place, lambda: self._converted(convert))
        if copy._origin is None and self._origin is not None:
            copy._origin = self._origin._copy(place, convert)
            if (source := self._source.target()) is not None:
                copy._source = Link(source._copy(place, convert))
        for spacing, blocks in list(self._blocks.items()):
            copy._blocks.setdefault(spacing, blocks._copy(place, convert))
        return copy
