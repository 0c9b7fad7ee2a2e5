"""What may be passed for a tensor, and how each such thing becomes one.

`classify` gives an operand's type, which is all that a plan needs to know of it: a dtype's
enum for whatever has a dtype, a kind for a Python literal, or a `Handle`.
`realise` then turns whatever is not yet a tensor into an array or a tensor.
"""

from __future__ import annotations

import enum
import reprlib
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf
from typing_extensions import TypeVar

from tfops.errors import ArgumentTypeError, DTypeError, ShapeError
from tfops.runtime.insts.inst import Input, Inst, OperandInst, outputs_of, signature_of
from tfops.runtime.tf import variables
from tfops.runtime.tf.tensors import EagerTensor, SymbolicTensor
from tfops.schema import literals
from tfops.schema.signature import Arg
from tfops.types import Array, Output, PlainTensor

T = TypeVar("T", default=Any)

_Value: TypeAlias = Array | np.generic | complex | str | bytes
Operand: TypeAlias = (
    Output[T] | OperandInst[T] | Input[T] | PlainTensor | _Value | Sequence["Operand[T]"]
)

TENSORS = {EagerTensor, SymbolicTensor}
_RESOURCE = tf.resource.as_datatype_enum


class Handle(NamedTuple):
    """The type of a variable's handle. Literals beside it may take the variable's dtype."""

    variable_dtype: int


OperandType: TypeAlias = int | str | Handle


class Deferred(NamedTuple):
    """An operand that adds nodes, such as a variable's read, and so waits for the graph."""

    realise: Callable[[tf.DType], tf.Tensor | Array]
    graphs: list[tf.Graph]  # of the symbolic tensors in it


def optional(value: T | None) -> list[T]:
    """An optional input is, to its definition, a list of one tensor or none."""
    return [] if value is None else [value]


def classify(value: Any, arg: Arg | None = None) -> tuple[Any, OperandType]:
    """Returns the operand as a tensor, an array, a literal or a `Deferred`, and its type."""
    if isinstance(value, OperandInst):
        value = outputs_of(value)[0]
    kind = type(value)
    if kind in TENSORS:
        number = value.dtype.as_datatype_enum
        if number == _RESOURCE and (dtype := variables.dtype_behind(value)):
            return value, Handle(dtype.as_datatype_enum)
        return value, number
    if kind is int:
        return value, "int" if literals.INT32_MIN <= value <= literals.INT32_MAX else "long"
    if kind in literals.KINDS:
        return value, literals.KINDS[kind]
    if kind in literals.SEQUENCES:
        literal = literals.kind_of(*literals.leaves(value))
        return (value, literal) if literal else _stack(value)
    if isinstance(value, (np.ndarray, np.generic)):
        array, dtype = literals.copied_array(value)
        return array, dtype.as_datatype_enum
    return _classify_rare(value, arg)


def _classify_rare(value: object, arg: Arg | None) -> tuple[Any, OperandType]:
    if isinstance(value, tf.Variable):
        return _variable(value, arg)
    if isinstance(value, tf.TensorShape):
        if not value.is_fully_defined():
            raise ShapeError(f"the shape {value} has unknown sizes; use ops.shape of the tensor")
        return classify(value.as_list())
    if isinstance(value, tf.compat.v1.Dimension):  # a shape's size, after `disable_v2_behavior`
        if value.value is None:
            raise ShapeError("the size is not known; use ops.shape of the tensor")
        return classify(value.value)
    if isinstance(value, enum.Enum):
        return classify(value.value)
    if isinstance(value, list | tuple):  # named tuples, and the lists that tf.Module wraps
        return classify(list(value))
    if isinstance(value, Inst):
        outputs = ", ".join(f".{output.python_name}()" for output in signature_of(value).outputs)
        choice = f"pick from {outputs}" if outputs else "it has none"
        raise ArgumentTypeError(f"a {type(value).__name__} is not one tensor: {choice}")
    if isinstance(value, Input):
        return classify(value.tensor)
    if isinstance(variable := getattr(value, "value", None), tf.Variable):  # Keras's variables
        return _variable(variable, arg)
    if isinstance(value, tf.IndexedSlices) or hasattr(value, "__tf_tensor__"):
        return classify(_convert(value))
    raise ArgumentTypeError(
        "expected a tensor, an Inst with one output, a variable, a numpy value or a Python "
        f"literal, got {reprlib.repr(value)} ({type(value).__name__})"
    )


