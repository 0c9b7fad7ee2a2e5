"""The part of a stored graph that its signatures run, with its calls inlined."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import tensorflow as tf

from tfops.errors import ArgumentTypeError, GraphError
from tfops.graphs import editing, graph_defs, inlining, kernels
from tfops.graphs.graph_defs import Edge, Node, Nodes
from tfops.graphs.library import OUTPUT_TYPES_ATTR, Library
from tfops.models import signatures
from tfops.models.reading import twins
from tfops.models.reading.files import Stored
from tfops.runtime.calls.sources import DIM_NAMES_ATTR
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef, SignatureDef
from tfops.schema.traits import Trait
from tfops.shapes.graph import lenient_shapes

Names = Iterable[str] | None
Signatures = dict[str, SignatureDef]


class Serving(NamedTuple):
    graph_def: GraphDef  # in which each input is a placeholder
    signatures: Signatures
    is_declared: bool  # whether the signatures are the file's own
    targets: list[str]
    whole: Nodes  # all that is stored
    library: Library

    @property
    def outputs(self) -> list[str]:
        found = (signatures.names_of(each.outputs) for each in self.signatures.values())
        return list(dict.fromkeys(name for names in found for name in names))


def declared(stored: Stored) -> Signatures:
    """Copies. A name that starts with `__` stands for a node to run, and is no signature."""
    found = sorted(stored.about.signature_def.items())
    return {n: SignatureDef.FromString(s.SerializeToString()) for n, s in found if n[:2] != "__"}


def serving(
    stored: Stored, inputs: Names, outputs: Names, only: str | None = None, cuts: Sequence[str] = ()
) -> Serving:
    """Given `inputs` or `outputs`, it has one signature, of those. `only` names one to keep.

    The inner tensors in `cuts` become inputs, in place of what they are made from.
    """
    library = Library.of(stored.graph_def.library, stored.about.meta_info_def.stripped_op_list.op)
    whole = graph_defs.read_nodes(stored.graph_def.node)
    offered = {n: s for n, s in declared(stored).items() if only in (None, n)}
    targets = [fetch[1:] for fetch in stored.fetches if fetch[0] == "^"]
    is_declared = bool(offered) and inputs is None and outputs is None
    if is_declared:
        twins.share_tensors(offered, whole, library)
        roots = [n for s in offered.values() for side in _sides(s) for n in side]
        nodes = inlining.inline(editing.needed(whole, nodes_named(roots, whole)), library)
    else:
        nodes = inlining.inline(whole, library)
        if outputs is None and offered:
            name = signatures.choose(offered, None, "it")
            outputs = signatures.names_of(offered[name].outputs)
        elif outputs is None:
            outputs = [fetch for fetch in stored.fetches if fetch[0] != "^"] or _unread(
                nodes, library
            )
        offered = {signatures.DEFAULT: _signature(nodes, inputs, outputs)}
        roots = [name for side in _sides(offered[signatures.DEFAULT]) for name in side]
        nodes = editing.needed(nodes, [*nodes_named(roots, nodes), *targets])
    if cuts:
        name = signatures.choose(offered, None, "it")
        offered, is_declared = {name: _cut(offered[name], _by_key(cuts, "inputs"), nodes)}, False
    nodes = _with_placeholders(_with_types(nodes, offered, library), offered, library, stored)
    roots = [name for each in offered.values() for side in _sides(each) for name in side]
    nodes = editing.needed(nodes, [*nodes_named(roots, nodes), *targets])
    graph_def = editing.assembled(nodes, library, stored.graph_def)
    _name_sizes(graph_def, offered)
    return Serving(graph_def, offered, is_declared, targets, whole, library)


def nodes_named(tensors: Iterable[str], nodes: Nodes) -> list[str]:
    found = {name: graph_defs.edge(name)[0] for name in tensors}
    if missing := [name for name, node in found.items() if node not in nodes]:
        raise GraphError(f"the graph has no tensor {missing[0]!r}")
    return list(found.values())


def unknown_ops(graph_def: GraphDef) -> list[str]:
    """Those that can neither run nor be lowered in this process."""
    used = {node.op for _, node in kernels.all_nodes(graph_def)}
    used -= {function.signature.name for function in graph_def.library.function}
    return sorted(op for op in used if not (describe(op).installed or describe(op).lowering))


def _sides(signature: SignatureDef) -> tuple[list[str], list[str]]:
    return signatures.names_of(signature.inputs), signatures.names_of(signature.outputs)


def _is(node: Node, *traits: Trait) -> bool:
    return describe(node.proto.op).has(*traits)


# Files with no signatures.


def _unread(nodes: Nodes, library: Library) -> list[str]:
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
            found += [f"{name}:{i}" for i, dtype in enumerate(dtypes) if dtype != tf.resource]
    return found


def _signature(nodes: Nodes, inputs: Names, outputs: Iterable[str]) -> SignatureDef:
    results, given = _by_key(outputs, "outputs"), _by_key(inputs or (), "inputs")
    if not results:
        raise GraphError("the graph has no outputs; name some")
    nodes_named(given.values(), nodes)
    reached = _reached(nodes, [*given.values()], [*results.values()])
    sources = [n for n, node in nodes.items() if n in reached and _is(node, Trait.PLACEHOLDER)]
    if inputs is None:
        given = {f"{name}:0": f"{name}:0" for name in sources}
    for name in sources:
        if f"{name}:0" not in given.values() and not _is(nodes[name], Trait.HAS_DEFAULT):
            raise GraphError(f"the outputs need '{name}:0' among the inputs")
    return signatures.of_names(given, results)


def _by_key(names: Iterable[str], role: str) -> dict[str, str]:
    listed = [] if isinstance(names, str) else list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed):
        raise ArgumentTypeError(
            f"argument {role!r}: expected a list of tensor names, got {names!r}"
        )
    return {name: "{}:{}".format(*graph_defs.edge(name)) for name in listed}


def _reached(nodes: Nodes, inputs: Sequence[str], outputs: Sequence[str]) -> set[str]:
    """The nodes that run for these outputs, when those inputs are fed."""
    fed = set(map(graph_defs.edge, inputs))

    def needs(name: str) -> list[str]:
        return [edge[0] for edge in nodes[name].inputs if edge not in fed] + nodes[name].controls

    computed = (name for name in outputs if graph_defs.edge(name) not in fed)
    return graph_defs.reachable(nodes_named(computed, nodes), needs)


# Cutting at inner tensors.


def inner_names(stored: Stored, names: Iterable[str]) -> list[str]:
    """Returns those of the names that stand for no input of the file."""
    offered = declared(stored).values()
    known = {name for each in offered for name in (*each.inputs, *_sides(each)[0])}
    known.update(n.name for n in stored.graph_def.node if describe(n.op).has(Trait.PLACEHOLDER))
    return [name for name in names if not {name, f"{name}:0", name.removesuffix(":0")} & known]


def _cut(signature: SignatureDef, inner: Mapping[str, str], nodes: Nodes) -> SignatureDef:
    if wrong := [key for key, name in inner.items() if graph_defs.edge(name)[0] not in nodes]:
        raise GraphError(
            f"{wrong[0]!r} is no input, and no tensor that the outputs need; its inputs are "
            + ", ".join(repr(key.removesuffix(":0")) for key in sorted(signature.inputs))
        )
    inputs, outputs = _sides(signature)
    reached = _reached(nodes, [*inputs, *inner.values()], outputs)
    read = {edge for name in reached for edge in nodes[name].inputs}
    read.update(map(graph_defs.edge, outputs))
    for key, info in list(signature.inputs.items()):
        edges = map(graph_defs.edge, signatures.names_in(info))
        if not any(edge in read or edge[0] in reached for edge in edges):
            del signature.inputs[key]
            signature.defaults.pop(key, None)
    for key, name in inner.items():
        signature.inputs[key].name = name
    return signature


# What the signatures tell about the graph.


def _with_types(nodes: Nodes, offered: Signatures, library: Library) -> Nodes:
    """Notes on a node of an unknown op what it yields, which later only the node can tell."""
    stated: dict[str, dict[int, int]] = {}
    for info in (info for each in offered.values() for info in each.outputs.values()):
        name, index = graph_defs.edge(info.name)
        stated.setdefault(name, {})[index] = info.dtype or tf.variant.as_datatype_enum
    result = dict(nodes)
    for name, node in nodes.items():
        if describe(node.proto.op).signature or node.proto.op in library.functions:
            continue
        types = [dtype.as_datatype_enum for dtype in library.output_dtypes(node.proto)]
        if not types and any(slots := stated.get(name, {})):
            types = [slots.get(i, tf.variant.as_datatype_enum) for i in range(max(slots) + 1)]
        if types:
            result[name] = node._replace(proto=NodeDef())
            result[name].proto.CopyFrom(node.proto)
            result[name].proto.attr[OUTPUT_TYPES_ATTR].list.type[:] = types
    return result


def _with_placeholders(
    nodes: Nodes, offered: Signatures, library: Library, stored: Stored
) -> Nodes:
    """Any tensor may be fed, but a rewrite must see that it is. Renames inputs in `offered`."""
    sides = [_sides(signature) for signature in offered.values()]
    fed = dict.fromkeys(graph_defs.edge(name) for inputs, _ in sides for name in inputs)
    inner = [e for e in fed if not _is(nodes[e[0]], Trait.PLACEHOLDER, Trait.VARIABLE)]
    if not inner:
        return nodes
    shapes = lenient_shapes(stored.graph_def, nodes, library)
    computed = set().union(*(_reached(nodes, *pair) for pair in sides))
    result: Nodes = dict(nodes)
    moved: dict[Edge, Edge] = {}
    added: Nodes = {}
    for name, index in inner:
        dtypes = library.output_dtypes(nodes[name].proto)
        if index >= len(dtypes):
            raise GraphError(f"the graph has no tensor '{name}:{index}' of a known dtype")
        source, place = (name, index), name
        if len(dtypes) == 1:  # the placeholder takes the node's name
            source = editing.free_name(f"{name}/default", result), 0
            result[source[0]] = nodes[name]
        else:
            place = editing.free_name(f"{name}/input_{index}", result)
            moved[name, index] = place, 0
        added[place] = graph_defs.new_node(
            "PlaceholderWithDefault" if name in computed else "Placeholder",
            [source] * (name in computed),
            dtype={"type": dtypes[index].as_datatype_enum},
            shape={"shape": tf.TensorShape(shapes[name][index].static_shape).as_proto()},
        )
    _rename(offered, moved)
    return {
        name: node._replace(inputs=[moved.get(edge, edge) for edge in node.inputs])
        for name, node in result.items()
    } | added


def _rename(offered: Signatures, moved: Mapping[Edge, Edge]) -> None:
    for signature in offered.values():
        for info in (*signature.inputs.values(), *signature.outputs.values()):
            for holder, field in signatures.places_in(info):
                if new := moved.get(graph_defs.edge(getattr(holder, field))):
                    setattr(holder, field, f"{new[0]}:{new[1]}")


def _name_sizes(graph_def: GraphDef, offered: Signatures) -> None:
    inputs = [info for signature in offered.values() for info in signature.inputs.values()]
    dims = {graph_defs.edge(info.name)[0]: info.tensor_shape.dim for info in inputs}
    names = {
        node: [dim.name if dim.name.isidentifier() else "" for dim in listed]
        for node, listed in dims.items()
        if any(dim.name for dim in listed)
    }
    for node in graph_def.node if names else ():
        if node.name in names and DIM_NAMES_ATTR not in node.attr:
            node.attr[DIM_NAMES_ATTR].list.s.extend(name.encode() for name in names[node.name])
