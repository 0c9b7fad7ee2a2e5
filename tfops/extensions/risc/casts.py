"""RiscCast and RiscBitcast, and the detours for dtypes that stock kernels leave out."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from tfops import ops
from tfops.errors import DTypeError
from tfops.extensions.extension import extend
from tfops.extensions.reference import NumpyCase, Sampler, ints
from tfops.runtime.insts.inst import OperandInst
from tfops.schema.traits import Trait
from tfops.shapes.context import Op
from tfops.shapes.rules import elementwise as rules
from tfops.shapes.tensor import SymShape, SymTensor
from tfops.types import Tensors

# Some stock kernels leave out the quantised dtypes, which then travel as integers of their width.
_INTEGER_OF = {
    tf.qint8: tf.int8,
    tf.qint16: tf.int16,
    tf.qint32: tf.int32,
    tf.quint8: tf.uint8,
    tf.quint16: tf.uint16,
}
# These have few kernels but Cast. The other experimental dtypes lack even that.
_WIDE_OF = {
    tf.dtypes.experimental.float8_e4m3fn: tf.float32,
    tf.dtypes.experimental.float8_e5m2: tf.float32,
    tf.dtypes.experimental.int4: tf.int32,
    tf.dtypes.experimental.uint4: tf.int32,
}


def moving(
    stock: Callable[..., OperandInst],
    data: tf.Tensor | Tensors,
    *rest: object,
    name: str | None,
    **attrs: object,
) -> object:
    """Applies a stock op that only moves elements, in a dtype that it has a kernel for."""
    dtype = tf.nest.flatten(data)[0].dtype.base_dtype
    if dtype in _INTEGER_OF:
        convert, carrier = _reinterpret, _INTEGER_OF[dtype]
    elif dtype in _WIDE_OF:
        convert, carrier = _convert, _WIDE_OF[dtype]
    else:
        return stock(data, *rest, **attrs, name=name)
    carried = tf.nest.map_structure(lambda tensor: convert(tensor, carrier), data)
    return convert(tf.convert_to_tensor(stock(carried, *rest, **attrs)), dtype)


def _reinterpret(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    return ops.bitcast(x, type=dtype).output()


def _convert(x: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Casts by steps that have kernels: a narrow dtype only goes to and from its wide kin."""
    if x.dtype in _INTEGER_OF:
        x = _reinterpret(x, _INTEGER_OF[x.dtype])
    wide = [_WIDE_OF[narrow] for narrow in (x.dtype, dtype) if narrow in _WIDE_OF]
    for step in [*wide, _INTEGER_OF.get(dtype, dtype)]:
        x = x if x.dtype == step else ops.cast(x, DstT=step).y()
    return _reinterpret(x, dtype) if dtype in _INTEGER_OF else x


def _check_cast(source: tf.DType, target: tf.DType) -> None:
    if source != target and not {source, target}.isdisjoint([tf.string, tf.resource, tf.variant]):
        raise DTypeError(
            f"{source.name} cannot be cast to {target.name}; both must be numbers or bool"
        )


def _cast(x: tf.Tensor, *, DstT: tf.DType, name: str | None) -> object:
    source = x.dtype.base_dtype
    _check_cast(source, DstT)
    if source == DstT:
        return ops.identity(x, name=name)
    if any(dtype in _INTEGER_OF or dtype in _WIDE_OF for dtype in (source, DstT)):
        return _convert(x, DstT)
    return ops.cast(x, DstT=DstT, name=name)


def _cast_rule(op: Op, x: SymTensor) -> SymTensor:
    if source := op.attrs.get("SrcT"):
        _check_cast(source, op["DstT"])
    return rules.cast(op, x)


def _cast_cases(sample: Sampler) -> Iterator[NumpyCase]:
    x = sample.distinct(2, 3)
    yield NumpyCase(np.trunc, [x], {"DstT": tf.int16}, differentiable=False)
    yield NumpyCase(np.asarray, [x], {"DstT": tf.float64})


extend("RiscCast", _cast, _cast_rule, _cast_cases, traits=[Trait.ELEMENTWISE])


def _bitcast(x: tf.Tensor, *, DstT: tf.DType, name: str | None) -> object:
    if x.dtype.base_dtype == DstT:
        return ops.identity(x, name=name)
    if tf.bool not in (x.dtype, DstT):
        return ops.bitcast(x, type=DstT, name=name)
    # A bool is a byte that holds 0 or 1.
    if DstT == tf.bool:
        return _convert(_reinterpret(x, tf.uint8), DstT)
    return _reinterpret(_convert(x, tf.uint8), DstT)


def _bitcast_rule(op: Op, x: SymTensor) -> SymShape:
    return rules.bitcast_shape(op, x, op["SrcT"].size, op["DstT"].size)


def _bitcast_cases(sample: Sampler) -> Iterator[NumpyCase]:
    inputs = [ints(-1, 2)]
    yield NumpyCase(lambda x: x.view("u4"), inputs, {"DstT": tf.uint32}, differentiable=False)


extend("RiscBitcast", _bitcast, _bitcast_rule, _bitcast_cases)