def _convert(value: object) -> tf.Tensor:
    try:
        tensor = tf.convert_to_tensor(value)
    except (TypeError, ValueError) as error:
        raise ArgumentTypeError(f"{type(value).__name__} is not a tensor: {error}") from None
    # NumPy-style promotion wraps tensors, and conversion leaves them wrapped.
    return tensor if isinstance(tensor, EagerTensor | SymbolicTensor) else tensor.to_tensor()


def _variable(variable: tf.Variable, arg: Arg | None) -> tuple[Any, OperandType]:
    reference = variables.reference(variable)
    if reference is not None and arg is not None and arg.is_ref:
        return classify(reference)
    graphs = variables.graphs_of(variable)
    number = variable.dtype.base_dtype.as_datatype_enum
    if reference is not None or arg is None or arg.dtype is not tf.resource:
        return Deferred(lambda _: tf.convert_to_tensor(variable), graphs), number

    def handle(_: tf.DType) -> tf.Tensor:
        variables.note_access(variable)
        return variable.handle

    return Deferred(handle, graphs), Handle(number)


def _stack(values: Sequence[Any]) -> tuple[Deferred, OperandType]:
    """A list with tensors or numpy values in it, such as `[batch, -1]`."""
    items, types = zip(*map(classify, values), strict=True)
    kinds = [operand_type for operand_type in types if isinstance(operand_type, str)]
    operand_type = next((t for t in types if not isinstance(t, str)), None) or literals.join(kinds)

    def stack(dtype: tf.DType) -> tf.Tensor | Array:
        for other in types:
            if not matches(other, dtype):
                raise DTypeError(
                    f"the list mixes {type_name(operand_type)} with {type_name(other)}"
                )
        parts = [realise(item, dtype) for item in items]
        try:
            if all(isinstance(part, np.ndarray) for part in parts):
                return np.stack(parts)
            return tf.stack(parts)
        except (ValueError, tf.errors.InvalidArgumentError):
            shapes = ", ".join(str(tuple(part.shape)) for part in parts)
            raise ShapeError(f"the list's items differ in shape: {shapes}") from None

    return Deferred(stack, [graph for item in items for graph in graphs_of(item)]), operand_type


def realise(item: object, dtype: tf.DType) -> tf.Tensor | Array:
    """Takes what `classify` returned, and a dtype that `matches` its type."""
    if type(item) is Deferred:
        return item.realise(dtype)
    if type(item) is np.ndarray or type(item) in TENSORS:
        return item
    return literals.to_array(item, dtype.as_datatype_enum)


def resolve(value: object, dtype: tf.DType | None) -> tuple[tf.Tensor | Array, tf.DType]:
    """Classifies and realises an operand that stands alone. `dtype` is what it must have."""
    item, operand_type = classify(value)
    if dtype is None:
        dtype = dtype_of(operand_type)
    elif not matches(operand_type, dtype):
        raise DTypeError(f"must be {dtype.name}, got {type_name(operand_type)}")
    return realise(item, dtype), dtype


def graphs_of(item: object) -> list[tf.Graph]:
    if isinstance(item, Deferred):
        return item.graphs
    return [item.graph] if isinstance(item, SymbolicTensor) else []


def dtype_of(operand_type: OperandType) -> tf.DType:
    """For a literal, the dtype that it takes when nothing else decides."""
    if isinstance(operand_type, str):
        return literals.natural_dtype(operand_type)
    return tf.resource if isinstance(operand_type, Handle) else tf.as_dtype(operand_type).base_dtype


def matches(operand_type: OperandType, dtype: tf.DType) -> bool:
    return (
        literals.fits(operand_type, dtype)
        if isinstance(operand_type, str)
        else dtype_of(operand_type) is dtype
    )


def type_name(operand_type: OperandType) -> str:
    if not isinstance(operand_type, str):
        return str(dtype_of(operand_type).name)
    return {"long": "a Python int", "empty": "an empty list"}.get(
        operand_type, f"a Python {operand_type}"
    )
