"""The rules of the imitated card: which tensors it holds, what it refuses, and when the host would wait for it."""

import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

WAITS = {"_local_scalar_dense", "nonzero", "masked_select", "_unique2", "unique_dim", "bincount", "equal"}
INDEXERS = {"index", "index_put", "index_put_", "_index_put_impl_"}
# torch promises little more for these types than to hold, copy and convert them, so nothing else is allowed.
BARE_TYPES = (torch.uint16, torch.uint32, torch.uint64)
BARE_OPERATORS = {"_local_scalar_dense", "_to_copy", "_unsafe_view", "clone", "copy_"}
BARE_OPERATORS |= {"empty_like", "new_empty", "new_full", "new_zeros"}
_LIBRARY_FOLDERS = (os.path.dirname(torch.__file__) + os.sep, os.path.dirname(__file__) + os.sep)


class Event(NamedTuple):
    kind: str  # "op", "launch" or "wait".
    name: str
    where: str
    details: Any = None  # Of an "op": whether it is a view, and the shape and item size of its inputs and outputs.


def side(tensor: Tensor) -> str:
    """One of "host", "card", and "either" for what torch's C++ made from another tensor's options."""
    if tensor.layout != torch.strided:
        return getattr(tensor, "_side", "either")
    return getattr(tensor.untyped_storage(), "side", "host")


def put(tensor: Tensor, place: str) -> Tensor:
    if tensor.layout != torch.strided:
        tensor._side = place
    else:
        tensor.untyped_storage().side = place
    return tensor


def _tensors(values: Any) -> list[Tensor]:
    if isinstance(values, list | tuple):
        return [tensor for value in values for tensor in _tensors(value)]
    return [values] if isinstance(values, Tensor) else []


def _caller() -> str:
    frame = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_LIBRARY_FOLDERS):
        frame = frame.f_back
    return f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}" if frame else "?"


class Card(TorchDispatchMode):
    """Follows each storage to the host or the card. `run(launch, kernel, arguments, options)` carries out a launch."""

    def __init__(self) -> None:
        super().__init__()
        self.log: list[Event] | None = None
        self.hidden = self.warns = False
        self.run: Callable[..., Any] = lambda launch, kernel, arguments, options: launch(kernel, *arguments, **options)

    @contextlib.contextmanager
    def recorded(self) -> Iterator[list[Event]]:
        """The operators, launches and waits of a block."""
        self.log = []
        try:
            yield self.log
        finally:
            self.log = None

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Plain CPU torch, for the code that stands in for the device."""
        before, self.hidden = self.hidden, True
        try:
            with _disable_current_modes():
                yield
        finally:
            self.hidden = before

    def note(self, kind: str, name: str, details: Any = None) -> None:
        if self.warns and kind == "wait":
            file, _, line = _caller().partition(":")
            warnings.warn_explicit("called a synchronizing CUDA operation", UserWarning, file, int(line or 0))
        if self.log is not None:
            self.log.append(Event(kind, name, _caller(), details))

    def holds(self, tensor: Tensor) -> bool:
        return not self.hidden and type(tensor) in (Tensor, torch.nn.Parameter) and side(tensor) == "card"

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        name, options = operator._schema.name.split("::")[1], options or {}
        inputs = _tensors((*arguments, *options.values()))
        sides = {side(tensor) for tensor in inputs}
        place = "card" if "card" in sides else "host" if "host" in sides else "either"
        if place == "card" and operator.namespace == "hypervox":
            # Under a profiler or a function mode our calls come here, and the card must see the steps inside them.
            with self:
                return operator._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *arguments, **options)
        if place == "card" and operator.namespace == "aten":
            bare = [tensor.dtype for tensor in inputs if tensor.dtype in BARE_TYPES]
            if bare and not operator.is_view and name not in BARE_OPERATORS:
                raise NotImplementedError(f'"{name}_cuda" not implemented for {bare[0]}')
            self._check_places(name, arguments, inputs)
        result = operator(*arguments, **options)
        outputs = _tensors(result)
        for tensor in outputs:
            if side(tensor) == "either" or not any(torch._C._is_alias_of(tensor, other) for other in inputs):
                put(tensor, place)
        if place != "host" and self.log is not None:
            sizes = [[(tuple(t.shape), t.element_size()) for t in group] for group in (inputs, outputs)]
            self.note("op", name, (operator.is_view, *sizes))
        return result

    def _check_places(self, name: str, arguments: Any, inputs: list[Tensor]) -> None:
        strangers = [tensor for tensor in inputs if side(tensor) == "host"]
        masked = name in INDEXERS and any(index is not None and index.dtype == torch.bool for index in arguments[1])
        if name in WAITS or masked or (strangers and (name == "copy_" or name in INDEXERS)):
            self.note("wait", name)
        if name == "copy_":
            return
        if name in INDEXERS and side(arguments[0]) != "host":  # Host indices are uploaded; host values are not.
            strangers = [tensor for tensor in arguments[2:3] if side(tensor) == "host"]
        written_on_host = name.endswith("_") and side(inputs[0]) == "host"
        if written_on_host or any(tensor.dim() for tensor in strangers):
            raise RuntimeError(f"Expected all tensors to be on the same device, but {name} found cuda:0 and cpu")
