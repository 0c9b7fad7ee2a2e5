"""The common eager call, with the checks left to TensorFlow.

A kernel on small tensors takes about as long as checking its call does. So a call whose operands
are eager tensors and plain numbers is simply tried. The shortcut declines anything else, and
anything that TensorFlow refuses; the full path then makes the call or says what is wrong with it.
Each Python call here adds some 4% to the op's time, which is why there are so few.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.errors import Error
from tfops.runtime import eager, failures, inference, internals, literals
from tfops.runtime.checker import Checker
from tfops.runtime.inst import OperandInst
from tfops.runtime.internals import EagerTensor, eager_dtype_enum, fast_execute
from tfops.runtime.signature import Arg, Signature
from tfops.runtime.views import EagerView

Shortcut = Callable[[Any, list[Any], dict[str, Any]], EagerView | None]

_KINDS = {int: "int", float: "float"}
_DTYPES = [tf.int8, tf.int16, tf.int32, tf.int64, tf.uint8, tf.uint16, tf.uint32, tf.uint64,
           tf.bfloat16, tf.float16, tf.float32, tf.float64]  # fmt: skip
# By a number's Python type and a dtype's enum: values that surely fit.
_RANGES = {
    python: {
        dtype.as_datatype_enum: (max(float(dtype.min), -(2**31)), min(float(dtype.max), 2**31 - 1))
        for dtype in _DTYPES
        if literals.fits(kind, dtype)
    }
    for python, kind in _KINDS.items()
}


def for_op(checker: Checker) -> Shortcut | None:
    """A function that runs the op on a list of its arguments, or returns None to decline."""
    signature = checker.signature
    if checker.intercepts or checker.unknown_attrs or signature.has_tensor_attr:
        return None
    op_type, specs, outputs = signature.op_type, signature.attrs, signature.outputs
    one_output = len(outputs.all) == 1 and not outputs.has_list
    is_list = [arg.is_list for arg in signature.inputs.all]
    sources = [_dtype_source(signature, arg) for arg in signature.inputs.all]
    no_tape_is_recording, new = internals.no_tape_is_recording, object.__new__

    def run(context: Any, inputs: list[Any], attrs: dict[str, Any]) -> EagerView | None:
        arguments = inputs.copy()
        scalars = None
        position = -1
        for value in inputs:
            position += 1
            kind = type(value)
            if is_list[position]:
                value = _tensor_list(value)
            elif kind is EagerTensor:
                continue
            elif kind is int or kind is float:
                if not (dtype := _dtype(kind, value, value, inputs, *sources[position])):
                    return None
                # TensorFlow converts it, and the view does again only if it is asked.
                scalars = (position, dtype, scalars)
                continue
            elif isinstance(value, OperandInst):
                value = value._view.outputs[0] if type(value._view) is EagerView else None
            elif (kind is list or kind is tuple) and set(map(type, value)) == {int}:
                dtype = _dtype(int, min(value), max(value), inputs, *sources[position])
                value = internals.eager_tensor(context, value, dtype) if dtype else None
            else:
                return None
            if value is None:
                return None
            arguments[position] = value
        flat: list[Any] = []
        try:
            if attrs:
                all_attrs = not no_tape_is_recording()  # only gradients need the defaults
                for name, value in attrs.items():
                    spec = specs[name]
                    if value is not spec.default:
                        last, checked = spec.last
                        value = attrs[name] = checked if value is last else spec.check(value)
                    elif not all_attrs:
                        continue
                    flat += name, spec.for_eager(value) if spec.needs_eager_form else value
            result = fast_execute(context, op_type, None, *arguments, *flat)
        except (Error, internals.NotExecuted):
            return None
        except internals.ExecutionFailed as error:
            if not signature.is_stateful:
                return None
            call = checker.check(inputs, attrs)  # it may have run, and must not run again
            eager.realise(call, context)
            cause = internals.as_op_error(error)
            raise failures.failed_kernel(cause, call.plan.slots, call.inputs) from None
        view = new(EagerView)
        view.operands = arguments
        view.scalars = scalars
        view.outputs = (result,) if one_output else eager.flat_outputs(result, outputs)
        view.attrs = attrs
        return view

    return run


def _tensor_list(values: Any) -> list[tf.Tensor] | None:
    if type(values) is not list and type(values) is not tuple:
        return None
    tensors = []
    for value in values:
        if type(value) is not EagerTensor:
            if not isinstance(value, OperandInst) or type(value._view) is not EagerView:
                return None
            value = value._view.outputs[0]
        tensors.append(value)
    return tensors


def _dtype(
    kind: type, least: float, most: float, inputs: list[Any], peers: list[int], alone: dict[type, int]
) -> int:
    """The enum of the dtype for these numbers, or 0 unless it is plain and they surely fit."""
    dtype = alone.get(kind, 0)
    for position in peers:
        peer = inputs[position]
        if isinstance(peer, OperandInst):
            peer = peer._view.outputs[0]
        if type(peer) is EagerTensor:
            dtype = eager_dtype_enum(peer)
            break
    limits = _RANGES[kind].get(dtype)
    fits = limits is not None and limits[0] <= least <= most <= limits[1]
    # TensorFlow's cache of scalars takes -0.0 for 0.0.
    return dtype if fits and (least or kind is int) else 0


def _dtype_source(signature: Signature, arg: Arg) -> tuple[list[int], dict[type, int]]:
    """The arguments that share this one's dtype; or, with none, its dtype by Python type."""
    args = signature.inputs.all
    if arg.dtype is not None:
        return [], dict.fromkeys(_KINDS, arg.dtype.as_datatype_enum)
    peers = [at for at, peer in enumerate(args) if peer is not arg and peer.type_attr == arg.type_attr]
    takes_variable = any(other.dtype is tf.resource for other in args)
    if peers or arg.is_list or (takes_variable and arg.type_attr in inference.VARIABLE_DTYPE_ATTRS):
        return peers, {}
    attr = signature.attrs[arg.type_attr]
    # TensorFlow would prefer the attr's default, so only where the two agree.
    plain = {int: tf.int32, float: tf.float32}
    return [], {
        python: dtype.as_datatype_enum
        for python, dtype in plain.items()
        if attr.natural_dtype(_KINDS[python]) is dtype
        and (attr.default_proto is None or attr.default is dtype)
    }
