"""Runs graphs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Mapping
from typing import Any, Self

import tensorflow as tf

from tfops.errors import ArgumentTypeError, Error, FeedError, GraphError, RunError, SessionError
from tfops.graphs import elements, graph_defs, kernels
from tfops.graphs.graph_defs import Exportable
from tfops.graphs.lowering import lower
from tfops.runtime.calls import failures
from tfops.runtime.insts.inst import Inst
from tfops.runtime.registry import describe
from tfops.runtime.tf import sessions
from tfops.schema.dtypes import dtype_and_shape
from tfops.schema.protos import GraphDef
from tfops.sessions import feeds as feeding, fetches as fetching
from tfops.sessions.engine import Engine
from tfops.sessions.named_sizes import NamedSizes

Feeds = Mapping[Any, Any] | None

_MISSING_FEED = re.compile(r"You must feed a value for placeholder tensor '([^']+)'")
_UNINITIALISED = re.compile(
    r"(?:Could not find variable|use uninitialized value) (\S+?)\.?(?:\s|$)"
)
_WHERE_BUILT = re.compile(r"\AGraph execution error:\n(.*\nNode: '[^\n]*)?", re.DOTALL)
# With several devices, TensorFlow lists the same error once for each.
_ROOTS = re.compile(r"\A\s*\d+ root error\(s\) found\.\s+\(0\) \w+:|\s+\[\[.*", re.DOTALL)


def run(
    fetches: object, feeds: Feeds = None, *, device: str | None = None, jit: bool = False
) -> Any:
    """Computes `fetches` once, in a new session of their graph, and returns NumPy values.

    The arguments and the errors are those of `Session` and `Session.run`.

    >>> with tf.Graph().as_default():
    ...     y = ops.add_v2(1, 2)
    >>> print(tfops.run(y))
    3
    """
    graph = next(elements.graphs_in([fetches, list(feeds or ())]), None)
    with Session(graph or tf.compat.v1.get_default_graph(), device=device, jit=jit) as session:
        session._engine.may_grow = False
        return session.run(fetches, feeds)


def _runnable(graph_def: GraphDef) -> GraphDef:
    is_stock = not any(describe(node.op).must_lower for _, node in kernels.all_nodes(graph_def))
    return graph_def if is_stock else lower(graph_def)


class Session(sessions.SessionInterface):  # type: ignore[misc, valid-type]
    """Runs one graph, keeping its variables, tables and queues between runs.

    Args:
        graph: A `tf.Graph`. A GraphDef or a GraphIr is imported into a new one, under its nodes'
            own names.
        device: "cpu", "gpu" or a TensorFlow device string, for the nodes that have no device.
        jit: Whether XLA compiles the nodes that it can.
        target: The address of a `tf.distribute.Server`.

    Raises:
        DeviceError: There is no such device.

    >>> with tf.Graph().as_default() as graph:
    ...     x = tfops.placeholder(tfops.int32, [])
    ...     y = ops.square(x)
    >>> with tfops.Session(graph) as session:
    ...     print(session.run(y, {x: 3}))
    9
    """

    def __init__(
        self,
        graph: tf.Graph | GraphDef | Exportable,
        *,
        device: str | None = None,
        jit: bool = False,
        target: str = "",
    ) -> None:
        self._is_imported = isinstance(graph, GraphDef | Exportable)
        if self._is_imported:
            graph = graph_defs.imported(_runnable(graph_defs.graph_def_of(graph)))
        if not isinstance(graph, tf.Graph):
            raise ArgumentTypeError(
                f"Session: expected a tf.Graph, a GraphDef or a GraphIr, got {type(graph).__name__}"
            )
        if graph.building_function:
            raise GraphError("Session: this graph is the body of a tf.function; call that instead")
        self._graph = graph
        self._closed = False
        self._named_sizes = NamedSizes()
        self._engine = Engine(graph, device, jit, target, self._config(graph))

    def _config(self, graph: tf.Graph) -> tf.compat.v1.ConfigProto:
        config = sessions.config()
        config.allow_soft_placement = False
        return config

    @property
    def graph(self) -> tf.Graph:
        """The `tf.Graph` that it runs."""
        return self._graph

    def run(self, fetches: object, feeds: Feeds = None) -> Any:
        """Computes `fetches`, and returns them in the same structure, as NumPy values.

        Args:
            fetches: Any nest of tensors, Insts and names. An Inst gives its one output, a named
                tuple of several, or None if it has none; a list of outputs is a tuple.
            feeds: Values, keyed by tensor, Inst or name.

        Raises:
            FeedError: A feed is missing, or does not fit its tensor.
            RunError: A kernel failed.
            SessionError: The session is closed.
        """
        wanted: fetching.Wanted = []
        if isinstance(fetches, Inst) or not tf.nest.is_nested(fetches):
            read = fetching.expand(fetches, self._graph, wanted)
            return read(self._run(wanted, feeds, None))
        readers = [fetching.expand(leaf, self._graph, wanted) for leaf in tf.nest.flatten(fetches)]
        results = self._run(wanted, feeds, None)
        return tf.nest.pack_sequence_as(fetches, [read(results) for read in readers])

    def placements(self, fetches: object, feeds: Feeds = None) -> dict[str, str]:
        """Runs `fetches`, and returns the device of each node that TensorFlow executed.

        These are the nodes after optimisation: some are folded away, and XLA merges others.
        """
        wanted: fetching.Wanted = []
        for leaf in tf.nest.flatten(fetches):
            fetching.expand(leaf, self._graph, wanted)
        metadata = tf.compat.v1.RunMetadata()
        self._run(wanted, feeds, metadata)
        return {node.name: node.device for part in metadata.partition_graphs for node in part.node}

    def close(self) -> None:
        """Frees the session's state. Closing twice does no harm."""
        self._closed = True
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(
        self, wanted: fetching.Wanted, feeds: Feeds, metadata: tf.compat.v1.RunMetadata | None
    ) -> list[Any]:
        if self._closed:
            raise SessionError("this Session is closed; make a new one")
        if feeds is not None and not hasattr(feeds, "items"):
            raise ArgumentTypeError(f"feeds: expected a dict, got {type(feeds).__name__}")
        fed = [feeding.resolve(key, value, self._graph) for key, value in (feeds or {}).items()]
        self._named_sizes.check(fed)
        if not wanted:
            return []
        try:
            return self._engine.run(wanted, fed, metadata)
        except tf.errors.OpError as error:
            raise self._explained(error) from None
        except Error:
            raise
        except ValueError as error:
            for tensor, value in fed:
                feeding.check_shape(tensor, value)
            raise GraphError(str(error)) from None

    def _explained(self, error: tf.errors.OpError) -> Exception:
        if missing := _MISSING_FEED.search(error.message):
            try:
                tensor = self._graph.get_operation_by_name(missing[1]).outputs[0]
            except KeyError:  # a placeholder inside a function
                return failures.run_error(error, error.message, FeedError)
            message = (
                f"Placeholder {missing[1]!r} needs a feed: a value of {dtype_and_shape(tensor)}"
            )
            return failures.run_error(error, message, FeedError)
        if variable := _UNINITIALISED.search(error.message):
            message = (
                f"the variable {variable[1]!r} has no value in this session yet; "
                "run its initializer or an assignment, or restore a checkpoint"
            )
            return failures.run_error(error, message, RunError)
        message = error.message
        if self._is_imported or self._engine.mirror is not None:  # an import built all the nodes
            message = str(sessions.with_locations(_WHERE_BUILT.sub("", message), self._graph))
        with contextlib.suppress(KeyError):  # the node is inside a function
            op = self._graph.get_operation_by_name(error.node_def.name if error.node_def else "")
            if accelerator := self._engine.accelerator_of(op):
                cause = _ROOTS.sub("", _WHERE_BUILT.sub("", error.message)).strip()
                message = f"{op.type} {op.name!r} failed on {accelerator}: {cause}"
        return failures.run_error(error, message, RunError)
