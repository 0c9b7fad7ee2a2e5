"""`tfops.lower`: replaces the nodes that have no kernel with their ops' lowerings."""

from __future__ import annotations

from collections.abc import Callable, Mapping, MutableSequence, Sequence

import tensorflow as tf

from tfops.errors import ArgumentTypeError, Error, GraphError
from tfops.graphs import graph_defs, kernels, tensor_names, undefined_ops
from tfops.graphs.library import Library
from tfops.runtime.calls.build import build
from tfops.runtime.calls.sources import placeholder
from tfops.runtime.insts.inst import outputs_of, signature_of
from tfops.runtime.insts.wrapping import class_for
from tfops.runtime.registry import describe
from tfops.schema.protos import FunctionDef, GraphDef, NodeDef, OpDef, TensorShapeProto
from tfops.schema.signature import AttrReader, Signature
from tfops.schema.traits import Trait
from tfops.types import Tensors

StandIn = Callable[[str, tf.DType], tf.Tensor]  # from a tensor's name and dtype to one like it


def lower(graph_def: GraphDef) -> GraphDef:
    """Returns a copy in which ops that have no kernel are stock nodes, in functions too.

    Each replaced node's name goes to the node that yields its result, so fetches stay valid.
    """
    if not isinstance(graph_def, GraphDef):
        raise ArgumentTypeError(f"lower: expected a GraphDef, got {type(graph_def).__name__}")
    result = GraphDef()
    result.CopyFrom(graph_def)
    lower_in_place(result)
    return result


def _has_no_kernel(op_type: str) -> bool:
    return describe(op_type).must_lower


def lower_in_place(
    graph_def: GraphDef,
    stand_in: StandIn | None = None,
    is_wanted: Callable[[str], bool] = _has_no_kernel,
) -> None:
    """`stand_in` is for a caller who knows more of the top-level tensors than the nodes say."""
    _Body(graph_def.node, graph_def, (), stand_in).lower(is_wanted)
    _lower_functions(graph_def, (), is_wanted)


def lower_undefined_in_functions(graph_def: GraphDef, definitions: Sequence[OpDef]) -> None:
    """A function cannot be read while it has an op with no definition in this process.

    `definitions` are those of a model's file. Their defaults go onto every node of such an op.
    """

    def is_wanted(op_type: str) -> bool:
        return describe(op_type).must_lower and not describe(op_type).signature

    wanted = {each.name: each for each in definitions if is_wanted(each.name)}
    for _, node in kernels.all_nodes(graph_def) if wanted else ():
        for attr in wanted[node.op].attr if node.op in wanted else ():
            if attr.name not in node.attr and attr.HasField("default_value"):
                node.attr[attr.name].CopyFrom(attr.default_value)
    _lower_functions(graph_def, definitions, is_wanted)


def _lower_functions(
    graph_def: GraphDef, definitions: Sequence[OpDef], is_wanted: Callable[[str], bool]
) -> None:
    done = 0
    while done < len(graph_def.library.function):  # lowering a loop or a branch adds functions
        _FunctionBody(graph_def.library.function[done], graph_def, definitions).lower(is_wanted)
        done += 1


