"""Puts lookup tables into the form in which a session can keep them."""

from __future__ import annotations

from collections.abc import Iterable

import tensorflow as tf

from tfops.errors import ModelError
from tfops.graphs import editing, graph_defs
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import Library, called_functions
from tfops.models.reading.files import Stored
from tfops.runtime.registry import describe
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait

# Each takes the same inputs and attrs as its twin, but for the name.
_NAMED_TWINS = {
    "AnonymousHashTable": "HashTableV2",
    "AnonymousMutableDenseHashTable": "MutableDenseHashTableV2",
    "AnonymousMutableHashTable": "MutableHashTableV2",
    "AnonymousMutableHashTableOfTensors": "MutableHashTableOfTensorsV2",
}


def name_anonymous_tables(stored: Stored) -> None:
    """Names, in place, the anonymous tables that the objects of a SavedModel own.

    `tf.saved_model.load` makes each of them once. A session would make a new one in every run.
    """
    if not stored.about.object_graph_def.nodes:
        return
    graph_def = stored.graph_def
    library = Library.of(graph_def.library)
    # A model that was loaded and saved again makes its tables by calling functions.
    makers = [
        node
        for node in graph_def.node
        if describe(node.op).has(Trait.CALL) and library.output_dtypes(node) == [tf.resource]
    ]
    for node in graph_def.node:
        _name(node, node.name)
    for name in library.used_by(called_functions(makers)):
        for node in library.functions[name].node_def:
            if _name(node, f"{name}/{node.name}"):
                library.functions[name].signature.is_stateful = True


def _name(node: NodeDef, name: str) -> bool:
    if twin := _NAMED_TWINS.get(node.op):
        node.op, node.attr["shared_name"].s = twin, f"anonymous/{name}".encode()
    return bool(twin)


def require_named(served: Iterable[NodeDef], filled: Nodes) -> None:
    """Refuses a resource that loading fills, but that each later run would make anew."""
    for node in served:
        if node.name in filled and describe(node.op).has(Trait.ANONYMOUS_RESOURCE):
            raise ModelError(
                f"{node.name!r} is an anonymous resource ({node.op}), whose contents would be lost"
            )


def with_hidden_ranks(nodes: Nodes) -> Nodes:
    """Parses the keys of dense tables from strings, so that their rank is not known.

    Such a table's kernel imports a matrix of keys, but the op's shape function asks for a vector.
    """
    result = dict(nodes)
    for node in nodes.values():
        if not describe(node.proto.op).has(Trait.FILLS_TABLE) or len(node.inputs) < 2:
            continue
        name = node.inputs[1][0]
        if not describe((keys := result[name]).proto.op).has(Trait.CONSTANT):
            continue
        if len((value := keys.proto.attr["value"].tensor).tensor_shape.dim) > 1:
            text = tf.make_tensor_proto(value.SerializeToString(deterministic=True))
            source = editing.free_name(f"{name}/serialized", result)
            result[source] = graph_defs.new_node(
                "Const", [], keys.controls, dtype={"type": text.dtype}, value={"tensor": text}
            )
            result[name] = graph_defs.new_node(
                "ParseTensor", [(source, 0)], out_type={"type": value.dtype}
            )
    return result
