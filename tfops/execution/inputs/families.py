"""The families of numbers from which the trials draw their inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfops.types import Array


class NumberSource:
    """Random numbers, and the constants of the two graphs, with the most telling first."""

    def __init__(self, random: np.random.Generator, constants: Sequence[float]) -> None:
        self.random = random
        self._constants = [*constants, 0.0, 1.0]
        self._used = self._beside = 0

    def around_constants(self, count: int) -> Array:
        """Each constant, a value on either side, and its negative. The next call goes on."""
        steps = (max(abs(c) * 0.01, 1.0 if c == round(c) else 0.0) for c in self._constants)
        rows = zip(self._constants, steps, strict=True)
        pool = np.array([(c, c + step, c - step, -c) for c, step in rows]).ravel()
        values = pool[(self._used + np.arange(count)) % len(pool)]
        self._used += count
        return self.random.permutation(values)

    def beside_a_constant(self, count: int) -> Array:
        """All above one constant; in the next call all below it. That moves sums and means too."""
        turn, is_below = divmod(self._beside, 2)
        self._beside += 1
        constant = self._constants[turn % len(self._constants)]
        distance = self.random.random(count) * max(abs(constant), 1)
        return constant - distance if is_below else constant + distance


class Family(NamedTuple):
    name: str
    draw: Callable[[NumberSource, int], Array]
    # Whether its values hit ties and thresholds on purpose. Those of other families do by chance.
    is_exact: bool = False
    is_ordinary: bool = False  # whether its values are neither ties nor extremes


def _normal(scale: float) -> Family:
    name = f"normal at the scale {scale:g}"
    return Family(name, lambda s, n: s.random.normal(0, scale, n), is_ordinary=scale == 1)


def _uniform(low: float, high: float) -> Family:
    name, is_ordinary = f"uniform in [{low:g}, {high:g})", high - low == 1
    return Family(name, lambda s, n: s.random.uniform(low, high, n), is_ordinary=is_ordinary)


def _steps(name: str, low: int, high: int, step: float) -> Family:
    return Family(name, lambda s, n: s.random.integers(low, high + 1, n) * step, is_exact=True)


def with_special(value: float) -> Family:
    def draw(source: NumberSource, count: int) -> Array:
        values = source.random.random(count)
        values[source.random.permutation(count)[: 1 + count // 4]] = value
        return values

    return Family(f"uniform in [0, 1), with some {value}", draw, is_exact=True)


UNIT = _uniform(0, 1)
SIGNED = _normal(1)
_CONSTANTS = Family("the graphs' constants", NumberSource.around_constants, is_exact=True)
_BESIDE = Family("on one side of a constant", NumberSource.beside_a_constant)
_SPREAD = Family(
    "of every scale from 0.001 to 1000",
    lambda s, n: s.random.choice([-1, 1], n) * 10 ** s.random.uniform(-3, 3, n),
)
# A large model gets only the first few, so those differ the most.
ORDER = (
    UNIT,
    SIGNED,
    _steps("halves", -4, 4, 0.5),
    _normal(100),
    _CONSTANTS,
    _normal(10),
    _normal(0.01),
    _steps("signed integers", -12, 12, 1),
    _uniform(0, 255),
    _steps("0, 0.5 and 1", 0, 2, 0.5),
    _uniform(-5, 0),
    _BESIDE,
    _BESIDE,
    _CONSTANTS,
    _SPREAD,
    _steps("zeros", 0, 0, 1),
    _CONSTANTS,
    _normal(3),
)
# For a lossy model, which is not meant for values of any scale.
MODEST = (UNIT, SIGNED, _uniform(-1, 0), _CONSTANTS, SIGNED, _steps("halves", -4, 4, 0.5))
LARGEST_MODEST = 16  # of the graphs' constants
