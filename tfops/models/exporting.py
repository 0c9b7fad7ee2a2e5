"""Writes a `tf.Graph`, with the weights that a session holds for it, as a SavedModel."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from tfops.errors import ArgumentTypeError, Error, GraphError
from tfops.graphs import elements
from tfops.ir import GraphIr
from tfops.models import from_tensorflow, signatures
from tfops.models.data import ModelData
from tfops.models.writing import saving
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
        offered = {signatures.DEFAULT: signatures.between(graph, sources, results)}
        for node in graph.nodes:
            is_variable = describe(node.op_type).has(Trait.VARIABLE)
            if hasattr(node.operation, "shared_name") and not is_variable:
                raise GraphError(
                    f"{node.name!r} is a {node.op_type}, whose state would be lost; "
                    "only variables are saved"
                )
        model = ModelData(
            graph, signatures=offered, weights=from_tensorflow.weights_of(graph, session)
        )
        keys = {n: f"weights/{i}/.ATTRIBUTES/VARIABLE_VALUE" for i, n in enumerate(model.weights)}
        saving.save_folder(model, path, keys)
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
