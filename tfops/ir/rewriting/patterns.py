"""Traces a rule's pattern, and finds it in a graph."""

from __future__ import annotations

import inspect
import itertools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import ml_dtypes
import numpy as np
import tensorflow as tf

from tfops.errors import ArgumentTypeError, ArgumentValueError, UnavailableOpError
from tfops.ir import nodes, records
from tfops.ir.convert import capture
from tfops.ir.nodes import GraphData, NodeIr
from tfops.ir.records import Record
from tfops.ir.rewriting.editor import Editor
from tfops.ir.tensors import TensorIr
from tfops.runtime.calls import sources
from tfops.runtime.registry import describe
from tfops.schema.traits import Trait
from tfops.types import Array

# The graph's tensors, by the ids of the parameters; and the open attrs' values, by their names.
Bound: TypeAlias = dict[int | str, Any]

_TRIED_DTYPES = (tf.float32, tf.int32, tf.bool, tf.string, tf.complex64, tf.int64)
_MOST_TRIES = 1000
_ROUNDING = 4  # units in the last place, by which a constant may differ from a literal
# An operator builds one or another of these, depending on what is known of its operands.
_ALIKE = {"Add": "AddV2", "BatchMatMul": "MatMul", "BatchMatMulV2": "MatMul"}
_ALIKE_ATTRS = {"adj_x": "transpose_a", "adj_y": "transpose_b"}
_AXES = ("axis", "concat_dim", "dim", "dimension", "reduction_indices", "split_dim", "squeeze_dims")
_ADDS_AN_AXIS = dict.fromkeys(["ExpandDims", "OneHot", "Pack"])
_DEEPEST = 12  # of two expressions that are held to each other
_NO_MEANING = ("grad_a", "grad_b", "grad_x", "grad_y")


class Pattern(NamedTuple):
    graph: GraphData
    parameters: list[TensorIr]
    result: TensorIr


def trace(function: Callable[..., object], dtype: tf.DType) -> Pattern:
    """With as many parameters of `dtype` as its ops allow."""
    listed = inspect.signature(function).parameters.values()
    names = [p.name for p in listed if p.default is p.empty]
    if any(p.kind not in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD) for p in listed):
        raise ArgumentTypeError("the pattern's parameters must be plain ones, one for each tensor")
    kinds = list(dict.fromkeys([dtype, *_TRIED_DTYPES]))
    alike = ((kind,) * len(names) for kind in kinds)
    failure: Exception | None = None
    for dtypes in itertools.islice(
        itertools.chain(alike, itertools.product(kinds, repeat=len(names))), _MOST_TRIES
    ):
        with tf.Graph().as_default() as graph:
            given = [sources.placeholder(each, None) for each in dtypes]
            try:
                result = sources.to_tensor(function(*given))
            except UnavailableOpError as error:
                advice = "load its library first, with `tfops.load_ops`"
                raise UnavailableOpError(
                    f"the pattern cannot be built: {error}; {advice}"
                ) from None
            except (TypeError, ValueError) as error:
                failure = failure or error
                continue
        whole = GraphData(*capture.capture(graph, [result]))
        if describe(whole.producer(whole.outputs[0].tensor).op_type).has(Trait.PLACEHOLDER):
            raise ArgumentValueError("the pattern has no op")
        for name, tensor in zip(names, given, strict=True):
            if tensor.name not in whole.inputs:
                raise ArgumentValueError(f"the pattern does not use its parameter {name!r}")
        return Pattern(whole, [whole.inputs[t.name] for t in given], whole.outputs[0].tensor)
    raise ArgumentValueError(f"the pattern cannot be built for any dtype: {failure}")


def kind_of(node: NodeIr) -> str:
    return _ALIKE.get(node.op_type, node.op_type)


def _has_batches(node: NodeIr) -> bool:
    """Whether it is a product that may be of more than two matrices."""
    return node.op_type != "MatMul" and any(len(x.shape or ()) != 2 for x in node.inputs)


