"""RoiAlign: pools boxes of images.

Boxes have different numbers of samples. So the samples of all are numbered in one run, and a loop
takes a fixed number in each turn. Time then grows with the samples, memory only with the output,
and XLA sees fixed shapes. A sample here stands for the same place in each bin of its box.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.errors import ArgumentValueError
from tfops.extensions import eager_calls, fusion
from tfops.extensions.checks import Checks, Size, Value, pair, static
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks, TensorSize, sizes
from tfops.extensions.vision.precision import like, require_positions, widen
from tfops.runtime.lowering.gradients import with_gradient
from tfops.shapes.context import Op
from tfops.shapes.tensor import SymTensor
from tfops.types import Array, Tensors

_TURN = 2**20  # for few boxes, about so many values are sampled in each turn


class Options(NamedTuple):
    output_size: tuple[int, int]
    spatial_scale: float
    sampling_ratio: int
    aligned: bool


def bins(output_size: Sequence[Any]) -> tuple[int, int]:
    if not all(isinstance(length, int) for length in output_size):
        raise ArgumentValueError(f"attr 'output_size': must be whole, got {list(output_size)}")
    return pair("output_size", output_size, 1)


def check(checks: Checks, x: Value, boxes: Value, output_size: Sequence[int]) -> list[Size]:
    """Returns the shape of the output."""
    shape = checks.image_sizes("x", x)
    if checks.rank(x) is None:
        checks.require_shape("x", x, shape, "as images are")
    problem = "argument 'x': the height and width must be at least 1"
    checks.require_at_least(shape[2:], [1, 1], problem, "x_needs_a_height_and_width_of_at_least_1")
    checks.require_rank("boxes", boxes, [2], "have rank 2")
    why = "an image's index and x1, y1, x2, y2 for each box"
    count, _ = checks.require_shape("boxes", boxes, [checks.sizes(boxes, 2)[0], 5], why)
    return [count, shape[1], *bins(output_size)]


def shape_rule(op: Op, x: SymTensor, boxes: SymTensor) -> tuple[Size, ...]:
    return tuple(check(SymbolicChecks(op), x, boxes, op["output_size"]))


def _names_an_image(index: Any, batch: Any) -> Any:
    return (index >= 0) & (index < batch) & (index % 1 <= 0)


def _require_indices(checks: TensorChecks, boxes: tf.Tensor, batch: TensorSize) -> None:
    known = tf.get_static_value(boxes)
    if known is None or not isinstance(batch, int):
        with checks.passed():
            index = widen(boxes)[:, 0]
        is_right = tf.reduce_all(_names_an_image(index, tf.cast(batch, index.dtype)))
        name = "boxes_has_a_batch_index_that_is_not_among_the_images"
        checks.pending.append(ops.assert_(is_right, [index, batch], summarize=16, name=name).op)
    elif (
        wrong := np.flatnonzero(~_names_an_image(np.nan_to_num(known[:, 0], nan=-1), batch))
    ).size:
        raise ArgumentValueError(
            f"argument 'boxes': box {wrong[0]} has the batch index {known[wrong[0], 0]}, "
            f"but 'x' has {batch} images"
        )


def lowering(x: tf.Tensor, boxes: tf.Tensor, *, name: str | None, **attrs: Any) -> Tensors:
    require_positions("boxes", boxes, x)
    shape, options = (
        check(checks := TensorChecks(), x, boxes, attrs["output_size"]),
        Options(**attrs),
    )
    _require_indices(checks, boxes, sizes(x, 4)[0])

    def forward() -> tf.Tensor:
        with checks.passed():
            out = eager_calls.call(_pooled, widen(x), widen(boxes), options=options)
            out = tf.cast(out, x.dtype.base_dtype)
        out.set_shape(static(shape))
        return out

    def backward(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor]:
        wide = map(widen, [tf.convert_to_tensor(grads[0]), *inputs])
        found = eager_calls.call(_adjoint, *wide, options=options)
        return like([found, tf.zeros_like(inputs[1])], inputs)

    return with_gradient(forward, [x, boxes], backward, name)


class _Side:
    """The boxes' samples along one axis."""

    def __init__(
        self, ends: tf.Tensor, length: TensorSize, bin_count: int, options: Options
    ) -> None:
        self._length = tf.cast(length, ends.dtype)
        start, end = tf.unstack(ends * options.spatial_scale - 0.5 * options.aligned, 2, 1)
        span = (end - start if options.aligned else tf.maximum(end - start, 1)) / bin_count
        ratio = options.sampling_ratio
        self.count = span * 0 + ratio if ratio > 0 else tf.maximum(tf.math.ceil(span), 0)
        self._step = (span / tf.maximum(self.count, 1))[:, None]
        self._starts = start[:, None] + tf.range(bin_count, dtype=ends.dtype) * span[:, None]
        self.taken, self._first = self.count, tf.zeros_like(self._starts)
        if ratio <= 0:  # of a huge bin, only the samples near the image are taken
            self.taken = tf.minimum(self.count, 2 * self._length + 6)
            skipped = tf.floor(tf.math.divide_no_nan(-1 - self._starts, self._step)) - 1
            self._first = tf.maximum(tf.minimum(skipped, (self.count - self.taken)[:, None]), 0)
        self.is_finite = tf.math.is_finite(start + end)
        self.taken = tf.cast(tf.where(self.is_finite, self.taken, 0), tf.int64)

    def taps(self, box: tf.Tensor, index: tf.Tensor) -> list[tuple[tf.Tensor, tf.Tensor]]:
        """The two pixels and their weights, [sample, bin]. Outside the image a pixel is -1."""
        starts, step, first = (tf.gather(x, box) for x in (self._starts, self._step, self._first))
        position = starts + (first + tf.cast(index, step.dtype)[:, None] + 0.5) * step
        is_inside = (position >= -1) & (position <= self._length)
        position = tf.where(is_inside, tf.clip_by_value(position, 0, self._length - 1), 0)
        low = tf.floor(position)
        pixels = low, tf.minimum(low + 1, self._length - 1)
        places = [tf.cast(tf.where(is_inside, pixel, -1), tf.int64) for pixel in pixels]
        return list(zip(places, (1 - (position - low), position - low), strict=True))


