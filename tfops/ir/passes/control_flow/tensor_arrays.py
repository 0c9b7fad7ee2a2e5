"""Part of `upgrade_control_flow`: TensorArrays become tensor lists.

Each op of a TensorArray takes a scalar, the flow, from the last op that wrote to it. The list takes
the place of that scalar, in loops and branches too, and the array's handle is needed no more.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import ir
from tfops.errors import GraphError
from tfops.ir import ConstantIr, Editor, GraphIr, NodeIr, TensorIr, Trait
from tfops.ir.passes.record_edits import rewired, sure_shape, yielding


def with_tensor_lists(graph: GraphIr) -> GraphIr:
    arrays = [node for node in graph.nodes if isinstance(node.operation, ir.TensorArrayV3OpIr)]
    if not arrays:
        return graph
    editor = Editor(graph, keep_unused=True)
    off_flow = Editor(graph).off_flow_arrays()
    lists: dict[TensorIr, TensorIr] = {}  # by the flows
    owners: dict[str, NodeIr] = {array.name: array for array in arrays}  # of each op, its array
    pending = [(array.outputs[1], array) for array in arrays]
    while pending:
        flow, array = pending.pop()
        if flow in lists:
            continue
        lists[flow] = TensorIr(editor.new_id(), (), tf.variant)
        for node in graph.consumers(flow):
            if editor.has(node, Trait.IDENTITY):
                flows = [y for x, y in zip(node.inputs, node.outputs, strict=True) if x == flow]
            elif editor.has(node, Trait.OLD_CONTROL_FLOW):
                flows = [y for y in node.outputs if y.dtype == flow.dtype]
            else:
                owners[node.name] = array
                flows = [getattr(node.operation, "flow_out", flow)]
            pending += [(each, array) for each in flows]
    for node in graph.nodes:
        if node.name in owners:
            _Translator(editor, node, lists).put_list_op(owners[node.name].operation)
        elif not lists.keys().isdisjoint(node.inputs):
            editor.put(
                NodeIr(node.name, node.device, node.control_inputs, rewired(node.operation, lists))
            )
    for reader in off_flow.values():
        raise GraphError(
            f"the TensorArrays stay, since {reader!r} may see a write that its flow has not passed"
        )
    return editor.finish()  # type: ignore[no-any-return]


class _Translator:
    def __init__(self, editor: Editor, node: NodeIr, lists: dict[TensorIr, TensorIr]) -> None:
        self._editor, self._node, self._lists = editor, node, lists

    def put_list_op(self, array: Any) -> None:
        node, old = self._node, self._node.operation
        cls, inputs, attrs = self._list_op(old, array)
        record = cls.create(*inputs, **attrs, new_id=self._editor.new_id)
        outputs = [self._lists.get(x, x) for x in node.outputs if x.dtype != tf.resource]
        self._editor.put(
            NodeIr(node.name, node.device, node.control_inputs, yielding(record, outputs))
        )

    def _list_op(self, old: Any, array: Any) -> tuple[Any, list[TensorIr], dict[str, object]]:
        typed = {"element_dtype": array.dtype}
        if old is array:
            return ir.TensorListReserveOpIr, [self._shape(old.element_shape), old.size], typed
        items = self._lists.get(getattr(old, "flow_in", old))
        match old:
            case _ if items is None:
                pass
            case ir.TensorArrayWriteV3OpIr():
                grows = {"resize_if_index_out_of_bounds": array.dynamic_size}
                return ir.TensorListSetItemOpIr, [items, old.index, old.value], grows
            case ir.TensorArrayReadV3OpIr():
                shape = self._shape(sure_shape(old.value))
                return ir.TensorListGetItemOpIr, [items, old.index, shape], typed
            case ir.TensorArrayScatterV3OpIr():
                return ir.TensorListScatterIntoExistingListOpIr, [items, old.value, old.indices], {}
            case ir.TensorArrayGatherV3OpIr():
                whole = sure_shape(old.value)
                shape = self._shape(whole[1:] if whole else old.element_shape)
                return ir.TensorListGatherOpIr, [items, old.indices, shape], typed
            case ir.TensorArrayConcatV3OpIr():
                rest = whole[1:] if (whole := sure_shape(old.value)) else old.element_shape_except0
                shape = self._shape(None if rest is None else [None, *rest])
                lengths = self._constant(np.zeros(0, np.int64))
                return ir.TensorListConcatV2OpIr, [items, shape, lengths], typed
            case ir.TensorArraySplitV3OpIr():
                return ir.TensorListSplitOpIr, [old.value, self._shape(None), old.lengths], {}
            case ir.TensorArraySizeV3OpIr():
                return ir.TensorListLengthOpIr, [items], {}
        node = self._node
        raise GraphError(f"the TensorArrays stay, since {node.name!r} is a {node.op_type}")

    def _shape(self, sizes: Sequence[int | None] | None) -> TensorIr:
        listed = -1 if sizes is None else [-1 if size is None else size for size in sizes]
        return self._constant(np.array(listed, np.int32))

    def _constant(self, value: object) -> TensorIr:
        """A control dependency on a reader of the flow puts it into the node's loop or branch."""
        editor, node, constant = self._editor, self._node, ConstantIr.of(value)
        anchor, name = (editor.free_name(f"{node.name}/{end}") for end in ("frame", "Const"))
        given = self._lists.get(node.inputs[-1], node.inputs[-1])
        editor.put(NodeIr(anchor, "", (), ir.IdentityOpIr.create(given, new_id=editor.new_id)))
        record = ir.ConstOpIr.create(value=constant, dtype=constant.dtype, new_id=editor.new_id)
        editor.put(NodeIr(name, node.device, (anchor,), record))
        return record.output
