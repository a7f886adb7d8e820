"""Modules that make and merge lists of tensors."""

from collections.abc import Sequence

from torch import Tensor, nn

from hypervox import kernels
from hypervox.kernels import internals

from .core import SparseConvTensor, require_rows
from .functional import sparse_add
from .modules import SparseModule

__all__ = ["AddTable", "AddTableMisaligned", "ConcatTable", "JoinTable"]


def _aligned_features(tensors: Sequence[SparseConvTensor]) -> list[Tensor]:
    first = tensors[0]
    expected = [first.batch_size, *first.spatial_shape]
    for x in tensors:
        found = [x.batch_size, *x.spatial_shape]
        if found != expected:
            raise ValueError(f"tensors on the grids {expected} and {found} cannot be merged row by row")
        require_rows(x.features, first.features.shape[0])
    return [x.features for x in tensors]


class _Table(SparseModule):
    def input_spatial_size(self, out_size: Sequence[int]) -> Sequence[int]:
        """The same size."""
        return out_size


class JoinTable(_Table):
    """Concatenates the channels of tensors that have the same rows."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return input[0].replace_feature(kernels.concatenate(_aligned_features(input)))


class AddTable(_Table):
    """Adds tensors that have the same rows."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        total, *others = _aligned_features(input)
        for other in others:
            if other.shape[1] != total.shape[1]:
                raise ValueError(f"tensors of {total.shape[1]} and {other.shape[1]} channels cannot be added")
            total = kernels.add(total, other)
        return input[0].replace_feature(total)


class AddTableMisaligned(_Table):
    """Adds tensors over the union of their cells."""

    def forward(self, input: Sequence[SparseConvTensor]) -> SparseConvTensor:
        return sparse_add(*input)


class ConcatTable(_Table):
    """Gives its input to each of its modules, and lists their results."""

    def add(self, module: nn.Module) -> "ConcatTable":
        """Append a module, and return the table."""
        self.add_module(str(len(internals.submodules(self))), module)
        return self

    def forward(self, input: object) -> list[object]:
        return [module(input) for module in internals.submodules(self).values() if module is not None]

    def input_spatial_size(self, out_size: Sequence[int]) -> Sequence[int]:
        """What the first module says."""
        return internals.submodules(self)["0"].input_spatial_size(out_size)
