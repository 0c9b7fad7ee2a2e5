"""Sampling of an image that is kept as one row of channels per pixel and group."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions import fusion
from tfops.extensions.tensor_checks import TensorSize, sizes
from tfops.extensions.vision import corners
from tfops.extensions.vision.corners import BORDER, indices
from tfops.runtime.lowering.gradients import with_gradient
from tfops.types import Tensors


class Samples:
    """Every vector here has an entry per sample, in the order [batch, pixel, tap, group]."""

    def __init__(
        self,
        x: tf.Tensor,
        channels: TensorSize,
        groups: int,
        place: Callable[[], Tensors],
        is_nearest: bool = False,
        axes: int = 2,
    ) -> None:
        """`place` gives the positions on each of the `axes`, and then any factor for each sample.

        Each is [batch, pixel, tap, group]. A group has its own positions for its own channels.
        """
        # Each step is fused apart from the others. In one piece, XLA would work the positions out
        # again for every channel, at four times the cost.
        self._x, self._fused = x, partial(fusion.fused, x)
        self._channels, self._width = channels, channels // groups
        self._batch, _, *image_size = sizes(x, 2 + axes)
        self._size = corners.bordered(image_size)
        self._row_count = math.prod(self._size, start=self._batch) * groups
        by_pixel = fusion.transposed(corners.pad(x, axes), [0, *range(2, 2 + axes), 1], like=x)
        self._rows = ops.reshape(by_pixel, [self._row_count, self._width])
        with self._fused():
            placed, lengths = place(), [tf.cast(length, tf.int64) for length in self._size]
            first, self._fractions = indices(self._batch)[:, None, None, None], []
            for position, inner, length in zip(placed, image_size, lengths, strict=False):
                before, fraction = corners.locate(position, inner, is_nearest)
                first = first * length + before
                self._fractions.append(tf.reshape(fraction, [-1]))
            first = tf.reshape(first * groups + np.arange(groups), [-1])
            self._corners = [first + s * groups for s in corners.steps(lengths[1:], is_nearest)]
            self._mask = [tf.reshape(tensor, [-1]) for tensor in placed[axes:]]
            self._factors = self._masked(corners.weights(self._fractions, is_nearest))

    def values(self) -> tf.Tensor:
        """[sample, channel of its group]."""
        with self._fused():
            terms = zip(self._corners, self._factors, strict=True)
            return fusion.total([self._at(corner) * factor[:, None] for corner, factor in terms])

    def position_gradients(self, grad: tf.Tensor) -> list[tf.Tensor]:
        """For each axis and any factor, from the gradient of `values`."""
        # XLA is slow to reduce, so it only folds the channels, and TensorFlow sums the rest.
        width = self._width if isinstance(self._width, int) else 1
        folds = width if 0 < width <= 4 else math.gcd(width, 4)
        with self._fused():
            folded = [fusion.total(tf.split(self._at(at) * grad, folds, 1)) for at in self._corners]
        dots = [tf.reduce_sum(products, 1) for products in folded]
        with self._fused():
            found = self._masked(corners.slopes(dots, self._fractions))
            return found + [corners.blend(dots, self._fractions) for _ in self._mask]

    def image_gradient(self, grad: tf.Tensor, sparse: bool) -> tf.Tensor:
        """On wide rows the `sparse` product is eight times as fast, but XLA cannot run it."""
        rows = self._sparse_product(grad) if sparse else self._segment_sums(grad)
        axes = len(self._size)
        padded = ops.reshape(rows, [self._batch, *self._size, self._channels]).output()
        inner = padded[(slice(None), *[slice(BORDER, -BORDER)] * axes)]
        return fusion.transposed(inner, [0, axes + 1, *range(1, axes + 1)], like=self._x)

    def _segment_sums(self, grad: tf.Tensor) -> tf.Tensor:
        terms = zip(self._corners, self._factors, strict=True)
        with self._fused():
            shares = [(grad * factor[:, None], corner) for corner, factor in terms]
            sums = [ops.unsorted_segment_sum(*share, self._row_count) for share in shares]
            return fusion.total([each.output() for each in sums])

    def _sparse_product(self, grad: tf.Tensor) -> tf.Tensor:
        """It has a gradient of its own, since that of the CSR ops needs static shapes."""
        name = None
        if not tf.executing_eagerly():
            name = tf.compat.v1.get_default_graph().unique_name("scatter") + "/"
        inputs = [grad, *self._factors, *self._corners]
        return with_gradient(partial(self._csr_product, grad), inputs, _gather_back, name)[0]

    def _csr_product(self, grad: tf.Tensor) -> tf.Tensor:
        count = sizes(self._corners[0], 1)[0]
        with self._fused():
            samples = indices(count)
            pairs = ops.pack([part for at in self._corners for part in (samples, at)], axis=1)
            factors = ops.pack(self._factors, axis=1)
        sampling = ops.sparse_tensor_to_csr_sparse_matrix(
            ops.reshape(pairs, [-1, 2]),
            ops.reshape(factors, [-1]),
            ops.cast([count, self._row_count + 1], DstT=tf.int64),  # no rows would end the process
        )
        adjoint = ops.sparse_matrix_transpose(sampling, type=grad.dtype)  # faster than transpose_a
        return ops.sparse_matrix_mat_mul(adjoint, grad).output()[:-1]

    def _masked(self, vectors: list[tf.Tensor]) -> list[tf.Tensor]:
        return [vector * self._mask[0] for vector in vectors] if self._mask else vectors

    def _at(self, corner: tf.Tensor) -> tf.Tensor:
        return ops.gather_v2(self._rows, corner, 0).output()


def _gather_back(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor | None]:
    """The gradients of the scatter, for the scattered values and for each corner's factors."""
    count = len(inputs) // 2
    values, factors, places = inputs[0], inputs[1 : 1 + count], inputs[1 + count :]
    picked = [ops.gather_v2(grads[0], corner, 0).output() for corner in places]
    by_value = tf.add_n([rows * f[:, None] for rows, f in zip(picked, factors, strict=True)])
    return [by_value, *(tf.reduce_sum(rows * values, 1) for rows in picked), *[None] * count]
