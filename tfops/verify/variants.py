"""The dtypes, attr values and data that a definition alone suggests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfops.graphs import kernels
from tfops.schema.dtypes import is_continuous
from tfops.schema.protos import OpDef
from tfops.types import Array

# In the order in which they are tried, so that the first few are of different kinds.
_DATA = [tf.float32, tf.int32, tf.complex64, tf.float64, tf.string, tf.float16, tf.int64, tf.bool,
         tf.bfloat16, tf.uint8, tf.complex128, tf.quint8, tf.qint8, tf.qint32, tf.int8, tf.int16,
         tf.uint16, tf.uint32, tf.uint64, tf.qint16, tf.quint16]  # fmt: skip
_EXPERIMENTAL = [d for d in vars(tf.dtypes.experimental).values() if isinstance(d, tf.DType)]
_INDEX = {tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64}


def data_dtypes(op_def: OpDef, needs_kernel: bool = True) -> list[tf.DType]:
    """Those with a CPU kernel for the op's first type attr that is not an index's."""
    attrs = [attr for attr in op_def.attr if attr.type == "type"]
    main = next((attr for attr in attrs if not _is_index(attr)), attrs[0] if attrs else None)
    if main is None:
        return [tf.float32]
    allowed = _allowed(main)
    # An attr that allows any dtype also gets the experimental ones, such as float8.
    ordered = dict.fromkeys([*_DATA, *(allowed or _EXPERIMENTAL * needs_kernel)])
    return [
        dtype
        for dtype in ordered
        if dtype in (allowed or ordered)
        and dtype.is_numpy_compatible
        and (
            not needs_kernel
            or kernels.has_kernel(op_def.name, "CPU", {main.name: [dtype.as_datatype_enum]})
        )
    ] or allowed[:1]


def type_attrs(op_def: OpDef, dtype: tf.DType, varied: bool) -> dict[str, tf.DType]:
    """Data takes `dtype` where it may; indices are int32, or int64 when `varied`."""
    attrs = [attr for attr in op_def.attr if attr.type == "type"]
    only_indices = all(map(_is_index, attrs))
    types = {}
    for attr in attrs:
        allowed = _allowed(attr) or [dtype]
        default = [tf.as_dtype(attr.default_value.type)] if attr.default_value.type else []
        if _is_index(attr) and not (only_indices and attr is attrs[0]):
            preferred = [tf.int64] * varied + default + [tf.int32]
        else:
            preferred = [dtype, dtype.real_dtype, *default, tf.float32]
        types[attr.name] = next((choice for choice in preferred if choice in allowed), allowed[0])
    return types


def can_vary(op_def: OpDef) -> bool:
    """Whether a varied case would differ from the plain one."""
    return any(
        _is_index(attr) or attr.type == "bool" or away_from_default(attr) for attr in op_def.attr
    )


def required(attr: OpDef.AttrDef, varied: bool) -> object:
    """A value for an attr with no default, or NotImplemented if the definition suggests none."""
    if choices := attr.allowed_values.list.s:
        return choices[min(varied, len(choices) - 1)].decode()
    simple = {"bool": varied, "float": 0.25, "int": max(attr.minimum, 2), "string": "a"}
    return simple.get(attr.type, NotImplemented)


def away_from_default(attr: OpDef.AttrDef) -> dict[str, Any]:
    """Another value for a flag, a choice or a float. Other attrs are for recipes to vary."""
    default = attr.default_value
    if attr.type == "bool":
        return {attr.name: not default.b}
    if attr.type == "float" and np.isfinite(default.f):
        return {attr.name: default.f * 0.75 or 0.125}
    others = [choice for choice in attr.allowed_values.list.s if choice != default.s]
    # The CPU has few kernels for other layouts.
    return {attr.name: others[0].decode()} if others and "format" not in attr.name else {}


def random_array(
    random: np.random.Generator,
    dtype: tf.DType,
    shape: Sequence[int],
    low: float = 0.1,
    high: float = 0.9,
) -> Array:
    size = tuple(shape)
    if is_continuous(dtype):
        real, imaginary = random.uniform(low, high, (2, *size))
        return np.asarray(real + 1j * imaginary if dtype.is_complex else real, dtype.as_numpy_dtype)
    digits = np.asarray(random.integers(1, 10, size))
    if dtype == tf.string:
        return literal_array(digits.astype(str).tolist(), dtype)
    return np.asarray(digits > 5) if dtype == tf.bool else literal_array(digits, dtype)


def weights_for(y: tf.Tensor) -> tf.Tensor:
    """A gradient to send back from `y`: uneven, and the same whether or not its shape is known."""
    dtype = y.dtype.base_dtype
    cycle = np.array([0.5, 1, 1.5, 2, 0.25, 1.25, 0.75]) * (1 + 0.5j if dtype.is_complex else 1)
    cycle = cycle.astype(dtype.as_numpy_dtype)
    if y.shape.is_fully_defined():
        return tf.constant(np.resize(cycle, y.shape), dtype)
    return tf.reshape(tf.gather(cycle, tf.range(tf.size(y)) % len(cycle)), tf.shape(y))


def literal_array(value: object, dtype: tf.DType | None) -> Array:
    if dtype is None or dtype == tf.string or np.asarray(value).dtype.kind in "SU":
        array = np.array(value)
        return np.array(value, object) if array.dtype.kind in "SU" or dtype == tf.string else array
    numpy = np.dtype(dtype.as_numpy_dtype)
    return np.array(value, numpy[0]).view(numpy) if dtype.is_quantized else np.array(value, numpy)


def _allowed(attr: OpDef.AttrDef) -> list[tf.DType]:
    return [tf.as_dtype(enum) for enum in attr.allowed_values.list.type]


def _is_index(attr: OpDef.AttrDef) -> bool:
    return bool(attr.allowed_values.list.type) and set(_allowed(attr)) <= _INDEX
