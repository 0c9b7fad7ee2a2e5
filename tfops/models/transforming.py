"""Carries a model's signatures and state over to a changed graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import tensor_names
from tfops.ir import ConstantIr, GraphIr, OutputIr
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.models import signatures
from tfops.models.data import M, ModelData
from tfops.models.resources import resources_in, variables_in
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait


def with_graph(model: M, graph: GraphIr) -> M:
    if not isinstance(graph, GraphIr):
        raise ArgumentTypeError(f"the function must return a GraphIr, got {type(graph).__name__}")
    before, fetches = model.graph, dict(graph.outputs)
    for name, signature in model.signatures.items():
        for tensor in signature.input_tensors():
            key = tensor_names.full(tensor)
            if key in before.inputs and key not in graph.inputs:
                raise GraphError(f"the signature {name!r} has lost its input {tensor!r}")
        for tensor in signature.output_tensors():
            try:
                fetches.setdefault(tensor_names.full(tensor), graph.tensor(tensor))
            except GraphError:
                raise GraphError(f"the signature {name!r} has lost its output {tensor!r}") from None
    for key in sorted(graph.inputs.keys() - before.inputs.keys()):
        if not describe(graph.node(tensor_names.node_of(key)).op_type).has(Trait.HAS_DEFAULT):
            raise GraphError(f"no signature feeds the new input {key!r}")
    if len(fetches) > len(graph.outputs):
        graph = dataclasses.replace(graph, outputs=tuple(map(OutputIr._make, fetches.items())))
    sources = _sources(model, graph)
    definitions = {name: each.definition for name, each in model.signatures.items()}
    return dataclasses.replace(
        model,
        graph=graph,
        signatures=signatures.described(definitions, graph, before),
        weights={name: model.weights[source] for name, source in sources.items()},
        untrained=frozenset(n for n, source in sources.items() if source in model.untrained),
    )


def with_signature(model: M, name: str, inputs: Mapping[str, str], outputs: Mapping[str, str]) -> M:
    if not isinstance(name, str) or not name or name.startswith("__"):
        raise ArgumentTypeError(f"expected a name that does not start with '__', got {name!r}")
    sides = []
    for role, side in (("inputs", inputs), ("outputs", outputs)):
        if not isinstance(side, Mapping) or not all(isinstance(key, str) for key in side):
            raise ArgumentTypeError(f"the {role} must be a dict from keys to names of tensors")
        names = signatures.fetchable(model.graph, side.values())
        sides.append({key: names[tensor] for key, tensor in side.items()})
    offered = {**model.signatures, name: signatures.between(model.graph, *sides)}
    return with_graph(dataclasses.replace(model, signatures=offered, is_declared=True), model.graph)


def _sources(model: ModelData, graph: GraphIr) -> dict[str, str]:
    """For each variable with a value, its earlier name: a node may be renamed, or dropped."""
    old, new = variables_in(model.graph), variables_in(graph)
    by_resource = {resource: name for name, resource in old.items()}
    sources = {}
    for name, resource in new.items():
        source = by_resource.get(resource, name)
        if source not in old:
            raise GraphError(f"the model has no value for the new variable {name!r}")
        if source in model.weights:
            _require_fit(graph, name, model.weights[source])
            sources[name] = source
    setup = resources_in(model.setup.graph_def.node if model.setup else ())
    left = {name: name for resource, name in setup.items() if resource not in new.values()}
    return {name: name for name in left if name in model.weights} | sources


def _require_fit(graph: GraphIr, name: str, value: ConstantIr) -> None:
    attrs = light_node_def(graph.node(name)).attr
    dtype, shape = tf.as_dtype(attrs["dtype"].type), tf.TensorShape(attrs["shape"].shape)
    # The oldest variables write an unknown rank as a scalar's.
    if dtype != value.dtype or (shape.rank and not shape.is_compatible_with(value.shape)):
        raise GraphError(
            f"the variable {name!r} is now {dtype.name} {shape}, but its value is "
            f"{value.dtype.name} {value.shape}; freeze the model first"
        )
