"""Copies of networks whose convolutions take on the work of the batch norms, sums and ReLUs that follow them.

Every layer stays in its place, so code that unpacks a container, slices it or calls its layers one by one gets what it
always got.
"""

import copy
import functools
from typing import Any, SupportsIndex, TypeVar

from torch import nn

from ..layers.folding import FoldCache, steps
from ..layers.stock import inherits_forward

_Model = TypeVar("_Model", bound=nn.Module)


class Mixin(nn.Module):
    """Behaviour that `add_mixin` gives to a module of a class that is not ours."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return _blank, type(self).__bases__, self.__getstate__()  # Pickle cannot find the mixed class by its name.


@functools.cache
def _mixed_class(*bases: type) -> type:
    kind = bases[-1]
    # It must not claim torch's module: a strict export does not look inside the classes of `torch.nn`.
    return type(kind)(kind.__name__, bases, {"__module__": __name__, "__doc__": kind.__doc__})


def _blank(*bases: type) -> object:
    return object.__new__(_mixed_class(*bases))


def add_mixin(module: nn.Module, mixin: type[Mixin]) -> None:
    """Give a module a class of the same name that has `mixin` before its own among the bases."""
    if not isinstance(module, mixin):
        own = module.__class__.__bases__ if isinstance(module, Mixin) else (module.__class__,)
        bases: tuple[type, ...] = (mixin, *own)
        module.__class__ = _mixed_class(*bases)


class _FusedSequential(Mixin):
    def foldable_layers(self: Any) -> list[nn.Module]:
        return list(self)

    def forward(self, input: Any) -> Any:
        for step in steps(self.foldable_layers()):
            input = step(input)
        return input


def allow_folding(model: nn.Module) -> None:
    """Let a model's containers and blocks take folded steps. Each convolution is folded when it is first called."""
    for module in model.modules():
        if hasattr(module, "forward_folded"):
            vars(module)["fold_cache"] = FoldCache()
        is_sequence = isinstance(module, nn.Sequential) and inherits_forward(type(module), nn.Sequential)
        if is_sequence and any(hasattr(layer, "forward_folded") for layer in module.children()):
            add_mixin(module, _FusedSequential)


def fuse(model: _Model) -> _Model:
    """Return a copy of `model` for inference, with batch norms, ReLUs and residual sums folded into convolutions.

    It computes what ``model.eval()`` does, up to rounding, whatever its `forward`. Folding happens when a
    `torch.nn.Sequential`, spconv's `SparseSequential`, a residual block or a MinkUNet is called. Layers that a hook
    waits for, and those that another `forward` calls one by one, run as they are.

    The copy keeps every layer and the same `state_dict`, and caches the folded weights beside them. It folds them again
    after any change of its parameters, statistics or layers.

    >>> from hypervox.nn import BasicBlock
    >>> block = BasicBlock(8, 8, dimension=3)
    >>> list(fuse(block).state_dict()) == list(block.state_dict())
    True
    """
    fused = copy.deepcopy(model).eval().requires_grad_(False)
    allow_folding(fused)
    for module in fused.modules():
        if (layers := getattr(module, "foldable_layers", None)) is not None:
            steps(layers())  # This fills the caches, so that the first call is as quick as the rest.
    return fused
