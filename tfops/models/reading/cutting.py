"""Works out the signature of the part of a stored graph that lies between named tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import graph_defs, tensor_names
from tfops.graphs.graph_defs import Node, Nodes
from tfops.graphs.library import Library
from tfops.models import signature_defs
from tfops.models.reading.files import Stored, declared
from tfops.models.signatures import Signature
from tfops.runtime.registry import describe
from tfops.schema.protos import SignatureDef
from tfops.schema.traits import Trait


def nodes_named(tensors: Iterable[str], nodes: Nodes) -> list[str]:
    found = {name: tensor_names.node_of(name) for name in tensors}
    if missing := [name for name, node in found.items() if node not in nodes]:
        raise GraphError(f"the graph has no tensor {missing[0]!r}")
    return list(found.values())


def sides(signature: SignatureDef) -> tuple[list[str], list[str]]:
    return signature_defs.names_of(signature.inputs), signature_defs.names_of(signature.outputs)


def _is(node: Node, *traits: Trait) -> bool:
    return describe(node.proto.op).has(*traits)


def unread_tensors(nodes: Nodes, library: Library) -> list[str]:
    """But for what saves or restores, and what a branch leaves over."""
    read = {need for node in nodes.values() for need in node.needs}
    keeping: set[str] = set()
    found = []
    for name, node in nodes.items():
        if _is(node, Trait.SAVES, Trait.RESTORES) or not keeping.isdisjoint(node.needs):
            keeping.add(name)
        elif name not in read and not _is(node, Trait.PLACEHOLDER, Trait.SWITCH):
            if any(_is(nodes[source], Trait.SWITCH) for source, _ in node.inputs):
                continue
            dtypes = library.output_dtypes(node.proto)
            dtypes = dtypes if dtypes or library.signature(node.proto.op) else [tf.variant]
            found += [
                tensor_names.of(name, i) for i, dtype in enumerate(dtypes) if dtype != tf.resource
            ]
    return found


def _by_key(names: Iterable[str], role: str) -> dict[str, str]:
    listed = [] if isinstance(names, str) else list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise ArgumentTypeError(
            f"argument {role!r}: expected a list of tensor names, got {names!r}"
        )
    return {name: tensor_names.full(name) for name in listed}


def reached_nodes(nodes: Nodes, inputs: Sequence[str], outputs: Sequence[str]) -> set[str]:
    """The nodes that run for these outputs, when those inputs are fed."""
    fed = set(map(tensor_names.edge, inputs))

    def needs(name: str) -> list[str]:
        return [edge[0] for edge in nodes[name].inputs if edge not in fed] + nodes[name].controls

    computed = (name for name in outputs if tensor_names.edge(name) not in fed)
    return graph_defs.reachable(nodes_named(computed, nodes), needs)


def inner_names(stored: Stored, names: Iterable[str]) -> list[str]:
    """Returns those of the names that stand for no input of the file."""
    offered = [Signature.of(each) for each in declared(stored).values()]
    nodes = (node for node in stored.graph_def.node if describe(node.op).has(Trait.PLACEHOLDER))
    known = {tensor_names.of(node.name) for node in nodes}
    return [
        key
        for key, name in _by_key(names, "cuts").items()
        if name not in known and all(each.input_key(key) is None for each in offered)
    ]


def signature_between(
    nodes: Nodes, inputs: Iterable[str] | None, outputs: Iterable[str]
) -> SignatureDef:
    """The names are its keys. By default, the inputs are the placeholders that the outputs need."""
    signature = signature_defs.of_names(_by_key(inputs or (), "inputs"), {})
    nodes_named(sides(signature)[0], nodes)
    return with_outputs(signature, outputs, nodes, may_add_inputs=inputs is None)


def with_outputs(
    signature: SignatureDef, outputs: Iterable[str], nodes: Nodes, may_add_inputs: bool = True
) -> SignatureDef:
    """Changes it. Each output is one of its keys, or else the name of a tensor."""
    if not (wanted := _by_key(outputs, "outputs")):
        raise GraphError("the graph has no outputs; name some")
    for key in signature.outputs.keys() - wanted.keys():
        del signature.outputs[key]
    for key in wanted.keys() - signature.outputs.keys():
        signature.outputs[key].name = wanted[key]
    fed, fetched = sides(signature)
    takes_defaults = may_add_inputs and not fed
    for name in reached_nodes(nodes, fed, fetched):
        if _is(nodes[name], Trait.PLACEHOLDER) and (tensor := tensor_names.of(name)) not in fed:
            is_optional = _is(nodes[name], Trait.HAS_DEFAULT)
            if not (may_add_inputs or is_optional):
                raise GraphError(f"the outputs need {tensor!r} among the inputs")
            if takes_defaults or not is_optional:
                signature.inputs[tensor].name = tensor
    return signature


def cut_at(signature: SignatureDef, names: Iterable[str], nodes: Nodes) -> SignatureDef:
    """Changes it: these inner tensors become inputs, and inputs that only they needed go."""
    inner = _by_key(names, "cuts")
    if wrong := [key for key, name in inner.items() if tensor_names.node_of(name) not in nodes]:
        raise GraphError(
            f"{wrong[0]!r} is no input, and no tensor that the outputs need; its inputs are "
            + ", ".join(repr(tensor_names.short(key)) for key in sorted(signature.inputs))
        )
    inputs, outputs = sides(signature)
    reached = reached_nodes(nodes, [*inputs, *inner.values()], outputs)
    read = {edge for name in reached for edge in nodes[name].inputs}
    read.update(map(tensor_names.edge, outputs))
    for key, info in list(signature.inputs.items()):
        edges = map(tensor_names.edge, signature_defs.names_in(info))
        if not any(edge in read or edge[0] in reached for edge in edges):
            del signature.inputs[key]
            signature.defaults.pop(key, None)
    for key, name in inner.items():
        signature.inputs[key].name = name
    return signature
