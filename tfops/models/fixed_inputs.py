"""Gives a model's inputs narrower shapes, or constant values."""

from __future__ import annotations

import ast
import dataclasses
import difflib
from collections.abc import Mapping, Sequence

import tensorflow as tf

from tfops.errors import ArgumentValueError, Error, FeedError, ShapeError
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
from tfops.sessions import feeds
from tfops.shapes.conditions import Condition
from tfops.shapes.errors import InferShapesError
from tfops.shapes.expr import SymExpr, evaluate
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
    if found := pinned(
        graph, {s for shape in shapes.values() for s in shape if isinstance(s, str)}
    ):
        name, _, condition = found
        raise FeedError(
            f"the size {name!r} cannot be open, since for {condition.node!r} {condition}"
        )
    return transforming.with_graph(model, graph)


def pinned(graph: GraphIr, names: set[str]) -> tuple[str, int, Condition] | None:
    """Finds a size that a node fixes, as a Reshape to a constant shape does, with its value."""
    try:
        conditions = infer(export.outline(graph)).conditions if names else ()
    except InferShapesError:  # the node fails when it is run, if it ever is
        return None
    for condition in conditions:
        gap = condition.left - condition.right
        if condition.relation != "equals" or not isinstance(gap, SymExpr):
            continue
        for name in names & gap.symbols if len(gap.symbols) == 1 else ():
            if isinstance(slope := gap.substitute({name: SymExpr(name) + 1}) - gap, int) and slope:
                return name, -(evaluate(gap, {name: 0}) or 0) // slope, condition
    return None


def placeholders(model: ModelData, key: str) -> list[str]:
    """Names the tensors that a key stands for, in all signatures."""
    return list(dict.fromkeys(each.inputs[own] for each, own in _plain_inputs(model, key)))


def with_variables(model: M, values: Mapping[str, object]) -> M:
    """The name of a constant of the graph will do too, as of a frozen weight."""
    weights, changes, graph = dict(model.weights), {}, model.graph
    new_id, nodes = graph.new_ids(), {node.name: node for node in graph.nodes}
    for key, value in values.items():
        name = tensor_names.short(key)
        old = weights.get(name) or getattr(
            getattr(nodes.get(name), "operation", None), "value", None
        )
        if not isinstance(old, ConstantIr):
            known = difflib.get_close_matches(name, [*weights, *nodes], 3, 0)
            raise ArgumentValueError(
                f"the model has no variable or constant {key!r}; the nearest are {known}"
            )
        try:
            new = ConstantIr.of(feeds.converted(value, old.dtype), old.dtype)
        except Error as error:
            raise error.within(repr(key)) from None
        if new.shape != old.shape:
            raise ShapeError(
                f"{key!r} has the shape {list(old.shape)}, and the value {list(new.shape)}"
            )
        if name in weights:
            weights[name] = new
        else:
            changes[name] = ConstOpIr.create(value=new, dtype=new.dtype, new_id=new_id)
    model = dataclasses.replace(model, weights=weights)
    return transforming.with_graph(model, graph.replace(changes)) if changes else model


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
