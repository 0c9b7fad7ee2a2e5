"""Finds the columns of an output whose scale is far below the others', as scores beside boxes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tfops import judge
from tfops.types import Array

_GAP = 10  # between two scales
_FEWEST_ROWS = 4
_FEW_COLUMNS = 32
_LEAST_SHARE = 0.01  # of the magnitude that a group has had, below which its own never falls


@dataclass
class _Axis:
    low: Array
    high: Array
    has_zeros: Array  # in rows that are not all zero, as after a ReLU
    rows: int


class Columns:
    """Learns from the ordinary trials. Along any axis but the batch, each index is a column."""

    def __init__(self) -> None:
        self._axes: dict[int, _Axis | None] = {}  # counted from the end; None once its size varied

    def note(self, values: Array) -> None:
        if values.dtype.kind == "c" or judge.are_probabilities(values):
            return
        wide = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
        for axis in range(-max(values.ndim - 1, min(values.ndim, 1)), 0):
            rows = np.moveaxis(wide, axis, -1).reshape(-1, values.shape[axis])
            if not len(rows := rows[rows.any(axis=1)]):
                continue
            new = _Axis(rows.min(0), rows.max(0), (rows == 0).any(0), len(rows))
            if (old := self._axes.setdefault(axis, new)) is None or old is new:
                continue
            self._axes[axis] = None
            if len(old.low) == len(new.low):
                ends = np.minimum(old.low, new.low), np.maximum(old.high, new.high)
                self._axes[axis] = _Axis(*ends, old.has_zeros | new.has_zeros, old.rows + new.rows)

    def shares(self, values: Array, is_lossy: bool) -> Array | float:
        """Returns each column's typical magnitude as a part of the whole array's."""
        for axis, seen in sorted(self._axes.items(), reverse=True):
            is_same = seen and values.ndim >= -axis and values.shape[axis] == len(seen.low)
            if not (seen and is_same and seen.rows >= _FEWEST_ROWS and (groups := _small(seen))):
                continue
            shares, whole = np.ones(len(seen.low)), judge.typical(values) or 1
            for group, magnitude in groups:
                own = judge.typical(values.take(group, axis))
                shares[group] = max(own, magnitude * (1 if is_lossy else _LEAST_SHARE)) / whole
            return np.minimum(shares, 1).reshape(-1, *[1] * (-axis - 1))
        return 1.0


def _small(seen: _Axis) -> list[tuple[Array, float]]:
    """Returns each group of columns below a gap, with its magnitude.

    A column can be near zero by chance, but then it varies as much as the others, or it is one of
    a few stray ones among many.
    """
    sizes, spreads = np.maximum(-seen.low, seen.high), seen.high - seen.low
    order = np.flatnonzero(~seen.has_zeros)
    order = order[np.argsort(sizes[order])]
    found, start, count = [], 0, len(sizes)
    for end in np.flatnonzero(sizes[order[1:]] >= _GAP * sizes[order[:-1]]) + 1:
        below, above = order[:end], order[end:]
        is_at_an_end = below.max() == end - 1 or below.min() == count - end
        is_planned = count <= _FEW_COLUMNS or end >= count / 8 or is_at_an_end
        if is_planned and np.median(spreads[above]) > _GAP * spreads[below].max():
            found.append((order[start:end], float(sizes[order[end - 1]])))
            start = int(end)
    return found
