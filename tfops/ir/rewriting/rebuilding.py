"""Makes a whole graph again after a change: reconnects its nodes, and infers their shapes."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TypeVar

from tfops.errors import DTypeError, Error, GraphError
from tfops.ir import attr_values, records
from tfops.ir.nodes import GraphData, NodeIr, OutputIr, in_order, index_of, producers
from tfops.ir.tensors import TensorIr
from tfops.runtime.registry import describe
from tfops.schema.protos import NodeDef
from tfops.schema.traits import Trait

G = TypeVar("G", bound=GraphData)


def rebuild(
    graph: G,
    nodes: dict[str, NodeIr],
    moved: Mapping[TensorIr, TensorIr],
    changed: set[str],
    targets: tuple[str, ...] | None = None,
) -> G:
    """Moves the uses of tensors, and infers shapes again from the `changed` nodes on."""
    final = _final_places(moved)
    for name, node in nodes.items():
        if any(tensor.id in final for tensor in node.inputs):
            # The node that yields the new tensor may be made from the old one.
            own = {tensor.id for tensor in node.outputs}
            inputs = [
                t if final.get(t.id, t).id in own else final.get(t.id, t) for t in node.inputs
            ]
            if not _alike(inputs, node.inputs):
                changed.add(name)
            nodes[name] = _rewired(node, inputs, node.outputs)
    sources = producers(nodes.values())
    current = {id: node.outputs[index] for id, (node, index) in sources.items()}
    order = [node.name for node in in_order(nodes, sources)]
    merges = [name for name in order if describe(nodes[name].op_type).has(Trait.MERGE)]
    while True:
        for node in map(nodes.__getitem__, order):
            inputs = [current[tensor.id] for tensor in node.inputs]
            if node.name in changed or not _alike(inputs, node.inputs):
                is_derived = inputs or describe(node.op_type).has(Trait.CONSTANT)
                outputs = _inferred(graph, node, inputs, sources) if is_derived else node.outputs
                current.update((tensor.id, tensor) for tensor in outputs)
                nodes[node.name] = _rewired(node, inputs, outputs)
        # A change in a TensorFlow 1 loop's body reaches its Merge nodes, whose shapes then widen.
        seen = [nodes[name].inputs for name in merges]
        if all(_alike([current[t.id] for t in inputs], inputs) for inputs in seen):
            break
        changed = set()
    for name, node in nodes.items():
        if describe(node.op_type).has(Trait.MERGE):  # it comes before its loop's last node
            nodes[name] = _rewired(node, [current[t.id] for t in node.inputs], node.outputs)
    fetches = [(name, final.get(tensor.id, tensor)) for name, tensor in graph.outputs]
    named = tuple(OutputIr(name, current.get(tensor.id, tensor)) for name, tensor in fetches)
    targets = graph.targets if targets is None else targets
    return dataclasses.replace(graph, nodes=tuple(nodes.values()), outputs=named, targets=targets)


def _final_places(moved: Mapping[TensorIr, TensorIr]) -> dict[int, TensorIr]:
    """Where each tensor's uses end up, by its id: if a moves to b and b to c, a's go to c."""
    for old, new in moved.items():
        if old.dtype != new.dtype:
            raise DTypeError(f"{new!r} cannot take the place of {old!r}")
    final = {old.id: new for old, new in moved.items() if old.id != new.id}
    for start in final:
        path = {start: None}
        end = final[start]
        while end.id in final:
            if end.id in path:
                raise GraphError(f"the uses of {end!r} would be moved in a circle")
            path[end.id], end = None, final[end.id]
        final.update(dict.fromkeys(path, end))
    return final


def _alike(first: Sequence[TensorIr], second: Sequence[TensorIr]) -> bool:
    """Whether all that is known of them is the same, but perhaps for their ids."""
    return all(a is b or a.symbolic == b.symbolic for a, b in zip(first, second, strict=True))


def _rewired(node: NodeIr, inputs: Sequence[TensorIr], outputs: Sequence[TensorIr]) -> NodeIr:
    operation = records.rewired(node.operation, inputs, outputs)
    return NodeIr(node.name, node.device, node.control_inputs, operation, node.extra_attrs)


def _inferred(
    graph: GraphData,
    node: NodeIr,
    inputs: Sequence[TensorIr],
    sources: Mapping[int, tuple[NodeIr, int]],
) -> list[TensorIr]:
    # A loop's later turns may differ from what was known of them before.
    known = [
        TensorIr(t.id, None, t.dtype)
        if describe(sources[t.id][0].op_type).has(Trait.BACK_EDGE)
        else t
        for t in inputs
    ]
    ids = [tensor.id for tensor in node.outputs]
    try:
        found = records.infer_outputs(
            index_of(graph).library, node.op_type, light_node_def(node).attr, known, ids
        )
    except Error as error:
        raise error.within(f"node {node.name!r} ({node.op_type})") from None
    pairs = zip(node.outputs, found, strict=True)
    return [
        old if old.symbolic == new else TensorIr.of(old.id, new, old.dtype) for old, new in pairs
    ]


def light_node_def(node: NodeIr) -> NodeDef:
    """Its op and attrs, without the data of large constants."""
    proto = NodeDef(op=node.op_type)
    attr_values.write_raw(node.extra_attrs, proto.attr)
    records.write_attrs(node.operation, proto.attr, large_data=False)
    return proto
