"""Turns TensorFlow 1's reference variables into resources, which functions can capture."""

from __future__ import annotations

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing
from tfops.graphs.graph_defs import Nodes, new_node
from tfops.graphs.library import Library
from tfops.runtime.registry import describe
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait

_WRITES = {name: f"{name}VariableOp" for name in ("Assign", "AssignAdd", "AssignSub")}


def as_resources(nodes: Nodes, library: Library) -> Nodes:
    """A node reads a reference as it starts, so each gets its own read, after all it needs."""
    result: Nodes = {}
    dtypes: dict[str, int] = {}
    for name, node in nodes.items():
        op, inputs = describe(node.proto.op), list(node.inputs)
        if op.has(Trait.VARIABLE) and library.output_dtypes(node.proto) != [tf.resource]:
            proto = NodeDef(op="VarHandleOp", attr=node.proto.attr)
            proto.attr.pop("_output_shapes", None)
            result[name], dtypes[name] = node._replace(proto=proto), proto.attr["dtype"].type
            continue
        is_write = node.proto.op in _WRITES and inputs[0][0] in dtypes
        for slot, (source, _) in enumerate(node.inputs):
            if source not in dtypes or (is_write and not slot):
                continue
            if op.installed and op.installed.inputs.has_ref and not is_write:
                raise GraphError(f"{name!r} ({node.proto.op}) needs the reference {source!r}")
            read = editing.free_name(f"{name}/read_{slot}", nodes)
            earlier = [need for need in node.needs if need not in dtypes]
            result[read] = new_node(
                "ReadVariableOp", [(source, 0)], earlier, dtype={"type": dtypes[source]}
            )
            inputs[slot] = read, 0
        result[name] = node._replace(inputs=inputs)
        if is_write:
            write, dtype = editing.free_name(f"{name}/write", nodes), {"type": dtypes[inputs[0][0]]}
            del result[name]
            result[write] = new_node(_WRITES[node.proto.op], inputs, node.controls, dtype=dtype)
            result[name] = new_node("ReadVariableOp", inputs[:1], [write], dtype=dtype)
    return result
