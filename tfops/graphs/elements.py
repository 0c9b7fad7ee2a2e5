"""What users point at in a graph: tensors, nodes, Insts, variables and names."""

from __future__ import annotations

import reprlib
from collections.abc import Iterator

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.runtime.insts.inst import Input, Inst, node_of, outputs_of
from tfops.runtime.tf import variables
from tfops.runtime.tf.tensors import SymbolicTensor


def names_of(element: object) -> list[str]:
    """Of a tensor, or of the outputs of a node or an Inst; with none, of the node itself."""
    if isinstance(element, Inst):
        return [part.name for part in outputs_of(element) or [element.op]]
    if isinstance(element, tf.Operation):
        return [part.name for part in element.outputs or [element]]
    return [str(getattr(element, "name", element))]


def graphs_in(values: object) -> Iterator[tf.Graph]:
    for leaf in tf.nest.flatten(values):
        value = node_of(leaf) if isinstance(leaf, Inst) else leaf
        value = value.tensor if isinstance(value, Input) else value
        if isinstance(value, tf.Variable):
            yield from variables.graphs_of(value)
        elif isinstance(value, SymbolicTensor | tf.Operation):
            yield value.graph


def find(value: object, graph: tf.Graph, role: str) -> tf.Tensor | tf.Operation:
    """The tensor or operation that a fetch, or the key of a feed, stands for."""
    if isinstance(value, SymbolicTensor) and value.graph is graph:
        return value
    try:
        found = graph.as_graph_element(value)
    except TypeError:
        raise ArgumentTypeError(
            f"{role}: expected a tensor, an Inst or a name, got {reprlib.repr(value)}"
        ) from None
    except (AttributeError, KeyError, ValueError):
        name = value if isinstance(value, str) else getattr(value, "name", value)
        raise GraphError(f"{role} {name!r} is not in the graph being run") from None
    # A node's name stands for its output, where it has just one.
    by_name = isinstance(value, str) and isinstance(found, tf.Operation)
    return found.outputs[0] if by_name and len(found.outputs) == 1 else found
