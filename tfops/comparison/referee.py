"""Holds one trial's results to each other, and tells rounding from a real difference."""

from __future__ import annotations

import dataclasses
import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfops import judge
from tfops.comparison.choices import NoisyTwin
from tfops.comparison.columns import Columns
from tfops.comparison.excuses import EXCUSES, Case, Neighbours, for_another_shape
from tfops.comparison.report import Difference, Element
from tfops.execution.backend import Feeds, Results
from tfops.execution.inputs.generator import Trial
from tfops.types import Array

_MOST_IN_COLUMNS = 2**22  # elements of an output whose columns are looked at


class Referee:
    """Keeps the worst Difference of each result over the trials."""

    def __init__(
        self,
        tolerance: Callable[[str], float],
        has_exact_dtypes: Callable[[], bool],
        lossiness: float = 0.0,
        share: Callable[[str], float] = lambda key: 0.0,
        twin: NoisyTwin | None = None,
    ) -> None:
        """`share` gives the part of an output's elements that may differ, if they are no floats."""
        self._lossiness = lossiness
        self._twin = twin
        self._columns: dict[tuple[str, int], Columns] = defaultdict(Columns)
        self._share = share
        self.differences: dict[str, Difference] = {}
        self.counterexamples: dict[str, Trial] = {}
        self._tolerance = tolerance
        self._has_exact_dtypes = has_exact_dtypes
        self._usual: dict[tuple[str, int], list[float]] = {}  # typical in the first two trials

    def judge(
        self, trial: Trial, expected: Results, found: Results, rerun: Callable[[Feeds], Results]
    ) -> None:
        """`rerun` runs the first model on other feeds. It is called only if an element is off."""
        nearby = Neighbours(trial.feeds, rerun, self._twin)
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
            excuses = tuple(dict.fromkeys([*earlier.excuses, *difference.excuses]))
            self.differences[key] = dataclasses.replace(earlier, error=error, excuses=excuses)
        else:
            self.differences[key] = dataclasses.replace(difference, inputs=str(trial))
            self.counterexamples[key] = trial

    def _difference(
        self, key: str, index: int, expected: Array, found: Array, trial: Trial, nearby: Neighbours
    ) -> Difference:
        is_float = bool(judge.tolerance(expected.dtype))
        limit = self._tolerance(key) if is_float else self._share(key)
        own, other = _described(expected), _described(found)
        case = Case(
            key, index, expected, found, limit * is_float, trial, nearby, 0.0, self._lossiness
        )
        is_alike = not self._has_exact_dtypes() and _kind(expected) == _kind(found)
        if expected.shape != found.shape or (own != other and not is_alike):
            if expected.dtype == found.dtype and (name := for_another_shape(case)):
                return Difference(0.0, True, own, limit, excuses=(name,))
            return Difference(math.inf, False, f"{own} against {other}", limit)
        if not expected.size:
            return Difference(0.0, True, own, limit)
        if is_float:
            usual = self._usual.setdefault((key, index), [])
            usual += [judge.typical(expected)] if len(usual) < 2 else []
            columns = self._columns[key, index]
            if trial.is_ordinary and expected.size <= _MOST_IN_COLUMNS:
                columns.note(expected)
            shares = columns.shares(expected, bool(self._lossiness))
            case = case._replace(usual=max(usual), shares=shares)
        errors, used = judge.errors(expected, found, shares=case.shares), []
        measure = np.max if is_float else np.mean
        for name, excuse in EXCUSES.items():
            if measure(errors) > limit:
                before, errors = errors > case.limit, excuse.apply(case, errors)
                used += [name] if (before & (errors <= case.limit)).any() else []
        if (error := float(measure(errors))) <= limit:
            return Difference(error, True, own, limit, excuses=tuple(used))
        at = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        worst = Element(at, *(str(array[at])[:200] for array in (expected, found)))
        own += ", with NaN or infinity in other places" * math.isinf(error)
        return Difference(error, False, own, limit, worst)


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
        is_sparse = len(parts) == 3 and parts[0].ndim == 2
        value = parts[1] if is_sparse else parts[0]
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
