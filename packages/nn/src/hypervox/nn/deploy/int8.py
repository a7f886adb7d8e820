"""Copies of networks whose convolutions run in 8 bits."""

import copy
from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from hypervox.kernels import Int8Weights, defer_int8
from hypervox.kernels.internals import is_customised, own_parameters

from ..layers.stock import implements
from .calibration import Calibration, call
from .fusing import Mixin, add_mixin, allow_folding

_Model = TypeVar("_Model", bound=nn.Module)
_VERSION_KEY = "int8_version"


class _HoldsInt8(Mixin):
    """A module with int8 weights somewhere in it. Features may be bytes during a call, but never after one."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling():
            return super().__call__(*args, **kwargs)
        with defer_int8():
            return super().__call__(*args, **kwargs)

    def parameters(self, recurse: bool = True) -> Iterator[nn.Parameter]:
        """The parameters. If int8 weights have replaced them all, empty ones tell their device and type."""
        found = list(super().parameters(recurse))
        if recurse and not found:
            converted = _int8_weights(self)
            found = [nn.Parameter(torch.empty(0, dtype=w.dtype, device=w.device), False) for w in converted]
        return iter(found)


def _int8_weights(model: nn.Module) -> list[Int8Weights]:
    return [part for part in model.modules() if isinstance(part, Int8Weights)]


def _convertible(model: nn.Module) -> Iterator[tuple[str, nn.Module, str]]:
    """Each convolution that can take int8 weights: its name, itself, and the name of its weight."""
    for name, layer in model.named_modules():
        own = [key for key in own_parameters(layer) if key != "bias"]
        is_stock = implements(type(layer), "forward_folded") and not is_customised(layer)
        if is_stock and len(own) == 1 and getattr(layer, "groups", 1) == 1:
            yield name, layer, own[0]


def _kernel_of(layer: Any) -> Tensor:
    """The `(K, in, out)` weight."""
    weight = layer.foldable_weights()[0].detach()
    return weight[None] if weight.dim() == 2 else weight


def _replace(layer: nn.Module, attribute: str, weights: Int8Weights) -> None:
    floats = getattr(layer, attribute)
    delattr(layer, attribute)
    setattr(layer, attribute, weights.to(floats.device, floats.dtype))


def _finish(model: nn.Module) -> None:
    allow_folding(model)
    for module in model.modules():
        if not isinstance(module, Int8Weights) and _int8_weights(module):
            add_mixin(module, _HoldsInt8)


def _defer_if_possible(model: nn.Module, example: object) -> None:
    """Keep features as bytes between layers, unless the model hands them to code that needs their address."""
    for weights in _int8_weights(model):
        weights.defers = True
    try:
        call(model, example)
    except (RuntimeError, BufferError):
        for weights in _int8_weights(model):
            weights.defers = False
        call(model, example)  # A fault of any other kind is raised again here.


@torch.inference_mode(False)
@torch.no_grad()
def to_int8(model: _Model, examples: Iterable[Any], *, keep: Iterable[str] = (), clip: bool = False) -> _Model:
    """Return a fused copy of `model` for inference, whose convolutions run on int8 kernels.

    The copy takes and returns floats. Between convolutions its features stay bytes, through batch norms, sums, ReLUs
    and concatenation, whatever its `forward`; anything else gets floats. A convolution that is given floats far from
    those of the examples runs in float32, so the caller's features are never clipped.

    Convolutions stay in floats if they have groups, hooks or a `forward` of their own, if other code reads their
    weights, if no example reaches them, or if their sums might not fit int32.

    Store its `state_dict`, and restore it with `load_int8`. After any other edit of the weights, convert again.

    Args:
        model: A network of any front end. It is left as it is.
        examples: A few typical inputs, each the argument of `forward` or a tuple of them. They set the range of each
            channel, with room to spare. Bytes between convolutions are clipped to that range.
        keep: Patterns, such as ``"head.*"``, for the names of convolutions to leave in floats.
        clip: Clip floats too. Then no call waits for a GPU to check them, and no row's rounding depends on other rows.

    >>> x = SparseTensor(torch.rand(3, 8), torch.tensor([[0, 0], [0, 1], [0, 5]]))
    >>> block = BasicBlock(8, 8, dimension=1).eval()
    >>> torch.allclose(to_int8(block, [x])(x).F, block(x).F, atol=0.05)
    True
    """
    if isinstance(examples, Tensor | Mapping) or not isinstance(examples, Iterable):
        raise TypeError(f"`examples` is a list of inputs, not a {type(examples).__name__}: put that in a list")
    narrow = copy.deepcopy(model).eval().requires_grad_(False)
    patterns = [keep] if isinstance(keep, str) else list(keep)
    for pattern in patterns:
        if not any(fnmatchcase(name, pattern) for name, _ in narrow.named_modules()):
            raise ValueError(f"`keep` has {pattern!r}, which names no layer")
    candidates = [
        (name, layer, attribute)
        for name, layer, attribute in _convertible(narrow)
        if _kernel_of(layer)[..., 0].numel() <= Int8Weights.MOST_TERMS
        and not any(fnmatchcase(name, pattern) for pattern in patterns)
    ]
    if not candidates:
        raise ValueError("the model has no convolution that int8 can take")
    calibration = Calibration({layer: _kernel_of(layer) for _, layer, _ in candidates})
    last = None
    for last in examples:
        calibration.observe(narrow, last)
    for name, layer, attribute in candidates:
        if (ranges := calibration.ranges(layer)) is not None:
            try:
                weights = Int8Weights.quantize(_kernel_of(layer), *ranges[:2], None if clip else ranges[2])
            except ValueError as error:
                raise ValueError(f"{name or 'the layer'}: {error}") from error
            _replace(layer, attribute, weights)
    if not _int8_weights(narrow):
        raise ValueError("`examples` needs an input that brings rows to a convolution whose weight no other code reads")
    _finish(narrow)
    _defer_if_possible(narrow, last)
    return narrow.eval()


@torch.inference_mode(False)
def load_int8(model: _Model, state: Mapping[str, Any]) -> _Model:
    """Return the int8 copy whose `state_dict` is `state`. `model` gives the architecture, with any float weights."""
    if not any(key.endswith(_VERSION_KEY) for key in state):
        raise ValueError("this is not the state_dict of a copy from to_int8")
    narrow = copy.deepcopy(model).requires_grad_(False)
    for name, layer, attribute in list(_convertible(narrow)):
        place = f"{name}.{attribute}".lstrip(".")
        if f"{place}.{_VERSION_KEY}" in state:
            weights = Int8Weights.from_state_dict(state, place + ".")
            shape = _kernel_of(layer).shape
            if weights.shape != shape:
                raise ValueError(f"{place} has the shape {tuple(shape)}, but the state {tuple(weights.shape)}")
            _replace(layer, attribute, weights)
    _finish(narrow)
    narrow.load_state_dict(dict(state))
    return narrow.eval()
