"""Nonlinearities."""

from hypervox import nn
from hypervox.nn import SparseTensor, TensorField

__all__ = [
    "MinkowskiAdaptiveLogSoftmaxWithLoss",
    "MinkowskiAlphaDropout",
    "MinkowskiCELU",
    "MinkowskiDropout",
    "MinkowskiELU",
    "MinkowskiGELU",
    "MinkowskiHardshrink",
    "MinkowskiHardsigmoid",
    "MinkowskiHardswish",
    "MinkowskiHardtanh",
    "MinkowskiLeakyReLU",
    "MinkowskiLogSigmoid",
    "MinkowskiLogSoftmax",
    "MinkowskiModuleBase",
    "MinkowskiNonlinearityBase",
    "MinkowskiPReLU",
    "MinkowskiRReLU",
    "MinkowskiReLU",
    "MinkowskiReLU6",
    "MinkowskiSELU",
    "MinkowskiSiLU",
    "MinkowskiSigmoid",
    "MinkowskiSinusoidal",
    "MinkowskiSoftmax",
    "MinkowskiSoftmin",
    "MinkowskiSoftplus",
    "MinkowskiSoftshrink",
    "MinkowskiSoftsign",
    "MinkowskiTanh",
    "MinkowskiTanhshrink",
    "MinkowskiThreshold",
    "SparseTensor",
    "TensorField",
]

MinkowskiAdaptiveLogSoftmaxWithLoss = nn.AdaptiveLogSoftmaxWithLoss
MinkowskiAlphaDropout = nn.AlphaDropout
MinkowskiCELU = nn.CELU
MinkowskiDropout = nn.Dropout
MinkowskiELU = nn.ELU
MinkowskiGELU = nn.GELU
MinkowskiHardshrink = nn.Hardshrink
MinkowskiHardsigmoid = nn.Hardsigmoid
MinkowskiHardswish = nn.Hardswish
MinkowskiHardtanh = nn.Hardtanh
MinkowskiLeakyReLU = nn.LeakyReLU
MinkowskiLogSigmoid = nn.LogSigmoid
MinkowskiLogSoftmax = nn.LogSoftmax
MinkowskiPReLU = nn.PReLU
MinkowskiRReLU = nn.RReLU
MinkowskiReLU = nn.ReLU
MinkowskiReLU6 = nn.ReLU6
MinkowskiSELU = nn.SELU
MinkowskiSiLU = nn.SiLU
MinkowskiSigmoid = nn.Sigmoid
MinkowskiSinusoidal = nn.Sinusoidal
MinkowskiSoftmax = nn.Softmax
MinkowskiSoftmin = nn.Softmin
MinkowskiSoftplus = nn.Softplus
MinkowskiSoftshrink = nn.Softshrink
MinkowskiSoftsign = nn.Softsign
MinkowskiTanh = nn.Tanh
MinkowskiTanhshrink = nn.Tanhshrink
MinkowskiThreshold = nn.Threshold
MinkowskiModuleBase = nn.SparseModule
MinkowskiNonlinearityBase = nn.Nonlinearity
