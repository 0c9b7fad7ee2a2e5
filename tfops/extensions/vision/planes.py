"""Sampling of an image in its own layout, with a plane for each channel, so with no transposes.

The gradients add nodes for each channel. They need a known number of channels, and suit only few.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions import fusion
from tfops.extensions.tensor_checks import sizes
from tfops.extensions.vision import corners
from tfops.extensions.vision.corners import BORDER
from tfops.types import Tensors


class Planes:
    """Positions are [batch, sample], and values [batch, channel, sample]."""

    def __init__(self, x: tf.Tensor, place: Callable[[], Tensors], is_nearest: bool) -> None:
        """`place` gives the samples' rows and columns."""
        self._fused, self._is_nearest = partial(fusion.fused, x), is_nearest
        self._batch, self._channels, *self._image_size = sizes(x, 4)
        self._size = height, width = corners.bordered(self._image_size)
        self._area, self._padded = height * width, corners.pad(x)
        row = tf.cast(width, tf.int64)
        self._steps = corners.steps([row], is_nearest)
        with self._fused():
            rows, columns = place()
            top, self._down = corners.locate(rows, self._image_size[0], is_nearest)
            left, self._right = corners.locate(columns, self._image_size[1], is_nearest)
            self._first = top * row + left

    def values(self) -> tf.Tensor:
        planes = ops.reshape(self._padded, [self._batch, self._channels, self._area])
        with self._fused():
            weights = corners.weights([self._down, self._right], self._is_nearest)
            picked = [ops.gather_v2(planes, self._first + s, 2, batch_dims=1) for s in self._steps]
            terms = zip(picked, weights, strict=True)
            return fusion.total([pixels.output() * weight[:, None] for pixels, weight in terms])

    def position_gradients(self, grad: tf.Tensor) -> list[tf.Tensor]:
        """For the rows and the columns, from the gradient of `values`."""
        images = ops.reshape(self._padded, [self._batch, self._channels * self._area])
        area, steps = tf.cast(self._area, tf.int64), tf.stack(self._steps)
        # Each channel has its own gather, since XLA would keep in memory one that they share.
        by_channel = [steps + channel * area for channel in range(grad.shape[1])]
        with self._fused():  # with the corners on a last axis, one pass serves all four
            places = [self._first[..., None] + each for each in by_channel]
            picked = [ops.gather_v2(images, at, 1, batch_dims=1).output() for at in places]
            dots = fusion.total([each * grad[:, c, :, None] for c, each in enumerate(picked)])
        with self._fused():
            return corners.slopes(tf.unstack(dots, 4, 2), [self._down, self._right])

    def image_gradient(self, grad: tf.Tensor) -> tf.Tensor:
        """All of a sample's shares go to the pixel before it, and are then shifted into place."""
        offsets = corners.OFFSETS[: len(self._steps)]
        # A scatter runs on one thread, so each channel has its own.
        shares = [self._shares(grad, channel, offsets) for channel in range(grad.shape[1])]
        height, width = self._image_size
        windows = [
            (slice(BORDER - i, height + (BORDER - i)), slice(BORDER - j, width + (BORDER - j)))
            for i, j in offsets
        ]
        with self._fused():
            planes = [
                fusion.total(
                    [each[:, rows, columns, k] for k, (rows, columns) in enumerate(windows)]
                )
                for each in shares
            ]
            return ops.pack(planes, axis=1).output()

    def _shares(self, grad: tf.Tensor, channel: int, offsets: list[tuple[int, int]]) -> tf.Tensor:
        """[batch, bordered row, bordered column, corner]."""
        is_below, is_right = np.array(offsets, bool).T
        starts = corners.indices(self._batch)[:, None] * tf.cast(self._area, tf.int64)
        count = self._batch * self._area
        with self._fused():
            down, right = self._down[..., None], self._right[..., None]
            weights = tf.where(is_below, down, 1 - down) * tf.where(is_right, right, 1 - right)
            shares = weights * grad[:, channel, :, None]
            summed = ops.unsorted_segment_sum(shares, starts + self._first, count)
        return ops.reshape(summed, [self._batch, *self._size, len(offsets)]).output()
