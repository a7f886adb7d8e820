"""The result of an int8 convolution, which waits to learn what is done with it.

A batch norm, a sum with another such result, a ReLU and a concatenation are only noted. The next int8 convolution then
asks for bytes of its own quantization, and one pass makes them. Anything else turns the result into floats for good, so
any `forward` computes what it would on plain tensors. Results wait only inside `defer_int8`.
"""

import contextlib
import functools
import operator
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from .. import internals
from .._registry import needs_gradient
from .quantization import Quantization
from .values import Bytes, Joined, Sums, Value


class _Scope(threading.local):
    results: "list[weakref.ref[Deferred]] | None" = None


_scope = _Scope()


def is_deferring() -> bool:
    return _scope.results is not None


@contextlib.contextmanager
def defer_int8() -> Iterator[None]:
    """Let the results of int8 convolutions pass to one another as bytes, in this thread.

    Inside, such a result may be a subclass of `Tensor` with no memory, which refuses C++ code that asks for its
    address. When the outermost of these contexts ends, each that still exists becomes a plain tensor.
    """
    if is_deferring():
        yield
        return
    references = _scope.results = []
    try:
        yield
    finally:
        _scope.results = None
    survivors = [features for reference in references if (features := reference()) is not None]
    references.clear()  # Torch swaps no tensor that has a weak reference.
    for features in survivors:
        floats = features.floats()
        # If C++ still holds one, it stays as it is, and goes on passing torch's functions to its floats.
        with contextlib.suppress(RuntimeError):
            torch.utils.swap_tensors(features, floats.view_as(floats))


class Deferred(Tensor):
    """`(N, C)` floating-point features with no memory of their own."""

    value: Value | Tensor
    like: Tensor  # A real tensor of the same shape, type and device. It needs only one element.

    @staticmethod
    def __new__(cls, value: Value, like: Tensor) -> "Deferred":
        # As a meta tensor it cannot become another tensor's `data`, which would then read a null address.
        features = internals.make_wrapper_subclass(
            cls, like.shape, dtype=like.dtype, device=torch.device("meta"), dispatch_device=True
        )
        internals.forbid_data_pointer(features)
        features.value = value
        features.like = like
        if _scope.results is not None:
            _scope.results.append(weakref.ref(features))
        return features

    def floats(self) -> Tensor:
        if not isinstance(self.value, Tensor):
            self.value = self.like = self.value.floats().to(self.dtype)
        return self.value

    def quantized(self, wanted: Quantization) -> Bytes:
        assert not isinstance(self.value, Tensor)
        found = self.value.quantized(wanted)
        if not isinstance(self.value, Bytes):  # So that the convolution runs only once.
            self.value = found
        return found

    def holding(self, value: Value, in_place: bool) -> "Deferred":
        if not in_place:
            return Deferred(value, self.like)
        self.value = value
        return self

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if function == Tensor.requires_grad.__get__:  # type: ignore[attr-defined]
            return args[0].like.requires_grad
        if function in _NOTED and "out" not in kwargs and (noted := _NOTED[function](*args, **kwargs)) is not None:
            return noted
        return cls.__torch_dispatch__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(cls, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        if function is torch.ops.prim.device.default:
            return args[0].device
        args, kwargs = internals.tree_map_only(Deferred, Deferred.floats, (args, kwargs or {}))
        return function(*args, **kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.floats().__reduce_ex__(protocol)


# Layers ask these so often that `__torch_function__` would cost more than a small convolution.
_SIZES = ("shape", "size", "ndim", "dim", "numel", "__len__")
for _name in (*_SIZES, "dtype", "is_floating_point", "layout", "device", "get_device", "is_cpu", "is_cuda", "is_meta"):
    setattr(Deferred, _name, property(operator.attrgetter(f"like.{_name}")))


def _sums_of(features: object) -> Sums | None:
    return features.value if isinstance(features, Deferred) and isinstance(features.value, Sums) else None


def _relu(input: Deferred, inplace: bool = False) -> Deferred | None:
    sums = _sums_of(input)
    return None if sums is None else input.holding(sums._replace(relu=True, normed=None), inplace)


def _batch_norm(
    input: Deferred,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Deferred | None:
    sums = _sums_of(input)
    if sums is None or sums.normed is None or training or running_mean is None or running_var is None:
        return None
    state = (running_mean, running_var, weight, bias)
    given = [part for part in state if part is not None]
    expected = (sums.scaling.scale.shape, sums.scaling.scale.device)
    if any((part.shape, part.device) != expected for part in given) or needs_gradient(*given):
        return None
    return input.holding(sums._replace(scaling=sums.normed(*state, eps), normed=None), False)


def _as_residual(features: Deferred) -> Bytes | None:
    value = features.value
    if isinstance(value, Sums) and value.residual is None:  # Nothing has calibrated the range of a sum.
        return features.quantized(value.scaling.quantization)
    return value if isinstance(value, Bytes) else None


def _add(*terms: object, in_place: bool = False, **options: object) -> Deferred | None:
    if options or len(terms) != 2:
        return None
    input, other = terms
    if not isinstance(input, Deferred) or not isinstance(other, Deferred) or input is other:
        return None
    if (input.shape, input.dtype, input.device) != (other.shape, other.dtype, other.device):
        return None
    for first, second in ((input, other), (other, input)):
        sums = _sums_of(first)
        if sums is not None and sums.can_add and (residual := _as_residual(second)) is not None:
            return input.holding(sums._replace(residual=residual, normed=None), in_place)
    return None


def _cat(tensors: Sequence[Deferred], dim: int = 0, **options: object) -> Deferred | None:
    values = tuple(part.value for part in tensors if isinstance(part, Deferred) and isinstance(part.value, Value))
    if options or dim not in (1, -1) or len(values) < len(tensors):
        return None
    if len({(len(part), part.dtype, part.device) for part in tensors}) > 1:
        return None
    widths = tuple(part.shape[1] for part in tensors)
    return Deferred(Joined(values, widths), tensors[0].like[:, :1].expand(-1, sum(widths)))


def _unless_training(input: Deferred, p: float = 0.5, training: bool = True, inplace: bool = False) -> Deferred | None:
    return None if training else input


_NOTED: dict[Callable[..., object], Callable[..., Deferred | None]] = {
    **dict.fromkeys((functional.relu, torch.relu, Tensor.relu), _relu),
    **dict.fromkeys((torch.relu_, Tensor.relu_), functools.partial(_relu, inplace=True)),
    **dict.fromkeys((torch.add, Tensor.add, Tensor.__add__), _add),
    **dict.fromkeys((Tensor.add_, Tensor.__iadd__), functools.partial(_add, in_place=True)),
    functional.batch_norm: _batch_norm,
    functional.dropout: _unless_training,
    torch.cat: _cat,
}
