"""Holds a lowered op's derivatives along one direction to differences of its reference.

That takes three more calls of the reference, however large the inputs are.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import tensorflow as tf

from tfops.extensions.reference import NumpyCase, is_continuous
from tfops.types import Array, Tensors
from tfops.verify import compare
from tfops.verify.compare import MismatchError

Op = Callable[[Tensors], list[tf.Tensor]]  # from the float inputs to the float outputs

_STEP = 2.0**-13  # far short of the sixteenth that lies between a case's inputs and a kink
_ROUNDING = 1e-15  # of an output of the reference
ALLOWED = 1e-4  # the differences are themselves inexact


class Direction:
    """A step of 1 or -1 for each element of the case's float inputs."""

    def __init__(self, case: NumpyCase) -> None:
        self._case = case
        random = np.random.default_rng(0)
        self._positions = [i for i, x in enumerate(case.arrays) if is_continuous(x)]
        self._steps = []
        for x in (case.arrays[position] for position in self._positions):
            real, imaginary = random.choice([-1.0, 1.0], (2, *x.shape))
            self._steps.append(np.asarray(real + 1j * imaginary if x.dtype.kind == "c" else real))

    def check_gradient(
        self, index: int, gradient: Array, weights: Sequence[Array], allowed: float
    ) -> None:
        """`gradient` is that of the weighted sum of the outputs, for one float input."""
        above, here, below = (self._outputs(sign, only=index) for sign in (1, 0, -1))
        with np.errstate(all="ignore"):
            right, left = (_weighted(*pair, weights) for pair in ((above, here), (here, below)))
        noise = _ROUNDING * sum(np.abs(y * w).sum() for y, w in zip(here, weights, strict=True))
        wanted, slack = (right + left) / (2 * _STEP), (abs(right - left) + noise) / _STEP
        if not np.isfinite(slack):  # the reference has no slope here
            return
        wide = gradient.astype(complex)
        got = np.vdot(wide, self._steps[index]).real
        if not abs(got - wanted) <= slack + allowed * max(float(np.linalg.norm(wide)), 0.1):
            raise MismatchError(f"gradient {index} along a direction is {got}, expected {wanted}")

    def forward(self, op: Op, inputs: Tensors) -> dict[str, tf.Tensor]:
        with tf.autodiff.ForwardAccumulator(list(inputs), self._like(inputs)) as accumulator:
            outputs = op(inputs)
        found = accumulator.jvp(outputs, unconnected_gradients="zero")
        return {f"tangent {index}": tf.convert_to_tensor(t) for index, t in enumerate(found)}

    def check_forward(self, results: Iterable[Array]) -> None:
        sides = zip(results, self._outputs(1), self._outputs(-1), strict=True)
        for index, (got, above, below) in enumerate(sides):
            compare.same_array(f"tangent {index}", got, (above - below) / (2 * _STEP), ALLOWED)

    def second(self, op: Op, inputs: Tensors) -> dict[str, tf.Tensor]:
        """Of the sum of the outputs' squares, so that even a linear op has one."""

        def along(tape: tf.GradientTape, value: tf.Tensor) -> tf.Tensor:
            found = tape.gradient(value, list(inputs), unconnected_gradients="zero")
            return _dot(map(tf.convert_to_tensor, found), self._like(inputs))

        with tf.GradientTape() as outer:
            outer.watch(inputs)
            with tf.GradientTape() as inner:
                inner.watch(inputs)
                outputs = op(inputs)
                squares = _dot(outputs, outputs)
            slope = along(inner, squares)
        return {"second derivative": along(outer, slope)}

    def check_second(self, results: Iterable[Array]) -> None:
        above, middle, below = (
            sum(np.vdot(y, y).real for y in self._outputs(sign)) for sign in (1, 0, -1)
        )
        [got], wanted = results, (above - 2 * middle + below) / _STEP**2
        compare.same_array("the second derivative", got, wanted, ALLOWED)

    def _outputs(self, sign: int, only: int | None = None) -> list[Array]:
        steps: list[Array | float] = [0.0] * len(self._case.arrays)
        for index, position in enumerate(self._positions):
            if only in (None, index):
                steps[position] = sign * _STEP * self._steps[index]
        return [y for y in self._case.moved(steps) if is_continuous(y)]

    def _like(self, inputs: Tensors) -> list[tf.Tensor]:
        """The steps, with no more static shape than the inputs have."""
        pairs = zip(self._steps, inputs, strict=True)
        return [tf.reshape(tf.constant(step, x.dtype), tf.shape(x)) for step, x in pairs]


def _weighted(first: Sequence[Array], second: Sequence[Array], weights: Sequence[Array]) -> float:
    terms = zip(first, second, weights, strict=True)
    return float(sum(np.sum(np.real((a - b) * w)) for a, b, w in terms))


def _dot(first: Iterable[tf.Tensor], second: Iterable[tf.Tensor]) -> tf.Tensor:
    pairs = zip(first, second, strict=True)
    products = (tf.math.real(tf.math.conj(a) * b) for a, b in pairs)
    return tf.add_n([tf.cast(tf.reduce_sum(product), tf.float64) for product in products])
