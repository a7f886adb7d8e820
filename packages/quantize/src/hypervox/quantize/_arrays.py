"""Telling arrays from tensors, and moving between them, without importing torch."""

import sys
from typing import Any, TypeAlias

import numpy as np

# A NumPy array or a torch tensor. Naming the second would make torch a dependency of type checking.
Array: TypeAlias = Any


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_array(value: Any) -> Array:
    return value if is_tensor(value) else np.asarray(value)


def to_numpy(value: Any) -> np.ndarray:
    if not is_tensor(value):
        return np.asarray(value)
    if str(value.dtype) == "torch.bfloat16":
        value = value.float()
    return value.numpy(force=True)


def like(value: Array, model: Array) -> Array:
    """`value` as the same kind of array as `model`, on its device."""
    if not is_tensor(model):
        return to_numpy(value)
    if is_tensor(value):
        return value.to(model.device)
    value = np.require(value, value.dtype.newbyteorder("="), ["C", "W"])
    return sys.modules["torch"].from_numpy(value).to(model.device)


def needs_torch(value: Array) -> bool:
    """Whether a detour through NumPy would lose the device, the gradient or the type."""
    return is_tensor(value) and (
        value.device.type != "cpu" or value.requires_grad or str(value.dtype) == "torch.bfloat16"
    )


def kind(value: Array) -> str:
    """NumPy's letter for the family of an array's or a tensor's type."""
    if not is_tensor(value):
        return value.dtype.kind
    if value.is_floating_point():
        return "f"
    if value.is_complex():
        return "c"
    return "b" if str(value.dtype) == "torch.bool" else "i" if value.dtype.is_signed else "u"


def is_bare(value: Array) -> bool:
    """Whether it is a tensor of uint16, uint32 or uint64, which torch can do little with but copy and convert."""
    return is_tensor(value) and kind(value) == "u" and value.dtype.itemsize > 1


def widened(value: Array) -> Array:
    """A bare tensor in the type that NumPy would promote it to beside a signed one. Anything else stays as it is."""
    if not is_bare(value):
        return value
    torch = sys.modules["torch"]
    return value.to({2: torch.int32, 4: torch.int64, 8: torch.float64}[value.dtype.itemsize])


def signed_view(value: Array) -> Array:
    """A bare tensor's bits as signed integers, which torch can move about."""
    return value.view(getattr(sys.modules["torch"], f"int{8 * value.dtype.itemsize}"))


def concatenate(parts: list[Array], axis: int = 0) -> Array:
    """Join arrays, or tensors of one device."""
    if not is_tensor(parts[0]):
        return np.concatenate(parts, axis)
    cat = sys.modules["torch"].cat
    dtype = parts[0].dtype
    if is_bare(parts[0]) and all(part.dtype == dtype for part in parts):
        return cat([signed_view(part) for part in parts], axis).view(dtype)
    return cat([widened(part) for part in parts], axis)
