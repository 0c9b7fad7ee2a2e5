"""The pass `cast_floats`."""

from __future__ import annotations

import math

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentValueError
from tfops.ir import ConstantIr, Editor, GraphIr, NodeIr, Pass, TensorIr, Trait
from tfops.types import DTypeLike

MAX_FLOATS, MAX_VALUES = 8, 128


def cast_floats(graph: GraphIr, dtype: DTypeLike[object]) -> GraphIr:
    """Computes in float16 or bfloat16 what was float32. Inputs, outputs and state stay float32.

    So do ops with no such kernel, what loops carry, and arithmetic on sizes. A constant that the
    dtype cannot hold becomes the nearest that it can, other than infinity or zero.

    Raises:
        ArgumentValueError: `dtype` is neither of those two.
    """
    narrow = tf.as_dtype(dtype)
    if narrow not in (tf.float16, tf.bfloat16):
        raise ArgumentValueError(f"cast_floats: takes float16 or bfloat16, got {narrow.name}")
    return Pass(lambda editor: _cast(editor, narrow), "cast_floats")(graph)


def _cast(editor: Editor, dtype: tf.DType) -> None:
    exact = _on_sizes(editor)
    twins: dict[TensorIr, TensorIr] = {}  # the narrow form of each float32 tensor that has one

    def twin_of(tensor: TensorIr) -> TensorIr:
        if tensor not in twins:
            source, value = editor.producer(tensor), editor.constant_ir(tensor)
            is_free = source.name not in exact and not source.control_inputs
            if value is not None and editor.has(source, Trait.CONSTANT) and is_free:
                twins[tensor] = editor.add("Const", value=_narrowed(value, dtype), dtype=dtype)
            else:
                twins[tensor] = editor.add("Cast", tensor, DstT=dtype)
        return twins[tensor]

    for node in editor.nodes():
        if node.name in exact or not editor.may_change(node):
            continue
        if editor.has(node, Trait.CONSTANT):
            value = editor.attr(node, "value")
            # Weights are stored once, and narrow. A small constant stays for the float32 ops.
            if value.dtype != tf.float32 or math.prod(value.shape) <= MAX_VALUES:
                continue
            editor.set_dtypes(node, [], value=_narrowed(value, dtype), dtype=dtype)
        elif _gains(editor, node, twins) and (found := editor.retyped(node, tf.float32, dtype)):
            attrs, dtypes = found
            pairs = zip(node.inputs, dtypes, strict=True)
            editor.set_dtypes(node, [x if x.dtype == d else twin_of(x) for x, d in pairs], **attrs)
        else:
            continue
        pairs = zip(node.outputs, editor.node(node.name).outputs, strict=True)
        twins.update((old, new) for old, new in pairs if old.dtype != new.dtype)


def _gains(editor: Editor, node: NodeIr, twins: dict[TensorIr, TensorIr]) -> bool:
    """A node that only passes values on, or marks them, is narrow only if they already are."""
    floats = [tensor for tensor in node.inputs if tensor.dtype == tf.float32]
    dtypes = {tensor.dtype for tensor in (*node.inputs, *node.outputs)}
    if not floats or dtypes & {tf.variant, tf.resource, tf.string} or node.op_type == "Bitcast":
        return False
    is_passive = editor.has(node, Trait.NEVER_FOLDED, Trait.IDENTITY)
    return not is_passive or all(x in twins or editor.has(x, Trait.CONSTANT) for x in floats)


def _on_sizes(editor: Editor) -> set[str]:
    """The nodes that work out a few floats for a cast to integers."""
    found: set[str] = set()
    for node in reversed(list(editor.nodes())):
        if node.name in found or (node.op_type == "Cast" and node.outputs[0].dtype.is_integer):
            found.add(node.name)
            for tensor in node.inputs:
                count = tf.TensorShape(tensor.symbolic.static_shape).num_elements()
                if tensor.dtype.is_floating and count is not None and count <= MAX_FLOATS:
                    found.add(editor.producer(tensor).name)
    return found


def _narrowed(value: ConstantIr, dtype: tf.DType) -> ConstantIr:
    limits, array = ml_dtypes.finfo(dtype.as_numpy_dtype), value.numpy()
    array = array if len(value.data) > value.dtype.size else array.flat[:1]
    size = np.clip(np.abs(array), float(limits.smallest_subnormal), float(limits.max))
    held = np.where(np.isfinite(array) & (array != 0), np.copysign(size, array), array)
    return ConstantIr(dtype, value.shape, held.astype(dtype.as_numpy_dtype).tobytes())
