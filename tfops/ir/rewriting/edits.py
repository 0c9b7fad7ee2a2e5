"""`GraphIr.replace` and `redirect`, which change only what they are told to."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from tfops.errors import ArgumentTypeError
from tfops.graphs.library import called_functions
from tfops.ir import records
from tfops.ir.nodes import FunctionData, GraphData, NodeIr, index_of
from tfops.ir.records import OpIr
from tfops.ir.rewriting.changes import create
from tfops.ir.rewriting.editor import Editor
from tfops.ir.rewriting.rebuilding import G, light_node_def, rebuild
from tfops.ir.tensors import TensorIr
from tfops.shapes.expr import SymExpr


def replace(graph: G, changes: Mapping[str, OpIr | Sequence[OpIr]]) -> G:
    listed = {name: [c] if isinstance(c, OpIr) else c for name, c in changes.items()}
    for name, change in listed.items():
        if not (
            isinstance(change, list | tuple) and change and all(isinstance(c, OpIr) for c in change)
        ):
            raise ArgumentTypeError(
                f"node {name!r}: expected a record or a list of them, got {changes[name]!r}"
            )
    editor, changed, moved = Editor(graph, keep_unused=True), set[str](), dict[TensorIr, TensorIr]()
    ids = (t.id for change in listed.values() for each in change for t in records.outputs_of(each))
    editor._new_id = itertools.count(max([editor.new_id(), *ids]) + 1).__next__
    for name, (*helpers, record) in listed.items():
        old = graph.node(name)
        changed.update(editor.set_records(old, [*helpers, _with_own_shape(graph, old, record)]))
        moved.update(zip(old.outputs, editor.node(name).outputs, strict=False))
    return rebuild(graph, editor._by_name(), moved, changed)


def redirect(graph: G, uses: Mapping[TensorIr, TensorIr]) -> G:
    for tensor in (*uses, *uses.values()):
        graph.producer(tensor)
    editor = Editor(graph, keep_unused=True)
    moved = {old: _in_order_of(editor, old, new) for old, new in uses.items()}
    return rebuild(graph, editor._by_name(), moved, set())


def _in_order_of(editor: Editor, old: TensorIr, new: TensorIr) -> TensorIr:
    """Returns `new`, after the control inputs of the nodes that only `old` needs."""
    controls: dict[str, None] = {}
    pending, seen, maker, source = [old], {new.id}, editor.producer(new), editor.producer(old)
    while pending and old not in maker.inputs:
        if (tensor := pending.pop()).id not in seen:
            seen.add(tensor.id)
            if (node := editor.producer(tensor)) is not maker:
                controls.update(dict.fromkeys(filter(editor.is_ordering, node.control_inputs)))
                pending += [each for each in node.inputs if len(editor.consumers(each)) == 1]
    if not (lost := tuple(name for name in controls if name not in maker.control_inputs)):
        return new
    name = editor.free_name(f"{source.name}/after")
    editor.put(
        after := NodeIr(name, source.device, lost, create("Identity", new, new_id=editor.new_id))
    )
    return after.outputs[0]


def _with_own_shape(graph: GraphData, old: NodeIr, record: OpIr) -> OpIr:
    """`dataclasses.replace` of a source's attrs leaves its output as it was."""
    new = dataclasses.replace(old, operation=record)
    if new.inputs or new.outputs != old.outputs or record == old.operation:
        return record
    ids, attrs = [tensor.id for tensor in new.outputs], light_node_def(new).attr
    found = records.infer_outputs(index_of(graph).library, new.op_type, attrs, [], ids)
    outputs = []
    for before, known in zip(old.outputs, found, strict=True):
        if known.shape and before.shape and len(known.shape) == len(before.shape):
            pairs = zip(known.shape, before.shape, strict=True)  # an open size keeps its name
            sizes = (
                b if isinstance(a, SymExpr) and isinstance(b, SymExpr) else a for a, b in pairs
            )
            known = dataclasses.replace(known, shape=tuple(sizes))
        outputs.append(TensorIr.of(before.id, known, before.dtype))
    return records.rewired(record, [], outputs)


def with_functions(graph: G, functions: tuple[FunctionData, ...]) -> G:
    """Infers the shapes again from the nodes that call any."""
    graph = dataclasses.replace(graph, functions=functions)
    names = {function.name for function in functions}
    callers = {
        node.name
        for node in graph.nodes
        if not names.isdisjoint(called_functions([light_node_def(node)]))
    }
    return rebuild(graph, dict(index_of(graph).by_name), {}, callers)
