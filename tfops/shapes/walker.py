"""Applies the rules to the nodes of a GraphDef, and to the bodies of its functions."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfops.errors import DTypeError, Error, GraphError
from tfops.graphs import frames, tensor_arrays
from tfops.graphs.graph_defs import Node
from tfops.graphs.library import Library
from tfops.graphs.tagged import Tag, lowered_parts
from tfops.graphs.tensor_names import Edge
from tfops.runtime.registry import describe
from tfops.schema import kinds
from tfops.schema.protos import AttrValue, TensorProto
from tfops.schema.signature import Signature
from tfops.schema.traits import Trait
from tfops.shapes import floats, records
from tfops.shapes.calls import Calls
from tfops.shapes.conditions import SymbolGen
from tfops.shapes.context import Op
from tfops.shapes.errors import CannotInferError, ErrorKind, InferShapesError
from tfops.shapes.inside import Floats
from tfops.shapes.records import recorded_shapes
from tfops.shapes.rule import is_stock, rule_for, sees_inside
from tfops.shapes.rules.control import settle
from tfops.shapes.static import StaticShapes
from tfops.shapes.tensor import (
    FOLLOWED_DTYPES,
    OPEN_RANK,
    StaticShape,
    SymTensor,
    join_provisos,
    with_provisos,
)

MAX_PROVISOS = 32  # of one tensor, which hands them all on to the next
_NOT_YET = SymTensor.unknown("it comes from a later turn of a loop")


class Walker:
    def __init__(self, library: Library, sym_gen: SymbolGen, doubts_records: bool = False) -> None:
        """If it `doubts_records`, it takes only ranks from them."""
        self.doubts_records = doubts_records
        self.calls: dict[str, list[Sequence[SymTensor]]] = {}  # the inputs of each function
        self.library = library
        self.sym_gen = sym_gen
        self._static = StaticShapes()
        self._calls = Calls(sym_gen)
        self._trusts_records = True

    def walk(
        self, nodes: Mapping[str, Node], given: Mapping[Edge, SymTensor], strict: bool = True
    ) -> dict[str, list[SymTensor]]:
        """The outputs of each node. Unless `strict`, those of one that cannot run are unknown."""
        tags = {name: tag for name, node in nodes.items() if (tag := self._usable_tag(node))}
        # The conditions and errors of two kinds of node are dropped: the parts of a lowered op,
        # whose own rule states them, and the nodes after a Switch, which may never run.
        parts = lowered_parts(nodes, tags)
        after_switch: set[str] = set()
        conditions = self.sym_gen.conditions
        counts = self.output_counts(nodes)
        found: dict[str, list[SymTensor]] = {}
        unfollowed = tensor_arrays.off_flow(nodes)

        def at(edge: Edge) -> SymTensor:
            return found[edge[0]][edge[1]] if edge[0] in found else _NOT_YET

        def visit(step: frames.Step) -> None:
            if isinstance(step, str):
                visit_node(step, nodes[step])
                return
            stated = len(conditions)
            after_switch.update(n for n, (e, _) in step.carried.items() if e[0] in after_switch)

            def turn(state: list[SymTensor]) -> list[SymTensor]:
                del conditions[stated:]
                for name, tensor in zip(step.carried, state, strict=True):
                    found[name] = [tensor, SymTensor(())]
                for inner in step.steps:
                    if not (isinstance(inner, str) and inner in step.carried):
                        visit(inner)
                return [at(later) for _, later in step.carried.values()]

            start = [at(first) for first, _ in step.carried.values()]
            state = settle(Op({}, self.sym_gen), start, turn)
            if any(
                x.provisos != found[n][0].provisos for n, x in zip(step.carried, state, strict=True)
            ):
                turn(state)

        def visit_node(name: str, node: Node) -> None:
            if describe(node.proto.op).has(Trait.SWITCH) or (
                after_switch and not after_switch.isdisjoint(node.needs)
            ):
                after_switch.add(name)
            is_dropped, stated = name in parts or name in after_switch, len(conditions)
            try:
                if (name, 0) in given and counts[name] == 1:
                    outputs = [given[name, 0]]
                else:
                    outputs = self._node(node, tags.get(name), at, counts[name])
            except (InferShapesError, DTypeError) as error:
                if strict and not is_dropped:
                    op_type = tags[name].op_type if name in tags else node.proto.op
                    raise error.within(f"node {name!r} ({op_type})") from None
                outputs = [SymTensor.unknown(str(error))] * counts[name]
            if name in unfollowed:
                outputs = list(map(_outside, outputs))
            if len(conditions) > stated:
                new = [] if is_dropped else conditions[stated:]
                conditions[stated:] = [dataclasses.replace(c, node=name) for c in new]
            found[name] = [given.get((name, i), output) for i, output in enumerate(outputs)]

        for step in frames.steps(nodes):
            visit(step)
        return {name: found[name] for name in nodes}

    def output_counts(self, nodes: Mapping[str, Node]) -> dict[str, int]:
        """An op that is not known here has as many outputs as the graph shows."""
        counts, unknown = {}, set()
        for name, node in nodes.items():
            attrs = node.proto.attr
            if signature := self.library.signature(node.proto.op):
                try:
                    counts[name] = signature.outputs.flat_length(signature.attr_reader(attrs))
                except Error as error:
                    raise error.within(f"node {name!r}") from None
            else:
                stated = recorded_shapes(attrs), self.library.output_dtypes(node.proto)
                counts[name] = max(1, *map(len, stated))
                unknown.add(name)
        for name, node in nodes.items():
            for source, index in node.inputs:
                if index >= counts[source]:
                    if source not in unknown:
                        raise GraphError(
                            f"node {name!r} needs output {index} of {source!r}, which lacks it"
                        )
                    counts[source] = index + 1
        return counts

    def infer_op(
        self,
        op_type: str,
        attrs: Mapping[str, AttrValue],
        inputs: Sequence[SymTensor],
        count: int,
    ) -> list[SymTensor]:
        """By the op's rule; and by TensorFlow's shape function where there is none, or no rank."""
        signature = self.library.signature(op_type)
        if signature and not signature.inputs.has_list and len(inputs) != len(signature.inputs):
            message = f"takes {len(signature.inputs)} inputs, got {len(inputs)}"
            raise InferShapesError(ErrorKind.INPUT_COUNT, message)
        is_call, decoded = op_type in self.library.functions, _Attrs(self, signature, attrs)
        rule = _Function(self, op_type) if is_call else rule_for(op_type, decoded)
        stated = len(self.sym_gen.conditions)
        seen = inputs if is_call or sees_inside(op_type) else [_outside(x) for x in inputs]
        outputs = rule.infer_shapes(seen, self.sym_gen)[:count] if rule else []
        if rule and len(outputs) == count and not is_call and is_stock(op_type):
            outputs = floats.follow(op_type, decoded, rule, inputs, outputs)
        if len(outputs) < count:
            reason = outputs[0].reason if outputs else f"{op_type} has no rule"
            outputs = [SymTensor.unknown(reason)] * count
        if describe(op_type).has(Trait.WRONG_STATIC_SHAPE):
            # Any shape that TensorFlow recorded from here on may follow from a wrong one.
            found = [output.static_shape for output in outputs]
            self._trusts_records &= recorded_shapes(attrs) in ([], found)
        elif any(output.shape is None or None in (output.static_shape or ()) for output in outputs):
            static = recorded_shapes(attrs) if self._trusts_records else []
            self.doubts_records |= any(map(records.narrows, static, outputs))
            is_doubted = self.doubts_records or any(records.is_doubtful(x, inputs) for x in static)
            is_doubted = is_doubted and not records.reads_variable(op_type)
            is_open = outputs[0].shape is None and (is_doubted or len(static) != count)
            if is_open and signature and not (is_call or (rule and signature.function_attrs)):
                inferred = self._static.of(signature, attrs, inputs)
                if inferred and len(inferred) == count:
                    outputs = list(map(self.refine, outputs, inferred))
            if len(static) == count:
                static = list(map(records.ranks_only, static)) if is_doubted else static
                outputs = list(map(self.refine, outputs, static))
        if provisos := join_provisos(x.provisos for x in inputs):
            self.sym_gen.qualify(stated, provisos)
            outputs = [with_provisos(output, provisos) for output in outputs]
        return [self._forget(x) if len(x.provisos) > MAX_PROVISOS else x for x in outputs]

    def _forget(self, tensor: SymTensor) -> SymTensor:
        """Fresh symbols need no provisos."""
        return SymTensor(tensor.shape and tuple(self.sym_gen.fresh() for _ in tensor.shape))

    def call(self, name: str, inputs: Sequence[SymTensor]) -> list[SymTensor]:
        if name not in self.library.functions:
            raise CannotInferError(f"the function {name!r} is not in the graph's library")
        # Or a function would be walked anew for each constant that it is given.
        inputs = [_outside(x) if isinstance(x.inside, Floats) else x for x in inputs]
        return self._calls.result(name, inputs, self._walk_body)

    def _walk_body(self, name: str, inputs: Sequence[SymTensor]) -> list[SymTensor]:
        try:
            nodes, arguments, results, _ = self.library.body(name)
            if len(arguments) != len(inputs):
                raise GraphError(f"{name!r} takes {len(arguments)} inputs, got {len(inputs)}")
            self.calls.setdefault(name, []).append(inputs)
            for slot, x in enumerate(inputs):
                record = records.argument_shape(self.library.functions[name], slot)
                self.doubts_records |= records.narrows(record, x)
            found = self.walk(nodes, {(a, 0): x for a, x in zip(arguments, inputs, strict=True)})
            return [found[source][index] for source, index in results]
        except GraphError as error:
            raise CannotInferError(str(error)) from None

    def _usable_tag(self, node: Node) -> Tag | None:
        """A lowered branch or loop is followed as the stock one that it is."""
        tag = Tag.of(node)
        signature = tag and describe(tag.op_type).shape_rule and self.library.signature(tag.op_type)
        return tag if signature and not signature.function_attrs else None

    def _node(
        self, node: Node, tag: Tag | None, at: Callable[[Edge], SymTensor], count: int
    ) -> list[SymTensor]:
        inputs = list(map(at, node.inputs))
        if tag is not None:
            logical = self.infer_op(
                tag.op_type, tag.attrs, list(map(at, tag.inputs)), len(tag.output_slots)
            )
            if tag.output_slots == list(range(count)):
                return logical
            results = dict(zip(tag.output_slots, logical, strict=True))
            if describe(node.proto.op).has(Trait.IDENTITY):
                return [results.get(slot, x) for slot, x in enumerate(inputs)]
        return self.infer_op(node.proto.op, node.proto.attr, inputs, count)

    def refine(self, tensor: SymTensor, static: StaticShape) -> SymTensor:
        """Where the rank is unknown or a size is symbolic, uses TensorFlow's static shape."""
        if static is None or tensor.rank not in (None, len(static)) or tensor.reason == OPEN_RANK:
            return tensor
        if tensor.shape is None:
            return SymTensor(tuple(self.sym_gen.fresh() if n is None else n for n in static))
        pairs = zip(tensor.shape, static, strict=True)
        shape = tuple(size if n is None or isinstance(size, int) else n for size, n in pairs)
        return tensor if shape == tensor.shape else dataclasses.replace(tensor, shape=shape)


