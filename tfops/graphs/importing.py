"""Applies a GraphDef to tensors: in a graph, in a tf.function, or eagerly."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing
from tfops.runtime.registry import describe
from tfops.runtime.tf import execution, gradients
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait


def apply(
    graph_def: GraphDef, feeds: Callable[[], Mapping[str, tf.Tensor]], wanted: list[str], name: str
) -> list[tf.Tensor]:
    """Changes `graph_def`. It calls `feeds` in the graph that gets the nodes."""
    editing.name_functions_by_content(graph_def)
    _announce_functions(graph_def)
    is_old = any(describe(node.op).has(Trait.OLD_CONTROL_FLOW) for node in graph_def.node)

    def add_nodes() -> list[tf.Tensor]:
        fed = dict(feeds())
        _rename_loops(graph_def)
        scope = name or ("import" if is_old and _has_namesakes(graph_def) else "")
        if not (is_old and (start := tf.constant(0, name="start")).op.control_inputs):
            return _import(graph_def, fed, wanted, scope)
        # An import gives every node the caller's control inputs. One in a loop cannot have them.
        for node in graph_def.node:
            node.input.extend(() if node.input else ["^tfops/start"])
        with tf.control_dependencies(None):
            return _import(graph_def, fed | {"^tfops/start": start}, wanted, scope)

    # Imported nodes do not run eagerly, and no tape sees them; a call of a function does both.
    is_call = tf.executing_eagerly() or not gradients.no_tape_is_recording()
    if is_old and (is_call or tf.inside_function()):
        # The automatic control dependencies of tf.function break TensorFlow 1 control flow.
        return list(tf.compat.v1.wrap_function(add_nodes, [])())
    if is_call:
        return list(tf.function(add_nodes, autograph=False).get_concrete_function()())
    return add_nodes()


def _import(
    graph_def: GraphDef, fed: Mapping[str, tf.Tensor], wanted: list[str], name: str
) -> list[tf.Tensor]:
    try:
        return tf.graph_util.import_graph_def(graph_def, fed, wanted or None, name) or []
    except (ValueError, tf.errors.OpError) as error:
        raise GraphError(str(error)) from None


def _announce_functions(graph_def: GraphDef) -> None:
    """An import into a traced function does not tell whatever is to run that function."""
    if graph_def.library.function and (tf.executing_eagerly() or tf.inside_function()):
        functions = GraphDef(library=graph_def.library, versions=graph_def.versions)
        with tf.init_scope():
            if not tf.executing_eagerly():
                _import(functions, {}, [], "")
                return
            with tf.Graph().as_default(), execution.eager_mode():
                _import(functions, {}, [], "")


def _has_namesakes(graph_def: GraphDef) -> bool:
    """An import renames such nodes, but would join a loop's back edge to the earlier one."""
    taken = {op.name for op in tf.compat.v1.get_default_graph().get_operations()}
    return not taken.isdisjoint(node.name for node in graph_def.node)


def _rename_loops(graph_def: GraphDef) -> None:
    """A TensorFlow 1 loop is known by a name, which no other in its graph may have."""
    graph = tf.compat.v1.get_default_graph()
    names: dict[bytes, bytes] = {}
    for node in graph_def.node:
        if describe(node.op).has(Trait.ENTER):
            frame = node.attr["frame_name"]
            if frame.s not in names:
                names[frame.s] = f"{graph.unique_name('imported_loop')}/".encode() + frame.s
            frame.s = names[frame.s]
