"""The eager shortcut: calls that `build` hands to TensorFlow without checking them first.

A kernel on small tensors takes about as long as checking its call does. So a call whose operands
are eager tensors, or simple numbers, is simply tried. The numbers take their dtypes from the same
plan as on the checked route.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias, cast

import tensorflow as tf

from tfops.errors import Error
from tfops.runtime.calls import adjustments, attr_forms, plans
from tfops.runtime.calls.checking import Checker
from tfops.runtime.calls.resource_dtypes import Check
from tfops.runtime.insts.inst import OperandInst, outputs_of
from tfops.runtime.insts.views import Scalars
from tfops.runtime.registry import describe
from tfops.runtime.tf.fast_path import device_name
from tfops.runtime.tf.tensors import EagerTensor, eager_dtype_enum
from tfops.schema import kinds
from tfops.schema.attrs import Attr
from tfops.schema.literals import INT32_MAX, INT32_MIN
from tfops.schema.signature import Arg, Args, Signature
from tfops.schema.traits import Trait

# The dtypes to which TensorFlow converts a number as we would, if it is within their range.
_DTYPES = {tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64,
           tf.bfloat16, tf.float16, tf.float32, tf.float64}  # fmt: skip

# What a plan makes of a number: its dtype, the range of that, and whether TensorFlow would pick the
# same dtype by itself. This and `_Operand` are plain tuples, which unpack faster than named ones.
_Conversion: TypeAlias = tuple[tf.DType, float, float, bool]
_NEVER: _Conversion = (tf.int32, 1, 0, False)  # no number is within this range
# An argument's position, whether it is a list, and the positions of its peers, which share its
# dtype. Then the conversions of ints and of floats there, by the enum of the peers' dtype.
_Operand: TypeAlias = tuple[int, bool, list[int], dict[int, _Conversion], dict[int, _Conversion]]

# An attr, its default, and what converts its values unless TensorFlow takes them as they are.
_AttrEntry: TypeAlias = tuple[Attr, object, Callable[[Any], attr_forms.Forms] | None]


class Shortcut:
    """What the shortcut needs to know of one op."""

    __slots__ = ("_checker", "_is_flat", "_keeps_insts", "_operands", "attrs", "guard", "has_list",
                 "is_simple", "is_stateful", "never_omitted", "omitted", "op_type")  # fmt: skip

    def __init__(self, checker: Checker, guard: Check | None) -> None:
        signature = checker.signature
        self.guard = guard
        self.op_type = signature.op_type
        self.is_stateful = signature.is_stateful
        self.has_list = signature.inputs.has_list
        is_variable = describe(self.op_type).has(Trait.VARIABLE, Trait.ACCUMULATOR)
        self.is_simple = signature.outputs.is_one_tensor and not is_variable  # else see `finish`
        self.attrs = {
            name: _attr_entry(signature, attr) for name, attr in signature.passed_attrs.items()
        }
        # For each attr, the value that TensorFlow need not be told.
        self.never_omitted = dict.fromkeys(self.attrs, object())
        self.omitted = self.never_omitted | {
            name: default
            for name, (attr, default, _) in self.attrs.items()
            if not _needs_default(signature, attr)
        }
        outputs = signature.outputs
        self._is_flat = not (outputs.is_one_tensor or (outputs.has_list and len(outputs) > 1))
        self._checker = checker
        self._keeps_insts = bool(describe(self.op_type).completion)  # which reads their attrs
        self._operands: list[_Operand] = [
            (position, arg.is_list, _peers(signature.inputs, arg), {}, {})
            for position, arg in enumerate(signature.inputs)
        ]

    def convert(self, context: object, inputs: list[Any]) -> Scalars | Literal[False]:
        """Replaces Insts and literals in `inputs` with eager tensors, or declines with False.

        Returns the numbers that it leaves to TensorFlow, which converts them faster.
        """
        scalars: Scalars = None
        for position, is_list, peers, ints, floats in self._operands:
            value = inputs[position]
            kind = type(value)
            if is_list:
                if kind is not list and kind is not tuple:
                    return False
                items = inputs[position] = [*value]
                for item in items:
                    if type(item) is not EagerTensor and not _unwrap(items):
                        return False
                continue
            if kind is EagerTensor:
                continue
            if kind is int or (kind is float and value):  # TensorFlow takes -0.0 for 0.0
                least = most = value
            elif isinstance(value, OperandInst) and not self._keeps_insts:
                value = inputs[position] = outputs_of(value)[0]
                if type(value) is not EagerTensor:
                    return False
                continue
            elif (kind is list or kind is tuple) and {*map(type, value)} == {int}:
                least, most = min(value), max(value)
            else:
                return False

            given = 0
            for other in peers:
                peer = inputs[other]
                if type(peer) is not EagerTensor and isinstance(peer, OperandInst):
                    peer = outputs_of(peer)[0]
                if type(peer) is EagerTensor:
                    given = eager_dtype_enum(peer)
                    break
            if not INT32_MIN <= least <= most <= INT32_MAX:  # a larger int has another plan
                return False
            conversions = floats if kind is float else ints
            if given not in conversions:
                if (found := self._plan(inputs, position, has_peer=given != 0)) is None:
                    return False
                conversions[given] = found
            dtype, low, high, is_implied = conversions[given]
            if least < low or most > high:
                return False
            if is_implied and least is value:
                scalars = position, dtype, scalars
            else:
                inputs[position] = EagerTensor(value, device_name(context), dtype.as_datatype_enum)
        return scalars

    def finish(self, result: Any, attrs: Mapping[str, object]) -> Sequence[tf.Tensor]:
        """From what TensorFlow returns to the flat outputs."""
        if self._is_flat:
            return result or ()
        if self._checker.signature.outputs.is_one_tensor:
            adjustments.type_handle(self.op_type, attrs, [result])
            return [result]
        flat: list[tf.Tensor] = []
        for item in result:
            if type(item) is list:
                flat += item
            else:
                flat.append(item)
        return flat

    def _plan(self, inputs: list[Any], position: int, has_peer: bool) -> _Conversion | None:
        """Asks the checked route what the number at `position` becomes. None for a bad call."""
        try:
            plan = self._checker.check(inputs, {}).plan
        except Error:
            return None
        args = self._checker.signature.inputs
        arg, dtype = args[position], plan.dtypes[cast(int, plan.places[position])]
        if dtype not in _DTYPES:
            return _NEVER
        limits = float(dtype.min), float(dtype.max)
        if has_peer or arg.dtype is not None:
            return dtype, *limits, True
        if _peers(args, arg) or (
            arg.type_attr in plans.VARIABLE_DTYPE_ATTRS and tf.resource in plan.dtypes
        ):
            return _NEVER  # its dtype depends on other literals, on a list or on a variable
        attr = self._checker.signature.attrs[arg.type_attr]
        usual = tf.float32 if type(inputs[position]) is float else tf.int32
        return dtype, *limits, dtype is usual and (not attr.has_default or attr.default is usual)


def _attr_entry(signature: Signature, attr: Attr) -> _AttrEntry:
    op = describe(signature.op_type)
    if attr.name == "shared_name" and adjustments.names_resource(op, signature):

        def name_resource(value: object) -> attr_forms.Forms:
            name = attr.check(value) or adjustments.eager_resource_name(op)
            return name, name

        return attr, object(), name_resource
    convert = None if attr_forms.is_plain(attr) else attr_forms.converter(attr)
    if attr.kind is kinds.FUNC and op.completion:
        convert = functools.partial(_without_captures, attr_forms.converter(attr))
    return attr, attr.default, convert


def _without_captures(convert: Callable[[Any], attr_forms.Forms], f: object) -> attr_forms.Forms:
    if getattr(f, "captured_inputs", None):
        raise Error("the checked route has to pass what this function captures")
    return convert(f)


def _needs_default(signature: Signature, attr: Attr) -> bool:
    """TensorFlow looks up no default when it picks the kernel, nor when it counts the outputs.

    It also keeps a kernel for each spelling of the attrs, and a kernel may hold a random stream.
    """
    return attr.kind is kinds.TYPE or attr.is_length or "seed" in signature.attrs


def _peers(args: Args, arg: Arg) -> list[int]:
    shared = (i for i, other in enumerate(args) if other.type_attr == arg.type_attr)
    return [i for i in shared if args[i] is not arg] if arg.type_attr else []


def _unwrap(items: list[Any]) -> bool:
    """Replaces Insts with their outputs. Returns whether all items then are eager tensors."""
    for index, item in enumerate(items):
        if isinstance(item, OperandInst):
            item = items[index] = outputs_of(item)[0]
        if type(item) is not EagerTensor:
            return False
    return True
