"""DeformConv2d. `deform_taps` samples the image, and `deform_products` applies the weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.errors import ShapeError
from tfops.extensions import eager_calls, fusion
from tfops.extensions.checks import Checks, Size, Value, pair, static
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.extensions.symbolic_checks import SymbolicChecks
from tfops.extensions.tensor_checks import TensorChecks
from tfops.extensions.vision import deform_products as products
from tfops.extensions.vision.deform_taps import Geometry
from tfops.extensions.vision.precision import like, require_positions, widen
from tfops.runtime.lowering.gradients import with_gradient
from tfops.runtime.tf.nodes import in_xla_context
from tfops.schema.dtypes import dtype_and_shape
from tfops.shapes.context import Op
from tfops.shapes.tensor import SymTensor
from tfops.types import Array, Tensors

ATTRS = ("stride", "padding", "dilation", "weight_groups", "offset_groups")

_WEIGHT = 2  # its place among the inputs; the others have a batch axis
_COLUMN_BYTES = 2**25  # the C allocator takes a larger buffer fresh from the system each time


def check(
    checks: Checks,
    x: Value,
    offset: Value,
    weight: Value,
    mask: Sequence[Value],
    bias: Sequence[Value],
    attrs: Mapping[str, Any],
) -> tuple[Geometry, list[Size]]:
    """Returns the op's geometry, and the shape of its output."""
    outputs, per_group, *kernel = checks.image_sizes("weight", weight)
    problem = "argument 'weight': the kernel must be at least 1 by 1"
    checks.require_at_least(kernel, [1, 1], problem, "the_kernel_is_empty")
    groups = attrs["weight_groups"]
    geometry = Geometry(
        weight=(outputs, per_group, *kernel),
        stride=pair("stride", attrs["stride"], 1),
        padding=pair("padding", attrs["padding"], 0),
        dilation=pair("dilation", attrs["dilation"], 1),
        weight_groups=groups,
        offset_groups=attrs["offset_groups"],
    )
    batch, channels, *image = checks.image_sizes("x", x)
    checks.require_divides("weight_groups", groups, outputs, "output channels")
    if isinstance(channels, int):  # else the next check implies it
        checks.require_divides("weight_groups", groups, channels, "channels of 'x'")
    why = f"for a 'weight' of {per_group} channels and 'weight_groups' {groups}"
    channels = checks.require_shape("x", x, [batch, geometry.channels, *image], why)[1]
    checks.require_divides("offset_groups", geometry.offset_groups, channels, "channels of 'x'")
    least = geometry.least_size()
    problem = f"argument 'x': too small for the kernel, which needs a height and width of {least}"
    checks.require_at_least(image, least, problem, "x_is_too_small_for_the_kernel")

    size, taps = geometry.out_size(*image), geometry.offset_groups * geometry.taps
    why = "for each tap of each offset group, at each output pixel"
    expected = [batch, 2 * taps, *size]
    batch, _, *size = checks.require_shape("offset", offset, expected, f"with 2 channels {why}")
    for value in mask:
        checks.require_shape("mask", value, [batch, taps, *size], f"with a channel {why}")
    for value in bias:
        checks.require_shape("bias", value, [outputs], "one for each output channel")
    return geometry, [batch, outputs, *size]


def shape_rule(
    op: Op, x: SymTensor, offset: SymTensor, weight: SymTensor, *optional: SymTensor
) -> tuple[Size, ...]:
    mask, bias = optional[: op["num_masks"]], optional[op["num_masks"] :]
    attrs = {name: op[name] for name in ATTRS}
    return tuple(check(SymbolicChecks(op), x, offset, weight, mask, bias, attrs)[1])


