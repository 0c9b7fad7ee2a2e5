"""The bases of the generated Inst classes, and the Input that their accessors return.

Any public name on an Inst may clash with some op's argument. So the rest of tfops reads an Inst
through the functions at the end of this module.
"""

from __future__ import annotations

import numbers
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import TYPE_CHECKING, Any, ClassVar, Generic, NoReturn, Self, TypeVarTuple

import numpy as np
import tensorflow as tf
from typing_extensions import TypeVar

from tfops import autograph
from tfops.errors import ArgumentTypeError, GraphError, NoValueError, ShapeError
from tfops.runtime import packages
from tfops.runtime.insts import equality
from tfops.runtime.insts.operators import Operators
from tfops.runtime.insts.views import EagerView, View
from tfops.runtime.tf.tensors import EagerTensor, SymbolicTensor
from tfops.schema.attrs import Attr
from tfops.schema.dtypes import dtype_and_shape
from tfops.schema.signature import Arg, AttrReader, Signature
from tfops.types import Array, Output

T = TypeVar("T", default=Any)
Value = TypeVar("Value")
Outputs = TypeVarTuple("Outputs")

_LONGEST_VALUE = 400  # characters in a repr


class _Handle:
    """Refers to an op, so copying one returns the same object."""

    __slots__ = ("_view",)

    _view: View

    @property
    def op(self) -> tf.Operation:
        """The node; for a lowered op, the one that yields the result. An eager op has none."""
        return self._view.op

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def _where(self) -> str:
        return "eager" if isinstance(self._view, EagerView) else repr(self.op.name)


class Input(_Handle, Operators[T]):
    """One input slot of an op. As an operand, it stands for the tensor that feeds it."""

    __slots__ = ("_position",)

    def __init__(self, view: View, position: int) -> None:
        self._view = view
        self._position = position

    @property
    def index(self) -> int:
        """The slot's place in `op.inputs`."""
        return self._view.slot(self._position)

    @property
    def tensor(self) -> Output[T]:
        """The tensor that feeds this slot."""
        return self._view.inputs[self._position]  # type: ignore[no-any-return]

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> Output[T]:
        return tf.convert_to_tensor(self.tensor, dtype, name=name)  # type: ignore[no-any-return]

    def _as_graph_element(self) -> tf.Tensor:
        return self.tensor

    __iter__ = None  # or Python would index it without end

    def __eq__(self, other: object) -> bool:
        if isinstance(other, tf.Tensor | OperandInst | numbers.Number | np.ndarray):
            raise ArgumentTypeError("`==` compares an Input with another; for values, use .tensor")
        if not isinstance(other, Input):
            return NotImplemented
        return self._view.identity is other._view.identity and self.index == other.index

    def __hash__(self) -> int:
        return hash((id(self._view.identity), self.index))

    def __repr__(self) -> str:
        return f"<Input {self.index} of {self._where()}: {dtype_and_shape(self.tensor)}>"


class _LazySignature:
    """Parses a class's definition on first use, and replaces itself with the result."""

    def __get__(self, instance: object, owner: type[Inst]) -> Signature:
        package = owner.__module__.rpartition(".")[0]
        owner._signature = packages.signature(package, owner._op_type)
        return owner._signature


