"""The definitions that a graph's nodes refer to: ops, and the graph's own functions."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import tensorflow as tf

from tfops.errors import GraphError
from tfops.graphs.graph_defs import Node, Nodes, reachable, read_nodes
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema.protos import FunctionDef, FunctionDefLibrary, NodeDef, OpDef
from tfops.schema.signature import Signature

GRADIENT_ATTR = "_gradient_op_type"  # on a node with a custom gradient: that gradient's name
GROUP_ATTR = "api_implements"  # on functions among which TensorFlow chooses one for the device
# On a node whose op has no definition here, as TensorFlow Lite's custom ops have it.
OUTPUT_TYPES_ATTR = "_output_types"


class Body(NamedTuple):
    """A function, with edges as in a graph."""

    nodes: Nodes  # with one more for each argument
    arguments: list[str]
    results: list[Edge]
    effects: list[str]  # nodes that must have run when it returns


def called_functions(nodes: Iterable[NodeDef]) -> Iterator[str]:
    """The functions and gradients that these nodes name; and their ops, which may be functions."""
    for node in nodes:
        yield node.op
        for key, value in node.attr.items():
            kind = value.WhichOneof("value")
            if kind == "func":
                yield value.func.name
            elif kind == "list":
                yield from (function.name for function in value.list.func)
            elif key == GRADIENT_ATTR:
                yield value.s.decode(errors="replace")


class Library:
    def __init__(self, functions: Iterable[FunctionDef] = (), ops: Iterable[OpDef] = ()) -> None:
        """`ops` are definitions from a model's file, for ops that this process lacks."""
        self.functions = {function.signature.name: function for function in functions}
        self.gradients: dict[str, str] = {}  # from a function to its gradient
        self.custom_gradients: dict[str, str] = {}  # from a GRADIENT_ATTR to its function
        self.ops = {op.name: op for op in ops}
        self.signature = functools.cache(self._signature)
        self.body = functools.cache(self._body)

    @classmethod
    def of(cls, proto: FunctionDefLibrary, ops: Iterable[OpDef] = ()) -> Library:
        library = cls(proto.function, ops)
        library.gradients = {g.function_name: g.gradient_func for g in proto.gradient}
        library.custom_gradients = {
            g.registered_op_type: g.gradient_func for g in proto.registered_gradients
        }
        return library

    def write(self, names: Iterable[str], proto: FunctionDefLibrary) -> None:
        """These functions, with what says that they are or have gradients."""
        kept = set(names)
        proto.function.extend(self.functions[name] for name in self.functions if name in kept)
        for name, gradient in self.gradients.items():
            if {name, gradient} <= kept:
                proto.gradient.add(function_name=name, gradient_func=gradient)
        for name, gradient in self.custom_gradients.items():
            if gradient in kept:
                proto.registered_gradients.add(registered_op_type=name, gradient_func=gradient)

    def used_by(self, names: Iterable[str]) -> set[str]:
        """Those of the names that are functions, and the functions that they need in turn."""
        groups: dict[bytes, list[str]] = {}
        for name, function in self.functions.items():
            if GROUP_ATTR in function.attr:
                groups.setdefault(function.attr[GROUP_ATTR].s, []).append(name)
        alternatives = {name: group for group in groups.values() for name in group}

        def needs(name: str) -> Iterator[str]:
            for table in (self.gradients, self.custom_gradients):
                yield table.get(name, name)
            yield from alternatives.get(name, ())
            if name in self.functions:
                yield from called_functions(self.functions[name].node_def)

        return reachable(names, needs) & self.functions.keys()

    def called_by(self, nodes: Iterable[NodeDef]) -> set[str]:
        """The functions that these nodes run, without gradients or twins for other devices."""

        def needs(name: str) -> Iterator[str]:
            return called_functions(self.functions[name].node_def if name in self.functions else ())

        return reachable(called_functions(nodes), needs) & self.functions.keys()

    def output_dtypes(self, node: NodeDef) -> list[tf.DType]:
        """Empty also where nothing tells them."""
        if signature := self.signature(node.op):
            return signature.outputs.flat_dtypes(signature.attr_reader(node.attr))
        stated = node.attr[OUTPUT_TYPES_ATTR].list.type if OUTPUT_TYPES_ATTR in node.attr else ()
        return list(map(tf.as_dtype, stated))

    def definition(self, like: FunctionDef, body: Body) -> FunctionDef:
        """A function with the signature and attrs of `like`, and another body."""
        function = FunctionDef()
        function.CopyFrom(like)
        for field in ("node_def", "ret", "control_ret"):
            function.ClearField(field)
        arguments = set(body.arguments)

        @functools.cache
        def outputs(name: str) -> list[str]:
            spans = self._spans(like.signature.name, body.nodes[name].proto)
            return [f"{name}:{arg}:{i}" for arg, span in spans.items() for i in range(len(span))]

        def reference(edge: Edge) -> str:
            return edge[0] if edge[0] in arguments else outputs(edge[0])[edge[1]]

        for name, node in body.nodes.items():
            if name not in arguments:
                node.write(name, function.node_def.add(), body.nodes, reference)
        results = zip(function.signature.output_arg, body.results, strict=True)
        function.ret.update({arg.name: reference(edge) for arg, edge in results})
        function.signature.control_output[:] = body.effects
        function.control_ret.update(zip(body.effects, body.effects, strict=True))
        return function

    def _signature(self, op_type: str) -> Signature | None:
        if op_type in self.functions:
            return Signature(self.functions[op_type].signature)
        op = describe(op_type)
        known = op.installed or op.signature
        return Signature(self.ops[op_type]) if not known and op_type in self.ops else known

    def _spans(self, function: str, node: NodeDef) -> Mapping[str, range]:
        signature = self.signature(node.op)
        if signature is None:
            raise GraphError(
                f"function {function!r} uses the op {node.op}, which is not known here; "
                "load its library first"
            )
        return signature.outputs.spans(signature.attr_reader(node.attr))

    def _body(self, name: str) -> Body:
        function = self.functions[name]
        protos = {proto.name: proto for proto in function.node_def}
        spans = functools.cache(lambda node: self._spans(name, protos[node]))

        def resolve(reference: str) -> Edge:
            node, _, rest = reference.partition(":")
            if node not in protos:
                return node, 0
            output, _, index = rest.partition(":")
            if output not in spans(node) or not index.isdecimal():
                raise GraphError(f"function {name!r} uses {reference!r}, which is not known here")
            return node, spans(node)[output].start + int(index)

        arguments = [arg.name for arg in function.signature.input_arg]
        stand_ins = [NodeDef(name=argument, op="_Arg") for argument in arguments]
        results = [resolve(function.ret.get(a.name, "")) for a in function.signature.output_arg]
        nodes = read_nodes([*stand_ins, *protos.values()], resolve)
        effects = sorted(set(function.control_ret.values()))
        for need in (*(source for source, _ in results), *effects):
            if need not in nodes:
                raise GraphError(f"function {name!r} returns {need!r}, which is not in it")
        return Body(nodes, arguments, results, effects)


def is_marked_stateful(nodes: Iterable[Node], library: Library) -> bool:
    """Whether TensorFlow would run these even if nothing needed them. An unknown op counts."""
    signatures = (library.signature(node.proto.op) for node in nodes)
    return any(signature is None or signature.is_stateful for signature in signatures)
