"""What an op's checks are written with, so that they are written once.

An op's check function takes a `Checks`, and operands that it reads only through that. The lowering
calls it with `TensorChecks` and tensors. The shape rule calls it with `SymbolicChecks` and
SymTensors, and so serves records, Keras layers and `infer`.
"""

from __future__ import annotations

import abc
import math
from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

from tfops.errors import ArgumentValueError, Error
from tfops.shapes.errors import ErrorKind
from tfops.shapes.expr import SymExpr
from tfops.shapes.tensor import SymTensor

Value: TypeAlias = tf.Tensor | SymTensor
# One that is not known is a SymExpr, or a scalar int32 tensor. Both have +, -, * and //.
Size: TypeAlias = int | SymExpr | tf.Tensor


def pair(attr: str, values: Sequence[int], least: int) -> tuple[int, int]:
    if len(values) != 2 or min(values) < least:
        raise ArgumentValueError(
            f"attr {attr!r}: must be 2 ints (height, width) of at least {least}, got {list(values)}"
        )
    return values[0], values[1]


def static(sizes: Sequence[Size]) -> list[int | None]:
    return [size if isinstance(size, int) else None for size in sizes]


class Checks(abc.ABC):
    """A requirement that is certain to fail raises at once. One that may fail is put off.

    `name` says in a few words what went wrong, where that only shows at run time.
    """

    def require_rank(self, argument: str, x: Value, ranks: Sequence[int], must: str) -> None:
        if self.rank(x) not in (*ranks, None):
            message = f"argument {argument!r}: must {must}, got {self.show(x)}"
            raise self.error(ErrorKind.RANK, message)

    def require_scalar(self, argument: str, x: Value) -> None:
        self.require_rank(argument, x, [0], "be a scalar")

    def require_image(self, argument: str, x: Value) -> None:
        self.require_rank(argument, x, [4], "have rank 4")

    def image_sizes(self, argument: str, x: Value) -> list[Size]:
        self.require_image(argument, x)
        return self.sizes(x, 4)

    def require_shape(
        self, argument: str, x: Value, expected: Sequence[Size], why: str
    ) -> list[Size]:
        """Returns the shape, each size from whichever side knows it better."""
        name = f"{argument}_has_the_first_shape_but_needs_the_second"
        if self.rank(x) not in (len(expected), None):
            kind = ErrorKind.RANK
        elif (merged := self.merge(x, expected, name)) is None:
            kind = ErrorKind.INCOMPATIBLE_SHAPES
        else:
            return merged
        shown = ",".join("?" if isinstance(size, tf.Tensor) else str(size) for size in expected)
        raise self.error(
            kind, f"argument {argument!r}: must be [{shown}], {why}; got {self.show(x)}"
        )

    def require_at_least(
        self, sizes: Sequence[Size], bounds: Sequence[Size], problem: str, name: str
    ) -> None:
        if not self.may_reach(sizes, bounds, name):
            raise self.error(ErrorKind.INCOMPATIBLE_SHAPES, f"{problem}; got {static(sizes)}")

    def require_divides(self, attr: str, divisor: int, count: Size, what: str) -> None:
        if not self.may_divide(count, divisor):
            raise ArgumentValueError(
                f"attr {attr!r}: must divide the {count} {what}, got {divisor}"
            )

    def scaled(self, size: Size, factor: float) -> Size:
        """Rounded down, from the product in double precision."""
        if isinstance(size, int):
            return math.floor(size * factor)
        above, below = factor.as_integer_ratio()
        if below == 1:
            return size * above
        return size * above // below if max(above, below) <= 2**6 else self.rounded(size, factor)

    @abc.abstractmethod
    def rounded(self, size: Size, factor: float) -> Size:
        """As `scaled`, where the size is not known and integers will not do."""

    @abc.abstractmethod
    def error(self, kind: ErrorKind, message: str) -> Error: ...

    @abc.abstractmethod
    def show(self, x: Value) -> str:
        """For a message."""

    @abc.abstractmethod
    def rank(self, x: Value) -> int | None: ...

    @abc.abstractmethod
    def sizes(self, x: Value, rank: int) -> list[Size]: ...

    @abc.abstractmethod
    def elements(self, x: Value, count: int) -> list[Size]:
        """Of a vector of integers, or the one of a scalar."""

    @abc.abstractmethod
    def constant(self, x: Value) -> int | None:
        """The value of a scalar integer, if it is known."""

    # Each of these returns None or False if it cannot hold, and otherwise requires that it does.

    @abc.abstractmethod
    def merge(self, x: Value, expected: Sequence[Size], name: str) -> list[Size] | None: ...

    @abc.abstractmethod
    def may_match(self, x: Value, y: Value, name: str) -> bool:
        """Their shapes are equal."""

    @abc.abstractmethod
    def may_reach(self, sizes: Sequence[Size], bounds: Sequence[Size], name: str) -> bool:
        """Each size is at least its bound."""

    @abc.abstractmethod
    def may_divide(self, count: Size, divisor: int) -> bool: ...