class _Body:
    """The nodes of a graph. Each lowering is built in a scratch graph, then copied in."""

    def __init__(
        self,
        nodes: MutableSequence[NodeDef],
        graph_def: GraphDef,
        definitions: Sequence[OpDef],
        stand_in: StandIn | None = None,
    ) -> None:
        self._definitions = definitions
        self._stand_in = stand_in or self._placeholder
        self._nodes = nodes
        self._by_name = {node.name: node for node in nodes}
        self._graph_def = graph_def
        self._taken = list(self._by_name)
        self._new_names: dict[str, str] = {}  # of scratch nodes that are copied under another
        # What is known of the outputs of the nodes that are lowered so far.
        self._lowered: dict[str, tf.Tensor] = {}

    def lower(self, is_wanted: Callable[[str], bool]) -> None:
        todo = [node for node in self._nodes if is_wanted(node.op)]
        if not todo:
            return
        self._library = Library(self._graph_def.library.function, self._definitions)
        self._has_old_loop = any(describe(node.op).has(Trait.ENTER) for node in self._nodes)
        scratch = tf.Graph()
        for name in self._taken:
            scratch.unique_name(name)
        library = self._graph_def.library
        with scratch.as_default():
            if any(value.HasField("func") for node in todo for value in node.attr.values()):
                tf.graph_util.import_graph_def(GraphDef(library=library), name="")
            built = {node.name: self._build(node, scratch) for node in _sources_first(todo)}
        ops = scratch.get_operations()
        nodes = []
        for node in self._nodes:
            if node.name in built:
                stand_ins, span = built[node.name]
                nodes += [self._transplant(op, node, stand_ins) for op in ops[span]]
            else:
                nodes.append(node)
        del self._nodes[:]
        self._nodes.extend(nodes)
        known = {function.signature.name for function in library.function}
        added = scratch.as_graph_def().library.function
        library.function.extend(f for f in added if f.signature.name not in known)

    def _build(self, node: NodeDef, scratch: tf.Graph) -> tuple[dict[str, str], slice]:
        """Returns the node's inputs by their stand-ins' names, and the span of the new nodes."""
        data = [name for name in node.input if not name.startswith("^")]
        cls = class_for(node.op)
        signature = signature_of(cls) if cls else self._library.signature(node.op)
        try:
            dtypes = self._input_dtypes(node, data, signature)
            stand_ins = list(map(self._stand_in, data, dtypes))
            start = scratch.version
            if cls and signature:
                read = signature.attr_reader(node.attr)
                attrs = {name: read(name) for name in signature.passed_attrs}
                inst = build(cls, signature.inputs.group(stand_ins, read), attrs, f"{node.name}/")
                outputs = self._named(node.name, outputs_of(inst), inst.op)
            else:
                outputs = self._named(node.name, undefined_ops.build(node, stand_ins), None)
            self._note_outputs(node, signature, outputs)
        except Error as error:
            raise error.within(f"lower: node {node.name!r}") from None
        outside = {tensor.name: name for tensor, name in zip(stand_ins, data, strict=True)}
        return outside, slice(start, scratch.version)

    def _named(self, name: str, outputs: Tensors, result: tf.Operation | None) -> Tensors:
        """Gives the old node's name to one whose first outputs are these, so that fetches hold."""
        graph = tf.compat.v1.get_default_graph()
        if result is None or [*map(id, outputs)] != [*map(id, result.outputs[: len(outputs)])]:
            if not outputs:
                raise GraphError("an op with no definition must have an output")
            outputs = tf.raw_ops.IdentityN(
                input=outputs, name=f"{graph.unique_name(name + '/outputs')}/"
            )
            result = outputs[0].op
        if result.name != name:
            self._new_names |= {result.name: name, name: graph.unique_name(f"{name}/named")}
        return outputs

    def _input_dtypes(
        self, node: NodeDef, data: Sequence[str], signature: Signature | None
    ) -> list[tf.DType]:
        if signature is None:
            return [self._dtype_of(name) for name in data]
        dtypes = signature.inputs.flat_dtypes(signature.attr_reader(node.attr))
        if len(dtypes) != len(data):
            raise GraphError(f"{node.op}: takes {len(dtypes)} inputs, got {len(data)}")
        return dtypes

    def _dtype_of(self, reference: str) -> tf.DType:
        """From the node that yields the tensor, for a reader whose op has no definition."""
        if (tensor := self._lowered.get(tensor_names.short(reference))) is not None:
            return tensor.dtype
        name, _, output = reference.partition(":")
        source = self._by_name.get(name)
        if source is not None and (signature := self._library.signature(source.op)):
            read = signature.attr_reader(source.attr)
            dtypes = signature.outputs.flat_dtypes(read)
            for position, text in enumerate(self._output_names(signature, read)):
                if text == (output or "0"):
                    return dtypes[position]
        raise GraphError(f"the dtype of its input {reference!r} is not known")

    def _placeholder(self, reference: str, dtype: tf.DType) -> tf.Tensor:
        """With the shape that is at hand without importing the graph."""
        name = tensor_names.short(reference)
        shape: tf.TensorShape | TensorShapeProto | None = None
        if name in self._lowered:
            shape = self._lowered[name].shape
        elif (source := self._by_name.get(name)) is not None:
            op = describe(source.op)
            if op.has(Trait.CONSTANT) and "value" in source.attr:
                shape = source.attr["value"].tensor.tensor_shape
            elif op.has(Trait.PLACEHOLDER) and "shape" in source.attr:
                shape = source.attr["shape"].shape
                if not shape.dim and op.has(Trait.OLD_SHAPE_ATTR):
                    shape = shape if self._graph_def.versions.producer >= 22 else None
        return placeholder(dtype, shape)

    def _transplant(self, op: tf.Operation, old: NodeDef, outside: Mapping[str, str]) -> NodeDef:
        new = op.node_def
        new.name, new.device = self._name_of(op), old.device
        new.input[:] = [outside.get(t.name) or self._reference(t) for t in op.inputs]
        new.input.extend(f"^{self._name_of(control)}" for control in op.control_inputs)
        new.input.extend(name for name in old.input if name.startswith("^"))
        if self._has_old_loop and old.input and not op.inputs:  # a constant must join its loop
            new.input.append("^" + tensor_names.source_of(old.input[0]))
        if new.name == old.name:
            for key, value in old.attr.items():
                if key.startswith("_") and key != "_output_shapes":
                    new.attr[key].CopyFrom(value)
        return new

    def _name_of(self, op: tf.Operation) -> str:
        return self._new_names.get(op.name, op.name)

    # A graph and a function differ in how they refer to tensors.

    def _output_names(self, signature: Signature, read: AttrReader) -> list[str]:
        """What follows the node's name and a colon, for each output."""
        return [str(index) for index in range(signature.outputs.flat_length(read))]

    def _reference(self, tensor: tf.Tensor) -> str:
        return tensor_names.reference((self._name_of(tensor.op), tensor.value_index))

    def _note_outputs(self, node: NodeDef, signature: Signature | None, outputs: Tensors) -> None:
        self._lowered.update((self._reference(tensor), tensor) for tensor in outputs)


