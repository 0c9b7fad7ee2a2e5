"""Finds the nodes that reach outside the process, and takes out those that could do harm."""

from __future__ import annotations

import re
from collections.abc import Iterable

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing, graph_defs, kernels
from tfops.graphs.graph_defs import Node, Nodes
from tfops.graphs.library import Library
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef
from tfops.schema.traits import OUTSIDE, PATH_ATTRS, Trait

HARMFUL = (Trait.WRITES_FILES, Trait.USES_NETWORK, Trait.ENDS_PROCESS)
ALLOW_IO = "`allow_io=True`"

_ADDRESS = r"^[a-zA-Z][0-9a-zA-Z.]*://"  # as TensorFlow's file systems parse one, such as gs://


def uses_io(node: NodeDef, *traits: Trait) -> bool:
    """Whether the node's op has one of these traits, and its attrs ask it to use that."""
    if not describe(node.op).has(*traits):
        return False
    if node.op not in PATH_ATTRS:
        return True
    key, harmless = PATH_ATTRS[node.op]
    values = [*filter(None, [node.attr[key].s]), *node.attr[key].list.s] if key in node.attr else []
    return not all(re.fullmatch(harmless, value) for value in values)


def harmful_nodes(graph_def: GraphDef) -> list[str]:
    """Names the nodes that write files, open sockets or end the process, in functions too."""
    return [name for name, node in kernels.all_nodes(graph_def) if uses_io(node, *HARMFUL)]


def made_harmless(graph_def: GraphDef) -> GraphDef:
    """Returns the graph without the effects of its `harmful_nodes`, and reading only local files.

    Raises:
        GraphError: One of them computes a value that the graph needs.
    """
    if not any(uses_io(node, *OUTSIDE) for _, node in kernels.all_nodes(graph_def)):
        return graph_def
    library = Library.of(graph_def.library)
    for name, function in library.functions.items():
        if any(uses_io(node, *OUTSIDE) for node in function.node_def):
            body = library.body(name)
            body = body._replace(nodes=_harmless(body.nodes, body.results, library))
            library.functions[name] = library.definition(function, body)
    nodes = _harmless(graph_defs.read_nodes(graph_def.node), [], library)
    return editing.assembled(nodes, library, graph_def)


def _harmless(nodes: Nodes, results: Iterable[Edge], library: Library) -> Nodes:
    def stand_in(name: str, node: Node) -> Node:
        dtypes = library.output_dtypes(node.proto)
        if not dtypes:
            return graph_defs.new_node("NoOp", [], node.needs)
        if node.proto.op in PATH_ATTRS:  # a debugging op still computes its result
            proto = NodeDef()
            proto.CopyFrom(node.proto)
            del proto.attr[PATH_ATTRS[proto.op][0]]
            return node._replace(proto=proto)
        if dtypes == [tf.variant] and not describe(node.proto.op).has(Trait.USES_NETWORK):
            # A dataset that is cached on the disk has the elements of its source.
            return graph_defs.passing_on(node.inputs[:1], [dtypes[0].as_datatype_enum], node.needs)
        edges = (*results, *(edge for other in nodes.values() for edge in other.inputs))
        if all(source != name for source, _ in edges):
            return graph_defs.new_node("NoOp", [], node.needs)
        raise GraphError(
            f"{name!r} ({node.proto.op}) writes files or opens sockets, and the model needs its "
            f"result; if you trust the model, pass {ALLOW_IO}"
        )

    result: Nodes = {}
    for name, node in nodes.items():
        if uses_io(node.proto, *HARMFUL):
            result[name] = stand_in(name, node)
        elif uses_io(node.proto, Trait.READS_FILES):
            result |= _reading_locally(name, node, nodes, library)
        else:
            result[name] = node
    return result


def _reading_locally(name: str, node: Node, nodes: Nodes, library: Library) -> Nodes:
    """A path that is an address could carry a file's content away, so it is made one that fails."""
    signature = library.signature(node.proto.op)
    assert signature is not None
    is_by_attr = node.proto.op in PATH_ATTRS
    dtypes = signature.inputs.flat_dtypes(signature.attr_reader(node.proto.attr))
    paths = [slot for slot, dtype in enumerate(dtypes) if dtype == tf.string and not is_by_attr]
    has_address = any(re.match(_ADDRESS.encode(), value.s) for value in node.proto.attr.values())
    takes_queue = "queue_handle" in (arg.name for arg in signature.inputs)
    if has_address or takes_queue:
        raise GraphError(
            f"{name!r} ({node.proto.op}) may read from the network; if you trust the model, "
            f"pass {ALLOW_IO}"
        )
    spans = signature.inputs.spans(signature.attr_reader(node.proto.attr))
    handles = {slot for arg in signature.inputs if arg.is_ref for slot in spans[arg.name]}
    added: Nodes = {}
    inputs = list(node.inputs)
    for slot in (each for each in paths if each not in handles):
        own = editing.free_name(f"{name}/local_{slot}", nodes)
        refusal = rf"{ALLOW_IO} is needed to read \0".encode()
        attrs = {"pattern": {"s": _ADDRESS.encode()}, "rewrite": {"s": refusal}}
        added[own] = graph_defs.new_node("StaticRegexReplace", [inputs[slot]], [], **attrs)
        inputs[slot] = own, 0
    return added | {name: node._replace(inputs=inputs)}
