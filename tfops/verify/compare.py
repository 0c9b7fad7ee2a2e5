"""Compares two results."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from tfops.judge import errors, tolerance
from tfops.types import Array

LEAST_TYPICAL = 0.1  # the inputs of a case are of about this size, so its rounding is too


class MismatchError(AssertionError):
    """A binding differs from its reference."""


def same_results(
    actual: Mapping[str, Any], expected: Mapping[str, Any], *, values: bool, slack: float
) -> None:
    """Dtypes and shapes must be equal; with `values`, so must those, within `slack` tolerances."""
    if actual.keys() != expected.keys():
        raise MismatchError(f"gave {', '.join(actual)}; expected {', '.join(expected)}")
    for label, wanted in expected.items():
        got, wanted = _array(actual[label]), _array(wanted)
        if got.dtype != wanted.dtype:
            raise MismatchError(f"{label} has dtype {got.dtype}, expected {wanted.dtype}")
        same_array(label, got, wanted, slack * tolerance(wanted.dtype) if values else None)


def same_elsewhere(
    moved: Mapping[str, Any], on_cpu: Mapping[str, Any], where: str, *, values: bool = True
) -> None:
    """Holds the results of another device, or of XLA, to the CPU's."""
    try:
        same_results(moved, on_cpu, values=values, slack=1)
    except MismatchError as error:
        raise MismatchError(f"{where} disagrees with the plain CPU: {error}") from None


def same_array(label: str, got: object, wanted: object, allowed: float | None) -> None:
    """With `allowed` None, only the shapes are compared."""
    got, wanted = _array(got), _array(wanted)
    if got.shape != wanted.shape:
        raise MismatchError(f"{label} has shape {got.shape}, expected {wanted.shape}")
    if allowed is None:
        return
    if allowed:
        exact = wanted if tolerance(wanted.dtype) else wanted.astype(float)
        wrong = np.asarray(errors(exact, got, LEAST_TYPICAL) > allowed)
    else:
        both_nan = np.asarray(got != got) & np.asarray(wanted != wanted)
        wrong = np.asarray(got != wanted) & ~both_nan
    if wrong.any():
        at = tuple(np.argwhere(np.atleast_1d(wrong))[0].tolist()[: wrong.ndim])
        raise MismatchError(
            f"{label} differs in {wrong.sum()} of {wrong.size} values; "
            f"at {list(at)} it is {got[at]!s}, expected {wanted[at]!s}"
        )


def _array(value: object) -> Array:
    return np.array(value, object if isinstance(value, bytes) else None)
