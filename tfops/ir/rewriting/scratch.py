"""A tf.Graph in which a replacement is built with `ops.*`, on stand-ins for a graph's tensors."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs import editing, graph_defs
from tfops.graphs.library import Library
from tfops.ir import records, tensors
from tfops.ir.convert import capture
from tfops.ir.nodes import GraphData, NodeIr
from tfops.ir.records import NewId, OpIr
from tfops.ir.rewriting.rebuilding import light_node_def
from tfops.ir.tensors import TensorIr
from tfops.runtime.calls import sources
from tfops.runtime.insts.inst import Inst, outputs_of
from tfops.runtime.lowering import tags
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue
from tfops.schema.traits import Trait
from tfops.shapes.graph import infer
from tfops.shapes.tensor import MAX_VALUES, SymTensor
from tfops.types import Array

_MOST_NODES = 2000  # of a tf.Graph, which serves many replacements since making one is slow


class Scratch:
    def __init__(
        self,
        value_of: Callable[[TensorIr], Array | None],
        current: Callable[[TensorIr], TensorIr],
        new_id: NewId,
        libraries: Sequence[Library],
    ) -> None:
        """The first three are an editor's. Any new functions are added to the `libraries`."""
        self._value_of = value_of
        self._current = current
        self._new_id = new_id
        self._libraries = libraries
        self._start_again()

    def build(
        self, function: Callable[[], object], olds: Sequence[TensorIr]
    ) -> tuple[list[NodeIr], list[TensorIr]] | None:
        """Returns the nodes that the function builds, and its results; or None, as it does."""
        if self._is_spent or self._graph.version > _MOST_NODES:
            self._start_again()
        self._stand_ins.clear()
        self._scope = f"r{next(self._counter)}/"
        token = tensors.rule_scope.set(self)
        try:
            with self._graph.as_default(), self._graph.name_scope(self._scope):
                if (returned := function()) is None:
                    return None
                results = _results(returned, olds)
        finally:
            tensors.rule_scope.reset(token)
        return self._converted(results)

    def stand_in(self, tensor: TensorIr) -> tf.Tensor:
        """A small constant is one here too, so that TensorFlow can work out shapes from it."""
        if tensor.id not in self._stand_ins:
            value = self.value_of(tensor)
            is_small = value is not None and value.size <= MAX_VALUES
            with self._graph.as_default(), self._graph.control_dependencies(None):
                if is_small and tensor.dtype not in (tf.variant, tf.resource):
                    made = sources.constant(value, tensor.dtype, name="given")
                else:
                    shape = tensor.symbolic.static_shape
                    made = sources.placeholder(tensor.dtype, shape, name="given")
            self._stand_ins[tensor.id], self._originals[made.op.name] = made, tensor
        return self._stand_ins[tensor.id]

    def value_of(self, tensor: TensorIr | tf.Tensor) -> Array | None:
        own = tensor if isinstance(tensor, TensorIr) else self._originals.get(tensor.op.name)
        return tf.get_static_value(tensor) if own is None else self._value_of(own)

    def symbolic(self, tensor: tf.Tensor) -> SymTensor:
        if tensor.graph is not self._graph:  # it is in a loop or a branch of the replacement
            return infer(tensor.graph)[tensor]
        return self._converted([tensor])[1][0].symbolic

    def _start_again(self) -> None:
        self._graph, self._is_spent = tf.Graph(), False
        self._originals: dict[str, TensorIr] = {}  # by the names of their stand-ins' nodes
        self._stand_ins: dict[int, tf.Tensor] = {}
        self._counter = itertools.count()

    def _converted(self, results: Sequence[tf.Tensor]) -> tuple[list[NodeIr], list[TensorIr]]:
        """The nodes get ids of the edited graph, and shapes that follow from its own."""
        if any(tensor.graph is not self._graph for tensor in results):
            raise GraphError("the replacement returned a tensor of another graph")
        return self._node_by_node(results) or self._as_a_graph(results)

    def _node_by_node(
        self, results: Sequence[tf.Tensor]
    ) -> tuple[list[NodeIr], list[TensorIr]] | None:
        """Returns None if a node calls a function, or is part of a lowered op or of a loop."""
        needed: dict[str, tf.Operation] = {}
        needs: dict[str, list[str]] = {}
        pending = [tensor.op for tensor in reversed(results)]
        while pending:
            if (name := (op := pending.pop()).name) not in needed:
                if describe(op.type).has(Trait.OLD_CONTROL_FLOW):
                    return None
                earlier = [*(tensor.op for tensor in op.inputs), *op.control_inputs]
                needed[name], needs[name] = op, [each.name for each in earlier]
                pending += earlier
        outputs: dict[str, Sequence[TensorIr]] = {}
        made = []
        for name in graph_defs.in_order(needs, set()):
            if name in self._originals:
                outputs[name] = [self._current(self._originals[name])]
                continue
            op = needed[name]
            cls, attrs = describe(op.type).record, op.node_def.attr
            if (
                cls is None
                or tags.OP in attrs
                or records.field_map_of(cls).signature.function_attrs
            ):
                return None
            inputs = [outputs[tensor.op.name][tensor.value_index] for tensor in op.inputs]
            outputs[name] = self._outputs(op.type, attrs, inputs, [x.dtype for x in op.outputs])
            if (record := capture.record_of(cls, attrs, inputs, outputs[name])) is None:
                return None
            made.append(self._node(name, needs[name][len(inputs) :], record))
        return made, [outputs[tensor.op.name][tensor.value_index] for tensor in results]

    def _as_a_graph(self, results: Sequence[tf.Tensor]) -> tuple[list[NodeIr], list[TensorIr]]:
        graph_def, self._is_spent = self._graph.as_graph_def(), True
        editing.name_functions_by_content(graph_def)
        built = GraphData(*capture.capture(graph_def, [tensor.name for tensor in results]))
        for library in self._libraries:
            library.functions.update(Library.of(graph_def.library).functions)
        now: dict[int, TensorIr] = {}
        made = []
        for node in built.nodes:
            if node.name in self._originals:
                now[node.outputs[0].id] = self._current(self._originals[node.name])
                continue
            inputs, dtypes = [now[x.id] for x in node.inputs], [x.dtype for x in node.outputs]
            outputs = self._outputs(node.op_type, light_node_def(node).attr, inputs, dtypes)
            now.update(zip((x.id for x in node.outputs), outputs, strict=True))
            record = records.rewired(node.operation, inputs, outputs)
            made.append(self._node(node.name, node.control_inputs, record))
        return made, [now[built.tensor(tensor.name).id] for tensor in results]

    def _outputs(
        self,
        op_type: str,
        attrs: Mapping[str, AttrValue],
        inputs: Sequence[TensorIr],
        dtypes: Sequence[tf.DType],
    ) -> list[TensorIr]:
        ids = [self._new_id() for _ in dtypes]
        found = records.infer_outputs(self._libraries[0], op_type, attrs, inputs, ids)
        return list(map(TensorIr.of, ids, found, dtypes))

    def _node(self, name: str, controls: Iterable[str], record: OpIr) -> NodeIr:
        own = (
            other.removeprefix(self._scope) for other in controls if other not in self._originals
        )
        return NodeIr(name.removeprefix(self._scope), "", tuple(own), record)


def _results(returned: object, olds: Sequence[TensorIr]) -> list[tf.Tensor]:
    """An Inst counts for all its outputs. A literal takes the dtype of what it replaces."""
    is_list = isinstance(returned, list | tuple) and (
        len(olds) != 1 or (len(returned) == 1 and _is_tensor(returned[0]))
    )
    listed: Sequence[object] = returned if is_list else [returned]  # type: ignore[assignment]
    items = [x for each in listed for x in (outputs_of(each) if isinstance(each, Inst) else [each])]
    if len(items) != len(olds):
        raise GraphError(f"the replacement gives {len(items)} tensors for {len(olds)}")
    return [
        sources.to_tensor(item, None if hasattr(item, "dtype") else old.dtype)
        for item, old in zip(items, olds, strict=True)
    ]


def _is_tensor(value: object) -> bool:
    return isinstance(value, Inst | TensorIr) or bool(tf.is_tensor(value))
