"""Sparse tensors, layers and models for PyTorch."""

from . import deploy, functional, models, topology
from .deploy import fuse, load_int8, to_int8, to_onnx
from .layers.attention import SerializedAttention, WindowAttention
from .layers.batch_norm import BatchNorm
from .layers.blocks import BasicBlock, Bottleneck, SEBasicBlock, SEBottleneck, SELayer
from .layers.broadcast import Broadcast, BroadcastAddition, BroadcastConcatenation, BroadcastMultiplication
from .layers.conversion import ToDenseTensor, ToFeature, ToSparseTensor, dense_coordinates, to_sparse, to_sparse_all
from .layers.convolution import (
    ChannelwiseConvolution,
    Convolution,
    ConvolutionBase,
    ConvolutionTranspose,
    GenerativeConvolutionTranspose,
)
from .layers.global_attention import CrossAttention, GlobalAttention
from .layers.module import SparseModule
from .layers.nonlinearities import (
    CELU,
    ELU,
    GELU,
    SELU,
    AdaptiveLogSoftmaxWithLoss,
    AlphaDropout,
    Dropout,
    Hardshrink,
    Hardsigmoid,
    Hardswish,
    Hardtanh,
    LeakyReLU,
    LogSigmoid,
    LogSoftmax,
    PReLU,
    ReLU6,
    RReLU,
    Sigmoid,
    SiLU,
    Softmax,
    Softmin,
    Softplus,
    Softshrink,
    Softsign,
    Tanh,
    Tanhshrink,
    Threshold,
)
from .layers.normalization import GroupNorm, InstanceNorm, LayerNorm, StableInstanceNorm
from .layers.point_convolution import PointConvolution
from .layers.pointwise import Linear, Nonlinearity, Sinusoidal
from .layers.pooling import (
    AvgPooling,
    AvgUnpooling,
    GlobalAvgPooling,
    GlobalMaxPooling,
    GlobalPooling,
    GlobalSumPooling,
    MaxPooling,
    PoolingBase,
    PoolingMode,
    PoolingTranspose,
    SumPooling,
    Upsample,
)
from .layers.relu import ReLU
from .layers.resampling import Interpolation, Pruning, Union
from .layers.spiking import LeakyIntegrateAndFire
from .layers.stacks import StackCat, StackMean, StackSum, StackVar, cat
from .layers.subdivision import ChannelsToSpace, SpaceToChannels, Subdivision
from .layers.sync_batch_norm import SyncBatchNorm
from .tensors.arithmetic import RowArithmetic
from .tensors.base import TensorBase
from .tensors.containers import register_container
from .tensors.field import TensorField
from .tensors.kernel_generator import KernelGenerator, RegionType
from .tensors.keys import CoordinateMapKey
from .tensors.manager import CoordinateManager
from .tensors.merging import SparseTensorQuantizationMode
from .tensors.sharing import (
    SparseTensorOperationMode,
    clear_global_coordinate_manager,
    global_coordinate_manager,
    set_global_coordinate_manager,
    set_sparse_tensor_operation_mode,
    sparse_tensor_operation_mode,
)
from .tensors.sparse import SparseTensor

__all__ = [
    "CELU",
    "ELU",
    "GELU",
    "SELU",
    "AdaptiveLogSoftmaxWithLoss",
    "AlphaDropout",
    "AvgPooling",
    "AvgUnpooling",
    "BasicBlock",
    "BatchNorm",
    "Bottleneck",
    "Broadcast",
    "BroadcastAddition",
    "BroadcastConcatenation",
    "BroadcastMultiplication",
    "ChannelsToSpace",
    "ChannelwiseConvolution",
    "Convolution",
    "ConvolutionBase",
    "ConvolutionTranspose",
    "CoordinateManager",
    "CoordinateMapKey",
    "CrossAttention",
    "Dropout",
    "GenerativeConvolutionTranspose",
    "GlobalAttention",
    "GlobalAvgPooling",
    "GlobalMaxPooling",
    "GlobalPooling",
    "GlobalSumPooling",
    "GroupNorm",
    "Hardshrink",
    "Hardsigmoid",
    "Hardswish",
    "Hardtanh",
    "InstanceNorm",
    "Interpolation",
    "KernelGenerator",
    "LayerNorm",
    "LeakyIntegrateAndFire",
    "LeakyReLU",
    "Linear",
    "LogSigmoid",
    "LogSoftmax",
    "MaxPooling",
    "Nonlinearity",
    "PReLU",
    "PointConvolution",
    "PoolingBase",
    "PoolingMode",
    "PoolingTranspose",
    "Pruning",
    "RReLU",
    "ReLU",
    "ReLU6",
    "RegionType",
    "RowArithmetic",
    "SEBasicBlock",
    "SEBottleneck",
    "SELayer",
    "SerializedAttention",
    "SiLU",
    "Sigmoid",
    "Sinusoidal",
    "Softmax",
    "Softmin",
    "Softplus",
    "Softshrink",
    "Softsign",
    "SpaceToChannels",
    "SparseModule",
    "SparseTensor",
    "SparseTensorOperationMode",
    "SparseTensorQuantizationMode",
    "StableInstanceNorm",
    "StackCat",
    "StackMean",
    "StackSum",
    "StackVar",
    "Subdivision",
    "SumPooling",
    "SyncBatchNorm",
    "Tanh",
    "Tanhshrink",
    "TensorBase",
    "TensorField",
    "Threshold",
    "ToDenseTensor",
    "ToFeature",
    "ToSparseTensor",
    "Union",
    "Upsample",
    "WindowAttention",
    "cat",
    "clear_global_coordinate_manager",
    "dense_coordinates",
    "deploy",
    "functional",
    "fuse",
    "global_coordinate_manager",
    "load_int8",
    "models",
    "register_container",
    "set_global_coordinate_manager",
    "set_sparse_tensor_operation_mode",
    "sparse_tensor_operation_mode",
    "to_int8",
    "to_onnx",
    "to_sparse",
    "to_sparse_all",
    "topology",
]
