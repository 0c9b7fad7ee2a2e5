"""Risc ops that move elements."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler, ints
from tfops.extensions.risc.casts import moving
from tfops.runtime.lowering.gradients import with_gradient
from tfops.schema.traits import Trait
from tfops.shapes.rule import stock_rule
from tfops.types import Array, Tensors

extend(
    "RiscBroadcast",
    partial(moving, ops.broadcast_to),
    stock_rule("BroadcastTo"),
    lambda sample: [NumpyCase(np.broadcast_to, [sample.distinct(2, 1), ints(3, 2, 4)])],
)
extend(
    "RiscReshape",
    ops.reshape,
    stock_rule("Reshape"),
    lambda sample: [NumpyCase(np.reshape, [sample.distinct(2, 3), ints(3, -1)])],
    traits=[Trait.RESHAPES],
)
extend(
    "RiscReverse",
    ops.reverse_v2,
    stock_rule("ReverseV2"),
    lambda sample: [NumpyCase(np.flip, [sample.distinct(2, 3), ints(-1)])],
)
extend(
    "RiscSlice",
    ops.slice,
    stock_rule("Slice"),
    lambda sample: [
        NumpyCase(lambda x, *_: x[1:, 1:3], [sample.distinct(2, 3), ints(1, 1), ints(-1, 2)])
    ],
)
extend(
    "RiscSqueeze",
    ops.squeeze,
    stock_rule("Squeeze"),
    lambda sample: [
        NumpyCase(lambda x: x[:, :, 0], [sample.distinct(1, 3, 1)], {"squeeze_dims": [2]})
    ],
    traits=[Trait.RESHAPES],
)
extend(
    "RiscTranspose",
    partial(moving, ops.transpose),
    stock_rule("Transpose"),
    lambda sample: [NumpyCase(np.transpose, [sample.distinct(2, 3, 4), ints(2, 0, 1)])],
)


def with_int32_axis(
    stock: Callable[..., object], data: tf.Tensor | Tensors, axis: tf.Tensor, *, name: str | None
) -> object:
    """TensorFlow's gradients of these ops fail on an int64 axis that is not a constant."""
    if axis.dtype == tf.int32:
        return stock(data, axis, name=name)
    return stock(data, ops.cast(axis, DstT=tf.int32), name=None)


def _concat_cases(sample: Sampler) -> Iterator[NumpyCase]:
    x, y = sample.distinct(2, 2, 3)
    yield NumpyCase(np.concatenate, [[x, y[:, :1]], np.int32(-1)])


_concat = partial(with_int32_axis, partial(moving, ops.concat_v2))
extend("RiscConcat", _concat, stock_rule("ConcatV2"), _concat_cases)


def _gather_cases(sample: Sampler) -> Iterator[NumpyCase]:
    x, axis = sample.distinct(2, 3), np.int32(1)
    yield NumpyCase(np.take, [x, ints(2, 0, 2), axis])
    yield NumpyCase(np.take_along_axis, [x, ints([2, 2], [0, 1]), axis], {"batch_dims": 1})


extend(
    "RiscGather",
    partial(moving, ops.gather_v2),
    stock_rule("GatherV2"),
    _gather_cases,
    traits=[Trait.GATHERS],
)


def _pad(
    input: tf.Tensor, paddings: tf.Tensor, constant_values: tf.Tensor, *, name: str | None
) -> Tensors:
    inputs = [input, paddings, constant_values]
    return with_gradient(lambda: ops.pad_v2(*inputs, name=name), inputs, _pad_gradient, name)


def _pad_gradient(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor | None]:
    """TensorFlow's gradient of PadV2 has none for the constant."""
    input, paddings, _ = inputs
    grad = tf.convert_to_tensor(grads[0])
    inner = ops.slice(grad, paddings[:, 0], ops.shape(input, out_type=paddings.dtype)).output()
    border = ops.pad_v2(ops.zeros_like(input), paddings, 1)
    return [inner, None, tf.reduce_sum(ops.mul(grad, border).z())]


def _pad_cases(sample: Sampler) -> Iterator[NumpyCase]:
    inputs = [sample.distinct(2, 3), ints([1, 0], [2, 1]), sample.distinct()]
    yield NumpyCase(lambda x, paddings, value: np.pad(x, paddings, constant_values=value), inputs)


extend("RiscPad", _pad, stock_rule("PadV2"), _pad_cases)


def _scatter_cases(sample: Sampler) -> Iterator[NumpyCase]:
    def scatter(indices: Array, updates: Array, shape: Array) -> Array:
        result = np.zeros(shape, updates.dtype)
        np.add.at(result, indices[:, 0], updates)
        return result

    yield NumpyCase(scatter, [ints([2], [2]), sample.distinct(2, 3), ints(4, 3)])


extend("RiscScatter", ops.scatter_nd, stock_rule("ScatterNd"), _scatter_cases)
