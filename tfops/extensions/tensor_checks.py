"""An op's checks on tensors: while building where the shapes are known, else at run time."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import TypeAlias

import tensorflow as tf

from tfops import ops
from tfops.dtypes import Int32
from tfops.errors import Error, ShapeError
from tfops.extensions.checks import Checks, Size, static
from tfops.runtime.calls.operands import Operand
from tfops.schema.dtypes import dtype_and_shape
from tfops.shapes.errors import ErrorKind

TensorSize: TypeAlias = int | tf.Tensor  # a scalar int32 tensor, where it is not known yet


def sizes(x: tf.Tensor, rank: int = 0) -> list[TensorSize]:
    """`rank` is for a tensor whose rank is not known."""
    known = x.shape.as_list() if x.shape.rank is not None else [None] * rank
    if None not in known:
        return list(known)
    found = ops.shape(x).output()
    return [found[axis] if size is None else size for axis, size in enumerate(known)]


class TensorChecks(Checks):
    def __init__(self) -> None:
        self.pending: list[tf.Operation] = []  # the nodes that check at run time

    def passed(self) -> AbstractContextManager[None]:
        """A block whose nodes wait for the checks."""
        return tf.control_dependencies(self.pending)  # type: ignore[no-any-return]

    def error(self, kind: ErrorKind, message: str) -> Error:
        return ShapeError(message)

    def rounded(self, size: Size, factor: float) -> Size:
        return tf.cast(tf.cast(size, tf.float64) * factor, tf.int32)

    def show(self, x: tf.Tensor) -> str:
        return dtype_and_shape(x)

    def rank(self, x: tf.Tensor) -> int | None:
        return x.shape.rank  # type: ignore[no-any-return]

    def sizes(self, x: tf.Tensor, rank: int) -> list[Size]:
        return [*sizes(x, rank)]

    def elements(self, x: tf.Tensor, count: int) -> list[Size]:
        if x.shape.rank == 0:
            return [tf.cast(x, tf.int32) if (value := self.constant(x)) is None else value]
        known = tf.get_static_value(x, partial=True)
        return [
            tf.cast(x[i], tf.int32) if known is None or known[i] is None else int(known[i])
            for i in range(count)
        ]

    def constant(self, x: tf.Tensor) -> int | None:
        known = tf.get_static_value(x)
        return None if known is None else int(known)

    def merge(self, x: tf.Tensor, expected: Sequence[Size], name: str) -> list[Size] | None:
        if not x.shape.is_compatible_with(static(expected)):
            return None
        if None in static(expected) or not x.shape.is_fully_defined():
            self.pending.append(_equal_at_run_time(ops.shape(x), tf.stack(list(expected)), name))
        own = x.shape.with_rank(len(expected)).as_list()
        return [size if n is None else n for n, size in zip(own, expected, strict=True)]

    def may_match(self, x: tf.Tensor, y: tf.Tensor, name: str) -> bool:
        if not x.shape.is_compatible_with(y.shape):
            return False
        if x is not y and not (x.shape.is_fully_defined() and y.shape.is_fully_defined()):
            self.pending.append(_equal_at_run_time(ops.shape(x), ops.shape(y), name))
        return True

    def may_reach(self, sizes: Sequence[Size], bounds: Sequence[Size], name: str) -> bool:
        pairs = zip(static(sizes), static(bounds), strict=True)
        if any(size is not None and bound is not None and size < bound for size, bound in pairs):
            return False
        if None in static(sizes):
            vector = tf.stack(list(sizes))
            least = ops.maximum(vector, static(bounds))  # type: ignore[arg-type]
            self.pending.append(_equal_at_run_time(vector, least, name))
        return True

    def may_divide(self, count: Size, divisor: int) -> bool:
        return not isinstance(count, int) or count % divisor == 0


def _equal_at_run_time(first: Operand[Int32], second: Operand[Int32], name: str) -> tf.Operation:
    """A node that fails, showing both and its own name, unless two vectors of sizes are equal.

    The explanation is in the name because a string tensor cannot be on a GPU.
    """
    # Each vector gets its length as a last entry, and 2 added to every entry. No entry is then 1,
    # so as shapes the two broadcast only if they are equal.
    marks = [
        ops.add_v2(ops.maximum(ops.concat_v2([vector, [ops.size(vector)]], 0), 0), 2)
        for vector in (first, second)
    ]
    equal = tf.reduce_all(ops.equal(*marks, incompatible_shape_error=False).z())
    explained = ops.assert_(equal, [first, second], summarize=16, name=name)
    # XLA drops an Assert, but does refuse shapes that cannot broadcast.
    with tf.control_dependencies([explained.op]):
        return ops.broadcast_args(*marks, name=name).op
