"""Holds one trial's results to each other, and tells rounding from a real difference."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.errors import Error
from tfops.models.comparing import gradients
from tfops.models.comparing.backends import Feeds, Results
from tfops.models.comparing.feeds import Trial
from tfops.models.comparing.report import Difference, Element
from tfops.types import Array

_NUDGES = (2, 3, 5)  # the most units in the last place, for each pair of runs
# A model that first adds a large number to its input rounds such a nudge away. These are for
# explaining an error of at least _JUMP, which a smooth model does not make of them.
_LARGE_NUDGES, _JUMP = (64, 256), 1e-2
_RARE = 1e-3  # the share of elements that may jump by chance, where inputs are meant to hit ties
# Of an output's typical magnitude for ordinary inputs, the share below which that never falls.
# Otherwise `1 - sigmoid(x)` would differ from `sigmoid(-x)` wherever both are nearly zero.
_LEAST_SHARE = 0.01


class Referee:
    """Keeps the worst Difference of each result over the trials."""

    def __init__(
        self,
        tolerance: Callable[[str], float],
        has_exact_dtypes: Callable[[], bool],
        is_lossy: bool = False,
    ) -> None:
        self._is_lossy = is_lossy
        self.differences: dict[str, Difference] = {}
        self.counterexamples: dict[str, Trial] = {}
        self._tolerance = tolerance
        self._has_exact_dtypes = has_exact_dtypes
        self._usual: dict[tuple[str, int], list[float]] = {}  # typical in the first two trials

    def judge(
        self, trial: Trial, expected: Results, found: Results, rerun: Callable[[Feeds], Results]
    ) -> None:
        """`rerun` runs the first model on other feeds. It is called only if an element is off."""
        nearby = _Neighbours(trial.feeds, rerun)
        for key, parts in expected.items():
            if key in self.counterexamples or key not in found:
                continue
            if len(parts) != len(found[key]):
                self.record(key, trial, Difference(math.inf, False, "another kind of tensor"))
                continue
            for index, pair in enumerate(zip(parts, found[key], strict=True)):
                self.record(key, trial, self._difference(key, index, *pair, trial, nearby))

    def record(self, key: str, trial: Trial, difference: Difference) -> None:
        if key in self.counterexamples:
            return
        earlier = self.differences.get(key, difference)
        if difference.ok:
            error = max(earlier.error, difference.error)
            self.differences[key] = dataclasses.replace(earlier, error=error)
        else:
            self.differences[key] = dataclasses.replace(difference, inputs=str(trial))
            self.counterexamples[key] = trial

    def _difference(
        self, key: str, index: int, expected: Array, found: Array, trial: Trial, nearby: _Neighbours
    ) -> Difference:
        is_float = bool(judge.tolerance(expected.dtype))
        limit = self._tolerance(key) if is_float else 0.0
        own, other = _described(expected), _described(found)
        is_alike = not self._has_exact_dtypes() and _kind(expected) == _kind(found)
        if expected.shape != found.shape or (own != other and not is_alike):
            is_chance = trial.is_generic and expected.dtype == found.dtype
            if is_chance and nearby.changes_shape(key, index, expected):
                return Difference(0.0, True, own, limit)
            return Difference(math.inf, False, f"{own} against {other}", limit)
        if not expected.size:
            return Difference(0.0, True, own, limit)
        is_free = np.zeros(expected.shape, bool)
        least = 0.0
        if is_float:
            if trial.family is not None or gradients.is_gradient(key):
                is_free = ~np.isfinite(expected)
            if expected.dtype == np.float64 and found.dtype != np.float64:  # out of its range
                is_free |= np.isinf(found) & (expected.astype(found.dtype) == found)
            typical, usual = judge.typical(expected), self._usual.setdefault((key, index), [])
            usual += [typical] * (len(usual) < 2)
            least = max(usual) * (_LEAST_SHARE if typical else 1)

        def errors_with(allowance: Array | float) -> Array:
            errors = judge.errors(expected, found, least, allowance)
            if self._is_lossy and judge.are_probabilities(expected):
                errors = np.minimum(errors, judge.probability_errors(expected, found))
            return np.where(is_free, 0, errors)

        errors = errors_with(0)
        # A tolerance of zero asks for equal bits.
        is_open = errors.max() > limit and (limit or not is_float)
        runs = []
        for pair in nearby.pairs(key, index, expected, _NUDGES) if is_open else ():
            runs.append(pair)
            errors = errors_with(judge.wobble(expected, runs))
            is_off = errors > limit
            may_be_chance = trial.is_generic or (trial.family and is_off.mean() <= _RARE)
            if may_be_chance and is_off.any():
                errors[is_off & judge.are_chance_jumps(expected, found, is_off, runs)] = 0
            if errors.max() <= limit:
                break
        if is_open and trial.is_generic and errors.max() > max(limit, _JUMP):
            runs, is_off = [*nearby.pairs(key, index, expected, _LARGE_NUDGES)], errors > limit
            if nearby.changes_shape(key, index, expected) or (
                runs and judge.are_chance_jumps(expected, found, is_off, runs)
            ):
                errors[is_off] = 0
        error = float(errors.max() if is_float else errors.mean())
        if error <= limit:
            return Difference(error, True, own, limit)
        at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        worst = Element(at, *(str(array[at])[:200] for array in (expected, found)))
        own += ", with NaN or infinity in other places" * math.isinf(error)
        return Difference(error, False, own, limit, worst)


class _Neighbours:
    """The first model's results for feeds that are moved up and down a little, made on demand."""

    def __init__(self, feeds: Feeds, rerun: Callable[[Feeds], Results]) -> None:
        self._feeds = feeds
        self._rerun = rerun
        self._runs: dict[int, Results] = {}
        arrays = (value for value in feeds.values() if isinstance(value, np.ndarray))
        self._has_floats = any(judge.tolerance(x.dtype) for x in arrays)

    def pairs(
        self, key: str, index: int, like: Array, nudges: Sequence[int]
    ) -> Iterator[tuple[Array, Array]]:
        """Yields one array's values for each nudge, up and down, if they have its shape.

        Where a size sits on a threshold, both come from the side on which it stays.
        """
        for steps in nudges if self._has_floats else ():
            parts = (self._part(key, index, factor * steps) for factor in (1, -1, 2, -2))
            alike = (part for part in parts if part is not None and part.shape == like.shape)
            if len(pair := list(itertools.islice(alike, 2))) == 2:
                yield pair[0], pair[1]

    def changes_shape(self, key: str, index: int, like: Array) -> bool:
        nudges = (*_NUDGES, *_LARGE_NUDGES) if self._has_floats else ()
        parts = (self._part(key, index, sign * steps) for steps in nudges for sign in (1, -1))
        return any(part is not None and part.shape != like.shape for part in parts)

    def _part(self, key: str, index: int, steps: int) -> Array | None:
        if steps not in self._runs:
            moved = {
                name: judge.nudged(value, steps) if isinstance(value, np.ndarray) else value
                for name, value in self._feeds.items()
            }
            try:
                self._runs[steps] = self._rerun(moved)
            except Error:  # as where an assertion holds an input to a range
                self._runs[steps] = {}
        return self._runs[steps][key][index] if key in self._runs[steps] else None


