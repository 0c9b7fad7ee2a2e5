"""Carries a model's signatures and state over to a changed graph."""

from __future__ import annotations

import dataclasses

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import graph_defs
from tfops.ir import ConstantIr, GraphIr, OutputIr
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.models import signatures
from tfops.models.contents import Contents, resources_in, variables_in
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait


def with_graph(contents: Contents, graph: GraphIr) -> Contents:
    if not isinstance(graph, GraphIr):
        raise ArgumentTypeError(f"the function must return a GraphIr, got {type(graph).__name__}")
    before, fetches = contents.graph, dict(graph.outputs)
    for name, signature in contents.signatures.items():
        for tensor in signatures.names_of(signature.inputs):
            key = "{}:{}".format(*graph_defs.edge(tensor))
            if key in before.inputs and key not in graph.inputs:
                raise GraphError(f"the signature {name!r} has lost its input {tensor!r}")
        for tensor in signatures.names_of(signature.outputs):
            try:
                fetches.setdefault("{}:{}".format(*graph_defs.edge(tensor)), graph.tensor(tensor))
            except GraphError:
                raise GraphError(f"the signature {name!r} has lost its output {tensor!r}") from None
    for key in sorted(graph.inputs.keys() - before.inputs.keys()):
        if not describe(graph.node(key[:-2]).op_type).has(Trait.HAS_DEFAULT):
            raise GraphError(f"no signature feeds the new input {key!r}")
    if len(fetches) > len(graph.outputs):
        graph = dataclasses.replace(graph, outputs=tuple(map(OutputIr._make, fetches.items())))
    sources = _sources(contents, graph)
    return dataclasses.replace(
        contents,
        graph=graph,
        signatures=signatures.all_described(contents.signatures, graph, before),
        weights={name: contents.weights[source] for name, source in sources.items()},
        untrained=frozenset(n for n, source in sources.items() if source in contents.untrained),
    )


def _sources(contents: Contents, graph: GraphIr) -> dict[str, str]:
    """For each variable with a value, its earlier name: a node may be renamed, or dropped."""
    old, new = variables_in(contents.graph), variables_in(graph)
    by_resource = {resource: name for name, resource in old.items()}
    sources = {}
    for name, resource in new.items():
        source = by_resource.get(resource, name)
        if source not in old:
            raise GraphError(f"the model has no value for the new variable {name!r}")
        if source in contents.weights:
            _require_fit(graph, name, contents.weights[source])
            sources[name] = source
    setup = resources_in(contents.setup.graph_def.node if contents.setup else ())
    left = {name: name for resource, name in setup.items() if resource not in new.values()}
    return {name: name for name in left if name in contents.weights} | sources


def _require_fit(graph: GraphIr, name: str, value: ConstantIr) -> None:
    attrs = light_node_def(graph.node(name)).attr
    dtype, shape = tf.as_dtype(attrs["dtype"].type), tf.TensorShape(attrs["shape"].shape)
    # The oldest variables write an unknown rank as a scalar's.
    if dtype != value.dtype or (shape.rank and not shape.is_compatible_with(value.shape)):
        raise GraphError(
            f"the variable {name!r} is now {dtype.name} {shape}, but its value is "
            f"{value.dtype.name} {value.shape}; freeze the model first"
        )
