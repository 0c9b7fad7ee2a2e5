"""Calls an op's lowering, and makes one op of the nodes that it builds."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfops.errors import ArgumentValueError, DTypeError, Error
from tfops.runtime import registry
from tfops.runtime.calls.call import Call
from tfops.runtime.insts.views import EagerView, InstrumentedView, NodeView, View
from tfops.runtime.lowering import results
from tfops.runtime.lowering.gradients import with_gradient
from tfops.runtime.lowering.results import ResultName
from tfops.runtime.registry import Lowering, describe
from tfops.runtime.tf import gradients, nodes
from tfops.schema import kinds, text
from tfops.schema.protos import AttrValue
from tfops.schema.traits import Trait
from tfops.types import Tensors


def apply(lowering: Lowering, call: Call, check_outputs: bool) -> View | None:
    """Builds or runs the lowered op. None if the lowering declines."""
    signature = call.signature
    name = None if call.node_name is None else ResultName(call.node_name, call.inputs)
    if backward := registry.user_gradients.get(signature.op_type):
        outputs = _run_with_gradient(lowering, call, name, backward)
    else:
        outputs = run(lowering, call.grouped_inputs(), call.attrs, name)
    if outputs is None:
        return None
    passed = call.attrs | _derived_dtypes(call, outputs)
    attrs = call.plan.attrs | passed
    if check_outputs:
        require_dtypes(outputs, signature.outputs.flat_dtypes(attrs.get))
    if name is None:
        return EagerView(call.grouped_inputs(), outputs, passed)

    view = results.find_or_add(call.inputs, outputs, name)
    if view.op.type == signature.op_type and view.covers_node():
        return NodeView(view.op)  # the lowering built the op's own node after all
    protos = {
        key: AttrValue(s=lowering.function_attrs.get(key, key).encode())
        if signature.attrs[key].kind is kinds.FUNC
        else signature.attrs[key].encode(value)
        for key, value in attrs.items()
    }
    view.write_tag(signature.op_type, protos)
    if nodes.has_op_callbacks() and not describe(view.op.type).has(Trait.IDENTITY):
        return InstrumentedView(view, outputs)
    return view


def run(
    lowering: Lowering,
    inputs: Sequence[object],
    attrs: Mapping[str, object],
    name: ResultName | None,
) -> list[tf.Tensor] | None:
    """The flat outputs of the lowering's function, or None if it declines."""
    keywords = {k: text.to_text(v) if type(v) is bytes else v for k, v in attrs.items()}
    if lowering.takes_name:
        keywords["name"] = name
    try:
        with contextlib.nullcontext() if name is None else tf.name_scope(name):
            result = lowering.function(*inputs, **keywords)
    except ValueError as error:  # from a function of TensorFlow's that the lowering calls
        if isinstance(error, Error):
            raise
        raise ArgumentValueError(str(error)) from error
    return None if result is NotImplemented else results.flatten(result)


def _run_with_gradient(
    lowering: Lowering,
    call: Call,
    name: ResultName | None,
    backward: Callable[[View, Tensors], list[Any]],
) -> list[tf.Tensor] | None:
    """As `run`, for an op that has a gradient from `tfops.gradient`."""
    with gradients.stop_recording():
        outputs = run(lowering, call.grouped_inputs(), call.attrs, name)
    if outputs is None:
        return None
    attrs, arguments = call.plan.attrs | call.attrs, call.signature.inputs

    def of_tensors(inputs: Tensors, outputs: Tensors, grads: Tensors) -> list[Any]:
        return backward(EagerView(arguments.group(inputs, attrs.get), outputs, attrs), grads)

    return with_gradient(lambda: outputs, call.inputs, of_tensors, name)


def require_dtypes(outputs: Sequence[object], dtypes: Sequence[tf.DType]) -> None:
    got = [t.dtype.name if isinstance(t, tf.Tensor) else type(t).__name__ for t in outputs]
    if got != (wanted := [dtype.name for dtype in dtypes]):
        raise DTypeError(f"its lowering must return tensors of {wanted}, got {got}")


def _derived_dtypes(call: Call, outputs: Tensors) -> dict[str, object]:
    """Fills in a list of output dtypes that the caller left to the op's functions."""
    lists = {arg.type_list_attr for arg in call.signature.outputs}
    derived = [name for name, value in call.attrs.items() if value is None and name in lists]
    return {name: tuple(tensor.dtype for tensor in outputs) for name in derived}
