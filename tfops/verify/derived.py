"""Holds what tfops derives from a graph to the graph itself: symbolic shapes, and the IR."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import tensorflow as tf

from tfops.graphs import tensor_names
from tfops.graphs.graph_defs import GraphSource
from tfops.ir.graph import GraphIr
from tfops.ir.records import OpaqueOpIr
from tfops.runtime.registry import describe
from tfops.schema import kinds
from tfops.schema.protos import GraphDef, NodeDef
from tfops.shapes.graph import infer
from tfops.types import Array
from tfops.verify.compare import MismatchError


def check_shapes(
    graph: GraphSource,
    inputs: Mapping[str, Sequence[int]],
    tensors: Mapping[str, tf.Tensor],
    results: Mapping[str, Array],
) -> None:
    """`inputs` are the real shapes of the placeholders; `results` the values of `tensors`."""
    sizes = {f"{name}[{i}]": n for name, shape in inputs.items() for i, n in enumerate(shape)}
    shapes = infer(graph)
    for condition in shapes.conditions:
        if condition.holds(sizes) is False:
            raise MismatchError(f"infer says that {condition}, yet the graph runs with {sizes}")
    for label, tensor in tensors.items():
        inferred, real = shapes[tensor], np.shape(results[label])
        if not tf.TensorShape(inferred.evaluate(sizes)).is_compatible_with(real):
            raise MismatchError(f"infer gives {label} the shape {inferred}, but it is {list(real)}")


def check_round_trip(op: tf.Operation, op_type: str) -> None:
    """`op_type` is the logical op, of which `op` may be the result node."""
    captured = GraphIr.from_graph(op.graph, [op])
    loaded = GraphIr.from_json(captured.to_json())
    if loaded != captured:
        raise MismatchError("the IR is another after its JSON is read back")
    record = loaded.node(op.name).operation
    if isinstance(record, OpaqueOpIr) or loaded.node(op.name).op_type != op_type:
        raise MismatchError(f"the IR holds the node as {type(record).__name__}")
    before, after = op.node_def, _node(loaded.to_graph_def(), op.name)
    if op.type != op_type:  # it has been lowered again, and the inner nodes' names are free
        if after.op != before.op:
            raise MismatchError(f"the IR gives back a {after.op} for the {before.op}")
    elif _facts(after) != _facts(before):
        raise MismatchError(f"the IR gives back {_facts(after)} for {_facts(before)}")


def _node(graph_def: GraphDef, name: str) -> NodeDef:
    return next(node for node in graph_def.node if node.name == name)


def _facts(node: NodeDef) -> list[object]:
    """The same for two nodes that mean the same, however their protos write it."""
    signature = describe(node.op).installed
    assert signature is not None
    read = signature.attr_reader(node.attr)
    attrs = {
        name: read(name).tolist() if attr.kind is kinds.TENSOR else read(name)
        for name, attr in signature.attrs.items()
    }
    inputs = [tensor_names.short(name) for name in node.input if name[0] != "^"]
    waits = sorted(name for name in node.input if name[0] == "^")
    return [node.op, inputs, waits, repr(attrs)]
