"""A tf.Graph in which a replacement is built with `ops.*`, on stand-ins for a graph's tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence

import tensorflow as tf

from tfops.errors import GraphError
from tfops.ir import tensors
from tfops.ir.tensors import TensorIr
from tfops.runtime.calls import sources
from tfops.runtime.insts.inst import Inst, outputs_of
from tfops.shapes.tensor import MAX_VALUES
from tfops.types import Array


class Scratch:
    def __init__(self, value_of: Callable[[TensorIr], Array | None]) -> None:
        self.graph = tf.Graph()
        self.originals: dict[str, TensorIr] = {}  # by the names of their stand-ins' nodes
        self._value_of = value_of
        self._stand_ins: dict[int, tf.Tensor] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        token = tensors.rule_scope.set(self)
        try:
            with self.graph.as_default():
                yield
        finally:
            tensors.rule_scope.reset(token)

    def stand_in(self, tensor: TensorIr) -> tf.Tensor:
        """A small constant is one here too, so that TensorFlow can work out shapes from it."""
        if tensor.id not in self._stand_ins:
            value = self.value_of(tensor)
            is_small = value is not None and value.size <= MAX_VALUES
            with self.graph.as_default(), tf.control_dependencies(None):
                if is_small and tensor.dtype not in (tf.variant, tf.resource):
                    made = sources.constant(value, tensor.dtype, name="given")
                else:
                    shape = tensor.symbolic.static_shape
                    made = sources.placeholder(tensor.dtype, shape, name="given")
            self._stand_ins[tensor.id], self.originals[made.op.name] = made, tensor
        return self._stand_ins[tensor.id]

    def value_of(self, tensor: TensorIr | tf.Tensor) -> Array | None:
        own = tensor if isinstance(tensor, TensorIr) else self.originals.get(tensor.op.name)
        return tf.get_static_value(tensor) if own is None else self._value_of(own)

    def results(self, returned: object, olds: Sequence[TensorIr]) -> list[tf.Tensor]:
        """An Inst counts for all its outputs. A literal takes the dtype of what it replaces."""
        is_list = isinstance(returned, list | tuple) and (
            len(olds) != 1 or (len(returned) == 1 and _is_tensor(returned[0]))
        )
        listed: Sequence[object] = returned if is_list else [returned]  # type: ignore[assignment]
        items = [
            x for each in listed for x in (outputs_of(each) if isinstance(each, Inst) else [each])
        ]
        if len(items) != len(olds):
            raise GraphError(f"the replacement gives {len(items)} tensors for {len(olds)}")
        return [
            sources.to_tensor(item, None if hasattr(item, "dtype") else old.dtype)
            for item, old in zip(items, olds, strict=True)
        ]


def _is_tensor(value: object) -> bool:
    return isinstance(value, Inst | TensorIr) or bool(tf.is_tensor(value))
