"""The pass `fold_constants`."""

from __future__ import annotations

import math

import numpy as np
import tensorflow as tf

from tfops.ir import ConstantIr, Editor, NodeIr, Pass, TensorIr, Trait

MAX_GROWTH = 2**16  # bytes by which a node's results may exceed its inputs
_STRING_BYTES = 32  # a guess, before it is known


@Pass
def fold_constants(editor: Editor) -> None:
    """Works out what depends on no input, and the arithmetic on shapes that inference solves.

    It leaves stateful ops, those that touch files, quantisation, and nodes whose results are much
    larger than their inputs.
    """
    fold(editor)


def fold(editor: Editor) -> None:
    for node in editor.nodes():
        is_kept = editor.has(node, Trait.CONSTANT, Trait.IDENTITY, Trait.NEVER_FOLDED)
        if is_kept or not editor.may_change(node):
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
    room = MAX_GROWTH + sum(map(_stored_size, inputs.values()))
    is_large = sum(map(_size, node.inputs)) > max(room, MAX_GROWTH * 2**10)
    if not inputs or is_large or sum(map(_size, node.outputs)) > room:
        return None
    results = editor.evaluate(node)
    return results if results and sum(map(_stored_size, results)) <= room else None


def _size(tensor: TensorIr) -> float:
    shape = tensor.symbolic.static_shape
    if shape is None or None in shape or tensor.dtype in (tf.variant, tf.resource):
        return math.inf
    width = _STRING_BYTES if tensor.dtype == tf.string else tensor.dtype.size
    return math.prod(shape) * width  # type: ignore[arg-type, no-any-return, unused-ignore]


def _stored_size(value: ConstantIr) -> int:
    data = value.data
    return len(data) if isinstance(data, bytes) else sum(_STRING_BYTES + len(s) for s in data)
