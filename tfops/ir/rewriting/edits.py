"""`GraphIr.replace` and `redirect`, on an editor that changes only what it is told to."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

from tfops.errors import ArgumentTypeError
from tfops.graphs import editing
from tfops.graphs.library import called_functions
from tfops.ir import records
from tfops.ir.nodes import FunctionIr, GraphData, NodeIr, index_of
from tfops.ir.records import OpIr
from tfops.ir.rewriting.mutable import MutableGraph, create
from tfops.ir.rewriting.rebuilding import G, light_node_def, rebuild
from tfops.ir.tensors import TensorIr
from tfops.runtime.lowering import tags
from tfops.schema.traits import Trait
from tfops.shapes.expr import SymExpr


class _ExactEditor(MutableGraph):
    """Dead nodes stay, and a record keeps the output tensors that its maker gave it."""

    def put(self, name: str, operations: Sequence[OpIr]) -> list[str]:
        """Gives a node the last record, and makes nodes of the others. Returns all their names."""
        old, (*helpers, last) = self.node(name), operations
        is_framed = name in self._effects.conditional
        is_framed &= not self.has(NodeIr(name, "", (), last), Trait.OLD_CONTROL_FLOW)
        read = {
            t for each in operations for t in records.inputs_of(each) if t.id in self._producers
        }
        for source in map(self.producer, read if is_framed else ()):
            # A constant that was added for this change joins the frame.
            if self.has(source, Trait.CONSTANT) and not (
                source.control_inputs or self._users(source)
            ):
                frame = [*old.control_inputs, *map(self._anchor, old.inputs)]
                self.update_controls(source.name, add=frame)
        counts: dict[type, itertools.count[int]] = {}
        for helper in helpers:
            number = next(counts.setdefault(type(helper), itertools.count()))
            label = f"{type(helper).__name__.removesuffix('OpIr')}_{number}"
            self._pending.append(NodeIr(label, "", (), helper))
        added = self._set_operation(old, last, keep_order=is_framed)
        for helper_name in added:
            self.update_controls(helper_name, add=old.control_inputs)
        return [*added, name]

    def stand_in(self, old: TensorIr, new: TensorIr) -> TensorIr:
        """Returns `new`, after the control inputs of the nodes that only `old` needs."""
        controls: dict[str, None] = {}
        pending, seen, maker, source = [old], {new.id}, self.producer(new), self.producer(old)
        while pending and old not in maker.inputs:
            if (tensor := pending.pop()).id not in seen:
                seen.add(tensor.id)
                if (node := self.producer(tensor)) is not maker:
                    controls.update(dict.fromkeys(filter(self.is_ordering, node.control_inputs)))
                    pending += [each for each in node.inputs if len(self.consumers(each)) == 1]
        if not (lost := tuple(name for name in controls if name not in maker.control_inputs)):
            return new
        name = editing.free_name(f"{source.name}/after", self)
        operation = create("Identity", new, new_id=self._new_id)
        self._add(NodeIr(name, source.device, lost, operation), self._ranks[source.name])
        return self.node(name).outputs[0]

    def by_name(self) -> dict[str, NodeIr]:
        return {name: self.node(name) for name in self._nodes}

    def _drop_if_dead(self, first: str) -> None:
        pass

    def _with_outputs(self, operation: OpIr, node: NodeIr) -> NodeIr:
        is_same = records.op_type_of(operation) == node.op_type
        kept = tuple(pair for pair in node.extra_attrs if is_same and not tags.is_tag_attr(pair[0]))
        return _with_own_shape(
            self._graph, node, NodeIr(node.name, node.device, (), operation, kept)
        )


def replace(graph: G, changes: Mapping[str, OpIr | Sequence[OpIr]]) -> G:
    listed = {name: [c] if isinstance(c, OpIr) else c for name, c in changes.items()}
    for name, change in listed.items():
        if not (
            isinstance(change, list | tuple) and change and all(isinstance(c, OpIr) for c in change)
        ):
            raise ArgumentTypeError(
                f"node {name!r}: expected a record or a list of them, got {changes[name]!r}"
            )
    editor, changed, moved = _ExactEditor(graph), set[str](), dict[TensorIr, TensorIr]()
    ids = (t.id for change in listed.values() for each in change for t in records.outputs_of(each))
    editor._new_id = itertools.count(max([graph.new_ids()(), *ids]) + 1).__next__
    for name, change in listed.items():
        old = graph.node(name)
        changed.update(editor.put(name, change))
        moved.update(zip(old.outputs, editor.node(name).outputs, strict=False))
    return rebuild(graph, editor.by_name(), moved, changed)


def redirect(graph: G, uses: Mapping[TensorIr, TensorIr]) -> G:
    for tensor in (*uses, *uses.values()):
        graph.producer(tensor)
    editor = _ExactEditor(graph)
    moved = {old: editor.stand_in(old, new) for old, new in uses.items()}
    return rebuild(graph, editor.by_name(), moved, set())


def _with_own_shape(graph: GraphData, old: NodeIr, new: NodeIr) -> NodeIr:
    """`dataclasses.replace` of a source's attrs leaves its output as it was."""
    if new.inputs or new.outputs != old.outputs or new.operation == old.operation:
        return new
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
    return dataclasses.replace(new, operation=records.rewired(new.operation, [], outputs))


def with_functions(graph: G, functions: tuple[FunctionIr, ...]) -> G:
    """Infers the shapes again from the nodes that call any."""
    graph = dataclasses.replace(graph, functions=functions)
    names = {function.name for function in functions}
    callers = {
        node.name
        for node in graph.nodes
        if not names.isdisjoint(called_functions([light_node_def(node)]))
    }
    return rebuild(graph, dict(index_of(graph).by_name), {}, callers)
