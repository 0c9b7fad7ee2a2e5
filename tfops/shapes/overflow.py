"""Bounds on arithmetic with sizes, which tell where an integer dtype could overflow."""

from __future__ import annotations

import math
from collections import Counter

from tfops.shapes import expr
from tfops.shapes.expr import Size
from tfops.shapes.polynomial import Atom, Monomial, terms_of

# Of a tensor whose shape is read. Beyond twice this, TensorFlow's int32 sizes fail by themselves.
MOST_ELEMENTS = 10**9


class Magnitudes:
    def __init__(self) -> None:
        self._counts: dict[Monomial, int] = {}  # the terms of tensors' numbers of elements

    def note_count(self, count: Size) -> None:
        """Says that this is some tensor's number of elements, which bounds its sizes."""
        for monomial, factor in terms_of(count).items():
            if monomial and factor > self._counts.get(monomial, 0):
                self._counts[monomial] = factor

    def highest(self, size: Size) -> float:
        """Returns a bound that the size does not exceed."""
        bound = sum(
            abs(factor) * self._of_product(monomial)
            for monomial, factor in terms_of(size).items()
            if factor > 0 or any(atom.low < 0 for atom in monomial)
        )
        return min(bound, expr.most(size))

    def _of_product(self, monomial: Monomial) -> float:
        own = Counter(monomial)
        factors = (n for whole, n in self._counts.items() if own and own <= Counter(whole))
        bounds = (MOST_ELEMENTS / factor for factor in factors)
        return min([math.prod(map(self._of_atom, monomial)), *bounds])

    def _of_atom(self, atom: Atom) -> float:
        if atom.kind == "symbol":
            return MOST_ELEMENTS
        if atom.kind == "floor_div":
            above, below = atom.args
            return max(map(self.highest, (above, -above))) / max(expr.least(below), 1) + 1
        return max(map(self.highest, atom.args))
