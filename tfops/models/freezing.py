"""Freezes a model's contents."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Mapping

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing, freezing, graph_defs
from tfops.graphs.library import Library
from tfops.ir import ConstantIr, ConstOpIr, GraphIr, NodeIr, passes
from tfops.ir.convert import round_trip
from tfops.models import transforming
from tfops.models.contents import Contents, Setup, resource_of, resources_in, variables_in
from tfops.runtime.registry import describe
from tfops.schema import limits
from tfops.schema.protos import TensorProto
from tfops.schema.traits import Trait
from tfops.shapes.tensor import MAX_VALUES


def frozen_if_possible(contents: Contents) -> tuple[Contents, list[str]]:
    """Also returns a note, if the variables stay. What a dead branch writes does not keep them."""
    with contextlib.suppress(GraphError):
        return frozen(contents), []
    try:
        return frozen(transforming.with_graph(contents, passes.simplify(contents.graph))), []
    except GraphError as error:
        return contents, [f"The variables stay, since {error}."]


def frozen(contents: Contents) -> Contents:
    weights, graph, setup = contents.weights, contents.graph, contents.setup
    require_room(weights)
    assigned = resources_in(setup.graph_def.node if setup else ())
    for name, resource in variables_in(graph).items():
        if name not in weights and resource not in assigned:
            raise GraphError(
                f"the variable {name!r} cannot be frozen: the model has no value for it"
            )
    if not weights:
        return contents

    # The large values join the graph only once it is IR again, which shares their memory.
    is_large = {name: math.prod(value.shape) > MAX_VALUES for name, value in weights.items()}
    light = {
        n: as_variable(n, weights[n], not is_large[n]) for n in variables_in(graph) if n in weights
    }
    outputs = [graph_defs.edge(name) for name, _ in graph.outputs]
    try:
        graph = round_trip.changed(
            graph, lambda nodes, library: freezing.freeze(nodes, library, light, outputs)
        )
    except GraphError as error:
        raise GraphError(f"{error}{_switch_hint(contents)}") from None
    nodes = tuple(
        _with_value(n, weights[n.name]) if n.name in light and is_large[n.name] else n
        for n in graph.nodes
    )
    graph = dataclasses.replace(graph, nodes=nodes).prune()
    setup = setup and _frozen_setup(setup, contents.graph, weights)
    return dataclasses.replace(contents, graph=graph, weights={}, setup=setup)


def _switch_hint(contents: Contents) -> str:
    """Names an input that may choose between training and serving."""
    graph = contents.graph
    branches = (n for n in graph.nodes if describe(n.op_type).has(Trait.SWITCH, Trait.BRANCH))
    choices = (n.inputs[describe(n.op_type).has(Trait.SWITCH)] for n in branches)
    deciding = graph_defs.reachable(
        (graph.producer(tensor).name for tensor in choices),
        lambda name: [graph.producer(tensor).name for tensor in graph.node(name).inputs],
    )
    inputs = {
        k: i.name for s in contents.signatures.values() for k, i in s.inputs.items() if i.name
    }
    for key, name in sorted(inputs.items()):
        tensor = graph.tensor(name)
        if graph.producer(tensor).name in deciding and (
            tensor.dtype == tf.bool or not tensor.shape
        ):
            key, value = key.removesuffix(":0"), "False" if tensor.dtype == tf.bool else "VALUE"
            return f". If the input {key!r} turns that off, fix it with --set {key}={value}"
    return ""


def _with_value(node: NodeIr, value: ConstantIr) -> NodeIr:
    return dataclasses.replace(node, operation=ConstOpIr(node.outputs[0], value, value.dtype))


def _frozen_setup(setup: Setup, graph: GraphIr, weights: Mapping[str, ConstantIr]) -> Setup:
    names = {resource: name for name, resource in variables_in(graph).items()}
    nodes, library = (
        graph_defs.read_nodes(setup.graph_def.node),
        Library.of(setup.graph_def.library),
    )
    own = {name: names.get(resource_of(name, node.proto), name) for name, node in nodes.items()}
    values = {name: as_variable(key, weights[key]) for name, key in own.items() if key in weights}
    graph_def = editing.assembled(
        freezing.freeze(nodes, library, values, []), library, setup.graph_def
    )
    return setup._replace(graph_def=graph_def)


def as_variable(name: str, value: ConstantIr, with_data: bool = True) -> freezing.Variable:
    value.write(proto := TensorProto(), with_data)
    return freezing.Variable(name, proto)


def require_room(values: Mapping[str, ConstantIr]) -> None:
    sizes = (v.data if isinstance(v.data, bytes) else b"".join(v.data) for v in values.values())
    if (size := sum(map(len, sizes))) > limits.GRAPH_BYTES:
        raise GraphError(
            f"the variables cannot be frozen: they take {size:,} bytes, and a graph holds under "
            "2 GB. Save them as variables"
        )
