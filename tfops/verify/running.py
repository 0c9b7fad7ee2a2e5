"""Runs programs: plainly on the CPU, as functions, or on the device or compiler under test."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfops.graphs import devices
from tfops.runtime.tf import execution
from tfops.sessions.checking import full_precision, turn_off_optimisers
from tfops.sessions.session import Session

_KERNEL_TIMEOUT_MS = 20_000
_WHERE_BUILT = re.compile(r"Graph execution error:\s*(Detected at .*\nNode: '[^\n]*)?", re.DOTALL)


class RefusedError(Exception):
    """TensorFlow does not run this case, so it proves nothing. The text is a reason to skip."""


@dataclass(frozen=True)
class Target:
    device: str = "cpu"
    jit: bool = False

    @property
    def is_special(self) -> bool:
        return self != Target()

    def __str__(self) -> str:
        return "XLA" if self.jit else f"the {self.device.upper()}"

    def require_device(self) -> None:
        """Leaves the device itself alone, since workers will need its memory."""
        found = [f"/device:{device.device_type}:0" for device in tf.config.list_physical_devices()]
        devices.require_device(devices.parse_device(self.device), found)


def run_plainly(
    graph: tf.Graph,
    fetches: Mapping[str, tf.Tensor],
    targets: Sequence[tf.Operation],
    feeds: Mapping[tf.Tensor, Any],
) -> dict[str, Any]:
    """On the CPU with no optimiser, so that each node's own kernel runs."""
    config = tf.compat.v1.ConfigProto(
        device_count={"GPU": 0}, operation_timeout_in_ms=_KERNEL_TIMEOUT_MS
    )
    with tf.compat.v1.Session(graph=graph, config=turn_off_optimisers(config)) as session:
        return dict(session.run([dict(fetches), list(targets)], dict(feeds))[0])


def run_on(
    target: Target,
    graph: tf.Graph,
    fetches: Mapping[str, tf.Tensor],
    targets: Sequence[tf.Operation],
    feeds: Mapping[tf.Tensor, Any],
) -> dict[str, Any]:
    with full_precision(), Session(graph, device=target.device, jit=target.jit) as session:
        return dict(session.run([dict(fetches), list(targets)], feeds)[0])


class Traced:
    """A `tf.function` of tensors whose sizes it does not know, traced and then run on the CPU."""

    def __init__(
        self,
        program: Callable[..., Mapping[str, tf.Tensor]],
        data: Sequence[tf.Tensor],
        static: Collection[int] = (),
    ) -> None:
        """The function does know the shapes of the data at the positions in `static`."""

        def traced(*inputs: tf.Tensor) -> Mapping[str, tf.Tensor]:
            self.input_shapes = {x.op.name: d.shape for x, d in zip(inputs, data, strict=True)}
            self.tensors = program(*inputs)
            return self.tensors

        specs = [
            tf.TensorSpec(x.shape if position in static else [None] * x.shape.rank, x.dtype)
            for position, x in enumerate(data)
        ]
        self.function = tf.function(traced, autograph=False).get_concrete_function(*specs)
        self.results = values_of(self.function(*data))


def keep(nodes: Sequence[tf.Operation]) -> None:
    """Has the function that is being traced run these nodes, although it returns none of them."""
    with tf.control_dependencies(nodes):
        tf.compat.v1.get_default_graph().control_outputs.append(tf.no_op())


def values_of(tensors: Mapping[str, tf.Tensor]) -> dict[str, Any]:
    """Of eager tensors, as a session would give them."""
    return {label: tensor.numpy() for label, tensor in tensors.items()}


@contextlib.contextmanager
def eagerly_on_cpu() -> Iterator[None]:
    with execution.eager_mode(), tf.device("/cpu:0"):
        yield


def first_line(error: BaseException) -> str:
    text = _WHERE_BUILT.sub("", str(error)).strip() or type(error).__name__
    return text.splitlines()[0][:300]