def lowering(
    x: tf.Tensor,
    offset: tf.Tensor,
    weight: tf.Tensor,
    mask: Tensors,
    bias: Tensors,
    *,
    name: str | None,
    **attrs: object,
) -> Tensors:
    if weight.shape.rank in (4, None) and not weight.shape.is_fully_defined():
        raise ShapeError(
            "argument 'weight': must be [out channels, channels / weight_groups, height, width], "
            f"all known; got {dtype_and_shape(weight)}"
        )
    require_positions("offset", offset, x)
    checks = TensorChecks()
    geometry, out_shape = check(checks, x, offset, weight, mask, bias, attrs)
    has_bias, compiled = bool(bias), in_xla_context()

    def forward() -> tf.Tensor:
        with checks.passed():
            wide = [widen(tensor) for tensor in (x, offset, weight, *mask)]
            parts = [
                eager_calls.call(products.forward, *p, geometry=geometry)
                for p in _parts(geometry, wide)
            ]
            out = _joined(parts)
            if has_bias:
                out = ops.add_v2(out, ops.reshape(widen(bias[0]), [weight.shape[0], 1, 1])).z()
            out = tf.cast(out, x.dtype.base_dtype)
        out.set_shape(static(out_shape))
        return out

    def backward(inputs: Tensors, _: Tensors, grads: Tensors) -> list[tf.Tensor]:
        grad = widen(tf.convert_to_tensor(grads[0]))
        wide = [*map(widen, inputs[: len(inputs) - has_bias]), grad]
        sparse = fusion.is_worthwhile(inputs[0]) and not (compiled or in_xla_context())
        parts = [
            eager_calls.call(
                products.backward, part[-1], *part[:-1], geometry=geometry, sparse=sparse
            )
            for part in _parts(geometry, wide)
        ]
        found = [
            tf.add_n(terms) if position == _WEIGHT else _joined(terms)
            for position, terms in enumerate(zip(*parts, strict=True))
        ]
        if has_bias:
            found.append(ops.sum(grad, [0, 2, 3]).output())
        return like(found, inputs)

    return with_gradient(forward, [x, offset, weight, *mask, *bias], backward, name)


def _parts(geometry: Geometry, tensors: Tensors) -> Iterator[Tensors]:
    """Eagerly, a few images at a time. A graph takes the whole batch, so as not to grow with it."""
    x, offset, *_ = tensors
    if not tf.executing_eagerly():
        yield tensors
        return
    per_image = math.prod(offset.shape[2:]) * geometry.taps * geometry.channels * x.dtype.size
    count = max(_COLUMN_BYTES // max(per_image, 1), 1)
    if x.shape[0] <= count:
        yield tensors
        return
    for start in range(0, x.shape[0], count):
        yield [t if i == _WEIGHT else t[start : start + count] for i, t in enumerate(tensors)]


def _joined(parts: Tensors) -> tf.Tensor:
    return ops.concat_v2(parts, 0).output() if len(parts) > 1 else parts[0]


def reference(
    x: Array,
    offset: Array,
    weight: Array,
    mask: Array | None = None,
    bias: Array | None = None,
    *,
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    weight_groups: int = 1,
    offset_groups: int = 1,
) -> Array:
    """Each sample is the sum of all pixels, weighted by a tent around its position."""
    (batch, channels, *image), (outputs, _, *kernel) = x.shape, weight.shape
    size = offset.shape[2:]
    shifts = offset.reshape(batch, offset_groups, *kernel, 2, *size)
    grid = np.indices((*kernel, *size))
    tents = []
    for axis in range(2):
        regular = grid[2 + axis] * stride[axis] - padding[axis] + grid[axis] * dilation[axis]
        position = regular + shifts[:, :, :, :, axis]
        tents.append(np.maximum(0, 1 - abs(position[..., None] - np.arange(image[axis]))))
    grouped = x.reshape(batch, offset_groups, channels // offset_groups, *image)
    samples = np.einsum("ngchw,ngijyxh,ngijyxw->ngcijyx", grouped, *tents)
    if mask is not None:
        samples = samples * mask.reshape(batch, offset_groups, 1, *kernel, *size)
    samples = samples.reshape(batch, weight_groups, channels // weight_groups, *kernel, *size)
    filters = weight.reshape(weight_groups, outputs // weight_groups, *weight.shape[1:])
    out = np.einsum("ngcijyx,gocij->ngoyx", samples, filters).reshape(batch, outputs, *size)
    return np.asarray(out if bias is None else out + bias[:, None, None])


def cases(sample: Sampler) -> Iterator[NumpyCase]:
    """No offset is whole, since a whole position is a kink."""
    odd = sample.odd
    yield NumpyCase(reference, [odd(1, 2, 3, 4), odd(1, 8, 2, 3), odd(2, 2, 2, 2)], static=[2])
    attrs: dict[str, Any] = dict(zip(ATTRS, [(2, 1), (1, 0), (1, 2), 2, 3], strict=True))
    inputs = [odd(2, 6, 3, 3), odd(2, 12, 3, 1), odd(2, 3, 1, 2), odd(2, 6, 3, 1), odd(2)]
    yield NumpyCase(partial(reference, **attrs), inputs, attrs, static=[2])
    attrs = {"stride": (8, 8)}  # on an image that is large enough for the fused and sparse code
    inputs = [odd(1, 64, 32, 32), odd(1, 8, 4, 4), odd(2, 64, 2, 2), odd(1, 4, 4, 4)]
    yield NumpyCase(partial(reference, **attrs), inputs, attrs, static=[2])


extend("DeformConv2d", lowering, shape_rule, cases)
