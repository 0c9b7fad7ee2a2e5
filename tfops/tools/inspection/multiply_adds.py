"""Counts the multiply-adds of a graph's products and convolutions, from its symbolic shapes."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from tfops.errors import Error
from tfops.execution.options import Shapes
from tfops.graphs import editing, graph_defs
from tfops.graphs.frames import Frames
from tfops.graphs.graph_defs import Node, Nodes
from tfops.graphs.library import Body, Library, called_functions
from tfops.graphs.tagged import Tag, lowered_parts
from tfops.ir import GraphIr, passes
from tfops.ir.convert import round_trip
from tfops.runtime.registry import describe
from tfops.schema import text
from tfops.schema.protos import AttrValue, GraphDef
from tfops.schema.traits import Trait
from tfops.shapes.expr import Size, SymExpr, ceil_div, maximum, minimum, product, simplest, total
from tfops.shapes.graph import walked
from tfops.shapes.tensor import SymTensor
from tfops.shapes.walker import Walker

Shape: TypeAlias = Sequence[Size]
Attrs: TypeAlias = Callable[[str], Any]


def _matrices(inputs: Sequence[Shape], result: Shape, attr: Attrs) -> Size:
    left = inputs[0][-2 if attr("transpose_a") or attr("adj_x") else -1]
    right = inputs[1][-1 if attr("transpose_b") or attr("adj_y") else -2]
    return product(result) * simplest(left, right)


def _einsum(inputs: Sequence[Shape], result: Shape, attr: Attrs) -> Size:
    """Each element of the result is a sum over the labels that it lacks."""
    operands, _, kept = attr("equation").partition("->")
    sizes: dict[str, Size] = {}
    for labels, shape in zip(operands.split(","), inputs, strict=True):
        first, _, last = labels.partition("...")
        sizes |= zip(first, shape, strict=False)
        sizes |= zip(last[::-1], shape[::-1], strict=False)
    summed = (size for label, size in sizes.items() if label not in kept)
    return product([*result, *summed]) if len(inputs) > 1 else 0


def _convolution(kernel: int, spared: int = 1, of: int | None = None) -> Callable[..., Size]:
    """Each element of the result, or of the input `of`, meets all but the kernel's last axes."""
    return lambda inputs, result, attr: product(
        [*(result if of is None else inputs[of]), *inputs[kernel][:-spared]]
    )


def _filter_gradient(spared: int) -> Callable[..., Size]:
    return lambda inputs, result, attr: product([*inputs[2], *result[:-spared]])


def _recurrent(*weights: int, x: int = 0) -> Callable[..., Size]:
    """Each row of each step meets each weight."""
    return lambda inputs, result, attr: (
        product(inputs[x][:-1]) * total(product(inputs[w]) for w in weights)
    )


_FORMULAS: dict[str, Callable[..., Size]] = {
    op_type: formula
    for op_types, formula in [
        ("BatchMatMul BatchMatMulV2 BatchMatMulV3 MatMul", _matrices),
        ("QuantizedMatMul SparseMatMul _FusedMatMul", _matrices),
        ("Einsum XlaEinsum", _einsum),
        ("Conv Conv2D Conv3D QuantizedConv2D _FusedConv2D", _convolution(1)),
        ("FusedPadConv2D", _convolution(2)),
        ("FusedResizeAndPadConv2D", _convolution(3)),
        ("DepthwiseConv2dNative _FusedDepthwiseConv2dNative", _convolution(1, 2)),
        ("Conv2DBackpropInput Conv3DBackpropInputV2", _convolution(1, of=2)),
        ("DepthwiseConv2dNativeBackpropInput", _convolution(1, 2, of=2)),
        ("Conv2DBackpropFilter Conv3DBackpropFilterV2", _filter_gradient(1)),
        ("DepthwiseConv2dNativeBackpropFilter", _filter_gradient(2)),
        ("BlockLSTM BlockLSTMV2", _recurrent(4, x=1)),
        ("LSTMBlockCell", _recurrent(3)),
        ("GRUBlockCell", _recurrent(2, 3)),
        ("DeformConv2d", lambda inputs, result, attr: product([*result, *inputs[2][1:]])),
    ]
    for op_type in op_types.split()
}


class _UnknownError(Exception):
    """A product has no formula, or an operand of unknown rank."""


def count(graph_def: GraphDef, given: Shapes) -> Size | None:
    """Returns None where that cannot be worked out."""
    try:
        if any(describe(node.op).has(Trait.OLD_CONTROL_FLOW) for node in graph_def.node):
            with warnings.catch_warnings(action="ignore"):
                upgraded = passes.upgrade_control_flow(GraphIr.from_graph(graph_def))
            graph_def = round_trip.with_recorded_shapes(upgraded)
        nodes, library = graph_defs.read_nodes(graph_def.node), Library.of(graph_def.library)
        found, walker = walked(graph_def, nodes, library, given, strict=False)
        return _of_nodes(walker, nodes, found)
    except (Error, _UnknownError, IndexError, RecursionError):
        return None


