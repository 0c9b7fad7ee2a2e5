"""Tensors as data: those that flow between ops, and those that are constants."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterable
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import numpy.typing as npt
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, Error
from tfops.runtime.calls import sources
from tfops.runtime.insts.operators import Operators
from tfops.runtime.tf import execution
from tfops.schema import kinds, limits, literals, text
from tfops.schema.protos import TensorProto
from tfops.shapes.conditions import Condition
from tfops.shapes.expr import Size, product
from tfops.shapes.inside import Floats, Inside
from tfops.shapes.tensor import StaticShape, SymShape, SymTensor
from tfops.types import Array, DType, DTypeLike

# The dtypes whose elements are no numbers, and where a TensorProto keeps them.
MESSAGE_FIELDS = {tf.variant: "variant_val", tf.resource: "resource_handle_val"}


class RuleScope(Protocol):
    def stand_in(self, tensor: TensorIr) -> tf.Tensor: ...
    def value_of(self, tensor: TensorIr | tf.Tensor) -> Array | None: ...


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


@dataclass(frozen=True, repr=False)
class ConstantIr:
    """The value of a tensor attr. Its bytes are shared by every copy, and hashed once."""

    dtype: DType[Any]
    shape: tuple[int, ...]
    # Numbers in row-major order, or one number that all elements equal; else an item per element.
    data: bytes | tuple[bytes, ...]

    def __post_init__(self) -> None:
        count, data = math.prod(self.shape), self.data
        has_items = self.dtype == tf.string or self.dtype in MESSAGE_FIELDS
        width = 1 if has_items else np.dtype(self.dtype.as_numpy_dtype).itemsize
        fitting = (count * width, min(count, 1) * width)
        if (
            has_items != isinstance(data, tuple)
            or len(data) not in fitting
            or min(self.shape, default=0) < 0
        ):
            raise ArgumentValueError(f"the data does not fit {self.dtype.name}{list(self.shape)}")
        first = data[:width]
        if data[-width:] == first == data[width : 2 * width] and data == first * count:
            object.__setattr__(self, "data", first)

    @classmethod
    def of(cls, value: object, dtype: DTypeLike[Any] | None = None) -> ConstantIr:
        """Makes one from a NumPy value, an eager tensor, a Python literal or a TensorProto."""
        if isinstance(value, ConstantIr):
            return value
        if isinstance(value, TensorProto):
            return cls._of_proto(value)
        array, found = sources.to_array(value, dtype)
        if found == tf.string:
            return cls(found, array.shape, tuple(map(text.to_bytes, array.flat)))
        return cls(found, array.shape, array.tobytes())

    @classmethod
    def _of_proto(cls, proto: TensorProto) -> ConstantIr:
        dtype, shape = tf.as_dtype(proto.dtype), tuple(dim.size for dim in proto.tensor_shape.dim)
        if dtype in MESSAGE_FIELDS:
            messages = getattr(proto, MESSAGE_FIELDS[dtype])
            return cls(
                dtype, shape, tuple(m.SerializeToString(deterministic=True) for m in messages)
            )
        if proto.tensor_content and dtype == tf.string:  # their lengths, and then their bytes
            with execution.eager_mode():
                try:
                    return cls.of(tf.io.parse_tensor(proto.SerializeToString(), dtype))
                except tf.errors.OpError:
                    raise ArgumentValueError(f"the data does not fit string{list(shape)}") from None
        if content := proto.tensor_content:
            return cls(dtype, shape, content)
        # A proto may list just the first elements, the last of which repeats: perhaps 10**9 times.
        listed = sum(len(value) for key, value in proto.ListFields() if key.name.endswith("_val"))
        if listed <= 1 + dtype.is_complex and 0 not in shape:
            proto = TensorProto.FromString(proto.SerializeToString())
            proto.ClearField("tensor_shape")
        most = max(limits.SPELT_OUT_BYTES, limits.SPELT_OUT_FACTOR * proto.ByteSize())
        if literals.full_size(proto) > most:
            raise ArgumentValueError(
                f"{listed} listed values stand for all of {dtype.name}{list(shape)}, "
                f"which is more than {most:,} bytes"
            )
        array = tf.make_ndarray(proto)
        return cls(dtype, shape, tuple(array.flat) if dtype == tf.string else array.tobytes())

    def numpy(self) -> Array:
        """Returns the value as a read-only array, without copying its numbers."""
        data = self.data
        kind = self.dtype.as_numpy_dtype if isinstance(data, bytes) else object
        flat = np.frombuffer(data, kind) if isinstance(data, bytes) else np.array(data, kind)
        return np.broadcast_to(flat.reshape(() if flat.size == 1 else self.shape), self.shape)

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def write(self, proto: TensorProto, with_data: bool = True) -> None:
        """Fills a TensorProto with the dtype, the shape and, if `with_data`, the elements."""
        proto.dtype = self.dtype.as_datatype_enum
        proto.tensor_shape.CopyFrom(tf.TensorShape(self.shape).as_proto())
        if not with_data:
            return
        if self.dtype in MESSAGE_FIELDS:
            for message in self.data:
                getattr(proto, MESSAGE_FIELDS[self.dtype]).add().ParseFromString(message)
        elif isinstance(self.data, tuple):
            proto.string_val.extend(self.data)
        elif (array := self.numpy()).nbytes == len(self.data):
            limits.require_constant_size(array.nbytes)
            proto.tensor_content = self.data
        elif single := _as_one_element(array.flat[:1], self.dtype):
            single.tensor_shape.CopyFrom(proto.tensor_shape)
            proto.CopyFrom(single)
        else:
            limits.require_constant_size(array.nbytes)
            proto.tensor_content = array.tobytes()

    def __repr__(self) -> str:
        head = f"{self.dtype.name}[{', '.join(map(str, self.shape))}]"
        is_short = math.prod(self.shape) <= 8 and self.dtype not in MESSAGE_FIELDS
        return f"<{head} {self.numpy().tolist()}>" if is_short else f"<{head}>"


def _as_one_element(element: Array, dtype: tf.DType) -> TensorProto | None:
    """A proto that lists the element, unless that would change its bits, as for some NaNs."""
    proto = tf.make_tensor_proto(element, dtype)
    is_exact = not proto.tensor_content and tf.make_ndarray(proto).tobytes() == element.tobytes()
    return proto if is_exact else None


def constant_of(tensor: tf.Tensor) -> ConstantIr:
    """With one copy of an eager tensor's data."""
    if tensor.dtype in (tf.string, tf.variant):
        return ConstantIr.of(TensorProto.FromString(tf.io.serialize_tensor(tensor).numpy()))
    return ConstantIr(tensor.dtype, tuple(tensor.shape), np.asarray(tensor).tobytes())
