"""Running ops eagerly."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager

import tensorflow as tf

from tfops.runtime.tf.lookup import member, private, require
from tfops.runtime.tf.tensors import EagerTensor

_FEATURE = "an eager call"
_context = private("eager.context:context", _FEATURE)
_execute = private("eager:execute", _FEATURE)

# A block that is eager even inside `graph.as_default()`.
eager_mode: Callable[[], AbstractContextManager[None]] = private(
    "eager.context:eager_mode", "work on whole models, or verifying"
)


@contextlib.contextmanager
def eagerly_on_cpu() -> Iterator[None]:
    with eager_mode(), tf.device("/cpu:0"):
        yield


def eager_tensor(value: object, dtype: tf.DType) -> tf.Tensor:
    """The tensor may share an array's memory."""
    context = _context()
    context.ensure_initialized()
    return EagerTensor(value, context.device_name, dtype.as_datatype_enum)


def execute(
    op_type: str,
    output_count: int,
    inputs: Sequence[tf.Tensor],
    attrs: tuple[object, ...],
    name: str | None,
) -> list[tf.Tensor]:
    """Takes flat inputs, and the names and values of all attrs in turn. No tape sees it."""
    require(_execute)
    run = member(_execute, "execute", _FEATURE)  # TensorFlow replaces it while op callbacks are on
    return run(op_type.encode(), output_count, inputs, attrs, _context(), name) or []


def forget_kernels() -> None:
    """Eager kernels are kept between calls, and so is their state, such as a random stream."""
    member(_context(), "clear_kernel_cache", "verifying eager calls")()
