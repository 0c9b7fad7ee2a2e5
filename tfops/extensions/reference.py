"""The calls on which an op is held to NumPy. A reference shares no code with the op's lowering."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from tfops.types import Array


class Sampler:
    """Random inputs in double precision, which are exact in any other."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self._random = np.random.default_rng(seed)

    def distinct(self, *shape: int) -> Array:
        """Up to 120 different sixteenths. None is whole, so that no gradient is at a kink."""
        values = np.array([n for n in range(-63, 64) if n % 16]) / 16
        return self._random.permutation(values)[: np.prod(shape, dtype=int)].reshape(shape)

    def odd(self, *shape: int) -> Array:
        """Any number of odd sixteenths between -2 and 2."""
        return (self._random.integers(-16, 16, shape) * 2 + 1) / 16


def ints(*values: object) -> Array:
    return np.array(values, np.int32)


@dataclass(frozen=True)
class NumpyCase:
    """`reference` takes the inputs, in double precision, and returns the output or a tuple."""

    reference: Callable[..., Any]
    inputs: Sequence[Any]  # an array for each argument, or a list of arrays
    attrs: Mapping[str, Any] = field(default_factory=dict)
    differentiable: bool = True
    op_type: str = ""  # filled in by the op's extension
    static: Sequence[int] = ()  # among the float inputs, those whose shapes the op must know

    def __str__(self) -> str:
        return "-".join([self.op_type, *(str(v) for v in self.attrs.values() if not callable(v))])

    @property
    def arrays(self) -> list[Array]:
        return tf.nest.flatten(self.inputs)  # type: ignore[no-any-return]

    def with_arrays(self, flat: Sequence[Any]) -> list[Any]:
        """Groups replacements for `arrays` as `inputs` are grouped."""
        return list(tf.nest.pack_sequence_as(self.inputs, flat))

    def in_dtype(self, dtype: tf.DType) -> NumpyCase:
        """The same case with its real and complex inputs in this precision."""
        kinds = {"f": dtype, "c": tf.complex128 if dtype == tf.float64 else tf.complex64}
        flat = [x.astype(kinds[x.dtype.kind].as_numpy_dtype) if x.dtype.kind in kinds else x
                for x in self.arrays]  # fmt: skip
        return replace(self, inputs=self.with_arrays(flat))

    def expected(self, flat: Sequence[Array] | None = None) -> list[Array]:
        result = self.reference(*self.with_arrays([widen(x) for x in flat or self.arrays]))
        return [np.asarray(part) for part in (result if isinstance(result, tuple) else [result])]

    def moved(self, steps: Sequence[Array | float]) -> list[Array]:
        """The outputs, with a step added to each of `arrays`."""
        pairs = zip(map(widen, self.arrays), steps, strict=True)
        return self.expected([np.asarray(x + step) if is_continuous(x) else x for x, step in pairs])


@dataclass(frozen=True)
class RandomCase:
    """A seeded draw. NumPy cannot repeat it, so it is held to its distribution."""

    inputs: Sequence[object]
    attrs: Mapping[str, object]
    dtype: tf.DType
    shape: tuple[int, ...]
    quantiles: Callable[[Array], Array]  # every value is at least that of 0, and below that of 1
    op_type: str = ""


Case: TypeAlias = NumpyCase | RandomCase


def is_continuous(x: Array) -> bool:
    return x.dtype.kind in "fc" or x.dtype.name == "bfloat16"


def widen(x: Array) -> Array:
    """A copy, with floats in double precision."""
    if not is_continuous(x):
        return np.array(x)
    return np.array(x, complex if x.dtype.kind == "c" else float)
