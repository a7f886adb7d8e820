"""Copies of networks whose containers take the folded steps.

Only a container's own `forward` changes. Its layers stay in place, so code that unpacks it, slices it or calls them one
by one gets what it always got.
"""

import copy
import functools
from typing import Any, TypeVar

from torch import nn

from ..layers.blocks import BasicBlock, Bottleneck
from ..layers.stock import behaves_as
from ..models.unet import UNITS, MinkUNetBase
from ..tensors.sparse import SparseTensor
from .folding import FoldedStep, compute_folds, fold_layers, offers, steps

_Model = TypeVar("_Model", bound=nn.Module)


def _run(chain: list[Any], x: Any) -> Any:
    for step in chain:
        x = step(x)
    return x


class _Fused:
    """Goes before a container's class among the bases of its fused one."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return _blank, type(self).__bases__, self.__getstate__()  # type: ignore[attr-defined,unused-ignore]


class _FusedSequential(_Fused):
    def _runs(self: Any) -> list[list[Any]]:
        return [list(self)]

    def forward(self: Any, input: Any) -> Any:
        return _run(steps(list(self)), input)


class _FusedBlock(_Fused):
    def _runs(self: Any) -> list[list[Any]]:
        layers = [self.conv1, self.norm1, self.relu, self.conv2, self.norm2, self.relu]
        return [[*layers, self.conv3, self.norm3, self.relu] if isinstance(self, Bottleneck) else layers]

    def forward(self: Any, x: SparseTensor) -> SparseTensor:
        *body, last = steps(self._runs()[0])
        if not isinstance(last, FoldedStep):
            return super().forward(x)  # type: ignore[misc]
        return last(_run(body, x), x if self.downsample is None else self.downsample(x))


class _FusedUNet(_Fused):
    def _runs(self: Any) -> list[list[Any]]:
        return [[getattr(self, conv), getattr(self, norm), self.relu] for conv, norm in UNITS]

    def _unit(self: Any, x: SparseTensor, conv: str, norm: str) -> SparseTensor:
        return _run(steps([getattr(self, conv), getattr(self, norm), self.relu]), x)


@functools.cache
def _fused_class(mixin: type, kind: type) -> type:
    return type(kind)(kind.__name__, (mixin, kind), {"__module__": kind.__module__, "__doc__": kind.__doc__})


def _blank(mixin: type, kind: type) -> Any:
    return object.__new__(_fused_class(mixin, kind))


def _mixin(module: nn.Module) -> Any:
    if behaves_as(module, nn.Sequential):
        return _FusedSequential
    if behaves_as(module, BasicBlock, "_branch") or behaves_as(module, Bottleneck, "_branch"):
        return _FusedBlock
    return _FusedUNet if behaves_as(module, MinkUNetBase, "_unit") else None


def _fuse_container(module: Any) -> None:
    mixin = _mixin(module)
    if mixin is not None:
        runs = mixin._runs(module)
    else:
        runs = [module.foldable_layers()] if offers(module, "foldable_layers") else []
    if sum(map(fold_layers, runs)):
        module.register_load_state_dict_post_hook(compute_folds)
        if mixin is not None:
            module.__class__ = _fused_class(mixin, module.__class__)
    compute_folds(module)


def fuse(model: _Model) -> _Model:
    """Return a copy of `model` for inference, with batch norms, ReLUs and residual sums folded into convolutions.

    It computes what ``model.eval()`` does, up to rounding, whatever its `forward`. Folding happens when a
    `torch.nn.Sequential`, a `BasicBlock`, a `Bottleneck` or a MinkUNet is called. Layers with hooks, and those that
    another `forward` calls one by one, run as they are.

    The copy keeps every layer and the same `state_dict`, and holds the folded weights beside them. Its
    `load_state_dict` folds them anew; after any other edit of its weights, fuse it again.

    >>> block = BasicBlock(8, 8, dimension=3)
    >>> list(fuse(block).state_dict()) == list(block.state_dict())
    True
    """
    fused = copy.deepcopy(model).eval().requires_grad_(False)
    for module in fused.modules():
        _fuse_container(module)
    return fused
