"""Turns a model's variables into constants."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing, freezing, graph_defs, tensor_names
from tfops.graphs.library import Library
from tfops.ir import ConstantIr, GraphIr, constants, passes
from tfops.ir.convert import round_trip
from tfops.models import transforming
from tfops.models.data import M, ModelData, Setup
from tfops.models.resources import resource_of, resources_in, variables_in
from tfops.runtime.registry import describe
from tfops.schema import limits
from tfops.schema.protos import TensorProto
from tfops.schema.traits import Trait


def frozen_if_possible(model: M) -> tuple[M, list[str]]:
    """Also returns a note, if the variables stay. What a dead branch writes does not keep them."""
    with contextlib.suppress(GraphError):
        return frozen(model), []
    try:
        return frozen(transforming.with_graph(model, passes.simplify(model.graph))), []
    except GraphError as error:
        return model, [f"The variables stay, since {error}."]


def frozen(model: M) -> M:
    weights, graph, setup = model.weights, model.graph, model.setup
    require_room(weights)
    assigned = resources_in(setup.graph_def.node if setup else ())
    for name, resource in variables_in(graph).items():
        if name not in weights and resource not in assigned:
            raise GraphError(
                f"the variable {name!r} cannot be frozen: the model has no value for it"
            )
    if not weights:
        return model

    held = {
        name: as_variable(name, weights[name]) for name in variables_in(graph) if name in weights
    }
    outputs = [tensor_names.edge(name) for name, _ in graph.outputs]
    try:
        graph = round_trip.changed(
            graph, lambda nodes, library: freezing.freeze(nodes, library, held, outputs)
        )
    except GraphError as error:
        raise GraphError(f"{error}{_switch_hint(model)}") from None
    setup = setup and _frozen_setup(setup, model.graph, weights)
    return dataclasses.replace(model, graph=graph.prune(), weights={}, setup=setup)


def _switch_hint(model: ModelData) -> str:
    """Names an input that may choose between training and serving."""
    graph = model.graph
    branches = (n for n in graph.nodes if describe(n.op_type).has(Trait.SWITCH, Trait.BRANCH))
    choices = (n.inputs[describe(n.op_type).has(Trait.SWITCH)] for n in branches)
    deciding = graph_defs.reachable(
        (graph.producer(tensor).name for tensor in choices),
        lambda name: [graph.producer(tensor).name for tensor in graph.node(name).inputs],
    )
    inputs = {key: name for each in model.signatures.values() for key, name in each.inputs.items()}
    for key, name in sorted(inputs.items()):
        tensor = graph.tensor(name)
        if graph.producer(tensor).name in deciding and (
            tensor.dtype == tf.bool or not tensor.shape
        ):
            key, value = tensor_names.short(key), "False" if tensor.dtype == tf.bool else "..."
            setting = f"`constants={{{key!r}: {value}}}`"
            return f". If the input {key!r} turns that off, fix it with {setting}"
    return ""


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
    return setup._replace(graph_def=constants.put_weights_back(graph_def))


def as_variable(name: str, value: ConstantIr) -> freezing.Variable:
    constants.write_by_reference(value, proto := TensorProto())
    return freezing.Variable(name, proto)


def require_room(values: Mapping[str, ConstantIr]) -> None:
    sizes = (v.data if isinstance(v.data, bytes) else b"".join(v.data) for v in values.values())
    if (size := sum(map(len, sizes))) > limits.GRAPH_BYTES:
        raise GraphError(
            f"the variables cannot be frozen: they take {size:,} bytes, and a graph holds under "
            "2 GB. Save them as variables"
        )
