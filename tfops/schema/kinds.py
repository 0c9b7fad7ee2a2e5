"""The eight kinds of attr: what each takes, how a proto holds it, and how it is annotated."""

from __future__ import annotations

import numbers
import operator
import reprlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, SupportsIndex, TypeAlias, cast

import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, ShapeError
from tfops.schema import literals, text
from tfops.schema.protos import AttrValue, NameAttrList, TensorProto, TensorShapeProto

Shape: TypeAlias = tuple[int | None, ...] | None


def wrong_type(value: object, expected: str) -> ArgumentTypeError:
    return ArgumentTypeError(
        f"expected {expected}, got {reprlib.repr(value)} ({type(value).__name__})"
    )


# Each `check_` function takes what a user may pass, and returns it in one normal form.


def check_int(value: object) -> int:
    if type(value) is not int:
        if isinstance(value, bool | np.bool_):
            raise wrong_type(value, "an int")
        try:
            value = operator.index(cast(SupportsIndex, value))
        except TypeError:
            raise wrong_type(value, "an int") from None
    if not -(2**63) <= value < 2**63:
        raise ArgumentValueError(f"{value} does not fit an attr's 64 bits")
    return int(value)


def check_float(value: object) -> float:
    if type(value) is not float and (type(value) is bool or not isinstance(value, numbers.Real)):
        raise wrong_type(value, "a float")
    number = cast(float, value)
    if not -3e38 < number < 3e38:
        literals.to_array(number, tf.float32.as_datatype_enum)  # refuses what would become infinite
    return float(number)


def check_number(value: object) -> float:
    """An int if it is whole."""
    if isinstance(value, bool | np.bool_) or not isinstance(value, numbers.Real):
        raise wrong_type(value, "a number")
    if not abs(number := cast(float, value)) < 2**63:
        raise ArgumentValueError(f"{value} is not finite, or does not fit an attr's 64 bits")
    return int(number) if number == int(number) else float(number)


def check_bool(value: object) -> bool:
    if not isinstance(value, (bool, np.bool_)):
        raise wrong_type(value, "a bool")
    return bool(value)


def check_string(value: object) -> bytes:
    if not isinstance(value, str | bytes):
        raise wrong_type(value, "a string")
    return text.to_bytes(value)


def check_dtype(value: object) -> tf.DType:
    if isinstance(value, tf.DType):
        return value.base_dtype
    try:
        # `as_dtype` would read an int as an enum, and None as float64.
        if value is not None and not isinstance(value, numbers.Number):
            return tf.as_dtype(value).base_dtype
    except TypeError:
        pass
    raise wrong_type(value, "a dtype")


def check_shape(value: object) -> Shape:
    if isinstance(value, TensorShapeProto):
        value = tf.TensorShape(value)
    if value is None or (isinstance(value, tf.TensorShape) and value.rank is None):
        return None
    if isinstance(value, tf.TensorShape):
        return tuple(value.as_list())
    sizes = [-1 if size is None else check_int(size) for size in check_list(value, "a shape")]
    if any(size < -1 for size in sizes):
        raise ShapeError(f"sizes are 0 or more, or None or -1 where unknown; got {sizes}")
    return tuple(None if size == -1 else size for size in sizes)


def check_tensor(value: object) -> object:
    """Returns a TensorProto. A Python literal stays one, since a Const gives it its `dtype`."""
    if isinstance(value, tf.Tensor) and not tf.is_symbolic_tensor(value):
        value = np.asarray(value.numpy(), value.dtype.as_numpy_dtype)
    if isinstance(value, np.ndarray | np.generic):
        return literals.tensor_attr(*literals.copied_array(value)).tensor
    if not isinstance(value, TensorProto):
        literal_kind(value)
    return value


def check_function(value: object) -> NameAttrList | Callable[..., object]:
    """A callable stays one, since the op's lowering may trace it."""
    if isinstance(value, str | bytes):
        return NameAttrList(name=value)
    if not (callable(value) or isinstance(value, NameAttrList)):
        raise wrong_type(value, "a ConcreteFunction")
    return value