class _FunctionBody(_Body):
    """The nodes of a function, where a tensor is `node:argument:index`."""

    def __init__(
        self, function: FunctionDef, graph_def: GraphDef, definitions: Sequence[OpDef]
    ) -> None:
        super().__init__(function.node_def, graph_def, definitions)
        self._function = function
        self._arguments = {arg.name: arg.type for arg in function.signature.input_arg}
        self._taken += self._arguments
        self._moved: dict[str, str] = {}

    def lower(self, is_wanted: Callable[[str], bool]) -> None:
        super().lower(is_wanted)
        if not self._moved:
            return
        for node in self._nodes:
            node.input[:] = [self._moved.get(name, name) for name in node.input]
            if (signature := describe(node.op).installed) and signature.is_stateful:
                self._function.signature.is_stateful = True
        for key, name in list(self._function.ret.items()):
            self._function.ret[key] = self._moved.get(name, name)

    def _dtype_of(self, reference: str) -> tf.DType:
        enum = self._arguments.get(reference)
        return tf.as_dtype(enum) if enum else super()._dtype_of(reference)

    def _output_names(self, signature: Signature, read: AttrReader) -> list[str]:
        spans = signature.outputs.spans(read)
        return [f"{name}:{index}" for name, span in spans.items() for index in range(len(span))]

    def _reference(self, tensor: tf.Tensor) -> str:
        op = tensor.op
        signature = describe(op.type).installed or Signature(op.op_def)
        return (
            f"{self._name_of(op)}:{self._output_names(signature, op.get_attr)[tensor.value_index]}"
        )

    def _note_outputs(self, node: NodeDef, signature: Signature | None, outputs: Tensors) -> None:
        if signature is not None:
            names = self._output_names(signature, signature.attr_reader(node.attr))
            old = {f"{node.name}:{name}": t for name, t in zip(names, outputs, strict=True)}
        elif len(outputs) == 1:  # whatever its readers call it
            read = [*self._function.ret.values(), *(name for n in self._nodes for name in n.input)]
            old = {name: outputs[0] for name in read if name.startswith(f"{node.name}:")}
        else:
            raise GraphError(
                f"a function refers to outputs by name, and {node.op} has no definition to give "
                "them; import a package that is generated from its OpDef"
            )
        for name, tensor in old.items():
            self._moved[name] = self._reference(tensor)
            self._lowered[tensor_names.short(name)] = tensor


def _sources_first(nodes: Sequence[NodeDef]) -> list[NodeDef]:
    """So that the dtypes and shapes of one lowered node are known to the next."""
    by_name = {node.name: node for node in nodes}
    needs = {
        node.name: [name for name in map(tensor_names.source_of, node.input) if name in by_name]
        for node in nodes
    }
    return [by_name[name] for name in graph_defs.in_order(needs, set())]
