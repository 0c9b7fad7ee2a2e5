"""`tfops.gradient`, and Insts as the results of gradient functions."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar

import tensorflow as tf

from tfops import autograph
from tfops.errors import ArgumentTypeError, ArgumentValueError, DTypeError, GraphError, ShapeError
from tfops.runtime import registry
from tfops.runtime.insts import wrapping
from tfops.runtime.insts.inst import Inst, OperandInst, inputs_of, outputs_of, signature_of
from tfops.runtime.tf import gradients
from tfops.schema.dtypes import is_continuous

InstT = TypeVar("InstT", bound=Inst)
Grads = ParamSpec("Grads")
Result = TypeVar("Result")

_dispatched: set[str] = set()  # TensorFlow takes one registration for each op


def gradient(
    inst: type[InstT],
) -> Callable[
    [Callable[Concatenate[InstT, Grads], Result]], Callable[Concatenate[InstT, Grads], Result]
]:
    """Makes the decorated function the gradient of an op: the typed `tf.RegisterGradient`.

    The function gets the op's Inst, then a gradient for each output tensor. It returns a tensor, an
    Inst or None for each input, in a tuple if there are several; a list input takes a list. It
    serves under a tape, in a `tf.function` and in a graph, also if the op is lowered, and takes
    the place of an earlier one that was given this way.

    Args:
        inst: The op's Inst class, from a generated package.

    Raises:
        ArgumentValueError: The op has a gradient from elsewhere, such as TensorFlow's own.
    """
    if not (isinstance(inst, type) and issubclass(inst, Inst) and hasattr(inst, "_op_type")):
        raise ArgumentTypeError(
            "gradient: expected an op's Inst class, as in @tfops.gradient(my_ops.MyOpInst)"
        )
    op_type = signature_of(inst).op_type

    def register(
        function: Callable[Concatenate[InstT, Grads], Result],
    ) -> Callable[Concatenate[InstT, Grads], Result]:
        if op_type not in _dispatched:
            if gradients.is_registered(op_type):
                raise ArgumentValueError(
                    f"gradient: {op_type} is in TensorFlow's registry of gradients already, which "
                    "takes no second entry; use tf.custom_gradient around its calls"
                )
            tf.RegisterGradient(op_type)(
                lambda op, *grads: registry.user_gradients[op_type](wrapping.view_of(op), grads)
            )
            _dispatched.add(op_type)
        registry.user_gradients[op_type] = lambda view, grads: _call(function, inst(view), grads)
        return function

    return register


def _call(function: Callable[..., object], inst: Inst, grads: Sequence[Any]) -> list[Any]:
    """Returns a gradient or None for each input tensor."""
    given = map(_dense, grads, outputs_of(inst))
    found, inputs = tf.nest.flatten(_tensors(function(inst, *given))), inputs_of(inst)
    where = f"the gradient of {signature_of(inst).op_type}"
    if len(found) != len(inputs):
        raise GraphError(
            f"{where} returns {len(found)} values for {len(inputs)} inputs; "
            "give None for an input that has no gradient"
        )
    for index, (grad, x) in enumerate(zip(found, inputs, strict=True)):
        if grad is not None and not isinstance(grad, tf.Tensor | tf.IndexedSlices):
            raise ArgumentTypeError(f"{where} returns a {type(grad).__name__} for input {index}")
        if isinstance(grad, tf.Tensor) and is_continuous(x.dtype):
            if grad.dtype.base_dtype != x.dtype.base_dtype:
                raise DTypeError(f"{where} is {grad.dtype.name} for input {index}, {x.dtype.name}")
            if not grad.shape.is_compatible_with(x.shape):
                raise ShapeError(f"{where} has shape {grad.shape} for input {index}, of {x.shape}")
    return list(found)


def _dense(grad: object, output: tf.Tensor) -> object:
    """A gather after the op sends back slices, and an output that is not used may send None."""
    if grad is None:
        return tf.zeros_like(output) if is_continuous(output.dtype) else None
    return tf.convert_to_tensor(grad) if isinstance(grad, tf.IndexedSlices) else grad


@autograph.leave_alone
def _tensors(result: object) -> object:
    """A result with no Inst in it is returned as the same object."""
    if isinstance(result, OperandInst):
        return result.output()
    if isinstance(result, Inst):
        return list(outputs_of(result))
    if not isinstance(result, list | tuple):
        return result
    items = [*map(_tensors, result)]
    return result if all(map(operator.is_, items, result)) else items


gradients.convert_results(_tensors)
