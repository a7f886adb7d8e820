"""The convolution behind all the named ones."""

import math
from collections.abc import Hashable

import torch
from torch import Tensor, nn

from cumm.core_cc.tensorview_bind import Activation
from hypervox import kernels
from hypervox.kernels.internals import member
from hypervox.nn.topology import PerAxis, Plan, per_axis

from ..core import ConvAlgo
from ._indices import Indices
from ._layouts import current_layout
from ._window import WindowLayer
from .core import SparseConvTensor, placement_of
from .ops import get_deconv_output_size


class SparseConvolution(WindowLayer):
    """Torch's dense convolution with ``weight.movedim(-1, 1)``, read at the output cells.

    `weight` is `(out, *kernel_size, in)`. With `conv1x1`, a kernel of one cell and no stride, it is read as
    ``weight.view(in, out)``: a reshape and not a transpose, on which checkpoints depend.

    Args:
        subm: Keep the input's rows. The window is centred, and `stride` and `padding` are ignored.
        transposed: Write each input to every cell of its window.
        inverse: Run backwards the pairs saved under `indice_key`.
        indice_key: Any hashable, under which the output's `indice_dict` keeps the pairs.
        act_type: A `cumm.tensorview.gemm.Activation` for the result. `act_alpha` is the slope of a leaky ReLU.
        algo: Only kept, as are `fp32_accum` and `act_beta`. `large_kernel_fast_algo` and `use_hash` are ignored.
    """

    act_type = Activation.None_

    def __init__(
        self,
        ndim: int,
        in_channels: int,
        out_channels: int,
        kernel_size: PerAxis = 3,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        bias: bool = True,
        subm: bool = False,
        output_padding: PerAxis = 0,
        transposed: bool = False,
        inverse: bool = False,
        indice_key: Hashable = None,
        algo: ConvAlgo | None = None,
        fp32_accum: bool | None = None,
        record_voxel_count: bool = False,
        act_type: Activation = Activation.None_,
        act_alpha: float = 0,
        act_beta: float = 0,
        large_kernel_fast_algo: bool = False,
        name: str | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        use_hash: bool = False,
    ) -> None:
        counts = record_voxel_count and not inverse
        super().__init__(ndim, kernel_size, stride, padding, dilation, indice_key, subm, algo, counts, name)
        if groups != 1:
            raise ValueError(f"groups must be 1, not {groups}")
        if min(in_channels, out_channels) < 1:
            raise ValueError(f"channel counts must be positive, not {in_channels} and {out_channels}")
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.groups = groups
        self.transposed = transposed
        self.inverse = inverse
        self.fp32_accum = fp32_accum
        self.output_padding = list(per_axis(output_padding, ndim, "output_padding", least=0))
        self.act_type = act_type
        self.act_alpha = act_alpha
        self.act_beta = act_beta
        self.conv1x1 = max(self.kernel_size) == 1 and (subm or max(self.stride) == 1)
        if self.conv1x1 and not subm and any(self.padding):
            raise ValueError(f"a kernel of one cell with no stride cannot have the padding {self.padding}")
        self.weight_shape = [out_channels, *self.kernel_size, in_channels]
        self.weight = nn.Parameter(torch.empty(self.weight_shape, device=device, dtype=dtype))
        self.bias: nn.Parameter | None
        self.register_parameter(
            "bias", nn.Parameter(torch.empty(out_channels, device=device, dtype=dtype)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weight and then the bias uniformly, within one over the square root of `in` times the taps."""
        bound = 1 / math.sqrt(self.in_channels * math.prod(self.kernel_size))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.uniform_(self.bias, -bound, bound)

    def is_inverseable(self) -> bool:
        """Whether an inverse convolution can be paired with this one."""
        return self.indice_key is not None and not self.subm

    def extra_repr(self) -> str:
        biasless = ", bias=False" if self.bias is None else ""
        return f"{self.in_channels}, {self.out_channels}, {super().extra_repr()}{biasless}"

    def _convert_saved(self, state: dict[str, Tensor], prefix: str) -> None:
        super()._convert_saved(state, prefix)
        key = prefix + "weight"
        if isinstance(state.get(key), Tensor):
            state[key] = current_layout(state[key], self.weight_shape, self.conv1x1, key)

    def _load_weight_different_layout(self, *_: object) -> None:
        """The hook that spconv's pickles name. `_convert_saved` does its work."""

    def _output_shape(self, shape: list[int]) -> list[int]:
        if not self.transposed:
            return super()._output_shape(shape)
        window = self.kernel_size, self.stride, self.padding, self.dilation
        return get_deconv_output_size(shape, *window, self.output_padding)

    def _as_kernel(self, weight: Tensor) -> Tensor:
        """A weight as a `(taps, in, out)` view."""
        if not isinstance(weight, Tensor):  # `hypervox.nn.to_int8` has replaced it.
            return weight
        if self.conv1x1:
            return weight.reshape(1, self.in_channels, self.out_channels)
        if list(weight.shape[1:-1]) != list(self.kernel_size):
            raise ValueError(f"the weight must be (out, *{self.kernel_size}, in), not {tuple(weight.shape)}")
        return weight.flatten(1, -2).permute(1, 2, 0)

    def foldable_weights(self) -> tuple[Tensor, Tensor | None]:
        """The weight as a `(taps, in, out)` view, and the bias."""
        return self._as_kernel(self.weight), self.bias

    def forward(self, input: SparseConvTensor, add_input: SparseConvTensor | None = None) -> SparseConvTensor:
        """Convolve, add `add_input` row by row if it is given, and apply `act_type`."""
        weights = member(self, "weight"), member(self, "bias")
        return self._conv_forward(
            self.training, input, *weights, add_input, act_type=self.act_type, act_alpha=self.act_alpha
        )

    def _conv_forward(
        self,
        training: bool,
        input: SparseConvTensor,
        weight: Tensor,
        bias: Tensor | None,
        add_input: SparseConvTensor | None = None,
        *,
        act_type: Activation = Activation.None_,
        act_alpha: float = 0,
        **ignored: object,
    ) -> SparseConvTensor:
        """`forward` with other weights. Programs call or override it under this name, to prune or quantize."""
        output = self._convolve(input, self._as_kernel(weight), bias, False)
        if add_input is not None:
            output = output + add_input
        if act_type == Activation.None_:
            return output
        if act_type == Activation.Sigmoid:
            output.features = output.features.sigmoid()
        else:
            slope = act_alpha if act_type == Activation.LeakyReLU else 0
            output.features = nn.functional.leaky_relu(output.features, slope)
        return output

    def __init_subclass__(cls, ndim: int | None = None) -> None:
        super().__init_subclass__(ndim)
        if "_conv_forward" in vars(cls):  # That counts as a `forward` of its own, which `fuse` must not bypass.
            cls.forward = cls.forward  # type: ignore[method-assign]

    def forward_folded(
        self, input: SparseConvTensor, kernel: Tensor, bias: Tensor | None, relu: bool
    ) -> SparseConvTensor:
        """`forward` with other weights and then a ReLU, for `hypervox.nn.fuse`."""
        if self.act_type != Activation.None_:
            raise ValueError("fuse cannot fold the layers that follow a convolution with an act_type of its own")
        return self._convolve(input, kernel, bias, relu)

    def _convolve(self, input: SparseConvTensor, kernel: Tensor, bias: Tensor | None, relu: bool) -> SparseConvTensor:
        self._check_input(input)
        features = input.features
        if self.conv1x1:
            return input.replace_feature(kernels.convolution(features, kernel, bias=bias, relu=relu))
        if self.inverse:
            return self._go_back(input, kernel, bias, relu)
        plan, placement, output = self._join(input)
        if self.subm and placement.may_repeat:
            # Neighbours read a cell's first row, but each row reads itself through the centre.
            firsts = placement.merge(features, "first")
            shared = placement.repeat(plan.convolve(firsts, kernel, bias))
            centre = kernel[None, kernel.shape[0] // 2]
            own = features - placement.repeat(firsts)
            output.features = kernels.convolution(own, centre, residual=shared, relu=relu)
        else:
            output.features = plan.convolve(placement.merge(features, "sum"), kernel, bias, relu=relu)
        return output

    def _go_back(self, input: SparseConvTensor, kernel: Tensor, bias: Tensor | None, relu: bool) -> SparseConvTensor:
        key = self.indice_key
        saved = input.find_indice_pair(self.indice_key)
        if saved is None:
            raise ValueError(f"no layer has saved the indice_key {key!r}: the input has {list(input.indice_dict)}")
        if saved.is_subm:
            raise ValueError(f"the indice_key {key!r} belongs to a submanifold layer, which has no inverse")
        if saved.ksize != self.kernel_size:
            raise ValueError(f"the indice_key {key!r} has the kernel size {saved.ksize}, not {self.kernel_size}")
        output = input.shadow_copy()
        if output.spatial_shape != saved.out_spatial_shape:
            shapes = f"{saved.out_spatial_shape}, not {output.spatial_shape}"
            raise ValueError(f"the inverse of the indice_key {key!r} takes the spatial_shape {shapes}")
        # The saved pairs serve only while the input has the cells that were saved. Otherwise they are searched anew.
        coarse = placement_of(input, saved.out_placement)
        plan = Plan(saved.plan.source, coarse.cells, saved.plan.geometry, saved.plan.is_transposed).transposed()
        restored = plan.convolve(coarse.merge(input.features, "sum"), kernel, bias, relu=relu)
        output.features = saved.placement.repeat(restored)
        output.tracked_indices = Indices(saved.placement, earlier=saved.input)
        output.spatial_shape = list(saved.spatial_shape)
        output.indice_dict = dict(input.indice_dict)
        return output
