"""NumPy references for the vision ops, with calls to try. They share no code with the lowerings."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tfops.verify.lowered import NumpyCase


def deform_conv2d(
    x: Any,
    offset: Any,
    weight: Any,
    mask: Any = None,
    bias: Any = None,
    *,
    stride: Sequence[int] = (1, 1),
    padding: Sequence[int] = (0, 0),
    dilation: Sequence[int] = (1, 1),
    weight_groups: int = 1,
    offset_groups: int = 1,
) -> Any:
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
    return out if bias is None else out + bias[:, None, None]


def unfold(input: Any, *, dim: int, size: int, step: int) -> Any:
    axis = dim % input.ndim
    starts = np.arange(0, input.shape[axis] - size + 1, step)
    return np.moveaxis(np.take(input, starts[:, None] + np.arange(size), axis), axis + 1, -1)


def upsample_nearest2d(x: Any, size: Any = None, *, scale: Sequence[int] = ()) -> Any:
    if scale:
        return x.repeat(scale[0], 2).repeat(scale[1], 3)
    for axis, before, after in zip((2, 3), x.shape[2:], size, strict=True):
        ratio = np.float32(before) / np.float32(after)
        x = x.take([min(int(np.float32(i) * ratio), before - 1) for i in range(after)], axis)
    return x


def upsample_nearest2d_backward(
    out_grad: Any, input_size: Any, *, scale: Sequence[int] = ()
) -> Any:
    """By the definition of an adjoint: the product of the gradient with each pixel's image."""
    result = np.zeros((*out_grad.shape[:2], *input_size), out_grad.dtype)
    for row, column in itertools.product(*map(range, input_size)):
        pixel = np.zeros((1, 1, *input_size), out_grad.dtype)
        pixel[0, 0, row, column] = 1
        image = upsample_nearest2d(pixel, out_grad.shape[2:], scale=scale)
        result[:, :, row, column] = (out_grad * image).sum((2, 3))
    return result


def cases(seed: int) -> list[NumpyCase]:
    random = np.random.default_rng(seed)

    def sample(*shape: int) -> Any:
        """Odd sixteenths: exact in every dtype, and never a whole position, which is a kink."""
        return (random.integers(-16, 16, shape) * 2 + 1) / 16

    def case(op_type: str, reference: Any, *inputs: Any, **attrs: Any) -> NumpyCase:
        return NumpyCase(op_type, partial(reference, **attrs), inputs, attrs)

    deform = partial(case, "DeformConv2d", deform_conv2d)
    backward = partial(case, "UpsampleNearest2dBackward", upsample_nearest2d_backward)
    return [
        deform(sample(1, 2, 3, 4), sample(1, 8, 2, 3), sample(2, 2, 2, 2)),
        deform(
            *(sample(2, 6, 3, 3), sample(2, 12, 3, 1), sample(2, 3, 1, 2)),
            *(sample(2, 6, 3, 1), sample(2)),
            stride=(2, 1),
            padding=(1, 0),
            dilation=(1, 2),
            weight_groups=2,
            offset_groups=3,
        ),
        case("Unfold", unfold, sample(2, 9), dim=-1, size=4, step=2),
        case("Unfold", unfold, sample(2, 7, 2), dim=1, size=2, step=3),
        case("UpsampleNearest2d", upsample_nearest2d, sample(1, 2, 2, 3), scale=(2, 5)),
        case("UpsampleNearest2d", upsample_nearest2d, sample(1, 2, 3, 4), np.array([5, 3])),
        backward(sample(1, 2, 4, 3), np.array([2, 1]), scale=(2, 3)),
        backward(sample(1, 2, 5, 3), np.array([3, 4], np.int32)),
    ]
