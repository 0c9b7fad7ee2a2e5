"""The rules of `for_tflite` for arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import tensorflow as tf

from tfops import ir, ops

Tensor: TypeAlias = tf.Tensor

# erfc(x) = t * exp(-x² + p(t)), where t = 1 / (1 + x/2), within 1.2e-7 of its value for any x ≥ 0.
# These are the coefficients of p from Numerical Recipes, the highest first.
_ERFC = (0.17087277, -0.82215223, 1.48851587, -1.13520398, 0.27886807, -0.18628806, 0.09678418,
         0.37409196, 1.00002368, -1.26551223)  # fmt: skip
# π/2 in parts so short that their products with a count of turns are exact, up to this angle.
_QUARTER_TURN = (201 / 2**7, 2029 / 2**22, math.pi / 2 - 201 / 2**7 - 2029 / 2**22)
_EXACT_ANGLE = 12_000
_SMALL = 0.02  # below it, three terms of a series have the precision of float32


def _with_sign_of(x: Tensor, size: Tensor) -> Tensor:
    return ops.select_v2(x < 0, -size, size).output()


def _cosine_of_arcsine(x: Tensor) -> Tensor:
    return ops.sqrt((1 - x) * (1 + x)).output()


def _log(x: Tensor) -> Tensor:
    """On some CPUs, TensorFlow Lite's logarithm of 3e38 is infinite, and that of infinity is 88."""
    finite = ops.select_v2(x > 1e30, ops.log(x / 4) + math.log(4), ops.log(x))
    return ops.select_v2(x > tf.float32.max, x, finite).output()


def _series_near_zero(x: Tensor, coefficients: tuple[float, float], elsewhere: Tensor) -> Tensor:
    """x + a x² + b x³, where a sum with 1 would round most digits of x away."""
    near, (a, b) = ops.minimum(ops.maximum(x, -_SMALL), _SMALL).output(), coefficients
    return ops.select_v2(abs(x) < _SMALL, near * (1 + near * (a + near * b)), elsewhere).output()


def _log1p(x: Tensor) -> Tensor:
    return _series_near_zero(x, (-1 / 2, 1 / 3), _log(1 + x))


def _cosh(x: Tensor) -> Tensor:
    root = ops.exp(abs(x) * 0.5).output()  # the exponential itself overflows before cosh does
    return 0.5 * root * root + 0.5 / root / root


def _asinh(x: Tensor) -> Tensor:
    """Divided through by a large x, whose square would overflow."""
    large, small = ops.maximum(abs(x), 1).output(), ops.minimum(abs(x), 1).output()
    rest = small + ops.sqrt(small * small + 1 / large / large)
    return _series_near_zero(x, (0, -1 / 6), _with_sign_of(x, _log(large) + ops.log(rest)))


def _tan(x: Tensor) -> Tensor:
    """Near a pole the cosine is too coarse, so whole quarter turns are taken off first."""
    turns = ops.select_v2(abs(x) < _EXACT_ANGLE, ops.round(x * (2 / math.pi)), 0).output()
    rest = functools.reduce(lambda angle, part: angle - turns * part, _QUARTER_TURN, x)
    sine, cosine = ops.sin(rest).output(), ops.cos(rest).output()
    return ops.select_v2(ops.equal(turns % 2, 0), sine / cosine, -cosine / sine).output()


def _tail(x: Tensor) -> Tensor:
    """erfc of |x|."""
    t = 1 / (1 + 0.5 * abs(x))
    polynomial = functools.reduce(lambda total, c: total * t + c, _ERFC[1:], _ERFC[0])
    return t * ops.exp(polynomial - x * x)


def _erf(x: Tensor) -> Tensor:
    """Near zero, 1 - erfc has few right digits, so there it is the Taylor series."""
    near = ops.minimum(ops.maximum(x, -0.5), 0.5).output()
    terms = [2 / math.sqrt(math.pi) * (-1) ** n / math.factorial(n) / (2 * n + 1) for n in range(6)]
    square = near * near
    series = functools.reduce(lambda total, c: total * square + c, terms[-2::-1], terms[-1])
    return ops.select_v2(abs(x) < 0.5, near * series, _with_sign_of(x, 1 - _tail(x))).output()


def _erfc(x: Tensor) -> Tensor:
    tail = _tail(x)
    return ops.select_v2(x < 0, 2 - tail, tail).output()


