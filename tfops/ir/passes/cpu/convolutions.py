"""Part of `for_cpu`: grouped and dilated convolutions, and their gradients, as plain ones.

Without oneDNN the CPU refuses most of these. It ignores the dilations of a depthwise gradient.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import tensorflow as tf

from tfops.ir import Editor, NodeIr

Tensor: TypeAlias = tf.Tensor

# Conv2D itself takes groups and dilations on any CPU.
_CANDIDATES = re.compile(r"Conv|Conv3D|Conv[23]DBackprop\w+|DepthwiseConv2dNative\w*")
_NO_KERNEL = re.compile(r"Conv2DBackprop\w+V2")


def is_candidate(op_type: str) -> bool:
    return bool(_CANDIDATES.fullmatch(op_type))


def lacks_kernel(node: NodeIr) -> bool:
    if not (is_candidate(node.op_type) and hasattr(node.operation, "strides")):
        return False
    is_dilated = any(rate > 1 for rate in _dilations(node))
    return is_dilated or _groups(node) > 1 or bool(_NO_KERNEL.fullmatch(node.op_type))


def replace(editor: Editor, node: NodeIr) -> str:
    """Replaces a channels-last node, or returns what prevents it."""
    record: Any = node.operation
    image = record.out_backprop if "Backprop" in node.op_type else record.input
    if image.shape is not None and len(image.shape) != len(record.strides):
        return "it has several batch axes"
    is_done = editor.replace(node, functools.partial(_replacement, node))
    return "" if is_done else "it reads a reference variable; freeze the model first"


def _dilations(node: NodeIr) -> Sequence[int]:
    record: Any = node.operation
    return getattr(record, "dilations", None) or [1] * len(record.strides)


def _groups(node: NodeIr) -> int:
    """It is 1 where the numbers of channels are not known."""
    record: Any = node.operation
    if node.op_type.startswith("Depthwise") or hasattr(record, "groups"):
        return getattr(record, "groups", 1)
    image, kernel = (getattr(record, name, node.outputs[0]).shape for name in ("input", "filter"))
    layout = getattr(record, "data_format", "")
    channels, taken = image and image[1 if layout[:2] == "NC" else -1], kernel and kernel[-2]
    return (
        channels // taken if isinstance(channels, int) and isinstance(taken, int) and taken else 1
    )


def _replacement(node: NodeIr) -> Tensor:
    """A gradient op is the gradient of the plain convolution, which is linear, at zero."""
    record: Any = node.operation
    rank, dtype = len(record.strides), node.outputs[0].dtype
    operands = {}
    for name in ("input", "filter"):
        if hasattr(record, name):
            operands[name] = tf.ensure_shape(getattr(record, name), [None] * rank)
    if "Backprop" not in node.op_type:
        return _convolve(node, operands["input"], operands["filter"])
    gradient = tf.convert_to_tensor(record.out_backprop)
    wanted = "input" if "BackpropInput" in node.op_type else "filter"
    if wanted not in operands:
        sizes = tf.cast(getattr(record, f"{wanted}_sizes"), tf.int32)
        if sizes.shape == [rank - 2]:  # only the height and the width
            ends = tf.shape(gradient)[:1], tf.shape(operands["filter"])[-2:-1]
            sizes = tf.concat([ends[0], sizes, ends[1]], 0)
        known = node.outputs[0].get_shape().with_rank(rank)
        operands[wanted] = tf.ensure_shape(tf.zeros(sizes, dtype), known)
    with tf.GradientTape() as tape:
        tape.watch(operands[wanted])
        result = _convolve(node, operands["input"], operands["filter"])
    return tape.gradient(result, operands[wanted], gradient)


def _convolve(node: NodeIr, x: Tensor, kernel: Tensor) -> Tensor:
    record: Any = node.operation
    strides, rates, groups = record.strides, _dilations(node)[1:-1], _groups(node)
    op = tf.nn.conv3d if len(strides) == 5 else tf.nn.conv2d
    op = tf.compat.v1.nn.depthwise_conv2d_native if node.op_type.startswith("Depthwise") else op

    def grouped(x: Tensor, strides: Sequence[int]) -> Tensor:
        if groups == 1:
            return op(x, kernel, strides, "VALID")
        parts = zip(tf.split(x, groups, -1), tf.split(kernel, groups, -1), strict=True)
        return tf.concat([op(*part, strides, "VALID") for part in parts], -1)

    x = x if record.padding == "VALID" else tf.pad(x, _paddings(node, x, kernel))
    if max(rates) == 1:
        return grouped(x, strides)
    dense = tf.nn.with_space_to_batch(
        x, rates, "VALID", lambda x, *_, **__: grouped(x, [1] * len(strides))
    )
    return dense[tuple(slice(None, None, stride) for stride in strides)]


def _paddings(node: NodeIr, x: Tensor, kernel: Tensor) -> Tensor:
    record: Any = node.operation
    if record.padding == "EXPLICIT":
        return tf.reshape(record.explicit_paddings, [-1, 2])
    strides, rates = tf.constant(record.strides[1:-1]), tf.constant(_dilations(node)[1:-1])
    extent = (tf.shape(kernel)[:-2] - 1) * rates + 1
    total = tf.maximum(extent - 1 - (tf.shape(x)[1:-1] - 1) % strides, 0)
    return tf.pad(tf.stack([total // 2, total - total // 2], 1), [[1, 1], [0, 0]])
