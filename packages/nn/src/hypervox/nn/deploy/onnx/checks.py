"""Everything that a trace assumed about its input, kept as nodes that fail. Torch's exporter would drop it all.

A program holds its assumptions in three forms: assertions on values, assertions on sizes that depend on the data, and
guards on the sizes of its inputs. Each becomes a boolean tensor on which every output depends. The sizes in these
conditions are read as tensors too: the exporter traces the program again, and would fold a comparison of symbols that
it already takes to be true.
"""

import operator
from collections.abc import Callable, Iterator
from typing import Any

import onnx_ir as ir
import sympy
import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.graph_signature import OutputKind
from torch.fx import Graph, Node
from torch.fx.experimental.symbolic_shapes import ShapeGuard

from hypervox.kernels import internals

from .nodes import BOOL, Value, checked, length, op

aten = torch.ops.aten


@torch.library.custom_op("hypervox_onnx::require", mutates_args=())
def _require(values: Tensor, condition: Tensor, message: str) -> Tensor:
    internals.assert_async(condition, message)
    return values.clone()


@torch.library.custom_op("hypervox_onnx::size", mutates_args=())
def _size(values: Tensor, axis: int) -> Tensor:
    return torch.tensor(values.shape[axis])


_require.register_fake(lambda values, condition, message: torch.empty_like(values))
_size.register_fake(lambda values, axis: values.new_empty((), dtype=torch.int64))


def _translate_require(values: Value, condition: Value, message: str) -> Value:
    return checked(values, op.Cast(condition, to=BOOL), message)


def _translate_size(values: Value, axis: int) -> Value:
    return op.Squeeze(length(values, axis))


_REQUIRE = torch.ops.hypervox_onnx.require.default
_SIZE = torch.ops.hypervox_onnx.size.default
TRANSLATIONS: dict[Any, Callable[..., object]] = {_REQUIRE: _translate_require, _SIZE: _translate_size}

# Python's own operators take tensors as they take sizes. These functions do not.
_ON_TENSORS: dict[object, Any] = {
    torch.sym_max: torch.maximum,
    torch.sym_min: torch.minimum,
    torch.sym_not: torch.logical_not,
}


def _as_tensor(graph: Graph, term: Any) -> Node:
    """Nodes that compute a function of sizes as a tensor."""
    if not isinstance(term, Node):
        return graph.call_function(aten.scalar_tensor.default, (term,), {"dtype": torch.tensor(term).dtype})
    if term.target is aten.sym_size.int:
        return graph.call_function(_SIZE, term.args)
    if any(isinstance(operand.meta.get("val"), Tensor) for operand in term.all_input_nodes):  # It is an `item()`.
        return graph.call_function(aten.reshape.default, (term.args[0], []))
    if term.target not in _ON_TENSORS and term.target not in vars(operator).values():
        raise NotImplementedError(f"the trace assumed something of {term} that an ONNX file cannot check")
    operands = tuple(_as_tensor(graph, operand) for operand in term.args)
    return graph.call_function(_ON_TENSORS.get(term.target, term.target), operands)


def _is_about_layout(guard: ShapeGuard) -> bool:
    """Whether torch's C++ only asked if an axis is 1 long, as it does to choose the strides of a result."""
    return isinstance(guard.expr, sympy.Ne) and guard.expr.rhs == 1 and "in __torch_function__" in str(guard.sloc)


def _on_inputs(program: ExportedProgram) -> Iterator[tuple[Node, str]]:
    """The conditions on the sizes of the inputs, each with its message."""
    graph = program.graph
    sizes = {}  # For each free axis, under a name such as `cells.shape[0]`: the node that reads it,
    traced = {}  # and what the trace took it to be.
    for node in graph.find_nodes(op="placeholder"):
        for axis, size in enumerate(node.meta["val"].shape):
            if isinstance(size, torch.SymInt):
                name = sympy.Symbol(f"{node.name}.shape[{axis}]", integer=True)
                sizes[name] = graph.call_function(aten.sym_size.int, (node, axis))
                traced[name] = size.node.expr
                shapes = size.node.shape_env
    if not traced:
        return
    names = {symbol: name for name, symbol in reversed(traced.items()) if symbol.is_Symbol}
    guards = [sympy.Eq(name, size) for name, size in traced.items()]  # Runtimes do not compare axes that share a name.
    guards += [shapes.replace(guard.expr) for guard in shapes.guards if not _is_about_layout(guard)]
    for symbol, name in names.items():
        bounds = program.range_constraints[symbol]
        guards += [name >= bounds.lower] if bounds.lower > 0 else []
        guards += [name <= bounds.upper] if bounds.upper.is_Integer else []
    for guard in dict.fromkeys(guard.xreplace(names) for guard in guards):
        message = f"the trace assumed {guard}"
        if not guard.free_symbols <= sizes.keys():
            raise NotImplementedError(f"{message}, which an ONNX file cannot check")
        if guard.is_Equality and all(side.is_Symbol and side.name.endswith("[0]") for side in guard.args):
            message += ": these inputs must have the same number of rows"
        if guard is not sympy.true:
            yield _as_tensor(graph, internals.expression_as_node(guard, sizes)), message


def _is_trivial(condition: bool | Node) -> bool:
    """Whether it is a constant, or says only that a size is not negative, as torch asserts of every new one."""
    if not isinstance(condition, Node):
        return condition
    size, bound = condition.args if condition.target is operator.ge else (None, None)
    return bool(bound == 0) and isinstance(size, Node) and size.target is aten.sym_size.int


def _on_data(graph: Graph) -> Iterator[tuple[Node, str]]:
    """The conditions of the program's assertions, each with its message."""
    for node in list(graph.nodes):
        if node.target is internals.ASSERT_SCALAR_OPERATOR and not _is_trivial(node.args[0]):
            yield _as_tensor(graph, node.args[0]), f"a size is not as the trace assumed: {node.args[1]}"
        elif getattr(node.target, "overloadpacket", None) is internals.ASSERT_ASYNC_OPERATOR.overloadpacket:
            yield node.args[0], node.args[1] if len(node.args) > 1 else "an assertion failed"


def keep_checks(program: ExportedProgram) -> None:
    """Make every output depend on every check, since a runtime may skip what no wanted output needs."""
    for branch in list(program.graph_module.modules())[1:]:
        if isinstance(branch, torch.fx.GraphModule) and (check := next(_on_data(branch.graph), None)):
            raise NotImplementedError(f"ONNX cannot hold a check inside torch.cond or a loop: {check[1]}")
    graph = program.graph
    for node in graph.find_nodes(op="call_function", target=operator.le):
        if isinstance(node.args[1], int):  # Torch bounds the count of `nonzero` by a product, which may exceed int64.
            node.update_arg(1, min(node.args[1], 2**63 - 1))
    (end,) = graph.find_nodes(op="output")
    results = list(end.args[0])
    with graph.inserting_before(end):
        checks = [*_on_inputs(program), *_on_data(graph)]
        for place, spec in enumerate(program.graph_signature.output_specs):
            for condition, message in checks if spec.kind == OutputKind.USER_OUTPUT else ():
                result = graph.call_function(_REQUIRE, (results[place], condition, message))
                result.meta.update(results[place].meta)
                results[place] = result
                spec.arg.name = result.name
    end.args = (tuple(results),)
    program.graph_module.recompile()


def name_checks(graph: ir.Graph) -> None:
    """A runtime's error names the node that failed, so that is where the message goes."""
    for place, node in enumerate(node for node in graph if "check" in node.meta):
        node.name = f"check {place}: {node.meta['check']}"
