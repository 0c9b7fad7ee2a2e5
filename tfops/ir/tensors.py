"""The tensors that flow between the nodes of a graph, as data."""

from __future__ import annotations

import numbers
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, Error
from tfops.runtime.insts.operators import Operators
from tfops.schema import kinds
from tfops.shapes.conditions import Condition
from tfops.shapes.expr import Size, product
from tfops.shapes.inside import Floats, Inside
from tfops.shapes.tensor import StaticShape, SymShape, SymTensor
from tfops.types import Array, DType, DTypeLike


class RuleScope(Protocol):
    def stand_in(self, tensor: TensorIr) -> tf.Tensor: ...
    def value_of(self, tensor: TensorIr | tf.Tensor) -> Array | None: ...

    def symbolic(self, tensor: tf.Tensor) -> SymTensor: ...


rule_scope: ContextVar[RuleScope] = ContextVar("rule_scope")


def scope_of_rule() -> RuleScope:
    if (scope := rule_scope.get(None)) is None:
        raise ArgumentTypeError(
            "a TensorIr is an operand only in a Rule's `when` or replacement, "
            "or in the `build` of Editor.replace"
        )
    return scope


@dataclass(frozen=True, init=False, repr=False, slots=True)
class TensorIr(Operators[Any]):
    """A tensor of a graph, with its dtype and its symbolic shape.

    Two are equal if their `id`, `shape` and `dtype` are. The other fields come from inference.

    In a rule's replacement, it is an operand like any tensor.
    """

    id: int
    shape: SymShape | None
    dtype: DType[Any]
    values: tuple[Size | None, ...] | None = field(compare=False)
    variable_shape: StaticShape = field(compare=False)
    provisos: frozenset[Condition] = field(compare=False)
    inside: Inside = field(compare=False)

    def __init__(
        self,
        id: int,
        shape: Iterable[Size | str | None] | None,
        dtype: DTypeLike[Any],
        values: tuple[Size | None, ...] | None = None,
        variable_shape: StaticShape = None,
        provisos: frozenset[Condition] = frozenset(),
        inside: Inside = None,
    ) -> None:
        """In `shape`, a string is a symbol and None a size of this tensor's own."""
        try:
            id, dtype = kinds.check_int(id), kinds.check_dtype(dtype)
            if isinstance(shape, Iterable) and not isinstance(shape, str):
                shape = [f"?t{id}[{i}]" if size is None else size for i, size in enumerate(shape)]
            sizes = None if shape is None else SymTensor.from_shape(shape).shape
            flat = inside.values if isinstance(inside, Floats) else values
            if flat is not None and (sizes is None or product(sizes) != len(flat)):
                raise ArgumentValueError(f"{len(flat)} values do not fit the shape {sizes}")
        except Error as error:
            raise error.within("TensorIr") from None
        members = id, sizes, dtype, values, variable_shape, provisos, inside
        for name, value in zip(self.__slots__, members, strict=True):
            object.__setattr__(self, name, value)

    @classmethod
    def of(cls, id: int, known: SymTensor, dtype: DTypeLike[Any]) -> TensorIr:
        """Makes one from the SymTensor that inference gave."""
        besides = known.values, known.variable_shape, known.provisos, known.inside
        return cls(id, known.shape, dtype, *besides)

    @property
    def symbolic(self) -> SymTensor:
        """Its shape and all else that is known of it, as a SymTensor."""
        reason = "" if self.shape is not None else "an input's rank is not known"
        besides = self.variable_shape, self.provisos, self.inside
        return SymTensor(self.shape, self.values, reason, *besides)

    def __eq__(self, other: object) -> bool:
        if isinstance(other, TensorIr):
            return (self.id, self.shape, self.dtype) == (other.id, other.shape, other.dtype)
        is_data = isinstance(other, numbers.Number | np.ndarray | np.generic | tf.Tensor)
        if is_data and rule_scope.get(None) is not None:
            raise ArgumentTypeError(
                f"to compare the values of {self!r}, use ops.equal or ops.not_equal"
            )
        return NotImplemented

    def __hash__(self) -> int:
        return hash(self.id)

    def get_shape(self) -> tf.TensorShape:
        """Returns the static shape, as that method of a `tf.Tensor` does."""
        return tf.TensorShape(self.symbolic.static_shape)

    def __tf_tensor__(self, dtype: object = None, name: object = None) -> tf.Tensor:
        return scope_of_rule().stand_in(self)

    __iter__ = None  # which indexing would otherwise give it

    def __repr__(self) -> str:
        return f"%{self.id}:{self.dtype.name}{self.symbolic}"
