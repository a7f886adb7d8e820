"""Rows that lie in cells, and the cache of what is derived from them."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor

_Value = TypeVar("_Value")


class Sites:
    """The base of `Cells` and `Points`. Neither they nor the tensors that they return may be edited.

    Attributes:
        coordinates: The int32 `(N, 1 + D)` cell of each row, sample first.
    """

    def __init__(self, coordinates: Tensor) -> None:
        self.coordinates = coordinates
        self._derived: dict[Hashable, Any] = {}
        self._traced_partners: list[tuple[weakref.ref[Sites], dict[Hashable, Any]]] = []

    @property
    def rows(self) -> int:
        """`N`. Unlike `len`, this may be symbolic while tracing."""
        return self.coordinates.shape[0]

    @property
    def dimension(self) -> int:
        """`D`, the number of spatial axes."""
        return self.coordinates.shape[1] - 1

    def cached(self, name: Hashable, build: Callable[[], _Value], partner: "Sites | None" = None) -> _Value:
        """Return ``build()``, computed once for each `name` and kept while this set, and any `partner`, lives.

        Threads that ask at once may each build, but all get the same object. Copies and pickles start with an empty
        cache. A value that refers to either set keeps it alive.
        """
        values = self._derived if partner is None or partner is self else self._shared_with(partner)
        # Autograd cannot save what was made in inference mode, which a trace can tell only by this.
        entry = (name, torch.is_grad_enabled())
        return values[entry] if entry in values else values.setdefault(entry, build())

    def _shared_with(self, partner: "Sites") -> dict[Hashable, Any]:
        if not torch.compiler.is_compiling():
            if "_partners" not in vars(self):
                vars(self).setdefault("_partners", weakref.WeakKeyDictionary())
            return vars(self)["_partners"].setdefault(partner, {})
        # A trace can follow plain weak references, but not the callbacks of a weak dictionary.
        for reference, values in self._traced_partners:
            if reference() is partner:
                return values
        living = [entry for entry in self._traced_partners if entry[0]() is not None]
        self._traced_partners = [*living, (weakref.ref(partner), {})]
        return self._traced_partners[-1][1]