class Inst(_Handle):
    """One op in a graph, or one that ran eagerly, with an accessor per input, output and attr.

    It unpacks to its outputs. `op` is the only public member of all Insts, since any other name
    may be some op's argument.
    """

    __slots__ = ()

    _op_type: ClassVar[str]
    _signature: ClassVar[Signature]

    def __init_subclass__(
        cls, op_type: str = "", signature: Signature | None = None, **kwargs: object
    ) -> None:
        super().__init_subclass__(**kwargs)
        if op_type:
            cls._op_type = op_type
            cls._signature = signature or _LazySignature()  # type: ignore[assignment]
        autograph.mark_methods(cls)

    def __init__(self, view: View) -> None:
        self._view = view

    # The readers that generated accessors call, with the member's name in the definition.

    def _input(self, name: str) -> Input[Any]:
        position = self._signature.inputs.fixed_positions.get(name)
        return self._inputs(name)[0] if position is None else Input(self._view, position)

    def _optional_input(self, name: str) -> Input[Any] | None:
        return next(iter(self._inputs(name)), None)

    def _inputs(self, name: str) -> tuple[Input[Any], ...]:
        span = self._signature.inputs.spans(self._attr)[name]
        return tuple(Input(self._view, position) for position in span)

    def _output(self, name: str) -> Output[Any]:
        position = self._signature.outputs.fixed_positions.get(name)
        return self._outputs(name)[0] if position is None else self._view.outputs[position]

    def _outputs(self, name: str) -> tuple[Output[Any], ...]:
        outputs = self._signature.outputs
        if len(outputs) == 1:
            return tuple(self._view.outputs)
        span = outputs.spans(self._attr)[name]
        return tuple(self._view.outputs[span.start : span.stop])

    def _attr(self, name: str) -> Value:  # type: ignore[type-var]
        attr = self._signature.attrs[name]
        proto = self._view.attr(attr, self._signature) or attr.default_proto
        if proto is None:
            raise GraphError(f"{self._op_type}: node {self._where()} has no attr {name!r}")
        return attr.decode(proto)  # type: ignore[no-any-return]

    def _as_graph_element(self) -> tf.Operation | tf.Tensor | None:
        """TensorFlow calls this, to take an Inst as a control dependency or a fetch."""
        return node_of(self)

    def _items(self) -> Sequence[object]:
        """The outputs, with a tuple for each list; or the items of an only output."""
        outputs = self._signature.outputs
        if len(outputs) == 1:
            return tuple(self._view.outputs)
        groups = outputs.group(self._view.outputs, self._attr)
        return tuple(tuple(group) if type(group) is list else group for group in groups)

    # There is no `__len__`: with one, TensorFlow would read an Inst as a list of numbers.
    if not TYPE_CHECKING:  # checkers see those of the subclasses

        def __iter__(self) -> Iterator[object]:
            return iter(self._items())

        def __getitem__(self, index: int) -> object:
            return self._items()[index]

    def __eq__(self, other: object) -> Any:
        return _compared(self, other, False, sys._getframe().f_back)

    def __ne__(self, other: object) -> Any:
        return _compared(self, other, True, sys._getframe().f_back)

    def __hash__(self) -> int:
        return id(self._view.identity)

    def __repr__(self) -> str:
        outputs = self._signature.outputs
        shown = [
            f"{arg.name}=[{', '.join(map(_shown, value))}]"
            if arg.is_list
            else f"{arg.name}={_shown(value)}"
            for arg, value in zip(
                outputs, outputs.group(self._view.outputs, self._attr), strict=True
            )
        ]
        return f"<{' '.join([type(self).__name__, self._where(), *shown])}>"


class OperandInst(Inst, Operators[T]):
    """An Inst with exactly one output, which it stands for wherever a tensor is wanted."""

    __slots__ = ()

    def output(self) -> Output[T]:
        """Returns the one output, whatever its name is."""
        return self._view.outputs[0]  # type: ignore[no-any-return]

    def numpy(self) -> Any:
        """Returns the value of the one output, as an eager tensor's `numpy` does."""
        self._value()  # which refuses an Inst in a graph
        return self._view.outputs[0].numpy()

    if not TYPE_CHECKING:  # or checkers would take any name for an accessor

        def __getattr__(self, name: str) -> NoReturn:
            if hasattr(type(self), name):  # a property raised, and its own message is the cause
                object.__getattribute__(self, name)
            is_tensors = not name.startswith("_") and hasattr(SymbolicTensor, name)
            hint = f"; its tensor has, so use .output().{name}" if is_tensors else ""
            message = f"{type(self).__name__!r} object has no attribute {name!r}{hint}"
            raise AttributeError(message, name=name, obj=self)

    def _output(self, name: str) -> Output[Any]:
        return self._view.outputs[0]  # type: ignore[no-any-return]

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> Output[T]:
        return tf.convert_to_tensor(self._view.outputs[0], dtype, name=name)  # type: ignore[no-any-return]

    def _as_graph_element(self) -> tf.Tensor:
        return self._view.outputs[0]

    def __getitem__(self, index: object) -> Output[T]:
        return Operators.__getitem__(self, index)

    def __iter__(self) -> Iterator[Output[T]]:
        """Along the first axis, also in a graph, where a tensor refuses."""
        tensor = self._view.outputs[0]
        if not tensor.shape.rank or tensor.shape[0] is None:
            raise ArgumentTypeError(
                f"a {type(self).__name__} unpacks along its output's first axis, whose size must "
                f"be known; that output is {dtype_and_shape(tensor)}"
            )
        return (tensor[index] for index in range(tensor.shape[0]))

    def __bool__(self) -> bool:
        if (value := self._value()).size != 1:
            raise ShapeError(
                f"this {type(self).__name__} has {value.size} elements, so it is neither true nor "
                "false; use ops.any or ops.all, or `is not None`"
            )
        return bool(value)

    def __contains__(self, item: object) -> bool:
        return np.asarray(item) in self._value()

    def __complex__(self) -> complex:
        return complex(self._value())

    def __float__(self) -> float:
        return float(self._value())

    def __int__(self) -> int:
        return int(self._value())

    def __index__(self) -> int:
        return self._value().__index__()

    if TYPE_CHECKING:

        def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array: ...

    else:

        @property
        def __array__(self) -> Callable[..., Array]:
            if _tensorflow_asks(sys._getframe().f_back):
                raise AttributeError("__array__")
            return self._as_array

    def _as_array(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._value(), dtype) if copy else np.asarray(self._value(), dtype)

    def _value(self) -> Array:
        if type(self._view.outputs[0]) is not EagerTensor:
            raise NoValueError(
                f"{self!r} is in a graph, so it has no value or truth yet. To branch on it, use "
                "ops.if_ or ops.select_v2. Give its .output() to an `if` in a tf.function, and to "
                "a tf.* function that refuses the Inst. To see if there is one, use `is not None`"
            )
        return np.asarray(self._view.outputs[0])


