"""Lets XLA fuse the memory-bound parts of a lowering, while its nodes stay plain stock nodes.

The nodes are only marked. TensorFlow compiles them for the first shape that it meets and for any
that comes again, and runs them one by one for the others, so ever-changing sizes cost no
compilation. Exports and TensorFlow Lite see nothing unusual.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from tfops.runtime import internals

# Elements. Below this, tracing and compiling would take longer than thousands of calls.
_WORTHWHILE = 2**16


def fused(like: tf.Tensor) -> contextlib.AbstractContextManager[Any]:
    """Marks the nodes of a block, unless `like`, one of its larger tensors, is small."""
    if tf.executing_eagerly() or _is_small(like):
        return contextlib.nullcontext()
    return internals.xla_cluster()


def call(function: Callable[..., Any], *tensors: tf.Tensor, **options: Any) -> Any:
    """Calls `function`; eagerly and on large tensors, as a graph, since only that can be fused."""
    if not tf.executing_eagerly() or all(map(_is_small, tensors)):
        return function(*tensors, **options)
    kinds = tuple((tensor.dtype, tensor.shape.rank) for tensor in tensors)
    return _traced(function, kinds, tuple(options.items()))(*tensors)


@functools.lru_cache(128)
def _traced(function: Callable[..., Any], kinds: Any, options: Any) -> Any:
    specs = [tf.TensorSpec([None] * rank, dtype) for dtype, rank in kinds]
    graph_function = tf.function(lambda *xs: function(*xs, **dict(options)), autograph=False)
    return graph_function.get_concrete_function(*specs)


def _is_small(tensor: tf.Tensor) -> bool:
    count = tensor.shape.num_elements()
    return count is not None and count < _WORTHWHILE
