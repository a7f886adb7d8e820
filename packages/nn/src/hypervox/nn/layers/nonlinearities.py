"""torch's nonlinearities, on the features of a sparse tensor or a field."""

from typing import Any

from torch import Tensor, nn

from ..tensors.base import TensorBase
from .pointwise import Nonlinearity


class AlphaDropout(Nonlinearity):
    """`torch.nn.AlphaDropout` on the features."""

    MODULE = nn.AlphaDropout


class CELU(Nonlinearity):
    """`torch.nn.CELU` on the features."""

    MODULE = nn.CELU


class Dropout(Nonlinearity):
    """`torch.nn.Dropout` on the features."""

    MODULE = nn.Dropout


class ELU(Nonlinearity):
    """`torch.nn.ELU` on the features."""

    MODULE = nn.ELU


class GELU(Nonlinearity):
    """`torch.nn.GELU` on the features."""

    MODULE = nn.GELU


class Hardshrink(Nonlinearity):
    """`torch.nn.Hardshrink` on the features."""

    MODULE = nn.Hardshrink


class Hardsigmoid(Nonlinearity):
    """`torch.nn.Hardsigmoid` on the features."""

    MODULE = nn.Hardsigmoid


class Hardswish(Nonlinearity):
    """`torch.nn.Hardswish` on the features."""

    MODULE = nn.Hardswish


class Hardtanh(Nonlinearity):
    """`torch.nn.Hardtanh` on the features."""

    MODULE = nn.Hardtanh


class LeakyReLU(Nonlinearity):
    """`torch.nn.LeakyReLU` on the features."""

    MODULE = nn.LeakyReLU


class LogSigmoid(Nonlinearity):
    """`torch.nn.LogSigmoid` on the features."""

    MODULE = nn.LogSigmoid


class LogSoftmax(Nonlinearity):
    """`torch.nn.LogSoftmax` on the features."""

    MODULE = nn.LogSoftmax


class PReLU(Nonlinearity):
    """`torch.nn.PReLU` on the features."""

    MODULE = nn.PReLU


class RReLU(Nonlinearity):
    """`torch.nn.RReLU` on the features."""

    MODULE = nn.RReLU


class ReLU6(Nonlinearity):
    """`torch.nn.ReLU6` on the features."""

    MODULE = nn.ReLU6


class SELU(Nonlinearity):
    """`torch.nn.SELU` on the features."""

    MODULE = nn.SELU


class SiLU(Nonlinearity):
    """`torch.nn.SiLU` on the features."""

    MODULE = nn.SiLU


class Sigmoid(Nonlinearity):
    """`torch.nn.Sigmoid` on the features."""

    MODULE = nn.Sigmoid


class Softmax(Nonlinearity):
    """`torch.nn.Softmax` on the features."""

    MODULE = nn.Softmax


class Softmin(Nonlinearity):
    """`torch.nn.Softmin` on the features."""

    MODULE = nn.Softmin


class Softplus(Nonlinearity):
    """`torch.nn.Softplus` on the features."""

    MODULE = nn.Softplus


class Softshrink(Nonlinearity):
    """`torch.nn.Softshrink` on the features."""

    MODULE = nn.Softshrink


class Softsign(Nonlinearity):
    """`torch.nn.Softsign` on the features."""

    MODULE = nn.Softsign


class Tanh(Nonlinearity):
    """`torch.nn.Tanh` on the features."""

    MODULE = nn.Tanh


class Tanhshrink(Nonlinearity):
    """`torch.nn.Tanhshrink` on the features."""

    MODULE = nn.Tanhshrink


class Threshold(Nonlinearity):
    """`torch.nn.Threshold` on the features."""

    MODULE = nn.Threshold


class AdaptiveLogSoftmaxWithLoss(Nonlinearity):
    """`torch.nn.AdaptiveLogSoftmaxWithLoss` on the features. Without a target it gives all the log-probabilities."""

    MODULE = nn.AdaptiveLogSoftmaxWithLoss

    def forward(self, input: TensorBase, target: Tensor | None = None) -> Any:
        module: Any = self.module
        return input.with_features(module.log_prob(input.F)) if target is None else module(input.F, target)
