"""Turns TensorFlow's errors into ours."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import tensorflow as tf

from tfops.errors import ArgumentValueError, Error, RunError, ShapeError
from tfops.runtime import registry
from tfops.runtime.calls.plans import Slot
from tfops.schema.dtypes import dtype_and_shape

# TensorFlow follows the cause with a dump of the node, and marks nodes up for its own parser.
_NOISE = re.compile(r" for '\{\{node .*|\{\{function_node [^}]*\}\} ?| ?\[Op:\w+\].*", re.DOTALL)
_ACCELERATOR = re.compile(r"\{\{function_node [^}]*/device:(?!CPU)(\w+:\d+)\}\}")


def refused_node(error: Exception, slots: Sequence[Slot], inputs: Sequence[tf.Tensor]) -> Error:
    """For a node that TensorFlow would not add. Its dtypes are right, so a shape is wrong."""
    cause = _NOISE.sub("", getattr(error, "message", None) or str(error)).rstrip(". ")
    if not inputs:
        return ArgumentValueError(cause)
    return ShapeError(f"{cause}. {_operands(slots, inputs)}")


def failed_kernel(
    error: tf.errors.OpError, slots: Sequence[Slot], inputs: Sequence[tf.Tensor]
) -> Error:
    cause = _NOISE.sub("", error.message).rstrip(". \n")
    if accelerator := _ACCELERATOR.search(error.message):
        cause = f"on {accelerator[1]}: {cause}"
    return run_error(error, f"{cause}. {_operands(slots, inputs)}" if inputs else cause)


def run_error(error: tf.errors.OpError, message: str, base: type = RunError) -> Error:
    """An error that `except tfops.Error` and `except tf.errors.OutOfRangeError` both catch."""
    result = _both(base, error.__class__)(error.node_def, error.op, message)
    result.args = (message,)
    return result


@functools.cache
def _both(ours: type, theirs: type[tf.errors.OpError]) -> type[Error]:
    invalid = issubclass(theirs, tf.errors.InvalidArgumentError)
    bases = (ours, theirs, ValueError) if invalid else (ours, theirs)
    members = {
        "__init__": theirs.__init__,
        "__module__": ours.__module__,
        # The class has no importable name, so it is pickled as a call of `run_error`.
        "__reduce__": lambda self: (run_error, (theirs(None, None, ""), str(self), ours)),
    }
    return type(ours.__name__, bases, members)


def _operands(slots: Sequence[Slot], inputs: Sequence[tf.Tensor]) -> str:
    named = registry.named_shapes(inputs[:12])
    shown = [
        f"{slot.label} is {x.dtype.name + shape if shape else dtype_and_shape(x)}"
        for slot, x, shape in zip(slots, inputs, named, strict=False)
    ]
    return f"Here {', '.join(shown)}{', ...' if len(inputs) > 12 else ''}."
