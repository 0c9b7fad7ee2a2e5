"""Part of `simplify`: joins two constant factors where that changes no rounding."""

from __future__ import annotations

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfops import ir, ops
from tfops.ir import Rule
from tfops.ir.passes import shared_weights
from tfops.types import Array


def _two_factors(x: tf.Tensor, inner: tf.Tensor, outer: tf.Tensor) -> tf.Tensor:
    return (inner * x) * outer


def _joined(x: tf.Tensor, inner: tf.Tensor, outer: tf.Tensor) -> tf.Tensor | None:
    """A small constant times a power of two is exact, unless it overflows or is subnormal."""
    if not x.dtype.is_floating or outer.shape != () or (power := ir.value_of(outer)) is None:
        return None
    factor = ir.value_of(inner) if abs(np.frexp(float(power))[0]) == 0.5 else None
    if factor is None or factor.nbytes > shared_weights.SMALL_BYTES:
        return None
    with np.errstate(all="ignore"):
        joined = np.asarray(factor * power, factor.dtype)
        is_exact = np.array_equal(joined / power, factor)
    if not is_exact or any(map(_has_subnormal, (factor, power, joined))):
        return None
    return ops.mul(joined, x).z()


def _has_subnormal(value: Array) -> bool:
    """TensorFlow's kernels flush subnormal numbers to zero, which NumPy does not."""
    return bool(np.any((value != 0) & (np.abs(value) < ml_dtypes.finfo(value.dtype).tiny)))


join_factors = Rule(_two_factors, _joined, name="join_factors", exclusive=True)
