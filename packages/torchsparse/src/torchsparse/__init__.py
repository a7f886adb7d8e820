"""torchsparse 2.1 and 1.4, on hypervox. The version of the installed `torchsparse` stand-in chooses between them."""

import warnings as _warnings

from . import _generation, backend, backends, nn, tensor, utils
from .operators import cat, generative_add
from .tensor import SparseTensor
from .utils import collate as _collate  # noqa: F401  It needs `tensor`, so `utils` cannot import it.
from .utils import quantize as _quantize  # noqa: F401
from .utils.tune import tune
from .version import __version__ as __version__

__all__ = ["SparseTensor", "backend", "backends", "cat", "generative_add", "nn", "tensor", "tune", "utils"]

if not _generation.NEW:
    from .tensor import PointTensor as PointTensor

    __all__.append("PointTensor")
    __all__.remove("nn")  # 1.4's star import leaves a program's `torch.nn` alone.
else:

    def __getattr__(name: str) -> object:
        if name == "PointTensor":  # `from torchsparse import PointTensor` would hide the text of an error.
            _warnings.warn(f"2.1 keeps PointTensor in torchsparse.tensor. {_generation.OTHER_GENERATION}", stacklevel=2)
        raise AttributeError(f"module 'torchsparse' has no attribute {name!r}")
