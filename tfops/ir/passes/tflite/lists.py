"""The rules of `for_tflite` for tensor lists.

The converter takes a list for a tensor of its items, so it must know their shape in advance, and
they must all have the same. Here a list is an int32 matrix instead, which quantisation leaves
alone. Each row has a header with its item's sizes, and then that item's bits, padded with zeros.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tfops import ops
from tfops.errors import GraphError
from tfops.ir import Editor, GraphIr, NodeIr, OpIr, Pass, TensorIr, Trait
from tfops.ir.passes.record_edits import rule_for
from tfops.ir.passes.tflite.arrays import Size, sizes
from tfops.ir.passes.tflite.variants import unwrapped

Tensor: TypeAlias = tf.Tensor
Shape: TypeAlias = Sequence[int | None]

_MOST_AXES = 6
_HEADER = _MOST_AXES + 1  # its last column tells whether the item has been written
_WORDS = {tf.bool: 1, tf.float32: 1, tf.int32: 1, tf.int64: 2}  # for each element


def lower_lists(graph: GraphIr) -> GraphIr:
    """Changes all lists or none, since a loop does not tell its body which kind it passes."""
    found: list[bool] = []

    def survey(editor: Editor) -> None:
        passive = Trait.IDENTITY, Trait.LOOP, Trait.BRANCH, Trait.CALL, Trait.PLACEHOLDER
        found.extend(
            editor.may_change(node) and _is_covered(node)
            for node in editor.nodes()
            if not editor.has(node, *passive)
            if any(x.dtype == tf.variant for x in node.inputs + node.outputs)
        )

    Pass(survey)(graph)
    ends = (*graph.inputs.values(), *(tensor for _, tensor in graph.outputs))
    if not found or not all(found) or any(tensor.dtype == tf.variant for tensor in ends):
        return graph
    rules = [rule_for(name, functools.partial(_on_tables, each)) for name, each in _RULES.items()]
    graph = graph.rewrite(*rules)
    for each in (graph, *(function.graph for function in graph.functions)):
        for node in (node for node in each.nodes if node.op_type in _RULES):
            raise GraphError(f"the list op {node.name!r} cannot be replaced")
    return unwrapped(graph)


def _is_covered(node: NodeIr) -> bool:
    record: Any = node.operation
    items = [getattr(record, key) for key in ("item", "tensor", "values") if hasattr(record, key)]
    return node.op_type in _RULES and all(
        x.dtype in _WORDS and (x in node.inputs if x.shape is None else len(x.shape) <= _MOST_AXES)
        for x in items
    )


def _on_tables(function: Callable[..., Any], record: OpIr, *inputs: Tensor) -> object:
    """Each rule takes and gives matrices. For now they travel inside variants, as the lists did."""
    tables = (
        ops.optional_get_value(
            x, output_types=[tf.int32], output_shapes=[[None, None]]
        ).components()[0]
        if x.dtype == tf.variant
        else x
        for x in inputs
    )
    result = function(record, *tables)
    is_list = NodeIr("", "", (), record).outputs[0].dtype == tf.variant
    return ops.optional_from_value([result]) if is_list else result


def _header(shape: Tensor, count: Size, is_written: bool) -> Tensor:
    """For `count` items. An unknown size, or an unknown rank, is written as zeros."""
    listed = tf.maximum(tf.cast(tf.reshape(shape, [-1]), tf.int32), 0)
    listed = tf.concat([listed, [0] * _MOST_AXES], 0)[:_MOST_AXES]
    return tf.zeros([count, _HEADER], tf.int32) + tf.concat([listed, [int(is_written)]], 0)


def _rows(stack: Tensor) -> Tensor:
    """The table of the items along its first axis."""
    shape = tf.shape(stack)
    bits = tf.cast(stack, tf.int32) if stack.dtype == tf.bool else tf.bitcast(stack, tf.int32)
    flat = tf.reshape(bits, [shape[0], tf.reduce_prod(shape[1:]) * _WORDS[stack.dtype]])
    return tf.concat([_header(shape[1:], shape[0], True), flat], 1)


def _padded(table: Tensor, height: Size, width: Size) -> Tensor:
    missing = tf.maximum(tf.stack([height, width]) - tf.shape(table), 0)
    return tf.pad(table, [[0, missing[0]], [0, missing[1]]])


def _largest(table: Tensor, known: Shape) -> list[Size]:
    """The shape of its items. One that was never written has that of the others."""
    found = tf.reduce_max(tf.concat([table[:, :_HEADER], [[0] * _HEADER]], 0), 0)
    return [found[axis] if size is None else size for axis, size in enumerate(known)]


def _stacked(table: Tensor, shape: Sequence[Size], like: TensorIr) -> Tensor:
    words = _WORDS[like.dtype]
    width = functools.reduce(lambda a, b: a * b, shape, words)
    bits = tf.slice(_padded(table, 0, _HEADER + width), [0, _HEADER], [-1, width])
    bits = tf.reshape(bits, [-1, words]) if words > 1 else bits
    values = bits > 0 if like.dtype == tf.bool else tf.bitcast(bits, like.dtype)
    return tf.reshape(values, [sizes(table)[0], *shape])


def _known(tensor: TensorIr) -> Shape:
    return tensor.symbolic.static_shape or ()


def _set_item(record: Any, table: Tensor, index: Tensor, item: Tensor) -> Tensor:
    row = _rows(tf.expand_dims(item, 0))
    table = _padded(table, index + 1, tf.shape(row)[1])
    row = _padded(row, 1, tf.shape(table)[1])
    return tf.concat([table[:index], row, table[index + 1 :]], 0)


def _scatter(record: Any, table: Tensor, stack: Tensor, indices: Tensor) -> Tensor:
    """Each row of the result is gathered from the old rows, or from the new ones after them."""
    rows, indices = _rows(stack), tf.concat([[-1], tf.reshape(indices, [-1])], 0)
    table = _padded(table, tf.reduce_max(indices) + 1, tf.shape(rows)[1])
    height, places = tf.shape(table)[0], tf.range(tf.size(indices))
    is_given = tf.equal(tf.range(height)[:, None], indices)
    given = tf.reduce_max(tf.cast(is_given, tf.int32) * places, 1)
    both = tf.concat([table, _padded(rows, 0, tf.shape(table)[1])], 0)
    return tf.gather(both, tf.where(given > 0, height + given - 1, tf.range(height)))


def _get_item(record: Any, table: Tensor, index: Tensor, shape: Tensor) -> Tensor:
    row, known = tf.gather(table, tf.reshape(index, [1])), _known(record.item)
    is_written = row[0, _HEADER - 1] > 0
    found = [
        common if isinstance(common, int) else tf.where(is_written, row[0, axis], common)
        for axis, common in enumerate(_largest(table, known))
    ]
    return tf.squeeze(_stacked(row, found, record.item), 0)


def _stack(record: Any, table: Tensor, shape: Tensor) -> Tensor:
    known = _known(record.tensor)
    return tf.ensure_shape(_stacked(table, _largest(table, known[1:]), record.tensor), known)


def _gather(record: Any, table: Tensor, indices: Tensor, shape: Tensor) -> Tensor:
    found = _largest(table, _known(record.values)[1:])
    return _stacked(tf.gather(table, tf.reshape(indices, [-1])), found, record.values)


def _concat(record: Any, table: Tensor, *shapes: Tensor) -> list[Tensor]:
    longest, *rest = _largest(table, [None, *_known(record.tensor)[1:]])
    lengths, padded = table[:, 0], _stacked(table, [longest, *rest], record.tensor)
    rows = tf.reshape(padded, [sizes(table)[0] * longest, *rest])
    places = tf.where(tf.reshape(tf.range(longest) < lengths[:, None], [-1]))
    return [tf.gather(rows, tf.reshape(places, [-1])), tf.cast(lengths, tf.int64)]


_RULES: dict[str, Callable[..., Any]] = {
    "TensorListConcatV2": _concat,
    "TensorListFromTensor": lambda record, stack, shape: _rows(stack),
    "TensorListGather": _gather,
    "TensorListGetItem": _get_item,
    "TensorListLength": lambda record, table: tf.shape(table)[0],
    "TensorListReserve": lambda record, shape, count: _header(shape, count, False),
    "TensorListScatterIntoExistingList": _scatter,
    "TensorListSetItem": _set_item,
    "TensorListStack": _stack,
}
