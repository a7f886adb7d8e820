"""Rows that lie in cells, and the cache of what is derived from them."""

import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack

_Value = TypeVar("_Value")


def lasting(build: Callable[[], _Value], *sources: "Sites") -> _Value:
    """``build()``, in a form that may outlive a `torch.func` transform if its sources were made outside that."""
    if torch.compiler.is_compiling() or not torch._C._are_functorch_transforms_active():
        return build()
    if any(torch._C._functorch.is_functorch_wrapped_tensor(part) for sites in sources for part in sites._tensors()):
        return build()
    with temporarily_clear_interpreter_stack():
        return build()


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
        if entry not in values:
            values.setdefault(entry, lasting(build, self, self if partner is None else partner))
        return values[entry]

    def _tensors(self) -> tuple[Tensor, ...]:
        return (self.coordinates,)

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
