"""Applies a change that is written for GraphDefs to the IR, keeping all that is known of shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TypeVar

import tensorflow as tf

from tfops.graphs import editing, graph_defs, inlining, lowering, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library
from tfops.ir import attr_values
from tfops.ir.convert import capture, export
from tfops.ir.nodes import GraphData, index_of, op_types
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import Trait
from tfops.shapes.expr import SymExpr
from tfops.shapes.graph import lenient_shapes
from tfops.shapes.static import known_of, stand_in

G = TypeVar("G", bound=GraphData)


def changed(graph: G, change: Callable[[Nodes, Library], Nodes]) -> G:
    """The change must keep the names of inputs, outputs and targets."""
    graph_def = with_recorded_shapes(graph)
    library = Library.of(graph_def.library)
    nodes = change(graph_defs.read_nodes(graph_def.node), library)
    return _captured_like(graph, editing.assembled(nodes, library, graph_def))


def inferred_again(graph: G) -> G:
    return changed(graph, lambda nodes, _: nodes)


def with_separate_sizes(graph: G, change: Callable[[G], G]) -> G:
    """Applies a change while each open size of each input has a symbol of its own.

    Nothing holds the callers of a saved model to sizes that share a name, so no change may rely on
    that. The result has the names again.
    """
    seen: set[SymExpr] = set()
    names: dict[str, list[bytes]] = {}
    apart: dict[str, list[bytes]] = {}
    for key, tensor in graph.inputs.items():
        noted = NodeDef().attr
        attr_values.write_raw(graph.producer(tensor).extra_attrs, noted)
        own = list(noted[DIM_NAMES_ATTR].list.s)
        kept = [*own, *[b""] * (len(tensor.shape or ()) - len(own))]
        is_tied = False
        for axis, size in enumerate(tensor.shape or ()):
            if isinstance(size, SymExpr):
                if size in seen or size != SymExpr(min(size.symbols)):
                    kept[axis], is_tied = b"", True
                seen.add(size)
        if is_tied:
            names[tensor_names.node_of(key)], apart[tensor_names.node_of(key)] = own, kept
    if not apart:
        return change(graph)
    start = _with_size_names(graph, apart)
    result = change(start)
    return graph if result is start else _with_size_names(result, names)


def _with_size_names(graph: G, names: Mapping[str, list[bytes]]) -> G:
    def rename(nodes: Nodes, _: Library) -> Nodes:
        for name in names.keys() & nodes.keys():
            nodes[name].proto.attr[DIM_NAMES_ATTR].list.s[:] = names[name]
        return nodes

    return changed(graph, rename)


def with_users_ops_lowered(graph: G) -> G:
    """Also those that have a kernel, which an export would leave as they are."""

    def is_wanted(op_type: str) -> bool:
        return describe(op_type).has_user_lowering and not describe(op_type).must_lower

    if not any(describe(op_type).has_user_lowering for op_type in op_types(graph)):
        return graph
    graph_def = with_recorded_shapes(graph)
    known = lenient_shapes(
        graph_def, graph_defs.read_nodes(graph_def.node), Library.of(graph_def.library)
    )

    def like(name: str, dtype: tf.DType) -> tf.Tensor:
        node, index = tensor_names.edge(name)
        return stand_in(dtype, known_of(known[node][index]))

    lowering.lower_in_place(graph_def, like, is_wanted)
    return _captured_like(graph, graph_def)


def _captured_like(graph: G, graph_def: GraphDef) -> G:
    fetches = [*(name for name, _ in graph.outputs), *(f"^{name}" for name in graph.targets)]
    return type(graph)(*capture.capture_whole(graph_def, fetches))


def with_recorded_shapes(graph: GraphData) -> GraphDef:
    """Its `export.outline`, with each shape that the nodes do not tell, as from `set_shape`."""
    if (index := index_of(graph)).annotated:
        return GraphDef.FromString(index.annotated)
    graph_def = export.outline(graph)
    nodes = graph_defs.read_nodes(graph_def.node)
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
    if not any(describe(op_type).must_lower for op_type in op_types(graph)):  # that can change
        index.annotated = graph_def.SerializeToString()
    return graph_def


def with_calls_inlined(graph: G) -> G:
    functions = index_of(graph).library.functions
    if not any(op in functions or describe(op).has(Trait.CALL) for op in op_types(graph)):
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
