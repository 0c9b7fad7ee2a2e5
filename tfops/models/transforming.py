"""Carries a model's signatures and state over to a changed graph."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, GraphError
from tfops.graphs import tensor_names
from tfops.ir import ConstantIr, GraphIr, OutputIr
from tfops.ir.convert import round_trip
from tfops.ir.convert.capture import capture_whole
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.models import signature_defs, signatures
from tfops.models.data import M, ModelData, Selection
from tfops.models.reading.files import Stored
from tfops.models.reading.serving import serving
from tfops.models.resources import resources_in, variables_in
from tfops.models.signatures import Signature
from tfops.runtime.registry import describe
from tfops.schema.protos import MetaGraphDef, SignatureDef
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
    if name not in model.signatures and {*sides[0].values()} <= model.graph.inputs.keys():
        offered = {**model.signatures, name: signatures.between(model.graph, *sides)}
        model = dataclasses.replace(model, signatures=offered, is_declared=True)
        return with_graph(model, model.graph)
    # As in loading, inner tensors become inputs, and what no signature needs goes.
    definitions = {key: each.definition for key, each in model.signatures.items()}
    about = MetaGraphDef(signature_def=definitions | {name: signature_defs.of_names(*sides)})
    stored = Stored(Path(), round_trip.with_recorded_shapes(model.graph), about)
    served = serving(stored, Selection())
    graph = GraphIr(*capture_whole(served.graph_def, served.outputs))
    offered = signatures.described(served.signatures, graph)
    offered[name] = signatures.between(graph, offered[name].inputs, offered[name].outputs)
    sources = _sources(model, graph)
    weights = {own: model.weights[source] for own, source in sources.items()}
    return dataclasses.replace(
        model, graph=graph, signatures=offered, weights=weights, is_declared=True
    )


def with_keys(model: M, names: Mapping[str, str]) -> M:
    """Renames these keys of inputs and outputs, in every signature that has them."""
    offered, unused = {}, dict(names)
    for name, signature in model.signatures.items():
        (definition := SignatureDef()).CopyFrom(signature.definition)
        for side in ("inputs", "outputs", "defaults"):
            old, new = getattr(signature.definition, side), getattr(definition, side)
            new.clear()
            for key, info in old.items():
                given = next((k for k in (key, tensor_names.short(key)) if k in names), None)
                unused.pop(given or "", None)
                if (own := names[given] if given else key) in new:
                    raise ArgumentValueError(f"`rename`: two {side} would be called {own!r}")
                if given and side == "inputs":
                    signatures.require_input_key(own)
                new[own].CopyFrom(info)
        offered[name] = Signature.of(definition)
    for key in unused:
        known = sorted(
            {k for each in model.signatures.values() for k in (*each.inputs, *each.outputs)}
        )
        raise ArgumentValueError(f"`rename`: {key!r} is no key; the keys are {known}")
    return dataclasses.replace(model, signatures=offered, is_declared=True)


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
