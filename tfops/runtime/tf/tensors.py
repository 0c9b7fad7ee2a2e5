"""The classes of tensors and graphs. TensorFlow exports these for libraries that build on it."""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfops.runtime.tf.lookup import private
from tfops.types import Array

EagerTensor = tf.__internal__.EagerTensor
SymbolicTensor = tf.__internal__.SymbolicTensor
FuncGraph = tf.__internal__.FuncGraph

# Of an eager tensor, without a Python call or a copy.
eager_shape: Callable[[tf.Tensor], tuple[int, ...]] = private(
    "framework.ops:EagerTensor._shape_tuple"
) or (lambda tensor: tuple(tensor.shape.as_list()))
eager_value: Callable[[tf.Tensor], Array] = (
    private("framework.ops:EagerTensor._numpy_internal") or np.asarray
)
eager_dtype_enum: Callable[[tf.Tensor], int] = private(
    "framework.ops:EagerTensor._datatype_enum"
) or (lambda tensor: tensor.dtype.as_datatype_enum)