def _outside(tensor: SymTensor) -> SymTensor:
    return dataclasses.replace(tensor, inside=None) if tensor.inside else tensor


class _Function:
    """A function of the graph's library, as a rule."""

    def __init__(self, walker: Walker, name: str) -> None:
        self._walker = walker
        self._name = name

    def infer_shapes(self, inputs: Sequence[SymTensor], sym_gen: SymbolGen) -> list[SymTensor]:
        try:
            return self._walker.call(self._name, inputs)
        except CannotInferError as reason:
            return [SymTensor.unknown(str(reason))]


class _Attrs(Mapping[str, Any]):
    """A node's attrs as rules take them, each decoded only when asked for."""

    def __init__(
        self, walker: Walker, signature: Signature | None, protos: Mapping[str, AttrValue]
    ) -> None:
        self._walker = walker
        self._attrs = signature.attrs if signature else {}
        self._protos = protos

    def __getitem__(self, name: str) -> object:
        attr = self._attrs[name]
        proto = self._protos.get(name, attr.default_proto)
        if proto is None or proto.HasField("placeholder"):
            raise KeyError(name)
        if attr.kind is kinds.TENSOR and not attr.is_list:
            return _tensor(proto.tensor)
        value = attr.decode(proto)
        if attr.minimum is not None and not attr.is_list and value < attr.minimum:
            message = f"attr {name!r}: must be at least {attr.minimum}, got {value}"
            raise InferShapesError(ErrorKind.INVALID_VALUE, message)
        if attr.kind is not kinds.FUNC:
            return value
        functions = [_Function(self._walker, f.name) for f in (value if attr.is_list else [value])]
        return tuple(functions) if attr.is_list else functions[0]

    def __iter__(self) -> Iterator[str]:
        return iter(self._attrs)

    def __len__(self) -> int:
        return len(self._attrs)


_FOLLOWED = {tf.as_dtype(name).as_datatype_enum for name in FOLLOWED_DTYPES}
_FLOATS = {tf.as_dtype(name).as_datatype_enum for name in floats.DTYPES}


def _tensor(proto: TensorProto) -> SymTensor:
    tensor = SymTensor(sizes := tuple(dim.size for dim in proto.tensor_shape.dim))
    if proto.dtype in _FLOATS and 0 < math.prod(sizes) <= floats.MAX_FLOATS:
        return SymTensor(
            tensor.shape, inside=floats.of_numbers(tf.make_ndarray(proto).ravel().tolist())
        )
    if proto.dtype not in _FOLLOWED or tensor.array() is None:
        return tensor
    return SymTensor(tensor.shape, tuple(map(int, tf.make_ndarray(proto).flat)))
