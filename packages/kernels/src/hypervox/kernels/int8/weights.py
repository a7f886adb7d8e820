"""A convolution's weight in 8 bits."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from .._backends import backend_for, load_backend
from .._changes import stamp_of
from .._registry import is_eager
from .._values import KernelMap
from ..internals import ConvertingModule, LoadingModule
from ..ops import int8_checked, recode
from ..ops.convolution import check_operands
from .deferred import Deferred, is_deferring
from .quantization import Quantization
from .values import Scaling, Sums

VERSION = 2  # Version 1 has no `checked_range`.
_REQUIRED = ("codes", "scale", "input_range", "output_range")
_BUFFERS = (*_REQUIRED, "checked_range")
_NOTES = ("int8_version", "defers")


def _neighbour_sums(weight: Tensor) -> Tensor:
    """AVX2 adds the products of channels 2i and 2i + 1 in 16 bits, where 255 times 128 just fits."""
    return weight[:, :-1:2] + weight[:, 1::2]


class Int8Weights(ConvertingModule, LoadingModule):
    """Takes the place of a `(K, in, out)` weight in `convolution`, which then sums bytes in int32. For inference only.

    Each input channel has a scale and a zero point that cover its range. Values outside that are clipped, NaN to the
    least. Each output channel's weights have a scale of their own. `hypervox.nn.to_int8` converts whole networks.

    Args:
        codes: The int8 `(K, in, out)` weights, with the scale of each input channel folded in. See `quantize`.
        scale: The `(out,)` value of a weight's unit.
        input_range: The `(2, in)` least and greatest inputs.
        output_range: The same of the results, for one that is added to another convolution's.
        checked_range: `(2, in)` bounds. Floats outside them, or all far smaller, are convolved in float32 instead.

    Attributes:
        defers: Whether, inside `defer_int8`, results wait for the next convolution to ask for them as bytes.
        dtype: The type of the weight that these stand for.

    >>> extremes = torch.tensor([[0.0], [255.0]])
    >>> weights = Int8Weights.quantize(torch.ones(1, 1, 1), extremes, extremes)
    >>> convolution(torch.tensor([[3.2], [300.0]]), weights).round().tolist()
    [[3.0], [255.0]]
    """

    MOST_TERMS = (2**31 - 1) // (255 * 127)
    """The offsets times input channels whose sum fits int32."""

    codes: Tensor
    scale: Tensor
    input_range: Tensor
    output_range: Tensor
    checked_range: Tensor | None
    dtype = torch.float32
    requires_grad = False

    def __init__(
        self,
        codes: Tensor,
        scale: Tensor,
        input_range: Tensor,
        output_range: Tensor,
        checked_range: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.defers = False
        for name, part in zip(_BUFFERS, (codes, scale, input_range, output_range, checked_range), strict=True):
            self.register_buffer(name, None if part is None else part.detach().contiguous().clone())
        self.register_state_dict_post_hook(Int8Weights._after_saving)
        self.register_load_state_dict_post_hook(Int8Weights._after_loading)
        self._prepare()

    @classmethod
    def quantize(
        cls, weight: Tensor, input_range: Tensor, output_range: Tensor, checked_range: Tensor | None = None
    ) -> "Int8Weights":
        """Round a floating-point weight, for inputs and results within the `(2, channels)` ranges."""
        if not all(part.isfinite().all() for part in (weight, input_range, output_range)):
            raise ValueError("int8 cannot hold weights, inputs or results that are NaN or infinite")
        scaled = weight.detach().double() * Quantization.of_range(input_range.float()).scale[:, None]
        largest = torch.cat([scaled, _neighbour_sums(scaled)], 1).abs().amax((0, 1))
        scale = (largest / 127).clamp(min=torch.finfo(torch.float32).tiny)
        codes = (scaled / scale).round().to(torch.int8)
        return cls(codes, scale.float(), input_range.float(), output_range.float(), checked_range)

    def _check(self) -> None:
        offsets, inputs, outputs = self.codes.shape if self.codes.dim() == 3 else (0, 0, 0)
        shapes = (self.codes.shape, (outputs,), (2, inputs), (2, outputs), (2, inputs))
        for name, part in self.named_buffers():
            expected = (torch.int8 if name == "codes" else torch.float32, shapes[_BUFFERS.index(name)])
            if (part.dtype, part.shape) != expected or not part.numel() or not part.isfinite().all():
                raise ValueError(f"the int8 weights' {name} cannot be this {part.dtype} of shape {tuple(part.shape)}")
        if offsets * inputs > self.MOST_TERMS:
            raise ValueError(f"int32 can sum {self.MOST_TERMS} offsets times channels, not {offsets * inputs}")
        if (self.codes == -128).any() or (_neighbour_sums(self.codes.short()).abs() > 128).any():
            raise ValueError("int8 weights must be within 127 of 0, and sums of neighbouring channels within 128")

    def _prepare(self) -> None:
        self._check()
        self._input_quantization = Quantization.of_range(self.input_range)
        self._output_quantization = Quantization.of_range(self.output_range)
        self._bounds = None if self.checked_range is None else self._input_quantization.within(self.checked_range)
        self._no_bias = torch.zeros_like(self.scale)
        self._last_norm: tuple[object, Scaling] | None = None
        self._packed: dict[str, list[Tensor]] = {}
        self._packed_for(backend_for(self.device))

    def _packed_for(self, backend: str) -> list[Tensor]:
        if backend in self._packed:
            return self._packed[backend]
        packed = load_backend(backend).pack_int8(self.codes, self._input_quantization.zero_point.int())
        return self._packed.setdefault(backend, packed) if is_eager(self.codes) else packed

    # What layers ask of a weight

    @property
    def shape(self) -> torch.Size:
        """`(K, in, out)`."""
        return self.codes.shape

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return self.codes.device

    def dim(self) -> int:
        """3."""
        return 3

    def __getitem__(self, index: Any) -> Tensor:
        """Part of the floating-point weight that the codes stand for."""
        return (self.codes * self.scale / self._input_quantization.scale[:, None])[index].to(self.dtype)

    def convolve(
        self, features: Tensor, forward: KernelMap, bias: Tensor | None, residual: Tensor | None, relu: bool
    ) -> Tensor:
        """What `convolution` calls."""
        check_operands(features, self.codes, bias, residual, forward.parts, is_int8=True)
        if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in (features, bias)):
            raise RuntimeError("an int8 convolution has no gradient: run it under torch.no_grad()")
        out = self._convolve(features, forward, bias)
        out = out if residual is None else out + residual
        return out.relu_() if relu else out

    def _convolve(self, features: Tensor, forward: KernelMap, bias: Tensor | None) -> Tensor:
        packed = self._packed_for(forward.backend)
        offset = self._no_bias if bias is None else bias.float()
        if isinstance(features, Deferred) and not isinstance(features.value, Tensor):
            codes = features.quantized(self._input_quantization).codes
        else:
            floats = features.float()
            encoding = self._input_quantization.encoding
            if self._bounds is not None and not (is_eager(floats) and int8_checked.suit(floats, self._bounds)):
                weights = (self.codes, self.scale, packed, offset, encoding, self._bounds)
                out = int8_checked.operator(floats, *weights, forward.parts, forward.mirrored, forward.backend)
                return out.to(features.dtype)
            codes = recode.operator(floats, None, encoding)
        scaling = Scaling(self.scale, offset, self._output_quantization)
        sums = Sums(codes, packed, forward, scaling, lambda *norm: self._normed(bias, *norm))
        if not (self.defers and is_eager(codes) and is_deferring()):
            return sums.floats().to(features.dtype)
        rows = len(forward.parts[0] if forward.parts else codes)
        return Deferred(sums, offset.new_empty((), dtype=features.dtype).expand(rows, len(offset)))

    def _normed(
        self,
        own_bias: Tensor | None,
        mean: Tensor,
        variance: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float,
    ) -> Scaling:
        """The scaling with a batch norm folded in. The last one is kept until its sources change."""
        sources = (own_bias, mean, variance, weight, bias)
        stamp = stamp_of(sources)
        last = self._last_norm
        if stamp is None or last is None or last[0] != (stamp, eps):
            gain = (variance.double() + eps).rsqrt() * (1 if weight is None else weight)
            shift = (0 if bias is None else bias) - mean * gain
            offset = shift if own_bias is None else shift + own_bias * gain
            quantization = Quantization.of_range((self.output_range * gain + shift).float())
            scaling = Scaling((self.scale * gain).float(), offset.float(), quantization)
            last = self._last_norm = (stamp_of(sources), eps), scaling
        return last[1]

    # Storage

    def convert(self, conversion: Callable[[Tensor], Tensor]) -> None:
        """Follow a move to another device. A change of type changes only `dtype`."""
        target = conversion(self.scale.new_empty(0, dtype=self.dtype))
        self.dtype = target.dtype
        if target.device != self.device:
            super().convert(lambda tensor: tensor.to(target.device))
            self._prepare()

    @classmethod
    def from_state_dict(cls, state: Mapping[str, Tensor], prefix: str = "") -> "Int8Weights":
        """The weights whose `state_dict` entries start with `prefix`."""
        version = int(state.get(prefix + "int8_version", VERSION))
        if version not in (1, VERSION):
            name = prefix[:-1] or "the state"
            raise ValueError(f"{name} has int8 version {version}, but this hypervox reads 1 and {VERSION}")
        if missing := [prefix + name for name in (*_NOTES, *_REQUIRED) if prefix + name not in state]:
            raise ValueError(f"the int8 state lacks {', '.join(missing)}")
        weights = cls(*(state[prefix + name] for name in _BUFFERS if prefix + name in state))
        weights.defers = bool(state[prefix + "defers"])
        return weights

    def before_loading(self, state: dict[str, Any], prefix: str) -> None:
        """Refuse a bad state before anything changes, and take the entries that are not buffers."""
        if any(key.startswith(prefix) for key in state):
            stored = self.from_state_dict(state, prefix)
            self.defers = stored.defers
            self.checked_range = None if stored.checked_range is None else stored.checked_range.to(self.device)
            for name in _NOTES:
                del state[prefix + name]

    def _after_loading(self, *_: object) -> None:
        self._prepare()

    def _after_saving(self, state: dict[str, Tensor], prefix: str, *_: object) -> None:
        state[prefix + "int8_version"] = torch.tensor(VERSION)
        state[prefix + "defers"] = torch.tensor(self.defers)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_packed": {}, "_last_norm": None}

    def extra_repr(self) -> str:
        return ", ".join(map(str, self.shape))
