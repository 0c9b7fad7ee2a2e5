"""Applies a change that is written for GraphDefs to the IR, keeping all that is known of shapes."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from tfops.graphs import editing, graph_defs, inlining
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir.convert import capture, export
from tfops.ir.nodes import GraphData, index_of
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait
from tfops.shapes.graph import lenient_shapes

G = TypeVar("G", bound=GraphData)


def changed(graph: G, change: Callable[[Nodes, Library], Nodes]) -> G:
    """The change must keep the names of inputs, outputs and targets."""
    graph_def = with_recorded_shapes(graph)
    library = Library.of(graph_def.library)
    nodes = change(graph_defs.read_nodes(graph_def.node), library)
    fetches = [*(name for name, _ in graph.outputs), *(f"^{name}" for name in graph.targets)]
    graph_def = editing.assembled(nodes, library, graph_def)
    return type(graph)(*capture.capture_whole(graph_def, fetches))


def with_recorded_shapes(graph: GraphData) -> GraphDef:
    """Its GraphDef, with each shape that the nodes alone do not tell, as from `set_shape`."""
    graph_def = export.to_graph_def(graph, False)
    nodes = graph_defs.read_nodes(graph_def.node)
    index = index_of(graph)
    for name, found in lenient_shapes(graph_def, nodes, Library.of(graph_def.library)).items():
        node = index.by_name.get(name)
        # A node that yields more than its record does is the last of a lowered op.
        own = node.outputs if node and len(node.outputs) == len(found) else ()
        shapes = inferred = [tensor.static_shape for tensor in found]
        for slot in range(len(found)):
            tensor = index.named_outputs.get((name, slot), own[slot] if own else None)
            if tensor is not None and tensor.shape is not None and not tensor.provisos:
                shapes = [*shapes[:slot], tensor.symbolic.static_shape, *shapes[slot + 1 :]]
        if shapes != inferred:
            protos = (tf.TensorShape(shape).as_proto() for shape in shapes)
            nodes[name].proto.attr["_output_shapes"].list.shape.extend(protos)
    return graph_def


def with_calls_inlined(graph: G) -> G:
    functions = index_of(graph).library.functions
    inner = (node.op for function in functions.values() for node in function.node_def)
    used = {*inner, *(node.op_type for node in graph.nodes)}
    if not any(op in functions or describe(op).has(Trait.CALL) for op in used):
        return graph
    is_changed = False

    def change(nodes: Nodes, library: Library) -> Nodes:
        nonlocal is_changed
        before, result = dict(library.functions), inlining.inline(nodes, library)
        is_changed = result is not nodes or any(
            library.functions[n] is not f for n, f in before.items()
        )
        return result

    result = changed(graph, change)
    return result if is_changed else graph
