"""The one function behind every binding. It picks the call's route to TensorFlow."""

from __future__ import annotations

from typing import Any, TypeVar

import tensorflow as tf

from tfops.errors import Error, GraphError
from tfops.runtime.calls import eager, failures, graph as in_graph, operands, prepared
from tfops.runtime.calls.prepared import shortcuts
from tfops.runtime.calls.shortcut import Shortcut
from tfops.runtime.insts.inst import Inst, signature_of
from tfops.runtime.insts.views import EagerView
from tfops.runtime.tf import fast_path
from tfops.runtime.tf.fast_path import contexts, execute
from tfops.runtime.tf.gradients import no_tape_is_recording
from tfops.runtime.tf.tensors import EagerTensor, SymbolicTensor

InstT = TypeVar("InstT", bound=Inst)

_new = object.__new__


def build(cls: type[InstT], inputs: list[Any], attrs: dict[str, Any], name: str | None) -> InstT:
    """Adds the op to a graph, or runs it. May modify `inputs` and `attrs`.

    `inputs` are grouped, in the definition's order. `attrs` are those that they do not determine.
    """
    # The shortcut is written out here, since each further Python call would show in an eager op's
    # time. If TensorFlow refuses the call, the checked route finds out why.
    context = contexts._context if cls in shortcuts and name is None else None
    if context is None or not context._thread_local_data.is_eager:
        return _checked(cls, inputs, attrs, name)
    shortcut = shortcuts[cls]
    scalars: Any = None
    for value in inputs:
        if type(value) is not EagerTensor or shortcut.has_list:
            if (scalars := shortcut.convert(context, inputs)) is False:
                return _checked(cls, inputs, attrs, name)
            break
    try:
        if attrs:
            flat: list[object] = []
            # Under a tape the defaults are passed too, since gradients read all attrs.
            omitted = shortcut.omitted if no_tape_is_recording() else shortcut.never_omitted
            for key, value in attrs.items():
                if value is omitted[key]:
                    continue
                attr, default, convert = shortcut.attrs[key]
                if convert is not None:
                    attrs[key], value = convert(value)
                elif value is not default:
                    last, checked = attr.last_checked
                    value = attrs[key] = checked if value is last else attr.check(value)
                flat += key, value
            if shortcut.guard is not None:
                shortcut.guard.check(inputs, attrs)
            result = execute(context, shortcut.op_type, None, *inputs, *flat)
        else:
            if shortcut.guard is not None:
                shortcut.guard.check(inputs, attrs)
            result = execute(context, shortcut.op_type, None, *inputs)
    except (Error, fast_path.Declined):
        pass
    except fast_path.Failed as error:
        if shortcut.is_stateful:  # it may have run, and must not run again
            raise _explain(cls, inputs, attrs, fast_path.as_op_error(error)) from None
    else:
        inst = _new(cls)  # `cls(EagerView(...))`, without the two constructors
        view = inst._view = _new(EagerView)
        view.given, view.scalars, view.attrs = inputs, scalars, attrs
        view.outputs = (result,) if shortcut.is_simple else shortcut.finish(result, attrs)
        return inst
    return _checked(cls, inputs, attrs, name)


def _checked(cls: type[InstT], inputs: list[Any], attrs: dict[str, Any], name: str | None) -> InstT:
    try:
        op = prepared.for_class(cls)
        if op.completion:
            op.completion(op.signature, inputs, attrs)
        call = op.checker.check(inputs, attrs)
        default = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        tracing = default is not None and default.building_function
        graph = default if tracing else _graph_of(call.inputs) or default
        if name is not None:
            in_graph.check_name(name, graph)
        if graph is None:
            view = eager.run(op, call, name)
            if op.can_take_shortcut and cls not in shortcuts:  # TensorFlow's context is now ready
                shortcuts[cls] = Shortcut(op.checker, op.declined or op.guard)
            return cls(view)
        if graph is default:
            return cls(in_graph.add(op, call, graph, name))
        if graph.building_function:
            raise GraphError(
                f"an operand belongs to the function {graph.name!r}, whose trace has ended; "
                "return it from that function to use it outside"
            )
        with graph.as_default():
            return cls(in_graph.add(op, call, graph, name))
    except Error as error:
        error.within(signature_of(cls).op_type)
        raise


def _explain(
    cls: type[Inst], inputs: list[Any], attrs: dict[str, Any], cause: tf.errors.OpError
) -> Error:
    """The error of the checks, if they find one; else the kernel's."""
    try:
        call = prepared.for_class(cls).checker.check(inputs, attrs)
        error = failures.failed_kernel(cause, call.plan.slots, call.inputs)
    except Error as refusal:
        error = refusal
    return error.within(signature_of(cls).op_type)


def _graph_of(items: list[Any]) -> tf.Graph | None:
    for item in items:
        if type(item) is SymbolicTensor:
            return item.graph
        if type(item) is operands.Deferred and item.graphs:
            return item.graphs[0]
    return None
