"""Two sets joined through a geometry."""

from __future__ import annotations  # Torch 2.6 cannot trace those of nested functions.

from collections.abc import Callable
from typing import Any, Literal

from torch import Tensor

from hypervox import kernels
from hypervox.kernels import CellSet, KernelMap

from .._checks import OTHER_ROWS, require_rows
from .cells import Cells, check_comparable
from .coordinates import negated
from .geometry import Geometry
from .rules import Rule, anchors, check_dimension, contracts, spread, strided

_Search = Callable[[CellSet, CellSet, tuple[int, ...], tuple[int, ...]], Any]


class Plan:
    """Takes features from the rows of `source` to those of `target`. Its maps are cached on the sets, so it is cheap.

    The source is the geometry's fine set, or in a transposed plan its coarse set. A transposed plan has the same pairs
    of rows, tap for tap, the other way round.
    """

    def __init__(self, source: Cells, target: Cells, geometry: Geometry, is_transposed: bool = False) -> None:
        check_dimension(source, geometry)
        if target is not source:
            check_comparable(source, target)
        self.source = source
        self.target = target
        self.geometry = geometry
        self.is_transposed = is_transposed

    def transposed(self) -> Plan:
        """The plan from the target back to the source."""
        return Plan(self.target, self.source, self.geometry, not self.is_transposed)

    def _searched(self, kind: tuple[Any, ...], backwards: bool, search: _Search) -> Any:
        geometry = self.geometry
        upwards = self.is_transposed != backwards
        fine, coarse = (self.target, self.source) if self.is_transposed else (self.source, self.target)

        def build() -> Any:
            if upwards:
                return search(anchors(coarse, geometry), fine.cell_set, geometry.reach, negated(fine.spacing))
            return search(fine.cell_set, anchors(coarse, geometry), geometry.reach, fine.spacing)

        contraction = geometry.stride if contracts(geometry) else None
        return coarse.cached((*kind, geometry.reach, contraction, upwards), build, fine)

    def table(self) -> Tensor:
        """The int32 `(M, K)` source row that each target row reads through each tap, or -1."""
        return self._searched(("table",), False, kernels.neighbour_table)

    def _kernel_map(self, backwards: bool, training: bool, backend: str) -> KernelMap:
        def search(source: CellSet, target: CellSet, offsets: tuple[int, ...], scale: tuple[int, ...]) -> KernelMap:
            return kernels.kernel_map(source, target, offsets, scale, training)

        return self._searched(("kernel map", training, backend), backwards, search)

    def maps(self, training: bool) -> tuple[KernelMap | None, KernelMap | None]:
        """The forward and reverse maps that `hypervox.kernels.convolution` takes. Gradients need `training`."""
        geometry = self.geometry
        is_own_reverse = self.source is self.target and geometry.is_symmetric and not contracts(geometry)
        if is_own_reverse and geometry.volume == 1:
            return None, None
        backend = kernels.backend_for(self.source.coordinates.device)
        if not is_own_reverse:
            forward = self._kernel_map(False, training, backend)
            return forward, self._kernel_map(True, True, backend) if training else None

        def both() -> tuple[KernelMap, KernelMap]:
            forward = self._kernel_map(False, training, backend)
            return forward, forward.mirror()

        return self.source.cached(("own maps", training, backend, geometry.reach, self.is_transposed), both)

    def convolve(
        self,
        features: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        *,
        residual: Tensor | None = None,
        relu: bool = False,
    ) -> Tensor:
        """Convolve `(N, in)` features with a `(K, in, out)` weight and an `(out,)` bias, to `(M, out)`.

        ``out[i] = relu(sum(features[table[i, k]] @ weight[k] for k in range(K)) + bias + residual[i])``
        """
        require_rows(features.shape[0], self.source.coordinates.shape[0], OTHER_ROWS)
        if weight.shape[0] != self.geometry.volume:
            raise ValueError(f"the kernel has {weight.shape[0]} offsets, but its shape has {self.geometry.volume}")
        training = kernels.needs_gradient(features, weight)
        return kernels.convolution(features, weight, *self.maps(training), bias=bias, residual=residual, relu=relu)

    def reduce(
        self, features: Tensor, reduce: Literal["sum", "mean", "max"] = "sum", channel_weights: Tensor | None = None
    ) -> Tensor:
        """Pool `(N, C)` features over the cells present in each window, or give 0 if there is none.

        With `(K, C)` `channel_weights`, a sum is a channelwise convolution.
        """
        require_rows(features.shape[0], self.source.rows, OTHER_ROWS)
        return kernels.gather_reduce(features, self.table(), None, reduce, channel_weights=channel_weights)


def _target(source: Cells, geometry: Geometry, rule: Rule) -> Cells:
    return source.derived((rule, *geometry.key), lambda: rule(source, geometry))


def plan(source: Cells, geometry: Geometry, rule: Rule = strided) -> Plan:
    """The plan from a fine set to the cells that `rule` gives.

    The source keeps the target for each rule and geometry, so a rule should be one function, not a new one each call.
    """
    return Plan(source, _target(source, geometry, rule), geometry)


def transposed_plan(source: Cells, geometry: Geometry, rule: Rule = spread) -> Plan:
    """`plan` from a coarse set. To return to a set that exists, use `Plan.transposed` or the constructor."""
    return Plan(source, _target(source, geometry, rule), geometry, is_transposed=True)
