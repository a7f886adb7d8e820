"""Rewrites of nodes that would go wrong on a very large or an empty scan, whichever translation made them."""

from collections.abc import Sequence

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass
from onnx_ir.tape import Tape

from .nodes import DOUBLE, Value

_SUMS = {"CumSum", "ReduceL1", "ReduceL2", "ReduceLogSumExp", "ReduceMean", "ReduceSum", "ReduceSumSquare"}


def _integers(tape: Tape, value: int | list[int]) -> Value:
    return tape.op("Constant", [], {"value_int" if isinstance(value, int) else "value_ints": value})


def _free_axes(values: Value) -> int:
    return sum(not isinstance(extent, int) for extent in values.shape)


def _is_long_sum(node: ir.Node) -> bool:
    """Whether it may add narrow floats along an axis of any length."""
    terms: Value = node.inputs[0]
    total = node.outputs[0]
    if terms.dtype is None or terms.dtype == DOUBLE or not terms.dtype.is_floating_point():
        return False
    if node.op_type == "CumSum" or terms.shape is None or total.shape is None:
        return True
    return _free_axes(total) < _free_axes(terms)


def _sum_in_double(tape: Tape, node: ir.Node) -> Sequence[Value]:
    """Runtimes add rows one by one, which in float32 is 1% off after a million. Torch adds them in a cascade."""
    terms: Value = node.inputs[0]
    total = tape.op(node.op_type, [tape.op("Cast", [terms], {"to": DOUBLE}), *node.inputs[1:]], node.attributes)
    return [tape.op("Cast", [total], {"to": terms.dtype})]


def _may_race(node: ir.Node) -> bool:
    return node.attributes.get_string("reduction", "none") != "none" and "has_distinct_indices" not in node.meta


def _scatter_by_element(tape: Tape, node: ir.Node) -> Sequence[Value]:
    """Where indices repeat, onnxruntime's threads race in `ScatterND`, but not in `ScatterElements`."""
    start, indices, terms = node.inputs
    shape = tape.op("Shape", [start])
    numbers = tape.op("Range", [_integers(tape, 0), tape.op("Size", [start]), _integers(tape, 1)])
    places = tape.op("GatherND", [tape.op("Reshape", [numbers, shape], {"allowzero": 1}), indices])
    flattened = [tape.op("Reshape", [values, _integers(tape, [-1])]) for values in (start, places, terms)]
    return [tape.op("Reshape", [tape.op("ScatterElements", flattened, node.attributes), shape], {"allowzero": 1})]


def _top_of_at_least_one(tape: Tape, node: ir.Node) -> Sequence[Value]:
    """The specification wants a positive count. So an empty axis gets one value, which is dropped afterwards."""
    values, count = node.inputs
    zero = _integers(tape, [0])
    one = _integers(tape, [1])
    axis = _integers(tape, [node.attributes.get_int("axis", -1)])
    extent = tape.op("Gather", [tape.op("Shape", [values]), axis])
    missing = tape.op("Sub", [tape.op("Max", [extent, one]), extent])
    padded = tape.op("Pad", [values, tape.op("Concat", [zero, missing], {"axis": 0}), None, axis])
    found = tape.op_multi_out("TopK", [padded, tape.op("Max", [count, one])], node.attributes, num_outputs=2)
    return [tape.op("Slice", [result, zero, count, axis]) for result in found]


def repair(model: ir.Model) -> None:
    """Edit a model whose functions have been inlined."""
    ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)
    for node in list(model.graph.all_nodes()):
        tape = Tape()
        if node.op_type == "TopK":
            results = _top_of_at_least_one(tape, node)
        elif node.op_type in _SUMS and _is_long_sum(node):
            results = _sum_in_double(tape, node)
        elif node.op_type == "ScatterND" and _may_race(node):
            results = _scatter_by_element(tape, node)
        else:
            continue
        graph: Value = node.graph
        ir.convenience.replace_nodes_and_values(graph, node, [node], tape.nodes, node.outputs, results)
