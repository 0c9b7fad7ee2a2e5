"""Tensors that come from outside the graph: constants and placeholders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeVar, overload

import numpy as np
import tensorflow as tf

from tfops.errors import Error, GraphError
from tfops.runtime import registry
from tfops.runtime.calls import operands
from tfops.runtime.insts.inst import outputs_of
from tfops.runtime.tf import execution, nodes
from tfops.runtime.tf.tensors import EagerTensor, SymbolicTensor
from tfops.schema import kinds, text
from tfops.schema.protos import AttrValue
from tfops.types import Array, DTypeLike, Output, ShapeLike

T = TypeVar("T")

# On a Placeholder: the name of each size, or "" where it has none.
DIM_NAMES_ATTR = "_tfops_dims"


@overload
def constant(value: object, dtype: None = None, *, name: str | None = None) -> Output[Any]: ...
@overload
def constant(value: object, dtype: DTypeLike[T], *, name: str | None = None) -> Output[T]: ...
def constant(value: object, dtype: object = None, *, name: str | None = None) -> Output[Any]:
    """Returns a Const in the default graph, or an eager tensor where no graph is active.

    Args:
        value: A Python literal, or a NumPy value, which keeps its own dtype.
        dtype: A literal's; by default int32, float32 and so on.
        name: The node's.

    Raises:
        DTypeError: The value is not of `dtype`.
    """
    try:
        array, found = to_array(value, dtype)
        if tf.executing_eagerly():
            return execution.eager_tensor(array, found)  # type: ignore[no-any-return]
    except Error as error:
        raise error.within("constant") from None
    return _output_of("Const", value=array, dtype=found, name=name)


def placeholder(
    dtype: DTypeLike[T],
    shape: Sequence[int | str | None] | ShapeLike = None,
    name: str | None = None,
) -> Output[T]:
    """Returns a new input of the default graph, to be fed when it runs.

    Args:
        dtype: The input's.
        shape: A string is a named size, and None an unnamed one. No shape is an unknown rank.
        name: The node's.

    >>> with tf.Graph().as_default():
    ...     print(tfops.placeholder(tfops.float32, ["batch", 3]).shape)
    (None, 3)
    """
    sizes: object = shape
    names = []
    if isinstance(shape, list | tuple):
        names = [size if isinstance(size, str) else "" for size in shape]
        sizes = [None if isinstance(size, str) else size for size in shape]
    tensor = _output_of("Placeholder", dtype=dtype, shape=sizes, name=name)
    if any(names):
        encoded = [text.to_bytes(name) for name in names]
        nodes.set_attr(tensor.op, DIM_NAMES_ATTR, AttrValue(list={"s": encoded}))
    return tensor


def to_tensor(value: object, dtype: tf.DType | None = None) -> tf.Tensor:
    """Any operand as a tensor, by the rules for operands."""
    item, dtype = operands.resolve(value, dtype)
    return constant(item, dtype) if isinstance(item, np.ndarray) else item


def _output_of(op_type: str, **arguments: object) -> Output[Any]:
    return outputs_of(registry.binding_of(op_type)(**arguments))[0]  # type: ignore[no-any-return]


def to_array(value: object, dtype: object) -> tuple[Array, tf.DType]:
    """An operand whose value is at hand, as a numpy array."""
    item, found = operands.resolve(value, None if dtype is None else kinds.check_dtype(dtype))
    if isinstance(item, SymbolicTensor):
        raise GraphError(f"{item.name!r} is already in a graph, where its value is not known")
    if isinstance(item, EagerTensor):
        item = np.array(item.numpy(), found.as_numpy_dtype)
    return item, found
