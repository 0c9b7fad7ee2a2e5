"""Risc ops of linear algebra."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler
from tfops.runtime.insts.inst import OperandInst
from tfops.schema.traits import Trait
from tfops.shapes.rule import stock_rule

_POSITIVE_DEFINITE = np.array([[4, 1, 0.5], [1, 3, -1], [0.5, -1, 5]])


def _in_full_precision(
    stock: Callable[..., OperandInst], *inputs: tf.Tensor, name: str | None, **attrs: object
) -> OperandInst:
    """The solvers have no 16-bit kernels."""
    dtype = inputs[0].dtype.base_dtype
    if dtype.size > 2:
        return stock(*inputs, **attrs, name=name)
    return ops.cast(stock(*(ops.cast(x, DstT=tf.float32) for x in inputs), **attrs), DstT=dtype)


def _cholesky_cases(sample: Sampler) -> Iterator[NumpyCase]:
    yield NumpyCase(lambda a: np.linalg.cholesky((a + a.T) / 2), [_POSITIVE_DEFINITE])


def _solve_cases(sample: Sampler) -> Iterator[NumpyCase]:
    inputs, upper = [_POSITIVE_DEFINITE, sample.distinct(3, 2)], {"lower": False, "adjoint": True}
    yield NumpyCase(lambda a, b: np.linalg.solve(np.tril(a), b), inputs)
    yield NumpyCase(lambda a, b: np.linalg.solve(np.triu(a).T, b), inputs, upper)


def _dot_cases(sample: Sampler) -> Iterator[NumpyCase]:
    inputs = list(sample.distinct(2, 2, 3))
    yield NumpyCase(lambda a, b: a.T @ b, inputs, {"transpose_a": True})
    yield NumpyCase(lambda a, b: a @ b.T, inputs, {"transpose_a": False, "transpose_b": True})


def _fft_cases(sample: Sampler) -> Iterator[NumpyCase]:
    x, y = sample.distinct(2, 2, 3)
    yield NumpyCase(np.fft.fft, [x + 1j * y])


_cholesky = partial(_in_full_precision, ops.cholesky)
_solve = partial(_in_full_precision, ops.matrix_triangular_solve)

extend("RiscCholesky", _cholesky, stock_rule("Cholesky"), _cholesky_cases)
extend("RiscTriangularSolve", _solve, stock_rule("MatrixTriangularSolve"), _solve_cases)
extend("RiscDot", ops.mat_mul, stock_rule("MatMul"), _dot_cases, traits=[Trait.PRODUCT])
extend("RiscFft", ops.fft, stock_rule("FFT"), _fft_cases)