def _of_nodes(walker: Walker, nodes: Nodes, found: Mapping[str, list[SymTensor]]) -> Size:
    tags = {
        n: tag for n, node in nodes.items() if (tag := Tag.of(node)) and tag.op_type in _FORMULAS
    }
    parts, loops, counts = lowered_parts(nodes, tags), Frames.of(nodes).loops, []
    for name, node in nodes.items():
        op_type, edges = (
            (tags[name].op_type, tags[name].inputs)
            if name in tags
            else (node.proto.op, node.inputs)
        )
        op, inputs = describe(op_type), [found[source][index] for source, index in edges]
        if name in parts:
            continue
        if op_type in _FORMULAS:
            own = _by_formula(walker.library, node, op_type, inputs, found[name][0])
        elif op.has(Trait.LOOP):
            own = _of_loop(walker, name, node, inputs, found[name])
        elif op.has(Trait.BRANCH):
            own = maximum(
                *(_of_call(walker, f, inputs[1:]) for f in _functions(walker.library, node))
            )
        elif op.has(Trait.CALL) or op_type in walker.library.functions:
            own = total(_of_call(walker, f, inputs) for f in _functions(walker.library, node))
        elif op.has(Trait.PRODUCT, Trait.CUDNN_RECURRENCE):
            raise _UnknownError
        else:
            continue
        turns = (SymExpr(f"{text.to_text(loop)}/iterations") for loop in loops(name))
        counts.append(product([own, *turns]))
    return total(counts)


def _by_formula(
    library: Library, node: Node, op_type: str, inputs: Sequence[SymTensor], result: SymTensor
) -> Size:
    signature = library.signature(node.proto.op)
    if signature is None or result.shape is None or any(x.shape is None for x in inputs[:2]):
        raise _UnknownError
    read = signature.attr_reader(node.proto.attr)
    shapes = [x.shape or () for x in inputs]
    return _FORMULAS[op_type](
        shapes, result.shape, lambda key: key in signature.attrs and read(key)
    )


def _functions(library: Library, node: Node) -> list[str]:
    return [name for name in called_functions([node.proto]) if name in library.functions]


def _walk(
    walker: Walker, name: str, inputs: Sequence[SymTensor]
) -> tuple[Body, dict[str, list[SymTensor]]]:
    body = walker.library.body(name)
    given = {(argument, 0): x for argument, x in zip(body.arguments, inputs, strict=False)}
    return body, walker.walk(body.nodes, given, strict=False)


def _of_call(walker: Walker, name: str, inputs: Sequence[SymTensor]) -> Size:
    body, found = _walk(walker, name, inputs)
    return _of_nodes(walker, body.nodes, found)


def _of_loop(
    walker: Walker, name: str, node: Node, starts: Sequence[SymTensor], settled: Sequence[SymTensor]
) -> Size:
    """`settled` are the loop's outputs, whose shapes hold in every iteration."""
    attrs = node.proto.attr
    each = _of_call(walker, attrs["body"].func.name, settled)
    turns = _iterations(walker, attrs, starts, settled) if each != 0 and "cond" in attrs else None
    return each * (SymExpr(f"{name}/iterations") if turns is None else turns)


def _iterations(
    walker: Walker,
    attrs: Mapping[str, AttrValue],
    starts: Sequence[SymTensor],
    settled: Sequence[SymTensor],
) -> Size | None:
    """Solves a condition that holds counters below limits which do not change."""
    scalars = {i: x.values[0] for i, x in enumerate(starts) if x.shape == () and x.values}
    firsts = {slot: first for slot, first in scalars.items() if first is not None}
    symbols = {slot: SymExpr(f"?counter{slot}") for slot in firsts}
    state = [SymTensor((), (symbols[i],)) if i in symbols else x for i, x in enumerate(settled)]
    body, found = _walk(walker, attrs["body"].func.name, state)
    turn = SymExpr("?turn")
    for slot, symbol in symbols.items():
        source, index = body.results[slot]
        [later] = found[source][index].values or [None]
        step = None if later is None else later - symbol
        state[slot] = (
            SymTensor((), (firsts[slot] + step * turn,)) if isinstance(step, int) else settled[slot]
        )
    cond, found = _walk(walker, attrs["cond"].func.name, state)
    pending, limits = list(cond.results), []
    while pending:
        test = cond.nodes[editing.origin(cond.nodes, pending.pop())[0]]
        if test.proto.op == "LogicalAnd":
            pending += test.inputs
            continue
        values = [x for source, index in test.inputs for x in found[source][index].values or [None]]
        if test.proto.op != "Less" or len(values) != 2 or values[0] is None or values[1] is None:
            return None
        gap = values[1] - values[0]
        first, second = (
            gap.substitute({"?turn": n}) if isinstance(gap, SymExpr) else gap for n in (0, 1)
        )
        if not isinstance(step := first - second, int) or step < 1:
            return None
        limits.append(maximum(ceil_div(first, step), 0))
    return minimum(*limits)
