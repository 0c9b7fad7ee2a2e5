"""A Python function, of TensorFlow or of NumPy, as the reference of a comparison."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.errors import Error
from tfops.execution import gradients
from tfops.execution.backend import Backend, Feeds, Outcome, Results, parts_of
from tfops.models import from_tensorflow
from tfops.models.signatures import Signature
from tfops.runtime.calls import failures, sources
from tfops.runtime.insts.inst import Inst
from tfops.runtime.tf import execution
from tfops.types import Array

_STEP = 1e-6  # of an element's magnitude
_MOST_ELEMENTS = 64  # of each input, at which a NumPy function's slope is measured


class PythonFunction(Backend):
    """It is called with the inputs in the order of `keys`."""

    place = "in Python"

    def __init__(
        self, function: Callable[..., object], keys: Sequence[str], like: Mapping[str, Signature]
    ) -> None:
        self.signatures = like
        self.has_exact_dtypes = False  # NumPy widens freely; this is settled by the first call
        self._function = function
        self._keys = keys
        self._is_tensorflow: bool | None = None
        self._differentiated: Sequence[str] = ()

    def differentiate(self, signature: str, outputs: Sequence[str]) -> None:
        self._differentiated = outputs

    def run(self, signature: str, feeds: Feeds, runs: int = 1) -> Outcome:
        arrays = {key: np.asarray(feeds[key]) for key in self._keys}
        outputs = sorted(self.signatures[signature].outputs)
        try:
            with execution.eagerly_on_cpu(), np.errstate(all="ignore"):
                if self._is_tensorflow is None:
                    self.has_exact_dtypes = self._is_tensorflow = self._uses_tensorflow(arrays)
                run = self._taped if self._is_tensorflow else self._with_differences
                return Outcome(run(arrays, outputs))
        except Error:
            raise
        except (tf.errors.OpError, ArithmeticError, IndexError, ValueError) as error:
            refusal = tf.errors.InvalidArgumentError(None, None, str(error))
            raise failures.run_error(refusal, f"the reference raised {error!r}") from error

    def _uses_tensorflow(self, arrays: Mapping[str, Array]) -> bool:
        """Arrays are tried first: a NumPy function would take tensors, but hide from a tape."""
        try:
            results = from_tensorflow.keyed(
                self._function(*(array.copy() for array in arrays.values()))
            )
        except (AttributeError, TypeError):
            return True
        return any(tf.is_tensor(value) or isinstance(value, Inst) for value in results.values())

    def _call(self, values: Mapping[str, Any], outputs: Sequence[str]) -> dict[str, Any]:
        results = from_tensorflow.keyed(self._function(*values.values()))
        if len(results) == len(outputs) == 1:
            return dict(zip(outputs, results.values(), strict=True))
        if sorted(results) != list(outputs):
            raise AssertionError(
                f"the function gives {outputs}, and the reference {sorted(results)}"
            )
        return results

    def _taped(self, arrays: Mapping[str, Array], outputs: Sequence[str]) -> Results:
        tensors = {key: tf.constant(array) for key, array in arrays.items()}
        xs = {key: x for key, x in tensors.items() if x.dtype.is_floating}
        with tf.GradientTape() as tape:
            tape.watch(list(xs.values()))
            ys = {key: sources.to_tensor(y) for key, y in self._call(tensors, outputs).items()}
        results = {key: parts_of(y.numpy()) for key, y in ys.items()}
        floats = {
            i: ys[key] for i, key in enumerate(self._differentiated) if ys[key].dtype.is_floating
        }
        if xs and floats:
            weights = [gradients.weights_like(y, position) for position, y in floats.items()]
            slopes = tape.gradient(list(floats.values()), xs, weights, "zero")
            for key, slope in slopes.items():
                results[gradients.key_for(key)] = parts_of(tf.convert_to_tensor(slope).numpy())
        return results

    def _with_differences(self, arrays: Mapping[str, Array], outputs: Sequence[str]) -> Results:
        """It computes in float64, so that the reference adds no rounding of its own."""
        wide = {k: x.astype(float) if _is_real(x) else x for k, x in arrays.items()}

        def call(changes: Mapping[str, Array]) -> dict[str, Array]:
            values = {key: array.copy() for key, array in {**wide, **changes}.items()}
            return {key: np.asarray(y) for key, y in self._call(values, outputs).items()}

        ys = call({})
        results = {key: [y.astype(object) if y.dtype.kind == "S" else y] for key, y in ys.items()}
        weights = {
            key: gradients.weights_like(tf.constant(ys[key], tf.float64), position).numpy()
            for position, key in enumerate(self._differentiated)
            if _is_real(ys[key])
        }
        for key, x in wide.items() if weights else ():
            if _is_real(x):
                slopes = _slopes(x, lambda moved, key=key: call({key: moved}), ys, weights)  # type: ignore[misc]
                results[gradients.key_for(key)] = [slopes]
        return results


def _is_real(array: Array) -> bool:
    return bool(judge.tolerance(array.dtype)) and array.dtype.kind != "c"


def _slopes(
    x: Array,
    call: Callable[[Array], Mapping[str, Array]],
    ys: Mapping[str, Array],
    weights: Mapping[str, Array],
) -> Array:
    """By differences on either side. It is NaN, and so is not judged, at a kink or in noise."""
    sides, noise = np.full((2, x.size), np.nan), np.zeros(x.size)
    coarsest = max(float(np.finfo(ys[key].dtype).eps) for key in weights)
    largest = max(np.abs(ys[key][np.isfinite(ys[key])]).max(initial=0) for key in weights)
    for index in np.random.default_rng(0).permutation(x.size)[:_MOST_ELEMENTS]:
        step = _STEP * max(abs(x.flat[index]), 0.01)
        noise[index] = coarsest * largest / step
        for side, change in enumerate((step, -step)):
            (moved := x.copy()).flat[index] += change
            found = call(moved)
            if all(found[key].shape == ys[key].shape for key in weights):
                rises = (np.sum((found[key] - ys[key]) * each) for key, each in weights.items())
                sides[side, index] = sum(rises) / change
    slopes = sides.mean(axis=0)
    scale = np.abs(slopes) + (judge.typical(slopes) or 1)
    is_sure = (np.abs(sides[0] - sides[1]) < 1e-3 * scale) & (noise < 1e-5 * scale)
    return np.where(is_sure, slopes, np.nan).reshape(x.shape)
