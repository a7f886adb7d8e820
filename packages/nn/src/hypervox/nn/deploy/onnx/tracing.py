"""A module as an exported program, on the reference back end, whose kernel map is a plain table."""

import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode, is_concrete_int
from torch.overrides import TorchFunctionMode

from hypervox import kernels
from hypervox.kernels import internals

from ...layers.spiking import LeakyIntegrateAndFire
from ..fusing import fuse


class _OurBatchNorm(TorchFunctionMode):
    """Puts our batch norm in the place of torch's, with which the file would have to refuse a scan with no rows."""

    def __torch_function__(
        self, func: Callable[..., object], types: object, args: tuple = (), kwargs: dict[str, Any] | None = None
    ) -> object:
        if func is nn.functional.batch_norm and args[0].dim() == 2:
            func = kernels.batch_norm
        return func(*args, **(kwargs or {}))


def _output_names(result: object) -> list[str]:
    if isinstance(result, dict):
        named = {str(key): value for key, value in result.items()}
    elif isinstance(result, tuple | list):
        named = {f"output_{place}": value for place, value in enumerate(result)}
    else:
        named = {"output": result}
    if not named:
        raise TypeError("the module returns no tensor")
    for name, value in named.items():
        if not isinstance(value, Tensor) or value.layout != torch.strided:
            kind = f"tensor of the layout {value.layout}" if isinstance(value, Tensor) else type(value).__name__
            raise TypeError(f"an ONNX file returns plain tensors, but the module's {name!r} is a {kind}")
    return list(named)


def _python_value(error: GuardOnDataDependentSymNode) -> NotImplementedError:
    """The refusal, which names the functions outside torch that were running, and the line of the last."""
    frames = traceback.extract_tb(error.__traceback__)[1:]
    own = [
        frame
        for frame in frames
        if not Path(frame.filename).is_relative_to(Path(torch.__file__).parent) and frame.filename != __file__
    ]
    line = f", in `{own[-1].line}` ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return NotImplementedError(
        f"ONNX cannot hold {' > '.join(frame.name for frame in own)}: it makes a Python value of something that"
        f" depends on the points, as `if`, `int` and `len` do{line}"
    )


def _require_free_rows(program: ExportedProgram) -> None:
    for node in program.graph.find_nodes(op="placeholder"):
        shape = node.meta["val"].shape
        if node.name in program.graph_signature.user_inputs and shape and is_concrete_int(shape[0]):
            raise NotImplementedError(
                f"the module fixes the rows of {node.name} at {shape[0]}, as `len` does by making a Python value of"
                " them: use `shape[0]`, or give `dynamic_shapes` if that size is meant to be fixed"
            )


def trace(module: nn.Module, inputs: tuple[Tensor, ...], dynamic_shapes: Any) -> tuple[ExportedProgram, list[str]]:
    """The program, and the names of its outputs."""
    for place, tensor in enumerate(inputs):
        if not isinstance(tensor, Tensor):
            raise TypeError(
                f"an ONNX file takes plain tensors, but input {place} is a {type(tensor).__name__}: "
                "wrap the network in a module that builds its sparse tensor inside"
            )
        if dynamic_shapes is None and tensor.dim() and len(tensor) < 2:
            raise ValueError(f"input {place} needs at least 2 rows, or `dynamic_shapes` to say that its size is fixed")
    for name, layer in module.named_modules():
        if isinstance(layer, LeakyIntegrateAndFire):
            raise NotImplementedError(
                f"ONNX cannot hold {name or 'the module'}: the shapes of a spiking layer depend on the data"
            )
    copy = fuse(module).cpu()
    # Copies, since the tracer would take one tensor given twice for one input.
    inputs = tuple(tensor.detach().cpu().clone() for tensor in inputs)
    free_rows = torch.export.ShapesCollection()
    for tensor in inputs:
        free_rows[tensor] = {0: Dim.AUTO} if tensor.dim() else None
    shapes: Any = free_rows if dynamic_shapes is None else dynamic_shapes
    with torch.no_grad():
        names = _output_names(copy(*(tensor.clone() for tensor in inputs)))  # Eager errors are the clearest.
        try:
            with kernels.use_backend("reference"), internals.guard_small_sizes(), _OurBatchNorm():
                program = torch.export.export(copy, inputs, dynamic_shapes=shapes, strict=False)
                if any(isinstance(part, torch.fx.GraphModule) for part in program.graph_module.children()):
                    program = program.run_decompositions({})  # Inlines the blocks under autocast or enable_grad.
        except GuardOnDataDependentSymNode as error:
            raise _python_value(error) from error
    if dynamic_shapes is None:
        _require_free_rows(program)
    return program, names
