"""From the IR to a GraphDef."""

from __future__ import annotations

import itertools

from tfops.graphs import graph_defs, kernels, lowering, tensor_names
from tfops.ir import attr_values, constants, records
from tfops.ir.nodes import GraphData, index_of, library_of
from tfops.ir.tensors import TensorIr
from tfops.runtime.registry import describe
from tfops.schema.attrs import Attr
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait
from tfops.shapes.static import known_of, stand_in


def to_graph_def(graph: GraphData, strip_defaults: bool = False) -> GraphDef:
    return constants.put_weights_back(outline(graph, strip_defaults))


def outline(graph: GraphData, strip_defaults: bool = False) -> GraphDef:
    """Returns a GraphDef that only refers to the weights, and so is not for TensorFlow."""
    aliases = _aliases(graph)
    names = {name: name for name in index_of(graph).by_name}
    for name in aliases.keys() & names.keys():
        names[name] = next(
            new
            for i in itertools.count(1)
            if (new := f"{name}_{i}") not in names and new not in aliases
        )

    def reference(tensor: TensorIr) -> str:
        node, index = index_of(graph).producers[tensor.id]
        return tensor_names.reference((names[node.name], index))

    result = GraphDef(versions={"producer": graph.version, "min_consumer": graph.min_consumer})
    result.versions.bad_consumers.extend(graph.bad_consumers)
    lowered_inputs = {}
    for node in graph.nodes:
        control_inputs = [f"^{names[name]}" for name in node.control_inputs]
        proto = result.node.add(name=names[node.name], op=node.op_type, device=node.device)
        proto.input.extend([*map(reference, node.inputs), *control_inputs])
        attr_values.write_raw(node.extra_attrs, proto.attr)
        is_constant = describe(node.op_type).has(Trait.CONSTANT)
        value = getattr(node.operation, "value", None) if is_constant else None
        is_weight = value is not None and constants.is_weight(value)
        records.write_attrs(node.operation, proto.attr, large_data=not is_weight)
        if value and is_weight:
            constants.write_by_reference(value, proto.attr["value"].tensor)
        graph_defs.move_colocations(proto, names.get)
        if describe(node.op_type).must_lower:
            lowered_inputs.update({reference(t): known_of(t.symbolic) for t in node.inputs})
    for name, tensors in aliases.items():
        slots = [tensors.get(index, tensors[max(tensors)]) for index in range(max(tensors) + 1)]
        alias = result.node.add(name=name, op="IdentityN", input=map(reference, slots))
        alias.attr["T"].list.type.extend(tensor.dtype.as_datatype_enum for tensor in slots)
        if len(slots) == 1:
            alias.op, alias.attr["T"].type = "Identity", slots[0].dtype.as_datatype_enum
    library = library_of(graph.functions)
    library.write(library.functions, result.library)
    lowering.lower_in_place(result, lambda name, dtype: stand_in(dtype, lowered_inputs[name]))
    drop_defaults(result, strip_defaults)
    return result


def _aliases(graph: GraphData) -> dict[str, dict[int, TensorIr]]:
    """The outputs whose names need a node of their own, since a rewrite has moved the tensor."""
    named: dict[str, dict[int, TensorIr]] = {}
    moved = set()
    for (name, index), tensor in index_of(graph).named_outputs.items():
        named.setdefault(name, {})[index] = tensor
        node, slot = index_of(graph).producers[tensor.id]
        if (node.name, slot) != (name, index):
            moved.add(name)
    return {name: tensors for name, tensors in named.items() if name in moved}


def drop_defaults(graph_def: GraphDef, all_of_them: bool = True) -> None:
    """Those of attrs that this TensorFlow lacks are always dropped."""
    droppable: dict[str, list[Attr]] = {}
    for _, node in kernels.all_nodes(graph_def):
        if node.op not in droppable:
            op = describe(node.op)
            known = op.installed.attrs if op.installed else {}
            attrs = (op.signature.attrs if op.signature else {}) | known
            droppable[node.op] = [a for n, a in attrs.items() if all_of_them or n not in known]
        for attr in droppable[node.op]:
            if attr.name in node.attr and node.attr[attr.name] == attr.default_proto:
                del node.attr[attr.name]
