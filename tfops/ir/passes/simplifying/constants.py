"""The pass `fold_constants`."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from tfops.ir import ConstantIr, Editor, NodeIr, Pass, TensorIr, Trait
from tfops.ir.passes import shared_weights

MAX_GROWTH = 2**16  # bytes by which a node's results may exceed its inputs


@Pass
def fold_constants(editor: Editor) -> None:
    """Works out what depends on no input, and the arithmetic on shapes that inference solves.

    It leaves stateful ops, those that touch files, quantisation, nodes whose results are much
    larger than their inputs, and those that would copy a weight that others read too.
    """
    fold(editor)


def fold(editor: Editor) -> None:
    for node in editor.nodes():
        if not _may_fold(editor, node):
            continue
        values = list(map(_inferred, node.outputs))
        if None in values:
            values = list(_computed(editor, node) or values)
        for tensor, value in zip(node.outputs, values, strict=True):
            if value is not None and (len(values) == 1 or editor.is_used(tensor)):
                holder = node if len(values) == 1 else editor.split_off(tensor)
                editor.set_op(holder, "Const", value=value, dtype=value.dtype)


def _inferred(tensor: TensorIr) -> ConstantIr | None:
    values = tensor.values
    if values is not None and not tensor.provisos and all(isinstance(v, int) for v in values):
        return ConstantIr.of(np.asarray(tensor.symbolic.array(), tensor.dtype.as_numpy_dtype))
    return None


def _computed(editor: Editor, node: NodeIr) -> list[ConstantIr] | None:
    inputs = {}
    for tensor in node.inputs:
        if (value := editor.constant_ir(tensor)) is None:
            return None
        inputs[id(value)] = value
    room = MAX_GROWTH + sum(map(shared_weights.stored_size, inputs.values()))
    is_large = sum(map(_size, node.inputs)) > max(room, MAX_GROWTH * 2**10)
    if not inputs or is_large or sum(map(_size, node.outputs)) > room:
        return None
    if _copies_a_weight(editor, node):
        return None
    results = editor.evaluate(node)
    return results if results and sum(map(shared_weights.stored_size, results)) <= room else None


def _copies_a_weight(editor: Editor, node: NodeIr) -> bool:
    """A shared weight may still be cut up, if all its readers fold and together make no more."""
    weights = {editor.origin(x): shared_weights.is_shared_weight(editor, x) for x in node.inputs}
    freed = sum(_size(x) for x, is_shared in weights.items() if not is_shared)
    if sum(map(_size, node.outputs)) <= freed + shared_weights.SMALL_BYTES:
        return False

    def is_replaced(weight: TensorIr) -> bool:
        readers = shared_weights.readers(editor, weight) or []
        folds = (
            _may_fold(editor, each) and all(editor.constant_ir(x) for x in each.inputs)
            for each in readers
        )
        made = (_size(x) for each in readers for x in each.outputs)
        return bool(readers) and all(folds) and sum(made) <= _size(weight)

    return not all(is_replaced(x) for x, is_shared in weights.items() if is_shared)


def _may_fold(editor: Editor, node: NodeIr) -> bool:
    is_kept = editor.has(node, Trait.CONSTANT, Trait.IDENTITY, Trait.NEVER_FOLDED)
    return not is_kept and editor.may_change(node)


def _size(tensor: TensorIr) -> float:
    shape = tensor.symbolic.static_shape
    if shape is None or None in shape or tensor.dtype in (tf.variant, tf.resource):
        return math.inf
    width = shared_weights.STRING_BYTES if tensor.dtype == tf.string else tensor.dtype.size
    return math.prod(shape) * width  # type: ignore[arg-type, no-any-return, unused-ignore]
