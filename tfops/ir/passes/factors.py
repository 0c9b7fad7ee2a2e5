"""Part of `simplify`: joins two constant factors where that changes no rounding."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from tfops.ir import Editor, NodeIr, Pass, TensorIr
from tfops.ir.passes import sharing
from tfops.types import Array

_MOST_ELEMENTS = 2**14  # of a factor, since the joined one is a new constant


@Pass
def join_factors(editor: Editor) -> None:
    """Turns `(a * x) * c` into `(a * c) * x`, for a constant `a` and a power of two `c`."""
    for node in editor.nodes():
        outer = _factor(editor, node)
        if outer is None or outer[1].ndim or abs(np.frexp(float(outer[1]))[0]) != 0.5:
            continue
        product, power = outer
        inner = _factor(editor, editor.producer(product))
        if inner is None or editor.sole_consumer(product) is None:
            continue
        x, factor = inner
        with np.errstate(all="ignore"):
            joined = np.asarray(factor * power, factor.dtype)
            is_exact = np.array_equal(joined / power, factor)
        if is_exact and not any(map(_has_subnormal, (factor, power, joined))):
            editor.set_op(node, "Mul", editor.add_constant(joined, x.dtype), x)


def _has_subnormal(value: Array) -> bool:
    """TensorFlow's kernels flush subnormal numbers to zero, which NumPy does not."""
    return bool(np.any((value != 0) & (np.abs(value) < ml_dtypes.finfo(value.dtype).tiny)))


def _factor(editor: Editor, node: NodeIr) -> tuple[TensorIr, Array] | None:
    """The other operand and the constant of a product of floats."""
    if node.op_type == "Mul" and node.outputs[0].dtype.is_floating and editor.may_change(node):
        for x, other in (node.inputs, node.inputs[::-1]):
            stored = editor.constant_ir(other)
            is_small = stored is not None and np.prod(stored.shape) <= _MOST_ELEMENTS
            if stored is not None and is_small and not sharing.is_shared_weight(editor, other):
                return x, stored.numpy()
    return None
