"""Writes a `tf.Graph`, with the weights that a session holds for it, as a SavedModel."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentTypeError, GraphError
from tfops.ir import GraphIr, NodeIr, PlaceholderOpIr
from tfops.runtime import graph_defs, internals
from tfops.runtime.session import Session

_VARIABLE_OPS = ("VarHandleOp", "Variable", "VariableV2")


def export_saved_model(
    session: Session,
    path: str | os.PathLike[str],
    *,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
) -> None:
    """Saves what `outputs` need, as the signature `serving_default`; loading it needs no tfops.

    Both map a signature's keys to tensors, Insts or names. Every variable on the way is saved with
    its present value, whether `tf.Variable` or `ops.var_handle_op` made it.
    """
    if not isinstance(session, Session) or not all(
        isinstance(m, Mapping) for m in (inputs, outputs)
    ):
        raise ArgumentTypeError("export_saved_model: expected a tfops.Session, and two dicts")
    sources, results = (
        {
            key: "{}:{}".format(*graph_defs.edge(graph_defs.name_of(value)))
            for key, value in side.items()
        }
        for side in (inputs, outputs)
    )
    graph = GraphIr.from_graph(session.graph, [*results.values(), *sources.values()])
    _check(graph, set(sources.values()))
    stored = [node for node in graph.nodes if node.op_type in _VARIABLE_OPS]
    with session.graph.as_default():
        values = session.run([_read(session.graph, node) for node in stored])
    graph = graph.replace({node.name: _as_input(node) for node in stored})

    with internals.eager_mode():
        module = tf.Module()
        module.weights = [tf.Variable(v, name=n.name) for n, v in zip(stored, values, strict=True)]

        def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            weights = zip((node.name for node in stored), module.weights, strict=True)
            built = graph.build(
                dict([*zip(sources.values(), tensors, strict=True), *weights]), name=""
            )
            return {key: built[name] for key, name in results.items()}

        declared = {key: graph.tensor(name) for key, name in sources.items()}
        specs = [
            tf.TensorSpec(t.symbolic.static_shape, t.dtype, key) for key, t in declared.items()
        ]
        module.serve = tf.function(serve, input_signature=specs, autograph=False)
        tf.saved_model.save(module, os.fspath(path), module.serve)


def _check(graph: GraphIr, sources: set[str]) -> None:
    for name in sorted(sources - graph.inputs.keys()):
        raise GraphError(f"export_saved_model: the input {name!r} is no placeholder")
    for node in graph.nodes:
        if node.op_type == "Placeholder" and f"{node.name}:0" not in sources:
            raise GraphError(f"export_saved_model: the outputs need {node.name!r} among the inputs")
        if hasattr(node.operation, "shared_name") and node.op_type not in _VARIABLE_OPS:
            raise GraphError(
                f"export_saved_model: {node.name!r} is a {node.op_type}, whose state would be "
                "lost; only variables are saved"
            )


def _read(graph: tf.Graph, node: NodeIr) -> Any:
    op = graph.get_operation_by_name(node.name)
    if op.type != "VarHandleOp":
        return op.outputs[0]
    return ops.read_variable_op(op.outputs[0], dtype=op.get_attr("dtype"))


def _as_input(node: NodeIr) -> PlaceholderOpIr:
    [out] = node.outputs
    return PlaceholderOpIr(out, out.dtype, out.symbolic.static_shape)
