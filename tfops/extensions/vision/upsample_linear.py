"""UpsampleLinear: resizes one axis after another, each by two gathers."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentValueError
from tfops.extensions import eager_calls, fusion
from tfops.extensions.checks import Checks, Size, Value, static
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler, ints
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks, TensorSize, sizes
from tfops.extensions.vision.corners import indices, mix
from tfops.extensions.vision.precision import like, widen
from tfops.extensions.vision.upsample import Scale, require_size_or_scale
from tfops.runtime.lowering.gradients import with_gradient
from tfops.shapes.context import Op
from tfops.shapes.errors import ErrorKind
from tfops.shapes.tensor import SymTensor
from tfops.types import Array, Tensors


class _Options(NamedTuple):
    axes: int
    scale: Scale  # for each axis, or empty
    align_corners: bool


def _factors(scale: Scale, axes: int) -> Scale:
    if scale and (len(scale) not in (1, axes) or min(scale) <= 0):
        raise ArgumentValueError(
            f"attr 'scale': must be a number above 0, or {axes} for the axes of 'x' after its "
            f"channels; got {list(scale)}"
        )
    return (*scale,) * (axes if len(scale) == 1 else 1)


def check(checks: Checks, x: Value, size: Sequence[Value], scale: Scale) -> list[Size]:
    """Returns the shape of the output."""
    require_size_or_scale(bool(size), bool(scale))
    checks.require_rank("x", x, [3, 4, 5], "have rank 3, 4 or 5")
    if (rank := checks.rank(x)) is None:
        message = "argument 'x': its rank must be known; give it one by ensure_shape"
        raise checks.error(ErrorKind.RANK, message)
    batch, channels, *old = checks.sizes(x, rank)
    if scale:
        new = list(map(checks.scaled, old, _factors(scale, len(old))))
    elif checks.rank(size[0]) == 0:
        new = checks.elements(size[0], 1) * len(old)
    else:
        checks.require_shape(
            "size", size[0], [len(old)], "a length for each axis after the channels"
        )
        new = checks.elements(size[0], len(old))
    for name, lengths in (("x", old), ("scale" if scale else "size", new)):
        problem = f"{name!r} must give each axis after the channels a length of at least 1"
        checks.require_at_least(lengths, [1] * len(old), problem, f"{name}_gives_a_length_below_1")
    return [batch, channels, *new]


def shape_rule(op: Op, x: SymTensor, size: SymTensor | None = None) -> tuple[Size, ...]:
    return tuple(check(SymbolicChecks(op), x, [size] if size else [], op["scale"]))


def lowering(
    x: tf.Tensor, size: Tensors, *, scale: Scale, align_corners: bool, name: str | None
) -> Tensors:
    shape = check(checks := TensorChecks(), x, size, scale)
    options = _Options(len(shape) - 2, _factors(scale, len(shape) - 2), align_corners)

    def forward() -> tf.Tensor:
        with checks.passed():
            out = eager_calls.call(_resized, widen(x), tf.stack(shape[2:]), options=options)
            out = tf.cast(out, x.dtype.base_dtype)
        out.set_shape(static(shape))
        return out

    def backward(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor | None]:
        grad, old = widen(tf.convert_to_tensor(grads[0])), tf.stack(sizes(inputs[0])[2:])
        found = eager_calls.call(_adjoint, grad, old, options=options)
        found.set_shape(inputs[0].shape)
        return [*like([found], inputs[:1]), None][: len(inputs)]

    return with_gradient(forward, [x, *size], backward, name)


def _taps(
    old: TensorSize, new: TensorSize, axis: int, options: _Options, dtype: tf.DType
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """For each new pixel: the old ones before and after it, and how far it is past the first."""
    before, after, places = tf.cast(old, dtype), tf.cast(new, dtype), tf.cast(indices(new), dtype)
    if options.align_corners:
        positions = places * ((before - 1) / tf.maximum(after - 1, 1))
    else:
        ratio = before / after
        if options.scale:  # torch copies an axis that keeps its length
            ratio = tf.where(tf.equal(old, new), ratio, 1 / options.scale[axis])
        positions = tf.maximum((places + 0.5) * ratio - 0.5, 0)
    low = tf.minimum(tf.floor(positions), before - 1)
    high = tf.minimum(low + 1, before - 1)
    return tf.cast(low, tf.int64), tf.cast(high, tf.int64), tf.minimum(positions - low, 1)


def _resized(x: tf.Tensor, new: tf.Tensor, *, options: _Options) -> tf.Tensor:
    """The last axis, whose gathers are the slowest, goes first: when the tensor is smallest."""
    old, out = sizes(x, 2 + options.axes)[2:], x
    for axis in reversed(range(options.axes)):
        *places, share = _taps(old[axis], new[axis], axis, options, x.dtype)
        share = tf.reshape(share, [-1] + [1] * (options.axes - 1 - axis))
        with fusion.fused(x):
            first, second = (ops.gather_v2(out, at, 2 + axis).output() for at in places)
            out = mix(first, second, share)
    return out


def _adjoint(grad: tf.Tensor, old: tf.Tensor, *, options: _Options) -> tf.Tensor:
    """Each axis in turn is scattered, in rows that hold all later axes."""
    shape, out = sizes(grad, 2 + options.axes), grad
    for axis in range(options.axes):
        outer, new, inner = (
            math.prod(shape[: 2 + axis]),
            shape[2 + axis],
            math.prod(shape[3 + axis :]),
        )
        low, high, share = _taps(old[axis], new, axis, options, grad.dtype)
        rows, starts = (
            tf.reshape(out, [outer, new, inner]),
            indices(outer) * tf.cast(old[axis], tf.int64),
        )
        with fusion.fused(grad):
            parts = [
                ops.unsorted_segment_sum(rows * w[:, None], starts[:, None] + at, outer * old[axis])
                for at, w in ((low, 1 - share), (high, share))
            ]
            out = fusion.total([part.output() for part in parts])
        shape[2 + axis] = old[axis]
    return tf.reshape(out, shape)


def reference(
    x: Array, size: Array | None = None, *, scale: Scale = (), align_corners: bool = False
) -> Array:
    """Each new pixel is the sum of all old ones, weighted by a tent around its position."""
    for axis, given in enumerate(np.broadcast_to(scale or size, x.ndim - 2), 2):  # type: ignore[arg-type]
        old = x.shape[axis]
        new = int(old * given) if scale else given
        ratio = 1 / given if scale and new != old else old / new
        centred = ((np.arange(new) + 0.5) * ratio - 0.5).clip(0, old - 1)
        positions = np.linspace(0, old - 1, new) if align_corners else centred
        tents = np.maximum(0, 1 - abs(positions - np.arange(old)[:, None]))
        x = np.moveaxis(np.tensordot(x, tents, (axis, 0)), -1, axis)
    return x


def cases(sample: Sampler) -> Iterator[NumpyCase]:
    ways: list[tuple[tuple[int, ...], dict[str, Any]]] = [
        ((5,), {"scale": (2,)}),
        ((4, 5), {"scale": (1.7, 1.1)}),
        ((2, 4, 3), {"scale": (1.5,), "align_corners": True}),
    ]
    for shape, attrs in ways:
        yield NumpyCase(partial(reference, **attrs), [sample.odd(2, 2, *shape)], attrs)
    yield NumpyCase(reference, [sample.odd(1, 2, 1, 5, 3), ints(2, 2, 7)])
    yield NumpyCase(reference, [sample.odd(4, 16, 32, 32), ints(40, 24)])  # enough to be fused


extend("UpsampleLinear", lowering, shape_rule, cases)
