"""The rules of `for_tflite` for complex values.

TensorFlow Lite can take one apart, but can hardly compute with one. So each op works on the two
parts and joins them with a Complex node, which goes once all its readers have taken it apart again.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfops import ir, ops
from tfops.ir import Editor, NodeIr, TensorIr, Trait
from tfops.ir.passes.tflite.arrays import sizes

Tensor: TypeAlias = tf.Tensor
Parts: TypeAlias = tuple[Tensor, Tensor]

# These treat the two parts alike, so each part can go through a copy of the node.
_LINEAR = ("Add", "AddN", "AddV2", "BroadcastTo", "ConcatV2", "GatherV2", "Mean", "MirrorPad",
           "Neg", "Pack", "Pad", "ReverseV2", "Slice", "Split", "SplitV", "StridedSlice", "Sub",
           "Sum", "Tile", "Transpose", "Unpack")  # fmt: skip


def split_complex_values(editor: Editor) -> None:
    for node in editor.nodes():
        given = [tensor for tensor in node.inputs if tensor.dtype == tf.complex64]
        if not given or not editor.may_change(node):
            continue
        joined = _joined(editor, given[0])
        if node.op_type in _LINEAR or editor.has(node, Trait.RESHAPES):
            _apply_to_parts(editor, node)
        elif node.op_type == "Shape" and joined:
            editor.forward(node, *editor.add_variant(node, joined[:1]))
        elif node.op_type in _RULES and (joined or node.op_type not in _BUILT_IN):
            editor.replace(node, functools.partial(_replacement, editor, node))


def _joined(editor: Editor, tensor: TensorIr) -> tuple[TensorIr, ...]:
    """The two parts, if a Complex node makes it of two tensors of its own shape."""
    source = editor.producer(editor.origin(tensor))
    is_join = isinstance(source.operation, ir.ComplexOpIr) and editor.may_change(source)
    return source.inputs if is_join else ()


def _apply_to_parts(editor: Editor, node: NodeIr) -> None:
    halves = []
    for op_type in ("Real", "Imag"):
        inputs = [editor.add(op_type, x) if x.dtype == tf.complex64 else x for x in node.inputs]
        halves.append(editor.add_variant(node, inputs))
    editor.forward(node, *(editor.add("Complex", *pair) for pair in zip(*halves, strict=True)))


def _replacement(editor: Editor, node: NodeIr) -> object:
    def parts(tensor: TensorIr) -> Any:
        if tensor.dtype != tf.complex64:
            return tf.convert_to_tensor(tensor)
        if not (joined := _joined(editor, tensor)):
            return ops.real(tensor).output(), ops.imag(tensor).output()
        a, b = map(tf.convert_to_tensor, joined)
        is_alike = joined[0].shape is not None and joined[0].shape == joined[1].shape
        return (a, b) if is_alike else (a + tf.zeros_like(b), b + tf.zeros_like(a))

    result = _RULES[node.op_type](*map(parts, node.inputs))
    return ops.complex(*result) if isinstance(result, tuple) else result


def _product(x: Parts, y: Parts) -> Parts:
    return x[0] * y[0] - x[1] * y[1], x[0] * y[1] + x[1] * y[0]


def _quotient(x: Parts, y: Parts) -> Parts:
    size = _magnitude(y)
    real, imaginary = _product(x, (y[0] / size, -y[1] / size))
    return real / size, imaginary / size


def _magnitude(z: Parts) -> Tensor:
    """Divided through by the larger part, whose square might overflow."""
    large = tf.maximum(tf.maximum(abs(z[0]), abs(z[1])), np.finfo("f").tiny)
    return large * tf.sqrt(tf.square(z[0] / large) + tf.square(z[1] / large))


def _inverse_fft(z: Parts, length: Tensor) -> object:
    """A Hartley transform is its own inverse, and is a Fourier transform's two parts subtracted."""
    if (known := ir.value_of(length)) is None or not z[0].shape.rank or not known.all():
        return None
    count, (*batch, given) = int(known[0]), sizes(z[0])
    places = np.arange(count)
    mirrored = np.minimum(places, count - places)
    signs = np.sign(count - 2 * places, dtype="f") * (places > 0)

    def whole(half: Tensor) -> Tensor:
        rows = tf.reshape(half, [-1, sizes(half)[-1]])
        return tf.gather(rows, mirrored.astype("i"), axis=1)

    spare = [[0, 0]] * len(batch) + [[0, tf.maximum(count // 2 + 1 - given, 0)]]
    real, imaginary = (whole(tf.pad(part, spare)) for part in z)
    spectrum = (real - imaginary * signs) / count
    if count > 1 and count & (count - 1) == 0:  # only then has TensorFlow Lite a fast transform
        half = ops.rfft(spectrum, [count])
        result = whole(ops.real(half).output()) - whole(ops.imag(half).output()) * signs
    else:
        angles = np.outer(places, places) % count * (2 * np.pi / count)
        result = spectrum @ (np.cos(angles) + np.sin(angles)).astype("f")
    return tf.reshape(result, [*batch, count])


_BUILT_IN = ("ComplexAbs", "Imag", "Real")
_RULES: dict[str, Callable[..., object]] = {
    "Angle": lambda z: ops.atan2(z[1], z[0]),
    "ComplexAbs": _magnitude,
    "Conj": lambda z: (z[0], -z[1]),
    "Exp": lambda z: (tf.exp(z[0]) * tf.cos(z[1]), tf.exp(z[0]) * tf.sin(z[1])),
    "Imag": lambda z: z[1],
    "IRFFT": _inverse_fft,
    "Mul": _product,
    "Real": lambda z: z[0],
    "RealDiv": _quotient,
}
