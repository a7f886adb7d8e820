"""Copies of networks whose convolutions run in 8 bits."""

from collections.abc import Iterable, Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from hypervox import kernels
from hypervox.kernels import Int8Weights, KernelMap

from ..layers.stock import offers
from .fusing import fuse

_Model = TypeVar("_Model", bound=nn.Module)
_MARK = ".int8_version"
# Other inputs pass the examples' extremes, and clipping them costs more than steps that are this much coarser.
_HEADROOM = 1.5


class _Observer(nn.Module):
    """Stands for a weight, and notes the range of each channel that goes in and comes out."""

    requires_grad = False

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.floats, self.shape, self.dtype = weight, weight.shape, weight.dtype
        self.ranges: list[Tensor] = []

    def dim(self) -> int:
        return 3

    def __getitem__(self, index: Any) -> Tensor:
        return self.floats[index]

    def convolve(
        self, features: Tensor, forward: KernelMap, bias: Tensor | None, residual: Tensor | None, relu: bool
    ) -> Tensor:
        out = kernels.convolution(features, self.floats, forward, bias=bias)
        if len(features) and len(out):
            found = [torch.stack([rows.amin(0), rows.amax(0)]) for rows in (features, out)]
            both = map(torch.cat, zip(self.ranges or found, found, strict=True))
            self.ranges = [torch.stack([rows.amin(0), rows.amax(0)]) for rows in both]
        out = out if residual is None else out + residual
        return out.relu() if relu else out


def _convertible(model: nn.Module) -> Iterator[tuple[str, Any, str]]:
    """Each convolution that can take int8 weights: its name, itself, and the name of its weight."""
    for name, layer in model.named_modules():
        own = [key for key in layer._parameters if key != "bias"]
        if offers(layer, "forward_folded") and len(own) == 1 and getattr(layer, "groups", 1) == 1:
            yield name, layer, own[0]


def _floats_of(layer: Any) -> Tensor:
    weight = layer.foldable_weights()[0].detach()
    return weight[None] if weight.dim() == 2 else weight


def _put(layer: nn.Module, attribute: str, weight: nn.Module | Tensor) -> None:
    delattr(layer, attribute)
    setattr(layer, attribute, weight)


def _call(model: nn.Module, example: Any) -> None:
    model(*example) if type(example) is tuple else model(example)


@torch.inference_mode(False)
@torch.no_grad()
def to_int8(model: _Model, examples: Iterable[Any], *, keep: Iterable[str] = ()) -> _Model:
    """Return a fused copy of `model` for inference, whose convolutions run on int8 kernels.

    The copy takes and returns floats. Between convolutions its features stay bytes, through batch norms, sums, ReLUs
    and concatenation, whatever its `forward`; anything else gets floats. Convolutions stay in floats if they have
    groups, hooks or a `forward` of their own, if no example reaches them, or if their sums might not fit int32.

    Store its `state_dict`, and restore it with `load_int8`. After any other edit of the weights, convert again.

    Args:
        model: A network of any front end. It is left as it is.
        examples: A few typical inputs, each the argument of `forward` or a tuple of them. Later values are clipped
            at one and a half times each channel's extremes in them.
        keep: Patterns, such as ``"head.*"``, for the names of convolutions to leave in floats.

    >>> x = SparseTensor(torch.rand(3, 8), torch.tensor([[0, 0], [0, 1], [0, 5]]))
    >>> block = BasicBlock(8, 8, dimension=1).eval()
    >>> torch.allclose(to_int8(block, [x])(x).F, block(x).F, atol=0.05)
    True
    """
    if isinstance(examples, Tensor | Mapping) or not isinstance(examples, Iterable):
        raise TypeError(f"`examples` is a list of inputs, not a {type(examples).__name__}: put that in a list")
    copy, patterns = fuse(model), [keep] if isinstance(keep, str) else list(keep)
    names = [name for name, _ in copy.named_modules()]
    if unmatched := [pattern for pattern in patterns if not any(fnmatchcase(name, pattern) for name in names)]:
        raise ValueError(f"`keep` has {unmatched[0]!r}, which names no layer")
    observed = []
    for name, layer, attribute in list(_convertible(copy)):
        weight = _floats_of(layer)
        if weight[..., 0].numel() <= Int8Weights.MOST_TERMS and not any(fnmatchcase(name, p) for p in patterns):
            observed.append((name, layer, attribute, getattr(layer, attribute), observer := _Observer(weight)))
            _put(layer, attribute, observer)
    if not observed:
        raise ValueError("the model has no convolution that int8 can take")
    last = None
    for example in examples:
        # A `forward` may edit a dictionary that it is given, and the last example runs twice.
        last = dict(example) if type(example) is dict else example
        _call(copy, dict(last) if type(last) is dict else last)
    converted = []
    for name, layer, attribute, parameter, observer in observed:
        ranges = [_HEADROOM * extremes for extremes in observer.ranges]
        try:
            weights = Int8Weights.quantize(observer.floats, *ranges) if ranges else parameter
        except ValueError as error:
            raise ValueError(f"{name or 'the layer'}: {error}") from error
        _put(layer, attribute, weights)
        converted += [weights] if ranges else []
    if not converted:
        raise ValueError("`examples` needs an input that brings rows to a convolution")
    # A result that no convolution reads as bytes, such as the last, is then a plain tensor from the start.
    for weights in converted:
        weights.defers = True
    _call(copy, last)
    for weights in converted:
        weights.defers = weights.was_coded
    return copy.eval()


@torch.inference_mode(False)
def load_int8(model: _Model, state: Mapping[str, Any]) -> _Model:
    """Return the int8 copy whose `state_dict` is `state`. `model` gives the architecture, with any float weights."""
    copy, state = fuse(model), dict(state)
    if not any(key.endswith(_MARK) for key in state):
        raise ValueError("this is not the state_dict of a copy from to_int8")
    for name, layer, attribute in list(_convertible(copy)):
        place, floats = f"{name}.{attribute}".lstrip("."), _floats_of(layer)
        if place + _MARK in state:
            weights = Int8Weights.from_state_dict(state, place + ".")
            if weights.shape != floats.shape:
                raise ValueError(f"{place} has the shape {tuple(floats.shape)}, but the state {tuple(weights.shape)}")
            _put(layer, attribute, weights.to(floats.device))
    copy.load_state_dict(state)
    return copy.eval()
