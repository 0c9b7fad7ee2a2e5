"""16-bit floats are computed in float32.

They could neither tell positions apart in an image of ordinary size, nor add up many gradients.
"""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from tfops import ops
from tfops.errors import DTypeError
from tfops.types import Tensors


def widen(x: tf.Tensor) -> tf.Tensor:
    is_narrow = x.dtype.is_floating and x.dtype.size < 4
    return ops.cast(x, DstT=tf.float32).y() if is_narrow else x


def require_positions(name: str, positions: tf.Tensor, x: tf.Tensor) -> None:
    """Positions have the dtype of the images, or that in which those are computed."""
    allowed = dict.fromkeys([x.dtype.base_dtype, *[tf.float32] * (x.dtype.size < 4)])
    if positions.dtype.base_dtype not in allowed:
        choices = " or ".join(dtype.name for dtype in allowed)
        raise DTypeError(
            f"argument {name!r}: must be {choices}, for 'x'; got {positions.dtype.name}"
        )


def like(gradients: Tensors, inputs: Tensors) -> list[tf.Tensor]:
    """Gives each gradient the dtype of its input."""
    return [tf.cast(g, x.dtype.base_dtype) for g, x in zip(gradients, inputs, strict=True)]


def in_float32(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """The result has the dtype of `x`."""
    return tf.cast(function(widen(x)), x.dtype.base_dtype)
