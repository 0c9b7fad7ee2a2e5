"""NumPy references for the Risc ops, with calls to try. They share no code with the lowerings."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.lib.stride_tricks import sliding_window_view

from tfops.verify.lowered import NumpyCase as Case

Sampler = Callable[..., Any]

_UNARY: dict[str, Any] = {"Abs": np.abs, "Ceil": np.ceil, "Cos": np.cos, "Exp": np.exp,
    "Floor": np.floor, "Log": np.log, "Neg": np.negative, "Sign": np.sign}  # fmt: skip
_BINARY: dict[str, Any] = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide,
    "Rem": np.fmod, "Min": np.minimum, "Pow": np.power}  # fmt: skip
_COMPARISONS: dict[str, Any] = {"EQ": np.equal, "NE": np.not_equal, "GE": np.greater_equal,
    "GT": np.greater, "LE": np.less_equal, "LT": np.less}  # fmt: skip


def cases(seed: int) -> list[Case]:
    """Their real and complex inputs are in double precision, and exact in any other."""
    random = np.random.default_rng(seed)

    def sample(*shape: int) -> Any:
        """Distinct multiples of 1/16 that are not whole, so that no gradient is at a kink."""
        values = np.array([n for n in range(-63, 64) if n % 16]) / 16
        return random.permutation(values)[: np.prod(shape, dtype=int)].reshape(shape)

    groups = [_elementwise, _layout, _linear_algebra, _windowed, _control]
    return [case for group in groups for case in group(sample)]


def _elementwise(sample: Sampler) -> Iterator[Case]:
    x, y = sample(2, 2, 3)
    # Odd multiples of 1/16 never divide by even ones, where the remainder would jump.
    odd, even = (np.floor(x * 8) * 2 + 1) / 16, np.ceil(abs(y) * 8) * np.sign(y) / 8
    operands = {"Log": [abs(x) + 0.5], "Pow": [abs(x) + 0.5, y], "Rem": [odd, even]}
    for name, function in _UNARY.items():
        inputs = operands.get(name, [x])
        yield Case(f"Risc{name}", function, inputs)
        yield Case("RiscUnary", function, inputs, {"op_type": name.upper().replace("ABS", "ABL")})
    for name, function in _BINARY.items():
        inputs = operands.get(name, [x, y])
        yield Case(f"Risc{name}", function, inputs)
        yield Case("RiscBinaryArithmetic", function, inputs, {"op_type": name.upper()})
    tied = np.where(np.eye(2, 3), x, y)
    for name, function in _COMPARISONS.items():
        yield Case("RiscBinaryComparison", function, [x, tied], {"op_type": name}, False)
    parts: dict[str, Any] = {"Real": np.real, "Imag": np.imag}
    for name, function in parts.items():
        yield Case("RiscUnary", function, [x], {"op_type": name.upper()})
        for dtype in (tf.float32, tf.float64):
            yield Case(f"Risc{name}", function, [x + 1j * y], {"Tout": dtype})
    flags = list(np.array([[True, True, False, False], [True, False, True, False]]))
    yield Case("RiscMax", np.maximum, [x, y])
    yield Case("RiscIsFinite", np.isfinite, [np.array([1, np.inf, -np.inf, np.nan])], {}, False)
    yield Case("RiscLogicalAnd", np.logical_and, flags, {}, False)
    yield Case("RiscLogicalOr", np.logical_or, flags, {}, False)
    yield Case("RiscLogicalNot", np.logical_not, flags[:1], {}, False)
    yield Case("RiscCast", np.trunc, [x], {"DstT": tf.int16}, False)
    yield Case("RiscCast", np.asarray, [x], {"DstT": tf.float64})
    yield Case("RiscBitcast", lambda x: x.view("u4"), [_ints(-1, 2)], {"DstT": tf.uint32}, False)


def _layout(sample: Sampler) -> Iterator[Case]:
    x, y = sample(2, 2, 3)
    axis = np.int32
    yield Case("RiscBroadcast", np.broadcast_to, [sample(2, 1), _ints(3, 2, 4)])
    yield Case("RiscConcat", np.concatenate, [[x, y[:, :1]], axis(-1)])
    yield Case("RiscGather", np.take, [x, _ints(2, 0, 2), axis(1)])
    rows = _ints([2, 2], [0, 1])
    yield Case("RiscGather", np.take_along_axis, [x, rows, axis(1)], {"batch_dims": 1})
    yield Case("RiscPad", _pad, [x, _ints([1, 0], [2, 1]), sample()])
    yield Case("RiscReshape", np.reshape, [x, _ints(3, -1)])
    yield Case("RiscReverse", np.flip, [x, _ints(-1)])
    yield Case("RiscScatter", _scatter, [_ints([2], [2]), x, _ints(4, 3)])
    yield Case("RiscShape", lambda x: np.array(x.shape), [x], {"out_type": tf.int64}, False)
    yield Case("RiscSlice", lambda x, *_: x[1:, 1:3], [x, _ints(1, 1), _ints(-1, 2)])
    yield Case("RiscSqueeze", lambda x: x[:, :, 0], [sample(1, 3, 1)], {"squeeze_dims": [2]})
    yield Case("RiscTranspose", np.transpose, [sample(2, 3, 4), _ints(2, 0, 1)])
    yield Case("RiscReduce", np.sum, [x, axis(-1)], {"reduce_type": "SUM"})
    cube = [sample(2, 3, 2), _ints(0, 2)]
    yield Case("RiscReduce", lambda x, axes: x.mean(tuple(axes)), cube, {"reduce_type": "MEAN"})
    yield Case("RiscSort", np.sort, [sample(3, 2, 4), axis(0)], {"direction": "ASCENDING"})
    yield Case("RiscSort", lambda x, a: -np.sort(-x, a), [x, axis(-1)], {"direction": "DESCENDING"})


def _linear_algebra(sample: Sampler) -> Iterator[Case]:
    x, y = sample(2, 2, 3)
    matrix = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 5]])
    solve = np.linalg.solve
    yield Case("RiscFft", np.fft.fft, [x + 1j * y])
    yield Case("RiscDot", lambda a, b: a.T @ b, [x, y], {"transpose_a": True})
    yield Case("RiscDot", lambda a, b: a @ b.T, [x, y], {"transpose_a": False, "transpose_b": True})
    yield Case("RiscCholesky", lambda a: np.linalg.cholesky((a + a.T) / 2), [matrix])
    yield Case("RiscTriangularSolve", lambda a, b: solve(np.tril(a), b), [matrix, x.T])
    upper = {"lower": False, "adjoint": True}
    yield Case("RiscTriangularSolve", lambda a, b: solve(np.triu(a).T, b), [matrix, x.T], upper)


def _windowed(sample: Sampler) -> Iterator[Case]:
    for layout in ("NHWC", "NCHW"):
        for strides, dilations in [((2, 1), (1, 1)), ((1, 1), (2, 1)), ((2, 2), (2, 2))]:
            yield _conv(sample, layout, strides, dilations)
        yield _pool(sample, layout, "MAX", np.max)
        yield _pool(sample, layout, "AVG", np.mean)


def _control(sample: Sampler) -> Iterator[Case]:
    x, y = sample(2, 2, 3)
    branches = {
        "func_true": lambda a: tf.cast(a * a, tf.float64),
        "func_false": lambda b: tf.cast(-b, tf.float64),
        "DstT": tf.float64,
    }
    for flag in np.array([True, False]):
        yield Case("RiscCondition", lambda p, a, b: a * a if p else -b, [flag, x, y], branches)
    doubling = {"cond": lambda x, n: n > 0, "body": lambda x, n: (x + x, n - 1)}
    yield Case("RiscWhile", lambda s: (s[0] * 2.0 ** s[1], 0), [[x, np.int32(3)]], doubling)


def _conv(sample: Sampler, layout: str, strides: Sequence[int], dilations: Sequence[int]) -> Case:
    def convolve(x: Any, kernel: Any) -> Any:
        windows = _windows(_to(x, layout, "NHWC"), (2, 2), strides, dilations)
        return _to(np.einsum("nhwcij,ijco->nhwo", windows, kernel), "NHWC", layout)

    attrs = {"strides": _spatial(layout, *strides), "dilations": _spatial(layout, *dilations)}
    inputs = [_to(sample(1, 5, 4, 2), "NHWC", layout), sample(2, 2, 2, 3)]
    return Case("RiscConv", convolve, inputs, {**attrs, "data_format": layout})


def _pool(sample: Sampler, layout: str, kind: str, reduce: Callable[..., Any]) -> Case:
    def pool(x: Any) -> Any:
        windows = _windows(_to(x, layout, "NHWC"), (3, 2), (2, 1), (1, 1))
        return _to(reduce(windows, (4, 5)), "NHWC", layout)

    attrs = {"ksize": _spatial(layout, 3, 2), "strides": _spatial(layout, 2, 1)}
    image = _to(sample(2, 5, 3, 3), "NHWC", layout)
    return Case("RiscPool", pool, [image], {**attrs, "pooling_type": kind, "data_format": layout})


def _windows(x: Any, size: Sequence[int], strides: Sequence[int], dilations: Sequence[int]) -> Any:
    spans = tuple((taps - 1) * gap + 1 for taps, gap in zip(size, dilations, strict=True))
    view = sliding_window_view(x, spans, axis=(1, 2))
    return view[:, :: strides[0], :: strides[1], :, :: dilations[0], :: dilations[1]]


def _to(x: Any, source: str, target: str) -> Any:
    return x.transpose([source.index(axis) for axis in target])


def _spatial(layout: str, height: int, width: int) -> list[int]:
    return [{"H": height, "W": width}.get(axis, 1) for axis in layout]


def _pad(x: Any, paddings: Any, value: Any) -> Any:
    return np.pad(x, paddings, constant_values=value)


def _scatter(indices: Any, updates: Any, shape: Any) -> Any:
    result = np.zeros(shape, updates.dtype)
    np.add.at(result, indices[:, 0], updates)
    return result


def _ints(*values: Any) -> Any:
    return np.array(values, np.int32)
