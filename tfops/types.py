"""The static types of tensors, dtypes and attr values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias

import numpy as np
import tensorflow as tf
from typing_extensions import TypeVar

from tfops.schema.kinds import Shape as Shape
from tfops.schema.literals import Array as Array

T = TypeVar("T", default=Any)


class PlainTensor(Protocol):
    """A `tf.Tensor` or `tf.Variable` whose dtype the checker does not know.

    `Output` hides `get_shape` from checkers, so that an Output of the wrong dtype is not let in
    as a plain tensor.
    """

    def get_shape(self) -> object: ...


class PlainDType(Protocol):
    """A `tf.DType` with no tag, such as `tf.int32`.

    `DType` hides `is_unsigned` from checkers, so that one with the wrong tag is not let in as this.
    """

    @property
    def is_unsigned(self) -> bool: ...


class FunctionRef(Protocol):
    """A function in a graph's library: TensorFlow's `NameAttrList`."""

    @property
    def name(self) -> str: ...


if TYPE_CHECKING:
    # isort: off
    from tfops.runtime.insts.operators import Operators

    # mypy keeps the first import of a name and pyright the last. `_bases` says why mypy needs it.
    from tfops._bases import DType as _DType, Tensor as _Tensor  # pyright: ignore
    from tensorflow import DType as _DType, Tensor as _Tensor  # type: ignore[no-redef, unused-ignore]  # noqa: F811

    # isort: on

    class DType(_DType, Generic[T]):
        """A `tf.DType` that carries its tag: `tfops.int32` is a `DType[Int32]`."""

        is_unsigned: None  # type: ignore[assignment, unused-ignore]

        @property
        def name(self) -> str: ...
        @property
        def size(self) -> int: ...
        @property
        def base_dtype(self) -> DType[T]: ...
        @property
        def as_datatype_enum(self) -> int: ...
        @property
        def as_numpy_dtype(self) -> Any: ...
        @property
        def is_floating(self) -> bool: ...
        @property
        def is_integer(self) -> bool: ...
        @property
        def is_complex(self) -> bool: ...
        @property
        def is_quantized(self) -> bool: ...

    class Output(Operators[T], _Tensor):
        """A `tf.Tensor` that carries its dtype's tag."""

        get_shape: None  # type: ignore[assignment, unused-ignore]

        @property
        def dtype(self) -> DType[T]: ...
        @property
        def shape(self) -> tf.TensorShape: ...
        @property
        def name(self) -> str: ...
        @property
        def device(self) -> str: ...
        @property
        def op(self) -> tf.Operation: ...
        @property
        def graph(self) -> tf.Graph: ...
        @property
        def value_index(self) -> int: ...
        def consumers(self) -> list[tf.Operation]: ...
        def set_shape(self, shape: ShapeLike) -> None: ...
        def numpy(self) -> Any: ...
        def ref(self) -> Any: ...
        def __iter__(self) -> Iterator[Output[T]]: ...
        def __hash__(self) -> int: ...
        def __float__(self) -> float: ...
        def __int__(self) -> int: ...

else:

    class _StandsFor(type):
        """Makes `isinstance(tensor, Output)` hold, although no tensor is made from this class."""

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, cls.real)

    class DType(Generic[T], metaclass=_StandsFor):
        """A dtype with a static type, as in `DType[Float32]`. At run time it is a `tf.DType`."""

        real = tf.DType

    class Output(Generic[T], metaclass=_StandsFor):
        """A tensor with a static dtype, as in `Output[Float32]`. At run time, a `tf.Tensor`."""

        real = tf.Tensor


class _HasRank(Protocol):
    """A `tf.TensorShape`."""

    @property
    def rank(self) -> int | None: ...


Tensors: TypeAlias = Sequence[tf.Tensor]
DTypeLike: TypeAlias = DType[T] | PlainDType | type[np.generic] | np.dtype[Any]
ShapeLike: TypeAlias = Sequence[int | None] | _HasRank | None
TensorLike: TypeAlias = Any  # a numpy value, a TensorProto, an eager tensor or a Python literal
FunctionLike: TypeAlias = Callable[..., Any] | FunctionRef | str
