"""The rules of `for_tflite` for ops that work along axes. They need to know the rank."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfops import ir, ops
from tfops.ir import NodeIr, value_of

Tensor: TypeAlias = tf.Tensor
Size: TypeAlias = int | tf.Tensor

_GATHERED = (tf.bool, tf.float32, tf.int8, tf.int16, tf.int32, tf.int64, tf.string, tf.uint8)
_CUBIC_STEPS = 1024  # TensorFlow looks its weights up in a table of so many


def is_built_in(node: NodeIr) -> bool:
    """For the ops of which only some uses lack a kernel."""
    if node.op_type == "MaxPool":
        return getattr(node.operation, "padding", None) != "EXPLICIT"
    if node.op_type.startswith(("Conv2DBackprop", "Conv3DBackprop")):
        return {*getattr(node.operation, "dilations", ())} <= {1}
    if node.op_type == "NonMaxSuppressionV4":
        return getattr(node.operation, "pad_to_max_output_size", False)
    is_float_quotient = node.op_type == "TruncateDiv" and node.outputs[0].dtype == tf.float32
    return is_float_quotient or node.op_type == "StridedSlice"


def sizes(x: Tensor) -> list[Size]:
    actual = ops.shape(x).output()
    return [actual[axis] if size is None else size for axis, size in enumerate(x.shape)]


def _places(count: Size) -> Tensor:
    return tf.range(count)


def _cumulative_product(record: ir.CumprodOpIr, x: Tensor, given: Tensor) -> object:
    """Each step multiplies by the products so far, from twice as far back as the last."""
    if (
        (value := value_of(given)) is None
        or not x.shape.rank
        or x.dtype not in (tf.float32, tf.int32)
    ):
        return None
    axis = int(value) % x.shape.rank
    count, direction = sizes(x)[axis], -1 if record.reverse else 1

    def earlier(y: Tensor, distance: Size) -> Tensor:
        places = _places(count) - direction * distance
        inside = ops.maximum(ops.minimum(places, count - 1), 0)
        is_there = ops.reshape(ops.equal(places, inside), [-1] + [1] * (x.shape.rank - axis - 1))
        return ops.select_v2(is_there, ops.gather_v2(y, inside, axis), 1).output()

    if isinstance(count, int):
        for step in range(max(count - 1, 0).bit_length()):
            x = x * earlier(x, 2**step)
    else:
        _, x = ops.stateless_while(
            [1, x],
            cond=lambda distance, y: distance < count,
            body=lambda distance, y: (2 * distance, y * earlier(y, distance)),
        ).output()
    return earlier(x, 1) if record.exclusive else x


def _patches(record: ir.ExtractImagePatchesOpIr, x: Tensor) -> object:
    if x.shape.rank != 4 or x.dtype not in (tf.float32, tf.int32, tf.int64):
        return None
    batch, *extents, channels = sizes(x)
    margins, padded, counts, places = [], [], [], []
    for axis, size in enumerate(extents, 1):
        taps, stride, gap = record.ksizes[axis], record.strides[axis], record.rates[axis]
        span = (taps - 1) * gap + 1
        count = (size + stride - (1 if record.padding == "SAME" else span)) // stride
        added = (count - 1) * stride + span - size if record.padding == "SAME" else 0
        added = max(added, 0) if isinstance(added, int) else tf.maximum(added, 0)
        margins.append([added // 2, added - added // 2])
        padded.append(size + added)
        counts.append(count)
        places.append(
            tf.reshape(_places(count) * stride, [-1, 1]) + np.arange(taps, dtype="i") * gap
        )
    rows = tf.reshape(places[0] * padded[1], [-1, 1, record.ksizes[1], 1])
    flat = tf.reshape(rows + tf.reshape(places[1], [1, -1, 1, record.ksizes[2]]), [-1])
    pixels = tf.reshape(
        tf.pad(x, [[0, 0], *margins, [0, 0]]), [batch, padded[0] * padded[1], channels]
    )
    depth = record.ksizes[1] * record.ksizes[2] * channels
    return tf.reshape(tf.gather(pixels, flat, axis=1), [batch, *counts, depth])


def _diagonal(record: ir.OpIr, x: Tensor, *given: Tensor) -> object:
    """One diagonal, and no band of them."""
    offsets = value_of(given[0]) if given else np.zeros(1, int)
    if x.shape.rank is None or offsets is None or len(set(offsets.flat)) != 1:
        return None
    (*batch, rows, columns), offset = sizes(x), int(offsets.flat[0])
    down, right = max(-offset, 0), max(offset, 0)
    places = _places(tf.minimum(rows - down, columns - right))
    flat = tf.reshape(x, [*batch, rows * columns])
    return tf.gather(flat, (places + down) * columns + places + right, axis=len(batch))


def _bicubic(record: ir.ResizeBicubicOpIr, x: Tensor, size: Tensor) -> object:
    if x.shape.rank != 4:
        return None
    known, extents = value_of(size), sizes(x)
    y = tf.cast(x, tf.float32)
    for axis in (2, 1):
        count = size[axis - 1] if known is None else int(known[axis - 1])
        taps = _cubic_taps(extents[axis], count, record.align_corners, record.half_pixel_centers)
        shape = [-1] + [1] * (3 - axis)
        terms = [tf.gather(y, at, axis=axis) * tf.reshape(weight, shape) for at, weight in taps]
        y = terms[0] + terms[1] + terms[2] + terms[3]
    return y


def _cubic_taps(
    extent: Size, count: Size, aligns_corners: bool, has_half_pixels: bool
) -> list[tuple[Tensor, Tensor]]:
    """For each of the four neighbours of every result, its place and its weight."""
    before, after = tf.cast(extent, tf.float32), tf.cast(count, tf.float32)
    shrink = tf.cast(after > 1, tf.float32) if aligns_corners else 0.0
    scale, places = (before - shrink) / (after - shrink), tf.cast(_places(count), tf.float32)
    source = (places + 0.5) * scale - 0.5 if has_half_pixels else places * scale
    start = tf.floor(source)
    near = tf.round((source - start) * _CUBIC_STEPS) / _CUBIC_STEPS
    a = -0.5 if has_half_pixels else -0.75
    inner = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (near, 1 - near)]
    outer = [((a * d - 5 * a) * d + 8 * a) * d - 4 * a for d in (near + 1, 2 - near)]
    weights = [outer[0], *inner, outer[1]]
    wanted = [tf.cast(start, tf.int32) + step for step in (-1, 0, 1, 2)]
    found = [tf.maximum(tf.minimum(at, extent - 1), 0) for at in wanted]
    if has_half_pixels:  # what lies outside does not count
        flags = (tf.cast(tf.equal(*pair), tf.float32) for pair in zip(wanted, found, strict=True))
        weights = [weight * flag for weight, flag in zip(weights, flags, strict=True)]
        total = weights[0] + weights[1] + weights[2] + weights[3]
        weights = [weight / total for weight in weights]
    return list(zip(found, weights, strict=True))


def _padded_pool(record: ir.MaxPoolOpIr, x: Tensor) -> object:
    if record.padding != "EXPLICIT" or record.data_format != "NHWC" or x.dtype != tf.float32:
        return None
    padded = ops.pad_v2(x, np.reshape(record.explicit_paddings, [4, 2]).astype("i"), x.dtype.min)
    return ops.max_pool(padded, ksize=record.ksize, strides=record.strides, padding="VALID")


def _shaped(record: ir.EnsureShapeOpIr, x: Tensor) -> object:
    """A Reshape tells the converter the same sizes, after a check, since it takes any layout."""
    known = record.shape
    if known is None or x.shape.is_subtype_of(tf.TensorShape(known)) or x.dtype not in _GATHERED:
        return x
    # The sizes, with a -1 after them, so that another rank shows too.
    found = tf.concat([tf.shape(x), [-1] * (len(known) + 1)], 0)[: len(known) + 1]
    least = [*(0 if n is None else n for n in known), -1]
    most = [*(tf.int32.max if n is None else n for n in known), -1]
    is_wrong = tf.reduce_any((found < least) | (found > most))
    # The converter drops assertions, but a gather out of range fails.
    checked = tf.gather(tf.expand_dims(x, 0), tf.cast(is_wrong, tf.int32))
    sizes = record.output.symbolic.static_shape or ()
    return tf.reshape(checked, [found[axis] if n is None else n for axis, n in enumerate(sizes)])


def _without_new_axes(record: ir.StridedSliceOpIr, x: Tensor, *bounds: Tensor) -> object:
    """The converter adds the axes first, and can do so only for one open size and five axes."""
    count, new = bounds[0].shape.num_elements(), record.new_axis_mask & ~record.ellipsis_mask
    if not (new and count and x.shape.rank):
        return None
    if x.shape.as_list().count(None) < 2 and x.shape.rank + new.bit_count() <= 5:
        return None
    kept = [place for place in range(count) if not new >> place & 1]
    masks: dict[str, Any] = {
        name: sum((getattr(record, name) >> place & 1) << at for at, place in enumerate(kept))
        for name in ("begin_mask", "end_mask", "ellipsis_mask", "shrink_axis_mask")
    }
    given = (tf.gather(each, kept) if (v := value_of(each)) is None else v[kept] for each in bounds)
    y, axis = ops.strided_slice(x, *given, **masks).output() if kept else x, 0
    for place in range(count):
        if new >> place & 1:
            y, axis = tf.expand_dims(y, axis), axis + 1
        elif record.ellipsis_mask >> place & 1:
            axis += x.shape.rank - len(kept) + 1
        else:
            axis += not record.shrink_axis_mask >> place & 1
    return y


def _pool_3d(pool: Callable[..., Tensor], record: ir.MaxPool3DOpIr, x: Tensor) -> object:
    """Pools each slice, and then along the depth. A maximum and a mean can both be taken so."""
    window, strides = record.ksize, record.strides
    is_spatial = {window[0], window[4], strides[0], strides[4]} == {1}
    if record.data_format != "NDHWC" or x.dtype != tf.float32 or not is_spatial:
        return None
    batch, depth, height, width, channels = sizes(tf.ensure_shape(x, [None] * 5))
    slices = tf.reshape(x, [batch * depth, height, width, channels])
    slices = pool(slices, window[2:4], strides[2:4], record.padding)
    _, height, width, _ = sizes(slices)
    rows = tf.reshape(slices, [batch, depth, height * width, channels])
    rows = pool(rows, [window[1], 1], [strides[1], 1], record.padding)
    return tf.reshape(rows, [batch, sizes(rows)[1], height, width, channels])


def _undilated(record: Any, shape: Tensor, kernel: Tensor, x: Tensor) -> object:
    """A dilated kernel is a larger one with zeros between its taps."""
    if (
        {*record.dilations} == {1}
        or record.data_format[-1] != "C"
        or not kernel.shape.is_fully_defined()
    ):
        return None
    for axis, gap in enumerate(record.dilations[1:-1]):
        taps, places = kernel.shape[axis], np.arange((kernel.shape[axis] - 1) * gap + 1)
        spare = tf.pad(kernel, [[0, int(other == axis)] for other in range(kernel.shape.rank)])
        kernel = tf.gather(spare, np.where(places % gap, taps, places // gap), axis=axis)
    margins = (
        {"explicit_paddings": record.explicit_paddings} if record.padding == "EXPLICIT" else {}
    )
    convolve: Callable[..., object] = (
        ops.conv2d_backprop_input if kernel.shape.rank == 4 else ops.conv3d_backprop_input_v2
    )
    return convolve(shape, kernel, x, strides=record.strides, padding=record.padding, **margins)


REPLACEMENTS: dict[str, Callable[..., object]] = {
    "AvgPool3D": functools.partial(_pool_3d, tf.nn.avg_pool2d),
    "Conv2DBackpropInput": _undilated,
    "Conv3DBackpropInputV2": _undilated,
    "EnsureShape": _shaped,
    "MaxPool3D": functools.partial(_pool_3d, tf.nn.max_pool2d),
    "Cumprod": _cumulative_product,
    "ExtractImagePatches": _patches,
    "MatrixDiagPart": _diagonal,
    "MatrixDiagPartV2": _diagonal,
    "MatrixDiagPartV3": _diagonal,
    "MaxPool": _padded_pool,
    "ResizeBicubic": _bicubic,
    "StridedSlice": _without_new_axes,
}
