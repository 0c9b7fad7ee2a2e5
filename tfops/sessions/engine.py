"""Keeps a session of TensorFlow's in step with a graph that grows.

It runs the user's graph itself while it can. A `mirror` takes that one's place for a device, for
XLA, and to leave `unplaceable` nodes out. State cannot move to another session, so a graph that has
state and may still grow gets its mirror from the start.
"""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import devices, kernels
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.sessions import feeds
from tfops.sessions.mirror import Mirror, TooLargeError
from tfops.sessions.unplaceable import Unplaceable
from tfops.types import Array

Element: TypeAlias = tf.Tensor | tf.Operation


class Engine:
    def __init__(
        self,
        graph: tf.Graph,
        device: str | None,
        jit: bool,
        target: str,
        config: tf.compat.v1.ConfigProto,
    ) -> None:
        self.may_grow = True
        self.timeout_ms = 0  # of each run; 0 is none
        self.is_tracing = False
        self.mirror: Mirror | None = None
        self._graph = graph
        self._device = None if device is None else devices.parse_device(device)
        self._jit = jit
        self._target = target
        self._lock = threading.Lock()
        self._version = 0
        self._has_state = self._copy_feeds = False
        self._output_counts: dict[tf.Operation, int] = {}  # of the nodes that call functions

        self._config = config
        # An accelerator hands nodes that it has no kernel for to the CPU.
        self._config.allow_soft_placement |= devices.kind_of(device) not in ("CPU", None)
        self._session = self._open(graph)
        self._devices: list[str] = []
        self._unplaceable = Unplaceable(graph, self._devices, self._open)
        if self._device is not None:
            try:
                self._list_devices()
                devices.require_device(self._device, self._devices)
            except Exception:
                self.close()
                raise

    def run(
        self,
        wanted: Sequence[Element],
        fed: Sequence[tuple[tf.Tensor, Array]],
        metadata: tf.compat.v1.RunMetadata | None,
    ) -> list[object]:
        if self._version != self._graph.version:
            self._catch_up()
        if self._copy_feeds:
            fed = [(tensor, value.copy()) for tensor, value in fed]
        if self.mirror is not None:
            self._check(wanted, fed)
            wanted = [self.mirror.counterpart(element) for element in wanted]
            fed = [(self.mirror.counterpart(tensor), value) for tensor, value in fed]
        options = None
        if metadata or self.timeout_ms:
            options = tf.compat.v1.RunOptions(
                output_partition_graphs=bool(metadata), timeout_in_ms=self.timeout_ms
            )
            options.trace_level = options.SOFTWARE_TRACE if self.is_tracing else options.NO_TRACE
        if len(wanted) == 1:  # TensorFlow takes longer over a list
            return [self._session.run(wanted[0], dict(fed), options, metadata)]
        return list(self._session.run(wanted, dict(fed), options, metadata))

    def close(self) -> None:
        self._session.close()

    def restart(self) -> None:
        """Forgets all state: variables, tables, queues and random streams."""
        self._session.close()
        self._session = self._open(self.mirror.graph if self.mirror else self._graph)

    def accelerator_of(self, op: tf.Operation) -> str | None:
        """Returns the one on which TensorFlow places a node, unless that runs on the CPU."""
        own = tf.DeviceSpec.from_string(op.device)
        wanted = self._device.make_merged_spec(own) if self._device else own
        dtypes = kernels.dtypes_of(op.node_def)
        for spec in devices.matching(wanted, self._devices):
            if spec.device_type != "CPU" and kernels.has_kernel(op.type, spec.device_type, dtypes):
                return devices.short_name(spec.to_string())
        return None

    def _open(self, graph: tf.Graph) -> tf.compat.v1.Session:
        return tf.compat.v1.Session(self._target, graph, self._config)

    def _list_devices(self) -> None:
        if not self._devices:
            with contextlib.closing(self._open(tf.Graph())) as session:
                self._devices += (found.name for found in session.list_devices())

    def _check(self, wanted: Sequence[Element], fed: Sequence[tuple[tf.Tensor, Array]]) -> None:
        """What TensorFlow would check, had it the user's graph."""
        for tensor, value in fed:
            feeds.check_shape(tensor, value)
            if not self._graph.is_feedable(tensor):
                raise GraphError(f"{tensor.name!r} may not be fed: other nodes rely on its value")
        for element in wanted:
            if not self._graph.is_fetchable(element):
                raise GraphError(f"{element.name!r} is inside a branch or a loop")
        if self._unplaceable.ops:
            self._unplaceable.require_unneeded(wanted, [tensor for tensor, _ in fed])

    def _catch_up(self) -> None:
        """Takes in the nodes that were added since the last run."""
        with self._lock:
            everything = self._graph.get_operations()
            added = everything[self._version :]
            self._list_devices()
            if self._config.allow_soft_placement:  # it would also accept a device that is not there
                for device in {op.device for op in added} - {""}:
                    devices.require_device(devices.parse_device(device), self._devices)
            self._unplaceable.screen(added)
            is_outdated = self._has_outdated_node()
            has_state = self._has_state or any(op.op_def.is_stateful for op in added)
            needs_mirror = bool(
                self._is_directed()
                or self._unplaceable.ops
                or (has_state and self.may_grow and not self._graph.finalized)
            )
            mirror = None
            if needs_mirror and (is_outdated or self.mirror is None):
                mirror = self._new_mirror(everything)
            if is_outdated or mirror:
                # The old session is not closed, since another thread may be running it.
                self._session = self._open(mirror.graph if mirror else self._graph)
                self.mirror = mirror
            elif self.mirror is not None and added:
                self.mirror.extend(self._graph, added, self._unplaceable.ops)
            self._has_state = has_state
            # TensorFlow may use a fed array's memory, which these ops would write to.
            self._copy_feeds |= any(describe(op.type).has(Trait.IN_PLACE) for op in added)
            calls = [op for op in added if _calls_functions(op)]
            self._output_counts = {op: len(op.outputs) for op in (*self._output_counts, *calls)}
            self._version = len(everything)

    def _is_directed(self) -> bool:
        """Whether the user asked for what only a mirror can give."""
        return self._jit or (self._device is not None and len(self._devices) > 1)

    def _new_mirror(self, everything: Sequence[tf.Operation]) -> Mirror | None:
        mirror = Mirror(self._device, self._jit)
        try:
            mirror.extend(self._graph, everything, self._unplaceable.ops)
        except TooLargeError:
            if self._is_directed():
                raise
            self.may_grow = False  # the graph then runs as it is, as in TensorFlow's session
            return None
        return mirror

    def _has_outdated_node(self) -> bool:
        """`tf.gradients` gives a loop or a branch further outputs, which a session never sees."""
        changed = [op for op, count in self._output_counts.items() if len(op.outputs) != count]
        if changed and self._has_state:
            message = (
                f"the gradient of {changed[0].name!r} was added after this session had run, and "
                "its state cannot move to the changed graph; add gradients first, or open a new "
                "session"
            )
            raise tf.errors.InvalidArgumentError(None, changed[0], message)
        return bool(changed)


def _calls_functions(op: tf.Operation) -> bool:
    signature = describe(op.type).installed
    return bool(signature and signature.function_attrs)
