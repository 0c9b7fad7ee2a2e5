"""Runs programs: plainly on the CPU, as functions, or on the device or compiler under test."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfops.errors import DeviceError
from tfops.graphs import devices, kernels
from tfops.sessions.checking import CheckingSession, full_precision, turn_off_optimisers
from tfops.sessions.placement import Executed, ModelSession, executed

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

    @property
    def is_gpu(self) -> bool:
        return devices.kind_of(self.device) != "CPU"

    def __str__(self) -> str:
        name = devices.short_name(self.device)
        return f"XLA on {name}" if self.jit and self.is_gpu else "XLA" if self.jit else name

    def require_device(self, what: str) -> None:
        """Leaves the device itself alone, since workers will need its memory."""
        found = [each.name.replace("physical_", "") for each in tf.config.get_visible_devices()]
        try:
            devices.require_device(devices.parse_device(self.device), found)
        except DeviceError as error:
            raise error.within(f"cannot verify {what}") from None

    def share_gpus(self) -> None:
        """Has a new process take no more GPU memory than its ops need, so that others have some."""
        if not self.is_gpu:
            tf.config.set_visible_devices([], "GPU")
        for gpu in tf.config.get_visible_devices("GPU"):
            tf.config.experimental.set_memory_growth(gpu, True)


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
    subjects: Collection[tf.Operation],
) -> dict[str, Any]:
    """On a GPU, it raises RefusedError unless the work of the `subjects` is done there."""
    wanted = [{key: x.name for key, x in fetches.items()}, [op.name for op in targets]]
    fed = {tensor.name: value for tensor, value in feeds.items()}
    if not target.is_gpu:
        session = ModelSession(graph.as_graph_def(), target.device, target.jit)
        with full_precision(), session:
            return dict(session.run(wanted, fed)[0])
    if len(subjects) == 1 and not target.jit:
        _require_kernel(*subjects)
    session = CheckingSession(graph.as_graph_def(), target.device, target.jit)
    with session, session.tracing() as metadata:
        results = dict(session.run(wanted, fed)[0])
    _require_use(target, list(executed(metadata)), {op.name for op in subjects})
    return results


def _require_kernel(op: tf.Operation) -> None:
    if not kernels.has_kernel(op.type, "GPU", kernels.dtypes_of(op.node_def)):
        raise RefusedError("no kernel for GPU: none of its dtypes has one")


def _require_use(target: Target, nodes: Sequence[Executed], subjects: Collection[str]) -> None:
    """Among the nodes of a lowering, those that only hand data on may run anywhere."""
    if target.jit:
        if not any(node.is_compiled and node.is_accelerated for node in nodes):
            raise RefusedError(f"refused by {target}: nothing was compiled")
        return
    own = [node for node in nodes if node.name in subjects]
    own = own if len(subjects) == 1 else [node for node in own if node.does_work] or own
    if on_cpu := sorted({node.op_type for node in own if node.is_on_cpu}):
        raise RefusedError(f"no kernel for GPU: {', '.join(on_cpu)} ran on the CPU")
    if not any(node.is_accelerated for node in own):
        how = "its kernel works in host memory" if own else "TensorFlow runs no kernel for it"
        raise RefusedError(f"no kernel for GPU: {how}")


def making(tensors: Iterable[tf.Tensor]) -> set[tf.Operation]:
    """Returns the nodes that these tensors are made from."""
    found, pending = set(), [tensor.op for tensor in tensors]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += (tensor.op for tensor in op.inputs)
    return found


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


def first_line(error: BaseException) -> str:
    text = _WHERE_BUILT.sub("", str(error)).strip() or type(error).__name__
    return text.splitlines()[0][:300]
