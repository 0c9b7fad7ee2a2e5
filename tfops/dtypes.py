"""TensorFlow's dtypes with static types: `int32` is `tf.int32`, typed as `DType[Int32]`.

To add a dtype, add its tag and its name here; `tfops` and `runtime.v1` export whatever is listed.
The tags exist for type checkers alone. The values are looked up on first use, so that importing
this module does not load TensorFlow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, final

if TYPE_CHECKING:
    from tfops.types import DType


# ruff: noqa: E501, E701
# fmt: off
@final
class Bool: """The static type of `bool`, as in `Output[Bool]`."""
bool: DType[Bool]

@final
class Int8: """The static type of `int8`, as in `Output[Int8]`."""
int8: DType[Int8]

@final
class Int16: """The static type of `int16`, as in `Output[Int16]`."""
int16: DType[Int16]

@final
class Int32: """The static type of `int32`, as in `Output[Int32]`."""
int32: DType[Int32]

@final
class Int64: """The static type of `int64`, as in `Output[Int64]`."""
int64: DType[Int64]

@final
class Uint8: """The static type of `uint8`, as in `Output[Uint8]`."""
uint8: DType[Uint8]

@final
class Uint16: """The static type of `uint16`, as in `Output[Uint16]`."""
uint16: DType[Uint16]

@final
class Uint32: """The static type of `uint32`, as in `Output[Uint32]`."""
uint32: DType[Uint32]

@final
class Uint64: """The static type of `uint64`, as in `Output[Uint64]`."""
uint64: DType[Uint64]

@final
class Bfloat16: """The static type of `bfloat16`, as in `Output[Bfloat16]`."""
bfloat16: DType[Bfloat16]

@final
class Float16: """The static type of `float16`, as in `Output[Float16]`."""
float16: DType[Float16]

@final
class Float32: """The static type of `float32`, as in `Output[Float32]`."""
float32: DType[Float32]

@final
class Float64: """The static type of `float64`, as in `Output[Float64]`."""
float64: DType[Float64]

@final
class Complex64: """The static type of `complex64`, as in `Output[Complex64]`."""
complex64: DType[Complex64]

@final
class Complex128: """The static type of `complex128`, as in `Output[Complex128]`."""
complex128: DType[Complex128]

@final
class Qint8: """The static type of `qint8`, as in `Output[Qint8]`."""
qint8: DType[Qint8]

@final
class Qint16: """The static type of `qint16`, as in `Output[Qint16]`."""
qint16: DType[Qint16]

@final
class Qint32: """The static type of `qint32`, as in `Output[Qint32]`."""
qint32: DType[Qint32]

@final
class Quint8: """The static type of `quint8`, as in `Output[Quint8]`."""
quint8: DType[Quint8]

@final
class Quint16: """The static type of `quint16`, as in `Output[Quint16]`."""
quint16: DType[Quint16]

@final
class String: """The static type of `string`, as in `Output[String]`."""
string: DType[String]

@final
class Resource: """The static type of `resource`, as in `Output[Resource]`."""
resource: DType[Resource]

@final
class Variant: """The static type of `variant`, as in `Output[Variant]`."""
variant: DType[Variant]

@final
class Float8E4m3fn: """The static type of `float8_e4m3fn`, as in `Output[Float8E4m3fn]`."""
float8_e4m3fn: DType[Float8E4m3fn]

@final
class Float8E5m2: """The static type of `float8_e5m2`, as in `Output[Float8E5m2]`."""
float8_e5m2: DType[Float8E5m2]

@final
class Int4: """The static type of `int4`, as in `Output[Int4]`."""
int4: DType[Int4]

@final
class Uint4: """The static type of `uint4`, as in `Output[Uint4]`."""
uint4: DType[Uint4]

@final
class Float8E4m3fnuz: """The static type of `float8_e4m3fnuz`, as in `Output[Float8E4m3fnuz]`."""
float8_e4m3fnuz: DType[Float8E4m3fnuz]

@final
class Float8E4m3b11fnuz: """The static type of `float8_e4m3b11fnuz`, as in `Output[Float8E4m3b11fnuz]`."""
float8_e4m3b11fnuz: DType[Float8E4m3b11fnuz]

@final
class Float8E5m2fnuz: """The static type of `float8_e5m2fnuz`, as in `Output[Float8E5m2fnuz]`."""
float8_e5m2fnuz: DType[Float8E5m2fnuz]

@final
class Float4E2m1fn: """The static type of `float4_e2m1fn`, as in `Output[Float4E2m1fn]`."""
float4_e2m1fn: DType[Float4E2m1fn]

@final
class Int2: """The static type of `int2`, as in `Output[Int2]`."""
int2: DType[Int2]

@final
class Uint2: """The static type of `uint2`, as in `Output[Uint2]`."""
uint2: DType[Uint2]
# fmt: on

if not TYPE_CHECKING:
    TAGS = [name for name, value in globals().items() if isinstance(value, type)]
    __all__ = [*TAGS, *__annotations__]

    def __getattr__(name: str) -> object:
        """None for an experimental dtype that the installed TensorFlow does not have yet."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from tensorflow import dtypes

        return getattr(dtypes, name, None) or getattr(dtypes.experimental, name, None)