class _Samples:
    """Images are rows of channels, with a last row of zeros. A last box takes any spare samples."""

    def __init__(self, x: tf.Tensor, boxes: tf.Tensor, options: Options) -> None:
        self.batch, self.channels, *self.size = sizes(x, 4)
        self.rows, self.boxes = self.batch * self.size[0] * self.size[1], sizes(boxes, 2)[0]
        self.bins = math.prod(options.output_size)
        self._lengths = [tf.cast(length, tf.int64) for length in (*self.size, self.rows)]
        boxes = tf.pad(tf.stop_gradient(tf.reshape(boxes, [self.boxes, 5])), [[0, 1], [0, 0]])
        self._down = _Side(boxes[:, 2::2], self.size[0], options.output_size[0], options)
        self._across = _Side(boxes[:, 1::2], self.size[1], options.output_size[1], options)
        is_placed = _names_an_image(boxes[:, 0], tf.cast(self.batch, boxes.dtype))
        self._image = tf.cast(tf.where(is_placed, boxes[:, 0], -1), tf.int64)
        # XLA drops the check of the batch indices, so there a wrong one gives NaN.
        is_right = is_placed & self._down.is_finite & self._across.is_finite
        shares = 1 / tf.maximum(self._down.count * self._across.count, 1)
        self.shares = tf.where(is_right, shares, math.nan)[:-1, None, None]
        counts = self._down.taken * self._across.taken
        self._starts = tf.cumsum(counts, exclusive=True)
        # Each turn copies the total, so it takes at least as many samples as there are boxes.
        fitting = _TURN // tf.maximum(self.bins * self.channels, 1)
        self._at_once = tf.cast(
            tf.maximum(tf.minimum(fitting, 4 * self.boxes), self.boxes) + 1, tf.int64
        )

    def fold(
        self, step: Callable[[tf.Tensor, tf.Tensor, Tensors, Tensors], tf.Tensor], total: tf.Tensor
    ) -> tf.Tensor:
        """`step` takes the total, each sample's box, and the corners' rows and weights."""
        offsets = tf.range(self._at_once)

        def turn(first: tf.Tensor, total: tf.Tensor) -> list[tf.Tensor]:
            box = tf.searchsorted(self._starts[1:], numbers := first + offsets, "right")
            new = step(total, box, *self._corners(box, numbers))
            new.set_shape(total.shape)
            return [first + self._at_once, new]

        start, end = tf.constant(0, tf.int64), self._starts[-1]
        return tf.while_loop(lambda first, _: first < end, turn, [start, total])[1]

    def _corners(self, box: tf.Tensor, numbers: tf.Tensor) -> tuple[Tensors, Tensors]:
        height, width, spare = self._lengths
        own, across = numbers - tf.gather(self._starts, box), tf.gather(self._across.taken, box)
        across, image = tf.maximum(across, 1), tf.gather(self._image, box)[:, None, None]
        taps = self._down.taps(box, own // across), self._across.taps(box, own % across)
        rows, weights = [], []
        for (y, down), (x, right) in itertools.product(*taps):
            y, x = y[:, :, None], x[:, None]
            row = tf.where((y < 0) | (x < 0) | (image < 0), spare, (image * height + y) * width + x)
            rows.append(tf.reshape(row, [-1, self.bins]))
            weights.append(tf.reshape(down[:, :, None] * right[:, None], [-1, self.bins, 1]))
        return rows, weights


def _pooled(x: tf.Tensor, boxes: tf.Tensor, *, options: Options) -> tf.Tensor:
    at = _Samples(x, boxes, options)
    by_pixel = tf.reshape(fusion.transposed(x, [0, 2, 3, 1], like=x), [at.rows, at.channels])
    table = tf.pad(by_pixel, [[0, 1], [0, 0]])

    def step(total: tf.Tensor, box: tf.Tensor, rows: Tensors, weights: Tensors) -> tf.Tensor:
        with fusion.fused(x):
            terms = [tf.gather(table, row) * w for row, w in zip(rows, weights, strict=True)]
            values = fusion.total(terms)
        return tf.tensor_scatter_nd_add(total, box[:, None], values)

    sums = at.fold(step, tf.zeros([at.boxes + 1, at.bins, at.channels], x.dtype))
    with fusion.fused(x):
        means = tf.transpose(sums[:-1] * at.shares, [0, 2, 1])
    return tf.reshape(means, [at.boxes, at.channels, *options.output_size])


def _adjoint(grad: tf.Tensor, x: tf.Tensor, boxes: tf.Tensor, *, options: Options) -> tf.Tensor:
    at = _Samples(x, boxes, options)
    with fusion.fused(x):
        by_bin = tf.transpose(tf.reshape(grad, [at.boxes, at.channels, at.bins]), [0, 2, 1])
        table = tf.pad(by_bin * at.shares, [[0, 1], [0, 0], [0, 0]])

    def step(total: tf.Tensor, box: tf.Tensor, rows: Tensors, weights: Tensors) -> tf.Tensor:
        with fusion.fused(x):
            values = tf.gather(table, box) * tf.stack(weights)
        return tf.tensor_scatter_nd_add(total, tf.stack(rows)[..., None], values)

    sums = at.fold(step, tf.zeros([at.rows + 1, at.channels], x.dtype))
    by_pixel = tf.reshape(sums[:-1], [at.batch, *at.size, at.channels])
    found = fusion.transposed(by_pixel, [0, 3, 1, 2], like=x)
    found.set_shape(x.shape)
    return found


def reference(
    x: Array,
    boxes: Array,
    *,
    output_size: Sequence[int],
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Array:
    """Each bin is the sum of all pixels, weighted by the mean of the tents around its samples."""
    out = np.zeros((len(boxes), x.shape[1], *output_size))
    for index, box in enumerate(boxes):
        tents = []
        for ends, length, count in zip(
            (box[2::2], box[1::2]), x.shape[2:], output_size, strict=True
        ):
            start, end = ends * spatial_scale - aligned / 2
            span = end - start if aligned else max(end - start, 1)
            each = sampling_ratio if sampling_ratio > 0 else max(math.ceil(span / count), 0)
            places = (np.arange(count * each).reshape(count, each, 1) + 0.5) / (count * each or 1)
            places = start + span * places
            tent = np.maximum(0, 1 - abs(places.clip(0, length - 1) - np.arange(length)))
            tents.append((tent * (places >= -1) * (places <= length)).sum(1) / (each or 1))
        out[index] = np.einsum("chw,yh,xw->cyx", x[int(box[0])], *tents)
    return out


def cases(sample: Sampler) -> Iterator[NumpyCase]:
    """The boxes have no gradient, so the reference does not see them move."""
    # One inside, one over the edges, one smaller than a pixel, and one that is inside out.
    boxes = np.array([[1, 1, 2, 13, 9], [0, -9, -5, 25, 19], [1, 5, 5, 6, 7], [0, 11, 3, 2, 9]])
    boxes = boxes / [1, 4, 4, 4, 4]
    ways: list[dict[str, Any]] = [
        {"output_size": (2, 3)},
        {"output_size": (2, 2), "sampling_ratio": 2, "aligned": True},
        {"output_size": (1, 2), "spatial_scale": 0.5, "aligned": True},
    ]

    def fixed(attrs: dict[str, Any], x: Array, _: Array) -> Array:
        return reference(x, boxes, **attrs)

    for attrs in ways:
        yield NumpyCase(partial(fixed, attrs), [sample.odd(2, 2, 4, 5), boxes], attrs)
    large = sample.odd(2, 128, 16, 16)  # enough to be fused
    yield NumpyCase(partial(fixed, ways[0]), [large, boxes], ways[0])


extend("RoiAlign", lowering, shape_rule, cases)
