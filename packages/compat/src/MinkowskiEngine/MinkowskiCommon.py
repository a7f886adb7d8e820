"""The base of the layers, and arguments that are one number or one per axis."""

from collections.abc import Sequence
from typing import NoReturn, TypeAlias

import numpy as np
import torch

from hypervox import nn
from MinkowskiEngineBackend._counterparts import Counterpart

StrideType: TypeAlias = int | Sequence[int] | np.ndarray | torch.Tensor


class MinkowskiModuleBase(nn.SparseModule, Counterpart): ...


def convert_to_int_list(arg: StrideType, dimension: int) -> list[int]:
    """One integer for each axis."""
    values = np.asarray(arg.cpu() if isinstance(arg, torch.Tensor) else arg)
    if values.shape not in ((), (dimension,)):
        raise ValueError(f"expected one value, or {dimension} (one per axis), not {arg}")
    return [int(value) for value in np.broadcast_to(values, dimension)]


def convert_to_int_tensor(arg: StrideType, dimension: int) -> torch.Tensor:
    """`convert_to_int_list` as an int32 tensor."""
    return torch.tensor(convert_to_int_list(arg, dimension), dtype=torch.int32)


def get_minkowski_function(name: str, variable: torch.Tensor) -> NoReturn:
    """Refuse to look up a compiled kernel. It is here because programs import it without calling it."""
    raise ValueError(f"hypervox has no compiled function {name}: call `apply` on the layer's *Function class instead")
