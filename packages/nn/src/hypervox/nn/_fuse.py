"""Folding normalisation, activation and residual sums into convolutions, for inference."""

import copy
from typing import Any

from torch import nn

from ._batch_norm import BatchNorm
from ._blocks import BasicBlock, Bottleneck
from ._convolution import ConvolutionBase, convolution
from ._relu import ReLU
from ._sparse_tensor import SparseTensor
from ._stock import behaves_as, is_stock
from ._sync_batch_norm import SharedBatchNorm1d
from .models._unet import UNITS, MinkUNetBase


class FusedConvolution(nn.Module):
    """A convolution, then a batch norm's fixed affine map, a residual sum and a ReLU, each optional, in one pass."""

    def __init__(self, conv: ConvolutionBase, norm: BatchNorm | None, relu: bool) -> None:
        super().__init__()
        self.shape, self.transposed, self.groups, self.relu = (
            conv.kernel_generator,
            conv.is_transpose,
            conv.groups,
            relu,
        )
        kernel = conv.kernel.detach()
        bias = None if conv.bias is None else conv.bias.detach().reshape(-1)
        if norm is not None:
            bn: Any = norm.bn
            scale = (bn.running_var.double() + bn.eps).rsqrt() * (bn.weight.detach() if bn.affine else 1)
            shift = ((0 if bias is None else bias) - bn.running_mean.double()) * scale
            kernel = (kernel * scale).to(kernel.dtype)
            bias = (shift + (bn.bias.detach() if bn.affine else 0)).to(kernel.dtype)
        self.kernel = nn.Parameter(kernel, requires_grad=False)
        self.bias = None if bias is None else nn.Parameter(bias, requires_grad=False)

    def forward(self, input: SparseTensor, *, residual: SparseTensor | None = None) -> SparseTensor:
        options = {"transposed": self.transposed, "groups": self.groups, "residual": residual, "relu": self.relu}
        return convolution(input, self.kernel, self.shape, self.bias, **options)  # type: ignore[arg-type]


class FusedBlock(nn.Module):
    """A residual block whose last convolution adds the shortcut."""

    def __init__(self, stages: list[FusedConvolution], downsample: nn.Module | None) -> None:
        super().__init__()
        self.body, self.last, self.downsample = nn.Sequential(*stages[:-1]), stages[-1], downsample

    def forward(self, x: SparseTensor) -> SparseTensor:
        return self.last(self.body(x), residual=x if self.downsample is None else self.downsample(x))


def _is_convolution(layer: Any) -> bool:
    return behaves_as(layer, ConvolutionBase, "_convolve")


def _is_fixed_norm(layer: Any) -> bool:
    return (
        behaves_as(layer, BatchNorm)
        and (is_stock(layer.bn, nn.BatchNorm1d) or is_stock(layer.bn, SharedBatchNorm1d))
        and layer.bn.running_mean is not None
    )


def _is_relu(layer: Any) -> bool:
    return behaves_as(layer, ReLU) and is_stock(layer.module, nn.ReLU)


def _fused_units(owner: Any, names: list[tuple[str, str]]) -> list[FusedConvolution]:
    """Each named convolution with its norm and the owner's ReLU; or none, unless all of them can be fused."""
    pairs = [(getattr(owner, conv), getattr(owner, norm)) for conv, norm in names]
    if not (_is_relu(owner.relu) and all(_is_convolution(conv) and _is_fixed_norm(norm) for conv, norm in pairs)):
        return []
    return [FusedConvolution(conv, norm, relu=True) for conv, norm in pairs]


def _fuse_chain(chain: nn.Sequential) -> None:
    # Identities keep the other layers at their indices.
    layers: list[Any] = [*chain, None, None]
    for i, conv in enumerate(layers):
        if _is_convolution(conv):
            norm = layers[i + 1] if _is_fixed_norm(layers[i + 1]) else None
            relu = _is_relu(layers[i + 1 + (norm is not None)])
            if absorbed := (norm is not None) + relu:
                chain[i] = FusedConvolution(conv, norm, relu)
                for j in range(absorbed):
                    chain[i + 1 + j] = nn.Identity()


def _fused(module: Any, done: dict[nn.Module, nn.Module]) -> nn.Module:
    if module in done:
        return done[module]
    for name, child in module._modules.items():
        if child is not None:
            module._modules[name] = _fused(child, done)
    done[module] = module
    if behaves_as(module, nn.Sequential):
        _fuse_chain(module)
    elif behaves_as(module, MinkUNetBase, "_resample") and (units := _fused_units(module, UNITS)):
        for (conv, norm), unit in zip(UNITS, units, strict=True):
            setattr(module, conv, unit)
            setattr(module, norm, nn.Identity())
        module.relu = nn.Identity()
    for kind, depth in ((BasicBlock, 2), (Bottleneck, 3)):
        names = [(f"conv{i + 1}", f"norm{i + 1}") for i in range(depth)]
        if behaves_as(module, kind, "_branch") and (units := _fused_units(module, names)):
            done[module] = FusedBlock(units, module.downsample)
    return done[module]


def fuse(model: nn.Module) -> nn.Module:
    """Return a copy of `model` for inference, with batch norms, ReLUs and residual sums folded into convolutions.

    It computes what ``model.eval()`` does, up to rounding. Folding happens in `torch.nn.Sequential`, `BasicBlock`,
    `Bottleneck` and the MinkUNets; layers with hooks, or that another `forward` calls one by one, stay as they are.
    The copy's `state_dict` has other keys, so keep the original's as the checkpoint.

    >>> fuse(BasicBlock(8, 8, dimension=3)).last.relu
    True
    """
    return _fused(copy.deepcopy(model), {}).eval().requires_grad_(False)
