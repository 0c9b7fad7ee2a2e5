"""Tapes, and the gradients of nodes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from types import FunctionType
from typing import Any

import tensorflow as tf

from tfops.runtime.tf.lookup import member, private, require

_OWN = "the gradient of a lowered op"
_THEIRS = "tensorflow."
_registry = private("framework.ops:gradient_registry", "looking up an op's gradient")
_RecordedOp = private("eager.backprop:_MockOp")

# Without the private name, every op is offered to the tapes, of which there may be none.
no_tape_is_recording: Callable[[], bool] = private("pywrap_tfe:TFE_Py_TapeSetIsEmpty") or (
    lambda: False
)
record_gradient = tf.__internal__.record_gradient
record_operation: Callable[..., None] = private("eager.record:record_operation", _OWN)
stop_recording: Callable[[], AbstractContextManager[None]] = private(
    "eager.record:stop_recording", _OWN
)


def set_gradient(op: tf.Operation, gradient: Callable[..., object]) -> None:
    """Overrides the gradient of one node, for `tf.gradients` and for the enclosing function's."""
    member(op, "_gradient_function", _OWN)
    op._gradient_function = gradient


def has_gradient(op_type: str) -> bool:
    require(_registry)
    try:
        return _registry.lookup(op_type) is not None
    except LookupError:
        return False


def is_registered(op_type: str) -> bool:
    """Whether the op has a gradient, or is declared to have none."""
    require(_registry)
    return op_type in _registry.list()


def is_recorded(op: object) -> bool:
    """Whether it is what a tape gives a gradient function in place of a node."""
    return bool(_RecordedOp) and isinstance(op, _RecordedOp)


def recorded_attrs(op: Any) -> dict[str, object]:
    """Those that the call passed or that its inputs determined; some defaults may be missing."""
    return {name: op.get_attr(name) for name in op.attrs[::2]}


def convert_results(convert: Callable[[object], object]) -> None:
    """Passes what users' gradient functions return through `convert`, from now on.

    TensorFlow converts nothing there, and has no hook for it. Its own functions are left alone.
    """
    if not _registry:
        return
    plain = type(_registry)

    @functools.cache
    def converting(function: Callable[..., object]) -> Callable[..., object]:
        @functools.wraps(function)
        def call(*args: object, **kwargs: object) -> object:
            return convert(function(*args, **kwargs))

        return call

    def lookup(self: object, name: str) -> object:
        found = plain.lookup(self, name)
        is_users = type(found) is FunctionType and not str(found.__module__).startswith(_THEIRS)
        return converting(found) if is_users else found

    _registry.__class__ = type(plain.__name__, (plain,), {"__slots__": (), "lookup": lookup})
