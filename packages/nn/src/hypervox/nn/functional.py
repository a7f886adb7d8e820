"""The layers as functions, and torch's own functions on the features of a sparse tensor or a field."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional as _dense

from .layers.batch_norm import run_batch_norm
from .layers.broadcast import broadcast
from .layers.convolution import channelwise_convolution, convolution
from .layers.normalization import instance_norm
from .layers.pooling import global_pool, pool
from .layers.resampling import prune, union
from .layers.rowwise import run_on_rows
from .layers.spmm import spmm
from .layers.stacks import mean, sum, var
from .layers.subdivision import child_mask
from .tensors.base import TensorBase

__all__ = [
    "alpha_dropout",
    "batch_norm",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "broadcast",
    "celu",
    "channelwise_convolution",
    "child_mask",
    "convolution",
    "cross_entropy",
    "dropout",
    "elu",
    "gelu",
    "global_pool",
    "glu",
    "gumbel_softmax",
    "hardshrink",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "hinge_embedding_loss",
    "instance_norm",
    "kl_div",
    "l1_loss",
    "leaky_relu",
    "linear",
    "log_softmax",
    "logsigmoid",
    "mean",
    "mse_loss",
    "multi_margin_loss",
    "multilabel_margin_loss",
    "multilabel_soft_margin_loss",
    "nll_loss",
    "normalize",
    "poisson_nll_loss",
    "pool",
    "prelu",
    "prune",
    "relu",
    "relu6",
    "rrelu",
    "run_batch_norm",
    "run_on_rows",
    "selu",
    "sigmoid",
    "silu",
    "smooth_l1_loss",
    "soft_margin_loss",
    "softmax",
    "softmin",
    "softplus",
    "softshrink",
    "softsign",
    "spmm",
    "sum",
    "tanh",
    "tanhshrink",
    "threshold",
    "union",
    "var",
]


def _named(function: Any, name: str, doc: str) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`torch.nn.functional.{name}` {doc}"
    return function


def _on_features(name: str) -> Callable[..., Any]:
    dense = getattr(_dense, name)

    def function(input: TensorBase, *args: Any, **kwargs: Any) -> TensorBase:
        return input.with_features(dense(input.F, *args, **kwargs))

    return _named(function, name, "on the features.")


def _loss(name: str) -> Callable[..., Tensor]:
    dense = getattr(_dense, name)

    def function(input: TensorBase, target: Tensor | TensorBase, *args: Any, **kwargs: Any) -> Tensor:
        return dense(input.F, input.aligned(target) if isinstance(target, TensorBase) else target, *args, **kwargs)

    return _named(function, name, "of the features, against a torch tensor or a tensor on the same coordinates.")


alpha_dropout = _on_features("alpha_dropout")
batch_norm = _on_features("batch_norm")
celu = _on_features("celu")
dropout = _on_features("dropout")
elu = _on_features("elu")
gelu = _on_features("gelu")
glu = _on_features("glu")
gumbel_softmax = _on_features("gumbel_softmax")
hardshrink = _on_features("hardshrink")
hardsigmoid = _on_features("hardsigmoid")
hardswish = _on_features("hardswish")
hardtanh = _on_features("hardtanh")
leaky_relu = _on_features("leaky_relu")
linear = _on_features("linear")
log_softmax = _on_features("log_softmax")
logsigmoid = _on_features("logsigmoid")
normalize = _on_features("normalize")
prelu = _on_features("prelu")
relu = _on_features("relu")
relu6 = _on_features("relu6")
rrelu = _on_features("rrelu")
selu = _on_features("selu")
sigmoid = _on_features("sigmoid")
silu = _on_features("silu")
softmax = _on_features("softmax")
softmin = _on_features("softmin")
softplus = _on_features("softplus")
softshrink = _on_features("softshrink")
softsign = _on_features("softsign")
tanh = _on_features("tanh")
tanhshrink = _on_features("tanhshrink")
threshold = _on_features("threshold")

binary_cross_entropy = _loss("binary_cross_entropy")
binary_cross_entropy_with_logits = _loss("binary_cross_entropy_with_logits")
cross_entropy = _loss("cross_entropy")
hinge_embedding_loss = _loss("hinge_embedding_loss")
kl_div = _loss("kl_div")
l1_loss = _loss("l1_loss")
mse_loss = _loss("mse_loss")
multi_margin_loss = _loss("multi_margin_loss")
multilabel_margin_loss = _loss("multilabel_margin_loss")
multilabel_soft_margin_loss = _loss("multilabel_soft_margin_loss")
nll_loss = _loss("nll_loss")
poisson_nll_loss = _loss("poisson_nll_loss")
smooth_l1_loss = _loss("smooth_l1_loss")
soft_margin_loss = _loss("soft_margin_loss")
