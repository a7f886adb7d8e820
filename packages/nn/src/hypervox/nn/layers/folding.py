"""A convolution and the batch norm and ReLU that follow it, as one step. The layers themselves stay as they are."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from hypervox import kernels
from hypervox.kernels.internals import member, norm_state

from .stock import is_stock_relu, offers, stock_norm

KernelAndBias = tuple[Tensor, Tensor | None]


class Foldable(Protocol):
    """A convolution that `fuse` can fold a batch norm and a ReLU into."""

    def foldable_weights(self) -> KernelAndBias:
        """The kernel, of any shape with the output channels last, and the flat bias."""

    def forward_folded(self, input: Any, kernel: Tensor, bias: Tensor | None, relu: bool) -> Any:
        """`forward` with weights in the layout of `foldable_weights`, followed by a ReLU if asked."""


def _fold(kernel: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d) -> KernelAndBias:
    """The kernel and the bias that give what `norm` makes of a convolution's result."""
    mean = member(norm, "running_mean").double()
    scale = (member(norm, "running_var").double() + norm.eps).rsqrt()
    if norm.weight is not None:
        scale = scale * norm.weight
    shift = (-mean if bias is None else bias - mean) * scale
    if norm.bias is not None:
        shift = shift + norm.bias
    scaled = kernel * scale.to(torch.promote_types(kernel.dtype, torch.float32))
    return scaled.to(kernel.dtype).contiguous(), shift.to(kernel.dtype)


class FoldCache:
    """A convolution's folded weights for each norm that follows it. `fuse` gives it one, as `fold_cache`."""

    def __init__(self) -> None:
        self._entries: weakref.WeakKeyDictionary[nn.Module, tuple[object, KernelAndBias]] = weakref.WeakKeyDictionary()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return FoldCache, ()

    def folded(self, kernel: Tensor, bias: Tensor | None, norm: nn.BatchNorm1d) -> KernelAndBias:
        """The weights with the norm folded in, computed again only if anything that they come from has changed."""
        sources = [kernel, bias, *norm_state(norm)]
        is_learning = torch.is_grad_enabled() and kernels.needs_gradient(*[t for t in sources if t is not None])
        stamp = None if is_learning else kernels.stamp_of(sources)
        if stamp is None:
            return _fold(kernel, bias, norm)
        entry = self._entries.get(norm)
        if entry is None or entry[0] != (stamp, norm.eps):
            with torch.inference_mode(False), torch.no_grad():  # A later call may need gradients for its input.
                weights = _fold(kernel, bias, norm)
            kernels.keep_packed(weights[0])
            entry = self._entries[norm] = (kernels.stamp_of(sources), norm.eps), weights
        return entry[1]


class FoldedStep:
    """Stands for `length` layers in a row, of which `conv` is the first."""

    def __init__(self, conv: Foldable, weights: KernelAndBias, relu: bool, length: int) -> None:
        self.conv = conv
        self.weights = weights
        self.relu = relu
        self.length = length

    def __call__(self, input: Any, *residual: Any) -> Any:
        return self.conv.forward_folded(input, *self.weights, self.relu, *residual)


def folded_step(layers: Sequence[Any]) -> FoldedStep | None:
    """One step for the first of these layers and the norm or ReLU or both that follow it, if it is a fused one."""
    conv = layers[0]
    if len(layers) < 2 or "fold_cache" not in getattr(conv, "__dict__", ()) or not offers(conv, "forward_folded"):
        return None
    kernel, bias = conv.foldable_weights()
    if not isinstance(kernel, Tensor):  # Int8 weights fold their norm as they run.
        return None
    length = 1
    norm = stock_norm(layers[1])
    if norm is not None:
        mean = member(norm, "running_mean")
        if norm.training or mean is None or not norm.num_features == mean.shape[0] == kernel.shape[-1]:
            return None
        kernel, bias = conv.fold_cache.folded(kernel, bias, norm)
        length += 1
    relu = length < len(layers) and is_stock_relu(layers[length])
    return FoldedStep(conv, (kernel, bias), relu, length + relu) if relu or norm is not None else None


def steps(layers: Sequence[Any]) -> list[Callable[..., Any]]:
    """The layers, to be called in turn, with one step in place of each run that `fuse` folds.

    Such a step is not a module, and takes what its convolution takes. It holds the weights as they are, so ask for the
    steps in each `forward`. Outside a fused model these are the layers.
    """
    found: list[Callable[..., Any]] = []
    place = 0
    while place < len(layers):
        step = folded_step(layers[place : place + 3])
        found.append(layers[place] if step is None else step)
        place += 1 if step is None else step.length
    return found
