"""Gives a session the weights to which its GraphDef only refers.

TensorFlow keeps about ten copies of a constant while it prepares a graph, and one of a variable.
"""

from __future__ import annotations

import tensorflow as tf

from tfops.execution.runner import Loaded
from tfops.graphs import editing, graph_defs, tensor_names
from tfops.graphs.frames import Frames
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir import constants
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait

_MOST_CONSTANT_BYTES = 2**20  # the smallest weights stay constants, up to this size in all


def as_constants(model: Loaded) -> Loaded:
    (graph_def := GraphDef()).CopyFrom(model.graph_def)
    return model._replace(graph_def=constants.put_weights_back(graph_def))


def as_variables(model: Loaded) -> Loaded:
    """Each large constant becomes the read of a variable, which the session's startup assigns."""
    (graph_def := GraphDef()).CopyFrom(model.graph_def)
    found = [(node, value) for node in graph_def.node if (value := constants.referred(node))]
    if not found:
        return model._replace(graph_def=graph_def)
    loops = Frames.of(graph_defs.read_nodes(graph_def.node)).loops
    scope, room = _free_scope(graph_def), _MOST_CONSTANT_BYTES
    added: Nodes = {}
    feeds, assignments = {}, []
    for index, (node, value) in enumerate(sorted(found, key=lambda pair: len(pair[1].data))):
        if (room := room - len(value.data)) > 0 or loops(node.name) or value.dtype.is_quantized:
            value.write(node.attr["value"].tensor)
            continue
        handle, given, assignment = (
            f"{scope}/{role}_{index}" for role in ("handle", "value", "assign")
        )
        dtype, shape = node.attr["dtype"], {"shape": node.attr["value"].tensor.tensor_shape}
        name = {"s": handle.encode()}
        added[handle] = graph_defs.new_node(
            "VarHandleOp", [], dtype=dtype, shape=shape, shared_name=name
        )
        added[handle].proto.device = node.device
        added[given] = graph_defs.new_node("Placeholder", [], dtype=dtype, shape=shape)
        added[assignment] = graph_defs.new_node(
            "AssignVariableOp", [(handle, 0), (given, 0)], dtype=dtype
        )
        feeds[tensor_names.of(given)] = value.numpy()
        assignments.append(assignment)
        node.op, node.input[:] = "ReadVariableOp", [handle, *node.input]
        del node.attr["value"]
    added[scope] = graph_defs.new_node("NoOp", [], assignments)
    editing.add_nodes(graph_def, added)
    return model._replace(graph_def=graph_def, startup=[(scope, feeds), *model.startup])


def add_release(graph_def: GraphDef) -> str:
    """Adds a node that frees all its resource variables, and returns that node's name."""
    scope = _free_scope(graph_def)
    variables = (node for node in graph_def.node if describe(node.op).has(Trait.VARIABLE))
    added = {
        f"{scope}/free_{index}": graph_defs.new_node("DestroyResourceOp", [(node.name, 0)])
        for index, node in enumerate(variables)
        if Library().output_dtypes(node) == [tf.resource]
    }
    editing.add_nodes(graph_def, added | {scope: graph_defs.new_node("NoOp", [], list(added))})
    return scope


def _free_scope(graph_def: GraphDef) -> str:
    return editing.free_name("weights", {node.name.partition("/")[0] for node in graph_def.node})
