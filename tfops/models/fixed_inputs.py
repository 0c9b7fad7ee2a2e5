"""Gives a model's inputs narrower shapes, or constant values."""

from __future__ import annotations

import ast
import dataclasses
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfops.errors import Error, FeedError
from tfops.graphs import tensor_names
from tfops.ir import ConstantIr, ConstOpIr, GraphIr, TensorIr, attr_values, records
from tfops.ir.convert import export
from tfops.ir.records import OpIr
from tfops.models import signatures, transforming
from tfops.models.data import M, ModelData
from tfops.models.signatures import Signature
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.schema import text
from tfops.schema.protos import AttrValue
from tfops.shapes.errors import InferShapesError
from tfops.shapes.expr import SymExpr
from tfops.shapes.graph import infer


def with_shapes(model: M, shapes: Mapping[str, Sequence[int | str | None]]) -> M:
    """By the inputs' keys, in every signature. A string names a size, and None leaves it."""
    graph = model.graph
    wanted: dict[str, TensorIr] = {}
    for key, shape in shapes.items():
        for signature, own in _plain_inputs(model, key):
            name = signature.inputs[own]
            wanted[tensor_names.node_of(name)] = _narrowed(graph.tensor(name), key, shape)
    if not wanted:
        return model
    changes = {}
    for name, tensor in wanted.items():
        node = graph.node(name)
        operation = dataclasses.replace(node.operation, shape=tensor.symbolic.static_shape)  # type: ignore[call-arg]
        changes[name] = records.rewired(operation, node.inputs, [tensor])
    graph = _with_names(graph.replace(changes), shapes, wanted)
    _require_open(graph, {s for shape in shapes.values() for s in shape if isinstance(s, str)})
    return transforming.with_graph(model, graph)


def _require_open(graph: GraphIr, names: set[str]) -> None:
    """Refuses a name for a size that a node fixes, as a Reshape to a constant shape does."""
    try:
        conditions = infer(export.outline(graph)).conditions if names else ()
    except InferShapesError:  # the node fails when it is run, if it ever is
        return
    for condition in conditions:
        gap = condition.left - condition.right
        if condition.relation != "equals" or not isinstance(gap, SymExpr):
            continue
        for name in names & gap.symbols if len(gap.symbols) == 1 else ():
            if isinstance(gap.substitute({name: SymExpr(name) + 1}) - gap, int):
                raise FeedError(
                    f"the size {name!r} cannot be open, since for {condition.node!r} {condition}"
                )


def with_constants(model: M, values: Mapping[str, object]) -> M:
    """These inputs, by their keys, become constants and leave every signature."""
    if not values:
        return model
    graph, changes, new_id = model.graph, {}, model.graph.new_ids()
    for key, value in values.items():
        for signature, own in _plain_inputs(model, key):
            tensor = graph.tensor(signature.inputs[own])
            try:
                constant = ConstantIr.of(_literal(value, tensor), tensor.dtype)
            except Error as error:
                raise error.within(f"the constant for {key!r}") from None
            _narrowed(tensor, key, constant.shape)
            record = ConstOpIr.create(value=constant, dtype=tensor.dtype, new_id=new_id)
            changes[graph.producer(tensor).name] = record
    return with_replaced_inputs(model, changes)


def with_replaced_inputs(model: M, changes: Mapping[str, OpIr]) -> M:
    """These placeholders, by their nodes' names, get other records and leave every signature."""
    offered = {
        name: signatures.without_inputs(
            each,
            [key for key, tensor in each.inputs.items() if tensor_names.node_of(tensor) in changes],
        )
        for name, each in model.signatures.items()
    }
    changed = dataclasses.replace(model, signatures=offered)
    return transforming.with_graph(changed, model.graph.replace(changes))


def _plain_inputs(model: ModelData, name: str) -> list[tuple[Signature, str]]:
    found = signatures.inputs_called(name, model.signatures.values())
    if any(
        key in each.input_parts or each.inputs[key] not in model.graph.inputs for each, key in found
    ):
        raise FeedError(f"{name!r} is no plain input, but sparse, ragged or a variable")
    return found


def _literal(value: object, tensor: TensorIr) -> object:
    """Text is a Python literal, unless the input takes it as it is."""
    if not isinstance(value, str):
        return value
    if tensor.dtype == tf.string and not (tensor.shape and value.startswith("[")):
        return value
    try:
        return ast.literal_eval(value if tensor.dtype == tf.string else value.title())  # as "false"
    except (SyntaxError, ValueError):
        raise FeedError(f"{value!r} is no value for a {tensor.dtype.name} input") from None


def _narrowed(tensor: TensorIr, key: str, shape: Sequence[int | str | None]) -> TensorIr:
    own = [None] * len(shape) if tensor.shape is None else tensor.shape
    pairs = list(zip(own, shape, strict=False))
    if len(own) != len(shape) or any(type(a) is type(b) is int and a != b for a, b in pairs):
        raise FeedError(f"the input {key!r} is {tensor.symbolic}, not {list(shape)}")
    if fixed := [(a, b) for a, b in pairs if isinstance(a, int) and isinstance(b, str)]:
        raise FeedError(
            f"the input {key!r} is {tensor.symbolic}, and its size {fixed[0][0]} cannot be opened "
            f"as {fixed[0][1]!r}; give that number, or export the model with the size open"
        )
    sizes = [old if new is None or isinstance(old, int) else new for old, new in pairs]
    return TensorIr(tensor.id, sizes, tensor.dtype)


def _with_names(
    graph: GraphIr, shapes: Mapping[str, Sequence[object]], inputs: Mapping[str, TensorIr]
) -> GraphIr:
    """Notes on the placeholders the names that were given, so that they are saved."""
    given = {SymExpr(size) for shape in shapes.values() for size in shape if isinstance(size, str)}
    nodes = []
    for node in graph.nodes:
        sizes = inputs[node.name].shape or () if node.name in inputs else ()
        if not given.isdisjoint(sizes):
            labels = [text.to_bytes(str(size)) if size in given else b"" for size in sizes]
            noted = attr_values.raw_attrs([(DIM_NAMES_ATTR, AttrValue(list={"s": labels}))])
            extra = tuple(sorted((dict(node.extra_attrs) | dict(noted)).items()))
            node = dataclasses.replace(node, extra_attrs=extra)
        nodes.append(node)
    return dataclasses.replace(graph, nodes=tuple(nodes))
