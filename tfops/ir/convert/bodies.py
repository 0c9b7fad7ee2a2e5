"""A function's body as a graph, and a graph as a function's body."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import TypeVar

import tensorflow as tf

from tfops.errors import ArgumentTypeError, DTypeError, Error, GraphError
from tfops.graphs import editing, graph_defs, tensor_names
from tfops.graphs.graph_defs import Node
from tfops.graphs.library import Body, Library, is_marked_stateful
from tfops.ir import constants
from tfops.ir.convert import capture, round_trip
from tfops.ir.nodes import FunctionData, GraphData, OutputIr, functions_of, index_of
from tfops.runtime.registry import describe
from tfops.schema.dtypes import names
from tfops.schema.protos import FunctionDef, GraphDef
from tfops.schema.traits import Trait
from tfops.shapes.records import argument_shape

G = TypeVar("G", bound=GraphData)


def as_graph(cls: type[G], name: str, library: Library, version: int) -> G:
    """A placeholder for each argument, and an output for each result, under their own names."""
    function, body = library.functions[name], library.body(name)
    nodes = dict(body.nodes)
    for slot, arg in enumerate(function.signature.input_arg):
        shape = _argument_shape(function, slot)
        nodes[arg.name] = graph_defs.new_node(
            "Placeholder", [], dtype={"type": arg.type}, shape={"shape": shape.as_proto()}
        )
    graph_def = editing.assembled(nodes, library, GraphDef(versions={"producer": version}))
    results = [tensor_names.of(source, index) for source, index in body.results]
    graph = cls(*capture.capture_whole(graph_def, results + [f"^{n}" for n in body.effects]))
    pairs = zip(function.signature.output_arg, results, strict=True)
    outputs = tuple(
        OutputIr(tensor_names.of(arg.name), graph.tensor(result)) for arg, result in pairs
    )
    return dataclasses.replace(graph, outputs=outputs)


def _argument_shape(function: FunctionDef, slot: int) -> tf.TensorShape:
    is_handle = function.signature.input_arg[slot].type == tf.resource  # then it is its variable's
    return tf.TensorShape(None if is_handle else argument_shape(function, slot))


def with_bodies(graph: GraphData, bodies: Mapping[str, GraphData]) -> tuple[FunctionData, ...]:
    """The graph's functions after the change, with those that the new bodies bring along."""
    old = {function.name: function for function in graph.functions}
    result = dict(old)
    for name, body in bodies.items():
        if name not in old:
            raise GraphError(f"the graph has no function {name!r}; it has {list(old)}")
        if not isinstance(body, GraphData):
            got = type(body).__name__
            raise ArgumentTypeError(f"function {name!r}: expected a GraphIr, got {got}")
        try:
            definition, library = _definition(index_of(graph).library.functions[name], body)
        except Error as error:
            raise error.within(f"function {name!r}") from None
        for brought in functions_of(library):
            known = old.get(brought.name)
            if brought.name not in bodies and (known is None or known.data != brought.data):
                result[brought.name] = brought
        data = definition.SerializeToString(deterministic=True)
        result[name] = dataclasses.replace(old[name], data=data)
    return tuple(result[name] for name in sorted(result))


def as_function(graph: GraphData, name: str) -> tuple[FunctionData, ...]:
    like, names = (
        FunctionDef(signature={"name": name, "is_stateful": True}),
        index_of(graph).by_name,
    )
    for key, tensor in graph.inputs.items():
        if not describe(graph.producer(tensor).op_type).has(Trait.HAS_DEFAULT):
            slot, shape = (
                len(like.signature.input_arg),
                tf.TensorShape(tensor.symbolic.static_shape),
            )
            like.signature.input_arg.add(
                name=tensor_names.node_of(key), type=tensor.dtype.as_datatype_enum
            )
            if tensor.dtype != tf.resource:
                like.arg_attr[slot].attr["_output_shapes"].list.shape.append(shape.as_proto())
    for slot, (_, tensor) in enumerate(graph.outputs):
        result = editing.free_name(f"result_{slot}", names)
        like.signature.output_arg.add(name=result, type=tensor.dtype.as_datatype_enum)
    definition, library = _definition(like, graph)
    inner = (Node(proto, [], []) for proto in definition.node_def)
    definition.signature.is_stateful = is_marked_stateful(inner, library)
    return FunctionData.of(definition), *functions_of(library)


def _definition(like: FunctionDef, graph: GraphData) -> tuple[FunctionDef, Library]:
    arguments = {arg.name: tf.as_dtype(arg.type) for arg in like.signature.input_arg}
    for key, tensor in graph.inputs.items():
        is_optional = describe(graph.producer(tensor).op_type).has(Trait.HAS_DEFAULT)
        if not is_optional and arguments.get(tensor_names.node_of(key)) != tensor.dtype:
            listed = ", ".join(f"{name!r} ({dtype.name})" for name, dtype in arguments.items())
            raise GraphError(f"it has no {tensor.dtype.name} argument {key!r}; it has {listed}")
    got = [tensor.dtype for _, tensor in graph.outputs]
    wanted = [tf.as_dtype(arg.type) for arg in like.signature.output_arg]
    if got != wanted:
        raise DTypeError(f"it must return ({names(wanted)}), got ({names(got)})")

    fetches = [(index_of(graph).producers[tensor.id], tensor) for _, tensor in graph.outputs]
    outputs = [
        OutputIr(tensor_names.of(node.name, slot), tensor) for (node, slot), tensor in fetches
    ]
    graph_def = round_trip.with_recorded_shapes(dataclasses.replace(graph, outputs=tuple(outputs)))
    constants.put_weights_back(graph_def)  # a function holds its own
    library, nodes = Library.of(graph_def.library), graph_defs.read_nodes(graph_def.node)
    if taken := [
        name for name in arguments if name in nodes and tensor_names.of(name) not in graph.inputs
    ]:
        raise GraphError(f"the node {taken[0]!r} has the name of an argument")
    inner = [node for name, node in nodes.items() if name not in arguments]
    if not like.signature.is_stateful and is_marked_stateful(inner, library):
        raise GraphError("it had no side effects, which its callers rely on; the new body has some")
    results = [tensor_names.edge(name) for name, _ in outputs]
    return library.definition(
        like, Body(nodes, list(arguments), results, [*graph.targets])
    ), library
