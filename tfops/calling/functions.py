"""Calls a model's signatures on tensors: eagerly, under a tape, or while a function is traced."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.calling.state import State
from tfops.errors import Error, FeedError, GraphError
from tfops.graphs import tensor_names
from tfops.ir import GraphIr, passes
from tfops.models import signature_defs, signatures
from tfops.models.data import ModelData
from tfops.models.signatures import Signature
from tfops.runtime.calls import failures, sources
from tfops.runtime.tf import functions
from tfops.schema.protos import TensorInfo
from tfops.sessions import feeds


class Caller:
    def __init__(
        self, model: ModelData, graph: GraphIr, trained: Collection[str] | None = None
    ) -> None:
        """Takes what `prepared` gives, and the weights that are to be trained."""
        self._model, self._graph = model, graph
        self.state = State(model, graph, trained)
        self._traced: dict[object, Any] = {}

    def __call__(self, name: str | None, given: Mapping[str, object]) -> dict[str, Any]:
        name = signatures.choose(self._model.signatures, name, "the model")
        signature = self._model.signatures[name]
        fed = operands(self._graph, signature, given)
        # Eagerly, one function serves all sizes. In a trace, the caller's static sizes carry over.
        is_eager = tf.executing_eagerly()
        specs = {
            tensor: tf.TensorSpec(
                self._graph.tensor(tensor)
                .get_shape()
                .merge_with([None] * x.shape.rank if is_eager else x.shape),
                x.dtype,
            )
            for tensor, x in fed.items()
        }
        if (key := (name, *specs.items())) not in self._traced:
            apply = functools.partial(self._apply, signature.output_tensors(), list(fed))
            with tf.init_scope():
                function = tf.function(lambda *xs: apply(xs), autograph=False)
                self._traced[key] = function.get_concrete_function(*specs.values())
        try:
            found = functions.call_unchecked(self._traced[key], list(fed.values()))
        except tf.errors.OpError as error:
            raise failures.run_error(error, error.message) from None
        return results(signature, found)  # type: ignore[arg-type]

    def _apply(
        self, wanted: list[str], names: Sequence[str], tensors: Sequence[tf.Tensor]
    ) -> list[tf.Tensor]:
        given = {tensor_names.node_of(n): x for n, x in zip(names, tensors, strict=True)}
        program, roots = self.state.program, [*map(tensor_names.node_of, wanted)]
        nodes = program.needed(roots, [*given, *filter(self.state.__contains__, program.nodes)])
        found = program.apply(nodes, self.state.tensors(nodes) | given, wanted)
        dtypes = (self._graph.tensor(name).dtype for name in wanted)
        return [  # an output may be a reference variable itself
            x if x.dtype == dtype else tf.raw_ops.ReadVariableOp(resource=x, dtype=dtype)
            for x, dtype in zip(found, dtypes, strict=True)
        ]


def in_a_plain_graph(
    model: ModelData, graph: GraphIr, name: str | None, given: Mapping[str, object]
) -> dict[str, Any]:
    """Such a graph cannot capture eager tensors, so it gets the nodes and their constants."""
    signature = model.signatures[signatures.choose(model.signatures, name, "the model")]
    if model.setup or any(x.dtype == tf.resource for node in graph.nodes for x in node.outputs):
        raise GraphError(
            "a model with state can be called eagerly or in a tf.function, but not in a tf.Graph"
        )
    fed = operands(graph, signature, given)
    part = graph.extract(fed, dict.fromkeys(signature.output_tensors()))
    found = passes.upgrade_control_flow(part).build(fed, name="model")
    return results(signature, [found[tensor_names.full(x)] for x in signature.output_tensors()])


def operands(
    graph: GraphIr, signature: Signature, given: Mapping[str, object]
) -> dict[str, tf.Tensor]:
    """Returns them by the names of the graph's tensors. An error lists the signature."""
    values: dict[str, Any] = {
        k: tf.make_ndarray(x) for k, x in signature.definition.defaults.items()
    }
    fed = {}
    try:
        for name, value in given.items():
            if (key := signature.input_key(name)) is None:
                raise FeedError(f"{name!r} is no input")
            values[key] = value
        for key, value in sorted(values.items()):
            names = signature.input_parts.get(key, [signature.inputs[key]])
            for name, part in zip(names, _parts(key, value, signature), strict=True):
                fed[name] = _operand(graph, name, part, key)
        for name in signatures.missing_inputs(graph, signature.output_tensors(), fed):
            left = (
                k
                for k, own in signature.inputs.items()
                if name in signature.input_parts.get(k, [own])
            )
            key = next(left, min(signature.inputs.keys() - values.keys()))
            raise FeedError(f"the input {key!r} needs a value")
    except Error as error:
        listed = (
            f"{k}: {(x := graph.tensor(n)).dtype.name}{x.symbolic}"
            for k, n in signature.inputs.items()
        )
        error.args = (f"{error}; the model takes ({', '.join(listed)})",)
        raise
    return fed


def _parts(key: str, value: Any, signature: Signature) -> list[object]:
    if key not in signature.input_parts:
        return [value]
    parts = tf.nest.flatten(value, expand_composites=True)
    if not isinstance(value, tf.SparseTensor | tf.RaggedTensor) or len(parts) != len(
        signature.input_parts[key]
    ):
        raise FeedError(f"the input {key!r} is sparse or ragged, and got {type(value).__name__}")
    if isinstance(value, tf.RaggedTensor):
        return [value.flat_values, *value.nested_row_splits]
    return list(parts)


def _operand(graph: GraphIr, name: str, value: object, key: str) -> tf.Tensor:
    """As in `run`, an array may change its precision. A tensor may not."""
    wanted = graph.tensor(name)
    try:
        if isinstance(value, np.ndarray | np.generic):
            value = feeds.converted(value, wanted.dtype)
        tensor = sources.to_tensor(value, wanted.dtype)
    except Error as error:
        raise error.within(f"input {key!r}") from None
    if not (shape := wanted.get_shape()).is_compatible_with(tensor.shape):
        raise FeedError(f"the input {key!r} has the shape {tensor.shape}")
    return tensor if tensor.shape.is_subtype_of(shape) else tf.ensure_shape(tensor, shape)


def results(signature: Signature, tensors: Sequence[tf.Tensor]) -> dict[str, Any]:
    found = dict(zip(signature.output_tensors(), tensors, strict=True))
    return {
        key: _joined(info, [found[name] for name in signature_defs.names_in(info)])
        for key, info in sorted(signature.definition.outputs.items())
    }


def _joined(info: TensorInfo, parts: list[tf.Tensor]) -> object:
    if signature_defs.is_sparse(info):
        return tf.SparseTensor(*parts)
    if signature_defs.is_ragged(info):
        return tf.RaggedTensor.from_nested_row_splits(parts[0], parts[1:], validate=False)
    return parts[0] if info.name else tuple(parts)
