"""Turns what users feed into arrays of their tensors' dtypes."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from tfops.errors import Error, FeedError
from tfops.graphs import elements
from tfops.runtime.calls import operands
from tfops.runtime.insts.inst import Inst
from tfops.runtime.tf.tensors import EagerTensor
from tfops.schema import literals
from tfops.schema.dtypes import dtype_and_shape
from tfops.types import Array


def resolve(key: object, value: object, graph: tf.Graph) -> tuple[tf.Tensor, Array]:
    """Feeds may change precision, as data read from files must, but not kind or value range."""
    tensor = elements.find(key, graph, "feed")
    if isinstance(tensor, tf.Operation):
        raise FeedError(f"feed {tensor.name!r} is a node with {len(tensor.outputs)} outputs")
    dtype = tensor.dtype.base_dtype
    try:
        is_ready = type(value) is np.ndarray and value.dtype == dtype.as_numpy_dtype
        return tensor, value if is_ready else converted(value, dtype)  # type: ignore[return-value]
    except Error as error:
        raise FeedError(f"feed {tensor.name!r}: {error}") from None


def check_shape(tensor: tf.Tensor, value: Array) -> None:
    if not tensor.shape.is_compatible_with(value.shape):
        raise FeedError(
            f"feed {tensor.name!r}: must be {dtype_and_shape(tensor)}, "
            f"got shape {list(value.shape)}"
        )


def converted(value: object, dtype: tf.DType) -> Array:
    if any(elements.graphs_in(value)):
        raise FeedError("a feed is a value, not a tensor in a graph")
    if isinstance(value, Inst | tf.Variable | EagerTensor):
        value = tf.convert_to_tensor(operands.resolve(value, None)[0]).numpy()
    if not hasattr(value, "__array__") and _is_literal(value):
        return np.asarray(operands.resolve(value, dtype)[0])
    try:
        array = np.asarray(value)
    except ValueError:
        raise FeedError("the list's items differ in shape") from None
    source = operands.dtype_of(operands.classify(array[..., :0] if array.ndim else array)[1])
    if source in (dtype, tf.string, tf.bool) or dtype == tf.string:
        return np.asarray(operands.resolve(array, dtype)[0])
    kind = "complex" if source.is_complex else "float" if source.is_floating else "int"
    if array.size and not literals.fits(kind, dtype):
        raise FeedError(f"must be {dtype.name}, got {source.name}")
    if (finite := array[np.isfinite(array)]).size:  # the extremes stand for the whole array
        literals.to_array([finite.min().item(), finite.max().item()], dtype.as_datatype_enum)
    return array.astype(dtype.as_numpy_dtype)


def _is_literal(value: object) -> bool:
    return not isinstance(value, list | tuple) or bool(literals.kind_of(*literals.leaves(value)))
