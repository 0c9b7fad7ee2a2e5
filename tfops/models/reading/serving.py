"""The part of a stored graph that its signatures run, with its calls inlined."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing, graph_defs, inlining, kernels, tensor_names
from tfops.graphs.graph_defs import Nodes
from tfops.graphs.library import OUTPUT_TYPES_ATTR, Library
from tfops.graphs.tensor_names import Edge
from tfops.models import signature_defs, signatures
from tfops.models.data import Selection
from tfops.models.reading import cutting, duplicate_signatures
from tfops.models.reading.files import Stored, declared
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
    is_whole: bool  # whether the signatures are the file's own, uncut
    targets: list[str]
    whole: Nodes  # all that is stored
    library: Library

    @property
    def outputs(self) -> list[str]:
        found = (signature_defs.names_of(each.outputs) for each in self.signatures.values())
        return list(dict.fromkeys(name for names in found for name in names))


def serving(stored: Stored, selection: Selection) -> Serving:
    """Given `inputs`, `outputs` or `cuts`, it has one signature."""
    _, inputs, outputs, only, cuts = selection
    library = Library.of(stored.graph_def.library, stored.about.meta_info_def.stripped_op_list.op)
    whole, offered = graph_defs.read_nodes(stored.graph_def.node), declared(stored)
    targets = [fetch[1:] for fetch in stored.fetches if fetch[0] == "^"]
    if only is not None:
        signatures.choose(offered or {signatures.DEFAULT: None}, only, "it")
        offered = {name: each for name, each in offered.items() if name == only}

    def needed(nodes: Nodes) -> Nodes:
        roots = [name for each in offered.values() for side in cutting.sides(each) for name in side]
        return editing.needed(nodes, [*cutting.nodes_named(roots, nodes), *targets])

    if is_whole := bool(offered) and inputs is None and outputs is None:
        duplicate_signatures.share_tensors(offered, whole, library)
        nodes = inlining.inline(needed(whole), library)
    else:
        nodes = inlining.inline(whole, library)
        if offered and (inputs is None or outputs is None):
            own = offered[signatures.choose(offered, None, "it")]
            outputs = cutting.sides(own)[1] if outputs is None else outputs
        elif outputs is None:
            outputs = [fetch for fetch in stored.fetches if fetch[0] != "^"]
            outputs = outputs or cutting.unread_tensors(nodes, library)
        if offered and inputs is None:
            offered = {only or signatures.DEFAULT: cutting.with_outputs(own, outputs, nodes)}
        else:
            offered = {
                only or signatures.DEFAULT: cutting.signature_between(nodes, inputs, outputs)
            }
        nodes = needed(nodes)
    if cuts:
        name = signatures.choose(offered, None, "it")
        offered, is_whole = {name: cutting.cut_at(offered[name], cuts, nodes)}, False
    nodes = _with_placeholders(_with_types(nodes, offered, library), offered, library, stored)
    graph_def = editing.assembled(needed(nodes), library, stored.graph_def)
    _name_sizes(graph_def, offered)
    return Serving(graph_def, offered, is_whole, targets, whole, library)


def unknown_ops(graph_def: GraphDef) -> list[str]:
    """Those that can neither run nor be lowered in this process."""
    used = {node.op for _, node in kernels.all_nodes(graph_def)}
    used -= {function.signature.name for function in graph_def.library.function}
    return sorted(op for op in used if not (describe(op).installed or describe(op).lowering))


def _with_types(nodes: Nodes, offered: Signatures, library: Library) -> Nodes:
    """Notes on a node of an unknown op what it yields, which later only the node can tell."""
    stated: dict[str, dict[int, int]] = {}
    for info in (info for each in offered.values() for info in each.outputs.values()):
        name, index = tensor_names.edge(info.name)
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
    sides = [cutting.sides(signature) for signature in offered.values()]
    fed = dict.fromkeys(tensor_names.edge(name) for inputs, _ in sides for name in inputs)
    inner = [
        e for e in fed if not describe(nodes[e[0]].proto.op).has(Trait.PLACEHOLDER, Trait.VARIABLE)
    ]
    if not inner:
        return nodes
    shapes = lenient_shapes(stored.graph_def, nodes, library)
    computed = set().union(*(cutting.reached_nodes(nodes, *pair) for pair in sides))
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
            for holder, field in signature_defs.places_in(info):
                if new := moved.get(tensor_names.edge(getattr(holder, field))):
                    setattr(holder, field, tensor_names.of(new[0], new[1]))


def _name_sizes(graph_def: GraphDef, offered: Signatures) -> None:
    inputs = [info for signature in offered.values() for info in signature.inputs.values()]
    dims = {tensor_names.node_of(info.name): info.tensor_shape.dim for info in inputs}
    names = {
        node: [dim.name if dim.name.isidentifier() else "" for dim in listed]
        for node, listed in dims.items()
        if any(dim.name for dim in listed)
    }
    for node in graph_def.node if names else ():
        if node.name in names and DIM_NAMES_ATTR not in node.attr:
            node.attr[DIM_NAMES_ATTR].list.s.extend(name.encode() for name in names[node.name])
