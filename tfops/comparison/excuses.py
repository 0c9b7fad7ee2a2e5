"""The reasons for which an element that is off may still be no difference."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tfops import judge
from tfops.comparison import choices
from tfops.errors import Error
from tfops.execution import gradients
from tfops.execution.backend import Feeds, Results
from tfops.execution.inputs.generator import Trial
from tfops.types import Array

_NUDGES = (2, 3, 5)  # the most units in the last place, for each pair of runs
# A model that first adds a large number to its input rounds such a nudge away. These are for
# explaining an error of at least _JUMP, which a smooth model does not make of them.
_LARGE_NUDGES, _JUMP = (64, 256), 1e-2
_PLACES_PER_TOLERANCE = 5e4  # so that nudges are about a quarter of a lossy model's last place
_RARE = 1e-3  # the share of elements that may jump by chance, where inputs are meant to hit ties
# Of an output's typical magnitude for ordinary inputs, the share below which that never falls.
# Otherwise `1 - sigmoid(x)` would differ from `sigmoid(-x)` wherever both are nearly zero.
_LEAST_SHARE = 0.01


class Case(NamedTuple):
    """One array of one trial, from both models."""

    key: str
    part: int  # of a sparse or ragged value
    expected: Array
    found: Array
    limit: float  # of an element's error
    trial: Trial
    nearby: Neighbours
    usual: float  # the array's typical magnitude in the first two trials
    lossiness: float  # the tolerance of the second model's precision, or 0 if it loses none
    shares: Array | float = 1.0  # of the typical magnitude, for each column

    @property
    def is_float(self) -> bool:
        return bool(judge.tolerance(self.expected.dtype))

    @property
    def may_rerun(self) -> bool:
        """A tolerance of zero asks for equal bits."""
        return bool(self.limit or not self.is_float)

    def errors(self, allowance: Array | float = 0) -> Array:
        has_magnitude = self.is_float and judge.typical(self.expected)
        least = self.usual * (_LEAST_SHARE if has_magnitude else 1)
        return judge.errors(self.expected, self.found, least, allowance, self.shares)

    def runs(self, nudges: Sequence[int]) -> Iterator[list[tuple[Array, Array]]]:
        """Yields the first model's results for one more pair of moved inputs each time."""
        pairs = (
            self.nearby.pairs(self.key, self.part, self.expected, nudges) if self.may_rerun else ()
        )
        return itertools.accumulate([pair] for pair in pairs)

    def changes_shape(self) -> bool:
        return self.trial.is_generic and self.nearby.changes_shape(
            self.key, self.part, self.expected
        )


def _free_nan(case: Case, errors: Array) -> Array:
    is_free = case.is_float and (case.trial.family or gradients.is_gradient(case.key))
    if not is_free:
        return errors
    is_mask = case.trial.is_ordinary and not gradients.is_gradient(case.key)
    return np.where(np.isnan(case.expected) if is_mask else ~np.isfinite(case.expected), 0, errors)


def _overflow(case: Case, errors: Array) -> Array:
    if case.expected.dtype != np.float64 or case.found.dtype == np.float64:
        return errors
    return np.where(
        np.isinf(case.found) & (case.expected.astype(case.found.dtype) == case.found), 0, errors
    )


def _tiny_result(case: Case, errors: Array) -> Array:
    return np.minimum(errors, case.errors())


def _probability(case: Case, errors: Array) -> Array:
    if not (case.lossiness and judge.are_probabilities(case.expected)):
        return errors
    return np.minimum(errors, judge.probability_errors(case.expected, case.found))


def _rounding(case: Case, errors: Array) -> Array:
    nudges = [steps * max(1, round(case.lossiness * _PLACES_PER_TOLERANCE)) for steps in _NUDGES]
    for runs in case.runs(nudges) if case.is_float else ():
        errors = np.minimum(errors, case.errors(judge.wobble(case.expected, runs, case.shares)))
        if errors.max() <= case.limit:
            break
    return errors


def _jump(case: Case, errors: Array) -> Array:
    trial, is_off = case.trial, errors > case.limit
    is_chance = functools.partial(judge.are_chance_jumps, case.expected, case.found, is_off)
    is_rare = trial.is_generic or (trial.family and is_off.mean() <= _RARE)
    is_large = trial.is_generic and case.may_rerun and errors.max() > _JUMP
    is_excused = is_rare and any(map(is_chance, case.runs(_NUDGES)))
    if is_large and not is_excused:
        is_excused = case.changes_shape() or any(map(is_chance, [*case.runs(_LARGE_NUDGES)][-1:]))
    return np.where(is_off, 0, errors) if is_excused else errors


def _choice(case: Case, errors: Array) -> Array:
    is_off, pool = errors > case.limit, [case.expected]
    is_close = np.zeros_like(is_off)

    def is_reordered() -> bool:
        return choices.are_reordered(case.found, is_close, pool, case.limit, case.shares)

    for noisy in case.nearby.noisy(case.key, case.part) if case.may_rerun else ():
        is_close |= is_off & choices.unsteady(case.expected, noisy, case.limit, case.shares)
        pool.append(noisy)
        if is_close[is_off].all() and is_reordered():
            break
    return np.where(is_close, 0, errors) if is_close.any() and is_reordered() else errors


def for_another_shape(case: Case) -> str | None:
    """Returns the name of the excuse for the second's shape, if there is one."""
    if case.changes_shape():
        return JUMP
    low = high = np.array(case.expected.shape)
    for noisy in case.nearby.noisy(case.key, case.part) if case.may_rerun else ():
        if not noisy.ndim == case.found.ndim == case.expected.ndim:
            return None
        low, high = np.minimum(low, noisy.shape), np.maximum(high, noisy.shape)
        if ((2 * low - high <= case.found.shape) & (case.found.shape <= 2 * high - low)).all():
            return CHOICE
    return None


class Excuse(NamedTuple):
    reason: str
    apply: Callable[[Case, Array], Array]  # from the elements' errors to those that remain


JUMP, CHOICE = "a jump", "a close choice"  # which may also give an array another shape
# They are tried in this order, while any element is still off.
EXCUSES = {
    "a free NaN": Excuse(
        "the first model gave NaN on a drawn input, or infinity on an extreme one", _free_nan
    ),
    "an overflow": Excuse(
        "a float64 reference was beyond the range of the second's dtype", _overflow
    ),
    "a tiny result": Excuse(
        "a trial's results were far smaller than those of the first two", _tiny_result
    ),
    "a probability": Excuse(
        "a lossy model's values from 0 to 1 agreed as logarithms, or against the largest",
        _probability,
    ),
    "rounding": Excuse(
        "the first model moves as far when its inputs move in their last place", _rounding
    ),
    JUMP: Excuse(
        "a drawn input met a threshold by chance, at which the first model jumps too", _jump
    ),
    CHOICE: Excuse(
        "the first model's own choice by rank or threshold changes under noise of that precision",
        _choice,
    ),
}


class Neighbours:
    """The first model's results for feeds that are moved up and down a little, made on demand."""

    def __init__(
        self, feeds: Feeds, rerun: Callable[[Feeds], Results], twin: choices.NoisyTwin | None = None
    ) -> None:
        self._noisy = twin.results(feeds) if twin else iter(())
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

    def noisy(self, key: str, index: int) -> Iterator[Array]:
        """Yields one array's values from the runs with noise before each choice."""
        self._noisy, runs = itertools.tee(self._noisy)
        return (results[key][index] for results in runs if key in results)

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
