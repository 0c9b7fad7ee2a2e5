"""GridSample: reads an image or a volume at the positions that a grid gives."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions import eager_calls, fusion
from tfops.extensions.checks import Checks, Size, Value, static
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks, TensorSize, sizes
from tfops.extensions.vision.corners import clamped
from tfops.extensions.vision.planes import Planes
from tfops.extensions.vision.precision import like, require_positions, widen
from tfops.extensions.vision.sampling import Samples
from tfops.runtime.lowering.gradients import with_gradient
from tfops.runtime.tf.nodes import in_xla_context
from tfops.shapes.context import Op
from tfops.shapes.tensor import SymTensor
from tfops.types import Array, Tensors

# The gradients use planes for up to so many channels, and rows for more. There planes would be
# little faster, and would take three times as long to compile.
_FEW_CHANNELS = 16


class Options(NamedTuple):
    mode: str
    padding_mode: str
    align_corners: bool


def _axes(checks: Checks, x: Value, grid: Value) -> int:
    """3 for volumes. Where neither rank is known, they are images."""
    return 3 if (checks.rank(x) or checks.rank(grid)) == 5 else 2


def check(checks: Checks, x: Value, grid: Value) -> list[Size]:
    """Returns the shape of the output."""
    checks.require_rank("x", x, [4, 5], "have rank 4 for images, or 5 for volumes")
    axes = _axes(checks, x, grid)
    batch, channels, *image = shape = checks.sizes(x, 2 + axes)
    if checks.rank(x) is None:
        checks.require_shape("x", x, shape, "as images are")
    problem = "argument 'x': the height and width, and any depth, must be at least 1"
    checks.require_at_least(image, [1] * axes, problem, "x_needs_a_height_and_width_of_at_least_1")
    checks.require_rank("grid", grid, [2 + axes], f"have rank {2 + axes}, as 'x' has")
    expected = [batch, *checks.sizes(grid, 2 + axes)[1:-1], axes]
    why = f"an (x, y{', z' * (axes == 3)}) for each output pixel of each image"
    batch, *size, _ = checks.require_shape("grid", grid, expected, why)
    return [batch, channels, *size]


def shape_rule(op: Op, x: SymTensor, grid: SymTensor) -> tuple[Size, ...]:
    return tuple(check(SymbolicChecks(op), x, grid))


def lowering(
    x: tf.Tensor,
    grid: tf.Tensor,
    *,
    mode: str,
    padding_mode: str,
    align_corners: bool,
    name: str | None,
) -> Tensors:
    require_positions("grid", grid, x)
    checks, options = TensorChecks(), Options(mode, padding_mode, align_corners)
    shape, compiled = check(checks, x, grid), in_xla_context()
    channels, axes = shape[1] if isinstance(shape[1], int) else None, len(shape) - 2

    def forward() -> tf.Tensor:
        with checks.passed():
            out = eager_calls.call(_forward, widen(x), widen(grid), options=options, axes=axes)
            out = tf.cast(out, x.dtype.base_dtype)
        out.set_shape(static(shape))
        return out

    def backward(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor]:
        wide = map(widen, [tf.convert_to_tensor(grads[0]), *inputs])
        sparse = fusion.is_worthwhile(inputs[0]) and not (compiled or in_xla_context())
        found = eager_calls.call(
            _backward, *wide, options=options, axes=axes, channels=channels, sparse=sparse
        )
        return like(found, inputs)

    return with_gradient(forward, [x, grid], backward, name)


class _Grid:
    """Where an image is sampled. Positions are [batch, pixel]."""

    def __init__(self, x: tf.Tensor, grid: tf.Tensor, options: Options, axes: int) -> None:
        self.batch, self.channels, *self._image_size = sizes(x, 2 + axes)
        self.size = sizes(grid, 2 + axes)[1:-1]
        self.pixels = math.prod(self.size[1:], start=self.size[0])
        self.is_nearest = options.mode == "nearest"
        self._x, self._grid, self._options = x, grid, options
        self._slopes: list[tf.Tensor] = []  # of the positions, by the grid's values

    def place(self) -> Tensors:
        """The positions on each axis. It also keeps their slopes, which `gradient` needs."""
        pairs = tf.reshape(self._grid, [self.batch, self.pixels, len(self.size)])
        along = enumerate(self._image_size, 1)
        found = [_position(pairs[..., -axis], length, self._options) for axis, length in along]
        self._slopes = [slope for _, slope in found]
        return [position for position, _ in found]

    def place_taps(self) -> Tensors:
        """The same as `Samples` takes them: with one tap and one group."""
        return [position[..., None, None] for position in self.place()]

    def gradient(self, samples: Planes | Samples, grad: tf.Tensor) -> tf.Tensor:
        """The gradient for the grid, from `grad`, that of the sampled values."""
        shape = [self.batch, *self.size, len(self.size)]
        if self.is_nearest:
            return tf.zeros(shape, grad.dtype)
        found = zip(samples.position_gradients(grad), self._slopes, strict=True)
        with fusion.fused(self._x):
            *others, pairs = (
                (tf.reshape(g, [self.batch, self.pixels]) * s)[..., None] for g, s in found
            )
            for place, each in enumerate(others[::-1], 1):  # XLA selects faster than it stacks
                pairs = tf.where(np.arange(len(self.size)) == place, each, pairs)
        return tf.reshape(pairs, shape)


def _position(
    value: tf.Tensor, length: TensorSize, options: Options
) -> tuple[tf.Tensor, tf.Tensor]:
    """In pixels, and its derivative. -1 and 1 are the edges of the image, or its corner pixels."""
    last = tf.cast(length - 1, value.dtype)
    low, span = (0.0, last) if options.align_corners else (-0.5, last + 1)
    # It goes to pixels first, as torch does: rounding decides which pixel is the nearest.
    position, slope = (value + 1) * (span * 0.5) + low, span * 0.5
    if options.padding_mode == "reflection":
        # The maximum changes no number, but keeps an optimiser from cancelling `low`.
        period, offset = 2 * tf.maximum(span, 1), tf.maximum(position, value.dtype.min) - low
        within = abs(offset) - tf.floor(abs(offset) / period) * period
        is_back = within > span
        slope = tf.where(tf.not_equal(offset < 0, is_back), -slope, slope)
        position = tf.where(is_back, period - within, within) + low
    if options.padding_mode != "zeros":
        slope = tf.where((position <= 0) | (position >= last), tf.zeros_like(last), slope)
        position = clamped(position, tf.zeros_like(last), last)
    return position, slope


def _forward(x: tf.Tensor, grid: tf.Tensor, *, options: Options, axes: int) -> tf.Tensor:
    at = _Grid(x, grid, options, axes)
    if axes == 2:
        values = Planes(x, at.place, at.is_nearest).values()
    else:
        rows = Samples(x, at.channels, 1, at.place_taps, at.is_nearest, axes).values()
        by_voxel = ops.reshape(rows, [at.batch, at.pixels, at.channels])
        values = fusion.transposed(by_voxel, [0, 2, 1], like=x)
    return ops.reshape(values, [at.batch, at.channels, *at.size]).output()


def _backward(
    grad: tf.Tensor,
    x: tf.Tensor,
    grid: tf.Tensor,
    *,
    options: Options,
    axes: int,
    channels: int | None,
    sparse: bool,
) -> list[tf.Tensor]:
    at = _Grid(x, grid, options, axes)
    count = at.channels if channels is None else channels
    grad = ops.reshape(grad, [at.batch, count, at.pixels]).output()
    if axes == 2 and channels and channels <= _FEW_CHANNELS:
        planes = Planes(x, at.place, at.is_nearest)
        return [planes.image_gradient(grad), at.gradient(planes, grad)]
    rows = Samples(x, count, 1, at.place_taps, at.is_nearest, axes)
    by_pixel = fusion.transposed(grad, [0, 2, 1], like=x)
    grad = ops.reshape(by_pixel, [at.batch * at.pixels, count]).output()
    return [rows.image_gradient(grad, sparse), at.gradient(rows, grad)]


def reference(
    x: Array,
    grid: Array,
    *,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Array:
    """Each sample is the sum of all pixels, weighted by a tent around its position."""
    tents = []
    for values, length in zip(np.moveaxis(grid, -1, 0)[::-1], x.shape[2:], strict=True):
        if padding_mode == "reflection":
            values = abs((values - 1) % 4 - 2) - 1
        position = (
            (values + 1) / 2 * (length - 1) if align_corners else ((values + 1) * length - 1) / 2
        )
        position = position if padding_mode == "zeros" else position.clip(0, length - 1)
        position = position.round() if mode == "nearest" else position
        tents.append(np.maximum(0, 1 - abs(position[..., None] - np.arange(length))))
    sums = "nchw,nyxh,nyxw->ncyx" if x.ndim == 4 else "ncdhw,nzyxd,nzyxh,nzyxw->nczyx"
    return np.asarray(np.einsum(sums, x, *tents))


def cases(sample: Sampler) -> Iterator[NumpyCase]:
    """At these sizes, no odd sixteenth is a whole position or half of one, which are kinks."""
    ways = [
        ("bilinear", "zeros", False),
        ("bilinear", "border", True),
        ("bilinear", "reflection", False),
        ("nearest", "reflection", True),
    ]
    for way in ways:
        attrs = Options(*way)._asdict()
        yield NumpyCase(
            partial(reference, **attrs), [sample.odd(2, 2, 3, 4), sample.odd(2, 2, 3, 2)], attrs
        )
    for way in ways[::2] + ways[3:]:
        attrs, volumes = Options(*way)._asdict(), sample.odd(2, 2, 2, 3, 4)
        yield NumpyCase(
            partial(reference, **attrs), [volumes, sample.odd(2, 2, 1, 3, 3) / 2], attrs
        )
    # Enough for the fused code: on planes, and on rows with the sparse product.
    yield NumpyCase(reference, [sample.odd(40, 3, 22, 25), sample.odd(40, 1, 1, 2)])
    yield NumpyCase(reference, [sample.odd(1, 128, 22, 25), sample.odd(1, 3, 2, 2)])


extend("GridSample", lowering, shape_rule, cases)