class ListInst(Inst, Generic[T]):
    """An Inst whose only output is a list, to whose items it unpacks."""

    __slots__ = ()

    def output(self) -> tuple[Output[T], ...]:
        return tuple(self._view.outputs)

    if TYPE_CHECKING:

        def __iter__(self) -> Iterator[Output[T]]: ...
        def __getitem__(self, index: int) -> Output[T]: ...


if TYPE_CHECKING:

    class TupleInst(Inst, tuple[*Outputs]):  # type: ignore[misc]
        """Checkers know the type of each unpacked item only for a tuple."""

else:

    class TupleInst(Inst):
        """An Inst with several outputs."""

        __slots__ = ()

        def __class_getitem__(cls, outputs: object) -> object:
            # A subclass that is generic has parameters of its own.
            return cls if cls is TupleInst else super().__class_getitem__(outputs)


def _shown(tensor: tf.Tensor) -> str:
    """Its dtype and shape; for an eager tensor also its values, on one line and shortened."""
    if type(tensor) is not EagerTensor or not tensor.dtype.is_numpy_compatible:
        return dtype_and_shape(tensor)
    values = np.asarray(tensor)
    text = np.array2string(values, threshold=24, edgeitems=3 if values.ndim < 3 else 1)
    text = re.sub(r"\n\s*", " ", text)
    return (
        f"{dtype_and_shape(tensor)} {text[:_LONGEST_VALUE]}{'...' * (len(text) > _LONGEST_VALUE)}"
    )


def _compared(inst: Inst, other: object, is_negated: bool, caller: FrameType | None) -> object:
    is_same = isinstance(other, Inst) and inst._view.identity is other._view.identity
    if _tensorflow_asks(caller):
        return is_same != is_negated
    if _is_data(other, inst):
        raise ArgumentTypeError(
            f"to compare the values of this {type(inst).__name__} with a literal or an array, "
            "use ops.equal or ops.not_equal"
        )
    if not (isinstance(other, Inst | tf.Tensor | tf.Variable) or hasattr(other, "__tf_tensor__")):
        return NotImplemented
    operands = [inst, other]
    if any(isinstance(each, Inst) and not isinstance(each, OperandInst) for each in operands):
        return equality.Equality((), is_negated, is_same, means_values=False)
    if tf.executing_eagerly() and isinstance(inst._view, EagerView):
        return equality.elementwise(operands, is_negated)
    # A function may also run eagerly, where the same line would compare values.
    is_about_values = tf.inside_function() or not isinstance(other, Inst)
    means_values = is_about_values and equality.is_operator(caller)
    return equality.Equality(operands, is_negated, is_same, means_values)


def _tensorflow_asks(frame: FrameType | None) -> bool:
    """Whether a special method that this frame has called was reached from TensorFlow's own code.

    That code probes its arguments before it converts them: `tf.gather` compares its axis with 0,
    and a `tf.function` reads the value of whatever has `__array__`. It must get a plain no.
    """
    while frame:
        module = frame.f_globals.get("__name__", "").split(".")
        if module[0] != "numpy":
            return module[0] == "tensorflow" and "autograph" not in module  # which runs users' code
        frame = frame.f_back
    return False


def _is_data(value: object, inst: Inst) -> bool:
    """Whether whoever compares it with `inst` must mean values."""
    if isinstance(value, list | tuple):
        return bool(value) and all(_is_data(item, inst) for item in value)
    if isinstance(value, str | bytes):
        return isinstance(inst, OperandInst) and outputs_of(inst)[0].dtype is tf.string
    return isinstance(value, numbers.Number | np.ndarray | np.generic)


def signature_of(inst: Inst | type[Inst]) -> Signature:
    return inst._signature


def inputs_of(inst: Inst) -> Sequence[tf.Tensor]:
    """Flat, as are the outputs."""
    return inst._view.inputs


def outputs_of(inst: Inst) -> Sequence[tf.Tensor]:
    return inst._view.outputs


def attrs_of(inst: Inst) -> AttrReader:
    """Reads attrs by their names in the definition."""
    return inst._attr


def node_of(inst: Inst) -> tf.Operation | None:
    """None for an op that ran eagerly."""
    return None if isinstance(inst._view, EagerView) else inst.op


def accessor(member: Arg | Attr, is_input: bool) -> Callable[[Inst], object]:
    """The method that the generator would write for this member."""
    reader: Callable[[Inst, str], object]
    if isinstance(member, Attr):
        reader = Inst._attr
    elif is_input:
        reader = Inst._inputs if member.is_list else Inst._input
    else:
        reader = Inst._outputs if member.is_list else Inst._output
    return lambda self: reader(self, member.name)
