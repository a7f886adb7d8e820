"""Containers, and torch's own layers on sparse tensors."""

from collections import OrderedDict
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from hypervox import kernels
from hypervox.kernels.internals import LoadingModule, submodules
from hypervox.nn.deploy import norm_before_relu, steps
from hypervox.nn.functional import run_batch_norm, run_on_rows

from .core import SparseConvTensor

__all__ = [
    "RemoveGrid",
    "SparseBatchNorm",
    "SparseIdentity",
    "SparseModule",
    "SparseReLU",
    "SparseSequential",
    "SparseSyncBatchNorm",
    "ToDense",
    "assign_name_for_sparse_modules",
    "is_sparse_conv",
    "is_spconv_module",
]


class SparseModule(LoadingModule):
    """The base of modules to which a `SparseSequential` gives the whole sparse tensor."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__()
        self.name = name
        self._sparse_unique_name = ""

    def _convert_saved(self, state: dict[str, Any], prefix: str) -> None:
        """Bring this module's own entries of an old checkpoint up to date."""

    def before_loading(self, state: dict[str, Any], prefix: str) -> None:
        # Not a hook: a program that puts its own `_load_from_state_dict` on this class must replace our converter.
        self._convert_saved(state, prefix)


class SparseSequential(SparseModule):
    """Modules in turn, given in order, as an `OrderedDict` or as keywords.

    One that is not `is_spconv_module` gets only the features, and unless it is a `torch.nn.Linear` it is skipped when
    there are no rows.
    """

    def __init__(self, *args: Any, **kwargs: nn.Module) -> None:
        super().__init__()
        named = args[0].items() if len(args) == 1 and isinstance(args[0], OrderedDict) else enumerate(args)
        for name, module in [*named, *kwargs.items()]:
            if str(name) in submodules(self):
                raise ValueError(f"two modules are named {name!r}")
            self.add_module(str(name), module)

    def add(self, module: nn.Module, name: str | None = None) -> None:
        """Append a module, named by its position unless a name is given."""
        if name is None and str(len(self)) in submodules(self):
            raise KeyError(f"a module is already named {len(self)}")
        self.add_module(str(len(self)) if name is None else name, module)

    def __len__(self) -> int:
        return len(submodules(self))

    def __iter__(self) -> Iterator[Any]:
        return iter(submodules(self).values())

    def __getitem__(self, idx: int) -> Any:
        return list(submodules(self).values())[idx]

    def foldable_layers(self) -> list[Any]:
        """The modules, for `hypervox.nn.fuse`."""
        return list(submodules(self).values())

    def forward(self, input: Any) -> Any:
        pending: list[Any] = steps(self.foldable_layers())
        is_traced = torch.compiler.is_compiling()
        while pending:
            step = pending.pop(0)
            if not isinstance(input, SparseConvTensor) or not isinstance(step, nn.Module):
                input = step(input)
                continue
            features = input.features
            has_rows = is_traced or features.shape[0] > 0
            norm = norm_before_relu(step, pending[0]) if pending and not isinstance(step, SparseModule) else None
            if norm is not None and norm.training and features.is_cuda:
                norm = None  # Joined, its backward pass is launched from Python, which costs the host more.
            if norm is not None and has_rows and features.dim() == 2 and features.is_floating_point():
                input = input.replace_feature(run_batch_norm(norm, features, relu=True))
                pending.pop(0)
            elif is_spconv_module(step):
                input = step(input)
            elif has_rows or isinstance(step, nn.Linear):
                input = input.replace_feature(run_on_rows(step, features))
        return input


class ToDense(SparseModule):
    """`SparseConvTensor.dense`."""

    def forward(self, x: SparseConvTensor) -> Tensor:
        return x.dense()


class RemoveGrid(SparseModule):
    """Sets the tensor's `grid` to None."""

    def forward(self, x: Any) -> SparseConvTensor:
        x.grid = None
        return x


def _on_features(function: Callable[[Tensor], Tensor], input: Any) -> Any:
    return input.replace_feature(function(input.features)) if isinstance(input, SparseConvTensor) else function(input)


class SparseBatchNorm(nn.BatchNorm1d):
    """`torch.nn.BatchNorm1d`, on a sparse tensor's features or on a plain tensor."""

    def forward(self, input: Any) -> Any:
        if isinstance(input, SparseConvTensor) and input.features.dim() == 2:
            return input.replace_feature(run_batch_norm(self, input.features))
        return _on_features(super().forward, input)

    def foldable_norm(self) -> nn.BatchNorm1d:
        """Itself, so that it can be joined to the layers beside it."""
        return self


class SparseSyncBatchNorm(nn.SyncBatchNorm):
    """`torch.nn.SyncBatchNorm`, on a sparse tensor's features or on a plain tensor."""

    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


class SparseReLU(nn.ReLU):
    """`torch.nn.ReLU`, on a sparse tensor's features or on a plain tensor."""

    def forward(self, input: Any) -> Any:
        return _on_features(lambda features: kernels.relu(features, self.inplace), input)

    def foldable_relu(self) -> bool:
        """True, so that it can be joined to the layer before it."""
        return True


class SparseIdentity(nn.Identity):
    """`torch.nn.Identity`, on a sparse tensor's features or on a plain tensor."""

    def forward(self, input: Any) -> Any:
        return _on_features(super().forward, input)


def is_spconv_module(module: object) -> bool:
    """Whether a container should give `module` the sparse tensor, and not its features."""
    return isinstance(module, (SparseModule, SparseBatchNorm, SparseReLU))


def is_sparse_conv(module: object) -> bool:
    """Whether `module` is a sparse convolution of any kind."""
    return isinstance(module, SparseModule) and hasattr(module, "forward_folded")


def assign_name_for_sparse_modules(module: nn.Module) -> None:
    """Tell each `SparseModule` its path within `module`."""
    for path, part in module.named_modules():
        if isinstance(part, SparseModule):
            part._sparse_unique_name = path
