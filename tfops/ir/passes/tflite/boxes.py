"""The rules of `for_tflite` for the ops of object detectors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfops import ir, ops
from tfops.ir import value_of
from tfops.ir.passes.tflite.arrays import Size, sizes

Tensor: TypeAlias = tf.Tensor

_LOWEST = tf.float32.min


def _survivors(boxes: Tensor, scores: Tensor, most: Size, overlap: Tensor, least: Any) -> Tensor:
    """The indices that non-maximum suppression keeps.

    TensorFlow Lite's kernel breaks ties of the scores in no fixed order, so it is given their
    ranks. It suppresses at the threshold itself, so it is given the next float. It would choose a
    box again and again that does not suppress itself, so each of those gets a place of its own. A
    last box that cannot be chosen keeps its inputs from being empty.
    """
    boxes = tf.concat([tf.reshape(boxes, [-1, 4]), tf.zeros([1, 4])], 0)
    scores = tf.concat([tf.reshape(scores, [-1]), [-np.inf]], 0)
    count = sizes(scores)[0]
    area = abs((boxes[:, 2:3] - boxes[:, :1]) * (boxes[:, 3:] - boxes[:, 1:2]))
    rows = tf.reshape(tf.cast(tf.range(count), tf.float32), [-1, 1]) * [1, 0, 1, 0] + [0, 0, 1, 0]
    apart = rows + (tf.reduce_max(abs(boxes)) + 1) * [0, 2, 0, 4]
    boxes = tf.where((area > 0) & (overlap < 1), boxes, apart)
    best, order = tf.math.top_k(scores, count)
    ranks = tf.cast(count - tf.range(count), tf.float32) * tf.cast(best > least, tf.float32)
    above = tf.minimum(overlap + tf.maximum(overlap * (0.75 * 2**-23), np.finfo("f").tiny), 1)
    chosen = ops.non_max_suppression_v4(
        *(tf.gather(boxes, order), ranks, tf.maximum(tf.minimum(most, count), 1), above, 0.5),
        pad_to_max_output_size=True,
    )
    kept = tf.minimum(chosen.valid_outputs(), most)
    return tf.gather(order, tf.slice(chosen.selected_indices(), [0], [kept]))


def _suppression(
    record: Any, boxes: Tensor, scores: Tensor, most: Tensor, *limits: Tensor
) -> object:
    if {x.dtype for x in (boxes, *limits)} - {tf.float32} or getattr(
        record, "pad_to_max_output_size", False
    ):
        return None
    overlap, *least = limits or [tf.constant(record.iou_threshold)]
    kept = _survivors(boxes, scores, most, overlap, least[0] if least else _LOWEST)
    return [kept, tf.size(kept)] if hasattr(record, "valid_outputs") else kept


def _combined(
    record: ir.CombinedNonMaxSuppressionOpIr, boxes: Tensor, scores: Tensor, *limits: Tensor
) -> object:
    """A loop suppresses each class of each image. Then each image keeps the best of all."""
    per_class, total = (x if (v := value_of(x)) is None else int(v) for x in limits[:2])
    batch, count, groups, _ = sizes(boxes := tf.ensure_shape(boxes, [None, None, None, 4]))
    classes = sizes(scores := tf.ensure_shape(scores, [None] * 3))[2]
    by_group = tf.reshape(tf.transpose(boxes, [0, 2, 1, 3]), [batch * groups, count, 4])
    by_class = tf.reshape(tf.transpose(scores, [0, 2, 1]), [batch * classes, count])

    def step(turn: Tensor, found: Tensor) -> list[Tensor]:
        """Each row of `found` is a box, its score and its class. The spare ones score lowest."""
        own = tf.gather(by_group, turn // classes * groups + turn % classes % groups)
        points = tf.gather(by_class, turn)
        kept = _survivors(own, points, per_class, *limits[2:])
        label = tf.fill([count, 1], tf.cast(turn % classes, tf.float32))
        rows = tf.concat([own, tf.reshape(points, [count, 1]), label], 1)
        rows = tf.concat([rows, [[0, 0, 0, 0, _LOWEST, 0]]], 0)
        places = tf.concat([kept, tf.fill([per_class - tf.size(kept)], count)], 0)
        return [turn + 1, tf.concat([found, tf.gather(rows, places)], 0)]

    _, found = tf.while_loop(
        lambda turn, _: turn < batch * classes,
        step,
        [0, tf.zeros([1, 6])],
        [tf.TensorShape([]), tf.TensorShape([None, 6])],
    )
    total = tf.minimum(total, per_class * classes) if record.pad_per_class else total
    found = tf.reshape(found[1:], [batch, classes * per_class, 6])
    found = tf.concat([found, tf.fill([batch, total, 6], _LOWEST)], 1)
    best, order = tf.math.top_k(found[:, :, 4], total)
    is_valid = best > _LOWEST
    rows = tf.where(is_valid[:, :, None], tf.gather(found, order, batch_dims=1), 0.0)
    corners = rows[:, :, :4]
    corners = tf.maximum(tf.minimum(corners, 1), 0) if record.clip_boxes else corners
    return [corners, rows[:, :, 4], rows[:, :, 5], tf.reduce_sum(tf.cast(is_valid, tf.int32), 1)]


def _crops(
    record: ir.CropAndResizeOpIr, image: Tensor, boxes: Tensor, owners: Tensor, size: Tensor
) -> object:
    batch, height, width, channels = sizes(image := tf.ensure_shape(image, [None] * 4))
    boxes, known = tf.reshape(boxes, [-1, 4]), value_of(size)
    counts = [size[0], size[1]] if known is None else known.tolist()
    pixels = tf.cast(tf.reshape(image, [batch * height * width, channels]), tf.float32)
    y, x = (
        _positions(boxes[:, axis : axis + 1], boxes[:, axis + 2 : axis + 3], counts[axis], extent)
        for axis, extent in enumerate((height, width))
    )
    y, x = tf.reshape(y, [-1, counts[0], 1]), tf.reshape(x, [-1, 1, counts[1]])
    last_y, last_x = (tf.cast(extent - 1, tf.float32) for extent in (height, width))
    is_inside = ((y >= 0) & (y <= last_y)) & ((x >= 0) & (x <= last_x))
    y, x = tf.maximum(tf.minimum(y, last_y), 0), tf.maximum(tf.minimum(x, last_x), 0)

    def at(row: Tensor, column: Tensor) -> Tensor:
        rows = tf.reshape(owners, [-1, 1, 1]) * height + tf.cast(row, tf.int32)
        return tf.gather(pixels, rows * width + tf.cast(column, tf.int32))

    def between(read: Callable[[Tensor], Tensor], place: Tensor) -> Tensor:
        if record.method == "nearest":
            return read(tf.floor(place) + tf.cast(place - tf.floor(place) >= 0.5, tf.float32))
        low, high = read(tf.floor(place)), read(tf.math.ceil(place))
        return low + (high - low) * tf.expand_dims(place - tf.floor(place), 3)

    values = between(lambda row: between(lambda column: at(row, column), x), y)
    return tf.where(tf.expand_dims(is_inside, 3), values, record.extrapolation_value)


def _positions(start: Tensor, end: Tensor, count: Size, extent: Size) -> Tensor:
    """In the kernel's own order of operations, since the last one decides what is inside."""
    last, steps = tf.cast(extent - 1, tf.float32), tf.cast(count - 1, tf.float32)
    scale = (end - start) * last / tf.maximum(steps, 1)
    spread = start * last + tf.cast(tf.range(count), tf.float32) * scale
    return tf.where(steps > 0, spread, 0.5 * (start + end) * last)


REPLACEMENTS: dict[str, Callable[..., object]] = {
    "CombinedNonMaxSuppression": _combined,
    "CropAndResize": _crops,
    **{f"NonMaxSuppression{version}": _suppression for version in ("", "V2", "V3", "V4")},
}
