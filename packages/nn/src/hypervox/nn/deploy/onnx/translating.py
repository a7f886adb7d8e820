"""An exported program as an ONNX model, by torch's exporter with a translation for each of our operators."""

from collections.abc import Callable, Mapping
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch.export import ExportedProgram

from hypervox.kernels import internals

from . import aten, attention, checks, convolution, curves, gather, search, sets
from .nodes import OPSET
from .repairs import repair

_OURS = torch.ops.hypervox
_TORCHS = torch.ops.aten
TRANSLATIONS: dict[Any, Callable[..., object]] = {
    _OURS.attention.default: attention.attention,
    _OURS.convolution.default: convolution.convolution,
    _OURS.curve_order.default: curves.curve_order,
    _OURS.gather_max.default: gather.gather_max,
    _OURS.gather_sum.default: gather.gather_sum,
    _OURS.generate.default: sets.generate,
    _OURS.kernel_map.default: search.kernel_map,
    _OURS.neighbour_table.default: search.neighbour_table,
    _OURS.scatter_sum.default: gather.scatter_sum,
    _OURS.segments.default: gather.segments,
    _OURS.sort_order.default: sets.sort_order,
    _OURS.stride.default: sets.stride,
    _OURS.unique.default: sets.unique,
    internals.UNIQUE_OPERATOR: aten.unique,
    _TORCHS.any.default: aten.any_true,
    _TORCHS.any.dim: aten.any_true,
    _TORCHS.any.dims: aten.any_true,
    _TORCHS.repeat_interleave.self_int: aten.repeat_interleave,
    _TORCHS.scatter_reduce.two: aten.scatter_reduce,
    _TORCHS.unique_dim.default: aten.unique_dim,
    **checks.TRANSLATIONS,
}


def _refuse_untranslated(program: ExportedProgram) -> None:
    for node in program.graph.nodes:
        if getattr(node.target, "namespace", None) == "hypervox" and node.target not in TRANSLATIONS:
            layer, kind = list(node.meta.get("nn_module_stack", {"": ("", "")}).values())[-1]
            place = f", which the layer {layer} ({kind.rpartition('.')[2]}) uses," if layer else ""
            raise NotImplementedError(f"the operator {node.target.name()}{place} has no translation to ONNX")


def _root_cause(error: BaseException) -> BaseException:
    return error if error.__cause__ is None else _root_cause(error.__cause__)


def _tidy(model: ir.Model) -> None:
    """In place of the exporter's optimiser, which takes minutes over a U-Net and leaves a runtime as much to do."""
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(model)
    for node in model.graph:  # onnxruntime warns of each CastLike of a constant.
        if node.op_type == "CastLike" and (like := node.inputs[1]) is not None and like.dtype is not None:
            node.op_type, node.attributes["to"] = "Cast", ir.AttrInt64("to", like.dtype)
            node.resize_inputs(1)
    passes.RemoveUnusedNodesPass()(model)
    passes.DeduplicateInitializersPass()(model)
    passes.RemoveUnusedOpsetsPass()(model)
    passes.ClearMetadataAndDocStringPass()(model)  # It holds stack traces, with the exporter's paths.
    passes.NameFixPass()(model)
    checks.name_checks(model.graph)


def translate(program: ExportedProgram, output_names: list[str], metadata: Mapping[str, str]) -> bytes:
    """The contents of the file. This edits the program."""
    _refuse_untranslated(program)
    checks.keep_checks(program)
    try:
        exported = torch.onnx.export(
            program,
            (),
            output_names=output_names,
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table=TRANSLATIONS,
            optimize=False,
            verbose=False,
        )
    except torch.onnx.OnnxExporterError as error:
        raise NotImplementedError(f"torch cannot translate the module to ONNX: {_root_cause(error)}") from error
    model = exported.model  # type: ignore[union-attr]
    passes.InlinePass()(model)
    passes.NameFixPass()(model)  # A weight may have the name of an output.
    repair(model)
    _tidy(model)
    for node in ir.traversal.RecursiveGraphIterator(model.graph):
        if node.domain:
            raise NotImplementedError(f"{node.domain}::{node.op_type} is not a standard operator of ONNX")
    model.metadata_props.update(metadata)
    return ir.to_proto(model).SerializeToString()
