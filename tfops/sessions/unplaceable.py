"""Finds the nodes that no device of a session can run.

TensorFlow places a whole graph before it runs any part, so one such node would fail every fetch.
Its own way around that, `place_pruned_graph`, turns its optimiser off, and a server ignores it.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Collection, Iterable, Sequence

import tensorflow as tf

from tfops.errors import GraphError, UnavailableFeatureError
from tfops.graphs import devices, kernels
from tfops.graphs.library import called_functions
from tfops.runtime.registry import describe
from tfops.runtime.tf import functions
from tfops.schema.protos import FunctionDef, GraphDef, NodeDef

Opener = Callable[[tf.Graph], tf.compat.v1.Session]


class Unplaceable:
    """The kernel registry names the suspects. TensorFlow then tries to place each on its own."""

    def __init__(self, graph: tf.Graph, available: Sequence[str], open_session: Opener) -> None:
        self.ops: set[tf.Operation] = set()
        self._graph = graph
        self._available = available
        self._open = open_session
        self._verdicts: dict[tuple[object, ...], bool] = {}
        self._first_needed = functools.lru_cache(256)(self._search)

    def screen(self, added: Iterable[tf.Operation]) -> None:
        for op in added:
            signature = describe(op.type).installed
            called = [str(op.get_attr(a)) for a in signature.function_attrs] if signature else []
            key = (op.type, op.device, *called, *(t.dtype for t in (*op.inputs, *op.outputs)))
            if key not in self._verdicts:
                self._verdicts[key] = self._is_suspect(op.node_def) and bool(self._refusal(op))
            if self._verdicts[key] or (self.ops and self._unplaceable_variable(op)):
                self.ops.add(op)

    def require_unneeded(
        self, wanted: Sequence[tf.Tensor | tf.Operation], fed: Collection[tf.Tensor]
    ) -> None:
        """Raises TensorFlow's error for a unplaceable node that the fetches need."""
        names = (tuple(x.name for x in wanted), frozenset(x.name for x in fed))
        if (op := self._first_needed(*names)) is not None:
            while source := self._unplaceable_variable(op):
                op = source
            raise self._refusal(op) or GraphError(f"no device can run the node {op.name!r}")

    def _search(self, wanted: Sequence[str], fed: Collection[str]) -> tf.Operation | None:
        seen, waiting = set(), [*map(self._graph.as_graph_element, wanted)]
        while waiting:
            element = waiting.pop()
            op = element if isinstance(element, tf.Operation) else element.op
            if element.name not in fed and op not in seen:
                if op in self.ops:
                    return op
                seen.add(op)
                waiting += (*op.inputs, *op.control_inputs)
        return None

    def _unplaceable_variable(self, op: tf.Operation) -> tf.Operation | None:
        """That of a ref input, which the stand-in for a unplaceable node cannot feed."""
        signature = describe(op.type).installed
        refs = [t for t in op.inputs if t.dtype != t.dtype.base_dtype]
        found = (tensor.op for tensor in refs if tensor.op in self.ops)
        return next(found, None) if signature and signature.inputs.has_ref else None

    def _is_suspect(self, node: NodeDef) -> bool:
        library = self._library(node)
        parts = (node, *(part for body in library.values() for part in body.node_def))
        try:
            return not all(part.op in library or self._has_kernel(part) for part in parts)
        except UnavailableFeatureError:  # with no registry to ask, every kind of node is tried
            return True

    def _has_kernel(self, node: NodeDef) -> bool:
        found = devices.matching(tf.DeviceSpec.from_string(node.device), self._available)
        dtypes = kernels.dtypes_of(node)
        return any(kernels.has_kernel(node.op, spec.device_type, dtypes) for spec in found)

    def _function(self, name: str) -> FunctionDef | None:
        # Asked eagerly, an imported function would claim its name for the whole process.
        with self._graph.as_default():
            return functions.find(self._graph, name)

    def _library(self, node: NodeDef) -> dict[str, FunctionDef]:
        """The functions that the node calls, and those that they call."""
        found: dict[str, FunctionDef] = {}
        waiting = set(called_functions([node]))
        while waiting:
            name = waiting.pop()
            is_new = name and name not in found and describe(name).installed is None
            if is_new and (function := self._function(name)) is not None:
                found[name] = function
                waiting.update(called_functions(function.node_def))
        return found

    def _refusal(self, op: tf.Operation) -> tf.errors.OpError | None:
        node = NodeDef.FromString(op.node_def.SerializeToString())
        node.attr.pop("_class", None)
        node.input[:] = [f"{op.name}/input{index}" for index in range(len(op.inputs))]
        alone = GraphDef(versions=self._graph.graph_def_versions)
        alone.node.extend([*map(source_like, node.input, op.inputs), node])
        alone.library.function.extend(self._library(node).values())
        with tf.Graph().as_default() as graph:
            tf.graph_util.import_graph_def(alone, name="")
            nothing = tf.no_op()
        try:
            with contextlib.closing(self._open(graph)) as session:
                session.run(nothing)
        except tf.errors.OpError as error:
            return error
        return None


def source_like(name: str, tensor: tf.Tensor) -> NodeDef:
    """A node with no inputs, whose output has the tensor's dtype."""
    dtype = tensor.dtype.base_dtype
    node = NodeDef(name=name, op="Placeholder" if dtype == tensor.dtype else "VariableV2")
    node.attr["dtype"].type = dtype.as_datatype_enum
    node.attr["shape"].shape.CopyFrom(tensor.shape.as_proto())
    return node
