"""Asks TensorFlow Lite's converter which nodes it cannot take."""

from __future__ import annotations

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import graph_defs
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait


def refused_nodes(graph_def: GraphDef) -> list[str]:
    """A node that the converter folds or fuses away needs no kernel, so only a trial can tell."""
    operations = graph_defs.imported(graph_def).get_operations()
    depended_on = {other for op in operations for other in op.control_inputs}
    sources = [op for op in operations if describe(op.type).has(Trait.PLACEHOLDER)]
    fetches = [op for op in operations if not any(tensor.consumers() for tensor in op.outputs)]
    outputs = [
        tensor
        for op in fetches
        if op not in depended_on and not describe(op.type).has(Trait.PLACEHOLDER, Trait.SWITCH)
        for tensor in op.outputs
        if tensor.dtype not in (tf.resource, tf.variant)
    ]
    inputs = [op.outputs[0] for op in sources]
    for tensor in inputs:
        if tensor.shape.rank is None:  # as the converter takes those of a SavedModel
            tensor.set_shape([])
    try:
        tf.compat.v1.lite.TFLiteConverter(graph_def, inputs, outputs).convert()
    except Exception as error:  # its own class has no public name
        if found := culprits(error):
            return found
        raise GraphError(f"TensorFlow Lite cannot convert the graph: {summary(error)}") from None
    return []


def culprits(error: Exception) -> list[str]:
    """The nodes that a failed conversion names; one in a function as `function/node`."""
    found = []
    for each in getattr(error, "errors", ()):
        for place in each.location.call[:1]:
            node, _, function = place.name.partition("@")
            found.append(f"{function}/{node}" if function else node)
    return sorted(set(filter(None, found)))


def summary(error: Exception) -> str:
    """Without the whole converted program, which follows."""
    return str(error).strip().partition("\n")[0][:300]
