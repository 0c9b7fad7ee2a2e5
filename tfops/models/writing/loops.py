"""Gives each signature its own copy of any loop over tensor lists.

TensorFlow Lite's converter changes the types of such a loop's functions, and fails on a second use.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import tensorflow as tf

from tfops.graphs import editing, graph_defs, tensor_names
from tfops.models import signatures
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef, NodeDef, SignatureDef
from tfops.schema.traits import Trait


def unshare(graph_def: GraphDef, offered: Mapping[str, SignatureDef]) -> None:
    """Changes both in place. The default signature keeps its tensors."""
    if not any(map(_has_lists, graph_def.node)):
        return
    nodes, taken = graph_defs.read_nodes(graph_def.node), set[str]()
    for key in signatures.in_order(offered):
        outputs = [info for info in offered[key].outputs.values() if info.name]
        needed = editing.needed(nodes, [tensor_names.node_of(info.name) for info in outputs])
        loops = {name for name, node in needed.items() if _has_lists(node.proto)}
        readers: dict[str, list[str]] = {name: [] for name in needed}
        for name, node in needed.items():
            for need in node.needs:
                readers[need].append(name)
        later = graph_defs.reachable(loops & taken, readers.__getitem__)
        taken |= loops
        scope = editing.free_name("copy", {name.partition("/")[0] for name in nodes})
        names = {name: f"{scope}/{name}" for name in needed if name in later}
        nodes |= (copies := editing.renamed({name: nodes[name] for name in names}, names))
        for name, node in copies.items():
            node.write(name, graph_def.node.add(), nodes, tensor_names.reference)
        for info in outputs:
            name, index = tensor_names.edge(info.name)
            info.name = tensor_names.of(names[name], index) if name in names else info.name
    _unshare_functions(graph_def)


def _has_lists(node: NodeDef) -> bool:
    is_loop = describe(node.op).has(Trait.LOOP)
    return is_loop and tf.variant.as_datatype_enum in node.attr["T"].list.type


def _unshare_functions(graph_def: GraphDef) -> None:
    functions = {function.signature.name: function for function in graph_def.library.function}
    used: set[str] = set()

    def visit(nodes: Iterable[NodeDef]) -> None:
        for node in filter(_has_lists, nodes):
            for called in (value.func for value in node.attr.values() if value.HasField("func")):
                if called.name in used:
                    (copy := graph_def.library.function.add()).CopyFrom(functions[called.name])
                    called.name = copy.signature.name = editing.free_name(called.name, functions)
                    functions[called.name] = copy
                used.add(called.name)
                visit(functions[called.name].node_def)

    visit(graph_def.node)