class Variation:
    """Follows whether a result has been informative in any trial."""

    def __init__(self, tolerance: float) -> None:
        self._tolerance = tolerance
        self._first: Array | None = None
        self._has_elements = self._varies = False
        self._count = 0

    def note(self, parts: list[Array]) -> None:
        if self._varies:
            return
        value = parts[
            1 if len(parts) == 3 and parts[0].ndim == 2 else 0
        ]  # sparse values are second
        self._count += 1
        self._has_elements |= bool(value.size)
        is_float = bool(judge.tolerance(value.dtype))
        is_known = np.isfinite(value) if is_float else np.ones(value.shape, bool)
        if not is_known.any():
            return
        if self._first is None:
            self._first = value
            return
        before = np.resize(self._first, value.shape)  # rows repeat where the batch has grown
        errors = judge.errors(before, value)[is_known]
        self._varies = bool(errors.max() > (self._tolerance if is_float else 0))

    @property
    def flaw(self) -> str | None:
        """Why the result could have shown no difference, or None."""
        if self._first is None:
            return "NaN or infinite" if self._has_elements else "empty"
        return "constant" if self._count > 1 and not self._varies else None


def _described(array: Array) -> str:
    return f"{tf.as_dtype(array.dtype).name}{list(array.shape)}"


def _kind(array: Array) -> object:
    dtype = tf.as_dtype(array.dtype)
    kinds = dtype.is_floating, dtype.is_integer, dtype.is_complex
    return kinds if any(kinds) else dtype