class Matcher:
    """After a failure, `reason` is that of the attempt that got furthest."""

    def __init__(
        self, pattern: Pattern, editor: Editor, is_exclusive: bool, open_attrs: Collection[str]
    ) -> None:
        self._open_attrs = open_attrs
        self._pattern = pattern
        self._is_exclusive = is_exclusive
        self._editor = editor
        self._depth = -1
        self.reason = ""

    def matches(self, node: NodeIr) -> Iterator[tuple[list[TensorIr], dict[str, object]]]:
        """Yields each distinct choice of the parameters' tensors, with the open attrs' values."""
        wanted, seen = self._pattern.graph.producer(self._pattern.result), []
        for bound in self._node(wanted, node, {}, 0):
            if bound not in seen:
                seen.append(bound)
                attrs = {key: value for key, value in bound.items() if isinstance(key, str)}
                yield [bound[parameter.id] for parameter in self._pattern.parameters], attrs

    def _fail(self, depth: int, reason: str) -> Iterator[Bound]:
        if depth > self._depth:
            self._depth, self.reason = depth, reason
        return iter(())

    def _node(self, wanted: NodeIr, node: NodeIr, bound: Bound, depth: int) -> Iterator[Bound]:
        if kind_of(wanted) != kind_of(node) or (wanted.op_type == "MatMul" and _has_batches(node)):
            return self._fail(depth, f"{node.name!r} is {node.op_type}, not {wanted.op_type}")
        if not self._editor.may_change(node):
            return self._fail(depth + 1, why_it_stays(node))
        own, others = _attrs(wanted), _attrs(node)
        bound = {key: others[key] for key in self._open_attrs if key in others} | bound
        own = {key: bound.get(key, value) for key, value in own.items()}
        if different := [
            key for key in own if not _is_same_attr(key, own[key], others.get(key), node)
        ]:
            key = different[0]
            found = f"{node.name!r} has {key}={others.get(key)!r}, not {own[key]!r}"
            return self._fail(depth + 1, found)
        if len(wanted.inputs) != len(node.inputs):
            found = f"{node.name!r} has {len(node.inputs)} inputs, not {len(wanted.inputs)}"
            return self._fail(depth + 1, found)
        commutes = len(node.inputs) == 2 and self._editor.has(node, Trait.COMMUTATIVE)
        orders = [node.inputs, node.inputs[::-1]] if commutes else [node.inputs]
        pairings = (list(zip(wanted.inputs, order, strict=True)) for order in orders)
        return (b for pairs in pairings for b in self._all(pairs, node, bound, depth + 2))

    def _all(
        self, pairs: list[tuple[TensorIr, TensorIr]], reader: NodeIr, bound: Bound, depth: int
    ) -> Iterator[Bound]:
        if not pairs:
            yield bound
            return
        for more in self._tensor(*pairs[0], reader, bound, depth):
            yield from self._all(pairs[1:], reader, more, depth + 1)

    def _tensor(
        self, wanted: TensorIr, tensor: TensorIr, reader: NodeIr, bound: Bound, depth: int
    ) -> Iterator[Bound]:
        graph, editor = self._pattern.graph, self._editor
        source = graph.producer(wanted := nodes.origin(wanted, graph.producer))
        origin = editor.origin(tensor)
        node = editor.producer(origin)
        if describe(source.op_type).has(Trait.PLACEHOLDER):
            if wanted.id not in bound:
                return iter([bound | {wanted.id: tensor}])
            if self._are_equal(bound[wanted.id], origin):
                return iter([bound])
            first = editor.producer(bound[wanted.id]).name
            return self._fail(depth, f"one parameter would be both {first!r} and {node.name!r}")
        if (literal := graph.constant(wanted)) is not None:
            value = editor.known_value(tensor)
            if value is not None and _is_axis(tensor, reader) and literal.dtype.kind == "i":
                literal, value = (_axes(each, reader) for each in (literal, value))
            if value is not None and _is_literal(literal, value, tensor, reader):
                return iter([bound])
            shown = "no constant" if value is None else np.array2string(value, threshold=8)
            found = f"{node.name!r} is {shown}, where the pattern has {literal.tolist()!r}"
            return self._fail(depth + (value is not None), found)
        if kind_of(source) == kind_of(node) and (
            source.outputs.index(wanted) != node.outputs.index(origin)
        ):
            return self._fail(depth + 1, f"another output of {node.name!r} is read")
        if self._is_exclusive and not all(map(editor.sole_consumer, (tensor, origin))):
            return self._fail(depth, f"{node.name!r} has other readers")
        return self._node(source, node, bound, depth)

    def _are_equal(self, first: TensorIr, second: TensorIr, depth: int = 0) -> bool:
        """Whether they are one tensor, or the same computation written twice."""
        editor = self._editor
        if (first := editor.origin(first)) == (second := editor.origin(second)):
            return True
        own, other = editor.producer(first), editor.producer(second)
        if (value := editor.constant_ir(first)) is not None:
            return value == editor.constant_ir(second)
        if (
            depth == _DEEPEST
            or kind_of(own) != kind_of(other)
            or len(own.inputs) != len(other.inputs)
        ):
            return False
        if not (editor.may_change(own) and editor.may_change(other)) or first.dtype != second.dtype:
            return False
        attrs = _attrs(other)
        if own.outputs.index(first) != other.outputs.index(second) or not all(
            _is_same_attr(key, value, attrs.get(key), own) for key, value in _attrs(own).items()
        ):
            return False

        def is_same(a: TensorIr, b: TensorIr) -> bool:
            values = [editor.known_value(x) for x in (a, b)] if _is_axis(a, own) else [None]
            if any(value is None for value in values):
                return self._are_equal(a, b, depth + 1)
            return np.array_equal(*(_axes(value, own) for value in values))  # type: ignore[arg-type]

        commutes = len(own.inputs) == 2 and editor.has(own, Trait.COMMUTATIVE)
        orders = [other.inputs, other.inputs[::-1]][: 1 + commutes]
        return any(all(map(is_same, own.inputs, order)) for order in orders)


