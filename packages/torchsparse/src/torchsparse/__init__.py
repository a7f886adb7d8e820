"""torchsparse 2.1 and 1.4, on hypervox. The version of the installed `torchsparse` stand-in chooses between them."""

from . import _generation, backend, backends, nn, tensor, utils
from .operators import cat, generative_add
from .tensor import SparseTensor
from .utils import collate as _collate  # noqa: F401  It needs `tensor`, so `utils` cannot import it.
from .utils import quantize as _quantize  # noqa: F401

__version__ = _generation.VERSION

__all__ = ["SparseTensor", "backend", "backends", "cat", "generative_add", "nn", "tensor", "utils"]

if not _generation.NEW:
    from .tensor import PointTensor as PointTensor

    __all__.append("PointTensor")
    __all__.remove("nn")  # 1.4's star import leaves a program's `torch.nn` alone.
