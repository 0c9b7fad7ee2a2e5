"""Adds a graph of the IR to the graph being built, or runs it eagerly."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfops.errors import ArgumentValueError, Error
from tfops.graphs import importing, tensor_names
from tfops.ir.convert.export import to_graph_def
from tfops.ir.nodes import GraphData
from tfops.ir.tensors import TensorIr
from tfops.runtime.calls import sources
from tfops.runtime.registry import describe
from tfops.runtime.tf import variables
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait


def build(graph: GraphData, inputs: Mapping[str, Any], name: str) -> dict[str, tf.Tensor]:
    given = {tensor_names.node_of(key): value for key, value in inputs.items()}
    placeholders = {tensor_names.node_of(key): tensor for key, tensor in graph.inputs.items()}
    required = {
        key for key in placeholders if not describe(graph.node(key).op_type).has(Trait.HAS_DEFAULT)
    }
    if wrong := sorted((given.keys() - placeholders.keys()) | (required - given.keys())):
        problem = "is no input" if wrong[0] in given else "needs a value"
        raise ArgumentValueError(f"{wrong[0]!r} {problem}; the inputs are {list(graph.inputs)}")
    graph_def = to_graph_def(graph, False)
    for node in graph_def.node:
        if node.name in given:
            control_inputs = [source for source in node.input if source[0] == "^"]
            node.CopyFrom(
                NodeDef(
                    name=node.name, op="Identity", input=[f"{node.name}/given", *control_inputs]
                )
            )
            node.attr["T"].type = placeholders[node.name].dtype.as_datatype_enum

    def feeds() -> dict[str, tf.Tensor]:
        return {
            f"{key}/given": _operand(key, value, placeholders[key]) for key, value in given.items()
        }

    wanted = [output.name for output in graph.outputs]
    return dict(zip(wanted, importing.apply(graph_def, feeds, wanted, name), strict=True))


def _operand(name: str, value: object, placeholder: TensorIr) -> tf.Tensor:
    if isinstance(value, tf.Variable) and placeholder.dtype == tf.resource:
        variables.note_access(value)
        value = value.handle
    try:
        tensor = tf.identity(sources.to_tensor(value, placeholder.dtype))  # which captures it
    except Error as error:
        raise error.within(f"input {name!r}") from None
    if not tensor.shape.is_compatible_with(placeholder.symbolic.static_shape):
        raise ArgumentValueError(
            f"input {name!r}: must be {placeholder.symbolic}, got {tensor.shape}"
        )
    return tensor