def check_list(value: object, expected: str) -> Sequence[object]:
    if type(value) in literals.SEQUENCES:
        return cast("Sequence[object]", value)
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value)
    if isinstance(value, tf.TensorShape) and value.rank is not None:
        return list(value.as_list())
    if isinstance(value, str | bytes) or not isinstance(value, Sequence):
        raise wrong_type(value, expected)
    return value


def literal_kind(value: object) -> str:
    """For the value of a tensor attr, which must be a Python literal."""
    kind = literals.kind_of(*literals.leaves([value]))
    if kind is None:
        raise wrong_type(value, "a numpy array, a TensorProto or a Python literal")
    return kind


def _tensor_proto(value: object) -> TensorProto:
    if isinstance(value, TensorProto):
        return value
    dtype = literals.natural_dtype(literal_kind(value))
    return literals.tensor_attr(literals.to_array(value, dtype.as_datatype_enum), dtype).tensor


def _shortest_float(value: float) -> float:
    """A float attr is a float32, in which 0.0001 is 9.999999747378752e-05. This gives 0.0001."""
    return float(str(np.float32(value)))


def _unchanged(value: object) -> object:
    return value


@dataclass(frozen=True, eq=False)
class Kind:
    """A `list(...)` attr holds any number of values of its kind."""

    name: str  # in an OpDef
    field: str  # of an AttrValue, and of its `list`
    noun: str  # in docstrings
    parameter_type: str  # in generated code; a union is written `A | B`
    accessor_type: str
    check: Callable[[object], object]
    to_proto: Callable[[Any], object] = _unchanged  # takes what `check` returns
    from_proto: Callable[[Any], object] = _unchanged  # returns what an accessor gives
    cacheable: bool = True  # whether checked values are hashable, and equal only if identical
    # Of a record's `create` and of its field, where these differ from the function's and Inst's.
    create_type: str = ""
    field_type: str = ""

    def items(self, proto: AttrValue, is_list: bool) -> list[Any]:
        """The values in a proto, as it holds them. That of a single attr is a list of one."""
        return list(getattr(proto.list, self.field)) if is_list else [getattr(proto, self.field)]


# fmt: off
STRING = Kind("string", "s", "string", "str | bytes", "str", check_string, from_proto=text.to_text)
INT = Kind("int", "i", "int", "int", "int", check_int)
FLOAT = Kind("float", "f", "float", "float", "float", check_float, from_proto=_shortest_float,
             cacheable=False)  # 0.0 equals -0.0
BOOL = Kind("bool", "b", "bool", "bool", "bool", check_bool)
TYPE = Kind("type", "type", "dtype", "DTypeLike", "DType", check_dtype,
            to_proto=lambda dtype: dtype.as_datatype_enum, from_proto=tf.as_dtype)
SHAPE = Kind("shape", "shape", "shape", "ShapeLike", "Shape", check_shape,
             to_proto=lambda shape: tf.TensorShape(shape).as_proto(), from_proto=check_shape)
TENSOR = Kind("tensor", "tensor", "tensor", "TensorLike", "Array", check_tensor,
              to_proto=_tensor_proto, from_proto=literals.array_of, cacheable=False,
              field_type="ConstantIr")
FUNC = Kind("func", "func", "function", "FunctionLike", "FunctionRef", check_function,
            cacheable=False, create_type="FunctionRef | str", field_type="FunctionRefIr")
# Only for the ops that tfops adds, in a list for the height and the width; a bare one is both.
# TensorFlow's floats are float32, so a list with a fraction is stored as text.
NUMBER = Kind("number", "i", "number", "float", "float", check_number)
# fmt: on

KINDS = {kind.name: kind for kind in (STRING, INT, FLOAT, BOOL, TYPE, SHAPE, TENSOR, FUNC)}


def parse(attr_type: str) -> tuple[Kind | None, bool]:
    """Reads `int` or `list(int)`. Returns the kind, if there is one, and whether it is a list."""
    if attr_type in ("list(number)", "list(factor)"):
        return NUMBER, True
    is_list = attr_type.startswith("list(") and attr_type.endswith(")")
    return KINDS.get(attr_type[5:-1] if is_list else attr_type), is_list
