"""Gradients by differences, with how far each can be trusted."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tfops import judge
from tfops.extensions.reference import NumpyCase, is_continuous, widen
from tfops.types import Array
from tfops.verify.compare import LEAST_TYPICAL, MismatchError

Function = Callable[[Sequence[Array]], Sequence[Array]]  # from the flat inputs to the outputs

_MOST_ELEMENTS = 500  # of one input
_ROUNDINGS = 4  # units in the last place that one output may be off by


class Slopes(NamedTuple):
    """A gradient may be off by `slack`, which is infinite where nothing could be measured."""

    middle: Array
    slack: Array

    def check(self, label: str, gradient: Array, allowed: float) -> None:
        """Raises MismatchError."""
        if np.shape(gradient) != self.middle.shape:
            raise MismatchError(
                f"{label} has shape {np.shape(gradient)}, expected {self.middle.shape}"
            )
        errors = judge.errors(self.middle, np.asarray(gradient), LEAST_TYPICAL, self.slack)
        wrong = np.asarray((errors > allowed) & np.isfinite(self.slack))
        if wrong.any():
            at = np.unravel_index(np.argmax(np.where(wrong, errors, 0)), wrong.shape)
            raise MismatchError(
                f"{label} differs in {wrong.sum()} of {wrong.size} values; at {[*map(int, at)]} it "
                f"is {np.asarray(gradient)[at]!s}, and differences give {self.middle[at]:.6g}"
            )


def of_case(case: NumpyCase, weights: Sequence[Array]) -> list[Slopes]:
    """Those of the reference, in double precision, for each float input."""
    arrays = [*map(widen, case.arrays)]
    return [
        slopes(case.expected, arrays, i, weights) for i, x in enumerate(arrays) if is_continuous(x)
    ]


def slopes(
    function: Function, arrays: Sequence[Array], position: int, weights: Sequence[Array]
) -> Slopes:
    """Of the weighted sum of the outputs, for one input. For a complex one it is d/dre + i d/dim.

    At a kink, any gradient between the slopes on its two sides is right. Of a large input, only
    some elements are measured.
    """
    x = arrays[position]
    precision = float(np.finfo(x.dtype).eps)
    least_step = 1e-4 if precision < 1e-10 else 2.0**-8
    middle = np.zeros(x.shape, complex if x.dtype.kind == "c" else float)
    slack = np.full(x.shape, np.inf)
    here = function(arrays)
    for flat in np.random.default_rng(0).permutation(x.size)[:_MOST_ELEMENTS]:
        index = np.unravel_index(flat, x.shape)
        step = max(least_step, abs(x[index]) * precision**0.5)
        slope, doubt = 0j, 0.0
        for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
            sides = []
            for sign in (1, -1):
                moved = x.copy()
                moved[index] += sign * step * unit
                there = function([*arrays[:position], moved, *arrays[position + 1 :]])
                with np.errstate(all="ignore"):
                    distance = np.real((moved[index] - x[index]) / unit)
                    sides.append(np.array(_change(here, there, weights, precision)) / distance)
            (right, right_noise), (left, left_noise) = sides
            slope += unit * (right + left) / 2
            doubt += abs(right - left) / 2 + abs(right_noise) + abs(left_noise)
        if np.isfinite(slope) and np.isfinite(doubt):
            middle[index], slack[index] = slope if x.dtype.kind == "c" else slope.real, doubt
    return Slopes(middle, slack)


def _change(
    here: Sequence[Array], there: Sequence[Array], weights: Sequence[Array], precision: float
) -> tuple[float, float]:
    """Returns the change of the weighted sum, and how much of that may be rounding.

    Outputs are subtracted before they are summed, so that a large one hides no other.
    """
    change = noise = largest = 0.0
    for a, b, weight in zip(here, there, weights, strict=True):
        if a.shape != b.shape:
            return np.nan, np.nan
        if is_continuous(a):
            a, b = a.astype(complex), b.astype(complex)
            is_moved = (a != b) & ((a == a) | (b == b))
            sizes = np.nan_to_num(np.abs(a * weight), posinf=0)
            change += np.real(np.where(is_moved, (b - a) * weight, 0)).sum()
            noise += np.where(is_moved, sizes, 0).sum()
            largest = max(largest, sizes.max(initial=0))
    if not noise and any(is_continuous(a) and np.isnan(a.astype(complex)).any() for a in here):
        return np.nan, np.nan  # the input may feed only the outputs that are NaN
    # If nothing moved, the step may have been lost in the rounding of a large output.
    return change, (noise or largest) * precision * _ROUNDINGS
