"""The sparse tensor as a node of torch's trees, where FSDP and `torch.func` look for a module's tensors."""

from typing import Any, NoReturn

from torch.utils import _pytree

from .core import SparseConvTensor


class _Frame:
    """All of a tensor but its features, which are the leaf. Frames with the same indices are equal."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor.replace_feature(None)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Frame) and self.tensor._indices is other.tensor._indices

    def __hash__(self) -> int:
        return id(self.tensor._indices)


def _refuse_export(tensor: Any) -> NoReturn:
    raise TypeError("an exported module takes and returns plain tensors: build the SparseConvTensor inside it")


_pytree.register_pytree_node(
    SparseConvTensor,
    lambda tensor: ([tensor.features], _Frame(tensor)),
    lambda leaves, frame: frame.tensor.replace_feature(*leaves),
    flatten_with_keys_fn=_refuse_export,  # Only export asks for this, and it would take the indices for constants.
)
