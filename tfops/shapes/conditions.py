"""What must hold between sizes, and the source of fresh symbols that collects it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias

from tfops.shapes import expr
from tfops.shapes.errors import ErrorKind, InferShapesError
from tfops.shapes.expr import Size, SymExpr
from tfops.shapes.overflow import Magnitudes

Relation: TypeAlias = Literal["equals", "at_least", "multiple_of", "broadcasts_with"]

_RELATIONS: dict[str, tuple[str, Callable[[int, int], bool]]] = {
    "equals": ("{} must equal {}", lambda a, b: a == b),
    "at_least": ("{} must be at least {}", lambda a, b: a >= b),
    "multiple_of": ("{} must be a multiple of {}", lambda a, b: a % b == 0 if b else a == 0),
    "broadcasts_with": (
        "{} and {} must be equal, or one of them 1",
        lambda a, b: a == b or 1 in (a, b),
    ),
}


@dataclass(frozen=True)
class Condition:
    """A relation between two sizes that must hold for `node` to run."""

    left: Size
    relation: Relation
    right: Size
    node: str = field(default="", compare=False)  # the first that needs it
    provisos: frozenset[Condition] = frozenset()  # where one fails, the sizes do not apply

    def holds(self, values: Mapping[str, int]) -> bool | None:
        """Tells whether it holds when the symbols have these values, or None if that is open."""
        if any(proviso.holds(values) is False for proviso in self.provisos):
            return True
        left, right = expr.evaluate(self.left, values), expr.evaluate(self.right, values)
        return None if left is None or right is None else _RELATIONS[self.relation][1](left, right)

    def __str__(self) -> str:
        if self.relation == "broadcasts_with" and isinstance(self.right, int):
            return f"{self.left} must be 1 or {self.right}"
        return _RELATIONS[self.relation][0].format(self.left, self.right)


class SymbolGen:
    """Makes the symbols `?1`, `?2`... and keeps the `conditions` that rules state through it.

    A condition that is certain to hold is dropped; one that cannot is an InferShapesError.
    """

    def __init__(self, prefix: str = "?") -> None:
        self.conditions: list[Condition] = []
        self.count = 0
        self._prefix = prefix
        self._sizes: set[Size] = set()
        self.magnitudes = Magnitudes()

    def fresh(self) -> SymExpr:
        """Returns a new symbol, for a size that only a run can tell."""
        self.count += 1
        return SymExpr(f"{self._prefix}{self.count}")

    def is_newer(self, symbol: str, count: int) -> bool:
        """Tells whether a symbol was made after the first `count` symbols."""
        number = symbol.removeprefix(self._prefix)
        return number != symbol and number.isdecimal() and int(number) > count

    def equal(self, first: Size, second: Size) -> Size:
        """States that two sizes are equal, and returns the simpler one."""
        if first == second:
            return first
        simpler = expr.simplest(first, second)
        other = second if simpler is first else first
        self._state(Condition(other, "equals", simpler), expr.never_equal(first, second))
        return simpler

    def broadcast(self, first: Size, second: Size) -> Size:
        """States that two sizes broadcast against each other, and returns the result."""
        if first == second or second == 1:
            return first
        if first == 1:
            return second
        if expr.never_equal(first, 1) and expr.never_equal(second, 1):
            return self.equal(first, second)
        simpler = expr.simplest(first, second)
        other = second if simpler is first else first
        self._state(Condition(other, "broadcasts_with", simpler), False)
        return expr.broadcast(first, second)

    def at_least(self, size: Size, bound: Size) -> None:
        """States that `size` is at least `bound`."""
        if not self.is_size(size - bound):
            self._state(Condition(size, "at_least", bound), expr.most(size - bound) < 0)

    def divide(self, size: Size, divisor: Size) -> Size:
        """States that `size` is a multiple of `divisor`, and returns the quotient."""
        if divisor == 0:
            raise InferShapesError(ErrorKind.INVALID_VALUE, f"{size} cannot be divided by 0")
        if (rest := size % divisor) != 0:
            self._state(Condition(size, "multiple_of", divisor), expr.never_equal(rest, 0))
        return size // divisor

    def qualify(self, start: int, provisos: frozenset[Condition]) -> None:
        """Makes the conditions from `start` on count only where the provisos hold."""
        self.conditions[start:] = [
            replace(condition, provisos=condition.provisos | provisos)
            for condition in self.conditions[start:]
        ]

    def note_size(self, size: Size) -> None:
        """Says that an expression such as `h - 2` is some tensor's size, and so not negative."""
        self._sizes.add(size)

    def is_size(self, value: Size) -> bool:
        """Tells whether the value is known not to be negative."""
        return expr.least(value) >= 0 or value in self._sizes

    def _state(self, condition: Condition, impossible: bool) -> None:
        if impossible:
            raise InferShapesError(ErrorKind.INCOMPATIBLE_SHAPES, f"the size {condition}")
        self.conditions.append(condition)
