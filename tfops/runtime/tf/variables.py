"""Variables and their handles."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from tfops.runtime.tf.lookup import member, private
from tfops.runtime.tf.tensors import EagerTensor
from tfops.schema.kinds import Shape

_HANDLES = "using a resource handle"
_handle_data = private("ops.resource_variable_ops:get_eager_safe_handle_data", _HANDLES)
_new_handle_data = private("ops.handle_data_util:create_handle_data", _HANDLES)
_set_handle_data = private("ops.handle_data_util:set_handle_data", _HANDLES)

# Tells tapes, and the function being traced, that a variable is used.
note_access: Callable[[tf.Variable], None] = private(
    "ops.resource_variable_ops:variable_accessed", _HANDLES
)
# As a `shared_name`, it gives a resource that lives as long as its handle.
anonymous_name: Callable[[], str] = private("eager.context:anonymous_name", _HANDLES)


def dtype_behind(handle: tf.Tensor) -> tf.DType | None:
    """The dtype of a handle's variable, where TensorFlow knows it."""
    return tf.as_dtype(enum) if (enum := enum_behind(handle)) else None


def enum_behind(handle: tf.Tensor) -> int:
    """The same as a number, which is 0 where it is not known."""
    data = getattr(handle, "_handle_data", None) if type(handle) is EagerTensor else None
    if data is None and handle.dtype is not tf.resource:
        return 0
    found = data.shape_and_type if data is not None else _types_behind(handle)
    return found[0].dtype if len(found) == 1 else 0


def confirm(handle: tf.Tensor, dtype: tf.DType) -> bool:
    """Tries a dtype on an eager handle that states none, and notes it there if it is right."""
    try:
        with tf.init_scope():
            tf.raw_ops.ReadVariableOp(resource=handle, dtype=dtype)
    except tf.errors.OpError as error:  # any other kind is for a variable with no value yet
        return not isinstance(error, tf.errors.InvalidArgumentError)
    set_type_behind(handle, dtype, None)
    return True


def shape_behind(handle: tf.Tensor) -> Shape:
    """Eagerly, the present one: the handle may state none, and an assignment may change it."""
    if tf.executing_eagerly() and hasattr(handle, "numpy"):
        with contextlib.suppress(tf.errors.OpError):  # it has no value yet
            return tuple(tf.raw_ops.VariableShape(input=handle, out_type=tf.int64).numpy().tolist())
    found = _types_behind(handle)
    shape = tf.TensorShape(found[0].shape if len(found) == 1 else None)
    return None if shape.rank is None else tuple(shape.as_list())


def _types_behind(handle: tf.Tensor) -> Sequence[Any]:
    data = _handle_data(handle)
    return data.shape_and_type if data is not None and data.is_set else ()


def set_type_behind(handle: tf.Tensor, dtype: tf.DType, shape: Shape) -> None:
    _set_handle_data(handle, _handle_data_for(dtype, shape))


@functools.lru_cache(256)
def _handle_data_for(dtype: tf.DType, shape: Shape) -> object:
    return _new_handle_data(tf.TensorShape(shape), dtype)


def reference(variable: tf.Variable) -> tf.Tensor | None:
    """The mutable tensor of a TensorFlow 1 reference variable; None for any other variable."""
    if tf.__internal__.ops.is_resource_variable(variable):
        return None
    return member(variable, "_ref", "using a reference variable")()


def graphs_of(variable: tf.Variable) -> list[tf.Graph]:
    """The graph that a variable lives in, or none if it was made eagerly."""
    return [variable.graph] if getattr(variable, "_in_graph_mode", True) else []
