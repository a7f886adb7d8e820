"""Whether a stand-in has chosen 0.4, and what takes the place of 0.5's names then."""

import importlib.metadata
from typing import Any

from ..utils import quantization as later_quantization
from . import coords, layers, quantization, tensor


def chosen_version() -> str | None:
    """The version of the installed stand-in, if that is older than 0.5."""
    try:
        version = importlib.metadata.version("MinkowskiEngine").partition("+")[0]
    except importlib.metadata.PackageNotFoundError:
        return None
    return version if version.split(".")[:2] in [["0", str(minor)] for minor in range(5)] else None


def take_over(exported: dict[str, Any]) -> None:
    """Put 0.4's classes and functions in place of those that contradict them."""
    exported.update(
        {name: getattr(layers, name) for name in layers.__all__}, SparseTensor=tensor.SparseTensor, cat=tensor.cat
    )
    coords.CoordsManager.tensor_type = tensor.SparseTensor
    vars(exported["utils"]).update(sparse_quantize=quantization.sparse_quantize)
    vars(later_quantization).update({name: getattr(quantization, name) for name in quantization.__all__})
