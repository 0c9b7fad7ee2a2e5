"""Changes the calls that TensorFlow, left alone, would answer wrongly without an error."""

from __future__ import annotations

import itertools
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfops.runtime.calls.call import Call
from tfops.runtime.registry import OpDescription, describe
from tfops.runtime.tf import variables
from tfops.schema import constants, text
from tfops.schema.signature import Signature
from tfops.schema.traits import Trait

_PROCESS, _NUMBERS = uuid.uuid4().hex.encode(), itertools.count()


def for_op(op: OpDescription, signature: Signature) -> list[Callable[[Call], None]]:
    applies = {
        _name_resource: names_resource(op, signature),
        _copy_constant_target: op.has(Trait.IN_PLACE),
        _convert_value: op.has(Trait.CONSTANT),
    }
    return [adjustment for adjustment, wanted in applies.items() if wanted]


def names_resource(op: OpDescription, signature: Signature) -> bool:
    """Whether each call without a `shared_name` is given a resource of its own."""
    takes_name = "shared_name" in signature.attrs and not op.has(Trait.UNNAMED_RESOURCE)
    return takes_name and any(arg.dtype is tf.resource for arg in signature.outputs)


def eager_resource_name(op: OpDescription) -> bytes:
    if op.has(Trait.NAMED_RESOURCE):
        return text.to_bytes(variables.anonymous_name())
    # Else the resource would belong to the kernel, which equal eager calls share.
    return b"%s_%d" % (_PROCESS, next(_NUMBERS))


def type_handle(op_type: str, attrs: Mapping[str, Any], outputs: Sequence[tf.Tensor]) -> None:
    """Gives an eager variable's handle its dtype and shape, which a node gets from inference."""
    if describe(op_type).has(Trait.VARIABLE, Trait.ACCUMULATOR):
        variables.set_type_behind(outputs[0], attrs["dtype"], attrs["shape"])


def _name_resource(call: Call) -> None:
    op = describe(call.signature.op_type)
    if call.attrs["shared_name"]:
        return
    if call.node_name is None:
        call.attrs["shared_name"] = eager_resource_name(op)
    elif op.has(Trait.NAMED_RESOURCE):
        in_function = tf.compat.v1.get_default_graph().building_function
        name = variables.anonymous_name() if in_function else call.node_name
        call.attrs["shared_name"] = text.to_bytes(name)


def _copy_constant_target(call: Call) -> None:
    """A constant that is written to would give another result on each run."""
    written = describe(call.signature.op_type).written_input
    place = next(i for i, slot in enumerate(call.plan.slots) if slot.arg.name == written)
    if call.node_name is not None and _is_constant(call.inputs[place].op):
        copy = tf.raw_ops.DeepCopy(x=call.inputs[place], name=f"{call.node_name}/copy/")
        call.inputs[place] = copy


def _is_constant(op: tf.Operation) -> bool:
    """Whether it is computed from constants alone. It may then share one's memory, or be folded."""
    seen, waiting = {op}, [op]
    while waiting:
        op = waiting.pop()
        if op.op_def.is_stateful or describe(op.type).has(Trait.PLACEHOLDER, Trait.IN_PLACE):
            return False
        waiting += (sources := {tensor.op for tensor in op.inputs} - seen)
        seen |= sources
    return True


def _convert_value(call: Call) -> None:
    call.attrs["value"] = constants.value_as(call.attrs["value"], call.attrs["dtype"])
