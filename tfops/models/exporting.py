"""Writes a `tf.Graph`, with the weights that a session holds for it, as a SavedModel."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentTypeError, ArgumentValueError, Error, GraphError
from tfops.graphs import elements
from tfops.ir import ConstantIr, GraphIr, NodeIr
from tfops.models import signatures
from tfops.models.contents import Contents
from tfops.models.writing import saving
from tfops.runtime.insts.wrapping import wrap
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.sessions.session import Session


def export_saved_model(
    session: Session,
    path: str | os.PathLike[str],
    *,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
) -> None:
    """Saves what `outputs` need as a SavedModel, which loads without tfops.

    Args:
        session: Each variable is saved with its value there, whether `tf.Variable` or
            `ops.var_handle_op` made it.
        path: The folder.
        inputs: Tensors, Insts or names, by their keys in the signature `serving_default`.
        outputs: The same.

    Raises:
        GraphError: The outputs need state that would be lost, such as a table.
    """
    try:
        if not isinstance(session, Session):
            raise ArgumentTypeError(f"expected a tfops.Session, got {type(session).__name__}")
        sources = _names(session.graph, inputs, "input")
        results = _names(session.graph, outputs, "output")
        graph = GraphIr.from_graph(session.graph, [*results.values(), *sources.values()])
        _check(graph, sources, results)
        contents = _contents(session, graph, sources, results)
        keys = {
            n: f"weights/{i}/.ATTRIBUTES/VARIABLE_VALUE" for i, n in enumerate(contents.weights)
        }
        saving.save_folder(contents, path, keys)
    except Error as error:
        raise error.within("export_saved_model") from None


def _names(graph: tf.Graph, side: Mapping[str, Any], role: str) -> dict[str, str]:
    if not isinstance(side, Mapping) or not all(isinstance(key, str) and key for key in side):
        raise ArgumentTypeError(f"the {role}s must be a dict with names for keys")
    found = {key: elements.find(value, graph, role) for key, value in side.items()}
    for key, element in found.items():
        if isinstance(element, tf.Operation):
            raise GraphError(f"the {role} {key!r} is a node with {len(element.outputs)} outputs")
    return {key: tensor.name for key, tensor in found.items()}


def _check(graph: GraphIr, sources: Mapping[str, str], results: Mapping[str, str]) -> None:
    if not results:
        raise ArgumentValueError("there are no outputs")
    for key, name in sources.items():
        signatures.require_input_key(key)
        if name not in graph.inputs:
            raise GraphError(f"the input {name!r} is no placeholder")
        if [*sources.values()].count(name) > 1:
            raise GraphError(f"the input {name!r} is given twice")
    for node in graph.nodes:
        op = describe(node.op_type)
        needs_feed = op.has(Trait.PLACEHOLDER) and not op.has(Trait.HAS_DEFAULT)
        if needs_feed and f"{node.name}:0" not in sources.values():
            raise GraphError(f"the outputs need {node.name!r} among the inputs")
        if hasattr(node.operation, "shared_name") and not op.has(Trait.VARIABLE):
            raise GraphError(
                f"{node.name!r} is a {node.op_type}, whose state would be lost; "
                "only variables are saved"
            )


def _contents(
    session: Session, graph: GraphIr, sources: Mapping[str, str], results: Mapping[str, str]
) -> Contents:
    stored = [node for node in graph.nodes if describe(node.op_type).has(Trait.VARIABLE)]
    with session.graph.as_default():
        reads = {node.name: read(session.graph, node) for node in stored}
    values = session.run(reads)
    weights = {name: ConstantIr.of(values[name], x.dtype) for name, x in reads.items()}
    signature = signatures.described(signatures.of_names(sources, results), graph, None)
    return Contents(graph, {signatures.DEFAULT: signature}, weights)


def read(graph: tf.Graph, node: NodeIr) -> tf.Tensor:
    """Every `tf.Variable` has a plain read already, so that a finalized graph will do."""
    op = graph.get_operation_by_name(node.name)
    [handle] = op.outputs
    if handle.dtype != tf.resource:
        return handle
    for reader in handle.consumers():
        if isinstance(wrap(reader), ops.ReadVariableOpInst) and not reader.control_inputs:
            return reader.outputs[0]
    return ops.read_variable_op(handle, dtype=op.get_attr("dtype")).value()