_ON_FLOATS: dict[str, Callable[[Tensor], object]] = {
    "Acos": lambda x: ops.atan2(_cosine_of_arcsine(x), x),
    "Acosh": lambda x: 2 * _log(ops.sqrt((x - 1) * 0.5) + ops.sqrt((x + 1) * 0.5)),
    "Asin": lambda x: ops.atan2(x, _cosine_of_arcsine(x)),
    "Asinh": _asinh,
    "Atan": lambda x: ops.atan2(x, ops.zeros_like(x) + 1),
    "Atanh": lambda x: _series_near_zero(x, (0, 1 / 3), 0.5 * _log((1 + x) / (1 - x))),
    "Cosh": _cosh,
    "Erf": _erf,
    "Erfc": _erfc,
    "Sinh": lambda x: ops.tanh(x) * _cosh(x),
    "Tan": _tan,
    # The converter takes these, but its forms lose digits, overflow, or are wrong.
    "Expm1": lambda x: _series_near_zero(x, (1 / 2, 1 / 6), ops.exp(x) - 1),
    "IsInf": lambda x: abs(x) > tf.float32.max,
    "Log1p": _log1p,
    "Softplus": lambda x: ops.maximum(x, 0) + _log1p(ops.exp(-abs(x)).output()),
}


def _rounds_away(x: Tensor, y: Tensor, rest: Tensor) -> Tensor:
    """Where rounding the quotient down is not rounding it toward zero."""
    return ops.not_equal(rest, 0) & ops.not_equal(x < 0, y < 0)


def _remainder(record: ir.OpIr, x: Tensor, y: Tensor) -> object:
    if x.dtype == tf.float32:
        return _with_sign_of(x, ops.floor_mod(abs(x), abs(y)).output())
    if x.dtype not in (tf.int32, tf.int64):
        return None
    rest = ops.floor_mod(x, y).output()
    return ops.select_v2(_rounds_away(x, y, rest), rest - y, rest)


def _quotient(record: ir.OpIr, x: Tensor, y: Tensor) -> object:
    if x.dtype != tf.int32:
        return None
    return ops.floor_div(x, y) + ops.cast(_rounds_away(x, y, x % y), DstT=x.dtype)


def divide_integers(editor: ir.Editor) -> None:
    """Python's `int(h / 2)` goes through float64, which TensorFlow Lite does not compute in."""

    def integer(tensor: ir.TensorIr) -> ir.TensorIr | int | None:
        if (value := editor.constant(tensor)) is not None:
            return int(value) if not value.ndim and abs(value) < 2**31 and value % 1 == 0 else None
        maker = editor.producer(editor.origin(tensor)).operation
        return maker.x if isinstance(maker, ir.CastOpIr) and maker.x.dtype == tf.int32 else None

    for node in editor.nodes(ir.CastOpIr):
        [x], dtype = node.inputs, node.outputs[0].dtype
        ratio = editor.producer(editor.origin(x))
        is_ratio = x.dtype == tf.float64 and isinstance(ratio.operation, ir.RealDivOpIr)
        if is_ratio and dtype.is_integer and None not in (pair := [*map(integer, ratio.inputs)]):
            editor.replace(node, functools.partial(_truncated, pair, dtype))


def _truncated(pair: list[Any], dtype: tf.DType) -> Tensor:
    return tf.cast(tf.truncatediv(*map(tf.convert_to_tensor, pair)), dtype)


def _clip(record: ir.OpIr, x: Tensor, low: Tensor, high: Tensor) -> object:
    is_held = x.dtype in (tf.float32, tf.int32, tf.int64)
    return ops.maximum(ops.minimum(x, high), low) if is_held else None


def _is_near(record: Any, x: Tensor, y: Tensor) -> object:
    return abs(x - y) <= record.tolerance if x.dtype == tf.float32 else None


def _norm(record: Any, x: Tensor, axes: Tensor) -> object:
    if x.dtype != tf.float32:
        return None
    return ops.sqrt(ops.sum(x * x, axes, keep_dims=record.keep_dims))


def _times_log1p(record: ir.OpIr, x: Tensor, y: Tensor) -> object:
    return ops.select_v2(ops.equal(x, 0), 0, x * _log1p(y)) if x.dtype == tf.float32 else None


_OTHERS: dict[str, Callable[..., object]] = {
    "ApproximateEqual": _is_near,
    "ClipByValue": _clip,
    "EuclideanNorm": _norm,
    "Mod": _remainder,
    "TruncateDiv": _quotient,
    "TruncateMod": _remainder,
    "Xlog1py": _times_log1p,
}


def _on_floats(function: Callable[[Tensor], object], record: ir.OpIr, x: Tensor) -> object:
    return function(x) if x.dtype == tf.float32 else None


REPLACEMENTS: dict[str, Callable[..., object]] = {
    **{name: functools.partial(_on_floats, function) for name, function in _ON_FLOATS.items()},
    **_OTHERS,
}
