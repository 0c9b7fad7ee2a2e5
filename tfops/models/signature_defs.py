"""The tensors that TensorFlow's SignatureDef protos name, some as parts of composites."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

import tensorflow as tf

from tfops.schema.protos import SignatureDef, TensorInfo
from tfops.types import Array

PREDICT = "tensorflow/serving/predict"


def is_sparse(info: TensorInfo) -> bool:
    spec = info.composite_tensor.type_spec
    return bool(info.HasField("coo_sparse") or spec.type_spec_class == spec.SPARSE_TENSOR_SPEC)


def is_ragged(info: TensorInfo) -> bool:
    spec = info.composite_tensor.type_spec
    return bool(spec.type_spec_class == spec.RAGGED_TENSOR_SPEC)


def places_in(info: TensorInfo) -> Iterator[tuple[object, str]]:
    """The message and the field of each tensor name."""
    if info.HasField("coo_sparse"):
        for part in ("indices", "values", "dense_shape"):
            yield info.coo_sparse, f"{part}_tensor_name"
    elif info.composite_tensor.components:
        for component in info.composite_tensor.components:
            yield from places_in(component)
    else:
        yield info, "name"


def names_in(info: TensorInfo) -> list[str]:
    return [getattr(*place) for place in places_in(info)]


def names_of(side: Mapping[str, TensorInfo]) -> list[str]:
    return [name for _, info in sorted(side.items()) for name in names_in(info)]


def of_names(inputs: Mapping[str, str], outputs: Mapping[str, str]) -> SignatureDef:
    """Its dtypes and shapes are not yet filled in."""
    return SignatureDef(
        inputs={key: TensorInfo(name=name) for key, name in inputs.items()},
        outputs={key: TensorInfo(name=name) for key, name in outputs.items()},
        method_name=PREDICT,
    )


def joined(info: TensorInfo, parts: Sequence[Array]) -> object:
    """Returns the value that these arrays are the parts of, as a session gives it."""
    if is_sparse(info):
        return tf.compat.v1.SparseTensorValue(*parts)
    if not (info.name or is_ragged(info)):
        return tuple(parts)
    value = parts[0]
    for splits in reversed(parts[1:]):
        value = tf.compat.v1.ragged.RaggedTensorValue(value, splits)
    return value
