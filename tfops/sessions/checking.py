"""The session in which a model is checked: it computes what the graph says, and never hangs."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import Any

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import kernels
from tfops.runtime.registry import describe
from tfops.schema.protos import GraphDef
from tfops.schema.traits import Trait
from tfops.sessions import fetches as fetching
from tfops.sessions.placement import ModelSession, uses_gpu
from tfops.sessions.session import Feeds, Session

# A run is blocked once the process has used under this share of a core for this long.
_IDLE_SHARE, _IDLE_SECONDS = 0.1, 3.0


class BlockedError(GraphError):
    """A node waits for something that nothing in the run provides."""


@contextlib.contextmanager
def full_precision() -> Iterator[None]:
    """With TF32, a GPU keeps only 10 bits of each float32 that it multiplies."""
    was_on = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(was_on)


def turn_off_optimisers(config: tf.compat.v1.ConfigProto) -> tf.compat.v1.ConfigProto:
    config.graph_options.optimizer_options.opt_level = tf.compat.v1.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config


class CheckingSession(ModelSession):
    """Runs without TF32, and without TensorFlow's optimisers unless it `is_optimised`."""

    def __init__(
        self, graph_def: GraphDef, device: str | None, jit: bool, is_optimised: bool = False
    ) -> None:
        self._is_optimised = is_optimised
        self._blockers = []
        self._trace: tf.compat.v1.RunMetadata | None = None
        plain = turn_off_optimisers(tf.compat.v1.ConfigProto()).SerializeToString()
        is_on_gpu = uses_gpu(device)
        for name, node in kernels.all_nodes(graph_def):
            op = describe(node.op)
            if op.has(Trait.MAY_BLOCK):
                self._blockers.append(f"{name!r} ({node.op})")
            if op.has(Trait.CALL) and not is_optimised:  # a call has settings of its own
                node.attr["config_proto"].s, node.attr["config"].s = plain, b""
            if is_on_gpu and "_class" in node.attr:  # or it would follow another node to the CPU
                del node.attr["_class"]
        super().__init__(graph_def, device, jit)

    def restart(self) -> None:
        """Forgets all state: variables, tables, queues and random streams."""
        self._engine.restart()

    def limit(self, seconds: float) -> None:
        """Makes each later run fail with a DeadlineExceededError after this time."""
        self._engine.timeout_ms = round(seconds * 1000)

    @contextlib.contextmanager
    def tracing(self) -> Iterator[tf.compat.v1.RunMetadata]:
        """A block whose last run leaves its step statistics in the metadata."""
        self._trace, self._engine.is_tracing = tf.compat.v1.RunMetadata(), True
        try:
            yield self._trace
        finally:
            self._trace, self._engine.is_tracing = None, False

    def _config(self, graph: tf.Graph) -> tf.compat.v1.ConfigProto:
        config = super()._config(graph)
        # A blocked kernel may keep its thread for ever, and other sessions must not lose one.
        config.use_per_session_threads = bool(self._blockers)
        return config if self._is_optimised else turn_off_optimisers(config)

    def _run(
        self, wanted: fetching.Wanted, feeds: Feeds, metadata: tf.compat.v1.RunMetadata | None
    ) -> list[Any]:
        def run() -> list[Any]:
            return Session._run(self, wanted, feeds, metadata or self._trace)

        with full_precision():
            return self._watched(run) if self._blockers else run()

    def _watched(self, run: Callable[[], list[Any]]) -> list[Any]:
        """A timeout would not do: some of these kernels cannot be cancelled."""
        result: Future[list[Any]] = Future()

        def work() -> None:
            try:
                result.set_result(run())
            except BaseException as error:
                result.set_exception(error)

        (thread := threading.Thread(target=work, daemon=True)).start()
        while True:
            used = time.process_time()
            thread.join(_IDLE_SECONDS)
            if not thread.is_alive():
                return result.result()
            if time.process_time() - used < _IDLE_SHARE * _IDLE_SECONDS:
                threading.Thread(target=self.close, daemon=True).start()  # which may block too
                thread.join(1)
                raise BlockedError(
                    f"the model cannot run alone: {' or '.join(self._blockers[:3])} blocks, and "
                    "nothing in the run releases it; cut the model after that node with `cuts`"
                )
