"""Part of `for_tflite`: takes the matrices that stand for tensor lists out of their variants."""

from __future__ import annotations

import dataclasses
from typing import Any

import tensorflow as tf

from tfops import ir
from tfops.ir import FunctionIr, FunctionRefIr, GraphIr, NodeIr, OutputIr, TensorIr
from tfops.ir.passes.record_edits import rewired, yielding

_MATRIX = (None, None)


def unwrapped(graph: GraphIr) -> GraphIr:
    """Every variant becomes an int32 matrix, in the signatures of the functions too."""
    return _Unwrapper(graph).retyped(graph).prune()


class _Unwrapper:
    def __init__(self, graph: GraphIr) -> None:
        self._graph = graph
        self._done: dict[str, FunctionIr] = {}

    def retyped(self, graph: GraphIr) -> GraphIr:
        new_id = graph.new_ids()
        variants = (x for node in graph.nodes for x in node.outputs if x.dtype == tf.variant)
        tables = {x: TensorIr(new_id(), _MATRIX, tf.int32) for x in variants}
        nodes = []
        for node in graph.nodes:
            record: Any = node.operation
            for value in (getattr(record, field.name) for field in dataclasses.fields(record)):
                for each in value if isinstance(value, tuple) else [value]:
                    if isinstance(each, FunctionRefIr):
                        self._retype_function(each.name)
            inputs, outputs = (
                [tables.get(x, x) for x in side] for side in (node.inputs, node.outputs)
            )
            if isinstance(record, ir.OptionalFromValueOpIr | ir.OptionalGetValueOpIr):
                record = yielding(ir.IdentityOpIr.create(inputs[0], new_id=new_id), outputs)
            elif not tables.keys().isdisjoint(node.inputs + node.outputs):
                record = rewired(record, tables, **_attrs(record, node, outputs))
            else:
                nodes.append(node)
                continue
            nodes.append(NodeIr(node.name, node.device, node.control_inputs, record))
        results = tuple(OutputIr(name, tables.get(x, x)) for name, x in graph.outputs)
        functions = tuple(self._done.get(each.name, each) for each in self._graph.functions)
        return dataclasses.replace(graph, nodes=(*nodes,), outputs=results, functions=functions)

    def _retype_function(self, name: str) -> None:
        if name not in self._done:
            old = self._done[name] = self._graph.function(name)
            new = self.retyped(old.graph).as_function(name)[0].definition()
            for key, value in old.definition().attr.items():
                if key != "_input_shapes":
                    new.attr[key].CopyFrom(value)
            self._done[name] = FunctionIr.of(new, old.gradient)


def _attrs(record: Any, node: NodeIr, outputs: list[TensorIr]) -> dict[str, object]:
    """Those that state the dtypes and the shapes of the outputs."""
    if isinstance(record, ir.PlaceholderOpIr):
        return {"dtype": tf.int32, "shape": _MATRIX}
    found: dict[str, object] = (
        {"Tout": [x.dtype for x in outputs]} if hasattr(record, "Tout") else {}
    )
    if hasattr(record, "output_shapes"):
        pairs = zip(node.outputs, record.output_shapes or [None] * len(outputs), strict=True)
        found["output_shapes"] = [_MATRIX if x.dtype == tf.variant else shape for x, shape in pairs]
    return found
