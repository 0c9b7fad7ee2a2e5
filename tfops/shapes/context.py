"""The helpers that our own rules are written with."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tfops.shapes import expr
from tfops.shapes.conditions import Condition, SymbolGen
from tfops.shapes.errors import CannotInferError, ErrorKind, InferShapesError
from tfops.shapes.expr import Size, SymExpr
from tfops.shapes.tensor import MAX_VALUES, StaticShape, SymShape, SymTensor


def invalid(message: str) -> InferShapesError:
    return InferShapesError(ErrorKind.INVALID_VALUE, message)


def wrong_rank(message: str) -> InferShapesError:
    return InferShapesError(ErrorKind.RANK, message)


class Op:
    """One application of a rule: `op["axis"]` is an attr, and `op.gen` the SymbolGen."""

    __slots__ = ("attrs", "gen", "provisos")

    def __init__(self, attrs: Mapping[str, Any], gen: SymbolGen) -> None:
        self.attrs = attrs
        self.gen = gen
        self.provisos: frozenset[Condition] = frozenset()

    def __getitem__(self, name: str) -> Any:
        try:
            return self.attrs[name]
        except KeyError:
            raise invalid(f"attr {name!r} has no value") from None

    def counts(self, name: str, length: int, least: int = 1) -> tuple[int, ...]:
        """A list attr, such as strides."""
        values = tuple(self[name])
        if len(values) != length or min(values, default=least) < least:
            message = f"attr {name!r}: must be {length} ints of at least {least}, got {values}"
            raise invalid(message)
        return values

    def provided(self, size: Size, least: int) -> None:
        """The result is right only where the size is at least this."""
        if not self.gen.is_size(size - least):
            self.provisos |= {Condition(size, "at_least", least)}

    def unless_overflowing(self, result: SymTensor, dtype_attr: str = "T") -> SymTensor:
        """The result's values are right only where they fit their dtype. Returns the result."""
        if (dtype := self.attrs.get(dtype_attr)) is None:  # the op is one of logic
            return result
        most = 2**63 - 1 if dtype.name == "int64" else 2**31 - 1
        for value in result.values or ():
            if isinstance(value, SymExpr):
                if self.gen.magnitudes.highest(value) > most:
                    self.provisos |= {Condition(most, "at_least", value)}
                if self.gen.magnitudes.highest(-value) > most:
                    self.provisos |= {Condition(value, "at_least", -most - 1)}
        return result

    # Shapes.

    def fresh(self, count: int) -> SymShape:
        return tuple(self.gen.fresh() for _ in range(count))

    def declared(self, shape: StaticShape) -> SymTensor:
        if shape is None:
            return SymTensor.unknown("its rank is not declared")
        return SymTensor(tuple(self.gen.fresh() if size is None else size for size in shape))

    def shape(self, x: SymTensor, rank: int | None = None, *, least: int = 0) -> SymShape:
        """The shape of an input that must have this rank, or at least `least`."""
        if x.shape is None:
            if rank is None:
                raise CannotInferError(x.reason)
            return self.fresh(rank)
        if len(x.shape) < least or rank not in (None, len(x.shape)):
            wanted = f"at least {least}" if rank is None else rank
            raise wrong_rank(f"{x} must have rank {wanted}")
        return x.shape

    def same(self, first: Sequence[Size], second: Sequence[Size]) -> SymShape:
        if len(first) != len(second):
            raise wrong_rank(f"{list(first)} and {list(second)} must have the same rank")
        return tuple(map(self.gen.equal, first, second))

    def broadcast(self, first: SymShape, second: SymShape) -> SymShape:
        rank = max(len(first), len(second))
        padded = ((1,) * (rank - len(shape)) + shape for shape in (first, second))
        return tuple(map(self.gen.broadcast, *padded))

    # Values.

    def values(self, x: SymTensor, count: int | None = None) -> tuple[Size | None, ...]:
        """The elements of an input, which must be `count` of them."""
        if x.values is not None:
            values = x.values
        elif (array := x.array()) is not None:
            values = (None,) * array.size
        elif count is not None:
            return (None,) * count
        else:
            raise CannotInferError(x.reason or f"the length of an input, {x}, is not a constant")
        if count not in (None, len(values)):
            raise invalid(f"an input must have {count} elements, got {len(values)}")
        return values

    def sizes(self, x: SymTensor, count: int | None = None) -> SymShape:
        """Elements that cannot be negative, with a fresh symbol for each unknown one."""
        sizes = tuple(self.gen.fresh() if v is None else v for v in self.values(x, count))
        if any(expr.most(size) < 0 for size in sizes):
            raise invalid(f"sizes cannot be negative, got {list(sizes)}")
        return sizes

    def size(self, x: SymTensor) -> Size:
        return self.sizes(x, 1)[0]

    def ints(self, x: SymTensor, count: int | None = None) -> tuple[int, ...]:
        values: Any = self.values(x, count)
        if not all(isinstance(value, int) for value in values):
            raise CannotInferError("an axis, or an input like one, is known only at run time")
        return tuple(values)

    def axis(self, axis: SymTensor | int, rank: int) -> int:
        index = axis if isinstance(axis, int) else self.ints(axis, 1)[0]
        if not -rank <= index < rank:
            raise invalid(f"there is no axis {index} in a rank of {rank}")
        return index % rank


def moved(shape: Sequence[Size], function: Callable[..., Any], *inputs: SymTensor) -> SymTensor:
    """A tensor of this shape, whose values are `function` of the inputs' as numpy arrays."""
    result = SymTensor(tuple(shape))
    if all(x.values is None for x in inputs) or result.array() is None:
        return result
    arrays = [x.array() for x in inputs]
    if any(array is None for array in arrays) or len(shape) > MAX_VALUES // 4:
        return result
    return SymTensor(result.shape, tuple(np.asarray(function(*arrays), object).flat))


def replaced(shape: Sequence[Size], axis: int, *sizes: Size) -> SymShape:
    """The shape with any number of sizes in place of one."""
    return (*shape[:axis], *sizes, *shape[axis:][1:])
