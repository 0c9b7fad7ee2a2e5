"""The pixels around each sample, and their weights: what DeformConv2d and GridSample share.

The image lies inside a border of zeros two pixels wide. Positions are clamped into that border, so
no sample needs a test of whether it is in.

Indices are int64, since TensorFlow's int32 kernels for a GPU work in host memory.
"""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence

import tensorflow as tf

from tfops import ops
from tfops.extensions.tensor_checks import TensorSize
from tfops.types import Tensors

BORDER = 2
# In rows and columns from the pixel before a sample. Lists for the corners are in this order.
OFFSETS = [(0, 0), (0, 1), (1, 0), (1, 1)]


def bordered(size: Sequence[TensorSize]) -> list[TensorSize]:
    return [length + 2 * BORDER for length in size]


def pad(x: tf.Tensor, axes: int = 2) -> tf.Tensor:
    """Adds the border. Call it outside fused blocks, since TensorFlow pads faster than XLA."""
    return ops.pad(x, [[0, 0]] * 2 + [[BORDER, BORDER]] * axes).output()


def locate(
    position: tf.Tensor, length: TensorSize, is_nearest: bool
) -> tuple[tf.Tensor, tf.Tensor]:
    """On one axis: the bordered index of the pixel before each sample, and how far past it."""
    position = tf.stop_gradient(tf.round(position)) if is_nearest else position
    low, high = (tf.cast(bound, position.dtype) for bound in (-BORDER, length))
    position = clamped(position, low, high)
    before = tf.floor(position)
    # Through int32, since AVX2 has no vector cast from floats to int64.
    index = tf.cast(tf.cast(before + BORDER, tf.int32), tf.int64)
    index = tf.maximum(index, 0)  # NaN casts to any integer at all, so the index is clamped too
    return tf.minimum(index, tf.cast(length + BORDER, tf.int64)), position - before


def steps(size: Tensors, is_nearest: bool) -> list[int | tf.Tensor]:
    """From the pixel before a sample to each of its corners. `size` lacks the first axis."""
    found: list[int | tf.Tensor] = [0, 1]
    for stride in itertools.accumulate(size[::-1], operator.mul):
        found += [stride + step for step in found]
    return found[:1] if is_nearest else found


def weights(fractions: Tensors, is_nearest: bool) -> list[tf.Tensor]:
    """Those of a nearest pixel are 1, or NaN for a position that is."""
    sides = itertools.product(*([1 - share, share][: 2 - is_nearest] for share in fractions))
    return [functools.reduce(operator.mul, each) for each in sides]


def blend(corners: Tensors, fractions: Tensors) -> tf.Tensor:
    for share in fractions[::-1]:
        corners = [mix(a, b, share) for a, b in zip(corners[::2], corners[1::2], strict=True)]
    return corners[0]


def slopes(corners: Tensors, fractions: Tensors) -> list[tf.Tensor]:
    """The derivatives of `blend`, by each fraction."""
    found = []
    for axis in range(len(fractions)):
        step = len(corners) >> (axis + 1)
        rises = [corners[i + step] - x for i, x in enumerate(corners) if not i & step]
        found.append(blend(rises, [*fractions[:axis], *fractions[axis + 1 :]]))
    return found


def indices(count: TensorSize) -> tf.Tensor:
    return ops.range(0, tf.cast(count, tf.int64), 1).output()


def clamped(x: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """By selects, since a minimum or maximum need not pass NaN on."""
    return tf.where(x < low, low, tf.where(x > high, high, x))


def mix(first: tf.Tensor, second: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    return first * (1 - share) + second * share
