"""TensorFlow's own fast path for eager ops, which the shortcut calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.runtime.tf.lookup import private

contexts = private("eager:context")
# Takes a context, the op's type and name, its grouped inputs, then attr names and values in turn.
# It infers the other attrs, and tapes and op callbacks see the op.
execute = private("pywrap_tfe:TFE_Py_FastPathExecute")
Declined = private("eager.core:_FallbackException")
Failed = private("eager.core:_NotOkStatusException")
as_op_error: Callable[[Exception], tf.errors.OpError] = private("eager.core:_status_to_exception")


def device_name(context: Any) -> str:
    return context._thread_local_data.device_name  # type: ignore[no-any-return]


def is_available() -> bool:
    """Also tries the attributes that `build` reads for itself, to save a call."""
    try:
        context = contexts.context()
        _ = device_name(context), contexts._context._thread_local_data.is_eager
    except AttributeError:
        return False
    return all([execute, Declined, Failed, as_op_error])
