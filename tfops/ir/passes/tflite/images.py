"""The rules of `for_tflite` for resizes, rolls, and pools that tell their places."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

import tfops
from tfops import ir
from tfops.ir import Editor, NodeIr, value_of
from tfops.ir.passes.tflite.arrays import Size, sizes

Tensor: TypeAlias = tf.Tensor

_MOST_WEIGHTS = 2**24  # in the matrix of one axis


def _by_matrices(x: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Each matrix has a row for each old place along its axis, and a column for each new one."""
    y = tf.transpose(tf.cast(x, tf.float32), [0, 3, 1, 2])
    batch, channels, height, width = sizes(y)
    new_height, new_width = sizes(rows)[1], sizes(columns)[1]
    y = tf.reshape(y, [batch * channels * height, width]) @ columns
    y = tf.transpose(tf.reshape(y, [batch * channels, height, new_width]), [0, 2, 1])
    y = tf.reshape(y, [batch * channels * new_width, height]) @ rows
    return tf.transpose(tf.reshape(y, [batch, channels, new_width, new_height]), [0, 3, 2, 1])


def _linear(record: Any, x: Tensor, size: Tensor, *others: Tensor) -> object:
    """A resize of known sizes works on each axis alone, so its own kernel tells the weights."""
    values: list[Any] = [*map(value_of, (size, *others))]
    if x.shape.rank != 4 or None in x.shape[1:3] or any(value is None for value in values):
        return None
    node, matrices = NodeIr("resize", "", (), record), []
    for axis in (0, 1):
        old = x.shape[1 + axis]
        if old * max(old, int(values[0][axis])) > _MOST_WEIGHTS:
            return None
        # The other axis has one pixel, with the size 1, the scale 1 and no translation.
        given = [
            np.where(np.arange(2) == axis, v, n).astype(v.dtype)
            for v, n in zip(values, (1, 1, 0), strict=False)
        ]
        unit = np.expand_dims(np.eye(old, dtype="f")[..., None], 2 - axis)
        with tf.Graph().as_default(), tf.device("/cpu:0"):
            matrices.append(tfops.run(Editor.build_like(node, [unit, *given])[0]).reshape(old, -1))
    return _by_matrices(x, *map(tf.constant, matrices))


def _area(record: ir.ResizeAreaOpIr, x: Tensor, size: Tensor) -> object:
    if x.shape.rank != 4 or (known := _linear(record, x, size)) is not None:
        return known if x.shape.rank == 4 else None

    def weights(old: Size, new: Tensor) -> Tensor:
        """How much of each old pixel a new one covers. The last also stands for all beyond it."""
        before, after = tf.cast(old, tf.float32), tf.cast(new, tf.float32)
        shrink = tf.cast(after > 1, tf.float32) if record.align_corners else 0.0
        scale = (before - shrink) / (after - shrink)
        starts, places = tf.range(after) * scale, tf.range(before)[:, None]
        ends = tf.where(places < before - 1, places + 1, tf.float32.max)
        return tf.maximum(tf.minimum(starts + scale, ends) - tf.maximum(starts, places), 0) / scale

    return _by_matrices(x, *(weights(sizes(x)[1 + axis], size[axis]) for axis in (0, 1)))


def _roll(record: ir.RollOpIr, x: Tensor, shift: Tensor, axes: Tensor) -> object:
    if (listed := value_of(axes)) is None or not x.shape.rank:
        return None
    known, shifts = value_of(shift), tf.cast(tf.reshape(shift, [-1]), tf.int32)
    for place, axis in enumerate(np.ravel(listed) % x.shape.rank):
        count, by = sizes(x)[axis], shifts[place] if known is None else int(np.ravel(known)[place])
        x = tf.gather(x, (tf.range(count) - by) % tf.maximum(count, 1), axis=int(axis))
    return x


def _pool_with_places(record: ir.MaxPoolWithArgmaxOpIr, x: Tensor) -> object:
    """Of equal values it takes the first, as TensorFlow does."""
    if (
        x.shape.rank != 4
        or x.dtype != tf.float32
        or {*record.ksize[::3], *record.strides[::3]} != {1}
    ):
        return None
    batch, height, width, channels = sizes(x)
    taps = []
    for axis, size in ((1, height), (2, width)):
        span, stride = record.ksize[axis], record.strides[axis]
        count = (size + stride - (1 if record.padding == "SAME" else span)) // stride
        before = (
            tf.maximum((count - 1) * stride + span - size, 0) // 2 * int(record.padding == "SAME")
        )
        # A place in the padding becomes the nearest one inside, which is in the same window.
        starts = tf.range(count) * stride - before
        taps.append([tf.minimum(tf.maximum(starts + tap, 0), size - 1) for tap in range(span)])
    best: Any = None
    place: Any = None
    for rows in taps[0]:
        strip = tf.gather(x, rows, axis=1)
        for columns in taps[1]:
            value = tf.gather(strip, columns, axis=2)
            own = tf.reshape(rows * width, [1, -1, 1, 1]) + tf.reshape(columns, [1, 1, -1, 1])
            if best is None:
                best, place = value, own + tf.zeros_like(value, tf.int32)
            else:
                best, place = tf.maximum(best, value), tf.where(value > best, own, place)
    place = place * channels + tf.range(channels)
    if record.include_batch_in_index:
        place += tf.reshape(tf.range(batch) * (height * width * channels), [-1, 1, 1, 1])
    return [best, tf.cast(place, record.argmax.dtype)]


REPLACEMENTS: dict[str, Callable[..., object]] = {
    "MaxPoolWithArgmax": _pool_with_places,
    "ResizeArea": _area,
    "Roll": _roll,
    "ScaleAndTranslate": _linear,
}
