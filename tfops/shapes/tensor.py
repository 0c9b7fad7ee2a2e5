"""What is known of one tensor."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from tfops.shapes import expr, size_text
from tfops.shapes.conditions import Condition
from tfops.shapes.errors import ErrorKind, InferShapesError
from tfops.shapes.expr import Size, SymExpr
from tfops.shapes.inside import Inside

SymShape: TypeAlias = tuple[Size, ...]
StaticShape: TypeAlias = tuple[int | None, ...] | None

MAX_VALUES = 128  # the elements of a larger tensor are not followed
# With this reason, TensorFlow's static shape for the tensor is not used, since it can be wrong.
OPEN_RANK = "its rank is set at run time"
FOLLOWED_DTYPES = ("int32", "int64", "bool")


@dataclass(frozen=True, slots=True)
class SymTensor:
    """An unknown rank with its `reason`, a `shape`, or a shape with symbolic `values`."""

    shape: SymShape | None
    # Of a small integer or bool tensor, flat; None for an element that is not known.
    values: tuple[Size | None, ...] | None = None
    reason: str = field(default="", compare=False)
    variable_shape: StaticShape = None  # behind a handle: of its variable, or its table's values
    # Where one of these fails, TensorFlow follows a special rule, and the sizes are not known.
    provisos: frozenset[Condition] = frozenset()
    inside: Inside = None  # only the rules that are registered with `inside` see this

    @classmethod
    def unknown(cls, reason: str) -> SymTensor:
        """Makes one of unknown rank, with the reason why it is unknown."""
        return cls(None, reason=reason)

    @classmethod
    def from_shape(cls, shape: Iterable[Size | str]) -> SymTensor:
        """Makes one of this shape. A string is a symbol, or arithmetic on symbols."""
        if isinstance(shape, str) or not isinstance(shape, Iterable):
            raise InferShapesError(ErrorKind.INVALID_VALUE, f"{shape!r} is no list of sizes")
        sizes = tuple(map(_to_size, shape))
        if any(expr.most(size) < 0 for size in sizes):
            raise InferShapesError(ErrorKind.INVALID_VALUE, f"{list(sizes)} has a negative size")
        return cls(sizes)

    @classmethod
    def from_values(cls, values: object) -> SymTensor:
        """Makes one that holds a size, a name or None, or nested lists of those."""
        array = np.asarray(values, object)
        if array.size > MAX_VALUES:
            return cls(array.shape)
        return cls(array.shape, tuple(v if v is None else _to_size(v) for v in array.flat))

    @property
    def rank(self) -> int | None:
        """The number of its axes, or None if that is not known."""
        return None if self.shape is None else len(self.shape)

    @property
    def static_shape(self) -> StaticShape:
        """Its shape as TensorFlow writes it, with None for each size that is no number."""
        if self.shape is None:
            return None
        return tuple(size if isinstance(size, int) else None for size in self.shape)

    def evaluate(self, values: Mapping[str, int]) -> StaticShape:
        """Returns the shape when the symbols have these values, with None for an open size."""
        if self.shape is None:
            return None
        if any(proviso.holds(values) is False for proviso in self.provisos):
            return (None,) * len(self.shape)
        sizes = (expr.evaluate(size, values) for size in self.shape)
        return tuple(None if size is None or size < 0 else size for size in sizes)

    def array(self) -> np.ndarray[Any, np.dtype[Any]] | None:
        """Returns the values as an array of objects, or None if there are too many to follow."""
        shape: Any = self.static_shape
        if shape is None or None in shape or max(math.prod(shape), *shape, 0) > MAX_VALUES:
            return None
        if self.values is None:
            return np.full(shape, None)
        return np.array(self.values, object).reshape(shape)

    def __str__(self) -> str:
        if self.shape is None:
            return "[...]"
        return f"[{', '.join(map(str, self.shape))}]"


def join_provisos(sets: Iterable[frozenset[Condition]]) -> frozenset[Condition]:
    """Their union. Along a chain of nodes it is one object, which costs nothing to pass on."""
    joined: frozenset[Condition] = frozenset()
    for provisos in sets:
        if provisos and provisos is not joined:
            joined = joined | provisos if joined else provisos
    return joined


def with_provisos(tensor: SymTensor, provisos: frozenset[Condition]) -> SymTensor:
    return replace(tensor, provisos=join_provisos([tensor.provisos, provisos]))


def _to_size(value: Size | str) -> Size:
    if isinstance(value, SymExpr):
        return value
    if isinstance(value, str):
        return size_text.parse(value)
    try:
        return int(operator.index(value))
    except TypeError:
        message = f"a size is an int, a name or a SymExpr; got {value!r}"
        raise InferShapesError(ErrorKind.INVALID_VALUE, message) from None
