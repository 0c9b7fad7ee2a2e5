"""Decides whether two results agree, for `compare`, `verify` and `tfops.testing` alike.

An element may be off by the tolerance times the sum of its own magnitude and the result's typical
one. Integers, bools and strings must be equal.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt

from tfops.types import Array

TOLERANCES = {
    "float64": 1e-9,
    "complex128": 1e-9,
    "float32": 1e-4,
    "complex64": 1e-4,
    "float16": 1e-2,
    "bfloat16": 5e-2,
    "quantised": 1e-1,
}
# Values count as a mask if they are at least this large, and this many times all the others.
_MASK_SIZE, _MASK_GAP = 5e3, 100
_WOBBLE_MARGIN = 8  # a few runs show less of the rounding noise than there is


def tolerance(dtype: npt.DTypeLike) -> float:
    """Returns 0 for a dtype whose values must be equal."""
    return TOLERANCES.get(np.dtype(dtype).name, 0.0)


def typical(values: Array) -> float:
    """Returns the 90th percentile of the magnitudes, leaving out zeros, infinities and masks."""
    sizes = np.abs(_wide(values)).ravel()
    sizes = np.sort(sizes[np.isfinite(sizes) & (sizes > 0)])
    gaps = np.flatnonzero((sizes[1:] >= _MASK_SIZE) & (sizes[1:] / _MASK_GAP >= sizes[:-1]))
    count = gaps[0] + 1 if gaps.size else sizes.size
    return float(sizes[int(0.9 * (count - 1) + 0.5)]) if count else 0.0


def errors(
    expected: Array,
    found: Array,
    least: float = 0.0,
    allowance: Array | float = 0,
    shares: Array | float = 1,
) -> Array:
    """Returns the error of each element, in the tolerance's terms.

    Args:
        expected: The values that count as right. A NaN or an infinity must be matched.
        found: Values of the same shape.
        least: The least that the typical magnitude is taken to be.
        allowance: A distance that counts for nothing, as from `wobble`.
        shares: For each column, the part of the typical magnitude that is its own.
    """
    if not tolerance(expected.dtype):
        return _distance(expected, found) * np.equal(allowance, 0)
    gap, scale = _distance(expected, found), _scale(expected, least, shares)
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(gap), np.maximum(gap - allowance, 0) / scale, gap)


def are_probabilities(values: Array) -> bool:
    """Whether they are floats from 0 to 1."""
    is_real = bool(tolerance(values.dtype)) and values.dtype.kind != "c"
    return is_real and bool(np.all(abs(_wide(values) - 0.5) <= 0.5))


def probability_errors(expected: Array, found: Array) -> Array:
    """Returns the errors of the logarithms or, where less, those against the largest value.

    A softmax turns the rounding of its logits into much larger relative errors, and a few bits
    cannot keep the digits of a probability that is next to nothing.
    """
    with np.errstate(all="ignore"):
        logarithms = errors(np.log(_wide(expected)), np.log(_wide(found)))
    return np.minimum(logarithms, errors(expected, found, float(expected.max())))


def wobble(
    expected: Array, nearby: Sequence[tuple[Array, Array]], shares: Array | float = 1
) -> Array:
    """Returns how far rounding alone may move each element.

    `nearby` holds the results for inputs that were moved up, and down, by a few units in the last
    place. A jump at a threshold leaves two of the three results alike, and so adds nothing.
    """
    if not tolerance(expected.dtype):
        return np.zeros(expected.shape)
    noise = np.zeros(expected.shape)
    for up, down in nearby:
        gaps = [_distance(*pair) for pair in ((expected, up), (expected, down), (up, down))]
        noise = np.maximum(noise, np.nan_to_num(np.min(gaps, axis=0), posinf=0))
    # By chance an element may show none of the noise that its neighbours do.
    scale = _scale(expected, 0.0, shares)
    common = np.quantile(noise / scale, 0.99, method="higher")
    return np.asarray(_WOBBLE_MARGIN * np.maximum(noise, common * scale))


def are_chance_jumps(
    expected: Array, found: Array, is_off: Array, nearby: Sequence[tuple[Array, Array]]
) -> bool:
    """Whether the `nearby` results jump about as often, and as far, as the elements that are off.

    That is so where some inner value lies within rounding of a threshold, as in a near tie.
    """
    moves = np.max([_distance(expected, other) for pair in nearby for other in pair], axis=0)
    gaps = _distance(expected, found)[is_off]
    jumps = moves[moves >= gaps.min() / 2]
    return bool(jumps.size and gaps.size <= 4 * jumps.size and gaps.max() <= 4 * jumps.max())


def nudged(values: Array, steps: int) -> Array:
    """Moves each float up, or down, by between 1 and `steps` units in the last place.

    Zeros stay, and equal values stay equal, so that ties remain. A 16-bit float moves by one unit.
    """
    if values.dtype.kind == "c":
        moved = nudged(values.real.copy(), steps) + 1j * nudged(values.imag.copy(), steps)
        return np.asarray(moved, values.dtype)
    if not tolerance(values.dtype):
        return values
    bits = np.array(values).view(f"i{values.dtype.itemsize}")
    mixed = bits.astype(np.uint64).reshape(-1) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(40)
    count = 1 + mixed.astype(np.int64).reshape(bits.shape) % (
        abs(steps) if bits.itemsize > 2 else 1
    )
    change = np.where((bits < 0) == (steps < 0), count, -count)
    with np.errstate(all="ignore"):
        moved = np.asarray(bits + change).astype(bits.dtype).view(values.dtype)
        return np.where((values != 0) & np.isfinite(values) & np.isfinite(moved), moved, values)


def _wide(values: Array) -> Array:
    return values.astype(complex if values.dtype.kind == "c" else float)


def _scale(expected: Array, least: float, shares: Array | float) -> Array:
    """Where all is zero there is no magnitude, and the error is the distance itself."""
    own = np.nan_to_num(np.abs(_wide(expected)), posinf=0)
    return np.asarray(own + (max(typical(expected), least) or 1.0) * shares)


def _distance(expected: Array, found: Array) -> Array:
    """It is 1 between unequal values that are no floats, and infinite from a NaN to a number."""
    is_same = np.asarray(expected == found) | np.asarray((expected != expected) & (found != found))
    if not tolerance(expected.dtype):
        return np.asarray(~is_same, float)
    with np.errstate(all="ignore"):
        gap = np.abs(_wide(expected) - _wide(found))
    return np.where(is_same, 0.0, np.where(np.isnan(gap), np.inf, gap))
