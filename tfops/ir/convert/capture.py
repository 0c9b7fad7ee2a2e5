"""From a TensorFlow graph to the IR."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfops.errors import ArgumentTypeError, Error, GraphError
from tfops.graphs import elements, graph_defs, tensor_names
from tfops.graphs.graph_defs import GraphSource, Node
from tfops.graphs.library import Library
from tfops.graphs.tagged import Tag, lowered_parts
from tfops.graphs.tensor_names import Edge
from tfops.ir import attr_values, records
from tfops.ir.constants import ConstantIr
from tfops.ir.convert.functions import with_own_functions
from tfops.ir.nodes import NodeIr, OutputIr, functions_of
from tfops.ir.records import OpaqueOpIr, OpIr, Record
from tfops.ir.tensors import TensorIr
from tfops.runtime.lowering import tags
from tfops.runtime.registry import describe
from tfops.schema.protos import AttrValue, GraphDef, NodeDef
from tfops.schema.traits import Trait
from tfops.shapes.graph import walked
from tfops.shapes.records import open_functions, opened_node


def capture(source: GraphSource, outputs: Iterable[Any] | None) -> tuple[Any, ...]:
    """The fields of a GraphIr."""
    if isinstance(outputs, str):
        raise ArgumentTypeError(f"argument 'outputs': expected a list of names, got {outputs!r}")
    graph_def = graph_defs.graph_def_of(source)
    wanted = None if outputs is None else _names(list(outputs), getattr(source, "graph", source))
    if isinstance(source, tf.types.experimental.ConcreteFunction):
        _bind_constants(graph_def, source)
        if wanted is None:
            effects = [f"^{op.name}" for op in source.graph.control_outputs]
            returned = tf.nest.flatten(source.structured_outputs, expand_composites=True)
            count = sum(item is not None for item in returned)  # a tape adds to `outputs`
            wanted = [tensor.name for tensor in source.outputs[:count]] + effects
    capturing = _Capture(graph_def)
    if (
        isinstance(graph := getattr(source, "graph", source), tf.Graph)
        and graph_def.library.function
    ):
        # Take the functions without the added shapes: TensorFlow refuses two bodies under one name.
        plain = graph.as_graph_def().library.function
        capturing.library.functions.update((f.signature.name, f) for f in plain)
    return capturing.fields(wanted)


def capture_whole(graph_def: GraphDef, fetches: Sequence[str]) -> tuple[Any, ...]:
    """With these outputs and `^targets`, and also the nodes that they do not need."""
    return _Capture(graph_def).fields(fetches, is_whole=True)


def _names(outputs: list[Any], graph: tf.Graph | GraphDef) -> list[str]:
    if isinstance(graph, tf.Graph) and any(g is not graph for g in elements.graphs_in(outputs)):
        raise GraphError("argument 'outputs': one of them is in another graph")
    return [name for output in outputs for name in elements.names_of(output)]


def _bind_constants(graph_def: GraphDef, function: tf.types.experimental.ConcreteFunction) -> None:
    """A captured eager tensor becomes a Const. A captured variable stays an input."""
    values = {
        inner.op.name: outer
        for outer, inner in function.graph.captures
        if hasattr(outer, "numpy") and outer.dtype not in (tf.resource, tf.variant)
    }
    for node in graph_def.node:
        if node.name in values and describe(node.op).has(Trait.PLACEHOLDER):
            node.op = "Const"
            del node.attr["shape"]
            ConstantIr.of(values[node.name]).write(node.attr["value"].tensor)


class _Capture:
    def __init__(self, graph_def: GraphDef) -> None:
        self._graph_def = graph_def
        self._nodes = nodes = graph_defs.read_nodes(graph_def.node)
        self.library = Library.of(graph_def.library)
        self._shapes, self._walker = walked(graph_def, nodes, self.library, {}, strict=False)
        self._tensors: dict[Edge, TensorIr] = {}
        self._ids = itertools.count()
        self._tags = {name: tag for name, node in nodes.items() if (tag := self._lowered(node))}
        self._parts = lowered_parts(nodes, self._tags)

    def fields(self, wanted: Sequence[str] | None, is_whole: bool = False) -> tuple[Any, ...]:
        if self._walker.doubts_records:  # a body is read by itself, with what its records say
            open_functions(self.library, self._walker.calls)
            self._nodes = {
                name: node._replace(proto=opened_node(node.proto))
                for name, node in self._nodes.items()
            }
        edges, targets = self._fetches(wanted or ())
        self._untag_shared_effects()
        nodes = self._logical_nodes()
        if wanted is None or is_whole:
            roots = [name for name in nodes if name not in self._parts]
        else:
            roots = []
        roots += [self._logical_edge(edge)[0] for edge in edges] + targets
        kept = graph_defs.reachable(roots, lambda name: nodes[name].needs)
        nodes = {name: node for name, node in nodes.items() if name in kept}
        self._make_tensors(nodes)
        if wanted is None:
            used = {need for node in nodes.values() for need in node.needs}
            last = [name for name in nodes if name not in used]
            edges = [(name, slot) for name in last for slot in self._slots(name)]
            targets = [name for name in last if not self._slots(name)]
        captured = [self._node(name, node) for name, node in nodes.items()]
        outputs = [
            OutputIr(tensor_names.of(n, i), self._tensors[self._logical_edge((n, i))])
            for n, i in edges
        ]
        versions = self._graph_def.versions
        accepted = versions.producer, versions.min_consumer, versions.bad_consumers
        return captured, outputs, targets, functions_of(self.library), *accepted

    def _fetches(self, wanted: Iterable[str]) -> tuple[list[Edge], list[str]]:
        """A node with no outputs, or one written as `^name`, is a target."""
        edges, targets = [], []
        for text in wanted:
            name, index = tensor_names.edge(text.removeprefix("^"))
            if name in self._nodes and (
                text[0] == "^" or (text == name and not self._shapes[name])
            ):
                targets.append(name)
            elif index < len(self._shapes.get(name, ())):
                edges.append((name, index))
            else:
                raise GraphError(f"the graph has no tensor {text!r}")
        return list(dict.fromkeys(edges)), targets

    # Lowered ops.

    def _lowered(self, node: Node) -> Tag | None:
        """The tag of an op that can be lowered again. A traced If or While is already stock."""
        tag = Tag.of(node)
        if tag is None or not (describe(tag.op_type).record and describe(tag.op_type).must_lower):
            return None
        return with_own_functions(tag, node, self._nodes, self.library)

    def _untag_shared_effects(self) -> None:
        """A part that other nodes read stays beside the record, and so runs twice.

        If a part has an effect, the op is left as its stock nodes instead.
        """
        reads = [(name, edge) for name, node in self._nodes.items() for edge in node.inputs]
        shared = {
            self._parts[source]
            for reader, (source, _) in (reads if self._parts else [])
            if source in self._parts
            and self._parts[source] not in (reader, self._parts.get(reader))
        }
        for part, owner in self._parts.items():
            op_type = self._nodes[part].proto.op
            signature = self.library.signature(op_type)
            has_effect = not signature or signature.is_stateful
            if owner in shared and has_effect and not describe(op_type).has(Trait.ASSERTION):
                self._tags.pop(owner, None)
        self._parts = lowered_parts(self._nodes, self._tags)

    def _logical_edge(self, edge: Edge) -> Edge:
        """The IdentityN at the end of a lowering also hands on the op's inputs."""
        name, slot = edge
        while name in self._tags and slot not in self._tags[name].output_slots:
            name, slot = self._nodes[name].inputs[slot]
        return name, slot

    def _logical_nodes(self) -> dict[str, Node]:
        """With the edges that each has once lowered ops are single nodes."""
        if not self._tags:
            return self._nodes
        controls = {name: list(node.controls) for name, node in self._nodes.items()}
        for part, owner in self._parts.items():
            controls[owner] += self._nodes[part].controls
        nodes = {}
        for name, node in self._nodes.items():
            control_inputs = controls[name]
            if name not in self._parts:
                control_inputs = [self._parts.get(other, other) for other in control_inputs]
            inputs = self._tags[name].inputs if name in self._tags else node.inputs
            unique = [other for other in dict.fromkeys(control_inputs) if other != name]
            nodes[name] = Node(node.proto, list(map(self._logical_edge, inputs)), unique)
        return nodes

    def _slots(self, name: str) -> Sequence[int]:
        return (
            self._tags[name].output_slots if name in self._tags else range(len(self._shapes[name]))
        )

    # Records.

    def _make_tensors(self, nodes: Mapping[str, Node]) -> None:
        dtypes = {name: self._dtypes(node, "outputs") for name, node in nodes.items()}
        # Where an op is not known here, its readers may tell what it yields.
        from_readers = {
            edge: dtype
            for name, node in nodes.items()
            if name not in self._tags and any(not dtypes[source] for source, _ in node.inputs)
            for edge, dtype in zip(node.inputs, self._dtypes(node, "inputs"), strict=False)
        }
        for name in nodes:
            for slot in self._slots(name):
                dtype = (
                    dtypes[name][slot]
                    if slot < len(dtypes[name])
                    else from_readers.get((name, slot), tf.variant)
                )
                known = self._shapes[name][slot]
                self._tensors[name, slot] = TensorIr.of(next(self._ids), known, dtype)

    def _dtypes(self, node: Node, side: str) -> list[tf.DType]:
        signature = self.library.signature(node.proto.op)
        if signature is None:
            return self.library.output_dtypes(node.proto) if side == "outputs" else []
        args = signature.inputs if side == "inputs" else signature.outputs
        try:
            return args.flat_dtypes(signature.attr_reader(node.proto.attr))
        except GraphError as error:
            raise error.within(f"node {node.proto.name!r}") from None

    def _node(self, name: str, node: Node) -> NodeIr:
        proto, tag = node.proto, self._tags.get(name)
        inputs = tuple(self._tensors[edge] for edge in node.inputs)
        outputs = tuple(self._tensors[name, slot] for slot in self._slots(name))
        extra = [key for key in proto.attr if key != "_output_shapes"]
        operation: OpIr | None
        if tag is not None:
            operation = record_of(describe(tag.op_type).record, tag.attrs, inputs, outputs)
            if operation is None:
                raise GraphError(f"node {name!r}: its tag does not fit the op {tag.op_type}")
            extra = [key for key in extra if key[0] == "_" and not tags.is_tag_attr(key)]
        else:
            cls = None if proto.op in self.library.functions else describe(proto.op).record
            operation = record_of(cls, _declaring(proto, outputs), inputs, outputs)
            if isinstance(operation, Record):
                extra = [key for key in extra if key not in records.attrs_of(operation)]
            else:
                own = attr_values.raw_attrs(
                    (key, proto.attr[key]) for key in extra if key[0] != "_"
                )
                operation = OpaqueOpIr(proto.op, inputs, outputs, own)
                extra = [key for key in extra if key[0] == "_"]
        others = attr_values.raw_attrs((key, proto.attr[key]) for key in extra)
        return NodeIr(name, proto.device, tuple(node.controls), operation, others)


def _declaring(node: NodeDef, outputs: Sequence[TensorIr]) -> Mapping[str, AttrValue]:
    """Its attrs. A placeholder declares a shape that was only recorded, so that it is enforced."""
    if not describe(node.op).has(Trait.PLACEHOLDER) or outputs[0].shape is None:
        return node.attr  # type: ignore[no-any-return]
    return {**node.attr, "shape": AttrValue(shape=outputs[0].get_shape().as_proto())}


def record_of(
    cls: type[Record] | None,
    protos: Mapping[str, AttrValue],
    inputs: Sequence[TensorIr],
    outputs: Sequence[TensorIr],
) -> Record | None:
    """None for a node that the record could not hold without loss."""
    if cls is None:
        return None
    signature = records.field_map_of(cls).signature
    try:
        values = {
            name: attr_values.from_proto(attr, signature.attr_proto(protos, name))
            for name, attr in signature.attrs.items()
        }
        record = records.assemble(cls, inputs, outputs, values)
    except Error:
        return None
    return (
        record
        if all(records.attrs_of(record)[n] == values[n] for n in signature.inferred_attrs)
        else None
    )
