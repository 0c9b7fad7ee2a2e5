"""The copy of a graph that a session runs, where it cannot run the user's graph as it is."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfops.errors import GraphError
from tfops.schema.protos import AttrValue, GraphDef, NodeDef
from tfops.sessions.unplaceable import source_like


class TooLargeError(GraphError):
    """No GraphDef can hold the graph."""


class Mirror:
    """It has a device on the nodes that have none, marks for XLA, and no unplaceable nodes.

    It follows the original as that grows, so that one session keeps its state throughout.
    """

    def __init__(self, device: tf.DeviceSpec | None, jit: bool) -> None:
        self.graph = tf.Graph()
        self._device = device
        self._jit = jit
        self._copies: dict[str, tf.Operation] = {}

    def counterpart(self, element: tf.Tensor | tf.Operation) -> tf.Tensor | tf.Operation:
        if isinstance(element, tf.Operation):
            return self._copies[element.name]
        return self._copies[element.op.name].outputs[element.value_index]

    def extend(
        self,
        original: tf.Graph,
        added: Sequence[tf.Operation],
        unplaceable: Collection[tf.Operation],
    ) -> None:
        names = {op.name for op in added}
        try:
            whole = original.as_graph_def()
        except (DecodeError, ValueError) as error:
            raise TooLargeError(
                "a graph of 2 GB or more cannot be copied for this session"
            ) from error
        part = GraphDef(library=whole.library, versions=whole.versions)
        kept = names - {op.name for op in unplaceable}
        part.node.extend(self._adapt(node, names) for node in whole.node if node.name in kept)
        part.node.extend(node for op in added if op in unplaceable for node in _stand_in(op))
        earlier: dict[str, tf.Tensor] = {}
        for op in (op for op in added if op not in unplaceable):
            for tensor in op.inputs:
                if tensor.op.name not in names:
                    earlier[tensor.name] = self.counterpart(tensor)
            for control in op.control_inputs:
                if control.name not in names:
                    earlier[f"^{control.name}"] = self._anchor(control)
        with self.graph.as_default():
            copies = tf.graph_util.import_graph_def(
                part, earlier, [op.name for op in added], name=""
            )
        self._copies.update(zip((op.name for op in added), copies, strict=True))

    def _anchor(self, control: tf.Operation) -> tf.Tensor:
        """An import can map a control input only to a tensor, so here is one that follows it."""
        with self.graph.as_default(), tf.control_dependencies([self.counterpart(control)]):
            return tf.constant(0, name="tfops_anchor")

    def _adapt(self, node: NodeDef, imported_with: set[str]) -> NodeDef:
        if self._device is not None:
            own = tf.DeviceSpec.from_string(node.device)
            node.device = self._device.make_merged_spec(own).to_string()
        if self._jit and "_XlaCompile" not in node.attr:
            node.attr["_XlaCompile"].CopyFrom(AttrValue(b=True))
        if "_class" in node.attr:  # an import cannot colocate with a node that is already there
            groups = node.attr["_class"].list.s
            groups[:] = [g for g in groups if g.decode().removeprefix("loc:@") in imported_with]
        return node


def _stand_in(op: tf.Operation) -> list[NodeDef]:
    """It never runs, but its outputs may be fed."""
    sources = [source_like(f"{op.name}/tfops_{i}", tensor) for i, tensor in enumerate(op.outputs)]
    node = NodeDef(name=op.name, op="NoOp", input=[source.name for source in sources])
    if sources:
        node.op = "IdentityN"
        node.attr["T"].list.type.extend(source.attr["dtype"].type for source in sources)
    return [*sources, node]