def _is_axis(tensor: TensorIr, reader: NodeIr) -> bool:
    named = (getattr(reader.operation, name, None) for name in _AXES)
    return any(isinstance(x, TensorIr) and x.id == tensor.id for x in named)


def _axes(value: Any, node: NodeIr) -> Array:
    """Returns them sorted, and counted from the start if the rank is known."""
    shapes = [x.shape for x in (*node.inputs, *node.outputs[:1]) if not _is_axis(x, node)]
    is_new = node.op_type in _ADDS_AN_AXIS  # which it counts in its result
    shape = shapes[-1 if is_new else 0]
    return np.sort(np.ravel(value) % len(shape) if shape else np.ravel(value))


def _is_same_attr(key: str, first: object, second: object, node: NodeIr) -> bool:
    if key in _AXES and first is not None and second is not None:
        return np.array_equal(_axes(first, node), _axes(second, node))
    return first == second


def why_it_stays(node: NodeIr) -> str:
    return f"{node.name!r} has state, is control flow or an input, or uses memory that is written"


def _is_literal(literal: Array, value: Array, tensor: TensorIr, reader: NodeIr) -> bool:
    """A scalar also stands for an array of its value, if that broadcasts to no larger result."""
    shape = reader.outputs[0].shape if describe(reader.op_type).has(Trait.BROADCASTS) else None
    others = [x.shape for x in reader.inputs if x != tensor]
    if literal.shape != value.shape and (literal.ndim or shape is None or shape not in others):
        return False
    if not (tensor.dtype.is_floating or tensor.dtype.is_complex) or literal.dtype == object:
        return (literal.dtype == object) == (value.dtype == object) and bool(
            (literal == value).all()
        )
    error = _ROUNDING * float(ml_dtypes.finfo(value.dtype).eps)
    return bool(np.allclose(value.astype(complex), literal.astype(complex), error, 0))


def _attrs(node: NodeIr) -> Mapping[str, object]:
    assert isinstance(node.operation, Record)
    passed = records.field_map_of(type(node.operation)).signature.passed_attrs
    values = records.attrs_of(node.operation)
    is_real = not (node.outputs and node.outputs[0].dtype.is_complex)  # or adjoints would differ
    return {
        _ALIKE_ATTRS.get(key, key) if is_real else key: values[key]
        for key in passed
        if key not in _NO_MEANING
    }
