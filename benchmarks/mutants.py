"""Plants one small fault in a model, of a kind that a converter or a rewrite might make."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf

import tfops
from tfops.graphs import graph_defs, kernels
from tfops.graphs.library import Library
from tfops.ir import GraphIr
from tfops.schema.protos import GraphDef, NodeDef
from tfops.types import Array

# Each op may become the next in its row.
_NEIGHBOURS = [
    "Relu Relu6 Relu",
    "Sigmoid Tanh Softsign",
    "Add Sub AddV2 Sub",
    "Mul RealDiv Mul",
    "Maximum Minimum Maximum",
    "Greater GreaterEqual Greater",
    "Less LessEqual Less",
    "Equal NotEqual Equal",
    "LogicalAnd LogicalOr LogicalAnd",
    "Mean Sum Max Min",
    "MaxPool AvgPool MaxPool",
    "Floor Ceil Round Floor",
    "Rsqrt Sqrt Rsqrt",
    "Exp Expm1",
    "Erf Tanh",
    "Erfc Sigmoid",
    "Softmax LogSoftmax",
    "Square Abs",
]
_NEXT = {a: b for row in _NEIGHBOURS for a, b in zip(row.split(), row.split()[1:], strict=False)}
_ORDERED = ("Sub", "RealDiv", "Greater", "GreaterEqual", "Less", "LessEqual", "Pow", "ConcatV2")
_SELECTS = ("Select", "SelectV2")
_UNARY = (
    "Abs", "BiasAdd", "Ceil", "Exp", "Floor", "Neg", "Relu", "Relu6", "Rsqrt", "Sigmoid", "Softmax",
    "Sqrt", "Square", "Tanh", "Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum",
)  # fmt: skip
_FLAGS = ("align_corners", "half_pixel_centers", "transpose_b", "adj_y", "magnitude_squared")


class Mutant(NamedTuple):
    kind: str
    where: str
    model: tfops.Model


def swap_op(node: NodeDef) -> str | None:
    if node.op not in _NEXT:
        return None
    node.op = _NEXT[node.op]
    node.attr.pop("explicit_paddings", None)
    return f"becomes {node.op}"


def move_constant(node: NodeDef) -> str | None:
    """A float scalar grows by a tenth, or from 0 to 0.1. An integer scalar grows by 1."""
    value = _value(node)
    if value is None or value.size != 1 or value.dtype.kind not in "fi":
        return None
    moved = value + 1 if value.dtype.kind == "i" else np.where(value, value * 1.1, 0.1)
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(moved.astype(value.dtype)))
    return f"goes from {value.item():g} to {moved.item():g}"


def move_attr(node: NodeDef) -> str | None:
    for key, value in sorted(node.attr.items()):
        if key in _FLAGS:
            value.b = not value.b
        elif key == "padding" and value.s in (b"SAME", b"VALID"):
            value.s = b"VALID" if value.s == b"SAME" else b"SAME"
        elif value.WhichOneof("value") == "f":
            value.f *= 1.1
        else:
            continue
        return f"has another {key}"
    return None


def drop_node(node: NodeDef) -> str | None:
    """It becomes an Identity of its first input."""
    if node.op not in _UNARY:
        return None
    node.op = "Identity"
    node.input[1:] = [name for name in node.input[1:] if name.startswith("^")]
    for key in set(node.attr) - {"T"}:
        del node.attr[key]
    return "is dropped"


def swap_operands(node: NodeDef) -> str | None:
    if node.op not in (*_ORDERED, *_SELECTS):
        return None
    at = int(node.op in _SELECTS)
    node.input[at], node.input[at + 1] = node.input[at + 1], node.input[at]
    return "has its operands swapped"


def zero_weight(node: NodeDef) -> str | None:
    """The whole array if it is a vector; otherwise what one output channel is made with."""
    value = _value(node)
    if value is None or value.size < 2 or value.dtype.kind != "f":
        return None
    part = value[..., 0] if value.ndim > 1 else value
    if not part.any():
        return None
    part[...] = 0
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(value))
    return "is zeroed" + " in its first channel" * (value.ndim > 1)


KINDS: list[Callable[[NodeDef], str | None]] = [
    swap_op, move_constant, move_attr, drop_node, swap_operands, zero_weight,
]  # fmt: skip


def mutants(model: tfops.Model, seed: int) -> Iterator[Mutant]:
    """Yields one of each kind in turn, at random nodes. Those that no longer load are left out."""
    original, random = model.graph.to_graph_def(), np.random.default_rng(seed)
    count = sum(1 for _ in kernels.all_nodes(original))
    places = {kind: iter(random.permutation(count)) for kind in KINDS}
    while places:
        for kind in list(places):
            if found := _next_mutant(model, original, kind, places[kind]):
                yield found
            else:
                del places[kind]


def _next_mutant(
    model: tfops.Model,
    original: GraphDef,
    kind: Callable[[NodeDef], str | None],
    places: Iterator[int],
) -> Mutant | None:
    nodes = list(kernels.all_nodes(original))
    for index in places:
        name, node = nodes[index]
        if not (change := kind(changed := NodeDef.FromString(node.SerializeToString()))):
            continue
        graph_def = GraphDef.FromString(original.SerializeToString())
        list(kernels.all_nodes(graph_def))[index][1].CopyFrom(changed)
        _rename_outputs(graph_def, node, changed)
        try:
            graph_defs.imported(graph_def)
            graph = GraphIr.from_graph(graph_def, [*dict(model.graph.outputs), *model.graph.inputs])
            mutant = model.transform(lambda _, graph=graph: graph)  # type: ignore[misc]
        except tfops.Error:
            continue
        return Mutant(kind.__name__.replace("_", " "), f"{name} ({node.op}) {change}", mutant)
    return None


def _rename_outputs(graph_def: GraphDef, old: NodeDef, new: NodeDef) -> None:
    """In a function, a node's output is known by its name in the op's definition."""
    signatures = (Library().signature(node.op) for node in (old, new))
    before, after = (f"{old.name}:{each.outputs[0].name}:0" for each in signatures if each)
    for function in graph_def.library.function:
        if new in function.node_def:
            for node in function.node_def:
                node.input[:] = [after if name == before else name for name in node.input]
            function.ret.update(
                {key: after for key, name in function.ret.items() if name == before}
            )


def _value(node: NodeDef) -> Array | None:
    return tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None
