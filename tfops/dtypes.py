"""TensorFlow's dtypes with static types: `int32` is `tf.int32`, typed as `DType[Int32]`.

The tag classes exist for type checkers alone and are never instantiated.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, final

import tensorflow as tf

if TYPE_CHECKING:
    from tfops.types import DType


# fmt: off
@final
class Bool: ...
@final
class Int8: ...
@final
class Int16: ...
@final
class Int32: ...
@final
class Int64: ...
@final
class Uint8: ...
@final
class Uint16: ...
@final
class Uint32: ...
@final
class Uint64: ...
@final
class Bfloat16: ...
@final
class Float16: ...
@final
class Float32: ...
@final
class Float64: ...
@final
class Complex64: ...
@final
class Complex128: ...
@final
class Qint8: ...
@final
class Qint16: ...
@final
class Qint32: ...
@final
class Quint8: ...
@final
class Quint16: ...
@final
class String: ...
@final
class Resource: ...
@final
class Variant: ...
@final
class Float8E4m3fn: ...
@final
class Float8E5m2: ...
@final
class Int4: ...
@final
class Uint4: ...
@final
class Float8E4m3fnuz: ...
@final
class Float8E4m3b11fnuz: ...
@final
class Float8E5m2fnuz: ...
@final
class Float4E2m1fn: ...
@final
class Int2: ...
@final
class Uint2: ...
# fmt: on


def _dtype(name: str) -> Any:
    """None for an experimental dtype that the installed TensorFlow does not have yet."""
    return getattr(tf.dtypes, name, None) or getattr(tf.dtypes.experimental, name, None)


bool: DType[Bool] = _dtype("bool")
int8: DType[Int8] = _dtype("int8")
int16: DType[Int16] = _dtype("int16")
int32: DType[Int32] = _dtype("int32")
int64: DType[Int64] = _dtype("int64")
uint8: DType[Uint8] = _dtype("uint8")
uint16: DType[Uint16] = _dtype("uint16")
uint32: DType[Uint32] = _dtype("uint32")
uint64: DType[Uint64] = _dtype("uint64")
bfloat16: DType[Bfloat16] = _dtype("bfloat16")
float16: DType[Float16] = _dtype("float16")
float32: DType[Float32] = _dtype("float32")
float64: DType[Float64] = _dtype("float64")
complex64: DType[Complex64] = _dtype("complex64")
complex128: DType[Complex128] = _dtype("complex128")
qint8: DType[Qint8] = _dtype("qint8")
qint16: DType[Qint16] = _dtype("qint16")
qint32: DType[Qint32] = _dtype("qint32")
quint8: DType[Quint8] = _dtype("quint8")
quint16: DType[Quint16] = _dtype("quint16")
string: DType[String] = _dtype("string")
resource: DType[Resource] = _dtype("resource")
variant: DType[Variant] = _dtype("variant")
float8_e4m3fn: DType[Float8E4m3fn] = _dtype("float8_e4m3fn")
float8_e5m2: DType[Float8E5m2] = _dtype("float8_e5m2")
int4: DType[Int4] = _dtype("int4")
uint4: DType[Uint4] = _dtype("uint4")
float8_e4m3fnuz: DType[Float8E4m3fnuz] = _dtype("float8_e4m3fnuz")
float8_e4m3b11fnuz: DType[Float8E4m3b11fnuz] = _dtype("float8_e4m3b11fnuz")
float8_e5m2fnuz: DType[Float8E5m2fnuz] = _dtype("float8_e5m2fnuz")
float4_e2m1fn: DType[Float4E2m1fn] = _dtype("float4_e2m1fn")
int2: DType[Int2] = _dtype("int2")
uint2: DType[Uint2] = _dtype("uint2")
